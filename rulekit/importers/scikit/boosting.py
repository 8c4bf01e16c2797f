"""Gradient boosting, plain and on histograms."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rulekit.errors import UnsupportedError
from rulekit.importers.boosting import set_bits, tree_sums
from rulekit.importers.draft import Part, Verdict
from rulekit.importers.features import Matrix
from rulekit.importers.kinds import transform
from rulekit.importers.links import by_sums, through, with_softmax
from rulekit.importers.scikit.trees import require_fields, seen_by, structure
from rulekit.importers.trees import Tree
from rulekit.language.expressions import Expression

_NODE_FIELDS = """
    value count feature_idx num_threshold missing_go_to_left left right gain depth is_leaf
    bin_threshold is_categorical bitset_idx
"""
_FUNCTIONS = {"IdentityLink": None, "LogLink": "exp"}
_SHARPNESS = {"LogitLink": 1.0, "MultinomialLogit": 1.0, "HalfLogitLink": 2.0}


def gradient(part: Part, fitted: Any, matrix: Matrix) -> Verdict:
    if fitted.init not in (None, "zero"):
        raise UnsupportedError(
            f"cannot import gradient boosting with init={type(fitted.init).__name__}; "
            'fit it with init=None or init="zero"'
        )
    features = seen_by(part.draft, fitted, matrix)
    trees = [structure(member, features) for member in fitted.estimators_.ravel()]
    trees = [tree._replace(values=fitted.learning_rate * tree.values) for tree in trees]
    (starts,) = fitted._raw_predict_init(np.zeros((1, len(features)), np.float32))
    return _linked(part, fitted._loss, tree_sums(part, features, trees, starts), zero_wins=True)


def histogram(part: Part, fitted: Any, matrix: Matrix) -> Verdict:
    features = matrix.features
    if fitted.is_categorical_ is not None:
        # The library moves its categorical columns to the front.
        encoder = fitted._preprocessor.named_transformers_["encoder"]
        encoded = transform(
            part.draft, encoder, matrix.take(np.flatnonzero(fitted.is_categorical_))
        )
        features = encoded.features + matrix.take(np.flatnonzero(~fitted.is_categorical_)).features
    trees = [_tree(predictor) for predictors in fitted._predictors for predictor in predictors]
    sums = tree_sums(part, features, trees, fitted._baseline_prediction.ravel())
    return _linked(part, fitted._loss, sums, zero_wins=False)


def inverse_of(loss: Any) -> str | None:
    """The function that takes a regressor's sum to its answer."""
    return _FUNCTIONS[_link_name(loss, _FUNCTIONS)]


def _tree(predictor: Any) -> Tree:
    nodes = predictor.nodes
    require_fields(nodes, _NODE_FIELDS)
    left = np.where(nodes["is_leaf"], -1, nodes["left"].astype(np.int64))
    codes = {
        int(node): set_bits(predictor.raw_left_cat_bitsets[nodes["bitset_idx"][node]])
        for node in np.flatnonzero((nodes["is_categorical"] > 0) & (left >= 0))
    }
    fields = ("right", "feature_idx", "num_threshold", "missing_go_to_left", "value")
    right, feature, limit, gap_left, values = (nodes[field] for field in fields)
    return Tree(left, right.astype(np.int64), feature, limit, gap_left, values, codes)


def _linked(part: Part, loss: Any, sums: Sequence[Expression], zero_wins: bool) -> Verdict:
    if not part.slots:
        return through(inverse_of(loss), sums[0])
    return with_softmax(by_sums(part, sums, zero_wins), _SHARPNESS[_link_name(loss, _SHARPNESS)])


def _link_name(loss: Any, known: Any) -> str:
    name = type(loss.link).__name__
    if name not in known:
        raise UnsupportedError(
            f"cannot import the loss {type(loss).__name__}: rulekit does not know its link {name}"
        )
    return name
