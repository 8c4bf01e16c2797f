"""Decide whether two programs give the same answer on every row, and show where they do not."""

from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

from rulekit.audit.changed_regions import ChangedRegions, as_conditions, changed_regions, hull
from rulekit.audit.common_ground import CommonGround
from rulekit.audit.difference import Change, Difference
from rulekit.audit.sampling import Row, Sampler, as_read, steps_for_a_row
from rulekit.audit.wording import answer_of, listed, natural_row
from rulekit.errors import RulekitError, SettingError
from rulekit.language.block import Block
from rulekit.language.examples import Examples
from rulekit.language.printer import condition_text
from rulekit.language.program import Let, Predict, Program, Step, reads
from rulekit.language.rules import NO_COMMENTS, Yields
from rulekit.language.spelling import name_text
from rulekit.passes.regions.search import Budget, OutOfBudget
from rulekit.passes.regions.space import Box, Space
from rulekit.passes.simplify import probabilities_used
from rulekit.progress import progress
from rulekit.runtime.reference import Answer, Interpreter

if TYPE_CHECKING:
    from rulekit.table.options import ReadOptions

# The steps of search for a pair of files.
BUDGET = 2_000_000
# Where arithmetic differs: how many rows are tried at random, and how many examples are kept.
_TRIALS = 2_000
_EXAMPLES = 5
# A pair of rules with more regions than this is outlined as one.
_FEW_REGIONS = 2


def diff(
    old: Program,
    new: Program,
    data: Any = None,
    *,
    closed: bool = False,
    proba: bool = False,
    budget: int | None = None,
    target: Any = None,
    options: "ReadOptions | None" = None,
) -> Difference:
    """`same` is proven, `different` comes with a row that shows it, and all else is `undecided`."""
    if (old.output.classes is None) != (new.output.classes is None):
        raise RulekitError(
            "one file predicts a label and the other a number; compare like with like"
        )
    if proba and old.output.classes is None:
        raise SettingError("these files predict a number, so they have no probabilities to compare")
    with progress("comparing"):
        found = _Comparison(old, new, closed, proba, Budget.of(budget, BUDGET)).difference()
    if data is None:
        return found
    from rulekit.audit.movement import movement

    moved = movement(old, new, data, proba, target, options)
    if moved.n_moved and found.verdict == "undecided" and not closed:
        found = replace(found, verdict="different")
    return replace(found, data=moved)


class _Comparison:
    def __init__(
        self, old: Program, new: Program, closed: bool, proba: bool, budget: Budget
    ) -> None:
        # A copy, so that the two sides can be told apart even if they are one program.
        self.old, self.new = old, replace(new)
        self.closed, self.proba, self.budget = closed, proba, budget
        self.ground = CommonGround(self.old, self.new)
        self.inputs = list(self.ground.inputs.values())
        self.sampler = Sampler(self.inputs, [old, new], closed)
        self.interpreters = Interpreter(old), Interpreter(new)
        self.row_steps = steps_for_a_row(old) + steps_for_a_row(new)
        # The names that stand for the same value in both, and boxes in which a step differs.
        self.shared = set(self.ground.inputs) - self.ground.read_differently
        self.shared -= {step.name for step in (*old.steps, *new.steps)}
        self.leads: list[tuple[Space, Box]] = []
        self.limit: str | None = None

    def difference(self) -> Difference:
        changed = self._changed_steps()
        old, new = self.old.result, self.new.result
        changes: list[Change] = []
        outline: list[Change] = []
        if isinstance(old, Block) and isinstance(new, Block):
            for exact, brief in self._changes(old, new):
                changes += exact
                outline += brief
        elif not self._is_same_line(old, new):
            what = listed(list(map(name_text, changed))) if changed else "the result"
            self.limit = f"they differ in {what}, and arithmetic can only be tried on rows"
        if self.limit and not changes:
            changes = outline = self._lucky_changes()
        verdict = "different" if changes else "undecided" if self.limit else "same"
        answer = (
            "label" if self.old.output.classes else "number"
        ) + " and probabilities" * self.proba
        rows = "row of known values" if self.closed else "possible row"
        compared = f"{answer} on every {rows}"
        return Difference(verdict, compared, tuple(changes), tuple(outline), self.limit)

    def _changed_steps(self) -> list[str]:
        """Add each step that is proven the same to `shared`, and name the others."""
        wanted = self.old.needed_by(reads(self.old.result))
        needed = self.new.needed_by(reads(self.new.result))
        with_shares = {*probabilities_used(self.old), *probabilities_used(self.new)}
        changed = []
        for step in self.new.steps:
            name = step.name or ""
            if name in needed and name in wanted and self._is_same_step(step, name in with_shares):
                self.shared.add(name)
            elif name in needed:
                changed.append(name)
        return changed

    def _is_same_step(self, new: Step, with_shares: bool) -> bool:
        old = self.old.named[new.name or ""]
        if isinstance(old, Block) and isinstance(new, Block):
            space, found = self._regions(old, new, with_shares)
            self.leads += [(space, boxes[0]) for boxes in found.boxes.values()]
            return not (found.limit or found.boxes) and self._has_same_classes(new.yields)
        if not self.shared.issuperset(reads(new)) or not self._has_same_classes(Yields.SCORES):
            return False
        if isinstance(old, Examples) and isinstance(new, Examples):
            bare: Any = {"comments": NO_COMMENTS, "row_comments": {}}
            return replace(old, **bare) == replace(new, **bare)
        return isinstance(old, Let) and isinstance(new, Let) and old.expression == new.expression

    def _is_same_line(self, old: Block | Predict, new: Block | Predict) -> bool:
        if not (isinstance(old, Predict) and isinstance(new, Predict)):
            return False
        ignored: Any = {"comments": NO_COMMENTS} | ({} if self.proba else {"probabilities": None})
        old, new = replace(old, **ignored), replace(new, **ignored)
        same_reading = self.shared.issuperset(reads(new)) and self._has_same_classes(Yields.SCORES)
        return old == new and same_reading

    def _has_same_classes(self, yields: Yields) -> bool:
        return yields is Yields.NUMBER or _typed(self.old) == _typed(self.new)

    def _regions(self, old: Block, new: Block, shares: bool) -> tuple[Space, ChangedRegions]:
        answers = _answers(self.old, old, shares), _answers(self.new, new, shares)
        old = self.ground.restated(self.old, old, self.shared)
        new = self.ground.restated(self.new, new, self.shared)
        if answers[0] == answers[1] and _shape(old) == _shape(new):
            return Space(self.ground.program, []), ChangedRegions()
        space = Space(self.ground.program, [old, new], self.closed)
        return space, changed_regions(space, (old, new), answers, self.budget)

    def _changes(self, old: Block, new: Block) -> Iterator[tuple[list[Change], list[Change]]]:
        """For each pair of rules, its changes and their outline."""
        space, found = self._regions(old, new, self.proba)
        self.limit = found.limit
        for outcomes, boxes in found.boxes.items():
            tried = (self._change_in(space, box, outcomes) for box in as_conditions(space, boxes))
            changes = list(filter(None, tried))
            if len(changes) <= _FEW_REGIONS:
                yield changes, changes
            else:
                around = condition_text(self.ground.program, space.tests(hull(space, boxes)))
                yield changes, [replace(changes[0], condition=around, n_regions=len(changes))]

    def _change_in(self, space: Space, box: Box, outcomes: tuple[int, int]) -> Change | None:
        numbers = [name for name in box if name not in self.ground.inputs]
        rows: Iterable[Row]
        if numbers:
            rows = self.sampler.aimed_at(space, box, self._values)
        else:
            rows = [self.sampler.ordinary() | {n: space.axes[n].example(box[n]) for n in box}]
        with suppress(OutOfBudget):
            for row in rows:
                old, new = self._run(row, metered=bool(numbers))
                if (old.outcome, new.outcome) == outcomes:
                    condition = condition_text(self.ground.program, space.tests(box))
                    return self._change(
                        row, old, new, condition, self.ground.inputs if numbers else box
                    )
        names = listed(list(map(name_text, numbers)))
        self.limit = self.limit or f"they differ for values of {names} that some row may give"
        return None

    def _lucky_changes(self) -> list[Change]:
        """Rows that differ, tried first where a step differs and then anywhere."""
        led = (self.sampler.draw_in(*lead) for _ in range(20) for lead in self.leads)
        anywhere = (self.sampler.draw() for _ in range(_TRIALS))
        changes: dict[tuple[Any, Any], Change] = {}
        with suppress(OutOfBudget):
            for row in chain(islice(led, _TRIALS), anywhere):
                change = self._change(row, *self._run(row), None, self.ground.inputs)
                was = _told(change.old, change.old_probabilities)
                if was != _told(change.new, change.new_probabilities):
                    changes.setdefault((change.old, change.new), change)
                if len(changes) == _EXAMPLES:
                    break
        return list(changes.values())

    def _run(self, row: Row, metered: bool = True) -> tuple[Answer, Answer]:
        old, new = self.interpreters
        self.budget.spend(self.row_steps * metered)
        return old.run(as_read(self.old.used_inputs, row)), new.run(
            as_read(self.new.used_inputs, row)
        )

    def _values(self, row: Row) -> dict[str, Any]:
        answers, numbers = self._run(row), self.ground.numbers
        return {label: answers[is_new].values[name] for label, (name, is_new) in numbers.items()}

    def _change(
        self, row: Row, old: Answer, new: Answer, condition: str | None, telling: Iterable[str]
    ) -> Change:
        sides = (self.old, old), (self.new, new)
        was, now = (answer_of(p, a.prediction) for p, a in sides)
        old_rule, new_rule = (p.result.outcome_names[a.outcome] for p, a in sides)
        old_shares, new_shares = (
            dict(zip(p.output.classes or (), a.probabilities)) if self.proba else None
            for p, a in sides
        )
        example = natural_row(self.inputs, row)
        return Change(
            condition, was, now, old_rule, new_rule, example, tuple(telling), old_shares, new_shares
        )


def _typed(program: Program) -> list[tuple[type, Any]]:
    return [(type(label), label) for label in program.output.classes or ()]


def _told(answer: Any, probabilities: dict[Any, float] | None) -> Hashable:
    """An answer in a form that compares across files, whose classes may differ."""
    return (
        type(answer).__name__,
        answer,
        frozenset((c, p) for c, p in (probabilities or {}).items() if p),
    )


def _answers(program: Program, block: Block, with_shares: bool) -> list[Hashable]:
    outcomes = [rule.outcome for rule in block.rules if rule.outcome is not None]
    classes = program.output.classes or ()
    if block.yields is not Yields.LABEL:
        return [(block.yields, outcome) for outcome in outcomes]
    if not with_shares:
        return [_told(classes[outcome], None) for outcome in outcomes]
    shares = block.probabilities(len(classes)).tolist()
    return [_told(classes[o], dict(zip(classes, row))) for o, row in zip(outcomes, shares)]


def _shape(block: Block) -> list[tuple[Any, int]]:
    return [(rule.tests, rule.depth) for rule in block.rules]
