"""Turn a flat list back into a tree, so that a row meets few tests."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Literal

import numpy as np

from rulekit.language.block import Block
from rulekit.language.program import Program
from rulekit.language.rules import Rule
from rulekit.passes.regions.search import MAX_RULES, RuleIndex
from rulekit.passes.regions.space import Box, Space, written_paths
from rulekit.passes.regions.splitting import GROWTH, WORTHWHILE, SplitNode, Splitter

_SAMPLED = 2_000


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
    rules = list(_rules(space, _tree(space, block, by_label=keep == "label")))
    origin = np.array([rule.outcome for rule in rules if rule.outcome is not None], np.int32)
    shape = Block.of(rules, block.yields, block.name)
    return replace(shape, values=block.values[origin], counts=block.counts[origin]), origin


def _tree(space: Space, block: Block, by_label: bool) -> Iterator[SplitNode]:
    """A list that is too long to index is first split by questions from a sample of it."""
    leaves, conditions = zip(*written_paths(block))
    rows = block.counts.sum(axis=1)
    weights = rows / (rows.max() or 1.0) + 1e-9

    def splitter(rules: list[int]) -> Splitter:
        index = RuleIndex(space, [space.box(conditions[r], {}) for r in rules])
        keys = [leaves[r].outcome for r in rules] if by_label else None
        return Splitter(index, keys, weights[rules].tolist())

    pending: list[tuple[Box, list[int], float]] = [({}, list(range(len(leaves))), GROWTH)]
    while pending:
        region, rules, growth = pending.pop()
        if len(rules) <= MAX_RULES:
            nodes = splitter(rules).tree(region, growth)
            yield from (n if n.question else n._replace(rule=rules[n.rule]) for n in nodes)
            continue
        sample = [*rules[: -1 : 1 + len(rules) // _SAMPLED], rules[-1]]
        question, sides = splitter(sample).first_question(region), []
        for name, cells in question.items():
            for side in space.outside(region, name, cells) or {}, region | question:
                tests = ((t for t in conditions[r] if t.subject == name) for r in rules)
                allowed = map(space.axes[name].cells_of_all, tests)
                sides.append((side, [r for r, own in zip(rules, allowed) if own & side[name]]))
        copies = sum(len(kept) - 1 for _, kept in sides) / (len(rules) - 1)
        if sides and copies <= min(WORTHWHILE, growth):
            yield SplitNode(region, True, question)
            pending += [(side, kept, growth / max(copies, 1)) for side, kept in sides]
            continue
        for rule in rules:  # no question pays, so they stay a list
            if (box := space.box(conditions[rule], region)) is not None:
                if not (asked := space.unsettled(box, region)):
                    yield SplitNode(box, False, {}, rule)
                    break
                yield from (SplitNode(region, False, asked), SplitNode(box, False, {}, rule))


def _rules(space: Space, nodes: Iterable[SplitNode]) -> Iterator[Rule]:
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
