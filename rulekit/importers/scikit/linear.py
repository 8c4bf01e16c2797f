"""Linear models and naive Bayes, as scorecards, and multilayer perceptrons."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rulekit.errors import UnsupportedError
from rulekit.importers.draft import (
    DraftPart,
    ModelOutput,
    by_link,
    by_margin,
    by_scores,
    by_sums,
    finite,
    normalised,
    with_softmax,
)
from rulekit.importers.features import Action, Features, Numeric, Stage
from rulekit.importers.registry import class_name
from rulekit.importers.scikit.trees import linked
from rulekit.importers.splits import coded
from rulekit.importers.terms import clipped, linear, scorecard, value_of, weighted
from rulekit.importers.trees import check_width
from rulekit.language.expressions import Call, Chain, Expression, Number
from rulekit.passes.combining import divided

_ACTIVATIONS: dict[str, Callable[[Expression], Expression]] = {
    "identity": lambda total: total,
    "logistic": lambda total: Call("sigmoid", (total,)),
    "tanh": lambda total: Call("tanh", (total,)),
    "relu": lambda total: Call("max", (total, Number(0.0))),
}
_OUTPUTS = {"identity": None, "exp": "exp", "logistic": None, "softmax": None}


def regressor(part: DraftPart, fitted: Any, matrix: Features) -> ModelOutput:
    return ModelOutput(_sum(part, fitted, matrix))


def generalised(part: DraftPart, fitted: Any, matrix: Features) -> ModelOutput:
    return linked(part, fitted._base_loss, [_sum(part, fitted, matrix)])


def classifier(part: DraftPart, fitted: Any, matrix: Features) -> ModelOutput:
    binarizer = getattr(fitted, "_label_binarizer", None)
    if binarizer is not None and binarizer.y_type_.startswith("multilabel"):
        raise UnsupportedError("cannot import a multilabel model: a rule file gives one label")
    return (by_margin if len(part.slots) == 2 else by_scores)(part, _sum(part, fitted, matrix))


def logistic(part: DraftPart, fitted: Any, matrix: Features) -> ModelOutput:
    output = classifier(part, fitted, matrix)
    scheme = getattr(fitted, "multi_class", None)  # gone since scikit-learn 1.8
    if len(part.slots) == 2:
        return with_softmax(output, 2.0 if scheme == "multinomial" else 1.0)
    is_one_vs_rest = scheme == "ovr" or fitted.solver == "liblinear"
    return _one_vs_rest(output) if is_one_vs_rest else with_softmax(output)


def stochastic(part: DraftPart, fitted: Any, matrix: Features) -> ModelOutput:
    output, is_binary = classifier(part, fitted, matrix), len(part.slots) == 2
    if fitted.loss == "log_loss":
        return with_softmax(output) if is_binary else _one_vs_rest(output)
    if fitted.loss != "modified_huber":
        return output
    if is_binary:
        chance = part.let("chance", _huber(output.decision[0]))
        shares: Expression = part.per_class([Chain("-", (Number(1.0), chance)), chance])
    else:
        shares = normalised(part, _huber(output.scores))
    return output._replace(probabilities=shares)


def _sum(part: DraftPart, fitted: Any, matrix: Features) -> Expression:
    weights = np.atleast_2d(finite(fitted.coef_))
    check_width(part, len(weights))
    start = np.broadcast_to(finite(fitted.intercept_).ravel(), len(weights))
    return linear(part, matrix.features, weights.T, start)


def _one_vs_rest(output: ModelOutput) -> ModelOutput:
    return output._replace(probabilities=Call("share", (Call("sigmoid", (output.scores,)),)))


def _huber(score: Expression) -> Expression:
    return divided(Chain("+", (clipped(score, -1.0, 1.0), Number(1.0))), 2)


def gaussian(part: DraftPart, fitted: Any, matrix: Features) -> ModelOutput:
    means, variances = finite(fitted.theta_).T, finite(fitted.var_).T
    with np.errstate(divide="ignore"):
        start = np.log(fitted.class_prior_) - np.log(2 * np.pi * variances).sum(axis=0) / 2
        factors = finite(-0.5 / variances)

    def points(index: int, values: np.ndarray) -> np.ndarray:
        return np.square(values[:, None] - means[index]) * factors[index]

    def term(index: int, feature: Numeric) -> Expression:
        typical = means[index] + np.outer([-1.5, -0.5, 0.5, 1.5], np.sqrt(variances[index]))
        value = value_of(part.draft, feature, typical.ravel())
        apart = Chain("-", (value, part.constants(means[index])))
        offset = part.let(f"{feature.source}_from_mean", apart)
        return Chain("**", (offset, offset, part.constants(factors[index])))

    return _likeliest(part, scorecard(part, matrix.features, start, points, term))


def multinomial(part: DraftPart, fitted: Any, matrix: Features) -> ModelOutput:
    ignores_prior = class_name(fitted) == "ComplementNB"
    start = np.zeros(len(part.slots)) if ignores_prior else fitted.class_log_prior_
    return _likeliest(part, linear(part, matrix.features, fitted.feature_log_prob_.T, start))


def bernoulli(part: DraftPart, fitted: Any, matrix: Features) -> ModelOutput:
    if fitted.binarize is not None:
        matrix = matrix.then(Stage(Action.EXCEEDS, float(fitted.binarize)))
    on = finite(fitted.feature_log_prob_).T
    with np.errstate(divide="ignore"):
        off = finite(np.log(1 - np.exp(on)))
    start = fitted.class_log_prior_ + off.sum(axis=0)
    return _likeliest(part, linear(part, matrix.features, on - off, start))


def categorical(part: DraftPart, fitted: Any, matrix: Features) -> ModelOutput:
    tables = [finite(table).T for table in fitted.feature_log_prob_]
    features = []
    for feature, table in zip(matrix.then(Stage(Action.TRUNCATE)).features, tables):
        codes = np.arange(len(table))
        lookup = coded(part.draft, feature, codes) if isinstance(feature, Numeric) else feature
        part.draft.domain.refuse(lookup, ~np.isin(lookup.numbers, codes))
        features.append(lookup)

    def points(index: int, codes: np.ndarray) -> np.ndarray:
        known = (codes >= 0) & (codes < len(tables[index]))
        return tables[index][np.where(known, codes, 0).astype(int)] * known[:, None]

    scores = scorecard(part, features, fitted.class_log_prior_, points, lambda *_: None)
    return _likeliest(part, scores)


def _likeliest(part: DraftPart, scores: Expression) -> ModelOutput:
    check_width(part, len(part.slots))
    return with_softmax(by_scores(part, scores))


def network(part: DraftPart, fitted: Any, matrix: Features) -> ModelOutput:
    for name, known in ((fitted.activation, _ACTIVATIONS), (fitted.out_activation_, _OUTPUTS)):
        if name not in known:
            raise UnsupportedError(f"cannot import a network with the activation {name}")
    if fitted.out_activation_ == "logistic" and fitted.n_outputs_ > 1:
        raise UnsupportedError("cannot import a multilabel network: a rule file gives one label")
    check_width(part, fitted.n_outputs_)
    units: list[Expression] = [value_of(part.draft, feature) for feature in matrix.features]
    for layer, (weights, biases) in enumerate(zip(fitted.coefs_, fitted.intercepts_), 1):
        units = [weighted(column, units, bias) for column, bias in zip(weights.T, biases)]
        if layer < len(fitted.coefs_):
            active = map(_ACTIVATIONS[fitted.activation], units)
            units = [part.let(f"hidden_{layer}_{n}", unit) for n, unit in enumerate(active, 1)]
    if not part.slots:
        return by_link(_OUTPUTS[fitted.out_activation_], units[0])
    return with_softmax(by_sums(part, units))
