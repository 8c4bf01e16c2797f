"""The swap set: a table's rows by their old and new label, grade or decision."""

from collections.abc import Callable
from dataclasses import dataclass

from rulekit.language.spelling import plain
from rulekit.language.values import Label
from rulekit.statistics import Interval
from rulekit.wording import UNDEFINED, Columns, column_table, count, defined_columns, percent

_MOST_SWAPS = 60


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
        largest = set(sorted(self.swaps, key=lambda swap: -swap.rows)[:_MOST_SWAPS])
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
        rest = len(self.swaps) - _MOST_SWAPS
        smaller = f"\n  and {rest:,} smaller moves, which --json lists" if rest > 0 else ""
        table = column_table(self.columns(_rate_text))
        return f"Moves of {plain(self.name)}: {count(self.n_moved)} moved\n{table}{smaller}"


def _value_text(value: Label | None) -> str:
    return "no answer" if value is None else plain(value)


def _rate_text(swap: Swap) -> str:
    low, high = swap.interval or (0, 1)
    return f"{percent(swap.event_rate)} ({low * 100:.1f} to {high * 100:.1f})"
