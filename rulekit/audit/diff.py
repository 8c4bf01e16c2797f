"""Decide whether two programs give the same answer on every row, and show where they do not."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import chain, islice

from rulekit.audit.changed_regions import SHARES, Answers, ChangedRegions, changed_regions
from rulekit.audit.difference import Change, Difference, StepChange, ValueChange
from rulekit.audit.messages import CUT_SHORT, OUT_OF_STEPS, Prediction, answer_of, natural_row
from rulekit.audit.movement import ScoredTable
from rulekit.audit.prover import NeverFires, RequirementProver, Verdict, asking, is_searchable
from rulekit.audit.subjects import SharedSubjects
from rulekit.audit.trials import MeteredInterpreter
from rulekit.errors import RulekitError
from rulekit.language.block import Block
from rulekit.language.examples import Examples
from rulekit.language.expressions import PROBABILITY
from rulekit.language.printer import condition_text
from rulekit.language.program import ABSTAIN, Let, Predict, Program, reads
from rulekit.language.rules import Test, Yields
from rulekit.language.spelling import name_text
from rulekit.language.values import Label
from rulekit.passes.combining import with_more_words
from rulekit.passes.probes import Row, RowGenerator, Values
from rulekit.passes.regions.partition import guarded_result
from rulekit.passes.regions.search import Budget, OutOfBudget
from rulekit.passes.regions.space import Box, Space
from rulekit.passes.simplify import probabilities_used
from rulekit.progress import progress
from rulekit.runtime.reference import Answer
from rulekit.table.columns import stored_value
from rulekit.table.data import ColumnData, Data
from rulekit.table.frames import Frame, Wanted
from rulekit.table.options import DEFAULT_OPTIONS, ReadOptions
from rulekit.table.reading import open_frame
from rulekit.wording import listed

BUDGET = 2_000_000  # the steps of search for a pair of files
_PLAINER_STEPS = 50_000  # a budget of its own, for giving examples ordinary values
# Where arithmetic differs: how many rows are tried at random, and how many examples are kept.
_TRIALS, _EXAMPLES = 2_000, 5
# A region of a sum needs a search for its row. Past so many, each pair of rules gets only one.
_MOST_SEARCHED = 25
_FEW_REGIONS = 2  # a pair of rules with more is outlined as one
# Changes to named blocks are listed where there are at most this many, as in an edited scorecard.
_FEW_STEP_CHANGES = 200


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
        differ = _Differ(old, new, closed, proba, Budget.of(budget, BUDGET))
        found = differ.of_results()
        found = differ.with_values(found) if old.value_names or new.value_names else found
    was, now = (answer_of(program, program.event) for program in (old, new))
    if None not in (was, now) and was != now:
        found = replace(found, events=(was, now))
    if data is None:
        return found
    inputs = (*new.inputs, *(item for item in old.inputs if item.name not in new.named))
    wanted = replace(Wanted.by(new, only=False), inputs=inputs)
    frame = open_frame(data, options or DEFAULT_OPTIONS, wanted)
    moved = ScoredTable(old, new, frame, proba, weight, count).movement(target)
    has_moves = moved.n_moved or moved.n_rescored or moved.swap_sets
    if has_moves and found.verdict == "undecided" and not closed:
        found = replace(found, verdict="different")
    return replace(found, data=moved)


class _Differ:
    def __init__(
        self, old: Program, new: Program, closed: bool, proba: bool, budget: Budget
    ) -> None:
        # A copy, so that the two sides can be told apart even if they are one program.
        self.old, self.new = with_more_words(old, new), replace(with_more_words(new, old))
        self.closed, self.proba, self.budget = closed, proba, budget
        self.plainer_budget, sides = Budget(_PLAINER_STEPS), (self.old, self.new)
        self.common = SharedSubjects(*sides, closed)
        self.inputs, self.alike = list(self.common.inputs.values()), self.common.alike
        self.generator = RowGenerator(self.inputs, sides, closed)
        self.interpreters = [MeteredInterpreter(p, self.common.values) for p in sides]
        was, now = ([(type(label), label) for label in p.output.classes or ()] for p in sides)
        self.has_same_classes = was == now
        self.suspects: list[tuple[Space, Box]] = []  # boxes in which a step differs
        self.edited: list[tuple[Block, Block, ChangedRegions]] = []  # blocks of numbers
        self.limit: str | None = None

    # The label and its probabilities

    def of_results(self) -> Difference:
        old, new, changed = self.old, self.new, []
        with_shares = {*probabilities_used(old), *probabilities_used(new)}
        for name in (step.name or "" for step in new.steps if step.name in new.needed):
            if name in old.needed and self._is_same_step(name, name in with_shares):
                self.alike.add(name)
            else:
                changed.append(name_text(name))
        was, now = self._results(old), self._results(new)
        found = self._regions(guarded_result(old), guarded_result(new), was, now)
        self.limit = found.limit
        changes: list[Change] = []
        outline: list[Change] = []
        for pair, boxes in found.boxes.items():
            own: list[Change] = []
            for box in found.conditions(pair):
                is_searched = not box.keys() <= self.common.inputs.keys()
                if is_searched and own and len(changes) + len(own) >= _MOST_SEARCHED:
                    self.limit = self.limit or CUT_SHORT
                elif change := self._change_in(found.space, box, pair):
                    own.append(change)
            changes += own
            if len(own) > _FEW_REGIONS:
                around = self._condition(found.space, found.space.hull(boxes))
                own = [replace(own[0], condition=around, n_regions=len(own))]
            outline += own
        if not self._is_same_arithmetic(old.result, new.result):
            what = listed(changed) or "the result"
            self.limit = f"they differ in {what}, and arithmetic can only be tried on rows"
        if self.limit and not changes:
            changes = outline = self._sampled_changes()
        verdict = "different" if changes else "undecided" if self.limit else "same"
        answer = (
            "label and probabilities" if self.proba else "label" if old.output.classes else "number"
        )
        compared = f"{answer} on every {'row of known values' if self.closed else 'possible row'}"
        same_labels = bool(old.block and new.block) and found.has_all_labels and not found.relabels
        told = Difference(verdict, compared, tuple(changes), tuple(outline), self.limit)
        if verdict == "same":
            return replace(told, same_labels=True)
        return replace(told, steps=tuple(self._step_changes()), same_labels=same_labels)

    def _results(self, program: Program) -> Answers:
        """What each outcome of a guarded result answers, as far as the rules decide it."""
        none, block = [(ABSTAIN, None)] * len(program.abstentions), program.block
        if block and self.old.block and self.new.block:
            with_shares = self.proba and self.old.score is self.new.score is None
            return [*none, *_answers(program, block, with_shares)]
        return [*none, *[(None, None)] * (block.n_outcomes if block else 1)]

    def _step_changes(self) -> Iterator[StepChange]:
        n_changes = sum(len(b) for *_, found in self.edited for b in found.boxes.values())
        for old, new, found in self.edited if n_changes <= _FEW_STEP_CHANGES else ():
            for was, now in found.boxes:
                values = old.values.item(was), new.values.item(now)
                for box in found.conditions((was, now)):
                    yield StepChange(new.name or "", self._condition(found.space, box), *values)

    def _is_same_step(self, name: str, with_shares: bool) -> bool:
        old, new = self.old.named[name], self.new.named[name]
        if not (isinstance(old, Block) and isinstance(new, Block)):
            return self.has_same_classes and self._is_unedited(name, reading=self.alike)
        found = self._step_regions(old, new, with_shares)
        if found.boxes and old.yields is new.yields is Yields.NUMBER:
            self.edited.append((old, new, found))
        self.suspects += [(found.space, boxes[0]) for boxes in found.boxes.values()]
        is_comparable = self.has_same_classes or new.yields in (Yields.NUMBER, Yields.TEXT)
        return is_comparable and not (found.limit or found.boxes)

    def _is_unedited(self, name: str, reading: set[str]) -> bool:
        """Whether a step is written alike in both files, and reads only these names."""
        old, new = self.old.named[name], self.new.named[name]
        if isinstance(old, Let) and isinstance(new, Let):
            is_alike = old.expression == new.expression
        elif isinstance(old, Examples) and isinstance(new, Examples):
            is_alike = replace(old, comments=new.comments, row_comments=new.row_comments) == new
        elif isinstance(old, Block) and isinstance(new, Block):
            was, now = _answers(self.old, old, False), _answers(self.new, new, False)
            is_alike = (was, old.shape) == (now, new.shape)
        else:
            return False
        return is_alike and reading.issuperset(reads(new))

    def _is_same_arithmetic(self, old: Block | Predict, new: Block | Predict) -> bool:
        """Whether the results are alike in what no rule decides."""
        if isinstance(old, Block) and isinstance(new, Block):
            if not self.proba or old.score is new.score is None:
                return True
            same_event = old.score in self.old.score_steps or self.old.event == self.new.event
            is_shared = old.score == new.score and old.score in self.alike
            return is_shared and same_event and self.has_same_classes
        if not (isinstance(old, Predict) and isinstance(new, Predict)):
            return False
        old = replace(old, comments=new.comments)
        if not self.proba:
            old, new = (replace(line, probabilities=None) for line in (old, new))
        return old == new and self.alike.issuperset(reads(new)) and self.has_same_classes

    def _change_in(self, space: Space, box: Box, outcomes: tuple[int, int]) -> Change | None:
        """None if no row is found for a box that tests named numbers."""
        numbers = [name for name in box if name not in self.common.inputs]
        rows: Iterable[Row] = [self.generator.example(space, box)]
        if numbers:
            verdict = self._search(space.tests(box))
            if verdict.is_proved:
                return None
            rows = self.generator.aimed_at(space, box, self._values)
            if verdict.counterexample:
                rows = [self.generator.ordinary | verdict.counterexample.rows[0]]
        with suppress(OutOfBudget):
            for row in rows:
                answers = self._run(row, metered=bool(numbers))
                if all(map(_fired, (self.old, self.new), answers, outcomes)):
                    telling = self.common.inputs if numbers else box
                    row = self._plainer(row, space, box) if numbers else row
                    return self._change(row, answers, self._condition(space, box), telling)
        names = listed(map(name_text, numbers))
        self.limit = self.limit or f"they differ for values of {names} that some row may give"
        return None

    def _search(self, tests: Sequence[Test]) -> Verdict:
        """Prove that no row passes these tests of named numbers, or find one that does."""
        # Two sums that share most terms part only where a block was edited, so look there too.
        edits = (space.tests(region) for space, region in self.suspects[:3])
        for edit in chain([()], edits):
            if self._joint is None:
                break
            verdict = self._none_passes(self._joint, (*tests, *edit))
            if verdict.counterexample or (verdict.is_proved and not edit):
                return verdict
        return Verdict(limit=OUT_OF_STEPS)

    @cached_property
    def _joint(self) -> Program | None:
        has_examples = any(isinstance(s, Examples) for s in self.old.steps + self.new.steps)
        return self.common.joint() if self.has_same_classes and not has_examples else None

    def _sampled_changes(self) -> list[Change]:
        changes: dict[tuple[Prediction, Prediction], Change] = {}
        for row, answers in self._trials(self.generator.example(*r) for r in self.suspects):
            change = self._change(row, answers, None, self.common.inputs)
            was = _comparable(change.old, change.old_probabilities)
            if was != _comparable(change.new, change.new_probabilities):
                changes.setdefault((change.old, change.new), change)
            if len(changes) == _EXAMPLES:
                break
        return sorted(changes.values(), key=lambda change: change.old == change.new)

    def _change(
        self, row: Row, answers: Sequence[Answer], condition: str | None, telling: Iterable[str]
    ) -> Change:
        sides = list(zip((self.old, self.new), answers))
        was, now = (answer_of(p, a.prediction) for p, a in sides)
        old_rule, new_rule = (p.outcome_names[a.outcome] for p, a in sides)
        shares = (
            dict(zip(p.output.classes or (), a.probabilities))
            if self.proba and a.prediction is not None
            else None
            for p, a in sides
        )
        example, names = natural_row(self.inputs, row), tuple(telling)
        return Change(
            condition, was, now, old_rule, new_rule, example, names, next(shares), next(shares)
        )

    # The named text and the later steps

    def with_values(self, found: Difference) -> Difference:
        old, new, values, self.suspects = self.old, self.new, self.common.values, []
        if self.has_same_classes and found.same_labels and old.label_name == new.label_name:
            self.alike.update([new.label_name] if new.label_name else [])
        if self.has_same_classes and self._has_same_probabilities(found):
            self.alike.add(PROBABILITY)
        changes: list[ValueChange] = []
        unproven = []
        for name in (step.name or "" for step in new.all_steps):
            if name in self.alike or not all(name in needed for needed in self.common.needed):
                continue
            if name in values:
                own, is_whole = self._changes_of(name)
                changes += own
                unproven += [] if is_whole else [name]
                self.alike.update([name] if is_whole and not own else [])
            elif name not in old.value_names + new.value_names and self._is_same_step(name, True):
                self.alike.add(name)
        changes += self._sampled_values(unproven, [*changes, *found.outline]) if unproven else []
        added, removed = (tuple(n for n in p.value_names if n not in values) for p in (new, old))
        verdict = "undecided" if unproven and found.verdict == "same" else found.verdict
        verdict = "different" if changes or added or removed else verdict
        if verdict == "different":
            # An unedited step only follows what it reads, whose changes are reported already.
            reported = {*self.alike, *values, new.output.name, *[PROBABILITY] * self.proba}
            unproven = [name for name in unproven if not self._is_unedited(name, reported)]
        names, compared = (listed(map(name_text, own)) for own in (unproven, values))
        limit = f"their rules for {names} could only be tried on rows" if unproven else None
        found = replace(found, values=tuple(changes), added=added, removed=removed)
        compared = found.compared + (compared and f", and the same {compared}")
        return replace(found, verdict=verdict, compared=compared, limit=found.limit or limit)

    def _has_same_probabilities(self, found: Difference) -> bool:
        if not self.proba and PROBABILITY in self.new.needed_with_values:
            found = _Differ(self.old, self.new, self.closed, True, self.budget).of_results()
        return found.verdict == "same"

    def _changes_of(self, name: str) -> tuple[list[ValueChange], bool]:
        """The regions in which a value changes, and whether it is proven to nowhere else."""
        old, new = self.old.named[name], self.new.named[name]
        if not (isinstance(old, Block) and isinstance(new, Block)):
            return [], self._is_same_step(name, True)
        found = self._step_regions(old, new, False)
        space, changes, is_whole = found.space, [], not found.limit
        for box in chain.from_iterable(map(found.conditions, found.boxes)):
            self.suspects.append((space, box))
            if not self.alike.issuperset(box) or not is_searchable(self.new):
                is_whole = False
                continue
            row = self.generator.example(space, box)
            if self.new.abstentions or not box.keys() <= self.common.inputs.keys():
                verdict = self._none_passes(self.new, space.tests(box))
                if verdict.is_proved:
                    continue
                row |= verdict.counterexample.rows[0] if verdict.counterexample else {}
            was, now = self._value_pair(name, self._run(row, metered=False))
            if was != now:
                condition, example = self._condition(space, box), natural_row(self.inputs, row)
                changes.append(ValueChange(name, condition, was, now, example))
            is_whole &= was != now
        return changes, is_whole

    def _sampled_values(
        self, names: list[str], known: list[Change | ValueChange]
    ) -> list[ValueChange]:
        """For each name, a few pairs of values that a row gets, tried first where others differ."""
        rows = ({i.name: stored_value(i, c.example[i.name]) for i in self.inputs} for c in known)
        changes: dict[str, dict[Hashable, ValueChange]] = {name: {} for name in names}
        for row, answers in self._trials(rows):
            for name, own in changes.items():
                was, now = pair = self._value_pair(name, answers)
                if was != now and pair not in own and len(own) < _EXAMPLES:
                    example = natural_row(self.inputs, self._plainer(row))
                    own[pair] = ValueChange(name, None, was, now, example)
        return [change for own in changes.values() for change in own.values()]

    def _value_pair(self, name: str, answers: Sequence[Answer]) -> tuple[Prediction, ...]:
        sides = zip((self.old, self.new), answers)
        return tuple(
            None if a.prediction is None else p.natural(name, a.values[name]) for p, a in sides
        )

    # Regions and rows

    def _step_regions(self, old: Block, new: Block, with_shares: bool) -> ChangedRegions:
        was, now = _answers(self.old, old, with_shares), _answers(self.new, new, with_shares)
        return self._regions(old, new, was, now)

    def _regions(self, old: Block, new: Block, was: Answers, now: Answers) -> ChangedRegions:
        old, new = self.common.restated(self.old, old), self.common.restated(self.new, new)
        if was == now and old.shape == new.shape:
            return ChangedRegions(Space(self.common.program, []), has_all_labels=True)
        space = Space(self.common.program, [old, new], self.closed, self.common.axes, coarse=True)
        return changed_regions(space, old, new, was, now, self.budget)

    def _condition(self, space: Space, box: Box) -> str:
        return condition_text(self.common.program, space.tests(box))

    def _none_passes(self, program: Program, tests: Sequence[Test]) -> Verdict:
        prover = RequirementProver(program, NeverFires(asking(tests), 0), self.closed)
        return prover.run(self.budget.share(SHARES))

    def _trials(self, first: Iterable[Row]) -> Iterator[tuple[Row, list[Answer]]]:
        """These rows, some in which a step differs, and then any, while the budget lasts."""
        near = (self.generator.draw_in(*region) for _ in range(20) for region in self.suspects)
        anywhere = (self.generator.draw() for _ in range(_TRIALS))
        with suppress(OutOfBudget):
            for row in chain(islice(chain(first, near), _TRIALS), anywhere):
                yield row, self._run(row)

    def _run(self, row: Row, metered: bool = True) -> list[Answer]:
        return [side.answer(row, self.budget if metered else None) for side in self.interpreters]

    def _values(self, row: Row) -> Values:
        answers, numbers = self._run(row), self.common.numbers
        return {label: answers[is_new].values[name] for label, (name, is_new) in numbers.items()}

    def _plainer(self, row: Row, space: Space | None = None, box: Box | None = None) -> Row:
        """A row that was found by search, with plausible values that change no step's value."""

        def result(row: Row) -> Iterator[object]:
            if space and box:
                yield all(space.axes[n].cell_of(row[n]) & box[n] for n in box if n in row)
            for interpreter in self.interpreters:
                *answer, values = interpreter.answer(row, self.plainer_budget)
                yield answer, [value for name, value in values.items() if name not in row]

        with suppress(OutOfBudget):
            wanted = list(result(row))
            return self.generator.plainer(row, lambda other: list(result(other)) == wanted)
        return row


def _comparable(answer: Prediction, shares: dict[Label, float] | None) -> tuple[Hashable, Hashable]:
    """An answer in a form that compares across files, whose classes may differ."""
    possible = frozenset((label, p) for label, p in (shares or {}).items() if p)
    return (type(answer).__name__, answer), possible


def _answers(program: Program, block: Block, with_shares: bool) -> Answers:
    outcomes = [rule.outcome for rule in block.rules if rule.outcome is not None]
    if block.yields is not Yields.LABEL:
        return [((block.yields, outcome), None) for outcome in outcomes]
    classes = program.output.classes or ()
    shares = block.probabilities(len(classes)).tolist() if with_shares else [()] * len(outcomes)
    return [_comparable(classes[o], dict(zip(classes, row))) for o, row in zip(outcomes, shares)]


def _fired(program: Program, answer: Answer, outcome: int) -> bool:
    """Whether an answer came from this outcome of the guarded result."""
    outcome -= len(program.abstentions)
    if outcome < 0 or answer.prediction is None:
        return outcome < 0 and answer.prediction is None
    return program.block is None or answer.outcome == outcome
