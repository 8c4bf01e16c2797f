"""ID3: multiway splits by information gain, and no pruning."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from rulekit.learners.registry import Learner
from rulekit.learners.trees.counter import Counter
from rulekit.learners.trees.learner import TreeSettings, bins_setting, fit_tree, max_depth_setting

if TYPE_CHECKING:
    from rulekit.learners.trees.growing import Search
    from rulekit.learners.trees.tracing import Trace
    from rulekit.learners.trees.tree import Tree


@dataclass(frozen=True, kw_only=True)
class ID3Settings(TreeSettings):
    intervals: int = bins_setting(5)
    max_depth: int | None = max_depth_setting()

    @property
    def grows_alone(self) -> bool:
        return True

    def build(self, counter: Counter, search: "Search", trace: "Trace | None") -> "Tree":
        from rulekit.learners.trees.binning import Bins
        from rulekit.learners.trees.growing import Method, grow
        from rulekit.learners.trees.impurity import scoring_for
        from rulekit.learners.trees.multiway import score_values

        roots = counter.start()
        score = partial(score_values, scoring_for(counter, roots, "entropy", 0))
        binned = partial(Bins.of(counter, self.intervals).score, score)
        tree = grow(counter, roots, Method(binned, score, max_depth=self.max_depth), search)
        if trace:
            trace.show_gain_ratios(tree)
        return tree


LEARNER = Learner(
    "ID3: a multiway tree by information gain, unpruned", ID3Settings, fit_tree, is_tree=True
)
