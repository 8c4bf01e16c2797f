"""Every kind of fitted object that can be imported, and the function that converts it."""

import importlib
import re
from collections.abc import Mapping
from typing import Any

from rulekit.errors import UnsupportedError
from rulekit.importers.draft import Draft, DraftPart, ModelOutput
from rulekit.importers.features import Features
from rulekit.table.columns import is_missing

_PLAIN_REGRESSORS = """
    LinearRegression Ridge RidgeCV Lasso LassoCV ElasticNet ElasticNetCV Lars LarsCV LassoLars
    LassoLarsCV LassoLarsIC OrthogonalMatchingPursuit OrthogonalMatchingPursuitCV BayesianRidge
    ARDRegression HuberRegressor QuantileRegressor TheilSenRegressor SGDRegressor
    PassiveAggressiveRegressor LinearSVR
"""
_PLAIN_CLASSIFIERS = (
    "Perceptron RidgeClassifier RidgeClassifierCV PassiveAggressiveClassifier LinearSVC"
)


def _by_class(names_of: Mapping[str, str]) -> dict[str, str]:
    """`Name*` stands for NameClassifier and NameRegressor."""
    return {
        name.replace("*", task): function
        for function, names in names_of.items()
        for name in names.split()
        for task in ("Classifier", "Regressor")
    }


# Each function is under rulekit.importers, and takes (part, fitted, matrix).
ESTIMATORS = _by_class(
    {
        "scikit.trees.tree": "DecisionTree* ExtraTree*",
        "scikit.trees.forest": "RandomForest* ExtraTrees* BalancedRandomForestClassifier",
        "scikit.trees.gradient": "GradientBoosting*",
        "scikit.trees.histogram": "HistGradientBoosting*",
        "scikit.ensembles.adaboost": "AdaBoostClassifier RUSBoostClassifier",
        "scikit.ensembles.median": "AdaBoostRegressor",
        "scikit.ensembles.bagging": "Bagging* BalancedBaggingClassifier EasyEnsembleClassifier",
        "scikit.ensembles.voting": "Voting*",
        "scikit.ensembles.stacking": "Stacking*",
        "scikit.linear.regressor": _PLAIN_REGRESSORS,
        "scikit.linear.generalised": "PoissonRegressor GammaRegressor TweedieRegressor",
        "scikit.linear.classifier": _PLAIN_CLASSIFIERS,
        "scikit.linear.logistic": "LogisticRegression LogisticRegressionCV "
        "LinearDiscriminantAnalysis",
        "scikit.linear.stochastic": "SGDClassifier",
        "scikit.linear.gaussian": "GaussianNB",
        "scikit.linear.multinomial": "MultinomialNB ComplementNB",
        "scikit.linear.bernoulli": "BernoulliNB",
        "scikit.linear.categorical": "CategoricalNB",
        "scikit.linear.network": "MLP*",
        "scikit.svm.classifier": "SVC NuSVC",
        "scikit.svm.regressor": "SVR NuSVR",
        "scikit.pipelines.wrapper": "Pipeline GridSearchCV RandomizedSearchCV RANSACRegressor "
        "FrozenEstimator",
        "scikit.calibration.calibrated": "CalibratedClassifierCV",
        "scikit.calibration.thresholded": "FixedThresholdClassifier TunedThresholdClassifierCV",
        "loading.booster": "LGBM* LGBMRanker XGB* XGBRF* XGBRanker CatBoost* CatBoostRanker",
    }
)
# These take (draft, fitted, matrix), and give the matrix that the transformer would.
TRANSFORMERS = _by_class(
    {
        "scikit.pipelines.steps": "Pipeline FrozenEstimator",
        "scikit.pipelines.by_column": "ColumnTransformer",
        "scikit.pipelines.union": "FeatureUnion",
        "scikit.pipelines.identity": "FunctionTransformer",
        "scikit.pipelines.selection": "VarianceThreshold SelectKBest SelectPercentile SelectFpr "
        "SelectFdr SelectFwe SelectFromModel RFE RFECV SequentialFeatureSelector",
        "scikit.preprocessing.imputer": "SimpleImputer",
        "scikit.preprocessing.indicator": "MissingIndicator",
        "scikit.preprocessing.standard": "StandardScaler",
        "scikit.preprocessing.robust": "RobustScaler",
        "scikit.preprocessing.min_max": "MinMaxScaler",
        "scikit.preprocessing.max_abs": "MaxAbsScaler",
        "scikit.preprocessing.binarizer": "Binarizer",
        "scikit.preprocessing.one_hot": "OneHotEncoder",
        "scikit.preprocessing.ordinal": "OrdinalEncoder",
        "scikit.preprocessing.target": "TargetEncoder",
        "scikit.preprocessing.discretizer": "KBinsDiscretizer",
    }
)
BOOSTER_PACKAGES = ("lightgbm", "xgboost", "catboost")
# These pass their input on unchecked, or their converters say what they refuse.
_UNVALIDATED = (
    "loading.booster",
    "scikit.calibration.",
    "scikit.ensembles.bagging",
    "scikit.ensembles.stacking",
    "scikit.ensembles.voting",
    "scikit.pipelines.",
    "scikit.trees.",
)


def package_of(fitted: object) -> str:
    return type(fitted).__module__.partition(".")[0]


def class_name(fitted: object) -> str:
    """The name of a library's own class. A subclass may answer differently, so it has none."""
    is_own = package_of(fitted) in ("sklearn", "imblearn", *BOOSTER_PACKAGES)
    return type(fitted).__name__ if is_own else ""


def scikit_learn_version() -> tuple[int, ...]:
    from sklearn import __version__

    return tuple(map(int, re.findall(r"\d+", __version__)[:2]))


def applied_steps(pipeline: Any) -> list[object]:
    """The steps that act on a row; a wrapper has one. A sampler acts only in training."""
    if class_name(pipeline) != "Pipeline":
        return [wrapped(pipeline)]
    steps = (step for _, step in pipeline.steps if step not in (None, "passthrough"))
    return [step for step in steps if not hasattr(step, "fit_resample")]


def wrapped(fitted: Any) -> Any:
    """The estimator inside a pipeline or a wrapper, or None if `fitted` is neither."""
    match class_name(fitted):
        case "Pipeline":
            return fitted.steps[-1][1]
        case "GridSearchCV" | "RandomizedSearchCV":
            return fitted.best_estimator_
        case "CalibratedClassifierCV":
            return fitted.calibrated_classifiers_[0].estimator
        case "FrozenEstimator":
            return fitted.estimator
        case "FixedThresholdClassifier" | "TunedThresholdClassifierCV" | "RANSACRegressor":
            return getattr(fitted, "estimator_", fitted.estimator)
    return None


def takes_gaps(fitted: object) -> bool:
    """Whether a scikit-learn object accepts NaN. An imputer with another mark does not."""
    from sklearn.utils import get_tags

    if hasattr(fitted, "missing_values"):
        return is_missing(fitted.missing_values)
    return bool(get_tags(fitted).input_tags.allow_nan)


def validate(draft: Draft, fitted: object, matrix: Features, gaps: bool = True) -> None:
    """Record what scikit-learn's validation refuses: infinity, and gaps unless it takes them."""
    needs_values = not (gaps and takes_gaps(fitted))
    for feature in matrix.features:
        draft.domain.require_finite(feature)
        if needs_values:
            draft.domain.require_present(feature)


def estimate(part: DraftPart, fitted: object, matrix: Features) -> ModelOutput:
    """Write an estimator's steps, and return its answer."""
    if wrapped(fitted) is None:
        part.draft.reached.update(feature.source for feature in matrix.features)
    return _converted(part, fitted, matrix)


def transform(draft: Draft, fitted: object, matrix: Features) -> Features:
    if fitted is None or (isinstance(fitted, str) and fitted == "passthrough"):
        return matrix
    return _converted(draft, fitted, matrix)


def converter_of(fitted: object, functions: Mapping[str, str], role: str) -> str:
    if class_name(fitted) not in functions:
        kind = type(fitted)
        name = class_name(fitted) or f"{kind.__module__}.{kind.__qualname__}"
        raise UnsupportedError(
            f"cannot import the {role} {name}: rulekit has no exact translation of it. "
            "docs/importing.md lists what it has"
        )
    return functions[class_name(fitted)]


def _converted(place: Draft | DraftPart, fitted: object, matrix: Features) -> Any:
    if isinstance(place, DraftPart):
        draft, path = place.draft, converter_of(fitted, ESTIMATORS, "estimator")
    else:
        draft, path = place, converter_of(fitted, TRANSFORMERS, "step")
    module, _, function = f"rulekit.importers.{path}".rpartition(".")
    try:
        if not path.startswith(_UNVALIDATED):
            validate(draft, fitted, matrix)
        return getattr(importlib.import_module(module), function)(place, fitted, matrix)
    except AttributeError as error:
        if package_of(error.obj) != "sklearn":
            raise
        raise UnsupportedError(
            f"cannot import {class_name(fitted)}: it has no field {error.name}, so it is not "
            "fitted, or comes from a version of scikit-learn that rulekit does not know"
        ) from error
