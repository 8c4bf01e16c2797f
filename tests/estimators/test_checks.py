"""scikit-learn's own checks, on every estimator."""

import pytest
from sklearn.utils import estimator_checks

from rulekit import estimators
from rulekit.learners.registry import LEARNERS

# Smaller than the defaults, only to save time.
QUICK = {
    "MLPClassifier": {"hidden_layer_sizes": 8, "max_iter": 30},
    "StackClassifier": {"members": "c45,bayes", "folds": 2},
    "VoteClassifier": {"members": "c45,bayes"},
}
# These draw rows or folds at random, or depend on the order of the rows. So do scikit-learn's own
# bagging, forests and perceptron, which it excuses.
RESAMPLING = (
    "BaggingClassifier",
    "ForestClassifier",
    "ForestRegressor",
    "StackClassifier",
    "PerceptronClassifier",
)


def test_every_learner_has_an_estimator():
    assert {learner for learner, _ in estimators.ESTIMATORS.values()} == set(LEARNERS)


@pytest.mark.parametrize("name", estimators.ESTIMATORS)
def test_scikit_learns_checks(name):
    estimator = getattr(estimators, name)(**QUICK.get(name, {}))
    if "n_estimators" in estimator.get_params():
        estimator.set_params(n_estimators=3)
    results = estimator_checks.check_estimator(estimator, on_fail=None, on_skip=None)
    failed = {
        r["check_name"]: repr(r["exception"])[:400] for r in results if r["status"] == "failed"
    }
    if name in RESAMPLING:
        failed.pop("check_sample_weight_equivalence_on_dense_data", None)
    assert failed == {}
    assert sum(result["status"] == "passed" for result in results) > 40
    estimator_checks.check_dataframe_column_names_consistency(name, estimator)
