import datetime
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from sklearn.datasets import load_iris, load_wine
from sklearn.naive_bayes import CategoricalNB, GaussianNB

import rulekit
from rulekit.errors import DataError, SettingError
from rulekit.language.parser import parse
from rulekit.language.printer import to_text
from rulekit.language.program import Cost
from rulekit.learners.bayes.learner import read_scorecard, update
from rulekit.learners.bayes.moments import moments_by_block
from rulekit.learners.bayes.statistics import Moments
from rulekit.learners.recipe import Recipe
from rulekit.runtime.scoring import Scorer
from rulekit.table.reading import AS_IS
from tests.support.exported import assert_python_agrees
from tests.support.programs import edge_rows
from tests.support.trees import awkward_tables, mixed_table

DAY = {"outlook": ["sunny"], "temperature": ["cool"], "humidity": ["high"], "wind": ["strong"]}


def bayes(data, target, **given):
    return rulekit.learn(data, target, learner="bayes", **given)


@pytest.mark.parametrize(
    ("given", "chance"), [({"alpha": 0}, 0.7954), ({}, 0.7201), ({"prior_alpha": 1}, 0.7353)]
)
def test_golf(examples, given, chance):
    model = bayes(examples / "golf.csv", "play", **given)
    assert model.predict_proba(DAY)[0, 0] == pytest.approx(chance, abs=5e-5)
    assert model.predict(DAY)[0] == "no"


def test_an_unsmoothed_zero_rules_a_class_out(examples):
    model = bayes(examples / "golf.csv", "play", alpha=0)
    assert model.predict_proba({**DAY, "outlook": ["overcast"]}).tolist() == [[0, 1]]


def test_agrees_with_scikit_learn_on_numbers():
    X, y = load_wine(return_X_y=True)
    weights = np.random.default_rng(0).random(len(y))
    model = bayes(X, y, weight=weights, var_smoothing=0)
    filed = model.program.blocks[0].counts[0]  # to three places, and the priors follow from these
    priors = filed / filed.sum()
    np.testing.assert_allclose(priors, np.bincount(y, weights) / weights.sum(), rtol=3e-5)
    theirs = GaussianNB(priors=priors, var_smoothing=0).fit(X, y, weights).predict_proba(X)
    np.testing.assert_allclose(model.predict_proba(X), theirs, rtol=1e-7)


def test_agrees_with_scikit_learn_on_categories():
    random = np.random.default_rng(0)
    X, y = random.integers(4, size=(200, 5)), random.integers(3, size=200)
    ours = bayes(X, y, nominal=range(5), alpha=0.5).predict_proba(X)
    np.testing.assert_allclose(ours, CategoricalNB(alpha=0.5).fit(X, y).predict_proba(X), 1e-7)


@pytest.mark.parametrize(
    ("column", "value", "discretise"),
    [
        ("island", None, False),
        ("island", "Atlantis", False),
        ("year", np.nan, False),
        ("body_mass_g", np.inf, False),
        ("body_mass_g", np.nan, True),
    ],
)
def test_a_missing_or_unseen_value_is_skipped(examples, column, value, discretise):
    penguins = pd.read_csv(examples / "penguins.csv")
    whole = bayes(penguins, "species", discretise=discretise)
    without = bayes(penguins, "species", discretise=discretise, ignore=[column])
    blanked = penguins.assign(**{column: value})
    np.testing.assert_allclose(whole.predict_proba(blanked), without.predict_proba(penguins))


def test_a_constant_column_says_nothing():
    X, y = load_iris(return_X_y=True)
    model = bayes(np.column_stack([X, np.full(150, 0.1)]), y)
    found = model.predict_proba(np.column_stack([X, np.full(150, 1e12)]))
    np.testing.assert_allclose(found, bayes(X, y).predict_proba(X))


def test_discretising_cuts_where_the_class_changes_and_not_in_noise():
    x, noise = np.arange(90.0), np.random.default_rng(0).random(90)
    model = bayes(np.column_stack([x, noise]), x // 30 % 2, discretise=True)
    assert [bins.cuts for bins in read_scorecard(model.program)[0].columns] == [[29.5, 59.5], []]


def test_3000_columns():
    random = np.random.default_rng(0)
    X, y = random.integers(2, size=(20, 3000)) * 1.0, np.arange(20) % 2
    model = rulekit.parse(bayes(X, y, nominal=range(0, 3000, 2)).to_text())
    rows = [{f"x{c}": value for c, value in enumerate(row)} for row in X[:2].tolist()]
    assert assert_python_agrees(model.program, rows).predict_many(rows) == [0, 1]


def test_updates_give_the_model_of_all_the_rows(examples):
    """The rows are in order of species, so later parts bring new classes and new islands."""
    penguins = pd.read_csv(examples / "penguins.csv").assign(weight=np.arange(344) % 3 + 1)
    penguins["seen"] = [datetime.date(2020, 1, 1 + n % 28) for n in range(344)]
    penguins["ringed"] = penguins.index % 5 > 0
    given = {"count": "weight", "options": AS_IS}
    chosen = {"alpha": 0.5, "var_smoothing": 0.1, "nominal": ["year"], **given}
    model = bayes(penguins[:10], "species", **chosen)
    for part in (penguins[10:200], penguins[200:201], penguins[201:]):
        model = rulekit.parse(model.to_text()).update(part, **given)
    whole = bayes(penguins, "species", **chosen)
    assert (model.program.inputs, model.classes) == (whole.program.inputs, whole.classes)
    np.testing.assert_allclose(model.predict_proba(penguins), whole.predict_proba(penguins), 1e-8)


def test_updates_of_categories_give_the_same_file(cli, examples, tmp_path):
    header, *lines = (examples / "golf.csv").read_text().splitlines(keepends=True)
    (tmp_path / "old.csv").write_text("".join([header, *lines[:3]]))
    task = ["--target", "play", "--learner", "bayes", "--cost", "no:yes=3", "--no-validate"]
    task += ["--positive", "no"]
    cli("learn", "old.csv", *task, "-o", "golf.rules")
    done = cli("update", "golf.rules", "-", "-o", "golf.rules", input="".join([header, *lines[3:]]))
    assert "3 rows before, 14 now" in done.stderr
    whole = cli("learn", examples / "golf.csv", *task).stdout
    updated, whole = parse((tmp_path / "golf.rules").read_text()), parse(whole)
    assert updated == whole
    assert all(updated.about[key] == whole.about[key] for key in ("rows", "fingerprint"))
    assert "data" not in updated.about


def test_a_file_of_format_1_keeps_its_settings_in_a_comment():
    rows, recipe = mixed_table(0), Recipe.of("bayes", {"alpha": 0.5})
    comment = "# Naive Bayes: alpha=0.5 prior_alpha=0.0 var_smoothing=0.001 discretise=false\n"
    old = parse(comment + to_text(recipe.fit(rows).without_about()))
    updated = update(old, rows)
    assert updated == update(recipe.fit(rows), rows)
    assert updated.about["settings"]["alpha"] == 0.5


@pytest.mark.parametrize("costs", [(), (Cost(0, 1, 3.0),)])
def test_an_update_keeps_the_cut_off(costs):
    rows, recipe = mixed_table(0, n_classes=2).with_event(0), Recipe.of("bayes", threshold=0.2)
    rows = replace(rows, output=replace(rows.output, costs=costs))
    updated = update(
        parse(to_text(recipe.fit(rows.take(np.arange(200))))), rows.take(np.r_[200:300])
    )
    ours, whole = (Scorer(p).score(rows.table, proba=True) for p in (updated, recipe.fit(rows)))
    np.testing.assert_allclose(ours.probabilities, whole.probabilities, atol=1e-6)
    assert ours.predictions.tolist() == whole.predictions.tolist()
    assert updated.cutoff.threshold == 0.2
    with pytest.raises(DataError, match="a new class"):
        update(updated, mixed_table(0, n_classes=3))


def test_an_update_keeps_the_intervals_and_adds_to_their_counts():
    rows = mixed_table(0)
    first = Recipe.of("bayes", {"discretise": True}).fit(rows)
    doubled = update(first, rows)
    for before, after in zip(first.blocks, doubled.blocks, strict=True):
        assert after.tests.objects() == before.tests.objects()
        assert after.counts.tolist() == (2 * before.counts).tolist()


@settings(max_examples=40)
@given(awkward_tables())
def test_any_scorecard_can_be_updated_from_its_file(training):
    recipe, n_rows = Recipe.of("bayes"), training.table.n_rows
    halves = training.take(np.arange(n_rows)), training.take(np.arange(n_rows // 2))
    updated = update(parse(to_text(recipe.fit(halves[0]))), halves[1])
    whole = recipe.fit(training.take(np.r_[:n_rows, : n_rows // 2]))
    shares = (Scorer(p).score(training.table, proba=True).probabilities for p in (updated, whole))
    np.testing.assert_allclose(*shares, atol=1e-6)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("settings: ", "mine: "),
        ("alpha: 1", "alpha: 2"),
        ("alpha: 1,", 'alpha: "much",'),
        ('"Adelie": -1.2', '"Adelie": -1.3'),
        ('["Adelie": 44', '["Adelie": 45'),
        ('island == "Dream"', 'island != "Dream"'),
        ("let year_mean = ", "let year_mean = 1 + "),
        ("prior + ", ""),
    ],
)
def test_an_edited_file_is_not_overwritten(examples, old, new):
    text = bayes(examples / "penguins.csv", "species").to_text()
    assert old in text
    with pytest.raises(SettingError, match="has been edited"):
        rulekit.parse(text.replace(old, new, 1)).update(examples / "penguins.csv")


def test_as_a_member_it_reads_a_gap_as_the_shared_default():
    rows = mixed_table(3)
    program = Recipe.of("bayes").fit(replace(rows, declared=rows.inputs))
    assert program.inputs == rows.inputs
    assert any(item.default is not None for item in program.inputs)
    assert_python_agrees(program, edge_rows(program, 20))


@pytest.mark.parametrize("weight", [None, np.tile([1.0, 3.0], 150)])
def test_rare_values_are_found_in_their_own_column_after_special_codes(weight):
    data = {
        "months": [-9, -9, -9, *range(297)],
        "town": ["Ely", "Rye", "Wem"] * 100,
        "job": ["pope", *["cook"] * 150, *["vet"] * 149],
    }
    model = bayes(data, [0, 1] * 150, special={"months": [-9]}, nominal=["job"], weight=weight)
    _, codes, towns, jobs = read_scorecard(model.program)[0].columns
    assert (len(codes.levels), towns.levels) == (2, ["Ely", "Rye", "Wem"])
    assert jobs.levels == ["cook", "vet"]


def test_a_model_of_uneven_weights_can_be_updated_again_and_again(examples):
    data = pd.read_csv(examples / "penguins.csv").assign(w=np.arange(344) % 7 + 0.3)
    model = bayes(data[::3], "species", weight="w")
    for part in data[1::3], data[2::3]:
        model = rulekit.parse(model.to_text()).update(part, weight="w")
    assert (model.predict(data) == data["species"]).mean() > 0.9


@pytest.mark.parametrize("given", [{}, {"threshold": 0.3}])
def test_an_update_keeps_the_grades(examples, given):
    data = pd.read_csv(examples / "loans.csv")[:600]
    old = bayes(data[::2], "Status", grades="A=10%,B=30%,C", **given)
    new = rulekit.parse(old.update(data[1::2]).to_text())
    assert new.program.later_steps == old.program.later_steps != ()


@pytest.mark.parametrize("is_weighted", [False, True])
def test_moments_over_many_blocks_of_rows_are_those_of_the_whole(is_weighted, monkeypatch):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(90_001, 5)), random.integers(3, size=90_001)
    weights = random.integers(3, size=len(y)) / 2 if is_weighted else np.ones(len(y))
    X[:, 1] += 1e6
    X[:, 0], X[::3, 2], X[1::7, 2], X[:50_000, 3] = 0.1, np.nan, np.inf, np.nan
    X[0, 4], weights[0] = 1e7, 1e-12 if is_weighted else 1  # a far first value loses no digits
    columns = [*X.T, X[::-1, 2].astype(np.float32)]
    found = moments_by_block(columns, y, weights if is_weighted else None, 3)
    whole = Moments.of_parts(*found)
    assert (whole.mean[0] == 0.1).all() and not whole.variance[0].any()
    for column, label in product(range(1, len(columns)), range(3)):
        rows = (y == label) & np.isfinite(columns[column])
        values, own = columns[column][rows].astype(float), weights[rows]
        mean = np.average(values, weights=own)
        expected = own.sum(), mean, np.average((values - mean) ** 2, weights=own)
        assert [part[column, label] for part in whole] == pytest.approx(expected, rel=1e-10)
    monkeypatch.setenv("RULEKIT_THREADS", "1")
    assert (moments_by_block(columns, y, weights, 3) == found).all()
