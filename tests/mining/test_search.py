"""The search against brute force, against pyfim, and on tables whose truth is known."""

import csv
import importlib.util
import itertools
import math
import re
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import hypergeom

from rulekit.language.spelling import name_text
from rulekit.mining import items as items_module
from rulekit.mining import ranking
from rulekit.mining.listing import best_first
from rulekit.mining.query import mine
from rulekit.mining.search import SCORE, TIE
from tests.support.needs import require

EVERY = {"top": None, "filters": False}


def linked_table(seed, n_rows=300):
    """Text columns that lean on earlier ones, the last with gaps."""
    random = np.random.default_rng(seed)
    codes = random.integers(0, [2, 3, 2, 3, 2], (n_rows, 5))
    for column in range(1, 5):
        first, second = codes[:, random.integers(0, column, 2)].T
        leans = random.random(n_rows) < random.choice([0, 0.6, 0.95])
        codes[leans, column] = ((first > 0) & (second > 0))[leans]
    table = {name: [f"v{code}" for code in cells] for name, cells in zip("abcde", codes.T)}
    table["d"] = [None if cell == "v2" else cell for cell in table["d"]]
    return table


def rows_by_item(table):
    return {
        (name, f"{name} is missing" if value is None else f'{name} == "{value}"'): frozenset(
            row for row, cell in enumerate(cells) if cell == value
        )
        for name, cells in table.items()
        for value in set(cells)
    }


def brute_force(rows_of, n, outcomes, conditions, max_tests, alpha):
    """Every rule that holds somewhere and passes the test, by its text."""
    everyone, found = frozenset(range(n)), {}
    for length in range(1, max_tests + 1):
        choices = itertools.combinations(sorted(conditions), length)
        choices = [c for c in choices if len({name for name, _ in c}) == length]
        critical = alpha and alpha / max_tests / max(1, len(choices) * len(outcomes))
        for chosen, outcome in itertools.product(choices, outcomes):
            rows = everyone.intersection(*map(rows_of.get, chosen))
            hits, total = rows & rows_of[outcome], len(rows_of[outcome])
            if not hits or outcome[0] in dict(chosen):
                continue
            p_value = 0
            for size in range(length if alpha else 1):
                for part in itertools.combinations(chosen, size):
                    wider = everyone.intersection(*map(rows_of.get, part))
                    n_hits = len(wider & rows_of[outcome])
                    p_value = max(p_value, fisher(len(hits), len(rows), n_hits, len(wider)))
            if not alpha or p_value <= critical:
                found[" and ".join(text for _, text in chosen), outcome[1]] = {
                    "rows": len(rows),
                    "support": len(hits) / n,
                    "confidence": len(hits) / len(rows),
                    "lift": len(hits) * n / (len(rows) * total),
                    "leverage": (len(hits) * n - len(rows) * total) / n**2,
                    "p_value": p_value,
                    "covers": rows if len(outcomes) == 1 else hits,
                }
    return found


def fisher(hits, rows, all_hits, all_rows):
    ways = (
        math.comb(all_hits, k) * math.comb(all_rows - all_hits, rows - k)
        for k in range(hits, min(rows, all_hits) + 1)
    )
    return float(Fraction(sum(ways), math.comb(all_rows, rows)))


def rank(rule, by):
    return rule[by], rule["confidence" if by == "leverage" else "leverage"]


def assert_best(found, truth, by, top, folded):
    """Each rule is a best one among those that no earlier rule folds. Ties may go either way."""
    left = dict(truth)
    for rule in found:
        true = left.pop((rule["condition"], rule["outcome"]))
        assert all(rank(other, by) <= rank(true, by) for other in left.values())
        for name in true.keys() - {"covers"}:
            assert rule[name] == pytest.approx(true[name], rel=1e-6)
        ours = true["covers"]
        for key, other in list(left.items()) if folded else ():
            if len(ours & other["covers"]) >= 0.8 * len(ours | other["covers"]):
                del left[key]
    assert len(found) == top or not left


@settings(max_examples=30)
@given(
    st.integers(0, 10_000),
    st.sampled_from(["leverage", "lift", "confidence"]),
    st.sampled_from([1, 3, 10, 40]),
    st.booleans(),
    st.booleans(),
    st.sampled_from([(0, 0), (0.1, 0), (0.02, 0.7)]),
)
def test_the_top_rules_are_those_of_brute_force(seed, by, top, filters, has_target, limits):
    table = linked_table(seed, 150)
    rows_of = rows_by_item(table)
    outcomes, conditions, asked = list(rows_of), list(rows_of), {}
    if has_target:
        outcomes, asked = [("e", 'e == "v1"')], {"target": "e", "positive": "v1"}
        conditions = [item for item in rows_of if item[0] != "e"]
    truth = brute_force(rows_of, 150, outcomes, conditions, 3, 0.05 if filters else None)
    support, confidence = limits
    truth = {
        k: r for k, r in truth.items() if r["support"] >= support and r["confidence"] >= confidence
    }
    asked |= {"min_support": support, "min_confidence": confidence}
    assert_best(mine(table, top=top, by=by, filters=filters, **asked), truth, by, top, filters)


@pytest.mark.parametrize("filters", [True, False])
@pytest.mark.parametrize("by", ["leverage", "lift"])
def test_sparse_baskets_give_the_rules_of_brute_force(by, filters):
    """So few items to a basket that the search reads the baskets, and not the sets."""
    random = np.random.default_rng(0)
    baskets = [{f"i{k:02}" for k in random.integers(0, 24, 2)} for _ in range(1500)]
    for basket in baskets:
        if {"i01", "i02"} <= basket or ("i03" in basket and random.random() < 0.5):
            basket.add("i04")
    baskets += [{"i01", "i02", "i04"}] * 9
    rows_of = {
        (name, f"{name} == true"): frozenset(
            r for r, basket in enumerate(baskets) if name in basket
        )
        for name in set().union(*baskets)
    }
    names = list(rows_of)
    truth = brute_force(rows_of, len(baskets), names, names, 2, 0.05 if filters else None)
    found = mine(baskets, baskets=True, by=by, filters=filters, max_tests=2, top=30)
    assert len(found) >= 2
    assert_best(found, truth, by, 30, filters)


@pytest.mark.parametrize("by", ["leverage", "lift"])
@pytest.mark.parametrize("seed", range(3))
def test_the_top_means_are_those_of_brute_force(seed, by):
    table = linked_table(seed)
    rows_of = rows_by_item(table)
    values = np.random.default_rng(seed).lognormal(np.array(table["b"]) == "v1")
    scores = []
    for chosen in (c for length in (1, 2, 3) for c in itertools.combinations(rows_of, length)):
        if rows := list(frozenset.intersection(*map(rows_of.get, chosen))):
            share = len(rows) / len(values) if by == "leverage" else 1
            scores.append(share * abs(values[rows].mean() - values.mean()))
    found = mine(table, values, top=15, by=by, filters=False).to_frame()
    ours = found["leverage"] if by == "leverage" else found["mean"] - values.mean()
    assert ours.abs().to_list() == pytest.approx(sorted(scores, reverse=True)[:15])


def test_pruning_loses_no_rule_on_numbers(examples, monkeypatch):
    """With cuts, and with so few spare rules that the search must run again."""
    path = examples / "penguins.csv"
    every = list(mine(path, top=None, max_tests=2))
    monkeypatch.setattr(ranking, "_POOL_GROWTH", 2)
    assert len(every) > 25
    assert list(mine(path, top=25, max_tests=2)) == every[:25]


@pytest.mark.parametrize(
    ("name", "support", "confidence"),
    [("raw/groceries.csv", 0.001, 0.25), ("mushroom.csv", 0.15, 0.5)],
)
def test_every_rule_equals_pyfims(shared_data, name, support, confidence):
    require(importlib.util.find_spec("fim"), "pyfim is not installed")
    import fim

    with (shared_data / name).open() as lines:
        rows = list(csv.reader(lines))
    if is_baskets := "groceries" in name:
        baskets = [[f"{name_text(cell.strip())} == true" for cell in row] for row in rows]
    else:
        names = list(map(name_text, rows[0]))
        baskets = [
            [f'{n} == "{cell}"' if cell else f"{n} is missing" for n, cell in zip(names, row)]
            for row in rows[1:]
        ]
    limits = {"supp": 100 * support, "conf": 100 * confidence, "zmin": 2, "zmax": 4}
    theirs = fim.fpgrowth(baskets, target="r", mode="o", report="bscl", **limits)
    theirs = {(head, frozenset(body)): figures for head, body, *figures in theirs}
    limits = {"min_support": support, "min_confidence": confidence}
    found = mine(shared_data / name, baskets=is_baskets, **limits, **EVERY).to_frame()
    keys = [(head, frozenset(body.split(" and "))) for body, head in found[:, :2].rows()]
    assert len(keys) == len(theirs) > 10_000
    assert set(keys) == theirs.keys()
    ours = found["rows", "support", "confidence", "lift"].to_numpy()
    np.testing.assert_allclose(ours, [theirs[key] for key in keys], rtol=1e-12)


def test_p_values_are_fishers_in_both_tails(examples):
    found = mine(examples / "loans.csv", max_tests=1, **EVERY).to_frame()
    n = 4454
    hits, totals = found["support"] * n, found["confidence"] / found["lift"] * n
    expected = hypergeom.sf(hits.round() - 1, n, totals.round(), found["rows"])
    np.testing.assert_allclose(found["p_value"], expected, rtol=1e-6, atol=1e-300)


@pytest.mark.parametrize("target", [None, "event", "skewed", "mostly_zero"])
def test_shuffled_columns_seldom_give_a_rule(target):
    random = np.random.default_rng(1)
    table = {name: np.array(cells, object) for name, cells in linked_table(5, 400).items()}
    table |= {
        "event": random.random(400) < 0.1,
        "skewed": random.lognormal(0, 2, 400),
        "mostly_zero": random.pareto(1, 400) * (random.random(400) < 0.05),
    }
    runs = (
        mine({name: random.permutation(cells) for name, cells in table.items()}, target)
        for _ in range(100)
    )
    assert sum(len(found) > 0 for found in runs) <= 5


@pytest.fixture(scope="module")
def planted():
    random = np.random.default_rng(2)
    table = {f"noise{k}": random.normal(size=5000) for k in range(4)}
    table |= {"age": random.integers(20, 80, 5000), "plan": random.choice(list("abc"), 5000)}
    table["income"] = np.where(random.random(5000) < 0.1, np.nan, random.normal(size=5000))
    inside = (table["age"] > 50) & (table["plan"] == "b")
    return table, inside, np.isnan(table["income"]), random.random(5000)


def test_planted_segments_are_found(planted):
    table, inside, gaps, luck = planted
    event = luck < np.where(inside, 0.6, np.where(gaps, 0.4, 0.05))
    conditions = mine(table, event).to_frame()["condition"].to_list()
    assert conditions[0] == 'age > 50 and plan == "b"'
    assert "income is missing" in conditions
    assert not [text for text in conditions if "noise" in text]
    rules = mine(table | {"event": event}, include="event=true", by="lift")
    assert ('age > 50 and plan == "b"', "event == true") in rules.to_frame()[:, :2].rows()


@pytest.mark.parametrize("outlier", [1, 1e9])
def test_a_planted_mean_is_found_beside_an_outlier(planted, outlier):
    table, inside, _, luck = planted
    values = luck + 0.3 * inside
    values[inside.argmax()] *= outlier
    best = next(iter(mine(table, values, positive="high")))
    cut = int(re.fullmatch(r'age > (\d+) and plan == "b"', best["condition"])[1])
    assert cut == 50 or (
        cut > 50 and outlier > 1
    )  # fewer rows about the outlier have more leverage
    assert best["outcome"] == "high"
    assert best["mean"] == pytest.approx(values[inside & (table["age"] > cut)].mean())


def test_a_mean_that_only_its_size_sets_apart_is_found(planted):
    table, inside, _, luck = planted
    claims = (luck < 0.1) * (1 + luck) * np.where(inside, 10, 1)
    assert next(iter(mine(table, claims)))["condition"] == 'age > 50 and plan == "b"'


def test_include_and_exclude_pick_from_all_the_rules():
    table = linked_table(3)
    every = mine(table, **EVERY).to_frame()[:, :2].rows()
    texts = [" and ".join(rule).split(" and ") for rule in every]
    expected = [
        rule
        for rule, parts in zip(every, texts)
        if 'a == "v1"' in parts and "d is missing" not in parts and any(p[0] == "c" for p in parts)
    ]
    found = mine(table, include=["a=v1", "c"], exclude=["d is missing"], top=25, filters=False)
    assert found.to_frame()[:, :2].rows() == expected[:25]


def test_a_search_that_stops_early_says_so(examples, caplog, monkeypatch):
    path = examples / "loans.csv"
    assert mine(path).incomplete is None
    stopped = mine(path, budget=0.001)
    assert len(stopped) > 0
    assert "may be incomplete: its budget ran out" in str(stopped)
    assert "stopped early" in caplog.text
    monkeypatch.setattr(ranking, "MAX_RULES", 1000)
    assert "over 1,000 rules" in mine(path, **EVERY).incomplete


def test_a_listing_that_stops_early_has_the_short_rules(monkeypatch):
    table = linked_table(3)
    pairs = mine(table, max_tests=1, **EVERY).to_frame().rows()
    monkeypatch.setattr(ranking, "_BATCH", 1)
    monkeypatch.setattr(ranking, "MAX_RULES", len(pairs))
    stopped = mine(table, **EVERY)
    assert stopped.incomplete
    assert set(pairs) < set(stopped.to_frame().rows())


@given(st.integers(0, 10_000), st.integers(0, 2000))
def test_rules_are_ordered_by_score_tie_length_and_place(seed, n_rules):
    random = np.random.default_rng(seed)
    figures = random.choice([-2.5, -1e-300, -0.0, 0.0, 0.1, 0.1 + 1e-16, 0.1 + 1e-9], (n_rules, 6))
    rules = random.integers(-1, 1, (n_rules, 4), np.int32)
    keys = (rules[:, 1:] >= 0).sum(axis=1), -figures[:, TIE], -figures[:, SCORE]
    np.testing.assert_array_equal(best_first(rules, figures), np.lexsort(keys))


def test_rare_items_are_left_out_only_with_a_word_or_a_proof(monkeypatch):
    baskets = [["tea", "milk"]] * 200 + [["jam"]] * 200 + [[f"x{k}", f"y{k}"] for k in range(30)]
    monkeypatch.setattr(items_module, "MAX_SET_BYTES", 1000)
    assert mine(baskets, baskets=True, top=1).incomplete is None
    assert mine(baskets, baskets=True, min_support=0.01).incomplete is None
    assert "no room" in mine(baskets, baskets=True).incomplete


@pytest.mark.parametrize("asked", [{}, {"by": "lift"}, {"top": None, "filters": False}])
def test_projected_sets_give_what_whole_sets_give(asked):
    """Baskets take a route of their own beneath a rare item. The same flags as a table do not."""
    random = np.random.default_rng(3)
    flags = random.random((4000, 30)) < np.geomspace(0.2, 0.004, 30)
    flags[:25, 26:] = flags[25:60, 24:27] = flags[60:90, [0, 1, 29]] = True
    table = {f"i{k:02}": flags[:, k] for k in range(30)}
    absent = [f"{name}=false" for name in table]
    as_baskets, as_table = mine(table, baskets=True, **asked), mine(table, exclude=absent, **asked)
    assert len(as_table) >= 3
    assert list(as_baskets) == list(as_table)


def test_two_numbers_that_rise_together_make_one_rule():
    random = np.random.default_rng(4)
    x = random.normal(size=2000)
    assert len(mine({"x": x, "y": x + random.normal(size=2000)}, max_tests=1)) == 1
