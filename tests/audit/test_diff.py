import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from random import Random

import pytest
from hypothesis import given, settings

import rulekit
from rulekit.audit.diff import diff
from rulekit.language.block import Block
from rulekit.language.parser import parse
from rulekit.language.printer import to_text
from rulekit.passes.paths import to_paths
from rulekit.passes.simplify import simplify
from tests.support.programs import combined_programs
from tests.support.small_worlds import (
    answers,
    edited,
    every_row,
    pigeonholes,
    program_of,
    random_program,
    random_risk_model,
    random_tree,
    randoms,
    with_abstention,
)

RATIO = "input debt: number input income: number let burden = "
MEMBERS = """rulekit 1 input x: number output y: {{"A", "B"}}
    rules a {{ if x > {} then "A" else "B" }}
    rules b {{ if x > 2 then "A" else "B" }}
    predict {} else "A" """


def told(program, rows, proba):
    return [a.prediction is not None and a[: 1 + proba] for a in answers(program, rows)]


@settings(max_examples=200)
@given(randoms)
def test_a_difference_is_found_exactly_when_there_is_one(random):
    old, closed, proba = random_program(random), random.random() < 0.2, random.random() < 0.2
    new = edited(random, random.choice([old, old, simplify(old), to_paths(old)]))
    if random.random() < 0.3:
        old = with_abstention(random, old)
        new = random.choice(
            [replace(new, abstentions=old.abstentions), with_abstention(random, new)]
        )
    # Closed rows are those that either file reads as given, so neither may clean its text.
    closed = closed and not any(i.trim or i.missing for i in (*old.inputs, *new.inputs))
    rows = every_row(old, closed)
    found = diff(old, new, closed=closed, labels_only=not proba)
    assert found.verdict == (
        "same" if told(old, rows, proba) == told(new, rows, proba) else "different"
    )
    for change in found.changes:
        assert rulekit.Model(old).predict_one(change.example) == change.old
        assert rulekit.Model(new).predict_one(change.example) == change.new
        assert change.old != change.new or change.old_probabilities != change.new_probabilities


@settings(max_examples=50)
@given(randoms)
def test_the_regions_hold_each_changed_row_once_and_no_other(random):
    old = random_program(random)
    new = replace(edited(random, edited(random, old)), inputs=old.inputs)
    rows, found = every_row(old), diff(old, new, labels_only=True)
    declarations = to_text(old).partition("rules {")[0]
    times = [0] * len(rows)
    for change in found.changes:
        rule = f'if {change.condition} then "B" else "A"' if change.condition else 'else "B"'
        region = parse(f"{declarations} rules {{ {rule} }}")
        times = [n + answer.prediction for n, answer in zip(times, answers(region, rows))]
    assert found.limit is None
    assert times == [int(a != b) for a, b in zip(told(old, rows, False), told(new, rows, False))]


def test_the_many_regions_of_one_pair_of_rules_are_outlined_as_one():
    inputs = " ".join(f"input {name}: number default 0" for name in "abcdx")
    above = 'if a > 0 and b > 0 then "B" if c > 0 and d > 0 then "B"'
    old, new = (program_of(inputs, f'{above} if x < {cut} then "B" else "A"') for cut in (1, 2))
    found = diff(old, new)
    assert [change.n_regions for change in found.outline] == [len(found.changes)] == [4]
    assert 'on some rows with 1 <= x < 2: "A" -> "B"\n    rule 4 -> rule 3, in 4' in str(found)


def test_an_edit_is_shown_as_a_rule_with_the_rows_that_moved(cli, tmp_path):
    for name, cut in ("old", 21), ("new", 25):
        rules = f'minor: if age < {cut} then "B" if age > 70 then "B" else "A"'
        (tmp_path / name).write_text(to_text(program_of("input age: number", rules)))
    (tmp_path / "t.csv").write_text("age,y\n18,B\n22,B\n23,B\n40,B\n")
    result = cli("diff", "old", "new", "--data", "t.csv")
    assert result.exit_code == 1
    assert (
        'if 21 <= age < 25 then "A" -> "B"\n    rule 3 -> rule minor; for example: age = 21'
        in result.stdout
    )
    assert '2  rule 3 "A" -> rule minor "B"' in result.stdout
    assert "Accuracy: 25.00% -> 75.00% (+50.00 points)" in result.stdout
    assert json.loads(cli("diff", "old", "new", "--json").stdout)["changes"][0]["example"] == {
        "age": 21
    }
    assert cli("diff", "old", "old").exit_code == 0


def test_it_serves_as_a_git_difftool(tmp_path):
    def git(*arguments):
        settings = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
        return subprocess.run(
            ["git", *settings, *arguments], cwd=tmp_path, capture_output=True, text=True
        )

    file = tmp_path / "m.rules"
    file.write_text(to_text(program_of("input x: number", 'if x > 1 then "A" else "B"')))
    git("init")
    git("add", "m.rules")
    file.write_text(file.read_text().replace("x > 1", "x >= 1"))
    shown = git("difftool", "-y", "--trust-exit-code", "-x", f"'{sys.executable}' -m rulekit diff")
    assert shown.returncode != 0
    assert 'if x == 1 then "B" -> "A"' in shown.stdout


def test_labels_are_compared_by_value_and_type():
    def of(classes, label):
        return parse(f"rulekit 1 output y: {{{classes}}} rules {{ else {label} }}")

    assert diff(of('"A", "B"', '"B"'), of('"B", "C"', '"B"')).verdict == "same"
    assert diff(of("0, 1", "1"), of("false, true", "true")).verdict == "different"
    with pytest.raises(rulekit.RulekitError, match="label and the other a number"):
        diff(of("0, 1", "1"), parse("rulekit 1 output y: number rules { else 1 }"))


def test_an_input_of_another_kind_is_refused():
    old, new = (
        program_of(f"input x: {k}", 'if x is missing then "A" else "B"') for k in ("text", "date")
    )
    with pytest.raises(rulekit.RulekitError, match="x is text in the old file and date in the new"):
        diff(old, new)


def test_past_its_budget_the_answer_is_undecided(cli, tmp_path):
    old = pigeonholes(5)
    rules = old.result.rules
    (tmp_path / "old").write_text(to_text(old))
    (tmp_path / "new").write_text(
        to_text(replace(old, result=Block.of(rules[-1:]))).replace('else "B"', 'else "A"')
    )
    assert cli("diff", "old", "new", "--budget", 300).exit_code == 3
    assert diff(pigeonholes(3), program_of("", 'else "A"')).verdict == "same"


@pytest.mark.parametrize(
    ("formula", "rules", "verdict"),
    [
        ("debt / income", 'if burden <= 0.4 or missing then "B" else "A"', "same"),
        ("debt / income", 'if burden > 0.40001 then "A" else "B"', "different"),
        ("debt / (income + 1)", 'if burden > 0.4 then "A" else "B"', "different"),
        ("(debt + 0) / income", 'if burden > 0.4 then "A" else "B"', "undecided"),
    ],
)
def test_a_named_number_is_never_guessed_at(formula, rules, verdict):
    old = program_of(RATIO + "debt / income", 'if burden > 0.4 then "A" else "B"')
    new = program_of(RATIO + formula, rules)
    found = diff(old, new)
    assert found.verdict == verdict
    for change in found.changes:
        assert (
            len({rulekit.Model(program).predict_one(change.example) for program in (old, new)}) == 2
        )


@pytest.mark.parametrize(
    ("cut", "scores", "verdict"),
    [
        ("1 and x > 0", "a + b", "same"),
        ("1.000001", "a + b", "different"),
        ("1", "b + a", "undecided"),
    ],
)
def test_ensembles_are_compared_block_by_block(cut, scores, verdict):
    assert (
        diff(parse(MEMBERS.format(1, "a + b")), parse(MEMBERS.format(cut, scores))).verdict
        == verdict
    )


@settings(max_examples=30)
@given(combined_programs(format_2=True))
def test_a_simplified_program_of_several_blocks_is_never_called_different(program):
    assert diff(program, program).verdict == "same"
    assert diff(program, simplify(program, keep_proba=True), budget=3000).verdict != "different"
    assert diff(program, simplify(program), labels_only=True, budget=3000).verdict != "different"


def test_the_forms_of_a_large_tree_are_proven_the_same():
    tree = random_tree(Random(5), 300)
    paths, simple = to_paths(tree), simplify(tree)
    for old, new in (tree, simple), (simple, tree), (paths, simple), (simple, paths):
        assert diff(old, new, labels_only=True).verdict == "same"


RISKS = """rulekit 1 input x: number output y: {{"good", "bad"}}
    rules {{ if x > {} then "bad" ["good": {}, "bad": 9] else "good" ["good": 90, "bad": 10] }}"""
CARD = """rulekit 2 input x: number input z: number output y: {{"good", "bad"}} event "bad"
    rules by_x: number {{ if x <= {} then 30 else 0 }}
    rules by_z: number {{ if z > 5 then 0 else {} }}
    let points = by_x + by_z
    let risk = sigmoid((20 - points) / 10)
    rules with probabilities risk {{ if points <= {} then "bad" else "good" }}"""


def test_probabilities_are_compared_unless_only_labels_are_wanted(cli):
    Path("old").write_text(RISKS.format(2, 1))
    Path("new").write_text(RISKS.format(2, 6))
    result = cli("diff", "old", "new")
    assert result.exit_code == 1
    assert "no label changes" in result.stdout
    assert '"bad" ["good": 0.1, "bad": 0.9] -> "bad" ["good": 0.4, "bad": 0.6]' in result.stdout
    assert cli("diff", "old", "new", "--labels-only").exit_code == 0


def test_data_gives_the_change_in_auc_and_the_event_rates_of_those_who_moved():
    from sklearn.metrics import roc_auc_score

    old, new = parse(RISKS.format(2, 1)), parse(RISKS.format(4, 6))
    x, y = [1.0, 2, 3, 3, 4, 4, 5, 6], ["good", "good", "bad", "good", "good", None, "bad", "bad"]
    found = diff(old, new, {"x": x, "y": y}).data
    assert (found.n_moved, found.moved_rows, found.n_rescored) == (4, (2, 3, 4, 5), 2)
    assert [move.event_rate for move in (*found.moves, *found.rescorings)] == [1 / 3, 1]
    labelled = [(value, label == "bad") for value, label in zip(x, y) if label]
    for area, cut in (found.old_auc, 2), (found.new_auc, 4):
        events, flags = [event for _, event in labelled], [value > cut for value, _ in labelled]
        assert area == pytest.approx(roc_auc_score(events, flags))


def test_an_edited_scorecard_is_shown_band_by_band():
    old = parse(CARD.format(2, 25, 20))
    found = diff(old, parse(CARD.format(3, 25, 20)), {"x": [1.0, 3.0, 3.0], "z": [9.0, 9.0, 1.0]})
    assert "in by_x: if 2 < x <= 3 then 0 -> 30" in str(found)
    assert (found.verdict, found.data.moved_rows, found.data.n_rescored) == ("different", (1,), 1)
    (change,) = diff(old, parse(CARD.format(2, 25, 25))).changes
    assert (change.condition, change.old, change.new) == ("20 < points <= 25", "good", "bad")
    assert diff(old, parse(CARD.format(2, 26, 20))).verdict == "different"
    assert diff(old, parse(CARD.format(2, 26, 20)), labels_only=True).verdict == "same"
    assert diff(old, parse(CARD.format(2, 25, 24))).verdict == "same"  # no row has 21 to 24 points
    assert diff(old, parse(CARD.format("2 and x < 7", 25, 20))).verdict == "same"


@settings(max_examples=60)
@given(randoms)
def test_risk_models_are_never_wrongly_called_the_same_or_different(random):
    old = random_risk_model(random)
    blocks = list(old.blocks)
    block = blocks[position := random.randrange(len(blocks))]
    blocks[position] = replace(block, values=block.values[::-1])
    new = random.choice([old.with_blocks(blocks), with_abstention(random, old)])
    rows, proba = every_row(old), random.random() < 0.7
    is_same = told(old, rows, proba) == told(new, rows, proba)
    assert diff(old, new, labels_only=not proba, budget=20_000).verdict != (
        "different" if is_same else "same"
    )
    assert diff(old, simplify(old, keep_proba=True)).verdict == "same"


def test_an_example_that_a_search_found_has_plausible_values(examples):
    card = rulekit.learn(examples / "loans.csv", "Status", learner="scorecard")
    champion = rulekit.parse("""rulekit 3
        input Seniority: number
        output Status: {"bad", "good"}
        rules { if Seniority <= 1 then "bad" else "good" }""")
    changes = champion.diff(card).changes
    assert changes
    for change in changes:
        numbers = [value for value in change.example.values() if isinstance(value, int | float)]
        assert all(-1 <= x < 20_000 and x == round(x) for x in numbers), change.example
        assert card.predict_one(change.example) == change.new


def test_a_list_against_a_card_shows_each_pair_of_rules_and_not_every_region(examples):
    old, new = (
        rulekit.learn(examples / "loans.csv", "Status", learner=name)
        for name in ("rules", "scorecard")
    )
    found = old.diff(new)
    pairs = {(change.old_rule, change.new_rule) for change in found.changes}
    assert {rule for rule, _ in pairs} == set(old.explain(examples / "loans.csv"))
    assert len(found.changes) <= 25 + len(pairs) and "There may be more" in str(found)
