"""The search's one kernel: many small changes to a list, at one temperature."""

from typing import Any

import numpy as np

from rulekit.kernels import helper, kernel
from rulekit.learners.rules.chance import jitter, uniform
from rulekit.learners.rules.drafting import choose_place, grow, revise
from rulekit.learners.rules.layout import MAX_TESTS, RULE_LENGTH, Chain, Rows, Scratch
from rulekit.learners.rules.listing import insert, lift


@kernel
def anneal(rows: Rows, chain: Chain, scratch: Scratch, runs: np.ndarray, waiting: int) -> None:
    """Insert the rules that wait in the first free slots, then move until the budget is spent."""
    run, draft = runs[0], len(chain.rules) - 1
    for _ in range(waiting):
        insert(rows, chain, scratch, run)
    while run.sweeps > 0 and run.work > 0:
        run.sweeps -= 1 / (run.n_rules + 5)
        choice = uniform(run)
        full = run.n_rules == run.max_rules or run.n_conditions == run.max_conditions
        old, orphans = -np.inf, 0
        if run.n_rules and (full or choice < 0.8):
            saved, orphans = lift(
                rows, chain, scratch.members, run, int(uniform(run) * run.n_rules)
            )
            old = saved - _price(chain, chain.order[run.n_rules + 1], run) + jitter(run)
            run.work -= 8 * orphans + 2 * run.n_rules
        free = chain.order[run.n_rules + 1]
        if choice < 0.65 and old > -np.inf:
            _copy(chain, free, draft)
        else:
            seed = _seed(chain.current, scratch.members, orphans * (choice < 0.8), run, rows.bonus)
            grow(rows, chain, scratch, run, seed)
        new = _polish(rows, chain, scratch, run) - _price(chain, draft, run) + jitter(run)
        if max(old, new) > jitter(run):
            if new > old:
                _copy(chain, draft, free)
            insert(rows, chain, scratch, run)


@helper
def _polish(rows: Rows, chain: Chain, scratch: Scratch, run: Any) -> float:
    draft = chain.rules[-1]
    saved = choose_place(rows, chain, scratch, run)
    # A revised test goes to the end, so counting down visits each one once.
    for t in range(draft.size - 1, -2, -1):
        if t >= 0 or draft.size < min(MAX_TESTS, run.max_conditions - run.n_conditions):
            saved = revise(rows, chain, scratch, run, t if t >= 0 else draft.size, saved)
    return saved


@helper
def _seed(current: np.ndarray, members: np.ndarray, count: int, run: Any, typical: float) -> int:
    """One of the members, or of all rows if there are none: most likely one that is wrong now."""
    row = 0
    for _ in range(300):
        row = members[int(uniform(run) * count)] if count else int(uniform(run) * len(current))
        if current[row] > typical * uniform(run):
            break
    return row


@helper
def _price(chain: Chain, slot: int, run: Any) -> float:
    length = RULE_LENGTH
    for t in range(chain.rules[slot].size):
        length += chain.tests[slot, t].length
    return run.price * length


@helper
def _copy(chain: Chain, source: int, target: int) -> None:
    chain.rules[target] = chain.rules[source]
    for t in range(chain.rules[source].size):
        chain.tests[target, t] = chain.tests[source, t]
