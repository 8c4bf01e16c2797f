"""Claims about a program, and their proofs: a direction, or a label for a region."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from rulekit.audit.bounds import RANGE
from rulekit.audit.messages import (
    TOO_LONG,
    Prediction,
    Report,
    answer_of,
    answer_text,
    natural_row,
    row_text,
    rule_text,
    shown,
)
from rulekit.audit.prover import (
    Counterexample,
    MonotoneProver,
    Prover,
    RequirementProver,
    is_searchable,
)
from rulekit.errors import ClaimError, SettingError, suggestion
from rulekit.language.block import Block
from rulekit.language.claims import Claim, Monotone, ValueRequirement
from rulekit.language.parser import parse_requirement
from rulekit.language.printer import claim_text
from rulekit.language.program import Input, Program
from rulekit.language.spelling import name_text
from rulekit.language.values import Kind
from rulekit.passes.regions.search import Budget
from rulekit.progress import log
from rulekit.runtime.reference import Answer
from rulekit.table.data import Cell
from rulekit.wording import as_list, listed, quoted

# The steps of search for each claim.
BUDGET = 2_000_000
# `reversal` looks only at models up to this size, with so many steps in all.
_FEW_RULES, _FEW_STEPS = 300, 40_000
# A row with more inputs is shown by those that the search settled.
_SHOWN_INPUTS = 8
IN_RANGE = "proved in range"


@dataclass(frozen=True)
class Case:
    """A row, and what the program makes of it."""

    row: dict[str, Cell]  # as `predict_one` takes it
    answer: Prediction
    probability: float | None  # of the event
    rule: str
    values: dict[str, Prediction] = field(default_factory=dict)  # the steps that a claim tests

    def __str__(self) -> str:
        risk = "" if self.probability is None else f", at a risk of {self.probability:.6g}"
        values = f", with {row_text(self.values)}" if self.values else ""
        return answer_text(self.answer) + risk + values


@dataclass(frozen=True)
class Proof(Report):
    claim: str  # as in a rule file
    verdict: str  # proved, proved in range, broken or undecided
    cases: tuple[Case, ...] = ()  # one row that breaks a requirement, or two that break a direction
    at_fault: tuple[str, ...] = ()  # the rules that give those answers
    telling: tuple[str, ...] = ()  # the inputs to show
    limit: str | None = None  # why it is undecided, or the range that it is proved in
    event: Prediction = None  # the class whose risk a direction is about

    def __str__(self) -> str:
        whose = "" if self.event is None else f", for the risk of {answer_text(self.event)}"
        lines = [f"{self.verdict}: {self.claim}{whose}"]
        if self.limit:
            lines.append(self.limit)
        if self.cases:
            first, last = self.cases[0].row, self.cases[-1].row
            varied = [name for name in first if first[name] != last[name]]
            for case in self.cases:
                row = row_text({name: case.row[name] for name in varied or self.telling})
                lines.append(f"{row or 'any row'} gets {case}")
            if varied and (fixed := {n: first[n] for n in self.telling if n not in varied}):
                lines.append(f"both with {row_text(fixed)}")
            lines.append(f"at fault: {listed(self.at_fault, 5)}")
        return "\n    ".join(lines)


def prove(
    program: Program, claim: Claim, *, closed: bool = False, budget: int | None = None
) -> Proof:
    """`proved` holds on every possible row, and `broken` comes with rows that were really run.

    Arithmetic takes an infinity or an overflow as missing, so few directions through it hold that
    far. Those are `proved in range`, as is a requirement that is undecided beyond the range.
    """
    event = program.certain_event("a direction") if isinstance(claim, Monotone) else None
    proof = _proof(program, claim, closed, Budget.of(budget, BUDGET), beyond_range=True)
    return proof if event is None else replace(proof, event=answer_of(program, event))


def _proof(
    program: Program, claim: Claim, closed: bool, budget: Budget, beyond_range: bool = False
) -> Proof:
    text = claim_text(program, claim)
    if isinstance(claim, Monotone) and claim.subject not in program.needed:
        return Proof(text, "proved")
    if not is_searchable(program):
        return Proof(text, "undecided", limit=TOO_LONG)

    def attempt(in_range: bool, steps: Budget) -> tuple[Proof, Prover]:
        prover = (
            MonotoneProver(program, claim, closed, in_range)
            if isinstance(claim, Monotone)
            else RequirementProver(program, claim, closed, in_range)
        )
        found, limit = prover.run(steps)
        proof = Proof(text, "undecided" if limit else "proved", limit=limit)
        return _refutation(claim, text, prover, found) if found else proof, prover

    proof, prover = attempt(True, budget)
    computed = [n for n in prover.bounds.computed if program.subject(n).kind is Kind.NUMBER]
    if not (beyond_range and computed and proof.verdict == "proved"):
        return proof
    whole, _ = attempt(False, budget.share(4))
    if whole.verdict == "proved" or (whole.cases and not isinstance(claim, Monotone)):
        return whole
    names, (least, most) = listed(map(name_text, computed), 5), RANGE
    limit = f"it holds for values of {names} that are 0, or from {least:g} to {most:g} in size"
    limit += "; beyond that, it fails:" if whole.cases else "; beyond that, it is undecided"
    return replace(whole, verdict=IN_RANGE, limit=limit)


def _refutation(claim: Claim, text: str, prover: Prover, found: Counterexample) -> Proof:
    program, inputs, event = prover.program, list(prover.inputs.values()), prover.program.event
    then = [test.subject for test in claim.then] if isinstance(claim, ValueRequirement) else []
    steps = [n for n in claim.subjects if n in (*program.value_names, *then)]
    steps = [name for name in steps if name not in prover.inputs]
    cases = []
    for row, answer in zip(found.rows, found.answers):
        risk = None if event is None or answer.prediction is None else answer.probabilities[event]
        given, rule = answer_of(program, answer.prediction), program.outcome_names[answer.outcome]
        values = {name: program.natural(name, answer.values[name]) for name in steps}
        cases.append(Case(natural_row(inputs, row), given, risk, rule, values))
    shows_all = len(inputs) <= _SHOWN_INPUTS or program.block is None or program.steps
    telling = tuple(item.name for item in inputs if shows_all or item.name in found.region)
    # The rules that give the row the values which the claim is about.
    answer, first_match = found.answers[0], prover.interpreter.first_match
    giving = [b for b in program.all_blocks if b.name in then and answer.prediction is not None]
    at_fault = tuple(_block_rules(b, [first_match(b, answer.values)[1]]) for b in giving)
    at_fault = at_fault or tuple(_at_fault(prover, found.answers))
    return Proof(text, "broken", tuple(cases), at_fault, telling)


def _at_fault(prover: Prover, answers: Sequence[Answer]) -> Iterator[str]:
    """The rule that answers a row. For two rows, the rules that change between them."""
    program, interpreter = prover.program, prover.interpreter
    first, last = answers[0], answers[-1]
    names = [program.outcome_names[answer.outcome] for answer in answers]
    if len(answers) == 1 or first.outcome != last.outcome:
        yield _rules_text(names)
    changes = []
    for block in (step for step in interpreter.steps if isinstance(step, Block)):
        (was, old), (now, new) = (interpreter.first_match(block, a.values) for a in (first, last))
        before, after = (answer.values[block.name or ""] for answer in (first, last))
        text = _block_rules(block, [old, new])
        if isinstance(before, float) and before != after:
            changes.append((after - before, f"{text} ({before:.6g} -> {after:.6g})"))
        elif before != after or was.outcome != now.outcome:
            changes.append((0.0, text))
    # In a sum, the blocks that pull against the total are not to blame.
    total = sum(change for change, _ in changes)
    yield from (t for c, t in sorted(changes, key=lambda pair: -abs(pair[0])) if c * total >= 0)
    if isinstance(prover, MonotoneProver) and prover.is_computed:
        yield f"the arithmetic on {name_text(prover.name)}"


def _block_rules(block: Block, outcomes: Iterable[int]) -> str:
    return (
        f"{_rules_text(block.outcome_names[o] for o in outcomes)} of {name_text(block.name or '')}"
    )


def _rules_text(names: Iterable[str]) -> str:
    return " -> ".join(f"rule {rule_text(name)}" for name in names)


def claims_from(
    program: Program, monotone: Mapping[str, str] | None, require: str | Iterable[str]
) -> list[Claim]:
    """The claims that a user gives as options."""
    claims: list[Claim] = []
    if monotone:
        from rulekit.learners.recipe import read_directions

        claims += [_direction(program, *pair) for pair in read_directions(monotone).items()]
    return claims + [parse_requirement(text, program) for text in as_list(require)]


def _direction(program: Program, name: str, rising: bool) -> Monotone:
    item = program.named.get(name)
    if not isinstance(item, Input):
        names = [item.name for item in program.inputs]
        near = suggestion(str(name), names) or f"; its inputs are {listed(map(quoted, names))}"
        raise SettingError(
            f"--monotone names {quoted(name)}, which is not an input of the file{near}"
        )
    if not item.takes_direction:
        raise SettingError(
            f"--monotone names {quoted(name)}, which is text and has no order; "
            "--require can state what one of its values must get"
        )
    if program.output.n_classes not in (0, 2):
        raise SettingError(
            "--monotone is about the event's probability, which needs two classes; "
            f"this file has {program.output.n_classes:,}"
        )
    return Monotone(name, rising)


def keep_claims(before: Program, after: Program, change: str, remedy: str) -> None:
    """Refuse a change that breaks a claim of the file, and warn of any claim that is not proved."""
    for claim in after.claims:
        proof = prove(after, claim)
        if proof.verdict == "broken" and prove(before, claim).verdict != "broken":
            raise ClaimError(f"{change} would break a claim of the file; {remedy}\n{proof}")
        if proof.verdict not in ("proved", IN_RANGE):
            log.warning("a claim of the file is not proved\n%s", proof)


class Reversal(NamedTuple):
    """An input with which the risk rises in one place and falls in another."""

    name: str
    rising: tuple[Case, ...]
    falling: tuple[Case, ...]

    @property
    def size(self) -> float:
        moves = self.rising, self.falling
        return min(abs((a.probability or 0.0) - (b.probability or 0.0)) for a, b in moves)

    def __str__(self) -> str:
        def move(cases: tuple[Case, ...]) -> str:
            values = " to ".join(shown(case.row[self.name]) for case in cases)
            rules = [case.rule for case in cases]
            # Under a score, as on a card, the risk moves while the same rule fires.
            return f"from {values}" + (f" ({_rules_text(rules)})" if rules[0] != rules[1] else "")

        return (
            f"The risk goes both ways with {name_text(self.name)}: it rises {move(self.rising)} "
            f"on some rows, and falls {move(self.falling)} on others."
        )


def reversal(program: Program) -> Reversal | None:
    """Of the inputs on which a short model of two classes goes both ways, the most marked."""
    if program.event is None or program.n_rules > _FEW_RULES:
        return None
    found, budget = [], Budget(_FEW_STEPS)
    for item in program.used_inputs:
        if item.takes_direction and budget.steps > _FEW_STEPS // 20:
            # A row that breaks one direction goes the other way.
            claims = (Monotone(item.name, rising) for rising in (False, True))
            up, down = (_proof(program, claim, False, budget.share(4)).cases for claim in claims)
            if up and down:
                found.append(Reversal(item.name, up, down))
    return max(found, key=lambda own: own.size, default=None)
