"""The tree learners: ID3, C4.5, CART, the stump, CHAID and 1R, with their settings.

Importing this does not load numba, because the help lists the settings.

Among the splits whose gain is positive and at least the average, `c45` takes the highest gain
ratio. Gain is measured on the known values and scaled by their share; missing values count as one
more branch in the split information. Each side of a cut needs a tenth of the node's rows per
class, capped at 25, and at least `min_samples_leaf`.

- Pruning makes a subtree a leaf unless that adds more than 0.1 estimated errors. With costs, the
  errors that the bound adds are priced at the mean cost of giving that label wrongly.
- With `cut_penalty`, a number's gain loses log2(distinct values - 1) / rows.
- With `subsets`, values merge pair by pair, least loss of gain first, and the best grouping is
  kept. Its gain loses log2(groupings of that size) / rows.
- `winnow` grows a tree on each half of the rows. An input is dropped unless they do worse without
  it on the other half. All stay if trees on the remaining inputs do worse.

It differs from Quinlan's C4.5 and C5.0 in these ways:

- A row with a missing value is not divided among the branches, because no rule could say that. It
  follows the largest, unless another lowers the total entropy by more than 2 log2(rows) bits.
- Cuts are midpoints, and the binomial bound is exact.
- Raised branches are pruned again in one final pass. There is no global pruning or soft threshold.
- A category with more than 10 values, and more than 0.3 for each row, is taken for an identifier,
  and used only where no other input has any gain.

`cart` grows until its leaves are pure, and prunes the weakest links. Unless you give `ccp_alpha`,
it grows a tree for each of 10 folds and takes the smallest with the least held-out loss. A
category is split into two sets, with missing as one more value. The best pair is found for a
regression, for two classes, and for up to 8 values. Otherwise the values are cut in the order of
the first principal component of their class shares. A regression makes no split that leaves both
means equal. The default size limits allow rows that weigh less than 1.

CHAID: For each input, the two values that differ least by Pearson's chi-square merge, until every
pair differs significantly or two groups are left. A number is first cut into `intervals` of about
equal weight, which merge only with their neighbours; missing may join any. A group that is too
small joins the one most like it. The input with the lowest p-value, times Kass's Bonferroni
multiplier, splits the node. Merged groups are not divided again. With `bonferroni=false`,
`min_samples_leaf=1` and no weights, the merges and tests are those of the `CHAID` package, except
that p-values too small for a double are compared by their logarithms.

`id3` splits until a node is pure or no input divides it. It first cuts each number into
`intervals` of about equal weight, and treats missing values as `c45` does.

`1r` makes a rule for each value of each input, missing included, and keeps the input with the
fewest errors. It prints each input's first 12 rules unless `trace=false`. An interval of a number
grows until its best class has `min_interval` rows, and then while that class is also the next
value's best. Neighbours with the same best class are joined.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from rulekit.language.program import Program
from rulekit.learners.registry import Learner
from rulekit.learners.settings import setting
from rulekit.table.training import Training


def max_depth_setting(default: int | None = None) -> Any:
    return setting(default, "The most splits on the way to a leaf.", at_least=1)


def task_setting() -> Any:
    return setting("classification", "Whether to predict a class, or a number by least squares.")


def _intervals_setting(default: int) -> Any:
    text = "The most intervals that each number is first cut into."
    return setting(default, text, at_least=2, at_most=64)


@dataclass(frozen=True, kw_only=True)
class TreeSettings:
    generalise: bool = setting(
        False, "Turn the tree into rules and drop the tests that do not help, as C4.5 does."
    )
    trace: bool = setting(False, "Print each node's candidates, and each decision to prune.")


def fit_tree(training: Training, settings: TreeSettings, seed: int) -> Program:
    from rulekit.learners.trees.building import fit_counter
    from rulekit.learners.trees.row_counter import RowCounter

    if training.remote is None:
        return fit_counter(RowCounter(training), settings, seed)
    from rulekit.learners.pushdown.counts import engine_counter

    with engine_counter(training) as counter:
        return fit_counter(counter, settings, seed)


@dataclass(frozen=True, kw_only=True)
class ID3Settings(TreeSettings):
    intervals: int = _intervals_setting(5)
    max_depth: int | None = max_depth_setting()


@dataclass(frozen=True, kw_only=True)
class C45Settings(TreeSettings):
    confidence: float = setting(0.25, "Lower values prune harder.", above=0, at_most=0.5)
    prune: bool = setting(True, "Prune the tree by its pessimistic error.")
    raising: bool = setting(True, "Let pruning replace a subtree by its largest branch.")
    bound: Literal["binomial", "normal"] = setting(
        "binomial", "The upper bound on a leaf's error rate that pruning uses."
    )
    min_samples_leaf: int = setting(
        2, "The least weight of rows in two branches of each split.", at_least=1
    )
    max_depth: int | None = max_depth_setting()
    cut_penalty: bool = setting(True, "Charge a number's gain for the choice among its cuts.")
    subsets: bool = setting(False, "Group a category's values, instead of one branch for each.")
    winnow: bool = setting(False, "First drop the inputs that do not help on held-out rows.")


@dataclass(frozen=True, kw_only=True)
class CartSettings(TreeSettings):
    task: Literal["classification", "regression"] = task_setting()
    criterion: Literal["gini", "entropy"] = setting("gini", "The impurity of a mix of classes.")
    max_depth: int | None = max_depth_setting()
    min_samples_leaf: int = setting(1, "The least weight of rows in a leaf.", at_least=1)
    min_samples_split: int = setting(2, "The least weight of rows in a node to split.", at_least=2)
    max_leaf_nodes: int | None = setting(
        None, "The most leaves; the best splits are made first.", at_least=2
    )
    ccp_alpha: float | None = setting(
        None,
        "The impurity that a leaf must save; 0 does not prune, and none cross-validates.",
        at_least=0,
    )
    folds: int = setting(10, "The number of folds that choose ccp_alpha.", at_least=2, at_most=100)


@dataclass(frozen=True, kw_only=True)
class StumpSettings(TreeSettings):
    criterion: Literal["gini", "entropy"] = setting("entropy", "The impurity of a mix of classes.")


@dataclass(frozen=True, kw_only=True)
class ChaidSettings(TreeSettings):
    alpha_merge: float = setting(
        0.05,
        "Values merge while the p-value of their difference is above this.",
        above=0,
        at_most=1,
    )
    alpha_split: float = setting(
        0.05, "A node is split if its best p-value is at most this.", above=0, at_most=1
    )
    bonferroni: bool = setting(True, "Adjust each p-value for the number of possible groupings.")
    intervals: int = _intervals_setting(10)
    max_depth: int | None = max_depth_setting()
    min_samples_leaf: int = setting(5, "The least weight of rows in a leaf.", at_least=1)
    min_samples_split: int = setting(10, "The least weight of rows in a node to split.", at_least=2)


@dataclass(frozen=True, kw_only=True)
class OneRSettings(TreeSettings):
    min_interval: int = setting(
        6, "The least weight of its best class in each interval of a number.", at_least=1
    )
    trace: bool = setting(True, "Print every input's rules, with their errors.")


_tree_learner = partial(Learner, fit=fit_tree, is_tree=True, in_engine="counts")

ID3 = _tree_learner("ID3: a multiway tree by information gain, unpruned", ID3Settings)
C45 = _tree_learner("C4.5: a tree by gain ratio, pruned by pessimistic error", C45Settings)
CART = _tree_learner(
    "CART: a binary tree for classes or numbers, pruned by cross-validation",
    CartSettings,
    is_regression=lambda settings: settings.task == "regression",
)
STUMP = _tree_learner("A stump: the one best split in two", StumpSettings)
CHAID = _tree_learner("CHAID: a multiway tree by chi-square tests", ChaidSettings)
ONE_R = _tree_learner("1R: rules on the one best input", OneRSettings)
