"""Write a program as text. Parsing that text gives the same program."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import groupby, starmap

from rulekit.language import expressions, spelling
from rulekit.language.about import Datum
from rulekit.language.block import Block, outcome_objects
from rulekit.language.claims import Claim, Monotone, ReasonText, ValueRequirement
from rulekit.language.examples import Examples
from rulekit.language.expressions import Call, Chain, Expression, Name, Number, PerClass, Pick
from rulekit.language.formats import earliest_format
from rulekit.language.program import Input, Let, Output, Predict, Program, Step
from rulekit.language.rules import NO_COMMENTS, RANGE_OPS, Comments, Op, Outcome, Test, Yields
from rulekit.language.spelling import label_text, name_text, number_text, string_text, value_text
from rulekit.language.values import Kind, Label, Value
from rulekit.wording import filled

SYMBOLS = {Op.LT: "<", Op.LE: "<=", Op.GT: ">", Op.GE: ">=", Op.EQ: "==", Op.NE: "!="}

_ZERO = Number(0.0)
_WIDTH = 100
_TERM = re.compile(rf"(?: [+-] )?(?:{spelling.QUOTED}|(?! [+-] ).)+")
# Deeper levels are not indented further, or a chain's text would grow with its depth squared.
_INDENTS = ["  " * level for level in range(1, 41)]


def to_text(program: Program) -> str:
    printer = _Printer(program)
    sections = [
        _commented(f"rulekit {earliest_format(program)}", program.header),
        "\n".join(_commented(_input_text(item), item.comments) for item in program.inputs),
        _commented(_output_text(program.output), program.output.comments),
        *printer.steps(program.steps),
        "\n".join(
            _commented(f"abstain if {condition_text(program, line.tests)}", line.comments)
            for line in program.abstentions
        ),
        printer.step(program.result),
        *printer.steps(program.later_steps),
        "\n".join(_scoring_lines(program)),
        "\n".join(claim_line(program, claim) for claim in program.claims),
        "\n".join(_commented(_reason_text(line), line.comments) for line in program.reasons),
        _about_text(program),
        "\n".join(f"#{comment}" for comment in program.footer),
    ]
    return "\n\n".join(filter(None, sections)) + "\n"


def step_text(program: Program, step: Step | Predict) -> str:
    return _Printer(program).step(step) + "\n"


def condition_text(program: Program, tests: Sequence[Test]) -> str:
    return " and ".join(condition_parts(program, tests))


def condition_parts(program: Program, tests: Sequence[Test]) -> list[str]:
    """The parts of a condition, ready to be joined by `and`."""
    texts = [text_of_test(t, *_spelling_of(program, t.subject)) for t in tests]
    return _bracketed(texts, [test.or_missing for test in tests])


def _spelling_of(program: Program, subject: str) -> tuple[Kind, Sequence[Label]]:
    return program.subject(subject).kind, program.words(subject)


def text_of_test(test: Test, kind: Kind, words: Sequence[Label] = ()) -> str:
    def spelled(value: Value) -> str:
        return label_text(words[int(value)]) if words else value_text(kind, value)

    name, op = name_text(test.subject), test.op
    if op in SYMBOLS:
        text = f"{name} {SYMBOLS[op]} {spelled(test.operand)}"
    elif op in RANGE_OPS:
        low, high = (value_text(kind, end) for end in test.operand)
        above, below = (SYMBOLS[side] for side in RANGE_OPS[op])
        text = f"{low} {above.replace('>', '<')} {name} {below} {high}"
    elif op in (Op.IN, Op.NOT_IN):
        values = _set_text(map(spelled, test.operand))
        text = f"{name} {'in' if op == Op.IN else 'not in'} {values}"
    else:
        return f"{name} is {'missing' if op == Op.MISSING else 'present'}"
    return f"{text} or missing" if test.or_missing else text


def claim_line(program: Program, claim: Claim) -> str:
    return _commented(claim_text(program, claim), claim.comments)


def claim_text(program: Program, claim: Claim) -> str:
    if isinstance(claim, Monotone):
        return f"monotone {name_text(claim.subject)} {'up' if claim.rising else 'down'}"
    condition = condition_text(program, claim.tests)
    if isinstance(claim, ValueRequirement):
        return f"require if {condition} then {condition_text(program, claim.then)}"
    return f"require if {condition} then {_label(program.output, claim.label)}"


def outcome_text(
    output: Output, yields: Yields, outcome: Outcome, words: Sequence[str] = ()
) -> str:
    if isinstance(outcome, tuple):
        return "{" + (_by_class(output, outcome) or f"{_label(output, 0)}: 0") + "}"
    if outcome != outcome:
        return "missing"
    if yields is Yields.TEXT:
        return string_text(words[int(outcome)])
    return _label(output, int(outcome)) if yields is Yields.LABEL else number_text(outcome)


def expression_text(output: Output, expression: Expression, binding: int = 0) -> str:
    """`binding` is how tightly the surrounding operator binds: 1 `+`, 2 `*`, 3 `-x`, 4 `x[]`."""
    match expression:
        case Name():
            return name_text(expression.name)
        case Number():
            text = value_text(Kind.DATE if expression.is_date else Kind.NUMBER, expression.value)
            return f"({text})" if binding > 2 else text
        case Chain(operators, operands):
            own = 1 if operators[0] in "+-" else 2
            first, *rest = [expression_text(output, operand, own) for operand in operands]
            text = first + "".join(map(" {} {}".format, operators, rest))
            return f"({text})" if binding >= own else text
        case Call("-", (operand,)):
            text = "-" + expression_text(output, operand, 3)
            return f"({text})" if binding > 2 else text
        case Call(function, operands):
            return f"{function}({', '.join(expression_text(output, o) for o in operands)})"
        case PerClass():
            return "{" + ", ".join(_entries(output, expression)) + "}"
        case Pick(Name(name), label) if name == expressions.PROBABILITY:
            return f"probability({_label(output, label)})"
        case Pick(operand, label):
            return f"{expression_text(output, operand, 4)}[{_label(output, label)}]"


class _Printer:
    def __init__(self, program: Program) -> None:
        self.program, self.output = program, program.output
        # The blocks of an ensemble repeat each other, so each distinct piece is written once.
        spelling_of, ops = cache(partial(_spelling_of, program)), tuple(Op)

        def test(name: str, op: int, operand: object, or_missing: bool) -> str:
            return text_of_test(Test(name, ops[op], operand, or_missing), *spelling_of(name))

        self.test, self.counts = cache(test), cache(partial(_counts_text, self.output))

    def steps(self, steps: Sequence[Step]) -> Iterator[str]:
        """A section for each step. Those of one line stay together."""
        for is_long, texts in groupby(map(self.step, steps), lambda text: "\n" in text):
            yield ("\n\n" if is_long else "\n").join(texts)

    def step(self, step: Step | Predict) -> str:
        if isinstance(step, Let):
            text = f"let {name_text(step.name)} = {self.wrapped(step.expression)}"
            return _commented(text, step.comments)
        if isinstance(step, Predict):
            return _commented(self.predict(step), step.comments)
        name = "" if step.name is None else " " + name_text(step.name)
        if step.name is not None and step.yields is not Yields.LABEL:
            name += f": {step.yields}"
        if isinstance(step, Block):
            heading, lines = f"rules{name}{_with_clause(self.output, step)}", self.rules(step)
        else:
            heading, lines = f"examples{name} = {_method_text(step)}", self.examples(step)
        return "\n".join([_commented(heading + " {", step.comments), *lines, "}"])

    def predict(self, line: Predict) -> str:
        yields = Yields.LABEL if self.output.classes else Yields.NUMBER
        parts = [f"predict {self.wrapped(line.scores)}"]
        if line.probabilities is not None:
            parts.append(f"probabilities {self.wrapped(line.probabilities)}")
        parts.append(f"else {outcome_text(self.output, yields, line.fallback)}")
        return (" " if sum(map(len, parts)) < _WIDTH else "\n  ").join(parts)

    def wrapped(self, expression: Expression) -> str:
        text = expression_text(self.output, expression)
        if len(text) < _WIDTH:
            return text
        if isinstance(expression, PerClass):
            entries = (_filled(entry, "    ") for entry in _entries(self.output, expression))
            return "{\n" + "".join(f"  {entry},\n" for entry in entries) + "}"
        return _filled(text, "  ")

    def rules(self, block: Block) -> Iterator[str]:
        tests = list(starmap(self.test, block.tests.fields()))
        gaps, outcomes = block.tests.or_missing.tolist(), self.outcomes(block)
        counts = map(self.counts, zip(*block.counts.T.tolist()))
        starts, depths = block.first_test.tolist(), block.depth.tolist()
        indents = _INDENTS + _INDENTS[-1:] * max(depths)
        rows = zip(starts, starts[1:], depths, [*depths[1:], 0])
        for r, (start, stop, depth, next_depth) in enumerate(rows):
            if stop == start + 1:
                line = f"if {tests[start]} then "
            elif stop > start:
                line = f"if {' and '.join(_bracketed(tests[start:stop], gaps[start:stop]))} then "
            else:
                line = "else "
            if next_depth > depth:
                line += "{"
            else:
                line += next(outcomes)
                if brackets := next(counts, ""):
                    line += "  ~" + brackets if r in block.approximate else "  " + brackets
            if r in block.rule_names:
                line = f"{name_text(block.rule_names[r])}: {line}"
            if r < block.policy_end and not depth and block.name is None:
                line = "policy " + line
            comments = block.rule_comments.get(r)
            yield _commented(line, comments, indents[depth]) if comments else indents[depth] + line
            for closed in range(depth - 1, next_depth - 1, -1):
                yield indents[closed] + "}"

    def outcomes(self, step: Block | Examples) -> Iterator[str]:
        words = step.words if isinstance(step, Block) else ()
        text = cache(partial(outcome_text, self.output, step.yields, words=words))
        return map(text, outcome_objects(step.values, step.yields))

    def examples(self, table: Examples) -> Iterator[str]:
        kinds = [self.program.subject(name).kind for name in table.subjects]
        for r, (row, outcome) in enumerate(zip(table.rows(), self.outcomes(table))):
            cells = ("missing" if v is None else value_text(k, v) for k, v in zip(kinds, row))
            comments = table.row_comments.get(r, NO_COMMENTS)
            yield _commented(f"{', '.join(cells)} then {outcome}", comments, "  ")


def _counts_text(output: Output, counts: tuple[float, ...]) -> str:
    is_total = len(counts) != output.n_classes
    inside = number_text(*counts) if is_total else _by_class(output, counts)
    return f"[{inside}]" if any(counts) else ""


def _commented(text: str, comments: Comments, indent: str = "") -> str:
    if comments.beside is not None:
        first, newline, rest = text.partition("\n")
        text = f"{first}  #{comments.beside}{newline}{rest}"
    return "".join(f"{indent}#{comment}\n" for comment in comments.above) + indent + text


def _input_text(item: Input) -> str:
    def listed(word: str, values: Sequence[Value] | None) -> str:
        return word + _set_text(value_text(item.kind, v) for v in values) if values else ""

    clauses = [
        listed("ordered ", item.order) or listed("", item.known),
        listed("special ", item.codes),
        "and others" if item.has_others else "",
        "trim" if item.trim else "",
        listed("missing ", item.missing),
        "" if item.default is None else f"default {value_text(item.kind, item.default)}",
    ]
    return " ".join([f"input {name_text(item.name)}: {item.kind}", *filter(None, clauses)])


def _output_text(output: Output) -> str:
    kind = _set_text(map(label_text, output.classes)) if output.classes else "number"
    costs = [
        f"{_label(output, actual)} as {_label(output, predicted)}: {number_text(amount)}"
        for actual, predicted, amount in output.costs
    ]
    text = f"output {name_text(output.name)}: {kind}"
    if output.event is not None:
        text += f" event {_label(output, output.event)}"
    return f"{text} costs {_set_text(costs)}" if costs else text


def _scoring_lines(program: Program) -> Iterator[str]:
    if card := program.scorecard:
        numbers = card.scale._asdict() if card.scale else {}
        scale = "".join(f" {word} {number_text(number)}" for word, number in numbers.items())
        text = f"scorecard {name_text(card.total)}{scale} baseline {card.baseline}"
        yield _commented(text, card.comments)
    if cutoff := program.cutoff:
        flag = "" if cutoff.flag is None else f" flag {number_text(cutoff.flag)}"
        yield _commented(f"cutoff {number_text(cutoff.threshold)}{flag}", cutoff.comments)
    if line := program.calibration:
        yield _commented(f"calibrated {number_text(line.rate)}", line.comments)


def _with_clause(output: Output, block: Block) -> str:
    if block.score is not None:
        return f" with probabilities {name_text(block.score)}"
    text = f" prior [{_by_class(output, block.prior)}]" if block.prior else ""
    if block.odds and output.event is not None and block.odds[1 - output.event] == 1:
        text += f" odds {number_text(block.odds[output.event])}"
    elif block.odds:
        text += f" odds [{_by_class(output, block.odds)}]"
    return text and f" with{text}"


def _reason_text(reason: ReasonText) -> str:
    parts = {"code": reason.code, "wording": reason.wording}
    texts = [f"{word} {string_text(text)}" for word, text in parts.items() if text is not None]
    texts += [] if reason.baseline is None else [f"baseline {number_text(reason.baseline)}"]
    return " ".join(["reason", name_text(reason.name), *texts])


def _about_text(program: Program) -> str:
    if not (about := program.about):
        return ""
    lines = [_commented("about {", program.about_comments)]
    for key, datum in about.items():
        line = f"  {_fact_text(key, datum)}"
        if isinstance(datum, Mapping) and len(line) > _WIDTH:
            facts = "".join(f"    {_fact_text(*fact)},\n" for fact in datum.items())
            line = f"  {_key_text(key)}: {{\n{facts}  }}"
        lines.append(line)
    return "\n".join([*lines, "}"])


def _fact_text(key: str, datum: Datum) -> str:
    return f"{_key_text(key)}: {_datum_text(datum)}"


def _key_text(key: str) -> str:
    return key if name_text(key) == key else string_text(key)


def _datum_text(datum: Datum) -> str:
    if isinstance(datum, Mapping):
        return _set_text(_fact_text(*fact) for fact in datum.items())
    if isinstance(datum, str | int):
        return label_text(datum)
    if isinstance(datum, Sequence):
        return f"[{', '.join(map(_datum_text, datum))}]"
    return "missing" if datum is None or datum != datum else number_text(datum)


def _bracketed(tests: Sequence[str], or_missing: Sequence[bool]) -> list[str]:
    return [f"({text})" if gap and len(tests) > 1 else text for text, gap in zip(tests, or_missing)]


def _method_text(table: Examples) -> str:
    scales = ("" if scale is None else f" / {number_text(scale)}" for scale in table.scales)
    axes = ", ".join(name_text(name) + scale for name, scale in zip(table.subjects, scales))
    return f"{table.method}({number_text(table.parameter)}) by {axes}"


def _entries(output: Output, scores: PerClass) -> list[str]:
    written = [(c, o) for c, o in enumerate(scores.operands) if o != _ZERO]
    written = written or [(0, _ZERO)]
    return [f"{_label(output, c)}: {expression_text(output, operand)}" for c, operand in written]


def _filled(arithmetic: str, indent: str) -> str:
    """Break long arithmetic into lines, before a `+` or a `-`."""
    return "\n".join(filled(map(str.lstrip, _TERM.findall(arithmetic)), _WIDTH - 20, indent))


def _by_class(output: Output, numbers: Sequence[float]) -> str:
    return ", ".join(f"{_label(output, c)}: {number_text(n)}" for c, n in enumerate(numbers) if n)


def _label(output: Output, index: int) -> str:
    return label_text((output.classes or ())[index])


def _set_text(items: Iterable[str]) -> str:
    return "{" + ", ".join(items) + "}"
