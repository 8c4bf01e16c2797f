"""The form that scores a row: its fields, and the JavaScript export that it runs."""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rulekit.errors import UnsupportedError
from rulekit.export.targets import export
from rulekit.language.block import Block
from rulekit.language.examples import Examples
from rulekit.language.program import Input, Program
from rulekit.language.rules import Yields, constants_of
from rulekit.language.spelling import plain, value_text
from rulekit.language.values import Kind, Value, natural
from rulekit.learners.scorecard.card import Card
from rulekit.report.rendering import colour
from rulekit.report.tree import Diagram
from rulekit.table.columns import Table, declare
from rulekit.table.privacy import is_common
from rulekit.wording import listed

MAX_FORM_SIZE = 300_000  # conditions and cells of examples; a page of about 20 MB
N_REASONS = 4

Choice = tuple[str, str | bool | None]  # what is shown, and what is meant


class FormField(NamedTuple):
    name: str
    kind: Kind
    choices: list[Choice]  # for text and booleans
    start: str  # what is shown at first


class Form(NamedTuple):
    fields: list[FormField]
    scorer: str  # the export, which leaves its `score` and `RULES` in `globalThis.scorer`
    facts: dict[str, object]  # what the page's own script needs to know of the model


def fits_in_a_page(program: Program) -> bool:
    cells = sum(step.cells.size for step in program.steps if isinstance(step, Examples))
    return program.n_conditions + cells <= MAX_FORM_SIZE


def form_for(
    program: Program, table: Table | None, tree: Diagram | None, threshold: float | None
) -> Form | None:
    """Each field starts at its default, or else at the table's median or mode."""
    if not fits_in_a_page(program):
        return None
    named = _named_words(program)
    inputs = [item for item in program.inputs if item.name in program.needed_with_values]
    fields = [_field(item, named[item.name], _typical(item, table)) for item in inputs]
    scored, leaf = _with_leaf(program, tree)
    total = program.scorecard and program.scorecard.total
    points = total if total in program.needed and total not in program.score_steps else None
    card = Card.of(program) if points else None
    items = card.items if card else ()
    emit = list(filter(None, (leaf, points, *(item.name for item in items))))
    emit += program.value_names
    try:
        scorer = str(export(scored, "javascript", emit=emit, reasons=N_REASONS))
    except UnsupportedError:  # the reasons of a very large model
        scorer = str(export(scored, "javascript", emit=emit))
    classes = program.output.classes or ()
    facts = {
        "inputs": [_input_facts(item, field) for item, field in zip(inputs, fields)],
        "classes": [(plain(label), colour(n, program.event)) for n, label in enumerate(classes)],
        "ruleNames": [plain(name) for name in program.outcome_names],
        "event": program.event,
        "threshold": threshold,
        "hasCosts": bool(program.output.costs),
        "leaf": leaf,
        "points": points,
        "values": [(name, plain(name)) for name in program.value_names],
        "base": card and card.base,
        "bands": [(item.name, listed(map(plain, item.inputs))) for item in items],
        "baseline": program.scorecard.baseline if card and program.scorecard else None,
    }
    return Form(fields, f"{scorer}\nglobalThis.scorer = {{ score, CLASSES, RULES }};\n", facts)


def _with_leaf(program: Program, tree: Diagram | None) -> tuple[Program, str | None]:
    """If the tree is redrawn, add a named block that gives the leaf, and changes no answer."""
    if tree is None or tree.block.tests is program.blocks[-1].tests:
        return program, None
    name, drawn = "leaf", tree.block
    while name in program.named or name in program.outcome_names:
        name += "_"
    numbers = np.arange(drawn.n_outcomes, dtype=np.float64)[:, None]
    shape = drawn.depth, drawn.first_test, drawn.tests
    step = Block(Yields.NUMBER, *shape, numbers, numbers[:, :0], name)
    return replace(program, steps=(*program.steps, step)), name


def _input_facts(item: Input, field: FormField) -> dict[str, object]:
    marks = [v if item.kind is Kind.NUMBER else str(natural(item.kind, v)) for v in item.missing]
    default = None if item.default is None else _shown(item, item.default)
    choices = [meant for _, meant in field.choices]
    return {"name": item.name, "choices": choices, "default": default, "marks": marks}


def _shown(item: Input, value: Value) -> str:
    return plain(value) if isinstance(value, str) else value_text(item.kind, value)


def _named_words(program: Program) -> dict[str, set[Value]]:
    """For each input, the values that a test or an example names."""
    words: dict[str, set[Value]] = defaultdict(set)
    for block in filter(None, (*program.all_blocks, program.guard)):
        tests = block.tests
        chosen = tests[np.flatnonzero(~(tests.is_cut | tests.is_range | tests.is_gap))]
        for test in set(chosen.objects()):
            words[test.subject].update(constants_of(test))
    for step in program.steps:
        if isinstance(step, Examples):
            for name, named in step.words.items():
                words[name].update(named)
    return words


def _typical(item: Input, table: Table | None) -> Value | None:
    """A number that few rows hold is rounded, and any other such value is left out."""
    if item.default is not None or table is None or item.name not in table.by_name:
        return item.default
    column = table.by_name[item.name]
    typical = declare(replace(column, values=column.values[~column.gaps()])).default
    levels = column.levels or ()
    stored = levels.index(typical) if typical is not None and typical in levels else typical
    if typical is None or is_common(int(np.sum(column.values == stored)), table.n_rows):
        return typical
    return float(f"{typical:.2g}") if item.kind is Kind.NUMBER else None


def _field(item: Input, named: set[Value], typical: Value | None) -> FormField:
    start = "" if typical is None else _shown(item, typical)
    if item.kind not in (Kind.TEXT, Kind.BOOLEAN):
        return FormField(item.name, item.kind, [], start)
    choices: list[Choice] = [("false", False), ("true", True)]
    if item.kind is Kind.TEXT:
        words = sorted(w for w in {*named, *(item.known or ()), item.default} if isinstance(w, str))
        # Text is only ever compared for equality, so one value can stand for all the others.
        other = "?" * (max((len(str(word)) for word in (*words, *item.missing)), default=0) + 1)
        choices = [*((plain(word), word) for word in words), ("(any other value)", other)]
    return FormField(item.name, item.kind, [("(missing)", None), *choices], start)
