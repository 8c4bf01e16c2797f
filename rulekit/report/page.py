"""The report: one HTML page that needs nothing else."""

import base64
import hashlib
from collections.abc import Iterable
from dataclasses import replace
from itertools import compress, groupby, islice
from typing import NamedTuple

import numpy as np

from rulekit.audit.claims import prove
from rulekit.errors import SettingError
from rulekit.evaluation import importance
from rulekit.evaluation.evaluations import Breakdown, breakdown, columns_beside
from rulekit.evaluation.findings import group_findings
from rulekit.evaluation.groups import GroupFigures, group_figures, groups_of
from rulekit.evaluation.quality import Classification, Quality
from rulekit.evaluation.rule_figures import RuleFigures, rule_figures
from rulekit.evaluation.validation import beside, time_order
from rulekit.export.fingerprint import fingerprint
from rulekit.language.block import Block
from rulekit.language.printer import condition_parts, step_text
from rulekit.language.program import Input, Program
from rulekit.language.rules import Comments
from rulekit.language.spelling import plain
from rulekit.language.values import Kind
from rulekit.learners.records.profile import Profile
from rulekit.learners.scorecard.card import Card, Characteristic
from rulekit.monitoring.drift import Drift, IfPresent
from rulekit.monitoring.drift import drift as measure_drift
from rulekit.report.changes import changes_since
from rulekit.report.charts import charts, period_charts
from rulekit.report.cutoffs import flagged_points, gains_chart, own_threshold, points_at
from rulekit.report.evidence import (
    GivenTable,
    ReportEvidence,
    card_figures,
    evidence_for,
    given_table,
    has_column,
    readable_again,
    table_name,
)
from rulekit.report.form import Form, fits_in_a_page, form_for
from rulekit.report.overview import Overview, result_lines, run_summary, step_summary
from rulekit.report.rendering import render
from rulekit.report.tree import tree_of
from rulekit.table.columns import Column, categories
from rulekit.table.data import ColumnData, Data
from rulekit.table.frames import Frame
from rulekit.table.labels import Costs
from rulekit.table.options import DEFAULT_OPTIONS, ReadOptions
from rulekit.table.privacy import is_common, rows_by_level
from rulekit.wording import amount, as_list, span

MAX_RULES = 2_000
MAX_BRANCHES = 3_000
MAX_DEPTH = 40
MAX_INPUTS = 200
MAX_SHUFFLED_INPUTS = 2_000
MAX_MATRIX_CLASSES = 26
MAX_CHARACTERS = 5_000_000  # of the steps' text, and of the conditions in the table of rules
_LONG_RUN = 12
_LONG_LIST = 30  # more rules would push the other sections pages down, so they come last

_HEADINGS = {
    "changes": "What changed",
    "card": "Scorecard",
    "steps": "How it decides",
    "rules": "Rules",
    "values": "Grades and decisions",
    "cutoff": "Cut-off",
    "quality": "Quality",
    "claims": "Claims",
    "drift": "Drift",
    "time": "Over time",
    "groups": "Groups",
    "try": "Try a row",
    "tree": "Tree",
    "inputs": "Inputs",
    "record": "How it was made",
}


class Inputs(NamedTuple):
    listed: list[Input]
    shares: dict[str, float]
    method: str
    unused: list[str]


class StepText(NamedTuple):
    name: str
    summary: str
    text: str
    parts: tuple["StepText", ...] = ()  # of a long run of like steps, such as a forest's trees


def page_for(
    program: Program,
    data: Data | None = None,
    *,
    old: Program | None = None,
    target: ColumnData | None = None,
    weight: ColumnData | None = None,
    count: ColumnData | None = None,
    costs: Costs | None = None,
    by: str | Iterable[str] = (),
    time: str | None = None,
    drift: Data | None = None,
    reference: Data | None = None,
    options: ReadOptions | None = None,
    name: str | None = None,
    old_name: str | None = None,
) -> str:
    """A self-contained HTML page, with the changes since the model `old`.

    With `data` the figures are measured on it, and by each column of `by` and `time`.
    `drift` is recent rows, to be compared with `reference` or else with the training rows.
    The names are those of the rule files.
    """
    groups, options = as_list(by or ()), options or DEFAULT_OPTIONS
    if data is None and (any(x is not None for x in (target, weight, count)) or costs or groups):
        raise SettingError(
            "a target, weights, costs and groups describe a table; give one with --data"
        )
    if data is None and drift is None and (time is not None or reference is not None):
        raise SettingError("--time and --reference need a table; give one with --data or --drift")
    given = (
        None if data is None else given_table(program, data, target, weight, count, costs, options)
    )
    texts = program.named_texts
    evidence = evidence_for(program, old, given, columns_beside(time, *groups, *texts))
    periods = _periods(evidence, time)
    parts = _model_parts(program, evidence) | {
        "name": name,
        "changes": None if old is None else changes_since(old, program, old_name, given),
        "proofs": [prove(program, claim) for claim in program.claims],
        "groups": _breakdowns(program, evidence, [name for name in groups if name not in texts]),
        "grades": _breakdowns(program, evidence, texts),
        "period_findings": group_findings(periods) if periods else [],
        "time": time,
        "periods": periods,
        "period_charts": period_charts(periods, time or "") if evidence.is_labelled else [],
        "drift": _drift(program, evidence, given, drift, reference, time, options),
        "drift_source": given.name if given and drift is None else table_name(drift),
    }
    form = parts["form"]
    scripts = [*([form.scorer] if isinstance(form, Form) else []), render("page.js.j2", form=form)]
    digests = (hashlib.sha256(script.encode()).digest() for script in scripts)
    return render(
        "page.html.j2",
        **parts,
        sections=_sections(program, evidence, parts),
        scripts=scripts,
        script_hashes=[base64.b64encode(digest).decode() for digest in digests],
    )


def _model_parts(program: Program, evidence: ReportEvidence) -> dict[str, object]:
    """What the templates show of the model itself, and of its figures."""
    block = program.block
    rows, answers, quality = evidence.rows, evidence.tally, evidence.quality
    output = program.settled_output if rows is None else rows.output
    tree = None
    if block is not None and block.n_outcomes > 1 and block.score is None:
        tree = tree_of(program, block, rows, MAX_BRANCHES, MAX_DEPTH, answers is None)
    rules, card = rule_figures(program, answers, MAX_RULES), card_figures(program, evidence)
    is_wordy = sum(len(test) for rule in rules for test in rule.tests) > MAX_CHARACTERS
    is_abridged = block is not None and (is_wordy or len(rules) < block.n_outcomes)
    threshold = own_threshold(program)
    kind = (
        "A scorecard for" if card else "Rules for" if block and not program.steps else "A model of"
    )
    return {
        "title": f"{kind} {plain(output.name)}",
        "description": _remark(program.header),
        "fingerprint": fingerprint(program),
        "program": program,
        "output": output,
        "event": None if program.event is None else (output.classes or ())[program.event],
        "result": program.result,
        "overview": Overview.of(program),
        "evidence": evidence,
        "quality": quality,
        "card": card,
        "steps": _step_texts(program, with_result=block is None or is_abridged),
        "values": {
            s.name: step_text(program, s)
            for s in program.all_steps
            if s.name in program.value_names
        },
        "abstentions": [condition_parts(program, line.tests) for line in program.abstentions],
        "rules": rules,
        "longest_test": 1_000 if is_wordy else MAX_CHARACTERS,
        "is_abridged": is_abridged,
        "is_long": len(rules) > _LONG_LIST,
        "remarks": _rule_remarks(block) if block else {},
        "threshold": threshold,
        "flagged_points": flagged_points(program),
        "readings": {item.name: _readings(program, item) for item in card.items} if card else {},
        "tree": tree,
        "matrix": output.n_classes <= MAX_MATRIX_CLASSES,
        "charts": charts(answers, quality) if answers and quality else [],
        "gains": gains_chart(program, answers, quality) if answers and quality else None,
        "grade_rules": _grade_rules(program, rules, quality),
        "grade_points": _grade_points(card, quality),
        "inputs": _inputs(program, evidence),
        "form": form_for(program, rows.table if rows else None, tree, threshold),
    }


def _sections(
    program: Program, evidence: ReportEvidence, parts: dict[str, object]
) -> list[tuple[str, str]]:
    wanted = parts | {
        "steps": program.steps or not parts["rules"] or parts["is_abridged"],
        "cutoff": parts["gains"],
        "quality": evidence.quality or evidence.held_out,
        "claims": program.claims,
        "time": parts["periods"],
        "try": True,
        "inputs": any(item.name in program.needed_with_values for item in program.inputs),
        "record": True,
    }
    names = [name for name in _HEADINGS if wanted[name]]
    last = ["steps"] if parts["card"] or parts["is_abridged"] else []
    last += ["tree", "rules"] if parts["is_long"] else []
    names.sort(key=lambda name: last.index(name) if name in last else -1)
    return [(name, _HEADINGS[name]) for name in names]


def _breakdowns(
    program: Program, evidence: ReportEvidence, names: Iterable[str]
) -> dict[str, Breakdown]:
    rows, answers = evidence.rows, evidence.tally
    if rows is None or answers is None:
        return {}
    if rows.beside is not None:
        columns = tuple(_without_rare_values(c, rows.row_counts) for c in rows.beside.columns)
        rows = replace(rows, beside=replace(rows.beside, columns=columns))
    return {name: breakdown(program, rows, answers, name) for name in names}


def _without_rare_values(column: Column, counts: np.ndarray) -> Column:
    """A page is passed around, so text that only a few rows hold goes into one unnamed group."""
    if column.kind is not Kind.TEXT:
        return column
    column = categories(column)
    levels = column.levels or ()
    is_named = np.array([is_common(n, counts.sum()) for n in rows_by_level(column, counts)], bool)
    codes = np.where(is_named, is_named.cumsum() - 1, is_named.sum())
    names = (*compress(levels, is_named), "(rare values)")
    return replace(column, values=np.append(codes, -1)[column.values], levels=names)


def _periods(evidence: ReportEvidence, name: str | None) -> list[GroupFigures]:
    """Groups in the order of time, which for text such as 2025-9 is not that of the alphabet."""
    if evidence.rows is None or evidence.tally is None or name is None:
        return []
    column = beside(evidence.rows, name)
    places = {level: place for place, level in enumerate(time_order(column).levels or ())}
    periods = group_figures(evidence.tally, *groups_of(column), with_ratio=False)
    return sorted(periods, key=lambda period: places.get(period.name, len(places)))


def _drift(
    program: Program,
    evidence: ReportEvidence,
    given: GivenTable | None,
    recent: Data | Frame | None,
    reference: Data | None,
    time: str | None,
    options: ReadOptions,
) -> Drift | None:
    """Of the `recent` rows, or else of the given rows if they have a reference."""
    if recent is not None:
        by = time
        if given and time:  # the column is that of --data, and the recent rows may lack it
            recent = readable_again(program, recent, options)
            by = time if has_column(program, recent, time, options) else None
        named = (given.weight, given.count) if given else (None, None)
        weight, count = (IfPresent(name) if isinstance(name, str) else None for name in named)
        return measure_drift(
            program, recent, reference=reference, by=by, weight=weight, count=count, options=options
        )
    if given is None or evidence.rows is None:
        return None
    if reference is None:
        has_new_class = evidence.rows.output.classes != program.output.classes
        if evidence.is_training or has_new_class or not Profile.recorded(program, False).inputs:
            return None
    return measure_drift(
        program,
        given.data,
        reference=reference,
        by=time,
        weight=given.weight,
        count=given.count,
        options=options,
    )


def _grade_rules(
    program: Program, rules: list[RuleFigures], quality: Quality | None
) -> list[list[str]]:
    """For each band of risk the rules in it, if each rule has a risk of its own."""
    block = program.direct_block
    if not isinstance(quality, Classification) or block is None:
        return []
    risks = [(rule.name, rule.predicted) for rule in rules if rule.predicted is not None]
    return [
        [plain(name) for name, risk in risks if band.lowest <= risk <= band.highest]
        for band in quality.bands
    ]


def _grade_points(card: Card | None, quality: Quality | None) -> list[str]:
    """For each band of risk, its points on a scorecard."""
    if card is None or not isinstance(quality, Classification):
        return []
    ends = ((band.highest, band.lowest) for band in quality.bands)
    return [span(amount(round(points_at(card.scale, risk), 2)) for risk in two) for two in ends]


def _readings(program: Program, item: Characteristic) -> tuple[list[str], list[Input]]:
    """What it takes to find a row's band by hand: the steps that it tests, and their inputs."""
    needed = program.needed_by(item.inputs)
    steps = [step_text(program, step) for step in program.steps if step.name in needed]
    return steps, [given for given in program.inputs if given.name in needed]


def _step_texts(program: Program, with_result: bool) -> list[StepText]:
    """Each step in full; none if that is too much for a page."""
    if not fits_in_a_page(program):
        return []
    texts = [
        StepText(step.name or "", step_summary(program, step), step_text(program, step))
        for step in program.steps
    ]
    if with_result:
        word, summary = result_lines(program)[0]
        texts.append(StepText(word, summary, step_text(program, program.result)))
    if sum(len(step.text) for step in texts) > MAX_CHARACTERS:
        return []
    shown: list[StepText] = []
    remaining = iter(texts)
    for _, steps in groupby(program.steps, lambda s: s.yields if isinstance(s, Block) else type(s)):
        run = list(steps)
        parts = tuple(islice(remaining, len(run)))
        name = f"{parts[0].name} to {parts[-1].name}"
        shown += [StepText(name, run_summary(run), "", parts)] if len(run) > _LONG_RUN else parts
    return [*shown, *remaining]


def _inputs(program: Program, evidence: ReportEvidence) -> Inputs:
    shares: dict[str, float] = {}
    method = "Their importance is not shown, because no data was given (--data)."
    if len(program.used_inputs) > MAX_SHUFFLED_INPUTS:
        method = "There are too many for their importance to be measured."
    elif evidence.rows is not None:
        shares = importance.by_shuffling(program, evidence.rows.table)
        method = "Importance is an input's share of how far the answers move when it is shuffled."
    elif importance.has_telling_counts(program) and not evidence.has_stale_counts:
        shares = importance.by_impurity(program)
        method = "Importance is an input's share of the work of separating the training rows."
    used = [item for item in program.inputs if item.name in program.needed_with_values]
    used.sort(key=lambda item: -shares.get(item.name, 0))
    unused = [item.name for item in program.inputs if item.name not in program.needed_with_values]
    return Inputs(used[:MAX_INPUTS], shares if any(shares.values()) else {}, method, unused)


def _rule_remarks(block: Block) -> dict[int, str]:
    """The comments on each rule, by the number of its outcome."""
    numbers = np.cumsum(block.is_leaf)
    return {int(numbers[r]): _remark(c) for r, c in block.rule_comments.items() if block.is_leaf[r]}


def _remark(comments: Comments) -> str:
    return " ".join(line.strip() for line in (*comments.above, comments.beside or "")).strip()
