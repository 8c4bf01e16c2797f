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

from __future__ import annotations

import logging
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from rulekit.language.block import Block
from rulekit.language.program import Program
from rulekit.learners.registry import Learner
from rulekit.learners.settings import setting
from rulekit.learners.trees.sorting import PARALLEL_CELLS, sorting_of
from rulekit.progress import log, progress
from rulekit.table.training import Training
from rulekit.threads import in_parallel, thread_count
from rulekit.wording import listed, quoted

if TYPE_CHECKING:
    from rulekit.learners.trees.counter import Counter
    from rulekit.learners.trees.growing import ColumnSearch, Draw, Growth
    from rulekit.learners.trees.tracing import Trace
    from rulekit.learners.trees.tree import Tree

# Small trees grow side by side, up to this many rows and cells in all, to share the work in Python.
_BATCH_ROWS, _BATCH_CELLS = 1_200_000, 18_000_000
_BATCH_COUNTS = 14_000_000  # and up to this many rows times classes
# In C4.5, each side of a cut holds at least this share of the node's weight per class.
_LEAST_SHARE = 0.1


def max_depth_setting(default: int | None = None) -> Any:
    return setting(default, "The most splits on the way to a leaf.", at_least=1)


def task_setting() -> Any:
    return setting("classification", "Whether to predict a class, or a number by least squares.")


def _intervals_setting(default: int) -> Any:
    text = "The most intervals that each number is first cut into."
    return setting(default, text, at_least=2, at_most=64)


@dataclass(frozen=True, kw_only=True)
class TreeSettings(ABC):
    generalise: bool = setting(
        False, "Turn the tree into rules and drop the tests that do not help, as C4.5 does."
    )
    trace: bool = setting(False, "Print each node's candidates, and each decision to prune.")

    @property
    def rule_confidence(self) -> float:
        """The confidence at which `generalise` judges a rule's tests."""
        return 0.25

    @abstractmethod
    def build(self, counter: Counter, search: ColumnSearch, trace: Trace | None) -> Tree:
        """Grow and prune."""


def fit_tree(training: Training, settings: TreeSettings, seed: int) -> Program:
    from rulekit.learners.trees.row_counter import RowCounter

    if training.remote is None:
        return fit_counter(RowCounter(training), settings, seed)
    from rulekit.learners.pushdown.counts import engine_counter

    with engine_counter(training) as counter:
        return fit_counter(counter, settings, seed)


def fit_counter(counter: Counter, settings: TreeSettings, seed: int) -> Program:
    from rulekit.learners.trees.blocks import to_blocks

    (block,), _ = to_blocks(build_tree(counter, settings, [seed]))
    return Program(counter.schema.declared, counter.schema.output, block)


def build_tree(
    counter: Counter, settings: TreeSettings, seeds: Sequence[int], draw: Draw | None = None
) -> Tree:
    from rulekit.learners.trees.growing import ColumnSearch
    from rulekit.learners.trees.tracing import Trace

    is_shown = settings.trace and len(seeds) == 1 and log.isEnabledFor(logging.INFO)
    trace = Trace() if is_shown else None
    columns = np.arange(len(counter.schema.inputs), dtype=np.int32)
    search = ColumnSearch(seeds, columns, draw, trace.note if trace else None)
    return settings.build(counter, search, trace)


class Grown(NamedTuple):
    block: Block
    leaf: np.ndarray | None  # the outcome of every training row, whatever its weight


def grow_trees(
    training: Training,
    settings: TreeSettings,
    seeds: Sequence[int],
    weights_of: Callable[[int], np.ndarray],
    *,
    max_features: int | None = None,
    leaves: bool = False,
) -> list[Grown]:
    """One tree for each seed, with the row weights that `weights_of` gives for its index.

    Those replace the training's own weights. Each node tries `max_features` random columns.
    """
    from rulekit.learners.trees.blocks import to_blocks
    from rulekit.learners.trees.growing import check_counts
    from rulekit.learners.trees.row_counter import RowCounter

    # This sorts on every thread, before each batch takes one.
    n_rows, n_columns = training.table.n_rows, max(len(sorting_of(training).columns), 1)
    n_drawn = max_features or n_columns
    draw = partial(RowCounter.draw, n_drawn=n_drawn) if n_drawn < n_columns else None

    def grow_batch(batch: np.ndarray) -> list[Grown]:
        weights = np.array([weights_of(index) for index in batch.tolist()])
        counter = RowCounter(training, weights, n_drawn / n_columns)
        tree = build_tree(counter, settings, [seeds[index] for index in batch], draw)
        blocks, ends = to_blocks(tree)
        n_leaves = max(block.n_outcomes for block in blocks)
        check_counts(n_leaves * len(seeds), tree.schema)
        advance(len(batch))
        if not leaves:
            return [Grown(block, None) for block in blocks]
        outcome = np.empty(len(tree.split), np.int32)
        outcome[ends] = np.concatenate([np.arange(block.n_outcomes) for block in blocks])
        return list(map(Grown, blocks, outcome[counter.leaves(tree)]))

    size = min(_BATCH_ROWS // n_rows, _BATCH_CELLS // (n_rows * n_columns))
    size = min(size, _BATCH_COUNTS // (n_rows * (training.output.n_classes or 1)))
    size = 1 if _grows_alone(settings) else max(size, 1)
    threads = thread_count() if len(seeds) * n_rows * n_drawn > PARALLEL_CELLS else 1
    n_batches = min(threads * math.ceil(len(seeds) / size / threads), len(seeds))
    batches = np.array_split(np.arange(len(seeds)), n_batches)
    with progress("Growing the trees", len(seeds)) as advance:
        return [grown for batch in in_parallel(grow_batch, batches) for grown in batch]


def _grows_alone(settings: TreeSettings) -> bool:
    """Whether `build` needs a counter with one root, to cut at quantiles or to deal folds."""
    match settings:
        case ID3Settings() | ChaidSettings():
            return True
        case C45Settings(winnow=True) | CartSettings(ccp_alpha=None):
            return True
    return False


@dataclass(frozen=True, kw_only=True)
class ID3Settings(TreeSettings):
    intervals: int = _intervals_setting(5)
    max_depth: int | None = max_depth_setting()

    def build(self, counter: Counter, search: ColumnSearch, trace: Trace | None) -> Tree:
        from rulekit.learners.trees.growing import Growth, grow
        from rulekit.learners.trees.intervals import quantile_scorer
        from rulekit.learners.trees.split_search import score_values, scoring_for

        roots = counter.start()
        score = partial(score_values, scoring_for(counter, roots, "entropy", 0))
        binned = quantile_scorer(counter, self.intervals, score)
        tree = grow(counter, roots, Growth(binned, score, max_depth=self.max_depth), search)
        if trace:
            trace.show_gain_ratios(tree)
        return tree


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

    @property
    def rule_confidence(self) -> float:
        return self.confidence

    def build(self, counter: Counter, search: ColumnSearch, trace: Trace | None) -> Tree:
        from rulekit.learners.trees.growing import grow
        from rulekit.learners.trees.pruning import BOUNDS, error_estimator, prune_by_error

        if self.winnow:
            search = replace(search, columns=self._winnowed(counter, search))
        roots = counter.start()
        tree = grow(counter, roots, self._growth(counter, roots), search)
        if trace:
            trace.show_gain_ratios(tree)
        if not self.prune:
            return tree
        estimator = error_estimator(tree, BOUNDS[self.bound], self.confidence)
        watch = trace.show_estimates if trace else None
        return prune_by_error(tree, estimator, counter if self.raising else None, watch)

    def _growth(self, counter: Counter, roots: np.ndarray) -> Growth:
        from rulekit.learners.trees.growing import Growth, by_gain_ratio
        from rulekit.learners.trees.split_search import score_cuts, score_values, scoring_for
        from rulekit.learners.trees.value_merging import score_groupings

        how = scoring_for(counter, roots, "entropy", self.min_samples_leaf)._replace(
            gaps_apart=True, cut_penalty=self.cut_penalty, least_share=_LEAST_SHARE
        )
        n_levels = np.array([len(levels or ()) for levels in counter.schema.levels])
        return Growth(
            partial(score_cuts, how),
            partial(score_groupings if self.subsets else score_values, how),
            partial(by_gain_ratio, n_levels),
            least_parent=2 * self.min_samples_leaf,
            max_depth=self.max_depth,
        )

    def _winnowed(self, counter: Counter, search: ColumnSearch) -> np.ndarray:
        from rulekit.learners.trees.pruning import winnow

        def build(rows: Counter, columns: np.ndarray) -> Tree:
            trial = replace(search, columns=columns, watch=None)
            return replace(self, winnow=False, prune=True).build(rows, trial, None)

        kept = winnow(counter, search.columns, search.seeds[0], build)
        dropped = [counter.schema.inputs[c].name for c in np.setdiff1d(search.columns, kept)]
        log.info("Winnowing dropped %s.", listed(map(quoted, dropped)) if dropped else "no input")
        return kept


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

    def build(self, counter: Counter, search: ColumnSearch, trace: Trace | None) -> Tree:
        from rulekit.learners.trees import pruning

        tree = self._grow(search, counter)
        if trace:
            trace.show_gains(tree)
        if self.ccp_alpha == 0 or not len(tree.splits.node):
            return tree
        strength, alpha = pruning.strengths(tree), self.ccp_alpha
        if alpha is None:
            folds = counter.folds(self.folds, search.seeds[0])
            grow = partial(self._grow, replace(search, watch=None))
            alphas, losses = pruning.cross_validate(strength, folds, grow)
            alpha = pruning.best_alpha(alphas, losses)
            if trace:
                trace.show_alphas(strength, alphas, losses, alpha)
        if trace:
            trace.show_strengths(tree, strength, alpha)
        return pruning.pruned_at(tree, strength, alpha)

    def _grow(self, search: ColumnSearch, counter: Counter) -> Tree:
        from rulekit.learners.trees.growing import Growth, grow
        from rulekit.learners.trees.split_search import score_cuts, score_subsets, scoring_for

        roots = counter.start()
        # The lowest settings mean no limit, so that rows may weigh less than 1.
        least = self.min_samples_leaf if self.min_samples_leaf > 1 else 0
        least_parent = self.min_samples_split if self.min_samples_split > 2 else 0
        how = scoring_for(counter, roots, self.criterion, least)
        growth = Growth(
            partial(score_cuts, how),
            partial(score_subsets, how),
            least_parent=max(least_parent, 2 * least, 2 * counter.is_whole),
            max_depth=self.max_depth,
            max_leaves=self.max_leaf_nodes,
        )
        return grow(counter, roots, growth, search)


@dataclass(frozen=True, kw_only=True)
class StumpSettings(TreeSettings):
    criterion: Literal["gini", "entropy"] = setting("entropy", "The impurity of a mix of classes.")

    def build(self, counter: Counter, search: ColumnSearch, trace: Trace | None) -> Tree:
        cart = CartSettings(criterion=self.criterion, max_depth=1, ccp_alpha=0.0)
        return cart.build(counter, search, trace)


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

    def build(self, counter: Counter, search: ColumnSearch, trace: Trace | None) -> Tree:
        from rulekit.learners.trees.growing import Growth, by_gain_from, grow
        from rulekit.learners.trees.intervals import quantile_scorer
        from rulekit.learners.trees.value_merging import Merging, score_merged

        roots = counter.start()
        how = Merging(float(self.alpha_merge), float(self.min_samples_leaf), self.bonferroni, False)
        in_order = partial(score_merged, how._replace(is_ordered=True))
        growth = Growth(
            quantile_scorer(counter, self.intervals, in_order),
            partial(score_merged, how),
            partial(by_gain_from, -math.log(self.alpha_split)),
            least_parent=max(self.min_samples_split, 2 * self.min_samples_leaf),
            max_depth=self.max_depth,
        )
        tree = grow(counter, roots, growth, search)
        if trace:
            trace.show_tests(tree)
        return tree


@dataclass(frozen=True, kw_only=True)
class OneRSettings(TreeSettings):
    min_interval: int = setting(
        6, "The least weight of its best class in each interval of a number.", at_least=1
    )
    trace: bool = setting(True, "Print every input's rules, with their errors.")

    def build(self, counter: Counter, search: ColumnSearch, trace: Trace | None) -> Tree:
        from rulekit.learners.trees.growing import Growth, grow
        from rulekit.learners.trees.intervals import score_rule_sets

        score = partial(score_rule_sets, counter.schema, float(self.min_interval))
        growth = Growth(score, score, max_depth=1)
        if trace:
            search = replace(search, watch=partial(trace.show_rule_sets, counter))
        tree = grow(counter, counter.start(), growth, search)
        if trace:
            trace.show_choice(tree)
        return tree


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
