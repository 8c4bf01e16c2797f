"""Check a program: its claims, dead rules, needless tests, and how a table uses it."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain, islice

import numpy as np

from rulekit.audit.claims import Proof, claims_from, prove
from rulekit.audit.messages import OUT_OF_STEPS, TOO_LONG, Report, first_few, rule_text, shown
from rulekit.audit.prover import NeverFires, RequirementProver, is_searchable
from rulekit.audit.trials import MeteredInterpreter
from rulekit.language.block import Block
from rulekit.language.printer import condition_text
from rulekit.language.program import Program
from rulekit.language.rules import NO_COMMENTS
from rulekit.language.spelling import name_text
from rulekit.passes.probes import Row, RowGenerator, Values
from rulekit.passes.regions.partition import Reach, guarded_result
from rulekit.passes.regions.search import MAX_RULES, Budget, OutOfBudget
from rulekit.passes.regions.space import Box, Place, Space
from rulekit.progress import log, progress
from rulekit.runtime.recount import fired, tally
from rulekit.runtime.scoring import Scorer
from rulekit.table.data import ColumnData, Data
from rulekit.table.frames import Frame, Wanted
from rulekit.table.options import DEFAULT_OPTIONS, ReadOptions
from rulekit.table.reading import inputs_of, open_frame, read_labelled
from rulekit.wording import counted, listed, paragraphs

# The steps of search for a whole file, and the part of what is left that one question may take.
BUDGET = 2_000_000
_SHARES = 16
# How many of a rule's regions are tried for a real row, where they test named numbers.
_REGIONS_TRIED = 4
# In the order of the report. Only the first two fail a check.
KINDS = ("dead", "undecided", "needless", "unused", "unreached", "stale", "unknown")


@dataclass(frozen=True)
class Finding:
    kind: str  # one of KINDS
    message: str
    rule: str | None = None  # its name or number; None for one that opens a block and has no name
    block: str | None = None
    line: int | None = None
    hidden_by: tuple[str, ...] = ()  # for a dead rule, the rules that take its rows

    def __str__(self) -> str:
        place = "" if self.line is None else f"line {self.line}: "
        return f"{self.kind if self.kind in KINDS[:2] else 'note'}: {place}{self.message}"


@dataclass(frozen=True)
class Findings(Report):
    findings: tuple[Finding, ...]
    n_rules: int
    n_rows: int | None = None  # if there was data
    proofs: tuple[Proof, ...] = ()  # one for each claim

    @property
    def broken(self) -> list[Proof]:
        return [proof for proof in self.proofs if proof.verdict == "broken"]

    @property
    def dead(self) -> list[Finding]:
        return self.of_kind("dead")

    @property
    def undecided(self) -> list[Finding]:
        return self.of_kind("undecided")

    @property
    def notes(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.kind not in KINDS[:2]]

    @property
    def verdict(self) -> str:
        if self.broken or self.dead:
            return "broken claims" if self.broken else "dead rules"
        is_open = self.undecided or any(proof.verdict == "undecided" for proof in self.proofs)
        return "undecided" if is_open else "fine"

    def of_kind(self, kind: str) -> list[Finding]:
        return [finding for finding in self.findings if finding.kind == kind]

    def to_dict(self) -> dict[str, object]:
        return {"verdict": self.verdict, **super().to_dict()}

    def __str__(self) -> str:
        lines = [line for kind in KINDS for line in first_few(self.of_kind(kind))]
        rows = "" if self.n_rows is None else f" and {counted(self.n_rows, 'row')}"
        totals = [f"{len(self.dead):,} dead" if self.dead or self.undecided else "none is dead"]
        if self.undecided:
            totals.append(f"{len(self.undecided):,} undecided")
        if self.notes:
            totals.append(counted(len(self.notes), "note"))
        summary = f"Checked {counted(self.n_rules, 'rule')}{rows}: {', '.join(totals)}."
        if self.proofs:
            verdicts = Counter(proof.verdict for proof in self.proofs)
            totals = [f"{n:,} {verdict}" for verdict, n in sorted(verdicts.items())]
            summary += f"\nChecked {counted(len(self.proofs), 'claim')}: {', '.join(totals)}."
        return paragraphs("\n".join(map(str, self.proofs)), "\n".join(lines), summary)


def about_rule(kind: str, block: Block, position: int, outcome: int, says: str) -> Finding:
    """A finding about the rule at a position. `outcome` is its own, or the first inside it."""
    first = block.outcome_names[outcome]
    name = first if block.is_leaf[position] else block.rule_names.get(position)
    subject = f"{'the branch above ' * (name is None)}rule {rule_text(name or first)}"
    if block.name is not None:
        subject += f" of {name_text(block.name)}"
    line = None if block.lines is None else int(block.lines[position])
    return Finding(kind, f"{subject} {says}", name, block.name, line)


def check(
    program: Program,
    data: Data | None = None,
    *,
    monotone: Mapping[str, str] | None = None,
    require: str | Iterable[str] = (),
    closed: bool = False,
    budget: int | None = None,
    target: ColumnData | None = None,
    weight: ColumnData | None = None,
    count: ColumnData | None = None,
    options: ReadOptions | None = None,
) -> Findings:
    """Prove the claims, given here or in the file, and examine the rules, on a table if given.

    A rule is called dead only if it is proven so. One that is neither proven dead nor seen to
    fire, within the budget, is undecided.
    """
    steps, usage = Budget.of(budget, BUDGET), None
    given = (*program.claims, *claims_from(program, monotone, require))
    claims = dict.fromkeys(replace(claim, comments=NO_COMMENTS) for claim in given)
    if data is not None:
        frame = open_frame(data, options or DEFAULT_OPTIONS, Wanted.by(program, only=False))
        usage = Usage(program, frame, target, weight, count)
    findings: list[Finding] = []
    proofs: list[Proof] = []
    with progress("checking", len(claims) + len(program.all_blocks)) as advance:
        for claim in claims:
            proofs.append(prove(program, claim, closed=closed, budget=budget))
            advance(1)
        for block in program.all_blocks:
            checker = _BlockChecker(program, block, closed, steps)
            if usage and not closed:
                checker.seen_firing.update(usage.reached(block))
            findings += checker.dead_rules()
            findings += checker.needless_tests()
            findings += usage.findings(block, checker.dead) if usage else []
            advance(1)
    findings += _unused(program)
    findings += usage.unknown_values() if usage else []
    n_rows = usage.table.n_rows if usage else None
    n_rules = sum(block.n_outcomes for block in program.all_blocks)
    return Findings(tuple(findings), n_rules, n_rows, tuple(proofs))


def _unused(program: Program) -> Iterator[Finding]:
    for what, items in ("input", program.inputs), ("step", program.steps):
        names = [name_text(i.name or "") for i in items if i.name not in program.needed_with_values]
        if names[1:]:
            yield Finding("unused", f"the {what}s {listed(names, 12)} are not used")
        elif names:
            yield Finding("unused", f"the {what} {names[0]} is not used")


class _BlockChecker:
    def __init__(self, program: Program, block: Block, closed: bool, budget: Budget) -> None:
        # The rules of the result get only the rows that the abstentions leave.
        self.own, self.n_guards = block, len(program.abstentions) if block is program.result else 0
        block = guarded_result(program) if self.n_guards else block
        self.program, self.block, self.closed, self.budget = program, block, closed, budget
        self.space = Space(program, [block], closed, coarse=True)
        self.reach = Reach(self.space, block)
        self.numbers = set(block.subjects) - {item.name for item in program.inputs}
        # A row with no answer reaches no later step either.
        is_last = any(self.own is step for step in (program.result, *program.later_steps))
        self.needs_answer = is_last and bool(program.abstentions)
        self.seen_firing: set[int] = set()  # these two are outcomes of the block as written
        self.dead: set[int] = set()

    def dead_rules(self) -> Iterator[Finding]:
        for place in self._places():
            outcome = place.outcome - self.n_guards
            if place.rule.outcome is None or outcome in self.seen_firing:
                continue
            try:
                finding = self._why_unfired(place, outcome, self.budget.share(_SHARES))
            except OutOfBudget:
                finding = self._about(place, "undecided", f"may never fire: {self._limit()}")
            if finding:
                self.dead.update([outcome] if finding.kind == "dead" else [])
                yield finding

    def _why_unfired(self, place: Place, outcome: int, budget: Budget) -> Finding | None:
        """None if some row fires the rule."""
        regions = self.reach.regions(place, place.box, budget)
        region = next(regions, None)
        if region is None:
            return self._shadowed(place)
        # A region that tests named numbers may hold no real row.
        names = self.numbers.intersection(region)
        tried = chain([region], islice(regions, _REGIONS_TRIED - 1))
        if any(self._holds_a_real_row(box, outcome, budget) for box in tried):
            return None
        numbers, program = listed(sorted(map(name_text, names or region))), self.program
        # The prover looks only at rows with an answer.
        is_value = self.own.name in program.value_names and not program.abstentions
        if (self.own is program.result or is_value or self.needs_answer) and is_searchable(program):
            claim = NeverFires(self.own, outcome)
            verdict = RequirementProver(program, claim, self.closed).run(budget)
            if verdict.counterexample:
                return None
            if verdict.is_proved:
                says = f"can never fire: no row that gets to it has such values of {numbers}"
                says = says if names else "can never fire: all its rows get no answer"
                return self._about(place, "dead", says)
        says = f"fires only for some values of {numbers}, and no row was found that gives them"
        return self._about(place, "undecided", says)

    def needless_tests(self) -> Iterator[Finding]:
        unfinished = 0
        for place in self._places():
            is_dead = place.rule.outcome is not None and place.outcome - self.n_guards in self.dead
            if is_dead or not place.rule.tests:
                continue
            try:
                tests = self.reach.needless_tests(place, self.budget.share(_SHARES))
            except OutOfBudget:
                unfinished += 1
                continue
            if tests:
                says = f"need not test {condition_text(self.program, tests)}"
                says += ": its other tests and the rules before it settle that"
                yield self._about(place, "needless", says)
        if unfinished:
            message = f"{unfinished:,} of the rules may have needless tests: {self._limit()}"
            yield Finding("undecided", message, block=self.block.name)

    def _places(self) -> Iterator[Place]:
        return islice(self.space.places(self.block), self.n_guards, None)

    def _about(self, place: Place, kind: str, says: str) -> Finding:
        return about_rule(kind, self.block, place.position, place.outcome, says)

    def _limit(self) -> str:
        return TOO_LONG if self.block.n_outcomes > MAX_RULES else OUT_OF_STEPS

    def _shadowed(self, place: Place) -> Finding:
        """A rule that no region reaches, with the cause."""
        earlier: tuple[str, ...] = ()
        cause = "earlier rules take all its rows"
        groups = ([t for t in place.rule.tests if t.subject == name] for name in self.space.axes)
        with suppress(OutOfBudget):
            if self.space.box(place.rule.tests, {}) is None:
                tests = next(tests for tests in groups if self.space.box(tests, {}) is None)
                condition = condition_text(self.program, tests)
                cause = f"its tests are contradictory, since no row has {condition}"
            elif self.reach.boxes[place.outcome] is None:
                cause = "no row passes both its tests and those of the branches around it"
            else:
                found = self.reach.shadowing(place.outcome, self.budget.share(_SHARES))
                earlier = tuple(dict.fromkeys(self.block.outcome_names[rule] for rule in found))
                names = listed(map(rule_text, earlier))
                cause = f"rules {names} hide it" if earlier[1:] else f"rule {names} hides it"
        return replace(self._about(place, "dead", f"can never fire: {cause}"), hidden_by=earlier)

    def _holds_a_real_row(self, region: Box, outcome: int, budget: Budget) -> bool:
        def values_of(row: Row) -> Values:
            answer = self._interpreter.answer(row, budget)
            if not (self.needs_answer and answer.prediction is None):
                self.seen_firing.add(self._interpreter.first_match(self.own, answer.values)[1])
            return answer.values

        if self.numbers.isdisjoint(region) and (self.n_guards or not self.needs_answer):
            return True
        for row in self._generator.aimed_at(self.space, region, values_of):
            values_of(row)
            if outcome in self.seen_firing:
                return True
        return False

    @cached_property
    def _interpreter(self) -> MeteredInterpreter:
        return MeteredInterpreter(self.program, self.block.subjects)

    @cached_property
    def _generator(self) -> RowGenerator:
        return RowGenerator(self.program.inputs, [self.program], self.closed)


class Usage:
    """How the rows of a table use a program's rules."""

    def __init__(
        self,
        program: Program,
        frame: Frame,
        target: ColumnData | None,
        weight: ColumnData | None,
        count: ColumnData | None,
    ) -> None:
        used = program.tested_names | program.needed_with_values
        self.program, self.scorer, self.training = program, Scorer(program), None
        self.table = inputs_of(frame, program.inputs, used)
        if target is not None or frame.find(program.output.name) is not None:
            read = partial(read_labelled, target=target, weight=weight, count=count)
            self.training = read(frame, program, used=used, new_classes=True)
        elif any(block.counts.any() for block in program.blocks):
            name = name_text(program.output.name)
            log.info("%s has no column %s, so the counts are not checked", frame.source, name)

    def reached(self, block: Block) -> set[int]:
        outcomes = fired(self.scorer, block, self.table)
        if self.program.abstentions and block in self.program.later_steps:
            ended = np.asarray(self.scorer.score(self.table, rule=True).outcomes)
            outcomes = outcomes[ended < len(self.program.result.outcome_names)]
        return set(np.unique(outcomes).tolist())

    def findings(self, block: Block, dead: Collection[int]) -> Iterator[Finding]:
        positions, reached = np.flatnonzero(block.is_leaf).tolist(), self.reached(block)
        for outcome, position in enumerate(positions):
            if outcome not in reached and outcome not in dead:
                yield about_rule("unreached", block, position, outcome, "is reached by no row")
        if self.training is None or not block.counts.any():
            return
        actual = tally(block, fired(self.scorer, block, self.training.table), self.training)
        stated = np.zeros_like(actual)
        stated[:, : block.counts.shape[1]] = block.counts
        is_stale = ~np.isclose(stated, actual, 1e-9, 0.0015 * self.training.is_weighted).all(axis=1)
        # `refit` leaves an estimate on a rule that no row reaches.
        is_stale &= actual.any(axis=1) | ~np.isin(positions, list(block.approximate))
        for outcome in np.flatnonzero(is_stale).tolist():
            ours, theirs = self._counts_text(stated[outcome]), self._counts_text(actual[outcome])
            says = f"has stale counts: {ours} in the file, {theirs} in the data"
            yield about_rule("stale", block, positions[outcome], outcome, says)

    def unknown_values(self) -> Iterator[Finding]:
        from rulekit.runtime.streaming import RowCounts

        seen = RowCounts()
        seen.add([self.program.subject(column.name) for column in self.table.columns], self.table)
        for name, n_rows in seen.unseen.items():
            if n_rows and not self.program.subject(name).has_others:
                message = f"{name_text(name)} is not one of its known values in "
                message += f"{counted(n_rows, 'row')}, such as {listed(seen.examples[name])}"
                yield Finding("unknown", message)
        known = self.program.output.n_classes
        if self.training and (labels := (self.training.output.classes or ())[known:]):
            message = f"the data has labels that no rule can give: {listed(map(shown, labels))}"
            yield Finding("unknown", message)

    def _counts_text(self, counts: np.ndarray) -> str:
        classes = self.training and self.training.output.classes
        names = [f"{shown(label)}: " for label in classes] if classes else [""]
        parts = [f"{name}{count:.10g}" for name, count in zip(names, counts.tolist()) if count]
        return f"[{', '.join(parts)}]" if parts else "none"
