"""A depth-first branch-and-bound search for rules, in the manner of OPUS.

The kernel keeps its place in a `Stack` and returns whenever it has found a batch of rules or taken
`max_steps`, so its caller can raise the score to beat, show progress or give up.
"""

import math
from typing import NamedTuple, Self

import numpy as np
from numba.extending import intrinsic, overload

from rulekit.kernels import helper, inlined, lean_kernel
from rulekit.learners.shared.bitsets import list_members, lowest_bit
from rulekit.mining.items import Items
from rulekit.mining.significance import bennett, fisher, log_choose, moments, standard_scores

LEVERAGE, LIFT, CONFIDENCE = range(3)
# The figures of a rule that was found. CONDITION numbers its condition, which rules may share.
SCORE, TIE, ROWS, HITS, LOG_P, CONDITION = range(6)

# A frame's fields. Its rows are numbered as at the depth _LEVEL, whose sets have _WORDS words each
# and fill the projections up to _TOP. The last frame holds the depth at which to go on.
_NEXT, _N_CANDIDATES, _N_KEPT, _N_OUTCOMES, _ROWS, _ITEM, _MET, _LEVEL, _WORDS, _TOP = range(10)
# Work is counted in steps, each about the time to intersect two words.
_CALL_STEPS, _SET_STEPS, _ROW_STEPS, _BASKET_STEPS, _ITEM_STEPS = 40, 12, 5, 30, 3
_CACHED = 1_000_000  # cells of baskets; more are slower to read
_LOG_2 = math.log(2)


class SearchSpace(NamedTuple):
    """The items, as the kernel reads them."""

    sets: np.ndarray
    words: np.ndarray  # the same, end to end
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
        values = extremes = np.zeros((0, 2))
        if items.values is not None:
            values = standard_scores(items.values)
            extremes = np.column_stack([values.min(axis=1), values.max(axis=1)])
        logs = np.zeros(items.n_rows + 1)
        np.log(np.arange(1.0, len(logs))).cumsum(out=logs[1:])
        per_item = (
            items.sets,
            items.sets.ravel(),
            items.totals,
            items.columns,
            items.families,
            meets,
        )
        return cls(*per_item, items.starts, items.contents, values, extremes, logs, items.n_rows)


class Thresholds(NamedTuple):
    shortest: int  # in tests
    longest: int
    measure: int
    support: int  # in rows
    confidence: float
    required: int  # a bit for each --include
    critical: float  # the log of the greatest p-value; infinity if there is no test
    min_score: float  # a rule must beat this score,
    min_tie: float  # or equal it and beat this


class Stack(NamedTuple):
    """For each depth, a condition of so many items.

    Beneath a condition that few baskets meet, the items' sets are projected: made anew, and much
    shorter, of those baskets alone.
    """

    frames: np.ndarray
    covers: np.ndarray  # the set of its rows; the last is scratch
    members: np.ndarray  # its baskets as a list, where they were read
    places: np.ndarray  # where each item's set starts, if they were projected here
    projections: np.ndarray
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
            np.zeros((length + 2, _TOP + 1), np.int64),
            np.empty((length + 2, n_words), np.int64),
            np.empty((length + 1, len(space.starts)), np.uint32),
            np.empty((length + 1, n_items), np.int64),
            np.empty(min(space.sets.size, len(space.contents) * 8), np.int64),
            np.empty((length + 1, n_items), np.uint32),
            np.empty((length + 1, n_items), np.uint32),
            np.empty((length + 1, n_items)),
            np.zeros(n_items),
        )
        stack.frames[0] = 0, len(candidates), 0, len(outcomes), n_rows, 0, 0, 0, n_words, 0
        stack.covers[0] = -1  # no item's set has a bit past the last row
        stack.places[0] = np.arange(0, space.sets.size, n_words)
        stack.candidates[0, : len(candidates)] = candidates
        stack.outcomes[0, : len(outcomes)] = outcomes
        stack.hits[0, : len(outcomes)] = n_rows if len(space.values) else space.totals[outcomes]
        return stack

    @property
    def is_done(self) -> bool:
        return bool(self.frames[-1, _LEVEL] < 0)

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
def _shared(rows: np.ndarray, sets: np.ndarray, start: int) -> int:
    """How many rows a set shares with the one that begins at `start`."""
    count = 0
    for w in range(len(rows)):
        count += count_bits(rows[w] & sets[np.uint64(start + w)])
    return count


@inlined
def _intersect(into: np.ndarray, rows: np.ndarray, sets: np.ndarray, start: int) -> int:
    count = 0
    for w in range(len(into)):
        into[w] = word = rows[w] & sets[np.uint64(start + w)]
        count += count_bits(word)
    return count


@helper
def _list_baskets(rows: np.ndarray, level: int, members: np.ndarray, into: np.ndarray) -> None:
    list_members(rows, into)
    for at in range(len(into) if level else 0):
        into[at] = members[level, into[at]]


@helper
def _count_items(
    rows: np.ndarray, starts: np.ndarray, contents: np.ndarray, counts: np.ndarray
) -> None:
    for row in rows:
        for at in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            counts[contents[at]] += 1


@helper
def _project(space: SearchSpace, stack: Stack, depth: int) -> None:
    """Make the sets of a condition's outcomes and candidates, of its baskets alone."""
    frame, places, sets = stack.frames[depth], stack.places[depth], stack.projections
    rows, n_words, start = frame[_ROWS], (frame[_ROWS] + 63) // 64, frame[_TOP]
    for item in range(len(places)):
        places[item] = start  # the first set takes the items that are not wanted
    top = start + n_words
    outcomes = stack.outcomes[depth, : frame[_N_OUTCOMES]]
    for wanted in (outcomes, stack.candidates[depth, : frame[_N_CANDIDATES]]):
        for item in wanted:
            if places[item] == start:
                places[item], top = top, top + n_words
    for w in range(start, top):
        sets[w] = 0
    for at in range(rows):
        row, bit = stack.members[depth, at], 1 << (at & 63)
        for cell in range(np.uint64(space.starts[row]), np.uint64(space.starts[row + 1])):
            sets[np.uint64(places[space.contents[cell]] + (at >> 6))] |= bit
    for w in range(n_words):
        stack.covers[depth, w] = -1
    frame[_LEVEL], frame[_WORDS], frame[_TOP] = depth, n_words, top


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
    space: SearchSpace, stack: Stack, critical: float, length: int, outcome: int, hits: float
) -> tuple[float, int]:
    """The worst log p-value against each part of the condition, and the work that it took."""
    rows, is_mean, logs = stack.frames[length, _ROWS], len(space.values) > 0, space.logs
    cover, part, n_words = stack.covers[length], stack.covers[0], stack.covers.shape[1]
    ranks, sign, worst, work = 0.0, 1.0 - 2 * outcome, -np.inf, 0
    if is_mean:
        ranks, work = moments(cover, space.values[1])[0], _ROW_STEPS * rows
    for subset in range((1 << length) - 1 if critical < np.inf else 1):
        part, all_rows = stack.covers[0], space.n_rows
        for place in range(length):
            if subset >> place & 1:
                item_rows = space.sets[stack.frames[place + 1, _ITEM]]
                all_rows, part = _intersect(stack.covers[-1], part, item_rows, 0), stack.covers[-1]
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
            all_hits = (
                _shared(part, space.sets[outcome], 0) if subset else int(space.totals[outcome])
            )
            log_p = fisher(logs, int(hits), rows, all_hits, all_rows, critical)
        worst = max(worst, log_p)
        if worst > critical:
            break
    return worst, work


@lean_kernel
def search(
    space: SearchSpace,
    limits: Thresholds,
    stack: Stack,
    max_steps: int,
    n_before: int,
    rules: np.ndarray,
    figures: np.ndarray,
) -> tuple[int, int]:
    """Go on, after `n_before` rules. Return the number of rules found, and the work.

    A rule is written as its outcome, then its condition. Untested, only a mean gets a p-value.
    """
    frames, counts, depth = stack.frames, stack.counts, stack.frames[-1, _LEVEL]
    n, logs, critical = space.n_rows, space.logs, limits.critical
    is_mean, is_tested = len(space.values) > 0, critical < np.inf
    is_ranked = limits.min_score > -np.inf
    fewest = float(limits.support)  # rows of a condition, and hits of a rule
    if limits.measure == LEVERAGE and not is_mean:
        fewest = max(fewest, limits.min_score * n)
    basket_steps = _BASKET_STEPS + _ITEM_STEPS * len(space.contents) // n
    basket_steps *= 1 if len(space.contents) < _CACHED else 4
    n_found, work, fewest_hits = 0, 0, 0.0 if is_mean else fewest
    while depth >= 0 and work < max_steps and n_found + len(counts) <= len(rules):
        parent, child, length = frames[depth], frames[depth + 1], depth + 1
        if parent[_NEXT] == parent[_N_CANDIDATES]:
            depth -= 1
            continue
        item = stack.candidates[depth, parent[_NEXT]]
        parent[_NEXT] += 1
        if space.totals[item] < fewest:
            continue
        level, n_words = parent[_LEVEL], parent[_WORDS]
        sets, places = stack.projections if level else space.words, stack.places[level]
        cover, is_last = stack.covers[length, :n_words], length == limits.longest
        rows = _intersect(cover, stack.covers[depth], sets, places[item])
        work += _CALL_STEPS + 2 * n_words
        if rows < fewest or (is_tested and rows == parent[_ROWS]):
            continue
        child[_ITEM], child[_MET], child[_ROWS] = item, parent[_MET] | space.meets[item], rows
        given, given_hits = stack.outcomes[depth, : parent[_N_OUTCOMES]], stack.hits[depth]
        # Only an item that led somewhere from here is tried beneath its later siblings.
        siblings = stack.candidates[depth, : 0 if is_last else parent[_N_KEPT]]
        # Few and small baskets are quicker to read than the sets of many items.
        reading, listed = rows * basket_steps + n_words, stack.members[length, :rows]
        n_asked = len(given) + (len(siblings) if len(given) < len(siblings) else 0)
        is_read = len(space.starts) > 0 and reading < n_asked * (n_words + _SET_STEPS)
        work += _ROW_STEPS * len(given) + len(siblings)
        if is_read and len(counts) < 16 * len(given):
            for other in range(len(counts)):  # many at a time
                counts[other] = 0
        else:
            for other in siblings:
                counts[other] = 0 if is_read else rows
            for at in range(len(given) if is_read else 0):
                counts[given[at]] = 0
        if is_read:
            _list_baskets(cover, level, stack.members, listed)
            _count_items(listed, space.starts, space.contents, counts)
            work += reading
        elif is_mean:
            _sum_by_sign(cover, space.values[0], counts)
            work += _ROW_STEPS * rows

        outcomes, outcome_hits = stack.outcomes[length], stack.hits[length]
        least = fewest_hits
        if is_last and not is_mean:
            least = max(least, limits.confidence * rows * (1 - 1e-9))
        n_open, column = 0, space.columns[item]
        if not (is_read or is_mean):
            for at in range(len(given)):
                outcome, most = given[at], min(given_hits[at], rows)
                if most >= least and not (
                    is_ranked and not _may_rank(limits, most, space.totals[outcome], n, False)
                ):
                    most = float(_shared(cover, sets, places[outcome]))
                    work += _SET_STEPS + n_words
                counts[outcome] = most
        for start in range(0, len(given), 64):  # as bits, since no branch could be foreseen
            bits = 0
            for at in range(min(64, len(given) - start)):
                bits |= int(counts[given[np.uint64(start + at)]] >= least) << at
            while bits:
                outcomes[n_open] = start + lowest_bit(bits)
                n_open, bits = n_open + 1, bits & bits - 1

        n_viable, first = 0, n_before + n_found
        is_complete = length >= limits.shortest
        for at in outcomes[:n_open]:
            outcome, before = given[at], given_hits[at]
            total, hits = space.totals[outcome], counts[outcome]
            if space.columns[outcome] == column:
                continue
            if (is_ranked or is_mean) and not _may_rank(limits, hits, total, n, is_mean):
                continue
            if not is_last:
                if is_tested and not is_mean:
                    # A longer rule must beat this one, and also itself without this item. At
                    # best it keeps all the hits and sheds every miss that it can.
                    kept = int(hits)
                    shed = min(rows - kept, parent[_ROWS] - int(before) - (rows - kept))
                    if -log_choose(logs, kept + shed, kept) > critical + 1e-6:
                        continue
                outcomes[n_viable], outcome_hits[n_viable] = outcome, hits
                n_viable += 1
            if is_mean:
                hits -= counts[1 - outcome]
            if not is_complete or (hits <= 0 if is_mean else hits / rows < limits.confidence):
                continue
            scores = _scores(limits.measure, hits, float(rows), total, n)
            if child[_MET] | space.meets[outcome] != limits.required:
                continue
            if not _is_above(scores, limits):
                continue
            log_p = -np.inf
            if is_tested and not is_mean:
                # Try the parent, whose counts are at hand, before the others.
                log_p = fisher(logs, int(hits), rows, int(before), parent[_ROWS], critical)
            if log_p <= critical and (is_tested or is_mean):
                log_p, spent = _against_generalisations(
                    space, stack, critical, length, outcome, hits
                )
                work += spent
            work += _CALL_STEPS
            if log_p <= critical:
                rule, line = rules[n_found], figures[n_found]
                rule[0] = outcome
                for place in range(1, len(rule)):
                    rule[place] = frames[place, _ITEM] if place <= length else -1
                line[SCORE], line[TIE] = scores
                line[ROWS], line[HITS], line[LOG_P], line[CONDITION] = rows, hits, log_p, first
                n_found += 1
        if not n_viable:
            continue

        n_candidates, candidates, family = 0, stack.candidates[length], space.families[item]
        for other in siblings:
            if (is_mean or counts[other] >= fewest) and space.families[other] != family:
                candidates[np.uint64(n_candidates)] = other
                n_candidates += 1
        stack.candidates[depth, parent[_N_KEPT]] = item
        parent[_N_KEPT] += 1
        if not n_candidates or length + n_candidates < limits.shortest:
            continue
        child[_NEXT], child[_N_CANDIDATES] = 0, n_candidates
        child[_N_KEPT], child[_N_OUTCOMES] = 0, n_viable
        child[_LEVEL], child[_WORDS], child[_TOP] = level, n_words, parent[_TOP]
        depth, new_words = length, (rows + 63) // 64
        n_beneath = n_candidates * (1 if length + 1 == limits.longest else 1 + n_candidates // 4)
        saving = n_beneath * (n_viable + 2) * (n_words - new_words)
        size = (n_viable + n_candidates + 1) * new_words
        cost = reading + size + len(counts)
        if len(space.starts) and cost < saving and child[_TOP] + size <= len(stack.projections):
            if not is_read:
                _list_baskets(cover, level, stack.members, listed)
            _project(space, stack, length)
            work += cost
    frames[-1, _LEVEL] = depth
    return n_found, work
