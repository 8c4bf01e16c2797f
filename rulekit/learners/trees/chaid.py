"""CHAID: merge values by chi-square tests, and split for as long as a test is significant."""

import math
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from rulekit.learners.registry import Learner
from rulekit.learners.settings import setting
from rulekit.learners.trees.choosing import by_gain_from
from rulekit.learners.trees.counter import Counter
from rulekit.learners.trees.learner import TreeSettings, bins_setting, fit_tree, max_depth_setting

if TYPE_CHECKING:
    from rulekit.learners.trees.growing import Search
    from rulekit.learners.trees.tracing import Trace
    from rulekit.learners.trees.tree import Tree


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
    intervals: int = bins_setting(10)
    max_depth: int | None = max_depth_setting()
    min_samples_leaf: int = setting(5, "The least weight of rows in a leaf.", at_least=1)
    min_samples_split: int = setting(10, "The least weight of rows in a node to split.", at_least=2)

    @property
    def grows_alone(self) -> bool:
        return True

    def build(self, counter: Counter, search: "Search", trace: "Trace | None") -> "Tree":
        from rulekit.learners.trees.binning import Bins
        from rulekit.learners.trees.chi_square import Merging, score_merged
        from rulekit.learners.trees.growing import Method, grow

        roots = counter.start()
        how = Merging(float(self.alpha_merge), float(self.min_samples_leaf), self.bonferroni, False)
        in_order = partial(score_merged, how._replace(is_ordered=True))
        method = Method(
            partial(Bins.of(counter, self.intervals).score, in_order),
            partial(score_merged, how),
            partial(by_gain_from, -math.log(self.alpha_split)),
            least_parent=max(self.min_samples_split, 2 * self.min_samples_leaf),
            max_depth=self.max_depth,
        )
        tree = grow(counter, roots, method, search)
        if trace:
            trace.show_tests(tree)
        return tree


LEARNER = Learner(
    "CHAID: a multiway tree by chi-square tests", ChaidSettings, fit_tree, is_tree=True
)
