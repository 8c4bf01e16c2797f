"""The pieces into which a block cuts the rows: which outcomes can fire, and which tests matter."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import accumulate, islice
from operator import or_

from rulekit.language.block import Block
from rulekit.language.program import ABSTAIN, Program
from rulekit.language.rules import Rule, Test, one_sided
from rulekit.passes.regions import search
from rulekit.passes.regions.bits import below, each, lowest, set_of, sets_by_key, without
from rulekit.passes.regions.search import MAX_RULES, Budget, OutOfBudget, RuleIndex
from rulekit.passes.regions.space import Box, Place, Space, overlap
from rulekit.passes.regions.splitting import SplitNode, Splitter

_MOST_SHADOWING = 20


def guarded_result(program: Program) -> Block:
    """The result as one block, with a rule in front for each `abstain` line.

    Its outcomes keep their names and lines. A `predict` line becomes an `else`.
    """
    block = program.block or Block.of([Rule((), 0)])
    if not program.abstentions:
        return block
    names = iter(block.outcome_names)
    rules = [Rule(line.tests, 0, name=ABSTAIN) for line in program.abstentions]
    lines = None if block.lines is None else [0] * len(rules) + list(block.lines)
    rules += [r if r.outcome is None else r._replace(name=next(names)) for r in block.rules]
    return replace(block.with_rules(rules), lines=lines)


def own_tree(space: Space, block: Block) -> list[SplitNode] | None:
    """The block's own tree without its dead branches, if each rule asks about one subject."""
    nodes = []
    for rule, _, outcome, context, box, exact in space.places(block):
        if context is not None and box is not None:
            if not exact:
                return None
            names = {test.subject for test in rule.tests}
            if asked := {name: box[name] for name in names if box.get(name) != context.get(name)}:
                nodes.append(SplitNode(context, True, asked))
            if rule.outcome is not None:
                nodes.append(SplitNode(box, True, {}, outcome))
    return nodes


def pieces_of(space: Space, block: Block, index: RuleIndex | None = None) -> list[SplitNode]:
    """Leaves, in the order of their outcomes, whose regions hold the rows of those outcomes.

    A region that is not exact holds rows of earlier outcomes too.
    """
    nodes = own_tree(space, block) or Splitter(index or RuleIndex(space, space.boxes(block))).tree()
    return sorted((node for node in nodes if not node.question), key=lambda node: node.rule)


class Overlay:
    """Which rules of a new list take the rows of each outcome of an old block."""

    def __init__(self, space: Space, old: Block, new: Sequence[Box | None]) -> None:
        self.pieces = pieces_of(space, old)
        # Where a piece is not exact, the old rules stand in front of the new ones as barriers.
        barriers = [] if all(piece.exact for piece in self.pieces) else space.boxes(old)
        self.offset = len(barriers)
        self.index = RuleIndex(space, [*barriers, *new])
        self.new_rules = without(self.index.rules, below(self.offset))
        copies = sets_by_key(map(_identity, new if barriers else ()))
        # A new rule with the box of an earlier old one cannot fire, which spares most searches.
        twins = (copies.get(_identity(box), 0) << self.offset for box in barriers)
        self.ruled_out = [0, *accumulate(twins, or_)]

    def meeting(self, piece: SplitNode) -> int:
        """The new rules that may take rows of a piece."""
        rules = self.index.meeting(piece.region) >> self.offset
        first = self.index.boxes[self.offset + lowest(rules)]
        return rules if self.index.space.unsettled(first, piece.region) else rules & -rules

    def takers(
        self, piece: SplitNode, wanted: int, budget: Budget
    ) -> Iterator[tuple[int, Iterator[Box]]]:
        """The wanted new rules that may take rows of a piece, each with the boxes that it does."""
        rules = self.new_rules
        if not piece.exact:
            rules = without(rules, self.ruled_out[piece.rule]) | below(piece.rule)
        wanted <<= self.offset
        if wanted & rules:
            view = self.index.view(piece.region, rules)
            for rule, regions in search.where_each_fires(self.index, view, wanted, budget):
                yield rule - self.offset, regions


def _identity(box: Box | None) -> frozenset[tuple[str, int]] | None:
    return None if box is None else frozenset(box.items())


class Reach:
    """Finds the rows that get past a block's earlier rules to a given one."""

    def __init__(self, space: Space, block: Block) -> None:
        self.space, self.block = space, block

    def regions(self, place: Place, box: Box | None, budget: Budget) -> Iterator[Box]:
        """Boxes of rows, in a part of a place's context, on which its rule is tried.

        There is one if any such row exists. Past the first, a row may be in several.
        """
        if box is None or place.exact:
            yield from [] if box is None else [box]
            return
        # The block's tree answers most questions at once. The search is for its tangled parts.
        pieces = self._pieces
        earlier = below(bisect_left(pieces, place.outcome, key=lambda piece: piece.rule))
        later = without(self._piece_index.meeting(box), earlier)
        for piece in each(later & self._exact_pieces):
            yield overlap(box, pieces[piece].region) or {}
        if without(later, self._exact_pieces):
            view = self.index.view(box, below(place.outcome))
            yield from search.unmatched(self.index, view, budget)

    def needless_tests(self, place: Place, budget: Budget) -> list[Test]:
        """Tests that can all go together, because every row that is asked them passes."""
        if place.context is None or place.box is None:
            return []
        axes, box, needless = self.space.axes, place.box, []
        tests = [part for test in place.rule.tests for part in one_sided(test)]
        cells = [axes[test.subject].cells(test) for test in tests]
        for position, test in enumerate(tests):
            name = test.subject
            others = place.context.get(name, axes[name].possible)
            for other, its_cells in enumerate(cells):
                if other != position and tests[other].subject == name:
                    others &= its_cells
            failing = without(others, cells[position])
            rows = self.regions(place, {**box, name: failing} if failing else None, budget)
            if next(rows, None) is None:
                needless.append(test)
                box, cells[position] = {**box, name: others}, axes[name].possible
        return needless

    def shadowing(self, outcome: int, budget: Budget) -> list[int]:
        """For a dead outcome, an earlier one that takes all its rows, or some that share them."""
        view = self.index.view(self.index.boxes[outcome], below(outcome))
        if certain := view.certain():
            return [lowest(certain)]
        takers = search.firings(self.index, view, view.rules, budget)
        return [rule for rule, _ in islice(takers, _MOST_SHADOWING)]

    @cached_property
    def boxes(self) -> list[Box | None]:
        if self.block.n_outcomes > MAX_RULES:
            raise OutOfBudget
        return self.space.boxes(self.block)

    @cached_property
    def index(self) -> RuleIndex:
        return RuleIndex(self.space, self.boxes)

    @cached_property
    def _pieces(self) -> list[SplitNode]:
        return pieces_of(self.space, self.block, self.index)

    @cached_property
    def _piece_index(self) -> RuleIndex:
        return RuleIndex(self.space, [piece.region for piece in self._pieces])

    @cached_property
    def _exact_pieces(self) -> int:
        return set_of([position for position, piece in enumerate(self._pieces) if piece.exact])
