"""A scikit-learn estimator for each learner. Its parameters are the learner's settings."""

from typing import Any

from rulekit.estimators.base import Classifier, Regressor, Updatable, WeakClassifier
from rulekit.estimators.making import estimator_class

# To add one, add a line.
ESTIMATORS = {
    "RulesClassifier": ("rules", Classifier),
    "C45Classifier": ("c45", Classifier),
    "ID3Classifier": ("id3", Classifier),
    "CARTClassifier": ("cart", Classifier),
    "CARTRegressor": ("cart", Regressor),
    "CHAIDClassifier": ("chaid", Classifier),
    "StumpClassifier": ("stump", WeakClassifier),
    "OneRClassifier": ("1r", WeakClassifier),
    "BayesClassifier": ("bayes", Updatable),
    "KNNClassifier": ("knn", Classifier),
    "PerceptronClassifier": ("perceptron", Classifier),
    "MLPClassifier": ("mlp", Classifier),
    "LogisticClassifier": ("logistic", Classifier),
    "LDAClassifier": ("lda", Classifier),
    "SVMClassifier": ("svm", Classifier),
    "BaggingClassifier": ("bagging", Classifier),
    "ForestClassifier": ("forest", Classifier),
    "ForestRegressor": ("forest", Regressor),
    "AdaBoostClassifier": ("adaboost", Classifier),
    "VoteClassifier": ("vote", Classifier),
    "StackClassifier": ("stack", Classifier),
}
__all__ = list(ESTIMATORS)


def __getattr__(name: str) -> Any:
    # Made on first use, so that only that learner is imported. pickle finds it by this name.
    if name not in ESTIMATORS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return globals().setdefault(name, estimator_class(name, *ESTIMATORS[name]))


def __dir__() -> list[str]:
    return __all__
