"""A stump: the one best binary split."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from rulekit.learners.registry import Learner
from rulekit.learners.settings import setting
from rulekit.learners.trees.cart import CartSettings
from rulekit.learners.trees.counter import Counter
from rulekit.learners.trees.learner import TreeSettings, fit_tree

if TYPE_CHECKING:
    from rulekit.learners.trees.growing import Search
    from rulekit.learners.trees.tracing import Trace
    from rulekit.learners.trees.tree import Tree


@dataclass(frozen=True, kw_only=True)
class StumpSettings(TreeSettings):
    criterion: Literal["gini", "entropy"] = setting("entropy", "The impurity of a mix of classes.")

    def build(self, counter: Counter, search: "Search", trace: "Trace | None") -> "Tree":
        cart = CartSettings(criterion=self.criterion, max_depth=1, ccp_alpha=0.0)
        return cart.build(counter, search, trace)


LEARNER = Learner("A stump: the one best split in two", StumpSettings, fit_tree, is_tree=True)
