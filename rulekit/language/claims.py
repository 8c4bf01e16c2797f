"""The lines after a file's result: its claims, reasons' wording, scorecard and cut-off."""

import math
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from rulekit.language.rules import NO_COMMENTS, Comments, Test


@dataclass(frozen=True)
class Monotone:
    """`monotone x up`: the event, or a regressor's number, never falls as the input rises."""

    subject: str
    rising: bool
    comments: Comments = NO_COMMENTS

    @property
    def subjects(self) -> tuple[str, ...]:
        return (self.subject,)


@dataclass(frozen=True)
class Requirement:
    """`require if ... then LABEL`: every row that passes the tests gets the label."""

    tests: tuple[Test, ...]
    label: int
    comments: Comments = NO_COMMENTS

    @property
    def subjects(self) -> tuple[str, ...]:
        return tuple(test.subject for test in self.tests)


@dataclass(frozen=True)
class ValueRequirement:
    """`require if ... then grade == "C"`: every row that passes the tests gets such values."""

    tests: tuple[Test, ...]
    then: tuple[Test, ...]
    comments: Comments = NO_COMMENTS

    @property
    def subjects(self) -> tuple[str, ...]:
        return tuple(test.subject for test in (*self.tests, *self.then))


Claim = Monotone | Requirement | ValueRequirement


@dataclass(frozen=True)
class ReasonText:
    """How a reason is reported. `name` is that of an input, a named number or a rule."""

    name: str
    code: str | None = None
    wording: str | None = None
    comments: Comments = NO_COMMENTS
    baseline: float | None = None  # of a scorecard's block


@dataclass(frozen=True)
class Cutoff:
    """`cutoff 0.2 flag 0.1`: the rules give the event's label from this probability up."""

    threshold: float
    flag: float | None = None  # the share of the training rows that it was chosen to flag
    comments: Comments = NO_COMMENTS


@dataclass(frozen=True)
class Calibration:
    """`calibrated 0.033`: the odds were moved so that the risks average this on their table."""

    rate: float
    comments: Comments = NO_COMMENTS


class Scale(NamedTuple):
    """How points stand for odds."""

    base_points: float
    base_odds: float  # against the event, at the base points
    pdo: float  # the points that double them

    @property
    def offset(self) -> float:
        """The points at even odds."""
        return self.base_points - self.pdo * math.log2(self.base_odds)

    @property
    def unit(self) -> float:
        """The log odds of the event that one more point adds."""
        return -math.log(2) / self.pdo

    def risk(self, points: float) -> float:
        return 0.5 + 0.5 * math.tanh((points - self.offset) * self.unit / 2)

    def agrees_with(self, other: "Scale") -> bool:
        is_as_steep = math.isclose(self.pdo, other.pdo, rel_tol=1e-4)
        return is_as_steep and abs(self.offset - other.offset) < self.pdo / 100


class Baseline(StrEnum):
    """What a scorecard's reasons are measured from."""

    AVERAGE = "average"  # the average row, as for any other model
    BEST = "best"  # each input's best band
    # As in PMML: the points below, or above, the baseline on each block's `reason` line.
    BELOW = "below"
    ABOVE = "above"

    @property
    def is_stated(self) -> bool:
        return self in (Baseline.BELOW, Baseline.ABOVE)


@dataclass(frozen=True)
class Scorecard:
    """`scorecard points ...`: the step of this name is a scorecard's total."""

    total: str
    scale: Scale | None = None
    baseline: Baseline = Baseline.AVERAGE
    comments: Comments = NO_COMMENTS
