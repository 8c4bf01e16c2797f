"""The best rules of all lengths, with near copies folded together, within a budget."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rulekit.mining import search
from rulekit.mining.items import Items
from rulekit.mining.listing import add_p_values, best_first
from rulekit.mining.search import SCORE, TIE, SearchSpace, Stack, Thresholds
from rulekit.progress import progress

MAX_RULES = 5_000_000
NEAR_COPY = 0.8  # the share that two rules have in common, of the rows that either covers

_STEPS_PER_CALL = 200_000_000  # steps between looks at the budget and the keyboard
_BATCH = 20_000  # rules
_TRIAL = 0.1  # the share of the budget for finding the rules of all lengths in one pass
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

    def head(self, n_rules: int) -> "Ranked":
        return Ranked(self.rules[:n_rules], self.figures[:n_rules])

    def within(self, room: int) -> "Ranked":
        """A copy at the start of larger arrays."""
        wider = Ranked(*(np.empty_like(each, shape=(room, each.shape[1])) for each in self))
        wider.rules[: len(self.rules)], wider.figures[: len(self.rules)] = self
        return wider


@dataclass
class RuleRanker:
    items: Items
    query: Query
    share: float = 1  # of the budget
    work: float = 0
    stopped: str | None = None  # why the list may be incomplete

    @property
    def work_left(self) -> float:
        return self.share * self.query.budget - self.work

    def best(self) -> Ranked:
        space = SearchSpace.of(self.items, self.query.required)
        query, top, folds = self.query, self.query.top, self.query.alpha is not None
        # A small pool fills soon, and only a full one prunes. Most rules have one mirror image.
        size = top * (_POOL_GROWTH if self.items.n_outcomes else 2) + 2 if top and folds else top
        by_length = [(length, length) for length in range(1, query.max_tests + 1)]
        found = None
        if not (top or folds):
            # Nothing is pruned by rank, so short rules need come first only if the search stops.
            trial = RuleRanker(self.items, query, _TRIAL)
            found = trial._pool(space, None, [(1, query.max_tests)])
            found = None if trial.stopped else found
        while found is None:
            pool = self._pool(space, size, by_length)
            found = self._folded(pool) if folds else pool
            if size and len(found.rules) != top and len(pool.rules) >= size and not self.stopped:
                found, size = None, size * _POOL_GROWTH
        if not folds and self.items.values is None:
            add_p_values(*found, space.totals, space.logs)
        self._check_left_out(found)
        return found

    def _pool(self, space: SearchSpace, size: int | None, passes: list[tuple[int, int]]) -> Ranked:
        """The best `size` rules. Of rules that tie, the shortest wins, and then the first found."""
        to_beat, n_held, n_sorted, n_before = (-np.inf, -np.inf), 0, 0, 0
        room = min(size or _BATCH, _BATCH) + len(space.totals)
        held = Ranked(np.empty((room, self.query.max_tests + 1), np.int32), np.empty((room, 6)))
        for stack, limits, max_steps in self._turns(space, passes):
            if n_held + room > len(held.rules):
                held = held.head(n_held).within(min(8 * n_held, MAX_RULES) + room)
            rules, figures = (each[n_held : n_held + room] for each in held)
            n_found, work = search.search(
                space, Thresholds(*limits, *to_beat), stack, max_steps, n_before, rules, figures
            )
            self.work, n_held, n_before = self.work + work, n_held + n_found, n_before + n_found
            if size and n_held >= max(size, 1.25 * n_sorted):
                best = self._merged(held.head(n_held), size)
                n_held = n_sorted = len(best.rules)
                held.rules[:n_held], held.figures[:n_held] = best
                if n_held == size:
                    to_beat = tuple(best.figures[-1, [SCORE, TIE]].tolist())
            if n_held > MAX_RULES:
                self.stopped = f"it found over {MAX_RULES:,} rules; raise --min-support"
                break
        return self._merged(held.head(n_held), size)

    def _turns(
        self, space: SearchSpace, passes: list[tuple[int, int]]
    ) -> Iterator[tuple[Stack, tuple[int, int, int, int, float, int, float], int]]:
        """What to give each call of the kernel, in a pass for each range of lengths.

        Short rules go first: they fill the pool cheaply, and matter most if time runs out.
        """
        query = self.query
        # Common items first, as they make the rules of highest leverage.
        candidates = query.conditions[(-space.totals[query.conditions]).argsort(kind="stable")]
        fixed = query.measure, query.support, query.confidence, (1 << len(query.required)) - 1
        for shortest, longest in passes:
            stack, done = Stack.start(space, longest, candidates, query.outcomes), 0.0
            limits = shortest, longest, *fixed, self._critical(longest)
            lengths = f"rules of length {longest}" if shortest == longest else "rules"
            with progress(f"Searching the {lengths}", 1) as advance:
                while not stack.is_done:
                    yield stack, limits, int(min(_STEPS_PER_CALL, max(1, self.work_left)))
                    advance(stack.share_done - done)
                    done = stack.share_done
                    if self._is_spent(0, f"among the {lengths}", not stack.is_done):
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
        if not has_more or self.work_left >= 0:
            return False
        remedy = "raise --budget or --min-support, or lower --max-tests"
        self.stopped = self.stopped or f"its budget ran out {place}; {remedy}"
        return True

    def _merged(self, found: Ranked, size: int | None) -> Ranked:
        """The best first. If folding, of rules that differ only in their cuts the best stays."""
        order = best_first(*found)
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
