from dataclasses import replace
from pathlib import Path

import pytest

import rulekit
from rulekit.audit.check import check
from rulekit.audit.refit import refit, simplify_and_refit
from rulekit.language.parser import parse, read_program
from rulekit.language.printer import to_text
from rulekit.learners.records.provenance import is_edited

RULES = """rulekit 1

input x: number

output y: {"A", "B"}

rules {
  # by policy
  high: if x > 2 then "A"  ~["A": 99]  # keep
  if x > 1 then "B"  ["B": 3]
  else "B"
}
"""
ROWS = {"x": [0.0, 3.0, 3.0, None], "y": ["A", "B", "B", "B"], "w": [1.0, 2.0, 0.5, 1.0]}
CSV = "x,y,w\n0,A,1\n3,B,2\n3,B,0.5\n,B,1\n"


def test_refit_changes_the_counts_and_nothing_else(cli):
    Path("m.rules").write_text(RULES)
    Path("t.csv").write_text(CSV)
    result = cli("refit", "m.rules", "t.csv", "--weight", "w")
    expected = RULES.replace('~["A": 99]', '["B": 2.5]').replace('["B": 3]', '~["B": 3]')
    # The new counts would make "A" the event, so the old one is written down.
    expected = expected.replace("rulekit 1", "rulekit 2").replace('"B"}', '"B"} event "B"')
    assert result.stdout == expected.replace('else "B"', 'else "B"  ["A": 1, "B": 1]')
    assert result.stderr.splitlines() == [
        "recounted 3 rules; no row reaches 1 of them",
        "the old counts stay, marked ~, on 1 such rule",
    ]


def test_a_regressor_counts_rows():
    program = parse("rulekit 1 input x: number output w: number rules { if x > 2 then 7 else 1 }")
    assert refit(program, ROWS).result.counts.tolist() == [[2.0], [2.0]]


def test_a_block_is_counted_on_the_new_probabilities_of_those_before_it():
    program = parse(
        """rulekit 1 input x: number output y: {"A", "B"}
        rules first { if x > 2 then "A" ["A": 1] else "B" }
        let p = first["B"]
        rules { if p > 0.9 then "B" else "A" }"""
    )
    assert refit(program, ROWS).result.counts.tolist() == [[0, 2], [1, 1]]
    # Simplifying keeps every label, so it leaves the counts that `p` reads alone.
    assert simplify_and_refit(program, ROWS).steps == program.steps


def test_simplify_prints_both_sizes_and_recounts_on_data(cli):
    Path("m.rules").write_text(RULES)
    Path("t.csv").write_text(CSV)
    result = cli("simplify", "m.rules", "--data", "t.csv", "--labels-only", "-o", "short.rules")
    assert result.stderr == "before: 3 rules, 2 conditions\nafter:  2 rules, 1 condition\n"
    assert read_program("short.rules").result.counts.tolist() == [[0, 2], [1, 1]]
    assert "approximate (~) on 1 rule" in cli("simplify", "m.rules", "--labels-only").stderr
    assert cli("simplify", "m.rules", "--weight", "w").exit_code == 2


GRADES = """rulekit 2 input x: number missing {-9} output y: {"A", "B"} event "B"
abstain if x > 100
rules with prior ["A": 1, "B": 1] {
  if x > 50 then "B" ["A": 1, "B": 7]
  if x > 2 then "A" ["A": 5, "B": 3]
  if x > 1 then "A" ["A": 7, "B": 1]
  else "A" ["A": 18]
}
reason x code "R1"
"""
GRADED = {"x": [-9.0, 0, 0, 0, 0, 0, 2, 2, 3, 3, 200], "y": list("AAAAAAABBBB")}


def test_simplify_keeps_probabilities_unless_only_labels_are_wanted():
    program = parse(GRADES)
    assert simplify_and_refit(program) == program
    short = simplify_and_refit(program, labels_only=True)
    assert (short.n_rules, short.result.prior) == (2, (1, 1))
    assert (short.reasons, short.abstentions) == (program.reasons, program.abstentions)


def test_a_rule_that_no_row_reaches_keeps_its_probability():
    program = parse(GRADES)
    after = parse(to_text(refit(program, GRADED)))
    assert after.result.counts.tolist() == [[1, 7], [0, 2], [1, 1], [6, 0]]
    assert (after.result.approximate, after.result.prior) == ({0}, (1, 1))
    assert not check(after, GRADED).of_kind("stale")


@pytest.mark.parametrize(
    ("choice", "labels"),
    [
        ({}, "BAAA"),
        ({"threshold": "50%"}, "BBBA"),
        ({"flag": 0.2}, "BBAA"),
        ({"costs": {("B", "A"): 9}}, "BBBB"),
        ({"threshold": 0.4, "positive": "A"}, "BBAA"),
    ],
)
def test_a_cutoff_chooses_the_labels_and_leaves_the_probabilities(choice, labels):
    plain, cut = (refit(parse(GRADES), GRADED, **options).result for options in ({}, choice))
    assert "".join("AB"[label] for label in cut.labels) == labels
    assert cut.probabilities(2).tolist() == plain.probabilities(2).tolist()


@pytest.mark.parametrize(
    ("choice", "labels"), [({"threshold": "30%"}, "BBAA"), ({"costs": {("B", "A"): 9}}, "BBBA")]
)
def test_a_cutoff_moves_without_a_table(choice, labels):
    before = parse(GRADES)
    after = refit(before, **choice)
    assert "".join("AB"[label] for label in after.result.labels) == labels
    assert after.result.counts.tolist() == before.result.counts.tolist()


@pytest.mark.parametrize(
    "options", ["", "--flag 10%", "--threshold 0.3 --weight w", "--threshold 0.3 --sheet a"]
)
def test_what_needs_rows_is_refused_without_them(cli, options):
    Path("m.rules").write_text(GRADES)
    result = cli("refit", "m.rules", *options.split())
    assert (result.exit_code, "give a table" in result.stderr) == (2, True)


def test_a_cutoff_that_would_break_a_claim_is_refused_without_a_table(cli):
    Path("m.rules").write_text(GRADES + 'require if 60 < x < 70 then "B"')
    assert cli("refit", "m.rules", "--threshold", "0.9").exit_code == 1


def test_about_tells_fresh_counts_from_stale_figures(examples):
    loans = examples / "penguins.csv"
    learned = rulekit.learn(loans, "species", learner="cart", max_depth=2).program
    learned = replace(learned, provenance=replace(learned.provenance, held_out={"accuracy": 0.9}))
    assert refit(learned, loans).about == learned.about
    for labels_only in False, True:
        short = simplify_and_refit(learned, labels_only=labels_only)
        assert (is_edited(short), "held_out" in short.about) == (False, not labels_only)
    edited = replace(learned, result=replace(learned.result, values=learned.result.values * 0))
    assert is_edited(edited) and is_edited(simplify_and_refit(edited))
    after = refit(edited, loans)
    assert (is_edited(after), "held_out" in after.about) == (False, False)
    assert after.about["refitted"] and after.about["edited"]


def test_simplify_leaves_the_rules_of_a_policy_as_they_are():
    program = parse(GRADES + 'about { policy: ["x > 50", "x > 2"] }')
    short = simplify_and_refit(program, labels_only=True)
    assert short.result.rules[:2] == program.result.rules[:2]
    assert short.n_rules == 3
