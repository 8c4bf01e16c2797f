"""Share out a number of the circuit among the inputs, as nodes that each back end can run.

A number differs from its value on a reference row, and the contributions add up to that
difference. Sums pass it on exactly. In a list, each rule's subjects are credited with the change
that it makes in the expected outcome; in a tree, the subjects on a leaf's path get their Shapley
values. A minimum, a maximum or a `coalesce` credits the operand that it takes. Any other operation
scales what goes into it by the ratio of its own difference to its operand's. What no input
accounts for goes to the row's reference.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from rulekit.errors import UnsupportedError
from rulekit.language.block import Block
from rulekit.language.rules import Rule, Test, Yields
from rulekit.passes.attribution.credits import Cause, Side, shapley_credits, sides_of
from rulekit.passes.attribution.sources import Sources, any_of, outcome_weights
from rulekit.passes.blocks import SHORT_LIST
from rulekit.passes.circuit import Do

MAX_CELLS = 50_000_000  # in the tables of all the blocks
MAX_LIST = 10_000  # rules of a list that tests several inputs at once
_UNBOUNDED = 1e100
_NOMINAL = 1e-9  # stands for an amount that cannot be measured
_SELECTING = (Do.MIN, Do.MAX, Do.COALESCE)

# A weight on a node is a sum of terms: a constant for each node that multiplies it, or for None.
Weight = dict[int | None, float]
Terms = dict[int | None, list[int]]  # amounts, by the node that multiplies them
# A subject, whether it only counts by being present, and its amount for each group of a weight.
Credit = tuple[str, bool, Sequence[int]]


class Attribution:
    """The contributions to a weighted sum of nodes.

    The event rises with the sum if `direction` is 1, and falls with it if -1. A block is measured
    from its average outcome, or `from_best`.
    """

    spares_best_bands = True  # on a card, no interaction makes a reason of such an input

    def __init__(
        self, sources: Sources, weights: Mapping[int, Weight], direction: int, from_best: bool
    ) -> None:
        self.sources, self.direction, self.from_best = sources, direction, from_best
        self.builder = builder = sources.builder
        self.nodes, self.typical = sources.nodes, sources.typical
        self._zero, self._one = builder.constant(0), builder.constant(1)
        self._shift: Weight = defaultdict(float)
        self._weights = defaultdict(dict, {p: dict(weight) for p, weight in weights.items()})
        self._outcomes: dict[int, dict[int | None, np.ndarray]] = defaultdict(dict)  # by MATCH
        self._bands: dict[str, dict[int, float]] = defaultdict(dict)  # LOOKUPs, by their subject
        self._terms: dict[str, Terms] = defaultdict(dict)
        self._excused: dict[str, Terms] = defaultdict(dict)  # for being present, which is no fault
        self._failing: dict[tuple[Test, ...], int] = {}
        self.baselines: dict[int, float] = {}  # the reference of each LOOKUP of bands
        self._cells = 0
        order = self.builder.circuit.needed_by(weights)
        self._uses = Counter(operand for p in order for operand in self.nodes[p].operands)
        with np.errstate(all="ignore"):
            for position in reversed(order):
                if position in self._outcomes:
                    self._block(position)
                elif sources.names[position] and self._weights.get(position):
                    self._pass_on(position, self._weights[position])
            interacting = set(self._terms) if sources.total and not sources.stated else set()
            in_best = dict(self._credit_bands(*pair) for pair in self._bands.items())
        self.shift = self._as_node(self._shift)  # from the typical row's sum to the reference
        # The part of each contribution that may be given as a reason.
        self.reportable = {name: self._total(terms) for name, terms in self._terms.items()}
        self.contributions = dict(self.reportable)
        for name, terms in self._excused.items():
            own = self.reportable.get(name, self._zero)
            self.contributions[name] = builder.or_else(builder.sum(own, self._total(terms)))
        for name in sorted(interacting.intersection(in_best)) if self.spares_best_bands else ():
            self.reportable[name] = builder.choice(in_best[name], self._zero, self.reportable[name])

    def _pass_on(self, position: int, weight: Weight) -> None:
        node, sources = self.nodes[position], self.sources
        is_directed = self.direction and set(weight) == {None}
        is_opaque = not is_directed or sources.is_plain[position] or position in sources.figures
        linear = self._linear(position)
        subjects = self.nodes[node.operands[0]].block.subjects if node.do is Do.LOOKUP else ()
        if is_directed and len(subjects) == 1 and len(sources.of_subject(subjects[0])) == 1:
            self._bands[subjects[0]][position] = weight[None]
        elif sources.is_single(position) and (is_opaque or linear is None):
            self._single(position, weight)
        elif node.do is Do.LOOKUP:
            self._lookup(position, weight)
        elif linear is not None:
            for (operand, slope), (by, factor) in product(linear, weight.items()):
                self._add(operand, by, factor * slope)
        else:
            self._nonlinear(position, weight)

    def _add(self, position: int, by: int | None, factor: float) -> None:
        weight = self._weights[position]
        total = weight.get(by, 0.0) + factor
        weight[by] = total if math.isfinite(total) else 0.0

    def _is_bounded(self, position: int, weight: Weight) -> bool:
        node = self.nodes[position]
        return set(weight) == {None} and node.high - node.low < _UNBOUNDED

    def _single(self, position: int, weight: Weight) -> None:
        node, reference = self.nodes[position], float(self.typical[position])
        if self.from_best and self._is_bounded(position, weight):
            reference = node.low if self.direction * weight[None] > 0 else node.high
            self._shift[None] += weight[None] * (reference - self.typical[position])
        difference = self.builder.less(position, reference)
        by, factor = next(iter(weight.items())) if len(weight) == 1 else (self._as_node(weight), 1)
        self._credit(self.sources.names[position][0], by, self.builder.scaled(factor, difference))

    def _credit_bands(self, subject: str, factors: Mapping[int, float]) -> tuple[str, int]:
        """Credit the blocks of one subject. Gives its name, and a flag for its best real band.

        That band is the reference if the average is better still, as where a gap scores highest.
        """
        builder, sources, lookups = self.builder, self.sources, [self.nodes[p] for p in factors]
        blocks = [self.nodes[lookup.operands[0]].block.source for lookup in lookups]
        outcomes = sources.real_outcomes(subject, blocks)
        values = np.array([lookup.detail[own] for lookup, own in zip(lookups, outcomes)])
        adverse = self.direction * np.array(list(factors.values()))
        references = typical = np.array([self.typical[position] for position in factors])
        best = values[:, (adverse @ values).argmin()] if values.size else typical
        is_stated = not sources.stated.keys().isdisjoint(factors)
        if not is_stated and (self.from_best or adverse @ best > adverse @ typical):
            references = best
        self._shift[None] += self.direction * (adverse @ (references - typical))
        self.baselines.update(zip(factors, references.tolist()))
        for (position, factor), block, reference in zip(factors.items(), blocks, references):
            node, name = self.nodes[position], sources.names[position][0]
            amount = builder.scaled(factor, builder.less(position, reference))
            if not sources.is_single(position):
                table, (match,) = factor * (node.detail - reference), node.operands
                kept = self._credit_worded(match, block, {None: table}, np.arange(len(table)))
                amount = builder.lookup(match, _finite(table * kept))
            self._credit(name, None, amount)
        others = (
            builder.lookup(lookup.operands[0], (lookup.detail != own) * 1.0)
            for lookup, own in zip(lookups, best)
        )
        return sources.reason_for(subject), self._is_zero(builder.sum(*others))

    def _linear(self, position: int) -> list[tuple[int, float]] | None:
        """The constant slope of a node in each operand, if it has one."""
        node = self.nodes[position]
        varying = self.sources.varying(node)
        if position in self.builder.filled:
            return [(self.builder.filled[position], 1.0)]
        if node.do in (Do.SUM, Do.NEGATE):
            return [(operand, 1.0 if node.do is Do.SUM else -1.0) for operand in varying]
        if node.do is Do.MULTIPLY and len(varying) == 1:
            factor = node.operands[node.operands[0] == varying[0]]
            return [(varying[0], float(self.typical[factor]))]
        if node.do is Do.DIVIDE and varying == [node.operands[0]]:
            slope = float(1 / self.typical[node.operands[1]])
            return [(varying[0], slope)] if math.isfinite(slope) else None
        return None

    def _nonlinear(self, position: int, weight: Weight) -> None:
        builder, whole = self.builder, self._as_node(weight)
        for operand, by, factor in self._slopes(position, whole):
            by = builder.or_else(by)
            if set(weight) == {None}:
                self._add(operand, by, factor * weight[None])
            else:
                self._add(operand, builder.or_else(builder.times(whole, by)), factor)

    def _slopes(self, position: int, weight: int) -> Iterator[tuple[int, int, float]]:
        """Operands, each with a node and a factor whose product is the slope from the reference."""
        builder, node = self.builder, self.nodes[position]
        varying, change = self.sources.varying(node), self._difference(position)
        scores, own = builder.links.get(position, ((), 0))
        if len(scores) == 2 or (len(scores) > 2 and node.do is Do.EQUALS):
            signs = [1.0 if c == own else -1 / (len(scores) - 1) for c in range(len(scores))]
            lead = builder.sum(*map(builder.scaled, signs, map(self._difference, scores)))
            slope = self._ratio(change, lead, weight)
            yield from ((score, slope, sign) for score, sign in zip(scores, signs))
        elif node.do is Do.COALESCE or (node.do in _SELECTING and len(varying) > 1):
            yield from self._taken_slopes(position, weight)
        elif len(varying) == 1:
            inner = varying[0]
            while self._is_link_in_chain(inner):
                inner = self.sources.varying(self.nodes[inner])[0]
            yield inner, self._ratio(change, self._difference(inner), weight), 1.0
        elif node.do is Do.MULTIPLY:
            for a, b in (varying, varying[::-1]):
                yield a, self._slope_in_product(a, b, self.typical[b]), 1.0
        elif node.do is Do.DIVIDE and math.isfinite(usual := 1 / self.typical[varying[1]]):
            a, b = varying
            inverse = builder.add(Do.DIVIDE, self._one, b)
            yield a, self._slope_in_product(a, inverse, usual), 1.0
            slope = self._slope_in_product(inverse, a, self.typical[a])
            yield b, builder.times(slope, inverse), -usual
        else:
            # The least slopes that account for the whole difference.
            moves = list(map(self._difference, varying))
            length = builder.sum(*(builder.times(move, move) for move in moves))
            ratio = self._ratio(change, length, weight)
            yield from ((o, builder.times(ratio, move), 1.0) for o, move in zip(varying, moves))

    def _slope_in_product(self, own: int, other: int, usual: float) -> int:
        """The other factor, halfway from its usual value. A factor of 0 takes all the credit."""
        builder = self.builder
        halfway = builder.scaled(0.5, builder.sum(other, builder.constant(usual)))
        is_zero, is_void = self._is_zero(own), self._is_zero(other)
        alone = builder.choice(is_zero, builder.constant(usual), halfway)
        return builder.choice(is_void, builder.times(is_zero, halfway), alone)

    def _taken(self, position: int) -> list[tuple[int, int]]:
        """The operands of a node that takes one of them, each with a flag for where it does."""
        builder, node = self.builder, self.nodes[position]
        if node.do is Do.COALESCE:
            taken = builder.gap(node.operands[0])
        else:
            sizes = (builder.scaled(1 if node.do is Do.MAX else -1, o) for o in node.operands)
            taken = builder.or_else(builder.add(Do.HIGHEST, *sizes))
        places = enumerate(node.operands)
        return [(o, builder.equals(taken, n)) for n, o in places]

    def _taken_slopes(self, position: int, weight: int) -> Iterator[tuple[int, int, float]]:
        builder, node, change = self.builder, self.nodes[position], self._difference(position)
        for operand, flag in self._taken(position):
            names, by = self.sources.names[operand], builder.times(weight, flag)
            if len(names) == 1:
                self._credit(names[0], by, change)
            elif names:
                self._shift[by] += self.typical[operand] - self.typical[position]
                yield operand, flag, 1.0
            else:
                gaps = node.operands[:1] if node.do is Do.COALESCE else ()
                self._credit_gaps(gaps, builder.times(by, change))

    def _is_link_in_chain(self, position: int) -> bool:
        node = self.nodes[position]
        is_inner = self._uses[position] == 1 and node.do not in (Do.LOOKUP, Do.COALESCE)
        is_unary = len(self.sources.varying(node)) == 1 and position not in self.builder.links
        return is_inner and is_unary and not self.sources.is_single(position)

    def _lookup(self, position: int, weight: Weight) -> None:
        node = self.nodes[position]
        tables = self._outcomes[node.operands[0]]
        for by, factor in weight.items():
            tables[by] = tables.get(by, 0.0) + factor * node.detail
            self._shift[by] -= factor * self.typical[position]

    def _block(self, position: int) -> None:
        builder, block = self.builder, self.nodes[position].block
        source, groups = block.source, list(self._outcomes[position])
        values = np.column_stack(list(self._outcomes[position].values()))
        direction = self.direction if groups == [None] else 0
        if source.is_flat and source.n_outcomes > MAX_LIST < len(source.tests) - source.n_outcomes:
            raise UnsupportedError(
                f"reasons are given for lists of at most {MAX_LIST:,} rules on several inputs, and "
                f"this has {source.n_outcomes:,}; keep it as a tree, or shorten it"
            )
        if block.is_long_list:
            name, block = f"{block.name or 'rules'} as a tree", block.nested()
            position = builder.match(replace(block.source, name=name))
        origin, weights = block.outcomes, outcome_weights(source)
        weights = (weights / np.maximum(np.bincount(origin, minlength=len(weights)), 1))[origin]
        values = values[origin]
        sides = sides_of(block, values, weights, -direction if self.from_best else 0)
        expected = sides[0].before if sides else values[0]
        for by, start in zip(groups, expected):
            self._shift[by] += start
        n_causes = len({cause for side in sides for cause in side.causes})
        is_tree = not block.source.is_flat and n_causes <= len(block.subjects) + SHORT_LIST
        self._cells += values.size * (n_causes if is_tree else len(block.subjects))
        if self._cells > MAX_CELLS:
            raise UnsupportedError(
                f"this model's reasons would take tables of over {MAX_CELLS:,} numbers, one for "
                "each leaf, input and class; use fewer or smaller trees, or a shorter list"
            )
        changes = dict(zip(groups, (values - expected).T))
        kept = self._credit_worded(position, source, changes, origin)
        if is_tree and not (self.from_best and direction):
            credits = self._shapley(position, shapley_credits(block, sides, values), kept)
        else:
            credits = self._in_order(position, sides, direction, kept)
        for subject, is_excused, amounts in credits:
            for by, amount in zip(groups, amounts):
                if amount != self._zero:
                    self._credit_subject(subject, by, amount, is_excused, source)

    def _credit_worded(
        self, match: int, block: Block, changes: Mapping[int | None, np.ndarray], origin: np.ndarray
    ) -> np.ndarray:
        """A rule with a `reason` line takes its whole change. Gives 1 for the other outcomes."""
        worded = self.sources.worded_outcomes(block)
        for (outcome, name), (by, change) in product(worded.items(), changes.items()):
            table = _finite(change * (origin == outcome))
            self._credit(name, by, self.builder.lookup(match, table))
        return np.isin(origin, list(worded), invert=True) * 1.0

    def _lookups(self, match: int, table: np.ndarray, kept: np.ndarray) -> list[int]:
        return [self.builder.lookup(match, _finite(column * kept)) for column in table.T]

    def _shapley(
        self, match: int, tables: Mapping[Cause, np.ndarray], kept: np.ndarray
    ) -> Iterator[Credit]:
        for cause, table in tables.items():
            amounts = self._lookups(match, table, kept)
            shares = [(cause, self._one)] if isinstance(cause, str) else self._blame(cause)
            for subject, share in shares:
                yield subject, False, [self.builder.times(share, amount) for amount in amounts]

    def _in_order(
        self, match: int, sides: Sequence[Side], direction: int, kept: np.ndarray
    ) -> Iterator[Credit]:
        """Each rule's change in the expected values, for the subjects that settled it."""
        builder, tables = self.builder, dict[tuple[str, bool], np.ndarray]()
        rule, is_kept = (builder.lookup(match, t) for t in (np.arange(len(kept)) * 1.0, kept))
        for side in sides:
            change = _finite(side.expected - side.before)
            excused = side.present if direction * change[0] > 0 else frozenset()
            for cause in side.causes if change.any() else ():
                if isinstance(cause, str):
                    if (key := (cause, cause in excused)) not in tables:
                        tables[key] = np.zeros((len(kept), len(change)))
                    tables[key][side.outcomes] += change / len(side.causes)
                    continue
                if len(kept) <= SHORT_LIST:
                    table = np.zeros((len(kept), len(change)))
                    table[side.outcomes] = change
                    amounts = self._lookups(match, table, kept)
                else:  # a table for each rule would grow as the square of the list
                    here = builder.times(is_kept, self._is_among(rule, side.outcomes))
                    amounts = [builder.scaled(size, here) for size in change]
                for subject, share in self._blame(cause):
                    yield subject, subject in excused, [builder.times(share, a) for a in amounts]
        for (subject, is_excused), table in tables.items():
            yield subject, is_excused, self._lookups(match, table, kept)

    def _is_among(self, rule: int, outcomes: slice) -> int:
        """1 where a number is in the slice."""
        builder, first, last = self.builder, outcomes.start, outcomes.stop - 1
        reach = builder.constant((last - first) / 2)
        apart = builder.add(Do.ABS, builder.less(rule, (first + last) / 2))
        return builder.equals(builder.add(Do.HIGHEST, reach, apart), 0)

    def _blame(self, tests: Sequence[Test]) -> list[tuple[str, int]]:
        """Each subject's share in the failure of a rule: equal among those whose tests fail."""
        builder, fails = self.builder, {}
        for subject in dict.fromkeys(test.subject for test in tests):
            own = tuple(test for test in tests if test.subject == subject)
            if own not in self._failing:
                name = f"{subject} fails {len(self._failing) + 1}"
                block = Block.of([Rule(own, 0.0), Rule((), 1.0)], Yields.NUMBER, name)
                self._failing[own] = builder.lookups(block, block.values)[0]
            fails[subject] = self._failing[own]
        return list(self._shares(fails).items())

    def _shares(self, flags: Mapping[str, int]) -> dict[str, int]:
        builder = self.builder
        count = builder.add(Do.MAX, builder.sum(*flags.values()), self._one)
        return {name: builder.add(Do.DIVIDE, flag, count) for name, flag in flags.items()}

    def _credit_subject(
        self, subject: str, by: int | None, amount: int, is_excused: bool, block: Block
    ) -> None:
        names, weight = self.sources.of_subject(subject), self._one if by is None else by
        if len(names) == 1:
            terms = self._excused if is_excused else self._terms
            terms[names[0]].setdefault(by, []).append(amount)
        elif names:
            (step,) = self.builder.named[subject]
            slope = self._ratio(amount, self._difference(step), weight, step)
            self._add(step, self.builder.or_else(self.builder.times(weight, slope)), 1.0)
        else:
            self._credit_gaps((), self.builder.times(weight, amount))

    def _credit_gaps(self, numbers: Sequence[int], amount: int) -> None:
        """To whatever makes these numbers missing or, where nothing does, to the reference."""
        builder, causes = self.builder, self.sources.gap_causes(numbers)
        amount = builder.or_else(amount)
        for name, share in self._shares(causes).items():
            self._credit(name, None, builder.times(share, amount))
        is_credited = any_of(builder, causes.values())
        self._shift[builder.choice(is_credited, self._zero, amount)] += 1

    def _credit(self, name: str, by: int | None, amount: int) -> None:
        self._terms[name].setdefault(by, []).append(amount)

    def _total(self, terms: Terms) -> int:
        builder = self.builder
        sums = ((by, builder.sum(*reversed(amounts))) for by, amounts in terms.items())
        parts = (total if by is None else builder.times(by, total) for by, total in sums)
        return builder.or_else(builder.sum(*map(builder.or_else, parts)))

    def _as_node(self, weight: Weight) -> int:
        factors = _finite(np.array(list(weight.values())))
        nodes = (self._one if by is None else by for by in weight)
        return self.builder.sum(*map(self.builder.scaled, factors, nodes))

    def _difference(self, position: int) -> int:
        if not self.sources.names[position]:
            return self._zero
        return self.builder.less(position, self.typical[position])

    def _is_zero(self, position: int) -> int:
        node = self.nodes[position]
        if node.low > 0 or node.high < 0:
            return self._zero
        size = position if node.low == 0 else self.builder.add(Do.ABS, position)
        return self.builder.or_else(self.builder.equals(size, 0))

    def _ratio(self, change: int, move: int, weight: int, *moved: int) -> int:
        """A slope. Where there is none, the change goes to the gaps in what `moved`."""
        builder = self.builder
        ratio = builder.add(Do.DIVIDE, change, move)
        lost = builder.choice(builder.gap(ratio), builder.times(weight, change), self._zero)
        self._credit_gaps(moved, lost)
        return builder.or_else(ratio)


class Headroom(Attribution):
    """How far each input is from its best, for a flagged row that is no worse than the reference.

    Arithmetic has no best. There each input that takes part gets a nominal amount, and the one
    that helps least gets most. These amounts add up to nothing in particular.
    """

    spares_best_bands = False  # nothing else is left to explain the row

    def _part(self, weight: Weight) -> int:
        """1 where a node with this weight takes part."""
        flags = (self._one if by is None else by for by, factor in weight.items() if factor)
        return any_of(self.builder, flags)

    def _single(self, position: int, weight: Weight) -> None:
        if self._is_bounded(position, weight):
            super()._single(position, weight)
            return
        builder = self.builder
        apart = builder.sum(self._one, builder.add(Do.ABS, self._difference(position)))
        nearness = builder.or_else(builder.add(Do.DIVIDE, self._one, apart))
        amount = builder.scaled(self.direction * _NOMINAL, builder.sum(self._one, nearness))
        self._credit(self.sources.names[position][0], self._part(weight), amount)

    def _nonlinear(self, position: int, weight: Weight) -> None:
        node, part = self.nodes[position], self._part(weight)
        is_selecting = node.do in (Do.MIN, Do.MAX) and len(self.sources.varying(node)) > 1
        flags = [(operand, self._one) for operand in node.operands]
        if is_selecting or (node.do is Do.COALESCE and self.sources.names[node.operands[1]]):
            flags = self._taken(position)
        for operand, flag in flags:
            self._weights[operand][self.builder.times(part, flag)] = 1.0

    def _lookup(self, position: int, weight: Weight) -> None:
        if set(weight) == {None}:
            super()._lookup(position, weight)
            return
        block = self.nodes[self.nodes[position].operands[0]].block
        amount = self.builder.scaled(self.direction * _NOMINAL, self._part(weight))
        for subject in block.subjects:
            self._credit_subject(subject, None, amount, False, block.source)

    def _credit_subject(
        self, subject: str, by: int | None, amount: int, is_excused: bool, block: Block
    ) -> None:
        names = self.sources.of_subject(subject)
        if len(names) < 2:
            super()._credit_subject(subject, by, amount, is_excused, block)
        elif block is self.sources.program.block:
            self._credit(subject, by, amount)
        else:
            counts = self.builder.choice(self._is_zero(amount), self._zero, self._one)
            self._weights[self.builder.named[subject][0]][counts] = 1.0


def _finite(table: np.ndarray) -> np.ndarray:
    """An amount that overflows is no reason."""
    return np.where(np.isfinite(table), table, 0.0)
