"""Support vector machines, linear or with a radial kernel."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

from rulekit.errors import DataError
from rulekit.language.program import Program
from rulekit.learners.fitted.fitting import Fitted, FittedSettings, Rows, fit_with
from rulekit.learners.registry import Learner
from rulekit.learners.settings import setting
from rulekit.table.training import Training

MAX_RADIAL_ROWS = 100_000  # fitting takes at least the square of the rows

_LINEAR_ITERATIONS = 1000


@dataclass(frozen=True, kw_only=True)
class SvmSettings(FittedSettings):
    kernel: Literal["linear", "rbf"] = setting(
        "linear", "linear gives a scorecard; rbf gives a table of support vectors."
    )
    C: float = setting(1.0, "The penalty on rows inside the margin.", above=0, at_most=1e12)
    gamma: float | Literal["scale", "auto"] = setting(
        "scale", "For rbf, how fast a vector's influence fades.", above=0, at_most=1e12
    )


def fit(training: Training, settings: SvmSettings, seed: int) -> Program:
    if settings.kernel == "rbf" and training.table.n_rows > MAX_RADIAL_ROWS:
        raise DataError(
            f"svm with kernel=rbf takes at most {MAX_RADIAL_ROWS:,} rows, as its time grows with "
            "their square; learn from a sample, or set kernel=linear"
        )
    fitted = partial(_linear if settings.kernel == "linear" else _radial, settings)
    return fit_with("svm", fitted, training, settings, has_probabilities=False)


def _linear(settings: SvmSettings, rows: Rows) -> Fitted:
    from sklearn.svm import LinearSVC

    # The primal solver draws no random numbers, which the dual shares between threads.
    estimator = LinearSVC(C=settings.C, dual=False, max_iter=_LINEAR_ITERATIONS).fit(*rows)
    is_stopped = estimator.n_iter_ >= _LINEAR_ITERATIONS
    return Fitted(estimator, warning="did not converge; lower C" if is_stopped else None)


def _radial(settings: SvmSettings, rows: Rows) -> Fitted:
    from sklearn.svm import SVC

    return Fitted(SVC(C=settings.C, gamma=settings.gamma).fit(*rows))


LEARNER = Learner("A support vector machine, linear or with an RBF kernel.", SvmSettings, fit)
