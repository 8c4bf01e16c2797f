"""XGBoost, from the JSON or the binary JSON (UBJSON) that it saves."""

import json
import math
from itertools import pairwise

import numpy as np

from rulekit.errors import UnsupportedError
from rulekit.importers.boosters.booster import Booster, Document, with_categories
from rulekit.importers.draft import Draft, DraftPart, ModelOutput
from rulekit.importers.features import Action, Feature, Features, Lookup, Numeric, Stage
from rulekit.importers.originals import installed, rarer_class, require_fields
from rulekit.importers.splits import ArrayTree
from rulekit.importers.terms import linear
from rulekit.importers.trees import check_width, tree_sums
from rulekit.language.expressions import Expression
from rulekit.language.values import Label
from rulekit.table.data import Data
from rulekit.wording import quoted

LIBRARY = "XGBoost"

_NEWEST_MAJOR = 3
_CLAMP, _CLAMPS_SINCE = np.float32(1e-6), [3, 2]  # a base score stays so far from 0 and 1
_PLAIN = """
    reg:squarederror reg:squaredlogerror reg:pseudohubererror reg:absoluteerror reg:quantileerror
    rank:pairwise rank:ndcg rank:map
"""
_LOGARITHMIC = "count:poisson reg:gamma reg:tweedie survival:cox survival:aft"
_LINKS: dict[str, str | None] = {
    **dict.fromkeys(_PLAIN.split()),
    **dict.fromkeys(_LOGARITHMIC.split(), "exp"),
    **dict.fromkeys(["binary:logistic", "reg:logistic"], "sigmoid"),
    **dict.fromkeys(["multi:softprob", "multi:softmax"], "softmax"),
    "binary:hinge": "step",
}
_LEARNER_FIELDS = """
    attributes feature_names feature_types gradient_booster learner_model_param objective
"""
_PARAMETERS = "base_score boost_from_average num_class num_feature num_target"
_MODEL_FIELDS = """
    cats gbtree_model_param iteration_indptr tree_info trees boosted_rounds weights weight_drop
"""
_TREE_FIELDS = """
    base_weights categories categories_nodes categories_segments categories_sizes default_left id
    left_children loss_changes parents right_children split_conditions split_indices split_type
    sum_hessian tree_param leaf_child_counts
"""


class XGBoost(Booster):
    library, title, links = LIBRARY, "an XGBoost model", _LINKS
    missing: float

    def __init__(
        self, document: Document, missing: float | None, is_estimator: bool | None = None
    ) -> None:
        """An estimator stops at its best iteration, and a bare booster does not."""
        if document["version"][0] > _NEWEST_MAJOR:
            raise UnsupportedError(
                f"the model was saved by XGBoost {document['version'][0]}, which is newer than "
                "rulekit knows; upgrade rulekit"
            )
        self.document = document
        self.learner = learner = document["learner"]
        require_fields(LIBRARY, learner, _LEARNER_FIELDS)
        self.parameters = learner["learner_model_param"]
        require_fields(LIBRARY, self.parameters, _PARAMETERS)
        super().__init__(learner["objective"]["name"])
        attributes = learner.get("attributes", {})
        is_estimator = "scikit_learn" in attributes if is_estimator is None else is_estimator
        stops_early = is_estimator and learner["gradient_booster"]["name"] != "gblinear"
        best = int(attributes.get("best_iteration", -1)) if stops_early else -1
        self.n_rounds = best + 1  # 0 stands for all
        self.missing = math.nan if missing is None else float(missing)
        self.names = list(map(str, learner.get("feature_names", ()))) or None
        self.n_features = int(self.parameters["num_feature"])
        types = learner.get("feature_types", ())[: self.n_features]
        self.booleans = [index for index, kind in enumerate(types) if kind == "i"]
        self.categorical = [index for index, kind in enumerate(types) if kind == "c"]
        if int(self.parameters.get("num_target", 1)) > 1:
            raise UnsupportedError(
                "cannot import a multilabel or multi-output model: a rule file gives one answer"
            )
        n_classes = int(self.parameters["num_class"])
        self.n_sums = n_classes or 1
        self.classes = range(2 if self.objective.startswith("binary:") else n_classes) or None
        weight = learner["objective"].get("reg_loss_param", {}).get("scale_pos_weight", 1)
        is_mean = self.parameters.get("boost_from_average") == "1" and float(weight) == 1
        if self.objective == "binary:logistic" and is_mean:
            self.rarer = rarer_class(float(self.parameters["base_score"].strip("[]")))

    def predict(self, rows: Data) -> np.ndarray:
        xgboost = installed("xgboost")
        booster = xgboost.Booster(model_file=bytearray(json.dumps(self.document).encode()))
        matrix = xgboost.DMatrix(rows, missing=self.missing, enable_categorical=True)
        return booster.predict(matrix, iteration_range=(0, self.n_rounds), validate_features=False)

    def write(self, part: DraftPart, matrix: Features) -> ModelOutput:
        check_width(part, self.n_sums)
        part.draft.sums_in_float32 = True
        booster = self.learner["gradient_booster"]
        if booster["name"] not in ("gbtree", "dart", "gblinear"):
            raise UnsupportedError(f"cannot import the XGBoost booster {quoted(booster['name'])}")
        model = booster.get("gbtree", booster)["model"]
        require_fields(LIBRARY, model, _MODEL_FIELDS)
        matrix = with_categories(part.draft, matrix, self.categories(part.draft, model, matrix))
        if booster["name"] == "gblinear":
            return self.linked(part, self.linear_sums(part, model, matrix))
        # Dart's weights moved into the model in XGBoost 3.3.
        weights = model.get("weight_drop", booster.get("weight_drop"))
        kept = model["trees"][: self.n_trees(model)]
        trees = [_tree(tree, weights[n] if weights else 1.0) for n, tree in enumerate(kept)]
        if matrix.sparse:
            matrix = matrix._replace(features=tuple(map(_without_zeros, matrix.features)))
        matrix = matrix.then(Stage(Action.FLOAT32))
        if not (math.isnan(self.missing) or (matrix.sparse and self.missing == 0)):
            matrix = matrix.then(Stage(Action.BLANK, float(np.float32(self.missing))))
        groups = model["tree_info"][: len(kept)]
        return self.linked(part, tree_sums(part, matrix.features, trees, self.starts(), groups))

    def linear_sums(self, part: DraftPart, model: Document, matrix: Features) -> list[Expression]:
        if self.n_sums > 1:
            raise UnsupportedError(
                "cannot import gblinear for several classes: XGBoost does not start them from "
                "the base scores that it saves"
            )
        if not math.isnan(self.missing):
            matrix = matrix.then(Stage(Action.BLANK, self.missing))
        for feature in matrix.then(Stage(Action.FLOAT32)).features:
            part.draft.domain.require_finite(feature)
        table = np.array(model["weights"], np.float64).reshape(self.n_features + 1, 1)
        features = matrix.then(Stage(Action.FILL, 0.0)).features
        return [linear(part, features, table[:-1], table[-1] + self.starts())]

    def categories(self, draft: Draft, model: Document, matrix: Features) -> dict[int, list[Label]]:
        """The saved categories of each column. A model fitted on an array has none."""
        saved, found = model.get("cats", {}).get("enc"), {}
        for index in self.categorical if saved or self.names else ():
            feature = matrix.features[index]
            if isinstance(feature, Numeric) and feature.source not in draft.code_lists:
                found[index] = _listed(feature.source, saved[index] if saved else None)
        return found

    def n_trees(self, model: Document) -> int | None:
        if not self.n_rounds:
            return None
        if "iteration_indptr" in model:
            return int(model["iteration_indptr"][self.n_rounds])
        parallel = int(model["gbtree_model_param"]["num_parallel_tree"])
        return self.n_rounds * self.n_sums * parallel

    def starts(self) -> np.ndarray:
        """The initial margins: the inverse link of the saved base score."""
        base = np.broadcast_to(json.loads(self.parameters["base_score"]), self.n_sums).astype(float)
        single = base.astype(np.float32)
        with np.errstate(all="ignore"):
            if self.link == "sigmoid":
                if self.document["version"] >= _CLAMPS_SINCE:
                    single = single.clip(_CLAMP, 1 - _CLAMP)
                return -np.log(1 / single - 1, dtype=np.float64) + 0.0
            return np.log(single, dtype=np.float64) if self.link == "exp" else base


def _without_zeros(feature: Feature) -> Feature:
    """Treat zeros as missing, as XGBoost does in a sparse matrix."""
    blank = Stage(Action.BLANK, 0.0)
    if isinstance(feature, Lookup):
        return feature.then(blank)
    at = feature.stages.index(Stage(Action.SPARSE))
    if any(stage.do in (Action.FILL, Action.EXCEEDS) for stage in feature.stages[at:]):
        raise UnsupportedError(
            "cannot import an imputer or a binarizer that gives XGBoost a sparse matrix, in which "
            "some zeros would be missing and others not; set sparse_threshold=0"
        )
    return Numeric(feature.source, (*feature.stages[:at], blank, *feature.stages[at:]))


def _tree(tree: Document, weight: float) -> ArrayTree:
    if int(tree["tree_param"].get("size_leaf_vector", 1)) > 1:
        raise UnsupportedError(
            'cannot import XGBoost\'s multi_strategy="multi_output_tree"; use "one_output_per_tree"'
        )
    require_fields(LIBRARY, tree, _TREE_FIELDS)
    if unknown := set(tree.get("split_type", ())) - {0, 1}:
        raise UnsupportedError(f"cannot import XGBoost's split_type {unknown.pop()}")
    fields = ("left_children", "right_children", "split_indices", "default_left")
    left, right, feature, gap_left = (np.array(tree[field], np.int64) for field in fields)
    # A node has one number: its cut, or at a leaf its value.
    numbers = np.array(tree["split_conditions"], np.float64)
    limit = np.nextafter(numbers.astype(np.float32), np.float32(-np.inf)).astype(np.float64)
    codes = {}
    sets = (tree.get(f"categories_{field}", ()) for field in ("nodes", "segments", "sizes"))
    for node, start, size in zip(*sets):
        if left[node] >= 0:
            # The categories that are listed go right.
            codes[node] = np.array(tree["categories"][start : start + size], np.int64)
            left[node], right[node], gap_left[node] = right[node], left[node], not gap_left[node]
    # XGBoost keeps no counts. A leaf's hessian, or cover, is its weight.
    cover = np.array(tree["sum_hessian"], np.float64)[:, None]
    return ArrayTree(left, right, feature, limit, gap_left, numbers * weight, cover, codes)


def _listed(column: str, saved: Document | None) -> list[Label]:
    """The names of a column's categories, which XGBoost saves since 3.1."""
    if saved and "offsets" not in saved:
        return list(saved["values"])
    letters = saved["values"] if saved else None
    # It counts characters and stores that many bytes, so a list that is not ASCII loses its end.
    if saved and letters and all(0 <= letter < 128 for letter in letters):
        return [bytes(letters[start:stop]).decode() for start, stop in pairwise(saved["offsets"])]
    raise UnsupportedError(
        f"XGBoost has not saved the categories of {quoted(column)} intact, as happens before 3.1 "
        f"or if they are not ASCII; list them in order with categories={{{quoted(column)}: [...]}}"
        " or --categories FILE"
    )
