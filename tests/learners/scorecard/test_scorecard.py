"""What a learned card says, and how it is printed."""

import math

import numpy as np
import polars as pl
import pytest

import rulekit
from rulekit.errors import SettingError
from rulekit.learners.scorecard.blocks import card_features
from rulekit.learners.scorecard.card import Card, ScorecardSettings
from rulekit.learners.scorecard.search import Penalty, search
from rulekit.learners.scorecard.shapes import Outcomes, Shapes
from rulekit.learners.scorecard.terms import Condition, Design, rounded_together
from rulekit.learners.shared.binning import BinnedRows, binned
from rulekit.table.options import ReadOptions
from tests.support.cards import applicants, learn_card, risks_of
from tests.support.trees import mixed_table


@pytest.fixture(scope="module")
def table():
    return applicants()


@pytest.fixture(scope="module")
def model(table):
    return learn_card(table)


def bands(model, name):
    item = next(item for item in Card.of(model.program).items if item.inputs == (name,))
    return {band.words: band.points for band in item.bands}


def test_it_finds_the_planted_bands_and_leaves_noise_out(table):
    model = learn_card(table, penalty=4)
    assert {item.name for item in model.program.used_inputs} == {"debt", "job", "age", "owner"}
    debt = bands(model, "debt")
    assert list(debt) == ["debt is missing", "debt <= 40", "debt > 40"]
    assert debt["debt <= 40"] - debt["debt > 40"] == pytest.approx(1.5 * 20 / math.log(2), abs=6)
    assert debt["debt is missing"] == 0
    assert any('job in {"a", "b"}' in words for words in bands(model, "job"))
    assert list(bands(model, "owner")) == ["owner == true", "owner == false"]


@pytest.mark.parametrize("scale", [(20, 600, 50), (1, 0, 1), (40.5, -100, 0.1)])
def test_whole_points_give_the_probability_on_the_scale_asked(table, scale):
    pdo, base_points, base_odds = scale
    model = learn_card(table, pdo=pdo, base_points=base_points, base_odds=base_odds)
    points, risks = model.values(table, "points")["points"].to_numpy(), risks_of(model, table)
    assert np.array_equal(points, points.round()) and np.ptp(points)
    np.testing.assert_allclose((1 - risks) / risks, base_odds * 2 ** ((points - base_points) / pdo))
    assert risks.mean() == pytest.approx(table["bad"].mean(), abs=0.06 / pdo + 0.005)
    found = Card.of(model.program).scale
    assert found.pdo == pdo and found.risk(points[0]) == pytest.approx(risks[0])


def test_rounding_lets_other_weights_make_up_for_one():
    twins = np.array([[9.0, 0, 0], [0, 100, 99], [0, 99, 100]])
    assert rounded_together(np.array([0, 0.4, 0.4]), twins, np.zeros(3)).sum() == 1
    assert rounded_together(np.array([0, 0.6, 0.0]), twins, np.array([0, 1, 1])).min() == 0


@pytest.mark.parametrize("cap", [1, 2, 5, 9])
def test_the_cap_counts_every_condition(table, cap):
    model = learn_card(table, max_conditions=cap, interactions=2, penalty=0.01)
    assert cap - 1 <= model.n_conditions <= cap


@pytest.mark.parametrize("seed", range(4))
def test_no_single_cut_beats_the_one_that_the_search_takes(seed):
    training = mixed_table(seed, 200, 2, n_levels=())
    table, features = card_features(training.table)
    bins = binned(features, table)
    rows = Design(BinnedRows(features, bins, training.target * 1.0, np.ones(200)), {})
    outcomes = Outcomes.of(rows.targets, rows.weights, rows.weights)
    free = Shapes(features, bins.__getitem__, outcomes, ScorecardSettings(shape="free", min_band=0))
    found, _ = search(rows, free, Penalty(1e-3, 1, 0), {})
    cuts = [
        Condition.of(f, np.arange(feature.n_bins) > cut)
        for f, feature in enumerate(features)
        for cut in range(feature.n_bins - 1)
    ]
    best = min(rows.loss(rows.fitted({(): 0.0, (cut,): 0.0}, {})) for cut in cuts)
    assert len(found) == 2 and rows.loss(found) <= best + 0.1


def test_interactions_come_only_when_asked_and_are_found_without_main_effects():
    random = np.random.default_rng(0)
    x = random.normal(size=(3000, 5)).round(2)
    y = ((x[:, 0] > 0) ^ (x[:, 1] > 0)) ^ (random.random(3000) < 0.05)
    plain, joint = (rulekit.learn(x, y, learner="scorecard", interactions=n) for n in (0, 2))
    widths = [[len(i.inputs) for i in Card.of(m.program).items] for m in (plain, joint)]
    assert set(widths[0]) <= {1} and 1 <= sum(width > 1 for width in widths[1]) <= 2
    assert np.mean(joint.predict(x) == y) > 0.92


def test_a_wide_table_keeps_its_few_telling_columns():
    x = np.random.default_rng(0).integers(2, size=(400, 260)) * 1.0
    model = rulekit.learn(x, x[:, 7] + x[:, 255] > 1, learner="scorecard")
    assert model.n_conditions == 3 and np.array_equal(model.predict(x), x[:, 7] + x[:, 255] > 1)


def test_a_name_like_column_gets_no_points(table):
    names = np.random.default_rng(1).integers(300, size=len(table)).astype(str)
    model = learn_card(table.with_columns(branch=pl.Series(np.char.add("b", names))))
    assert "branch" not in model.program.needed


def test_counts_are_copies_of_rows(table):
    few, copies = table[:600], np.arange(600) % 3
    weighted = learn_card(few, count=copies)
    repeated = learn_card(few[np.repeat(np.arange(600), copies)])
    assert weighted.program.steps == repeated.program.steps


def test_costs_thresholds_and_budgets_move_only_the_cut_off(table, model):
    risks = risks_of(model, table)
    for goal, cut in ({"costs": {(1, 0): 4}}, 0.2), ({"threshold": 0.3}, 0.3), ({}, 0.5):
        other = learn_card(table, **goal)
        assert other.program.steps == model.program.steps
        assert np.array_equal(other.predict(table), risks >= cut)
        assert other.program.result.counts[0].sum() == np.sum(risks >= cut)
    assert 0.07 < np.mean(np.asarray(learn_card(table, flag="10%").predict(table))) <= 0.1


def test_the_card_s_figures_are_those_of_the_rows(table, model):
    item = next(item for item in Card.of(model.program).items if item.inputs == ("owner",))
    bad, value = table["bad"].to_numpy() == 1, 0
    for band, rows in zip(item.bands, (table["owner"].to_numpy(), ~table["owner"].to_numpy())):
        goods, bads = rows[~bad].mean(), rows[bad].mean()
        assert (band.rows, band.rate) == (rows.sum(), pytest.approx(bad[rows].mean()))
        assert band.woe == pytest.approx(math.log(goods / bads))
        value += (goods - bads) * band.woe
    assert item.information_value == pytest.approx(value)


def test_the_card_as_a_frame_is_enough_to_score_every_row(table, model):
    card = model.card()
    points = np.full(len(table), card["constant"][0])
    for band in card.iter_rows(named=True):
        cells = table[band["input"]]
        inside = cells.cast(pl.String).is_in(band["values"] or [])
        if band["closed"]:
            low = -math.inf if band["low"] is None else band["low"]
            high = math.inf if band["high"] is None else band["high"]
            inside = cells.is_between(low, high, band["closed"])
        inside = inside.fill_null(band["missing"]).to_numpy()
        assert (band["rows"], band["events"]) == (inside.sum(), table["bad"].filter(inside).sum())
        assert band["band"] in str(Card.of(model.program))
        points += band["points"] * inside
    np.testing.assert_array_equal(points, model.values(table, "points")["points"].to_numpy())
    with pytest.raises(SettingError, match="is no scorecard"):
        rulekit.learn(table, "bad", learner="stump").card()


def test_a_notebook_shows_the_card_as_its_table_without_stale_counts(model):
    html, band = model._repr_html_(), model.card().row(0, named=True)
    assert band["band"] in html and f"<td>{band['woe']:.2f}</td>" in html
    assert "600 points at odds of 50 to 1" in html and "debt_points" not in html
    edited = rulekit.parse(model.to_text().replace("debt <= 40", "debt <= 41"))._repr_html_()
    assert "debt &lt;= 41" in edited and "WoE" not in edited


def test_a_hand_written_card_is_read_and_other_files_are_not():
    text = """rulekit 2
        input x: number
        output y: {0, 1} event 1
        rules b: number { if x < 1 then 9 [0: 5, 1: 0] if x <= 5 then 4 else 0 [0: 1, 1: 3] }
        let points = b - 3
        let risk = sigmoid(1 - points * log(2) / 4)
        rules with probabilities risk { if points <= 0 then 1 else 0 }"""
    card = Card.of(rulekit.parse(text).program)
    assert (card.base, card.scale.pdo) == (-3, 4)
    assert [b.words for b in card.items[0].bands] == ["x < 1", "1 <= x <= 5", "x > 5 or missing"]
    assert card.to_dict()["items"][0]["bands"][1]["woe"] is None and "x < 1" in str(card)
    for old, new in ("b - 3", "b * 3"), ("1 - points", "x - points"), ("1 - points", "points"):
        assert Card.of(rulekit.parse(text.replace(old, new)).program) is None


def test_a_new_card_s_reasons_are_measured_from_the_average_and_an_old_one_keeps_its_own(
    table, model
):
    points = model.values(table, "points")["points"].to_numpy()
    assert model.contributions(table[:50]).reference == pytest.approx(points.mean())
    old = rulekit.parse(model.to_text().replace("baseline average", "baseline best"))
    for kept in learn_card(table, start=old), old.refit(table, points=True):
        assert kept.program.scorecard == old.program.scorecard != model.program.scorecard
    found, card = old.contributions(table[:50]), Card.of(old.program)
    best = card.base + sum(max(band.points for band in item.bands) for item in card.items)
    assert found.reference == pytest.approx(best) and found.amounts.max() <= 1e-9
    np.testing.assert_allclose(best + found.amounts.sum(axis=1), found.score)
    np.testing.assert_array_equal(
        found.score, model.values(table[:50], "points")["points"].to_numpy()
    )


def test_an_engine_counts_every_row_in_each_band(table, tmp_path):
    table.write_csv(tmp_path / "t.csv")
    model = learn_card(tmp_path / "t.csv", options=ReadOptions(engine="duckdb", sample=1000))
    for block in model.program.blocks:
        assert (
            block.counts.sum(axis=0).tolist()
            == table["bad"].value_counts().sort("bad")["count"].to_list()
        )


def test_what_cannot_be_a_card_is_refused(table):
    with pytest.raises(SettingError, match="has 6 classes"):
        rulekit.learn(table, "job", learner="scorecard")


def test_inputs_keep_names_that_the_card_would_use(table):
    model = learn_card(table.rename({"age": "risk", "noise": "debt_points"}))
    assert rulekit.parse(model.to_text()).program == model.program
    assert {"risk_", "debt_points_"} <= model.program.needed


def test_learn_prints_the_card(cli, table):
    table.write_csv("t.csv")
    result = cli("learn", "t.csv", "--target", "bad", "--learner", "scorecard", "-o", "c.rules")
    assert all(word in result.output for word in ("WoE", "IV", "debt is missing"))
    assert cli("check", "c.rules").exit_code == 0
    assert cli("verify", "c.rules", "--emit", "points", "--reasons", 2, "--rows", 50).exit_code == 0


def test_chance_alone_buys_few_conditions():
    random = np.random.default_rng(0)
    x, y = random.normal(size=(2000, 30)), random.random(2000) < 0.2
    uneven = random.lognormal(0, 3, 2000)
    for rows, weight in (slice(None), None), (slice(12), None), (slice(None), uneven):
        model = rulekit.learn(x[rows], y[rows], learner="scorecard", weight=weight)
        assert model.n_conditions <= 5
