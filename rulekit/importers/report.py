"""What comparing an import with its original found."""

from dataclasses import asdict, dataclass
from typing import Any

from rulekit.errors import UnsupportedError
from rulekit.table.cells import quoted

_LISTED = 10


@dataclass(frozen=True)
class Difference:
    row: int  # counted from 0
    place: str
    original: Any
    imported: Any
    distance: float  # between the probabilities, or between the numbers

    def __str__(self) -> str:
        answers = f"the original says {quoted(self.original)}, the rules {quoted(self.imported)}"
        if self.original == self.imported:
            answers = f"both say {quoted(self.original)}"
        return f"{self.place}: {answers}" + (f" ({self.distance:.2g} apart)" * (self.distance > 0))


@dataclass(frozen=True)
class ImportReport:
    original: str
    n_rows: int
    compared: str  # "probabilities", "numbers", or "labels" if the original has nothing else
    tolerance: float
    largest_distance: float
    ties: tuple[Difference, ...]  # the labels differ, but their scores are within the tolerance
    differences: tuple[Difference, ...]

    @property
    def agrees(self) -> bool:
        return not self.differences

    def to_dict(self) -> dict[str, Any]:
        return {"agrees": self.agrees, **asdict(self)}

    def __str__(self) -> str:
        found = "they agree" if self.agrees else f"{len(self.differences):,} differ"
        lines = [f"Compared with {self.original} on {self.n_rows:,} rows: {found}."]
        if self.compared != "labels":
            lines.append(
                f"The {self.compared} are at most {self.largest_distance:.2g} apart; "
                f"{self.tolerance:.2g} is allowed."
            )
        for title, rows in (("Differences", self.differences), ("Near ties", self.ties)):
            if rows:
                lines += [f"{title}: {len(rows):,}", *(f"  {row}" for row in rows[:_LISTED])]
                lines += [f"  and {len(rows) - _LISTED:,} more"] * (len(rows) > _LISTED)
        return "\n".join(lines)


class MismatchError(UnsupportedError):
    """An import that does not answer as its original does."""

    def __init__(self, report: ImportReport) -> None:
        super().__init__(report)
        self.report = report
