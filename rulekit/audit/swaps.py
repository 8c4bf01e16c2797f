"""The swap set: a table's rows by their old and new label, grade or decision."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rulekit.language.program import Program
from rulekit.language.spelling import plain
from rulekit.language.values import Label
from rulekit.runtime.scoring import Scorer
from rulekit.statistics import Interval, effective_rows, ratio, squared, wilson
from rulekit.table.data import ColumnData
from rulekit.table.frames import Frame
from rulekit.table.labels import answer_kind, event_among
from rulekit.table.reading import against_classes, answers_in, inputs_of
from rulekit.wording import UNDEFINED, Columns, column_table, count, defined_columns, percent

MOST_LISTED = 60


@dataclass(frozen=True)
class Swap:
    old: Label | None  # None is no answer
    new: Label | None
    rows: float
    share: float  # of all the rows, by weight
    event_rate: float | None = None  # among those that have a label
    interval: Interval | None = None  # 95%


@dataclass(frozen=True)
class SwapSet:
    name: str  # of the output, or of a named text
    swaps: tuple[Swap, ...]  # in the order of the values, with the rows that stay

    @property
    def n_moved(self) -> float:
        return sum(swap.rows for swap in self.swaps if swap.old != swap.new)

    def listed(self) -> list[Swap]:
        largest = set(sorted(self.swaps, key=lambda swap: -swap.rows)[:MOST_LISTED])
        return [swap for swap in self.swaps if swap in largest]

    def columns(self, write: Callable[[Swap], str]) -> Columns:
        """`write` gives the text of an event rate."""
        swaps = self.listed()
        columns = {
            "Was": [_value_text(swap.old) for swap in swaps],
            "Is now": ["the same" if s.old == s.new else _value_text(s.new) for s in swaps],
            "Rows": [count(swap.rows) for swap in swaps],
            "Share": [percent(swap.share) for swap in swaps],
            "Event rate": [write(swap) if swap.interval else UNDEFINED for swap in swaps],
        }
        return defined_columns(columns)

    def __str__(self) -> str:
        rest = len(self.swaps) - MOST_LISTED
        smaller = f"\n  and {rest:,} smaller moves, which --json lists" if rest > 0 else ""
        table = column_table(self.columns(_rate_text))
        return f"Moves of {plain(self.name)}: {count(self.n_moved)} moved\n{table}{smaller}"


class SwapRows(NamedTuple):
    """A table's rows, ready to be counted by any pair of answers."""

    weights: np.ndarray
    copies: np.ndarray  # the observed rows behind each weight
    sides: np.ndarray  # 0 for an event, 1 for another label, 2 for none

    def swap_set(
        self, name: str, values: Sequence[Label], old: np.ndarray, new: np.ndarray
    ) -> SwapSet:
        """`old` and `new` have each row's index into the values, or -1."""
        shown, size = [*values, None], len(values) + 1
        cells, place = np.unique(old % size * size + new % size, return_inverse=True)
        sums = (
            np.bincount(3 * place + self.sides, part, 3 * len(cells)).reshape(-1, 3)
            for part in (self.copies, self.weights, squared(self.weights, self.copies))
        )
        swaps, whole = [], self.weights.sum()
        for cell, rows, weights, squares in zip(cells.tolist(), *sums):
            rate, share = ratio(weights[0], weights[:2].sum()), ratio(weights.sum(), whole) or 0.0
            ends = None if rate is None else wilson(rate, effective_rows(weights[:2], squares[:2]))
            was, now = shown[cell // size], shown[cell % size]
            swaps.append(Swap(was, now, int(rows.sum()), share, rate, ends))
        return SwapSet(name, tuple(swap for swap in swaps if swap.rows))


def swap_rows(
    program: Program,
    frame: Frame,
    target: ColumnData | None,
    weights: np.ndarray,
    copies: np.ndarray,
) -> SwapRows:
    sides, output = np.full(frame.n_rows, 2), program.settled_output
    if target is not None and output.classes and frame.n_rows:
        answers = answers_in(frame, target, "y", answer_kind(output), output.classes)
        classes, labels = against_classes(frame, answers, output.classes, new_classes=True)
        totals = np.bincount(labels + 1, weights, len(classes) + 1)[1:]
        if (event := event_among(replace(output, classes=classes), totals)) is not None:
            sides = np.where(labels < 0, 2, labels != event)
    return SwapRows(weights, copies, sides)


def text_swap_sets(old: Program, new: Program, frame: Frame, rows: SwapRows) -> Iterator[SwapSet]:
    """For each named text that both files have. Values are matched by their words."""
    for name in (name for name in new.named_texts if name in old.named_texts):
        words = {word: n for n, word in enumerate(dict.fromkeys(old.words(name) + new.words(name)))}
        codes = []
        for program in (old, new):
            table = inputs_of(frame, program.inputs, program.needed | program.needed_by([name]))
            places = np.array([*(words[word] for word in program.words(name)), -1])
            codes.append(places[Scorer(program).text_codes(table, name)])
        yield rows.swap_set(name, list(words), *codes)


def _value_text(value: Label | None) -> str:
    return "no answer" if value is None else plain(value)


def _rate_text(swap: Swap) -> str:
    low, high = swap.interval or (0, 1)
    return f"{percent(swap.event_rate)} ({low * 100:.1f} to {high * 100:.1f})"
