from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import beta

from rulekit.language.program import Cost
from rulekit.language.values import Kind
from rulekit.learners.recipe import Recipe
from rulekit.learners.trees import pruning
from rulekit.learners.trees.blocks import to_blocks
from rulekit.learners.trees.building import build_tree
from rulekit.learners.trees.row_counter import RowCounter
from rulekit.learners.trees.tree import LEAF
from rulekit.runtime.scoring import Scorer
from rulekit.table.columns import Column
from tests.support.trees import (
    child_for,
    fit,
    mixed_table,
    own_tree,
    rows_of,
    training_of,
    weights_of,
)


class PlainPruner:
    """C4.5's pruning by recursion over rows."""

    def __init__(self, training):
        self.tree = own_tree(training, Recipe.of("c45", {"prune": False}))
        self.split, self.rows, self.n_raised = self.tree.split.copy(), rows_of(training), 0
        self.labels, self.weights = training.target, weights_of(training)

    def parts(self, node, rows):
        parts = {}
        for row in rows:
            parts.setdefault(child_for(self.tree, self.split[node], self.rows[row]), []).append(row)
        return dict(sorted(parts.items()))

    def as_leaf(self, rows):
        counts = np.bincount(self.labels[rows], self.weights[rows])
        return counts.sum() * beta.ppf(0.75, counts.sum() - counts.max() + 1, counts.max())

    def as_tree(self, node, rows):
        if self.split[node] == LEAF:
            return self.as_leaf(rows)
        return sum(self.as_tree(*part) for part in self.parts(node, rows).items())

    def prune(self, node, rows, raising):
        if self.split[node] == LEAF:
            return self.as_leaf(rows)
        parts = self.parts(node, rows)
        whole = sum(self.prune(*part, raising) for part in parts.items())
        heir = max(parts, key=lambda child: self.weights[parts[child]].sum())
        leaf, raised = self.as_leaf(rows), self.as_tree(heir, rows) if raising else np.inf
        if leaf <= min(whole, raised) + 0.1:
            self.split[node] = LEAF
            return leaf
        if raised <= whole + 0.1:
            self.split[node] = self.split[heir]
            self.n_raised += 1
            return raised
        return whole


@pytest.mark.parametrize(("seed", "weights"), [(0, None), (1, "whole"), (2, "real")])
def test_replacement_and_raising_match_a_plain_recursion(seed, weights):
    training = mixed_table(seed, 600, 2, weights, n_levels=(2, 2, 3, 3))
    plain, rows = PlainPruner(training), np.flatnonzero(weights_of(training)).tolist()
    plain.prune(0, rows, True)
    plain.prune(0, rows, False)
    assert plain.n_raised
    (expected,), _ = to_blocks(replace(plain.tree, split=plain.split))
    assert fit(training).result.tests.objects() == expected.tests.objects()


def test_lower_confidence_prunes_harder():
    training = mixed_table(0, 800)
    sizes = [fit(training, confidence=level).n_rules for level in (0.001, 0.25, 0.5)]
    assert sizes[0] < sizes[1] < sizes[2] < fit(training, prune=False).n_rules


@pytest.mark.parametrize("learner", ["c45", "cart"])
def test_costs_keep_a_split_that_only_they_justify(learner):
    x = np.arange(400) % 2.0
    is_bad = np.arange(400) // 2 < np.where(x, 70, 6)
    training = training_of([Column("x", Kind.NUMBER, x)], is_bad, ("good", "bad"))
    assert fit(training, learner).n_rules == 1
    costly = replace(training, output=replace(training.output, costs=(Cost(1, 0, 5.0),)))
    block = fit(costly, learner).result
    assert block.labels.tolist() == [0, 1]
    assert block.counts.tolist() == [[194, 6], [130, 70]]


@pytest.mark.parametrize("n_classes", [3, 0])
def test_cross_validation_matches_pruning_and_scoring_each_fold(n_classes):
    training = mixed_table(1, 150, n_classes)
    task = {} if n_classes else {"task": "regression"}
    recipe = Recipe.of("cart", {"ccp_alpha": 0, **task})
    strength = pruning.strengths(own_tree(training, recipe))
    folds = RowCounter(training).folds(3, 0)
    assert (sum(held_out.weights for _, held_out in folds) == 1).all()
    parts = {fold: replace(training, weights=fold.weights[0]) for fold, _ in folds}
    alphas, losses = pruning.cross_validate(
        strength, folds, lambda f: build_tree(f, recipe.settings, [0])
    )

    def loss_at(alpha):
        total = 0.0
        for fold, held_out in folds:
            program = fit(parts[fold], "cart", ccp_alpha=alpha, **task)
            found = Scorer(program).score(training.table).predictions
            errors = found != training.target if n_classes else (found - training.target) ** 2
            total += held_out.weights[0] @ errors
        return total

    for index in np.linspace(0, len(alphas) - 2, 5).astype(int):
        typical = np.sqrt(alphas[index] * alphas[index + 1])
        assert losses[index] == pytest.approx(loss_at(typical) - loss_at(1e9))
    best = alphas[np.isclose(losses, losses.min())][-1]
    assert fit(training, "cart", folds=3, **task) == fit(training, "cart", ccp_alpha=best, **task)


def test_winnowing_drops_noise_and_keeps_the_signal(caplog):
    caplog.set_level("INFO", "rulekit")
    random = np.random.default_rng(0)
    values = random.integers(4, size=(20, 1200)).astype(float)
    labels = (values[3] + values[11] > 3) ^ (random.random(1200) < 0.2)
    columns = [Column(f"x{index}", Kind.NUMBER, cells) for index, cells in enumerate(values)]
    training = training_of(columns, labels, ("a", "b"))
    plain, winnowed = fit(training).result, fit(training, winnow=True).result
    assert {"x3", "x11"} <= set(winnowed.subjects)
    assert len(winnowed.subjects) < len(plain.subjects)
    assert any(message.startswith("Winnowing dropped ") for message in caplog.messages)
