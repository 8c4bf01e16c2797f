"""Every learner, by name. To add one, write its module and add one line here."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rulekit.errors import SettingError, suggestion
from rulekit.language.program import Program
from rulekit.table.training import Training

DEFAULT_LEARNER = "rules"

# Each module is under rulekit.learners and defines LEARNER. Importing it must load neither numba
# nor scikit-learn, because the help lists its settings.
MODULES = {
    "rules": "rules.learner",
    "c45": "trees.c45",
    "id3": "trees.id3",
    "cart": "trees.cart",
    "chaid": "trees.chaid",
    "stump": "trees.stump",
    "1r": "one_r",
    "bayes": "bayes",
    "knn": "knn",
    "perceptron": "fitted.perceptron",
    "mlp": "fitted.mlp",
    "logistic": "fitted.logistic",
    "lda": "fitted.lda",
    "svm": "fitted.svm",
    "bagging": "ensembles.bagging",
    "forest": "ensembles.forest",
    "adaboost": "ensembles.adaboost",
    "vote": "ensembles.vote",
    "stack": "ensembles.stack",
}


@dataclass(frozen=True)
class Learner:
    summary: str
    settings: type  # see rulekit.learners.settings
    fit: Callable[[Training, Any, int], Program]  # (training, settings, seed)
    is_tree: bool = False  # `fit` gives one nested block, which can take any form
    takes_weights: bool = True


def learner_named(name: str) -> Learner:
    if name not in MODULES:
        raise SettingError(
            f'no learner is named "{name}"{suggestion(str(name), MODULES) or "."} '
            f"The learners are: {', '.join(MODULES)}"
        )
    learner: Learner = importlib.import_module(f"rulekit.learners.{MODULES[name]}").LEARNER
    return learner
