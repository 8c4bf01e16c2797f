"""The drawn tree, Graphviz, the notebook and `show`."""

import shutil
import subprocess
from xml.etree import ElementTree

import click
import pytest
from hypothesis import given

import rulekit
from rulekit.cli.colour import coloured_rules
from rulekit.errors import SettingError
from rulekit.language.printer import to_text
from rulekit.language.spelling import label_text
from rulekit.report.overview import overview_text
from rulekit.report.tree import tree_of
from rulekit.runtime.reference import Interpreter
from tests.support.needs import require
from tests.support.programs import cleaned, combined_programs, edge_rows, programs


@pytest.fixture(scope="module")
def forest(examples):
    return rulekit.learn(examples / "penguins.csv", "species", learner="forest", n_estimators=30)


@given(programs(max_rules=10))
def test_following_the_words_on_the_branches_leads_to_the_rule_that_fires(program):
    tree = tree_of(program, program.result)
    declarations = to_text(program).partition("\nrules {")[0]
    outcome = "0" if program.output.classes is None else label_text(program.output.classes[0])

    def parsed(branch):
        rules = f"if {' and '.join(branch.tests)} then {outcome}\nelse {outcome}"
        return rulekit.parse(f"{declarations}\nrules {{\n{rules}\n}}").program.result.rules[0].tests

    tests = {id(branch): parsed(branch) if branch.tests else () for branch in tree.branches}
    for row in cleaned(program, edge_rows(program, 30)):
        branch = tree.branches[0]
        while branch.children:
            matching = [
                child
                for child in branch.children
                if all(
                    t.holds(row[t.subject], program.subject(t.subject).default)
                    for t in tests[id(child)]
                )
            ]
            branch = matching[0]
            # Only a branch that says "else if" or "otherwise" may overlap an earlier one.
            assert all(other.is_later or not other.tests for other in matching[1:])
        assert (
            tree.names[branch.first]
            == program.result.outcome_names[Interpreter(program).run(row).outcome]
        )


def drawn_words(dot):
    require(shutil.which("dot"), "Graphviz is not on the PATH")
    run = subprocess.run(["dot", "-Tsvg"], input=dot.encode(), capture_output=True, check=True)
    assert run.stderr == b""
    return [text.text.strip() for text in ElementTree.fromstring(run.stdout).findall(".//{*}text")]


def test_graphviz_draws_the_golf_tree(examples):
    model = rulekit.learn(examples / "golf.csv", "play", learner="id3", form="tree")
    words = drawn_words(model.to_dot())
    assert (words.count('"yes"'), words.count('"no"')) == (3, 2)
    assert {'outlook == "overcast"', "14 rows", "rule 5"} <= set(words)


def test_graphviz_shows_awkward_text_as_it_is_written():
    model = rulekit.parse(r"""rulekit 1
        input `a"b`: text
        output y: {"<b>&amp;", "\\N"}
        rules {
          if `a"b` == "x\n];" then "<b>&amp;"
          else "\\N"
        }""")
    assert {r'`a"b` == "x\n];"', '"<b>&amp;"', r'"\\N"'} <= set(drawn_words(model.to_dot()))


def test_an_ensemble_is_drawn_one_block_at_a_time(forest):
    block = forest.program.blocks[3]
    with pytest.raises(SettingError, match="name one with --block"):
        forest.to_dot()
    assert forest.to_dot(block.name).count("\\nrule ") == block.n_outcomes


def test_a_notebook_shows_rules_or_a_summary(examples, forest):
    assert "diet soda" in rulekit.load(examples / "drinks.rules")._repr_html_()
    html = forest._repr_html_()
    assert "in 30 blocks" in html
    assert html.count("<tr>") < 15


@given(programs() | combined_programs())
def test_colour_changes_no_character(program):
    assert click.unstyle(coloured_rules(to_text(program))) == to_text(program)


def test_colour_knows_text_from_syntax():
    text = coloured_rules('if `if` == "else # 1" then 2  # if')
    assert text.count(click.style("if", fg="magenta")) == 1
    assert click.style('"else # 1"', fg="green") in text
    assert click.style("# if", dim=True) in text


def test_show_is_plain_unless_it_is_on_a_terminal_or_asked(cli, examples):
    path = examples / "drinks.rules"
    assert cli("show", path).stdout == rulekit.load(path).to_text()
    assert "\x1b[" in cli("show", path, "--colour").stdout
    assert cli("show", path, "--dot").stdout == rulekit.load(path).to_dot()


def test_show_sums_up_an_ensemble(cli, forest):
    forest.save("f.rules")
    summary, block = cli("show", "f.rules").stdout, forest.program.blocks[1]
    assert "in 30 blocks" in summary
    assert summary.count("\n") < 35
    assert cli("show", "f.rules", "--all").stdout == forest.to_text()
    one = cli("show", "f.rules", "--block", block.name).stdout
    assert one.startswith(f"rules {block.name} {{")
    assert one in forest.to_text()


FORMAT_2 = """rulekit 2
input x: number
input event: number
output y: {"good", "bad"} event "bad"
abstain if x is missing
rules with prior ["good": 1, "bad": 1] {
  if x > 1 then "bad"  ["bad": 8]
  else "good"  ["good": 18]
}
monotone x up
"""
SCORED = """rulekit 2
input x: number
output y: {"good", "bad"} event "bad"
rules part: number {
  if x > 1 then 2  [30]
  else -2  [70]
}
let risk = sigmoid(part)
rules with probabilities risk {
  if risk >= 0.2 then "bad"  ["good": 20, "bad": 10]
  else "good"  ["good": 70]
}
"""


def test_the_views_show_smoothed_risks_and_abstentions():
    model = rulekit.parse(FORMAT_2)
    words = drawn_words(model.to_dot())
    assert {'risk of "bad": 90.0%', "8 rows", "no answer", "x is missing"} <= set(words)
    assert all(part in model._repr_html_() for part in ("90.0%", "100.0%", "if x is missing"))
    assert "abstain  if x is missing" in overview_text(model.program)


def test_the_views_take_no_probability_from_the_counts_of_a_scored_block():
    model = rulekit.parse(SCORED)
    assert "risk of" not in model.to_dot()
    assert {"30 rows", "70 rows", "100 rows"} <= set(drawn_words(model.to_dot("part")))
    assert "33.3%" not in model._repr_html_()
    assert "those of <code>risk" in model._repr_html_()


def test_colour_knows_the_words_that_are_keywords_only_in_their_place():
    text = coloured_rules(FORMAT_2)
    for word in ("event", "abstain", "prior", "monotone"):
        assert text.count(click.style(word, fg="magenta")) == 1


def test_a_notebook_shows_a_report_as_a_page(learned, visit):
    frame = visit(learned.report()._repr_mimebundle_()["text/html"]).frames[1]
    frame.click('a[href="#record"]')
    assert frame.url == "about:srcdoc#record" and frame.is_visible("#record")
