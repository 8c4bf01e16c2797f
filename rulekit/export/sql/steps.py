"""A program's Circuit in SQL, node by node, and the columns of its result."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from rulekit.export.sql.arithmetic import CHOICE, Arithmetic
from rulekit.export.sql.blocks import BlockWriter, searched
from rulekit.export.sql.conditions import Conditions, Subject
from rulekit.export.sql.examples import ExampleTable
from rulekit.export.sql.stages import OneExpression, Sql, Stages, case, filled, made_of
from rulekit.language.examples import Examples
from rulekit.language.program import Input, Program
from rulekit.language.rules import constants_of
from rulekit.language.values import Kind, Value
from rulekit.passes.blocks import SHORT_LIST
from rulekit.passes.circuit import LARGEST, Circuit, Do, Node

_TOO_MANY_TO_READ = 1000  # rules; beyond this, each block takes one line
_BYTES_A_RULE = 300
_MANY_CUTS = 2000


class ResultColumn(NamedTuple):
    """A column of the result: a node's number, or else the one of `texts` that it indexes."""

    node: int
    texts: Sequence[str] | None = None
    unanswered: str = "NULL"  # where the program abstains


class Steps:
    """`columns` has the SQL for each input's column."""

    def __init__(
        self, program: Program, circuit: Circuit, columns: Mapping[str, str], stages: Stages
    ) -> None:
        self.program, self.circuit = program, circuit
        self.stages, self.dialect = stages, stages.dialect
        self.arithmetic = Arithmetic(stages)
        steps = program.all_steps if circuit.emitted else program.steps
        blocks = program.all_blocks if circuit.emitted else program.blocks
        n_rules = sum(block.n_outcomes for block in blocks)
        is_short = n_rules <= SHORT_LIST
        self.cut = self.dialect.one_of_many_cuts if n_rules > _MANY_CUTS else "{}"
        self.conditions = Conditions(self.arithmetic, self.cut)
        for item in circuit.inputs:
            # One tree reads few of its inputs for a row, so cleaning them all first would not pay.
            loosely = not (is_short or steps)
            self.conditions.add_input(item, columns[item.name], _words_for(item, program), loosely)
        is_tight = n_rules * _BYTES_A_RULE > self.dialect.max_bytes
        one_line = is_tight or (n_rules > _TOO_MANY_TO_READ and bool(steps))
        room = stages.max_nesting - (circuit.answer.abstains is not None)
        self.writer = BlockWriter(self.conditions, room, is_short, one_line)
        self.hints = {p: f"v_{name}" for name, own in circuit.named.items() for p in own}
        self.uses: Counter[int] = Counter()
        self.values: dict[int, Sql] = {}
        self.tables: dict[int, list[Sql]] = {}

    def results(self, columns: Sequence[ResultColumn]) -> list[Sql]:
        abstains = self.circuit.answer.abstains
        roots = [c.node if c.texts is None else self._index(c.node) for c in columns]
        self._compute(roots if abstains is None else [abstains, *roots])
        found = [
            self.arithmetic.checked(self.values[c.node]) if c.texts is None else self._text(c)
            for c in columns
        ]
        if abstains is None:
            return found
        flag = self.values[abstains]
        flag = self.stages.shared(flag, "v_abstains") if len(columns) > 1 else flag
        return [filled(CHOICE, flag, Sql(c.unanswered), sql) for c, sql in zip(columns, found)]

    def _compute(self, roots: Sequence[int]) -> None:
        """Fill `values` for these nodes. A MATCH has a value only if it is worth a column."""
        needed = self.circuit.needed_by(roots)
        self.uses.update(operand for p in needed for operand in self.circuit.nodes[p].operands)
        operands = set(self.uses if self.circuit.answer.abstains is None else needed)
        self.uses.update(roots)
        for position in needed:
            node = self.circuit.nodes[position]
            if node.do in (Do.MATCH, Do.COMPARE):
                self._prepare(node.detail.subjects)
            if node.do is Do.COMPARE:
                table = ExampleTable(node.detail, self.program.output.n_classes, self.conditions)
                self.tables[position] = table.values()
            elif node.do is not Do.MATCH:
                value = self._kept(position, self._value(node))
                is_operand = position in operands
                self.values[position] = self.stages.shallow(value) if is_operand else value

    def _index(self, position: int) -> int:
        """The node from which `_text` chooses: a lookup or a fallback needs no value of its own."""
        nodes, node = self.circuit.nodes, self.circuit.nodes[position]
        falls_back = node.do is Do.COALESCE and nodes[node.operands[1]].do is Do.CONSTANT
        return node.operands[0] if node.do is Do.LOOKUP or falls_back else position

    def _text(self, column: ResultColumn) -> Sql:
        node, index, texts = self.circuit.nodes[column.node], self._index(column.node), column.texts
        assert texts is not None
        if node.do is Do.CONSTANT:
            text = texts[int(node.detail)]
            return Sql("NULLIF('', '')" if text == "NULL" else text)  # a NULL of a type of text
        if node.do is Do.LOOKUP:
            return self._lookup(index, [texts[int(at)] for at in node.detail.tolist()], False)
        if node.do is Do.MATCH:
            return self._lookup(index, texts, False)
        # A missing index falls to ELSE.
        otherwise = "NULL" if node.may_be_missing else texts[0]
        if index != column.node:
            otherwise = texts[int(self.circuit.nodes[node.operands[1]].detail)]
        whens = [f"WHEN {n} THEN {text}" for n, text in enumerate(texts) if text != otherwise]
        chosen = self.values[index]
        chosen = self.stages.shared(chosen, "v_best") if len(whens) > 1 else chosen
        return made_of(case(whens, otherwise, chosen.text), chosen) if whens else Sql(otherwise)

    def _case(self, match: int, texts: Sequence[str]) -> Sql:
        """The text of the outcome that fires."""
        block = self.circuit.nodes[match].block
        if block.n_outcomes > SHORT_LIST:
            values = list(map(tuple, block.source.values.tolist()))
            by_label = len(set(zip(values, texts))) == len(set(values))
            block = block.nested("label" if by_label else "rule")
        return self.writer.write(block, texts)

    def _lookup(self, match: int, texts: Sequence[str], are_numbers: bool) -> Sql:
        """Walk the block for each value that it gives, or else once, for its rule's number."""
        block, is_result = self.circuit.nodes[match].block, match == self.circuit.answer.outcome
        walks = 1 if is_result or self.dialect.array_item else 2
        is_cheap = self.uses[match] <= walks or (block.n_outcomes <= 3 and not is_result)
        # Where a column is written out at each use, a rule's number only makes a query larger.
        is_expanded = isinstance(self.stages, OneExpression) or self.dialect.max_expanded < math.inf
        if is_cheap or is_expanded:
            return self._case(match, texts)
        numbers = [str(number) for number in range(1, block.n_outcomes + 1)]
        if match not in self.values:
            hint = f"rule_{block.name or 'number'}"
            self.values[match] = self.stages.pin(self._case(match, numbers), hint)
        rule = self.values[match]
        is_listed = block.n_outcomes <= SHORT_LIST and (is_result or not are_numbers)
        if not are_numbers and list(texts) == list(map(self.dialect.string, numbers)):
            return filled(f"CAST({{0}} AS {self.dialect.text_type})", rule)
        if is_listed:  # a line for each outcome, to be read
            whens = [f"WHEN {number} THEN {text}" for number, text in zip(numbers, texts[:-1])]
            listed = made_of(case(whens, texts[-1], rule.text), rule)
            return listed if len(set(texts)) > 1 else Sql(texts[0])
        if are_numbers and (template := self.dialect.array_item):
            return made_of(template.format(rule.text, items=", ".join(texts)), rule, nesting=2)
        return searched(rule, texts, self.cut)

    def _numbers(self, values: np.ndarray) -> list[str]:
        distinct, position = np.unique(values, return_inverse=True)
        texts = list(map(self.dialect.number, distinct.tolist()))
        texts = [self.cut.format(text) if text[0] == "(" else text for text in texts]
        return [texts[index] for index in position.tolist()]

    def _prepare(self, subjects: Sequence[str]) -> None:
        """Let tests see the steps among these subjects."""
        for name in subjects:
            if name not in self.conditions.subjects:
                value = self.arithmetic.checked(self.values[self.circuit.named[name][0]])
                column = self.stages.pin(value, f"v_{name}")
                self.conditions.subjects[name] = Subject(self.program.subject(name), column)

    def _kept(self, position: int, value: Sql) -> Sql:
        node = self.circuit.nodes[position]
        if node.do is not Do.CONSTANT:
            low, high = max(node.low, value.low), min(node.high, value.high)
            if low >= high:
                # Equal bounds would pass for a literal, which only a CONSTANT is.
                low, high = -LARGEST, LARGEST
            value = value._replace(low=low, high=high, may_be_null=node.may_be_missing)
        if self.uses[position] > 1:
            value = self.stages.shared(value, self.hints.get(position, "v_n"))
        return value

    def _value(self, node: Node) -> Sql:
        match node.do:
            case Do.CONSTANT:
                return self.arithmetic.constant(node.detail)
            case Do.INPUT:
                return self.conditions.number(node.detail)
            case Do.LOOKUP:
                return self._lookup(node.operands[0], self._numbers(node.detail), True)
            case Do.COLUMN:
                return self.tables[node.operands[0]][node.detail]
        return self.arithmetic.apply(node, [self.values[operand] for operand in node.operands])


def _words_for(item: Input, program: Program) -> Iterator[Value]:
    """What an input of text is compared with. Few dialects ask, so it is found only on demand."""
    if item.kind is Kind.TEXT:
        tested = (c for test in program.tests_on([item.name]) for c in constants_of(test))
        tables = (step.words for step in program.steps if isinstance(step, Examples))
        listed = (word for words in tables for word in words.get(item.name, ()))
        yield from dict.fromkeys([*item.missing, *tested, *listed])
