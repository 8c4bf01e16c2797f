"""Write a program as PMML 4.4, and run it on JPMML's evaluator.

A single block is a TreeModel. Anything else is a chain of models: trees, sums of trees and
scorecards, each followed by the arithmetic that its value allows, and last the decision.
"""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from importlib.util import find_spec
from itertools import count, repeat
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rulekit.errors import RulekitError
from rulekit.export import pmml_markup as markup
from rulekit.export.branches import cases_of
from rulekit.export.java import JDK, java_build
from rulekit.export.options import ExportOptions
from rulekit.export.pmml_markup import apply, constant, given, select, spelled, when
from rulekit.export.request import Request
from rulekit.export.targets import Target, rank_names, unused_name
from rulekit.export.toolchains import Build, Toolchain, label_word, rendered
from rulekit.language.block import Block
from rulekit.language.expressions import EXP_HIGHEST, EXP_LOWEST
from rulekit.language.program import ABSTAIN, Input, Program
from rulekit.language.rules import Yields
from rulekit.language.values import TRIMMED, Kind, Label
from rulekit.passes.blocks import LoweredBlock
from rulekit.passes.circuit import LARGEST, Do, Node

_CARD_REASONS = 4  # a scorecard has so many without being asked
_TERMS = 16  # of a sum in one field, since an engine recurses on each
_ZERO, _ONE = constant(0.0), constant(1.0)
# Operations on the operands in their slots. Only the four operators may be given a missing value.
_X, _Y = "{0}", "{1}"
_POWER = when("lessOrEqual", _X, constant(EXP_HIGHEST), apply("exp", _X))
_FORMULAS = {
    Do.MULTIPLY: apply("*", _X, _Y),
    Do.DIVIDE: when("notEqual", _Y, _ZERO, apply("/", _X, _Y)),
    Do.NEGATE: apply("-", _ZERO, _X),
    Do.ABS: apply("abs", _X),
    Do.SQRT: when("greaterOrEqual", _X, _ZERO, apply("sqrt", _X)),
    Do.LOG: when("greaterThan", _X, _ZERO, apply("ln", _X)),
    Do.EXP: when("lessThan", _X, constant(EXP_LOWEST), _ZERO, _POWER),
    Do.COALESCE: apply("if", apply("isMissing", _X), _Y, _X),
    Do.CHOOSE: when("equal", _X, _ONE, _Y, "{2}"),
}


def to_pmml(program: Program, options: ExportOptions) -> str:
    if program.scorecard and program.output.classes and not options.reasons:
        options = replace(options, reasons=_CARD_REASONS)
    request = Request("PMML", program, options)
    facts = {"document": _Document(request), "DATA_TYPES": markup.DATA_TYPES}
    return request.render("model.pmml.j2", {"xml": spelled}, **facts)


class _Field(NamedTuple):
    """A derived field, or an output. An output has either an expression or a feature."""

    name: str
    expression: str = ""
    type: str = "double"
    feature: str = "transformedValue"
    value: Label | None = None
    is_final: bool = False


@dataclass
class _Segment:
    element: str  # the name of its macro in the template
    name: str | None = None
    classifies: bool = False
    reads: dict[str, None] = field(default_factory=dict)
    outputs: list[_Field] = field(default_factory=list)
    content: dict[str, object] = field(default_factory=dict)

    @property
    def foreign_fields(self) -> list[str]:
        own = {output.name for output in self.outputs}
        return [name for name in self.reads if name not in own]


class _Document:
    def __init__(self, request: Request) -> None:
        self.request, self.program, self.circuit = request, request.program, request.circuit
        self.nodes, self.classes = self.circuit.nodes, self.program.output.classes or ()
        self._new = partial(unused_name, taken=Counter(item.name for item in self.circuit.inputs))
        self.target = self._new(self.program.output.name)
        results = ["rule", *(f"probability({label_word(label)})" for label in self.classes)]
        results += [*request.emit, *rank_names(request.top)]
        self._results = list(map(self._new, results))
        self.prediction = self._new("prediction")  # some engines give only outputs, and no target
        self.label_type = _label_type(self.classes)
        self._predicted = _Field(self.prediction, "", self.label_type, "predictedValue", None, True)
        self._titles = {p: name for name, own in self.circuit.named.items() for p in own}
        self.derived: list[_Field] = []  # what no block affects
        self.models: list[_Segment] = []
        self.single: _Segment | None = None  # if there is no chain
        self._reads: dict[str, None] = {}  # by the model that is being written
        self._fields: dict[int, str] = {}
        self._shares: dict[int, list[str]] = {}  # of a MATCH that is written with probabilities
        self._cleaned = {item.name: self._clean(item) for item in self.circuit.inputs}
        result = request.plain_result
        # Not every engine tests the root of a tree, so only a chain can give no answer.
        if result and not request.guard and set(result.subjects) <= self._cleaned.keys():
            self._single_tree(LoweredBlock(self.program, result))
        else:
            self._chain()

    def _ref(self, name: str) -> str:
        self._reads[name] = None
        return f'<FieldRef field="{spelled(name)}"/>'

    def _define(self, name: str, expression: str, type: str = "double") -> str:
        own = _Field(self._new(name), expression, type)
        (self.models[-1].outputs if self.models else self.derived).append(own)
        return own.name

    def _clean(self, item: Input) -> str:
        name, kind = item.name, markup.DATA_TYPES[item.kind]
        if item.kind is Kind.DATE:
            kind = "double"
            digits = self._replaced(name, r"(?s)\A(\d+)-(\d\d)-(\d\d).*", "$1$2$3")
            name = self._define(f"yyyymmdd({name})", digits)
        if item.trim:
            inner = self._replaced(name, rf"(?s)\A{TRIMMED}*(.*?){TRIMMED}*\z", "$1")
            name = self._define(f"trimmed({item.name})", inner, kind)
        if item.missing:
            x, marks = self._ref(name), (constant(mark, item.kind) for mark in item.missing)
            kept = given([x], apply("if", apply("isNotIn", x, *marks), x))
            name = self._define(f"unmarked({item.name})", kept, kind)
        return name

    def _replaced(self, name: str, pattern: str, new: str) -> str:
        x = self._ref(name)
        return given([x], apply("replace", x, *(constant(t, Kind.TEXT) for t in (pattern, new))))

    def _field_of(self, subject: str) -> tuple[str, Kind]:
        name = self._cleaned.get(subject) or self._fields[self.circuit.named[subject][0]]
        self._reads[name] = None
        return name, self.program.subject(subject).kind

    def _start(self, element: str, name: str | None = None, classifies: bool = False) -> _Segment:
        model = _Segment(element, name, classifies)
        self._reads = model.reads
        return model

    def _tree(self, lowered: LoweredBlock, scores: np.ndarray | None = None) -> _Segment:
        """A tree that gives these scores or, without them, the block's labels and probabilities."""
        block = lowered.source
        model = self._start("tree", block.name, scores is None)
        is_result = block is self.program.result
        ids = [f' id="{spelled(name)}"' if is_result else "" for name in block.outcome_names]
        taken = set(block.outcome_names)
        free = (f' id="node {n}"' for n in count() if f"node {n}" not in taken)
        inner = free if is_result else repeat("")
        if scores is None:
            values, contents = [self.classes[c] for c in block.labels], self._distributions(block)
        else:
            values, contents = scores.tolist(), [""] * block.n_outcomes
        leaves = [(f'{i} score="{spelled(s)}"', c) for i, s, c in zip(ids, values, contents)]
        lines = markup.nodes(cases_of(lowered, keep_list=True), self._field_of, leaves, inner)
        model.content = {"root": next(inner), "lines": list(lines)}
        return model

    def _distributions(self, block: Block) -> list[str]:
        """Counts, with the prior. An engine would round stated probabilities to add up to 1."""
        counts = block.probabilities(len(self.classes))  # certainty, where a rule has no counts
        if block.counts.shape[1]:
            rows = block.counts.any(axis=1)
            counts[rows] = (block.counts[rows] + (block.prior or 0.0)) * (block.odds or 1.0)
        labels = list(map(spelled, self.classes))
        form = '<ScoreDistribution value="{}" recordCount="{}"/>'
        return ["".join(map(form.format, labels, map(spelled, row))) for row in counts.tolist()]

    def _single_tree(self, block: LoweredBlock) -> None:
        model = self._tree(block, None if self.classes else block.source.values[:, 0])
        rule, *shares = self._results
        model.outputs = [_Field(rule, "", "string", "entityId", is_final=True)]
        for name, label in zip(shares, self.classes):
            model.outputs.append(_Field(name, "", "double", "probability", label, True))
        model.outputs.append(self._predicted)
        self.models, self.single = [model], model

    def _chain(self) -> None:
        answer, why, guard = self.circuit.answer, self.request.why, self.request.guard
        numbers = [*answer.probabilities, *self.circuit.emitted.values()]
        ranks = why.ranks if why else ()
        roots = [*guard, answer.outcome, answer.prediction, *numbers, *ranks]
        for position in self._in_order(roots):
            self._fields[position] = self._field(position, self.nodes[position])

        def answered(expression: str, *otherwise: str) -> str:
            flag = self._value(guard[0]) if guard else None
            return when("equal", flag, _ZERO, expression, *otherwise) if flag else expression

        decided = self._define("decision", answered(self._value(answer.prediction)))
        model = self._start("decision", classifies=bool(self.classes))
        model.content["field"], model.reads[decided] = decided, None
        names = self.program.outcome_names
        rules = [constant(name, Kind.TEXT) for name in (names[:-1] if guard else names)]
        rule = answered(select(self._value(answer.outcome), rules), constant(ABSTAIN, Kind.TEXT))
        results = [(rule, "string")]
        results += ((answered(self._value(p)), "double") for p in answer.probabilities)
        for name, position in self.circuit.emitted.items():
            value = self._value(position)
            if words := [constant(str(word), Kind.TEXT) for word in self.program.words(name)]:
                present = [value] if self.nodes[position].may_be_missing else []
                value = given(present, select(value, words))
            results.append((answered(value), "string" if words else "double"))
        texts = [constant(text, Kind.TEXT) for text in why.texts] if why else []
        for rank in map(self._value, ranks):
            text = select(rank, texts or [constant("", Kind.TEXT)], 1)
            results.append((answered(when("greaterThan", rank, _ZERO, text)), "string"))
        model.outputs = [_Field(n, *own, is_final=True) for n, own in zip(self._results, results)]
        prediction = self._predicted
        if guard:  # JPMML fails on a predicted value that is missing, and pypmml makes one false
            labels = [constant(label_word(label), Kind.TEXT) for label in self.classes]
            label = select(self._ref(decided), labels) if labels else self._ref(decided)
            type = prediction.type.replace("boolean", "string")
            prediction = _Field(self.prediction, answered(label), type, is_final=True)
        model.outputs.append(prediction)
        self.models.append(model)

    def _in_order(self, roots: Sequence[int]) -> list[int]:
        """The nodes that need a field. A model holds its own blocks, so it needs their subjects."""
        needed = set(roots)
        for position in range(max(needed), -1, -1):
            if position not in needed:
                continue
            node = self.nodes[position]
            if node.do is Do.COMPARE:
                raise self.request.refusal(node.detail)
            held = node.operands if self._is_sum_of_trees(node) else [position]
            for own in map(self.nodes.__getitem__, held):
                is_tree = self._is_step(own)
                needed.update(self.nodes[own.operands[0]].operands if is_tree else own.operands)
        return sorted(needed)

    def _is_step(self, node: Node) -> bool:
        """Whether the node is a value of a block other than the last."""
        return node.do is Do.LOOKUP and node.operands[0] != self.circuit.answer.outcome

    def _is_sum_of_trees(self, node: Node) -> bool:
        if node.do is not Do.SUM or node.may_overflow:
            return False
        terms = [self.nodes[p] for p in node.operands if self.nodes[p].do is not Do.CONSTANT]
        return len(terms) > 1 and all(self._is_step(t) and self._class_of(t) is None for t in terms)

    def _class_of(self, lookup: Node) -> int | None:
        """The class whose probability a lookup gives, if it is just that."""
        block = self.nodes[lookup.operands[0]].block.source
        if block.yields is not Yields.LABEL:
            return None
        is_same = (block.probabilities(len(self.classes)) == lookup.detail[:, None]).all(axis=0)
        return int(is_same.argmax()) if is_same.any() else None

    def _value(self, position: int) -> str:
        node = self.nodes[position]
        is_constant = node.do is Do.CONSTANT
        return constant(node.detail) if is_constant else self._ref(self._fields[position])

    def _field(self, position: int, node: Node) -> str:
        title = self._titles.get(position, node.do.name.lower())
        if node.do is Do.CONSTANT and position not in self._titles:
            return ""  # it is written in place, and no test reads it
        if node.do is Do.MATCH and node.block.n_outcomes == 1:
            return self._define("outcome", _ZERO)
        if node.do is Do.MATCH:
            model = self._tree(node.block, np.arange(node.block.n_outcomes, dtype=float))
            title = "outcome"
        elif self._is_sum_of_trees(node):
            model = self._sum(position, node)
        elif self._is_step(node):
            match, label = node.operands[0], self._class_of(node)
            if label is not None:
                return self._probabilities(match)[label]
            model = self._tree(self.nodes[match].block, node.detail)
        else:
            return self._define(title, self._finite(title, node))
        model.outputs.append(_Field(self._new(title), feature="predictedValue"))
        self.models.append(model)
        return model.outputs[0].name

    def _finite(self, title: str, node: Node) -> str:
        """A node's expression, which is missing in place of an infinity."""
        expression = self._expression(title, node)
        is_number = node.do is Do.INPUT and self.program.subject(node.detail).kind is Kind.NUMBER
        if not (node.may_overflow or is_number):
            return expression
        loose = self._ref(self._define(f"{title} or infinity", expression))
        return given([loose], when("lessOrEqual", apply("abs", loose), constant(LARGEST), loose))

    def _probabilities(self, match: int) -> list[str]:
        if match not in self._shares:
            block = self.nodes[match].block
            model = self._tree(block)
            for label in self.classes:
                name = self._new(f"{block.name}({label_word(label)})")
                model.outputs.append(_Field(name, feature="probability", value=label))
            self._shares[match] = [output.name for output in model.outputs]
            self.models.append(model)
        return self._shares[match]

    def _sum(self, position: int, node: Node) -> _Segment:
        terms = [self.nodes[operand] for operand in node.operands]
        blocks = [self.nodes[t.operands[0]].block if t.operands else None for t in terms]
        card = self.program.scorecard
        is_total = card is not None and self.circuit.named[card.total] == (position,)
        if is_total and all(b is None or b.source.is_flat for b in blocks):
            return self._scorecard(position, blocks)
        members = [
            self._tree(block, t.detail) if block else _Segment("leaf", content={"score": t.detail})
            for t, block in zip(terms, blocks)
        ]
        model = self._start("sum", self._titles.get(position))
        model.content["members"] = members
        model.reads.update((name, None) for member in members for name in member.reads)
        return model

    def _scorecard(self, total: int, blocks: list[LoweredBlock | None]) -> _Segment:
        """Each block is a characteristic, with the baseline that its reasons are measured from."""
        model, why = self._start("scorecard", self._titles[total]), self.request.why
        more_is_better = not why or why.direction <= 0
        codes = {line.name: line.code or line.name for line in self.program.reasons}
        terms, characteristics = list(zip(self.nodes[total].operands, blocks)), []
        start = 0.0 if blocks[0] else self.nodes[terms.pop(0)[0]].detail
        for position, block in terms:
            term = self.nodes[position]
            name, code, bands = "constant", "constant", [(markup.TRUE, term.high)]
            if block:
                predicates = [markup.condition(t, self._field_of) for t in block.conditions]
                name = str(block.name)
                bands = list(zip([*predicates, markup.TRUE], term.detail.tolist()))
                subject = block.subjects[0] if len(block.subjects) == 1 else name
                code = codes.get(name) or codes.get(subject, subject)
            best = term.high if more_is_better else term.low
            baseline = why.baselines.get(position, best) if why else best
            characteristics.append((name, code, baseline, bands))
        algorithm = "pointsBelow" if more_is_better else "pointsAbove"
        model.content = {"start": start, "algorithm": algorithm, "characteristics": characteristics}
        model.content["baseline"] = self.program.scorecard and self.program.scorecard.baseline
        return model

    def _expression(self, title: str, node: Node) -> str:
        operands = list(map(self._value, node.operands))
        nullable = [x for x, p in zip(operands, node.operands) if self.nodes[p].may_be_missing]
        match node.do:
            case Do.CONSTANT:
                return constant(node.detail)
            case Do.INPUT:
                return self._input(self.program.subject(node.detail))
            case Do.LOOKUP:
                return select(operands[0], list(map(constant, node.detail.tolist())))
            case Do.SUM:
                x = operands[0]
                for start in range(1, len(operands), _TERMS):
                    x = self._ref(self._define(f"{title} so far", x)) if start > 1 else x
                    x = reduce(lambda a, b: apply("+", a, b), operands[start : start + _TERMS], x)
                return x
            case Do.EQUALS:
                flag = when("equal", operands[0], constant(node.detail), _ONE, _ZERO)
                return given(nullable, flag)
            case Do.GAP:
                return given(operands, _ZERO, _ONE)
            case Do.MIN | Do.MAX:
                return given(nullable, apply(node.do.name.lower(), *operands))
            case Do.HIGHEST:
                highest = given(nullable, apply("max", *operands))
                best = self._ref(self._define("highest score", highest))
                *places, last = (constant(float(n)) for n in range(len(operands) + 1))
                found = (when("equal", x, best, place, last) for x, place in zip(operands, places))
                return given([best], apply("min", *found, last))
        takes_gaps = node.do in (Do.COALESCE, Do.CHOOSE)
        return given([] if takes_gaps else nullable, _FORMULAS[node.do].format(*operands))

    def _input(self, item: Input) -> str:
        number = x = self._ref(self._cleaned[item.name])
        if item.kind is Kind.DATE:
            number = self._days(item.name, x)
        elif item.kind is Kind.BOOLEAN:
            number = apply("if", x, _ONE, _ZERO)
        return given([x], number, *([] if item.default is None else [constant(item.default)]))

    def _days(self, name: str, digits: str) -> str:
        """Days since 1970. Years start in March here, so that a leap day comes last."""

        def by(function: str, x: str, number: float) -> str:
            found = apply(function, x, constant(float(number)))
            return apply("floor", found) if function == "/" else found

        def named(title: str, expression: str) -> str:
            return self._ref(self._define(f"{title}({name})", given([digits], expression)))

        day, month = by("modulo", digits, 100), by("modulo", by("/", digits, 100), 100)
        month = named("months since March", by("modulo", by("+", month, 9), 12))
        year = named("year from March", apply("-", by("/", digits, 10_000), by("/", month, 10)))
        leap_days = apply("-", apply("+", by("/", year, 4), by("/", year, 400)), by("/", year, 100))
        in_months = by("/", by("+", by("*", month, 153), 2), 5)
        return by("-", apply("sum", by("*", year, 365), leap_days, in_months, day), 719_469)


def _label_type(classes: Sequence[Label]) -> str:
    if classes and type(classes[0]) is int:
        return "integer" if all(abs(int(label)) < 2**31 for label in classes) else "string"
    return "double" if not classes else "boolean" if isinstance(classes[0], bool) else "string"


def _build(texts: Sequence[str]) -> Build:
    package = find_spec("jpmml_evaluator")
    if package is None or package.origin is None:
        raise RulekitError(
            "cannot run PMML without JPMML's evaluator: `pip install jpmml-evaluator`, which "
            f"needs {JDK}"
        )
    jars = Path(package.origin).with_name("dependencies")
    files = {f"model{index}.pmml": text for index, text in enumerate(texts)}
    path = os.pathsep.join([".", str(jars / "*")])
    driver = rendered("pmml", "Driver.java.j2", words=rendered("java", "Words.java.j2"))
    build = java_build({"RulekitDriver": driver}, list(files), "-Xss256m", path=path)
    versions = (jar.stem.rpartition("-")[2] for jar in jars.glob("pmml-evaluator-[0-9]*.jar"))
    return build._replace(files={**build.files, **files}, version=next(versions, ""))


TOOLCHAIN = Toolchain("JPMML", to_pmml, _build, has_typed_labels=False)
TARGET = Target("a PMML document", ("emit", "reasons"), to_pmml, (".pmml", ".xml"), TOOLCHAIN.run)
