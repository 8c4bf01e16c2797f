"""Simulated annealing of a rule list: the search's one kernel, and its moves.

The draft is the candidate rule of a move. Its tests are proposed from histograms of each row's
gain, with every rule's probability held fixed. It is then scored exactly, with those refitted.
"""

import math

import numpy as np

from rulekit.kernels import helper, lean_kernel
from rulekit.learners.rules.chain import (
    DRAFTS_LOSS,
    EVENTS,
    GAP,
    LOW,
    MAX_TESTS,
    OWNERS_LOSS,
    REAL,
    RISKIER,
    SAFER,
    WEIGHT,
    AnnealingChain,
    FeatureRecord,
    RowSets,
    Run,
    Scratch,
    TestRecord,
    direction_of,
    expected_events,
    find_cover,
    insert,
    joint_cost,
    list_cost,
    noise,
    refit_rule,
    remove,
    set_share,
)
from rulekit.learners.shared.binning import GAP_BIN, OTHER_BIN
from rulekit.learners.shared.bitsets import list_members
from rulekit.learners.shared.kernel_state import uniform
from rulekit.learners.trees.splits import signed

RULE_LENGTH = 0.25  # of a rule, beyond that of its tests
VALUE_LENGTH = 0.25  # of each value in a set after the first, and of `or missing`
FEW_TESTS = 3  # in a rule that ranks risk
SURPLUS_LENGTH = 2.0  # added for each test beyond those

# How the moves are shared. The rest grow a rule to add, or to replace any if the list is full.
_REVISE = 0.65  # remove a rule and revise it
_REGROW = 0.15  # remove a rule and grow another for the rows that it served

_SEED_DRAWS = 300
_ENOUGH_ROWS = 600  # of other classes, for growing a rule
_NONE = signed(-1)  # numba would compile a helper again for a plain constant
_SEED_GAIN = 2.0**24  # a gain that no test will leave out


@lean_kernel
def anneal(
    rows: RowSets, chain: AnnealingChain, scratch: Scratch, runs: np.ndarray, waiting: int
) -> None:
    """Insert the rules that wait in the first free slots, then move until the budget is spent.

    Each move ends in a choice between the rule that it removed, its draft, and neither.
    """
    run, draft = runs[0], len(chain.rules) - 1
    for _ in range(waiting):
        insert(rows, chain, scratch, run)
    while True:
        if run.keeps_sums:
            run.cost = list_cost(rows, chain, scratch, run)
        if run.sweeps <= 0 or run.work <= 0:
            return
        run.sweeps -= 1 / (run.n_rules + 5)
        move = uniform(run)
        is_full = run.n_rules >= run.max_rules or run.n_conditions >= run.max_conditions
        removes = run.n_rules > 0 and (is_full or move < _REVISE + _REGROW)
        old, n_served = -np.inf, 0
        if removes:
            saved, n_served = remove(rows, chain, scratch, run, int(uniform(run) * run.n_rules))
            if run.keeps_sums:
                saved = list_cost(rows, chain, scratch, run) - run.cost
            price = _price(chain, chain.order[run.n_rules + 1], run)
            old = saved - price + run.change_penalty + noise(run)
        free = chain.order[run.n_rules + 1]
        if removes and n_served == 0 and chain.rules[free].min_rows < 0:
            old = np.inf  # an old rule stays if no row depends on it
        if removes and (move < _REVISE or chain.rules[free].origin >= 0):
            _copy(chain, free, draft)
        else:
            n_served *= move < _REVISE + _REGROW
            _grow(rows, chain, scratch, run, _seed(rows, chain, scratch.members, n_served, run))
        new = _polish(rows, chain, scratch, run) - _price(chain, draft, run) + noise(run)
        if max(old, new - (0.0 if removes else run.change_penalty)) > noise(run):
            if new > old:
                _copy(chain, draft, free)
            insert(rows, chain, scratch, run)


@helper
def _price(chain: AnnealingChain, slot: int, run: Run) -> float:
    size = chain.rules[slot].n_tests
    length = RULE_LENGTH + SURPLUS_LENGTH * run.is_risk * max(size - FEW_TESTS, 0)
    for t in range(size):
        length += chain.tests[slot, t].length
    return run.price * length


@helper
def _copy(chain: AnnealingChain, source: int, target: int) -> None:
    chain.rules[target] = chain.rules[source]
    for t in range(chain.rules[source].n_tests):
        chain.tests[target, t] = chain.tests[source, t]


@helper
def _room_for_tests(run: Run) -> int:
    return min(MAX_TESTS, run.max_conditions - run.n_conditions)


@helper
def _seed(rows: RowSets, chain: AnnealingChain, members: np.ndarray, count: int, run: Run) -> int:
    """Draw a row to grow a rule from, favouring high losses: a member, if there are any."""
    row, current = 0, chain.current
    for _ in range(_SEED_DRAWS):
        row = members[int(uniform(run) * count)] if count else int(uniform(run) * len(current))
        error = current[row] / rows.typical_loss
        if run.is_risk:
            owner = chain.rules[chain.owner[row]]
            usual = (owner.loss + 1) / (owner.weight + 2)
            excess = usual - current[row] / rows.weight[row]
            error = excess**2 / (usual * (1 - usual)) * (excess > 0 or not run.is_falling)
        if error > uniform(run):
            break
    return row


@helper
def _grow(rows: RowSets, chain: AnnealingChain, scratch: Scratch, run: Run, seed: int) -> None:
    """Make the draft a path down to one row, as a randomised tree would."""
    draft, tests, cover = chain.rules[-1], chain.tests[-1], scratch.words[0]
    has_budget = run.budget < np.inf
    draft.label = run.event if has_budget or run.is_falling else rows.likeliest[seed]
    draft.n_tests, draft.origin, draft.min_rows = 0, -1, run.min_rows
    draft.offset, draft.slope = _least_risk(run), 1.0
    owner = chain.rules[chain.owner[seed]]
    draft.place = owner.place if uniform(run) < 0.5 else int(uniform(run) * (owner.place + 1))
    # A rule that also takes rows which are right already may let later rules drop tests.
    bonus = rows.typical_loss * uniform(run) ** 2 if uniform(run) < 0.5 and not has_budget else 0.0
    loss_scale, most = 0.5 + 2.5 * uniform(run), _room_for_tests(run)
    draft.direction = RISKIER if draft.label == run.event else SAFER
    if run.is_risk:
        # Give the draft a probability between the seed row's target and its present one.
        own = 1 - rows.loss[draft.label, seed] / rows.weight[seed]
        now, base = 1 - (owner.loss + 0.5) / (owner.weight + 1), rows.base_rates[draft.label]
        if owner.label != draft.label:
            now = (1 - now) * base / (1 - rows.base_rates[owner.label])
        share = now + (own - now) * (0.2 + 0.75 * uniform(run))
        set_share(run, draft, share, base)
        draft.direction = RISKIER if (draft.label == run.event) == (own > now) else SAFER
        if run.is_falling:
            draft.place, draft.direction = _place_by_risk(chain, owner.place, share), RISKIER
        most, bonus = min(most, int(1 - len(rows.loss) * math.log(uniform(run)))), 0.0
    first_own = rows.class_start[draft.label] // 64
    last_own = rows.class_start[draft.label + 1] // 64
    n_others = len(rows.likeliest)
    while draft.n_tests < most:
        find_cover(rows, tests, draft.n_tests, scratch.words)
        # While the rule is broad, a sample of the other classes' rows is enough to steer by.
        stride = min(32, max(1, n_others // _ENOUGH_ROWS))
        if stride > 1:
            kept = ((1 << 64 // stride) - 1) << int(uniform(run) * (64 - 64 // stride))
            for w in range(len(cover)):
                if w < first_own or w > last_own:
                    cover[w] &= kept
        count, won, lost = _gather(rows, chain, scratch, run, bonus)
        n_others = count * stride // 3
        if lost * stride <= run.price:
            break
        # Losses are scaled down to the size of the gains, or the best test would cover nothing.
        scale = min(stride, loss_scale * won / lost)
        for k in range(count):
            scratch.gains[k] *= scale if scratch.gains[k] < 0.0 else 1.0
        gain, _ = _find_test(rows, scratch, run, count, _NONE, seed, draft.direction)
        if gain <= won - scale * lost + 1e-3:
            break
        tests[draft.n_tests] = scratch.found[0]
        draft.n_tests += 1


@helper
def _place_by_risk(chain: AnnealingChain, place: int, risk: float) -> int:
    """Go up a falling list from a place, past the rules that are less risky."""
    while place > 0:
        above = chain.rules[chain.order[place - 1]]
        if above.loss < (1 - risk) * above.weight:
            break
        place -= 1
    return place


@helper
def _polish(rows: RowSets, chain: AnnealingChain, scratch: Scratch, run: Run) -> float:
    """Local search on the draft: its place, each test, and one more. Return what it then saves."""
    draft = chain.rules[-1]
    saved = _choose_place(rows, chain, scratch, run)
    if run.keeps_sums:
        _perturb(rows, chain, run)
        find_cover(rows, chain.tests[-1], draft.n_tests, scratch.words)
        _, won, lost = _gather(rows, chain, scratch, run, 0.0)
        saved = won - lost
    # A revised test goes to the end, so counting down visits each one once.
    for t in range(draft.n_tests - 1, -2, -1):
        if t >= 0 or draft.n_tests < _room_for_tests(run):
            saved = _revise(rows, chain, scratch, run, t if t >= 0 else draft.n_tests, saved)
    return _choose_place(rows, chain, scratch, run) if run.keeps_sums else saved


@helper
def _least_risk(run: Run) -> float:
    """A random risk from which a row is worth an alert. It is 0 if there is no budget."""
    return run.alert_cost + (1.2 * run.threshold - run.alert_cost) * math.sqrt(uniform(run))


@helper
def _perturb(rows: RowSets, chain: AnnealingChain, run: Run) -> None:
    """Perturb the draft's probability, which varies its breadth, and fix its direction."""
    draft, last = chain.rules[-1], chain.rules[chain.order[run.n_rules]]
    if draft.direction != RISKIER and draft.direction != SAFER:
        is_riskier = run.is_falling or draft.events * last.n_rows >= last.events * draft.n_rows
        draft.direction = RISKIER if is_riskier else SAFER
    if run.is_risk:
        share = 1 - (draft.loss + 0.5) / (draft.weight + 1)
        odds = share / (1 - share) * math.exp(uniform(run) - uniform(run))
        set_share(run, draft, odds / (1 + odds), rows.base_rates[draft.label])
    elif run.budget < np.inf and draft.label == run.event:
        draft.offset = _least_risk(run)
        for place in range(run.n_rules + 1):
            rule = chain.rules[chain.order[place]]
            rule.offset = draft.offset * (rule.label == run.event)


@helper
def _choose_place(rows: RowSets, chain: AnnealingChain, scratch: Scratch, run: Run) -> float:
    """Move the draft to a good place, and return what it saves there."""
    draft, taken = chain.rules[-1], scratch.taken
    find_cover(rows, chain.tests[-1], draft.n_tests, scratch.words)
    count = list_members(scratch.words[0], scratch.members)
    run.work -= 4 * (count + run.n_rules)
    for place in range(run.n_rules + 1):
        for column in range(5):
            taken[place, column] = 0.0
    losses = rows.loss[draft.label]
    for k in range(count):
        row = scratch.members[k]
        sums = taken[np.uint32(chain.rules[chain.owner[row]].place)]
        sums[OWNERS_LOSS] += chain.current[row]
        sums[DRAFTS_LOSS] += losses[row]
        if run.keeps_sums:
            sums[WEIGHT] += rows.weight[row]
            sums[REAL] += rows.counts[row, 0]
            sums[EVENTS] += rows.counts[row, 1]
    draft.direction = direction_of(rows, chain.tests[-1], draft.n_tests)
    best = best_saved = -np.inf
    freed, last = joint_cost(chain, taken, run, run.n_rules + 1), run.n_rules
    weight = loss = real = events = 0.0
    for place in range(run.n_rules, -1, -1):
        sums, owner = taken[place], chain.rules[chain.order[place]]
        weight, loss = weight + sums[WEIGHT], loss + sums[DRAFTS_LOSS]
        real, events = real + sums[REAL], events + sums[EVENTS]
        if not run.keeps_sums:
            freed += sums[OWNERS_LOSS]
        elif sums[WEIGHT] > 0:
            rest, rests_loss = owner.weight - sums[WEIGHT], owner.loss - sums[OWNERS_LOSS]
            n_left = owner.n_rows - sums[REAL]
            freed += owner.cost - refit_rule(rows, run, owner, rest, rests_loss, n_left)
        # The places from here to `last` save the same, so they are one option.
        above = taken[place - 1]
        if place == 0 or run.is_ordered or above[WEIGHT] + abs(above[1] - above[2]) > 0:
            saved = freed - refit_rule(rows, run, draft, weight, loss, real)
            saved -= joint_cost(chain, taken, run, place)
            score = saved + noise(run)
            if score > best:
                best, best_saved = score, saved
                # In an old list, go above no more rules than need be.
                draft.place = last
                if not run.change_penalty:
                    draft.place = place + int(uniform(run) * (last - place + 1))
                draft.weight, draft.loss, draft.n_rows, draft.events = weight, loss, real, events
            last = place - 1
    return best_saved


@helper
def _gather(
    rows: RowSets, chain: AnnealingChain, scratch: Scratch, run: Run, bonus: float
) -> tuple[int, float, float]:
    """List the rows of the cover on which the draft gains or loses, with the gain on each.

    Its own class gains `bonus` more. Return their count, and the sums of the gains and losses.
    """
    draft, members = chain.rules[-1], scratch.members
    loss, won, total = rows.loss[draft.label], 0.0, 0.0
    count = np.uint32(0)
    place, offset, slope, keeps_sums = draft.place, draft.offset, draft.slope, run.keeps_sums
    is_falling = run.is_falling
    if is_falling:
        _set_gains(chain, scratch.words[0], run)
    covered = list_members(scratch.words[0], members)
    for k in range(covered):
        row = members[k]
        owner = chain.rules[chain.owner[row]]
        if is_falling:
            gain = owner.gain_offset * rows.weight[row] + owner.gain_slope * loss[row]
            gain += owner.gain_events * rows.counts[row, 1]
            scratch.gains[k] = gain
            won += abs(gain)
            total += gain
            continue
        if keeps_sums:
            gain = owner.slope * chain.current[row] - slope * loss[row]
            gain += (owner.offset - offset) * rows.weight[row]
        else:
            gain = np.float64(chain.current[row] - loss[row])
        gain = (gain + bonus * (loss[row] == 0)) * (owner.place >= place)
        members[count], scratch.gains[count] = row, gain
        count += np.uint32(gain != 0.0)
        won += abs(gain)
        total += gain
    run.work -= 4 * covered + len(rows.everyone) * (1 + draft.n_tests)
    return covered if is_falling else signed(count), (won + total) / 2, (won - total) / 2


@helper
def _set_gains(chain: AnnealingChain, cover: np.ndarray, run: Run) -> None:
    """In a falling list, take the rows above the draft out of its cover, and price the others."""
    draft, events, weight = chain.rules[-1], 0.0, 0.0
    for w in range(len(cover)):
        above = 0
        for place in range(draft.place):
            above |= chain.covers[w, chain.order[place]]
        cover[w] &= ~above
    for place in range(draft.place, run.n_rules + 1):
        rule = chain.rules[chain.order[place]]
        # A row that moves up to the draft passes the rules between, and half of its own.
        own = expected_events(run, rule.weight, rule.loss, rule.events)
        lost = run.pair_cost * (events + own / 2)  # for each unit of weight
        won = run.pair_cost * (weight + rule.weight / 2) / (1 - run.label_share)  # and of events
        rule.gain_offset = rule.offset - draft.offset + won - lost
        rule.gain_slope = rule.slope - draft.slope - won
        rule.gain_events = -won * run.label_weight
        weight, events = weight + rule.weight, events + own


@helper
def _revise(
    rows: RowSets, chain: AnnealingChain, scratch: Scratch, run: Run, t: int, saved: float
) -> float:
    """Keep, drop or replace test `t`, or add one if there is none. Return the new saving."""
    draft, tests = chain.rules[-1], chain.tests[-1]
    required, keeping = -1, -np.inf
    if t < draft.n_tests:
        draft.n_tests -= 1
        scratch.found[0] = tests[t]
        tests[t] = tests[draft.n_tests]
        tests[draft.n_tests] = scratch.found[0]
        required = rows.features[tests[draft.n_tests].feature].searched
        keeping = saved - run.price * tests[draft.n_tests].length + noise(run)
    find_cover(rows, tests, draft.n_tests, scratch.words)
    count, won, lost = _gather(rows, chain, scratch, run, 0.0)
    dropping = won - lost + noise(run)
    dropping += run.price * SURPLUS_LENGTH * run.is_risk * (draft.n_tests >= FEW_TESTS)
    gain, replacing = _find_test(rows, scratch, run, count, required, _NONE, draft.direction)
    if dropping >= max(keeping, replacing):
        return won - lost
    if replacing > keeping:
        tests[draft.n_tests], saved = scratch.found[0], gain
    draft.n_tests += 1
    return saved


@helper
def _find_test(
    rows: RowSets, scratch: Scratch, run: Run, count: int, required: int, seed: int, direction: int
) -> tuple[float, float]:
    """Try some features on the gathered rows, and leave a good test in `found[0]`.

    The required feature is tried, and the test holds for the seed row; either may be _NONE.
    Return the test's gain, and its score: the gain less its price, with noise.
    """
    shuffled, sums, trial = scratch.shuffled, scratch.sums, scratch.found[1]
    tried = _draw_features(shuffled, required, run)
    for j in range(tried):
        for b in range(rows.features[shuffled[j]].n_bins):
            sums[j, b] = 0.0
    for first in range(0, tried, 4):
        # Four at a time, to keep their numbers in registers. `sums` has lines to spare.
        f0, f1 = shuffled[first], shuffled[min(first + 1, tried - 1)]
        f2, f3 = shuffled[min(first + 2, tried - 1)], shuffled[min(first + 3, tried - 1)]
        s0, s1, s2, s3 = sums[first], sums[first + 1], sums[first + 2], sums[first + 3]
        for k in range(count):
            cells, gain = rows.bins[scratch.members[k]], scratch.gains[k]
            s0[cells[f0]] += gain
            s1[cells[f1]] += gain
            s2[cells[f2]] += gain
            s3[cells[f3]] += gain
    best = best_gain = -np.inf
    for j in range(tried):
        feature, line = rows.features[shuffled[j]], sums[j]
        run.work -= count + 2 * feature.n_bins + 30
        if seed >= 0:
            line[rows.bins[seed, shuffled[j]]] += _SEED_GAIN
        if feature.nominal:
            gain = best_set(line, feature, run.price, trial)
        else:
            gain = best_cut(
                line, rows.cut_lengths[feature.first_set :], feature, run.price, direction, trial
            )
        gain = or_gaps_alone(line, feature, run.price, trial, gain) - _SEED_GAIN * (seed >= 0)
        score = gain - run.price * trial.length + noise(run)
        if score > best:
            best, best_gain, trial.feature = score, gain, shuffled[j]
            scratch.found[0] = trial
    return best_gain, best


@helper
def _draw_features(shuffled: np.ndarray, required: int, run: Run) -> int:
    """Move some features to the front, and return how many."""
    count = min(len(shuffled), 5 + len(shuffled) // 5)
    for j in range(count):
        drawn = j + int(uniform(run) * (len(shuffled) - j))
        if j == 0 and required >= 0:
            drawn = 0
            while shuffled[drawn] != required:
                drawn += 1
        shuffled[j], shuffled[drawn] = shuffled[drawn], shuffled[j]
    return count


@helper
def best_cut(
    sums: np.ndarray,
    cut_lengths: np.ndarray,
    feature: FeatureRecord,
    price: float,
    direction: int,
    test: TestRecord,
) -> float:
    """Write the best test on an ordered feature that has this direction, and return its gain."""
    top = bottom = -np.inf
    top_first = top_last = bottom_first = bottom_last = 0
    below = 0.0
    for cut in range(feature.n_bins - 2):
        below += sums[cut + 1]
        extra = price * cut_lengths[cut]
        # Neighbouring cuts tie if the bins between them are empty, and the middle is the safest.
        if below - extra > top:
            top, top_first, top_last = below - extra, cut, cut
        elif below - extra == top and top_last == cut - 1:
            top_last = cut
        if -below - extra > bottom:
            bottom, bottom_first, bottom_last = -below - extra, cut, cut
        elif -below - extra == bottom and bottom_last == cut - 1:
            bottom_last = cut
    bottom += below + sums[feature.n_bins - 1]
    negated = feature.direction != direction if feature.direction else bottom > top
    takes_gaps = feature.takes_gaps != 0 and sums[GAP_BIN] > VALUE_LENGTH * price
    test.cut = (bottom_first + bottom_last if negated else top_first + top_last) // 2
    test.negated = negated
    test.mask = LOW + GAP * (takes_gaps != negated)
    test.length = feature.length + cut_lengths[test.cut] + VALUE_LENGTH * takes_gaps
    return (bottom if negated else top) + price * cut_lengths[test.cut] + sums[GAP_BIN] * takes_gaps


@helper
def best_set(sums: np.ndarray, feature: FeatureRecord, price: float, test: TestRecord) -> float:
    """Write the best test on a nominal feature, and return its gain."""
    per_value = VALUE_LENGTH * price
    takes_gaps = sums[GAP_BIN] > per_value
    best = best_gain = -np.inf
    for negated in range(2):
        sign = 1 - 2 * negated
        gain = sums[GAP_BIN] * takes_gaps + sums[OTHER_BIN] * negated
        strongest = OTHER_BIN + 1
        for level in range(OTHER_BIN + 1, feature.n_bins):
            gain += sums[level] * negated
            if sign * sums[level] > sign * sums[strongest]:
                strongest = level
        mask, extras = GAP * (takes_gaps != negated), takes_gaps - 1
        for level in range(OTHER_BIN + 1, feature.n_bins):
            if sign * sums[level] > per_value or level == strongest:
                gain += sign * sums[level]
                mask |= 1 << level
                extras += 1
        if gain - per_value * extras > best:
            best, best_gain = gain - per_value * extras, gain
            test.cut, test.mask, test.negated = 0, mask, negated
            test.length = feature.length + VALUE_LENGTH * extras
    return best_gain


@helper
def or_gaps_alone(
    sums: np.ndarray, feature: FeatureRecord, price: float, test: TestRecord, gain: float
) -> float:
    """Replace the test by `is missing` or `is present` if that is as good. Return the gain.

    Where `is present` only steers rows, a test that does little more than that is refused too.
    """
    if sums[GAP_BIN] == 0.0 or not feature.takes_gaps:
        return gain
    present = 0.0
    for b in range(GAP_BIN + 1, feature.n_bins):
        present += sums[b]
    if feature.only_steers:
        if sums[GAP_BIN] < 0 and gain - present < price * test.length - sums[GAP_BIN] / 3:
            gain = -np.inf
        present = -np.inf
    best = max(present, sums[GAP_BIN])
    if best < gain - price * (test.length - feature.length):
        return gain
    test.mask, test.negated, test.length = GAP, best == present, feature.length
    return best
