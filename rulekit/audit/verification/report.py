"""What `verify` reports."""

from dataclasses import dataclass, field

from rulekit.audit.messages import SHOWN, Report, row_text, shown
from rulekit.audit.verification.coverage import Coverage
from rulekit.table.data import Cell
from rulekit.wording import counted, listed

# A part of an answer: a label, a number, a text, or the probabilities.
Part = str | float | list[str | float | None] | None


@dataclass(frozen=True)
class Mismatch:
    """`expected` is the reference interpreter's, and `found` the scorer's, where they differ."""

    row: dict[str, Cell]
    data_row: int | None  # counted from 1, if it is one of the user's
    expected: dict[str, Part]
    found: dict[str, Part]
    read_as: dict[str, Cell] = field(default_factory=dict)  # what `predict` takes some cells for
    place: str | None = None  # if it is a row in a database

    def __str__(self) -> str:
        start = "" if self.data_row is None else f"row {self.data_row:,} of the data: "
        start = f"{self.place}: " if self.place else start
        lines = [start + (row_text(self.row) or "a row with no inputs")]
        if self.read_as:
            lines.append(f"  `predict` reads {row_text(self.read_as)}; an export takes it as it is")
        for part, value in self.found.items():
            ours = f", not {_part_text(self.expected[part])}" if part in self.expected else ""
            lines.append(f"  {part}: {value if part == 'error' else _part_text(value)}{ours}")
        return "\n".join(lines)


@dataclass(frozen=True)
class TableResult:
    """What was tried on a database's own table."""

    name: str
    n_rows: int
    n_scored: int
    n_witnesses: int  # in its columns' types and collations
    takes_rows: bool  # whether the user may create the temporary table that witnesses need

    def __str__(self) -> str:
        part = "all" if self.n_scored == self.n_rows else f"{self.n_scored:,} of the"
        rows = f"{part} {counted(self.n_rows, 'row')} of {self.name}"
        if not self.n_witnesses:
            return rows
        return f"{rows}, and {counted(self.n_witnesses, 'witness row')} in its column types"


@dataclass
class EngineResult:
    """What one scorer has got right and wrong."""

    engine: str
    version: str
    scorer: str | None  # the file, unless the scorer was exported for this run
    compared: tuple[str, ...]
    n_rows: int = 0
    n_skipped: int = 0  # rows with a value that the engine cannot store
    n_mismatches: int = 0
    mismatches: tuple[Mismatch, ...] = ()  # the first of them, wrong predictions first
    stale: bool = False  # the file was exported from other rules
    edited: bool = False  # its text is not what an export gives now
    table: TableResult | None = None
    misfits: tuple[str, ...] = ()  # how that table does not suit the rules or the scorer
    # If the file's reasons are of an earlier release: the rows that get other reasons now.
    n_other_reasons: int | None = None

    @property
    def passed(self) -> bool:
        return not (self.n_mismatches or self.stale or self.misfits)

    def __str__(self) -> str:
        name = f"{self.engine} ({self.version})"
        rows = counted(self.n_rows, "row")
        if self.n_mismatches:
            verdict = f"FAILED on {self.n_mismatches:,} of {rows}"
        elif self.misfits and self.table:
            verdict = f"FAILED, because {self.table.name} does not fit"
        else:
            verdict = f"same {listed(self.compared)} on {rows}"
        lines = [f"{f'{self.scorer} on ' if self.scorer else ''}{name}: {verdict}"]
        lines += self.misfits
        if self.table and not self.table.takes_rows:
            lines.append("note: no witness was tried, since a temporary table cannot be created")
        if self.n_skipped:
            lines.append(
                f"{counted(self.n_skipped, 'row')} left out for values that it cannot store"
            )
        if self.stale:
            lines.append(
                "STALE: its fingerprint, or the basis of its reasons, is not that of these rules; "
                "export them again"
            )
        elif self.edited:
            lines.append("note: its text was edited, or written by another version of rulekit")
        if self.n_other_reasons is not None:
            lines.append(
                f"its reasons are those of an earlier release, and {self.n_other_reasons:,} of "
                "these rows get others now; export it again"
            )
        errors = {mismatch.found.get("error") for mismatch in self.mismatches}
        alike = self.n_mismatches == self.n_rows and len(errors) == 1 and None not in errors
        lines += map(str, self.mismatches[: 1 if alike else SHOWN])
        if len(self.mismatches) > SHOWN and not alike:
            lines.append(f"... and more; --json lists {len(self.mismatches):,}")
        return "\n".join(lines).replace("\n", "\n  ")


@dataclass(frozen=True)
class Verification(Report):
    fingerprint: str
    n_witnesses: int
    n_data_rows: int
    coverage: Coverage
    engines: tuple[EngineResult, ...]
    n_near_ties: int = 0
    near_ties: tuple[dict[str, Cell], ...] = ()  # the first of those rows

    @property
    def passed(self) -> bool:
        return all(engine.passed for engine in self.engines)

    def to_dict(self) -> dict[str, object]:
        return {"passed": self.passed, "verdict": self.verdict, **super().to_dict()}

    def __str__(self) -> str:
        lines = [f"Rules with fingerprint {self.fingerprint}"]
        lines += [f"Tried on {self._rows}"] if self.n_witnesses else []
        if self.coverage.rules:
            lines.append(f"Covered {self.coverage}")
        if self.n_near_ties:
            ties = counted(self.n_near_ties, "near tie")
            lines.append(f"{ties}, where the last bit of an exp or a log may decide, such as:")
            lines += (f"  {row_text(row)}" for row in self.near_ties[:3])
        return "\n".join([*lines, "", *map(str, self.engines), "", self.verdict])

    @property
    def verdict(self) -> str:
        """What was verified, on which engines and on which rows; or what failed."""
        engines = [e for e in self.engines if e.passed == self.passed]
        file, names = engines[0].scorer, listed((e.engine.split(" at ")[0] for e in engines), None)
        fresh = "a fresh export" if len(engines) == 1 else "fresh exports"
        what = f"{file} on {names}" if file else f"{fresh} for {names}"
        if not self.passed:
            return f"NOT verified: {what}."
        tables = dict.fromkeys(str(e.table) for e in engines if e.table)
        on = "; on ".join(filter(None, [self._rows, *tables]))
        if engines[0].n_other_reasons is not None:
            return f"Verified but for its reasons, which need a new export: {what}, on {on}."
        return f"Verified: {what}, on {on}.{'' if file else ' No saved file was checked.'}"

    @property
    def _rows(self) -> str:
        rows = [counted(self.n_witnesses, "witness row")] if self.n_witnesses else []
        return listed(
            rows + [f"{counted(self.n_data_rows, 'row')} of data"] * bool(self.n_data_rows)
        )


def _part_text(value: Part) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_part_text, value))}]"
    return shown(value)
