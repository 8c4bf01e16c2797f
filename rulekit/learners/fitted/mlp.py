"""A multilayer perceptron, trained by back-propagation."""

import numbers
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Literal

from rulekit.errors import SettingError
from rulekit.language.program import Program
from rulekit.learners.fitted.fitting import Fitted, FittedSettings, Rows, counted, fit_with
from rulekit.learners.registry import Learner
from rulekit.learners.settings import setting
from rulekit.table.training import Training

MAX_WEIGHTS = 1_000_000


@dataclass(frozen=True, kw_only=True)
class MlpSettings(FittedSettings):
    hidden_layer_sizes: int | str | tuple = setting(
        32, "The units in each hidden layer, as in 32 or 32,16."
    )
    activation: Literal["relu", "tanh", "logistic"] = setting("relu", "What a unit applies.")
    solver: Literal["adam", "sgd", "lbfgs"] = setting("adam", "How gradients change the weights.")
    alpha: float = setting(0.1, "The penalty on squared weights.", at_least=0, at_most=1e6)
    learning_rate_init: float = setting(0.01, "The step of adam and sgd.", above=0, at_most=10)
    max_iter: int = setting(1000, "The most passes over the rows.", at_least=1)
    tol: float = setting(
        1e-4, "The least fall of the loss that counts as progress.", above=0, below=1
    )

    def __post_init__(self) -> None:
        self.layers()

    def layers(self) -> tuple[int, ...]:
        given = self.hidden_layer_sizes
        parts = given if isinstance(given, tuple) else str(given).strip("(),").split(",")
        sizes = [int(p) if isinstance(p, str) and p.strip().isdecimal() else p for p in parts]
        if not all(isinstance(size, numbers.Integral) and int(size) > 0 for size in sizes):
            raise SettingError(
                f"hidden_layer_sizes cannot be {given!r}; it takes a number of units for each "
                "layer, as in 32 or 32,16"
            )
        return tuple(map(int, sizes))


def fit(training: Training, settings: MlpSettings, seed: int) -> Program:
    return fit_with("mlp", partial(_fitted, settings, seed), training, settings)


def _fitted(settings: MlpSettings, seed: int, rows: Rows) -> Fitted:
    from sklearn.neural_network import MLPClassifier

    widths = (rows.matrix.shape[1], *settings.layers(), len(set(rows.labels.tolist())))
    n_weights = sum(before * after for before, after in pairwise(widths))
    if n_weights > MAX_WEIGHTS:
        raise SettingError(
            f"this network would have {n_weights:,} weights, and the limit is {MAX_WEIGHTS:,}; "
            "lower hidden_layer_sizes or max_categories"
        )
    names = ("activation", "solver", "alpha", "learning_rate_init", "max_iter", "tol")
    estimator = MLPClassifier(
        settings.layers(), random_state=seed, **{name: getattr(settings, name) for name in names}
    )
    try:
        estimator.fit(*rows)
    except ValueError as error:  # the weights overflowed
        raise SettingError(f"mlp diverged; lower learning_rate_init ({error})") from error
    return counted(estimator, settings.max_iter)


LEARNER = Learner("A neural network with hidden layers, by back-propagation.", MlpSettings, fit)
