"""What the five learners share: encode the table, fit an estimator, and write it as a program."""

import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from rulekit.importers.draft import Draft, Part
from rulekit.importers.features import Matrix
from rulekit.importers.kinds import estimate
from rulekit.language.block import Block
from rulekit.language.program import Predict, Program
from rulekit.language.rules import Comments, Rule
from rulekit.learners.fitted.encoding import encode
from rulekit.learners.settings import setting
from rulekit.progress import log, progress
from rulekit.table.training import Training


@dataclass(frozen=True, kw_only=True)
class FittedSettings:
    max_categories: int = setting(
        200, "How many of a column's commonest values get a weight of their own.", at_least=1
    )


class Rows(NamedTuple):
    """At least two classes, one column that varies, and no weight of zero."""

    matrix: np.ndarray
    labels: np.ndarray
    weights: np.ndarray | None


class Fitted(NamedTuple):
    estimator: Any
    iterations: int | None = None
    warning: str | None = None


def fit_with(
    name: str,
    fit: Callable[[Rows], Fitted],
    training: Training,
    settings: FittedSettings,
    has_probabilities: bool = True,
) -> Program:
    """Costs choose the label from the probabilities or, if there are none, weigh the rows."""
    training, prior = replace(training, declared=training.inputs), _prior(training)
    if not has_probabilities and training.output.costs:
        training = replace(training, weights=_costed_weights(training))
    if training.weights is not None and not training.weights.all():
        training = training.take(np.flatnonzero(training.weights))
    constant = Program(training.inputs, training.output, Block.of([prior]))
    if len(np.unique(training.target)) < 2:
        return constant
    features, matrix = encode(training, settings.max_categories)
    if not features:
        return constant
    with _steady(), progress(f"fitting {name}"):
        fitted = fit(Rows(matrix, training.target, training.weights))
    if fitted.warning:
        log.warning(f"{name} {fitted.warning}")
    draft = Draft(training.inputs, training.output)
    part = Part(draft, tuple(fitted.estimator.classes_.tolist()))
    scores, shares, _ = estimate(part, fitted.estimator, Matrix(features))
    fallback = prior.outcome
    line = draft.predict(scores, shares, fallback) if shares else Predict(scores, None, fallback)
    notes = () if fitted.iterations is None else (f" iterations: {fitted.iterations}",)
    return draft.finished(line, Comments(notes))


def counted(estimator: Any, max_iter: int) -> Fitted:
    """A fitted estimator that has `n_iter_`, and a warning if it ran out of them."""
    iterations = max(int(np.max(estimator.n_iter_)), 1)
    stopped = f"did not converge in {max_iter:,} iterations; raise max_iter to let it go on"
    return Fitted(estimator, iterations, stopped if iterations >= max_iter else None)


def _prior(training: Training) -> Rule:
    """The answer that looks at no input."""
    counts = np.bincount(training.target, training.weights, training.output.n_classes)
    label = int((counts @ training.output.cost_matrix()).argmin())
    return Rule((), label, tuple(counts.astype(np.float64).tolist()))


def _costed_weights(training: Training) -> np.ndarray:
    """Each row counts by the mean cost of getting its class wrong. The total stays the same."""
    costs = training.output.cost_matrix()
    regret = np.maximum(costs - costs.diagonal()[:, None], 0).sum(axis=1)
    weights = np.ones(len(training.target)) if training.weights is None else training.weights
    costed = weights * regret[training.target]
    return costed * (weights.sum() / (costed.sum() or 1))


class _Steady:
    """While anything is fitting: one thread of linear algebra, and no library warnings.

    Threads would change the last digits. Both settings belong to the whole process, and the
    members of an ensemble fit side by side, so the first in sets them and the last out undoes it.
    """

    def __init__(self) -> None:
        self.lock, self.users, self.settings = threading.Lock(), 0, ExitStack()

    @contextmanager
    def __call__(self) -> Iterator[None]:
        from sklearn.exceptions import ConvergenceWarning

        with self.lock:
            if not self.users:
                self.settings.enter_context(_thread_pools().limit(limits=1))
                self.settings.enter_context(warnings.catch_warnings())
                warnings.simplefilter("ignore", ConvergenceWarning)
                warnings.filterwarnings("ignore", module="sklearn")
            self.users += 1
        try:
            yield
        finally:
            with self.lock:
                self.users -= 1
                if not self.users:
                    self.settings.close()


@cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


_steady = _Steady()
