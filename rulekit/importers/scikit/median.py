"""AdaBoost for regression, which answers with the weighted median of its members.

The language cannot sort. The median is the lowest answer that has half of the weight at or below
it, and that weight is a sum.
"""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from rulekit.errors import UnsupportedError
from rulekit.importers.draft import Part, Verdict
from rulekit.importers.features import Matrix
from rulekit.importers.scikit.ensembles import is_plain_tree, members
from rulekit.language.block import Block
from rulekit.language.expressions import Call, Chain, Expression, Name, Number, sum_of
from rulekit.language.rules import Op, Rule, Test, Yields

MAX_OTHER_MEMBERS = 200  # members that are not trees are each compared with all the others


def adaboost(part: Part, fitted: Any, matrix: Matrix) -> Verdict:
    estimators = fitted.estimators_
    are_trees = all(is_plain_tree(member, 0) for member in estimators)
    if not are_trees and len(estimators) > MAX_OTHER_MEMBERS:
        raise UnsupportedError(
            f"cannot import AdaBoostRegressor with more than {MAX_OTHER_MEMBERS} members that are "
            "not trees: their median grows with the square of their number"
        )
    verdicts = enumerate(members(part, estimators, matrix), 1)
    answers = [part.named(f"member_{number}", verdict.scores) for number, verdict in verdicts]
    weights = fitted.estimator_weights_[: len(answers)].tolist()
    if not are_trees:
        return Verdict(_by_comparing(part, answers, weights))
    leaves = [m.tree_.value[m.tree_.children_left < 0, 0, 0] for m in estimators]
    return Verdict(_by_halving(part, answers, weights, np.unique(np.concatenate(leaves))))


def _by_halving(
    part: Part, answers: Sequence[Name], weights: Sequence[float], values: np.ndarray
) -> Name:
    """Trees have few possible answers, so search the sorted list of them for the median's rank."""
    why = "The median is found by halving the sorted list of the leaves."
    rank = part.let("rank_0", Number(0.0), why)
    for turn, bit in enumerate(reversed(range((len(values) - 1).bit_length())), 1):
        step = 1 << bit
        ranks = np.arange(0, len(values), 2 * step)
        guesses = values[np.minimum(ranks + step, len(values)) - 1]
        guess = part.add(f"guess_{turn}", _by_rank(rank, ranks, guesses))
        weight = part.let(f"weight_{turn}", _weight_up_to(guess, answers, weights))
        too_low = Rule((Test(weight.name, Op.LT, sum(weights) / 2),), float(step))
        jump = part.add(f"jump_{turn}", Block.of([too_low, Rule((), 0.0)], Yields.NUMBER))
        rank = part.let(f"rank_{turn}", sum_of([rank, jump]))
    return part.add("median", _by_rank(rank, np.arange(len(values)), values))


def _by_rank(rank: Name, ranks: np.ndarray, values: np.ndarray) -> Block:
    """A balanced tree from each of the ranks to its value."""
    rules = []
    pending = [(0, len(ranks), 0)]
    while pending:
        start, stop, depth = pending.pop()
        if stop - start == 1:
            rules.append(Rule((), float(values[start]), depth=depth))
            continue
        middle = (start + stop) // 2
        outcome = float(values[start]) if middle - start == 1 else None
        rules.append(Rule((Test(rank.name, Op.LT, float(ranks[middle])),), outcome, depth=depth))
        pending.append((middle, stop, depth))
        if outcome is None:
            pending.append((start, middle, depth + 1))
    return Block.of(rules, Yields.NUMBER)


def _by_comparing(part: Part, answers: Sequence[Name], weights: Sequence[float]) -> Expression:
    lowest: list[Expression] = []
    for number, answer in enumerate(answers, 1):
        weight = part.let(f"weight_{number}", _weight_up_to(answer, answers, weights))
        lowest.append(_if_at_least(weight, Number(sum(weights) / 2), answer, sys.float_info.max))
    while len(lowest) > 1:
        lowest = [*lowest[2:], Call("min", tuple(lowest[:2]))]
    # The last term makes the median missing if an answer is.
    return Chain("+", (lowest[0], Chain("*", (Number(0.0), sum_of(list(answers))))))


def _weight_up_to(limit: Name, answers: Sequence[Name], weights: Sequence[float]) -> Expression:
    pairs = zip(answers, weights)
    return sum_of([_if_at_least(limit, answer, Number(weight), 0.0) for answer, weight in pairs])


def _if_at_least(a: Expression, b: Expression, then: Expression, otherwise: float) -> Expression:
    """The root of a negative difference is missing, which arithmetic can act on."""
    zero_or_gap = Chain("*", (Number(0.0), Call("sqrt", (Chain("-", (a, b)),))))
    return Call("coalesce", (Chain("+", (then, zero_or_gap)), Number(otherwise)))
