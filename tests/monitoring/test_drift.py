import json
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pytest
from scipy import special, stats
from sklearn.metrics import roc_auc_score

import rulekit
from rulekit import statistics
from rulekit.databases.connecting import connect
from rulekit.databases.database import Values, temporary_name
from rulekit.errors import DatabaseError, DataError, SettingError
from rulekit.language.values import Kind
from rulekit.monitoring import counting
from rulekit.monitoring.drift import drift
from rulekit.table.remote import relation
from tests.support.engines import engine_url
from tests.support.spark import spark_session

income, age, job = pl.col("income"), pl.col("age"), pl.col("job")
FAULTS = {
    "code": ("income", income.fill_null(-999), "-999 looks like a code for missing"),
    "code in range": ("income", income.fill_null(100), "100 looks like a code for missing"),
    "unit": ("income", income * 12, "times larger, as if in another unit"),
    "smaller unit": ("income", income / 1000, "00 times smaller"),
    "empty": ("income", income * None, "empty: missing in every row"),
    "case": ("job", job.str.to_uppercase(), '"FIXED" for "fixed"'),
    "unseen": ("job", job.replace("temp", "gig"), 'unseen values: "gig"'),
}


def breaches(found):
    return [item.name for item in found.inputs if item.breach]


def named(found, name):
    return next(item for item in found.inputs if item.name == name)


def test_the_figures_are_those_of_the_rows_in_the_files_bins(model, rows):
    old, new = rows(4000, 0), rows(3000, 1).filter(age < 60)
    found = model.drift(new)
    cuts = model.program.about["profile"]["age"]["edges"][1:-1]
    was, now = (
        np.bincount(np.digitize(t["age"], cuts), minlength=len(cuts) + 1) for t in (old, new)
    )
    p, q = was / was.sum(), np.maximum(now, 0.5) / now.sum()
    assert named(found, "age").psi == pytest.approx((special.rel_entr([p, q], [q, p])).sum())
    assert named(found, "income").missing == pytest.approx(new["income"].is_null().mean())
    assert found.flagged.observed == pytest.approx((model.predict(new) == "bad").mean())
    risk, is_bad = model.predict_proba(new)[:, 0], (new["y"] == "bad").to_numpy()
    outcomes = found.outcomes
    assert outcomes.auc == pytest.approx(roc_auc_score(is_bad, risk))
    assert (outcomes.predicted, outcomes.observed) == pytest.approx((risk.mean(), is_bad.mean()))
    assert model.drift(new.drop("y")).outcomes is None
    assert max(item.psi for item in model.drift(old).inputs) == 0


@pytest.mark.parametrize("n_bins", [2, 3, 8, 31])
def test_the_test_of_chance_is_scipys(n_bins):
    table = np.random.default_rng(n_bins).poisson([[40], [9]], (2, n_bins))
    expected = stats.chi2_contingency(table, correction=False, lambda_="log-likelihood").pvalue
    assert statistics.homogeneity(*table) == pytest.approx(expected)


def test_a_few_rows_outside_the_range_do_not_hide_a_shift(model, rows):
    top = model.program.about["profile"]["income"]["edges"][-1]
    richer = rows(3000, 1).with_columns(income + 0.6 * income.median())
    richer = richer.with_columns(
        pl.when(age % 40 == 0).then(top + age).otherwise(income).alias("income")
    )
    findings = " ".join(named(model.drift(richer), "income").findings)
    assert "outside the range" in findings and "shifted" in findings


def test_like_samples_seldom_breach(model, rows):
    population, random = rows(100_000, 2).drop("y"), np.random.default_rng(0)
    sizes = np.geomspace(100, 10_000, 200).astype(int)
    samples = (population[random.choice(len(population), size, replace=False)] for size in sizes)
    assert sum(model.drift(sample).breach for sample in samples) <= 10


@pytest.mark.parametrize("n_rows", [300, 5000])
@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_is_caught_and_named(model, rows, fault, n_rows):
    name, change, words = FAULTS[fault]
    found = model.drift(rows(n_rows, 3).with_columns(change))
    assert found.breach
    assert breaches(found) == [name]
    assert words in str(found)


def test_a_shifted_population_is_caught_and_explained(model, rows):
    found = model.drift(rows(6000, 4).filter((age < 35) | (pl.int_range(pl.len()) % 8 == 0)))
    assert (breaches(found), found.cause.input) == (["age"], "age")
    assert "age: shifted: " in str(found)


def test_the_cause_is_the_input_that_moves_the_answers_and_not_the_one_that_moves_most(rows):
    model = rulekit.parse(
        "rulekit 2\ninput income: number\ninput age: number\n"
        'output y: {"bad", "good"} event "bad"\n'
        'rules {\n if income is missing then "bad"\n if age > 1000 then "bad"\n else "good"\n}'
    )
    new = rows(2000, 5).with_columns(income.fill_null(-999), age * 2)
    found = model.drift(new, reference=rows(2000, 6))
    assert (breaches(found), found.cause.input) == (["age", "income"], "income")
    assert (found.flagged.observed, found.flagged.breach) == (0, True)


def test_by_month_names_the_month_that_broke(model, rows):
    is_march = pl.col("day").dt.month() == 3
    table = rows(3000, 7).with_columns(pl.when(is_march).then(income * 12).otherwise(income))
    found = model.drift(table, by="day")
    assert [group.name for group in found.groups] == ["2025-01", "2025-02", "2025-03"]
    assert ["income" in breaches(group) for group in found.groups] == [False, False, True]
    alone = model.drift(table.filter(is_march))
    assert (found.groups[2].outcomes, found.groups[2].score.psi) == (
        alone.outcomes,
        alone.score.psi,
    )
    with pytest.raises(DataError, match="more than 500 groups"):
        model.drift(table, by="income")


def test_grouping_by_an_input_is_no_breach_in_itself(model, rows):
    found = model.drift(rows(3000, 7), by="job")
    assert (len(found.groups), found.breach) == (4, False)


def test_the_command_exits_1_on_a_breach(cli, models, rows):
    models["grades"].save("m.rules")
    rows(500, 8).write_csv("like.csv")
    rows(500, 8).with_columns(income.fill_null(-999)).write_csv("coded.csv")
    rows(500, 8).with_columns(job.str.to_uppercase()).write_csv("upper.csv")
    like, coded = (
        cli("drift", "m.rules", "like.csv"),
        cli("drift", "m.rules", "coded.csv", "--json"),
    )
    assert (like.exit_code, like.stdout.splitlines()[-1]) == (0, "No breach.")
    assert (coded.exit_code, json.loads(coded.stdout)["inputs"][0]["name"]) == (1, "income")
    assert cli("drift", "m.rules", "coded.csv", "--missing", -999).exit_code == 0
    assert cli("drift", "m.rules", "coded.csv", "--reference", "coded.csv").exit_code == 0
    # A saved file's look-alikes are read as the known values, so they are counted and do no harm.
    mended = models["grades"].drift("upper.csv")
    assert (mended.breach, named(mended, "job").look_alikes) == (False, 1)


def test_after_an_edit_only_the_inputs_are_compared(models, rows):
    edit = 'rules {\n  if age < 30 then "bad"\n'
    model = rulekit.parse(models["grades"].to_text().replace("rules {\n", edit))
    found = model.drift(rows(1000, 9))
    assert (found.score, found.flagged.expected, found.breach) == (None, None, False)
    assert "edited" in str(found)
    assert model.drift(rows(1000, 9), reference=rows(4000, 0)).score.psi < 0.1


def test_a_file_without_a_sound_profile_asks_for_a_reference(models, rows):
    text, table = models["grades"].to_text(), rows(100, 0)
    with pytest.raises(SettingError, match="give --reference"):
        rulekit.parse(text.partition("about {")[0]).drift(table)
    damaged = rulekit.parse(text.replace("rows: [", "rows: [1, "))
    with pytest.raises(DataError, match="damaged"):
        damaged.drift(table)
    assert len(damaged.predict(table)) == 100
    with pytest.raises(DataError, match="no rows"):
        models["grades"].drift(table.clear())


@pytest.mark.parametrize(
    ("target", "settings"), [("job", {"learner": "bayes"}), ("age", {"task": "regression"})]
)
def test_many_classes_and_numbers_drift_too(rows, target, settings):
    asked = {"learner": "cart", "max_depth": 6, "ccp_alpha": 0} if "task" in settings else {}
    model = rulekit.learn(rows(3000, 0), target, **asked | settings)
    assert not model.drift(rows(1000, 1)).breach
    found = model.drift(rows(1000, 1).with_columns(income * 100))
    assert (breaches(found), found.flagged, found.score.psi > 0) == (["income"], None, True)


def test_rows_with_no_answer_have_a_bin_of_their_own(models, rows):
    text = models["grades"].to_text().replace("rules {", "abstain if age > 60\nrules {")
    table = rows(1000, 1)
    found = rulekit.parse(text).drift(table, reference=rows(1000, 2))
    assert found.score.bins[0].name == "no answer"
    assert found.score.bins[0].observed == (table["age"] > 60).mean()
    assert found.outcomes.rows == (table["age"] <= 60).sum()
    shares = [rulekit.parse(text).evaluate(rows(1000, seed)).quality.flagged for seed in (1, 2)]
    assert [found.flagged.observed, found.flagged.expected] == pytest.approx(shares)


def figures(found):
    """The numbers that are counted on every row, and not on the sample."""
    numbers = []
    for part in (found, *found.groups):
        numbers += [part.rows, part.flagged.observed, part.score.psi, part.outcomes.auc]
        for item in sorted(part.inputs, key=lambda item: item.name):
            numbers += [item.psi, item.missing, item.out_of_range, item.unseen, item.look_alikes]
    return numbers


@pytest.fixture
def messy(rows):
    every = pl.int_range(pl.len()) % 7
    return rows(700, 10).with_columns(
        pl.when(every == 0).then(-999).otherwise(income).alias("income"),
        pl.when(every == 1).then(job.str.to_uppercase()).otherwise(job),
        pl.when(every != 2).then("y"),
        pl.when(every != 3).then("day"),
    )


def test_batches_add_up_to_the_whole(model, messy, monkeypatch):
    whole, read = model.drift(messy, by="day"), counting.open_batches

    def in_batches(data, *rest):
        return (frame for part in data.iter_slices(90) for frame in read(part, *rest))

    monkeypatch.setattr(counting, "open_batches", in_batches)
    assert figures(model.drift(messy, by="day")) == pytest.approx(figures(whole))
    monkeypatch.setattr(counting, "EXACT_ROWS", 100)
    assert figures(model.drift(messy, by="day")) == pytest.approx(figures(whole), abs=1e-3)


@pytest.mark.parametrize("has_arrow", [True, False])
def test_duckdbs_columns_are_read_as_its_tuples_are(
    models, messy, has_arrow, tmp_path, monkeypatch
):
    monkeypatch.setattr(relation, "find_spec", lambda name: has_arrow)
    monkeypatch.setattr(relation, "_cursor_batches" if has_arrow else "_duckdb_batches", None)
    messy.write_parquet(tmp_path / "t.parquet")
    duckdb.connect(tmp_path / "t.db").execute(
        f"CREATE TABLE t AS FROM '{tmp_path}/t.parquet'"
    ).close()

    def found(query):
        options = rulekit.ReadOptions(query=query)
        return models["score"].drift(f"duckdb:///{tmp_path}/t.db", options=options)

    typed = "income::DECIMAL(9, 2) AS income, age::FLOAT AS age, day::TIMESTAMP AS day"
    expected = figures(models["score"].drift(messy))
    assert figures(found(f"SELECT * REPLACE ({typed}) FROM t")) == pytest.approx(expected)
    assert found("SELECT * REPLACE ('infinity'::DATE AS day) FROM t").rows == len(messy)
    with pytest.raises(DataError, match="no rows"):
        found("FROM t WHERE false")
    with pytest.raises(DatabaseError, match="too old"):
        found("SELECT * REPLACE (if(age > 60, error('too old'), age) AS age) FROM t")


@pytest.mark.parametrize("engine", ["duckdb", "postgres", "sqlite", "spark"])
def test_an_engine_gives_the_same_figures(models, messy, engine, tmp_path, monkeypatch):
    expected = {name: model.drift(messy, by="day") for name, model in models.items()}
    monkeypatch.setattr("rulekit.table.remote.relation.BATCH_CELLS", 2000)

    def check(data, options=None):
        for name, model in models.items():
            found = model.drift(data, by="day", options=options)
            assert figures(found) == pytest.approx(figures(expected[name]))
            assert [group.name for group in found.groups][-2:] == ["2025-03", "(missing)"]
            assert "-999 looks like a code" in str(found)
        if engine != "spark":
            monkeypatch.setattr(counting, "EXACT_ROWS", 100)
            monkeypatch.setattr("rulekit.monitoring.drift._REFERENCE_ROWS", 500)
            itself = drift(model.program, data, reference_table=options.table, options=options)
            assert itself.outcomes.auc == pytest.approx(found.outcomes.auc, abs=1e-3)
            assert not itself.breach

    if engine == "spark":
        return check(spark_session().createDataFrame(messy.to_arrow()))
    url, table = engine_url(engine), temporary_name()
    if engine != "postgres":
        path = Path(tmp_path, "t.db")
        duckdb.connect(path).close() if engine == "duckdb" else path.touch()
        url = f"{engine}:///{path}"
    with connect(url, write=True) as database:
        kinds = {"job": Kind.TEXT, "y": Kind.TEXT, "owner": Kind.BOOLEAN, "day": Kind.DATE}
        cells = messy.with_columns(pl.col("age", "arrears").cast(float)).to_dict(as_series=False)
        columns = {name: Values(kinds.get(name, Kind.NUMBER), cells[name]) for name in cells}
        with database.temporary_table(columns) as draft:
            database.run(f"CREATE TABLE {table} AS SELECT * FROM {draft}")
    try:
        return check(url, rulekit.ReadOptions(table=table))
    finally:
        with connect(url, write=True) as database:
            database.run(f"DROP TABLE {table}")
