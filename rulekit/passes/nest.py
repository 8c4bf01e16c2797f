"""Turn a flat list back into a tree, so that a row meets few tests."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace
from typing import Literal

import numpy as np

from rulekit.language.block import Block
from rulekit.language.program import Program
from rulekit.language.rules import Rule
from rulekit.passes.regions.index import RuleIndex
from rulekit.passes.regions.space import Space
from rulekit.passes.regions.splitting import Node, Splitter


def nest(
    program: Program, block: Block, keep: Literal["rule", "label"] = "rule"
) -> tuple[Block, np.ndarray]:
    """An equivalent nested block, and for each of its outcomes the index of an original one.

    With `keep="rule"` that is the outcome which fires on the same rows. With `keep="label"` it is
    one with the same value, and the tree may be smaller. Outcomes keep their counts, but not their
    names or comments. Where splitting does not pay, or would copy the rules more than `GROWTH`
    times over, a run of rules stays flat. A block that is a tree already is returned as it is.
    """
    if len(block.depth) <= 2 or (not block.is_flat and np.diff(block.first_test).max() <= 1):
        return block, np.arange(block.n_outcomes, dtype=np.int32)
    space = Space(program, [block])
    keys: list[Hashable] | None = None
    if keep == "label":
        keys = [rule.outcome for rule in block.rules if rule.outcome is not None]
    rows = block.counts.sum(axis=1)
    weights = (rows / (rows.max() or 1.0) + 1e-9).tolist()
    splitter = Splitter(RuleIndex(space, space.boxes(block)), keys, weights)
    rules = list(_rules(space, splitter.tree()))
    origin = np.array([rule.outcome for rule in rules if rule.outcome is not None], np.int32)
    shape = Block.of(rules, block.yields, block.name)
    return replace(shape, values=block.values[origin], counts=block.counts[origin]), origin


def _rules(space: Space, nodes: Iterable[Node]) -> Iterator[Rule]:
    """The tree as rules whose outcomes are the leaves' rules. The no side stays at one depth."""
    depth, asking = 0, None
    for node in nodes:
        tests = space.tests(asking.question, asking.region) if asking else ()
        if node.question and asking:
            yield Rule(tests, None, (), depth)
            depth += 1
        elif not node.question:
            yield Rule(tests, node.rule, (), depth)
            depth -= not asking
        asking = node if node.question else None
