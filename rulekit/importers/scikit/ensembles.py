"""Ensembles of any members: AdaBoost, bagging, voting and stacking."""

import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from rulekit.errors import UnsupportedError
from rulekit.importers.draft import LOWEST, DraftPart, ModelOutput, with_softmax
from rulekit.importers.features import Features, Numeric
from rulekit.importers.registry import ESTIMATORS, class_name, estimate
from rulekit.importers.scikit.trees import add_all, averaged, tree_inputs
from rulekit.language.block import Block
from rulekit.language.expressions import Call, Chain, Expression, Name, Number, Pick, sum_of
from rulekit.language.rules import Op, Rule, Test, Yields
from rulekit.passes.combining import divided, scaled, weighted_sum

MAX_OTHER_MEMBERS = 200  # members that are not trees are each compared with all the others


def adaboost(part: DraftPart, fitted: Any, matrix: Features) -> ModelOutput:
    if getattr(fitted, "algorithm", None) == "SAMME.R":
        raise UnsupportedError('cannot import AdaBoost with algorithm="SAMME.R"; use "SAMME"')
    weights, n_classes = fitted.estimator_weights_, len(part.slots)
    votes = [output.vote for output in _members(part, fitted.estimators_, matrix)]
    shares = part.let("votes", divided(weighted_sum(votes, weights), weights.sum()))
    if n_classes == 1:
        return ModelOutput(shares, shares)
    # The library also takes 1 / (classes - 1) of each weight from every other class.
    stretch, offset = n_classes / (n_classes - 1), Number(1 / (n_classes - 1))
    decision = [Chain("-", (scaled(stretch, Pick(shares, slot)), offset)) for slot in part.slots]
    if n_classes == 2:
        decision = [Chain("-", (decision[1], decision[0]))]
    scores: Expression = shares
    if n_classes < part.draft.output.n_classes:
        scores = Chain("+", (shares, part.constants(np.zeros(n_classes), LOWEST)))
    return with_softmax(ModelOutput(scores, None, tuple(decision)), stretch / (n_classes - 1))


def bagging(part: DraftPart, fitted: Any, matrix: Features) -> ModelOutput:
    outputs = _members(part, fitted.estimators_, matrix, fitted.estimators_features_)
    mean = _mean(part, outputs, None, soft=hasattr(fitted.estimators_[0], "predict_proba"))
    columns = zip(*(output.decision for output in outputs))
    whole = len({len(output.decision) for output in outputs}) == 1
    decision = [divided(weighted_sum(column), len(outputs)) for column in columns]
    return mean._replace(decision=tuple(decision) if whole else ())


def voting(part: DraftPart, fitted: Any, matrix: Features) -> ModelOutput:
    kept = [index for index, (_, given) in enumerate(fitted.estimators) if given != "drop"]
    weights = None if fitted.weights is None else [float(fitted.weights[index]) for index in kept]
    soft = getattr(fitted, "voting", None) == "soft"
    return _mean(part, list(_by_name(part, fitted, matrix).values()), weights, soft)


def stacking(part: DraftPart, fitted: Any, matrix: Features) -> ModelOutput:
    found = []
    outputs = _by_name(part, fitted, matrix).items()
    for (name, output), method in zip(outputs, fitted.stack_method_, strict=True):
        columns = _stacked(part, name, output, method)
        count = len(columns)
        tags = map(part.label, range(count)) if count == len(part.slots) else range(1, count + 1)
        labels = [name] if count == 1 else [f"{name}_for_{tag}" for tag in tags]
        found += [Numeric(part.named(*pair).name) for pair in zip(labels, columns)]
    top = Features(tuple(found))
    if fitted.passthrough:
        top = Features(top.features + matrix.features).stored(matrix.sparse)
    return estimate(part, fitted.final_estimator_, top)


def _members(
    part: DraftPart,
    estimators: Sequence[Any],
    matrix: Features,
    columns: Sequence[np.ndarray] | None = None,
) -> list[ModelOutput]:
    """Convert numbered members. `columns` picks each one's features, as bagging does."""
    if all(_is_plain_tree(member, len(part.slots)) for member in estimators):
        given = np.unique(np.concatenate(columns)) if columns else None
        features = tree_inputs(part.draft, estimators[0], matrix, given)
        blocks = add_all(part, estimators, features, columns)
        return [ModelOutput(block, block) for block in blocks]
    outputs = []
    for index, member in enumerate(estimators):
        own = part.member(f"member_{index + 1}")
        if part.slots and len(member.classes_) < len(part.slots):
            own = own.among(member.classes_)
        outputs.append(estimate(own, member, matrix.take(columns[index]) if columns else matrix))
    return outputs


def _is_plain_tree(fitted: object, n_classes: int) -> bool:
    """Whether a member is a single tree. Those are converted in one batch, which is faster."""
    return (
        ESTIMATORS.get(class_name(fitted)) == "scikit.trees.tree"
        and getattr(fitted, "is_categorical_", None) is None
        and len(getattr(fitted, "classes_", ())) == n_classes
    )


def _by_name(part: DraftPart, fitted: Any, matrix: Features) -> dict[str, ModelOutput]:
    names = [name for name, given in fitted.estimators if given != "drop"]
    pairs = zip(names, fitted.estimators_, strict=True)
    return {name: estimate(part.member(name), member, matrix) for name, member in pairs}


def _mean(
    part: DraftPart, outputs: Sequence[ModelOutput], weights: Sequence[float] | None, soft: bool
) -> ModelOutput:
    terms = [(v.shares if soft else v.vote) if part.slots else v.scores for v in outputs]
    return averaged(part, "probability" if soft else "votes", terms, weights)


def _stacked(part: DraftPart, name: str, output: ModelOutput, method: str) -> Sequence[Expression]:
    """The columns that a member gives to the final estimator."""
    if not part.slots:
        return [output.scores]
    if method == "predict_proba":
        shares = part.named(f"{name}_probability", output.shares)
        return [Pick(shares, slot) for slot in part.slots[len(part.slots) == 2 :]]
    if method == "predict":
        index = Chain("*", (output.vote, part.constants(np.arange(len(part.slots)))))
        return [Call("total", (index,))]
    if not output.decision:
        raise UnsupportedError(f'cannot import the {method} of the stacked estimator "{name}"')
    return output.decision


def median(part: DraftPart, fitted: Any, matrix: Features) -> ModelOutput:
    """AdaBoost for regression, which answers with the weighted median of its members.

    The language cannot sort. The median is the lowest answer that has half of the weight at or
    below it, and that weight is a sum.
    """
    estimators = fitted.estimators_
    are_trees = all(_is_plain_tree(member, 0) for member in estimators)
    if not are_trees and len(estimators) > MAX_OTHER_MEMBERS:
        raise UnsupportedError(
            f"cannot import AdaBoostRegressor with more than {MAX_OTHER_MEMBERS} members that are "
            "not trees: their median grows with the square of their number"
        )
    outputs = enumerate(_members(part, estimators, matrix), 1)
    answers = [part.named(f"member_{number}", output.scores) for number, output in outputs]
    weights = fitted.estimator_weights_[: len(answers)].tolist()
    if not are_trees:
        return ModelOutput(_by_comparing(part, answers, weights))
    leaves = [m.tree_.value[m.tree_.children_left < 0, 0, 0] for m in estimators]
    return ModelOutput(_by_halving(part, answers, weights, np.unique(np.concatenate(leaves))))


def _by_halving(
    part: DraftPart, answers: Sequence[Name], weights: Sequence[float], values: np.ndarray
) -> Name:
    """Binary search for the median in the sorted list of the trees' leaf values."""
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

    def rules(start: int, stop: int, depth: int) -> Iterator[Rule]:
        while (middle := (start + stop) // 2) > start:
            outcome = float(values[start]) if middle == start + 1 else None
            yield Rule((Test(rank.name, Op.LT, float(ranks[middle])),), outcome, depth=depth)
            yield from rules(start, middle, depth + 1) if outcome is None else ()
            start = middle
        yield Rule((), float(values[start]), depth=depth)

    return Block.of(rules(0, len(ranks), 0), Yields.NUMBER)


def _by_comparing(part: DraftPart, answers: Sequence[Name], weights: Sequence[float]) -> Expression:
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
    """`then` if a >= b, else `otherwise`. It works because a negative number's root is missing."""
    zero_or_gap = Chain("*", (Number(0.0), Call("sqrt", (Chain("-", (a, b)),))))
    return Call("coalesce", (Chain("+", (then, zero_or_gap)), Number(otherwise)))
