"""1R: a rule for each value of the one input whose rules make the fewest errors."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from rulekit.learners.registry import Learner
from rulekit.learners.settings import setting
from rulekit.learners.trees.counter import Counter
from rulekit.learners.trees.learner import TreeSettings, fit_tree

if TYPE_CHECKING:
    from rulekit.learners.trees.growing import Search
    from rulekit.learners.trees.tracing import Trace
    from rulekit.learners.trees.tree import Tree


@dataclass(frozen=True, kw_only=True)
class OneRSettings(TreeSettings):
    min_interval: int = setting(
        6, "The least weight of its best class in each interval of a number.", at_least=1
    )
    trace: bool = setting(True, "Print every input's rules, with their errors.")

    def build(self, counter: Counter, search: "Search", trace: "Trace | None") -> "Tree":
        from rulekit.learners.trees.growing import Method, grow
        from rulekit.learners.trees.intervals import score_rule_sets

        score = partial(score_rule_sets, counter.schema, float(self.min_interval))
        method = Method(score, score, max_depth=1)
        if trace:
            search = replace(search, watch=partial(trace.show_rule_sets, counter))
        tree = grow(counter, counter.start(), method, search)
        if trace:
            trace.show_choice(tree)
        return tree


LEARNER = Learner("1R: rules on the one best input", OneRSettings, fit_tree, is_tree=True)
