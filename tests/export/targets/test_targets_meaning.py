"""Every target gives the reference interpreter's answers. Each test builds one batch."""

from contextlib import suppress
from random import Random

import pytest

from rulekit.errors import UnsupportedError
from rulekit.export import tabled
from rulekit.language.examples import Examples
from rulekit.language.parser import parse
from rulekit.language.values import FIRST_DAY, LAST_DAY
from rulekit.learners.registry import LEARNERS
from rulekit.learning import fitted
from tests.export.sql.test_sql_meaning import bit_for_each_test, mixed_tree
from tests.learners.test_every_learner import recipes
from tests.support.programs import edge_rows
from tests.support.risk_models import ROWS, some_models
from tests.support.trees import mixed_table, rows_of


def test_generated_programs(target, generated, monkeypatch):
    cases = [(p, target.write(p, n, **o), edge_rows(p, 40)) for n, (p, o) in enumerate(generated)]
    if target.name != "pmml":
        # The same programs again, written as a large model is.
        monkeypatch.setattr(tabled, "_MOST_CONSTANTS", 0)
        monkeypatch.setattr(tabled, "_PART", 5)
        for program, options in generated[::3]:
            text = target.write(program, len(cases), **options)
            cases.append((program, text, edge_rows(program, 40, seed=1)))
        assert any("LEAVES" in text for _, text, _ in cases)
    target.assert_agrees(cases)


@pytest.mark.parametrize("name", ["pmml", "pypmml"])
def test_pmml_with_dates_padding_and_infinities(target_for, name):
    target = target_for(name)
    programs = [bit_for_each_test(), mixed_tree(0, 40, 2)]
    cases = [(p, target.write(p), edge_rows(p, 60)) for p in programs]
    days = parse("rulekit 2 input day: date output y: number predict day + 0 else 0")
    rows = [FIRST_DAY, LAST_DAY, *range(-25_510, -25_505), *range(10_950, 11_330, 11), 11_016]
    cases.append((days, target.write(days), [{"day": float(day)} for day in rows]))
    target.assert_agrees(cases)


def test_reasons_of_cards_lists_and_formulas(target):
    cases = enumerate(some_models(Random(0)))
    target.assert_agrees([(p, target.write(p, n, reasons=3), ROWS[::3]) for n, p in cases])


def test_tables_of_examples_in_javascript(target_for, generated_with_examples):
    target, found = target_for("javascript"), generated_with_examples
    assert any(isinstance(step, Examples) for program in found for step in program.steps)
    target.assert_agrees([(p, target.write(p), edge_rows(p, 40)) for p in found])


@pytest.fixture(scope="module")
def learned():
    training = mixed_table(1, n_rows=80, n_classes=2, n_levels=(4,))
    return training, {learner: fitted(recipes(learner)[0], training) for learner in LEARNERS}


def test_every_learner(target, learned):
    training, models = learned
    cases, refused = [], []
    for program in models.values():
        with suppress(UnsupportedError):
            rows = rows_of(training)[:20] + edge_rows(program, 20)
            cases.append((program, target.write(program, len(cases), reasons=3), rows))
            continue
        refused.append(program)
    with_examples = [p for p in models.values() if any(isinstance(s, Examples) for s in p.steps)]
    assert refused == ([] if target.name == "javascript" else with_examples)
    target.assert_agrees(cases)
