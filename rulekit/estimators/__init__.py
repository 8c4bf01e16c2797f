"""A scikit-learn estimator for each learner. Its parameters are the learner's settings."""

from rulekit.estimators.base import Classifier, Regressor, Updatable, WeakClassifier
from rulekit.estimators.making import estimator_class
from rulekit.learners.registry import LEARNERS

_SPECIAL = {"stump": WeakClassifier, "1r": WeakClassifier, "bayes": Updatable}

# Each estimator's learner and base class.
ESTIMATORS = {
    name: (learner, Regressor if name.endswith("Regressor") else _SPECIAL.get(learner, Classifier))
    for learner, (_, *names) in LEARNERS.items()
    for name in names
}
__all__ = list(ESTIMATORS)


def __getattr__(name: str) -> type:
    # Made on first use, so that only that learner is imported. pickle finds it by this name.
    if name not in ESTIMATORS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return globals().setdefault(name, estimator_class(name, *ESTIMATORS[name]))


def __dir__() -> list[str]:
    return __all__
