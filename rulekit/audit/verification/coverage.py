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
        self.defaults = {name: subject.default for name, subject in self.subjects.items()}
        self.fired: set[int] = set()
        # For each rule, its cuts with the sides that are still to be seen.
        self.unseen = [self._cuts(position) for position in range(len(self.rules))]
        # Of an input, only these values can cover a cut.
        self.on_cuts: dict[str, set[Any]] = {n: set() for n in self.subjects if n in targets.inputs}
        for cut, sides in (pair for cuts in self.unseen for pair in cuts.items()):
            self.on_cuts.get(cut.subject, set()).update(sides)

    def follow(self, values: Mapping[str, Any]) -> None:
        position, defaults, on_cuts = 0, self.defaults, self.on_cuts
        while True:
            rule, failed, is_news = self.rules[position], [], False
            for test in rule.tests:
                value, near = values[test.subject], on_cuts.get(test.subject)
                is_news = is_news or near is None or value in near
                if not test.holds(value, defaults[test.subject]):
                    failed.append(test)
            if is_news and len(failed) < 2:
                self._note(position, failed, values)
            if failed:
                position = self.targets.next_rule[position]
            elif rule.outcome is None:
                position += 1
            else:
                self.fired.add(position)
                return

    def counts(self) -> tuple[int, int, int, int, int]:
        cuts = [sides for unseen in self.unseen for sides in unseen.values()]
        block, covered = self.targets.block, sum(not sides for sides in cuts)
        return block.n_outcomes, len(self.fired), len(self.targets.dead), len(cuts), covered

    def _note(self, position: int, failed: list[Test], values: Mapping[str, Any]) -> None:
        """A cut counts as tried only on a row that passes the rule's other tests."""
        for cut, sides in self.unseen[position].items():
            value = values[cut.subject]
            if sides and value is not None and (not failed or cut in one_sided(failed[0])):
                sides.discard(value if cut.subject in self.targets.inputs else cut.holds(value))

    def _cuts(self, position: int) -> dict[Test, set[Any]]:
        parts = (part for test in self.rules[position].tests for part in one_sided(test))
        return {cut: self._sides(position, cut) for cut in parts if cut.op in CUT_OPS}

    def _sides(self, position: int, cut: Test) -> set[Any]:
        """For an input, the two values that the cut parts. For a named number, pass and fail."""
        is_input = cut.subject in self.targets.inputs
        sides = sides_of(self.subjects[cut.subject].kind, cut) if is_input else (True, False)
        return {side for side in sides if (position, cut, side) not in self.targets.out_of_reach}
