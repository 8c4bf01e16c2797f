"""The regions in which two blocks give different answers."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import islice, product
from operator import or_

from rulekit.audit.wording import OUT_OF_STEPS, TOO_LONG
from rulekit.language.block import Block
from rulekit.passes.regions.bits import sets_by_key, without
from rulekit.passes.regions.index import MAX_RULES
from rulekit.passes.regions.partition import Overlay
from rulekit.passes.regions.search import Budget, OutOfBudget
from rulekit.passes.regions.space import Box, Space

# The search stops at this many boxes in all, and lists at most so many for one pair of rules.
_MOST_REGIONS = 1_000
_MOST_FOR_A_PAIR = 200
_SHARES = 16


@dataclass
class ChangedRegions:
    """Disjoint boxes, by the old outcome and the new."""

    boxes: dict[tuple[int, int], list[Box]] = field(default_factory=dict)
    limit: str | None = None  # why there may be more


def changed_regions(
    space: Space,
    blocks: tuple[Block, Block],
    answers: tuple[Sequence[Hashable], Sequence[Hashable]],
    budget: Budget,
) -> ChangedRegions:
    (old, new), (old_answers, new_answers) = blocks, answers
    if max(old.n_outcomes, new.n_outcomes) > MAX_RULES:
        return ChangedRegions(limit=TOO_LONG)
    # A tree's leaves are disjoint once their paths are folded, which leaves nothing to search.
    leaves = space.leaves(new)
    is_tree = not new.is_flat and all(leaf.exact for leaf in leaves)
    overlay = Overlay(space, old, [leaf.box for leaf in leaves] if is_tree else space.boxes(new))
    found, room = ChangedRegions(), _MOST_REGIONS
    agreeing = sets_by_key(new_answers)
    for piece in overlay.pieces:
        others = without(overlay.meeting(piece), agreeing.get(old_answers[piece.rule], 0))
        try:
            for outcome, boxes in overlay.takers(piece, others, budget.share(_SHARES)):
                for box in islice(boxes, min(room, _MOST_FOR_A_PAIR)):
                    found.boxes.setdefault((piece.rule, outcome), []).append(box)
                    room -= 1
                if next(boxes, None) is not None:
                    found.limit = found.limit or "the list is cut short"
                    if not room:
                        return found
        except OutOfBudget:
            found.limit = OUT_OF_STEPS
    return found


def as_conditions(space: Space, boxes: list[Box]) -> Iterator[Box]:
    """The same rows in fewer boxes, each of which one condition can say."""
    for box in _joined(space, boxes):
        parts = (space.axes[name].writable_parts(cells) for name, cells in box.items())
        for cells in product(*parts):
            yield dict(zip(box, cells))


def hull(space: Space, boxes: list[Box]) -> Box:
    """A box around these, which one condition can say."""
    around = {}
    for name in boxes[0]:
        cells = reduce(or_, (box.get(name, space.possible[name]) for box in boxes))
        if cells != space.possible[name] and space.axes[name].written(cells) == cells:
            around[name] = cells
    return around


def _joined(space: Space, boxes: list[Box]) -> list[Box]:
    """Join boxes that differ in one subject, for as long as any do."""
    before = len(boxes) + 1
    while 1 < len(boxes) < before:
        before = len(boxes)
        for name in dict.fromkeys(name for box in boxes for name in box):
            everything = space.possible[name]
            by_rest: dict[frozenset[tuple[str, int]], Box] = {}
            for box in boxes:
                rest = frozenset(item for item in box.items() if item[0] != name)
                cells = box.get(name, everything) | by_rest.get(rest, {}).get(name, 0)
                by_rest[rest] = {**box, name: cells}
            boxes = [_without_whole(box, name, everything) for box in by_rest.values()]
    return boxes


def _without_whole(box: Box, name: str, everything: int) -> Box:
    return {n: cells for n, cells in box.items() if (n, cells) != (name, everything)}
