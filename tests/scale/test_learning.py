"""Learning from an engine's counts gives what learning in memory gives."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rulekit
from rulekit.databases.database import Values
from rulekit.errors import DataError
from rulekit.language.values import Kind
from rulekit.learners.pushdown.coding import bin_code, quantile_bins
from rulekit.table.files import delimited, formats
from rulekit.table.options import ReadOptions
from rulekit.table.remote.engines import Engine, counting
from rulekit.table.remote.relation import Relation
from tests.support.engines import database
from tests.support.mixed_table import CASES, ROLES

COUNTING = ["duckdb", "postgres"]
ABOUT = "\nabout {"


def rules_of(model):
    """The file without `about`, which says what was in memory."""
    return model.to_text().partition(ABOUT)[0]


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("engine", COUNTING)
def test_where_the_bins_hold_every_value_the_model_is_the_same(table, stored, engine, case):
    (target, learner, more), (url, name) = CASES[case], stored(engine)
    options = ReadOptions(table=name, sample=500)
    found = rulekit.learn(url, target, learner=learner, options=options, **more)
    assert rules_of(found) == rules_of(rulekit.learn(table, target, learner=learner, **more))
    assert found.n_rules > 1


@pytest.mark.parametrize("engine", [*COUNTING, "sqlite"])
def test_the_command_line_gives_a_tree_that_diff_finds_equal(cli, table, stored, engine):
    url, name = stored(engine)
    pl.DataFrame(table).write_parquet("t.parquet")
    learn = ["--target", "y", "--learner", "cart", "--ignore", "spent", "--no-validate", "-o"]
    typed = ["--type", "w=boolean"]  # SQLite has no booleans
    cli("learn", "t.parquet", *learn, "memory.rules")
    cli("learn", url, "--query", f"SELECT * FROM {name} -- all;", *typed, *learn, "engine.rules")
    assert cli("diff", "memory.rules", "engine.rules").exit_code == 0


@pytest.mark.parametrize("engine", COUNTING)
def test_naive_bayes_has_the_same_densities(table, stored, engine):
    url, name = stored(engine)
    roles = {"learner": "bayes", "count": "times", "ignore": ["unit price"]}
    found = rulekit.learn(url, "y", options=ReadOptions(table=name, sample=500), **roles)
    expected = rulekit.learn(table, "y", **roles)
    np.testing.assert_allclose(
        found.predict_proba(table), expected.predict_proba(table), 1e-6, 1e-12
    )


@pytest.mark.parametrize("engine", COUNTING)
def test_pruning_by_folds_is_repeatable_and_prunes(table, stored, engine):
    url, name = stored(engine)
    options = ReadOptions(table=name, sample=500)
    more = {"learner": "cart", "form": "tree", "max_depth": 5, "options": options}
    first, second = (rulekit.learn(url, "w", ignore=["spent", "y"], **more) for _ in range(2))
    assert first == second
    assert first.n_rules < rulekit.learn(url, "w", ccp_alpha=0, **more).n_rules / 2  # w is noise


@pytest.mark.parametrize("engine", COUNTING)
def test_rules_search_a_sample_and_count_every_row(cli, table, stored, engine):
    url, name = stored(engine)
    options = ReadOptions(table=name, sample=400)
    model = rulekit.learn(url, "y", options=options, **ROLES)
    assert model == rulekit.learn(url, "y", options=options, **ROLES)
    assert model.program.result.counts.sum() == 1470
    model.save("m.rules")
    pl.DataFrame(table).write_parquet("t.parquet")
    assert rules_of(rulekit.parse(cli("refit", "m.rules", "t.parquet").stdout)) == rules_of(model)


@pytest.mark.parametrize("engine", COUNTING)
def test_refit_and_evaluate_take_a_url(cli, table, stored, engine):
    url, name = stored(engine)
    pl.DataFrame(table).write_parquet("t.parquet")
    rulekit.learn(table, "y", learner="bagging", n_estimators=2, member="stump", **ROLES).save(
        "m.rules"
    )
    for command, more in (("refit", ["--sample", 200]), ("evaluate", [])):
        expected = cli(command, "m.rules", "t.parquet", "--count", "times").stdout
        found = cli(command, "m.rules", url, "--table", name, "--count", "times", *more)
        assert found.exit_code == 0
        assert found.stdout.partition(ABOUT)[0] == expected.partition(ABOUT)[0]


@pytest.mark.parametrize("engine", COUNTING)
def test_an_engine_takes_weights_with_counts(table, stored, engine):
    url, name = stored(engine)
    query = f"SELECT age, times, y, CASE WHEN y = 'no' THEN 2.5 ELSE 0.25 END AS v FROM {name} t"
    rows = {key: table[key] for key in ("age", "times", "y")}
    rows["v"] = [2.5 if label == "no" else 0.25 for label in table["y"]]
    given = {"learner": "c45", "max_depth": 2, "weight": "v", "count": "times"}
    found = rulekit.learn(url, "y", options=ReadOptions(query=query, sample=200), **given)
    assert found.program.result == rulekit.learn(rows, "y", **given).program.result


def test_a_learner_that_needs_rows_says_that_it_saw_a_sample(stored, caplog):
    url, name = stored("duckdb")
    rulekit.learn(url, "y", learner="knn", options=ReadOptions(table=name, sample=200))
    assert "saw only the sample" in caplog.text
    caplog.clear()
    rulekit.learn(url, "y", learner="knn", options=ReadOptions(table=name, engine="memory"))
    assert "sample" not in caplog.text


@pytest.mark.parametrize("name", ["t[1].parquet", "t.csv"])
def test_a_large_file_goes_to_duckdb(table, tmp_path, monkeypatch, caplog, name):
    frame = pl.DataFrame(table).with_columns(pl.col("job").fill_null(" NA"))
    frame.write_csv(tmp_path / name, separator=";") if "csv" in name else frame.write_parquet(
        tmp_path / name
    )
    more = {"learner": "c45", "max_depth": 3}
    expected = rulekit.learn(tmp_path / name, "y", **more)
    monkeypatch.setattr(formats, "LARGE_CELLS", 1000)
    monkeypatch.setattr(formats, "LARGE_TEXT_BYTES", 1000)
    monkeypatch.setattr(delimited, "BATCH_CHARACTERS", 30_000)
    with caplog.at_level("INFO", "rulekit"):
        found = rulekit.learn(tmp_path / name, "y", options=ReadOptions(sample=500), **more)
    assert rules_of(found) == rules_of(expected)
    assert "1,470 rows stay in the engine" in caplog.text


def test_the_whole_of_a_large_file_settles_a_type(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BATCH_CHARACTERS", 500)
    (tmp_path / "t.csv").write_text("zip,y\n" + "12,a\n" * 400 + "012,b\n")
    model = rulekit.learn(tmp_path / "t.csv", "y", options=ReadOptions(engine="duckdb"))
    assert model.program.inputs[0].kind is Kind.TEXT


def test_marks_on_numbers_are_gaps_in_the_engine_too(tmp_path):
    x = np.where(np.arange(900) % 5, np.arange(900) % 40, -9.0)
    pl.DataFrame({"x": x, "y": (x > 20) | (x < 0)}).write_parquet(path := tmp_path / "t.parquet")
    for learner, more in ("cart", {"ccp_alpha": 0}), ("bayes", {"discretise": True}):
        found, expected = (
            rulekit.learn(path, "y", learner=learner, options=options, **more)
            for engine, sample in (("duckdb", 300), ("memory", None))
            for options in [ReadOptions(engine=engine, sample=sample, missing=("-9",))]
        )
        assert found.program.inputs[0].missing == (-9,)
        assert rules_of(found) == rules_of(expected)


def test_refit_in_an_engine_leaves_out_the_rows_with_no_answer(cli, tmp_path):
    x = np.arange(900.0)
    pl.DataFrame({"x": x, "z": x % 2, "y": x % 3 > 0}).write_parquet("t.parquet")
    (tmp_path / "m.rules").write_text(
        "rulekit 2\ninput x: number\ninput z: number\noutput y: {false, true} event false\n"
        "let odd = z\nlet risk = x / 900\nabstain if odd > 0\n"
        "rules with probabilities risk {\n  if x > 99 then false\n  else true\n}\n"
    )
    done = cli("refit", "m.rules", "t.parquet", "--engine", "duckdb", "--sample", 100)
    assert rulekit.parse(done.stdout).program.result.counts.sum(axis=1).tolist() == [400, 50]


def test_binned_counts_are_those_of_the_printed_cuts(cli):
    random = np.random.default_rng(0)
    x, z = (
        random.normal(size=6000),
        np.where(random.random(6000) < 0.7, 0, random.lognormal(0, 3, 6000)),
    )
    pl.DataFrame({"x": x, "z": z, "y": (x > 0.3) ^ (z > 2)}).write_parquet("t.parquet")
    options = ReadOptions(engine="duckdb", bins=64, sample=2000)
    model = rulekit.learn("t.parquet", "y", learner="c45", form="tree", options=options)
    assert (model.predict("t.parquet") == (x > 0.3) ^ (z > 2)).mean() > 0.98
    model.save("m.rules")
    assert rules_of(rulekit.parse(cli("refit", "m.rules", "t.parquet").stdout)) == rules_of(model)


def test_growth_stops_with_a_warning_where_a_query_would_be_too_large(stored, monkeypatch, caplog):
    monkeypatch.setattr(Engine, "max_nodes", 10)
    url, name = stored("duckdb")
    more = {"learner": "cart", "form": "tree", "ccp_alpha": 0, "options": ReadOptions(table=name)}
    assert rulekit.learn(url, "y", **ROLES, **more) == rulekit.learn(
        url, "y", max_depth=3, **ROLES, **more
    )
    assert "stopped growing at depth 3" in caplog.text


def test_a_bad_weight_outside_the_sample_is_refused(stored):
    url, name = stored("duckdb")
    query = f"SELECT age, y, CASE WHEN town = 'zz' THEN -1 ELSE 1 END AS n FROM {name}"
    with pytest.raises(DataError, match="1 row with a missing, negative or infinite weight"):
        rulekit.learn(url, "y", weight="n", options=ReadOptions(query=query, sample=100))


@pytest.mark.parametrize("engine", COUNTING)
@settings(max_examples=25)
@given(
    numbers=st.lists(
        st.floats(allow_nan=False) | st.integers(-50, 50).map(float), min_size=1, max_size=200
    ),
    n_bins=st.integers(2, 40),
)
def test_the_sql_puts_each_number_in_its_bin(engine, numbers, n_bins):
    bins = quantile_bins(np.sort(numbers) + 0.0, n_bins, whole=False)
    assert len(bins.highest) <= n_bins
    with np.errstate(over="ignore"):
        probes = [*numbers, *bins.highest, *bins.lowest, *np.nextafter(bins.highest, -np.inf)]
    opened = database(engine)
    with (
        opened.temporary_table({"x": Values(Kind.NUMBER, [None, *map(float, probes)])}) as rows,
        counting(Relation(opened, rows, "")) as counter,
    ):
        found = opened.run(f"SELECT x, {bin_code(counter, 'x', bins)} FROM {rows}").rows
    assert all(code == (0 if x is None else 1 + bins.highest.searchsorted(x)) for x, code in found)
