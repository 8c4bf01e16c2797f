"""Compare a scorer's replies with the reference interpreter's answers."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

from rulekit.audit.messages import answer_of, natural_row
from rulekit.audit.verification.coverage import CoverageTracker, table_of
from rulekit.audit.verification.report import EngineResult, Mismatch, Part, TableResult
from rulekit.export.fingerprint import fingerprint
from rulekit.export.targets import ExportedScorer, Given, Reply, rank_names
from rulekit.language.examples import Examples, Method
from rulekit.language.expressions import PROBABILITY, Call, Chain, Expression, Name, PerClass, Pick
from rulekit.language.program import Let, Predict, Program, Step
from rulekit.language.rules import constants_of
from rulekit.passes.lowering import inputs_for
from rulekit.passes.probes import Row, as_read
from rulekit.runtime.reference import Answer, Interpreter
from rulekit.table.columns import Table

MARGIN = 1e-12
# So many mismatches of each engine, and near ties, are listed. All are counted.
LISTED = 1_000
_BATCH_CELLS = 1_000_000
_ROUNDED = ("exp", "log", "sigmoid", "tanh", "softmax")


class Expectation(NamedTuple):
    row: Given
    expected: Reply
    is_near_tie: bool
    read_as: Given  # the cells that `predict` reads as something else
    data_row: int | None = None
    place: str | None = None


def emitted_by(program: Program, scorers: Iterable[ExportedScorer]) -> tuple[str, ...]:
    """The named values that any of the scorers gives."""
    names = {step.name or "" for step in program.all_steps} - program.score_steps
    return tuple(sorted(names.intersection(part for scorer in scorers for part in scorer.gives)))


class Oracle:
    """Gives each row's expected answer, with every part that any of the scorers returns."""

    def __init__(
        self, program: Program, tracker: CoverageTracker, scorers: Sequence[ExportedScorer]
    ) -> None:
        self.program, self.tracker = program, tracker
        parts = {part for scorer in scorers for part in scorer.gives}
        self.emitted = emitted_by(program, scorers)
        self.inputs = inputs_for(program, self.emitted)
        self.interpreter = Interpreter(program, self.emitted)
        self.margins = Margins(self.interpreter)
        self.stamp = {"fingerprint": fingerprint(program)} if "fingerprint" in parts else {}
        others = parts.difference(self.emitted)
        self.n_reasons = sum(bool(re.fullmatch(r"reason_\d+", part)) for part in others)
        if self.n_reasons:
            from rulekit.runtime.reasons import Reasons

            self.reasons = Reasons(program)
        self.n_ties = 0
        self.ties: list[Given] = []

    def batches(
        self, given: Iterable[Row], read: Iterable[Row] | None = None, first_row: int | None = None
    ) -> Iterator[list[Expectation]]:
        """The same as `cases`, a part at a time. `first_row` numbers those of the user's data."""
        size = _BATCH_CELLS // (len(self.inputs) + 10) + 1
        given, read = iter(given), None if read is None else iter(read)
        while rows := list(islice(given, size)):
            cases = self.cases(rows, None if read is None else list(islice(read, size)))
            if first_row is not None:
                cases = [case._replace(data_row=n) for n, case in enumerate(cases, first_row)]
                first_row += len(cases)
            yield cases

    def cases(
        self, given: Sequence[Row], read: Sequence[Row] | None = None, is_new: bool = True
    ) -> list[Expectation]:
        """A scorer is `given` rows. `read` has them as `predict` reads them, if that may differ."""
        inputs, cases = self.inputs, []
        plain = [as_read(inputs, row) for row in given]
        read = plain if read is None else read
        answers = list(map(self.interpreter.run, read))
        for row, usual, seen, answer, reasons in zip(
            given, plain, read, answers, self._reasons(read)
        ):
            changed = [] if seen is usual else [i for i in inputs if seen[i.name] != usual[i.name]]
            expected, is_tie = self._reply(answer, reasons), self.margins.is_near_tie(answer)
            cases.append(
                Expectation(natural_row(inputs, row), expected, is_tie, natural_row(changed, seen))
            )
        if is_new:
            self.tracker.follow([answer.values for answer in answers])
            ties = [case.row for case in cases if case.is_near_tie]
            self.n_ties += len(ties)
            self.ties += ties[: LISTED - len(self.ties)]
        return cases

    def faults(self, case: Expectation, reply: Reply, keeps_types: bool) -> dict[str, Part]:
        """The parts of a reply that are wrong."""
        if reply.error is not None:
            return {"error": reply.error}
        if case.is_near_tie:
            return {}
        ours, margins, prediction = case.expected, self.margins, _plain(reply.prediction)
        faults: dict[str, Part] = {}
        is_same = _is_same_to_15_digits if reply.is_rounded else _is_same
        if self.program.output.classes is None and ours.prediction is not None:
            is_right = is_same(ours.prediction, prediction, margins.loose_number)
        else:
            is_right = prediction == ours.prediction
            is_right &= not keeps_types or type(prediction) is type(ours.prediction)
        if not is_right:
            faults["prediction"] = prediction
        if reply.probabilities is not None:
            shares = list(map(_plain, reply.probabilities))
            if ours.probabilities is None:
                is_right = all(share is None or share != share for share in shares)
            else:
                same = partial(is_same, is_loose=margins.loose_shares, floor=MARGIN / 100)
                is_right = len(shares) == len(ours.probabilities)
                is_right &= all(map(same, ours.probabilities, shares))
            if not is_right:
                faults["probabilities"] = shares
        if reply.rule not in (None, ours.rule):
            faults["rule"] = reply.rule
        for name, value in reply.more.items():
            if not is_same(ours.more.get(name), _plain(value), name in margins.inexact):
                faults[name] = _plain(value)
        return faults

    def _reply(self, answer: Answer, reasons: dict[str, str]) -> Reply:
        rule = self.program.outcome_names[answer.outcome]
        if answer.prediction is None:
            return Reply(None, None, rule, more=self.stamp)
        values = {name: self.program.natural(name, answer.values[name]) for name in self.emitted}
        more = self.stamp | reasons | values
        label = answer_of(self.program, answer.prediction)
        return Reply(label, answer.probabilities, rule, more=more)

    def _reasons(self, rows: Sequence[Row]) -> Iterable[dict[str, str]]:
        """As `predict` gives them."""
        if not (self.n_reasons and rows):
            return [{}] * len(rows)
        table = table_of(self.inputs, rows)
        choices, texts = self.reasons.ranked(table, self.n_reasons)[0], self.reasons.texts
        return (
            {f"reason_{rank}": texts[choice] for rank, choice in enumerate(row, 1) if choice >= 0}
            for row in choices.tolist()
        )


@dataclass(eq=False)
class ScorerRun:
    """What one scorer has got right and wrong."""

    scorer: ExportedScorer
    n_rows: int = 0
    n_skipped: int = 0
    n_mismatches: int = 0
    # The first rows with a wrong prediction or an error, and the first with a minor fault.
    serious: list[Mismatch] = field(default_factory=list)
    minor: list[Mismatch] = field(default_factory=list)
    table: TableResult | None = None
    misfits: list[str] = field(default_factory=list)
    # If its reasons are of an earlier method: the rows that get others now, which are no mismatch.
    n_other_reasons: int | None = None

    def run(self, oracle: Oracle, batch: Sequence[Expectation]) -> None:
        cases = [case for case in batch if self.scorer.holds(case.row)]
        self.n_rows += len(cases)
        self.n_skipped += len(batch) - len(cases)
        if cases:
            for case, replies in zip(cases, self.scorer.replies([case.row for case in cases])):
                self.compare(oracle, case, replies)

    def compare(self, oracle: Oracle, case: Expectation, replies: Iterable[Reply]) -> None:
        faults = [oracle.faults(case, reply, self.scorer.keeps_types) for reply in replies]
        if self.n_other_reasons is not None:
            ranks = rank_names(oracle.n_reasons)
            self.n_other_reasons += any(rank in own for own in faults for rank in ranks)
            faults = [{part: own[part] for part in own if part not in ranks} for own in faults]
        if found := next(filter(None, faults), None):
            self.n_mismatches += 1
            kept = self.serious if found.keys() & {"prediction", "error"} else self.minor
            if len(kept) < LISTED:
                parts = case.expected._asdict() | dict(case.expected.more)
                expected = {part: parts.get(part) for part in found if part != "error"}
                kept.append(
                    Mismatch(case.row, case.data_row, expected, found, case.read_as, case.place)
                )

    def result(self, file: str | None, fingerprint: str, fresh: str | None) -> EngineResult:
        scorer, is_earlier = self.scorer, self.n_other_reasons is not None
        ranks = rank_names(len(scorer.gives)) if is_earlier else []
        return EngineResult(
            scorer.name,
            scorer.version,
            file,
            tuple(part for part in scorer.gives if part not in ranks),
            self.n_rows,
            self.n_skipped,
            self.n_mismatches,
            (*self.serious, *self.minor)[:LISTED],
            stale=scorer.fingerprint != fingerprint,
            edited=file is not None and scorer.text != fresh,
            table=self.table,
            misfits=tuple(dict.fromkeys(self.misfits)),
            n_other_reasons=self.n_other_reasons,
        )


def rows_of(table: Table) -> Iterator[Row]:
    step = _BATCH_CELLS // (len(table.columns) + 1) + 1
    for start in range(0, table.n_rows, step):
        part = table.take(slice(start, start + step))
        columns = {column.name: column.stored() for column in part.columns}
        yield from ({name: cells[r] for name, cells in columns.items()} for r in range(part.n_rows))


def _plain(value: object) -> str | float | None:
    """A value that a report can hold, whatever a scorer gave."""
    if isinstance(value, Decimal):
        return float(value)
    return value if isinstance(value, str | int | float | None) else repr(value)


class Margins:
    """Which parts of an answer pass through exp or log. Only those may differ at all."""

    def __init__(self, interpreter: Interpreter) -> None:
        self.interpreter, program = interpreter, interpreter.program
        self.inexact: set[str] = set()
        # The scores of which the highest is taken, where rounding could change which that is.
        self.contests: list[Expression] = []
        for step in interpreter.steps:
            if self._gives_inexact(step):
                self.inexact.add(step.name or "")
        self.loose_number = self.loose_shares = False
        if isinstance(line := program.result, Predict):
            self.loose_number = self._is_inexact(line.scores)
            self.loose_shares = bool(line.probabilities and self._is_inexact(line.probabilities))
            if self.loose_number and program.output.classes:
                self.contests.append(line.scores)
        elif line.score is not None:
            self.loose_shares = line.score in self.inexact
        if self.loose_shares:
            self.inexact.add(PROBABILITY)
        if self.loose_number and program.label_name and not program.output.classes:
            self.inexact.add(program.label_name)
        for step in interpreter.later_steps:
            if self._gives_inexact(step):
                self.inexact.add(step.name or "")
        tests = program.tests_on(self.inexact)
        self.cuts = [(test.subject, cut) for test in tests for cut in constants_of(test)]

    def is_near_tie(self, answer: Answer) -> bool:
        """Whether the last bit of an exp or a log could change this row's label."""
        values = answer.values
        tested = ((values.get(name), cut) for name, cut in self.cuts)
        contests = (self.interpreter.evaluate(contest, values) for contest in self.contests)
        best = (sorted(s)[-2:] for s in contests if len(s) > 1 and not any(map(math.isnan, s)))
        return any(a is not None and _is_near(a, b) for a, b in chain(tested, best))

    def _gives_inexact(self, step: Step) -> bool:
        if isinstance(step, Examples):
            return step.method is Method.RADIAL or not self.inexact.isdisjoint(step.subjects)
        return isinstance(step, Let) and self._is_inexact(step.expression)

    def _is_inexact(self, expression: Expression) -> bool:
        """A vote is exact whatever it reads, as long as its scores are no near tie."""
        match expression:
            case Name(name):
                return name in self.inexact
            case Pick(operand):
                return self._is_inexact(operand)
            case Call("vote", (operand,)):
                if self._is_inexact(operand):
                    self.contests.append(operand)
            case Call(function, operands):
                return any([function in _ROUNDED, *map(self._is_inexact, operands)])
            case Chain(operands=operands) | PerClass(operands):
                return sum(map(self._is_inexact, operands)) > 0
        return False


def _is_near(one: float, other: float, floor: float = MARGIN) -> bool:
    # The floor is for a sum that cancels, whose error is relative to its terms and not to itself.
    return math.isclose(one, other, rel_tol=MARGIN, abs_tol=floor)


def _is_same(ours: float | None, theirs: object, is_loose: bool, floor: float = MARGIN) -> bool:
    if ours is None:
        return theirs is None or theirs != theirs
    return bool(ours == theirs) or (
        is_loose and isinstance(theirs, float) and _is_near(ours, theirs, floor)
    )


def _is_same_to_15_digits(
    ours: float | None, theirs: object, is_loose: bool, floor: float = MARGIN
) -> bool:
    if isinstance(ours, float) and isinstance(theirs, float) and not is_loose:
        return math.isclose(ours, theirs, rel_tol=1e-14)
    return _is_same(ours, theirs, is_loose, floor)
