"""What `diff` reports: the regions that changed, and the rows of a table that moved."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rulekit.audit.messages import (
    Prediction,
    Report,
    answer_of,
    answer_text,
    first_few,
    row_text,
    rule_text,
    shown,
)
from rulekit.audit.swaps import SwapSet, swap_rows, text_swap_sets
from rulekit.language.program import Program
from rulekit.language.spelling import name_text
from rulekit.language.values import Label
from rulekit.runtime.scoring import Scorer
from rulekit.statistics import auc_change, ratio
from rulekit.table.columns import Table
from rulekit.table.data import Cell, ColumnData, Data
from rulekit.table.frames import Frame, Wanted
from rulekit.table.options import DEFAULT_OPTIONS, ReadOptions
from rulekit.table.reading import inputs_of, open_frame, read_labelled, recorded_weight, row_weights
from rulekit.table.training import Training
from rulekit.wording import counted, listed, paragraphs, percent

_MOST_MOVES = 1_000
_MOST_ROW_NUMBERS = 100_000


@dataclass(frozen=True)
class Change:
    """Rows that get another answer. Where arithmetic hides their region, only one is known."""

    condition: str | None  # as in a rule file; empty if it is every row
    old: Prediction
    new: Prediction
    old_rule: str
    new_rule: str
    example: dict[str, Cell]  # a whole row, as `predict_one` takes it
    telling: tuple[str, ...]  # the inputs that the change depends on
    old_probabilities: dict[Label, float] | None = None  # if probabilities were compared
    new_probabilities: dict[Label, float] | None = None
    n_regions: int = 1  # if more, only some of the rows that meet the condition change

    def __str__(self) -> str:
        sides = (self.old, self.old_probabilities), (self.new, self.new_probabilities)
        old, new = (_answer_text(*side, digits=4) for side in sides)
        if old == new:
            old, new = (_answer_text(*side, digits=17) for side in sides)
        rules = f"rule {rule_text(self.old_rule)} -> rule {rule_text(self.new_rule)}"
        example = row_text({name: self.example[name] for name in self.telling})
        if self.condition is None:
            return f"{old} -> {new}\n    for example: {example}"
        start = _start(self.condition)
        if self.n_regions > 1:
            start = f"on some rows with {self.condition}:" if self.condition else "on some rows:"
            rules += f", in {self.n_regions:,} regions"
        if example:
            rules += f"; for example: {example}"
        return f"{start} {old} -> {new}\n    {rules}"


@dataclass(frozen=True)
class StepChange:
    """Rows that get another number from a named block, such as a band of a scorecard."""

    block: str
    condition: str
    old: float
    new: float

    def __str__(self) -> str:
        change = f"{shown(self.old)} -> {shown(self.new)}"
        return f"in {name_text(self.block)}: {_start(self.condition)} {change}"


@dataclass(frozen=True)
class ValueChange:
    """Rows that get another value from a named text or a later step."""

    name: str
    condition: str | None  # None where only the example is known
    old: Prediction
    new: Prediction
    example: dict[str, Cell]

    def __str__(self) -> str:
        start = "" if self.condition is None else f"{_start(self.condition)} "
        change = f"{name_text(self.name)}: {start}{shown(self.old)} -> {shown(self.new)}"
        return f"{change}\n    for example: {row_text(self.example) or 'any row'}"


@dataclass(frozen=True)
class Move:
    """The rows of a table that went from one rule and answer to another."""

    old_rule: str
    new_rule: str
    old: Prediction
    new: Prediction
    rows: int
    old_risk: float | None = None  # their mean probability of the event
    new_risk: float | None = None
    event_rate: float | None = None  # among those that have a label
    share: float | None = None  # of all the rows by weight, if they have weights

    def __str__(self) -> str:
        old, new = _rule_with(self.old_rule, self.old), _rule_with(self.new_rule, self.new)
        text = f"{self.rows:>9,}  {old} -> {new}"
        if self.share is not None:
            text += f", {percent(self.share)} by weight"
        if self.old_risk is not None and self.new_risk is not None:
            text += f", risk {percent(self.old_risk)} -> {percent(self.new_risk)}"
        return text if self.event_rate is None else f"{text}, event rate {percent(self.event_rate)}"


@dataclass(frozen=True)
class Movement:
    n_rows: int
    n_moved: int  # the rows that get another label or number
    moves: tuple[Move, ...]  # the largest first
    moved_rows: tuple[int, ...] = ()  # their positions in the table, from 0
    n_rescored: int = 0  # the rows that keep their label, with other probabilities
    rescorings: tuple[Move, ...] = ()
    measure: str | None = None  # accuracy, or a regressor's root mean squared error
    old_score: float | None = None
    new_score: float | None = None
    event: Label | None = None
    event_rate: float | None = None  # of all the rows
    old_auc: float | None = None
    new_auc: float | None = None
    auc_interval: tuple[float, float] | None = None  # 95%, of the change
    moved_share: float = 0.0  # like every rate and risk it is by weight, and rows are real ones
    weighted: bool = False
    swap_sets: tuple[SwapSet, ...] = ()  # of the label and of each named text, if some row moves

    def __str__(self) -> str:
        by_weight = " by weight" if self.weighted else ""
        share = f" ({percent(self.moved_share)}{by_weight})" if self.n_moved else ""
        lines = [f"Of {counted(self.n_rows, 'row')} in the data, {self.n_moved:,} moved{share}."]
        lines += first_few(list(map(str, self.moves)), " " * 11)
        if self.moved_rows:
            numbers = [str(position + 1) for position in self.moved_rows[:10]]
            more = [f"{self.n_moved - len(numbers):,} more"] if len(self.moved_rows) > 10 else []
            lines.append(f"The rows that moved, counting from 1: {listed(numbers + more, None)}.")
        if self.n_rescored:
            lines.append(f"{self.n_rescored:,} got the same label with other probabilities.")
            lines += first_few(list(map(str, self.rescorings)), " " * 11)
        if self.event_rate is not None:
            lines.append(f"Event: {shown(self.event)}, in {percent(self.event_rate)} of all rows")
        if self.old_auc is not None and self.new_auc is not None:
            change = f"{self.new_auc - self.old_auc:+.4f}"
            if self.auc_interval and self.auc_interval[0] < self.auc_interval[1]:
                change += ", 95% interval {:+.4f} to {:+.4f}".format(*self.auc_interval)
            lines.append(f"AUC: {self.old_auc:.4f} -> {self.new_auc:.4f} ({change})")
        if self.old_score is not None and self.new_score is not None:
            old, new = self.old_score, self.new_score
            if self.measure == "accuracy":
                lines.append(f"Accuracy: {old:.2%} -> {new:.2%} ({100 * (new - old):+.2f} points)")
            else:
                lines.append(f"Root mean squared error: {old:.5g} -> {new:.5g} ({new - old:+.3g})")
        return paragraphs("\n".join(lines), *map(str, self.swap_sets))


@dataclass(frozen=True)
class Difference(Report):
    verdict: str  # same, different or undecided
    compared: str  # what was compared, and on which rows
    changes: tuple[Change, ...] = ()  # changes of label first
    outline: tuple[Change, ...] = ()  # the same, with one entry for a pair of rules that has many
    limit: str | None = None  # why the verdict is undecided, or why there may be more changes
    data: Movement | None = None
    steps: tuple[StepChange, ...] = ()
    same_labels: bool = False  # whether it is proven that no label changes
    events: tuple[Prediction, Prediction] | None = None  # the old and the new, if they differ
    values: tuple[ValueChange, ...] = ()
    added: tuple[str, ...] = ()  # the named values that only the new file gives
    removed: tuple[str, ...] = ()

    @property
    def moves(self) -> tuple[Move, ...]:
        return self.data.moves if self.data else ()

    def __str__(self) -> str:
        steps = "\n".join(first_few(list(map(str, self.steps))))
        parts = [self._heading(), steps, "\n".join(first_few(list(map(str, self.outline))))]
        parts.append("\n".join(first_few(list(map(str, self.values)))))
        for side, names in ("new", self.added), ("old", self.removed):
            if names:
                parts.append(f"Only the {side} file gives {listed(map(name_text, names))}.")
        if len(self.outline) < len(self.changes):
            parts.append("--json lists each region exactly.")
        if self.limit and self.verdict == "different":
            parts.append(f"There may be more: {self.limit}.")
        if self.events:
            was, now = map(answer_text, self.events)
            parts.append(f"The event changes from {was} to {now}: reasons and ranks turn round.")
        return paragraphs(*parts, str(self.data or ""))

    def _heading(self) -> str:
        if self.verdict == "same":
            return f"Same: the two give the same {self.compared}."
        if self.verdict == "undecided":
            return f"Undecided: no row was found on which the two differ, but {self.limit}."
        names = [*dict.fromkeys(change.name for change in self.values), *self.added, *self.removed]
        if names and not self.changes:
            labels = "no label changes, but " if self.same_labels else ""
            return f"Different: {labels}they differ in {listed(map(name_text, names))}."
        where = "on some rows"
        if regions := sum(change.condition is not None for change in self.changes):
            where = f"in {'at least ' if self.limit else ''}{counted(regions, 'region')}"
        if self.same_labels:
            return f"Different: no label changes, but the probabilities do {where}."
        return f"Different: the answer changes {where}."


def _rule_with(rule: str, answer: Prediction) -> str:
    text = answer_text(answer)
    return f"rule {rule_text(rule)} {text if isinstance(answer, str) else f'({text})'}"


def _start(condition: str) -> str:
    return f"if {condition} then" if condition else "on every row"


def _answer_text(answer: Prediction, probabilities: dict[Label, float] | None, digits: int) -> str:
    shares = {label: share for label, share in (probabilities or {}).items() if share}
    if not shares or shares == {answer: 1.0}:
        return answer_text(answer)
    parts = (f"{shown(label)}: {share:.{digits}g}" for label, share in shares.items())
    return f"{shown(answer)} [{', '.join(parts)}]"


# The old and the new outcome, and the old and the new prediction.
_Key = tuple[int, int, float, float]


class _Answers(NamedTuple):
    """One program's answers on a table. Classes are numbered alike for the two programs."""

    outcomes: np.ndarray
    predictions: np.ndarray  # the program's own
    labels: np.ndarray  # -1 for no answer; a regressor's numbers, with infinity for no answer
    probabilities: np.ndarray  # no columns for a regressor


def movement(
    old: Program,
    new: Program,
    data: Data | Frame,
    proba: bool,
    target: ColumnData | None,
    weight: ColumnData | None,
    count: ColumnData | None,
    options: ReadOptions | None,
) -> Movement:
    """Which rows of a table two programs answer differently, and how each fares on its labels."""
    inputs = (*new.inputs, *(item for item in old.inputs if item.name not in new.named))
    wanted = replace(Wanted.by(new, only=False), inputs=inputs)
    frame, programs = open_frame(data, options or DEFAULT_OPTIONS, wanted), (old, new)
    # The type is part of a label: true is not 1. The new file's classes keep their numbers.
    typed = [(type(label), label) for p in (new, old) for label in p.output.classes or ()]
    classes = list(dict.fromkeys(typed))
    scorers, event = [Scorer(program) for program in programs], new.event
    tables = [inputs_of(frame, p.inputs, [item.name for item in p.used_inputs]) for p in programs]
    before, after = (_answers(scorer, table, classes) for scorer, table in zip(scorers, tables))
    if weight is None:
        weight = recorded_weight(new, frame, count) or recorded_weight(old, frame, count)
    weights, copies = row_weights(frame, weight, count)
    moved = (before.labels != after.labels) & (copies > 0)
    rescored = ~moved & _changed(before, after, proba) & (copies > 0)
    whole, is_weighted, rates = weights.sum(), weight is not None, {}
    found = Movement(int(copies.sum()), int(copies[moved].sum()), (), weighted=is_weighted)
    found = replace(found, moved_share=ratio(weights[moved].sum(), whole) or 0.0)
    if target is None:
        target = next(
            (p.output.name for p in (new, old) if frame.find(p.output.name) is not None), None
        )
    if target is not None and frame.n_rows:
        rows = [
            read_labelled(frame, p, target=target, weight=weight, count=count, new_classes=True)
            for p in programs
        ]
        judged = [before, after]
        if rows[0].table.n_rows < frame.n_rows or count is not None:
            judged = [_answers(s, training.table, classes) for s, training in zip(scorers, rows)]
        old_score, new_score = (_score(a, training) for a, training in zip(judged, rows))
        measure = "accuracy" if classes else "rmse"
        found = replace(found, measure=measure, old_score=old_score, new_score=new_score)
        if event is not None:
            was, now = judged
            is_event = rows[1].target == event
            own = rows[1].row_weights
            found = replace(found, event=classes[event][1], event_rate=_mean(is_event, own))
            risks = was.probabilities[:, event], now.probabilities[:, event]
            if auc := auc_change(*risks, is_event, own, rows[1].row_counts):
                low, high = auc.interval
                found = replace(found, old_auc=auc.old, new_auc=auc.new, auc_interval=(low, high))
            for key, members in _groups(was, now, _changed(was, now, proba)):
                rates[key] = _mean(is_event[members], own[members])

    def moves(chosen: np.ndarray) -> tuple[Move, ...]:
        grouped = []
        for key, members in _groups(before, after, chosen)[:_MOST_MOVES]:
            was, now, gave, gives = key
            risks = [_mean_risk(answers, members, event, weights) for answers in (before, after)]
            names = old.outcome_names[was], new.outcome_names[now]
            told = answer_of(old, gave), answer_of(new, gives)
            share = float(weights[members].sum() / whole) if is_weighted else None
            n_rows = int(copies[members].sum())
            grouped.append(Move(*names, *told, n_rows, risks[0], risks[1], rates.get(key), share))
        return tuple(sorted(grouped, key=lambda move: -(move.share or move.rows)))

    counted_rows = swap_rows(new, frame, target, weights, copies)
    swap_sets = list(text_swap_sets(old, new, frame, counted_rows))
    if classes:
        values, sides = [label for _, label in classes], (before.labels, after.labels)
        swap_sets.insert(0, counted_rows.swap_set(new.output.name, values, *sides))
    return replace(
        found,
        swap_sets=tuple(swaps for swaps in swap_sets if swaps.n_moved),
        moves=moves(moved),
        moved_rows=tuple(np.flatnonzero(moved)[:_MOST_ROW_NUMBERS].tolist()),
        n_rescored=int(copies[rescored].sum()),
        rescorings=moves(rescored),
    )


def _answers(scorer: Scorer, table: Table, classes: list[tuple[type, Label]]) -> _Answers:
    own = [classes.index((type(label), label)) for label in scorer.program.output.classes or ()]
    predictions, shares, outcomes = scorer.score(table, proba=bool(own), rule=True)
    probabilities = np.zeros((table.n_rows, len(classes)))
    if own:
        probabilities[:, own] = shares
        probabilities[predictions < 0] = np.nan
        labels = np.array([*own, -1])[predictions]
    else:
        labels = np.where(np.isnan(predictions), np.inf, predictions)
    return _Answers(np.asarray(outcomes), predictions, labels, probabilities)


def _changed(before: _Answers, after: _Answers, proba: bool) -> np.ndarray:
    changed: np.ndarray = before.labels != after.labels
    if proba:
        changed |= (before.labels >= 0) & (before.probabilities != after.probabilities).any(axis=1)
    return changed


def _groups(before: _Answers, after: _Answers, chosen: np.ndarray) -> list[tuple[_Key, np.ndarray]]:
    """The chosen rows by their two rules and two predictions, the largest groups first."""
    import polars as pl

    parts = before.outcomes, after.outcomes, before.predictions, after.predictions
    keys = {f"key_{n}": part[chosen] for n, part in enumerate(parts)}
    groups = pl.DataFrame(keys | {"rows": np.flatnonzero(chosen)}).group_by(*keys).agg("rows")
    largest = groups.sort(-pl.col("rows").list.len().cast(int), *keys).head(2 * _MOST_MOVES)
    return list(zip(largest.drop("rows").rows(), map(np.asarray, largest["rows"])))


def _mean_risk(
    answers: _Answers, rows: np.ndarray, event: int | None, weights: np.ndarray
) -> float | None:
    if event is None or answers.labels[rows[0]] < 0:
        return None
    return _mean(answers.probabilities[rows, event], weights[rows])


def _mean(values: np.ndarray, weights: np.ndarray) -> float | None:
    return ratio((values * weights).sum(), weights.sum())


def _score(answers: _Answers, training: Training) -> float | None:
    """Accuracy, or the root mean squared error, on the rows that get an answer."""
    predictions, target = answers.predictions, training.target
    answered = predictions >= 0 if training.output.classes else ~np.isnan(predictions)
    weights = training.row_weights[answered]
    if training.output.classes:
        return _mean((predictions == target)[answered], weights)
    squared_error = _mean((predictions - target)[answered] ** 2, weights)
    return squared_error and squared_error**0.5
