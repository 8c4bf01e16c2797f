"""Compare new rows with a model's reference, and name the input that explains a shift."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rulekit.errors import DataError, SettingError
from rulekit.evaluation.groups import group_name
from rulekit.evaluation.ranking import Band, bands, bands_table
from rulekit.language.program import Program
from rulekit.language.spelling import plain
from rulekit.language.values import Kind
from rulekit.learners.records.histograms import MISSING, Bins
from rulekit.learners.records.profile import Profile, answers_for, scale_of, score_column
from rulekit.learners.records.provenance import is_edited
from rulekit.monitoring.counting import Counts, TableCounts
from rulekit.monitoring.stability import Bin, Limits, Stability, differs, stability_of
from rulekit.runtime.scoring import Scorer
from rulekit.statistics import Ranking, psi, ratio
from rulekit.table.columns import Table
from rulekit.table.data import ColumnData, Data
from rulekit.table.frames import Frame
from rulekit.table.options import DEFAULT_OPTIONS, ReadOptions
from rulekit.table.reading import is_url
from rulekit.table.weights import drawn
from rulekit.wording import (
    Columns,
    Printed,
    column_table,
    counted,
    decimal,
    defined_columns,
    interval_text,
    listed,
    paragraphs,
    percent,
    quoted,
    table,
)

FALSE_ALARMS = 0.02  # the chance of any breach in rows that are like the reference
_SAMPLE_ROWS = 5_000
_REFERENCE_ROWS = 100_000
_FEW_ROWS = 100
_MAX_SUSPECTS = 10
_LEAST_EXPLAINED = 0.25
_LISTED_INPUTS = 30


class IfPresent(str):
    """The name of a column of weights or counts that no table needs to have."""


@dataclass(frozen=True)
class Flagged:
    """Of the rows with an answer, the share that is labelled as the event."""

    observed: float
    expected: float | None
    breach: bool


@dataclass(frozen=True)
class Outcomes:
    """How the model did on the rows that have a label."""

    rows: int
    auc: float | None
    auc_interval: tuple[float, float] | None
    predicted: float  # the mean probability of the event
    observed: float  # the event rate
    bands: list[Band]


@dataclass(frozen=True)
class Cause:
    input: str
    explained: float  # the share of the answers' shift that goes if it is put back as it was


@dataclass(frozen=True)
class Period:
    """All the rows, or those of one group."""

    name: str
    rows: int
    breach: bool
    score: Stability | None  # None if the reference has no answers
    flagged: Flagged | None  # None unless there are two classes
    inputs: list[Stability]  # breaches first, and then by falling PSI
    outcomes: Outcomes | None


@dataclass(frozen=True)
class Drift(Period, Printed):
    reference: str
    scale: str  # what `score` bins: "grades", "score" or "classes"
    cause: Cause | None
    held_out_auc: float | None  # as the rule file records it
    by: str | None
    groups: list[Period]
    notes: list[str]

    def __str__(self) -> str:
        heading = [f"Drift of {counted(self.rows, 'row')} from {self.reference}", *self.notes]
        parts = self._answers(), self._inputs(), self._outcomes(), self._groups()
        return paragraphs("\n  ".join(heading), *parts, self._verdict())

    def _answers(self) -> str | None:
        rows = [("", "Expected", "Found", "")]
        if flagged := self.flagged:
            shares = percent(flagged.expected), percent(flagged.observed)
            rows.append(("Flagged", *shares, _mark(flagged.breach)))
        if self.score is None:
            return f"Answers\n{table(rows, '<>><')}" if flagged else None
        rows += [(b.name, percent(b.expected), percent(b.observed), "") for b in self.score.bins]
        title = f"Answers: PSI of the {self.scale} is {decimal(self.score.psi)}"
        return f"{title}{', a breach' if self.score.breach else ''}\n{table(rows, '<>><')}"

    def _inputs(self) -> str:
        shown = self.inputs[: max(_LISTED_INPUTS, sum(item.breach for item in self.inputs))]
        columns = {"": [plain(item.name) for item in shown], **self.input_columns(shown)}
        columns[" "] = [_mark(item.breach) for item in shown]
        rest = len(self.inputs) - len(shown)
        steadier = f"\n  and {counted(rest, 'steadier input')}" if rest else ""
        return f"Inputs\n{column_table(columns, last='<')}{steadier}"

    @staticmethod
    def input_columns(inputs: list[Stability]) -> Columns:
        return {
            "PSI": [decimal(item.psi) for item in inputs],
            "Missing": [percent(item.missing or None) for item in inputs],
            "(expected)": [percent(item.expected_missing or None) for item in inputs],
            "Out of range": [percent(item.out_of_range or None) for item in inputs],
            "Unseen": [percent(item.unseen or None) for item in inputs],
            "Look-alikes": [percent(item.look_alikes or None) for item in inputs],
        }

    def _outcomes(self) -> str | None:
        if (found := self.outcomes) is None:
            return None
        lines = [f"Outcomes of the {counted(found.rows, 'row')} with a label"]
        if found.auc_interval:
            interval = interval_text(found.auc_interval)
            was = self.held_out_auc and f"; it was {decimal(self.held_out_auc)} on held-out rows"
            lines.append(f"AUC is {decimal(found.auc)} ({interval}){was or ''}.")
        rates = f"{percent(found.observed)}, against {percent(found.predicted)} predicted"
        lines.append(f"The event rate is {rates}.")
        return "\n  ".join(lines) + f"\n{bands_table(found.bands)}"

    def _groups(self) -> str | None:
        if self.by is None:
            return None
        columns = {"": [plain(group.name) for group in self.groups], **self.group_columns()}
        columns["Breach"] = [listed(self.breaches(group), 4) for group in self.groups]
        return f"By {plain(self.by)}\n{column_table(columns, last='<')}"

    def group_columns(self) -> Columns:
        groups = self.groups
        columns = {
            "Rows": [f"{g.rows:,}" for g in groups],
            "PSI": [decimal(g.score.psi if g.score else None) for g in groups],
            "Flagged": [percent(g.flagged.observed if g.flagged else None) for g in groups],
            "AUC": [decimal(g.outcomes.auc if g.outcomes else None) for g in groups],
            "Predicted": [percent(g.outcomes.predicted if g.outcomes else None) for g in groups],
            "Observed": [percent(g.outcomes.observed if g.outcomes else None) for g in groups],
        }
        return defined_columns(columns)

    def breaches(self, period: Period) -> list[str]:
        """What breaches in all the rows, or in one group."""
        names = [plain(item.name) for item in period.inputs if item.breach]
        if period.score and period.score.breach:
            names.append(f"the {self.scale}")
        return [*names, "the share flagged"] if period.flagged and period.flagged.breach else names

    def all_breaches(self) -> list[str]:
        return list(dict.fromkeys(n for p in (self, *self.groups) for n in self.breaches(p)))

    def explanations(self) -> list[str]:
        """What changed, and what that did to the answers, in words."""
        lines = [f"{plain(i.name)}: {finding}" for i in self.inputs for finding in i.findings]
        # What all the rows together do not show is told of the first group that has it.
        named = dict.fromkeys(item.name for item in self.inputs if item.breach)
        for group in self.groups:
            for item in (item for item in group.inputs if item.breach and item.name not in named):
                named[item.name] = None
                lines += [f"{plain(item.name)}, in {plain(group.name)}: {f}" for f in item.findings]
        if self.cause:
            name, share = plain(self.cause.input), f"{self.cause.explained:.0%}"
            lines.append(f"{name} explains about {share} of the shift in the answers.")
        elif (self.score and self.score.breach) or (self.flagged and self.flagged.breach):
            lines.append("No single input explains the shift in the answers.")
        return lines

    def _verdict(self) -> str:
        if not self.breach:
            return "No breach."
        return "\n  ".join([f"Breach: {listed(self.all_breaches())}", *self.explanations()])


def drift(
    program: Program,
    data: Data | Frame,
    *,
    reference: Data | Frame | None = None,
    reference_table: str | None = None,
    by: str | None = None,
    target: str | None = None,
    weight: ColumnData | None = None,
    count: ColumnData | None = None,
    limit: float = 0.1,
    options: ReadOptions | None = None,
) -> Drift:
    """Compare rows with the training rows that the file profiles, or with a `reference` table.

    `reference_table` is a table in the database of `reference`, or else in that of `data`.
    `by` adds figures for each month or value of a column. `limit` is the PSI that makes a breach.
    Labels are optional, and are looked for in the output's column unless `target` names another.
    The columns `weight` and `count` apply to each of the two tables that has them.
    """
    options, is_stale = options or DEFAULT_OPTIONS, is_edited(program)
    if not limit > 0:
        raise SettingError(f"the limit cannot be {limit}; give a PSI above 0, such as 0.25")
    if target is not None and program.event is None:
        raise SettingError("drift uses labels for two classes only; try `rulekit evaluate`")
    if not program.used_inputs:
        raise SettingError("these rules use no input, so there is nothing that could drift")
    names = [given if isinstance(given, str) else None for given in (weight, count)]
    weighed: dict[str, set[str]] = {}  # for each table, which of those columns it has
    if reference is None and reference_table is None:
        profile, source = _recorded(program, is_stale), "the training rows"
    else:
        reference = data if reference is None else reference
        if is_url(reference) != (reference_table is not None):
            raise SettingError(
                "a reference in a database needs its URL, as --reference or as DATA, and "
                "--reference-table to name its table"
            )
        own = replace(options, table=reference_table, query=None)
        source = "the reference table"
        profile, weighed[source] = _measured(program, reference, own, names)
    seen = TableCounts(program, profile, _SAMPLE_ROWS)
    seen.read(data, options, target, by, (weight, count))
    weighed["the new table"] = seen.weighed_by
    weighing_notes = [note for name in names if name for note in _weighing_notes(name, weighed)]
    if not seen.groups:
        raise DataError(
            "the table has no rows" + (" with any weight" if seen.sample.n_rows else "")
        )
    if (weights := seen.sample.weights[0]).any():
        seen.sample.keep(drawn(weights, _SAMPLE_ROWS))
    keys = [] if by is None else sorted(seen.groups, key=lambda key: (key is None, key))
    n_tests = (3 * len(profile.inputs) + 3) * (len(keys) + 1)
    limits = Limits(FALSE_ALARMS / n_tests, limit)
    whole = _period("all", seen.total(), seen, limits, seen.mended)
    groups = [
        _period(group_name(seen.group_kind, key), seen.groups[key], seen, limits, Counter())
        for key in keys
    ]
    if by in profile.inputs:
        groups = [_within_input(group, by) for group in groups]
    return Drift(
        **vars(replace(whole, breach=any(period.breach for period in (whole, *groups)))),
        reference=source,
        scale=scale_of(program),
        cause=_cause(whole, seen),
        held_out_auc=None if is_stale else program.provenance.held_out_figures.get("auc"),
        by=by,
        groups=groups,
        notes=[*weighing_notes, *_notes(program, profile, is_stale, whole.rows)],
    )


def _recorded(program: Program, is_stale: bool) -> Profile:
    profile = Profile.recorded(program, with_score=not is_stale)
    if not profile.inputs:
        raise SettingError(
            "this rule file has no profile of the rows that it was learned from; give --reference "
            "a table to compare with, such as the training table"
        )
    return profile


def _measured(
    program: Program, reference: Data | Frame, options: ReadOptions, weighing: Sequence[str | None]
) -> tuple[Profile, set[str]]:
    seen = TableCounts(program, Profile({}), _REFERENCE_ROWS)
    seen.read(reference, options, weighing=weighing)
    sample = seen.sample
    if not sample.n_rows or (seen.weighed_by and not sample.weights.any()):
        raise DataError("the reference table has no rows")
    if seen.weighed_by:
        return Profile.by_weight(program, sample.table(), *sample.weights), seen.weighed_by
    return Profile.of(program, sample.table()), set()


def _weighing_notes(name: str, weighed: dict[str, set[str]]) -> list[str]:
    having = [table for table, columns in weighed.items() if name in columns]
    if not having and not isinstance(name, IfPresent):
        raise DataError(f"{listed(weighed)}: no column is named {quoted(name)}; check its spelling")
    return [f"Shares in {listed(having)} are by {quoted(name)}."] if having else []


def _notes(program: Program, profile: Profile, is_stale: bool, n_rows: int) -> list[str]:
    notes = ["So few rows can show only a large change."] if n_rows < _FEW_ROWS else []
    if profile.score is None:
        why = (
            "The rules were edited since" if is_stale else "The file has no profile of its answers"
        )
        notes.append(f"{why}, so only inputs are compared; --reference compares the answers too.")
    if absent := [item.name for item in program.used_inputs if item.name not in profile.inputs]:
        notes.append(f"The file has no profile of {listed(map(quoted, absent))}; use --reference.")
    return notes


def _period(
    name: str, counts: Counts, seen: TableCounts, limits: Limits, mended: Counter[str]
) -> Period:
    profile, cells, counts = seen.profile, seen.sample.cells, counts.effective()
    each = counts.weight / counts.n_rows
    inputs = [
        stability_of(
            n, bins, counts.inputs[n], limits, counts.unseen[n], cells[n], round(mended[n] * each)
        )
        for n, bins in profile.inputs.items()
    ]
    inputs.sort(key=lambda item: (not item.breach, -item.psi))
    score = _score(seen.program, profile.score, counts, limits) if profile.score else None
    flagged = None if seen.program.event is None else _flagged(profile, counts, limits)
    breach = any(part is not None and part.breach for part in (score, flagged, *inputs))
    return Period(name, counts.n_rows, breach, score, flagged, inputs, _outcomes(counts.ranking))


def _within_input(group: Period, name: str | None) -> Period:
    """A group that is chosen by an input is bound to differ in that input, and in its answers."""
    inputs = [item for item in group.inputs if item.name != name]
    return replace(
        group,
        breach=any(item.breach for item in inputs),
        score=replace(group.score, breach=False) if group.score else None,
        flagged=replace(group.flagged, breach=False) if group.flagged else None,
        inputs=inputs,
    )


def _score(program: Program, bins: Bins, counts: Counts, limits: Limits) -> Stability:
    # A score just beyond its old range is no fault in itself.
    found = stability_of(program.output.name, bins, counts.score, limits._replace(novel=1.0))
    names = {"missing": "no answer"}
    for value in map(str, bins.values):
        names[bins.shown(value)] = (
            f"rule {value}" if scale_of(program) == "grades" else plain(value)
        )
    renamed = [Bin(names.get(b.name, b.name), b.expected, b.observed) for b in found.bins]
    return replace(found, findings=[], bins=renamed)


def _flagged(profile: Profile, counts: Counts, limits: Limits) -> Flagged:
    n_rows = counts.weight - counts.unanswered
    observed = ratio(counts.flagged, n_rows) or 0.0
    n_usual = 0 if profile.score is None else profile.score.rows.sum() - profile.score.rows[MISSING]
    if profile.flagged is None or not n_usual or not n_rows:
        return Flagged(observed, None, False)
    expected = float(profile.flagged / n_usual)
    is_large = max(observed, expected) >= limits.flagged * min(observed, expected)
    is_real = differs(profile.flagged, n_usual, counts.flagged, n_rows, limits)
    return Flagged(observed, expected, is_large and is_real)


def _outcomes(ranking: Ranking) -> Outcomes | None:
    if not (n_rows := int(ranking.rows.sum())):
        return None
    rates = ranking.mean_score(), ranking.event_rate()
    return Outcomes(n_rows, ranking.auc(), ranking.auc_interval(), *rates, bands(ranking))


def _cause(whole: Period, seen: TableCounts) -> Cause | None:
    """Put each breaching input back as it was, in a sample, and see how far the answers return."""
    program, profile, sample = seen.program, seen.profile, seen.sample
    suspects = [item.name for item in whole.inputs if item.breach][:_MAX_SUSPECTS]
    has_moved = any(part is not None and part.breach for part in (whole.score, whole.flagged))
    if profile.score is None or not has_moved or not suspects:
        return None
    scorer, bins = Scorer(program), profile.score

    def shift(rows: Table) -> float:
        scores = answers_for(scorer, rows)
        index = psi(bins.rows, bins.count(score_column(program, scores)))
        if profile.flagged is None:
            return index
        flagged = np.count_nonzero(scores.predictions == program.event)
        usual = np.array([profile.flagged, bins.rows.sum() - profile.flagged])
        return index + psi(usual, np.array([flagged, rows.n_rows - flagged]))

    before = shift(sample.table())
    after = {
        name: shift(sample.table({name: _restored(profile.inputs[name], sample.cells[name])}))
        for name in suspects
    }
    name = min(after, key=after.__getitem__)
    explained = 1 - after[name] / before if before else 0.0
    return Cause(name, explained) if explained >= _LEAST_EXPLAINED else None


def _restored(bins: Bins, cells: np.ndarray) -> np.ndarray:
    """The cells with the reference's histogram. As few as can be move, and keep their order."""
    random, places = np.random.default_rng(0), bins.places(cells)
    wanted = np.diff(np.rint(bins.rows.cumsum() / bins.rows.sum() * len(cells)), prepend=0)
    excess = np.bincount(places, minlength=len(wanted)) - wanted.astype(np.intp)
    order = random.permutation(len(cells))
    moved = np.concatenate([order[places[order] == b][: max(n, 0)] for b, n in enumerate(excess)])
    homes, restored = np.repeat(np.arange(len(excess)), np.maximum(-excess, 0)), cells.copy()
    if not bins.edges:
        rare = next(iter(sorted((bins.known or set()) - set(bins.values))), None)
        restored[moved] = np.array([None, None, *bins.values, rare], cells.dtype)[homes]
        return restored
    first, *inner, last = bins.edges
    lows = np.array([np.nan, first, first, *inner, *bins.values, last])[homes]
    highs = np.array([np.nan, first, *inner, last, *bins.values, last])[homes]
    values = lows + random.random(len(homes)) * (highs - lows)
    is_whole = bins.kind is Kind.DATE or not (np.array(bins.edges) % 1).any()
    restored[moved[cells[moved].argsort(kind="stable")]] = np.floor(values) if is_whole else values
    return restored


def _mark(breach: bool) -> str:
    return "breach" if breach else ""
