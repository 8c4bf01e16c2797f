"""A depth-first branch-and-bound search for the rules of one length, in the manner of OPUS.

The kernel keeps its place in a `Stack` and returns whenever it has found a batch of rules or taken
`max_steps`, so its caller can raise the score to beat, show progress or give up.
"""

import math
from typing import NamedTuple, Self

import numpy as np
from numba.extending import intrinsic, overload

from rulekit.kernels import helper, inlined, lean_kernel
from rulekit.learners.shared.bitsets import list_members, lowest_bit, packed
from rulekit.mining.items import Items
from rulekit.mining.significance import bennett, fisher, log_choose, moments, standard_scores

LEVERAGE, LIFT, CONFIDENCE = range(3)
# The figures of a rule that was found. CONDITION numbers its condition, which rules may share.
SCORE, TIE, ROWS, HITS, LOG_P, CONDITION = range(6)

_NEXT, _N_CANDIDATES, _N_KEPT, _N_OUTCOMES, _ROWS, _ITEM, _IS_LISTED, _MET = range(8)  # of a frame
# Work is counted in steps, each about the time to intersect two words.
_CALL_STEPS, _ROW_STEPS, _ITEM_STEPS = 40, 5, 30
_LOG_2 = math.log(2)


class SearchSpace(NamedTuple):
    """The items, as the kernel reads them."""

    sets: np.ndarray
    totals: np.ndarray
    columns: np.ndarray
    families: np.ndarray
    meets: np.ndarray  # a bit for each requirement that the item meets
    starts: np.ndarray  # these two are empty but for baskets
    contents: np.ndarray
    values: np.ndarray  # `standard_scores` of a number that is the target, or empty
    extremes: np.ndarray  # the least and the greatest of each row of `values`
    logs: np.ndarray  # of factorials
    n_rows: int

    @classmethod
    def of(cls, items: Items, required: list[np.ndarray]) -> Self:
        meets = np.zeros(len(items.tests), np.int64)
        for bit, flags in enumerate(required):
            meets[flags] |= 1 << bit
        values = np.zeros((0, 1)) if items.values is None else standard_scores(items.values)
        extremes = np.column_stack([values.min(axis=1), values.max(axis=1)])
        logs = np.r_[0, np.log(np.arange(1, items.n_rows + 1)).cumsum()]
        per_item = items.sets, items.totals, items.columns, items.families, meets
        return cls(*per_item, items.starts, items.contents, values, extremes, logs, items.n_rows)


class Thresholds(NamedTuple):
    length: int
    measure: int
    support: int  # in rows
    confidence: float
    required: int  # a bit for each --include
    critical: float  # the log of the greatest p-value; infinity if there is no test
    min_score: float  # a rule must beat this score,
    min_tie: float  # or equal it and beat this


class Stack(NamedTuple):
    """For each depth, a condition of so many items."""

    frames: np.ndarray
    covers: np.ndarray  # the set of its rows; the last is scratch
    members: np.ndarray  # its rows as a list, where they are few baskets
    candidates: np.ndarray  # the items that may extend it
    outcomes: np.ndarray  # the outcomes that it may still lead to,
    hits: np.ndarray  # and the hits of each; for a mean, the sum of the values on that side of 0
    counts: np.ndarray  # scratch: of each item, among the rows of a condition

    @classmethod
    def start(
        cls, space: SearchSpace, length: int, candidates: np.ndarray, outcomes: np.ndarray
    ) -> Self:
        (n_items, n_words), n_rows = space.sets.shape, space.n_rows
        stack = cls(
            frames=np.zeros((length + 2, _MET + 1), np.int64),
            covers=np.zeros((length + 2, n_words), np.int64),
            members=np.empty((length + 1, len(space.starts)), np.int32),
            candidates=np.zeros((length + 2, n_items), np.int64),
            outcomes=np.zeros((length + 2, n_items), np.int64),
            hits=np.zeros((length + 2, n_items)),
            counts=np.zeros(n_items),
        )
        stack.frames[0, [_N_CANDIDATES, _N_OUTCOMES]] = len(candidates), len(outcomes)
        stack.frames[0, _ROWS] = n_rows
        stack.covers[0] = packed(np.ones(n_rows, np.bool_))
        stack.candidates[0, : len(candidates)] = candidates
        stack.outcomes[0, : len(outcomes)] = outcomes
        stack.hits[0, : len(outcomes)] = n_rows if len(space.values) else space.totals[outcomes]
        return stack

    @property
    def share_done(self) -> float:
        return float(self.frames[0, _NEXT] / max(1, self.frames[0, _N_CANDIDATES]))


def count_bits(word: int) -> int:
    return (int(word) & (2**64 - 1)).bit_count()


@intrinsic
def _popcount(context, word):  # type: ignore[no-untyped-def]
    return word(word), lambda context, builder, signature, given: builder.ctpop(given[0])


@overload(count_bits)
def _count_bits_compiled(word):  # type: ignore[no-untyped-def]
    return lambda word: _popcount(word)


@inlined
def _shared(first: np.ndarray, second: np.ndarray) -> int:
    count = 0
    for w in range(len(first)):
        count += count_bits(first[w] & second[w])
    return count


@helper
def _intersect(first: np.ndarray, second: np.ndarray, into: np.ndarray) -> int:
    count = 0
    for w in range(len(first)):
        word = first[w] & second[w]
        into[w] = word
        count += count_bits(word)
    return count


@helper
def _count_items(
    rows: np.ndarray, starts: np.ndarray, contents: np.ndarray, counts: np.ndarray
) -> None:
    for item in range(len(counts)):
        counts[item] = 0
    for row in rows:
        for at in range(starts[row], starts[row + 1]):
            counts[contents[at]] += 1


@helper
def _select(listed: np.ndarray, rows: np.ndarray, into: np.ndarray) -> int:
    """`_intersect` of a list of rows and a set."""
    count = 0
    for row in listed:
        into[count] = row
        count += rows[row >> 6] >> (row & 63) & 1
    return count


@helper
def _sum_by_sign(rows: np.ndarray, values: np.ndarray, counts: np.ndarray) -> None:
    total = size = 0.0
    for w in range(len(rows)):
        word = rows[w]
        while word:
            value = values[64 * w + lowest_bit(word)]
            total, size = total + value, size + abs(value)
            word &= word - 1
    counts[0], counts[1] = (size + total) / 2, (size - total) / 2


@inlined
def _scores(measure: int, hits: float, rows: float, total: float, n: int) -> tuple[float, float]:
    """What rules are ranked by, and what breaks a tie. Equal fractions give equal floats."""
    leverage = (hits * n - rows * total) / (n * n)
    if measure == LEVERAGE:
        return leverage, hits / rows
    return (hits * n / (rows * total) if measure == LIFT else hits / rows), leverage


@inlined
def _is_above(scores: tuple[float, float], limits: Thresholds) -> bool:
    score, tie = scores
    return score > limits.min_score or (score == limits.min_score and tie > limits.min_tie)


@inlined
def _may_rank(limits: Thresholds, hits: float, total: float, n: int, is_mean: bool) -> bool:
    """The optimistic bound: whether a rule could rank if it covered these hits and no misses."""
    if is_mean:
        is_enough = limits.measure != LEVERAGE or hits / n * (1 + 1e-9) >= limits.min_score
        return hits > 0 and is_enough
    if hits < limits.support:
        return False
    return _is_above(_scores(limits.measure, hits, hits, total, n), limits)


@helper
def _against_generalisations(
    space: SearchSpace, stack: Stack, limits: Thresholds, outcome: int, rows: int, hits: float
) -> tuple[float, int]:
    """The worst log p-value against each part of the condition, and the work that it took."""
    length, is_mean, logs = limits.length, len(space.values) > 0, space.logs
    cover, part, n_words = stack.covers[length], stack.covers[0], stack.covers.shape[1]
    ranks, sign, worst, work = 0.0, 1.0 - 2 * outcome, -np.inf, 0
    if is_mean:
        ranks, work = moments(cover, space.values[1])[0], _ROW_STEPS * rows
    for subset in range((1 << length) - 1 if limits.critical < np.inf else 1):
        part, all_rows = stack.covers[0], space.n_rows
        for place in range(length):
            if subset >> place & 1:
                item_rows = space.sets[stack.frames[place + 1, _ITEM]]
                all_rows, part = _intersect(part, item_rows, stack.covers[-1]), stack.covers[-1]
                work += 2 * n_words
        if is_mean:
            # Ranks find what an outlier would hide. Taking the better of two doubles the p-value.
            log_p = 0.0
            for row in range(2):
                population = 0.0, float(all_rows), space.extremes[row, 0], space.extremes[row, 1]
                if subset:
                    population = moments(part, space.values[row])
                    work += _ROW_STEPS * all_rows
                if row == 0 and hits * all_rows <= sign * population[0] * rows:
                    break
                total = ranks if row else sign * hits
                log_p = min(log_p, bennett(logs, total, rows, population, all_rows, sign) + _LOG_2)
        else:
            all_hits = _shared(part, space.sets[outcome]) if subset else int(space.totals[outcome])
            log_p = fisher(logs, int(hits), rows, all_hits, all_rows, limits.critical)
        worst = max(worst, log_p)
        if worst > limits.critical:
            break
    return worst, work


@lean_kernel
def search(
    space: SearchSpace,
    limits: Thresholds,
    stack: Stack,
    depth: int,
    max_steps: int,
    rules: np.ndarray,
    figures: np.ndarray,
) -> tuple[int, int, int]:
    """Go on from `depth`. Return the new depth, -1 at the end; the rules found; and the work.

    A rule is written as its outcome, then its condition.
    """
    frames, counts = stack.frames, stack.counts
    candidates, outcomes = stack.candidates, stack.outcomes
    n, logs, n_words, critical = space.n_rows, space.logs, space.sets.shape[1], limits.critical
    is_mean, is_tested = len(space.values) > 0, critical < np.inf
    fewest = float(limits.support)  # rows of a condition, and hits of a rule
    if limits.measure == LEVERAGE and not is_mean:
        fewest = max(fewest, limits.min_score * n)
    n_found, work, fewest_hits = 0, 0, 0.0 if is_mean else fewest
    while depth >= 0 and work < max_steps and n_found + len(counts) <= len(rules):
        parent, child = frames[depth], frames[depth + 1]
        if parent[_NEXT] == parent[_N_CANDIDATES]:
            depth -= 1
            continue
        item = candidates[depth, parent[_NEXT]]
        parent[_NEXT] += 1
        if space.totals[item] < fewest:
            continue
        cover, is_last = stack.covers[depth + 1], depth + 1 == limits.length
        listed = stack.members[depth + 1]
        is_few = parent[_IS_LISTED] > 0 and parent[_ROWS] < n_words
        if is_few:
            rows = _select(stack.members[depth, : parent[_ROWS]], space.sets[item], listed)
        else:
            rows = _intersect(stack.covers[depth], space.sets[item], cover)
        work += _CALL_STEPS + (_ROW_STEPS * parent[_ROWS] if is_few else 2 * n_words)
        if rows < fewest or (is_tested and rows == parent[_ROWS]):
            continue
        child[_ITEM], child[_MET] = item, parent[_MET] | space.meets[item]
        # Few and small baskets are quicker to read than the sets of many items.
        reading = _ITEM_STEPS * (rows * len(space.contents) // n + rows) + len(counts) // 4
        n_asked = parent[_N_OUTCOMES] + (0 if is_last else parent[_N_KEPT])
        is_counted = is_few or (len(space.starts) > 0 and reading + n_words < n_asked * n_words)
        work += _ROW_STEPS * parent[_N_OUTCOMES]
        if is_counted:
            if not is_few:
                list_members(cover, listed)
            _count_items(listed[:rows], space.starts, space.contents, counts)
            work += reading
        elif is_mean:
            _sum_by_sign(cover, space.values[0], counts)
            work += _ROW_STEPS * rows

        n_viable, first = 0, n_found
        for at in range(parent[_N_OUTCOMES]):
            outcome, before = outcomes[depth, at], stack.hits[depth, at]
            total, most = space.totals[outcome], before if is_mean else min(before, rows)
            if is_counted or is_mean:
                most = counts[outcome]
            if most < fewest_hits or space.columns[outcome] == space.columns[item]:
                continue
            if not _may_rank(limits, most, total, n, is_mean):
                continue
            hits = most
            if not (is_counted or is_mean):
                hits = float(_shared(cover, space.sets[outcome]))
                work += _CALL_STEPS + n_words
            if not is_last:
                if is_tested and not is_mean:
                    # A longer rule must beat this one, and also itself without this item. At
                    # best it keeps all the hits and sheds every miss that it can.
                    kept = int(hits)
                    shed = min(rows - kept, parent[_ROWS] - int(before) - (rows - kept))
                    if -log_choose(logs, kept + shed, kept) > critical + 1e-6:
                        continue
                if _may_rank(limits, hits, total, n, is_mean):
                    outcomes[depth + 1, n_viable], stack.hits[depth + 1, n_viable] = outcome, hits
                    n_viable += 1
                continue
            if is_mean:
                hits -= counts[1 - outcome]
                if hits <= 0:
                    continue
            elif hits < limits.support or hits / rows < limits.confidence:
                continue
            scores = _scores(limits.measure, hits, float(rows), total, n)
            is_complete = child[_MET] | space.meets[outcome] == limits.required
            if not (is_complete and _is_above(scores, limits)):
                continue
            log_p = -np.inf
            if not is_mean:
                # With a test, try the parent, whose counts are at hand, before the others.
                all_hits, all_rows = (before, parent[_ROWS]) if is_tested else (total, n)
                log_p = fisher(logs, int(hits), rows, int(all_hits), all_rows, critical)
                work += _CALL_STEPS
            if log_p <= critical and (is_tested or is_mean):
                log_p, spent = _against_generalisations(space, stack, limits, outcome, rows, hits)
                work += spent
            if log_p <= critical:
                rules[n_found, 0] = outcome
                for place in range(1, limits.length + 1):
                    rules[n_found, place] = frames[place, _ITEM]
                line = figures[n_found]
                line[SCORE], line[TIE] = scores
                line[ROWS], line[HITS], line[LOG_P], line[CONDITION] = rows, hits, log_p, first
                n_found += 1

        if n_viable:
            # Only an item that led somewhere from here is tried beneath its later siblings.
            n_candidates = 0
            for at in range(parent[_N_KEPT]):
                other = candidates[depth, at]
                is_rare = is_counted and counts[other] < fewest
                if space.families[other] != space.families[item] and not is_rare:
                    candidates[depth + 1, n_candidates] = other
                    n_candidates += 1
            work += parent[_N_KEPT]
            candidates[depth, parent[_N_KEPT]] = item
            parent[_N_KEPT] += 1
            child[_NEXT], child[_N_KEPT], child[_IS_LISTED] = 0, 0, is_counted
            child[_N_CANDIDATES], child[_N_OUTCOMES], child[_ROWS] = n_candidates, n_viable, rows
            if depth + 1 + n_candidates >= limits.length:
                depth += 1
    return depth, n_found, work
