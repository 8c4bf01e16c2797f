"""What a person writes into a learned file stays in force through every command."""

import re
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rulekit
from rulekit.errors import SettingError
from rulekit.learners.scorecard.card import Card

POLICY = """rulekit 3
input age: number
output y: {"bad", "good"} event "bad"
rules { if age > 70 then "bad" else "good" }
about { owner: "Credit risk" }
"""


def applications(seed, n=1500):
    random = np.random.default_rng(seed)
    rows = pd.DataFrame({"age": random.integers(18, 80, n), "months": random.integers(0, 60, n)})
    rows["debt"] = random.integers(0, 100, n)
    rows.loc[random.random(n) < 0.1, "months"] = -9
    odds = np.exp(-1.5 + rows.debt / 40 - rows.months / (20 - 6 * seed))
    return rows.assign(y=np.where(random.random(n) < odds / (1 + odds), "bad", "good"))


OLD, NEW = applications(0), applications(1)
COMMANDS = {
    "fmt": lambda model: model,
    "simplify": lambda model: model.simplify(),
    "simplify --labels-only": lambda model: model.simplify(OLD, labels_only=True),
    "refit": lambda model: model.refit(NEW),
    "refit --threshold": lambda model: model.refit(NEW, threshold="80%"),
    "refit --points": lambda model: model.refit(NEW, points=bool(model.program.scorecard)),
    "learn --from": lambda model: rulekit.learn(NEW, "y", start=model),
}


@cache
def learned(learner):
    under = rulekit.parse(POLICY)
    return rulekit.learn(OLD, "y", learner=learner, under=under, flag="40%").to_text()


def edited(text, old, new):
    text, n_edits = re.subn(old, new, text)
    assert n_edits
    return text


@settings(max_examples=6, deadline=None)
@pytest.mark.parametrize("learner", ["rules", "scorecard"])
@given(
    cut=st.integers(64, 75),
    total=st.sampled_from(["score", "policy", "total"]),
    commands=st.permutations(list(COMMANDS)),
)
def test_edits_stay_in_force(learner, cut, total, commands):
    text = edited(learned(learner), "if age > 70", f"if age > {cut}")
    if learner == "scorecard":
        text = edited(text, r"\bpoints\b", total)
        text = edited(text, "(months_points: number {)", r"\1 no_file: if months == -9 then -40")
        text += 'reason no_file wording "No credit file"'
    model = rulekit.parse(text)
    for command in commands:
        model = rulekit.parse(COMMANDS[command](model).to_text())
        program = model.program
        assert f'policy if age > {cut} then "bad"' in model.to_text(), command
        assert set(model.predict(NEW[NEW.age > cut])) == {"bad"}, command
        assert program.facts == {"owner": "Credit risk"}, command
        if learner == "scorecard":
            assert program.scorecard.total == total and Card.of(program), command
            assert "no_file: if months == -9 then" in model.to_text(), command
            row = pd.DataFrame({"age": [30], "months": [-9], "debt": [0]})
            assert model.reasons(row)[0][0].name == "no_file", command


def test_the_name_of_a_total_changes_no_reason():
    text = learned("scorecard")
    card, renamed = rulekit.parse(text), rulekit.parse(edited(text, r"\bpoints\b", "score"))
    assert card.reasons(NEW) == renamed.reasons(NEW)
    best = rulekit.parse(edited(text, "baseline average", "baseline best"))
    assert card.reasons(NEW) != best.reasons(NEW)


def test_a_column_may_be_named_points():
    rows = OLD.rename(columns={"debt": "points"})
    card, same = (rulekit.learn(table, "y", learner="scorecard") for table in (OLD, rows))
    assert np.array_equal(card.predict_proba(OLD), same.predict_proba(rows))
    assert Card.of(rulekit.parse(same.to_text()).program)


def test_a_cut_on_the_points_that_was_moved_by_hand_outranks_the_cutoff_line():
    card = rulekit.parse(edited(learned("scorecard"), r"if points <= \d+", "if points <= 400"))
    for later in (card.refit(NEW), rulekit.learn(NEW, "y", start=card)):
        assert "if points <= 400" in later.to_text() and later.program.cutoff is None


def test_an_added_rule_does_not_lose_its_label_unseen():
    added = '\\1\n  young: if age < 25 and debt < 20 then "bad"'
    model = rulekit.parse(edited(learned("rules"), "(policy if .*)", added))
    with pytest.raises(SettingError, match='write "policy" before it'):
        model.refit(NEW, threshold="80%")
    marked = rulekit.parse(edited(model.to_text(), "young:", "policy young:"))
    assert 'debt < 20 then "bad"' in marked.refit(NEW, threshold="80%").to_text()


def test_a_share_to_flag_is_not_kept_for_other_rows():
    card = rulekit.parse(learned("scorecard"))
    assert card.refit(OLD).program.cutoff == card.program.cutoff
    cutoff = card.refit(NEW).program.cutoff
    assert (cutoff.threshold, cutoff.flag) == (card.program.cutoff.threshold, None)


def test_max_rules_counts_the_learned_rules():
    model = rulekit.learn(OLD, "y", under=rulekit.parse(POLICY), max_rules=3)
    assert model.program.n_rules - model.program.policy_end == 3


@pytest.mark.parametrize("asked", [{}, {"threshold": "8%"}, {"event_rate": "2%"}])
def test_a_champion_for_a_rare_event_is_not_retrained_into_flagging_nobody(asked):
    champion = rulekit.parse(POLICY.replace("age", "debt"))
    rows = OLD.assign(w=np.where(OLD.y == "good", 8, 1), debt=OLD.debt - 20 * (OLD.months > 30))
    model = rulekit.learn(rows, "y", start=champion, weight="w", **asked)
    was, now = (np.average(m.predict(rows) == "bad", weights=rows.w) for m in (champion, model))
    assert was / 2 < now <= (1 if "threshold" in asked else was + 1e-4)
