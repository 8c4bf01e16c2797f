import json
import re
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest

import rulekit
from rulekit.errors import DataError
from rulekit.learners.registry import LEARNERS, learner_named
from rulekit.learners.settings import declared


@pytest.fixture
def penguins(examples):
    return examples / "penguins.csv", "--target", "species"


def labelled_file(first, second):
    rows = [f"{x % 7},{(first, second)[x % 3 == 0]}" for x in range(42)]
    Path("t.csv").write_text("\n".join(["x,y", *rows]))
    return "t.csv", "--target", "y", "--learner", "stump"


def test_learn_prints_the_file_and_keeps_the_summary_apart(cli, penguins):
    result = cli("learn", *penguins)
    assert rulekit.parse(result.stdout) == rulekit.learn(penguins[0], "species")
    for words in ("Support", "Confidence", "Lift", "rows not trained on", "Held-out rows"):
        assert words in result.stderr


def test_learn_passes_on_every_option(cli, penguins):
    options = "--learner c45 --form paths --set max_depth=3 --ignore island "
    options += (
        "--nominal bill_depth_mm --weight year --cost Chinstrap:Adelie=4.5 --seed 3 -o p.rules"
    )
    assert cli("learn", *penguins, *options.split()).stdout == ""
    assert rulekit.load("p.rules") == rulekit.learn(
        penguins[0],
        "species",
        learner="c45",
        form="paths",
        max_depth=3,
        ignore=["island"],
        nominal=["bill_depth_mm"],
        weight="year",
        costs={("Chinstrap", "Adelie"): 4.5},
        seed=3,
    )


def test_max_rules_caps_the_list(cli, penguins):
    assert rulekit.parse(cli("learn", *penguins, "--max-rules", 2).stdout).n_rules == 2


def test_the_held_out_figure_is_that_of_evaluate(cli, penguins):
    summary = json.loads(cli("learn", *penguins, "--learner", "c45", "-o", "p", "--json").stdout)
    folds = json.loads(cli("evaluate", *penguins, "--learner", "c45", "--cv", 5, "--json").stdout)
    saved = json.loads(cli("evaluate", "p", penguins[0], "--json").stdout)
    assert summary["held_out"] == folds["quality"] != summary["training"]
    assert (summary["training"], summary["rules"]) == (saved["quality"], saved["rules"])


def test_no_validate_fits_once_and_says_so(cli, penguins, monkeypatch):
    monkeypatch.delattr("rulekit.evaluation.summary.run_folds")
    summary = cli("learn", *penguins, "--learner", "c45", "--no-validate").stderr
    assert "no rows were held out" in summary
    assert "Held-out" not in summary


def test_a_fold_that_cannot_be_fitted_does_not_fail_the_command(cli, penguins, monkeypatch):
    def refuse(*_):
        raise DataError("too few rows")

    monkeypatch.setattr("rulekit.evaluation.summary.run_folds", refuse)
    result = cli("learn", *penguins, "--learner", "stump")
    assert (result.exit_code, rulekit.parse(result.stdout).n_rules) == (0, 2)
    assert "rows held out: too few rows" in result.stderr


def test_a_trace_covers_the_one_real_fit(cli, examples):
    golf = examples / "golf.csv", "--target", "play", "--learner", "c45", "--trace"
    traces = [
        cli("learn", *golf, *more).stderr.split("Learned")[0] for more in ([], ["--no-validate"])
    ]
    assert "0.247" in traces[0]
    assert traces[0] == traces[1]


def test_a_large_model_shows_its_leading_rules(cli, examples):
    settings = "--learner cart --set task=regression --set ccp_alpha=0 --form tree --no-validate"
    summary = cli("learn", examples / "penguins.csv", "--target", "body_mass_g", *settings.split())
    assert "smaller rules" in summary.stderr
    assert summary.stderr.count("\n") < 90


@pytest.mark.parametrize(
    ("actual", "predicted", "typed"),
    [
        (">50K", "<=50K", ">50K:<=50K=5"),
        ("<=50K", ">50K", "<=50K:>50K=5"),
        ("risk:high", "risk:low", "risk:high:risk:low=5"),
        ("a:a", "a", r"a\:a:a=5"),
        ("x=1", "y=:2", "x=1:y=:2=5"),
        (3, 7, "3:7=5"),
        (True, False, "true:false=5"),
    ],
)
def test_a_cost_names_any_label(cli, actual, predicted, typed):
    result = cli("learn", *labelled_file(actual, predicted), "--cost", typed)
    output = rulekit.parse(result.stdout).program.output
    assert output.costs == ((output.classes.index(actual), output.classes.index(predicted), 5),)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--cost a:a:a=5", "more than one way"),
        ("--cost a:b=5", '"b", which is not a class'),
        ("--cost a=5", "write ACTUAL:PREDICTED=N"),
        ("--cost a:a=much", "write ACTUAL:PREDICTED=N"),
        ("--cost a:a=-1", "0 or more"),
        ("--set depth", "write it as in --set max_depth=4"),
        ("--learner c45 --set depth=3", 'did you mean "max_depth"? Its settings are: '),
        ("--learner c45 --set confidence=2", "it takes a number (above 0"),
        ("--learner rules --max-rules 3 --set max_rules=4", "not both"),
        ("--max-rules 3", "leave out --learner"),
        ("--json", "with -o"),
        ("--target z", 'no column "z"'),
    ],
)
def test_learn_refuses(cli, arguments, message):
    table, *usual = labelled_file("a", "a:a")
    others = [
        part
        for pair in zip(usual[::2], usual[1::2])
        if pair[0] not in arguments.split()
        for part in pair
    ]
    result = cli("learn", table, *others, *arguments.split())
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


@pytest.mark.parametrize("rows", ["1,a", "1,a\n" * 12, "1,a\n" * 11 + "2,b", ",a\n,b\n" * 6])
def test_learn_sums_up_a_degenerate_table(cli, rows):
    result = cli("learn", "-", "--target", "y", input=f"x,y\n{rows}")
    assert result.exit_code == 0
    assert "Training rows" in result.stderr


def test_a_first_look_loads_no_heavy_library(penguins):
    script = (
        "import sys; from rulekit.cli import main; main(sys.argv[1:], standalone_mode=False); "
        "print([name for name in ('sklearn', 'scipy.stats', 'pandas') if name in sys.modules])"
    )
    run = subprocess.run([sys.executable, "-c", script, "learn", *penguins], capture_output=True)
    assert run.stdout.endswith(b"\n[]\n"), run.stderr


def test_evaluate_shows_every_figure(cli, penguins):
    text = cli(
        "evaluate", *penguins, "--learner", "c45", "--holdout", 0.3, "--cost", "Adelie:Gentoo=2"
    ).stdout
    for words in [
        "30% hold-out",
        "95% interval",
        "Confusion",
        "Precision",
        "AUC",
        "Log loss",
        "Cost",
        "Baseline",
    ]:
        assert words in text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a.rules t.csv --cv 5", "--cv is for judging a learner"),
        ("a.rules", "give RULES and DATA"),
        ("t.csv", "--target"),
    ],
)
def test_evaluate_refuses(cli, examples, arguments, message):
    cli(
        "learn",
        examples / "penguins.csv",
        "--target",
        "species",
        "--learner",
        "1r",
        "-o",
        "a.rules",
    )
    result = cli("evaluate", *arguments.split())
    assert result.exit_code == 2
    assert message in result.stderr


def test_compare_takes_lists_and_settings(cli, penguins):
    learners = "--learner", "stump,1r", "--learner", "c45 max_depth=3"
    found = json.loads(cli("compare", *penguins, *learners, "--cv", "5x2", "--json").stdout)
    assert found["learners"][0]["learner"] == "c45 max_depth=3"
    assert (found["test"], set(found["p_values"])) == ("5x2cv F test", {"stump", "1r"})


def test_compare_has_usual_learners(cli, penguins):
    text = cli("compare", *penguins, "--cv", 2).stdout
    assert all(f"\n  {name} " in text for name in ("rules", "c45", "logistic", "forest"))


def test_learners_lists_every_setting_with_a_default_that_can_be_typed(cli):
    listing, facts = cli("learners").stdout, json.loads(cli("learners", "--json").stdout)
    for name in LEARNERS:
        assert f"\n  {name} " in listing
        lines = cli("learners", name).stdout.splitlines()
        for item in declared(learner_named(name).settings).values():
            typed = next(line for line in lines if line.startswith(f"  {item.name}="))
            assert item.read(typed.partition("=")[2]) == item.default
            assert facts[name]["settings"][item.name]["default"] == item.default


def test_self_training_reaches_learn_and_every_fold(cli):
    rows = (f"{x + 100 * (x % 2)},{'ab'[x % 2] if x < 20 else ''}" for x in range(60))
    Path("t.csv").write_text("\n".join(["x,y", *rows]))
    table = "t.csv", "--target", "y"
    learned = cli("learn", *table, "--learner", "stump", "--unlabelled", "self-train")
    assert rulekit.parse(learned.stdout).program.result.counts.sum() == 60
    both = "--learner", "knn", "--learner", "knn unlabelled=self-train"
    found = json.loads(cli("compare", *table, *both, "--cv", 2, "--json").stdout)
    examples = [entry["size"]["examples"] for entry in found["learners"]]
    assert (min(examples), found["learners"][0]["rows"]) == (10, 20)
    assert max(examples) > 20


def test_figures_from_a_sample_of_a_database_say_so(cli):
    with duckdb.connect("d.duckdb") as database:
        database.sql("create table t as select range % 9 as x, x > 4 as y from range(2000)")
    source = "duckdb:///d.duckdb", "--table", "t", "--sample", 300
    task = "--target", "y", "--learner", "stump"
    for text in (
        cli("learn", *source, *task, "-o", "m.rules").stderr.partition("Learned")[2],
        cli("evaluate", *source, *task).stdout,
        cli("evaluate", "m.rules", *source).stdout,
        cli("report", "m.rules", "--data", *source).stdout,
    ):
        assert re.search(r"a sample of \d+ of 2,000 rows", text)
