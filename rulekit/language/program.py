"""The Program: what every learner and importer makes, and every back end consumes."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from rulekit.errors import SettingError
from rulekit.language.about import Facts, Provenance, TrainingProfile, about_section
from rulekit.language.block import Block
from rulekit.language.claims import Calibration, Claim, Cutoff, ReasonText, Scorecard
from rulekit.language.examples import Examples
from rulekit.language.expressions import Expression, is_scores, names_in
from rulekit.language.rules import NO_COMMENTS, Comments, Rule, Test, Yields
from rulekit.language.spelling import label_text
from rulekit.language.values import Kind, Label, Value

ABSTAIN = "abstain"  # the rule that is reported for a row with no answer
# Classes whose names say which is the event: the second.
_USUAL_PAIRS = (("0", "1"), ("false", "true"), ("no", "yes"), ("n", "y"), ("good", "bad"))


@dataclass(frozen=True)
class Input:
    name: str
    kind: Kind
    default: Value | None = None  # stands in for a gap, except in the three tests for gaps
    known: tuple[Value, ...] | None = None
    trim: bool = False  # text only: strip spaces first
    missing: tuple[Value, ...] = ()  # these values, after any trimming, are missing
    comments: Comments = NO_COMMENTS
    # Of a number or a date: no cut or range holds on these, and in arithmetic they are missing.
    special: tuple[float, ...] = ()
    order: tuple[Value, ...] = ()  # of text, from low to high; it changes no answer
    has_others: bool = False  # the known values are not all: rare ones are left out

    def __post_init__(self) -> None:
        if self.order:
            known = tuple(dict.fromkeys((*self.order, *(self.known or ()))))
            object.__setattr__(self, "known", known)

    @property
    def codes(self) -> tuple[Value, ...]:
        """The values that lie outside its order."""
        return (self.known or ())[len(self.order) :] if self.order else self.special

    @property
    def takes_direction(self) -> bool:
        return self.kind is not Kind.TEXT or bool(self.order)

    def passes(self, test: Test, value: Value | None) -> bool:
        """Whether a test holds when this input has a stored value, or None if it is missing."""
        if value in self.special and test.op.is_ordered:
            return False
        return test.holds(value, self.default)


class Cost(NamedTuple):
    actual: int
    predicted: int
    amount: float


@dataclass(frozen=True)
class Output:
    name: str
    classes: tuple[Label, ...] | None  # all of one type; None makes a regressor
    costs: tuple[Cost, ...] = ()  # a record of how the labels were chosen; it changes no answer
    comments: Comments = NO_COMMENTS
    event: int | None = None  # of two classes, the one whose risk is ranked

    @property
    def n_classes(self) -> int:
        return len(self.classes or ())

    @property
    def usual_event(self) -> int | None:
        """The event of classes such as no and yes, in any case and order."""
        if self.n_classes != 2:
            return None
        first, second = (str(label).lower() for label in self.classes or ())
        if (first, second) in _USUAL_PAIRS:
            return 1
        return 0 if (second, first) in _USUAL_PAIRS else None

    def cost_matrix(self) -> np.ndarray:
        """Costs by [actual, predicted]. An error that is not listed costs 1."""
        matrix = 1.0 - np.eye(self.n_classes)
        for actual, predicted, amount in self.costs:
            matrix[actual, predicted] = amount
        return matrix


@dataclass(frozen=True)
class Let:
    name: str
    expression: Expression
    comments: Comments = NO_COMMENTS

    @cached_property
    def subjects(self) -> tuple[str, ...]:
        """The names that it uses."""
        return tuple(names_in(self.expression))


@dataclass(frozen=True)
class Predict:
    """The last line of a program that combines its steps.

    A classifier takes the class with the highest score, the first listed on a tie; a regressor
    takes the number. If any score is missing the answer is the fallback. The label is certain
    if it is the fallback, or if `probabilities` is absent or has a missing part.
    """

    scores: Expression
    probabilities: Expression | None
    fallback: int | float  # a class, or a regressor's number
    comments: Comments = NO_COMMENTS

    @property
    def outcome_names(self) -> tuple[str, ...]:
        return ("predict", "else")


@dataclass(frozen=True)
class Abstention:
    """`abstain if ...`: a row that passes the tests gets no answer."""

    tests: tuple[Test, ...]
    comments: Comments = NO_COMMENTS


Step = Let | Block | Examples


@dataclass(frozen=True)
class Program:
    """Inputs, then named steps that each use only earlier names, the result, and later steps."""

    inputs: tuple[Input, ...]
    output: Output
    result: Block | Predict  # a block here has no name, and yields what the output is
    steps: tuple[Step, ...] = ()
    header: Comments = NO_COMMENTS  # at the line `rulekit 1`
    footer: tuple[str, ...] = ()  # comments at the end
    abstentions: tuple[Abstention, ...] = ()
    claims: tuple[Claim, ...] = ()
    reasons: tuple[ReasonText, ...] = ()
    scorecard: Scorecard | None = None
    cutoff: Cutoff | None = None
    calibration: Calibration | None = None
    # These may use the label and its probabilities. Each gives a number or a text.
    later_steps: tuple[Let | Block, ...] = ()
    # The `about` section. It changes no answer.
    provenance: Provenance = field(default=Provenance(), compare=False)
    profile: TrainingProfile = field(default=TrainingProfile(), compare=False)
    facts: Facts = field(default_factory=dict, compare=False)  # the user's own
    about_comments: Comments = field(default=NO_COMMENTS, compare=False)

    @property
    def about(self) -> Facts:
        """The `about` section as it is written, to show to people."""
        return about_section(self.provenance, self.profile, self.facts)

    def without_about(self) -> Self:
        return replace(self, provenance=Provenance(), profile=TrainingProfile(), facts={})

    @property
    def block(self) -> Block | None:
        """The result, unless it is a predict line."""
        return self.result if isinstance(self.result, Block) else None

    @property
    def direct_block(self) -> Block | None:
        """The result, where the rule that fires gives the probabilities as well as the label."""
        return self.block if self.score is None else None

    @property
    def has_probabilities(self) -> bool:
        return isinstance(self.result, Block) or self.result.probabilities is not None

    @property
    def score(self) -> str | None:
        """The step that gives the probabilities, where a block gives the labels."""
        return self.block.score if self.block else None

    @property
    def policy_end(self) -> int:
        """The position, among the result's rules, of the first that is not policy."""
        return self.block.policy_end if self.block else 0

    @cached_property
    def known_event(self) -> int | None:
        """Of two classes: the declared event, the rarer by the counts, or the usual one."""
        if self.output.event is not None or self.output.n_classes != 2:
            return self.output.event
        counted = [block.counts.sum(axis=0) for block in self.blocks if block.counts.shape[1] == 2]
        return rarer(counted[-1]) if counted else self.output.usual_event

    @cached_property
    def event(self) -> int | None:
        """The known event, or else the last of two classes."""
        return 1 if self.known_event is None and self.output.n_classes == 2 else self.known_event

    def certain_event(self, purpose: str) -> int | None:
        """The event, for a purpose that a guess could turn round."""
        if self.known_event != self.event:
            label = label_text((self.output.classes or ())[-1])
            raise SettingError(
                f"{purpose} depends on which class is the event, and the file does not say; "
                f"name it on the output line, as in: event {label}"
            )
        return self.event

    def with_event(self, event: int | None) -> Self:
        return replace(self, output=replace(self.output, event=event))

    @property
    def settled_output(self) -> Output:
        """The output with its event, even if the file does not declare one."""
        return replace(self.output, event=self.event)

    @cached_property
    def guard(self) -> Block | None:
        """The abstentions as a block, which gives 1 for a row with no answer and else 0."""
        rules = [Rule(line.tests, 1.0) for line in self.abstentions]
        return Block.of([*rules, Rule((), 0.0)], Yields.NUMBER) if rules else None

    @property
    def outcome_names(self) -> tuple[str, ...]:
        """How each way of answering is reported."""
        names = self.result.outcome_names
        return (*names, ABSTAIN) if self.abstentions else names

    @cached_property
    def named(self) -> dict[str, Input | Step]:
        return {item.name or "": item for item in (*self.inputs, *self.all_steps)}

    @property
    def all_steps(self) -> tuple[Step, ...]:
        return (*self.steps, *self.later_steps)

    @cached_property
    def value_names(self) -> tuple[str, ...]:
        """The answers beside the label: each named text, and each step after the result."""
        texts = (block for block in self.blocks if block.yields is Yields.TEXT)
        return tuple(step.name or "" for step in (*texts, *self.later_steps))

    @property
    def label_name(self) -> str | None:
        """What later steps call the prediction: the output's name, unless that is taken."""
        return None if self.output.name in self.named else self.output.name

    @property
    def named_texts(self) -> tuple[str, ...]:
        return tuple(name for name in self.value_names if self.words(name))

    def words(self, name: str) -> tuple[Label, ...]:
        """What the stored values of a named text, or of the label, are indices into."""
        if name == self.label_name:
            return self.output.classes or ()
        return step.words if isinstance(step := self.named.get(name), Block) else ()

    def natural(self, name: str, value: float | None) -> Label | float | None:
        """A step's stored value as a user gets it."""
        if value is None or value != value:
            return None
        return words[int(value)] if (words := self.words(name)) else value

    @cached_property
    def score_steps(self) -> frozenset[str]:
        """The names of the steps that have a number for each class, and not just one."""
        found: set[str] = set()
        for step in self.steps:
            if isinstance(step, Let):
                if is_scores(step.expression, found):
                    found.add(step.name)
            elif step.yields in (Yields.LABEL, Yields.SCORES):
                found.add(step.name or "")
        return frozenset(found)

    def subject(self, name: str) -> Input:
        """What a test sees under this name. A step looks like a plain number input."""
        item = None if name == self.label_name else self.named[name]
        if isinstance(item, Input):
            return item
        indices = tuple(map(float, range(len(self.words(name)))))
        return Input(name, Kind.NUMBER, known=indices or None)

    @property
    def blocks(self) -> tuple[Block, ...]:
        return tuple(item for item in (*self.steps, self.result) if isinstance(item, Block))

    @property
    def all_blocks(self) -> tuple[Block, ...]:
        """With those after the result."""
        return (*self.blocks, *(step for step in self.later_steps if isinstance(step, Block)))

    def with_blocks(self, blocks: Iterable[Block]) -> Self:
        """The same program with others in place of `self.blocks`, in their order."""
        new = iter(blocks)
        steps = tuple(next(new) if isinstance(step, Block) else step for step in self.steps)
        return replace(self, steps=steps, result=next(new, self.result))

    def without_later_steps(self) -> Self:
        """The model alone, with the claims that are about it alone."""
        if not self.later_steps:
            return self
        model = replace(self, later_steps=())
        claims = (c for c in self.claims if all(name in model.named for name in c.subjects))
        return replace(model, claims=tuple(claims))

    def without_unused_steps(self) -> Self:
        steps = tuple(step for step in self.steps if step.name in self.needed_with_values)
        card = self.scorecard if self.scorecard and self.scorecard.total in self.needed else None
        return replace(self, steps=steps, scorecard=card)

    def tests_on(self, names: Collection[str]) -> list[Test]:
        """The distinct tests that the rules and the abstentions make on these names."""
        blocks = filter(None, (*self.all_blocks, self.guard))
        asking = (block for block in blocks if any(name in names for name in block.subjects))
        tests = dict.fromkeys(test for b in asking for rule in b.rules for test in rule.tests)
        return [test for test in tests if test.subject in names]

    def needed_by(self, names: Iterable[str]) -> set[str]:
        """These names, and the names of all that they depend on, but not through the result."""
        needed = set(names)
        for step in reversed(self.all_steps):
            if step.name in needed:
                needed.update(reads(step))
        return needed

    @cached_property
    def needed(self) -> frozenset[str]:
        """The names of the inputs and steps that the answer depends on."""
        guarded = self.guard.subjects if self.guard else ()
        return frozenset(self.needed_by([*reads(self.result), *guarded]))

    @cached_property
    def needed_with_values(self) -> frozenset[str]:
        return self.needed | self.needed_by(self.value_names)

    @property
    def tested_names(self) -> set[str]:
        """All that the answer depends on, and all that any block does."""
        tested = (name for block in self.blocks for name in block.subjects)
        return self.needed_by(tested) | self.needed

    @cached_property
    def used_inputs(self) -> tuple[Input, ...]:
        """The inputs that the answer depends on: all that scoring needs."""
        return tuple(item for item in self.inputs if item.name in self.needed)

    @property
    def n_rules(self) -> int:
        return sum(block.n_outcomes for block in self.blocks)

    @property
    def n_conditions(self) -> int:
        return sum(block.n_conditions for block in self.blocks)


def reads(item: Step | Predict) -> Iterable[str]:
    """The names that an item uses directly."""
    if isinstance(item, Predict):
        return [*names_in(item.scores), *names_in(item.probabilities or item.scores)]
    if isinstance(item, Block) and item.score is not None:
        return (*item.subjects, item.score)
    return item.subjects


def rarer(totals: np.ndarray) -> int:
    """Which of two classes is the event, unless the user says: the rarer, or the last on a tie."""
    return int(totals[1] <= totals[0])
