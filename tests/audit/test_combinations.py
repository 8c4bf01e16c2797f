"""Any mix of options, edited by hand, refitted and retrained, keeps what the file says."""

import re
import sqlite3
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import rulekit
from rulekit.errors import ClaimError
from tests.support.exported import python_scorer

BANDS = ["low", "fair", "good", "top"]
COSTS = {("bad", "good"): 3}
POLICY = """rulekit 3
input age: number
output y: {"bad", "good"} event "bad"
rules { too_old: if age > 72 then "bad" else "good" }
"""
STRATEGY = """
rules decision: text {
  if y == "bad" then "decline"
  if channel == "web" then "refer"
  if months < 3 then "refer"
  else "accept"
}
rules limit: number { if decision == "decline" then missing  if band == "top" then 900  else 100 }
require if y == "bad" then decision == "decline"
"""


@dataclass(frozen=True)
class Mix:
    learner: str
    rows_are: str | None
    cutoff: tuple[str, object] | None
    policy: bool
    gaps: bool
    directions: bool
    grades: bool
    event_rate: float | None
    n_classes: int
    seed: int

    def table(self, period, n=900):
        random = np.random.default_rng([self.seed, period])
        band = random.integers(0, 4, n)
        rows = pd.DataFrame(
            {
                "age": random.integers(18, 80, n),
                "months": random.integers(0, 60, n),
                "debt": random.integers(0, 100, n).astype(float),
                "band": np.array(BANDS, object)[band],
                "channel": random.choice(["web", "shop", "phone"], n),
            }
        )
        has_no_file = random.random(n) < 0.1
        odds = np.exp(rows.debt / 40 - rows.months / (25 - 8 * period) - band / 2 + has_no_file)
        rows.loc[has_no_file, "months"] = -9
        rows.loc[random.random(n) < 0.04, "months"] = -7
        rows["y"] = np.where(random.random(n) < odds / (1 + odds), "bad", "good")
        if self.n_classes == 3:
            rows.loc[(rows.y == "good") & (rows.debt > 70), "y"] = "late"
        for name in ("months", "debt", "band") if self.gaps else ():
            rows[name] = rows[name].mask(random.random(n) < 0.07)
        if self.rows_are:
            rows["w"] = random.integers(1, 3, n) * np.where(rows.y == "good", 3, 1)
        return rows

    @property
    def weighing(self):
        return {self.rows_are: "w"} if self.rows_are else {}

    def learn(self):
        keywords = {"special": {"months": [-9, -7]}, "ordered": {"band": BANDS}, **self.weighing}
        if self.policy:
            policy = POLICY if self.n_classes == 2 else POLICY.replace(' event "bad"', "")
            keywords["under"] = rulekit.parse(policy)
        if self.n_classes == 2:
            keywords |= {"learner": self.learner, "event_rate": self.event_rate}
            keywords |= dict([self.cutoff] if self.cutoff else [])
            if self.directions:
                keywords["monotone"] = {"months": "down", "band": "down", "debt": "up"}
            if self.grades:
                keywords["grades"] = "A=10%,B=30%,C"
        return rulekit.learn(self.table(0), "y", **keywords)


MIXES = st.builds(
    Mix,
    learner=st.sampled_from(["rules", "scorecard"]),
    rows_are=st.sampled_from([None, "weight", "count"]),
    cutoff=st.sampled_from([None, ("threshold", 0.25), ("flag", 0.3), ("costs", COSTS)]),
    policy=st.booleans(),
    gaps=st.booleans(),
    directions=st.booleans(),
    grades=st.booleans(),
    event_rate=st.sampled_from([None, 0.12]),
    n_classes=st.sampled_from([2, 2, 2, 3]),
    seed=st.integers(0, 99),
)


def edited(text):
    text = text.replace("if age > 72", "if age > 69").replace("risk < 0.3 ", "risk < 0.35 ")
    text = re.sub(r"(debt [<>]=? )(\d+)", lambda cut: f"{cut[1]}{int(cut[2]) + 1}", text)
    return text + STRATEGY


def assert_in_force(mix, model, rows):
    text, got = model.to_text(), model.values(rows).to_pandas()
    risk = model.predict_proba(rows)[:, model.classes.index("bad")]
    assert re.search(r"input months: number.* special \{-9, -7\}", text)
    is_new = rows.months.between(0, 2)  # a code is not under 3
    decision = np.select(
        [got.y == "bad", (rows.channel == "web") | is_new], ["decline", "refer"], "accept"
    )
    assert list(got.decision) == list(decision)
    limit = np.select([got.y == "bad", rows.band == "top"], [np.nan, 900], 100)
    assert np.array_equal(got.limit, limit, equal_nan=True)
    assert 'require if y == "bad" then decision == "decline"' in text
    if mix.policy:
        assert set(model.explain(rows[rows.age > 69])) == {"too_old"}
        assert set(got.y[rows.age > 69]) == {"bad"}
    if mix.n_classes == 3:
        return
    if mix.grades:
        assert list(got.grade) == list(np.select([risk < 0.1, risk < 0.35], ["A", "B"], "C"))
    if mix.event_rate:
        assert np.average(risk, weights=rows.get("w")) == pytest.approx(mix.event_rate, rel=0.03)
    if cutoff := model.program.cutoff:
        is_learned = rows.age <= (69 if mix.policy else 99)
        assert ((got.y == "bad") == (risk >= cutoff.threshold))[is_learned].all()
    if mix.directions:
        assert text.count("\nmonotone ") == 3
        for name, values in ("months", range(0, 60, 4)), ("band", BANDS), ("debt", [99, 50, 0]):
            grid = pd.concat(rows[:40].assign(**{name: value}) for value in values)
            risks = model.predict_proba(grid)[:, model.classes.index("bad")].reshape(-1, 40)
            assert (np.diff(risks, axis=0) <= 0).all(), name


def assert_labels_were_chosen_again(mix, model, rows):
    flagged, risk = model.predict(rows) == "bad", model.predict_proba(rows)[:, 0]
    if (cutoff := model.program.cutoff) and cutoff.flag:
        assert np.average(flagged, weights=rows.get("w")) <= cutoff.flag + 1e-9
    if mix.event_rate and mix.n_classes == 2 and not cutoff and not model.program.scorecard:
        even = 0.25 if model.program.output.costs else 0.5
        # A rule keeps its label while that may be right.
        is_learned = rows.age <= (69 if mix.policy else 99)
        assert np.mean((flagged & (risk < even / 2))[is_learned]) < 0.05


def assert_exports_agree(model, rows):
    names = ["decision", "limit"]
    values = model.values(rows, "y", *names).rows()
    scorer = python_scorer(model.program, emit=names)
    records = rows.astype(object).where(rows.notna(), None).to_dict("records")
    given = [
        (scorer.predict(r), scorer.texts(r)["decision"], scorer.numbers(r)["limit"])
        for r in records
    ]
    assert given == values
    risks = model.predict_proba(rows)
    assert np.allclose([scorer.predict_proba(row) for row in records], risks, rtol=1e-12, atol=0)
    database = sqlite3.connect(":memory:")
    rows.to_sql("t", database, index=False)
    query = model.to_sql("sqlite", table="t", emit=names, proba=True)
    found = pd.read_sql(query, database)
    database.close()
    assert np.allclose(found[[f"p_{c}" for c in model.classes]], risks, rtol=1e-12, atol=0)
    found = found[["prediction", *names]].astype(object)
    assert list(map(tuple, found.where(found.notna(), None).to_numpy())) == values


@settings(max_examples=24)
@given(MIXES)
@example(Mix("rules", "weight", ("costs", COSTS), True, True, False, True, 0.12, 2, 1))
@example(Mix("rules", "count", None, True, False, False, False, None, 3, 51))
@example(Mix("rules", "count", ("threshold", 0.25), True, True, True, True, 0.12, 2, 60))
def test_what_was_written_stays_in_force(mix):
    old, new = mix.table(0), mix.table(1)
    model = rulekit.parse(edited(mix.learn().to_text()))
    points = bool(model.program.scorecard)
    for rows, command in (
        (old, lambda model: model.refit(old, **mix.weighing)),
        (new, lambda model: rulekit.learn(new, "y", start=model, **mix.weighing)),
        (old, lambda model: model.refit(old, points=points, **mix.weighing)),
    ):
        try:
            model = rulekit.parse(command(model).to_text())
        except ClaimError:
            # Other rows may put a list's risks out of order, and then `refit` must refuse.
            assert mix.directions and not points and rows is old
            continue
        assert_in_force(mix, model, counted := rows)
        if rows is new:
            assert_labels_were_chosen_again(mix, model, rows)
    model = rulekit.parse(model.simplify().to_text())
    assert_in_force(mix, model, counted)
    assert_exports_agree(model, new[:200])
