"""Which outcomes of a block can fire, and which of its tests matter."""

from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property
from itertools import islice

from rulekit.language.block import Block
from rulekit.language.rules import Test
from rulekit.passes.regions.axes import one_sided
from rulekit.passes.regions.bits import below, each, lowest, set_of, without
from rulekit.passes.regions.index import MAX_RULES, RuleIndex
from rulekit.passes.regions.partition import pieces_of
from rulekit.passes.regions.search import Budget, OutOfBudget, firings, unmatched
from rulekit.passes.regions.space import Box, Place, Space, overlap
from rulekit.passes.regions.splitting import Node

_MOST_HIDERS = 20


class Reach:
    """Each question is about a place of the block, and the first outcome at or after it."""

    def __init__(self, space: Space, block: Block) -> None:
        self.space, self.block = space, block

    def regions(self, place: Place, box: Box | None, outcome: int, budget: Budget) -> Iterator[Box]:
        """Boxes of rows, in a part of a place's context, on which its rule is tried.

        There is one if any such row exists. Past the first, a row may be in several.
        """
        if box is None or place.exact:
            yield from [] if box is None else [box]
            return
        # The block's tree answers most questions at once. The search is for its tangled parts.
        pieces = self._pieces
        earlier = below(bisect_left(pieces, outcome, key=lambda piece: piece.rule))
        later = without(self._piece_index.meeting(box), earlier)
        for piece in each(later & self._exact_pieces):
            yield overlap(box, pieces[piece].region) or {}
        if without(later, self._exact_pieces):
            yield from unmatched(self.index, self.index.view(box, below(outcome)), budget)

    def needless_tests(self, place: Place, outcome: int, budget: Budget) -> list[Test]:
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
            rows = self.regions(place, {**box, name: failing} if failing else None, outcome, budget)
            if next(rows, None) is None:
                needless.append(test)
                box, cells[position] = {**box, name: others}, axes[name].possible
        return needless

    def hiders(self, outcome: int, budget: Budget) -> list[int]:
        """For a dead outcome, an earlier one that takes all its rows, or some that share them."""
        view = self.index.view(self.index.boxes[outcome], below(outcome))
        if certain := view.certain():
            return [lowest(certain)]
        takers = firings(self.index, view, view.rules, budget)
        return [rule for rule, _ in islice(takers, _MOST_HIDERS)]

    @cached_property
    def boxes(self) -> list[Box | None]:
        if self.block.n_outcomes > MAX_RULES:
            raise OutOfBudget
        return self.space.boxes(self.block)

    @cached_property
    def index(self) -> RuleIndex:
        return RuleIndex(self.space, self.boxes)

    @cached_property
    def _pieces(self) -> list[Node]:
        return pieces_of(self.space, self.block, self.index)

    @cached_property
    def _piece_index(self) -> RuleIndex:
        return RuleIndex(self.space, [piece.region for piece in self._pieces])

    @cached_property
    def _exact_pieces(self) -> int:
        return set_of([position for position, piece in enumerate(self._pieces) if piece.exact])
