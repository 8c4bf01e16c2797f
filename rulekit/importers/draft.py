"""The program under construction, and the link functions that end an estimator's steps."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from rulekit.errors import UnsupportedError
from rulekit.importers.domain import Domain
from rulekit.importers.features import Numeric
from rulekit.language.block import Block
from rulekit.language.expressions import Call, Expression, Name, Number, PerClass, Pick
from rulekit.language.program import Input, Output, Predict, Program, Step
from rulekit.language.rules import NO_COMMENTS, Comments, Rule, Test, Yields
from rulekit.language.values import Kind, Label, Value
from rulekit.passes.combining import Combiner, scaled
from rulekit.table.columns import kind_of
from rulekit.wording import quoted

# The score of a class that an estimator never met: it cannot win, and its probability is 0.
LOWEST = -1e30
# Far nearer to zero than any sum of leaves that is not zero.
_JUST_BELOW_ZERO = -1e-300


class ModelOutput(NamedTuple):
    """What an estimator answers."""

    scores: Expression  # the highest wins; for a regressor, the number
    probabilities: Expression | None = None
    decision: tuple[Expression, ...] = ()  # the columns of its `decision_function`

    @property
    def vote(self) -> Expression:
        """1 for the class that wins, and 0 for the others."""
        return Call("vote", (self.scores,))

    @property
    def shares(self) -> Expression:
        return self.probabilities or self.vote


class Ramp(NamedTuple):
    """A stretch on which a calibrator rises, and so magnifies the rounding of its input."""

    subject: str
    low: float
    high: float
    slope: float


class Draft(Combiner):
    """The steps written so far, and the types and categories found for the inputs."""

    def __init__(self, inputs: Iterable[Input], output: Output) -> None:
        super().__init__(inputs, output)
        self.reached: set[str] = set()  # the columns that no transformer dropped
        self.ordered: set[str] = set()  # those that are cut, or used in arithmetic
        self.code_lists: dict[str, list[Label]] = {}  # those that a booster takes by code
        self.knows_only_codes = False  # whether the original must be given those as codes
        self.none_for_gap: set[str] = set()  # those whose gaps the original knows as None, not NaN
        self.sums_in_float32 = False
        self.domain = Domain()
        self.typical: dict[Numeric, np.ndarray] = {}  # values to check, on the feature's own scale
        self.codes: list[str] = []  # the steps that turn a number into a category
        self.ramps: list[Ramp] = []
        self.thresholded: set[str] = set()  # the steps that a decision threshold tests
        self._shared: dict[Hashable, Name] = {}
        self._kinds: dict[str, Kind] = {}
        self._known: dict[str, dict[Value, None]] = {}

    def once(self, key: Hashable, make: Callable[[], Name]) -> Name:
        """Make a step on first use, and return the same name afterwards."""
        if key not in self._shared:
            self._shared[key] = make()
        return self._shared[key]

    def stored(self, source: str, value: Label | Value) -> Value:
        """Convert a category to a stored value, and record the column's type from it."""
        kind = kind_of(type(value))
        # numpy does not compare an int with a float exactly, and Python does.
        plain = value.item() if isinstance(value, np.generic) else value
        if kind in (None, Kind.DATE) or (kind is Kind.NUMBER and float(value) != plain):
            raise UnsupportedError(
                f'"{source}" has the category {quoted(value)} ({type(value).__name__}), but a '
                "category must be text, a boolean or a number that a double holds; make it text"
            )
        earlier = self._kinds.setdefault(source, kind)
        if (earlier is Kind.TEXT) != (kind is Kind.TEXT):
            raise UnsupportedError(f'"{source}" holds both text and numbers; convert it to one')
        if kind is Kind.BOOLEAN:
            self._kinds[source] = kind
        return str(value) if kind is Kind.TEXT else float(value)

    def categories(self, source: str, values: Iterable[Label | Value]) -> list[Value]:
        """Record a column's known values, and return them as stored."""
        keys = [self.stored(source, value) for value in values]
        self._known.setdefault(source, {}).update(dict.fromkeys(keys))
        return keys

    def typed(self, item: Input) -> Input:
        """The input with its recorded type and known values."""
        kind = self._kinds.get(item.name, item.kind)
        if item.name in self.ordered:
            if kind is Kind.TEXT:
                raise UnsupportedError(f'"{item.name}" is used both as text and as a number')
            return item
        known = None if kind is Kind.BOOLEAN else tuple(self._known.get(item.name, ())) or None
        return replace(item, kind=kind, known=known)

    def finished(self, line: Predict, header: Comments = NO_COMMENTS) -> Program:
        """The program, without unused steps."""
        return self.ending_in(line, header).without_unused_steps()

    def ending_in(self, line: Predict, header: Comments) -> Program:
        """The program. If the last block decides the label, it becomes the result."""
        program = self.program(line, header)
        last, shares = self.steps[-1] if self.steps else None, line.probabilities
        if not isinstance(last, Block) or line.scores != Name(last.name or ""):
            return program
        if shares in (None, line.scores):
            return replace(program, result=replace(last, name=None))
        if isinstance(shares, Name) and last.yields is Yields.LABEL:
            return replace(program, result=replace(last, name=None, score=shares.name))
        return program


@dataclass(frozen=True)
class DraftPart:
    """Where one estimator writes. Its steps get the prefix, so that members stay apart."""

    draft: Draft
    slots: tuple[int, ...]  # for each of the estimator's classes, its place in the output's
    prefix: str = ""

    def member(self, name: str) -> Self:
        return replace(self, prefix=f"{self.prefix}{name}_")

    def among(self, classes: Iterable[int]) -> Self:
        """The part for a member that was fitted on only some of the classes."""
        return replace(self, slots=tuple(self.slots[int(index)] for index in classes))

    def let(self, name: str, expression: Expression, comment: str | None = None) -> Name:
        comments = NO_COMMENTS if comment is None else Comments((f" {comment}",))
        return self.draft.let(self.prefix + name, expression, comments)

    def named(self, name: str, expression: Expression) -> Name:
        return expression if isinstance(expression, Name) else self.let(name, expression)

    def add(self, name: str, step: Step) -> Name:
        return self.draft.add(replace(step, name=self.prefix + name))

    def label(self, index: int) -> str:
        return str((self.draft.output.classes or ())[self.slots[index]])

    def per_class(self, parts: Sequence[Expression], absent: float = 0.0) -> PerClass:
        given = dict(zip(self.slots, parts, strict=True))
        classes = range(self.draft.output.n_classes)
        return PerClass(tuple(given.get(slot, Number(absent)) for slot in classes))

    def constants(self, numbers: np.ndarray, absent: float = 0.0) -> PerClass:
        return self.per_class([Number(number) for number in finite(numbers).tolist()], absent)

    def widened(self, columns: np.ndarray) -> np.ndarray:
        """A column for each class of the output, from one for each of the estimator's."""
        if len(self.slots) == self.draft.output.n_classes:
            return columns
        wide = np.zeros((len(columns), self.draft.output.n_classes))
        wide[:, self.slots] = columns
        return wide


def finite(numbers: Any) -> np.ndarray:
    """An estimator's parameters as doubles."""
    numbers = np.asarray(numbers.toarray() if hasattr(numbers, "toarray") else numbers, np.float64)
    if not np.isfinite(numbers).all():
        raise UnsupportedError(
            "the model has a weight that is infinite or NaN, which a rule file cannot hold; "
            "fit it again with some smoothing or regularisation"
        )
    return numbers


def by_margin(part: DraftPart, margin: Expression, zero_wins: bool = False) -> ModelOutput:
    """The second of two classes if the margin is above zero, and no probabilities."""
    margin = part.named("margin", margin)
    why = "A margin of exactly zero goes to the second class." if zero_wins else None
    scores = part.per_class([Number(_JUST_BELOW_ZERO if zero_wins else 0.0), margin], LOWEST)
    return ModelOutput(part.let("score", scores, why), None, (margin,))


def by_scores(part: DraftPart, scores: Expression) -> ModelOutput:
    """The class with the highest score, and no probabilities."""
    scores = part.named("score", scores)
    return ModelOutput(scores, None, tuple(Pick(scores, slot) for slot in part.slots))


def by_sums(part: DraftPart, sums: Sequence[Expression], zero_wins: bool = False) -> ModelOutput:
    """One sum is a margin between two classes; several are a score for each."""
    if len(sums) == 1:
        return by_margin(part, sums[0], zero_wins)
    named = [part.named(f"score_{part.label(c)}", total) for c, total in enumerate(sums)]
    return by_scores(part, part.per_class(named, LOWEST))


def with_softmax(output: ModelOutput, sharpness: float = 1.0) -> ModelOutput:
    """For a margin, this is the logistic function."""
    return output._replace(probabilities=Call("softmax", (scaled(sharpness, output.scores),)))


def normalised(part: DraftPart, chances: Expression) -> Expression:
    """Probabilities from a chance for each class. If all are zero, the classes are even."""
    even = part.constants(np.full(len(part.slots), 1 / len(part.slots)))
    return Call("coalesce", (Call("share", (chances,)), even))


def by_link(function: str | None, total: Expression) -> ModelOutput:
    """A regressor's answer: its sum, or a function of it."""
    return ModelOutput(total if function is None else Call(function, (total,)))


def with_threshold(part: DraftPart, output: ModelOutput, test: Test, positive: int) -> ModelOutput:
    """The class `positive` if the test of a score holds, else the other. Probabilities stay."""
    shares = output.probabilities and part.named("probability", output.probabilities)
    rules = [Rule((test,), part.slots[positive]), Rule((), part.slots[1 - positive])]
    part.draft.thresholded.add(test.subject)
    return ModelOutput(part.add("decision", Block.of(rules)), shares, output.decision)
