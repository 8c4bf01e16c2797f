"""Compare new rows with a model's reference, and name the input that explains a shift."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rulekit.errors import DataError, SettingError
from rulekit.evaluation.grouping import group_name
from rulekit.language.program import Program
from rulekit.language.spelling import plain
from rulekit.language.values import Kind
from rulekit.learners.records.histograms import MISSING, Bins
from rulekit.learners.records.profile import Profile, recorded_shares, scale_of
from rulekit.learners.records.provenance import is_edited
from rulekit.monitoring.cause import cause_of
from rulekit.monitoring.counting import Counts, TableCounts
from rulekit.monitoring.outcomes import Record, outcomes_of
from rulekit.monitoring.periods import Drift, Flagged, Period
from rulekit.monitoring.points import card_of, counted_points, points_of
from rulekit.monitoring.stability import Limits, Stability, differs, stability_of, with_bands
from rulekit.statistics import ratio
from rulekit.table.data import ColumnData, Data
from rulekit.table.frames import Frame
from rulekit.table.options import DEFAULT_OPTIONS, ReadOptions
from rulekit.table.reading import is_url
from rulekit.table.weights import drawn
from rulekit.wording import counted, listed, quoted

FALSE_ALARMS = 0.02  # the chance of any breach in rows that are like the reference
_FALSE_OUTCOME_ALARMS = 0.01  # and of one in their outcomes
_SAMPLE_ROWS = 5_000
_REFERENCE_ROWS = 100_000
_FEW_ROWS = 100


class IfPresent(str):
    """The name of a column of weights or counts that no table needs to have."""


def drift(
    program: Program,
    data: Data | Frame,
    *,
    reference: Data | Frame | None = None,
    reference_table: str | None = None,
    by: str | None = None,
    target: ColumnData | None = None,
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
    grade = by if by in program.named_texts else None
    if reference is None and reference_table is None:
        profile, source = Profile.recorded(program, with_score=not is_stale), "the training rows"
        if not profile.inputs:
            raise SettingError(
                "this rule file has no profile of the rows that it was learned from; give "
                "--reference a table to compare with, such as the training table"
            )
        usual_points = None if is_stale else counted_points(program)
        found = recorded_shares(program, grade) if grade else {}
        shares = {group_name(Kind.TEXT, word): share for word, share in found.items()}
    else:
        reference = data if reference is None else reference
        if is_url(reference) != (reference_table is not None):
            raise SettingError(
                "a reference in a database needs its URL, as --reference or as DATA, and "
                "--reference-table to name its table"
            )
        own = replace(options, table=reference_table, query=None)
        source = "the reference table"
        profile, usual_points, usual = _measured(program, reference, own, names, grade)
        shares = {name: float(part.weight / usual.total.weight) for name, part in usual.groups()}
        weighed[source] = usual.weighed_by
    seen = TableCounts(program, profile, _SAMPLE_ROWS)
    seen.read(data, options, (weight, count), target, by)
    weighed["the new table"] = seen.weighed_by
    notes = [note for name in names if name for note in _weighing_notes(name, weighed)]
    if grade and not shares:
        notes.append(f"The file has no profile of {quoted(grade)}; refit it, or use --reference.")
    if seen.n_other_labels:
        others = counted(seen.n_other_labels, "row")
        notes.append(f"The outcomes leave out {others} whose label is no class of the model.")
    sample, total, parts = seen.sample, seen.total, seen.groups()
    if not total.n_rows:
        raise DataError("the table has no rows" + (" with any weight" if sample.n_rows else ""))
    if sample.weights.any():
        sample.keep(drawn(sample.weights[0], _SAMPLE_ROWS))
    n_tests = 4 * len(profile.inputs) + 2 * len(profile.bands) + 4
    limits = Limits(FALSE_ALARMS / n_tests / (len(parts) + 1), limit)
    outcome_limits = Limits(_FALSE_OUTCOME_ALARMS / 2 / (len(parts) + 1))
    record = Record.of(program.provenance, is_stale)

    def period(name: str, counts: Counts, chosen_by: str | None = None) -> Period:
        """A group that an input chooses is bound to differ in that input, and in its answers.

        One that a named text chooses may differ in every input. The risks of either rest on its
        share of the training rows, and its AUC is its own.
        """
        share, is_grade = float(counts.weight / total.weight), chosen_by in program.named_texts
        own = record._replace(rows=record.rows * share, auc=None) if chosen_by else record
        outcomes = outcomes_of(counts.ranking, own, outcome_limits)
        answer_limits = limits._replace(chance=0) if chosen_by else limits
        flagged = _flagged(program, profile, counts, answer_limits)
        inputs, score, points = [], None, None
        if not is_grade:
            inputs = [item for item in _inputs(seen, counts, limits) if item.name != chosen_by]
            score = _score(program, profile.score, counts, answer_limits) if profile.score else None
            if usual_points is not None:
                points = points_of(program, usual_points, counts.points / counts.weight)
        breach = any(part.breach for part in (score, flagged, *inputs) if part)
        breach |= bool(outcomes and outcomes.findings(None))
        expected = shares.get(name, 0.0) if is_grade and shares else None
        figures = score, flagged, inputs, outcomes, points, share, expected
        return Period(name, counts.n_rows, breach, *figures)

    chosen_by = by if by in profile.inputs or by in program.named_texts else None
    whole, groups = period("all", total), [period(*part, chosen_by) for part in parts]
    has_moved = any(part.breach for part in (whole.score, whole.flagged) if part)
    return Drift(
        **vars(replace(whole, breach=any(period.breach for period in (whole, *groups)))),
        reference=source,
        scale=scale_of(program),
        cause=cause_of(program, profile, sample, whole.inputs) if has_moved else None,
        held_out_auc=record.auc,
        by=by,
        groups=groups,
        notes=[*notes, *_notes(program, profile, is_stale, whole.rows)],
    )


def _measured(
    program: Program,
    reference: Data | Frame,
    options: ReadOptions,
    weighing: Sequence[str | None],
    by: str | None,
) -> tuple[Profile, np.ndarray | None, TableCounts]:
    """The profile, the mean points of a card's blocks, and the rows in each group."""
    seen = TableCounts(program, Profile({}), _REFERENCE_ROWS)
    seen.read(reference, options, weighing, by=by)
    if not seen.sample.n_rows or (seen.weighed_by and not seen.sample.weights.any()):
        raise DataError("the reference table has no rows")
    points = seen.total.points / seen.total.weight if card_of(program)[1] else None
    weights = seen.sample.weights if seen.weighed_by else None
    return Profile.of(program, seen.sample.table(), weights), points, seen


def _weighing_notes(name: str, weighed: dict[str, set[str]]) -> list[str]:
    having = [table for table, columns in weighed.items() if name in columns]
    if not having and not isinstance(name, IfPresent):
        raise DataError(f"{listed(weighed)}: no column is named {quoted(name)}; check its spelling")
    return [f"Shares in {listed(having)} are by {quoted(name)}."] if having else []


def _notes(program: Program, profile: Profile, is_stale: bool, n_rows: int) -> list[str]:
    notes = ["So few rows can show only a large change."] if n_rows < _FEW_ROWS else []
    if profile.score is None:
        lack = "The file has no profile of its answers"
        why = "The rules were edited since" if is_stale else lack
        notes.append(f"{why}, so only inputs are compared; --reference compares the answers too.")
    if absent := [item.name for item in program.used_inputs if item.name not in profile.inputs]:
        notes.append(f"The file has no profile of {listed(map(quoted, absent))}; use --reference.")
    if uncounted := list(map(quoted, profile.uncounted)):
        notes.append(
            f"The file has no profile of the model's own bands of {listed(uncounted)}; "
            "refit it, or use --reference."
        )
    return notes


def _inputs(seen: TableCounts, counts: Counts, limits: Limits) -> list[Stability]:
    profile, scale, inputs = seen.profile, counts.worth, []
    for name, bins in profile.inputs.items():
        rows, cells = counts.inputs[name] * scale, seen.sample.cells[name]
        unseen = Counter({value: n * scale for value, n in counts.unseen[name].items()})
        mended = seen.mended[name] / counts.n_rows if counts is seen.total else 0
        found = stability_of(name, bins, rows, limits, unseen, cells, mended)
        if name in profile.bands:
            found = with_bands(found, profile.bands[name], counts.bands[name] * scale, limits)
        inputs.append(found)
    return sorted(inputs, key=lambda item: (not item.breach, -max(item.psi, item.band_psi or 0)))


def _score(program: Program, bins: Bins, counts: Counts, limits: Limits) -> Stability:
    # A score just beyond its old range is no fault in itself.
    limits = limits._replace(novel=1.0, factor=np.inf)
    found = stability_of(program.output.name, bins, counts.score * counts.worth, limits)
    write = "rule {}".format if scale_of(program) == "grades" else plain
    names = {"missing": "no answer"} | {bins.shown(name): write(str(name)) for name in bins.values}
    renamed = [replace(b, name=names.get(b.name, b.name)) for b in found.bins]
    return replace(found, findings=[], bins=renamed)


def _flagged(program: Program, profile: Profile, counts: Counts, limits: Limits) -> Flagged | None:
    if program.event is None:
        return None
    classes = counts.answers[1:] * counts.worth
    flagged, n_rows = classes[program.event], classes.sum()
    observed = ratio(flagged, n_rows) or 0.0
    n_usual = 0 if profile.score is None else profile.score.rows.sum() - profile.score.rows[MISSING]
    if profile.flagged is None or not n_usual or not n_rows:
        return Flagged(observed, None, False)
    expected = float(profile.flagged / n_usual)
    is_large = max(observed, expected) >= limits.flagged * min(observed, expected)
    is_real = differs(profile.flagged, n_usual, flagged, n_rows, limits)
    return Flagged(observed, expected, is_large and is_real)
