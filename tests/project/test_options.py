"""Each interface is made from the records of options, and an option acts or is refused."""

import inspect
import json
import pydoc
import re

import polars as pl
import pytest

import rulekit
from rulekit.cli import COMMANDS, main
from rulekit.errors import SettingError
from rulekit.estimators import CARTRegressor, LogisticClassifier, RulesClassifier
from rulekit.export.options import ExportOptions
from rulekit.learners.options import LearnOptions
from rulekit.options import options_in
from tests.support.engines import engine_url

RULES = """rulekit 1
input `a=b`: number
input a: number
output y: {"no", "yes"}

rules {
  if `a=b` > 1 and a > 1 then "yes"
  else "no"
}
"""


@pytest.fixture
def files(cli, tmp_path):
    table = pl.DataFrame({"x": range(40), "y": ["no"] * 25 + ["yes"] * 15})
    table.write_csv(tmp_path / "t.csv")
    table.write_parquet(tmp_path / "t.parquet")
    rulekit.learn(table, "y", learner="stump").save(tmp_path / "m.rules")
    return table


def flags(command):
    return {flag for parameter in main.get_command(None, command).params for flag in parameter.opts}


def test_a_declared_option_is_in_every_interface():
    keywords = inspect.signature(rulekit.learn).parameters
    for name, option in options_in(LearnOptions).items():
        assert option.flag in flags("learn")
        assert keywords[name].default == option.default
        assert f"\n{name}\n" in rulekit.learn.__doc__
    assert {"monotone", "start", "costs", "nominal"} < set(RulesClassifier().get_params())
    assert not {"monotone", "costs", "weight"} & set(CARTRegressor().get_params())
    assert set(options_in(ExportOptions)) < set(inspect.signature(rulekit.Model.export).parameters)


def test_help_gives_each_method_with_its_keywords():
    text = pydoc.render_doc(rulekit.Model, renderer=pydoc.plaintext)
    assert "refit(self, /, data=None, *, target=None" in " ".join(text.split()).replace("( ", "(")
    assert "labels_only" in inspect.signature(rulekit.parse(RULES).diff).parameters
    for name in dir(rulekit.Model):
        assert getattr(rulekit.Model, name) is not None


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_short_sections_with_the_common_one_first(cli, command):
    sections = re.split(r"(?m)^(\w[^\n]*):\n", cli(command, "--help").stdout)[1:]
    assert sections[0] in ("Common options", "Options")
    assert max(len(re.findall(r"(?m)^  -", body)) for body in sections[1::2]) <= 10


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("predict m.rules t.csv --bins 2", "No such option"),
        ("predict m.rules t.csv --engine duckdb", "No such option"),
        ("predict m.rules t.csv --sample 100", "No such option"),
        ("simplify m.rules --keep-proba", "No such option"),
        ("diff m.rules m.rules --proba", "No such option"),
        ("learn t.csv --target y --learner scorecard --bins 2", "--bins is for learners that"),
        ("learn t.csv --target y --learner c45 --bins 2", "t.csv is read into memory"),
        ("learn t.csv --target y --sample 100", "--sample is for rows that an engine counts"),
        ("learn t.csv --target y --engine duckdb --unlabelled self-train", "cannot count t.csv"),
        ("learn sqlite:///t.db --table t --target y --engine duckdb", "sqlite holds these rows"),
        ("learn t.csv --target x --target y", "--target is given 2 times"),
        ("predict m.rules t.csv -o a.csv --output=b.csv", "--output is given 2 times"),
        ("predict m.rules t.csv --column x=y --column x=x", "--column x=y is overruled"),
        ("learn t.csv --target y --type x=text --type x=number", "--type x=text is overruled"),
        ("learn t.csv --target y --cost no:yes=2 --cost no:yes=3", "no:yes=2 is overruled"),
        ("learn t.csv --target y --set max_rules=2 --set max_rules=3", "=2 is overruled"),
        ("refit m.rules t.csv --sample 100", "t.csv is read into memory"),
        ("evaluate m.rules t.csv --engine memory --sample 100", "t.csv is read into memory"),
        ("evaluate m.rules t.csv --seed 0", "--seed is for judging a learner"),
        ("check m.rules --separator ;", "--separator needs --data"),
        ("verify m.rules --sample 100", "--sample needs --table or --query"),
        ("report m.rules --missing -9", "--missing needs --data or --drift"),
        ("predict m.rules t.csv --sheet first", "--sheet does nothing for a text file"),
        ("predict m.rules t.parquet --separator ;", "--separator does nothing for Parquet"),
        ("predict m.rules sqlite:///t.db --table t --ragged fill", "nothing for a database"),
        ("predict m.rules t.csv --type x=text", "the rule file declares its type"),
        ("predict m.rules t.csv --reasons -1", "reasons cannot be -1"),
        ("export m.rules --to python --reasons -1", "reasons cannot be -1"),
        ("verify m.rules --reasons -1", "reasons cannot be -1"),
    ],
)
def test_an_option_that_cannot_act_is_refused(cli, files, command, message):
    result = cli(*command.split())
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


@pytest.mark.parametrize("command", COMMANDS)
def test_no_command_drops_a_repeated_option(cli, command):
    parameters = main.get_command(None, command).params
    options = [p for p in parameters if p.param_type_name == "option" and not p.is_flag]
    words = {p: getattr(p.type, "choices", ["1"])[0] for p in parameters}
    required = [w for p in parameters if p.required for w in [*p.opts[: p in options], words[p]]]
    required += ["t.csv"] * (command == "evaluate")
    for option in (option for option in options if not option.multiple):
        result = cli(command, *required, *[option.opts[0], words[option]] * 2)
        assert f"{option.opts[-1]} is given" in result.stderr


def test_duckdb_does_not_count_the_rows_of_a_server(cli):
    url = engine_url("postgres")
    result = cli("learn", url, "--query", "SELECT 1 x, 1 y", "--target", "y", "--engine", "duckdb")
    assert "--engine duckdb is for files, and postgresql holds these rows" in result.stderr


def test_python_refuses_a_sample_of_a_frame(files):
    with pytest.raises(SettingError, match="read into memory"):
        rulekit.learn(files, "y", learner="stump", options=rulekit.ReadOptions(sample=100))


def test_a_reading_option_need_act_on_only_one_of_the_tables(cli, files):
    result = cli("drift", "m.rules", "t.parquet", "--reference", "t.csv", "--separator", ",")
    assert result.exit_code == 0


def test_every_command_splits_a_column_option_alike(cli, tmp_path):
    (tmp_path / "m.rules").write_text(RULES)
    (tmp_path / "t.csv").write_text("c,d=e,y\n2,2,yes\n2,0,no\n0,2,no\n")
    columns = "--column", "a=b=c", "--column", "a=d=e"
    assert cli("predict", "m.rules", "t.csv", *columns).stdout.split()[1:] == ["yes", "no", "no"]
    sql = cli("export", "m.rules", "--to", "sql", *columns).stdout
    assert '"columns": {"a=b": "c", "a": "d=e"}' in sql
    for command in ("evaluate m.rules", "refit m.rules", "check m.rules --data"):
        assert cli(*command.split(), "t.csv", *columns).exit_code == 0


def test_python_records_the_held_out_figures_that_the_command_does(cli, files):
    text = cli("learn", "t.csv", "--target", "y", "--learner", "stump").stdout
    assert "held_out" in text
    assert rulekit.learn("t.csv", "y", learner="stump", validate=True).to_text() == text
    assert "held_out" not in rulekit.learn("t.csv", "y", learner="stump").to_text()


def test_a_setting_may_have_the_name_of_an_option(cli, files):
    result = cli("learn", "t.csv", "--target", "y", "--learner", "stump", "--set", "seed=3")
    assert 'has no setting "seed"' in result.stderr
    result = cli("compare", "t.csv", "--target", "y", "--learner", "stump,1r", "--cv", 2, "--json")
    assert len(json.loads(result.stdout)["learners"]) == 2


def test_an_estimator_knows_its_iterations(files):
    fitted = LogisticClassifier(max_iter=2).fit(files.select("x"), files["y"])
    assert fitted.n_iter_ == 2
