"""A random forest: bagged CART trees that try a few random inputs at each node."""

import math
from dataclasses import dataclass, fields
from typing import Literal

import numpy as np

from rulekit.errors import SettingError
from rulekit.language.program import Program
from rulekit.learners.ensembles.bagging import Bag, BagSettings, oob_setting
from rulekit.learners.ensembles.members import for_members, size_setting
from rulekit.learners.recipe import Recipe
from rulekit.learners.registry import Learner
from rulekit.learners.settings import setting
from rulekit.learners.trees.cart import CartSettings
from rulekit.learners.trees.learner import max_depth_setting
from rulekit.learners.trees.many import grow_trees
from rulekit.progress import log
from rulekit.table.training import Training
from rulekit.threads import in_parallel

# From this many rows, trees that fit every row of noise make a file that is slow to use.
_LARGE = 10_000
# Averaging smooths too, so a forest's leaves can be this many times smaller than a lone tree's.
_SMOOTHING = 4
_CLEAR_GAIN = 0.1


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
    min_samples_leaf: int | None = setting(
        None,
        "The least weight of rows in a leaf; none is 1, or more if a large table is noisy.",
        at_least=1,
    )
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
    leaf = settings.min_samples_leaf or _leaf_size(for_members(training), settings, seed)
    return _bag(training, settings, leaf).fit(training, seed)


def _bag(training: Training, settings: ForestSettings, leaf: int) -> Bag:
    shared = {field.name for field in fields(CartSettings)} & vars(settings).keys()
    given = {name: getattr(settings, name) for name in shared}
    given["min_samples_leaf"] = leaf
    recipe = Recipe("cart", CartSettings(ccp_alpha=0.0, **given), "tree")
    return Bag(recipe, settings, settings.n_features(len(training.inputs)))


def _leaf_size(rows: Training, settings: ForestSettings, seed: int) -> int:
    """1, unless a trial tree with larger leaves does clearly better on the rows it did not see."""
    n_rows = rows.table.n_rows
    mean_weight = 1.0 if rows.weights is None else float(rows.weights.mean())
    larger = round(mean_weight * math.sqrt(n_rows) / 20)
    if n_rows < _LARGE or larger <= 1:
        return 1

    def loss(leaf: int) -> float:
        bag = _bag(rows, settings, leaf)
        weights = bag.weights(rows, seed)
        ((block, reached),) = grow_trees(
            rows,
            bag.recipe.settings,
            [seed],
            lambda _: weights,
            max_features=bag.max_features,
            leaves=True,
        )
        apart = block.values[reached, 0] - rows.target
        losses = (apart != 0 if rows.output.classes else apart**2) * (weights == 0)
        return float(np.average(losses, weights=rows.weights))

    with_small, with_large = in_parallel(loss, (1, _SMOOTHING * larger))
    if with_large >= (1 - _CLEAR_GAIN) * with_small:
        return 1
    log.info(f"The target is noisy, so the trees grow with min_samples_leaf={larger}.")
    return larger


LEARNER = Learner(
    "A random forest: the mean of many unpruned trees, for classes or numbers",
    ForestSettings,
    fit_forest,
)
