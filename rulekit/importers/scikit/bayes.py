"""Naive Bayes, as scorecards of logarithms."""

from typing import Any

import numpy as np

from rulekit.importers.boosting import check_width
from rulekit.importers.draft import Part, Verdict, finite
from rulekit.importers.features import Do, Matrix, Measure, Stage
from rulekit.importers.links import by_scores, with_softmax
from rulekit.importers.splits import coded
from rulekit.importers.terms import linear, scorecard, value_of
from rulekit.language.expressions import Chain, Expression


def gaussian(part: Part, fitted: Any, matrix: Matrix) -> Verdict:
    means, variances = finite(fitted.theta_).T, finite(fitted.var_).T
    with np.errstate(divide="ignore"):
        start = np.log(fitted.class_prior_) - np.log(2 * np.pi * variances).sum(axis=0) / 2
        factors = finite(-0.5 / variances)

    def points(index: int, values: np.ndarray) -> np.ndarray:
        return np.square(values[:, None] - means[index]) * factors[index]

    def term(index: int, feature: Measure) -> Expression:
        apart = Chain("-", (value_of(part.draft, feature), part.constants(means[index])))
        offset = part.let(f"{feature.source}_from_mean", apart)
        return Chain("**", (offset, offset, part.constants(factors[index])))

    return _likeliest(part, scorecard(part, matrix.features, start, points, term))


def multinomial(part: Part, fitted: Any, matrix: Matrix) -> Verdict:
    logs = fitted.feature_log_prob_.T
    return _likeliest(part, linear(part, matrix.features, logs, fitted.class_log_prior_))


def complement(part: Part, fitted: Any, matrix: Matrix) -> Verdict:
    logs = fitted.feature_log_prob_.T
    return _likeliest(part, linear(part, matrix.features, logs, np.zeros(len(part.slots))))


def bernoulli(part: Part, fitted: Any, matrix: Matrix) -> Verdict:
    if fitted.binarize is not None:
        matrix = matrix.then(Stage(Do.EXCEEDS, float(fitted.binarize)))
    on = finite(fitted.feature_log_prob_).T
    with np.errstate(divide="ignore"):
        off = finite(np.log(1 - np.exp(on)))
    start = fitted.class_log_prior_ + off.sum(axis=0)
    return _likeliest(part, linear(part, matrix.features, on - off, start))


def categorical(part: Part, fitted: Any, matrix: Matrix) -> Verdict:
    tables = [finite(table).T for table in fitted.feature_log_prob_]
    features = [
        coded(part.draft, feature, np.arange(len(table)))
        if isinstance(feature, Measure)
        else feature
        for feature, table in zip(matrix.then(Stage(Do.TRUNCATE)).features, tables)
    ]

    def points(index: int, codes: np.ndarray) -> np.ndarray:
        """A code that the library would refuse gives no evidence."""
        is_known = (codes >= 0) & (codes < len(tables[index]))
        return tables[index][np.where(is_known, codes, 0).astype(int)] * is_known[:, None]

    scores = scorecard(part, features, fitted.class_log_prior_, points, lambda *_: None)
    return _likeliest(part, scores)


def _likeliest(part: Part, scores: Expression) -> Verdict:
    check_width(part, len(part.slots))
    return with_softmax(by_scores(part, scores))
