"""The rules of shape hold for a card's final points, by the counts that it prints."""

import itertools
import logging

import numpy as np
import polars as pl
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import rulekit
from rulekit.runtime.recount import fired
from rulekit.runtime.scoring import Scorer
from rulekit.table.reading import read_inputs
from tests.support.cards import applicants, learn_card

GRADES, CODES = list("GFEDCBA"), [-9.0, -8.0]
READING = {"special": {"coded": CODES}, "ordered": {"grade": GRADES}}
POLICY = """rulekit 3 input wavy: number input twin: number output bad: {0, 1} event 1
rules { if twin > 1 then 1  if wavy is missing then 0  else 0 }"""


def tempting_table(seed):
    """Each input tempts a card to break a rule: waves, a twin, a thin tail, safe gaps and codes."""
    random = np.random.default_rng(seed)
    n_rows = random.choice([150, 700, 3000])
    wavy, main, coded = random.normal(size=(3, n_rows)).round(2)
    twin = (main + random.normal(0, 0.6, n_rows)).round(2)
    job = random.choice(list("abcdef"), n_rows, p=[0.4, 0.3, 0.2, 0.08, 0.012, 0.008])
    grade = random.integers(len(GRADES), size=n_rows)
    log_odds = -1 + np.sin(random.uniform(1, 5) * wavy) + 2 * main - twin + 4 * (coded > 2.4)
    log_odds += random.normal(0, 1.5, 6)[np.unique(job, return_inverse=True)[1]]
    log_odds += random.normal(size=len(GRADES))[grade] + (wavy > 0) * (coded > 0) * random.normal()
    columns = {"wavy": wavy, "main": main, "twin": twin, "coded": coded}
    columns |= {"job": job, "grade": np.array(GRADES)[grade], "flag": twin > 0.5}
    cells = {name: values.tolist() for name, values in columns.items()}
    outside = [("coded", -9.0), ("coded", -8.0), *((name, None) for name in columns)]
    for name, value in outside:
        for row in np.flatnonzero(random.random(n_rows) < random.choice([0, 0.004, 0.1])):
            cells[name][row] = value
            log_odds[row] += 2 if (seed + len(name) + (value or 0)) % 3 == 0 else -3
    return pl.DataFrame(cells).with_columns(bad=(random.logistic(size=n_rows) < log_odds) * 1)


def broken_rules(model, table, weights=None, share=0.01):
    """The rules that a card breaks, worked out from its answers on the rows."""
    program, broken = model.program, set()
    rows, bad = read_inputs(table, program.inputs), table["bad"].to_numpy()
    weights = np.ones(len(table)) if weights is None else weights
    for block in program.blocks[:-1]:
        band, points = fired(Scorer(program), block, rows), block.values[:, 0]
        sizes, events = (np.bincount(band, w, len(points)) for w in (weights, weights * bad))
        for a, b in itertools.permutations(np.flatnonzero(sizes), 2):
            if points[a] > points[b] and events[a] / sizes[a] > events[b] / sizes[b] + 1e-8:
                broken.add("against")
        name, is_real = block.subjects[0], weights > 0
        if len(block.subjects) == 1:
            outside = table[name].is_in(CODES) if name == "coded" else table[name].is_null()
            is_real &= ~outside.fill_null(True).to_numpy()
        real = np.unique(band[is_real])
        if points.max() > points[real].max():
            broken.add("bonus")
        for own in is_real & (band == real[:, None]):
            if own.sum() < 30 or weights[own].sum() < share * weights.sum() - 1e-9:
                broken.add("small")
        if len(block.subjects) == 1 and name != "job":
            values = table[name].filter(is_real).to_list()
            order = np.argsort([GRADES.index(v) for v in values] if name == "grade" else values)
            steps = np.sign(np.diff(points[band[is_real][order]]))
            if np.count_nonzero(np.diff(steps[steps != 0])) > 1:
                broken.add("zigzag")
    return broken


def test_a_free_card_breaks_every_rule_on_these_tables():
    broken = set()
    for table in map(tempting_table, range(6)):
        broken |= broken_rules(learn_card(table, shape="free", min_band=0, **READING), table)
    assert broken == {"against", "bonus", "small", "zigzag"}


@settings(max_examples=30, phases=[Phase.generate])
@given(st.integers(0, 10**6), st.data())
def test_every_rule_holds_with_weights_a_policy_directions_and_an_old_card(seed, data):
    table, share = tempting_table(seed), data.draw(st.sampled_from([0.01, 0.05]))
    asked = READING | {
        "pdo": data.draw(st.sampled_from([20, 2])),
        "penalty": data.draw(st.sampled_from([1, 0.1])),
        "interactions": data.draw(st.sampled_from([0, 0, 3])),
        "max_conditions": data.draw(st.sampled_from([None, None, 6])),
    }
    if data.draw(st.booleans()):
        older = tempting_table(seed + data.draw(st.integers(0, 1)))
        asked["start"] = learn_card(older, shape="free", min_band=0, **asked)
    if data.draw(st.booleans()):
        asked["weight"] = np.random.default_rng(seed).choice([0, 0.3, 1, 7.5], len(table))
    names = ["main", "coded", "grade", "flag"]
    if has_policy := data.draw(st.booleans()):
        asked["under"] = rulekit.parse(POLICY)
    directed = st.sampled_from(names if has_policy else [*names, "wavy", "twin"])
    asked["monotone"] = data.draw(st.dictionaries(directed, st.sampled_from(["up", "down"])))
    model = learn_card(table, shape="plain", min_band=share, **asked)
    assert not broken_rules(model, table, asked.get("weight"), share)
    assert model.n_conditions <= (asked["max_conditions"] or 300) + 2 * has_policy


def test_the_rules_hold_on_all_rows_where_the_search_sees_a_sample(monkeypatch):
    monkeypatch.setattr("rulekit.learners.shared.sampling._SEARCHED_ROWS", 1000)
    tables = [table for table in map(tempting_table, range(12)) if len(table) > 1000]
    assert tables and not any(
        broken_rules(learn_card(t, penalty=0.1, **READING), t) for t in tables
    )


def points_along(model, name):
    return model.card().filter(input=name)["points"].to_numpy()


def test_points_turn_only_on_strong_evidence():
    def turns(n_rows, dip, **asked):
        random = np.random.default_rng(1)
        x = random.uniform(0, 3, n_rows).round(2)
        bad = random.logistic(size=n_rows) < -1.5 + 2.5 * (x > 2) + dip * (x < 1)
        model = learn_card(pl.DataFrame({"x": x, "bad": bad * 1}), penalty=0.3, **asked)
        return len(set(np.sign(np.diff(points_along(model, "x"))))) > 1

    assert turns(3000, 1.0) and turns(600, 0.8, shape="free") and not turns(600, 0.8)


def test_each_code_has_its_own_band_and_the_direction_holds_among_real_values():
    rates = {-9999: 0.5, -8888: 0.02, 1: 0.3, 2: 0.1}
    bad = np.concatenate([np.arange(1000) < 1000 * rate for rate in rates.values()])
    table = pl.DataFrame({"x": np.repeat(list(rates), 1000), "bad": bad * 1})
    model = learn_card(table, special={"x": [-9999, -8888]}, monotone={"x": "down"})
    card = model.card().sort("event_rate")
    assert card["event_rate"].to_list() == pytest.approx(sorted(rates.values()))
    safe_code, high, low, risky_code = card["points"]
    assert safe_code == high > low > risky_code


def test_ordered_text_is_grouped_with_its_neighbours():
    for table in map(tempting_table, range(4)):
        card = learn_card(table, shape="free", penalty=0.1, **READING).card()
        for values in card.filter(input="grade")["values"].drop_nulls():
            places = sorted(map(GRADES.index, values))
            assert places == list(range(places[0], places[-1] + 1))


def test_min_band_takes_a_percentage_and_a_tiny_table_is_told_of_it(caplog):
    card = learn_card(applicants(), min_band="25%", penalty=0.1).card()
    assert card.filter(pl.col("band") != "debt is missing")["rows"].min() >= 1000
    tiny = pl.DataFrame({"x": range(40), "bad": [0] * 25 + [1] * 15})
    assert learn_card(tiny).card().is_empty() and "min_band=0" in caplog.text
    assert len(learn_card(tiny, min_band=0).card()) >= 2


def test_a_cap_on_moved_rows_outranks_the_shapes_and_what_they_break_is_said(caplog):
    table = tempting_table(2)
    old = learn_card(table, shape="free", min_band=0, **READING)
    assert learn_card(table, start=old, max_moved=0).program.steps == old.program.steps
    assert "the points of" not in caplog.text
    assert (
        learn_card(table, start=old, max_moved=0, shape="plain").program.steps == old.program.steps
    )
    assert "the points of" in caplog.text


BY_HAND = """rulekit 3
input wavy: number
input main: number
input twin: number
output bad: {0, 1} event 1
rules a: number { if wavy is missing then 0  if wavy <= 1 then 0  if wavy <= 2 then 0
                  if wavy <= 3 then 0  else 0 }
rules b: number { if main <= 0 then 0  if main <= 0.01 then 0  else 0 }
rules c: number { if twin <= 0 then 0  else 0 }
let points = 500 + a + b + c
let risk = sigmoid((600 - points) / 20 * log(2) - log(50))
rules with probabilities risk { if points <= 487 then 1  else 0 }
scorecard points base_points 600 base_odds 50 pdo 20
"""


def table_for_hand_made_bands():
    random = np.random.default_rng(0)
    wavy, main = random.uniform(0, 4, 4000), random.normal(size=4000)
    twin, is_gap = main + random.normal(0, 0.7, 4000), random.random(4000) < 0.1
    log_odds = np.floor(wavy) % 2 + 3 * (main > 0) - (twin > 0) - 3 * is_gap - 1
    columns = {"wavy": np.where(is_gap, np.nan, wavy), "main": main, "twin": twin}
    return pl.DataFrame(columns | {"bad": (random.logistic(size=4000) < log_odds) * 1})


def test_refit_says_which_rule_hand_made_bands_break_and_prints_the_card(cli):
    table_for_hand_made_bands().write_csv("t.csv")
    rulekit.parse(BY_HAND).save("c.rules")
    said = " ".join(cli("refit", "c.rules", "t.csv", "--points", "-o", "n.rules").output.split())
    for words in (
        "the points of wavy turn more than once",
        "`wavy is missing` gets more points than the best band",
        "the band `0 < main <= 0.01` is too small",
        "the points of twin run against its event rates",
        "600 points at odds of 50 to 1, and 20 to double them",
        "Old points 0.500",
        f"New points {rulekit.load('n.rules').evaluate('t.csv').quality.auc:.3f}",
    ):
        assert words in said


def test_refit_keeps_plain_points_plain_and_is_silent_about_a_plain_card(caplog):
    caplog.set_level(logging.WARNING)
    plain = BY_HAND.replace("twin <= 0 then 0", "twin <= 0 then 5")
    plain = plain.replace("wavy <= 1 then 0", "wavy <= 1 then 5")
    model = rulekit.parse(plain).refit(table_for_hand_made_bands(), points=True)
    assert not np.ptp(points_along(model, "twin"))
    assert points_along(model, "wavy")[0] == points_along(model, "wavy")[1:].max()
    assert "`twin <= 0` and `twin > 0 or missing` get the same points" in caplog.text
    caplog.clear()
    learn_card(applicants(), penalty=4).refit(applicants(), points=True)
    assert not caplog.text


def test_a_large_safe_code_joins_the_safe_end_of_few_values():
    cells = {1: (220, 0.47), 2: (210, 0.42), 3: (50, 0.24), -9: (320, 0.11)}
    bad = np.concatenate([np.arange(n) < n * rate for n, rate in cells.values()])
    x = np.repeat(list(cells), [n for n, _ in cells.values()])
    model = learn_card(pl.DataFrame({"x": x, "bad": bad * 1}), special={"x": [-9]})
    code, *real = points_along(model, "x")
    assert code == real[-1] > real[0] + 30
