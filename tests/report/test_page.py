"""The page, in headless Chromium."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings

import rulekit
from rulekit.language.spelling import name_text, plain, string_text, value_text
from rulekit.report import form
from rulekit.report.page import page_for
from rulekit.runtime.reference import Interpreter
from tests.support.pages import LOANS, enter, long_list, texts
from tests.support.programs import cleaned, combined_programs, edge_rows, programs

# Types each row into the form, and gives what the page then shows.
FILL_IN = """(rows) => rows.map((row) => {
  const form = document.getElementById("row");
  row.forEach((text, position) => { form.elements[position].value = text; });
  form.dispatchEvent(new Event("input"));
  const text = (selector) => document.querySelector(selector)?.textContent ?? null;
  const leaf = text(".lit > .node .leaf small");
  return [text("#problem"), text("#prediction"), text("#fired"), leaf];
})"""


def typed(item, field, value):
    """What a reader would type or choose, for a stored value."""
    if not field.choices:
        return "" if value is None else value_text(item.kind, value)
    shown = {meant: text for text, meant in field.choices}
    return shown.get(value, "(any other value)")


def assert_form_agrees(page, program):
    rows = cleaned(program, edge_rows(program, 40))
    fields = [(program.named[f.name], f) for f in form.form_for(program, None, None, None).fields]
    cells = [[typed(item, field, row[item.name]) for item, field in fields] for row in rows]
    page.evaluate("document.querySelectorAll('option').forEach((o) => o.value = o.textContent)")
    for row, (problem, label, rule, leaf) in zip(rows, page.evaluate(FILL_IN, cells), strict=True):
        expected = Interpreter(program).run(row)
        assert (problem, rule) == ("", plain(program.outcome_names[expected.outcome]))
        if expected.prediction is None:
            assert (label, leaf) == ("No answer", None)
        elif program.output.classes:
            assert label == plain(program.output.classes[expected.prediction])
        else:
            assert float(label) == pytest.approx(expected.prediction, rel=1e-5)
        if expected.prediction is not None and page.locator("#tree").count():
            assert leaf == f"rule\xa0{rule}"


def test_the_form_and_the_lit_leaf_agree_with_the_interpreter_on_every_cut(visit):
    @settings(max_examples=25)
    @given(programs() | combined_programs())
    def check(program):
        assert_form_agrees(visit(page_for(program)), program)

    check()


@pytest.mark.parametrize(
    ("learner", "own"),
    [
        ("bayes", {}),
        ("knn", {"n_neighbors": 3}),
        ("mlp", {}),
        ("svm", {}),
        ("forest", {"n_estimators": 5}),
    ],
)
def test_a_combined_model_gets_a_summary_and_a_working_form(visit, examples, learner, own):
    model = rulekit.learn(examples / "penguins.csv", "species", learner=learner, **own)
    page = visit(model.report(examples / "penguins.csv"))
    assert texts(page, "h2") == [
        "How it decides",
        "Quality",
        "Try a row",
        "Inputs",
        "How it was made",
    ]
    assert page.locator("#steps").bounding_box()["height"] < 800
    assert page.inner_text("#prediction") in model.classes
    assert_form_agrees(page, model.program)


def test_any_program_gives_a_page_that_runs(visit):
    @settings(max_examples=8)
    @given(programs() | combined_programs(exact=False))
    def check(program):
        assert visit(page_for(program)).is_visible("#answer")

    check()


def test_the_form_scores_what_is_typed_and_lights_its_rule(visit):
    model = rulekit.parse(LOANS)
    page = visit(model.report())
    row = {"age": 30, "income": None, "job": "fixed", "has car": False, "opened": "2024-03-02"}
    for name, value in row.items():
        enter(page, name, value)
    edits = [("income", 900), ("opened", "2024-03-01"), ("job", "temp"), ("age", 30.000001)]
    edits += [("age", None), ("has car", None), ("age", 20.5), ("job", None)]
    fired = set()
    for name, value in edits:
        row[name] = value
        enter(page, name, value)
        table = {name: [value] for name, value in row.items()}
        (rule,), (shares,) = model.explain(table), model.predict_proba(table)
        assert page.inner_text("#prediction") == model.predict_one(row)
        assert texts(page, "#shares span")[1] == f"{shares.max():.1%}"
        assert texts(page, "tr.lit td:first-child") == [rule] == texts(page, "#fired")
        assert texts(page, ".lit > .node .leaf small") == [f"rule {rule}"]
        fired.add(rule)
    assert len(fired) == model.n_rules


def test_a_half_typed_number_is_not_taken_for_missing(visit):
    page = visit(rulekit.parse(LOANS).report())
    page.locator("label", has_text="age").locator("input").press_sequentially("1e")
    assert "age needs a number" in page.inner_text("#problem")
    assert not page.is_visible("#answer")


def test_the_page_shows_the_files_counts_and_comments(visit):
    page = visit(rulekit.parse(LOANS).report())
    figures = ["2", "59", "26.2%", "79.7%", "79.7% 67.7% to 88.0%", "2.33"]
    assert texts(page, "#rule-1 .number") == figures
    assert texts(page, ".matrix tbody td") == ["130", "18", "13", "64"]
    assert texts(page, "figure h3") == ["Gains", "ROC", "Calibration"]
    assert "the law" in page.inner_text("#rule-0")
    for words in ("Agreed in March.", "86.2%", "training rows"):
        assert words in page.inner_text("header")


def test_the_table_sorts_as_numbers(visit):
    page = visit(rulekit.parse(LOANS).report())
    rows = ["103", "59", "40", "11", "9", "3"]
    for expected in (rows, rows[::-1]):
        page.get_by_role("button", name="Rows", exact=False).first.click()
        assert texts(page, ".rules td:nth-child(4)") == expected


def test_the_tree_folds(visit):
    page = visit(rulekit.parse(LOANS).report())
    leaves = page.locator(".leaf:visible")
    assert leaves.count() == 6
    page.click(".tree > li > .node > button")
    assert leaves.count() == 0
    page.click(".tree > li > .node > button")
    page.click("text=Close all")
    assert leaves.count() == 1
    page.click("text=Open all")
    assert leaves.count() == 6


def test_five_hundred_rules_scroll_on_screen_and_all_print(visit):
    page = visit(long_list(500).report())
    assert page.locator(".rules tbody tr").count() == 500
    assert page.locator("#rules .scroll").bounding_box()["height"] < 700
    page.fill("#row input", "411.5")
    frame, lit = (page.locator(s).bounding_box() for s in ("#rules .scroll", "tr.lit"))
    assert frame["y"] < lit["y"] < frame["y"] + frame["height"]
    page.emulate_media(media="print")
    assert page.locator("#rules .scroll").evaluate("e => e.scrollHeight - e.clientHeight") <= 1
    assert not page.is_visible("form")
    page.emulate_media(media="screen")
    page.fill("#search", "499")
    assert page.locator(".rules tbody tr:visible").count() == 1


def test_a_chain_two_thousand_deep_is_cut_short_but_still_scored(visit):
    opened = "".join(f"if x > {n} then {{\n" for n in range(2000))
    text = f"rulekit 1\ninput x: number\noutput y: {{0, 1}}\nrules {{\n{opened}else 1\n}}"
    page = visit(rulekit.parse(text + "\nelse 0\n}" * 2000).report())
    assert "not drawn" in page.text_content(".tree")
    assert "Only 2,000 of the 2,001 rules" in page.inner_text("#rules")
    page.fill("#row input", "5000")
    assert page.inner_text("#prediction") == "1"


def test_a_model_too_large_for_a_form_says_so(visit, monkeypatch):
    monkeypatch.setattr(form, "MAX_FORM_SIZE", 3)
    assert "too large" in visit(rulekit.parse(LOANS).report()).inner_text("#try")


@pytest.mark.parametrize(
    "markup",
    ["</script><u>x</u>", "\"><u a='", "<!--<script>", "{{ 7 * 7 }}&lt;", "__proto__"],
)
def test_markup_in_names_and_values_stays_text(visit, markup):
    name, value = name_text(markup), string_text(markup)
    text = f"""# {markup}
        rulekit 1
        input {name}: text default {value}
        output {name_text(markup + "!")}: {{{value}, "no"}}
        rules {{
          {name_text(markup + "?")}: if {name} == {value} then {value}  [{value}: 3]  # {markup}
          else "no"  ["no": 2]
        }}"""
    model, old = rulekit.parse(text), rulekit.parse(text.replace(" == ", " != "))
    data = {markup: [markup, "b"], markup + "!": [markup, "no"]}
    page = visit(model.report(data, old=old, name=markup, old_name=markup))
    assert (page.locator("u").count(), page.locator("script").count()) == (0, 2)
    assert page.title() == f"Rules for {markup}!"
    assert texts(page, "#prediction, label > span, option:checked") == [markup] * 3
    assert texts(page, "#fired") == [markup + "?"]
    page = visit(model._repr_html_())
    assert page.locator("u, script").count() == 0
    assert markup + "?" in page.inner_text("table")


def test_two_files_show_their_diff(visit, cli):
    Path("old.rules").write_text(LOANS)
    Path("new.rules").write_text(LOANS.replace("age < 21", "age < 18"))
    rows = "age,income,job,has car,opened,risk\n19,1,temp,true,,good\n50,1,temp,true,,good\n"
    assert (
        cli("report", "old.rules", "new.rules", "--data", "-", "-o", "r.html", input=rows).exit_code
        == 0
    )
    page = visit(Path("r.html").read_text(encoding="utf-8"))
    assert "Some answers change" in page.inner_text("#verdict")
    assert all("18 <= age < 21" in when for when in texts(page, "#regions .wide"))
    moves = ["bad risk 100.0% old rule minor", "good risk 25.0% rule 6", "1", "0.0%"]
    assert texts(page, "#moves td") == moves
    assert "50.0% → 100.0%" in page.inner_text("#changes")
    assert ["age < 21" in line for line in texts(page, ".removed, .added")] == [True, False]
    same = rulekit.parse(LOANS)
    assert "No answer changes" in visit(same.report(old=same)).inner_text("#verdict")


def test_a_regressor_has_a_page(visit):
    X = np.random.default_rng(0).normal(size=(200, 2))
    model = rulekit.learn(X, 3 * X[:, 0], learner="cart", task="regression", max_depth=2)
    page = visit(model.report(X, target=3 * X[:, 0]))
    assert texts(page, "figure h3") == ["Predicted and actual"]
    assert np.isclose(float(page.inner_text("#prediction")), model.predict(X)).any()
    assert "RMSE" not in visit(model.report()).inner_text("body")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a.rules t.csv", "write --data"),
        ("a b c", "one rule file"),
        ("a.rules --weight w", "--data"),
        ("a.rules --by job", "--data"),
        ("a.rules --time opened", "--data or --drift"),
    ],
)
def test_report_refuses(cli, arguments, message):
    Path("a.rules").write_text(LOANS)
    result = cli("report", *arguments.split())
    assert result.exit_code == 2
    assert message in result.stderr
