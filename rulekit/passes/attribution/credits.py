"""Credit the subjects of one block with its outcomes' differences from the expected one."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from rulekit.language.rules import Op, Test
from rulekit.passes.blocks import LoweredBlock
from rulekit.passes.regions.space import Space

_FEW_LEAVES = 64  # up to here, each leaf of a tree is weighed against every other

Cause = str | tuple[Test, ...]  # a subject, or the tests of a rule that a row fails


class Side(NamedTuple):
    """The rows that pass a rule, or those that fail it."""

    # The subjects that send a row here. Which of several made it fail depends on the row, so those
    # are listed as one cause: the rule's tests.
    causes: Sequence[Cause]
    outcomes: slice
    share: float  # of the rows that get to the rule
    expected: np.ndarray
    before: np.ndarray  # what was expected before the rule
    opposite: np.ndarray  # and on its other side
    present: frozenset[str]  # the subjects that send a row here only by not being missing


def sides_of(block: LoweredBlock, values: np.ndarray, weights: np.ndarray, best: int) -> list[Side]:
    """Both sides of each branch. Each comes after those that hold it.

    With `best`, 1 or -1, a row is expected to get the highest or lowest outcome that it still can.
    """
    sides = []
    # For the rows that follow a link: their weight, their expected values, and their leaves' end.
    reaching = {~leaf: (weights[leaf], values[leaf], leaf + 1) for leaf in range(len(values))}
    for branch, tests in reversed(list(enumerate(block.conditions))):
        (failed, no, end), (passed, yes, middle) = map(reaching.pop, block.links[branch].tolist())
        start = block.first_leaves[branch, 1]
        weight = passed + failed
        if not best:
            before = yes + (no - yes) * (failed / weight)
        elif any(test.op is Op.MISSING for test in tests):  # what takes a gap is not the best
            before = no
        elif all(test.op is Op.PRESENT for test in tests):
            before = yes
        else:
            before = best * np.maximum(best * yes, best * no)
        subjects = list(dict.fromkeys(test.subject for test in tests))
        failing: Sequence[Cause] = subjects if len(subjects) == 1 else [tests]
        by_absence, by_presence = _asking(tests, Op.MISSING), _asking(tests, Op.PRESENT)
        sides += [
            Side(failing, slice(middle, end), failed / weight, no, before, yes, by_absence),
            Side(subjects, slice(start, middle), passed / weight, yes, before, no, by_presence),
        ]
        reaching[branch] = weight, before, end
    return sides[::-1]


def shapley_credits(
    block: LoweredBlock, sides: Sequence[Side], values: np.ndarray
) -> dict[Cause, np.ndarray]:
    is_small = 0 < len(block.tests) == len(block.links) < _FEW_LEAVES
    return _by_pairs(block, sides, values) if is_small else _by_paths(sides, values)


def _by_paths(sides: Sequence[Side], values: np.ndarray) -> dict[Cause, np.ndarray]:
    """For each cause and outcome: its part, over all the orders in which causes could become known.

    While a cause is unknown, a row leaves its path there as often as the counted rows did. The
    chance of staying is a product with a factor for each cause, and the Shapley values of such a
    product are integrals of polynomials.
    """
    causes = {cause: n for n, cause in enumerate(dict.fromkeys(c for s in sides for c in s.causes))}
    # Row 0 is the root, and the sides follow.
    factors, parents = np.ones((len(sides) + 1, len(causes))), [0]
    innermost = np.zeros(len(values), int)
    for n, side in enumerate(sides, 1):
        parents.append(innermost[side.outcomes.start])
        innermost[side.outcomes], factors[n] = n, factors[parents[n]]
        for cause in side.causes:
            factors[n, causes[cause]] *= side.share ** (1 / len(side.causes))
    staying = np.zeros(factors.shape)
    for point, weight in zip(*_quadrature(np.count_nonzero(factors < 1, axis=1).max() // 2 + 1)):
        mixed = point + (1 - point) * factors
        staying += weight * mixed.prod(axis=1, keepdims=True) / mixed
    staying *= 1 - factors
    opposites = np.array([values[0], *(side.opposite for side in sides)])
    found = (staying[parents] - staying)[:, :, None] * opposites[:, None]
    for n, parent in enumerate(parents):
        found[n] += found[parent]
    found = found[innermost] + staying[innermost, :, None] * values[:, None]
    return dict(zip(causes, found.transpose(1, 0, 2)))


def _by_pairs(
    block: LoweredBlock, sides: Sequence[Side], values: np.ndarray
) -> dict[Cause, np.ndarray]:
    """Shapley values in which what a leaf says of a subject settles its tests off the path too.

    Each rule has one test. For each pair of leaves and each subject, `known` is the chance that a
    row of the first passes the second's tests, and `unknown` is that of any row.
    """
    space = Space(block.program, [block.source])
    places = {name: n for n, name in enumerate(space.axes)}
    regions = []
    for test in block.source.tests.objects():
        name, cells = test.subject, space.axes[test.subject].cells(test)
        regions += [(name, cells), (name, ~cells)]
    allowed = {name: [cells] * len(values) for name, cells in space.possible.items()}
    for side, (name, cells) in zip(sides, regions):
        allowed[name][side.outcomes] = [own & cells for own in allowed[name][side.outcomes]]
    known = np.ones((len(places), len(values), len(values)))
    unknown = np.ones((len(places), len(values), 1))
    for side, (name, cells) in zip(sides, regions):
        chances = [
            (side.share if own & ~cells else 1) if own & cells else 0 for own in allowed[name]
        ]
        known[places[name], side.outcomes] *= chances
        unknown[places[name], side.outcomes] *= side.share
    change, total = known - unknown, np.zeros(known.shape)
    for point, weight in zip(*_quadrature(np.count_nonzero(unknown < 1, axis=0).max() // 2 + 1)):
        mixed = unknown + point * change
        total += weight * mixed.prod(axis=0) / mixed
    return dict(zip(places, (total * change).transpose(0, 2, 1) @ values))


@cache
def _quadrature(n_points: int) -> tuple[np.ndarray, np.ndarray]:
    """Points and weights that integrate a polynomial of a degree below twice as many, on [0, 1]."""
    points, weights = np.polynomial.legendre.leggauss(n_points)
    return (points + 1) / 2, weights / 2


def _asking(tests: Sequence[Test], op: Op) -> frozenset[str]:
    """The subjects of which the tests ask only this."""
    return frozenset(t.subject for t in tests) - {t.subject for t in tests if t.op is not op}
