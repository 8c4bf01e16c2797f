"""Search for the list with the best balance of loss and length, in several chains at once."""

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from rulekit.learners.rules.chains import BinnedList, Round, improve, only_else
from rulekit.learners.rules.layout import Rows
from rulekit.progress import Advance
from rulekit.threads import in_parallel


class _Stage(NamedTuple):
    """The best lists of the stage before, each cooled from one heat to another."""

    chains: int
    rounds: int
    hottest: float  # as a share of the price
    coolest: float
    sweeps: float  # for each chain
    share: float  # of the work


_STAGES = (_Stage(4, 5, 0.6, 0.3, 15, 0.25), _Stage(2, 10, 0.4, 0.1, 40, 0.75))
_WORK = 3e9  # some seconds' worth: large tables run out of this before they run out of sweeps
_FROZEN = 1e-3
_FREE_LENGTH = 2  # keeps the price of the first test finite


@dataclass(frozen=True)
class Objective:
    """Loss, plus the square root of length: a longer list pays less for each further test."""

    strictness: float
    max_rules: int  # not counting the `else`
    max_conditions: int

    def value(self, found: BinnedList) -> float:
        return found.loss + 2 * self.strictness * math.sqrt(found.length + _FREE_LENGTH)

    def price(self, found: BinnedList) -> float:
        """What one more unit of length adds to the value."""
        return self.strictness / math.sqrt(found.length + _FREE_LENGTH)

    def is_full(self, found: BinnedList) -> bool:
        return len(found.rules) >= self.max_rules or found.n_conditions >= self.max_conditions


def search(
    rows: Rows, objective: Objective, effort: float, random: np.random.Generator, advance: Advance
) -> BinnedList:
    """Report 1 in all to `advance`."""
    # The label of the `else` shapes the whole list, so the chains start from different ones.
    fallbacks = np.argsort(rows.loss.sum(axis=1, dtype=np.float64), kind="stable")
    lists = [only_else(label) for label in np.resize(fallbacks, _STAGES[0].chains).tolist()]
    for stage in _STAGES:
        cool = partial(_cool, rows, objective, stage, effort, advance)
        lists = sorted(
            in_parallel(cool, zip(lists, random.spawn(stage.chains))), key=objective.value
        )
    return lists[0]


def _cool(
    rows: Rows,
    objective: Objective,
    stage: _Stage,
    effort: float,
    advance: Advance,
    job: tuple[BinnedList, np.random.Generator],
) -> BinnedList:
    found, random = job
    best, pressure = found, 1.0
    share = stage.share / stage.chains / stage.rounds
    heats = [*np.geomspace(stage.hottest, stage.coolest, stage.rounds - 1).tolist(), _FROZEN]
    for k, heat in enumerate(heats):
        # A list at its cap is stuck until a higher price makes its weakest parts give way.
        pressure = pressure * 2.2 if objective.is_full(found) else max(1.0, pressure / 1.3)
        price = objective.price(found) * (pressure if k < stage.rounds - 2 else 1.0)
        terms = Round(
            price,
            heat * price,
            objective.max_rules,
            objective.max_conditions,
            effort * stage.sweeps / stage.rounds,
            math.ceil(effort * share * _WORK),
        )
        found = improve(rows, found, terms, random)
        best = min(found, best, key=objective.value)
        advance(share)
    return best
