"""A block as nested cases, for the `if` statements of a language and the nodes of PMML.

Every path through a case ends in an outcome, so there is no `else`: the next case follows.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from rulekit.language.rules import Test
from rulekit.passes.blocks import OPPOSITE, Branch, Leaf, LoweredBlock, negated

# A block nested deeper than this has branches turned round, to nest log2 of its outcomes at most.
SHALLOW = 8
# The time of a test with and without a jump, where a jump that is mispredicted takes 1.
_JUMP, _SELECT = 0.03, 0.07


class Case(NamedTuple):
    """The body is entered if every test holds or, if negated, if one fails."""

    tests: tuple[Test, ...]
    body: "Cases"
    negated: bool = False


class Cases(NamedTuple):
    cases: list[Case]
    otherwise: int  # the outcome if none is entered
    n_selected: int = 0  # so many of the last cases are tested all at once, without a jump


def cases_of(block: LoweredBlock, keep_list: bool = False) -> Cases:
    """A long list becomes a tree with the same outcomes, unless `keep_list`."""
    block = block.nested() if block.is_long_list and not keep_list else block
    return _cases(block.tree(), block.source.depth.max() > SHALLOW)


def _cases(node: Branch | Leaf, is_deep: bool) -> Cases:
    cases = []
    while isinstance(node, Branch):
        tests, yes, no, _ = node
        if not is_deep or yes.nesting <= no.nesting:
            case, node = Case(tests, _cases(yes, is_deep)), no
        elif len(tests) == 1 and tests[0].op in OPPOSITE:
            case, node = Case((negated(tests[0]),), _cases(no, is_deep)), yes
        else:
            case, node = Case(tests, _cases(no, is_deep), negated=True), yes
        cases.append(case)
    return Cases(cases, node.outcome)


def with_selects(cases: Cases, counts: Sequence[float]) -> Cases:
    """Mark the subtrees in which making every test is quicker than mispredicting some jumps."""

    def marked(own: Cases) -> tuple[Cases, float, float, float]:
        """Also the rows that come here, the time that they take, and the number of tests."""
        found, n_selected, rows, time, size = [], 0, counts[own.otherwise], 0.0, 0.0
        for tests, body, is_negated in reversed(own.cases):
            body, entering, time_inside, size_inside = marked(body)
            found.append(Case(tests, body, is_negated))
            size += size_inside + (1 if len(tests) == 1 and tests[0].op.is_cut else math.inf)
            time += time_inside + min(rows, entering) + _JUMP * (rows + entering)
            rows += entering
            if _SELECT * size * rows < time:
                n_selected, time = len(found), _SELECT * size * rows
        return Cases(found[::-1], own.otherwise, n_selected), rows, time, size

    return marked(cases)[0]
