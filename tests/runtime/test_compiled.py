"""The compiled and the vectorised interpreter against the reference."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rulekit
from rulekit.language.examples import Examples, Method
from rulekit.language.expressions import Name
from rulekit.language.parser import parse
from rulekit.language.program import Input, Output, Predict, Program
from rulekit.language.rules import Yields
from rulekit.language.values import Kind
from rulekit.runtime.compiled import schedule, scorer, sweeps
from rulekit.runtime.compiled.scorer import CompiledScorer
from rulekit.runtime.reference import Interpreter
from rulekit.runtime.rows import RowInterpreter
from rulekit.runtime.scoring import Scorer
from rulekit.runtime.vectorised import CircuitScorer
from rulekit.table.columns import Column, Matrix, Table
from tests.support.interpreting import interpret, reference_scores
from tests.support.programs import combined_programs, edge_rows, programs, table_of

WAYS = {
    "walk": {"_STEP_COST": 0},
    "sweep": {"_MOVE_COST": 0, "_HALVING_COST": 0},
    "sweep, then walk": {"_MOVE_COST": 0.5, "_HALVING_COST": 0, "_RESUME_COST": 0},
}


def assert_same_answers(program, table, rtol=0.0):
    reference = Interpreter(program)
    expected = reference_scores(reference, table)
    first = {name: column.stored()[:8] for name, column in table.by_name.items()}
    one_row = RowInterpreter(program)
    for row in (dict(zip(first, cells)) for cells in zip(*first.values())):
        assert one_row.prediction(row) == reference.run(row).prediction
    for runner in (CompiledScorer(program), CircuitScorer(program)):
        found = runner.score(table, proba=True, rule=True)
        np.testing.assert_array_equal(found.outcomes, expected.outcomes)
        np.testing.assert_allclose(found.predictions, expected.predictions, rtol=rtol)
        alone = runner.score(table, False, False)
        np.testing.assert_array_equal(alone.predictions, found.predictions)
        if program.output.classes:
            np.testing.assert_allclose(found.probabilities, expected.probabilities, rtol=rtol)


@settings(max_examples=120)
@given(programs(max_rules=12, format_2=True))
def test_one_block_by_every_route(program):
    table = table_of(program, edge_rows(program, 150))
    for costs in WAYS.values():
        with patch.multiple(sweeps, **costs):
            assert_same_answers(program, table)
    with patch.object(scorer, "rows_worth_nesting", lambda block: 0):
        assert_same_answers(program, table)
    plain = replace(program, abstentions=())
    expected = reference_scores(Interpreter(plain), table)
    np.testing.assert_equal(tuple(Scorer(plain).score(table, proba=True, rule=True)), expected)


@given(combined_programs(exact=True))
def test_sums_that_leave_out_zeros(program):
    with patch.object(schedule, "_SPARSE", 0):
        assert_same_answers(program, table_of(program, edge_rows(program)))


@settings(max_examples=150)
@given(combined_programs(exact=False, format_2=True), st.sampled_from(list(WAYS)))
def test_every_step_has_the_same_value(program, way):
    table = table_of(program, edge_rows(program))
    names = [step.name for step in program.steps]
    answers = interpret(Interpreter(program, names), table)
    with patch.multiple(sweeps, **WAYS[way]):
        assert_same_answers(program, table)
        for runner in (CompiledScorer(program), CircuitScorer(program)):
            for name in names:
                found, _ = runner.run(table, runner.circuit.named[name], ())
                expected = np.array([answer.values[name] for answer in answers], float)
                np.testing.assert_array_equal(found, expected.reshape(found.shape))


@pytest.mark.parametrize("threads", ["1", "3"])
@pytest.mark.parametrize("layout", ["float64", "float32", "reversed", "columns", "unaligned"])
def test_many_rows_in_any_memory_layout(layout, threads, monkeypatch):
    monkeypatch.setenv("RULEKIT_THREADS", threads)
    program = parse("""rulekit 1 input a: number input b: number default 1 output y: {0, 1, 2}
        rules { if a <= 0.1 then 0  if b > 0.1 then 1  else 2 }""")
    matrix = np.random.default_rng(0).choice([0.0, 0.1, 1.0, np.nan], (100_003, 2))
    packed = np.zeros(len(matrix), [("pad", "u1"), ("cells", "f8", 2)])
    packed["cells"] = matrix
    matrix = {
        "float64": matrix,
        "float32": matrix.astype(np.float32),
        "reversed": matrix[::-1],
        "columns": np.asfortranarray(matrix),
        "unaligned": packed["cells"],
    }[layout]
    table = Table(tuple(Column(n, Kind.NUMBER, c) for n, c in zip("ab", matrix.T)), len(matrix))
    a, b = matrix.astype(np.float64).T
    expected = np.where(a <= 0.1, 0, np.where(np.isnan(b) | (b > 0.1), 1, 2))
    for runner in (CompiledScorer(program), CircuitScorer(program)):
        np.testing.assert_array_equal(runner.score(table, False, False)[0], expected)
    for rows in (slice(None), slice(1), slice(None, None, 3)):
        for runner in (CompiledScorer(program), CircuitScorer(program)):
            found = runner.score(Matrix(matrix[rows], {"a": 0, "b": 1}), False, False)
            np.testing.assert_array_equal(found.predictions, expected[rows])
    assert matrix.flags.writeable


@pytest.mark.parametrize("labels", [(0, 1, 2), (-1, 0, 1), (3, 2, 7)])
def test_a_lopsided_tree_reads_any_table_where_it_lies(labels):
    random, cuts = np.random.default_rng(0), [-1.0, 0.1, 0.5, 3.0]

    def grown(n_leaves):
        if n_leaves == 1:
            return str(random.choice(labels))
        test = (
            f"x{random.integers(5)} {random.choice(['<', '<=', '>', '>='])} {random.choice(cuts)}"
        )
        left = random.integers(1, n_leaves)
        return f"{{ if {test} then {grown(left)} else {grown(n_leaves - left)} }}"

    inputs = " ".join(f"input x{n}: number" + " default 0.2" * (n % 2) for n in range(6))
    model = rulekit.parse(f"rulekit 1 {inputs} output y: {{{str(labels)[1:-1]}}} rules {grown(60)}")
    values = [*cuts, *np.nextafter(cuts, 9), np.inf, -np.inf, np.nan, -np.nan]
    doubles, names = random.choice(values, (500, 6)), [f"x{n}" for n in range(6)]
    model._scorer._compiled = CompiledScorer(model.program)
    for cells in (doubles, doubles.astype(np.float32)):
        expected = [model.predict_one(dict(zip(names, row))) for row in cells.tolist()]
        cells, expected = np.tile(cells, (40, 1)), np.tile(expected, 40)
        frame = pd.DataFrame(cells, columns=names)
        mixed, backwards = frame.astype({"x2": float}), frame[names[::-1]]
        tables = cells, np.asfortranarray(cells), frame, mixed, backwards, pl.from_pandas(frame)
        with patch.object(sweeps, "_STEP_COST", 0):
            for table in tables:
                np.testing.assert_array_equal(model.predict(table), expected)
                np.testing.assert_array_equal(model.predict(table[::-3]), expected[::-3])


@pytest.mark.parametrize("method", list(Method))
@pytest.mark.parametrize(("gaps", "origin"), [(0.0, 0.0), (0.05, 0.0), (0.0, 3e7), (0.05, 1e50)])
def test_shortcuts_lose_no_neighbour(method, gaps, origin):
    random = np.random.default_rng(1)

    def cells(n_rows):  # on a coarse grid, so that many distances tie
        grid = random.integers(4, size=(n_rows, 6)) + origin
        return np.where(random.random(grid.shape) < gaps, np.nan, grid)

    names, outcomes = tuple("abcdef"), random.normal(size=(700, 1))
    scales = (3.0, 1.0, 0.7, 2.0, 3.0, None)
    table = Examples("t", Yields.NUMBER, method, 7.0, names, scales, cells(700), {}, outcomes)
    inputs = tuple(Input(name, Kind.NUMBER) for name in names)
    program = Program(inputs, Output("y", None), Predict(Name("t"), None, 0.0), (table,))
    rows = Table(tuple(Column(n, Kind.NUMBER, c) for n, c in zip(names, cells(60).T)), 60)
    assert_same_answers(program, rows)
    assert_same_answers(replace(program, steps=(replace(table, parameter=100.0),)), rows)


def test_a_sum_keeps_its_order_whatever_the_order_of_its_blocks():
    program = parse("""rulekit 1 input x: number output y: number
        rules a { if x > 0 then 0.1 else 1e16 }
        rules b { if x > 1 then 0.2 else -1e16 }
        rules c { if x > 2 then 0.3 else 0.7 }
        predict 0.3 + c + 3 * x + a + b + x + 2 * a - c + b + x * x else -1""")
    assert_same_answers(program, table_of(program, edge_rows(program)))


def test_large_sets_by_every_route():
    members = ", ".join(f'"{n}"' for n in range(0, 400, 2))
    program = parse(f"""rulekit 1 input zip: text input n: number output y: {{0, 1, 2}}
        rules {{ if zip in {{{members}}} then 1
        if n not in {{{members.replace('"', "")}}} then {{ if n > 5 then 2 else 1 }} else 0 }}""")
    rows = [{"zip": z, "n": n} for z in ("4", "5", None) for n in (4.0, 7.0, None)]
    assert_same_answers(program, table_of(program, rows))
    assert list(map(Scorer(program).predict_one, rows)) == [1, 1, 1, 0, 2, 0, 0, 2, 0]
