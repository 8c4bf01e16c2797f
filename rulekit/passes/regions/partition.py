"""A block as the pieces into which it cuts the rows, and a second list laid over those."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from operator import or_

from rulekit.language.block import Block
from rulekit.passes.regions.bits import below, lowest, sets_by_key, without
from rulekit.passes.regions.index import RuleIndex
from rulekit.passes.regions.search import Budget, where_each_fires
from rulekit.passes.regions.space import Box, Space
from rulekit.passes.regions.splitting import Node, Splitter


def own_tree(space: Space, block: Block) -> list[Node] | None:
    """The block's own tree without its dead branches, if each rule asks about one subject."""
    nodes, outcome = [], 0
    for rule, context, box, exact in space.places(block):
        if context is not None and box is not None:
            if not exact:
                return None
            names = {test.subject for test in rule.tests}
            if asked := {name: box[name] for name in names if box.get(name) != context.get(name)}:
                nodes.append(Node(context, True, asked))
            if rule.outcome is not None:
                nodes.append(Node(box, True, {}, outcome))
        outcome += rule.outcome is not None
    return nodes


def pieces_of(space: Space, block: Block, index: RuleIndex | None = None) -> list[Node]:
    """Leaves, in the order of their outcomes, whose regions hold the rows of those outcomes.

    A region that is not exact holds rows of earlier outcomes too.
    """
    nodes: Iterable[Node] | None = own_tree(space, block)
    nodes = nodes or Splitter(index or RuleIndex(space, space.boxes(block))).tree()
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

    def meeting(self, piece: Node) -> int:
        """The new rules that may take rows of a piece."""
        rules = self.index.meeting(piece.region) >> self.offset
        first = self.index.boxes[self.offset + lowest(rules)]
        return rules if self.index.space.unsettled(first, piece.region) else rules & -rules

    def takers(
        self, piece: Node, wanted: int, budget: Budget
    ) -> Iterator[tuple[int, Iterator[Box]]]:
        """The wanted new rules that may take rows of a piece, each with the boxes that it does."""
        rules = self.new_rules
        if not piece.exact:
            rules = without(rules, self.ruled_out[piece.rule]) | below(piece.rule)
        wanted <<= self.offset
        if wanted & rules:
            view = self.index.view(piece.region, rules)
            for rule, regions in where_each_fires(self.index, view, wanted, budget):
                yield rule - self.offset, regions


def _identity(box: Box | None) -> frozenset[tuple[str, int]] | None:
    return None if box is None else frozenset(box.items())
