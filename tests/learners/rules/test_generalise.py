import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rulekit
from rulekit.errors import SettingError
from rulekit.learners.recipe import Recipe
from rulekit.learners.rules import generalise as module
from rulekit.learners.rules.coverage import Coverage
from rulekit.table.reading import read_training
from tests.support.rule_lists import assert_reads_well, body
from tests.support.trees import awkward_tables, mixed_table

TREE = """rulekit 1
input a: number
input b: number
output y: {0, 1}
rules {
  if a > 0.5 then {
    if b > 0.5 then 1
    else 0
  }
  else 0
}
"""


@pytest.mark.parametrize(("inside", "n_tests", "bound"), [(6, 1, 0.160), (9, 2, 0.143)])
def test_a_test_goes_unless_the_bound_rises(inside, n_tests, bound):
    # Without `a` the bound is U(1, 16) = 0.160. With it, U(0, 6) = 0.206 or U(0, 9) = 0.143.
    cells = {(1, 1, 1): inside, (0, 1, 1): 15 - inside, (0, 1, 0): 1, (1, 0, 0): 20, (0, 0, 0): 20}
    rows = np.repeat(list(cells), list(cells.values()), axis=0)
    coverage = Coverage(read_training(dict(zip("aby", rows.T)), "y"))
    rule, found = module._widened(coverage, next(module._paths(rulekit.parse(TREE).program)), 0.25)
    assert (len(rule.tests), round(found, 3)) == (n_tests, bound)


def test_a_replicated_subtree_becomes_one_rule():
    x = np.random.default_rng(0).integers(2, size=(400, 4))
    y = x[:, 0] & x[:, 1] | x[:, 2] & x[:, 3]
    paths = rulekit.learn(x, y, learner="c45", form="paths")
    model = rulekit.learn(x, y, learner="c45", generalise=True)
    assert (model.predict(x) == y).all()
    assert model.n_conditions <= paths.n_conditions / 2


def test_golf(examples):
    model = rulekit.learn(examples / "golf.csv", "play", learner="id3", generalise=True)
    assert model.program.result.counts.max(axis=1).sum() == 14
    assert len(body(model)) <= 5


@given(awkward_tables(), st.sampled_from(["c45", "id3", "cart", "chaid", "stump", "1r"]))
def test_every_tree_learner_gives_a_tidy_list(training, learner):
    assert_reads_well(Recipe.of(learner, {"generalise": True}).fit(training), training)


def test_a_regressor_is_refused():
    with pytest.raises(SettingError, match="regression"):
        Recipe.of("cart", {"generalise": True, "task": "regression"}).fit(mixed_table(0, 50, 0))


def test_a_tree_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(module, "MAX_SIZE", 1000)
    with pytest.raises(SettingError, match="min_samples_leaf"):
        Recipe.of("c45", {"generalise": True}).fit(mixed_table(0))
