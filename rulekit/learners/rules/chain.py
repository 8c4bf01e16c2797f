"""A rule list in arrays while it is searched: inserting and removing rules, and what they cost.

Every objective has one form. A rule has a label, and costs a row `offset * weight + slope * loss`,
where `loss` is the row's under that label. To fit labels, the slope is 1 and the offset 0. To fit
risk, the two follow from the label's share among the rule's rows, which makes the cost a log loss.

In a falling list every rule has the event's label, so `loss` is the weight that is not the event's.
It also pays for each pair of rows in which the event is the lower, which is 1 - AUC in all. Those
events are the teacher's alone: any noise in the labels would raise the AUC, if it were fitted.
"""

import math
from typing import NamedTuple, Protocol

import numpy as np

from rulekit.kernels import helper
from rulekit.learners.shared.bitsets import list_members, lowest_bit
from rulekit.learners.shared.kernel_state import record_type, uniform

MAX_RULES = 2048
MAX_TESTS = 16  # in one rule
GAP, LOW = 1, 2  # the bits of an ordered feature's mask
RISKIER, SAFER = 1, 2  # bits of a direction: a test becomes true as an input moves that way
FORBIDDEN = 2.0**30  # the cost of breaking a constraint

_PRIOR_ROWS = 1.0  # at the base rate, added to each rule so that no log loss is infinite


class FeatureRecord(Protocol):
    first_set: int  # where its bit sets and its cut_lengths start
    n_bins: int
    nominal: int
    length: float  # of a plain test on it
    direction: int  # of its test `<=`: RISKIER, SAFER, both or neither
    searched: int  # the feature on which to look for a better test than one on this
    takes_gaps: int  # a test may hold on bin 0
    only_steers: int  # `is present` is no warning sign, so a falling list may not test it


class TestRecord(Protocol):
    """A test holds on the bins that its mask lists or, if it is negated, on all the others."""

    feature: int
    cut: int
    mask: int  # for an ordered feature, the bit LOW lists every bin from 1 to `cut + 1`
    negated: int
    length: float


class RuleRecord(Protocol):
    label: int
    n_tests: int
    place: int
    origin: int  # the rule of an old list that it descends from, or -1
    direction: int  # of all its tests
    min_rows: float  # real rows that it must catch
    offset: float
    slope: float
    cost: float
    is_stale: int  # those three may not be up to date
    # In a falling list, what the draft saves on a row of this rule, by its weight, loss and events.
    gain_offset: float
    gain_slope: float
    gain_events: float
    # Sums over the rows that it catches.
    weight: float
    loss: float
    n_rows: float  # real ones
    events: float


class Run(Protocol):
    """The parameters and the state of one call of the kernel."""

    is_risk: int
    keeps_sums: int  # a rule's cost is more than the sum of its rows' losses
    is_ordered: int  # the order of the rules' risks matters
    is_falling: int  # each rule is to be riskier than the next
    event: int
    min_rows: float  # real rows in a new rule
    prior_rows: float  # the smoothing of the probabilities that directions must hold for
    prior_events: float
    inversion: float  # the cost of a rule that is above a riskier one,
    zigzag: float  # and the further cost if it is above a safer one too
    pair_cost: float  # of an event that is below a row of the other class
    label_share: float  # of the weight; the teacher's probabilities have the rest
    label_weight: float  # that one real event adds
    budget: float  # of real rows with the event's label; infinite if there is none
    alert_cost: float  # of each such row,
    overrun_cost: float  # and of each beyond the budget
    threshold: float  # the risk from which to flag: by the costs, or at the end of the budget
    cost_weight: float  # of a wrong label, beside the log loss
    price: float  # the loss that one unit of length must save
    change_penalty: float  # the loss that any change must save
    temperature: float
    max_rules: int  # not counting the `else`
    max_conditions: int
    n_rules: int  # likewise
    n_conditions: int
    cost: float  # of the list, if sums are kept
    sweeps: float  # how many are left; a sweep is about one move for each rule
    work: int  # how much is left, in cells read: a clock that load does not change
    random: int


FEATURE, TEST, RULE = map(record_type, (FeatureRecord, TestRecord, RuleRecord))

# The columns of `Scratch.taken`.
WEIGHT, OWNERS_LOSS, DRAFTS_LOSS, REAL, EVENTS = range(5)


class RowSets(NamedTuple):
    """What the search reads. Rows are sorted by their likeliest label."""

    features: np.ndarray  # FEATURE
    cut_lengths: np.ndarray  # float64 per bin: the further length of a cut that is not round
    bins: np.ndarray  # uint8 (rows, features)
    sets: np.ndarray  # int64 (all bins, words): a bin's rows; if ordered, with those of bins 1 on
    everyone: np.ndarray  # int64 (words)
    loss: np.ndarray  # float32 (classes, rows)
    weight: np.ndarray  # float32 per row
    counts: np.ndarray  # float32 (rows, 2): how many real rows it stands for, and how many events
    likeliest: np.ndarray  # int32 per row: the label of a rule that is grown from it
    class_start: np.ndarray  # int64 per class, and one more
    base_rates: np.ndarray  # float64 per class
    typical_loss: float  # the mean loss of a row under its worst label


class AnnealingChain(NamedTuple):
    """A list as it is being searched. A rule keeps its slot while its place changes."""

    rules: np.ndarray  # RULE per slot; the last is for the draft, a candidate rule
    tests: np.ndarray  # TEST (slots, MAX_TESTS)
    order: np.ndarray  # int64: the slots in use, in the list's order, and then the free ones
    covers: np.ndarray  # int64 (words, slots): the rows that each rule matches
    owner: np.ndarray  # uint16 per row: the slot of the first rule that matches it
    current: np.ndarray  # float32 per row: its loss


class Scratch(NamedTuple):
    words: np.ndarray  # int64 (2, words); the first holds the latest cover
    members: np.ndarray  # uint32 per row
    gains: np.ndarray  # float64 per member
    sums: np.ndarray  # float64 (features, bins)
    taken: np.ndarray  # float64 (places, 5): what the draft would take from each rule
    shuffled: np.ndarray  # uint32 per feature that is searched
    found: np.ndarray  # TEST: the best so far, and the one on trial


@helper
def noise(run: Run) -> float:
    """A random amount to add to each option's score, so that near ties go either way."""
    return -run.temperature * math.log(uniform(run))


@helper
def find_cover(rows: RowSets, tests: np.ndarray, size: int, words: np.ndarray) -> None:
    """Set `words[0]` to the rows that pass the first `size` tests."""
    cover, listed = words[0], words[1]
    for w in range(len(cover)):
        cover[w] = rows.everyone[w]
    for t in range(size):
        test = tests[t]
        first_set, mask, flip = rows.features[test.feature].first_set, test.mask, -test.negated
        is_first = True
        while mask:
            bit = lowest_bit(mask)
            mask &= mask - 1
            bits = rows.sets[first_set + (test.cut + bit if bit else 0)]
            if is_first and not mask:
                for w in range(len(cover)):
                    cover[w] &= bits[w] ^ flip
                break
            for w in range(len(cover)):
                listed[w] = (flip if is_first else listed[w]) ^ bits[w]
            is_first = False
        for w in range(0 if is_first else len(cover)):
            cover[w] &= listed[w]


@helper
def _reassign(rows: RowSets, chain: AnnealingChain, run: Run, row: int, slot: int) -> None:
    """Give a row to another rule."""
    giver, taker = chain.rules[chain.owner[row]], chain.rules[slot]
    loss = rows.loss[taker.label, row]
    if run.keeps_sums:
        giver.is_stale = taker.is_stale = True
        giver.loss -= chain.current[row]
        taker.loss += loss
        giver.weight -= rows.weight[row]
        taker.weight += rows.weight[row]
        giver.n_rows -= rows.counts[row, 0]
        taker.n_rows += rows.counts[row, 0]
        giver.events -= rows.counts[row, 1]
        taker.events += rows.counts[row, 1]
    chain.owner[row], chain.current[row] = slot, loss


@helper
def insert(rows: RowSets, chain: AnnealingChain, scratch: Scratch, run: Run) -> None:
    """Put the rule in the first free slot at its place."""
    rules, order, cover = chain.rules, chain.order, scratch.words[0]
    slot = order[run.n_rules + 1]
    rule = rules[slot]
    rule.weight = rule.loss = rule.n_rows = rule.events = 0.0
    rule.is_stale, rule.direction = True, direction_of(rows, chain.tests[slot], rule.n_tests)
    find_cover(rows, chain.tests[slot], rule.n_tests, scratch.words)
    for place in range(run.n_rules + 1, rule.place, -1):
        order[place] = order[place - 1]
        rules[order[place]].place = place
    order[rule.place] = slot
    run.n_rules += 1
    run.n_conditions += rule.n_tests
    for w in range(len(cover)):
        chain.covers[w, slot] = cover[w]
    for k in range(list_members(cover, scratch.members)):
        row = scratch.members[k]
        if rules[chain.owner[row]].place > rule.place:
            _reassign(rows, chain, run, row, slot)


@helper
def remove(
    rows: RowSets, chain: AnnealingChain, scratch: Scratch, run: Run, place: int
) -> tuple[float, int]:
    """Move a rule to the first free slot. List its rows; return their saving and count."""
    rules, order, cover = chain.rules, chain.order, scratch.words[0]
    slot = order[place]
    for later in range(place, run.n_rules):
        order[later] = order[later + 1]
        rules[order[later]].place = later
    order[run.n_rules] = slot
    run.n_rules -= 1
    run.n_conditions -= rules[slot].n_tests
    find_cover(rows, chain.tests[slot], rules[slot].n_tests, scratch.words)
    saved, count = 0.0, 0
    for k in range(list_members(cover, scratch.members)):
        row = scratch.members[k]
        if chain.owner[row] == slot:
            word, bit, later = np.uint32(row >> 6), 1 << np.int64(row & 63), place
            while not chain.covers[word, order[later]] & bit:
                later += 1
            saved -= chain.current[row]
            _reassign(rows, chain, run, row, order[later])
            saved += chain.current[row]
            scratch.members[count] = row
            count += 1
    run.work -= 8 * count + 2 * run.n_rules
    return saved, count


@helper
def direction_of(rows: RowSets, tests: np.ndarray, size: int) -> int:
    direction = 0
    for t in range(size):
        own = rows.features[tests[t].feature].direction * (tests[t].mask != GAP)
        direction |= RISKIER + SAFER - own if own and tests[t].negated else own
    return direction


@helper
def refit_rule(
    rows: RowSets, run: Run, rule: RuleRecord, weight: float, loss: float, real: float
) -> float:
    """Set a rule's offset and slope for rows with these sums, and return what they then cost."""
    rule.is_stale, rule.offset, rule.slope = True, 0.0, 1.0
    if run.is_risk:
        base = rows.base_rates[rule.label]
        share = (max(weight - loss, 0.0) + _PRIOR_ROWS * base) / (max(weight, loss) + _PRIOR_ROWS)
        set_share(run, rule, share, base)
    elif rule.label == run.event:
        rule.offset = run.alert_cost
    return rule.offset * weight + rule.slope * loss + FORBIDDEN * (real < rule.min_rows)


@helper
def set_share(run: Run, rule: RuleRecord, share: float, base: float) -> None:
    """Make the rule's cost the log loss of this share of its label, less that of the base rate."""
    share = min(share, 1 - 1e-9)
    rule.offset = math.log(base / share)
    rule.slope = math.log((1 - base) / (1 - share)) - rule.offset
    # With costs, add the loss of the label that this share will get.
    threshold = run.threshold if rule.label == run.event else 1 - run.threshold
    if share >= threshold:
        rule.slope += run.cost_weight * threshold
    else:
        rule.offset += run.cost_weight * (1 - threshold)
        rule.slope -= run.cost_weight * (1 - threshold)


@helper
def list_cost(rows: RowSets, chain: AnnealingChain, scratch: Scratch, run: Run) -> float:
    """Refit the rules whose rows have changed, and return the list's cost from their sums."""
    cost = 0.0
    for place in range(run.n_rules + 1):
        rule = chain.rules[chain.order[place]]
        if rule.is_stale or not run.is_risk:
            rule.cost = refit_rule(rows, run, rule, rule.weight, rule.loss, rule.n_rows)
            rule.is_stale = False
        cost += rule.cost
    return cost + joint_cost(chain, scratch.taken, run, run.n_rules + 1)


@helper
def expected_events(run: Run, weight: float, loss: float, events: float) -> float:
    """The weight of events that the teacher expects among rows with these sums."""
    return (weight - loss - run.label_weight * events) / (1 - run.label_share)


@helper
def joint_cost(chain: AnnealingChain, taken: np.ndarray, run: Run, draft_place: int) -> float:
    """The cost of the rules' order and of an overrun budget, with the draft at a place, if any.

    The list keeps its directions if each RISKIER rule is at least as risky as all the rules below
    it, and each SAFER rule at most as risky.
    """
    if not run.is_ordered and run.budget == np.inf:
        return 0.0
    highest, lowest, highest_rate, n_broken, alerts, cost = -np.inf, np.inf, 0.0, 0, 0.0, 0.0
    drafts_real = drafts_events = drafts_weight = drafts_loss = events_below = 0.0
    for place in range(run.n_rules, -1, -1):
        rule, sums = chain.rules[chain.order[place]], taken[place]
        real, events, weight, loss = rule.n_rows, rule.events, rule.weight, rule.loss
        if place >= draft_place:
            real, drafts_real = real - sums[REAL], drafts_real + sums[REAL]
            events, drafts_events = events - sums[EVENTS], drafts_events + sums[EVENTS]
            weight, drafts_weight = weight - sums[WEIGHT], drafts_weight + sums[WEIGHT]
            loss, drafts_loss = loss - sums[OWNERS_LOSS], drafts_loss + sums[OWNERS_LOSS]
        for _ in range(1 + (place == draft_place)):
            risk = (events + run.prior_events) / max(real + run.prior_rows, 1e-9)
            is_inverted = risk < highest
            if run.is_falling:
                expected = expected_events(run, weight, loss, events)
                cost += run.pair_cost * (weight - expected) * (events_below + expected / 2)
                events_below += expected
                if real < 1e-3:  # an old rule that no row reaches has no risk here
                    risk, is_inverted = highest, False
                else:
                    is_inverted |= events / real < highest_rate - 1e-9
                    highest_rate = max(highest_rate, events / real)
            cost += is_inverted * (run.inversion + run.zigzag * (risk > lowest))
            n_broken += rule.direction & RISKIER != 0 and risk < highest
            n_broken += rule.direction & SAFER != 0 and risk > lowest
            highest, lowest = max(highest, risk), min(lowest, risk)
            alerts += real * (rule.label == run.event)
            rule, real, events = chain.rules[-1], drafts_real, drafts_events
            weight, loss = drafts_weight, drafts_loss
    return cost + FORBIDDEN * n_broken + run.overrun_cost * max(alerts - run.budget, 0.0)
