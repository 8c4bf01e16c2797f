"""A rule list in arrays while it is searched: inserting and lifting rules, and what they cost.

Every objective has one form. A rule has a label, and costs a row `offset * weight + slope * loss`,
where `loss` is the row's under that label. To fit labels, the slope is 1 and the offset 0. To fit
risk, the two follow from the label's share among the rule's rows, which makes the cost a log loss.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from rulekit.kernels import helper
from rulekit.learners.shared.bitsets import list_members, lowest_bit

MAX_RULES = 2048
MAX_TESTS = 16  # in one rule
GAP, LOW = 1, 2  # the bits of an ordered feature's mask
RISKIER, SAFER = 1, 2  # bits: a test starts to hold as an input moves that way
FORBIDDEN = 2.0**30  # the cost of breaking a constraint

_MODULUS = 2**31 - 1
_PRIOR_ROWS = 1.0  # at the base rate, added to each rule so that no log loss is infinite


def _record(**fields: type) -> np.dtype:
    """Its fields are attributes, in a kernel and in plain Python alike."""
    return np.dtype((np.record, list(fields.items())))


FEATURE = _record(
    first_set=np.int64,  # where its bit sets and its tolls start
    n_bins=np.int64,
    nominal=np.int64,
    length=np.float64,  # of a plain test on it
    leaning=np.int64,  # of its test `<=`: RISKIER, SAFER, both or neither
    searched=np.int64,  # the feature on which to look for a better test than one on this
)

# A test holds on the bins that its mask lists or, if it is negated, on all the others. For an
# ordered feature the bit LOW lists every bin from 1 to `cut + 1`.
TEST = _record(feature=np.int64, cut=np.int64, mask=np.int64, negated=np.int64, length=np.float64)

RULE = _record(
    label=np.int64,
    n_tests=np.int64,
    place=np.int64,
    origin=np.int64,  # the rule of an old list that it descends from, or -1
    leaning=np.int64,  # of all its tests
    fewest=np.float64,  # real rows that it must catch
    offset=np.float64,
    slope=np.float64,
    cost=np.float64,
    is_stale=np.int64,  # those three may not be up to date
    # Sums over the rows that it catches.
    weight=np.float64,
    loss=np.float64,
    n_rows=np.float64,  # real ones
    events=np.float64,
)

RUN = _record(
    is_risk=np.int64,
    is_tallied=np.int64,  # a rule's cost is more than the sum of its rows' losses
    is_ordered=np.int64,  # the order of the rules' risks matters
    event=np.int64,
    fewest=np.float64,  # real rows in a new rule
    prior_rows=np.float64,  # the smoothing of the probabilities that directions must hold for
    prior_events=np.float64,
    inversion=np.float64,  # the cost of a rule that is above a riskier one,
    zigzag=np.float64,  # and the further cost if it is above a safer one too
    budget=np.float64,  # of real rows with the event's label; infinite if there is none
    alert_cost=np.float64,  # of each such row,
    overdraft=np.float64,  # and of each beyond the budget
    edge=np.float64,  # the risk from which to flag: by the costs, or at the end of the budget
    cost_weight=np.float64,  # of a wrong label, beside the log loss
    price=np.float64,  # the loss that one unit of length must save
    toll=np.float64,  # the loss that any change must save
    heat=np.float64,
    max_rules=np.int64,  # not counting the `else`
    max_conditions=np.int64,
    n_rules=np.int64,  # likewise
    n_conditions=np.int64,
    cost=np.float64,  # of the list, if it is tallied
    sweeps=np.float64,  # how many are left; a sweep is about one move for each rule
    work=np.int64,  # how much is left, in cells read: a clock that load does not change
    random=np.int64,
)

# The columns of `Scratch.taken`.
WEIGHT, OWNERS_LOSS, DRAFTS_LOSS, REAL, EVENTS = range(5)


class RowSets(NamedTuple):
    """What the search reads. Rows are sorted by their likeliest label."""

    features: np.ndarray  # FEATURE
    tolls: np.ndarray  # float64 per bin: the further length of a cut that is not round
    bins: np.ndarray  # uint8 (rows, features)
    sets: np.ndarray  # int64 (all bins, words): a bin's rows; if ordered, with those of bins 1 on
    everyone: np.ndarray  # int64 (words)
    loss: np.ndarray  # float32 (classes, rows)
    weight: np.ndarray  # float32 per row
    counts: np.ndarray  # float32 (rows, 2): how many real rows it stands for, and how many events
    likeliest: np.ndarray  # int32 per row: the label of a rule that is grown from it
    class_start: np.ndarray  # int64 per class, and one more
    base_rates: np.ndarray  # float64 per class
    stake: float  # the mean loss of a row under its worst label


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


def new_run(random: np.random.Generator) -> np.ndarray:
    """An array of one RUN, seeded."""
    runs = np.zeros(1, RUN)
    runs["random"] = random.integers(1, _MODULUS)
    return runs


@helper
def uniform(run: Any) -> float:
    """A random number above 0 and below 1, by Lehmer's generator."""
    run.random = run.random * 48271 % _MODULUS
    return run.random / _MODULUS


@helper
def jitter(run: Any) -> float:
    """Noise to add to the worth of each option, so that near ties go either way."""
    return -run.heat * math.log(uniform(run))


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
def _hand_over(rows: RowSets, chain: AnnealingChain, run: Any, row: int, slot: int) -> None:
    """Give a row to another rule."""
    giver, taker = chain.rules[chain.owner[row]], chain.rules[slot]
    loss = rows.loss[taker.label, row]
    if run.is_tallied:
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
def insert(rows: RowSets, chain: AnnealingChain, scratch: Scratch, run: Any) -> None:
    """Put the rule in the first free slot at its place."""
    rules, order, cover = chain.rules, chain.order, scratch.words[0]
    slot = order[run.n_rules + 1]
    rule = rules[slot]
    rule.weight = rule.loss = rule.n_rows = rule.events = 0.0
    rule.is_stale, rule.leaning = True, leaning_of(rows, chain.tests[slot], rule.n_tests)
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
            _hand_over(rows, chain, run, row, slot)


@helper
def lift(
    rows: RowSets, chain: AnnealingChain, scratch: Scratch, run: Any, place: int
) -> tuple[float, int]:
    """Move a rule to the first free slot, and list its rows. Return their saving and count."""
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
            _hand_over(rows, chain, run, row, order[later])
            saved += chain.current[row]
            scratch.members[count] = row
            count += 1
    run.work -= 8 * count + 2 * run.n_rules
    return saved, count


@helper
def leaning_of(rows: RowSets, tests: np.ndarray, size: int) -> int:
    leaning = 0
    for t in range(size):
        own = rows.features[tests[t].feature].leaning * (tests[t].mask != GAP)
        leaning |= RISKIER + SAFER - own if own and tests[t].negated else own
    return leaning


@helper
def grade(rows: RowSets, run: Any, rule: Any, weight: float, loss: float, real: float) -> float:
    """Set a rule's offset and slope for rows with these sums, and return what they then cost."""
    rule.is_stale, rule.offset, rule.slope = True, 0.0, 1.0
    if run.is_risk:
        base = rows.base_rates[rule.label]
        share = (max(weight - loss, 0.0) + _PRIOR_ROWS * base) / (max(weight, loss) + _PRIOR_ROWS)
        set_share(run, rule, share, base)
    elif rule.label == run.event:
        rule.offset = run.alert_cost
    return rule.offset * weight + rule.slope * loss + FORBIDDEN * (real < rule.fewest)


@helper
def set_share(run: Any, rule: Any, share: float, base: float) -> None:
    """Make the rule's cost the log loss of this share of its label, less that of the base rate."""
    share = min(share, 1 - 1e-9)
    rule.offset = math.log(base / share)
    rule.slope = math.log((1 - base) / (1 - share)) - rule.offset
    # With costs, add the loss of the label that this share will get.
    edge = run.edge if rule.label == run.event else 1 - run.edge
    if share >= edge:
        rule.slope += run.cost_weight * edge
    else:
        rule.offset += run.cost_weight * (1 - edge)
        rule.slope -= run.cost_weight * (1 - edge)


@helper
def list_cost(rows: RowSets, chain: AnnealingChain, scratch: Scratch, run: Any) -> float:
    """Grade the rules whose rows have changed, and return the cost of a tallied list."""
    cost = 0.0
    for place in range(run.n_rules + 1):
        rule = chain.rules[chain.order[place]]
        if rule.is_stale or not run.is_risk:
            rule.cost = grade(rows, run, rule, rule.weight, rule.loss, rule.n_rows)
            rule.is_stale = False
        cost += rule.cost
    return cost + joint_cost(chain, scratch.taken, run, run.n_rules + 1)


@helper
def joint_cost(chain: AnnealingChain, taken: np.ndarray, run: Any, draft_place: int) -> float:
    """The cost of the rules' order and of an overrun budget, with the draft at a place, if any.

    The list keeps its directions if each rule that leans to the risky side is at least as risky
    as all the rules below it, and likewise for the safe side.
    """
    if not run.is_ordered and run.budget == np.inf:
        return 0.0
    highest, lowest, n_broken, alerts, cost = -np.inf, np.inf, 0, 0.0, 0.0
    drafts_real = drafts_events = 0.0
    for place in range(run.n_rules, -1, -1):
        rule = chain.rules[chain.order[place]]
        real, events = rule.n_rows, rule.events
        if place >= draft_place:
            real, events = real - taken[place, REAL], events - taken[place, EVENTS]
            drafts_real += taken[place, REAL]
            drafts_events += taken[place, EVENTS]
        for _ in range(1 + (place == draft_place)):
            risk = (events + run.prior_events) / max(real + run.prior_rows, 1e-9)
            cost += (risk < highest) * (run.inversion + run.zigzag * (risk > lowest))
            n_broken += rule.leaning & RISKIER != 0 and risk < highest
            n_broken += rule.leaning & SAFER != 0 and risk > lowest
            highest, lowest = max(highest, risk), min(lowest, risk)
            alerts += real * (rule.label == run.event)
            rule, real, events = chain.rules[-1], drafts_real, drafts_events
    return cost + FORBIDDEN * n_broken + run.overdraft * max(alerts - run.budget, 0.0)
