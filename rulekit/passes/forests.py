"""Convert the arrays of many trees to blocks. Learners and importers both end here."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from rulekit.language.block import Block, TestArrays
from rulekit.language.rules import Yields


def blocks_of(
    yields: Yields,
    depth: np.ndarray,
    n_tests: np.ndarray,
    tests: TestArrays,
    values: np.ndarray,
    counts: np.ndarray,
    starts: np.ndarray,
) -> list[Block]:
    """A block for each tree, from the rules of all the trees in the order of the text.

    `depth` and `n_tests` have an entry for each rule, and `values` and `counts` a row for each
    leaf. `starts` holds the first rule of each tree, and then the number of rules.
    """
    first_test = np.append(0, np.cumsum(n_tests)).astype(np.int32)
    is_leaf = np.append(depth[1:] <= depth[:-1], True)
    first_leaf = np.append(0, np.cumsum(is_leaf))[starts].tolist()
    blocks = []
    for (start, stop), leaves in zip(pairwise(starts.tolist()), pairwise(first_leaf)):
        firsts, own = first_test[start : stop + 1], slice(*leaves)
        own_tests = _with_own_operands(tests[np.arange(firsts[0], firsts[-1])])
        rules = depth[start:stop], firsts - firsts[0], own_tests
        blocks.append(Block(yields, *rules, values[own], counts[own]))
    return blocks


def _with_own_operands(tests: TestArrays) -> TestArrays:
    """Drop unused operands, so that a block does not carry the sets of every other block."""
    if not tests.operands:
        return tests
    used = np.unique(tests.operand[tests.operand >= 0])
    place = np.where(tests.operand < 0, -1, used.searchsorted(tests.operand)).astype(np.int32)
    return replace(tests, operands=tuple(tests.operands[n] for n in used.tolist()), operand=place)
