"""Share out a number of the circuit among the inputs, as nodes that each back end can run.

A number differs from its value on a reference row, and the contributions add up to that
difference. Sums pass it on exactly. In a list, each rule's subjects are credited with the change
that it makes in the expected outcome; in a tree, the subjects on a leaf's path get their Shapley
values. Any other operation scales what goes into it by the ratio of its own difference to its
operand's.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from rulekit.errors import UnsupportedError
from rulekit.language.block import Block
from rulekit.language.examples import Method
from rulekit.language.rules import Rule, Test, Yields
from rulekit.language.values import Value
from rulekit.passes.blocks import SHORT_LIST, LoweredBlock
from rulekit.passes.circuit import LARGEST, Do, Node, operate
from rulekit.passes.lowering import Builder
from rulekit.passes.regions.space import Space

MAX_CELLS = 50_000_000  # in the tables of all the blocks
_FEW_LEAVES = 64  # up to here, each leaf of a tree is weighed against every other
_FEW_INPUTS = 3  # a named number of more is a score, and not a figure such as a ratio

# A weight on a node is a sum of terms: a constant for each node that multiplies it, or for None.
Weight = dict[int | None, float]
Cause = str | tuple[Test, ...]  # a subject, or the tests of a rule that a row fails


class Sources:
    """What each node of a circuit depends on, and its value on the reference row."""

    def __init__(self, builder: Builder) -> None:
        self.builder, self.program, self.nodes = builder, builder.program, builder.nodes
        self.worded = {line.name for line in self.program.reasons}
        self.names: list[tuple[str, ...]] = []  # of the reasons behind each node: the first few
        self.figures: set[int] = set()  # named numbers that are reasons in their own right
        self.typical: list[np.float64] = []
        self._centres = self._input_centres()
        numbers = [name for name, own in builder.named.items() if len(own) == 1]
        titles = {
            builder.named[name][0]: name for name in sorted(numbers, key=self.worded.__contains__)
        }
        tested = {s for block in self.program.blocks if block.score is None for s in block.subjects}
        is_plain: list[bool] = []  # it is arithmetic on inputs, without a link function
        with np.errstate(all="ignore"):
            for position, node in enumerate(self.nodes):
                names, title = self._behind(node), titles.get(position)
                is_own = node.do not in (Do.MATCH, Do.COMPARE, Do.EXP)
                is_plain.append(is_own and all(is_plain[operand] for operand in node.operands))
                is_ratio = node.do in (Do.MULTIPLY, Do.DIVIDE) and len(self.varying(node)) == 2
                is_figure = is_plain[-1] and 1 < len(names) <= _FEW_INPUTS
                is_figure &= is_ratio or title in tested
                if title and names and (is_figure or title in self.worded):
                    names = (title,)
                    self.figures.add(position)
                self.names.append(names)
                value = self._typical(node)
                self.typical.append(np.float64(value if math.isfinite(value) else 0.0))

    def varying(self, node: Node) -> list[int]:
        return [operand for operand in node.operands if self.names[operand]]

    def is_single(self, position: int) -> bool:
        return len(self.names[position]) == 1

    def of_subject(self, name: str) -> tuple[str, ...]:
        step = self.builder.named.get(name)
        return self.names[step[0]] if step else (name,)

    def worded_outcomes(self, block: Block) -> dict[int, str]:
        """The outcomes of a step whose rules have a `reason` line of their own."""
        if block.name is None or not self.worded.intersection(block.rule_names.values()):
            return {}
        names = {block.rule_names.get(r) for r in np.flatnonzero(block.is_leaf).tolist()}
        return {n: s for n, s in enumerate(block.outcome_names) if s in self.worded & names}

    def _behind(self, node: Node) -> tuple[str, ...]:
        if node.do in (Do.INPUT, Do.COMPARE):
            return (node.detail if node.do is Do.INPUT else node.detail.name,)
        parts: Iterable[Iterable[str]] = (self.names[operand] for operand in node.operands)
        if node.do is Do.MATCH:
            own = self.worded_outcomes(node.block.source).values()
            parts = [*map(self.of_subject, node.block.subjects), own]
        return tuple(dict.fromkeys(name for part in parts for name in part))[: _FEW_INPUTS + 1]

    def _input_centres(self) -> dict[str, Value]:
        """Each input's default, or else the number that the file centres it on or fills it with."""
        found: dict[str, list[float]] = defaultdict(list)
        for node in self.nodes:
            if node.do in (Do.SUM, Do.COALESCE) and len(node.operands) == 2:
                x, constant = (self.nodes[operand] for operand in node.operands)
                if (x.do, constant.do) == (Do.INPUT, Do.CONSTANT):
                    found[x.detail].append(
                        -constant.detail if node.do is Do.SUM else constant.detail
                    )
        centres = {name: sum(numbers) / len(numbers) for name, numbers in found.items()}
        return centres | {i.name: i.default for i in self.program.inputs if i.default is not None}

    def _typical(self, node: Node) -> float:
        match node.do:
            case Do.CONSTANT:
                return node.detail
            case Do.INPUT:
                return float(self._centres.get(node.detail, 0.0))
            case Do.MATCH | Do.COMPARE:
                return 0.0
            case Do.LOOKUP:
                block = self.nodes[node.operands[0]].block
                has_centre = len(block.subjects) == 1 and block.subjects[0] in self._centres
                if has_centre and not block.source.counts.any():
                    return node.detail[block.outcome_for(self._centres)]
                return outcome_weights(block.source) @ node.detail
            case Do.COLUMN:
                table = self.nodes[node.operands[0]].detail
                outcomes = table.outcomes(self.builder.n_classes)[:, node.detail]
                return 0.0 if table.method is Method.RADIAL else outcomes.mean()
        return float(operate(node, (self.typical[operand] for operand in node.operands)))


class Attribution:
    """The contributions to a weighted sum of nodes.

    If `best` is 1 or -1, a block is measured from its highest or its lowest outcome, and else from
    its average one.
    """

    def __init__(self, sources: Sources, weights: Mapping[int, Weight], best: int = 0) -> None:
        self.sources, self.best = sources, best
        self.builder, self.nodes, self.typical = sources.builder, sources.nodes, sources.typical
        self._shift: Weight = defaultdict(float)
        self._weights: dict[int, Weight] = defaultdict(dict, weights)
        self._outcomes: dict[int, dict[int | None, np.ndarray]] = defaultdict(dict)  # by MATCH
        self._terms: dict[str, dict[int | None, list[int]]] = defaultdict(dict)
        self._cells = 0
        order = self.builder.circuit.needed_by(weights)
        self._uses = Counter(operand for p in order for operand in self.nodes[p].operands)
        with np.errstate(all="ignore"):
            for position in reversed(order):
                if position in self._outcomes:
                    self._block(position)
                elif sources.names[position] and self._weights.get(position):
                    self._pass_on(position, self._weights[position])
        self.shift = self._as_node(self._shift)  # from the typical row's sum to the reference
        self.contributions = {name: self._total(terms) for name, terms in self._terms.items()}

    def _pass_on(self, position: int, weight: Weight) -> None:
        node, builder = self.nodes[position], self.builder
        if self.sources.is_single(position):
            self._single(position, weight)
        elif node.do is Do.LOOKUP:
            tables = self._outcomes[node.operands[0]]
            for by, factor in weight.items():
                tables[by] = tables.get(by, 0.0) + factor * node.detail
                self._shift[by] -= factor * self.typical[position]
        elif (linear := self._linear(position)) is not None:
            for operand, slope in linear:
                for by, factor in weight.items():
                    self._add(operand, by, factor * slope)
        else:
            for operand, by, factor in self._slopes(position):
                if set(weight) == {None}:
                    self._add(operand, by, factor * weight[None])
                else:
                    self._add(operand, builder.times(self._as_node(weight), by), factor)

    def _add(self, position: int, by: int | None, factor: float) -> None:
        weight = self._weights[position]
        total = weight.get(by, 0.0) + factor
        weight[by] = total if math.isfinite(total) else 0.0

    def _single(self, position: int, weight: Weight) -> None:
        node, reference = self.nodes[position], float(self.typical[position])
        if self.best and set(weight) == {None} and node.high - node.low < LARGEST:
            reference = node.high if self.best * weight[None] > 0 else node.low
            self._shift[None] += weight[None] * (reference - self.typical[position])
        difference = self.builder.sum(position, self.builder.constant(-reference))
        by, factor = next(iter(weight.items())) if len(weight) == 1 else (self._as_node(weight), 1)
        self._credit(self.sources.names[position][0], by, self.builder.scaled(factor, difference))

    def _linear(self, position: int) -> list[tuple[int, float]] | None:
        """The constant slope of a node in each operand, if it has one."""
        node = self.nodes[position]
        varying = self.sources.varying(node)
        if node.do in (Do.SUM, Do.NEGATE):
            return [(operand, 1.0 if node.do is Do.SUM else -1.0) for operand in varying]
        if node.do is Do.MULTIPLY and varying == [node.operands[1]] and len(set(node.operands)) > 1:
            return [(varying[0], float(self.typical[node.operands[0]]))]
        if node.do is Do.DIVIDE and varying == [node.operands[0]] and len(set(node.operands)) > 1:
            slope = float(1 / self.typical[node.operands[1]])
            return [(varying[0], slope)] if math.isfinite(slope) else None
        return None

    def _slopes(self, position: int) -> Iterator[tuple[int, int, float]]:
        """Operands, each with a node and a factor whose product is the slope from the reference."""
        builder, node = self.builder, self.nodes[position]
        varying = self.sources.varying(node)
        scores, own = builder.links.get(position, ((), 0))
        if len(scores) == 2 or (len(scores) > 2 and node.do is Do.EQUALS):
            signs = [1.0 if c == own else -1 / (len(scores) - 1) for c in range(len(scores))]
            lead = builder.sum(*map(builder.scaled, signs, map(self._difference, scores)))
            slope = self._ratio(self._difference(position), lead)
            yield from ((score, slope, sign) for score, sign in zip(scores, signs))
        elif len(varying) == 1:
            inner = varying[0]
            while self._is_link_in_chain(inner):
                inner = self.sources.varying(self.nodes[inner])[0]
            yield inner, self._ratio(self._difference(position), self._difference(inner)), 1.0
        elif node.do is Do.MULTIPLY:
            for operand, other in (varying, varying[::-1]):
                yield operand, builder.sum(other, builder.constant(self.typical[other])), 0.5
        else:
            # The least slopes that account for the whole difference.
            moves = list(map(self._difference, varying))
            length = builder.sum(*(builder.times(move, move) for move in moves))
            ratio = self._ratio(self._difference(position), length)
            yield from ((o, builder.times(ratio, move), 1.0) for o, move in zip(varying, moves))

    def _is_link_in_chain(self, position: int) -> bool:
        node = self.nodes[position]
        is_inner = self._uses[position] == 1 and node.do is not Do.LOOKUP
        is_unary = len(self.sources.varying(node)) == 1 and position not in self.builder.links
        return is_inner and is_unary and not self.sources.is_single(position)

    def _block(self, position: int) -> None:
        builder, block = self.builder, self.nodes[position].block
        groups = list(self._outcomes[position])
        values = np.column_stack(list(self._outcomes[position].values()))
        weights, worded = outcome_weights(block.source), self.sources.worded_outcomes(block.source)
        best = self.best if groups == [None] else 0
        if block.is_long_list:
            name, block = f"{block.name or 'rules'} as a tree", block.nested()
            position = builder.match(replace(block.source, name=name))
        origin = block.outcomes
        weights = (weights / np.maximum(np.bincount(origin, minlength=len(weights)), 1))[origin]
        sides = _sides(block, values[origin], weights, best)
        for by, expected in zip(groups, sides[0].before if sides else values[origin[0]]):
            self._shift[by] += expected
        n_causes = len({cause for side in sides for cause in side.causes})
        self._cells += len(origin) * len(groups) * n_causes
        if self._cells > MAX_CELLS:
            raise UnsupportedError(
                f"this model's reasons would take tables of over {MAX_CELLS:,} numbers, one for "
                "each leaf, input and class; use fewer or smaller trees, or a shorter list"
            )
        is_tree = not block.source.is_flat and n_causes <= len(block.subjects) + SHORT_LIST
        if best or not is_tree:
            credits = _credits_in_order(sides, values[origin])
        elif 0 < len(block.tests) == len(block.links) < _FEW_LEAVES:
            credits = _credits_by_pairs(block, sides, values[origin])
        else:
            credits = _shapley_credits(sides, values[origin])
        for outcome, name in worded.items():
            is_own = (origin == outcome)[:, None]
            whole = sum(table * is_own for table in credits.values())
            credits = {key: table * ~is_own for key, table in credits.items()}
            for by, column in zip(groups, np.transpose(whole)):
                self._credit(name, by, builder.lookup(position, _finite(column)))
        for key, table in credits.items():
            shares = [(key, None)] if isinstance(key, str) else self._blame(key)
            for subject, share in shares:
                for by, column in zip(groups, table.T):
                    if column.any():
                        amount = builder.lookup(position, _finite(column))
                        amount = amount if share is None else builder.times(share, amount)
                        self._credit_subject(subject, by, amount)

    def _blame(self, tests: Sequence[Test]) -> list[tuple[str, int | None]]:
        """Each subject's share in the failure of a rule: equal among those whose tests fail."""
        builder, fails = self.builder, {}
        for subject in dict.fromkeys(test.subject for test in tests):
            own = tuple(test for test in tests if test.subject == subject)
            block = Block.of([Rule(own, 0.0), Rule((), 1.0)], Yields.NUMBER, f"{subject} fails")
            fails[subject] = builder.lookups(block, block.values)[0]
        count = builder.add(Do.MAX, builder.sum(*fails.values()), builder.constant(1))
        return [(subject, builder.add(Do.DIVIDE, flag, count)) for subject, flag in fails.items()]

    def _credit_subject(self, subject: str, by: int | None, amount: int) -> None:
        names = self.sources.of_subject(subject)
        if len(names) == 1:
            self._credit(names[0], by, amount)
        elif names:
            (step,) = self.builder.named[subject]
            slope = self._ratio(amount, self._difference(step))
            self._add(step, slope if by is None else self.builder.times(by, slope), 1.0)

    def _credit(self, name: str, by: int | None, amount: int) -> None:
        self._terms[name].setdefault(by, []).append(amount)

    def _total(self, terms: Mapping[int | None, list[int]]) -> int:
        builder = self.builder
        sums = ((by, builder.sum(*reversed(amounts))) for by, amounts in terms.items())
        parts = (total if by is None else builder.times(by, total) for by, total in sums)
        return builder.or_else(builder.sum(*(builder.or_else(part, 0) for part in parts)), 0)

    def _as_node(self, weight: Weight) -> int:
        builder = self.builder
        one = builder.constant(1)
        terms = (builder.scaled(factor, one if by is None else by) for by, factor in weight.items())
        return builder.sum(*terms)

    def _difference(self, position: int) -> int:
        return self.builder.sum(position, self.builder.constant(-self.typical[position]))

    def _ratio(self, a: int, b: int) -> int:
        return self.builder.or_else(self.builder.add(Do.DIVIDE, a, b), 0)


def _finite(table: np.ndarray) -> np.ndarray:
    """An amount that overflows is no reason."""
    return np.where(np.isfinite(table), table, 0.0)


def outcome_weights(block: Block) -> np.ndarray:
    """Each outcome's share of the rows. It is never quite 0, and equal if there are no counts."""
    rows = block.counts.sum(axis=1)
    rows = np.maximum(rows / (rows.max() or 1.0), 1e-12)
    return np.asarray(rows / rows.sum())


class _Side(NamedTuple):
    """The rows that pass a rule, or those that fail it."""

    # The subjects that send a row here. Which of several made it fail depends on the row, so those
    # are listed as one cause: the rule's tests.
    causes: Sequence[Cause]
    outcomes: slice
    share: float  # of the rows that get to the rule
    expected: np.ndarray
    before: np.ndarray  # what was expected before the rule
    opposite: np.ndarray  # and on its other side


def _sides(block: LoweredBlock, values: np.ndarray, weights: np.ndarray, best: int) -> list[_Side]:
    """Both sides of each branch. Each comes after those that hold it."""
    sides = []
    # For the rows that follow a link: their weight, their expected values, and their leaves' end.
    reaching = {~leaf: (weights[leaf], values[leaf], leaf + 1) for leaf in range(len(values))}
    for branch, tests in reversed(list(enumerate(block.conditions))):
        (failed, no, end), (passed, yes, middle) = map(reaching.pop, block.links[branch].tolist())
        start = block.first_leaves[branch, 1]
        weight = passed + failed
        before = (
            best * np.maximum(best * yes, best * no)
            if best
            else yes + (no - yes) * (failed / weight)
        )
        subjects = list(dict.fromkeys(test.subject for test in tests))
        failing: Sequence[Cause] = subjects if len(subjects) == 1 else [tests]
        sides.append(_Side(failing, slice(middle, end), failed / weight, no, before, yes))
        sides.append(_Side(subjects, slice(start, middle), passed / weight, yes, before, no))
        reaching[branch] = weight, before, end
    return sides[::-1]


def _credits_in_order(sides: Sequence[_Side], values: np.ndarray) -> dict[Cause, np.ndarray]:
    """For each cause and outcome: the changes in the expected values that it makes on the way."""
    credits: dict[Cause, np.ndarray] = defaultdict(lambda: np.zeros(values.shape))
    for side in sides:
        for cause in side.causes:
            credits[cause][side.outcomes] += (side.expected - side.before) / len(side.causes)
    return dict(credits)


def _shapley_credits(sides: Sequence[_Side], values: np.ndarray) -> dict[Cause, np.ndarray]:
    """The same, but averaged over all the orders in which the causes could become known.

    While a cause is unknown, a row leaves its path there as often as the counted rows did. The
    chance of staying is a product with a factor for each cause, and the Shapley values of such a
    product are integrals of polynomials.
    """
    causes = {cause: n for n, cause in enumerate(dict.fromkeys(c for s in sides for c in s.causes))}
    # Row 0 is the root, and the sides follow.
    factors, parents = np.ones((len(sides) + 1, len(causes))), [0]
    innermost = np.zeros(len(values), int)
    for n, side in enumerate(sides, 1):
        parents.append(innermost[side.outcomes.start])
        innermost[side.outcomes], factors[n] = n, factors[parents[n]]
        for cause in side.causes:
            factors[n, causes[cause]] *= side.share ** (1 / len(side.causes))
    staying = np.zeros(factors.shape)
    for point, weight in zip(*_quadrature(np.count_nonzero(factors < 1, axis=1).max() // 2 + 1)):
        mixed = point + (1 - point) * factors
        staying += weight * mixed.prod(axis=1, keepdims=True) / mixed
    staying *= 1 - factors
    opposites = np.array([values[0], *(side.opposite for side in sides)])
    found = (staying[parents] - staying)[:, :, None] * opposites[:, None]
    for n, parent in enumerate(parents):
        found[n] += found[parent]
    found = found[innermost] + staying[innermost, :, None] * values[:, None]
    return dict(zip(causes, found.transpose(1, 0, 2)))


def _credits_by_pairs(
    block: LoweredBlock, sides: Sequence[_Side], values: np.ndarray
) -> dict[Cause, np.ndarray]:
    """Shapley values in which what a leaf says of a subject settles its tests off the path too.

    Each rule has one test. For each pair of leaves and each subject, `known` is the chance that a
    row of the first passes the second's tests, and `unknown` is that of any row.
    """
    space = Space(block.program, [block.source])
    places = {name: n for n, name in enumerate(space.axes)}
    regions = []
    for test in block.source.tests.objects():
        name, cells = test.subject, space.axes[test.subject].cells(test)
        regions += [(name, cells), (name, ~cells)]
    allowed = {name: [cells] * len(values) for name, cells in space.possible.items()}
    for side, (name, cells) in zip(sides, regions):
        allowed[name][side.outcomes] = [own & cells for own in allowed[name][side.outcomes]]
    known = np.ones((len(places), len(values), len(values)))
    unknown = np.ones((len(places), len(values), 1))
    for side, (name, cells) in zip(sides, regions):
        chances = [
            (side.share if own & ~cells else 1) if own & cells else 0 for own in allowed[name]
        ]
        known[places[name], side.outcomes] *= chances
        unknown[places[name], side.outcomes] *= side.share
    change, total = known - unknown, np.zeros(known.shape)
    for point, weight in zip(*_quadrature(np.count_nonzero(unknown < 1, axis=0).max() // 2 + 1)):
        mixed = unknown + point * change
        total += weight * mixed.prod(axis=0) / mixed
    return dict(zip(places, (total * change).transpose(0, 2, 1) @ values))


@cache
def _quadrature(n_points: int) -> tuple[np.ndarray, np.ndarray]:
    """Points and weights that integrate a polynomial of a degree below twice as many, on [0, 1]."""
    points, weights = np.polynomial.legendre.leggauss(n_points)
    return (points + 1) / 2, weights / 2
