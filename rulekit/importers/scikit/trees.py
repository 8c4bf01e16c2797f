"""Decision trees, forests and gradient boosting."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from rulekit.errors import UnsupportedError
from rulekit.importers.draft import Draft, DraftPart, ModelOutput, by_link, by_sums, with_softmax
from rulekit.importers.features import Action, Feature, Features, Lookup, Stage
from rulekit.importers.originals import require_fields
from rulekit.importers.registry import takes_gaps, transform
from rulekit.importers.splits import ArrayTree
from rulekit.importers.trees import add_trees, set_bits, tree_sums
from rulekit.language.expressions import Expression, Name
from rulekit.language.rules import Yields
from rulekit.passes.combining import divided, weighted_sum

_NODE_FIELDS = """
    left_child right_child feature threshold impurity n_node_samples weighted_n_node_samples
    missing_go_to_left split_kind left_cat_bitset
"""
_NUMERIC, _BITSET, _HASH = 0, 1, 2
_HISTOGRAM_FIELDS = """
    value count feature_idx num_threshold missing_go_to_left left right gain depth is_leaf
    bin_threshold is_categorical bitset_idx
"""
_FUNCTIONS = {"IdentityLink": None, "LogLink": "exp"}
_SHARPNESS = {"LogitLink": 1.0, "MultinomialLogit": 1.0, "HalfLogitLink": 2.0}


def tree(part: DraftPart, fitted: Any, matrix: Features) -> ModelOutput:
    # A tree alone answers an infinite number as it does any large one. Testing the size of each
    # column would take more lines, and more time, than the tree itself.
    features = tree_inputs(part.draft, fitted, matrix, needs_finite=bool(part.prefix))
    (block,) = add_all(part, [fitted], features, names=["tree"])
    return ModelOutput(block, block if part.slots else None)


def forest(part: DraftPart, fitted: Any, matrix: Features) -> ModelOutput:
    blocks = add_all(part, fitted.estimators_, tree_inputs(part.draft, fitted, matrix))
    return averaged(part, "probability", blocks)


def averaged(
    part: DraftPart, name: str, terms: Sequence[Expression], weights: Sequence[float] | None = None
) -> ModelOutput:
    """The members' mean. `name` is for that of a classifier."""
    total = len(terms) if weights is None else float(np.sum(weights))
    mean = part.let(name if part.slots else "mean", divided(weighted_sum(terms, weights), total))
    return ModelOutput(mean, mean if part.slots else None)


def tree_inputs(
    draft: Draft,
    fitted: Any,
    matrix: Features,
    given: Iterable[int] | None = None,
    needs_finite: bool = True,
) -> list[Feature]:
    """The features after a tree's own encoding of categories, and its rounding to float32.

    The tree validates all of them, or those that it is `given`.
    """
    features = list(matrix.features)
    if getattr(fitted, "is_categorical_", None) is not None:
        columns = np.flatnonzero(fitted.is_categorical_)
        encoded = transform(draft, fitted._categorical_encoder, matrix.take(columns))
        for column, feature in zip(columns, encoded.features):
            features[column] = feature
    features = [feature.then(Stage(Action.FLOAT32)) for feature in features]
    needs_values = matrix.sparse or not takes_gaps(fitted)
    for index in range(len(features)) if given is None else given:
        if needs_finite:
            draft.domain.require_finite(features[index])
        if needs_values:
            draft.domain.require_present(features[index])
    return features


def add_all(
    part: DraftPart,
    estimators: Sequence[Any],
    features: Sequence[Feature],
    columns: Sequence[np.ndarray] | None = None,
    names: Sequence[str] = (),
) -> list[Name]:
    """A block with counts for each tree. `columns` picks the features that each was given."""
    trees = []
    for index, fitted in enumerate(estimators):
        found = _counted(part, fitted.tree_, structure(fitted, features))
        if columns is not None:
            found = found._replace(feature=columns[index][np.maximum(found.feature, 0)])
        trees.append(found)
    names = names or [f"tree_{number}" for number in range(1, len(trees) + 1)]
    return add_trees(part, features, trees, names, Yields.LABEL if part.slots else Yields.NUMBER)


def structure(fitted: Any, features: Sequence[Feature]) -> ArrayTree:
    """Read a fitted tree's nodes. The values are those of a regressor."""
    if fitted.n_outputs_ != 1:
        raise UnsupportedError(
            f"the model has {fitted.n_outputs_} outputs, and a rule file has one; "
            "fit and import a model for each"
        )
    nodes = fitted.tree_.__getstate__()["nodes"]
    require_fields("scikit-learn", nodes.dtype.names, _NODE_FIELDS)
    fields = ("left_child", "right_child", "feature", "threshold", "missing_go_to_left")
    left, right, feature, limit, gap_left = (nodes[field] for field in fields)
    codes = _category_splits(nodes, features) if "split_kind" in nodes.dtype.names else {}
    values, counts = fitted.tree_.value[:, 0, 0], nodes["weighted_n_node_samples"][:, None]
    return ArrayTree(left, right, feature, limit, gap_left, values, counts, codes)


def _counted(part: DraftPart, source: Any, found: ArrayTree) -> ArrayTree:
    if not part.slots:
        return found
    shares, weight = source.value[:, 0, :], source.weighted_n_node_samples[:, None]
    if (shares < 0).any():
        raise UnsupportedError("a tree has a negative probability, which comes of negative weights")
    # Whole counts give the library's own probabilities to the last bit.
    counts = shares * weight
    whole = np.rint(counts)
    counts = np.where((whole / weight == shares).all(axis=1, keepdims=True), whole, counts)
    labels = np.array(part.slots)[shares.argmax(axis=1)]
    return found._replace(values=labels, counts=part.widened(counts))


def _category_splits(nodes: np.ndarray, features: Sequence[Feature]) -> dict[int, np.ndarray]:
    codes = {}
    for index in np.flatnonzero((nodes["left_child"] >= 0) & (nodes["split_kind"] != _NUMERIC)):
        node = nodes[index]
        feature, kind = features[node["feature"]], node["split_kind"]
        if kind not in (_BITSET, _HASH) or not isinstance(feature, Lookup):
            raise UnsupportedError(
                f"a tree has the split kind {kind}, which rulekit does not know; upgrade rulekit"
            )
        words = node["left_cat_bitset"]
        every = feature.numbers[~np.isnan(feature.numbers)].astype(np.uint32)
        bits = _scrambled(every ^ words[0]) if kind == _HASH else words[every // 32] >> every % 32
        codes[int(index)] = every[bits & 1 == 1]
    return codes


def _scrambled(x: np.ndarray) -> np.ndarray:
    """The hash "lowbias32", by which a random split parts its categories."""
    for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B)):
        x = (x ^ x >> shift) * np.uint32(factor)
    return x ^ x >> 16


def gradient(part: DraftPart, fitted: Any, matrix: Features) -> ModelOutput:
    if fitted.init not in (None, "zero"):
        raise UnsupportedError(
            f"cannot import gradient boosting with init={type(fitted.init).__name__}; "
            'fit it with init=None or init="zero"'
        )
    features = tree_inputs(part.draft, fitted, matrix)
    trees = [structure(member, features) for member in fitted.estimators_.ravel()]
    trees = [tree._replace(values=fitted.learning_rate * tree.values) for tree in trees]
    (starts,) = fitted._raw_predict_init(np.zeros((1, len(features)), np.float32))
    return linked(part, fitted._loss, tree_sums(part, features, trees, starts), zero_wins=True)


def histogram(part: DraftPart, fitted: Any, matrix: Features) -> ModelOutput:
    features = matrix.features
    if fitted.is_categorical_ is not None:
        # The library moves its categorical columns to the front.
        encoder = fitted._preprocessor.named_transformers_["encoder"]
        front, back = (matrix.take(np.flatnonzero(fitted.is_categorical_ == c)) for c in (1, 0))
        features = transform(part.draft, encoder, front).features + back.features
    trees = [_histogram_tree(own) for predictors in fitted._predictors for own in predictors]
    sums = tree_sums(part, features, trees, fitted._baseline_prediction.ravel())
    return linked(part, fitted._loss, sums)


def _histogram_tree(predictor: Any) -> ArrayTree:
    nodes = predictor.nodes
    require_fields("scikit-learn", nodes.dtype.names, _HISTOGRAM_FIELDS)
    left = np.where(nodes["is_leaf"], -1, nodes["left"].astype(np.int64))
    codes = {
        int(node): set_bits(predictor.raw_left_cat_bitsets[nodes["bitset_idx"][node]])
        for node in np.flatnonzero((nodes["is_categorical"] > 0) & (left >= 0))
    }
    fields = ("right", "feature_idx", "num_threshold", "missing_go_to_left", "value")
    right, feature, limit, gap_left, values = (nodes[field] for field in fields)
    counts = nodes["count"][:, None]
    return ArrayTree(left, right.astype(np.int64), feature, limit, gap_left, values, counts, codes)


def linked(
    part: DraftPart, loss: Any, sums: Sequence[Expression], zero_wins: bool = False
) -> ModelOutput:
    """Take the sums to the answer, by the link of one of scikit-learn's losses."""
    link = type(loss.link).__name__
    if link not in (_SHARPNESS if part.slots else _FUNCTIONS):
        raise UnsupportedError(
            f"cannot import the loss {type(loss).__name__}: rulekit does not know its link {link}"
        )
    if not part.slots:
        return by_link(_FUNCTIONS[link], sums[0])
    return with_softmax(by_sums(part, sums, zero_wins), _SHARPNESS[link])
