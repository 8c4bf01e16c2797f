"""Frames, arrays and single values."""

import datetime
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import rulekit
from rulekit.errors import DataError, SettingError
from rulekit.language.program import Cost, Input
from rulekit.language.values import Kind
from rulekit.runtime.compiled.scorer import CompiledScorer
from rulekit.table.columns import stored_value
from rulekit.table.reading import read_inputs, read_labelled, read_training

NUMBER, TEXT, BOOLEAN, DATE = (Input("x", kind) for kind in Kind)
EVE = datetime.datetime(1969, 12, 31, 23, 59)
ZONED = EVE.replace(tzinfo=datetime.UTC)
COLUMNS = {
    "float": (NUMBER, [0.1, None, np.inf], [0.1, None, np.inf]),
    "integer": (NUMBER, [3, None, -1], [3, None, -1]),
    "decimal": (NUMBER, [Decimal("0.10"), None, Decimal("53.39")], [0.1, None, 53.39]),
    "text": (TEXT, ["a\0b", None, "", "a\0c", " NA"], ["a\0b", None, "", "a\0c", " NA"]),
    "boolean": (BOOLEAN, [True, None, False], [1, None, 0]),
    "date": (DATE, [datetime.date(1970, 1, 3), None], [2, None]),
    "timestamp": (DATE, [EVE, None], [-1, None]),
}
MAKERS = {
    "dict": dict,
    "pandas": pd.DataFrame,
    "pandas objects": lambda data: pd.DataFrame(data, dtype=object),
    "pandas nullable": lambda data: pd.DataFrame(data).convert_dtypes(),
    "pandas arrow": lambda data: pa.table(data).to_pandas(types_mapper=pd.ArrowDtype),
    "pandas categories": lambda data: pa.table(
        {"x": pa.array(data["x"]).dictionary_encode()}
    ).to_pandas(),
    "polars": pl.DataFrame,
    "polars lazy": pl.LazyFrame,
    "pyarrow": pa.table,
    "pyarrow chunks": lambda data: pa.Table.from_batches(pa.table(data).to_batches(1)),
}


@pytest.mark.parametrize("maker", MAKERS)
@pytest.mark.parametrize("case", COLUMNS)
def test_every_library_gives_what_one_cell_gives(maker, case):
    declared, cells, stored = COLUMNS[case]
    data = MAKERS[maker]({"x": cells})
    assert [stored_value(declared, cell) for cell in cells] == stored
    assert read_inputs(data, [declared]).columns[0].stored() == stored
    (learned,) = read_training(data, [0] * len(cells)).table.columns
    assert (learned.kind, learned.stored()) == (declared.kind, stored)
    assert learned.levels is None or list(learned.levels) == sorted(set(stored) - {None})


@pytest.mark.parametrize("dtype", [pl.Categorical, pl.Enum(["unused", "b", "a"])])
def test_polars_categories(dtype):
    others = pl.Series([f"other {i}" for i in range(9)], dtype=pl.Categorical)
    data = pl.DataFrame({"x": pl.Series(["b", None, "a"], dtype=dtype)})
    (column,) = read_training(data, others.head(3)).table.columns
    assert (column.levels, column.stored()) == (("a", "b"), ["b", None, "a"])


@pytest.mark.parametrize("declared", [NUMBER, TEXT, BOOLEAN, DATE])
def test_every_kind_of_gap_is_missing(declared):
    gaps = [None, np.nan, np.float32("nan"), pd.NA, pd.NaT, np.datetime64("NaT"), Decimal("NaN")]
    assert {stored_value(declared, gap) for gap in gaps} == {None}
    assert read_inputs({"x": gaps}, [declared]).columns[0].gaps().all()


@pytest.mark.parametrize(
    ("declared", "value", "stored"),
    [
        (NUMBER, np.float32(0.1), float(np.float32(0.1))),
        (NUMBER, np.int64(2**53 + 1), 2.0**53),
        (BOOLEAN, np.True_, 1.0),
        (BOOLEAN, 0, 0.0),
        (DATE, "1970-01-02T23:00", 1.0),
        (DATE, np.datetime64("1969-12-31T12"), -1.0),
        (Input("x", Kind.TEXT, trim=True, missing=("NA",)), " NA ", None),
        (Input("x", Kind.TEXT, trim=True), " a\t ", "a\t"),
    ],
)
def test_converts_a_value(declared, value, stored):
    assert repr(stored_value(declared, value)) == repr(stored)
    assert read_inputs({"x": [value]}, [declared]).columns[0].stored() == [stored]


@pytest.mark.parametrize(
    ("declared", "value"),
    [(NUMBER, "3"), (TEXT, 3), (BOOLEAN, 2), (DATE, 5), (DATE, "31/1/2024"), (DATE, ZONED)],
)
def test_a_wrong_type_names_the_input(declared, value):
    with pytest.raises(DataError, match='"x"'):
        stored_value(declared, value)
    for make in (dict, pd.DataFrame, pl.DataFrame, pa.table):
        with pytest.raises(DataError, match='"x"'):
            read_inputs(make({"x": [value]}), [declared])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_floats_are_not_copied(dtype):
    matrix = np.ones((9, 2), dtype)
    x = matrix[:, 1].copy()
    frames = [pd.DataFrame({"x": x}, copy=False), pl.DataFrame({"x": x}), pa.table({"x": x})]
    for data, memory in [(matrix, matrix), *((frame, x) for frame in frames)]:
        training = read_training(data, np.arange(9) % 2)
        for table in (training.table, read_inputs(data, training.inputs)):
            assert np.shares_memory(table.columns[-1].values, memory)


def test_an_array_goes_by_position_among_all_inputs():
    inputs = [Input(name, Kind.NUMBER) for name in "abc"]
    table = read_inputs(np.array([[1, 2, 3]]), inputs, used={"c"})
    assert [(c.name, c.stored()) for c in table.columns] == [("c", [3])]
    with pytest.raises(DataError, match="2 columns, but the rules declare 3"):
        read_inputs(np.ones((1, 2)), inputs, used={"a"})


def test_a_table_goes_by_name_and_needs_only_what_is_used():
    inputs = [Input(name, Kind.NUMBER) for name in ("unit price", "tenure", "unused")]
    table = read_inputs({"Tenure ": [1], "UNIT_PRICE": [2]}, inputs, used=["unit price", "tenure"])
    assert [column.stored() for column in table.columns] == [[2], [1]]
    with pytest.raises(DataError, match='no column "tenure"; did you mean "tenur"'):
        read_inputs({"tenur": [1]}, inputs, used=["tenure"])


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("is_compiled", [False, True])
def test_one_model_finds_its_numbers_wherever_each_frame_has_them(library, is_compiled):
    model = rulekit.parse(
        "rulekit 1 input unused: number input a: number input b: number output y: {0, 1} "
        "rules { if a > 0.1 and b < 2 then 1 else 0 }"
    )
    if is_compiled:
        model._scorer._compiled = CompiledScorer(model.program)
    a, b = np.float32([0.1, 0.1, 0, np.nan]), np.array([1, 2, 1, 1])  # float32's 0.1 is over 0.1
    every = {"unused": np.zeros(4), "a": a, "b": b}
    tables = [
        np.array(list(every.values())).T,  # laid out as a copy of the columns is
        library.DataFrame(every),
        library.DataFrame({"b": b, "id": list("wxyz"), "a": a}),
        library.DataFrame({"A": a, "b": b, "unused": b}),
    ]
    for table in tables * 2:
        assert model.predict(table).tolist() == [1, 0, 0, 0]
    with pytest.raises(DataError, match='"b" is of type text'):
        model.predict(library.DataFrame({"a": a, "b": list("1211")}))
    with pytest.raises(DataError, match='both go by the name "a"'):
        model.predict(pd.DataFrame(np.ones((4, 3)), columns=list("aba")))


@pytest.mark.parametrize("make", [sparse.csr_matrix, sparse.coo_array, pd.Series, pl.Series])
def test_what_is_no_table_is_refused_by_a_model_of_numbers(make):
    model = rulekit.parse(
        "rulekit 1 input a: number input b: number output y: {0, 1} "
        "rules { if a > 0 then 1 else 0 }"
    )
    with pytest.raises(DataError, match="dense 2-D array"):
        model.predict(make([1.0, 2.0] if make in (pd.Series, pl.Series) else [[1.0, 2.0]]))


@pytest.mark.parametrize("classes", [("no", "yes"), (3, 2**60 + 1), (False, True)])
def test_labels_keep_their_type_and_costs_find_them(classes):
    low, high = classes
    for make in (list, np.array, pd.Series, pl.Series, pa.array):
        costs = {(str(high), low): 5}
        training = read_training(np.zeros((3, 1)), make([high, low, high]), costs=costs)
        assert repr(training.output.classes) == repr(classes)
        assert training.target.tolist() == [1, 0, 1]
        assert training.output.costs == (Cost(1, 0, 5.0),)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"target": [0.5, 1]}, "continuous"),
        ({"target": [1]}, "2 rows, but y has 1"),
        ({"target": ["a", 1]}, "mixes text"),
        ({"target": [None, None]}, "no row has"),
        ({"weight": [1, -1]}, "row 2: the weight is -1"),
        ({"weight": [0, 0]}, "every weight or count is zero"),
        ({"costs": {("bda", "good"): 1}}, 'did you mean "bad"'),
        ({"costs": {("bad", "good"): -1}}, "0 or more"),
        ({"ignore": ["z"]}, 'no column "z"'),
        ({"regression": True}, "must hold numbers"),
    ],
)
def test_bad_answers_are_refused(arguments, message):
    with pytest.raises((DataError, SettingError), match=message):
        read_training({"x": [1, 2], "label": ["good", "bad"]}, **{"target": "label", **arguments})


def test_labelled_rows_take_the_programs_classes():
    program = rulekit.parse(
        'rulekit 1\ninput x: number\noutput y: {"b", "a"}\nrules {\nif x>1 then "a"\nelse "b"\n}\n'
    ).program
    data = {"x": [1, 2, 3], "y": ["a", "b", "c"]}
    with pytest.raises(DataError, match='row 3: the label is "c"'):
        read_labelled(data, program)
    training = read_labelled(data, program, new_classes=True)
    assert (training.output.classes, training.target.tolist()) == (("b", "a", "c"), [1, 0, 2])


def test_arrays_need_no_polars_and_pandas_no_pyarrow():
    script = """
import sys
sys.modules["pyarrow"] = sys.modules["polars"] = None
import numpy, pandas
from rulekit.table.reading import read_training
read_training(numpy.ones((2, 2)), ["a", "b"])
frame = pandas.DataFrame({"x": ["b", None, "a"], "y": pandas.Categorical([1, 2, 1])})
assert read_training(frame, "y").table.columns[0].stored() == ["b", None, "a"]
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_intervals_of_pandas_cut_are_text():
    frame = pd.DataFrame({"k": pd.cut([1, 1, 7, 7], [0, 5, 9]), "y": list("aabb")})
    model = rulekit.learn(frame, "y", learner="stump")
    assert model.program.inputs[0].known == ("(0, 5]", "(5, 9]")
    assert model.predict(frame).tolist() == list("aabb")


@pytest.mark.parametrize(("n_rows", "n_common"), [(0, 1), (900, 3), (5_000, 4_000), (120_000, 250)])
@pytest.mark.parametrize("gap", [None, ""])
def test_a_polars_column_keeps_its_rare_values_and_gaps(n_rows, n_common, gap):
    cells = [f"common {i % n_common}" for i in range(n_rows)]
    cells[1::1999] = [f"rare {i}" if i % 2 else gap for i in range(len(cells[1::1999]))]
    (column,) = read_inputs(pl.DataFrame({"x": cells}, {"x": pl.String}), [TEXT]).columns
    assert column.stored() == cells
    assert list(column.levels) == [cell for cell in dict.fromkeys(cells) if cell is not None]


def test_codes_that_a_double_would_merge_are_refused():
    with pytest.raises(rulekit.RulekitError, match="convert it to text"):
        rulekit.learn({"k": [2**60, 2**60 + 1], "y": ["a", "b"]}, "y", nominal=["k"])
