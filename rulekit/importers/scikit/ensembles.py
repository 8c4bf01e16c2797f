"""Ensembles of any members: AdaBoost, bagging, voting and stacking."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rulekit.errors import UnsupportedError
from rulekit.importers.draft import NEVER, Part, Verdict
from rulekit.importers.features import Matrix, Measure
from rulekit.importers.kinds import ESTIMATORS, class_name, estimate
from rulekit.importers.links import with_softmax
from rulekit.importers.scikit.trees import add_all, numbered, seen_by
from rulekit.language.expressions import Call, Chain, Expression, Number, Pick
from rulekit.passes.combining import divided, scaled, weighted_sum


def adaboost(part: Part, fitted: Any, matrix: Matrix) -> Verdict:
    if getattr(fitted, "algorithm", None) == "SAMME.R":
        raise UnsupportedError('cannot import AdaBoost with algorithm="SAMME.R"; use "SAMME"')
    weights, n_classes = fitted.estimator_weights_, len(part.slots)
    votes = [_vote(verdict) for verdict in members(part, fitted.estimators_, matrix)]
    shares = part.let("votes", divided(weighted_sum(votes, weights), weights.sum()))
    if n_classes == 1:
        return Verdict(shares, shares)
    # The library also takes 1 / (classes - 1) of each weight from every other class.
    stretch, offset = n_classes / (n_classes - 1), Number(1 / (n_classes - 1))
    decision = [Chain("-", (scaled(stretch, Pick(shares, slot)), offset)) for slot in part.slots]
    if n_classes == 2:
        decision = [Chain("-", (decision[1], decision[0]))]
    scores: Expression = shares
    if n_classes < part.draft.output.n_classes:
        scores = Chain("+", (shares, part.constants(np.zeros(n_classes), NEVER)))
    return with_softmax(Verdict(scores, None, tuple(decision)), stretch / (n_classes - 1))


def bagging(part: Part, fitted: Any, matrix: Matrix) -> Verdict:
    verdicts = members(part, fitted.estimators_, matrix, fitted.estimators_features_)
    mean = _mean(part, verdicts, None, soft=hasattr(fitted.estimators_[0], "predict_proba"))
    columns = zip(*(verdict.decision for verdict in verdicts))
    whole = len({len(verdict.decision) for verdict in verdicts}) == 1
    decision = [divided(weighted_sum(column), len(verdicts)) for column in columns]
    return mean._replace(decision=tuple(decision) if whole else ())


def voting(part: Part, fitted: Any, matrix: Matrix) -> Verdict:
    kept = [index for index, (_, given) in enumerate(fitted.estimators) if given != "drop"]
    weights = None if fitted.weights is None else [float(fitted.weights[index]) for index in kept]
    soft = getattr(fitted, "voting", None) == "soft"
    return _mean(part, list(_by_name(part, fitted, matrix).values()), weights, soft)


def stacking(part: Part, fitted: Any, matrix: Matrix) -> Verdict:
    found = []
    verdicts = _by_name(part, fitted, matrix).items()
    for (name, verdict), method in zip(verdicts, fitted.stack_method_, strict=True):
        columns = _stacked(part, name, verdict, method)
        labels = [name] if len(columns) == 1 else _column_names(part, name, len(columns))
        found += [Measure(part.named(*pair).name) for pair in zip(labels, columns)]
    top = Matrix(tuple(found))
    if fitted.passthrough:
        top = Matrix(top.features + matrix.features).stored(matrix.sparse)
    return estimate(part, fitted.final_estimator_, top)


def members(
    part: Part,
    estimators: Sequence[Any],
    matrix: Matrix,
    columns: Sequence[np.ndarray] | None = None,
) -> list[Verdict]:
    """Convert numbered members. `columns` picks each one's features, as bagging does."""
    if all(is_plain_tree(member, len(part.slots)) for member in estimators):
        features = seen_by(part.draft, estimators[0], matrix)
        blocks = add_all(part, estimators, features, numbered(len(estimators)), columns)
        return [Verdict(block, block) for block in blocks]
    verdicts = []
    for index, member in enumerate(estimators):
        own = part.member(f"member_{index + 1}")
        if part.slots and len(member.classes_) < len(part.slots):
            own = own.among(member.classes_)
        verdicts.append(estimate(own, member, matrix.take(columns[index]) if columns else matrix))
    return verdicts


def is_plain_tree(fitted: Any, n_classes: int) -> bool:
    """Such members can be converted together, which is much quicker."""
    return (
        ESTIMATORS.get(class_name(fitted)) == "scikit.trees.tree"
        and getattr(fitted, "is_categorical_", None) is None
        and len(getattr(fitted, "classes_", ())) == n_classes
    )


def _by_name(part: Part, fitted: Any, matrix: Matrix) -> dict[str, Verdict]:
    names = [name for name, given in fitted.estimators if given != "drop"]
    pairs = zip(names, fitted.estimators_, strict=True)
    return {name: estimate(part.member(name), member, matrix) for name, member in pairs}


def _vote(verdict: Verdict) -> Expression:
    return Call("vote", (verdict.scores,))


def _shares(verdict: Verdict) -> Expression:
    return verdict.probabilities or _vote(verdict)


def _mean(
    part: Part, verdicts: Sequence[Verdict], weights: Sequence[float] | None, soft: bool
) -> Verdict:
    term = _shares if soft else _vote
    terms = [term(verdict) if part.slots else verdict.scores for verdict in verdicts]
    total = len(terms) if weights is None else float(np.sum(weights))
    name = "mean" if not part.slots else "probability" if soft else "votes"
    mean = part.let(name, divided(weighted_sum(terms, weights), total))
    return Verdict(mean, mean if part.slots else None)


def _stacked(part: Part, name: str, verdict: Verdict, method: str) -> Sequence[Expression]:
    """The columns that a member gives to the final estimator."""
    if not part.slots:
        return [verdict.scores]
    if method == "predict_proba":
        shares = part.named(f"{name}_probability", _shares(verdict))
        return [Pick(shares, slot) for slot in part.slots[len(part.slots) == 2 :]]
    if method == "predict":
        index = Chain("*", (_vote(verdict), part.constants(np.arange(len(part.slots)))))
        return [Call("total", (index,))]
    if not verdict.decision:
        raise UnsupportedError(f'cannot import the {method} of the stacked estimator "{name}"')
    return verdict.decision


def _column_names(part: Part, name: str, count: int) -> list[str]:
    by_class = count == len(part.slots)
    return [f"{name}_for_{part.label(c) if by_class else c + 1}" for c in range(count)]
