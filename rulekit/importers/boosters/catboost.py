"""CatBoost models on numeric columns, from the JSON that it saves."""

import json
import math
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from rulekit.errors import UnsupportedError
from rulekit.importers.boosters.booster import Booster, Document, reading
from rulekit.importers.draft import DraftPart, ModelOutput, with_threshold
from rulekit.importers.features import Action, Features, Stage
from rulekit.importers.originals import installed, require_fields
from rulekit.importers.splits import ArrayTree
from rulekit.importers.trees import tree_sums
from rulekit.language.rules import Op, Test
from rulekit.language.values import Label
from rulekit.table.data import Data
from rulekit.wording import listed, quoted

_PLAIN = """
    RMSE MAE MAPE Quantile Expectile Huber Lq LogCosh LogLinQuantile Cox PairLogit PairLogitPairwise
    YetiRank YetiRankPairwise QueryRMSE QuerySoftMax LambdaMart
"""
_LINKS: dict[str, str | None] = {
    **dict.fromkeys(_PLAIN.split()),
    **dict.fromkeys(["Poisson", "Tweedie"], "exp"),
    **dict.fromkeys(["Logloss", "CrossEntropy", "MultiClassOneVsAll"], "sigmoid"),
    "MultiClass": "softmax",
}
_FIELDS = "features_info model_info oblivious_trees trees scale_and_bias"
_GAP_GOES_LEFT = {"AsIs": True, "AsFalse": True, "AsTrue": False}
_MAX_DEPTH = 16  # CatBoost's own limit


class CatBoost(Booster):
    library, title, links = "CatBoost", "a CatBoost model", _LINKS

    def __init__(self, document: Document, model: Any = None) -> None:
        """`model` is the live one, if there is one."""
        _require_numeric(document["features_info"])
        require_fields(self.library, document, _FIELDS)
        self.document, self.model, info = document, model, document["model_info"]
        super().__init__(info["params"]["loss_function"]["type"])
        self.threshold = float(info.get("binclass_probability_threshold", 0.5))
        self.columns = document["features_info"]["float_features"]
        self.n_features = len(self.columns)
        names = [str(column.get("feature_id", "")) for column in self.columns]
        is_nameless = not all(names) or names == list(map(str, range(len(names))))
        self.names = None if is_nameless else names
        self.scale, self.starts = document["scale_and_bias"]
        self.classes = None
        if self.link in ("sigmoid", "softmax"):
            self.classes = _classes(info.get("class_params"), max(len(self.starts), 2))

    def predict(self, rows: Data) -> np.ndarray:
        if self.model is None:
            self.model = load_model(json.dumps(self.document).encode(), "json")
        kind = {None: "RawFormulaVal", "exp": "Exponent"}.get(self.link, "Probability")
        return self.model.predict(np.array(rows, np.float64), prediction_type=kind)

    def write(self, part: DraftPart, matrix: Features) -> ModelOutput:
        features = matrix.then(Stage(Action.FLOAT32)).features
        output = self.linked(part, tree_sums(part, features, list(self.trees()), self.starts))
        if len(output.decision) != 1 or self.threshold == 0.5:
            return output
        margin = part.named("margin", output.decision[0])
        cut = math.log(self.threshold / (1 - self.threshold))
        return with_threshold(part, output, Test(margin.name, Op.GT, cut), 1)

    def trees(self) -> Iterator[ArrayTree]:
        """CatBoost's leaves hold a number for each class. Each class gets its own tree."""
        gaps = np.array([_GAP_GOES_LEFT[column["nan_value_treatment"]] for column in self.columns])
        is_oblivious = "oblivious_trees" in self.document
        for saved in self.document["oblivious_trees" if is_oblivious else "trees"]:
            tree = (_oblivious if is_oblivious else _nested)(saved, len(self.starts))
            tree = tree._replace(gap_left=gaps[tree.feature])
            for values in tree.values.T:
                yield tree._replace(values=self.scale * values)


def of_model(model: Any) -> CatBoost:
    """CatBoost gives its JSON only as a file."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.json"
        try:
            model.save_model(str(path), format="json")
        except Exception as error:  # CatBoostError, as for text features
            raise UnsupportedError(f"CatBoost cannot export this model: {error}") from error
        document = json.loads(path.read_bytes())
    with reading(CatBoost.library):
        return CatBoost(document, model)


def load_model(content: bytes, form: str) -> Any:
    catboost = installed("catboost", "a .cbm file, or a comparison with the original,")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model"
        path.write_bytes(content)
        try:
            return catboost.CatBoost().load_model(str(path), format=form)
        except catboost.CatBoostError as error:
            raise UnsupportedError(f"CatBoost cannot load the model: {error}") from error


def _require_numeric(features: Document) -> None:
    kinds = ("categorical_features", "text_features", "embedding_features")
    found = [column for kind in kinds for column in features.get(kind, ())]
    if names := [quoted(own.get("feature_id") or own["flat_feature_index"]) for own in found]:
        raise UnsupportedError(
            f"cannot import CatBoost's categorical or text features ({listed(names)}): the model "
            "keeps hashes of their values, not the values that a rule must name. Encode those "
            "columns in a pipeline, as with TargetEncoder or OneHotEncoder, and fit it again"
        )


def _classes(saved: Document | None, count: int) -> list[Label]:
    if not saved:
        return list(range(count))
    labels = saved["class_to_label"]
    if saved["classes_count"] > len(labels):
        raise UnsupportedError("cannot import a CatBoost model that never met one of its classes")
    names = saved["class_names"]
    return [names[int(label)] if names else label for label in labels] or list(range(count))


def _split(split: Document) -> tuple[int, float]:
    if split["split_type"] != "FloatFeature":
        raise UnsupportedError(f"cannot import CatBoost's split {quoted(split['split_type'])}")
    return int(split["float_feature_index"]), float(np.float32(split["border"]))


def _oblivious(saved: Document, width: int) -> ArrayTree:
    """Each level has one split. The last split gives the highest bit of a leaf's index."""
    splits = [_split(split) for split in reversed(saved["splits"] or ())]
    if len(splits) > _MAX_DEPTH:
        raise ValueError(f"a tree is {len(splits)} deep")
    n_leaves = 1 << len(splits)
    node = np.arange(2 * n_leaves - 1)
    sizes = 1 << np.arange(len(splits) + 1)
    feature, limit = (np.repeat(column, sizes) for column in zip(*splits, (0, 0.0)))
    left = np.where(node < n_leaves - 1, 2 * node + 1, -1)
    values, counts = (
        np.vstack([np.zeros((n_leaves - 1, n)), np.reshape(saved[field], (n_leaves, n))])
        for field, n in (("leaf_values", width), ("leaf_weights", 1))
    )
    return ArrayTree(left, left + 1, feature, limit, node, values, counts)


def _nested(root: Document, width: int) -> ArrayTree:
    nodes, rows = [root], []
    for node in nodes:
        if "split" in node:
            rows.append((len(nodes), *_split(node["split"]), np.zeros(width), 0.0))
            nodes += node["left"], node["right"]
        else:
            rows.append((-1, 0, 0.0, np.reshape(node["value"], width), node["weight"]))
    left, feature, limit, values, counts = map(np.array, zip(*rows))
    return ArrayTree(left, left + 1, feature, limit, left, values, counts[:, None])
