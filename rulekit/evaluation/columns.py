"""The table that a modeller starts with: what each column holds, says, and does in the model."""

import shlex
from dataclasses import dataclass, replace

import numpy as np

from rulekit.language.program import Program
from rulekit.language.values import Kind, natural
from rulekit.learners.decisions.declarations import table_as_declared
from rulekit.table.columns import Column
from rulekit.table.data import Cell, ColumnData, Data
from rulekit.table.information import NEAR_LEAK, evidence, groups_of
from rulekit.table.reading import ReadOptions, read_training
from rulekit.table.training import Training
from rulekit.wording import Printed, counted, decimal, listed, percent, quoted, table

_WEAK = 0.1  # information values below this are, by custom
_USELESS = 0.02
_ALIKE = 0.7  # the correlation at which one column repeats another
_COMPARED_ROWS, _COMPARED_INPUTS = 5_000, 100
_MAX_LISTED, _MAX_VALUES = 60, 3
_MAX_CLASSES = 30  # of more, the commonest count towards the information value


@dataclass(frozen=True)
class ScreenedColumn:
    name: str
    type: str
    n_values: int | None  # of a category
    missing: float  # a share of the rows
    marks: list[Cell]  # the values that mean missing
    trimmed: bool
    codes: list[Cell]
    order: list[Cell]
    guessed: bool  # whether the codes or the order were found, and not declared
    information_value: float | None  # with more than two classes, the mean of each against the rest
    may_leak: bool
    used: bool
    why_not: str | None


@dataclass(frozen=True)
class Screening(Printed):
    columns: list[ScreenedColumn]  # the most informative first

    def __str__(self) -> str:
        is_short = len(self.columns) <= _MAX_LISTED
        shown = sorted(self.columns, key=lambda column: not (is_short or column.used))
        cells = {
            "Column": [quoted(c.name)[1:-1] for c in shown],
            "Type": list(map(_type, shown)),
            "Missing": [percent(c.missing) if c.missing else "" for c in shown],
            "Written as": [_values(c.marks) if c.missing else "" for c in shown],
            "Codes": [_values(c.codes) for c in shown],
            "IV": [
                "" if c.information_value is None else decimal(c.information_value) for c in shown
            ],
            "In the model": list(map(_use, shown)),
        }
        cells = {title: own[:_MAX_LISTED] for title, own in cells.items() if any(own)}
        align = "".join(">" if title in ("Missing", "IV") else "<" for title in cells)
        lines = ["Columns, by information value (IV)" if "IV" in cells else "Columns"]
        lines.append(table([list(cells), *zip(*cells.values())], align))
        if rest := shown[_MAX_LISTED:]:
            n_used = sum(column.used for column in rest)
            lines.append(f"  and {len(rest):,} more, of which {n_used:,} are used; --json has all")
        return "\n".join([*lines, *filter(None, map(self._guesses, ("special", "ordered")))])

    def _guesses(self, option: str) -> str | None:
        is_text = option == "ordered"
        names = [c.name for c in self.columns if c.guessed and bool(c.order) == is_text]
        if not names:
            return None
        found = "an order of bands" if is_text else "special codes, which no range includes,"
        return (
            f"  Found {found} in {listed(map(quoted, names), 4)}.\n"
            f"  If that is wrong, give --{option} {shlex.quote(names[0] + '=none')}, or the values."
        )


def _values(values: list[Cell]) -> str:
    shown = [quoted(value).removesuffix(".0") for value in values[:_MAX_VALUES]]
    return ", ".join(shown + ["..."] * (len(values) > _MAX_VALUES))


def _type(column: ScreenedColumn) -> str:
    parts = [f"{'ordered ' * bool(column.order)}{column.type}"]
    if column.n_values is not None:
        parts.append(counted(column.n_values, "value"))
    return ", ".join(parts + ["trimmed"] * column.trimmed)


def _use(column: ScreenedColumn) -> str:
    use = "yes" if column.used else f"no: {column.why_not}"
    return f"{use}; a leak?" if column.may_leak else use


def screen(
    program: Program,
    data: Data,
    *,
    target: ColumnData | None = None,
    weight: ColumnData | None = None,
    count: ColumnData | None = None,
    options: ReadOptions | None = None,
) -> Screening:
    """Each column's type, gaps, codes and information value, and why the model does not use it."""
    target = program.output.name if target is None else target
    is_number = not program.output.classes
    training = read_training(
        data, target, weight=weight, count=count, regression=is_number, options=options, old=program
    )
    columns = table_as_declared(None, program, training.table)
    return screening_of(program, replace(training, table=columns))


def screening_of(program: Program, training: Training) -> Screening:
    columns, weights = training.table.columns, training.weights
    rows = slice(None, None, 1 + training.table.n_rows // _COMPARED_ROWS)
    values, scores = {}, {}
    for column in columns:
        groups = groups_of(column, weights)
        values[column.name], effects = _information(groups, training)
        # Two columns are alike if they rise together, or if they say the same of the target.
        ranks = column.places()[rows] if column.is_ordered else np.zeros(len(groups[rows]))
        ranks = np.where(ranks == ranks, np.sort(ranks).searchsorted(ranks), np.nan)
        scores[column.name] = np.array([_standard(ranks), _standard(effects[groups[rows]])])
    strongest = sorted(columns, key=lambda column: -(values[column.name] or 0))
    used = [column.name for column in strongest if column.name in program.needed]
    rivals = np.array([scores[name] for name in used[:_COMPARED_INPUTS]])

    def why_not(column: Column) -> str:
        value = values[column.name]
        if column.gaps().all() or (column.values == column.values[0]).all():
            return "empty" if column.gaps().all() else "constant"
        if column.name not in program.named:
            return "not an input"
        if used and (value is None or value >= _USELESS):
            alike = abs(np.einsum("ikr,kr->ik", rivals, scores[column.name])).max(axis=1)
            if alike.max() >= _ALIKE:
                return f"repeats {quoted(used[alike.argmax()])[1:-1]}"
        return "weak" if value is not None and value < _WEAK else "adds too little"

    def screened(column: Column, value: float | None, reason: str | None) -> ScreenedColumn:
        def plain(stored: tuple) -> list[Cell]:
            return [natural(column.kind, item) for item in stored]

        is_category = column.levels is not None and column.kind is not Kind.BOOLEAN
        return ScreenedColumn(
            column.name,
            str(column.kind),
            len(column.levels or ()) if is_category else None,
            float(np.average(column.gaps(), weights=weights if column in columns else None)),
            plain(column.missing),
            column.trim,
            plain(column.codes),
            plain(column.order),
            column.is_guessed,
            value,
            training.output.n_classes == 2 and (value or 0) > NEAR_LEAK,
            reason is None,
            reason,
        )

    found = [screened(c, values[c.name], None if c.name in used else why_not(c)) for c in strongest]
    found += [screened(c, None, reason.partition(",")[0]) for c, reason in training.left_out]
    return Screening(found)


def _information(groups: np.ndarray, training: Training) -> tuple[float | None, np.ndarray]:
    """The information value, and each group's effect on the target, or on its commonest class."""
    target, weights, copies = training.target, training.row_weights, training.row_counts
    if training.output.classes is None:
        return None, np.bincount(groups, target) / np.maximum(np.bincount(groups), 1)
    totals = training.class_totals
    classes = np.argsort(-totals, kind="stable")[: 1 if len(totals) == 2 else _MAX_CLASSES]
    effects, values = zip(
        *(evidence(groups, target == label, weights, copies) for label in classes)
    )
    return float(np.average(values, weights=totals[classes])), effects[0]


def _standard(values: np.ndarray) -> np.ndarray:
    """Centred and of unit length, so that a dot product is a correlation. A gap is the mean."""
    is_known = values == values
    centred = np.where(is_known, values - values[is_known].sum() / max(is_known.sum(), 1), 0.0)
    return (centred / (np.linalg.norm(centred) or 1.0)).astype(np.float32)
