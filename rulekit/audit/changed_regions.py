"""The boxes in which two blocks give different answers."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice, product

from rulekit.audit.messages import CUT_SHORT, OUT_OF_STEPS, TOO_LONG
from rulekit.language.block import Block
from rulekit.passes.regions.bits import sets_by_key
from rulekit.passes.regions.partition import Overlay
from rulekit.passes.regions.search import MAX_RULES, Budget, OutOfBudget
from rulekit.passes.regions.space import Box, Space

# The search stops at this many boxes in all, and lists at most so many for one pair of rules.
_MOST_REGIONS, _MOST_FOR_A_PAIR = 1_000, 200
SHARES = 16  # one question may take this part of the steps that are left

# For each outcome of a block: its label or number, and its probabilities.
Answers = Sequence[tuple[Hashable, Hashable]]


@dataclass
class ChangedRegions:
    """Disjoint boxes, by the old outcome and the new."""

    space: Space
    boxes: dict[tuple[int, int], list[Box]] = field(default_factory=dict)
    limit: str | None = None  # why there may be more
    relabels: bool = False  # whether any label changes in them
    has_all_labels: bool = False  # whether every change of label is among them

    def conditions(self, outcomes: tuple[int, int]) -> Iterator[Box]:
        """The rows of a pair of outcomes in fewer boxes, each of which one condition can say."""
        for box in _joined(self.space, self.boxes[outcomes]):
            parts = (self.space.axes[name].writable_parts(cells) for name, cells in box.items())
            yield from (dict(zip(box, cells)) for cells in product(*parts))


def changed_regions(
    space: Space, old: Block, new: Block, was: Answers, now: Answers, budget: Budget
) -> ChangedRegions:
    if max(old.n_outcomes, new.n_outcomes) > MAX_RULES:
        return ChangedRegions(space, limit=TOO_LONG)
    # A tree's leaves are disjoint once their paths are folded, which leaves nothing to search.
    leaves = space.leaves(new)
    is_tree = not new.is_flat and all(leaf.exact for leaf in leaves)
    overlay = Overlay(space, old, [leaf.box for leaf in leaves] if is_tree else space.boxes(new))
    found, room = ChangedRegions(space), _MOST_REGIONS
    labelled, agreeing = sets_by_key(label for label, _ in now), sets_by_key(now)
    # Changes of label come first, so that changes of probability cannot crowd them out.
    for by_label in (True, False) if any(shares for _, shares in was) else (True,):
        for piece in overlay.pieces:
            answer = was[piece.rule]
            alike, others = labelled.get(answer[0], 0), overlay.meeting(piece)
            others &= ~alike if by_label else alike & ~agreeing.get(answer, 0)
            try:
                for outcome, boxes in overlay.takers(piece, others, budget.share(SHARES)):
                    for box in islice(boxes, min(room, _MOST_FOR_A_PAIR)):
                        found.boxes.setdefault((piece.rule, outcome), []).append(box)
                        found.relabels |= by_label
                        room -= 1
                    if next(boxes, None) is not None:
                        found.limit = found.limit or CUT_SHORT
                        if not room:
                            return found
            except OutOfBudget:
                found.limit = OUT_OF_STEPS
        found.has_all_labels |= not found.limit
    return found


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
            boxes = list(map(space.tidy, by_rest.values()))
    return boxes
