"""Improve the draft: a rule that is not in the list, judged by what it would save there."""

from typing import Any

import numpy as np

from rulekit.kernels import helper
from rulekit.learners.rules.chance import jitter, uniform
from rulekit.learners.rules.layout import MAX_TESTS, Chain, Rows, Scratch
from rulekit.learners.rules.listing import find_cover, list_members
from rulekit.learners.rules.scans import best_cut, best_set, or_gaps_alone

_ENOUGH_ROWS = 600  # of other classes, for growing a rule
_NONE: Any = np.int64(-1)  # numba would compile a helper again for a plain constant
_CERTAIN = 2.0**24  # a gain that no test will leave out


@helper
def room_for_tests(run: Any) -> int:
    return min(MAX_TESTS, run.max_conditions - run.n_conditions)


@helper
def choose_place(rows: Rows, chain: Chain, scratch: Scratch, run: Any) -> float:
    """Move the draft to a good place, and return what it saves there."""
    draft, by_place = chain.rules[-1], scratch.by_place
    find_cover(rows, chain.tests[-1], draft.n_tests, scratch.words[0], scratch.words[1])
    count = list_members(scratch.words[0], scratch.members)
    run.work -= 4 * (count + run.n_rules)
    for place in range(run.n_rules + 1):
        by_place[place] = 0.0
    loss = rows.loss[draft.label]
    for k in range(count):
        row = scratch.members[k]
        by_place[chain.rules[chain.owner[row]].place] += chain.current[row] - loss[row]
    best = best_saved = -np.inf
    saved, last = 0.0, run.n_rules
    for place in range(run.n_rules, -1, -1):
        saved += by_place[place]
        # The places from here to `last` save the same, so they are one option.
        if place == 0 or by_place[place - 1] != 0.0:
            worth = saved + jitter(run)
            if worth > best:
                best, best_saved = worth, saved
                draft.place = place + int(uniform(run) * (last - place + 1))
            last = place - 1
    return best_saved


@helper
def _gather(
    rows: Rows, chain: Chain, scratch: Scratch, run: Any, bonus: float
) -> tuple[int, float, float]:
    """List the rows of the cover on which the draft gains or loses, with the gain on each.

    Its own class gains `bonus` more. Return their count, and the sums of the gains and losses.
    """
    draft, members = chain.rules[-1], scratch.members
    loss, count, won, lost = rows.loss[draft.label], 0, 0.0, 0.0
    covered = list_members(scratch.words[0], members)
    for k in range(covered):
        row = members[k]
        gain = np.float64(chain.current[row] - loss[row]) + bonus * (loss[row] == 0)
        gain *= chain.rules[chain.owner[row]].place >= draft.place
        members[count], scratch.gains[count] = row, gain
        count += gain != 0.0
        won += max(gain, 0.0)
        lost -= min(gain, 0.0)
    run.work -= 4 * covered + len(rows.everyone) * (1 + draft.n_tests)
    return count, won, lost


@helper
def _find_test(
    rows: Rows, scratch: Scratch, run: Any, count: int, favourite: int, seed: int
) -> tuple[float, float]:
    """Try some features on the gathered rows, and leave a good test in `found[0]`.

    The favourite feature is tried, and the test holds for the seed row; either may be _NONE.
    Return the test's gain, and its worth: the gain less its price, with jitter.
    """
    shuffled, sums, trial = scratch.shuffled, scratch.sums, scratch.found[1]
    tried = _draw_features(shuffled, favourite, run)
    for j in range(tried):
        for b in range(rows.features[shuffled[j]].n_bins):
            sums[j, b] = 0.0
    for k in range(count):
        row, gain = scratch.members[k], scratch.gains[k]
        for j in range(tried):
            sums[j, rows.bins[row, shuffled[j]]] += gain
    best = best_gain = -np.inf
    for j in range(tried):
        feature, line = rows.features[shuffled[j]], sums[j]
        run.work -= count + 2 * feature.n_bins + 30
        if seed >= 0:
            line[rows.bins[seed, shuffled[j]]] += _CERTAIN
        if feature.nominal:
            gain = best_set(line, feature, run.price, trial)
        else:
            gain = best_cut(line, feature, run.price, trial)
        gain = or_gaps_alone(line, feature, run.price, trial, gain) - _CERTAIN * (seed >= 0)
        worth = gain - run.price * trial.length + jitter(run)
        if worth > best:
            best, best_gain, trial.feature = worth, gain, shuffled[j]
            scratch.found[0] = trial
    return best_gain, best


@helper
def _draw_features(shuffled: np.ndarray, favourite: int, run: Any) -> int:
    """Move some features to the front, and return how many."""
    count = min(len(shuffled), 5 + len(shuffled) // 5)
    for j in range(count):
        drawn = j + int(uniform(run) * (len(shuffled) - j))
        if j == 0 and favourite >= 0:
            drawn = 0
            while shuffled[drawn] != favourite:
                drawn += 1
        shuffled[j], shuffled[drawn] = shuffled[drawn], shuffled[j]
    return count


@helper
def grow(rows: Rows, chain: Chain, scratch: Scratch, run: Any, seed: int) -> None:
    """Make the draft a path down to one row, as a randomised tree would."""
    draft, tests, cover = chain.rules[-1], chain.tests[-1], scratch.words[0]
    draft.label, draft.n_tests = rows.cheapest[seed], 0
    draft.place = chain.rules[chain.owner[seed]].place
    if uniform(run) < 0.5:
        draft.place = int(uniform(run) * (draft.place + 1))
    # A rule that also takes rows which are right already may let later rules drop tests.
    bonus = rows.stake * uniform(run) ** 2 if uniform(run) < 0.5 else 0.0
    caution = 0.5 + 2.5 * uniform(run)
    first_own = rows.class_start[draft.label] // 64
    last_own = rows.class_start[draft.label + 1] // 64
    rivals = len(rows.cheapest)
    while draft.n_tests < room_for_tests(run):
        find_cover(rows, tests, draft.n_tests, cover, scratch.words[1])
        # While the rule is broad, a sample of the other classes' rows is enough to steer by.
        stride = min(32, max(1, rivals // _ENOUGH_ROWS))
        if stride > 1:
            kept = ((1 << 64 // stride) - 1) << int(uniform(run) * (64 - 64 // stride))
            for w in range(len(cover)):
                if w < first_own or w > last_own:
                    cover[w] &= kept
        count, won, lost = _gather(rows, chain, scratch, run, bonus)
        rivals = count * stride // 3
        if lost * stride <= run.price:
            break
        # Losses are scaled down to the size of the gains, or the best test would cover nothing.
        scale = min(stride, caution * won / lost)
        for k in range(count):
            scratch.gains[k] *= scale if scratch.gains[k] < 0.0 else 1.0
        gain, _ = _find_test(rows, scratch, run, count, _NONE, seed)
        if gain <= won - scale * lost + 1e-3:
            break
        tests[draft.n_tests] = scratch.found[0]
        draft.n_tests += 1


@helper
def revise(rows: Rows, chain: Chain, scratch: Scratch, run: Any, t: int, saved: float) -> float:
    """Keep, drop or replace test `t`, or add one if there is none. Return the new saving."""
    draft, tests = chain.rules[-1], chain.tests[-1]
    favourite, keeping = -1, -np.inf
    if t < draft.n_tests:
        draft.n_tests -= 1
        scratch.found[0] = tests[t]
        tests[t] = tests[draft.n_tests]
        tests[draft.n_tests] = scratch.found[0]
        favourite = tests[draft.n_tests].feature
        keeping = saved - run.price * tests[draft.n_tests].length + jitter(run)
    find_cover(rows, tests, draft.n_tests, scratch.words[0], scratch.words[1])
    count, won, lost = _gather(rows, chain, scratch, run, 0.0)
    dropping = won - lost + jitter(run)
    gain, replacing = _find_test(rows, scratch, run, count, favourite, _NONE)
    if dropping >= max(keeping, replacing):
        return won - lost
    if replacing > keeping:
        tests[draft.n_tests], saved = scratch.found[0], gain
    draft.n_tests += 1
    return saved
