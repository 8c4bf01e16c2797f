"""Which rules and cuts the rows have exercised, by following each row through each block."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rulekit.audit.verification.probes import sides_of
from rulekit.audit.verification.targets import Targets
from rulekit.language.rules import CUT_OPS, Test
from rulekit.passes.regions.axes import one_sided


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


class Tracer:
    def __init__(self, blocks: Sequence[Targets]) -> None:
        self.traces = [_Trace(targets) for targets in blocks]

    def follow(self, values: Mapping[str, Any]) -> None:
        """`values` are a row's inputs and steps, as the interpreter gives them."""
        for trace in self.traces:
            trace.follow(values)

    def coverage(self) -> Coverage:
        totals = [sum(counts) for counts in zip(*(trace.counts() for trace in self.traces))]
        return Coverage(*totals or [0] * 5)


class _Trace:
    def __init__(self, targets: Targets) -> None:
        self.targets, self.rules = targets, targets.block.rules
        self.subjects = {name: axis.subject for name, axis in targets.space.axes.items()}
        self.fired: set[int] = set()
        # For each rule tried so far, its cuts with the sides that are still to be seen.
        self.unseen: dict[int, dict[Test, set[Any]]] = {}

    def follow(self, values: Mapping[str, Any]) -> None:
        position, subjects = 0, self.subjects
        while True:
            rule = self.rules[position]
            failed = [
                t for t in rule.tests if not t.holds(values[t.subject], subjects[t.subject].default)
            ]
            if len(failed) < 2:
                self._note(position, failed, values)
            if failed:
                position = self.targets.next_rule[position]
            elif rule.outcome is None:
                position += 1
            else:
                self.fired.add(position)
                return

    def counts(self) -> tuple[int, int, int, int, int]:
        cuts = [sides for r in range(len(self.rules)) for sides in self._cuts(r).values()]
        block, covered = self.targets.block, sum(not sides for sides in cuts)
        return block.n_outcomes, len(self.fired), len(self.targets.dead), len(cuts), covered

    def _note(self, position: int, failed: list[Test], values: Mapping[str, Any]) -> None:
        """A cut counts as tried only on a row that passes the rule's other tests."""
        for cut, sides in self._cuts(position).items():
            value = values[cut.subject]
            if sides and value is not None and (not failed or cut in one_sided(failed[0])):
                sides.discard(value if cut.subject in self.targets.inputs else cut.holds(value))

    def _cuts(self, position: int) -> dict[Test, set[Any]]:
        if position not in self.unseen:
            parts = (part for test in self.rules[position].tests for part in one_sided(test))
            self.unseen[position] = {
                cut: self._sides(position, cut) for cut in parts if cut.op in CUT_OPS
            }
        return self.unseen[position]

    def _sides(self, position: int, cut: Test) -> set[Any]:
        """For an input, the two values that the cut parts. For a named number, pass and fail."""
        is_input = cut.subject in self.targets.inputs
        sides = sides_of(self.subjects[cut.subject].kind, cut) if is_input else (True, False)
        return {side for side in sides if (position, cut, side) not in self.targets.out_of_reach}
