"""Carry counts from a block over to a shorter one, exactly where that can be done."""

from collections.abc import Sequence

import numpy as np

from rulekit.language.block import Block
from rulekit.passes.regions.bits import each, sets_by_key
from rulekit.passes.regions.partition import Overlay
from rulekit.passes.regions.search import Budget, OutOfBudget
from rulekit.passes.regions.space import Space
from rulekit.passes.shortening.entries import Entry


def takers_of(
    space: Space, old: Block, answers: Sequence[int], new: Sequence[Entry], budget: Budget
) -> list[set[int]]:
    """For each old outcome with counts, the new rules that get its rows.

    Where the budget runs out, that is every new rule which might.
    """
    overlay = Overlay(space, old, [entry.box for entry in new])
    alike = sets_by_key(entry.answer for entry in new)
    takers: list[set[int]] = [set() for _ in answers]
    counted = old.counts.sum(axis=1).tolist()
    for piece in overlay.pieces:
        if not counted[piece.rule]:
            continue
        possible = overlay.meeting(piece) & alike.get(answers[piece.rule], 0)
        found = list(each(possible))
        if len(found) > 1 or not piece.exact:
            try:
                searches = overlay.takers(piece, possible, budget.share(8))
                found = [rule for rule, boxes in searches if next(boxes, None) is not None]
            except OutOfBudget:
                pass
        takers[piece.rule].update(found)
    return takers


def shared_out(old: Block, takers: Sequence[set[int]], n_new: int) -> tuple[np.ndarray, set[int]]:
    """The new counts, and which are estimates. Rules that split an old one get equal parts."""
    counts = np.zeros((n_new, old.counts.shape[1]))
    was_approximate = np.isin(np.flatnonzero(old.is_leaf), list(old.approximate)).tolist()
    approximate: set[int] = set()
    for rules, inexact in zip(takers, was_approximate):
        if len(rules) > 1 or inexact:
            approximate |= rules
    pairs = [(source, rule, len(rules)) for source, rules in enumerate(takers) for rule in rules]
    sources, targets, parts = np.array(pairs, np.int64).reshape(-1, 3).T
    np.add.at(counts, targets, old.counts[sources] / parts[:, None])
    for rule in approximate:
        counts[rule] = [
            float(f"{count:.4g}") if count < 1000 else round(count) for count in counts[rule]
        ]
    return counts, approximate
