"""Cards under directions, learned again from an old one, and with their points refitted."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import rulekit
from rulekit.audit.claims import prove
from rulekit.audit.refit import refit
from rulekit.errors import DataError, SettingError
from rulekit.language.printer import to_text
from rulekit.language.values import Kind
from rulekit.learners.recipe import Recipe
from rulekit.learners.scorecard.card import Card
from rulekit.learners.scorecard.refitting import with_new_points
from rulekit.runtime.scoring import Scorer
from tests.support.cards import applicants, learn_card, risks_of
from tests.support.programs import edge_rows, edge_values, table_of
from tests.support.trees import awkward_tables, mixed_table

WRITTEN = """rulekit 2
input debt: number
input age: number
input job: text
input owner: boolean
output bad: {0, 1} event 1
let years = age - 18
rules by_debt: number {
  unknown: if debt is missing then 0  # ask again
  low: if debt < 41 then 87
  else 43
}
rules by_age: number { if 12 < years <= 42 then 29 else 0 }
rules by_job: number { if job in {"a", "b", "gone"} then 0 else 35 }
rules by_home: number { owns: if owner == true then 23 else 0 }
let points = 423 + by_debt + by_age + by_job + by_home
let risk = sigmoid((600 - points) / 20 * log(2) - log(50))
rules with probabilities risk {
  young: if age < 19 then 1
  if points <= 500 then 1
  else 0
}
reason debt code "R1" wording "Debt is high"
"""


def points_of(program):
    return {i.name: [b.points for b in i.bands] for i in Card.of(program).items}


def assert_directions_hold(program):
    scorer, rows = Scorer(program), edge_rows(program, 8)
    for claim in program.claims:
        assert prove(program, claim).verdict == "proved"
        item = program.subject(claim.subject)
        values = sorted(v for v in edge_values(program, item) if v is not None and v == v)
        probes = [row | {item.name: value} for row in rows for value in values]
        scores = scorer.score(table_of(program, probes), proba=True)
        for answer in scores.probabilities[:, program.event], scores.predictions == program.event:
            rises = np.diff(answer.reshape(len(rows), -1) * 1.0) * (1 if claim.rising else -1)
            assert rises.min(initial=0) >= 0


@settings(max_examples=25, phases=[Phase.generate])
@given(st.data())
def test_directions_hold_on_every_row_when_learned_relearned_and_refitted(data):
    seeds = st.integers(0, 999).map(lambda seed: mixed_table(seed, n_classes=2))
    training = data.draw(seeds | awkward_tables())
    output = replace(training.output, classes=("no", "yes"))
    training = replace(training, output=output, target=training.target % 2).with_event()
    ordered = [c for c in training.table.columns if c.levels is None or c.kind is Kind.BOOLEAN]
    directions = {c.name: data.draw(st.sampled_from(["up", "down"])) for c in ordered}
    chosen = {"interactions": 3, "penalty": 0.1, "pdo": data.draw(st.sampled_from([2, 20]))}
    chosen |= {"shape": data.draw(st.sampled_from(["plain", "free"])), "min_band": 0}
    free = Recipe.of("scorecard", chosen).fit(training)
    again = Recipe.of("scorecard", chosen, start=free, max_moved=0).fit(training)
    assert rulekit.parse(to_text(again)).program == again
    for start in None, free:
        program = Recipe.of("scorecard", chosen, monotone=directions, start=start).fit(training)
        assert len(program.claims) == len(directions)
        assert_directions_hold(program)
    opposite = replace(training, target=1 - training.target)
    if opposite.class_totals.all():
        assert_directions_hold(with_new_points(program, opposite))


def test_a_direction_keeps_the_half_of_an_effect_that_agrees_with_it():
    model = learn_card(applicants(), monotone={"age": "up", "debt": "up", "owner": "up"}, penalty=3)
    points = points_of(model.program)
    assert len(points["age_points"]) == 2 and "owner_points" not in points
    assert points["debt_points"][0] == 0  # gaps are outside the order


def test_a_card_that_the_rows_bear_out_stays_word_for_word():
    old = rulekit.parse(WRITTEN)
    new = learn_card(applicants(seed=1), start=old)

    def body(model):
        text = model.to_text().partition("let years")[2].partition("about {")[0]
        return re.sub(r" *\[.*\]", "", text).strip()

    assert body(new) == body(old)


def test_only_the_block_that_the_rows_speak_against_changes():
    old, table = rulekit.parse(WRITTEN), applicants(seed=1, owner_effect=1.0)
    new = learn_card(table, start=old)
    before, after = points_of(old.program), points_of(new.program)
    assert [name for name in after if after[name] != before.get(name)] == ["by_home"]
    words = {b.words: b.points for b in Card.of(new.program).items[-1].bands}
    assert words["owner == false or missing"] - words["owner == true"] == pytest.approx(29, abs=6)
    assert "owns: if owner == true" in new.to_text()

    def moved(model):
        return np.mean(np.asarray(model.predict(table)) != np.asarray(old.predict(table)))

    assert moved(new) > 0.02 >= moved(learn_card(table, start=old, max_moved="2%"))


def test_a_cap_on_moves_leaves_no_card_miscalibrated():
    old, table = rulekit.parse(WRITTEN), applicants(6000, seed=1)
    table = table.filter((pl.col("bad") == 1) | (pl.int_range(pl.len()) % 3 == 0))
    new = learn_card(table, start=old, max_moved=0)
    assert new.predict(table).tolist() == old.predict(table).tolist()
    assert new.predict_proba(table)[:, 1].mean() == pytest.approx(table["bad"].mean(), rel=0.02)
    with pytest.raises(SettingError, match=r"risks are too low.*--flag"):
        learn_card(table, start=old.refit(threshold="30%"), max_moved=0)


def test_a_column_that_stays_out_is_no_leak(caplog):
    table = applicants(600).with_columns(recovered="bad")
    learn_card(table, start=rulekit.parse(WRITTEN))
    assert '"recovered", which' in caplog.text and "away" not in caplog.text
    learn_card(table, start=rulekit.parse(WRITTEN), monotone={"recovered": "up"})
    assert "away" in caplog.text


def test_a_list_that_is_learned_from_a_tree_keeps_a_branchs_name_and_reason():
    old = rulekit.parse("""rulekit 3 input debt: number input job: text output bad: {0, 1} event 1
    rules { indebted: if debt > 40 then { if job in {"a", "b"} then 1 else 0 } else 0 }
    reason indebted code "R1"
    """)
    new = rulekit.learn(applicants(1500), "bad", start=old, effort=0.1, objective="risk")
    assert {"indebted", "indebted_2"} <= set(new.program.result.outcome_names)
    assert {(r.name, r.code) for r in new.program.reasons} == {
        ("indebted", "R1"),
        ("indebted_2", "R1"),
    }


def test_a_cap_shortens_an_old_card():
    new = learn_card(applicants(), start=rulekit.parse(WRITTEN), max_conditions=5)
    assert new.n_conditions <= 5 and "low: if debt < 41" in new.to_text()
    with pytest.raises(SettingError, match="keeps all its bands"):
        learn_card(applicants(), start=rulekit.parse(WRITTEN), max_conditions=2)


def test_a_policy_goes_above_the_card_and_its_numbers_get_bands():
    table = (
        applicants()
        .with_columns(shifted=pl.col("debt") + 50 * pl.col("noise"), debt=None)
        .drop("debt")
    )
    policy = rulekit.parse(
        "rulekit 2 input shifted: number input noise: number input age: number output bad: {0, 1}\n"
        "let debt = shifted - 50 * noise\nrules { young: if age < 20 then 1 else 0 }"
    )
    model = learn_card(table, under=policy)
    assert "debt_points" in model.program.needed
    young = table.filter(pl.col("age") < 20)
    assert set(model.predict(young)) == {1} and 0 < risks_of(model, young).min() < 0.5
    again = learn_card(table, under=policy, start=model)
    assert points_of(again.program) == points_of(model.program)


def test_what_is_no_card_cannot_be_continued():
    table, old = applicants(500), rulekit.parse(WRITTEN)
    flat = rulekit.parse("rulekit 1 input age: number output bad: {0, 1} rules { else 0 }")
    with pytest.raises(SettingError, match="distill --learner scorecard"):
        learn_card(table, start=flat)
    with pytest.raises(SettingError, match="keeps its scale"):
        learn_card(table, start=old, pdo=40)
    with pytest.raises(SettingError, match="needs a scorecard"):
        refit(flat.program, table, points=True)
    with pytest.raises(DataError, match="one class"):
        refit(old.program, table.filter(bad=0), points=True)


def test_refit_estimates_points_only_when_asked_and_keeps_the_bands(cli):
    applicants(20_000).write_csv("t.csv")
    edited = re.sub(r"(then|else) (87|43|29|35|23)", r"\1 0", WRITTEN)
    Path("c.rules").write_text(edited.replace("  low:", "  if debt > 500 then 0\n  low:"))
    old = rulekit.load("c.rules").program
    assert points_of(rulekit.parse(cli("refit", "c.rules", "t.csv").stdout).program) == points_of(
        old
    )
    new = rulekit.parse(cli("refit", "c.rules", "t.csv", "--points").stdout).program
    found, true = points_of(new), points_of(rulekit.parse(WRITTEN).program)
    del found["by_debt"][1]  # no row reaches it
    for name, points in true.items():
        assert found[name] == pytest.approx(points, abs=4)
    assert Card.of(new).base == pytest.approx(423, abs=6)
    for was, now in zip(old.blocks, new.blocks):
        assert [(r.tests, r.name, r.comments) for r in was.rules] == [
            (r.tests, r.name, r.comments) for r in now.rules
        ]


def test_distill_makes_a_card_with_the_source_s_risks_and_cut_off(cli):
    table, source = applicants(), rulekit.parse(WRITTEN.replace("<= 500", "<= 530"))
    table.drop("bad").write_csv("t.csv")
    source.save("big.rules")
    result = cli("distill", "big.rules", "t.csv", "--learner", "scorecard", "--set", "pdo=40")
    card = rulekit.parse(result.stdout)
    assert Card.of(card.program).scale.pdo == 40
    assert abs(risks_of(card, table) - risks_of(source, table)).mean() < 0.01
    assert np.mean(np.asarray(card.predict(table)) == np.asarray(source.predict(table))) > 0.97
    events = card.program.blocks[0].counts[:, 1].sum() / card.program.blocks[0].counts.sum()
    assert events == pytest.approx(risks_of(source, table).mean(), abs=0.01)
    with pytest.raises(SettingError, match="rules or scorecard"):
        source.distill(table, learner="c45")


@pytest.mark.parametrize("learner", ["scorecard", "stump"])
def test_a_new_cut_off_keeps_the_counts_and_the_held_out_ranking_true(cli, learner):
    applicants(600).write_csv("t.csv")
    cli("learn", "t.csv", "--target", "bad", "--learner", learner, "-o", "c.rules")
    old = rulekit.load("c.rules").program.about["held_out"]
    new = rulekit.parse(cli("refit", "c.rules", "t.csv", "--threshold", 0.15).stdout)
    result = new.program.result
    assert result.counts[result.labels == 1].sum() == np.sum(np.asarray(new.predict("t.csv")))
    kept = new.program.about["held_out"]
    assert kept["auc"] == old["auc"] and "flagged" in old and "flagged" not in kept
    applicants(600, seed=1).write_csv("t.csv")
    assert "held_out" not in cli("refit", "c.rules", "t.csv").stdout
