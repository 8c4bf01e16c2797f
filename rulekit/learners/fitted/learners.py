"""Logistic regression, LDA, the perceptron, support vector machines and neural networks.

They differ from scikit-learn's defaults in these ways:

- `perceptron` stops at the first pass that leaves no row wrong. If none does, it warns and keeps
  the pass with the fewest errors. It and the linear `svm` set each class against the rest.
- `lda` shrinks the covariance by 0.01 if the classes differ in a direction in which none varies,
  as when a category belongs to one class alone. With `shrinkage=0` it ignores that direction.
- `svm` is linear by default, with the squared hinge loss. With `kernel=rbf`, each pair of classes
  votes.
- `mlp` defaults to 32 units, a step of 0.01 and `alpha=0.1`, for a smaller file and fewer passes.

With `--cost`, a learner with probabilities learns as usual and picks the class of least expected
cost. `perceptron` and `svm` instead weigh each row by the mean cost of getting its class wrong;
with more than two classes, that forgets which mistake was the costly one.
"""

import numbers
from dataclasses import asdict, dataclass
from functools import partial
from itertools import pairwise
from typing import Any, ClassVar, Literal

import numpy as np

from rulekit.errors import DataError, SettingError
from rulekit.learners.fitted.fitting import (
    EncodedRows,
    Fitted,
    FittedSettings,
    fit_with,
    with_iterations,
)
from rulekit.learners.registry import Learner
from rulekit.learners.settings import setting

MAX_RADIAL_ROWS = 100_000  # fitting takes at least the square of the rows
MAX_WEIGHTS = 1_000_000
_NO_SPREAD = 1e-9  # of standardised columns: less is only rounding
_LEAST_SHRINKAGE = 0.01
_LINEAR_ITERATIONS = 1000


@dataclass(frozen=True, kw_only=True)
class LogisticSettings(FittedSettings):
    C: float = setting(1.0, "How closely to fit: less keeps the weights smaller.", above=0)
    max_iter: int = setting(1000, "The most iterations.", at_least=1)
    tol: float = setting(1e-4, "The gradient at which to stop.", above=0, below=1)

    def fit(self, rows: EncodedRows, seed: int) -> Fitted:
        from sklearn.linear_model import LogisticRegression

        estimator = LogisticRegression(C=self.C, max_iter=self.max_iter, tol=self.tol)
        return with_iterations(estimator.fit(*rows), self.max_iter)


@dataclass(frozen=True, kw_only=True)
class LdaSettings(FittedSettings):
    shrinkage: float | None = setting(
        None,
        "How far to pull the covariance towards a sphere; none does so only if it must.",
        at_least=0,
        at_most=1,
    )

    def fit(self, rows: EncodedRows, seed: int) -> Fitted:
        from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

        (matrix, labels, weights), shrinkage = rows, self.shrinkage
        classes, index, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        shares = np.ones(len(index)) if weights is None else weights
        totals, each = np.bincount(index, shares), np.arange(len(classes))
        means = np.array([np.average(matrix[index == c], 0, shares[index == c]) for c in each])
        offsets = matrix - means[index]
        if shrinkage is None and _differ_without_spread(means, offsets):
            shrinkage = _LEAST_SHRINKAGE
        if is_flat := np.abs(offsets).max() < _NO_SPREAD:
            # There is no covariance to estimate, so take a small sphere: the nearest mean wins.
            offsets = np.tile(np.eye(matrix.shape[1]) / 100, (len(classes), 1))
            index = each.repeat(matrix.shape[1])
        elif weights is not None:
            # scikit-learn takes no weights, so it gets rows with the weighted means and covariance.
            # One of its solvers pools the rows, and the other the classes.
            usual = (totals / sizes)[index] if shrinkage else weights.mean()
            offsets *= np.sqrt(weights / usual)[:, None]
        if is_flat or weights is not None:
            matrix = np.vstack([means[index] + offsets, means[index] - offsets])
            labels = np.tile(classes[index], 2)
        solver = {"solver": "lsqr", "shrinkage": shrinkage} if shrinkage else {}
        estimator = LinearDiscriminantAnalysis(priors=totals / totals.sum(), **solver)
        return Fitted(estimator.fit(matrix, labels))


def _differ_without_spread(means: np.ndarray, offsets: np.ndarray) -> bool:
    """Whether the classes differ in a direction in which none varies. Plain LDA ignores it."""
    variances, directions = np.linalg.eigh(offsets.T @ offsets / len(offsets))
    apart = (means - means[0]) @ directions[:, variances < _NO_SPREAD]
    return bool((np.square(apart) > _NO_SPREAD).any())


@dataclass(frozen=True, kw_only=True)
class PerceptronSettings(FittedSettings):
    max_iter: int = setting(1000, "The most passes over the rows.", at_least=1)
    n_iter_no_change: int = setting(
        30, "Give up after this many passes without fewer errors.", at_least=1
    )
    eta0: float = setting(1.0, "The size of a correction.", above=0, at_most=1e6)
    shuffle: bool = setting(True, "Take the rows in a new order on each pass.")
    has_probabilities: ClassVar = False

    def fit(self, rows: EncodedRows, seed: int) -> Fitted:
        """Stop at the first pass that leaves no row wrong. Failing that, keep the best pass."""
        from sklearn.linear_model import Perceptron

        random = np.random.RandomState(seed)
        estimator = Perceptron(eta0=self.eta0, shuffle=self.shuffle, random_state=random)
        matrix, classes = np.ascontiguousarray(rows.matrix), np.unique(rows.labels)
        fewest, best_pass = np.inf, 0
        for passes in range(1, self.max_iter + 1):
            estimator.partial_fit(matrix, rows.labels, classes, rows.weights)
            errors = np.average(_is_wrong(estimator, matrix, rows.labels), weights=rows.weights)
            if errors < fewest:
                fewest, best_pass = errors, passes
                best = estimator.coef_.copy(), estimator.intercept_.copy()
            if not errors or passes - best_pass >= self.n_iter_no_change:
                break
        estimator.coef_, estimator.intercept_ = best
        warning = (
            f"did not converge in {passes:,} passes, so the classes may not be linearly separable; "
            f"kept the best pass, which has {fewest:.1%} of the rows wrong or on the boundary. "
            "Try logistic or mlp"
        )
        return Fitted(estimator, passes, warning if fewest else None)


def _is_wrong(estimator: Any, matrix: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """A tie counts as wrong, as it does for the correction."""
    scores = matrix @ estimator.coef_.T + estimator.intercept_
    if scores.shape[1] == 1:
        scores = np.hstack([-scores, scores])
    own = scores[labels[:, None] == estimator.classes_]
    return np.asarray((scores >= own[:, None]).sum(axis=1) > 1)


@dataclass(frozen=True, kw_only=True)
class SvmSettings(FittedSettings):
    kernel: Literal["linear", "rbf"] = setting(
        "linear", "linear gives a scorecard; rbf gives a table of support vectors."
    )
    C: float = setting(1.0, "The penalty on rows inside the margin.", above=0, at_most=1e12)
    gamma: float | Literal["scale", "auto"] = setting(
        "scale", "For rbf, how fast a vector's influence fades.", above=0, at_most=1e12
    )
    has_probabilities: ClassVar = False

    def fit(self, rows: EncodedRows, seed: int) -> Fitted:
        from sklearn.svm import SVC, LinearSVC

        if self.kernel == "linear":
            # The primal solver draws no random numbers, which the dual shares between threads.
            estimator = LinearSVC(C=self.C, dual=False, max_iter=_LINEAR_ITERATIONS).fit(*rows)
            is_stopped = estimator.n_iter_ >= _LINEAR_ITERATIONS
            return Fitted(estimator, warning="did not converge; lower C" if is_stopped else None)
        if len(rows.labels) > MAX_RADIAL_ROWS:
            raise DataError(
                f"svm with kernel=rbf takes at most {MAX_RADIAL_ROWS:,} rows, as its time grows "
                "with their square; learn from a sample, or set kernel=linear"
            )
        return Fitted(SVC(C=self.C, gamma=self.gamma).fit(*rows))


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

    def fit(self, rows: EncodedRows, seed: int) -> Fitted:
        from sklearn.neural_network import MLPClassifier

        widths = (rows.matrix.shape[1], *self.layers(), len(set(rows.labels.tolist())))
        n_weights = sum(before * after for before, after in pairwise(widths))
        if n_weights > MAX_WEIGHTS:
            raise SettingError(
                f"this network would have {n_weights:,} weights, and the limit is {MAX_WEIGHTS:,}; "
                "lower hidden_layer_sizes or max_categories"
            )
        given = asdict(self) | {"hidden_layer_sizes": self.layers()}
        del given["max_categories"]
        estimator = MLPClassifier(random_state=seed, **given)
        try:
            estimator.fit(*rows)
        except ValueError as error:  # the weights overflowed
            raise SettingError(f"mlp diverged; lower learning_rate_init ({error})") from error
        return with_iterations(estimator, self.max_iter)


def _learner(name: str, settings: type[FittedSettings], summary: str) -> Learner:
    return Learner(summary, settings, partial(fit_with, name), weighting="overall")


LOGISTIC = _learner(
    "logistic", LogisticSettings, "Logistic regression: a scorecard with probabilities."
)
LDA = _learner("lda", LdaSettings, "Linear discriminant analysis: a scorecard from class means.")
PERCEPTRON = _learner(
    "perceptron", PerceptronSettings, "The perceptron: a linear score, corrected at each error."
)
SVM = _learner("svm", SvmSettings, "A support vector machine, linear or with an RBF kernel.")
MLP = _learner("mlp", MlpSettings, "A neural network with hidden layers, by back-propagation.")
