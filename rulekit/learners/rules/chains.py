"""Run the kernel on a list, and read the list back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rulekit.language.rules import Rule
from rulekit.learners.rules.annealing import anneal
from rulekit.learners.rules.chance import new_run
from rulekit.learners.rules.features import Feature
from rulekit.learners.rules.layout import (
    MAX_BINS,
    MAX_TESTS,
    RULE,
    RULE_LENGTH,
    TEST,
    Chain,
    Rows,
    Scratch,
)


@dataclass(frozen=True, eq=False)
class BinnedList:
    rules: np.ndarray  # RULE, in order, without the `else`
    tests: np.ndarray  # TEST (rules, MAX_TESTS)
    fallback: int
    loss: float = np.inf

    @property
    def n_conditions(self) -> int:
        return int(self.rules["n_tests"].sum())

    @property
    def length(self) -> float:
        used = np.arange(MAX_TESTS) < self.rules["n_tests"][:, None]
        return RULE_LENGTH * len(self.rules) + float(self.tests["length"][used].sum())

    def written(self, features: Sequence[Feature]) -> list[Rule]:
        """The list in the language, with its `else`."""
        rules = []
        for (label, size, _), slots in zip(self.rules.tolist(), self.tests.tolist()):
            tests = (features[f].test(cut, mask, bool(no)) for f, cut, mask, no, _ in slots[:size])
            rules.append(Rule(tuple(tests), label))
        return [*rules, Rule((), self.fallback)]


def only_else(label: int) -> BinnedList:
    return BinnedList(np.zeros(0, RULE), np.zeros((0, MAX_TESTS), TEST), label)


class Round(NamedTuple):
    """The terms of one run of the kernel; see RUN."""

    price: float
    heat: float
    max_rules: int
    max_conditions: int
    sweeps: float
    work: int


def improve(rows: Rows, start: BinnedList, terms: Round, random: np.random.Generator) -> BinnedList:
    # The slots hold the `else`, the rules with room to grow in one round, and the draft.
    max_rules = min(terms.max_rules, 4 * len(start.rules) + 100)
    chain = _chain(rows, start, max_rules + 2)
    runs = new_run(random)
    for name, value in terms._replace(max_rules=max_rules)._asdict().items():
        runs[name] = value
    anneal(rows, chain, _scratch(rows, len(chain.rules)), runs, len(start.rules))
    slots = chain.order[: runs["n_rules"][0] + 1]
    # A rule that has lost all its tests is the new `else`.
    end = int(np.argmin(chain.rules["n_tests"][slots]))
    return BinnedList(
        chain.rules[slots[:end]],
        chain.tests[slots[:end]],
        int(chain.rules["label"][slots[end]]),
        float(chain.current.sum(dtype=np.float64)),
    )


def _chain(rows: Rows, start: BinnedList, n_slots: int) -> Chain:
    rules, tests = np.zeros(n_slots, RULE), np.zeros((n_slots, MAX_TESTS), TEST)
    waiting = slice(1, len(start.rules) + 1)
    rules["label"][0] = start.fallback
    rules[waiting], tests[waiting] = start.rules, start.tests
    covers = np.zeros((len(rows.everyone), n_slots), np.int64)
    covers[:, 0] = rows.everyone
    owner = np.zeros(len(rows.cheapest), np.uint16)
    return Chain(rules, tests, np.arange(n_slots), covers, owner, rows.loss[start.fallback].copy())


def _scratch(rows: Rows, n_slots: int) -> Scratch:
    n_rows, n_features = rows.bins.shape
    return Scratch(
        np.empty((2, len(rows.everyone)), np.int64),
        np.empty(n_rows, np.uint32),
        np.empty(n_rows, np.float64),
        np.empty((n_features, MAX_BINS), np.float64),
        np.empty(n_slots, np.float64),
        np.arange(n_features, dtype=np.uint32),
        np.zeros(2, TEST),
    )
