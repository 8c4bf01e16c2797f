"""The best rules of all lengths, with near copies folded together, within a budget."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rulekit.mining import search
from rulekit.mining.items import Items
from rulekit.mining.search import CONDITION, SCORE, TIE, SearchSpace, Stack, Thresholds
from rulekit.progress import progress

MAX_RULES = 5_000_000
NEAR_COPY = 0.8  # the share that two rules have in common, of the rows that either covers

_STEPS_PER_CALL = 200_000_000  # steps between looks at the budget and the keyboard
_BATCH = 20_000  # rules
_POOL_GROWTH = 8  # how much larger a pool is tried, when too many of its rules were folded


@dataclass(frozen=True)
class Query:
    conditions: np.ndarray  # the items that a condition may use
    outcomes: np.ndarray
    required: list[np.ndarray]  # each flags some items, of which a rule must have one
    top: int | None
    measure: int
    max_tests: int
    support: int  # in rows
    confidence: float
    alpha: float | None  # None for no test, and no folding
    budget: float  # in steps


class Ranked(NamedTuple):
    rules: np.ndarray  # each one's outcome, then the items of its condition, then -1s
    figures: np.ndarray

    def take(self, chosen: np.ndarray) -> "Ranked":
        return Ranked(self.rules.take(chosen, axis=0), self.figures.take(chosen, axis=0))


@dataclass
class RuleRanker:
    items: Items
    query: Query
    work: float = 0
    stopped: str | None = None  # why the list may be incomplete
    to_beat: tuple[float, float] = (-np.inf, -np.inf)  # the last score and tie of a full pool

    def best(self) -> Ranked:
        space = SearchSpace.of(self.items, self.query.required)
        top, folds = self.query.top, self.query.alpha is not None
        # A small pool fills soon, and only a full one prunes. Most rules have one mirror image.
        size = top * (_POOL_GROWTH if self.items.n_outcomes else 2) + 2 if top and folds else top
        while True:
            pool = self._pool(space, size)
            found = self._folded(pool) if folds else pool
            if not size or len(found.rules) == top or len(pool.rules) < size or self.stopped:
                break
            size *= _POOL_GROWTH
        self._check_left_out(found)
        return found

    def _pool(self, space: SearchSpace, size: int | None) -> Ranked:
        """The best `size` rules. Of rules that tie, the first found wins, so the shortest."""
        self.to_beat = -np.inf, -np.inf
        batches, n_held, n_sorted = [], 0, 0
        for batch in self._batches(space, min(size or _BATCH, _BATCH)):
            batches.append(batch)
            n_held += len(batch.rules)
            if size and n_held >= max(size, 1.25 * n_sorted):
                batches = [self._merged(batches, size)]
                n_held = n_sorted = len(batches[0].rules)
                if n_held == size:
                    self.to_beat = tuple(batches[0].figures[-1, [SCORE, TIE]].tolist())
            if n_held > MAX_RULES:
                self.stopped = f"it found over {MAX_RULES:,} rules; raise --min-support"
                break
        return self._merged(batches, size)

    def _batches(self, space: SearchSpace, batch_size: int) -> Iterator[Ranked]:
        """Short rules first: they fill the pool cheaply, and matter most if time runs out."""
        query, room = self.query, batch_size + len(space.totals)
        # Common items first, as they make the rules of highest leverage.
        candidates = query.conditions[np.argsort(-space.totals[query.conditions], kind="stable")]
        required = (1 << len(query.required)) - 1
        rules, figures = np.full((room, query.max_tests + 1), -1, np.int32), np.empty((room, 6))
        n_before = 0
        for length in range(1, query.max_tests + 1):
            stack, depth, done = Stack.start(space, length, candidates, query.outcomes), 0, 0.0
            fixed = length, query.measure, query.support, query.confidence, required
            critical = self._critical(length)
            with progress(f"Searching the rules of length {length}", 1) as advance:
                while depth >= 0:
                    limits = Thresholds(*fixed, critical, *self.to_beat)
                    max_steps = int(min(_STEPS_PER_CALL, max(1, query.budget - self.work)))
                    depth, n_found, work = search.search(
                        space, limits, stack, depth, max_steps, rules, figures
                    )
                    figures[:n_found, CONDITION] += n_before
                    n_before += n_found
                    yield Ranked(rules[:n_found].copy(), figures[:n_found].copy())
                    advance(stack.share_done - done)
                    done = stack.share_done
                    if self._is_spent(work, f"among the rules of length {length}", depth >= 0):
                        return

    def _critical(self, length: int) -> float:
        """The log of the greatest p-value for a rule of so many tests."""
        query = self.query
        if query.alpha is None:
            return math.inf
        # Bonferroni: count the conditions of each length that have at most one item of a family.
        conditions = np.append(1.0, np.zeros(length))
        for size in np.bincount(self.items.families[query.conditions]).tolist():
            conditions[1:] += size * conditions[:-1]
        n_rules = max(1.0, len(query.outcomes) * float(conditions[length]))
        return math.log(query.alpha / query.max_tests / n_rules)

    def _is_spent(self, work: float, place: str, has_more: bool) -> bool:
        """Count some work, and say whether to stop."""
        self.work += work
        if not has_more or self.work <= self.query.budget:
            return False
        remedy = "raise --budget or --min-support, or lower --max-tests"
        self.stopped = self.stopped or f"its budget ran out {place}; {remedy}"
        return True

    def _merged(self, batches: list[Ranked], size: int | None) -> Ranked:
        """The best first. If folding, of rules that differ only in their cuts the best stays."""
        found = Ranked(*map(np.concatenate, zip(*batches)))
        order = np.lexsort((-found.figures[:, TIE], -found.figures[:, SCORE]))
        if self.query.alpha is not None:
            shapes = self.items.shapes(found.rules[order])
            order = order[np.sort(np.unique(shapes, axis=0, return_index=True)[1])]
        return found.take(order[:size])

    def _folded(self, pool: Ranked) -> Ranked:
        """Keep each rule that is no near copy of a better one that was kept."""
        has_target, top = self.items.n_outcomes > 0, self.query.top
        # Segments are compared by their rows, and other rules by the rows where both sides hold.
        sizes = pool.figures[:, search.ROWS if has_target else search.HITS]
        groups = pool.rules[:, 0] if has_target else np.zeros(len(sizes))
        kept = np.zeros(0, np.intp)
        covers: list[np.ndarray] = []
        for at, rule in enumerate(pool.rules):
            rows = self.items.rows_with(rule[1:] if has_target else rule).view(np.uint64)
            others, size = sizes[kept], sizes[at]
            is_alike = np.minimum(others, size) >= NEAR_COPY * np.maximum(others, size)
            alike = np.flatnonzero(is_alike & (groups[kept] == groups[at]))
            near = np.array([covers[k] for k in alike.tolist()], np.uint64).reshape(-1, len(rows))
            shared = np.bitwise_count(near & rows).sum(axis=1)
            if not (shared >= NEAR_COPY * (others[alike] + size - shared)).any():
                kept = np.append(kept, at)
                covers.append(rows)
            if len(kept) == top:
                break
            # The first few are folded even when the search has used the budget up.
            work = 50_000 + 20 * len(kept) + 500 * len(alike) + 5 * near.size
            if self._is_spent(work, "folding near copies", len(kept) > 200):
                break
        return pool.take(kept)

    def _check_left_out(self, found: Ranked) -> None:
        """Say so if an item that was too rare to be held could have made a rule that ranks.

        It could not if the list is full of rules whose leverage is above that item's support.
        """
        rarest, query = self.items.left_out, self.query
        is_bounded = query.measure == search.LEVERAGE and self.items.values is None
        is_full = is_bounded and len(found.rules) == query.top
        is_exact = is_full and found.figures[-1, SCORE] >= rarest / self.items.n_rows
        if rarest >= query.support and not (is_exact or self.stopped):
            self.stopped = (
                f"it had no room for the items in {rarest:,} rows or fewer; "
                "set --min-support above that"
            )
