"""A block as the `if` and `return` statements of an imperative language, in no one's syntax.

Every path through an `if` returns, so there is never an `else`: what follows it is the other side.
"""

from collections.abc import Iterator
from typing import NamedTuple

from rulekit.language.block import Block
from rulekit.language.program import Program
from rulekit.language.rules import Test
from rulekit.passes.blocks import OPPOSITE, Leaf, LoweredBlock, negated

# A block nested deeper than this has branches turned round, to nest log2 of its outcomes at most.
SHALLOW = 8


class If(NamedTuple):
    """Enter the deeper statements that follow if every test holds or, if negated, if one fails.

    Defaults are worked in: `or_missing` alone says whether a test holds on a missing value.
    """

    depth: int
    tests: tuple[Test, ...]
    negated: bool = False


class Return(NamedTuple):
    depth: int
    outcome: int  # an index into the block's outcomes


def branches(program: Program, block: Block, keep_list: bool = False) -> Iterator[If | Return]:
    return statements(LoweredBlock(program, block), keep_list)


def statements(block: LoweredBlock, keep_list: bool = False) -> Iterator[If | Return]:
    """A long list becomes a tree with the same outcomes, unless `keep_list`."""
    block = block.nested() if block.is_long_list and not keep_list else block
    is_deep = block.source.depth.max() > SHALLOW
    pending = [(block.tree(), 0)]
    while pending:
        node, depth = pending.pop()
        if isinstance(node, Leaf):
            yield Return(depth, node.outcome)
        elif is_deep and node.yes.nesting > node.no.nesting:
            yield _unless(depth, node.tests)
            pending += [(node.yes, depth), (node.no, depth + 1)]
        else:
            yield If(depth, node.tests)
            pending += [(node.no, depth), (node.yes, depth + 1)]


def _unless(depth: int, tests: tuple[Test, ...]) -> If:
    test = tests[0]
    if len(tests) > 1 or test.op not in OPPOSITE:
        return If(depth, tests, negated=True)
    return If(depth, (negated(test),))
