"""C4.5, with the subsets, winnowing and costs that C5.0 adds."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Literal

import numpy as np

from rulekit.learners.registry import Learner
from rulekit.learners.settings import setting
from rulekit.learners.trees.choosing import by_gain_ratio
from rulekit.learners.trees.counter import Counter
from rulekit.learners.trees.learner import TreeSettings, fit_tree, listed, max_depth_setting
from rulekit.progress import log

if TYPE_CHECKING:
    from rulekit.learners.trees.growing import Method, Search
    from rulekit.learners.trees.tracing import Trace
    from rulekit.learners.trees.tree import Tree

# Each side of a cut holds at least this share of the node's weight per class.
_LEAST_SHARE = 0.1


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
    def grows_alone(self) -> bool:
        return self.winnow

    def build(self, counter: Counter, search: "Search", trace: "Trace | None") -> "Tree":
        from rulekit.learners.trees.growing import grow
        from rulekit.learners.trees.pessimistic import BOUNDS, Pessimist, prune

        if self.winnow:
            search = replace(search, columns=self._winnowed(counter, search))
        roots = counter.start()
        tree = grow(counter, roots, self._method(counter, roots), search)
        if trace:
            trace.show_gain_ratios(tree)
        if not self.prune:
            return tree
        pessimist = Pessimist.of(tree, BOUNDS[self.bound], self.confidence)
        watch = trace.show_estimates if trace else None
        return prune(tree, pessimist, counter if self.raising else None, watch)

    def _method(self, counter: Counter, roots: np.ndarray) -> "Method":
        from rulekit.learners.trees.grouping import score_groupings
        from rulekit.learners.trees.growing import Method
        from rulekit.learners.trees.impurity import scoring_for
        from rulekit.learners.trees.multiway import score_values
        from rulekit.learners.trees.thresholds import score_cuts

        how = scoring_for(counter, roots, "entropy", self.min_samples_leaf)._replace(
            gaps_apart=True, cut_penalty=self.cut_penalty, least_share=_LEAST_SHARE
        )
        n_levels = np.array([len(levels or ()) for levels in counter.schema.levels])
        return Method(
            partial(score_cuts, how),
            partial(score_groupings if self.subsets else score_values, how),
            partial(by_gain_ratio, n_levels),
            least_parent=2 * self.min_samples_leaf,
            max_depth=self.max_depth,
        )

    def _winnowed(self, counter: Counter, search: "Search") -> np.ndarray:
        from rulekit.learners.trees.winnowing import winnow

        def build(rows: Counter, columns: np.ndarray) -> "Tree":
            trial = replace(search, columns=columns, watch=None)
            return replace(self, winnow=False, prune=True).build(rows, trial, None)

        kept = winnow(counter, search.columns, search.seeds[0], build)
        dropped = [counter.schema.inputs[c].name for c in np.setdiff1d(search.columns, kept)]
        log.info("Winnowing dropped %s.", listed(dropped) if dropped else "no input")
        return kept


LEARNER = Learner(
    "C4.5: a tree by gain ratio, pruned by pessimistic error", C45Settings, fit_tree, is_tree=True
)
