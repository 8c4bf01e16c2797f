"""The model that is being imported: what it says of its columns and classes, and its answers."""

import re
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from rulekit.errors import UnsupportedError
from rulekit.importers.boosters.estimators import saved_form
from rulekit.importers.boosters.saved import Saved
from rulekit.importers.draft import Part, Verdict
from rulekit.importers.features import Matrix
from rulekit.importers.kinds import ESTIMATORS, class_name, estimate, package_of, require_known
from rulekit.progress import log

NEWEST_SCIKIT_LEARN = (1, 10)


class Answers(NamedTuple):
    predictions: np.ndarray  # indices of classes, or numbers
    probabilities: np.ndarray | None = None
    scores: np.ndarray | None = (
        None  # for each class, to tell a tie where there are no probabilities
    )


class Original(NamedTuple):
    title: str
    names: list[str] | None  # None if it was fitted on an array
    n_features: int
    classes: Sequence[Any] | None
    convert: Callable[[Part, Matrix], Verdict]
    answers: Callable[[Any], Answers]
    saved: Saved | None = None  # if it is a booster


def of_saved(saved: Saved) -> Original:
    classes = range(saved.n_classes) or None

    def answers(rows: Any) -> Answers:
        found = np.asarray(saved.answers(rows), np.float64)
        if found.ndim == 1 and saved.n_classes == 2 and not np.isin(found, (0, 1)).all():
            found = np.column_stack([1 - found, found])
        if found.ndim == 2:
            return Answers(found.argmax(axis=1), found)
        return Answers(found.astype(int) if classes else found)

    title = f"a{'n' * (saved.library == 'XGBoost')} {saved.library} model"
    return Original(title, saved.names, saved.n_features, classes, saved.convert, answers, saved)


def of_fitted(fitted: Any, missing: float | None = None) -> Original:
    if class_name(fitted) == "Booster":
        return of_saved(saved_form(fitted, missing))
    require_known(ESTIMATORS, "model", fitted)
    last = fitted
    while class_name(last) == "Pipeline":
        last = last[-1]
    require_known(ESTIMATORS, "estimator", last)
    _require_fitted(last)
    _mention_newer_version()
    classes = getattr(last, "classes_", None)
    if isinstance(classes, list):
        raise UnsupportedError("the model has several outputs, and a rule file has one")
    title, classes = class_name(fitted), None if classes is None else list(classes)
    if last is not fitted:
        title = f"a pipeline that ends in {class_name(last)}"

    def answers(rows: Any) -> Answers:
        return _answers(fitted, classes, rows)

    if package_of(fitted) != "sklearn":
        saved = saved_form(fitted)
        return of_saved(saved)._replace(title=title, classes=classes, answers=answers)
    first = _first_step(fitted)
    names = [str(name) for name in getattr(first, "feature_names_in_", ())]
    return Original(
        title,
        None if all(re.fullmatch(r"Column_\d+", name) for name in names) else names,
        int(first.n_features_in_),
        classes,
        lambda part, matrix: estimate(part, fitted, matrix),
        answers,
    )


def _first_step(fitted: Any) -> Any:
    """The one that saw the raw columns."""
    while class_name(fitted) == "Pipeline":
        fitted = next(step for _, step in fitted.steps if step not in (None, "passthrough"))
    if not hasattr(fitted, "n_features_in_"):
        raise UnsupportedError(
            f"cannot import the step {type(fitted).__name__}: it does not record its columns"
        )
    return fitted


def _require_fitted(estimator: Any) -> None:
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    try:
        check_is_fitted(estimator)
    except NotFittedError:
        raise UnsupportedError(
            f"this {class_name(estimator)} is not fitted; call fit first"
        ) from None


def _mention_newer_version() -> None:
    from sklearn import __version__

    if tuple(map(int, re.findall(r"\d+", __version__)[:2])) > NEWEST_SCIKIT_LEARN:
        log.warning(
            f"scikit-learn {__version__} is newer than any that rulekit was tested with; "
            "compare the result with the original, by check=data or --check DATA"
        )


def _answers(fitted: Any, classes: list[Any] | None, rows: Any) -> Answers:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about unseen categories, and names of columns
        predictions = np.ravel(fitted.predict(rows))
        if classes is None:
            return Answers(predictions.astype(np.float64))
        index_of = {label: index for index, label in enumerate(classes)}
        labels = np.array([index_of[label] for label in predictions.tolist()], int)
        if hasattr(fitted, "predict_proba"):
            return Answers(labels, np.asarray(fitted.predict_proba(rows), np.float64))
        if not hasattr(fitted, "decision_function"):
            return Answers(labels)
        scores = fitted.decision_function(rows)
    scores = np.column_stack([np.zeros(len(scores)), scores]) if scores.ndim == 1 else scores
    return Answers(labels, None, scores if scores.shape[1] == len(classes) else None)
