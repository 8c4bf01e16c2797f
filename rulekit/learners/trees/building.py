"""Grow and prune as each tree learner's settings say: one tree, or many side by side."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from rulekit.language.block import Block
from rulekit.language.program import Program
from rulekit.learners.trees import learners, pruning, tracing
from rulekit.learners.trees.blocks import to_blocks
from rulekit.learners.trees.counter import Counter
from rulekit.learners.trees.growing import ColumnSearch, Draw, Growth, check_counts, grow
from rulekit.learners.trees.intervals import quantile_scorer, score_rule_sets
from rulekit.learners.trees.learners import C45Settings, CartSettings, TreeSettings
from rulekit.learners.trees.row_counter import RowCounter
from rulekit.learners.trees.sorting import PARALLEL_CELLS, sorting_of
from rulekit.learners.trees.split_search import score_cuts, score_subsets, score_values, scoring_for
from rulekit.learners.trees.splits import TIE
from rulekit.learners.trees.tree import Tree
from rulekit.learners.trees.value_merging import score_merged
from rulekit.progress import log, progress
from rulekit.table.training import Training
from rulekit.threads import in_parallel, thread_count
from rulekit.wording import listed, quoted

# Small trees grow side by side, up to this many rows and cells in all, to share the work in Python.
_BATCH_ROWS, _BATCH_CELLS = 1_200_000, 18_000_000
_BATCH_COUNTS = 14_000_000  # and up to this many rows times classes
# In C4.5, each side of a cut holds at least this share of the node's weight per class.
_LEAST_SHARE = 0.1


def fit_counter(counter: Counter, settings: TreeSettings, seed: int) -> Program:
    (block,), _ = to_blocks(build_tree(counter, settings, [seed]))
    return Program(counter.schema.declared, counter.schema.output, block)


def build_tree(
    counter: Counter, settings: TreeSettings, seeds: Sequence[int], draw: Draw | None = None
) -> Tree:
    is_traced = settings.trace and len(seeds) == 1 and log.isEnabledFor(logging.INFO)
    columns = np.arange(len(counter.schema.inputs), dtype=np.int32)
    search = ColumnSearch(seeds, columns, draw, [] if is_traced else None)
    if isinstance(settings, learners.StumpSettings):
        settings = CartSettings(criterion=settings.criterion, max_depth=1, ccp_alpha=0.0)
    if isinstance(settings, CartSettings):
        return _cart(settings, search, counter)
    if isinstance(settings, C45Settings):
        return _c45(settings, search, counter)
    return grown(settings, search, counter)


def grown(settings: TreeSettings, search: ColumnSearch, counter: Counter) -> Tree:
    """The tree before any pruning."""
    roots, measure = counter.start(), "gain ratio"
    match settings:
        case learners.ID3Settings():
            score = partial(score_values, scoring_for(counter, roots, "entropy", 0))
            binned = quantile_scorer(counter, settings.intervals, score)
            growth = Growth(binned, score, settings.max_depth)
        case C45Settings(min_samples_leaf=least):
            how = scoring_for(counter, roots, "entropy", least)._replace(least_share=_LEAST_SHARE)
            how = how._replace(gaps_apart=True, cut_penalty=settings.cut_penalty)
            cuts = partial(score_cuts, how)
            score = partial(score_merged if settings.subsets else score_values, how)
            growth = Growth(cuts, score, settings.max_depth, 2 * least, by_gain_ratio=True)
        case CartSettings(min_samples_leaf=least, min_samples_split=parent):
            # The lowest settings mean no limit, so that rows may weigh less than 1.
            least = least if least > 1 else 0
            parent = max(parent if parent > 2 else 0, 2 * least, 2 * counter.is_whole)
            how, measure = scoring_for(counter, roots, settings.criterion, least), "gain"
            scorers = partial(score_cuts, how), partial(score_subsets, how)
            growth = Growth(*scorers, settings.max_depth, parent, settings.max_leaf_nodes)
        case learners.ChaidSettings(min_samples_leaf=least):
            measure, parent = "chi-square", max(settings.min_samples_split, 2 * least)
            how = scoring_for(counter, roots, measure, least)
            how = how._replace(alpha=float(settings.alpha_merge), bonferroni=settings.bonferroni)
            in_order = partial(score_merged, how._replace(in_order=True))
            binned = quantile_scorer(counter, settings.intervals, in_order)
            score, least_gain = partial(score_merged, how), -math.log(settings.alpha_split)
            growth = Growth(binned, score, settings.max_depth, parent, least_gain=least_gain)
        case learners.OneRSettings():
            score = partial(score_rule_sets, counter.schema, float(settings.min_interval))
            growth, measure = Growth(score, score, max_depth=1), "errors"
    tree = grow(counter, roots, growth, search)
    if search.noted is not None and measure == "errors":
        tracing.show_rule_sets(tree, search.noted, counter)
    elif search.noted is not None:
        tracing.show_growth(tree, search.noted, measure)
    return tree


def _c45(settings: C45Settings, search: ColumnSearch, counter: Counter) -> Tree:
    def trial(rows: Counter, columns: np.ndarray) -> Tree:
        plain = replace(settings, winnow=False, prune=True)
        return _c45(plain, replace(search, columns=columns, noted=None), rows)

    if settings.winnow:
        kept = pruning.winnow(counter, search.columns, search.seeds[0], trial)
        dropped = [counter.schema.inputs[c].name for c in np.setdiff1d(search.columns, kept)]
        log.info("Winnowing dropped %s.", listed(map(quoted, dropped)) if dropped else "no input")
        search = replace(search, columns=kept)
    tree = grown(settings, search, counter)
    if not settings.prune:
        return tree
    bound = pruning.normal_bound if settings.bound == "normal" else pruning.binomial_bound
    estimate = pruning.error_estimator(tree, bound, settings.confidence)
    rows = counter if settings.raising else None
    return pruning.prune_by_error(tree, estimate, rows, search.noted is not None)


def _cart(settings: CartSettings, search: ColumnSearch, counter: Counter) -> Tree:
    tree, alpha = grown(settings, search, counter), settings.ccp_alpha
    if alpha == 0 or not len(tree.splits.node):
        return tree
    strength = pruning.strengths(tree)
    if alpha is None:
        folds = counter.folds(settings.folds, search.seeds[0])
        quietly = partial(grown, settings, replace(search, noted=None))
        alphas, losses = pruning.cross_validate(strength, folds, quietly)
        alpha = float(alphas[losses <= losses.min() + 1e-9 * np.abs(losses).max()][-1])
        if search.noted is not None:
            tracing.show_alphas(strength, alphas, losses, alpha)
    is_kept = strength > alpha * (1 + TIE)
    if search.noted is not None:
        tracing.show_strengths(tree, strength, is_kept, alpha)
    return tree.with_leaves(~is_kept)


class Grown(NamedTuple):
    block: Block
    leaf: np.ndarray | None  # the outcome of every training row, whatever its weight


def grow_trees(
    training: Training,
    settings: TreeSettings,
    seeds: Sequence[int],
    weights_of: Callable[[int], np.ndarray],
    max_features: int | None = None,
    leaves: bool = False,
) -> list[Grown]:
    """One tree for each seed, with the row weights that `weights_of` gives for its index.

    Those replace the training's own weights. Each node tries `max_features` random columns.
    """
    # This sorts on every thread, before each batch takes one.
    n_rows, n_columns = training.table.n_rows, max(len(sorting_of(training).columns), 1)
    n_drawn = max_features or n_columns
    draw = partial(RowCounter.draw, n_drawn=n_drawn) if n_drawn < n_columns else None

    def grow_batch(batch: np.ndarray) -> list[Grown]:
        weights = np.array([weights_of(index) for index in batch.tolist()])
        counter = RowCounter(training, weights, n_drawn / n_columns)
        tree = build_tree(counter, settings, [seeds[index] for index in batch], draw)
        blocks, ends = to_blocks(tree)
        check_counts(max(block.n_outcomes for block in blocks) * len(seeds), tree.schema)
        advance(len(batch))
        if not leaves:
            return [Grown(block, None) for block in blocks]
        outcome = np.empty(len(tree.split), np.int32)
        outcome[ends] = np.concatenate([np.arange(block.n_outcomes) for block in blocks])
        return list(map(Grown, blocks, outcome[counter.leaves(tree)]))

    size = min(_BATCH_ROWS // n_rows, _BATCH_CELLS // (n_rows * n_columns))
    size = max(min(size, _BATCH_COUNTS // (n_rows * (training.output.n_classes or 1))), 1)
    match settings:  # to cut at quantiles or to deal folds takes a counter with one root
        case learners.ID3Settings() | learners.ChaidSettings():
            size = 1
        case C45Settings(winnow=True) | CartSettings(ccp_alpha=None):
            size = 1
    threads = thread_count() if len(seeds) * n_rows * n_drawn > PARALLEL_CELLS else 1
    n_batches = min(threads * math.ceil(len(seeds) / size / threads), len(seeds))
    batches = np.array_split(np.arange(len(seeds)), n_batches)
    with progress("Growing the trees", len(seeds)) as advance:
        return [tree for batch in in_parallel(grow_batch, batches) for tree in batch]
