"""What a reader asks of a source, so that a large one need give no more."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from rulekit.language.program import Input
from rulekit.language.values import Kind, Label
from rulekit.table.columns import Column
from rulekit.table.frames import Frame

if TYPE_CHECKING:
    from rulekit.table.remote.relation import Opener

Names = Iterable[str | int]


@dataclass(frozen=True)
class Wanted:
    only: Sequence[str] | None = None
    ignore: Sequence[str | int] = ()
    # The rest is for a sample, which is taken only if it has a size.
    sample: int | None = None
    seed: int = 0
    target: str = ""
    target_kind: Kind | None = None
    classes: Sequence[Label] = ()  # if a program has declared them
    has_classes: bool = True
    weight: str | None = None
    nominal: Sequence[str | int] = ()
    declared: Sequence[Input] = ()

    def positions(self, frame: Frame) -> list[int]:
        everything = set(range(len(frame.names)))
        chosen = everything if self.only is None else positions(frame, self.only)
        answers = positions(frame, filter(None, (self.target, self.weight)))
        return sorted(chosen - positions(frame, self.ignore) | answers)


EVERYTHING = Wanted()


@dataclass(frozen=True)
class Remote:
    """The rows of a training set as an engine holds them. Memory has a sample, or a copy."""

    open: "Opener"
    n_rows: int  # those with an answer
    target: str  # this, the weight and the values of `columns` are the engine's names
    weight: str | None
    bins: int = 0
    columns: Mapping[str, str] = field(default_factory=dict)  # by input


class Sample(NamedTuple):
    frame: Frame
    remote: Remote | None = None
    labels: Column | None = None  # all of them, where the frame may lack some


def listed(names: Names | None) -> list[str | int]:
    return [names] if isinstance(names, str) else [] if names is None else list(names)


def positions(frame: Frame, names: Names) -> set[int]:
    """The columns that a user named or, by whole numbers, counted from 0."""
    found = set()
    for name in names:
        is_counted = isinstance(name, int | np.integer) and 0 <= name < len(frame.names)
        found.add(int(name) if is_counted else frame.position(str(name)))
    return found
