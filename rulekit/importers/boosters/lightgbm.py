"""LightGBM, from its text format or its JSON dump."""

import json
import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rulekit.errors import UnsupportedError
from rulekit.importers.boosters.booster import Booster, Document, with_categories
from rulekit.importers.draft import DraftPart, ModelOutput
from rulekit.importers.features import Action, Features, Stage
from rulekit.importers.originals import CannotCompareError, installed, rarer_class, require_fields
from rulekit.importers.splits import ArrayTree
from rulekit.importers.trees import set_bits, tree_sums
from rulekit.language.expressions import Call, Chain
from rulekit.language.values import Label
from rulekit.passes.combining import divided, scaled
from rulekit.table.data import Data
from rulekit.wording import quoted

LIBRARY = "LightGBM"
_MISSING_TYPES = ("None", "Zero", "NaN")
_AS_CATEGORY = 3
_VERSIONS = ("v2", "v3", "v4")
_HEAD_FIELDS = """
    tree name version num_class num_tree_per_iteration label_index max_feature_idx objective
    average_output feature_names monotone_constraints feature_infos tree_sizes tree_info
    feature_importances pandas_categorical
"""
_TREE_FIELDS = """
    num_leaves num_cat split_feature split_gain threshold decision_type left_child right_child
    leaf_value leaf_weight leaf_count internal_value internal_weight internal_count cat_boundaries
    cat_threshold is_linear shrinkage
"""
_NODE_FIELDS = """
    split_index split_feature split_gain threshold decision_type default_left missing_type
    internal_value internal_weight internal_count left_child right_child leaf_index leaf_value
    leaf_weight leaf_count
"""
_LINKS: dict[str, str | None] = {
    **dict.fromkeys(["regression", "regression_l1", "huber", "fair", "quantile", "mape"]),
    **dict.fromkeys(["lambdarank", "rank_xendcg"]),
    **dict.fromkeys(["poisson", "gamma", "tweedie"], "exp"),
    **dict.fromkeys(["binary", "cross_entropy", "multiclassova"], "sigmoid"),
    "multiclass": "softmax",
}
_LINEAR_TREE = "cannot import LightGBM's linear_tree; fit with constant leaves"
_FLUSH = Stage(Action.FLUSH, float(np.float32(1e-35)))
# How a split reads its column: by the missing type None, Zero or NaN, or as a category.
_READINGS = [
    (_FLUSH, Stage(Action.FILL, 0.0)),
    (_FLUSH, Stage(Action.BLANK, 0.0)),
    (_FLUSH,),
    (Stage(Action.TRUNCATE),),
]
# LightGBM flushes tiny values as it reads a dense row, and takes a sparse row as it is.
_SPARSE_READINGS = [(Stage(Action.FILL, 0.0),), _READINGS[1], (), _READINGS[3]]


class FeatureInfo(NamedTuple):
    """What training saw of a feature that was not constant."""

    is_categorical: bool
    low: float
    high: float


def _fields(section: str) -> dict[str, str]:
    return dict(line.partition("=")[::2] for line in section.split("\n") if line)


def _check_head(head: Document) -> None:
    if head["version"] not in _VERSIONS:
        raise UnsupportedError(
            f"the LightGBM model is in the format {quoted(head['version'])}, and rulekit reads "
            f"{', '.join(_VERSIONS)}; upgrade rulekit, or save the model with an earlier LightGBM"
        )
    require_fields(LIBRARY, head, _HEAD_FIELDS)


def _info_in_text(info: str) -> FeatureInfo | None:
    if info == "none":
        return None
    values = [float(value) for value in info.strip("[]").split(":")]
    return FeatureInfo(not info.startswith("["), min(values), max(values))


def _tree_in_text(fields: dict[str, str]) -> ArrayTree:
    """The splits are numbered first, and then the leaves, which the file counts from -1 down."""
    if fields.get("is_linear", "0") != "0":
        raise UnsupportedError(_LINEAR_TREE)
    require_fields(LIBRARY, fields, _TREE_FIELDS)

    def listed(name: str, dtype: type = np.int64) -> np.ndarray:
        return np.array(fields[name].split(), dtype)

    leaves, limit = listed("leaf_value", float), listed("threshold", float)
    decision, n_splits = listed("decision_type"), len(leaves) - 1
    if ((decision < 0) | (decision >> 2 >= len(_MISSING_TYPES))).any():
        raise UnsupportedError(f"cannot import LightGBM's decision_type {decision.max()}")
    codes = {}
    if (decision & 1).any():
        ends, words = listed("cat_boundaries"), listed("cat_threshold", np.uint32)
        for node in np.flatnonzero(decision & 1).tolist():
            codes[node] = set_bits(words[ends[int(limit[node])] : ends[int(limit[node]) + 1]])
    children = (listed(side) for side in ("left_child", "right_child"))
    left, right = (np.where(child < 0, n_splits + ~child, child) for child in children)
    feature = 4 * listed("split_feature") + np.where(decision & 1, _AS_CATEGORY, decision >> 2)
    columns, padding = (left, right, feature, limit, decision & 3 == 2), np.full(len(leaves), -1)
    left, right, feature, limit, gap_left = (np.append(own, padding) for own in columns)
    values, counts = np.append(np.zeros(n_splits), leaves), np.zeros((len(left), 1))
    if fields.get("leaf_count"):
        counts[n_splits:, 0] = listed("leaf_count", float)
    return ArrayTree(left, right, feature, limit, gap_left, values, counts, codes)


def _tree_in_dump(root: Document) -> ArrayTree:
    nodes, rows, codes = [root], [], {}
    for index, node in enumerate(nodes):
        if "leaf_const" in node:
            raise UnsupportedError(_LINEAR_TREE)
        require_fields(LIBRARY, node, _NODE_FIELDS)
        if "leaf_value" in node:
            value, count = float(node["leaf_value"]), float(node.get("leaf_count", 0))
            rows.append((-1, -1, 0, 0.0, False, value, count))
            continue
        if (kind := node["decision_type"]) not in ("<=", "=="):
            raise UnsupportedError(f"cannot import LightGBM's split {quoted(kind)}")
        limit, gap_left = node["threshold"], node["default_left"]
        reading = _MISSING_TYPES.index(node["missing_type"])
        if kind == "==":
            codes[index] = np.array(str(limit).split("||"), np.int64)
            limit, gap_left, reading = 0.0, False, _AS_CATEGORY
        limit = np.inf if limit == 1e300 else float(limit)  # so the dump writes infinity
        feature = 4 * int(node["split_feature"]) + reading
        rows.append((len(nodes), len(nodes) + 1, feature, limit, gap_left, 0.0, 0.0))
        nodes += node["left_child"], node["right_child"]
    left, right, column, limits, gaps_left, values, counts = map(np.array, zip(*rows))
    return ArrayTree(left, right, column, limits, gaps_left, values, counts[:, None], codes)


class LightGBM(Booster):
    """A tree's `feature` is 4 times the column, plus the missing type, or 3 for a category."""

    library, title, links = LIBRARY, "a LightGBM model", _LINKS

    def __init__(self, saved: str | Document) -> None:
        head = self._read_text(saved) if isinstance(saved, str) else self._read_dump(saved)
        objective, *details = head.get("objective", "custom").split()
        super().__init__(objective)
        self.details = dict(detail.partition(":")[::2] for detail in details)
        require_fields(LIBRARY, self.details, "sigmoid num_class sqrt")
        names, self.is_forest = head["feature_names"], head["average_output"]
        self.names = None if all(re.fullmatch(r"Column_\d+", name) for name in names) else names
        self.n_features, self.n_sums = len(names), int(head["num_tree_per_iteration"])
        self.classes = range(self.n_sums) if self.n_sums > 1 else None
        if objective == "binary":
            self.classes = range(2)
            # LightGBM adds the initial log-odds to the first tree.
            self.rarer = rarer_class((1 + math.tanh(self.first_root / 2)) / 2)

    def _read_text(self, text: str) -> Document:
        """Read the trees and the features, and return the header as a dump has it."""
        text = text.replace("\r\n", "\n")
        body, ended, tail = text.partition("\nend of trees")
        if not ended:
            raise ValueError('the line "end of trees" is absent')
        head, *trees = map(_fields, re.split(r"\nTree=\d+\n", body))
        _check_head(head)
        if len(trees) != len(head.get("tree_sizes", "").split()) and "tree_sizes" in head:
            raise ValueError("it does not have as many trees as it lists")
        _, marked, lists = tail.rpartition("\npandas_categorical:")
        if "\nparameters:" in tail and "\nend of parameters" not in tail:
            raise ValueError('the line "end of parameters" is absent')
        self.infos = [_info_in_text(info) for info in head["feature_infos"].split()]
        self.trees = [_tree_in_text(fields) for fields in trees]
        # Of a pandas frame's categorical columns, from left to right.
        self.category_lists = (json.loads(lists) if marked else None) or []
        values = trees[0].get("internal_value", "") if trees else ""
        self.first_root = float(values.partition(" ")[0] or 0)
        # Given the sizes, LightGBM parses on threads, and aborts the process if one is wrong.
        self.text = re.sub(r"\ntree_sizes=.*", "", text, count=1)
        names = head["feature_names"].split(" ")
        return head | {"feature_names": names, "average_output": "average_output" in head}

    def _read_dump(self, dump: Document) -> Document:
        _check_head(dump)
        self.infos = [
            None if i is None else FeatureInfo(bool(i["values"]), i["min_value"], i["max_value"])
            for i in map(dump["feature_infos"].get, dump["feature_names"])
        ]
        roots = [tree["tree_structure"] for tree in dump["tree_info"]]
        self.trees = [_tree_in_dump(root) for root in roots]
        self.category_lists = dump.get("pandas_categorical") or []
        self.first_root = float(roots[0].get("internal_value", 0)) if roots else 0.0
        self.text = ""
        return dump

    def predict(self, rows: Data) -> np.ndarray:
        if not self.text:
            raise CannotCompareError(
                "LightGBM cannot load its own JSON dump, so there is nothing to compare with; "
                "to check the import, save the model with save_model"
            )
        return installed("lightgbm").Booster(model_str=self.text).predict(rows)

    def write(self, part: DraftPart, matrix: Features) -> ModelOutput:
        part.draft.knows_only_codes = not self.category_lists
        is_named = any(f.source in part.draft.code_lists for f in matrix.features)
        matrix = with_categories(part.draft, matrix, {} if is_named else self.categories())
        readings = _SPARSE_READINGS if matrix.sparse else _READINGS
        features = [column.then(*stages) for column in matrix.features for stages in readings]
        sums = tree_sums(part, features, self.trees, [0.0] * self.n_sums)
        n_averaged = len(self.trees) // self.n_sums if self.is_forest else 1
        means = [divided(total, n_averaged or 1) for total in sums]
        if "sqrt" in self.details and not part.slots:
            root = part.named("root", means[0])
            return ModelOutput(Chain("*", (root, Call("abs", (root,)))))
        output = self.linked(part, means, float(self.details.get("sigmoid", 1)))
        # A forest's raw score is the sum of its trees, not their mean.
        return output._replace(decision=tuple(scaled(n_averaged, d) for d in output.decision))

    def categories(self) -> dict[int, list[Label]]:
        """Which column each list of categories belongs to. The file does not say."""
        lists, seen = self.category_lists, self.infos
        splits = [column for column, own in enumerate(seen) if own and own.is_categorical]
        if len(splits) == len(lists) and all(map(_may_be, (seen[c] for c in splits), lists)):
            return dict(zip(splits, lists))
        # Some are ordered or constant, or some codes were not a frame's categories.
        earliest = _first_fits(seen, lists)
        latest = [len(seen) - 1 - column for column in _first_fits(seen[::-1], lists[::-1])][::-1]
        unsure = [c for a, b in zip(earliest, latest) if a != b for c in range(a, b + 1)]
        if len(earliest) < len(lists) or any(seen[column] for column in unsure):
            raise UnsupportedError(
                f"the LightGBM model lists the categories of {len(lists)} columns without naming "
                "the columns, and more than one reading fits; name them all with "
                'categories={"COLUMN": [...]}, or --categories FILE'
            )
        return dict(zip(earliest, lists))


def _may_be(seen: FeatureInfo | None, categories: Sequence[Label]) -> bool:
    """Whether training saw only values that could be codes of these categories."""
    if seen is None:
        return True
    is_whole = seen.low % 1 == 0 and seen.high % 1 == 0
    return is_whole and (seen.is_categorical or seen.low >= 0) and seen.high < len(categories)


def _first_fits(seen: Sequence[FeatureInfo | None], lists: Sequence[Sequence[Label]]) -> list[int]:
    found: list[int] = []
    for column, own in enumerate(seen):
        if len(found) < len(lists) and _may_be(own, lists[len(found)]):
            found.append(column)
    return found
