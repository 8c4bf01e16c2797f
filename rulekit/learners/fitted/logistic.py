"""Logistic regression."""

from dataclasses import dataclass
from functools import partial

from rulekit.language.program import Program
from rulekit.learners.fitted.fitting import Fitted, FittedSettings, Rows, counted, fit_with
from rulekit.learners.registry import Learner
from rulekit.learners.settings import setting
from rulekit.table.training import Training


@dataclass(frozen=True, kw_only=True)
class LogisticSettings(FittedSettings):
    C: float = setting(1.0, "How closely to fit: less keeps the weights smaller.", above=0)
    max_iter: int = setting(1000, "The most iterations.", at_least=1)
    tol: float = setting(1e-4, "The gradient at which to stop.", above=0, below=1)


def fit(training: Training, settings: LogisticSettings, seed: int) -> Program:
    return fit_with("logistic", partial(_fitted, settings), training, settings)


def _fitted(settings: LogisticSettings, rows: Rows) -> Fitted:
    from sklearn.linear_model import LogisticRegression

    estimator = LogisticRegression(C=settings.C, max_iter=settings.max_iter, tol=settings.tol)
    return counted(estimator.fit(*rows), settings.max_iter)


LEARNER = Learner("Logistic regression: a scorecard with probabilities.", LogisticSettings, fit)
