"""Mine weighted rows: test on rows of equal weight, and take the figures from all the rows."""

import math
from dataclasses import replace

import numpy as np

from rulekit.learners.shared.bitsets import members, packed
from rulekit.mining.items import Items
from rulekit.mining.ranking import Query, Ranked, RuleRanker
from rulekit.mining.search import CONFIDENCE, HITS, LEVERAGE, ROWS
from rulekit.progress import log


def thinned_ranker(items: Items, query: Query, support: float) -> RuleRanker:
    """A search of rows that are kept by chance, in proportion to their weights.

    A lone outcome's rows and the others are thinned apart. That keeps every rare event, and changes
    neither the order of the rules, by any measure, nor what is independent of the outcome.
    """
    assert items.weights is not None
    weights, is_hit = items.weights, np.zeros(items.n_rows, np.bool_)
    if items.n_outcomes == 1:
        is_hit[members(items.sets[0])] = True
    most = np.where(is_hit, weights[is_hit].max(initial=0), weights[~is_hit].max(initial=0))
    # Not the stream of a small seed: a table made from that would be thinned by its values.
    is_kept = np.random.default_rng(0).spawn(1)[0].random(items.n_rows) * most < weights
    n_rows = int(is_kept.sum())
    if n_rows < np.count_nonzero(weights):
        log.info(f"testing on {n_rows:,} rows drawn by weight; the figures come from all rows")
    flags = (np.unpackbits(rows.view(np.uint8), bitorder="little") for rows in items.sets)
    sets = np.array([packed(each[: items.n_rows][is_kept].view(np.bool_)) for each in flags])
    values = None if items.values is None else items.values[is_kept]
    # What a kept row stands for, if it is a hit and if it is not.
    hit, miss = most[is_hit.argmax()], most[is_hit.argmin()]
    confidence = query.confidence * miss / (query.confidence * miss + (1 - query.confidence) * hit)
    fewest = max(1, math.floor(support * weights.sum() / hit))
    thin = replace(items, sets=sets, n_rows=n_rows, values=values, weights=None, copies=None)
    return RuleRanker(thin, replace(query, support=fewest, confidence=confidence))


def by_weight(items: Items, found: Ranked, query: Query, support: float) -> Ranked:
    """The rules that meet the query by the weights of all the rows, and in that order."""
    assert items.weights is not None
    weights, figures, whole = items.weights, found.figures.copy(), items.weights.sum()
    mean, spread = items.moments
    for rule, line in zip(found.rules, figures):
        rows = items.members(rule[1:])
        line[ROWS] = weights[rows].sum()
        if items.values is None:
            line[HITS] = weights[items.members(rule)].sum()
        else:
            line[HITS] = weights[rows] @ (items.values[rows] - mean) / spread * (1 - 2 * rule[0])
    rows, hits = figures[:, ROWS], figures[:, HITS]
    usual = items.shares[found.rules[:, 0]]  # 0 for a mean
    scores = hits - rows * usual if query.measure == LEVERAGE else hits / rows
    scores = scores if query.measure in (LEVERAGE, CONFIDENCE) else scores / usual
    is_kept = (hits if items.values is None else rows) >= support * whole * (1 - 1e-12)
    is_kept &= hits >= query.confidence * rows * (1 - 1e-12)
    order = np.argsort(-scores, kind="stable")
    return Ranked(found.rules, figures).take(order[is_kept[order]])
