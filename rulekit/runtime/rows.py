"""Score one row quickly: the reference interpreter, with an index in place of a list's search."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import replace
from functools import partial
from math import inf, isfinite, nextafter
from typing import Any, NamedTuple

from rulekit.language.block import Block
from rulekit.language.expressions import Chain, Expression, Name, Number
from rulekit.language.program import Let, Program, Step
from rulekit.language.rules import Rule, Test, Yields, constants_of
from rulekit.language.values import Kind, Value
from rulekit.passes.blocks import LoweredBlock
from rulekit.runtime.effort import is_indexed
from rulekit.runtime.reference import Interpreter, Row

_FEW_MEMBERS = 8


class ListIndex:
    """Finds the first rule of a list that a row matches, in a step for each subject.

    A set of rules is an integer's bits. Values that no test tells apart share a cell, and the
    rules that a cell passes are worked out when a row first falls in it.
    """

    def __init__(self, block: LoweredBlock) -> None:
        self._all = (1 << block.n_outcomes) - 1
        self._tests: dict[str, list[tuple[int, Test]]] = defaultdict(list)
        constants: dict[str, set[Any]] = defaultdict(set)
        for rule, tests in enumerate(block.conditions):
            for test in tests:
                hashed = test._replace(operand=_hashed(test.operand))
                self._tests[test.subject].append((rule, hashed))
                constants[test.subject].update(constants_of(test))
        self._subjects: list[tuple[str, list[float], set[Any], dict[object, int]]] = []
        for name, named in constants.items():
            is_text = block.program.subject(name).kind is Kind.TEXT
            edges = [] if is_text else sorted({*named, *(nextafter(x, inf) for x in named)})
            self._subjects.append((name, edges, named, {}))

    def outcome(self, values: Row) -> int:
        rules = self._all
        for name, edges, named, passed in self._subjects:
            cell = values[name]
            if cell is not None:
                cell = bisect_right(edges, float(cell)) if edges else cell if cell in named else 0
            try:
                rules &= passed[cell]
            except KeyError:
                rules &= passed.setdefault(cell, self._passed(name, values[name]))
        return (rules & -rules).bit_length() - 1

    def _passed(self, name: str, value: Value | None) -> int:
        failed = {rule for rule, test in self._tests[name] if not test.holds(value)}
        return self._all - sum(1 << rule for rule in failed)


class _Table(NamedTuple):
    """Blocks of one shape. For each outcome: the stored values, and those that are asked for."""

    outcome: Callable[[Row], int]
    stored: list[dict[str, Any]]
    given: list[dict[str, Any]]


class RowInterpreter(Interpreter):
    """`names` are the values that `values` gives."""

    def __init__(self, program: Program, names: Sequence[str] = ()) -> None:
        super().__init__(program.with_blocks(map(_with_hashed_sets, program.blocks)), names)
        self._unanswered = dict.fromkeys(names)
        steps = (*self.steps, self.program.result, *self.later_steps)
        lists = [step for step in steps if isinstance(step, Block) and is_indexed(step)]
        first = {block.shape: block for block in lists}
        indexes = {key: ListIndex(LoweredBlock(program, block)) for key, block in first.items()}
        self._indexes = {id(block): indexes[block.shape] for block in lists}
        has_scores = any(block.name in program.score_steps for block in lists)
        is_plain = len(lists) == len(steps) and not (has_scores or program.abstentions)
        self._tables = self._as_tables(lists) if is_plain and names else None
        self._shortcuts = {s.name: self._shortcut(s) for s in (*self.steps, *self.later_steps)}
        deciding = program.needed_by(program.block.subjects if program.block else ())
        self._deciding_steps = [step for step in self.steps if step.name in deciding]

    def prediction(self, row: Row) -> Any:
        """`run(row).prediction`, without the rest of the answer where that saves time."""
        block = self.program.block
        if self.program.abstentions or block is None:
            return self.run(row).prediction
        if self._deciding_steps:
            self.work_out(self._deciding_steps, row := dict(row))
        return self.first_match(block, row)[0].outcome

    def work_out(self, steps: Iterable[Step], values: dict[str, Any]) -> None:
        for step in steps:
            if shortcut := self._shortcuts[step.name]:
                values[step.name or ""] = shortcut(values)
            else:
                super().work_out([step], values)

    def first_match(self, block: Block, values: Row) -> tuple[Rule, int]:
        if (index := self._indexes.get(id(block))) is None:
            return super().first_match(block, values)
        outcome = index.outcome(values)
        return block.rules[outcome], outcome

    def values(self, row: dict[str, Any]) -> dict[str, Any]:
        """The named values as users get them. The row may get more keys."""
        found = self._unanswered.copy()
        if self._tables is None:
            answer, natural = self.run(row), self.program.natural
            if answer.prediction is None:
                return found
            return {name: natural(name, answer.values[name]) for name in found}
        for outcome_of, stored, given in self._tables:
            outcome = outcome_of(row)
            row.update(stored[outcome])
            found.update(given[outcome])
        return found

    def _shortcut(self, step: Step) -> Callable[[Row], float | None] | None:
        """A quicker way to the value of a list of numbers or a sum of them, as in a scorecard."""
        match step:
            case Block(yields=Yields.NUMBER) if id(step) in self._indexes:
                outcome = self._indexes[id(step)].outcome
                numbers = [x if x == x else None for x in step.values[:, 0].tolist()]
                return lambda values: numbers[outcome(values)]
            case Let(expression=Chain(operators, operands)) if set(operators) == {"+"}:
                known = self.program.named.keys() - self.program.score_steps
                known -= {item.name for item in self.program.inputs}
                terms = [_term(operand, known) for operand in operands]
                return None if None in terms else partial(_sum_of, terms)
        return None

    def _as_tables(self, blocks: list[Block]) -> list[_Table]:
        tables: dict[ListIndex, _Table] = {}
        for block in blocks:
            index, name = self._indexes[id(block)], block.name
            empty = _Table(index.outcome, [{} for _ in block.rules], [{} for _ in block.rules])
            table = tables.setdefault(index, empty)
            if (name := self.label_name if name is None else name) is None:
                continue
            for value, stored, given in zip(block.values[:, 0].tolist(), table.stored, table.given):
                stored[name] = value if value == value else None
                if name in self._unanswered:
                    given[name] = self.program.natural(name, value)
        return list(tables.values())


def _term(operand: Expression, steps: Set[str]) -> str | float | None:
    if isinstance(operand, Name) and operand.name in steps:
        return operand.name
    return operand.value if isinstance(operand, Number) else None


def _sum_of(terms: Sequence[str | float | None], values: Mapping[Any, Any]) -> float | None:
    total = -0.0
    for term in terms:
        if (number := values.get(term, term)) is None:
            return None
        total += number
    return total if isfinite(total) else None


def _with_hashed_sets(block: Block) -> Block:
    """So that a row takes the same time in a tree, whatever the size of its sets."""
    operands = tuple(map(_hashed, block.tests.operands))
    if is_indexed(block) or operands == block.tests.operands:
        return block
    return replace(block, tests=replace(block.tests, operands=operands))


def _hashed(operand: object) -> object:
    return frozenset(operand) if isinstance(operand, tuple) and operand[_FEW_MEMBERS:] else operand
