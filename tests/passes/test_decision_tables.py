from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rulekit.errors import UnsupportedError
from rulekit.language.parser import parse
from rulekit.language.printer import to_text
from rulekit.language.rules import Op
from rulekit.passes.tables.bands import as_bands
from rulekit.passes.tables.entries import Entry
from rulekit.passes.tables.form import tables_of
from rulekit.passes.tables.restoring import with_tables
from rulekit.runtime.reference import Interpreter
from tests.support.programs import cleaned, combined_programs, edge_rows, programs, values_of

ANY_PROGRAM = programs(format_2=True) | combined_programs(examples=False, format_2=True)
CARD = parse("""rulekit 3
input x: number special {-9} default 7
output y: number
rules { if x == -9 then 1  if x <= 5 then 2  if x <= 10 then 3  else 4 }
""")


def answers(program, rows, names):
    runs = map(Interpreter(program, names).run, rows)
    return [
        repr(
            (a.prediction, a.probabilities, [program.natural(n, a.values[n]) for n in names])
        ).replace("-0.0", "0.0")
        for a in runs
    ]


@settings(max_examples=12)
@given(ANY_PROGRAM, st.booleans())
def test_unchanged_tables_give_the_same_program(program, banded):
    program = parse(to_text(program))
    tables = tables_of(program)
    assert with_tables(program, map(as_bands, tables) if banded else tables) == program


@settings(max_examples=40)
@given(ANY_PROGRAM, st.booleans())
def test_rewritten_tables_give_the_same_answers(program, keeps_tests):
    def rewritten(table):
        rows = [row._replace(note="new") for row in table.rows]
        if not (keeps_tests or rows[0].is_otherwise):
            never = (Entry(only=()),) * len(table.columns)
            rows.insert(0, rows[0]._replace(entries=never, name=None))
        return replace(table, rows=tuple(rows))

    tables = [as_bands(t) if t.name else t for t in tables_of(program)]
    back = with_tables(program, map(rewritten, tables))
    rows, names = cleaned(program, edge_rows(program)), values_of(program)
    assert answers(back, rows, names) == answers(program, rows, names)


def moved(*cuts, card=CARD):
    table = as_bands(*tables_of(card))
    rows = [row._replace(place=f"row {n}") for n, row in enumerate(table.rows, 1)]
    for n, end, cut in cuts:
        rows[n] = rows[n]._replace(entries=(rows[n].entries[0]._replace(**{end: cut}),))
    return with_tables(card, [replace(table, rows=tuple(reversed(rows)))])


def test_bands_in_any_order_come_back_as_a_ladder():
    text = to_text(moved((1, "high", (Op.LE, 6.0)), (2, "low", (Op.GT, 6.0))))
    assert "if x == -9 then 1\n  if x <= 6 then 2\n  if x <= 10 then 3\n  else 4" in text


def test_a_band_above_the_default_needs_no_test_for_gaps():
    card = parse(to_text(CARD).replace("default 7", "default 3"))
    text = to_text(moved((1, "high", (Op.LE, 6.0)), (2, "low", (Op.GT, 6.0)), card=card))
    assert "if x <= 6 then 2\n  if x <= 10 then 3\n  else 4" in text


@pytest.mark.parametrize(
    ("cut", "told"),
    [(6.0, "row 2: .* overlaps that of row 3: .* x = 6 "), (4.0, "gap: a row where x = 5 ")],
)
def test_a_gap_or_an_overlap_is_refused_with_an_example(cut, told):
    with pytest.raises(UnsupportedError, match=told):
        moved((1, "high", (Op.LE, cut)))
