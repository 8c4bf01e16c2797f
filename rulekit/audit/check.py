"""Find the rules that can never fire, and the tests and inputs that make no difference."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any

from rulekit.audit.findings import Finding, Findings, about_rule
from rulekit.audit.reach import Reach
from rulekit.audit.sampling import Row, Sampler, as_read, steps_for_a_row
from rulekit.audit.wording import OUT_OF_STEPS, TOO_LONG, listed, rule_text
from rulekit.language.block import Block
from rulekit.language.printer import condition_text
from rulekit.language.program import Program, reads
from rulekit.language.spelling import name_text
from rulekit.passes.regions.index import MAX_RULES
from rulekit.passes.regions.search import Budget, OutOfBudget
from rulekit.passes.regions.space import Box, Place, Space
from rulekit.progress import progress
from rulekit.runtime.reference import Interpreter

if TYPE_CHECKING:
    from rulekit.table.options import ReadOptions

# The steps of search for a whole file, and the part of what is left that one question may take.
BUDGET = 2_000_000
_SHARES = 16
# How many of a rule's regions are tried for a real row, where they test named numbers.
_REGIONS_TRIED = 4


def check(
    program: Program,
    data: Any = None,
    *,
    closed: bool = False,
    budget: int | None = None,
    target: Any = None,
    weight: Any = None,
    options: "ReadOptions | None" = None,
) -> Findings:
    """Examine the rules and, if it is given, how they fare on a table.

    A rule is called dead only if it is proven so. One that is neither proven dead nor seen to
    fire, within the budget, is undecided.
    """
    steps, usage = Budget.of(budget, BUDGET), None
    if data is not None:
        from rulekit.audit.usage import Usage

        usage = Usage(program, data, target, weight, options)
    findings: list[Finding] = []
    with progress("checking", len(program.blocks)) as advance:
        for block in program.blocks:
            checker = _BlockChecker(program, block, closed, steps)
            checker.seen_firing.update(usage.reached(block) if usage and not closed else ())
            findings += checker.dead_rules()
            findings += checker.needless_tests()
            findings += usage.findings(block, checker.dead) if usage else []
            advance(1)
    findings += _unused(program)
    findings += usage.unknown_values() if usage else []
    return Findings(tuple(findings), program.n_rules, usage.table.n_rows if usage else None)


def _unused(program: Program) -> Iterator[Finding]:
    needed = program.needed_by(reads(program.result))
    for what, items in ("input", program.inputs), ("step", program.steps):
        names = [name_text(item.name or "") for item in items if item.name not in needed]
        if names:
            subject = (
                f"the {what}s {listed(names, 12)} are" if names[1:] else f"the {what} {names[0]} is"
            )
            yield Finding("unused", f"{subject} not used")


class _BlockChecker:
    def __init__(self, program: Program, block: Block, closed: bool, budget: Budget) -> None:
        self.program, self.block, self.closed, self.budget = program, block, closed, budget
        self.space = Space(program, [block], closed)
        self.reach = Reach(self.space, block)
        self.numbers = set(block.subjects) - {item.name for item in program.inputs}
        self.seen_firing: set[int] = set()
        self.dead: set[int] = set()

    def dead_rules(self) -> Iterator[Finding]:
        for position, outcome, place in self._places():
            if place.rule.outcome is None or outcome in self.seen_firing:
                continue
            try:
                budget = self.budget.share(_SHARES)
                regions = self.reach.regions(place, place.box, outcome, budget)
                region = next(regions, None)
                if region is None:
                    self.dead.add(outcome)
                    yield self._dead(position, outcome, place)
                elif (names := self.numbers.intersection(region)) and not any(
                    self._holds_a_real_row(box, outcome, budget)
                    for box in [region, *islice(regions, _REGIONS_TRIED - 1)]
                ):
                    says = f"fires only for some values of {listed(sorted(map(name_text, names)))}"
                    says += ", and no row was found that gives them"
                    yield about_rule("undecided", self.block, position, outcome, says)
            except OutOfBudget:
                says = f"may never fire: {self._limit()}"
                yield about_rule("undecided", self.block, position, outcome, says)

    def needless_tests(self) -> Iterator[Finding]:
        unfinished = 0
        for position, outcome, place in self._places():
            if not place.rule.tests or (place.rule.outcome is not None and outcome in self.dead):
                continue
            try:
                tests = self.reach.needless_tests(place, outcome, self.budget.share(_SHARES))
            except OutOfBudget:
                unfinished += 1
                continue
            if tests:
                says = f"need not test {condition_text(self.program, tests)}"
                says += ": its other tests and the rules before it settle that"
                yield about_rule("needless", self.block, position, outcome, says)
        if unfinished:
            message = f"{unfinished:,} of the rules may have needless tests: {self._limit()}"
            yield Finding("undecided", message, block=self.block.name)

    def _places(self) -> Iterator[tuple[int, int, Place]]:
        outcome = 0
        for position, place in enumerate(self.space.places(self.block)):
            yield position, outcome, place
            outcome += place.rule.outcome is not None

    def _limit(self) -> str:
        return TOO_LONG if self.block.n_outcomes > MAX_RULES else OUT_OF_STEPS

    def _dead(self, position: int, outcome: int, place: Place) -> Finding:
        hiders: tuple[str, ...] = ()
        cause = "earlier rules take all its rows"
        with suppress(OutOfBudget):
            if self.space.box(place.rule.tests, {}) is None:
                cause = self._contradiction(place)
            elif self.reach.boxes[outcome] is None:
                cause = "no row passes both its tests and those of the branches around it"
            else:
                found = self.reach.hiders(outcome, self.budget.share(_SHARES))
                hiders = tuple(self.block.outcome_names[rule] for rule in found)
                names = listed(list(map(rule_text, hiders)))
                cause = f"rules {names} hide it" if hiders[1:] else f"rule {names} hides it"
        return about_rule("dead", self.block, position, outcome, f"can never fire: {cause}", hiders)

    def _contradiction(self, place: Place) -> str:
        groups = ([t for t in place.rule.tests if t.subject == name] for name in self.space.axes)
        tests = next(tests for tests in groups if self.space.box(tests, {}) is None)
        return (
            f"its tests are contradictory, since no row has {condition_text(self.program, tests)}"
        )

    def _holds_a_real_row(self, region: Box, outcome: int, budget: Budget) -> bool:
        def values_of(row: Row) -> dict[str, Any]:
            budget.spend(steps)
            values = self._interpreter.run(as_read(self.program.inputs, row)).values
            self.seen_firing.add(self._interpreter.first_match(self.block, values)[1])
            return values

        if self.numbers.isdisjoint(region):
            return True
        steps = steps_for_a_row(self.program)
        for row in self._sampler.aimed_at(self.space, region, values_of):
            values_of(row)
            if outcome in self.seen_firing:
                return True
        return False

    @cached_property
    def _interpreter(self) -> Interpreter:
        return Interpreter(self.program, self.numbers)

    @cached_property
    def _sampler(self) -> Sampler:
        return Sampler(self.program.inputs, [self.program], self.closed)
