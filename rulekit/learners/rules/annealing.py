"""The search's one kernel: many small changes to a list, at one temperature."""

from typing import Any

import numpy as np

from rulekit.kernels import helper, kernel
from rulekit.learners.rules.chance import jitter, uniform
from rulekit.learners.rules.drafting import choose_place, grow, revise, room_for_tests
from rulekit.learners.rules.layout import RULE_LENGTH, Chain, Rows, Scratch
from rulekit.learners.rules.listing import insert, lift

# How the moves are shared. The rest grow a rule to add, or to replace any if the list is full.
_REVISE = 0.65  # lift a rule out and revise it
_REGROW = 0.15  # lift a rule out and grow another for the rows that it served
_SEED_DRAWS = 300


@kernel
def anneal(rows: Rows, chain: Chain, scratch: Scratch, runs: np.ndarray, waiting: int) -> None:
    """Insert the rules that wait in the first free slots, then move until the budget is spent.

    Each move ends in a choice between the rule that it lifted, its draft, and neither.
    """
    run, draft, members = runs[0], len(chain.rules) - 1, scratch.members
    for _ in range(waiting):
        insert(rows, chain, scratch, run)
    while run.sweeps > 0 and run.work > 0:
        run.sweeps -= 1 / (run.n_rules + 5)
        move = uniform(run)
        is_full = run.n_rules == run.max_rules or run.n_conditions == run.max_conditions
        lifts = run.n_rules > 0 and (is_full or move < _REVISE + _REGROW)
        old, n_served = -np.inf, 0
        if lifts:
            saved, n_served = lift(rows, chain, members, run, int(uniform(run) * run.n_rules))
            old = saved - _price(chain, chain.order[run.n_rules + 1], run) + jitter(run)
        free = chain.order[run.n_rules + 1]
        if lifts and move < _REVISE:
            _copy(chain, free, draft)
        else:
            n_served *= move < _REVISE + _REGROW
            grow(
                rows, chain, scratch, run, _seed(chain.current, members, n_served, run, rows.stake)
            )
        new = _polish(rows, chain, scratch, run) - _price(chain, draft, run) + jitter(run)
        if max(old, new) > jitter(run):
            if new > old:
                _copy(chain, draft, free)
            insert(rows, chain, scratch, run)


@helper
def _polish(rows: Rows, chain: Chain, scratch: Scratch, run: Any) -> float:
    """Place the draft, revise each of its tests, and try one more. Return what it then saves."""
    draft = chain.rules[-1]
    saved = choose_place(rows, chain, scratch, run)
    # A revised test goes to the end, so counting down visits each one once.
    for t in range(draft.n_tests - 1, -2, -1):
        if t >= 0 or draft.n_tests < room_for_tests(run):
            saved = revise(rows, chain, scratch, run, t if t >= 0 else draft.n_tests, saved)
    return saved


@helper
def _seed(current: np.ndarray, members: np.ndarray, count: int, run: Any, stake: float) -> int:
    """One of the members, or of all rows if there are none: most likely one that is wrong now."""
    row = 0
    for _ in range(_SEED_DRAWS):
        row = members[int(uniform(run) * count)] if count else int(uniform(run) * len(current))
        if current[row] > stake * uniform(run):
            break
    return row


@helper
def _price(chain: Chain, slot: int, run: Any) -> float:
    length = RULE_LENGTH
    for t in range(chain.rules[slot].n_tests):
        length += chain.tests[slot, t].length
    return run.price * length


@helper
def _copy(chain: Chain, source: int, target: int) -> None:
    chain.rules[target] = chain.rules[source]
    for t in range(chain.rules[source].n_tests):
        chain.tests[target, t] = chain.tests[source, t]
