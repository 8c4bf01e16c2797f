"""Measure which rules and cuts the rows of a verification exercise."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from rulekit.audit.verification.goals import BlockGoals, Cuts
from rulekit.language.program import Input, Program
from rulekit.language.rules import Rule, one_sided
from rulekit.language.values import Value
from rulekit.runtime.vectorised import holds
from rulekit.table.columns import Column, Table, column_of


@dataclass(frozen=True)
class Coverage:
    rules: int
    rules_covered: int
    rules_dead: int  # proven unable to fire
    cuts: int
    cuts_covered: int  # tried on each side that a row can reach

    def __str__(self) -> str:
        dead = f" ({self.rules_dead:,} can never fire)" if self.rules_dead else ""
        rules = f"{self.rules_covered:,} of {self.rules:,} rules{dead}"
        return f"{rules}, and {self.cuts_covered:,} of {self.cuts:,} cuts on both sides"


class CoverageTracker:
    """Follows rows through each block, to see which rules and cuts they exercise."""

    def __init__(self, program: Program, blocks: Sequence[BlockGoals]) -> None:
        self.program, self.blocks = program, blocks
        self.fired: set[tuple[BlockGoals, int]] = set()
        # For each block and rule, its cuts with the sides that are still to be seen.
        self.unseen = [list(map(own.cuts_of, range(len(own.block.rules)))) for own in blocks]

    def follow(self, rows: Sequence[Mapping[str, Value | None]]) -> None:
        """Each row has its inputs and steps, as the interpreter gives them."""
        names = {name for own in self.blocks for name in own.block.subjects}
        table = table_of(map(self.program.subject, names), rows)
        for goals, unseen in zip(self.blocks, self.unseen):
            pending = [(0, np.arange(len(rows)))]
            while pending:
                position, here = pending.pop()
                if not len(here):
                    continue
                rule = goals.block.rules[position]
                matches = self._matches(goals, rule, unseen[position], table, here)
                if rule.tests:
                    pending.append((goals.next_rule[position], here[~matches]))
                if rule.outcome is None:
                    pending.append((position + 1, here[matches]))
                elif matches.any():
                    self.fired.add((goals, position))

    def _matches(
        self, goals: BlockGoals, rule: Rule, unseen: Cuts, table: Table, rows: np.ndarray
    ) -> np.ndarray:
        """Which of these rows pass a rule. The sides of its cuts that they try are struck off."""
        values, passes = {}, {}
        for test in (part for whole in rule.tests for part in one_sided(whole)):
            name, column = test.subject, table.by_name[test.subject]
            values[name] = column.values[rows]
            here = Column(name, column.kind, values[name], column.levels)
            passes[test] = holds(test, goals.space.axes[name].subject, here)
        n_failed = sum((~passed for passed in passes.values()), np.zeros(len(rows), int))
        for cut, sides in unseen.items():
            # A cut counts as tried only on a row that passes the rule's other tests.
            x = values[cut.subject]
            tried = (n_failed == ~passes[cut]) & (x == x)
            seen = (x if cut.subject in goals.inputs else passes[cut])[tried]
            sides -= {side for side in sides if (seen == side).any()}
        return np.asarray(n_failed == 0)

    def coverage(self) -> Coverage:
        n_rules = sum(own.block.n_outcomes for own in self.blocks)
        n_dead = sum(own.n_dead for own in self.blocks)
        cuts = [sides for block in self.unseen for rule in block for sides in rule.values()]
        return Coverage(n_rules, len(self.fired), n_dead, len(cuts), cuts.count(set()))


def table_of(subjects: Iterable[Input], rows: Sequence[Mapping[str, Value | None]]) -> Table:
    columns = (column_of(s.name, s.kind, [row[s.name] for row in rows]) for s in subjects)
    return Table(tuple(columns), len(rows))
