"""Generated programs, and rows that sit on their cuts.

A row maps each input to a stored value or None. `user_rows` and `table_of` give the other forms.
"""

import math
from dataclasses import replace

import numpy as np
from hypothesis import strategies as st

from rulekit.language.block import Block
from rulekit.language.claims import (
    Baseline,
    Calibration,
    Cutoff,
    Monotone,
    ReasonText,
    Requirement,
    Scorecard,
    ValueRequirement,
)
from rulekit.language.examples import Examples, Method
from rulekit.language.expressions import (
    FUNCTIONS,
    PROBABILITY,
    Call,
    Chain,
    Name,
    Number,
    PerClass,
    Pick,
)
from rulekit.language.program import Abstention, Cost, Input, Let, Output, Predict, Program
from rulekit.language.rules import CUT_OPS, NO_COMMENTS, RANGE_OPS, Comments, Op, Rule, Yields
from rulekit.language.rules import Test as RuleTest
from rulekit.language.values import FIRST_DAY, LAST_DAY, Kind, natural
from rulekit.table.columns import Column, Table

# No two differ only in case, which some engines cannot tell apart.
NAMES = ["x", "age", "flag=True", "class", "unit price", 'a"b', "if", "prediction", "größe", "a`b"]
NAMES += ["it's", "--", "{{ y }}", "select", "row", "back\\slash", "50%", "rowid"]
NAMES += ["policy", "cutoff", "special", "ordered"]
WORDS = ["red", "Red", "red ", "", "a,b", "it's", "\\", "a\nb", "${x}", '"', "á", "a", "😀", "😁"]
WORDS += ["1", "01", "/* c */", "-- c", "{{ 1 }}", "{% raw %}", "%s", "?", "NA", "# c", " then "]
NUMBERS = [0.0, 1.0, -1.0, 0.1, 0.15, 2.5, 36.5, 1e-6, 53.389208, 0.30000000000000004, 2.0**53]
NUMBERS += [1e308, -1e308, 5e-324, 1e-320, math.inf, -math.inf]
DAYS = [0.0, -1.0, 19783.0, 19782.0, 20000.0, -25000.0]
CLASSES = [("no", "yes"), (3, 7, -1), (False, True), ("<=50K", "it's", "a\nb", "${x}"), ("only",)]

numbers = st.sampled_from(NUMBERS) | st.floats(-100, 100) | st.floats(allow_nan=False)
tame_numbers = st.sampled_from([0.0, 1.0, -1.0, 0.1, 2.5, 3.0]) | st.floats(-9, 9, width=32)
VALUES = {
    Kind.NUMBER: numbers,
    Kind.TEXT: st.sampled_from(WORDS),
    Kind.BOOLEAN: st.sampled_from([0.0, 1.0]),
    Kind.DATE: st.sampled_from(DAYS),
}
_notes = st.sampled_from([" why", "", ' it\'s */ -- {{ x }} """ \\', "# if"])
comments = st.just(NO_COMMENTS) | st.builds(
    Comments, st.lists(_notes, max_size=2).map(tuple), st.none() | _notes
)


def _some(values, most=3):
    return st.lists(values, min_size=1, max_size=most, unique=True).map(tuple)


def _members(subject):
    return st.sampled_from(subject.known) if subject.known else VALUES[subject.kind]


@st.composite
def inputs(draw, name):
    kind = draw(st.sampled_from([Kind.NUMBER, Kind.TEXT, *Kind]))
    known = draw(st.none() | _some(VALUES[kind], 5)) if kind is Kind.TEXT else None
    default = draw(st.none() | _members(Input(name, kind, known=known)))
    cleaned = kind is Kind.TEXT and draw(st.integers(0, 3)) == 3
    trim = cleaned and draw(st.booleans())
    marks = draw(st.sampled_from([(), ("NA", "?"), ("",)])) if cleaned else ()
    item = Input(name, kind, default, known, trim, marks, draw(comments))
    return replace(item, has_others=len(known or ()) == 3)


@st.composite
def conditions(draw, subjects):
    subject = draw(st.sampled_from(subjects))
    ordered = subject.kind in (Kind.NUMBER, Kind.DATE)
    unordered = [op for op in Op if not (op.is_cut or op.is_range)]
    op = draw(st.sampled_from([*CUT_OPS, *Op] if ordered else unordered))
    if op.is_gap:
        return RuleTest(subject.name, op)
    if op in RANGE_OPS:
        operand = tuple(sorted(draw(st.tuples(VALUES[subject.kind], VALUES[subject.kind]))))
    else:
        operand = draw(_some(_members(subject)) if op.is_set else _members(subject))
    return RuleTest(subject.name, op, operand, draw(st.integers(0, 3)) == 3)


def _outcomes(output, yields):
    if yields is Yields.SCORES:
        return st.tuples(*[tame_numbers] * output.n_classes)
    return st.integers(0, output.n_classes - 1) if yields is Yields.LABEL else tame_numbers


@st.composite
def blocks(draw, subjects, output, yields, name=None, max_rules=8, nested=True):
    count = st.sampled_from([0.0, 1.0, 12.0, 47.0, 0.1])
    counts = st.just(()) | st.tuples(*[count] * (output.n_classes or 1))
    rules, open_depths = [], [0]
    length = draw(st.integers(0, max_rules))
    while open_depths:
        depth = open_depths[-1]
        is_else = len(rules) >= length or (depth > 0 and draw(st.integers(0, 2)) == 2)
        tests = (
            () if is_else else tuple(draw(st.lists(conditions(subjects), min_size=1, max_size=3)))
        )
        if is_else:
            open_depths.pop()
        rule_name = f"{draw(st.sampled_from(NAMES))} {name}{len(rules)}"
        rule = Rule(tests, None, (), depth, draw(st.sampled_from([None, None, None, rule_name])))
        if nested and len(rules) < length and draw(st.integers(0, 2)) == 2:
            open_depths.append(depth + 1)
        else:
            outcome = draw(_outcomes(output, yields))
            rule = rule._replace(
                outcome=outcome, counts=draw(counts), approximate=draw(st.booleans())
            )
        rules.append(rule._replace(comments=draw(comments)))
    return Block.of(rules, yields, name, draw(comments))


@st.composite
def _declarations(draw, regression):
    declared = tuple(draw(inputs(name)) for name in draw(_some(st.sampled_from(NAMES), 4)))
    classes = draw(st.sampled_from([*CLASSES, None] if regression else CLASSES))
    costs = (Cost(0, 1, 5.0),) if len(classes or ()) > 1 and draw(st.booleans()) else ()
    return declared, Output(draw(st.sampled_from(NAMES)), classes, costs, draw(comments))


def _final(output):
    return Yields.LABEL if output.classes else Yields.NUMBER


def _marked(draw, item):
    if item.kind in (Kind.NUMBER, Kind.DATE) and draw(st.integers(0, 2)) == 2:
        values = (
            st.just(-999.0) | VALUES[item.kind] if item.kind is Kind.NUMBER else VALUES[item.kind]
        )
        return replace(item, missing=draw(_some(values, 2)))
    return item


def _smoothed(draw, block, output):
    if block.yields is not Yields.LABEL or draw(st.booleans()):
        return block
    others = [st.sampled_from([0.0, 0.3, 2.0])] * (output.n_classes - 1)
    return replace(block, prior=draw(st.tuples(st.sampled_from([0.1, 1.0]), *others)))


def _in_format_2(draw, program):
    """The program with some marks, priors, an event, a score, abstentions, claims and reasons."""
    output, declared = program.output, tuple(_marked(draw, item) for item in program.inputs)
    if output.n_classes == 2:
        output = replace(output, event=draw(st.sampled_from([0, 1, None])))
    blocks = [_smoothed(draw, block, output) for block in program.blocks]
    program = replace(program.with_blocks(blocks), inputs=declared, output=output)
    numbers = [step.name for step in program.steps if step.name not in program.score_steps]
    scores = [*sorted(program.score_steps), *(numbers if output.event is not None else ())]
    subjects = [*declared, *map(program.subject, numbers)]
    if scores and draw(st.booleans()):
        block = draw(blocks_of_labels(subjects, output))
        program = replace(program, result=replace(block, score=draw(st.sampled_from(scores))))
    condition = st.lists(conditions(subjects), min_size=1, max_size=2).map(tuple)
    if draw(st.integers(0, 2)) == 2:
        lines = st.lists(st.builds(Abstention, condition, comments), min_size=1, max_size=2)
        program = replace(program, abstentions=tuple(draw(lines)))
    claims = []
    if output.n_classes == 2 and draw(st.integers(0, 3)) == 3:
        claims = [Monotone(i.name, draw(st.booleans())) for i in declared if i.kind != Kind.TEXT]
        claims.append(Requirement(draw(condition), 1, draw(comments)))
    text = st.none() | VALUES[Kind.TEXT]
    worded = declared if draw(st.integers(0, 3)) == 3 else ()
    reasons = [ReasonText(item.name, draw(VALUES[Kind.TEXT]), draw(text)) for item in worded]
    program = _in_format_3(draw, replace(program, claims=tuple(claims), reasons=tuple(reasons)))
    return with_values(draw, program) if draw(st.booleans()) else program


def _value_block(draw, subjects, output, name, like=None):
    """A block of text or numbers, some of them missing. It may have the tests of another."""
    rules = (like or draw(blocks(subjects, output, Yields.NUMBER, name, 4))).rules
    is_text = draw(st.integers(0, 2)) < 2
    given = VALUES[Kind.TEXT] if is_text else tame_numbers
    outcomes = given | st.just(math.nan) if draw(st.booleans()) else given
    rules = [
        Rule(rule.tests, None if rule.outcome is None else draw(outcomes), (), rule.depth)
        for rule in rules
    ]
    rules[-1] = rules[-1]._replace(outcome=draw(given))
    return Block.of_text(rules, name) if is_text else Block.of(rules, Yields.NUMBER, name)


def _value_subject(program, name):
    """Tests on text and on the label have no order, like those on a boolean."""
    subject = program.subject(name)
    return replace(subject, kind=Kind.BOOLEAN) if subject.known else subject


def with_values(draw, program):
    """The program with perhaps a named value before its result, and with steps after it."""
    output, subjects = program.output, list(program.inputs)
    if draw(st.booleans()):
        steps = (*program.steps, _value_block(draw, subjects, output, "segment"))
        program = replace(program, steps=steps)
        subjects.append(_value_subject(program, "segment"))
        if draw(st.integers(0, 2)) == 2:
            line = Abstention((draw(conditions(subjects[-1:])),))
            program = replace(program, abstentions=(*program.abstentions, line))
    subjects += [_value_subject(program, program.label_name)] if program.label_name else []
    for name in ("value 1", "grade", "limit")[: draw(st.integers(1, 3))]:
        shape = draw(st.sampled_from(["block", "block", "let", "table"]))
        if shape == "let":
            numbers = [s.name for s in subjects if s.kind is Kind.NUMBER]
            part = draw(expressions(output, numbers, [], False, exact=True, depth=1))
            risk = Pick(Name(PROBABILITY), draw(st.integers(0, max(output.n_classes - 1, 0))))
            step = Let(name, Chain("+", (risk, part)) if output.classes else part, draw(comments))
        else:
            like = program.block if shape == "table" else None
            step = _value_block(draw, subjects[-3:], output, name, like)
        program = replace(program, later_steps=(*program.later_steps, step))
        subjects.append(_value_subject(program, name))
    if draw(st.integers(0, 3)) == 3:
        claim = ValueRequirement((draw(conditions(subjects)),), (draw(conditions(subjects[-1:])),))
        program = replace(program, claims=(*program.claims, claim))
    return program


@st.composite
def programs_with_values(draw):
    lists = programs(nested=False, format_2=True)
    program = draw(
        lists | programs(format_2=True) | combined_programs(examples=False, format_2=True)
    )
    return program if program.later_steps else with_values(draw, program)


def values_of(program):
    """The names of all that can be emitted."""
    return [step.name for step in program.all_steps if step.name not in program.score_steps]


def _with_codes(draw, program, item):
    """The input with perhaps an order, or special codes that its tests name or would take in."""
    tables = [step for step in program.steps if isinstance(step, Examples)]
    if item.kind is Kind.BOOLEAN or draw(st.booleans()):
        return item
    if item.kind is Kind.TEXT:
        return replace(item, order=(item.known or ())[: draw(st.integers(1, 5))])
    if any(item.name in table.subjects for table in tables):
        return item
    near = [value for value in edge_values(program, item) if value is not None]
    codes = draw(_some(st.sampled_from([-9.0, 9999.0]) | st.sampled_from(near)))
    return replace(item, special=tuple(c for c in codes if c not in (item.default, *item.missing)))


def _in_format_3(draw, program):
    """The program with perhaps special codes, ordered text, a policy, a scorecard and a cut-off."""
    program = replace(program, inputs=tuple(_with_codes(draw, program, i) for i in program.inputs))
    block = program.block
    if block and block.yields is Yields.LABEL:
        end = draw(st.sampled_from(np.flatnonzero(block.depth == 0).tolist()))
        program = replace(program, result=replace(block, policy_end=end))
    odds = st.just(()) | st.tuples(*[st.sampled_from([1.0, 0.12, 10.0])] * program.output.n_classes)
    program = program.with_blocks(
        replace(b, odds=draw(odds)) if b.yields is Yields.LABEL and b.score is None else b
        for b in program.blocks
    )
    if program.output.n_classes != 2:
        return program
    totals = [step.name for step in program.steps if step.name in program.needed]
    if totals and draw(st.booleans()):
        baseline = draw(st.sampled_from(list(Baseline)))
        card = Scorecard(draw(st.sampled_from(totals)), None, baseline, draw(comments))
        program = replace(program, scorecard=card)
    share = st.sampled_from([0.0, 0.1, 1.0])
    cutoffs = st.builds(Cutoff, share, st.none() | share, comments)
    line = draw(st.none() | st.builds(Calibration, st.just(0.033), comments))
    return replace(program, cutoff=draw(st.none() | cutoffs), calibration=line)


def blocks_of_labels(subjects, output):
    return blocks(subjects, output, Yields.LABEL, None, 4)


@st.composite
def programs(draw, max_rules=8, nested=True, regression=True, format_2=False):
    """Programs of one block."""
    declared, output = draw(_declarations(regression))
    block = draw(blocks(declared, output, _final(output), None, max_rules, nested))
    program = Program(declared, output, block, (), draw(comments), draw(comments).above)
    return _in_format_2(draw, program) if format_2 else program


@st.composite
def expressions(draw, output, number_names, score_names, scores, exact, depth=3):
    def part(of_scores):
        return draw(expressions(output, number_names, score_names, of_scores, exact, depth - 1))

    def parts(n):
        carrier = draw(st.integers(0, n - 1))
        return tuple(part(scores and (i == carrier or draw(st.booleans()))) for i in range(n))

    shape = draw(
        st.sampled_from(["name", "plain", "chain", "call", "call"][: 5 if depth > 0 else 2])
    )
    names = score_names if scores else number_names
    if shape == "name" and names:
        return Name(draw(st.sampled_from(names)))
    if shape == "chain":
        operators = draw(st.text(draw(st.sampled_from(["+-", "*/"])), min_size=1, max_size=2))
        return Chain(operators, parts(len(operators) + 1))
    if shape == "call":
        inexact = ("exp", "log", "sigmoid", "tanh", "softmax") if exact else ()
        function = draw(st.sampled_from([f for f in FUNCTIONS if f not in inexact]))
        if not FUNCTIONS[function].needs_scores:
            return Call(function, parts(FUNCTIONS[function].arity))
        if output.classes and scores == (function != "total"):
            return Call(function, (part(True),))
    if scores:
        return PerClass(tuple(part(False) for _ in output.classes))
    if score_names and depth > 0 and draw(st.booleans()):
        return Pick(part(True), draw(st.integers(0, output.n_classes - 1)))
    return Number(draw(tame_numbers | st.sampled_from([1e308, 1e-300])))


@st.composite
def example_tables(draw, subjects, output, yields, name, exact):
    chosen = draw(_some(st.sampled_from(subjects)))
    n_rows = draw(st.integers(1, 5))
    method = draw(st.sampled_from([m for m in Method if not (exact and m is Method.RADIAL)]))
    scales, columns, words = [], [], {}
    for subject in chosen:
        scalable = subject.kind in (Kind.NUMBER, Kind.DATE)
        scales.append(draw(st.sampled_from([1.0, 3.0, None])) if scalable else None)
        value = tame_numbers if subject.kind is Kind.NUMBER else VALUES[subject.kind]
        if subject.kind is Kind.TEXT:
            words[subject.name] = draw(_some(value))
            value = st.integers(0, len(words[subject.name]) - 1)
        columns.append([draw(value | st.just(math.nan)) for _ in range(n_rows)])
    outcomes = [draw(_outcomes(output, yields)) for _ in range(n_rows)]
    parameter = 0.25 if method is Method.RADIAL else float(draw(st.integers(1, n_rows)))
    names, cells = tuple(s.name for s in chosen), np.array(columns, float).T
    values = np.array(outcomes, float).reshape(n_rows, -1)
    return Examples(name, yields, method, parameter, names, tuple(scales), cells, words, values)


@st.composite
def combined_programs(draw, exact=True, examples=True, format_2=False):
    """Programs with steps. If `exact`, none uses exp or log, so all engines agree to the bit."""
    declared, output = draw(_declarations(True))
    subjects, steps, score_names = list(declared), [], []

    def expression(scores, is_exact=exact):
        number_names = [s.name for s in subjects if s.kind is not Kind.TEXT]
        return draw(expressions(output, number_names, list(score_names), scores, is_exact))

    for position in range(draw(st.integers(1, 4))):
        name = f"step {position}"
        yields = draw(
            st.sampled_from(
                [Yields.LABEL, Yields.NUMBER, Yields.SCORES] if output.classes else [Yields.NUMBER]
            )
        )
        shape = draw(st.sampled_from(["let", "block", "examples"][: 3 if examples else 2]))
        if shape == "let":
            steps.append(Let(name, expression(yields is not Yields.NUMBER), draw(comments)))
        elif shape == "block":
            steps.append(draw(blocks(subjects, output, yields, name, 4)))
        else:
            steps.append(draw(example_tables(subjects, output, yields, name, exact)))
        if yields is Yields.NUMBER:
            subjects.append(Input(name, Kind.NUMBER))
        else:
            score_names.append(name)
    if draw(st.integers(0, 3)) == 3:
        result = draw(blocks(subjects[-2:], output, _final(output), None, 4))
    else:
        # The last step is always in the scores, so that it is not left unused.
        scores = Chain("+", (Name(name), expression(bool(output.classes))))
        shares = expression(True) if output.classes and draw(st.booleans()) else None
        result = Predict(scores, shares, draw(_outcomes(output, _final(output))), draw(comments))
    program = Program(declared, output, result, tuple(steps))
    return _in_format_2(draw, program) if format_2 else program


def edge_values(program, item):
    """Each constant that an input is tested against, its neighbours, and what no test names."""
    constants = [] if item.default is None else [item.default]
    for block in filter(None, (*program.all_blocks, program.guard)):
        for test in block.tests.objects():
            if test.subject == item.name and test.operand is not None:
                constants += test.operand if isinstance(test.operand, tuple) else [test.operand]
    constants = list(dict.fromkeys(constants))
    if item.kind is Kind.TEXT:
        alike = [form for c in constants for form in (c.swapcase(), c + " ", " " + c)]
        return [None, "unseen", "red", "", *constants, *alike, *item.missing]
    constants += [*item.missing, *item.special]
    if item.kind is Kind.BOOLEAN:
        return [None, 0.0, 1.0]
    if item.kind is Kind.DATE:
        near = (c + step for c in [*constants, 19000.0] for step in (-1, 0, 1))
        return [None, *(day for day in near if FIRST_DAY <= day <= LAST_DAY)]
    near = [math.nextafter(c, way) for c in constants for way in (-math.inf, math.inf)]
    return [None, 0.0, 1.0, -2.5, 7.0, math.inf, -math.inf, *constants, *constants, *near]


def edge_rows(program, n_rows=60, seed=0):
    """Raw rows: their text has not been cleaned. `cleaned` does that."""
    random = np.random.default_rng(seed)
    rows = [{} for _ in range(n_rows)]
    for item in program.inputs:
        values = edge_values(program, item)
        for row, choice in zip(rows, random.integers(len(values), size=n_rows)):
            row[item.name] = values[choice]
    return rows


def cleaned(program, rows):
    """The rows as the interpreter takes them: text trimmed, and missing marks as None."""

    def clean(item, value):
        value = value.strip(" ") if item.trim and value is not None else value
        return None if value in item.missing else value

    return [{item.name: clean(item, row[item.name]) for item in program.inputs} for row in rows]


def user_rows(program, rows):
    """The rows with booleans and dates as Python's own."""
    return [
        {
            i.name: None if row[i.name] is None else natural(i.kind, row[i.name])
            for i in program.inputs
        }
        for row in rows
    ]


def table_of(program, rows):
    rows, columns = cleaned(program, rows), []
    for item in program.inputs:
        cells = [row[item.name] for row in rows]
        if item.kind is Kind.TEXT:
            levels = tuple(dict.fromkeys(cell for cell in cells if cell is not None))
            codes = [-1 if cell is None else levels.index(cell) for cell in cells]
            columns.append(Column(item.name, item.kind, np.array(codes, np.int32), levels))
        else:
            columns.append(Column(item.name, item.kind, np.array(cells, np.float64)))
    return Table(tuple(columns), len(rows))
