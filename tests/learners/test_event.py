"""Which class is the event never depends on the order of the classes."""

import numpy as np
import pandas as pd
import pytest

import rulekit
from rulekit.errors import SettingError
from rulekit.runtime.streaming import read_top

X = np.arange(400.0)


def written(classes, low="bad", high="good"):
    listed = ", ".join(f'"{label}"' for label in classes)
    return rulekit.parse(
        f"rulekit 1 input x: number output y: {{{listed}}} "
        f'rules {{ if x <= 100 then "{low}" else "{high}" }}'
    )


def table(other, event):
    return pd.DataFrame({"x": X, "y": [event if x < 210 else other for x in X]})


@pytest.mark.parametrize("classes", [("bad", "good"), ("good", "bad")])
def test_bad_is_the_event_of_a_file_with_no_counts(classes):
    model = written(classes)
    assert 'broken: monotone x up, for the risk of "bad"' in str(model.check(monotone={"x": "up"}))
    assert [bool(found) for found in model.reasons(pd.DataFrame({"x": [0, 200]}))] == [True, False]
    refitted = model.refit(table("good", "bad")).program
    assert refitted.output.classes[refitted.event] == "bad"


def test_diff_says_when_the_event_changes():
    model = written(("bad", "good"))
    other = rulekit.parse(model.to_text().replace('"good"}', '"good"} event "good"'))
    assert 'The event changes from "bad" to "good"' in str(model.diff(other))
    assert model.diff(written(("good", "bad"))).events is None


def test_with_nothing_to_go_by_the_command_asks():
    model = written("ab", "a", "b")
    with pytest.raises(SettingError, match="which class is the event"):
        model.check(monotone={"x": "up"})
    with pytest.raises(SettingError, match="name it with --positive"):
        read_top(model.program, 1)


@pytest.mark.parametrize(
    ("other", "event"), [(0, 1), (False, True), ("No", "YES"), ("n", "y"), ("Good", "Bad")]
)
def test_the_usual_event_need_not_be_the_rarer(other, event):
    output = rulekit.learn(table(other, event), "y", learner="stump").program.output
    assert output.classes[output.event] == event


def test_of_other_classes_the_rarer_is_the_event():
    output = rulekit.learn(table("stay", "go"), "y", learner="stump").program.output
    assert output.classes[output.event] == "stay"


def test_a_saved_file_with_counts_keeps_its_event():
    text = "rulekit 1 input x: number output y: {0, 1} rules { else 1 [0: 48, 1: 52] }"
    assert rulekit.parse(text).program.event == 0


@pytest.mark.parametrize("goal", [{"monotone": {"x": "down"}}, {"threshold": 0.2}])
def test_another_event_cannot_turn_a_direction_or_a_cutoff_round(goal):
    rows = table("good", "bad")
    old = rulekit.learn(rows, "y", **goal)
    with pytest.raises(SettingError, match='about the risk of "bad"'):
        rulekit.learn(rows, "y", start=old, positive="good")
    assert rulekit.learn(rows, "y", start=old, positive="bad").program.claims == old.program.claims
