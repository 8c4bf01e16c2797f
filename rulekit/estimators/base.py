"""What every estimator does. `making` adds the parameters."""

import numbers
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import (
    check_array,
    check_is_fitted,
    check_random_state,
    column_or_1d,
    validate_data,
)

from rulekit.errors import DataError
from rulekit.evaluation import importance
from rulekit.language.program import Output, Program
from rulekit.learners.recipe import Recipe
from rulekit.learners.registry import learner_named
from rulekit.learners.settings import declared
from rulekit.learning import fitted
from rulekit.model import Model
from rulekit.table import labels
from rulekit.table.columns import Table, is_missing, kind_of
from rulekit.table.data import ColumnData, Data
from rulekit.table.frames import Frame
from rulekit.table.libraries import any_column, library_frame, library_of
from rulekit.table.options import AS_IS
from rulekit.table.reading import open_frame, read_labelled
from rulekit.table.training import Training
from rulekit.table.weights import MAX_COUNT

_SAMPLED_VALUES = 500


class Estimator(BaseEstimator):
    _learner: ClassVar[str]
    _fixed_settings: ClassVar[dict[str, str]] = {}
    model_: Model
    _names: Sequence[str]
    _importances: np.ndarray | None
    _sample: Table | None

    def fit(self, X: Data, y: ColumnData, sample_weight: ColumnData | None = None) -> Self:
        """Learn `model_`. X may hold numbers, text, booleans, dates and missing values."""
        recipe = self._recipe(**_as_counts(sample_weight), costs=None)
        training = self._training(recipe, X, y)
        # A fold of cross-validation may lack a rare class.
        if costs := labels.costs_of(vars(self).get("costs"), training.output.classes, lenient=True):
            training = replace(training, output=replace(training.output, costs=costs))
        return self._keep(fitted(recipe, training), training, y)

    def predict(self, X: Data) -> np.ndarray:
        rows = self._rows(X)
        return self.model_.predict(rows, AS_IS)

    def explain(self, X: Data) -> np.ndarray:
        """The name, or else the number, of the rule that fires for each row."""
        rows = self._rows(X)
        return self.model_.explain(rows, AS_IS)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the model's work, found on first use."""
        check_is_fitted(self)
        if self._importances is None:
            program = self.model_.program
            if self._sample is None:
                shares = importance.by_impurity(program)
            else:
                shares = importance.by_shuffling(program, self._sample)
            self._importances = np.array([shares.get(name, 0.0) for name in self._names])
        return self._importances

    def set_params(self, **params: object) -> Self:
        """Set parameters. An ensemble also takes `member__setting`, as a grid search needs."""
        nested = [key for key in params if "__" in key and hasattr(self, "member_settings")]
        values = {key: params.pop(key) for key in nested}
        super().set_params(**params)
        for key, value in values.items():
            member, _, name = key.partition("__")
            others = vars(self)["member_settings"] or {}
            self.member_settings = {**others, member: {**others.get(member, {}), name: value}}
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def _recipe(self, **overrides: object) -> Recipe:
        keywords = self.get_params(deep=False) | self._fixed_settings | overrides
        for member, own in (keywords.pop("member_settings", None) or {}).items():
            keywords |= {f"{member}.{name}": value for name, value in own.items()}
        seed = keywords.pop("random_state")
        if not isinstance(seed, numbers.Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        # A setting may have the name of an option that estimators lack, such as max_rules.
        own = declared(learner_named(self._learner).settings)
        settings = {name: keywords.pop(name) for name in own if name in keywords}
        return Recipe.of(self._learner, settings, seed=int(seed), **keywords)

    def _training(self, recipe: Recipe, X: Data, y: ColumnData) -> Training:
        if hasattr(self, "model_"):
            del self.model_  # it must not outlive a fit that fails
        frame = checked_frame(self, X, reset=True)
        self._names = frame.names
        try:
            return recipe.read(frame, checked_target(y), AS_IS)
        except DataError:
            refuse_odd_cells(X)
            raise

    def _keep(self, program: Program, training: Training, y: ColumnData) -> Self:
        self.model_ = Model(program)
        self._importances = None
        self._sample = None if importance.has_telling_counts(program) else _sample(training.table)
        if program.provenance.iterations is not None:
            self.n_iter_ = program.provenance.iterations
        return self

    def _rows(self, X: Any) -> Any:
        """X itself, if it is plainly like the X of `fit`: the checks outlast a small batch."""
        if hasattr(self, "model_") and len(self._names) == len(self.model_.program.inputs):
            names = vars(self).get("feature_names_in_")
            if names is None:
                is_alike = type(X) is np.ndarray and X.dtype.kind == "f" and X.size > 0
                is_alike = is_alike and X.shape[1:] == (len(self._names),)
            else:
                is_alike = library_of(X) == "pandas" and X.ndim == 2
                is_alike = is_alike and X.columns.tolist() == names.tolist() == list(self._names)
            if is_alike:
                return X
        return self._frame(X)

    def _frame(self, X: Data) -> Frame:
        """The columns under the names that they had in `fit`: scikit-learn goes by position."""
        check_is_fitted(self)
        frame = checked_frame(self, X, reset=False)
        return Frame(self._names, frame.n_rows, frame.fetch, frame.source)


class Regressor(RegressorMixin, Estimator):
    _fixed_settings: ClassVar[dict[str, str]] = {"task": "regression"}


class Classifier(ClassifierMixin, Estimator):
    def predict(self, X: Data) -> np.ndarray:
        """A label for each row, or None where a policy abstains."""
        labels = super().predict(X)
        if self.model_.program.abstentions:
            return labels
        return labels.astype(self.classes_.dtype, copy=False)

    def score(self, X: Data, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The accuracy. A row with no answer counts as wrong."""
        check_is_fitted(self)
        if not self.model_.program.abstentions:
            return float(super().score(X, y, sample_weight))
        weights = None if sample_weight is None else np.asarray(sample_weight)
        return float(np.average(self.predict(X) == np.ravel(y), weights=weights))

    def predict_proba(self, X: Data) -> np.ndarray:
        """A probability for each row and each of `classes_`."""
        rows = self._rows(X)
        return self.model_.predict_proba(rows, AS_IS)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = learner_named(self._learner).takes_many_classes
        return tags

    def _keep(self, program: Program, training: Training, y: ColumnData) -> Self:
        classes, dtype = program.output.classes or (), getattr(y, "dtype", None)
        if not isinstance(dtype, np.dtype) or dtype.kind not in "iufM":
            dtype = np.dtype(object) if isinstance(classes[0], str) else None
        self.classes_ = np.array(classes, dtype)
        return super()._keep(program, training, y)


class WeakClassifier(Classifier):
    """One that asks a single question, and so is not expected to score well."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True
        return tags


class Updatable(Classifier):
    def partial_fit(
        self,
        X: Data,
        y: ColumnData,
        classes: ColumnData | None = None,
        sample_weight: ColumnData | None = None,
    ) -> Self:
        """Learn from more rows. The first call may name `classes` that its own rows lack."""
        from rulekit.learners.bayes.learner import update

        if not hasattr(self, "model_"):
            recipe = self._recipe(**_as_counts(sample_weight), costs=None, positive=None)
            training = self._with_classes(self._training(recipe, X, y), classes)
            return self._keep(fitted(recipe, training), training, y)
        program, frame, target = self.model_.program, self._frame(X), checked_target(y)
        weight, count = _as_counts(sample_weight).values()
        training = read_labelled(
            frame,
            program,
            target=target,
            weight=weight,
            count=count,
            used=self._names,
            options=AS_IS,
        )
        return self._keep(update(program, training), training, y)

    def _with_classes(self, training: Training, promised: ColumnData | None) -> Training:
        seen = classes = training.output.classes or ()
        if promised is not None:
            classes, _ = labels.classes_of(any_column("classes", promised))
        if strays := [label for label in seen if label not in classes]:
            raise DataError(f"y holds {strays[0]!r}, {labels.not_a_class(strays[0], classes)}")
        output = Output(
            training.output.name, classes, labels.costs_of(vars(self)["costs"], classes)
        )
        target = np.array([classes.index(label) for label in seen], np.int32)[training.target]
        return replace(training, output=output, target=target).with_event(vars(self)["positive"])


def _as_counts(given: ColumnData | None) -> dict[str, ColumnData | None]:
    """scikit-learn's weights count rows. Fractions cannot, so of those only the ratios matter."""
    if given is None or isinstance(given, str):
        return {"weight": None, "count": given}
    numbers = labels.numbers_of(any_column("sample_weight", given), "weight")
    are_whole = (numbers == np.floor(numbers)).all() and numbers.max(initial=0) <= MAX_COUNT
    return {"weight": None if are_whole else given, "count": given if are_whole else None}


def _sample(table: Table) -> Table:
    """Some values of each column, drawn apart, so that the estimator keeps no copy of the rows."""
    draws = np.random.default_rng(0).integers(
        table.n_rows, size=(len(table.columns), _SAMPLED_VALUES)
    )
    columns = (replace(c, values=c.values[rows]) for c, rows in zip(table.columns, draws))
    return Table(tuple(columns), _SAMPLED_VALUES)


class CellTypeError(DataError, TypeError):
    """Also a TypeError, as scikit-learn expects."""


def checked_frame(estimator: Estimator, X: Data, reset: bool) -> Frame:
    """Record the number and the names of the columns, or hold them to those of `fit`."""
    frame = library_frame(X)
    if frame is None:
        # Left to itself, numpy turns the numbers in a mixed list into text.
        X = np.array(X, object) if isinstance(X, list | tuple) else X
        X = check_array(X, dtype=None, ensure_all_finite=False, estimator=estimator)
        frame = open_frame(X, AS_IS)
    validate_data(estimator, X, reset=reset, skip_check_array=True)
    return frame


def checked_target(y: ColumnData) -> ColumnData:
    """A series stays one, because its name becomes that of the output."""
    return y if library_of(y) and not hasattr(y, "columns") else column_or_1d(y, warn=True)


def refuse_odd_cells(X: Data) -> None:
    """Say so if reading an array failed on a cell such as a dict."""
    if isinstance(X, np.ndarray) and X.dtype == object:
        for python_type, cell in {type(cell): cell for cell in X.flat}.items():
            if kind_of(python_type) is None and not is_missing(cell):
                raise CellTypeError(
                    "each cell of the X argument must be a string, a number, a boolean or a date, "
                    f"not a {python_type.__name__}"
                )
