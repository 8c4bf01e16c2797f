"""A random forest: bagged CART trees that try a few random inputs at each node."""

import math
from dataclasses import dataclass, fields
from typing import Literal

from rulekit.errors import SettingError
from rulekit.language.program import Program
from rulekit.learners.ensembles.bagging import Bag, BagSettings, oob_setting
from rulekit.learners.ensembles.members import size_setting
from rulekit.learners.recipe import Recipe
from rulekit.learners.registry import Learner
from rulekit.learners.settings import setting
from rulekit.learners.trees.cart import CartSettings
from rulekit.learners.trees.learner import max_depth_setting
from rulekit.table.training import Training


@dataclass(frozen=True, kw_only=True)
class ForestSettings(BagSettings):
    n_estimators: int = size_setting(100, "The number of trees.")
    task: Literal["classification", "regression"] = setting(
        "classification", "Whether to predict a class, or a number by least squares."
    )
    max_features: Literal["sqrt", "log2"] | int | float | None = setting(
        "sqrt", "The inputs to try at each node: a count, a share, or none for all.", above=0
    )
    criterion: Literal["gini", "entropy"] = setting("gini", "The impurity of a mix of classes.")
    max_depth: int | None = max_depth_setting()
    min_samples_leaf: int = setting(1, "The least weight of rows in a leaf.", at_least=1)
    min_samples_split: int = setting(2, "The least weight of rows in a node to split.", at_least=2)
    max_leaf_nodes: int | None = setting(None, "The most leaves in a tree.", at_least=2)
    oob_score: bool = oob_setting(False)

    def __post_init__(self) -> None:
        if isinstance(self.max_features, float) and self.max_features > 1:
            raise SettingError(
                f"max_features cannot be {self.max_features}; give a count, or a share up to 1"
            )

    def n_features(self, n_inputs: int) -> int:
        match self.max_features:
            case "sqrt":
                count = math.isqrt(n_inputs)
            case "log2":
                count = n_inputs.bit_length() - 1
            case float(share):
                count = int(share * n_inputs)
            case int(given):
                count = given
            case _:
                count = n_inputs
        return max(1, min(count, n_inputs))


def fit_forest(training: Training, settings: ForestSettings, seed: int) -> Program:
    shared = {field.name for field in fields(CartSettings)} & vars(settings).keys()
    tree = CartSettings(ccp_alpha=0.0, **{name: getattr(settings, name) for name in shared})
    bag = Bag(Recipe("cart", tree, "tree"), settings, settings.n_features(len(training.inputs)))
    return bag.fit(training, seed)


LEARNER = Learner(
    "A random forest: the mean of many unpruned trees, for classes or numbers",
    ForestSettings,
    fit_forest,
)
