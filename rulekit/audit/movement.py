"""The rows of a table that two programs answer differently, and how each fares on its labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rulekit.audit.messages import Prediction, answer_of, answer_text, first_few, rule_text, shown
from rulekit.audit.swaps import Swap, SwapSet
from rulekit.language.program import Output, Program
from rulekit.language.values import Label
from rulekit.runtime.scoring import Scorer
from rulekit.statistics import auc_change, effective_rows, ratio, squared, wilson
from rulekit.table.data import ColumnData
from rulekit.table.frames import Frame
from rulekit.table.labels import answer_kind, event_among, numbers_of
from rulekit.table.reading import (
    against_classes,
    answers_in,
    inputs_of,
    recorded_weight,
    row_weights,
)
from rulekit.wording import (
    counted,
    listed,
    paragraphs,
    percent,
)

_MOST_MOVES, _MOST_ROW_NUMBERS = 1_000, 100_000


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
        lines += first_few(self.moves, " " * 11)
        if self.moved_rows:
            numbers = [str(position + 1) for position in self.moved_rows[:10]]
            more = [f"{self.n_moved - len(numbers):,} more"] if len(self.moved_rows) > 10 else []
            lines.append(f"The rows that moved, counting from 1: {listed(numbers + more, None)}.")
        if self.n_rescored:
            lines.append(f"{self.n_rescored:,} got the same label with other probabilities.")
            lines += first_few(self.rescorings, " " * 11)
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


class _Answers(NamedTuple):
    """One program's answers on a table. Classes are numbered alike for the two programs."""

    outcomes: np.ndarray
    predictions: np.ndarray  # the program's own
    labels: np.ndarray  # -1 for no answer; a regressor's numbers, with infinity for no answer
    probabilities: np.ndarray  # NaN for no answer; no columns for a regressor


class ScoredTable:
    """A table, scored by both programs. `proba` says whether another probability is a change."""

    def __init__(
        self,
        old: Program,
        new: Program,
        frame: Frame,
        proba: bool,
        weight: ColumnData | None,
        count: ColumnData | None,
    ) -> None:
        self.old, self.new, self.frame, self.proba = old, new, frame, proba
        # The type is part of a label: true is not 1. The new file's classes keep their numbers.
        typed = ((type(label), label) for p in (new, old) for label in p.output.classes or ())
        self.classes = list(dict.fromkeys(typed))
        self.before, self.after = self._answers(old), self._answers(new)
        if weight is None:
            weight = recorded_weight(new, frame, count) or recorded_weight(old, frame, count)
        self.is_weighted = weight is not None
        self.weights, self.copies = row_weights(frame, weight, count)
        self.is_event = np.full(frame.n_rows, np.nan)  # 1 or 0 where the row has a label

    def movement(self, target: ColumnData | None) -> Movement:
        before, after, copies = self.before, self.after, self.copies
        moved = (before.labels != after.labels) & (copies > 0)
        differs = (before.probabilities != after.probabilities).any(axis=1)
        rescored = differs & self.proba & ~moved & (before.labels >= 0) & (copies > 0)
        found = Movement(int(copies.sum()), int(copies[moved].sum()), (), weighted=self.is_weighted)
        names = (p.output.name for p in (self.new, self.old))
        if target is None:
            target = next((name for name in names if self.frame.find(name) is not None), None)
        if target is not None and self.frame.n_rows:
            found = self._with_quality(found, target)
        return replace(
            found,
            moved_share=self._mean(moved) or 0.0,
            swap_sets=tuple(swaps for swaps in self._swap_sets() if swaps.n_moved),
            moves=self._moves(moved),
            moved_rows=tuple(np.flatnonzero(moved)[:_MOST_ROW_NUMBERS].tolist()),
            n_rescored=int(copies[rescored].sum()),
            rescorings=self._moves(rescored),
        )

    def _answers(self, program: Program) -> _Answers:
        own = [self.classes.index((type(label), label)) for label in program.output.classes or ()]
        table = inputs_of(self.frame, program.inputs, program.needed)
        predictions, shares, outcomes = Scorer(program).score(table, proba=bool(own), rule=True)
        probabilities = np.zeros((table.n_rows, len(self.classes)))
        if own:
            probabilities[:, own] = shares
            probabilities[predictions < 0] = np.nan
            labels = np.array([*own, -1])[predictions]
        else:
            labels = np.where(np.isnan(predictions), np.inf, predictions)
        return _Answers(np.asarray(outcomes), predictions, labels, probabilities)

    def _mean(self, values: np.ndarray, rows: np.ndarray | slice = slice(None)) -> float | None:
        """By weight, and without the values that are NaN."""
        values, weights = values[rows], self.weights[rows]
        return ratio(np.nansum(values * weights), weights[values == values].sum())

    def _with_quality(self, found: Movement, target: ColumnData) -> Movement:
        """Adds each program's figures on the rows that have a label, and marks the events."""
        was, _, _ = self._quality(self.old.output, self.before.predictions, target)
        now, output, labels = self._quality(self.new.settled_output, self.after.predictions, target)
        measure = "accuracy" if self.classes else "rmse"
        found = replace(found, measure=measure, old_score=was, new_score=now)
        totals = np.bincount(labels + 1, self.weights, output.n_classes + 1)[1:]
        if (event := event_among(output, totals)) is not None:
            self.is_event = np.where(labels < 0, np.nan, labels == event)
        if (event := self.new.event) is None:
            return found
        found = replace(found, event=self.classes[event][1], event_rate=self._mean(self.is_event))
        old, new = (answers.probabilities[:, event] for answers in (self.before, self.after))
        if auc := auc_change(old, new, labels == event, self.weights * (labels >= 0), self.copies):
            return replace(found, old_auc=auc.old, new_auc=auc.new, auc_interval=auc.interval)
        return found

    def _quality(
        self, output: Output, predictions: np.ndarray, target: ColumnData
    ) -> tuple[float | None, Output, np.ndarray]:
        """Accuracy or RMSE; the output with any new classes; and each row's class, or -1."""
        answers = answers_in(self.frame, target, "y", answer_kind(output), output.classes or ())
        if output.classes is None:
            error = self._mean((predictions - numbers_of(answers, "target")) ** 2)
            return error and error**0.5, output, np.full(len(predictions), -1)
        classes, labels = against_classes(self.frame, answers, output.classes, new_classes=True)
        accuracy = self._mean(predictions == labels, (predictions >= 0) & (labels >= 0))
        return accuracy, replace(output, classes=classes), labels

    def _moves(self, chosen: np.ndarray) -> tuple[Move, ...]:
        """The chosen rows by their two rules and two predictions."""
        import polars as pl

        old, new, sides, moves = self.old, self.new, (self.before, self.after), []
        parts = *(side.outcomes for side in sides), *(side.predictions for side in sides)
        keys = {f"key_{n}": part[chosen] for n, part in enumerate(parts)}
        groups = pl.DataFrame(keys | {"rows": np.flatnonzero(chosen)}).group_by(*keys).agg("rows")
        largest = groups.sort(-pl.col("rows").list.len().cast(int), *keys).head(_MOST_MOVES)
        event, whole = new.event, self.weights.sum()
        for key, rows in zip(largest.drop("rows").rows(), map(np.asarray, largest["rows"])):
            names = old.outcome_names[key[0]], new.outcome_names[key[1]]
            answers = answer_of(old, key[2]), answer_of(new, key[3])
            was, now = (
                None if event is None else self._mean(side.probabilities[:, event], rows)
                for side in sides
            )
            share = float(self.weights[rows].sum() / whole) if self.is_weighted else None
            n_rows, rate = int(self.copies[rows].sum()), self._mean(self.is_event, rows)
            moves.append(Move(*names, *answers, n_rows, was, now, rate, share))
        return tuple(sorted(moves, key=lambda move: -(move.share or move.rows)))

    def _swap_sets(self) -> Iterator[SwapSet]:
        """Of the label, and of each named text that both files have."""
        old, new = self.old, self.new
        if labels := [label for _, label in self.classes]:
            yield self._swap_set(new.output.name, labels, self.before.labels, self.after.labels)
        for name in (name for name in new.named_texts if name in old.named_texts):
            words, codes = list(dict.fromkeys(old.words(name) + new.words(name))), []
            for p in (old, new):
                table = inputs_of(self.frame, p.inputs, p.needed | p.needed_by([name]))
                places = np.array([*map(words.index, p.words(name)), -1])
                codes.append(places[Scorer(p).text_codes(table, name)])
            yield self._swap_set(name, words, *codes)

    def _swap_set(
        self, name: str, values: Sequence[Label], old: np.ndarray, new: np.ndarray
    ) -> SwapSet:
        """`old` and `new` have each row's index into the values, or -1."""
        named, size = [*values, None], len(values) + 1
        cells, place = np.unique(old % size * size + new % size, return_inverse=True)
        # In each cell: the events, the rows of other labels, and those of none.
        place = 3 * place + np.nan_to_num(1 - self.is_event, nan=2).astype(int)
        parts = self.copies, self.weights, squared(self.weights, self.copies)
        sums = (np.bincount(place, part, 3 * len(cells)).reshape(-1, 3) for part in parts)
        swaps, whole = [], self.weights.sum()
        for cell, rows, weights, squares in zip(cells.tolist(), *sums):
            rate, share = ratio(weights[0], weights[:2].sum()), ratio(weights.sum(), whole) or 0.0
            ends = None if rate is None else wilson(rate, effective_rows(weights[:2], squares[:2]))
            was, now = named[cell // size], named[cell % size]
            swaps.append(Swap(was, now, int(rows.sum()), share, rate, ends))
        return SwapSet(name, tuple(swap for swap in swaps if swap.rows))


def _rule_with(rule: str, answer: Prediction) -> str:
    text = answer_text(answer)
    return f"rule {rule_text(rule)} {text if isinstance(answer, str) else f'({text})'}"
