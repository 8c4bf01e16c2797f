import logging
import math
import re
from dataclasses import replace

import numpy as np
import pytest
from sklearn.datasets import make_classification, make_friedman1
from sklearn.ensemble import AdaBoostClassifier, RandomForestClassifier, RandomForestRegressor
from sklearn.tree import DecisionTreeClassifier

import rulekit
from rulekit.errors import DataError, SettingError
from rulekit.language.parser import parse
from rulekit.language.printer import to_text
from rulekit.language.program import Cost, Program
from rulekit.learners.ensembles.adaboost import rounds
from rulekit.learners.ensembles.members import for_members, member_seeds
from rulekit.learners.ensembles.voting import out_of_fold
from rulekit.learners.recipe import Recipe
from rulekit.learners.trees import building, growing
from rulekit.runtime.scoring import Scorer
from rulekit.table.reading import read_training
from tests.support.trees import mixed_table

ROWS = mixed_table(0)
ENSEMBLES = {
    "bagging": {},
    "forest": {"n_estimators": 10},
    "adaboost": {"n_estimators": 5},
    "vote": {"members": "c45,bayes"},
    "stack": {"members": "c45,bayes", "top": "bayes"},
}


def fit(learner, training=ROWS, seed=0, **settings):
    return Recipe.of(learner, settings, seed=seed).fit(training)


def scores(program, training=ROWS):
    return Scorer(program).score(training.table, proba=bool(program.output.classes))


def trees_of(program):
    """Each block as a program of its own."""
    blocks = (replace(block, name=None) for block in program.blocks)
    return [Program(program.inputs, program.output, block) for block in blocks]


def clusters(n_rows=600):
    return make_classification(n_rows, 8, n_informative=4, flip_y=0.05, random_state=1)


@pytest.mark.parametrize("voting", ["soft", "hard"])
def test_bagging_is_the_mean_of_its_members(voting):
    program = fit("bagging", voting=voting, n_estimators=7)
    said = [scores(tree) for tree in trees_of(program)]
    each = [s.probabilities if voting == "soft" else np.eye(3)[s.predictions] for s in said]
    np.testing.assert_allclose(scores(program).probabilities, np.mean(each, axis=0))
    assert len({to_text(tree) for tree in trees_of(program)}) == 7


def test_each_member_sees_a_bootstrap_sample():
    for tree in fit("bagging", max_samples=0.5).blocks:
        assert tree.counts.sum() == 150


@pytest.mark.parametrize("member", ["c45", "knn"])
def test_out_of_bag_error_is_that_of_members_that_missed_the_row(member):
    given = {"member": member, "n_estimators": 5}
    recipe = Recipe.of("bagging", given | ({"knn.n_neighbors": 1} if member == "knn" else {}))
    program = recipe.fit(ROWS)
    names = [step.name for step in program.steps if re.fullmatch(r"[a-z]+_\d", step.name)]
    values = Scorer(program).values(ROWS.table, names)
    unseen = np.array([recipe.settings.copies(300, seed) == 0 for seed in member_seeds(0, 5)])
    votes, judged = (np.array(values) * unseen[:, :, None]).sum(axis=0), unseen.any(axis=0)
    error = (votes.argmax(axis=1) != ROWS.target)[judged].mean()
    assert error > 0.2
    assert f"error: {error:.2%}, on {judged.sum()} of 300 rows" in program.header.above[0]


def test_forest_is_as_accurate_as_scikit_learns():
    X, y = clusters(1500)
    ours = rulekit.learn(X[:500], y[:500], learner="forest", n_estimators=40).predict(X[500:])
    theirs = RandomForestClassifier(40, random_state=0).fit(X[:500], y[:500]).predict(X[500:])
    assert (ours == theirs).mean() > 0.93
    assert (ours == y[500:]).mean() > (theirs == y[500:]).mean() - 0.02


@pytest.mark.parametrize(("noise", "least"), [(0, 1), (0.3, 5)])
def test_a_large_noisy_table_gets_larger_leaves(noise, least):
    random = np.random.default_rng(0)
    X = random.random((10_000, 2))
    y = (np.sin(20 * X[:, 0]) > 2 * X[:, 1] - 1) ^ (random.random(10_000) < noise / 2)
    for given, expected in ({}, least), ({"min_samples_leaf": 1}, 1):
        (tree,) = rulekit.learn(X, y, learner="forest", n_estimators=1, **given).program.blocks
        assert tree.counts.sum(axis=1).min() == expected


def test_leaves_stay_small_where_a_forest_needs_them_for_a_rare_class():
    """A lone tree with large leaves makes fewer errors here, by never predicting that class."""
    shape = {"n_informative": 7, "n_clusters_per_class": 4, "weights": [0.97]}
    X, y = make_classification(12_000, 10, flip_y=0.02, random_state=0, **shape)
    (tree,) = rulekit.learn(X, y, learner="forest", n_estimators=1).program.blocks
    assert tree.counts.sum(axis=1).min() == 1


def test_forest_of_numbers():
    X, y = make_friedman1(900, random_state=0)
    given = {"n_estimators": 20, "max_features": 0.5}
    ours = rulekit.learn(X[:400], y[:400], learner="forest", task="regression", **given)
    theirs = RandomForestRegressor(**given, random_state=0).fit(X[:400], y[:400])
    errors = [np.std(model.predict(X[400:]) - y[400:]) for model in (ours, theirs)]
    assert errors[0] < 1.1 * errors[1]


@pytest.mark.parametrize(
    ("given", "count"),
    [("sqrt", 4), ("log2", 4), (0.5, 10), (1, 1), (1.0, 20), (99, 20), (None, 20)],
)
def test_max_features(given, count):
    assert Recipe.of("forest", {"max_features": given}).settings.n_features(20) == count


@pytest.mark.parametrize("member", ["stump", "bayes"])
def test_adaboost_follows_the_textbook(member):
    training = mixed_table(2, n_classes=2)
    program = fit("adaboost", training, member=member, n_estimators=3)
    weights, votes = np.full(300, 1 / 300), np.zeros((300, 2))
    for _ in range(3):
        weighted = replace(for_members(training), weights=300 * weights)
        said = scores(Recipe.of(member).fit_unshaped(weighted), training).predictions
        error = weights[said != training.target].sum()
        votes[np.arange(300), said] -= math.log(error / (1 - error))
        weights[said == training.target] *= error / (1 - error)
        weights /= weights.sum()
    found, lead = scores(program, training), votes[:, 1] - votes[:, 0]
    assert found.predictions.tolist() == votes.argmax(axis=1).tolist()
    slopes = np.log(found.probabilities[:, 1] / found.probabilities[:, 0]) / lead
    np.testing.assert_allclose(slopes, abs(slopes[0]))


@pytest.mark.parametrize("member", ["stump", "c45"])
def test_adaboost_is_calibrated_on_new_rows(member):
    random = np.random.default_rng(0)
    X = random.normal(size=(6000, 4))
    y = random.random(6000) < 1 / (1 + np.exp(2.5 - X[:, 0]))
    model = rulekit.learn(X[:2000], y[:2000], learner="adaboost", member=member, n_estimators=10)
    risks = model.predict_proba(X[2000:])[:, 1]
    for half in np.array_split(risks.argsort(), 2):
        assert risks[half].mean() == pytest.approx(y[2000:][half].mean(), abs=0.06)


def test_adaboost_agrees_with_scikit_learn_on_two_classes():
    X, y = clusters(300)
    X = X.astype(np.float32)
    stump = DecisionTreeClassifier(max_depth=1, criterion="entropy")
    theirs = AdaBoostClassifier(stump, n_estimators=12, random_state=0).fit(X, y)
    done = rounds(
        for_members(read_training(X, y)), Recipe.of("stump"), list(range(12)), np.arange(9)
    )
    np.testing.assert_allclose([np.log(1 / e - 1) for _, e, _ in done], theirs.estimator_weights_)
    ours = rulekit.learn(X, y, learner="adaboost", member="stump", n_estimators=12)
    assert ours.predict(X).tolist() == theirs.predict(X).tolist()


def test_adaboost_stops_at_no_error_and_keeps_that_model(examples):
    model = rulekit.learn(examples / "golf.csv", "play", learner="adaboost")
    assert len(model.program.blocks) == 1
    assert model.evaluate(examples / "golf.csv").to_dict()["quality"]["accuracy"] == 1


def test_adaboost_stops_at_half_and_keeps_one_model(caplog):
    program = fit("adaboost", mixed_table(0, n_classes=8), member="stump")
    assert len(program.blocks) == 1
    assert "Boosting stopped: member 1 got" in caplog.text


def test_adaboost_drops_a_later_member_that_is_no_better_than_half():
    model = rulekit.learn(np.zeros((10, 1)), [0] * 7 + [1] * 3, learner="adaboost")
    assert len(model.program.blocks) == 1
    assert model.predict_one({"x0": 0}) == 0


@pytest.mark.parametrize("voting", ["soft", "hard"])
def test_vote_weighs_members_that_were_fitted_alone(voting):
    members = [("c45", {"max_depth": 2}), ("knn", {"n_neighbors": 1}), ("knn", {"n_neighbors": 9})]
    given = {"c45.max_depth": 2, "near.n_neighbors": 1, "far__n_neighbors": 9, "voting": voting}
    program = fit("vote", members="c45, near:knn, far:knn", weights="3,1,0.5", **given)
    said = [scores(Recipe.of(*member).fit_unshaped(ROWS)) for member in members]
    each = [s.probabilities if voting == "soft" else np.eye(3)[s.predictions] for s in said]
    np.testing.assert_allclose(scores(program).probabilities, np.average(each, 0, [3, 1, 0.5]))


def test_vote_of_regressors():
    training, tasks = mixed_table(0, n_classes=0), {"a.task": "regression", "b.task": "regression"}
    program = fit("vote", training, members="a:cart,b:cart", **tasks, **{"a.max_depth": 1})
    each = [scores(tree, training).predictions for tree in trees_of(program)]
    np.testing.assert_allclose(scores(program, training).predictions, np.mean(each, axis=0))


def test_stack_trains_its_top_on_rows_that_members_did_not_see():
    """One neighbour is perfect on its own rows, and knows nothing of random labels."""
    noise = replace(ROWS, target=np.random.default_rng(0).integers(3, size=300, dtype=np.int32))
    shares = out_of_fold(Recipe.of("knn", {"n_neighbors": 1}), for_members(noise), 5)
    assert (shares.argmax(axis=1) == noise.target).mean() < 0.45
    program = fit("stack", noise, members="knn", **{"knn.n_neighbors": 1})
    assert scores(program, noise).probabilities.max() < 0.6


def test_stack_learns_which_member_to_trust():
    X, y = clusters(1200)
    stack = rulekit.learn(X[:600], y[:600], learner="stack", members="stump,knn")
    alone = [rulekit.learn(X[:600], y[:600], learner=name) for name in ("stump", "knn")]
    stacked, weak, strong = ((m.predict(X[600:]) == y[600:]).mean() for m in (stack, *alone))
    assert weak + 0.05 < strong < stacked + 0.02


@pytest.mark.parametrize(("learner", "settings"), [*ENSEMBLES.items(), ("bayes", {}), ("knn", {})])
def test_costs_choose_labels_and_leave_probabilities(learner, settings):
    settings = {"n_neighbors": 7} if learner == "knn" else settings
    costs = (Cost(0, 1, 4.1), Cost(0, 2, 7.3), Cost(1, 2, 0.47), Cost(2, 2, 0.13))
    costly = replace(ROWS, output=replace(ROWS.output, costs=costs))

    plain, wary = (scores(fit(learner, t, **settings)) for t in (ROWS, costly))
    np.testing.assert_allclose(wary.probabilities, plain.probabilities)
    risks = wary.probabilities @ costly.output.cost_matrix()
    np.testing.assert_allclose(risks[np.arange(300), wary.predictions], risks.min(axis=1))
    assert (wary.predictions != plain.predictions).any()


@pytest.mark.parametrize(("learner", "settings"), ENSEMBLES.items())
def test_a_row_of_no_weight_is_as_good_as_absent(learner, settings):
    weights = np.arange(300) % 3 * 1.0
    some = replace(ROWS, weights=weights, declared=ROWS.inputs)
    assert fit(learner, some, **settings) == fit(
        learner, some.take(weights.nonzero()[0]), **settings
    )


@pytest.mark.parametrize(("learner", "settings"), ENSEMBLES.items())
def test_the_same_file_on_any_number_of_threads(learner, settings, monkeypatch):
    texts = set()
    monkeypatch.setattr("rulekit.learners.trees.building.PARALLEL_CELLS", 0)
    for threads in "13":
        monkeypatch.setenv("RULEKIT_THREADS", threads)
        texts.add(to_text(fit(learner, seed=5, **settings)))
    assert len(texts) == 1


def test_a_huge_forest_draws_a_warning(monkeypatch, caplog):
    monkeypatch.setattr("rulekit.learners.ensembles.bagging._MANY_LEAVES", 100)
    program = fit("forest", n_estimators=5)
    assert f"the members have {program.n_rules} leaves" in caplog.text


def test_the_seed_matters():
    assert fit("bagging", seed=1) != fit("bagging", seed=2)


def test_an_ensemble_can_be_a_member():
    given = {"member": "adaboost", "member.member": "c45", "member.c45.max_depth": 2}
    program = fit("bagging", n_estimators=2, **given, **{"member.n_estimators": 3})
    assert max(block.depth.max() for block in program.blocks) <= 1
    assert rulekit.parse(to_text(program)).program == program


def test_a_column_named_like_a_member():
    table = {"tree_1": [1.0, 2, 3, 4], "votes": [4.0, 1, 3, 2], "y": list("aabb")}
    model = rulekit.learn(table, "y", learner="forest", n_estimators=2)
    assert rulekit.parse(model.to_text()) == model


def test_members_speak_once(caplog):
    xor = np.array([[0, 0], [0, 1], [1, 0], [1, 1]] * 10), [0, 1, 1, 0] * 10
    with caplog.at_level(logging.INFO, "rulekit"):
        rulekit.learn(*xor, learner="vote", members="a:perceptron,b:perceptron,knn")
    assert caplog.text.count("in a member:") == 1
    assert "Cross-validation chose" not in caplog.text


@pytest.mark.parametrize(
    ("learner", "settings", "message"),
    [
        ("bagging", {"member": "c46"}, 'did you mean "c45"'),
        ("bagging", {"member.depth": 2}, 'c45 has no setting "depth"'),
        ("bagging", {"cart.max_depth": 2}, "starts with one of: member, c45"),
        ("forest", {"max_features": 2.5}, "a count, or a share"),
        ("adaboost", {"member": "cart", "member.task": "regression"}, "combines classes"),
        ("vote", {"members": "knn,knn"}, "a:knn,b:knn"),
        ("vote", {"members": ""}, "no learner is named"),
        ("vote", {"weights": "1,2"}, "each of the 3 members"),
        ("vote", {"weights": "1,nan,2"}, "each of the 3 members"),
        ("vote", {"members": "cart,c45", "cart.task": "regression"}, "some a class"),
        ("stack", {"members": "top:c45"}, 'cannot be named "top"'),
        ("stack", {"top.depth": 1}, "logistic has no setting"),
    ],
)
def test_bad_settings_are_refused_before_any_data_is_read(learner, settings, message):
    with pytest.raises(SettingError, match=message):
        Recipe.of(learner, settings)


def test_members_from_the_command_line(cli, examples):
    settings = ["--set", "members=stump,bayes", "--set", "top=cart", "--set", "top.max_depth=1"]
    task = ["--target", "species", "--learner", "stack", "--no-validate"]
    done = cli("learn", examples / "penguins.csv", *task, *settings)
    program = rulekit.parse(done.stdout).program
    assert {"stump", "bayes"} <= program.named.keys()
    assert program.result.n_outcomes == 2


@pytest.mark.parametrize(("learner", "settings"), ENSEMBLES.items())
def test_a_threshold_chooses_the_ensembles_labels_and_no_members(learner, settings):
    rows = mixed_table(0, n_classes=2).with_event(0)
    plain = scores(Recipe.of(learner, settings).fit(rows), rows)
    cut = scores(Recipe.of(learner, settings, threshold=0.1).fit(rows), rows)
    np.testing.assert_allclose(cut.probabilities, plain.probabilities)
    assert ((cut.predictions == 0) == (plain.probabilities[:, 0] >= 0.1)).all()


def test_a_member_keeps_its_smoothing():
    rows = mixed_table(0, n_classes=2).with_event()
    alone, inside = fit("rules", rows), parse(to_text(fit("vote", rows, members="rules")))
    assert inside.blocks[0].prior == alone.result.prior
    np.testing.assert_allclose(*(scores(each, rows).probabilities for each in (alone, inside)))


@pytest.mark.parametrize(("learner", "limit"), [("forest", 200_000), ("cart", 10_000)])
def test_too_many_counts_are_refused_after_a_few_trees(learner, limit, monkeypatch):
    grown, grow = [], growing.grow
    monkeypatch.setattr(growing, "MAX_COUNT_CELLS", limit)
    monkeypatch.setattr(building, "_BATCH_COUNTS", 1)
    monkeypatch.setattr(building, "grow", lambda *given: grown.append(1) or grow(*given))
    with pytest.raises(DataError, match=r"with 100 counts each.*raise min_samples_leaf"):
        fit(learner, mixed_table(0, n_classes=100))
    assert 0 < len(grown) < 50
