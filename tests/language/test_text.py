import re

import pytest

from rulekit.language import syntax
from rulekit.language.parser import parse, read_program
from rulekit.language.printer import to_text
from rulekit.language.spelling import RESERVED, SOFT_KEYWORDS
from rulekit.language.syntax import build_parser, grammar
from rulekit.runtime.reference import Interpreter

MESSY = """# about the file
rulekit 1
input x:number   # beside x
output y:{"a","b"}
rules{ # opening
# above one
first:if 5>=x>1. and x!=+2 then"a"["b":0,"a":2]
if .5<x or missing and x is present then {else "b" # inner
# before the brace
}
else "a"}
# the end""".replace("+", "")
TIDY = """# about the file
rulekit 1

input x: number  # beside x

output y: {"a", "b"}

rules {  # opening
  # above one
  first: if 1 < x <= 5 and x != 2 then "a"  ["a": 2]
  if (x > 0.5 or missing) and x is present then {
    # before the brace
    else "b"  # inner
  }
  else "a"
}

# the end
"""


def test_the_grammar_has_no_conflicts():
    assert build_parser(strict=True).parse("x < 1", "condition")


def test_the_printer_knows_every_reserved_word():
    words = {t.pattern.value for t in grammar().terminals if t.pattern.value.isalpha()}
    spares = re.findall("[a-z]{2,}", grammar().get_terminal("SPARE").pattern.value)
    assert words.union(spares) == RESERVED | SOFT_KEYWORDS


def test_fmt_is_stable_and_keeps_comments(cli, tmp_path):
    path = tmp_path / "a.rules"
    path.write_text(MESSY)
    assert cli("fmt", path, "--check").exit_code == 1
    assert path.read_text() == MESSY
    assert cli("fmt", path).exit_code == 0
    assert path.read_text() == TIDY
    assert cli("fmt", path, "--check").exit_code == 0


@pytest.mark.parametrize("content", [b"rulekit 1 rules {", b"rulekit 1\n# caf\xe9"])
def test_fmt_leaves_a_broken_file_alone(cli, tmp_path, content):
    (tmp_path / "a.rules").write_bytes(content)
    result = cli("fmt", "a.rules")
    assert result.exit_code == 2
    assert re.match(r"error: a\.rules:\d+:\d+: ", result.stderr)
    assert (tmp_path / "a.rules").read_bytes() == content


@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_a_file_saved_by_another_editor_reads_the_same(tmp_path, line_end):
    path = tmp_path / "a.rules"
    path.write_bytes(TIDY.replace("\n", line_end).replace("  ", "\t").encode("utf-8-sig"))
    assert read_program(path) == parse(TIDY)


@pytest.mark.parametrize("layout", ["\n", " "])
def test_a_chain_2000_deep_prints_parses_and_runs(layout):
    opening = [f"if x > {level} then {{" for level in range(2000)]
    closing = [f"}}{layout}else {level}" for level in reversed(range(2000))]
    lines = ["rulekit 1 input x: number output y: number", "rules {", *opening, "else -1", *closing]
    program = parse(layout.join([*lines, "}"]))
    assert parse(to_text(program)) == program
    assert Interpreter(program).run({"x": 1234.0}).prediction == 1234
    assert len(to_text(program)) < 2000 * 400


def test_a_parser_cache_that_will_not_load_is_built_again(tmp_path, monkeypatch):
    monkeypatch.setattr(syntax, "cache_from_source", lambda _: str(tmp_path / "syntax.pyc"))
    grammar.__wrapped__()
    (kept,) = tmp_path.iterdir()
    kept.write_bytes(kept.read_bytes()[:1000])
    assert grammar.__wrapped__().parse("x < 1", "condition")
    assert kept.stat().st_size > 1000
