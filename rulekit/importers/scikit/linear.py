"""Linear models, as scorecards."""

from typing import Any

import numpy as np

from rulekit.errors import UnsupportedError
from rulekit.importers.boosting import check_width
from rulekit.importers.draft import Part, Verdict, finite
from rulekit.importers.features import Matrix
from rulekit.importers.links import by_margin, by_scores, through, with_softmax
from rulekit.importers.scikit.boosting import inverse_of
from rulekit.importers.terms import linear
from rulekit.language.expressions import Call, Chain, Expression, Number
from rulekit.passes.combining import divided


def regressor(part: Part, fitted: Any, matrix: Matrix) -> Verdict:
    return Verdict(_sum(part, fitted, matrix))


def generalised(part: Part, fitted: Any, matrix: Matrix) -> Verdict:
    return through(inverse_of(fitted._base_loss), _sum(part, fitted, matrix))


def classifier(part: Part, fitted: Any, matrix: Matrix) -> Verdict:
    binarizer = getattr(fitted, "_label_binarizer", None)
    if binarizer is not None and binarizer.y_type_.startswith("multilabel"):
        raise UnsupportedError("cannot import a multilabel model: a rule file gives one label")
    return (by_margin if len(part.slots) == 2 else by_scores)(part, _sum(part, fitted, matrix))


def discriminant(part: Part, fitted: Any, matrix: Matrix) -> Verdict:
    return with_softmax(classifier(part, fitted, matrix))


def logistic(part: Part, fitted: Any, matrix: Matrix) -> Verdict:
    verdict = classifier(part, fitted, matrix)
    scheme = getattr(fitted, "multi_class", None)  # gone since scikit-learn 1.8
    if len(part.slots) == 2:
        return with_softmax(verdict, 2.0 if scheme == "multinomial" else 1.0)
    is_one_vs_rest = scheme == "ovr" or fitted.solver == "liblinear"
    return _one_vs_rest(verdict) if is_one_vs_rest else with_softmax(verdict)


def stochastic(part: Part, fitted: Any, matrix: Matrix) -> Verdict:
    verdict, is_binary = classifier(part, fitted, matrix), len(part.slots) == 2
    if fitted.loss == "log_loss":
        return with_softmax(verdict) if is_binary else _one_vs_rest(verdict)
    if fitted.loss != "modified_huber":
        return verdict
    if is_binary:
        chance = part.let("chance", _huber(verdict.decision[0]))
        shares: Expression = part.per_class([Chain("-", (Number(1.0), chance)), chance])
    else:
        even = part.constants(np.full(len(part.slots), 1 / len(part.slots)))
        shares = Call("coalesce", (Call("share", (_huber(verdict.scores),)), even))
    return verdict._replace(probabilities=shares)


def _sum(part: Part, fitted: Any, matrix: Matrix) -> Expression:
    weights = np.atleast_2d(finite(fitted.coef_))
    check_width(part, len(weights))
    start = np.broadcast_to(finite(fitted.intercept_).ravel(), len(weights))
    return linear(part, matrix.features, weights.T, start)


def _one_vs_rest(verdict: Verdict) -> Verdict:
    return verdict._replace(probabilities=Call("share", (Call("sigmoid", (verdict.scores,)),)))


def _huber(score: Expression) -> Expression:
    clipped = Call("min", (Call("max", (score, Number(-1.0))), Number(1.0)))
    return divided(Chain("+", (clipped, Number(1.0))), 2)
