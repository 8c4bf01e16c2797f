"""Compare a scorer's replies with the reference interpreter's answers."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from functools import partial
from itertools import count, islice, repeat
from typing import NamedTuple

from rulekit.audit.messages import answer_of, natural_row
from rulekit.audit.verification.coverage import CoverageTracker, table_of
from rulekit.audit.verification.goals import BlockGoals
from rulekit.audit.verification.margins import MARGIN, Margins, is_near
from rulekit.audit.verification.report import EngineResult, Mismatch, Part
from rulekit.export.fingerprint import fingerprint
from rulekit.export.targets import ExportedScorer, Given, Reply, rank_names
from rulekit.language.expressions import PROBABILITY
from rulekit.language.program import Program
from rulekit.passes.lowering import inputs_for
from rulekit.passes.probes import Row, as_read
from rulekit.runtime.reference import Answer, Interpreter
from rulekit.table.columns import Table

# So many mismatches of each engine, and near ties, are listed. All are counted.
LISTED = 1_000
_BATCH_CELLS = 1_000_000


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
        self, program: Program, scorers: Sequence[ExportedScorer], goals: Sequence[BlockGoals] = ()
    ) -> None:
        self.program, self.tracker = program, CoverageTracker(program, goals)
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
        self, given: Iterable[Row], read: Iterable[Row] | None = None
    ) -> Iterator[list[Expectation]]:
        """The same as `cases`, a part at a time. Rows that were `read` are numbered from 1."""
        size = _BATCH_CELLS // (len(self.inputs) + 10) + 1
        given, read = iter(given), None if read is None else iter(read)
        numbers = repeat(None) if read is None else count(1)
        while rows := list(islice(given, size)):
            cases = self.cases(rows, None if read is None else list(islice(read, size)))
            yield [case._replace(data_row=n) for case, n in zip(cases, numbers)]

    def cases(
        self, given: Sequence[Row], read: Sequence[Row] | None = None, is_new: bool = True
    ) -> list[Expectation]:
        """A scorer is `given` rows. `read` has them as `predict` reads them, if that may differ."""
        inputs, cases = self.inputs, []
        plain = [as_read(inputs, row) for row in given]
        read = plain if read is None else read
        answers = list(map(self.interpreter.run, read))
        reasons = self._reasons(read)
        for row, usual, seen, answer, why in zip(given, plain, read, answers, reasons):
            changed = [] if seen is usual else [i for i in inputs if seen[i.name] != usual[i.name]]
            cells, read_as = natural_row(inputs, row), natural_row(changed, seen)
            is_tie = self.margins.is_near_tie(answer)
            cases.append(Expectation(cells, self._reply(answer, why), is_tie, read_as))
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
        is_same = partial(_is_same, is_rounded=reply.is_rounded)
        if self.program.output.classes is None and ours.prediction is not None:
            is_right = is_same(ours.prediction, prediction, margins.loose_number)
        else:
            is_right = prediction == ours.prediction
            is_right &= not keeps_types or type(prediction) is type(ours.prediction)
        if not is_right:
            faults["prediction"] = prediction
        if reply.probabilities is not None and list(reply.probabilities) != ours.probabilities:
            shares = list(map(_plain, reply.probabilities))
            wanted = [None] * len(shares) if ours.probabilities is None else ours.probabilities
            same = partial(is_same, is_loose=PROBABILITY in margins.inexact, floor=MARGIN / 100)
            if len(shares) != len(wanted) or not all(map(same, wanted, shares)):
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


class ScorerRun:
    """Compares one scorer's replies with the oracle's, and keeps the `result`."""

    def __init__(self, oracle: Oracle, scorer: ExportedScorer, file: str | None = None) -> None:
        self.oracle, self.scorer, self.n_serious = oracle, scorer, 0
        self.result = EngineResult(scorer.name, scorer.version, file, scorer.gives)

    def excuse_reasons(self) -> None:
        """They are of an earlier method, so rows that get others now are only counted."""
        ranks, self.result.n_other_reasons = rank_names(self.oracle.n_reasons), 0
        self.result.compared = tuple(part for part in self.scorer.gives if part not in ranks)

    def run(self, batch: Sequence[Expectation]) -> None:
        cases = [case for case in batch if self.scorer.holds(case.row)]
        self.result.n_rows += len(cases)
        self.result.n_skipped += len(batch) - len(cases)
        if cases:
            for case, replies in zip(cases, self.scorer.replies([case.row for case in cases])):
                self.compare(case, replies)

    def compare(self, case: Expectation, replies: Iterable[Reply]) -> None:
        oracle, result = self.oracle, self.result
        faults = [oracle.faults(case, reply, self.scorer.keeps_types) for reply in replies]
        if result.n_other_reasons is not None:
            ranks = rank_names(oracle.n_reasons)
            result.n_other_reasons += any(rank in own for own in faults for rank in ranks)
            faults = [{part: own[part] for part in own if part not in ranks} for own in faults]
        if found := next(filter(None, faults), None):
            result.n_mismatches += 1
            is_serious, kept = "prediction" in found or "error" in found, result.mismatches
            if (at := self.n_serious if is_serious else len(kept)) < LISTED:
                parts = case.expected._asdict() | dict(case.expected.more)
                expected = {part: parts.get(part) for part in found if part != "error"}
                new = Mismatch(case.row, case.data_row, expected, found, case.read_as, case.place)
                result.mismatches = (*kept[:at], new, *kept[at : LISTED - 1])
            self.n_serious += is_serious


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
    return value if value is None or isinstance(value, (str, int, float)) else repr(value)


def _is_same(
    ours: float | None, theirs: object, is_loose: bool, is_rounded: bool, floor: float = MARGIN
) -> bool:
    """`is_loose` after exp or log, and `is_rounded` to the 15 digits of a spreadsheet."""
    if ours is None:
        return theirs is None or theirs != theirs
    if not (isinstance(ours, float) and isinstance(theirs, float)):
        return ours == theirs
    if is_loose:
        return is_near(ours, theirs, floor)
    return math.isclose(ours, theirs, rel_tol=1e-14 if is_rounded else 0.0)
