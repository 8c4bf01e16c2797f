"""A value that is rare in the table, and that no rule tests, does not leave the table."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

import rulekit
from rulekit.errors import RuleFileError
from rulekit.learners.registry import LEARNERS

NAMES = ["Quillon Abara", "Zephyrine Oke", "Ysolde Marr", "Xanthe Pell", "Wystan Roe"]


def people(n_rows=600):
    random = np.random.default_rng(0)
    job = random.choice(["clerk", "driver", "nurse"], n_rows).astype(object)
    job[:5] = NAMES
    pay = random.uniform(1000, 9000, n_rows).round(2)
    is_bad = random.random(n_rows) < np.where(job == "driver", 0.7, 0.1) + (pay < 3000) / 4
    return pl.DataFrame({"job": job.tolist(), "pay": pay, "y": np.where(is_bad, "bad", "good")})


TABLE = people()
MEDIAN = str(TABLE["pay"].sort()[299])


def leaks(text, secrets=(*NAMES, MEDIAN)):
    return [secret for secret in secrets if secret in text]


@pytest.mark.parametrize("learner", [name for name in LEARNERS if name not in ("knn", "svm")])
def test_no_learner_writes_a_rare_value_that_it_does_not_test(learner):
    settings = {"mlp": {"max_iter": 3}, "forest": {"n_estimators": 3}}.get(learner, {})
    model = rulekit.learn(TABLE, "y", learner=learner, **settings)
    tests = str(model.program.tests_on(["job", "pay"]))
    assert set(leaks(model.to_text() + model.to_python())) <= set(leaks(tests))
    assert not leaks(tests, NAMES)
    if learner in ("rules", "scorecard", "bayes", "logistic", "lda", "mlp", "perceptron"):
        assert not leaks(tests)
    assert rulekit.parse(model.to_text()).program == model.program


@pytest.mark.parametrize("learner", ["id3", "1r", "cart"])
@pytest.mark.parametrize("way", ["plain", "gaps", "ordered", "engine"])
def test_a_tree_counts_rare_values_in_its_else(learner, way, tmp_path, caplog):
    caplog.set_level("INFO", "rulekit")
    job, row = pl.col("job"), pl.int_range(pl.len())
    table = TABLE.select(
        job=pl.when(row % 9 < 8).then(job) if way == "gaps" else job,
        y=pl.when(job.is_in([*NAMES, "driver"])).then(pl.lit("bad")).otherwise("y"),
    )
    table.write_parquet(path := tmp_path / "t.parquet")
    given = {
        "ordered": {"ordered": {"job": ["clerk", "driver", "nurse"]}},
        "engine": {"options": rulekit.ReadOptions(engine="duckdb", sample=300)},
    }.get(way, {})
    model = rulekit.learn(path, "y", learner=learner, **given)
    assert not leaks(model.to_text() + caplog.text, NAMES)
    assert model.predict(table[:5]).tolist() == ["bad"] * 5 or way == "ordered"  # there, as gaps
    assert model.refit(table).program.result == model.program.result


def test_no_command_writes_the_names(cli):
    people(3000).write_csv("t.csv")
    people(3000).with_columns(pl.col("job").replace("nurse", "carer")).write_csv("new.csv")
    commands = [
        "learn t.csv --target y -o m.rules",
        "learn t.csv --target y --from m.rules -o next.rules",
        "refit m.rules t.csv -o refitted.rules",
        "distill m.rules t.csv -o short.rules",
        "mine t.csv --target y -o mined.rules",
        "report m.rules --data t.csv --by job --drift new.csv -o page.html",
        *(f"export m.rules --to {to} -o m.{to}" for to in ("python", "sql", "javascript", "pmml")),
    ]
    for command in commands:
        assert cli(*command.split()).exit_code == 0, command
        text = Path(command.split()[-1]).read_text()
        assert "driver" in text and not leaks(text, NAMES), command
    assert '{"clerk", "driver", "nurse"} and others' in Path("m.rules").read_text()
    assert "known values" not in cli("check", "m.rules", "--data", "t.csv").stdout


def test_a_column_of_many_values_writes_only_the_common_ones():
    ids = [f"id{n}" for n in range(3000)]
    table = pl.DataFrame({"who": ["shop"] * 1000 + ids, "y": [1] * 1000 + [0] * 3000})
    model = rulekit.learn(table, "y", learner="stump", nominal=["who"])
    assert model.program.inputs[0].known == ("shop",)


def test_a_rare_default_gives_way_to_one_with_the_same_answers():
    table = pl.DataFrame({"who": [f"id{n}" for n in range(300)], "y": [0, 1] * 150})
    policy = 'rulekit 3 input who: text output y: {0, 1} rules { if who == "id7" then 1 else 0 }'
    assert (
        "id0"
        not in rulekit.learn(table, "y", nominal=["who"], under=rulekit.parse(policy)).to_text()
    )


def test_counts_make_a_value_common_and_weights_do_not():
    table = TABLE.with_columns(n=pl.when(pl.col("job") == NAMES[0]).then(6).otherwise(1))
    for learner in "stump", "bayes":
        for option, expected in ("count", NAMES[:1]), ("weight", []):
            model = rulekit.learn(table, "y", learner=learner, **{option: "n"})
            assert leaks(model.to_text(), NAMES) == expected


def test_bayes_takes_no_rare_value_from_new_rows_unless_it_is_told_to():
    common = TABLE[5:]
    for keep_rare, expected in (False, []), (True, NAMES):
        model = rulekit.learn(common, "y", learner="bayes", keep_rare=keep_rare)
        assert leaks(model.update(TABLE).to_text(), NAMES) == expected


def test_a_rare_look_alike_stays_listed_so_that_a_file_is_read_as_it_was():
    table = TABLE.with_columns(pl.col("job").replace(NAMES[0], "Driver"))
    assert "Driver" in rulekit.learn(table, "y", learner="stump").program.inputs[0].known


def test_what_a_policy_declares_stays():
    policy = f"""rulekit 3 input job: text {{"{NAMES[0]}", "pilot"}}
        input pay: number default 1234.5 output y: {{"good", "bad"}}
        rules {{ if job == "pilot" and pay < 9 then "bad" else "good" }}"""
    text = rulekit.learn(TABLE, "y", under=rulekit.parse(policy)).to_text()
    assert leaks(text) == NAMES[:1] and "default 1234.5" in text


def test_an_import_lists_no_category_that_its_trees_do_not_test():
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder
    from sklearn.tree import DecisionTreeClassifier

    X = TABLE.select("job").to_pandas()
    tree = DecisionTreeClassifier(min_samples_leaf=9)
    fitted = make_pipeline(OneHotEncoder(handle_unknown="ignore"), tree).fit(X, TABLE["y"])
    for check in True, X:
        assert not leaks(rulekit.from_model(fitted, check=check).to_text())


def test_a_typo_is_refused_in_a_whole_list_and_pointed_out_in_a_part_of_one(caplog):
    rules = 'output y: {0, 1} rules { if job == "%s" then 1 else 0 }'
    head = 'rulekit 3 input job: text {"clerk", "nurse"}'
    with pytest.raises(RuleFileError, match='did you mean "nurse"'):
        rulekit.parse(f"{head} {rules % 'nurze'}")
    rulekit.parse(f"{head} and others {rules % 'nurze'}")
    assert 'did you mean "nurse"' in caplog.text
    model = rulekit.parse(f"{head} and others {rules % NAMES[0]}")
    assert model.predict({"job": [NAMES[0], "nurse"]}).tolist() == [1, 0]
    assert model.check(closed=True).verdict == "fine"
