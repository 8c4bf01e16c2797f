"""Every learner, by name. To add one, write its module and add one line here."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from rulekit.errors import SettingError, suggestion
from rulekit.language.program import Program
from rulekit.table.training import Training

DEFAULT_LEARNER = "rules"

# How a learner gets sampling weights. "by class": each class weighs its real rows, and the odds are
# moved to the population afterwards. "overall": all are scaled alike, to the effective number of
# rows. "as given": it sees to them itself.
Weighting = Literal["by class", "overall", "as given"]

# A learner's module, and then the names of its estimators. The module is under rulekit.learners and
# defines LEARNER, or the name after the colon.
# It must load neither numba nor scikit-learn, because the help lists its settings.
LEARNERS = {
    "rules": ("rules.learner", "RulesClassifier"),
    "scorecard": ("scorecard.learner", "ScorecardClassifier"),
    "c45": ("trees.learners:C45", "C45Classifier"),
    "id3": ("trees.learners:ID3", "ID3Classifier"),
    "cart": ("trees.learners:CART", "CARTClassifier", "CARTRegressor"),
    "chaid": ("trees.learners:CHAID", "CHAIDClassifier"),
    "stump": ("trees.learners:STUMP", "StumpClassifier"),
    "1r": ("trees.learners:ONE_R", "OneRClassifier"),
    "bayes": ("bayes.learner", "BayesClassifier"),
    "knn": ("neighbours.learner", "KNNClassifier"),
    "perceptron": ("fitted.learners:PERCEPTRON", "PerceptronClassifier"),
    "mlp": ("fitted.learners:MLP", "MLPClassifier"),
    "logistic": ("fitted.learners:LOGISTIC", "LogisticClassifier"),
    "lda": ("fitted.learners:LDA", "LDAClassifier"),
    "svm": ("fitted.learners:SVM", "SVMClassifier"),
    "bagging": ("ensembles.bagging:BAGGING", "BaggingClassifier"),
    "forest": ("ensembles.bagging:FOREST", "ForestClassifier", "ForestRegressor"),
    "adaboost": ("ensembles.adaboost", "AdaBoostClassifier"),
    "vote": ("ensembles.voting:VOTE", "VoteClassifier"),
    "stack": ("ensembles.voting:STACK", "StackClassifier"),
}


@dataclass(frozen=True)
class Learner:
    summary: str
    settings: type  # see rulekit.learners.settings
    fit: Callable[[Training, Any, int], Program]  # (training, settings, seed)
    is_tree: bool = False  # `fit` gives one nested block, and the settings are TreeSettings
    weighting: Weighting = "by class"
    # Whether it searches for labels, which depend on the population's odds, and not for risks.
    fits_labels: Callable[[Training, Any], bool] = lambda training, settings: False
    takes_many_classes: bool = True  # or only two
    takes_goals: bool = False  # it keeps the directions of `Training.goal`, and starts from a model
    is_regression: Callable[[Any], bool] = lambda settings: False
    # With rows in an engine, it "counts" them there; or it sees a sample, and then either all the
    # rows give its counts ("recounts") or only the "sample" does.
    in_engine: Literal["counts", "recounts", "sample"] = "sample"
    describe: Callable[[Program], str] | None = None  # its own section of `learn`'s summary


def learner_named(name: str) -> Learner:
    if name not in LEARNERS:
        raise SettingError(
            f'no learner is named "{name}"{suggestion(str(name), LEARNERS) or "."} '
            f"The learners are: {', '.join(LEARNERS)}"
        )
    module, _, attribute = LEARNERS[name][0].partition(":")
    found = importlib.import_module(f"rulekit.learners.{module}")
    return getattr(found, attribute or "LEARNER")
