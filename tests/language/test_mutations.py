"""Damaged files give a program or a located error, and the bulk reader agrees with the grammar."""

import re
from dataclasses import replace
from unittest.mock import patch

from hypothesis import given, settings
from hypothesis import strategies as st

from rulekit.language import bodies, parser
from rulekit.language.printer import to_text
from tests.support.fuzzing import check_any_text
from tests.support.programs import combined_programs, programs

PIECES = ["{", "}", "\n}", "[", "]", "(", ")", '"', "`", "\\", "#", ",", ":", "-", "~", "\n", " "]
PIECES += ["if", "else", "then", "or", "and", "missing", "not", "<", "==", "=", "0", "1e999", "inf"]
PIECES += ["rules", "input", "let", "2024-02-30", "\x00", "\u2028", "\r", "x", "  else 0\n", "-1"]


def bare(program):
    """The text without the comments, rule names and marks that the bulk reader leaves alone."""
    plain = {"rule_names": {}, "rule_comments": {}, "approximate": frozenset()}
    return to_text(program.with_blocks(replace(block, **plain) for block in program.blocks))


any_program = programs() | combined_programs(exact=False)


@settings(max_examples=150)
@given(any_program, st.booleans(), st.randoms(use_true_random=False))
def test_mutated_files(program, is_bare, random):
    text = bare(program) if is_bare else to_text(program)
    for pattern in (r"\w+|\s+|.", r".*\n") * 4:
        parts = re.findall(pattern, text)
        for _ in range(random.randint(1, 2)):
            place = random.randrange(len(parts))
            parts[place] = random.choice(["", random.choice(PIECES), random.choice(parts)])
        check_any_text("".join(parts))


def test_the_bulk_reader_takes_what_the_printer_writes():
    text = """rulekit 1\ninput x: number\ninput t: text\noutput y: {"a", "b"}
examples e = nearest(1) by x / 2, t {
  -1.5, "p, #q" then "a"
  missing, missing then "b"
}
rules {
  if x <= 1e-06 or missing then {
    if t in {"#", "u"} and 1 < x <= 2 then "a"  ["a": 3, "b": 0.5]
    else "b"
  }
  if t not in {"#", "}, "} or missing then "b"
  else "a"
}
"""
    expected = parser.parse(text)
    with (
        patch.object(parser, "WORTHWHILE_SIZE", 0),
        patch.object(parser, "_parse", wraps=parser._parse) as attempts,
        patch.multiple(bodies.BodyReader, body=None, rows=None),
    ):
        found = parser.parse(text)
    assert attempts.call_count == 1
    assert found == expected
    assert list(found.result.lines) == list(expected.result.lines)
