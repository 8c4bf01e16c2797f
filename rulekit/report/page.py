"""The report: one HTML page that needs nothing else."""

import base64
import hashlib
import html
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import compress, groupby, islice
from typing import NamedTuple

import numpy as np

from rulekit.audit.claims import prove
from rulekit.errors import SettingError
from rulekit.evaluation import importance
from rulekit.evaluation.evaluations import Breakdown, breakdown
from rulekit.evaluation.findings import group_findings
from rulekit.evaluation.grouping import MAX_NUMBERS, group_keys, groups_of, time_order
from rulekit.evaluation.groups import GroupFigures, group_figures
from rulekit.evaluation.quality import Classification
from rulekit.evaluation.ranking import Band
from rulekit.evaluation.rule_figures import RuleFigures, rule_figures
from rulekit.evaluation.structure import Size
from rulekit.evaluation.validation import beside
from rulekit.export.fingerprint import fingerprint
from rulekit.language.block import Block
from rulekit.language.printer import condition_parts, step_text
from rulekit.language.program import Input, Program
from rulekit.language.rules import Comments
from rulekit.language.spelling import plain
from rulekit.language.values import Kind
from rulekit.learners.records.profile import recorded_inputs
from rulekit.learners.scorecard.card import Card, Characteristic
from rulekit.monitoring.drift import IfPresent
from rulekit.monitoring.drift import drift as measure_drift
from rulekit.monitoring.periods import Drift
from rulekit.report import overview
from rulekit.report.changes import changes_since
from rulekit.report.charts import charts, period_charts
from rulekit.report.cutoffs import flagged_points, gains_chart, own_threshold, points_at
from rulekit.report.evidence import (
    Evidence,
    GivenTable,
    evidence_for,
    has_column,
    readable_again,
    table_name,
)
from rulekit.report.form import Form, fits_in_a_page, form_for
from rulekit.report.rendering import render
from rulekit.report.tree import tree_of
from rulekit.table.columns import Column, categories, level_counts
from rulekit.table.data import ColumnData, Data
from rulekit.table.frames import Frame
from rulekit.table.labels import Costs
from rulekit.table.options import DEFAULT_OPTIONS, ReadOptions
from rulekit.table.privacy import is_common
from rulekit.wording import amount, as_list, counted, span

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


class Page(str):
    """HTML, which a notebook shows in a frame, apart from its own styles and scripts."""

    def _repr_mimebundle_(self, **unused: object) -> dict[str, str]:
        size = 'style="width: 100%; height: 50em; border: 0"'
        page = self.replace("<head>", '<head><base href="about:srcdoc">', 1)  # for its own links
        frame = f'<iframe sandbox="allow-scripts" {size} srcdoc="{html.escape(page)}"></iframe>'
        return {"text/html": frame, "text/plain": f"<an HTML page of {len(self):,} characters>"}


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
    given = None if data is None else GivenTable(data, target, weight, count, costs, options)
    texts = program.named_texts
    evidence = evidence_for(program, old, given, [time, *groups, *texts])
    periods = _periods(evidence, time)
    parts = _model_parts(program, evidence) | {
        "name": name,
        "changes": old and changes_since(old, old_name, evidence),
        "proofs": [prove(program, claim) for claim in program.claims],
        "groups": _breakdowns(evidence, [name for name in groups if name not in texts]),
        "grades": _breakdowns(evidence, texts),
        "time": time,
        "periods": periods,
        "period_findings": group_findings(periods) if periods else [],
        "period_charts": period_charts(periods, time or "") if evidence.is_labelled else [],
        "drift": _drift(evidence, drift, reference, time, options),
        "drift_source": evidence.name if drift is None else table_name(drift),
    }
    form = parts["form"]
    scripts = [*([form.scorer] if isinstance(form, Form) else []), render("page.js.j2", form=form)]
    digests = (hashlib.sha256(script.encode()).digest() for script in scripts)
    hashes = [base64.b64encode(digest).decode() for digest in digests]
    parts |= {"sections": _sections(evidence, parts), "scripts": scripts, "script_hashes": hashes}
    return Page(render("page.html.j2", **parts))


def _model_parts(program: Program, evidence: Evidence) -> dict[str, object]:
    """What the templates show of the model itself, and of its figures."""
    block = program.block
    rows, answers, quality = evidence.rows, evidence.tally, evidence.quality
    output = program.settled_output if rows is None else rows.output
    tree = None
    if block is not None and block.n_outcomes > 1 and block.score is None:
        tree = tree_of(program, block, rows, MAX_BRANCHES, MAX_DEPTH, answers is None)
    rules, card = rule_figures(program, answers, MAX_RULES), evidence.card()
    is_wordy = sum(len(test) for rule in rules for test in rule.tests) > MAX_CHARACTERS
    is_abridged = block is not None and (is_wordy or len(rules) < block.n_outcomes)
    threshold, is_list = own_threshold(program), block and not program.steps
    kind = "A scorecard for" if card else "Rules for" if is_list else "A model of"
    bands = quality.bands if isinstance(quality, Classification) else []
    named = [step for step in program.all_steps if step.name in program.value_names]
    decision = overview.abstention_lines(program) + overview.result_lines(program)
    return {
        "title": f"{kind} {plain(output.name)}",
        "description": _remark(program.header),
        "fingerprint": fingerprint(program),
        "program": program,
        "output": output,
        "event": None if program.event is None else (output.classes or ())[program.event],
        "result": program.result,
        "size": Size.of(program),
        "spread": overview.spread(program),
        "outline": overview.step_lines(program, program.steps) + decision,
        "evidence": evidence,
        "quality": quality,
        "card": card,
        "steps": _step_texts(program, with_result=block is None or is_abridged),
        "values": {step.name: step_text(program, step) for step in named},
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
        "grade_rules": [_rules_in(band, rules) for band in bands] if program.direct_block else [],
        "grade_points": [_points_in(band, card) for band in bands] if card else [],
        "inputs": _inputs(program, evidence),
        "form": form_for(program, rows.table if rows else None, tree, threshold),
    }


def _sections(evidence: Evidence, parts: dict[str, object]) -> list[tuple[str, str]]:
    program = evidence.program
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


def _breakdowns(evidence: Evidence, names: Iterable[str]) -> dict[str, Breakdown]:
    rows, answers = evidence.rows, evidence.tally
    if rows is None or answers is None:
        return {}
    if rows.beside is not None:
        columns = tuple(_without_rare_values(c, rows.row_counts) for c in rows.beside.columns)
        rows = replace(rows, beside=replace(rows.beside, columns=columns))
    return {name: breakdown(evidence.program, rows, answers, name) for name in names}


def _without_rare_values(column: Column, counts: np.ndarray) -> Column:
    """A page is passed around, so text that only a few rows hold goes into one unnamed group."""
    if column.kind is not Kind.TEXT:
        return column
    column = categories(column)
    levels = column.levels or ()
    is_named = np.array([is_common(n, counts.sum()) for n in level_counts(column, counts)], bool)
    codes = np.where(is_named, is_named.cumsum() - 1, is_named.sum())
    names = (*compress(levels, is_named), "(rare values)")
    return replace(column, values=np.append(codes, -1)[column.values], levels=names)


def _periods(evidence: Evidence, name: str | None) -> list[GroupFigures]:
    if evidence.rows is None or evidence.tally is None or name is None:
        return []
    periods = groups_of(time_order(beside(evidence.rows, name)))
    return group_figures(evidence.tally, periods, with_ratio=False)


def _drift(
    evidence: Evidence,
    recent: Data | Frame | None,
    reference: Data | None,
    time: str | None,
    options: ReadOptions,
) -> Drift | None:
    """Of the `recent` rows, or else of the given rows if they have a reference."""
    program, given, rows = evidence.program, evidence.given, evidence.rows
    measure = partial(measure_drift, program, reference=reference, options=options)
    if given is None or rows is None:
        return None if recent is None else measure(recent, by=time)
    column = beside(rows, time) if time else None
    is_fine = column and column.kind is Kind.NUMBER and len(group_keys(column)[1]) > MAX_NUMBERS
    by = None if is_fine else time  # drift would give each number a line
    target = given.target if evidence.is_labelled and program.event is not None else None
    if recent is None:
        if reference is None and (evidence.is_training or not recorded_inputs(program)):
            return None
        return measure(given.data, by=by, target=target, weight=given.weight, count=given.count)
    # The columns are those of --data, and the recent rows may lack them.
    if by or isinstance(target, str):
        recent = readable_again(program, recent, options)
    by, target = (
        name if isinstance(name, str) and has_column(program, recent, name, options) else None
        for name in (by, target)
    )
    named = given.weight, given.count
    weight, count = (IfPresent(name) if isinstance(name, str) else None for name in named)
    return measure(recent, by=by, target=target, weight=weight, count=count)


def _rules_in(band: Band, rules: list[RuleFigures]) -> list[str]:
    risks = ((rule.name, rule.predicted) for rule in rules if rule.predicted is not None)
    return [plain(name) for name, risk in risks if band.lowest <= risk <= band.highest]


def _points_in(band: Band, card: Card) -> str:
    ends = (points_at(card.scale, risk) for risk in (band.highest, band.lowest))
    return span(amount(round(points, 2)) for points in ends)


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
        StepText(step.name or "", overview.step_summary(program, step), step_text(program, step))
        for step in program.steps
    ]
    if with_result:
        word, summary = overview.result_lines(program)[0]
        texts.append(StepText(word, summary, step_text(program, program.result)))
    if sum(len(step.text) for step in texts) > MAX_CHARACTERS:
        return []
    shown: list[StepText] = []
    remaining = iter(texts)
    for _, steps in groupby(program.steps, lambda s: s.yields if isinstance(s, Block) else type(s)):
        run = list(steps)
        parts = tuple(islice(remaining, len(run)))
        name = f"{parts[0].name} to {parts[-1].name}"
        sizes = sorted(step.n_outcomes for step in run if isinstance(step, Block))
        summary = counted(len(run), "block" if sizes else "step")
        summary += f" of {span(f'{n:,}' for n in (sizes[0], sizes[-1]))} rules" if sizes else ""
        shown += [StepText(name, summary, "", parts)] if len(run) > _LONG_RUN else parts
    return [*shown, *remaining]


def _inputs(program: Program, evidence: Evidence) -> Inputs:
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
