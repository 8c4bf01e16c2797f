"""Compare new rows with a model's reference, and name the input that explains a shift."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rulekit.errors import DataError, SettingError
from rulekit.evaluation.groups import group_name
from rulekit.evaluation.ranking import bands_table
from rulekit.language.program import Program
from rulekit.language.spelling import plain
from rulekit.learners.records.bands import bands_of
from rulekit.learners.records.histograms import MISSING, Bins
from rulekit.learners.records.profile import Profile, scale_of
from rulekit.learners.records.provenance import is_edited
from rulekit.monitoring.cause import Cause, cause_of
from rulekit.monitoring.counting import Counts, TableCounts
from rulekit.monitoring.outcomes import Outcomes, Record, outcomes_of
from rulekit.monitoring.points import Points, card_of, counted_points, points_of, shift_text
from rulekit.monitoring.stability import Bin, Limits, Stability, differs, stability_of, with_bands
from rulekit.statistics import ratio
from rulekit.table.data import ColumnData, Data
from rulekit.table.frames import Frame
from rulekit.table.options import DEFAULT_OPTIONS, ReadOptions
from rulekit.table.reading import is_url
from rulekit.table.weights import drawn
from rulekit.wording import (
    UNDEFINED,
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
    span,
    table,
)

FALSE_ALARMS = 0.02  # the chance of any breach in rows that are like the reference
_FALSE_OUTCOME_ALARMS = 0.01  # and of one in their outcomes
_SAMPLE_ROWS = 5_000
_REFERENCE_ROWS = 100_000
_FEW_ROWS = 100
_LISTED_BANDS = 8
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
class Period:
    """All the rows, or those of one group."""

    name: str
    rows: int
    breach: bool
    score: Stability | None  # None if the reference has no answers
    flagged: Flagged | None  # None unless there are two classes
    inputs: list[Stability]  # breaches first, and then by falling PSI
    outcomes: Outcomes | None
    points: Points | None  # of a scorecard
    share: float  # of all the rows, by weight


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
        parts = self._answers(), self._inputs(), self._bands(), self._points(), self._outcomes()
        return paragraphs("\n  ".join(heading), *parts, self._groups(), self._verdict())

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
            **defined_columns({"Band PSI": [decimal(item.band_psi) for item in inputs]}),
            "Missing": [percent(item.missing or None) for item in inputs],
            "(expected)": [percent(item.expected_missing or None) for item in inputs],
            "Out of range": [percent(item.out_of_range or None) for item in inputs],
            "Unseen": [percent(item.unseen or None) for item in inputs],
            "Look-alikes": [percent(item.look_alikes or None) for item in inputs],
        }

    def _bands(self) -> str | None:
        if not (columns := self.band_columns())["Band"]:
            return None
        return f"The model's own bands, of the inputs that breach\n{column_table(columns)}"

    def band_columns(self) -> Columns:
        """Of each input that breaches, in order, the bands that moved most."""
        shown: list[Bin] = []
        for item in (item for item in self.inputs if item.breach):
            moved = sorted(item.bands, key=lambda band: -abs(band.observed - band.expected))
            shown += [band for band in item.bands if band in moved[:_LISTED_BANDS]]
        return {
            "Band": [band.name for band in shown],
            "Expected": [percent(band.expected) for band in shown],
            "Found": [percent(band.observed) for band in shown],
        }

    def _points(self) -> str | None:
        return f"Mean points\n{column_table(self.points.columns())}" if self.points else None

    def _outcomes(self) -> str | None:
        if (found := self.outcomes) is None:
            return None
        lines = [f"Outcomes of the {counted(found.rows, 'row')} with a label"]
        if found.auc_interval:
            was = "the file has no held-out figure to compare"
            if self.held_out_auc is not None:
                was = f"it was {decimal(self.held_out_auc)} on held-out rows"
            area = f"AUC is {decimal(found.auc)} ({interval_text(found.auc_interval)}); {was}"
            lines.append(area + (": a breach." if found.auc_breach else "."))
        ends = span(map(percent, found.observed_interval))
        rates = f"{percent(found.observed)} ({ends}), against {percent(found.predicted)} predicted"
        lines.append(f"The event rate is {rates}{': a breach' if found.rate_breach else ''}.")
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
            "Share": [percent(g.share) for g in groups],
            "PSI": [decimal(g.score.psi if g.score else None) for g in groups],
            "Flagged": [percent(g.flagged.observed if g.flagged else None) for g in groups],
            "Points moved": [shift_text(g.points.shift) if g.points else UNDEFINED for g in groups],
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
        if period.flagged and period.flagged.breach:
            names.append("the share flagged")
        return [*names, *self._outcome_findings(period)]

    def _outcome_findings(self, period: Period) -> dict[str, str]:
        return period.outcomes.findings(self.held_out_auc) if period.outcomes else {}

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
        lines += self.points.findings() if self.points else []
        overall = self._outcome_findings(self)
        lines += [f"{name[0].upper()}{name[1:]} is {how}." for name, how in overall.items()]
        for group in self.groups:
            own = self._outcome_findings(group).items()
            lines += [
                f"In {plain(group.name)}, {n} is {how}." for n, how in own if n not in overall
            ]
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
    `by` adds figures for each month or value of a column or of a named text.
    `limit` is the PSI that makes a breach.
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
    recorded = program.provenance.weight_column
    if weight is None and recorded and not (isinstance(count, str) and count == recorded):
        weight = IfPresent(recorded)
    names = [given if isinstance(given, str) else None for given in (weight, count)]
    weighed: dict[str, set[str]] = {}  # for each table, which of those columns it has
    if reference is None and reference_table is None:
        profile, source = _recorded(program, is_stale), "the training rows"
        usual_points = None if is_stale else counted_points(program)
    else:
        reference = data if reference is None else reference
        if is_url(reference) != (reference_table is not None):
            raise SettingError(
                "a reference in a database needs its URL, as --reference or as DATA, and "
                "--reference-table to name its table"
            )
        own = replace(options, table=reference_table, query=None)
        source = "the reference table"
        profile, usual_points, weighed[source] = _measured(program, reference, own, names)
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
    keys = [] if by is None else seen.group_keys()
    n_tests = 4 * len(profile.inputs) + 2 * len(profile.bands) + 4
    limits = Limits(FALSE_ALARMS / n_tests / (len(keys) + 1), limit)
    outcome_limits = Limits(_FALSE_OUTCOME_ALARMS / 2 / (len(keys) + 1))
    record, total = Record.of(program.provenance, is_stale), seen.total()
    is_chosen = by in profile.inputs or by in program.named_texts

    def period(name: str, counts: Counts, mended: Counter[str], record: Record) -> Period:
        outcomes = outcomes_of(counts.ranking, record, outcome_limits)
        means = counts.points / counts.weight
        points = None if usual_points is None else points_of(program, usual_points, means)
        share = float(counts.weight / total.weight)
        parts = _compared(counts, seen, limits, mended)
        return _judged(Period(name, counts.n_rows, False, *parts, outcomes, points, share))

    whole, groups = period("all", total, seen.mended, record), []
    for key in keys:
        counts = seen.groups[key]
        # A chosen group's risks rest on its share of the training rows, and its AUC is its own.
        part = record._replace(rows=record.rows * counts.weight / total.weight, auc=None)
        own_record = part if is_chosen else record
        group = period(group_name(seen.group_kind, key), counts, Counter(), own_record)
        groups.append(_within(group, by, program) if is_chosen else group)
    has_moved = any(part is not None and part.breach for part in (whole.score, whole.flagged))
    return Drift(
        **vars(replace(whole, breach=any(period.breach for period in (whole, *groups)))),
        reference=source,
        scale=scale_of(program),
        cause=cause_of(program, profile, seen.sample, whole.inputs) if has_moved else None,
        held_out_auc=record.auc,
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
) -> tuple[Profile, np.ndarray | None, set[str]]:
    """The profile, the mean points of a card's blocks, and the columns that weighed the rows."""
    seen = TableCounts(program, Profile({}), _REFERENCE_ROWS)
    seen.read(reference, options, weighing=weighing)
    sample, total = seen.sample, seen.total()
    if not sample.n_rows or (seen.weighed_by and not sample.weights.any()):
        raise DataError("the reference table has no rows")
    points = total.points / total.weight if card_of(program)[1] else None
    if seen.weighed_by:
        return Profile.by_weight(program, sample.table(), *sample.weights), points, seen.weighed_by
    return Profile.of(program, sample.table()), points, set()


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
    tested = (name for name in bands_of(program) if name in profile.inputs)
    if uncounted := [quoted(name) for name in tested if name not in profile.bands]:
        notes.append(
            f"The file has no profile of the model's own bands of {listed(uncounted)}; "
            "refit it, or use --reference."
        )
    return notes


def _compared(
    counts: Counts, seen: TableCounts, limits: Limits, mended: Counter[str]
) -> tuple[Stability | None, Flagged | None, list[Stability]]:
    profile, cells, counts = seen.profile, seen.sample.cells, counts.effective()
    each, inputs = counts.weight / counts.n_rows, []
    for name, bins in profile.inputs.items():
        rows, unseen, n_mended = (
            counts.inputs[name],
            counts.unseen[name],
            round(mended[name] * each),
        )
        found = stability_of(name, bins, rows, limits, unseen, cells[name], n_mended)
        if name in profile.bands:
            found = with_bands(found, profile.bands[name], counts.bands[name], limits)
        inputs.append(found)
    inputs.sort(key=lambda item: (not item.breach, -max(item.psi, item.band_psi or 0)))
    score = _score(seen.program, profile.score, counts, limits) if profile.score else None
    return score, None if seen.program.event is None else _flagged(profile, counts, limits), inputs


def _judged(period: Period) -> Period:
    parts, outcomes = (period.score, period.flagged, *period.inputs), period.outcomes
    breach = any(part is not None and part.breach for part in parts)
    return replace(period, breach=breach or bool(outcomes and outcomes.findings(None)))


def _within(group: Period, by: str | None, program: Program) -> Period:
    """A group that an input chooses is bound to differ in that input, and in its answers.

    One that a named text chooses may differ in every input.
    """
    flagged = group.flagged and replace(group.flagged, breach=False)
    if by in program.named_texts:
        return _judged(replace(group, score=None, flagged=flagged, inputs=[], points=None))
    score = group.score and replace(group.score, breach=False)
    inputs = [item for item in group.inputs if item.name != by]
    return _judged(replace(group, score=score, flagged=flagged, inputs=inputs))


def _score(program: Program, bins: Bins, counts: Counts, limits: Limits) -> Stability:
    # A score just beyond its old range is no fault in itself.
    limits = limits._replace(novel=1.0, factor=np.inf)
    found = stability_of(program.output.name, bins, counts.score, limits)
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


def _mark(breach: bool) -> str:
    return "breach" if breach else ""
