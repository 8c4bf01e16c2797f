"""However the rows are counted, the tree is the same."""

from dataclasses import replace

import numpy as np
import pytest

from rulekit.language.printer import to_text
from rulekit.language.values import Kind
from rulekit.learners.recipe import Recipe
from rulekit.learners.trees import sorting
from rulekit.learners.trees.building import fit_counter, grow_trees
from rulekit.learners.trees.counter import GroupCounter
from rulekit.learners.trees.row_counter import RowCounter
from rulekit.runtime.recount import recount
from rulekit.runtime.scoring import Scorer
from rulekit.table.columns import Column
from tests.support.trees import VARIANTS, NumpyCounts, fit, mixed_table, recipe_of, training_of


def table_for(variant, seed, n_rows, weights=None):
    n_classes = 0 if recipe_of(variant).is_regression else 3
    return mixed_table(seed, n_rows, n_classes, weights, n_levels=(2, 5, 11, 70))


def assert_same_tree(block, other):
    assert block.tests.objects() == other.tests.objects()
    np.testing.assert_allclose(block.values, other.values)
    np.testing.assert_allclose(block.counts, other.counts)


def bootstrap(n_rows):
    return lambda index: np.random.default_rng(index).poisson(1, n_rows) * 1.0


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(("seed", "weights"), [(1, None), (2, "real")])
def test_grouped_counts_give_the_tree_of_the_rows(variant, seed, weights):
    training, recipe = table_for(variant, seed, 400, weights), recipe_of(variant)
    program = fit_counter(GroupCounter(NumpyCounts(training)), recipe.settings, 0)
    assert_same_tree(program.result, recipe.fit(training).result)


def test_no_cut_divides_a_bin_so_the_counts_stay_true():
    training = mixed_table(0, 800)
    program = fit_counter(GroupCounter(NumpyCounts(training, 16)), recipe_of("c45").settings, 0)
    assert "n0" in program.result.subjects
    assert recount(program, training) == program


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_weight_is_a_number_of_copies_in_any_order(variant):
    training, recipe = table_for(variant, 3, 300, "whole"), recipe_of(variant)
    training = replace(training, declared=training.inputs)
    rows = np.random.default_rng(0).permutation(np.arange(300).repeat(training.weights.astype(int)))
    copies = replace(training.take(rows), weights=None)
    assert_same_tree(recipe.fit(copies).result, recipe.fit(training).result)


@pytest.mark.parametrize("variant", ["c45", "c45-subsets", "cart", "cart-regression", "chaid"])
def test_the_file_is_the_same_on_any_number_of_threads(variant, monkeypatch):
    texts = set()
    for module in ("sorting", "row_counter"):
        monkeypatch.setattr(f"rulekit.learners.trees.{module}.PARALLEL_CELLS", 60_000)
    for threads in ("1", "5"):
        monkeypatch.setenv("RULEKIT_THREADS", threads)
        texts.add(to_text(recipe_of(variant).fit(table_for(variant, 1, 20_000, "real"))))
    assert len(texts) == 1


def test_codes_tell_apart_numbers_that_differ_in_their_last_bit():
    random = np.random.default_rng(0)
    close = 1 + random.integers(50, size=300) * np.finfo(float).eps
    values = random.permutation([*close, *-close, 0.0, -0.0, np.inf, -np.inf, 5e-324, np.nan])
    training = training_of([Column("x", Kind.NUMBER, values)], np.zeros(len(values)), ("a",))
    expected = np.where(np.isnan(values), 0, np.unique(values, return_inverse=True)[1] + 1)
    assert sorting.sorting_of(training).codes[0].tolist() == expected.tolist()


def test_folds_share_one_sorting(monkeypatch):
    training, sorts, sort = mixed_table(1), [], sorting._sort
    parts = [np.flatnonzero(np.arange(300) % 3 != fold) for fold in range(3)]
    expected = [fit(training.take(rows)) for rows in parts]
    monkeypatch.setattr(sorting, "_sort", lambda table: sorts.append(table) or sort(table))
    assert [fit(sorting.take_sorted(training, rows)) for rows in parts] == expected
    assert sorts == [training]


@pytest.mark.parametrize("variant", VARIANTS)
def test_trees_grown_side_by_side_are_those_grown_alone(variant):
    training, recipe = table_for(variant, 2, 200), recipe_of(variant)
    grown = grow_trees(training, recipe.settings, [0] * 6, bootstrap(200), leaves=True)
    for index in (0, 1, 5):
        alone = recipe.fit(replace(training, weights=bootstrap(200)(index)))
        assert_same_tree(grown[index].block, alone.result)
        outcomes = Scorer(alone).score(training.table, rule=True).outcomes
        assert grown[index].leaf.tolist() == outcomes.tolist()


def test_random_columns_depend_on_the_seed_alone_and_still_fit_every_row():
    training = mixed_table(0, 400, n_levels=(2,) * 12)  # so wide that nodes sort for themselves
    settings = Recipe.of("cart", {"ccp_alpha": 0}).settings

    def grown(seeds):
        return grow_trees(
            training, settings, seeds, lambda _: np.ones(400), max_features=1, leaves=True
        )

    trees = grown(range(8))
    assert len({tree.block.rules for tree in trees}) == 8
    assert grown([5])[0].block == trees[5].block
    assert all((tree.block.labels[tree.leaf] == training.target).all() for tree in trees)


def test_columns_are_drawn_evenly_and_without_repeats():
    counter = RowCounter(mixed_table(0, n_levels=(2,) * 7))
    counter.start()
    seeds, pool = np.arange(20_000, dtype=np.uint64), np.arange(10, dtype=np.int32)
    drawn = counter.draw(np.zeros(20_000, np.int32), seeds, pool, 3)
    assert (np.diff(np.sort(drawn, axis=1), axis=1) > 0).all()
    for place in drawn.T:
        assert np.bincount(place) == pytest.approx([2000] * 10, rel=0.1)
