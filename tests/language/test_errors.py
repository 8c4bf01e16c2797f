import re

import pytest

from rulekit.errors import RuleFileError, RulekitError
from rulekit.language import bodies, declarations, parser
from rulekit.language.parser import parse, read_program

HEAD = """rulekit 1
input age: number
input tier: text {"VIP", "basic"}
input since: date
output risk: {"good", "bad"}
"""


def rule(text):
    return HEAD + "rules {\n" + text + '\nelse "good"\n}'


def step(text):
    return HEAD + text + '\nrules { else "good" }'


# The marker @ stands just before the place that the error must name.
BROKEN = [
    (rule('if tier == @VIP then "bad"'), 'write "VIP"'),
    (rule('if @agee < 21 then "bad"'), 'did you mean "age"?'),
    (rule('if tier == @"vip" then "bad"'), 'did you mean "VIP"?'),
    (rule('if age @=< 21 then "bad"'), "write <="),
    (rule('if age @= 21 then "bad"'), "write =="),
    (rule('if age <@> 21 then "bad"'), "write !="),
    (rule('if age < 21 or @age > 70 then "bad"'), "two rules"),
    (rule('if age < 21 @AND age > 7 then "bad"'), 'did you mean "and"?'),
    (rule('if age < 21 @&& age > 7 then "bad"'), 'with "and"'),
    (rule('if age < 21 @"bad"'), '"then"'),
    (rule("if age < 21 then @'bad'"), "double quotes"),
    (rule("if age < 21 then @“bad”"), "double quotes"),
    (rule("if age < 21 then @bad"), 'write "bad"'),
    (rule('if age < 21 then @"poor"'), 'its classes are "good", "bad"'),
    (rule('if age < 21 then @"bad'), 'no closing "'),
    (rule('if age < @"21" then "bad"'), "without quotes"),
    (rule('if age == @null then "bad"'), "is missing"),
    (rule('if age is @not missing then "bad"'), "is present"),
    (rule('if age in {1,@000} then "bad"'), "leading zero"),
    (rule('if age < @1e999 then "bad"'), "written inf"),
    (rule('if age @/ 2 < 9 then "bad"'), "let"),
    (rule('if tier in @("VIP") then "bad"'), "braces"),
    (rule('if tier @< "VIP" then "bad"'), "no order"),
    (rule('if tier == @"a\\d" then "bad"'), "backslash"),
    (rule('if since > @2023-02-29 then "bad"'), "not a day"),
    (rule('if since > @"2023-02-01" then "bad"'), "without quotes"),
    (rule('if 1 @< age > 3 then "bad"'), "same way"),
    (rule('if @age > since then "bad"'), "difference"),
    (rule('if has @car == true then "bad"'), "backticks"),
    (rule('If @age < 21 then "bad"'), 'did you mean "if"?'),
    (rule('if age < 1 then "bad" else @if age < 2 then "bad"'), '"if" alone'),
    (rule('if age < 1 then "bad" ["bad": @-1]'), "negative"),
    (rule('if age < 1 then "bad" ["bad": 1, @"bad": 2]'), "twice"),
    (rule('if age < 1 then "bad" @[3]'), "its class"),
    (rule('a: if age < 1 then "bad" @a: if age < 2 then "bad"'), "another rule"),
    (rule('@`2`: if age < 1 then "bad"'), "needs a letter"),
    (rule('if age < 1 then { if age < 0 then "bad" @}'), '"else"'),
    (rule('if age < 1 then { else "bad" @if age < 0 then "bad" }'), "move this rule"),
    (HEAD + 'rules { else @"good"', "ends too early"),
    (HEAD + 'rules { else "good" } @rules { else "bad" }', "has its result on line"),
    (HEAD + "@let x = 1", "needs its result"),
    (HEAD + 'predict @age else "bad"', "for each class"),
    (step("input @default: number"), "`default`"),
    (step("input x: @float"), "number, text, boolean, date"),
    (step("input @age: number"), "already defined"),
    (step("input x: number @trim"), "only text"),
    (step('input x: text {"a"} default @"b"'), "not a known value"),
    (step("let x = @tier + 1"), "is text"),
    (step("let x = @x + 1"), 'nothing is named "x"'),
    (step("let x = @sqr(age)"), 'did you mean "sqrt"?'),
    (step("let x = @min(age)"), "two values"),
    (step("let x = " + "(" * 101 + "@" + "(" * 5000 + "1" + ")" * 5101), "at most 100 deep"),
    (step('rules t { else "bad" } rules u { if @t > 1 then "bad" else "bad" }'), 't["good"]'),
    (step('examples e = nearest(@2) by age { 1 then "bad" }'), "from 1 to 1"),
    (step('examples e = nearest(1) by age { @1, 2 then "bad" }'), "2 values"),
    ("rulekit 1 output y: {1, @true} rules { else 1 }", "all text"),
    ("rulekit 1 output y: {@0.5} rules { else 1 }", "as a number"),
    ('rulekit 3 output y: {1} rules { else 1 } about { who: "A" @who: "B" }', "given twice"),
    ("@rulekit 1 rules { else 1 }", "one output line"),
    ("rulekit @4 something $ new", "upgrade"),
    ("@age,risk\n1,2", "starts with"),
    ("@", "starts with"),
]


@pytest.mark.parametrize(("marked", "advice"), BROKEN, ids=range(len(BROKEN)))
def test_an_error_gives_the_place_and_the_fix(marked, advice):
    lines = marked[: marked.index("@")].split("\n")
    with pytest.raises(RuleFileError) as error:
        parse(marked.replace("@", ""), "a.rules")
    assert str(error.value).startswith(f"a.rules:{len(lines)}:{len(lines[-1]) + 1}: ")
    assert advice in str(error.value)


def test_one_run_reports_several_problems():
    with pytest.raises(RuleFileError) as error:
        parse(rule('if agee < 1 then "bad"\nif age < 2 then "worse"'))
    assert [problem.line for problem in error.value.problems] == [7, 8]


@pytest.mark.parametrize(
    ("module", "limit"),
    [
        (parser, "MAX_FILE_BYTES"),
        (bodies, "MAX_BLOCK_DEPTH"),
        (bodies, "MAX_COUNT_CELLS"),
        (declarations, "MAX_INPUTS"),
        (declarations, "MAX_CLASSES"),
    ],
)
def test_limits_are_enforced(module, limit, monkeypatch, tmp_path):
    path = tmp_path / "a.rules"
    path.write_text(rule('if age < 1 then { else { else "bad" } }'))
    read_program(path)
    monkeypatch.setattr(module, limit, 1)
    with pytest.raises(RulekitError, match=re.escape("at most 1")):
        read_program(path)
