"""Give a new model the named text and later steps of an old file, and write its grades.

The steps move as text, so the validator holds them to the new model's names, classes and values.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from rulekit.errors import RuleFileError, SettingError
from rulekit.language.block import Block
from rulekit.language.claims import Claim, ValueRequirement
from rulekit.language.expressions import PROBABILITY, Name, Pick
from rulekit.language.parser import parse
from rulekit.language.printer import claim_line, step_text, to_text
from rulekit.language.program import Input, Let, Program
from rulekit.language.rules import Op, Rule, Test
from rulekit.language.spelling import name_text
from rulekit.learners.options import Grades
from rulekit.progress import log
from rulekit.table.training import Training
from rulekit.wording import listed, quoted, read_share

GRADE = "grade"
_EXAMPLE = "as in --grades A=2%,B=5%,C=15%,D"

# Each grade, with the risk at which the next begins. The last has None.
GradeBounds = tuple[tuple[str, float | None], ...]


@dataclass(frozen=True)
class Strategy:
    """What follows a fit."""

    sources: tuple[Program, ...] = ()  # of two steps with one name, the first file's is kept
    grades: GradeBounds | None = None

    def gives_text(self, name: str | None) -> bool:
        is_grade = bool(self.grades) and name == GRADE
        return is_grade or any(name in source.named_texts for source in self.sources)

    def check(self, training: Training) -> None:
        if self.grades:
            _check_gradable(training.output.n_classes, training.table.by_name)

    def added_to(self, program: Program) -> Program:
        for source in self.sources:
            program = with_values_of(source, program)
        return with_grades(program, self.grades) if self.grades else program


def read_grades(given: Grades) -> GradeBounds:
    pairs: list[tuple[str, float | str | None]]
    if isinstance(given, str):
        parts = (part.partition("=") for part in given.split(","))
        pairs = [(name.strip(), bound.strip() if sign else None) for name, sign, bound in parts]
    elif isinstance(given, Mapping):
        pairs = [(str(name), bound) for name, bound in given.items()]
    else:
        raise SettingError(f"give the grades as a mapping or a text, {_EXAMPLE}")
    names = [name for name, _ in pairs]
    if len(names) < 2 or not all(names) or len(set(names)) < len(names):
        raise SettingError(f"--grades takes two or more different names, {_EXAMPLE}")
    bounds = [None if bound is None else read_share(bound, "--grades") for _, bound in pairs]
    cuts = [bound for bound in bounds[:-1] if bound is not None]
    if len(cuts) < len(names) - 1 or bounds[-1] not in (None, 1.0):
        raise SettingError(
            f"each grade but the last takes the risk at which the next begins, {_EXAMPLE}"
        )
    if any(low >= high for low, high in pairwise([0.0, *cuts])):
        raise SettingError(f"the risks of --grades must rise from above 0, {_EXAMPLE}")
    return tuple(zip(names, [*cuts, None]))


def with_grades(program: Program, grades: GradeBounds) -> Program:
    """With the text `grade`, in place of one that follows the result already."""
    _check_gradable(program.output.n_classes, program.without_later_steps().named)
    if not program.has_probabilities:
        raise SettingError("--grades needs probabilities, and this model gives none")
    event = program.certain_event("--grades") or 0
    steps = {step.name or "": step for step in program.later_steps}
    risk = _risk_name(program) or "risk"
    if not _risk_name(program):
        while risk in program.named or risk == program.output.name:
            risk += "_"
        steps[risk] = Let(risk, Pick(Name(PROBABILITY), event))
    rules = (Rule(() if cut is None else (Test(risk, Op.LT, cut),), name) for name, cut in grades)
    block = Block.of_text(rules, GRADE)
    if GRADE in steps:
        block = replace(block, comments=steps[GRADE].comments)
    _warn_of_empty_grades(program, grades, event)
    first = {name: step for name, step in steps.items() if name == risk} | {GRADE: block}
    graded = replace(program, later_steps=tuple((steps | first).values()))
    texts = [step_text(graded, step) for step in first.values()]
    texts += (step_text(program, step) for name, step in steps.items() if name not in first)
    texts += _value_claims(program)
    return _followed_by(program, texts, "the file's later steps do not suit these grades")


def with_values_of(source: Program, program: Program) -> Program:
    """With the source's named text and later steps, their claims, and whatever they need."""
    claims = [claim for claim in source.claims if _is_about_values(source, claim)]
    names = [*source.value_names, *(name for claim in claims for name in claim.subjects)]
    if not names:
        return program
    old_risk, new_risk, event = _risk_name(source), _risk_name(program), source.event or 0
    wanted = _lacking(source, program, names, old_risk)
    score = source.needed_by(filter(None, [source.score]))
    learned = score.intersection(block.name for block in source.blocks) - set(source.value_names)
    earlier = [step for step in source.steps if step.name in wanted and step.name != old_risk]
    if lost := [s.name for s in earlier if learned & source.needed_by([s.name or ""])]:
        raise SettingError(
            f"the steps after the result use {name_text(lost[-1] or '')}, which the new model does "
            "not have; use the learner that made the old one, or change those steps"
        )
    later = [step for step in source.later_steps if step.name != new_risk or step.name != old_risk]
    later = [step for step in later if step.name not in {s.name for s in program.later_steps}]
    if old_risk in wanted and old_risk not in source.value_names:
        later.insert(0, Let(old_risk or "", Pick(Name(PROBABILITY), event)))
    texts = [step_text(program, step) for step in program.later_steps]
    texts += (step_text(source, step) for step in later)
    texts += dict.fromkeys([*_value_claims(program), *_value_claims(source)])
    inputs = _inputs_for(source, program, source.needed_by(names))
    program = replace(program, inputs=inputs, steps=(*program.steps, *earlier))
    return _followed_by(program, texts, "the steps after the result do not suit the new model")


def _lacking(source: Program, program: Program, names: Iterable[str], risk: str | None) -> set[str]:
    """These steps of the source and what they use, as far as the program does not supply them."""
    own = {step.name for step in program.steps}
    pruned = (s for s in source.steps if s.name not in own and s.name != risk)
    return {
        name for name in replace(source, steps=tuple(pruned)).needed_by(names) if name not in own
    }


def _inputs_for(source: Program, program: Program, used: set[str]) -> tuple[Input, ...]:
    """An input that the model does not test is declared as the source has it."""
    inputs, tested = {item.name: item for item in program.inputs}, program.tested_names
    for item in source.inputs:
        if item.name in used:
            is_own = item.name in inputs and item.name in tested | program.needed_with_values
            own = inputs[item.name] if is_own else item
            known = own.known and item.known and tuple(dict.fromkeys(own.known + item.known))
            inputs[item.name] = replace(own, known=known)
    return tuple(inputs.values())


def _followed_by(program: Program, texts: Sequence[str], problem: str) -> Program:
    """With these later steps, and claims about values, in place of its own."""
    claims = tuple(claim for claim in program.claims if not _is_about_values(program, claim))
    model = replace(program, later_steps=(), claims=claims, footer=()).without_about()
    try:
        whole = parse("\n".join([to_text(model), *texts]))
    except RuleFileError as error:
        raise SettingError(f"{problem}: {error.problems[0].message}") from None
    return replace(program, later_steps=whole.later_steps, claims=whole.claims)


def _is_about_values(program: Program, claim: Claim) -> bool:
    values = {program.label_name, *program.value_names}
    return isinstance(claim, ValueRequirement) or not values.isdisjoint(claim.subjects)


def _value_claims(program: Program) -> list[str]:
    return [claim_line(program, c) for c in program.claims if _is_about_values(program, c)]


def _risk_name(program: Program) -> str | None:
    """The step that is the probability of the event, if one is."""
    score = program.score
    if score is not None and score not in program.score_steps:
        return score
    picks = [Pick(Name(name), program.event or 0) for name in (score, PROBABILITY) if name]
    lets = (step for step in program.all_steps if isinstance(step, Let))
    return next((step.name for step in lets if step.expression in picks), None)


def _check_gradable(n_classes: int, names: Mapping[str, object]) -> None:
    if n_classes != 2:
        raise SettingError("--grades is about the risk of one event, so it needs two classes")
    if GRADE in names:
        raise SettingError(
            f"--grades writes a text named {GRADE}, and an input or a step has that name; "
            f"rename it, or learn with --ignore {GRADE}"
        )


def _warn_of_empty_grades(program: Program, grades: GradeBounds, event: int) -> None:
    if block := program.direct_block:
        risks, cuts = block.probabilities(2)[:, event], [cut for _, cut in grades[:-1]]
        reached = {sum(risk >= (cut or 0.0) for cut in cuts) for risk in risks.tolist()}
        if empty := [quoted(name) for n, (name, _) in enumerate(grades) if n not in reached]:
            log.warning(
                f"no row can get the grade {listed(empty, word='or')}: no rule has such a risk "
                f"(they run from {risks.min():.1%} to {risks.max():.1%})"
            )
