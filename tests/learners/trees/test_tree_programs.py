"""A learner's own tree, its forms, its text and its exports give one answer on every row."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rulekit.language.parser import parse
from rulekit.language.printer import to_text
from rulekit.learners.trees.building import fit_counter
from rulekit.learners.trees.counter import GroupCounter
from rulekit.runtime.compiled.scorer import CompiledScorer
from rulekit.runtime.recount import recount
from rulekit.runtime.reference import Interpreter
from tests.support.engines import assert_sql_agrees
from tests.support.exported import assert_python_agrees
from tests.support.programs import edge_rows, table_of
from tests.support.trees import (
    VARIANTS,
    NumpyCounts,
    awkward_tables,
    fit,
    mixed_table,
    own_tree,
    path_of,
    recipe_of,
    rows_of,
)


def assert_program_is_tree(training, variant):
    """Return the nested program, and rows on its cuts."""
    recipe = recipe_of(variant)
    tree, nested = own_tree(training, recipe), recipe.fit(training)
    rows = edge_rows(nested, 40) + rows_of(training)[:20]
    totals = tree.totals[[path_of(tree, row)[-1] for row in rows]]
    answers = tree.schema.answers(totals).tolist()
    for form in ("tree", "paths", "simple"):
        program = replace(recipe, form=form).shape(nested, training)
        assert parse(to_text(program)) == program
        found = list(map(Interpreter(program).run, rows))
        assert [answer.prediction for answer in found] == answers
        scores = CompiledScorer(program).score(table_of(program, rows), False, False)
        assert scores.predictions.tolist() == answers
        if training.output.classes and form != "simple":
            shares = totals / totals.sum(axis=1, keepdims=True)
            np.testing.assert_allclose([answer.probabilities for answer in found], shares)
    np.testing.assert_allclose(recount(nested, training).result.counts, nested.result.counts)
    return nested, rows


@pytest.mark.parametrize("variant", VARIANTS)
@settings(max_examples=15)
@given(data=st.data())
def test_every_back_end_gives_the_answer_of_the_learners_own_tree(variant, data):
    training = data.draw(awkward_tables(recipe_of(variant).is_regression))
    program, rows = assert_program_is_tree(training, variant)
    assert_python_agrees(program, rows)
    assert_sql_agrees(program, rows)
    assert fit_counter(
        GroupCounter(NumpyCounts(training)), recipe_of(variant).settings, 0
    ).n_rules == (program.n_rules)


@pytest.mark.parametrize("variant", VARIANTS)
def test_larger_trees_too(variant):
    training = mixed_table(1, 250, 0 if recipe_of(variant).is_regression else 3)
    program, rows = assert_program_is_tree(training, variant)
    assert program.n_rules > 1
    assert_python_agrees(program, rows)
    assert_sql_agrees(recipe_of(variant, "paths").shape(program, training), rows)


def test_an_else_never_opens_a_block_and_cuts_nest_shallowly():
    block = fit(mixed_table(3, 2000, n_levels=()), "cart", ccp_alpha=0).result
    assert all(rule.tests or rule.outcome is not None for rule in block.rules)
    assert block.n_outcomes > 500
    assert block.depth.max() <= np.log2(block.n_outcomes)


def test_gaps_are_mentioned_only_for_columns_that_had_some():
    training = mixed_table(1, 600)
    tests = fit(training, prune=False).result.tests.objects()
    with_gaps = {column.name for column in training.table.columns if column.gaps().any()}
    assert set() < {test.subject for test in tests if test.or_missing} <= with_gaps


def test_gaps_are_not_mentioned_where_none_can_arrive():
    program = fit(mixed_table(1, 600), "cart", ccp_alpha=0)
    tests = program.result.tests
    rows = rows_of(mixed_table(1, 600))
    assert tests.or_missing[tests.subject == 1].sum() > 5
    for index in np.flatnonzero(tests.or_missing & (tests.subject == 1))[:5]:
        silent = replace(tests, or_missing=tests.or_missing & (np.arange(len(tests)) != index))
        changed = Interpreter(replace(program, result=replace(program.result, tests=silent)))
        gapped, run = [{**row, "n1": None} for row in rows], Interpreter(program).run
        assert any(changed.run(row).outcome != run(row).outcome for row in gapped)


def test_a_declared_default_stands_in_for_gaps_in_training_too():
    training = mixed_table(1)
    defaults = {"n1": 0.4, "c1": "v2"}
    declared = tuple(replace(i, default=defaults.get(i.name, i.default)) for i in training.inputs)
    fit(training)  # the sorting that this leaves behind has gaps, and must not be reused
    program, _ = assert_program_is_tree(replace(training, declared=declared), "c45-unpruned")
    assert not program.result.tests.or_missing.any()
