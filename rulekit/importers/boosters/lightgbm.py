"""LightGBM: how it reads a row, and what each objective does with the sum of the trees."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from rulekit.errors import UnsupportedError
from rulekit.importers.boosters.lightgbm_files import LIBRARY, Contents, Seen
from rulekit.importers.boosters.saved import (
    installed,
    reading,
    require_fields,
    require_width,
    unknown_objective,
    with_categories,
)
from rulekit.importers.boosting import tree_sums
from rulekit.importers.draft import Part, Verdict
from rulekit.importers.features import Do, Matrix, Stage
from rulekit.importers.links import by_sums, through, with_softmax
from rulekit.language.expressions import Call, Chain, Expression
from rulekit.passes.combining import divided, scaled

_FUNCTIONS: dict[str, str | None] = {
    **dict.fromkeys(["regression", "regression_l1", "huber", "fair", "quantile", "mape"]),
    **dict.fromkeys(["lambdarank", "rank_xendcg"]),
    **dict.fromkeys(["poisson", "gamma", "tweedie"], "exp"),
    **dict.fromkeys(["binary", "cross_entropy", "multiclassova"], "sigmoid"),
    "multiclass": "softmax",
}
_FLUSH = Stage(Do.FLUSH, float(np.float32(1e-35)))
# How a split reads its column: by the missing type None, Zero or NaN, or as a category.
_READINGS = [
    (_FLUSH, Stage(Do.FILL, 0.0)),
    (_FLUSH, Stage(Do.BLANK, 0.0)),
    (_FLUSH,),
    (Stage(Do.TRUNCATE),),
]


class LightGBM:
    library = LIBRARY

    def __init__(self, contents: Contents) -> None:
        self.contents = contents
        self.objective, *details = contents.head.get("objective", "custom").split()
        if self.objective not in _FUNCTIONS:
            raise unknown_objective(LIBRARY, self.objective, _FUNCTIONS)
        self.details = dict(detail.partition(":")[::2] for detail in details)
        require_fields(LIBRARY, self.details, "sigmoid num_class sqrt")
        is_nameless = all(re.fullmatch(r"Column_\d+", name) for name in contents.names)
        self.names = None if is_nameless else contents.names
        self.booleans: list[int] = []
        self.n_features = len(contents.names)
        self.n_sums = int(contents.head["num_tree_per_iteration"])
        self.n_classes = 2 if self.objective == "binary" else self.n_sums * (self.n_sums > 1)

    def answers(self, rows: Any) -> Any:
        if self.contents.text is None:
            raise UnsupportedError(
                "LightGBM cannot load its own JSON dump, so there is nothing to compare with; "
                "to check the import, save the model with save_model"
            )
        return installed("lightgbm").Booster(model_str=self.contents.text).predict(rows)

    def convert(self, part: Part, matrix: Matrix) -> Verdict:
        require_width(matrix, self.n_features)
        with reading(LIBRARY):
            is_named = any(f.source in part.draft.category_dtypes for f in matrix.features)
            matrix = with_categories(part.draft, matrix, {} if is_named else self.categories())
            features = [column.then(*stages) for column in matrix.features for stages in _READINGS]
            trees = self.contents.trees
            sums = tree_sums(part, features, trees, [0.0] * self.n_sums)
            if self.contents.head["average_output"]:
                sums = [divided(total, len(trees) // self.n_sums or 1) for total in sums]
            return self.linked(part, sums)

    def linked(self, part: Part, sums: Sequence[Expression]) -> Verdict:
        function, sharpness = _FUNCTIONS[self.objective], float(self.details.get("sigmoid", 1))
        if not part.slots:
            if "sqrt" not in self.details:
                return through(function, scaled(sharpness, sums[0]))
            root = part.named("root", sums[0])
            return Verdict(Chain("*", (root, Call("abs", (root,)))))
        if function not in ("sigmoid", "softmax"):
            raise UnsupportedError(
                f"cannot import a classifier with the objective {self.objective}"
            )
        verdict = by_sums(part, sums)
        if self.objective != "multiclassova":
            return with_softmax(verdict, sharpness)
        return verdict._replace(probabilities=Call("sigmoid", (scaled(sharpness, verdict.scores),)))

    def categories(self) -> dict[int, list[Any]]:
        """Which column each list of categories belongs to. The file does not say."""
        lists, seen = self.contents.category_lists, self.contents.seen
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


def _may_be(seen: Seen | None, categories: Sequence[Any]) -> bool:
    """Whether training saw only values that could be codes of these categories."""
    if seen is None:
        return True
    is_whole = seen.low % 1 == 0 and seen.high % 1 == 0
    return is_whole and (seen.is_categorical or seen.low >= 0) and seen.high < len(categories)


def _first_fits(seen: Sequence[Seen | None], lists: Sequence[Sequence[Any]]) -> list[int]:
    found: list[int] = []
    for column, own in enumerate(seen):
        if len(found) < len(lists) and _may_be(own, lists[len(found)]):
            found.append(column)
    return found
