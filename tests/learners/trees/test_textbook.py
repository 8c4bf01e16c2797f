"""The worked examples of the textbooks."""

import logging

import numpy as np
import pytest

import rulekit
from rulekit.language.values import Kind
from rulekit.learners.trees.pruning import binomial_bound, normal_bound
from rulekit.learners.trees.splits import entropy_of
from tests.support.trees import column_of, fit, training_of


@pytest.fixture
def traced(examples, caplog):
    """Learn with a trace, and return the model and the trace's lines with single spaces."""
    caplog.set_level(logging.INFO, "rulekit")

    def learn(name, target, learner, **settings):
        caplog.clear()
        options = {"learner": learner, "form": "tree", "trace": True, **settings}
        model = rulekit.learn(examples / f"{name}.csv", target, **options)
        return model, lines_of(caplog)

    return learn


def lines_of(caplog):
    return [" ".join(line.split()) for message in caplog.messages for line in message.splitlines()]


def root_figures(lines, name):
    """The figures of the first candidate that tests this input."""
    words = next(line for line in lines if f" {name} " in line and "|" in line).lstrip("* ").split()
    return [float(word) for word in words[: words.index(name)]]


def shape(model):
    """Each test's input, with its depth."""
    return {(r.depth, t.subject) for r in model.program.result.rules for t in r.tests}


def from_counts(*columns, counts):
    """A table from each column's value, and the rows of two classes, in each of some cells."""
    sizes = np.sum(counts, axis=1)
    labels = np.tile([0, 1], len(counts)).repeat(np.ravel(counts))
    made = [
        column_of(f"c{index}", Kind.TEXT, np.repeat(list(values), sizes).tolist(), True)
        for index, values in enumerate(columns)
    ]
    return training_of(made, labels, ("a", "b"))


def test_entropy():
    counts = np.array([[9, 5], [2, 3], [3, 2], [4, 0]], float)
    assert (entropy_of(counts) / counts.sum(axis=1)).round(3).tolist() == [0.940, 0.971, 0.971, 0]


@pytest.mark.parametrize("learner", ["id3", "c45"])
def test_golf(traced, examples, learner):
    model, lines = traced("golf", "play", learner)
    expected = {
        "outlook": [0.247, 0.156],
        "humidity": [0.152, 0.152],
        "wind": [0.048, 0.049],
        "temperature": [0.029, 0.019],
    }
    assert {name: root_figures(lines, name)[::2] for name in expected} == expected
    paths = rulekit.learn(examples / "golf.csv", "play", learner=learner, form="paths")
    assert model.n_rules == paths.n_rules == 5
    assert sorted(model.program.result.counts.tolist()) == [[0, 2], [0, 3], [0, 4], [2, 0], [3, 0]]
    assert model.program.result.rules[0].tests[0].subject == "outlook"
    for outlook, humidity, wind in np.ndindex(3, 2, 2):
        row = {
            "outlook": ["overcast", "sunny", "rain"][outlook],
            "humidity": ["high", "normal"][humidity],
            "wind": ["strong", "weak"][wind],
        }
        assert model.predict_one(row) == ["no", "yes"][[1, humidity, wind][outlook]]


def test_1r_shows_every_input_and_the_earlier_of_two_equals_wins(traced):
    model, lines = traced("golf", "play", "1r")
    for name, errors in {"outlook": 4, "temperature": 5, "humidity": 4, "wind": 5}.items():
        assert f"{name}: {errors} of 14 wrong" in lines
    assert 'if outlook == "sunny" then "no" 2 of 5 wrong' in lines
    assert shape(model) == {(0, "outlook")}


def test_1r_makes_holtes_intervals():
    heat = [64, 65, 68, 69, 70, 71, 72, 72, 75, 75, 80, 81, 83, 85]
    play = list("ynyyynnyyynyyn")
    model = rulekit.learn({"heat": heat}, play, learner="1r", form="tree", min_interval=3)
    assert model.program.result.rules[0].tests[0].operand == 77.5
    assert model.predict({"heat": [77, 78]}).tolist() == ["y", "n"]


def test_1r_takes_a_gap_as_a_value():
    for cells in ([1, 2, 3, None, None], ["a", "a", "a", None, None]):
        model = rulekit.learn({"x": cells}, list("aaabb"), learner="1r", form="tree")
        assert 'if x is missing then "b"' in model.to_text()


def test_chi_square_before_merging_or_adjustment(traced):
    loose = {"alpha_merge": 1, "bonferroni": False, "min_samples_leaf": 1}
    _, lines = traced("golf", "play", "chaid", **loose)
    assert root_figures(lines, "outlook") == pytest.approx([3.547, 0.170], abs=5e-4)
    assert root_figures(lines, "humidity") == pytest.approx([2.800, 0.094], abs=5e-4)


def test_a_cut_on_ages(traced):
    loose = {"prune": False, "min_samples_leaf": 1}
    model, lines = traced("ages", "sex", "c45", cut_penalty=False, **loose)
    assert "* 0.281 0.881 0.319 age <= 36.5 | age > 36.5" in lines
    assert any(line.endswith("entropy 0.971") for line in lines)  # 0.690 is left after the cut
    assert (np.count_nonzero(model.program.result.counts, axis=1) == 1).all()
    model, lines = traced("ages", "sex", "c45", **loose)
    assert root_figures(lines, "age")[0] == pytest.approx(0.281 - 0.317)
    assert model.n_rules == 1


def test_traits(traced):
    model, lines = traced("traits", "member", "id3")
    assert [root_figures(lines, n)[0] for n in ("eye", "hair", "height")] == [0.744, 0.404, 0.007]
    assert shape(model) == {(0, "eye"), (1, "hair")}
    assert any(line.startswith('Node 4 (from node 1 if eye == "brown")') for line in lines)


def test_id3_says_that_it_discretises(traced):
    _, lines = traced("ages", "sex", "id3", trace=False)
    assert any(line.startswith('Cut "age" into at most 5 intervals') for line in lines)


def test_the_bounds():
    rates = binomial_bound(np.array([0.0, 0, 0, 1]), np.array([1.0, 6, 9, 16]), 0.25)
    assert rates.round(3).tolist() == [0.750, 0.206, 0.143, 0.160]
    confidence = 0.2451  # z = 0.69
    rates = normal_bound(np.array([2.0, 1, 5]), np.array([6.0, 2, 14]), confidence)
    assert rates.round(3).tolist() == [0.474, 0.719, 0.449]


def test_three_pure_leaves_lose_to_one(caplog):
    caplog.set_level(logging.INFO, "rulekit")
    assert fit(from_counts("xyz", counts=[(6, 0), (9, 0), (0, 1)]), trace=True).n_rules == 1
    decision = "Pruning node 1: estimated errors 3.27 as a subtree, 2.55 as a leaf: prune"
    assert decision in lines_of(caplog)


def test_the_normal_bound_prunes(caplog):
    caplog.set_level(logging.INFO, "rulekit")
    training = from_counts("xyz", counts=[(4, 2), (1, 1), (4, 2)])
    assert fit(training, bound="normal", confidence=0.2451, trace=True).n_rules == 1
    figures = next(line for line in lines_of(caplog) if line.startswith("Pruning")).split()
    assert float(figures[5]) / 14 == pytest.approx(0.51, abs=5e-3)
    assert float(figures[9]) / 14 == pytest.approx(0.449, abs=1e-3)


def test_the_pruning_exercise_keeps_everything(caplog):
    caplog.set_level(logging.INFO, "rulekit")
    training = from_counts("xxyy", "pqpq", counts=[(4, 0), (0, 0), (1, 4), (4, 1)])
    assert fit(training, trace=True, raising=False).n_rules == 3
    assert [line for line in lines_of(caplog) if line.startswith("Pruning")] == [
        "Pruning node 3: estimated errors 4.54 as a subtree, 6.49 as a leaf: keep",
        "Pruning node 1: estimated errors 5.71 as a subtree, 6.77 as a leaf: keep",
    ]
    assert fit(training).n_rules == 3


def test_cart_traces_its_candidates_its_alphas_and_its_pruning(traced):
    _, lines = traced("golf", "play", "cart", folds=2)
    assert '* 0.102 outlook == "overcast" | outlook in {"rain", "sunny"}' in lines
    assert "alpha leaves held-out loss saved" in lines
    assert any(line.startswith("Pruning node 1: it saves 0.1153 for each leaf") for line in lines)
