from pathlib import Path

from rulekit.audit.refit import refit, simplify_and_refit
from rulekit.language.parser import parse, read_program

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
    expected = RULES.replace('~["A": 99]', '["B": 2.5]').replace('  ["B": 3]', "")
    assert result.stdout == expected.replace('else "B"', 'else "B"  ["A": 1, "B": 1]')
    assert result.stderr == "recounted 3 rules; no row reaches 1 of them\n"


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
    result = cli("simplify", "m.rules", "--data", "t.csv", "-o", "short.rules")
    assert result.stderr == "before: 3 rules, 2 conditions\nafter:  2 rules, 1 condition\n"
    assert read_program("short.rules").result.counts.tolist() == [[0, 2], [1, 1]]
    assert "approximate (~) on 1 rule" in cli("simplify", "m.rules").stderr
    assert cli("simplify", "m.rules", "--data", "t.csv", "--keep-proba").exit_code == 2
    assert cli("simplify", "m.rules", "--weight", "w").exit_code == 2
