"""Find which kind of model a fitted object or a file holds."""

import codecs
import json
import os
import warnings
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from rulekit.errors import UnsupportedError
from rulekit.files import PathLike
from rulekit.importers.boosters import catboost
from rulekit.importers.boosters.booster import Booster, reading
from rulekit.importers.boosters.lightgbm import LightGBM
from rulekit.importers.boosters.ubjson import read_ubjson
from rulekit.importers.boosters.xgboost import XGBoost
from rulekit.importers.draft import DraftPart, ModelOutput
from rulekit.importers.features import Features
from rulekit.importers.originals import Answers, Original, about_file, check_size, rarer_class
from rulekit.importers.registry import (
    BOOSTER_PACKAGES,
    ESTIMATORS,
    applied_steps,
    class_name,
    converter_of,
    estimate,
    package_of,
    scikit_learn_version,
    wrapped,
)
from rulekit.importers.scikit.calibration import positive_label
from rulekit.language.limits import MAX_FILE_BYTES
from rulekit.language.values import Label
from rulekit.progress import log
from rulekit.table.data import Data

NEWEST_SCIKIT_LEARN = (1, 10)
_ZLIB_STARTS = (b"\x78\x01", b"\x78\x5e", b"\x78\x9c", b"\x78\xda")
# Protocol 2 or later, then joblib's other compressors: gzip, bz2, xz, lzma and lz4.
_PICKLE_STARTS = (b"\x80", b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x5d\x00", b"\x04\x22\x4d\x18")
_XGBOOST_OTHER_STARTS = (b"binf", b"booster[", b"[")  # its old binary format, and its dumps


def load_original(model: object, allow_pickle: bool, missing: float | None) -> Original:
    """`model` is a fitted object or a path. `missing` is for XGBoost's boosters and files."""
    if not isinstance(model, str | os.PathLike):
        return _of_fitted(model, missing)
    with about_file(model), Path(model).open("rb") as stream:
        content = stream.read(MAX_FILE_BYTES + 1)
        if content.startswith(_PICKLE_STARTS + _ZLIB_STARTS):
            return _of_fitted(_unpickled(model, allow_pickle), missing)
        check_size(len(content))
        found = _saved_booster(content.removeprefix(codecs.BOM_UTF8), missing)
    found.is_from_file = True
    return found


def _of_fitted(fitted: object, missing: float | None) -> Original:
    is_bare = class_name(fitted) in ("Booster", "CatBoost")
    return _live_booster(fitted, missing) if is_bare else Estimator(fitted)


class Estimator(Original):
    """A model with scikit-learn's interface, which may be a pipeline or wrap another."""

    def __init__(self, fitted: Any) -> None:
        self.fitted, self.layers = fitted, _layers(fitted)
        is_scikit = package_of(fitted) not in BOOSTER_PACKAGES
        if is_scikit and (version := scikit_learn_version()) > NEWEST_SCIKIT_LEARN:
            log.warning(
                f"scikit-learn {version[0]}.{version[1]} is newer than any that rulekit was tested "
                "with; compare the result with the original, by check=data or --check DATA"
            )
        classes = getattr(fitted, "classes_", None)
        if isinstance(classes, list):
            raise UnsupportedError("the model has several outputs, and a rule file has one")
        self.classes = None if classes is None else list(classes) or None
        self.title, last = class_name(fitted), class_name(self.layers[-1])
        if self.title == "Pipeline":
            self.title = f"a pipeline that ends in {last}"
        elif len(self.layers) > 1:
            self.title += f" around {last}"
        first = _first_step(fitted)
        self.booster = _live_booster(first) if package_of(first) in BOOSTER_PACKAGES else None
        if own := self.booster:
            self.names, self.n_features, self.booleans = own.names, own.n_features, own.booleans
            self.library, self.missing = own.library, own.missing
        else:
            self.names = list(map(str, getattr(first, "feature_names_in_", ()))) or None
            self.n_features = int(first.n_features_in_)
        if self.classes and len(self.classes) == 2:
            self.event, self.rarer = self._event(self.classes), self._rarer()

    def convert(self, part: DraftPart, matrix: Features) -> ModelOutput:
        if self.booster and len(self.layers) == 1:
            return self.booster.convert(part, matrix)
        return estimate(part, self.fitted, matrix)

    def answers(self, rows: Data) -> Answers:
        fitted, classes = self.fitted, self.classes
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about unseen categories, and names of columns
            predictions = np.asarray(fitted.predict(rows))
            if classes and predictions.shape[1:] == (2,):  # XGBoost's softprob flags each of two
                predictions = np.array(classes)[predictions.argmax(axis=1)]
            predictions = predictions.ravel()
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

    def _event(self, classes: Sequence[Label]) -> int | None:
        labels = (positive_label(own) for own in self.layers if "Threshold" in class_name(own))
        return next((classes.index(label) for label in labels if label in classes), None)

    def _rarer(self) -> int | None:
        last = self.layers[-1]
        is_resampled = any(package_of(layer) == "imblearn" for layer in self.layers)
        if is_resampled or getattr(last, "class_weight", None) is not None:
            return None
        if package_of(last) in BOOSTER_PACKAGES:
            return (self.booster or _live_booster(last)).rarer
        return rarer_class(_share_in_training(last))


def _layers(fitted: object, role: str = "model") -> list[object]:
    """The model and each estimator that it wraps, outermost first. All must be known and fitted."""
    converter_of(fitted, ESTIMATORS, role)
    if class_name(fitted) not in ("Pipeline", "FixedThresholdClassifier", "FrozenEstimator"):
        _require_fitted(fitted)
    is_last = class_name(fitted) != "Pipeline" and wrapped(fitted) is None
    return [fitted] if is_last else [fitted, *_layers(wrapped(fitted), "estimator")]


def _share_in_training(fitted: Any) -> float | None:
    """The second class's share of the rows, for the scikit-learn classifiers that record it."""
    match ESTIMATORS[class_name(fitted)]:
        case "scikit.trees.tree":
            return float(fitted.tree_.value[0, 0, 1])
        case "scikit.trees.forest":
            return float(np.mean([tree.tree_.value[0, 0, 1] for tree in fitted.estimators_]))
        case "scikit.trees.gradient" if fitted.init is None:
            return float(fitted.init_.class_prior_[1])
        case "scikit.trees.histogram":
            return float(1 + np.tanh(fitted._baseline_prediction.item() / 2)) / 2
        case _ if class_name(fitted) == "LinearDiscriminantAnalysis":
            return float(fitted.priors_[1])
    counts = getattr(fitted, "class_count_", None)
    return None if counts is None else float(counts[1] / counts.sum())


def _first_step(fitted: Any) -> Any:
    """The first step of a pipeline, which records the raw columns."""
    while wrapped(fitted) is not None:
        fitted = applied_steps(fitted)[0]
    if not hasattr(fitted, "n_features_in_"):
        raise UnsupportedError(
            f"cannot import the step {type(fitted).__name__}: it does not record its columns"
        )
    return fitted


def _require_fitted(estimator: object) -> None:
    if not _is_fitted(estimator):
        raise UnsupportedError(f"this {class_name(estimator)} is not fitted; call fit first")
    if not getattr(estimator, "refit", True) and class_name(estimator).endswith("SearchCV"):
        raise UnsupportedError("this search keeps no model; fit it with refit=True")


def _is_fitted(estimator: Any) -> bool:
    if package_of(estimator) == "catboost":
        return bool(estimator.is_fitted())
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    try:
        check_is_fitted(estimator)
    except NotFittedError:
        return False
    return True


def booster(part: DraftPart, fitted: object, matrix: Features) -> ModelOutput:
    return _live_booster(fitted).convert(part, matrix)


def _live_booster(fitted: Any, missing: float | None = None) -> Booster:
    """Read a live booster through its saved form. `missing` is for a bare XGBoost booster."""
    if package_of(fitted) == "catboost":
        _require_fitted(fitted)
        return catboost.of_model(fitted)
    is_bare = class_name(fitted) == "Booster"
    if callable(getattr(fitted, "objective", None)):
        raise UnsupportedError(
            f"cannot import the objective {getattr(fitted.objective, '__name__', 'function')}: "
            "it is Python code, so the model does not record how sums become answers"
        )
    if package_of(fitted) == "lightgbm":
        if str(getattr(fitted, "pred_early_stop", False)).lower() in ("true", "+"):
            raise UnsupportedError(
                "cannot import pred_early_stop=True: it skips trees for some rows, which changes "
                "their answers; call set_params(pred_early_stop=False), and validate that model"
            )
        # The text stops at the best iteration, as `predict` does.
        return LightGBM((fitted if is_bare else fitted.booster_).model_to_string())
    document = json.loads((fitted if is_bare else fitted.get_booster()).save_raw("json"))
    return XGBoost(document, missing if is_bare else fitted.missing, not is_bare)


def _saved_booster(content: bytes, missing: float | None) -> Booster:
    if content.startswith(b"CBM1"):
        return catboost.of_model(catboost.load_model(content, "cbm"))
    if content.startswith((b"tree\n", b"tree\r\n")):
        with reading("LightGBM"):
            return LightGBM(content.decode())
    if content.startswith(_XGBOOST_OTHER_STARTS):
        raise UnsupportedError(
            "this looks like XGBoost's old binary format, or like its dump, which lacks the "
            'objective and the base score; save the model as JSON: model.save_model("model.json")'
        )
    if content.startswith(b"{L"):
        with reading("XGBoost"):
            return XGBoost(read_ubjson(BytesIO(content)), missing)
    try:
        document = json.loads(content) if content.lstrip().startswith(b"{") else {}
    except (ValueError, RecursionError) as error:
        raise UnsupportedError(f"the JSON cannot be read: {error}; save the model again") from None
    if "learner" in document:
        with reading("XGBoost"):
            return XGBoost(document, missing)
    if "tree_info" in document:
        with reading("LightGBM"):
            return LightGBM(document)
    if "features_info" in document:
        with reading("CatBoost"):
            return catboost.CatBoost(document)
    raise UnsupportedError(
        "this is not a model that rulekit reads: it takes LightGBM's text or JSON, XGBoost's JSON "
        "or UBJSON, CatBoost's .cbm or JSON, or a pickle"
    )


def _unpickled(path: PathLike, allowed: bool) -> object:
    if not allowed:
        raise UnsupportedError(
            "this looks like a pickle, and loading one runs any code that it holds; if you trust "
            "where it came from, add --allow-pickle, or allow_pickle=True in Python"
        )
    import joblib

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            fitted = joblib.load(path)
        except Exception as error:  # a pickle can raise anything
            raise UnsupportedError(
                f"the pickle cannot be loaded: {type(error).__name__}: {error}; "
                "load it with the libraries and versions that saved it"
            ) from error
    for version in {getattr(w.message, "original_sklearn_version", None) for w in caught} - {None}:
        log.warning(
            f"{path} was saved by scikit-learn {version}, which is not the one installed; "
            "compare the result with the original under that version"
        )
    return fitted
