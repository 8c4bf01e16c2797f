"""Which training rows each rule of a flat list covers, and the list as a program."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import accumulate

import numpy as np

from rulekit.language.block import Block
from rulekit.language.program import Program
from rulekit.language.rules import Op, Rule, Test
from rulekit.language.values import Kind
from rulekit.learners.shared.bitsets import members, packed, set_sizes
from rulekit.passes.regions.space import Space
from rulekit.runtime.vectorised import holds
from rulekit.table.columns import Column
from rulekit.table.training import Training

_CACHED_BYTES = 2**28

# Takes a rule, the rows that reach it, and each row's outcome under the rules below it. Returns
# the rule to put in its place, or None to drop it.
Revise = Callable[[Rule, np.ndarray, np.ndarray], Rule | None]


class Coverage:
    """Sets of rows are bit sets. A list is a sequence of rules that ends in an `else`.

    With `shares`, (rows, classes), each row counts towards every class by its probability.
    """

    def __init__(self, training: Training, shares: np.ndarray | None = None) -> None:
        self.training, self.shares = training, shares
        self.labels, self.weights = training.target, training.row_weights
        self.copies = training.row_counts
        self.n_rows = float(self.copies.sum())
        self.rows_per_weight = self.n_rows / self.weights.sum()
        self.costs = training.output.cost_matrix()
        self.everyone = packed(self.weights > 0)
        self.inputs = {item.name: item for item in training.inputs}
        self._by_class = None
        if shares is None and len(self.costs) == 2 and (self.weights == 1).all():
            self._by_class = np.array([packed(self.labels == 0), packed(self.labels == 1)])
        self._columns: dict[str, Column] = {}
        self._distinct: dict[str, np.ndarray] = {}
        self._passing: dict[Test, np.ndarray] = {}

    def column(self, name: str) -> Column:
        """The column with contiguous values, since it will be read many times."""
        if name not in self._columns:
            column = self.training.table.by_name[name]
            self._columns[name] = replace(column, values=np.ascontiguousarray(column.values))
        return self._columns[name]

    def distinct(self, name: str) -> np.ndarray:
        """The real values of an ordered column, ascending."""
        if name not in self._distinct:
            values = self.column(name).places()
            values = values[(values == values) & (self.weights > 0)]
            self._distinct[name] = np.unique(values).astype(np.float64)
        return self._distinct[name]

    def passing(self, test: Test) -> np.ndarray:
        if test not in self._passing:
            if len(self._passing) * self.everyone.nbytes > _CACHED_BYTES:
                self._passing.clear()
            name = test.subject
            self._passing[test] = packed(holds(test, self.inputs[name], self.column(name)))
        return self._passing[test]

    def cover(self, tests: Iterable[Test], within: np.ndarray | None = None) -> np.ndarray:
        start = self.everyone if within is None else within
        return reduce(np.bitwise_and, map(self.passing, tests), start)

    def kept_out(self, tests: Sequence[Test], within: np.ndarray) -> np.ndarray:
        """For each test, the rows that fail it alone; and last, the rows that pass them all."""
        passing = np.array([within, *map(self.passing, tests), within])
        before = np.bitwise_and.accumulate(passing)
        after = np.bitwise_and.accumulate(passing[::-1])[::-1]
        before[:-2] &= after[2:] & ~passing[1:-1]
        return before[:-1]

    def caught(self, rules: Sequence[Rule]) -> Iterator[np.ndarray]:
        """For each rule, the rows that it is the first to match."""
        left = self.everyone
        for rule in rules:
            yield (own := self.cover(rule.tests, left))
            left = left ^ own

    def size(self, rows: np.ndarray) -> float:
        if self._by_class is not None:
            return float(set_sizes(rows))
        return float(self.copies[members(rows)].sum())

    def counts(self, rows: np.ndarray) -> np.ndarray:
        """The weight of each class in a set."""
        chosen = members(rows)
        if self.shares is not None:
            return (self.shares[chosen] * self.weights[chosen, None]).sum(axis=0)
        return np.bincount(self.labels[chosen], self.weights[chosen], len(self.costs))

    def rule_counts(self, rules: Sequence[Rule]) -> np.ndarray:
        """The weight of each class that each rule catches: (rules, classes)."""
        if self._by_class is not None:
            return set_sizes(np.array([*self.caught(rules)])[:, None] & self._by_class)
        return np.array([self.counts(own) for own in self.caught(rules)])

    def gains(
        self, chosen: np.ndarray, outcome: int, answers: np.ndarray, costs: np.ndarray
    ) -> np.ndarray:
        """What each of the chosen rows would save by an outcome. `costs` is (classes, outcomes)."""
        if self.shares is None:
            actual = self.labels[chosen]
            saved = costs[actual, answers[chosen]] - costs[actual, outcome]
        else:
            changes = costs.T[answers[chosen]] - costs.T[outcome]
            saved = (self.shares[chosen] * changes).sum(axis=1)
        return saved * self.weights[chosen]

    def counted(self, rules: Sequence[Rule]) -> list[Rule]:
        """Each rule with its true counts, and the label that is cheapest for them."""
        counted = []
        for rule, counts in zip(rules, self.rule_counts(rules)):
            present = counts.nonzero()[0]
            loss = counts[present] @ self.costs[present]
            label = rule.outcome if loss[rule.outcome] == loss.min() else int(loss.argmin())
            own = tuple(counts.tolist())
            counted.append(rule._replace(outcome=label, counts=own, approximate=False))
        return counted

    def revised(self, rules: Sequence[Rule], revise: Revise) -> list[Rule]:
        """Put each rule through `revise`, from the last up, so that each sees what follows it."""
        kept, answers = [rules[-1]], np.full(len(self.labels), rules[-1].outcome, np.int16)
        reached = accumulate(self.caught(rules), np.bitwise_xor, initial=self.everyone)
        for old, reaching in reversed(list(zip(rules[:-1], reached))):
            rule = revise(old, reaching, answers)
            if rule is not None:
                if not rule.tests:
                    kept.clear()
                kept.append(rule)
                answers[members(self.cover(rule.tests))] = rule.outcome
        return kept[::-1]

    def program(self, rules: Sequence[Rule], old: Sequence[Rule] = ()) -> Program:
        """The list with each rule's tests folded and in the inputs' order, but for old rules'."""
        as_written = {rule.tests for rule in old}
        position = {name: at for at, name in enumerate(self.inputs)}
        program = Program(self.training.inputs, self.training.output, Block.of(rules))
        space = Space(program, program.blocks)

        def folded(rule: Rule) -> Rule:
            box = space.box(sorted(rule.tests, key=lambda test: position[test.subject]), {})
            if not box or rule.tests in as_written:
                return rule
            return rule._replace(tests=tuple(map(self._as_value, space.tests(box))))

        return replace(program, result=Block.of(map(folded, rules)))

    def _as_value(self, test: Test) -> Test:
        """Write a test as `==` if it is about one known text or whole number."""
        known = self.inputs[test.subject].known or ()
        if test.op is Op.NE and len(known) == 2 and test.operand in known:
            return test._replace(op=Op.EQ, operand=known[1 - known.index(test.operand)])
        if test.op is not Op.LT_LE or self.inputs[test.subject].kind is not Kind.NUMBER:
            return test
        distinct, (low, high) = self.distinct(test.subject), test.operand
        inside = distinct[slice(*distinct.searchsorted([low, high], "right"))]
        if len(inside) != 1 or not inside[0].is_integer():
            return test
        is_whole = high - low == 1 and (distinct == distinct.round()).all()
        value = test._replace(op=Op.EQ, operand=float(inside[0]))
        default = self.inputs[test.subject].default
        keeps_gaps = value.holds(None, default) == test.holds(None, default)
        return value if is_whole and keeps_gaps else test
