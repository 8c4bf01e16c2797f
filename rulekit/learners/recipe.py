"""A learner with its settings and its form: all that it takes to turn rows into a program."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from rulekit.errors import SettingError
from rulekit.language.program import Program
from rulekit.learners.registry import DEFAULT_LEARNER, Learner, learner_named
from rulekit.learners.self_training import SelfTraining, self_labelled, split_settings
from rulekit.learners.settings import resolve
from rulekit.table.training import Training

FORMS = ("tree", "paths", "simple")


@dataclass(frozen=True)
class Recipe:
    name: str
    settings: Any
    form: str | None = None
    seed: int = 0
    self_training: SelfTraining | None = None

    @classmethod
    def of(
        cls,
        learner: str | None = None,
        settings: Mapping[str, Any] | None = None,
        form: str | None = None,
        seed: int = 0,
    ) -> Self:
        """Check what the user asked for, before any data is read."""
        name = learner or DEFAULT_LEARNER
        found = learner_named(name)
        if form is not None and form not in FORMS:
            raise SettingError(f'no form is named "{form}"; the forms are {", ".join(FORMS)}')
        if form is not None and not found.is_tree:
            raise SettingError(
                f"the learner {name} does not make one tree, so it has no form {form}; "
                "leave the form out, or choose a tree learner such as c45"
            )
        if not 0 <= seed < 2**32:
            raise SettingError(f"the seed cannot be {seed}; it takes 0 to {2**32 - 1}")
        self_training, own = split_settings(settings or {})
        return cls(name, resolve(found.settings, own, name), form, seed, self_training)

    @property
    def learner(self) -> Learner:
        return learner_named(self.name)

    @property
    def is_regression(self) -> bool:
        return getattr(self.settings, "task", None) == "regression"

    def fit(self, training: Training) -> Program:
        if training.weights is not None and not self.learner.takes_weights:
            raise SettingError(f"the learner {self.name} takes no row weights; leave them out")
        if training.remote is not None:
            from rulekit.learners.pushdown.fitting import fit_remote

            return fit_remote(self, training)
        if self.self_training:
            training = self_labelled(self.fit_unshaped, training, self.self_training)
        return self.shape(self.fit_unshaped(training), training)

    def fit_unshaped(self, training: Training) -> Program:
        return self.learner.fit(training, self.settings, self.seed)

    def shape(self, program: Program, training: Training) -> Program:
        """Give a learner's own program the form that was asked for."""
        if not self.learner.is_tree:
            return program
        if getattr(self.settings, "generalise", False):
            from rulekit.learners.rules.generalise import generalise

            return generalise(program, training, getattr(self.settings, "confidence", 0.25))
        if self.form == "tree":
            return program
        if self.form == "paths":
            from rulekit.passes.paths import to_paths

            return to_paths(program)
        from rulekit.passes.simplify import simplify
        from rulekit.runtime.recount import recount

        return recount(simplify(program, keep_counts=False), training)
