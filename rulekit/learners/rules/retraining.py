"""Start the search from an old list, and change it only where the new rows call for it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from rulekit.errors import SettingError
from rulekit.language.program import Program
from rulekit.language.rules import Rule, Test
from rulekit.learners.decisions.declarations import classes_in, read_as, with_numbers
from rulekit.learners.rules.chain import LOW, MAX_TESTS
from rulekit.learners.rules.constraints import Constraints
from rulekit.learners.rules.search import BinnedList
from rulekit.passes.paths import to_paths
from rulekit.table.training import Training


@dataclass(frozen=True, eq=False)
class OldList:
    program: Program
    rules: list[Rule]  # with the new table's classes, and the `else`
    training: Training  # the new rows, as the old file declares its inputs
    widened: Training  # and with its named numbers as more columns

    @classmethod
    def of(cls, old: Program, training: Training, max_rules: int, max_conditions: int) -> Self:
        """The caps leave out the `else`. The last rules go, if the list is past them."""
        result = old.direct_block
        if result is None or old.output.classes is None:
            raise SettingError(
                "the learner rules starts from a list or a tree of labels, and the old model is "
                "neither; use the learner that made it, or shorten it first with distill"
            )
        classes = classes_in(old, training, "old model")
        training = read_as(old, training, "old model")
        widened = with_numbers(old, training)
        flat = old if result.is_flat else to_paths(old)
        old = replace(old, reasons=flat.reasons)
        *rules, last = (
            _with_classes(rule, classes, training.output.n_classes)
            for rule in flat.blocks[-1].rules
        )
        if any(len(rule.tests) > MAX_TESTS for rule in rules):
            raise SettingError(
                f"a rule of the old model has more than {MAX_TESTS} tests; shorten it with simplify"
            )
        columns = widened.table.by_name
        rules = [rule for rule in rules if all(test.subject in columns for test in rule.tests)]
        sizes = np.cumsum([sum(1 + test.op.is_range for test in rule.tests) for rule in rules])
        n_kept = min(max_rules, int(np.count_nonzero(sizes <= max_conditions)))
        return cls(old, [*rules[:n_kept], last], training, widened)

    @cached_property
    def tests(self) -> dict[Test, int]:
        """Its different tests, numbered."""
        tests = dict.fromkeys(test for rule in self.rules for test in rule.tests)
        return {test: number for number, test in enumerate(tests)}

    def binned(self, first_feature: int, min_rows: float) -> BinnedList:
        """The list for the kernel, in which each test is a feature of its own, of no length."""
        found = BinnedList.blank(self.rules[-1].outcome, len(self.rules) - 1)
        for origin, (rule, slot, tests) in enumerate(zip(self.rules, found.rules, found.tests)):
            slot.label, slot.n_tests, slot.min_rows = rule.outcome, len(rule.tests), min_rows
            slot.place = slot.origin = origin
            features = [first_feature + self.tests[test] for test in rule.tests]
            tests["feature"][: len(features)] = features
            tests["mask"] = LOW
        return found

    def labelled(
        self, constraints: Constraints, rules: Sequence[Rule], margin: float
    ) -> list[Rule]:
        """An old rule keeps its label unless another saves more than `margin` standard errors."""
        coverage, kept = constraints.coverage, []
        odds = np.ones(len(coverage.costs))
        odds[constraints.event] = self.training.goal.odds
        fresh = constraints.labelled(rules, odds)
        for was, now in zip(rules, fresh):
            counts = np.array(now.counts) * coverage.rows_per_weight
            saving = odds * (coverage.costs[:, was.outcome] - coverage.costs[:, now.outcome])
            is_old = not was.tests or any(test in self.tests for test in was.tests)
            if not counts.any():
                # No new row says anything about it, so its old counts give its probability.
                now = was._replace(approximate=bool(was.counts))
            elif is_old and counts @ saving / margin <= np.sqrt(counts @ saving**2):
                now = now._replace(outcome=was.outcome)
            kept.append(now)
        if constraints.directions or constraints.is_falling:
            risks = constraints.risks(rules)
            flagged = np.array([rule.outcome == constraints.event for rule in kept])
            if risks[flagged].min(initial=2) <= risks[~flagged].max(initial=-1):
                return fresh  # the labels must follow the risks, or they could break the order
        return kept

    def continued(self, learned: Program) -> Program:
        """The learned rules, in the old file: with its steps, its comments and its abstentions."""
        old = self.program
        return replace(
            learned,
            inputs=self.training.inputs,
            output=replace(learned.output, comments=old.output.comments),
            steps=old.steps,
            result=replace(learned.blocks[-1], comments=old.result.comments),
            header=old.header,
            footer=old.footer,
            abstentions=old.abstentions,
            reasons=old.reasons,
        )


def _with_classes(rule: Rule, classes: Sequence[int], n_classes: int) -> Rule:
    counts = np.bincount(classes, rule.counts, n_classes).tolist() if rule.counts else ()
    return rule._replace(outcome=classes[rule.outcome], counts=tuple(counts))
