"""Score a file or a query batch by batch, in memory that does not grow with it."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from rulekit.errors import SettingError
from rulekit.language.program import Input, Program
from rulekit.language.values import Kind, Label, natural
from rulekit.passes.lowering import inputs_for
from rulekit.progress import log
from rulekit.runtime.reasons import Reasons
from rulekit.runtime.scoring import Scorer
from rulekit.table.columns import Column, Table, level_counts
from rulekit.table.data import Data
from rulekit.table.files.opening import Spool
from rulekit.table.frames import Wanted
from rulekit.table.labels import class_named
from rulekit.table.options import OutputOptions, ReadOptions
from rulekit.table.reading import inputs_of, open_batches
from rulekit.table.results import result_names
from rulekit.table.writing import stacked
from rulekit.wording import counted, quoted, read_share

_RESULT_CELLS = 10_000_000  # in one batch, however many classes there are
_EXAMPLES = 3


@dataclass
class RowCounts:
    """How many rows were scored, and how many of each input's values were odd."""

    n_rows: int = 0
    n_unanswered: int = 0
    missing: Counter[str] = field(default_factory=Counter)
    mended: Counter[str] = field(default_factory=Counter)
    unseen: Counter[str] = field(default_factory=Counter)
    examples: dict[str, dict[str, None]] = field(default_factory=dict)

    def add(self, inputs: Sequence[Input], table: Table) -> None:
        self.n_rows += table.n_rows
        for declared, column in zip(inputs, table.columns):
            self.missing[declared.name] += int(np.count_nonzero(column.gaps()))
            self.mended[declared.name] += sum(column.mended.values())
            unseen = _unseen(declared, column) if declared.known else {}
            self.unseen[declared.name] += sum(unseen.values())
            examples = self.examples.setdefault(declared.name, {})
            for value in list(unseen)[: max(0, _EXAMPLES + 1 - len(examples))]:
                examples[quoted(natural(declared.kind, value))] = None

    def __str__(self) -> str:
        unanswered = f", of which {self.n_unanswered:,} got no answer" if self.n_unanswered else ""
        lines = [f"scored {counted(self.n_rows, 'row')}{unanswered}"]
        for name, examples in self.examples.items():
            parts = [f"{self.missing[name]:,} missing"] if self.missing[name] else []
            if self.mended[name]:
                parts.append(f"{counted(self.mended[name], 'look-alike')} of known values")
            if self.unseen[name]:
                shown = [*examples][:_EXAMPLES] + (["..."] if len(examples) > _EXAMPLES else [])
                parts.append(f"{self.unseen[name]:,} unseen ({', '.join(shown)})")
            if parts:
                lines.append(f"  {quoted(name)[1:-1]}: {', '.join(parts)}")
        return "\n".join(lines)


class InputRows(NamedTuple):
    """Some rows of the source: the columns to copy, and the inputs."""

    kept: pl.DataFrame
    table: Table

    def take(self, rows: np.ndarray | slice) -> "InputRows":
        return InputRows(self.kept[rows] if self.kept.width else self.kept, self.table.take(rows))


class Top(NamedTuple):
    """How many rows a list takes, and the class whose probability ranks them, if there are any."""

    n_rows: int  # or 0, if it takes a share
    share: float
    label: int | None


def read_top(program: Program, given: int | float | str, positive: Label | None = None) -> Top:
    """A number of rows, or a share such as 0.05 or "5%"."""
    classes, label, text = program.output.classes, program.known_event, str(given)
    if positive is not None and classes is None:
        raise SettingError("these rules predict a number, so --top ranks by it, with no --positive")
    if positive is not None and classes:
        label = class_named(positive, classes)
    if classes and label is None:
        raise SettingError("--top ranks by one class's probability; name it with --positive CLASS")
    count, share = (int(text), 0.0) if text.isdecimal() else (0, read_share(text, "--top"))
    if not (count or share):
        raise SettingError("--top takes a number of rows such as 100, or a share such as 5%")
    return Top(count, share, label)


def riskiest_rows(
    program: Program, data: Data, top: float | str, positive: Label | None, options: ReadOptions
) -> np.ndarray:
    """The positions, from 0, of the rows that `predict --top` lists."""
    scoring, wanted = BatchScorer(program, OutputOptions()), read_top(program, top, positive)
    return scoring.riskiest(scoring.read(data, options), wanted)[1] - 1


class BatchScorer:
    """One run of `predict`: which columns its result has, and what it has met so far."""

    def __init__(
        self, program: Program, wanted: OutputOptions, fingerprint: str | None = None
    ) -> None:
        self.inputs = inputs_for(program, wanted.emit)
        self.names = result_names(program.output, wanted)
        self.program, self.scorer, self.tally = program, Scorer(program), RowCounts()
        self.wanted, self.fingerprint = wanted, fingerprint
        self._reasons = Reasons(program) if wanted.reasons else None
        self._labels = pl.Series(program.output.classes or ())
        self._rules = pl.Series(program.outcome_names if wanted.explain else (), dtype=pl.String)

    def read(
        self,
        source: Data,
        options: ReadOptions,
        typed: bool = False,
        watch: Callable[[Table], None] | None = None,
    ) -> Iterator[InputRows]:
        """The source's rows, in at least one batch. `typed` is as in `Frame.original`."""
        inputs, used = self.program.inputs, [item.name for item in self.inputs]
        step = max(1, _RESULT_CELLS // (len(self.names) + self.program.output.n_classes))
        columns = Wanted(inputs, used, self.wanted.keep, only=True)
        for frame in open_batches(source, options, columns):
            table = inputs_of(frame, inputs, used)
            kept = {name: frame.original(frame.position(name), typed) for name in self.wanted.keep}
            self.tally.add(self.inputs, table)
            if watch:
                watch(table)
            rows = InputRows(pl.DataFrame(kept), table)
            for start in range(0, max(1, table.n_rows), step):
                yield rows.take(slice(start, start + step))

    def result(self, rows: InputRows) -> pl.DataFrame:
        """One row for each of these. One that gets no answer has gaps."""
        table, wanted = rows.table, self.wanted
        (predictions, shares, outcomes), values = self.scorer.score_with(
            table, wanted.emit, proba=wanted.proba, rule=wanted.explain
        )
        is_number = self.program.output.classes is None
        columns = [_numbers(predictions) if is_number else _picked(self._labels, predictions)]
        self.tally.n_unanswered += columns[0].null_count()
        columns += [] if shares is None else map(_numbers, shares.T)
        columns += [] if outcomes is None else [self._rules.gather(outcomes)]
        columns += value_columns(self.program, wanted.emit, values)
        if self._reasons:
            texts = pl.Series(self._reasons.texts, dtype=pl.String)
            choices, _ = self._reasons.ranked(table, wanted.reasons)
            columns += (_picked(texts, own) for own in choices.T)
        if self.fingerprint:
            columns.append(pl.repeat(self.fingerprint, table.n_rows, eager=True))
        return pl.DataFrame([*rows.kept, *map(pl.Series.alias, columns, self.names)])

    def riskiest(self, batches: Iterable[InputRows], top: Top) -> tuple[pl.DataFrame, np.ndarray]:
        """The result for the rows of most risk, in that order, and their numbers from 1.

        Rows of equal risk keep their order, and those with no answer are never chosen.
        """
        with closing(Spool[tuple[InputRows, np.ndarray, np.ndarray]]()) as spool:
            risks = self._candidates(batches, top, spool)
            n_wanted = top.n_rows or max(1, math.floor(top.share * self.tally.n_rows + 1e-9))
            risks = _largest(risks, n_wanted)
            least = risks.min(initial=np.inf)
            room = n_places = int(np.count_nonzero(risks == least))
            results, order, n_tied = [], [], 0
            for rows, numbers, risk in map(spool.__getitem__, range(len(spool))):
                tied = np.flatnonzero(risk == least)
                chosen = np.union1d(np.flatnonzero(risk > least), tied[: max(0, room)])
                room, n_tied = room - len(tied), n_tied + len(tied)
                results.append(self.result(rows.take(chosen)))
                order.append(np.stack([numbers[chosen], -risk[chosen]]))
        if n_tied > n_places:
            log.warning(
                f"{n_tied:,} rows share the lowest risk on the list, {least:.4g}, and it has "
                f"room only for the first {n_places:,} of them"
            )
        keys = np.concatenate(order, axis=1)
        ranks = np.lexsort(keys)
        return stacked(results)[ranks], keys[0, ranks].astype(np.int64)

    def _candidates(self, batches: Iterable[InputRows], top: Top, spool: Spool) -> np.ndarray:
        """Put aside the rows that may be among the riskiest, and return enough of their risks."""
        held, least, first = [np.zeros(0)], -np.inf, 1
        for rows in batches:
            risk, shares, _ = self.scorer.score(rows.table, proba=top.label is not None)
            risk = risk if shares is None else shares[:, top.label]
            self.tally.n_unanswered += int(np.isnan(risk).sum())
            chosen = np.flatnonzero(risk >= least)
            spool.append((rows.take(chosen), chosen + first, risk[chosen]))
            held.append(risk[chosen])
            first += len(risk)
            if top.n_rows and sum(map(len, held)) >= top.n_rows:
                held = [_largest(np.concatenate(held), top.n_rows)]
                least = held[0].min()
        return np.concatenate(held)


def value_columns(program: Program, names: Sequence[str], values: np.ndarray) -> list[pl.Series]:
    """What `Scorer.emitted` gives, as users get it: numbers, text and gaps."""
    columns = []
    for name, found in zip(names, values.T):
        if words := program.words(name):
            column = _picked(pl.Series(words), np.nan_to_num(found, nan=-1).astype(np.int64))
        else:
            column = _numbers(found)
        columns.append(column.alias(name))
    return columns


def _largest(values: np.ndarray, count: int) -> np.ndarray:
    return np.partition(values, -count)[-count:] if len(values) > count else values


def _numbers(values: np.ndarray) -> pl.Series:
    return pl.Series(values, nan_to_null=True)


def _picked(items: pl.Series, choices: np.ndarray) -> pl.Series:
    """The chosen items, and a gap for each -1."""
    return items.extend_constant(None, 1).gather(choices)


def _unseen(declared: Input, column: Column) -> dict[str | float, int]:
    if declared.kind is Kind.TEXT:
        known, counts = set(declared.known or ()), level_counts(column).tolist()
        return {v: n for v, n in sorted(zip(column.levels or (), counts)) if n and v not in known}
    strange = ~np.isin(column.values, np.array(declared.known)) & ~column.gaps()
    values, times = np.unique(column.values[strange], return_counts=True)
    return dict(zip(values.tolist(), times.tolist()))
