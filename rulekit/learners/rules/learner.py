"""The `rules` learner and its settings."""

from dataclasses import dataclass
from typing import Literal

from rulekit.language.program import Program
from rulekit.learners.registry import Learner
from rulekit.learners.settings import setting
from rulekit.table.training import Training


@dataclass(frozen=True, kw_only=True)
class RulesSettings:
    objective: Literal["risk", "labels"] | None = setting(
        None, "What to get right: by default the risk for two classes, and the labels for more."
    )
    order: Literal["falling", "free"] | None = setting(
        None,
        "Whether each rule must be riskier than the next: by default it must, for the risk of "
        "two classes, unless --from names a list that does not fall.",
    )
    max_rules: int | None = setting(
        None, "The most rules, counting the `else` but not a policy's.", at_least=1
    )
    max_conditions: int | None = setting(
        None, "The most conditions, not counting a policy's.", at_least=0
    )
    min_samples_leaf: int | None = setting(
        None,
        "The fewest rows in a rule: by default 30 for risk, less in a small table, and else 1.",
        at_least=1,
    )
    penalty: float = setting(
        1.0, "The price of length: higher gives a shorter list.", at_least=0.001, at_most=1e6
    )
    effort: float = setting(
        1.0, "How long to search: higher is slower and finds better lists.", above=0, at_most=1000
    )


def _fit(training: Training, settings: RulesSettings, seed: int) -> Program:
    from rulekit.learners.rules.fitting import fit_rules

    return fit_rules(training, settings, seed)


def _fits_labels(training: Training, settings: RulesSettings) -> bool:
    objective = settings.objective or ("risk" if training.output.n_classes == 2 else "labels")
    return objective == "labels" or training.goal.flag is not None


LEARNER = Learner(
    "A short, flat list of rules, optimised as a whole.",
    RulesSettings,
    _fit,
    takes_goals=True,
    fits_labels=_fits_labels,
    in_engine="recounts",
)
