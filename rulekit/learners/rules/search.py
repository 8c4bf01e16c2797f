"""Search for the list with the best balance of loss and length, in several chains at once."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from rulekit.learners.rules.annealing import FEW_TESTS, RULE_LENGTH, SURPLUS_LENGTH, anneal
from rulekit.learners.rules.chain import (
    FEATURE,
    FORBIDDEN,
    MAX_TESTS,
    RULE,
    TEST,
    AnnealingChain,
    RowSets,
    Run,
    Scratch,
)
from rulekit.learners.rules.losses import RowLosses
from rulekit.learners.shared.binning import MAX_BINS, Feature
from rulekit.learners.shared.bitsets import packed, sets_by_code
from rulekit.learners.shared.kernel_state import seeded
from rulekit.progress import Advance
from rulekit.threads import in_parallel


class _Stage(NamedTuple):
    """The best lists of the stage before, each cooled from one temperature to another."""

    chains: int
    rounds: int
    hottest: float  # as a share of the price
    coolest: float
    sweeps: float  # for each chain
    share: float  # of the work


_STAGES = (_Stage(4, 5, 0.6, 0.3, 15, 0.25), _Stage(2, 10, 0.4, 0.1, 40, 0.75))
_FALLING_STAGES = (_Stage(2, 4, 0.4, 0.15, 20, 1.0),)
_FROZEN = 1e-3
_GREEDY = _Stage(2, 4, _FROZEN, _FROZEN, 20, 0.5)
_FREE_LENGTH = 2  # keeps the price of the first test finite


@dataclass(frozen=True, eq=False)
class BinnedList:
    rules: np.ndarray  # RULE, in order, without the `else`
    tests: np.ndarray  # TEST (rules, MAX_TESTS)
    fallback: int
    loss: float = np.inf

    @classmethod
    def blank(cls, fallback: int, n_rules: int = 0) -> "BinnedList":
        return cls(np.zeros(n_rules, RULE), np.zeros((n_rules, MAX_TESTS), TEST), fallback)

    @property
    def n_conditions(self) -> int:
        return int(self.rules["n_tests"].sum())


@dataclass(frozen=True)
class Objective:
    """Loss plus a price for length. For labels, a longer list pays less for each further test."""

    penalty: float
    max_rules: int  # not counting the `else`
    max_conditions: int
    effort: float = 1.0
    work: float = 1e9  # cells to read at an effort of 1: large tables end on this, not on sweeps
    is_linear: bool = False  # every test has the same price
    change_penalty: float = 0.0  # for any change, as a share of the price
    parameters: Mapping[str, float] = field(default_factory=dict)  # further fields of Run

    @property
    def is_falling(self) -> bool:
        return bool(self.parameters.get("is_falling"))

    @property
    def stages(self) -> Sequence[_Stage]:
        return _FALLING_STAGES if self.is_falling else _STAGES

    def length(self, found: BinnedList) -> float:
        sizes = found.rules["n_tests"]
        surplus = (sizes - FEW_TESTS).clip(0).sum() if self.parameters.get("is_risk") else 0
        of_tests = found.tests["length"][np.arange(MAX_TESTS) < sizes[:, None]].sum()
        return float(RULE_LENGTH * len(sizes) + SURPLUS_LENGTH * surplus + of_tests)

    def value(self, found: BinnedList) -> float:
        length = self.length(found)
        priced = length if self.is_linear else 2 * math.sqrt(length + _FREE_LENGTH)
        return found.loss + self.penalty * priced

    def price(self, found: BinnedList) -> float:
        """What one more unit of length adds to the value."""
        if self.is_linear:
            return self.penalty
        return self.penalty / math.sqrt(self.length(found) + _FREE_LENGTH)

    def is_full(self, found: BinnedList) -> bool:
        return len(found.rules) >= self.max_rules or found.n_conditions >= self.max_conditions


class FixedTest(NamedTuple):
    """A test of an old list. The search may keep it or drop it, but never proposes it."""

    subject: str
    passes: np.ndarray  # bool per searched row
    direction: int


def arrange(
    features: Sequence[Feature],
    losses: RowLosses,
    random: Generator,
    digit_length: float = 0.0,
    directions: Mapping[str, int] | None = None,
    fixed: Sequence[FixedTest] = (),
    steering: Collection[str] = (),
) -> RowSets:
    """Lay the rows out for the kernel. A needless digit in a cut adds `digit_length`.

    No test will ask only whether one of the columns in `steering` is present.
    """
    order = random.permutation(len(losses.weight))
    order = order[losses.likeliest[order].astype(np.uint16).argsort(kind="stable")]
    bins, likeliest = losses.bins.take(order, axis=1), losses.likeliest[order]
    loss = np.ascontiguousarray(losses.loss[:, order])
    records = _feature_records(features, directions or {}, fixed)
    records["only_steers"][: len(features)] = [f.column.name in steering for f in features]
    cut_lengths, sets = np.zeros(records["n_bins"].sum()), []
    for feature, start, line in zip(features, records["first_set"], bins):
        sets.append(sets_by_code(line, feature.n_bins))
        if not feature.nominal:
            np.bitwise_or.accumulate(sets[-1][1:], out=sets[-1][1:])
            digits = feature.excess_digits()
            cut_lengths[start : start + len(digits)] = digit_length * (digits - digits.min())
    # A fixed test's rows are bin 1 of its feature.
    sets += [sets_by_code(test.passes[order], 2) for test in fixed]
    return RowSets(
        records,
        cut_lengths,
        np.ascontiguousarray(bins.T),
        np.vstack(sets),
        packed(np.ones(len(order), np.bool_)),
        loss,
        losses.weight[order],
        losses.counts[order],
        likeliest.astype(np.int32),
        np.searchsorted(likeliest, np.arange(len(loss) + 1)),
        losses.base_rates,
        float(loss.max(axis=0).mean()) or 1.0,
    )


def _feature_records(
    features: Sequence[Feature], directions: Mapping[str, int], fixed: Sequence[FixedTest]
) -> np.ndarray:
    records = np.zeros(len(features) + len(fixed), FEATURE)
    names = [feature.column.name for feature in features]
    own, extra = np.split(records, [len(features)])
    own["n_bins"], extra["n_bins"] = [feature.n_bins for feature in features], 2
    own["nominal"] = [feature.nominal for feature in features]
    own["takes_gaps"] = [feature.takes_gaps for feature in features]
    own["direction"] = [0 if f.nominal else directions.get(f.column.name, 0) for f in features]
    extra["direction"] = [test.direction for test in fixed]
    own["searched"] = np.arange(len(features))
    extra["searched"] = [names.index(t.subject) if t.subject in names else -1 for t in fixed]
    records["first_set"] = np.cumsum(records["n_bins"]) - records["n_bins"]
    # A test picked from many fits noise more easily, so its length is the bits that name it.
    bits = np.log2(2 * len(features) * np.maximum(1, own["n_bins"] - 2 - own["nominal"]))
    own["length"] = bits / bits.mean()
    return records


@dataclass(frozen=True, eq=False)
class Search:
    rows: RowSets
    objective: Objective
    advance: Advance = lambda _: None  # gets 1 in all from a search

    def best(self, random: Generator) -> BinnedList:
        """Anneal from an empty list."""
        # The label of the `else` shapes the whole list, so the chains start from different ones.
        fallbacks = np.argsort(self.rows.loss.sum(axis=1, dtype=np.float64), kind="stable")
        stages, parameters = self.objective.stages, self.objective.parameters
        if "budget" in parameters:
            fallbacks = np.array([1 - int(parameters["event"])])
        elif self.objective.is_falling:
            fallbacks = np.array([int(parameters["event"])])
        lists = list(map(BinnedList.blank, np.resize(fallbacks, stages[0].chains).tolist()))
        for stage in stages:
            lists = self._run_stage(stage, lists, random)
        return lists[0]

    def refined(self, start: BinnedList, random: Generator, reheat: bool) -> BinnedList:
        """Improve a given list greedily or, with `reheat`, by annealing it again."""
        stage = self.objective.stages[-1] if reheat else _GREEDY
        return self._run_stage(stage, [replace(start, loss=np.inf)] * stage.chains, random)[0]

    def _run_stage(
        self, stage: _Stage, lists: list[BinnedList], random: Generator
    ) -> list[BinnedList]:
        jobs = zip(lists, random.spawn(stage.chains))
        cooled = in_parallel(lambda job: self._cooled(stage, *job), jobs)
        return sorted(cooled, key=self.objective.value)

    def _cooled(self, stage: _Stage, found: BinnedList, random: Generator) -> BinnedList:
        objective, share = self.objective, stage.share / stage.chains / stage.rounds
        best, factor, growth = found, 1.0, 1.3 if objective.is_linear else 2.2
        temperatures = np.geomspace(stage.hottest, stage.coolest, stage.rounds - 1).tolist()
        for k, temperature in enumerate([*temperatures, _FROZEN]):
            # A list at its cap is stuck until a higher price makes its weakest parts give way.
            factor = factor * growth if objective.is_full(found) else max(1.0, factor / 1.3)
            is_late = k >= stage.rounds - 2 or stage is _GREEDY
            price = objective.price(found) * (1.0 if is_late else factor)
            parameters = {
                "price": price,
                "temperature": temperature * price,
                "change_penalty": objective.change_penalty * price,
                "sweeps": objective.effort * stage.sweeps / stage.rounds,
                "work": math.ceil(objective.effort * share * objective.work),
                "overrun_cost": FORBIDDEN / 1e4,
            }
            if "budget" in objective.parameters and not is_late:
                # Alerts cost more at first, or the first broad rule would use the budget up. Early
                # rounds may overrun the budget on the way to a better list.
                most, least = objective.parameters["threshold"], objective.parameters["alert_cost"]
                markup = 0.8 * (1 - k / (stage.rounds - 2))
                parameters |= {"alert_cost": least + markup * (most - least), "overrun_cost": most}
            found = self.improved(found, parameters, random)
            best = min(found, best, key=objective.value)
            self.advance(share)
        return best

    def improved(
        self, start: BinnedList, parameters: Mapping[str, float], random: Generator
    ) -> BinnedList:
        """Run the kernel once, at one temperature. `parameters` are fields of Run."""
        rows, objective, runs = self.rows, self.objective, seeded(Run, random)
        # The slots hold the `else`, the rules with room to grow in one round, and the draft.
        max_rules = min(objective.max_rules, 4 * len(start.rules) + 100)
        runs["max_rules"], runs["max_conditions"] = max_rules, objective.max_conditions
        for name, value in {"budget": np.inf, **objective.parameters, **parameters}.items():
            runs[name] = value
        chain, run = _chain(rows, start, max_rules + 2, runs["min_rows"][0]), runs[0]
        anneal(rows, chain, _scratch(rows, len(chain.rules)), runs, len(start.rules))
        slots = chain.order[: run.n_rules + 1]
        rules, tests = chain.rules[slots], chain.tests[slots]
        alerts = rules[rules["label"] == run.event]
        loss = run.cost if run.keeps_sums else chain.current.sum(dtype=np.float64)
        markup = run.alert_cost - objective.parameters.get("alert_cost", 0)
        loss -= markup * alerts["weight"].sum()
        loss += FORBIDDEN * (alerts["n_rows"].sum() > run.budget)
        end = int(np.argmin(rules["n_tests"]))  # a rule that has lost all its tests is the `else`
        return BinnedList(rules[:end], tests[:end], int(rules["label"][end]), float(loss))


def _chain(rows: RowSets, start: BinnedList, n_slots: int, min_rows: float) -> AnnealingChain:
    """A chain with only its `else`, and the list's rules waiting in the next slots."""
    rules, tests = np.zeros(n_slots, RULE), np.zeros((n_slots, MAX_TESTS), TEST)
    waiting, current = slice(1, len(start.rules) + 1), rows.loss[start.fallback].copy()
    rules[waiting], tests[waiting] = start.rules, start.tests
    last = rules[0]
    last.label, last.min_rows, last.is_stale = start.fallback, min_rows, True
    sums = (part.sum(dtype=np.float64) for part in (rows.weight, current, *rows.counts.T))
    last.weight, last.loss, last.n_rows, last.events = sums
    covers = np.zeros((len(rows.everyone), n_slots), np.int64)
    covers[:, 0] = rows.everyone
    owner = np.zeros(len(current), np.uint16)
    return AnnealingChain(rules, tests, np.arange(n_slots), covers, owner, current)


def _scratch(rows: RowSets, n_slots: int) -> Scratch:
    n_rows, n_features = rows.bins.shape
    return Scratch(
        np.empty((2, len(rows.everyone)), np.int64),
        np.empty(n_rows, np.uint32),
        np.empty(n_rows, np.float64),
        np.zeros((n_features + 3, MAX_BINS), np.float64),
        np.empty((n_slots, 5), np.float64),
        np.arange(n_features, dtype=np.uint32),
        np.zeros(2, TEST),
    )
