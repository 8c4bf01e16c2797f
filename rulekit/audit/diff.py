"""Decide whether two programs give the same answer on every row, and show where they do not."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, islice, product

from rulekit.audit.difference import Change, Difference, StepChange, ValueChange, movement
from rulekit.audit.messages import OUT_OF_STEPS, TOO_LONG, Prediction, answer_of, natural_row
from rulekit.audit.prover import BlockProver, DeadRuleProver, Verdict, asking, is_searchable
from rulekit.audit.trials import MeteredInterpreter
from rulekit.errors import RulekitError
from rulekit.language.block import Block
from rulekit.language.examples import Examples
from rulekit.language.expressions import PROBABILITY, Number
from rulekit.language.printer import condition_text
from rulekit.language.program import ABSTAIN, Input, Let, Predict, Program, Step, reads
from rulekit.language.rules import Op, Rule, Test, Yields, constants_of
from rulekit.language.spelling import name_text
from rulekit.language.values import TRIMMED, Kind, Label, Value
from rulekit.passes.combining import renamed_step, with_more_words
from rulekit.passes.probes import Row, RowGenerator, Values
from rulekit.passes.regions.axes import Axis, OrderedAxis, read_as
from rulekit.passes.regions.bits import sets_by_key, without
from rulekit.passes.regions.partition import Overlay, guarded_result
from rulekit.passes.regions.search import MAX_RULES, Budget, OutOfBudget
from rulekit.passes.regions.space import Box, Space
from rulekit.passes.simplify import probabilities_used
from rulekit.progress import progress
from rulekit.runtime.reference import Answer
from rulekit.table.columns import stored_value
from rulekit.table.data import Cell, ColumnData, Data
from rulekit.table.frames import Frame
from rulekit.table.options import ReadOptions
from rulekit.wording import listed

# The steps of search for a pair of files.
BUDGET = 2_000_000
# Where arithmetic differs: how many rows are tried at random, and how many examples are kept.
_TRIALS = 2_000
_EXAMPLES = 5
_PLAINER_STEPS = 50_000  # a budget of its own, for giving examples ordinary values
# A pair of rules with more regions than this is outlined as one.
_FEW_REGIONS = 2
# The search stops at this many boxes in all, and lists at most so many for one pair of rules.
_MOST_REGIONS = 1_000
_MOST_FOR_A_PAIR = 200
_SHARES = 16
# Changes to named blocks are listed where there are at most this many, as in an edited scorecard.
_FEW_STEP_CHANGES = 200

# For each outcome of the old block and of the new: its label or number, and its probabilities.
Answers = tuple[Sequence[tuple[Hashable, Hashable]], Sequence[tuple[Hashable, Hashable]]]
# Stands for a named number, of which only the name matters.
_OPAQUE = Number(0.0)
_ALWAYS = Block.of([Rule((), 0)])


def diff(
    old: Program,
    new: Program,
    data: Data | Frame | None = None,
    *,
    closed: bool = False,
    labels_only: bool = False,
    budget: int | None = None,
    target: ColumnData | None = None,
    weight: ColumnData | None = None,
    count: ColumnData | None = None,
    options: ReadOptions | None = None,
) -> Difference:
    """`same` is proven, `different` comes with a row that shows it, and all else is `undecided`."""
    if (old.output.classes is None) != (new.output.classes is None):
        raise RulekitError(
            "one file predicts a label and the other a number; compare like with like"
        )
    proba = not labels_only and bool(old.output.classes)
    with progress("comparing"):
        differ = _ValueDiffer if old.value_names or new.value_names else _Differ
        found = differ(old, new, closed, proba, Budget.of(budget, BUDGET)).difference()
    was, now = (answer_of(program, program.event) for program in (old, new))
    if None not in (was, now) and was != now:
        found = replace(found, events=(was, now))
    if data is None:
        return found
    moved = movement(old, new, data, proba, target, weight, count, options)
    has_moves = moved.n_moved or moved.n_rescored or moved.swap_sets
    if has_moves and found.verdict == "undecided" and not closed:
        found = replace(found, verdict="different")
    return replace(found, data=moved)


class _Differ:
    def __init__(
        self, old: Program, new: Program, closed: bool, proba: bool, budget: Budget
    ) -> None:
        # A copy, so that the two sides can be told apart even if they are one program.
        self.old, self.new = old, new = (
            with_more_words(old, new),
            replace(with_more_words(new, old)),
        )
        self.closed, self.proba, self.budget = closed, proba, budget
        self.common = SharedSubjects(self.old, self.new, closed)
        self.inputs = list(self.common.inputs.values())
        self.generator = RowGenerator(self.inputs, [old, new], closed)
        self.interpreters = [MeteredInterpreter(p, self.common.values) for p in (old, new)]
        # The names that stand for the same value in both, and boxes in which a step differs.
        self.shared = set(self.common.inputs) - self.common.read_differently
        self.shared -= {step.name for step in (*old.all_steps, *new.all_steps)}
        self.suspects: list[tuple[Space, Box]] = []
        self.edited: list[tuple[Block, Block, Space, ChangedRegions]] = []
        self.limit: str | None = None
        self.plainer_budget = Budget(_PLAINER_STEPS)

    def difference(self) -> Difference:
        changed = self._changed_steps()
        changes: list[Change] = []
        outline: list[Change] = []
        blocks = guarded_result(self.old), guarded_result(self.new)
        space, found = self._regions(*blocks, self._results())
        self.limit = found.limit
        for exact, brief in self._changes(space, found):
            changes += exact
            outline += brief
        old, new = self.old.result, self.new.result
        are_blocks = None not in (self.old.block, self.new.block)
        same_labels = are_blocks and found.has_all_labels and not found.relabels
        if not self._is_same_arithmetic(old, new):
            what = listed(map(name_text, changed)) if changed else "the result"
            self.limit = f"they differ in {what}, and arithmetic can only be tried on rows"
        if self.limit and not changes:
            changes = outline = self._sampled_changes()
        verdict = "different" if changes else "undecided" if self.limit else "same"
        answer = "label" if self.old.output.classes else "number"
        answer = "label and probabilities" if self.proba else answer
        compared = f"{answer} on every {'row of known values' if self.closed else 'possible row'}"
        return Difference(
            verdict,
            compared,
            tuple(changes),
            tuple(outline),
            self.limit,
            steps=tuple(self._step_changes()) if verdict != "same" else (),
            same_labels=same_labels or verdict == "same",
        )

    def _results(self) -> Answers:
        """What each outcome of the two guarded results answers, as far as the rules decide it."""
        blocks = [p.block for p in (self.old, self.new) if p.block]
        with_shares = self.proba and all(block.score is None for block in blocks)

        def answers(program: Program) -> list[tuple[Hashable, Hashable]]:
            none = [(ABSTAIN, None)] * len(program.abstentions)
            if program.block and len(blocks) == 2:
                return [*none, *_answers(program, program.block, with_shares)]
            n_outcomes = program.block.n_outcomes if program.block else 1
            return [*none, *[(None, None)] * n_outcomes]

        return answers(self.old), answers(self.new)

    def _step_changes(self) -> Iterator[StepChange]:
        n_changes = sum(len(b) for *_, found in self.edited for b in found.boxes.values())
        if n_changes > _FEW_STEP_CHANGES:
            return
        for old, new, space, found in self.edited:
            for (was, now), boxes in found.boxes.items():
                values = old.values.item(was), new.values.item(now)
                for box in as_conditions(space, boxes):
                    yield StepChange(new.name or "", self._condition(space, box), *values)

    def _changed_steps(self) -> list[str]:
        """Add each step that is proven the same to `shared`, and name the others."""
        wanted, needed = self.old.needed, self.new.needed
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
            answers = _answers(self.old, old, with_shares), _answers(self.new, new, with_shares)
            space, found = self._regions(old, new, answers)
            if found.boxes and old.yields is new.yields is Yields.NUMBER:
                self.edited.append((old, new, space, found))
            self.suspects += [(space, boxes[0]) for boxes in found.boxes.values()]
            return not (found.limit or found.boxes) and self._has_same_classes(new.yields)
        if not self.shared.issuperset(reads(new)) or not self._has_same_classes(Yields.SCORES):
            return False
        if isinstance(old, Examples) and isinstance(new, Examples):
            return replace(old, comments=new.comments, row_comments=new.row_comments) == new
        return isinstance(old, Let) and isinstance(new, Let) and old.expression == new.expression

    def _is_same_arithmetic(self, old: Block | Predict, new: Block | Predict) -> bool:
        """Whether the results are alike in what no rule decides."""
        if isinstance(old, Block) and isinstance(new, Block):
            if not self.proba or old.score is new.score is None:
                return True
            same_event = old.score in self.old.score_steps or self.old.event == self.new.event
            is_shared = old.score == new.score and old.score in self.shared
            return is_shared and same_event and self._has_same_classes(Yields.SCORES)
        if not (isinstance(old, Predict) and isinstance(new, Predict)):
            return False
        old = replace(old, comments=new.comments)
        if not self.proba:
            old, new = (replace(line, probabilities=None) for line in (old, new))
        same_reading = self.shared.issuperset(reads(new)) and self._has_same_classes(Yields.SCORES)
        return old == new and same_reading

    def _has_same_classes(self, yields: Yields) -> bool:
        return yields in (Yields.NUMBER, Yields.TEXT) or _typed(self.old) == _typed(self.new)

    def _regions(self, old: Block, new: Block, answers: Answers) -> tuple[Space, "ChangedRegions"]:
        old = self.common.restated(self.old, old, self.shared)
        new = self.common.restated(self.new, new, self.shared)
        if answers[0] == answers[1] and old.shape == new.shape:
            return Space(self.common.program, []), ChangedRegions(has_all_labels=True)
        space = Space(self.common.program, [old, new], self.closed, self.common.axes, coarse=True)
        return space, changed_regions(space, (old, new), answers, self.budget)

    def _changes(
        self, space: Space, found: "ChangedRegions"
    ) -> Iterator[tuple[list[Change], list[Change]]]:
        """For each pair of rules, its changes and their outline."""
        for outcomes, boxes in found.boxes.items():
            tried = (self._change_in(space, box, outcomes) for box in as_conditions(space, boxes))
            changes = list(filter(None, tried))
            if len(changes) <= _FEW_REGIONS:
                yield changes, changes
            else:
                around = self._condition(space, space.hull(boxes))
                yield changes, [replace(changes[0], condition=around, n_regions=len(changes))]

    def _change_in(self, space: Space, box: Box, outcomes: tuple[int, int]) -> Change | None:
        numbers = [name for name in box if name not in self.common.inputs]
        rows: Iterable[Row] = [self.generator.example(space, box)]
        if numbers:
            verdict = self._search(space, box)
            if verdict.is_proved:
                return None
            rows = self.generator.aimed_at(space, box, self._values)
            if verdict.counterexample:
                rows = [self.generator.ordinary | verdict.counterexample.rows[0]]
        with suppress(OutOfBudget):
            for row in rows:
                old, new = self._run(row, metered=bool(numbers))
                if _fired(self.old, old, outcomes[0]) and _fired(self.new, new, outcomes[1]):
                    telling = self.common.inputs if numbers else box
                    row = self._plainer(row, (space, box)) if numbers else row
                    return self._change(row, old, new, self._condition(space, box), telling)
        names = listed(map(name_text, numbers))
        self.limit = self.limit or f"they differ for values of {names} that some row may give"
        return None

    def _search(self, space: Space, box: Box) -> Verdict:
        """Prove that no row gives the box's named numbers, or find one that does."""
        # Two sums that share most terms part only where a block was edited, so look there too.
        edits = (its_space.tests(region) for its_space, region in self.suspects[:3])
        for edit in chain([()], edits):
            if self._joint is None:
                break
            asking = Block.of([Rule((*space.tests(box), *edit), 0), Rule((), 0)])
            prover = DeadRuleProver(replace(self._joint, result=asking), 0, self.closed)
            verdict = prover.run(self.budget.share(_SHARES))
            if verdict.counterexample or (verdict.is_proved and not edit):
                return verdict
        return Verdict(limit=OUT_OF_STEPS)

    @cached_property
    def _joint(self) -> Program | None:
        """The steps of both files in one program, if the two read a row alike."""
        if (
            self.common.read_differently
            or not self._has_same_classes(Yields.SCORES)
            or any(isinstance(step, Examples) for step in self.old.steps + self.new.steps)
        ):
            return None
        new, old = (self.common.steps_of(p, self.shared) for p in (self.new, self.old))
        steps = (*new, *(step for step in old if step.name not in self.shared))
        joint = replace(self.common.program, steps=steps, abstentions=(), result=_ALWAYS)
        return joint if is_searchable(joint) else None

    def _condition(self, space: Space, box: Box) -> str:
        return condition_text(self.common.program, space.tests(box))

    def _sampled_changes(self) -> list[Change]:
        """Rows that differ, tried first where a step differs and then anywhere."""
        plain = (self.generator.example(*region) for region in self.suspects)
        near = chain(
            plain,
            (self.generator.draw_in(*region) for _ in range(20) for region in self.suspects),
        )
        anywhere = (self.generator.draw() for _ in range(_TRIALS))
        changes: dict[tuple[Prediction, Prediction], Change] = {}
        with suppress(OutOfBudget):
            for row in chain(islice(near, _TRIALS), anywhere):
                change = self._change(row, *self._run(row), None, self.common.inputs)
                was = _comparable(change.old, change.old_probabilities)
                if was != _comparable(change.new, change.new_probabilities):
                    changes.setdefault((change.old, change.new), change)
                if len(changes) == _EXAMPLES:
                    break
        return sorted(changes.values(), key=lambda change: change.old == change.new)

    def _run(self, row: Row, metered: bool = True) -> tuple[Answer, Answer]:
        old, new = (i.answer(row, self.budget if metered else None) for i in self.interpreters)
        return old, new

    def _plainer(self, row: Row, region: tuple[Space, Box] | None = None) -> Row:
        """A row that was found by search, with plausible values that change no step's value."""

        def result(row: Row) -> Iterator[object]:
            if region:
                space, box = region
                yield all(space.axes[n].cell_of(row[n]) & box[n] for n in box if n in row)
            for interpreter in self.interpreters:
                *answer, values = interpreter.answer(row, self.plainer_budget)
                yield answer, [value for name, value in values.items() if name not in row]

        with suppress(OutOfBudget):
            wanted = list(result(row))
            return self.generator.plainer(row, lambda other: list(result(other)) == wanted)
        return row

    def _values(self, row: Row) -> Values:
        answers, numbers = self._run(row), self.common.numbers
        return {label: answers[is_new].values[name] for label, (name, is_new) in numbers.items()}

    def _change(
        self, row: Row, old: Answer, new: Answer, condition: str | None, telling: Iterable[str]
    ) -> Change:
        sides = (self.old, old), (self.new, new)
        was, now = (answer_of(p, a.prediction) for p, a in sides)
        old_rule, new_rule = (p.outcome_names[a.outcome] for p, a in sides)
        old_shares, new_shares = (
            dict(zip(p.output.classes or (), a.probabilities))
            if self.proba and a.prediction is not None
            else None
            for p, a in sides
        )
        example = natural_row(self.inputs, row)
        return Change(
            condition, was, now, old_rule, new_rule, example, tuple(telling), old_shares, new_shares
        )


class _ValueDiffer(_Differ):
    """Compares the named text and the later steps too, once the results have been compared."""

    def difference(self) -> Difference:
        found, old, new = super().difference(), self.old, self.new
        limit, self.limit, self.suspects = self.limit, None, []
        is_label_alike = old.label_name == new.label_name and self._has_same_classes(Yields.LABEL)
        if found.same_labels and is_label_alike and new.label_name:
            self.shared.add(new.label_name)
        if self._has_same_classes(Yields.LABEL) and self._has_same_probabilities(found):
            self.shared.add(PROBABILITY)
        changes: list[ValueChange] = []
        unproven = []
        for step in new.all_steps:
            name = step.name or ""
            if name in self.shared or not all(name in needed for needed in self.common.needed):
                continue
            if name in self.common.values:
                own, is_whole = self._changes_of(name, step)
                changes += own
                unproven += [] if is_whole else [name]
                self.shared.update([name] if is_whole and not own else [])
            elif name not in old.value_names + new.value_names and self._is_same_step(step, True):
                self.shared.add(name)
        rows = [c.example for c in changes] + [c.example for c in found.outline]
        changes += self._sampled_values(unproven, rows) if unproven else []
        added, removed = (
            tuple(name for name in p.value_names if name not in self.common.values)
            for p in (new, old)
        )
        if unproven and not limit:
            limit = (
                f"their rules for {listed(map(name_text, unproven))} could only be tried on rows"
            )
        verdict = "undecided" if unproven and found.verdict == "same" else found.verdict
        compared = listed(map(name_text, self.common.values))
        return replace(
            found,
            verdict="different" if changes or added or removed else verdict,
            compared=found.compared + (compared and f", and the same {compared}"),
            limit=limit,
            values=tuple(changes),
            added=added,
            removed=removed,
        )

    def _has_same_probabilities(self, found: Difference) -> bool:
        if self.proba or PROBABILITY not in self.new.needed_with_values:
            return found.verdict == "same"
        whole = _Differ(self.old, self.new, self.closed, True, self.budget)
        return whole.difference().verdict == "same"

    def _changes_of(self, name: str, new: Step) -> tuple[list[ValueChange], bool]:
        """The regions in which a value changes, and whether it is proven to nowhere else."""
        old = self.old.named[name]
        if not (isinstance(old, Block) and isinstance(new, Block)):
            return [], self._is_same_step(new, True)
        answers = _answers(self.old, old, False), _answers(self.new, new, False)
        space, found = self._regions(old, new, answers)
        changes, is_whole = [], not found.limit
        for box in (box for boxes in found.boxes.values() for box in as_conditions(space, boxes)):
            self.suspects.append((space, box))
            if not self.shared.issuperset(box) or not is_searchable(self.new):
                is_whole = False
                continue
            row = self.generator.example(space, box)
            if self.new.abstentions or not box.keys() <= self.common.inputs.keys():
                prover = BlockProver(self.new, asking(space.tests(box)), 0, self.closed)
                verdict = prover.run(self.budget.share(_SHARES))
                if verdict.is_proved:
                    continue
                row |= verdict.counterexample.rows[0] if verdict.counterexample else {}
            change = self._value_change(name, row, self._run(row, metered=False))
            changes += [replace(change, condition=self._condition(space, box))] if change else []
            is_whole &= change is not None
        return changes, is_whole

    def _sampled_values(
        self, names: list[str], examples: list[dict[str, Cell]]
    ) -> list[ValueChange]:
        """For each name, a few pairs of values that a row gets, tried first where others differ."""
        shown = ({i.name: stored_value(i, row[i.name]) for i in self.inputs} for row in examples)
        near = (self.generator.draw_in(*region) for _ in range(20) for region in self.suspects)
        anywhere = (self.generator.draw() for _ in range(_TRIALS))
        changes: dict[str, dict[tuple[Prediction, Prediction], ValueChange]] = {
            n: {} for n in names
        }
        with suppress(OutOfBudget):
            for row in chain(shown, islice(near, _TRIALS), anywhere):
                answers = self._run(row)
                for name, own in changes.items():
                    change = len(own) < _EXAMPLES and self._value_change(name, row, answers)
                    if change and (change.old, change.new) not in own:
                        example = natural_row(self.inputs, self._plainer(row))
                        own[change.old, change.new] = replace(change, example=example)
        return [change for own in changes.values() for change in own.values()]

    def _value_change(self, name: str, row: Row, answers: Sequence[Answer]) -> ValueChange | None:
        was, now = (
            None if answer.prediction is None else program.natural(name, answer.values[name])
            for program, answer in zip((self.old, self.new), answers)
        )
        return (
            None if was == now else ValueChange(name, None, was, now, natural_row(self.inputs, row))
        )


def _typed(program: Program) -> list[tuple[type, Label]]:
    return [(type(label), label) for label in program.output.classes or ()]


def _comparable(
    answer: Prediction, probabilities: dict[Label, float] | None
) -> tuple[Hashable, Hashable]:
    """An answer in a form that compares across files, whose classes may differ."""
    shares = frozenset((c, p) for c, p in (probabilities or {}).items() if p)
    return (type(answer).__name__, answer), shares


def _answers(program: Program, block: Block, with_shares: bool) -> list[tuple[Hashable, Hashable]]:
    outcomes = [rule.outcome for rule in block.rules if rule.outcome is not None]
    classes = program.output.classes or ()
    if block.yields is not Yields.LABEL:
        return [((block.yields, outcome), None) for outcome in outcomes]
    if not with_shares:
        return [_comparable(classes[outcome], None) for outcome in outcomes]
    shares = block.probabilities(len(classes)).tolist()
    return [_comparable(classes[o], dict(zip(classes, row))) for o, row in zip(outcomes, shares)]


def _fired(program: Program, answer: Answer, outcome: int) -> bool:
    """Whether an answer came from this outcome of the guarded result."""
    outcome -= len(program.abstentions)
    if outcome < 0 or answer.prediction is None:
        return outcome < 0 and answer.prediction is None
    return program.block is None or answer.outcome == outcome


@dataclass
class ChangedRegions:
    """Disjoint boxes, by the old outcome and the new."""

    boxes: dict[tuple[int, int], list[Box]] = field(default_factory=dict)
    limit: str | None = None  # why there may be more
    relabels: bool = False  # whether any label changes in them
    has_all_labels: bool = False  # whether every change of label is among them


def changed_regions(
    space: Space,
    blocks: tuple[Block, Block],
    answers: Answers,
    budget: Budget,
) -> ChangedRegions:
    (old, new), (old_answers, new_answers) = blocks, answers
    if max(old.n_outcomes, new.n_outcomes) > MAX_RULES:
        return ChangedRegions(limit=TOO_LONG)
    # A tree's leaves are disjoint once their paths are folded, which leaves nothing to search.
    leaves = space.leaves(new)
    is_tree = not new.is_flat and all(leaf.exact for leaf in leaves)
    overlay = Overlay(space, old, [leaf.box for leaf in leaves] if is_tree else space.boxes(new))
    found, room = ChangedRegions(), _MOST_REGIONS
    labelled, agreeing = sets_by_key(label for label, _ in new_answers), sets_by_key(new_answers)
    # Changes of label come first, so that changes of probability cannot crowd them out.
    for by_label in (True, False) if any(shares for _, shares in old_answers) else (True,):
        for piece in overlay.pieces:
            answer = old_answers[piece.rule]
            alike, others = labelled.get(answer[0], 0), overlay.meeting(piece)
            others = (
                without(others, alike)
                if by_label
                else without(others & alike, agreeing.get(answer, 0))
            )
            try:
                for outcome, boxes in overlay.takers(piece, others, budget.share(_SHARES)):
                    for box in islice(boxes, min(room, _MOST_FOR_A_PAIR)):
                        found.boxes.setdefault((piece.rule, outcome), []).append(box)
                        found.relabels |= by_label
                        room -= 1
                    if next(boxes, None) is not None:
                        found.limit = found.limit or "the list is cut short"
                        if not room:
                            return found
            except OutOfBudget:
                found.limit = OUT_OF_STEPS
        found.has_all_labels |= not found.limit
    return found


def as_conditions(space: Space, boxes: list[Box]) -> Iterator[Box]:
    """The same rows in fewer boxes, each of which one condition can say."""
    for box in _joined(space, boxes):
        parts = (space.axes[name].writable_parts(cells) for name, cells in box.items())
        for cells in product(*parts):
            yield dict(zip(box, cells))


def _joined(space: Space, boxes: list[Box]) -> list[Box]:
    """Join boxes that differ in one subject, for as long as any do."""
    before = len(boxes) + 1
    while 1 < len(boxes) < before:
        before = len(boxes)
        for name in dict.fromkeys(name for box in boxes for name in box):
            everything = space.possible[name]
            by_rest: dict[frozenset[tuple[str, int]], Box] = {}
            for box in boxes:
                rest = frozenset(item for item in box.items() if item[0] != name)
                cells = box.get(name, everything) | by_rest.get(rest, {}).get(name, 0)
                by_rest[rest] = {**box, name: cells}
            boxes = list(map(space.tidy, by_rest.values()))
    return boxes


class SharedSubjects:
    """Puts two programs' tests in common terms: `program` declares the subjects of both.

    An input that they read in different ways is declared without its default, marks, special codes
    or trimming.
    """

    def __init__(self, old: Program, new: Program, closed: bool) -> None:
        self.old, self.new, self.closed = old, new, closed
        self.read_differently: set[str] = set()
        # Each named number's own name, and whether it is to be looked up in the new file.
        self.numbers: dict[str, tuple[str, bool]] = {}
        # Where marks or trimming differ: values as given, which stand for all that can be given.
        self.raw_values: dict[str, Sequence[Value]] = {}
        self.axes: dict[str, Axis] = {}
        # The named values that both files give, and all that each file needs.
        steps = [{s.name for s in p.all_steps} - p.score_steps for p in (old, new)]
        names = dict.fromkeys(new.value_names + old.value_names)
        self.values = [name for name in names if name in steps[0] and name in steps[1]]
        self.needed = [p.needed | p.needed_by(self.values) for p in (old, new)]
        inputs = {item.name: item for item in old.inputs if item.name in self.needed[0]}
        for item in (item for item in new.inputs if item.name in self.needed[1]):
            inputs[item.name] = (
                self._shared(inputs[item.name], item) if item.name in inputs else item
            )
        self.inputs = inputs
        self.program = replace(old, inputs=tuple(inputs.values()), steps=(), later_steps=())

    def restated(self, program: Program, block: Block, shared: Collection[str]) -> Block:
        """A block of either program in common terms. Only `shared` steps are the same in both."""
        side = "old" if program is self.old else "new"
        numbers = [
            name for name in block.subjects if not isinstance(program.named.get(name), Input)
        ]
        names = {name: self._number(name, None if name in shared else side) for name in numbers}
        if not numbers and self.read_differently.isdisjoint(block.subjects):
            return block

        def restate(test: Test) -> Test:
            if test.subject in self.read_differently and test.subject not in names:
                return self._on_raw_values(program.subject(test.subject), test)
            return test._replace(subject=names.get(test.subject, test.subject))

        rules = (rule._replace(tests=tuple(map(restate, rule.tests))) for rule in block.rules)
        return Block.of(rules, block.yields, block.name)

    def steps_of(self, program: Program, shared: Collection[str]) -> Iterator[Step]:
        """The lets and blocks that either program needs, under their common names."""
        side = "old" if program is self.old else "new"
        steps = {step.name or "": step for step in program.steps if step.name in program.needed}
        names = {name: self._label(name, None if name in shared else side) for name in steps}
        return (renamed_step(step, names) for step in steps.values())

    def _label(self, name: str, side: str | None) -> str:
        while side and any(name in p.named or name == p.label_name for p in (self.old, self.new)):
            name += f" ({side})"
        return name

    def _number(self, name: str, side: str | None) -> str:
        """Declare a named number. One that the other file lacks or defines otherwise says so."""
        label = self._label(name, side)
        if label not in self.numbers and label != self.program.label_name:
            self.numbers[label] = name, side == "new"
            words = tuple(map(str, (self.new if side == "new" else self.old).words(name)))
            step = replace(_ALWAYS, name=label, yields=Yields.TEXT, words=words)
            steps = (*self.program.steps, step if words else Let(label, _OPAQUE))
            self.program = replace(self.program, steps=steps)
        return label

    def _shared(self, old: Input, new: Input) -> Input:
        if old.kind is not new.kind:
            raise RulekitError(
                f"{name_text(old.name)} is {old.kind} in the old file and {new.kind} in the new, "
                "so no row suits both; declare it alike, or rename one"
            )
        known = tuple(dict.fromkeys(old.known + new.known)) if old.known and new.known else None
        shared = replace(
            old,
            has_others=old.has_others or new.has_others,
            known=known,
            order=old.order if known else (),
        )
        was, now = ((item.trim, set(item.missing), set(item.special)) for item in (old, new))
        if was != now:
            shared = replace(shared, trim=False, missing=(), default=None, special=())
            marks = Test(old.name, Op.IN, (*old.missing, *new.missing, *old.special, *new.special))
            tests = [marks, *self.old.tests_on([old.name]), *self.new.tests_on([old.name])]
            if old.kind is Kind.TEXT:
                self.raw_values[old.name] = _words(tests, (*(old.known or ()), *(new.known or ())))
            else:
                self.axes[old.name] = axis = OrderedAxis(shared, tests, self.closed)
                self.raw_values[old.name] = axis.starts
        elif old.default == new.default:
            return shared
        self.read_differently.add(old.name)
        return replace(shared, default=None)

    def _on_raw_values(self, declared: Input, test: Test) -> Test:
        on_gap = test.holds(None, declared.default)
        if test.subject not in self.raw_values:
            return test if test.op.is_gap else test._replace(or_missing=on_gap)
        on_others = test.op.is_negated or test.op is Op.PRESENT
        exceptions = tuple(
            value
            for value in self.raw_values[test.subject]
            if declared.passes(test, read_as(declared, value)) != on_others
        )
        return Test(test.subject, Op.NOT_IN if on_others else Op.IN, exceptions, on_gap)


def _words(tests: Iterable[Test], known: Iterable[Value]) -> list[str]:
    """Each text that is named, and one padded form of it to stand for all others."""
    words = {*map(str, known), *(word for test in tests for word in constants_of(test))}
    for word in {word.strip(TRIMMED) for word in words}:
        words.add(word)
        while word in words:
            word = TRIMMED + word
        words.add(word)
    return sorted(words)
