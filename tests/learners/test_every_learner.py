"""The one promise, for every registered learner: its model, its file and its exports agree."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from rulekit.errors import UnsupportedError
from rulekit.language.examples import Examples
from rulekit.language.parser import parse
from rulekit.language.printer import to_text
from rulekit.learners.recipe import Recipe
from rulekit.learners.registry import LEARNERS
from rulekit.runtime.compiled.scorer import CompiledScorer
from rulekit.runtime.reference import Interpreter
from tests.support.engines import ALWAYS, EMBEDDED, ENGINES, assert_sql_agrees
from tests.support.exported import assert_python_agrees
from tests.support.interpreting import reference_scores
from tests.support.programs import edge_rows, table_of
from tests.support.trees import awkward_tables, mixed_table, rows_of

# Small, so that many fits are quick. A learner that is not named runs at its defaults.
SETTINGS = {
    "rules": [{"effort": 0.1}],
    "scorecard": [{}, {"interactions": 3, "penalty": 0.2}],
    "bayes": [{}, {"discretise": True, "alpha": 0}],
    "knn": [{}, {"n_neighbors": 3, "weights": "distance"}, {"condense": True}],
    "mlp": [{"hidden_layer_sizes": 3, "max_iter": 20}],
    "svm": [{"kernel": "linear"}, {"kernel": "rbf"}],
    "bagging": [
        {"n_estimators": 3},
        {"n_estimators": 2, "member": "bayes", "voting": "hard"},
        {"n_estimators": 2, "member": "logistic"},
    ],
    "forest": [{"n_estimators": 3}, {"n_estimators": 3, "task": "regression", "oob_score": True}],
    "adaboost": [{"n_estimators": 4}, {"n_estimators": 3, "member": "bayes"}],
    "vote": [{}, {"members": "stump,knn,perceptron", "voting": "hard", "weights": "2,1,1.5"}],
    "stack": [{"folds": 2}, {"members": "1r,knn", "top": "c45", "folds": 3}],
}
# Spark takes seconds over each query, so it gets a learner of each shape.
ON_SPARK = ("forest", "mlp", "stack")


def recipes(learner):
    return [Recipe.of(learner, given) for given in SETTINGS.get(learner, [{}])]


def tolerance_for(program):
    text = to_text(program)
    return 1e-12 * any(
        f"{name}(" in text for name in ("exp", "softmax", "sigmoid", "tanh", "radial")
    )


def assert_all_agree(program, training, engines):
    reloaded, tolerance = parse(to_text(program)), tolerance_for(program)
    assert reloaded == program
    rows = rows_of(training)[:15] + edge_rows(program, 15)
    table = table_of(program, rows)
    own = CompiledScorer(program).score(table, bool(program.output.classes), True)
    expected = reference_scores(Interpreter(reloaded), table)
    assert own.predictions.tolist() == expected.predictions.tolist()
    assert own.outcomes.tolist() == expected.outcomes.tolist()
    if program.output.classes:
        np.testing.assert_allclose(own.probabilities, expected.probabilities, tolerance, 1e-300)
        np.testing.assert_allclose(own.probabilities.sum(axis=1), 1)
    assert_python_agrees(reloaded, rows)
    assert_sql_agrees(reloaded, rows, engines, tolerance=tolerance)


@pytest.mark.parametrize("engines", [EMBEDDED, ALWAYS[len(EMBEDDED) :]], ids="+".join)
@pytest.mark.parametrize("learner", LEARNERS)
@settings(max_examples=6, phases=[Phase.generate])  # shrinking through fits takes minutes
@given(data=st.data())
def test_on_generated_tables(learner, engines, data):
    recipe = data.draw(st.sampled_from(recipes(learner)))
    training = data.draw(awkward_tables(recipe.is_regression))
    if not recipe.learner.takes_many_classes:
        output = replace(training.output, classes=("no", "yes"))
        training = replace(training, output=output, target=training.target % 2)
    assert_all_agree(recipe.fit(training), training, engines)


@pytest.fixture(scope="module")
def sample():
    training = mixed_table(1, n_rows=40, n_classes=2, n_levels=(3,))
    return training, {learner: recipes(learner)[0].fit(training) for learner in LEARNERS}


@pytest.mark.parametrize("engine", [engine for engine in ENGINES if engine not in ALWAYS])
def test_on_the_other_engines(sample, engine):
    training, programs = sample
    for program in map(programs.get, ON_SPARK if engine == "spark" else LEARNERS):
        rows = rows_of(training)[:5] + edge_rows(program, 10)
        try:
            assert_sql_agrees(program, rows, engine, tolerance=tolerance_for(program))
        except UnsupportedError:
            assert any(isinstance(step, Examples) for step in program.steps)
