"""CART: binary splits, and cost-complexity pruning."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Literal

from rulekit.learners.registry import Learner
from rulekit.learners.settings import setting
from rulekit.learners.trees.counter import Counter
from rulekit.learners.trees.learner import TreeSettings, fit_tree, max_depth_setting

if TYPE_CHECKING:
    from rulekit.learners.trees.growing import Search
    from rulekit.learners.trees.tracing import Trace
    from rulekit.learners.trees.tree import Tree


@dataclass(frozen=True, kw_only=True)
class CartSettings(TreeSettings):
    task: Literal["classification", "regression"] = setting(
        "classification", "Whether to predict a class, or a number by least squares."
    )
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

    @property
    def grows_alone(self) -> bool:
        return self.ccp_alpha is None

    def build(self, counter: Counter, search: "Search", trace: "Trace | None") -> "Tree":
        from rulekit.learners.trees import complexity

        tree = self._grow(search, counter)
        if trace:
            trace.show_gains(tree)
        if self.ccp_alpha == 0 or not len(tree.splits.node):
            return tree
        strength, alpha = complexity.strengths(tree), self.ccp_alpha
        if alpha is None:
            folds = counter.folds(self.folds, search.seeds[0])
            grow = partial(self._grow, replace(search, watch=None))
            alphas, losses = complexity.cross_validate(strength, folds, grow)
            alpha = complexity.best_alpha(alphas, losses)
            if trace:
                trace.show_alphas(strength, alphas, losses, alpha)
        if trace:
            trace.show_strengths(tree, strength, alpha)
        return complexity.pruned_at(tree, strength, alpha)

    def _grow(self, search: "Search", counter: Counter) -> "Tree":
        from rulekit.learners.trees.growing import Method, grow
        from rulekit.learners.trees.impurity import scoring_for
        from rulekit.learners.trees.subsets import score_subsets
        from rulekit.learners.trees.thresholds import score_cuts

        roots = counter.start()
        # The lowest settings mean no limit, so that rows may weigh less than 1.
        least = self.min_samples_leaf if self.min_samples_leaf > 1 else 0
        least_parent = self.min_samples_split if self.min_samples_split > 2 else 0
        how = scoring_for(counter, roots, self.criterion, least)
        method = Method(
            partial(score_cuts, how),
            partial(score_subsets, how),
            least_parent=max(least_parent, 2 * least, 2 * counter.is_whole),
            max_depth=self.max_depth,
            max_leaves=self.max_leaf_nodes,
        )
        return grow(counter, roots, method, search)


LEARNER = Learner(
    "CART: a binary tree for classes or numbers, pruned by cross-validation",
    CartSettings,
    fit_tree,
    is_tree=True,
)
