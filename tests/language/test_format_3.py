import pytest

from rulekit.errors import RuleFileError
from rulekit.export.fingerprint import fingerprint
from rulekit.language.claims import Baseline, Cutoff, Scale, Scorecard
from rulekit.language.parser import parse
from rulekit.language.printer import to_text

CARD = """rulekit 3

input age: number

output y: {"bad", "good"} event "bad"

rules by_age: number {
  if age <= 30 then 0
  else 40
}

let score = 500 + by_age
let risk = sigmoid((600 - score) / 20 * log(2) - log(50))

rules with probabilities risk {
  policy minor: if age < 18 then "bad"  # by law
  policy if age > 80 then {
    if age > 90 then "bad"
    else "good"
  }
  if score <= 510 then "bad"
  else "good"
}

scorecard score base_points 600 base_odds 50 pdo 20 baseline best  # as agreed
cutoff 0.3 flag 0.1

about {
  owner: "Credit risk"
  rows: "all of 2026"
  learner: "scorecard"
}
"""
HEAD = 'input x: number output y: {"a", "b"} '


def test_every_construct_is_read_and_printed():
    program = parse(CARD)
    assert to_text(program) == CARD
    assert (program.policy_end, program.cutoff) == (4, Cutoff(0.3, 0.1))
    assert program.scorecard.scale == Scale(600, 50, 20)
    assert program.provenance.learner == "scorecard"
    assert program.facts == {"owner": "Credit risk", "rows": "all of 2026"}


def test_the_new_words_are_still_names():
    program = parse(
        'rulekit 1 input policy: number input cutoff: number output scorecard: {"a", "b"} '
        'rules { policy: if policy > 1 then "a" cutoff: if cutoff > 1 then "a" else "b" }'
    )
    assert (program.policy_end, program.outcome_names) == (0, ("policy", "cutoff", "3"))


def test_a_named_else_is_no_policy():
    program = parse(f'rulekit 2 {HEAD} rules {{ n: if x > 1 then "a" rest: else "b" ["b": 3] }}')
    assert program.policy_end == 1


def test_format_3_gives_no_meaning_to_a_name():
    text = HEAD + 'let points = x rules { n: if points > 1 then "a" else "b" ["b": 3] }'
    old, new = parse("rulekit 2 " + text), parse("rulekit 3 " + text)
    assert (old.policy_end, old.scorecard) == (1, Scorecard("points", None, Baseline.BEST))
    assert (new.policy_end, new.scorecard) == (0, None)
    assert [parse(to_text(program)) for program in (old, new)] == [old, new]
    assert fingerprint(old) != fingerprint(new)


@pytest.mark.parametrize(
    ("listed", "n_policy"), [('"x > 60"', 1), ('"x > 60", "x <= 2"', 2), ('"z > 1"', 0)]
)
def test_an_old_policy_is_found_after_its_cut_was_edited(listed, n_policy):
    rules = 'rules { if x >= 58 then "a" if x <= 2 then "a" if x > 9 then "a" else "b" }'
    assert parse(f"rulekit 2 {HEAD} {rules} about {{ policy: [{listed}] }}").policy_end == n_policy


@pytest.mark.parametrize(
    ("old", "new", "changes"),
    [
        ("baseline best", "baseline average", True),
        ("scorecard score", "# scorecard score", True),
        ("policy if", "if", False),
        ("cutoff 0.3", "cutoff 0.4", False),
    ],
)
def test_the_fingerprint_covers_what_changes_a_reason(old, new, changes):
    assert (fingerprint(parse(CARD.replace(old, new))) != fingerprint(parse(CARD))) == changes


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("policy minor", "minor", "policy rules come first"),
        ("if age > 90", "policy if age > 90", "only an outermost rule"),
        ("else 40", "policy else 40", '"else" cannot be policy'),
        ("if age <= 30", "policy if age <= 30", "only the last block"),
        ("scorecard score", "scorecard age", "age is an input"),
        ("scorecard score", "scorecard scor", 'did you mean "score"'),
        ("(600 - score)", "(650 - score)", "has base_points 650 and pdo 20"),
        ("(600 - score)", "(score - 600)", "does not fall"),
        (" pdo 20", "", "three parts"),
        ("pdo 20", "pdo 0", "above zero"),
        ("baseline best", "baseline -1", "Choose from: average, best"),
        ("flag 0.1", "flag 10", "a share of the rows"),
        ("flag 0.1", "flag 0.1 cutoff 0.2", "one cutoff line"),
    ],
)
def test_a_slip_is_explained(old, new, message):
    with pytest.raises(RuleFileError, match=message):
        parse(CARD.replace(old, new))
