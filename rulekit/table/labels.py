"""The answers of a table: its labels or numbers, its row weights and the costs of errors."""

import math
import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from rulekit.errors import DataError, SettingError, suggestion
from rulekit.language.limits import MAX_CLASSES
from rulekit.language.program import Cost, Output, rarer
from rulekit.language.values import Kind, Label, Value, calendar_day
from rulekit.progress import log
from rulekit.table.columns import Column, as_floats, categories
from rulekit.wording import listed, quoted

Costs = Mapping[tuple[Any, Any], float]


def answer_kind(output: Output) -> Kind:
    if output.classes is None:
        return Kind.NUMBER
    return {str: Kind.TEXT, bool: Kind.BOOLEAN}.get(type(output.classes[0]), Kind.NUMBER)


def classes_of(column: Column) -> tuple[tuple[Label, ...], np.ndarray]:
    """The sorted labels, and each row's index into them, or -1 where it has none."""
    column = categories(column)
    name, kind, levels = column.name, column.kind, column.levels or ()
    remedy = "to predict a number, use a regression tree (--learner cart --set task=regression)"
    if kind is Kind.NUMBER and (fraction := next((x for x in levels if float(x) % 1), None)):
        raise DataError(
            f"the target {quoted(name)} is continuous: it holds {fraction}, but a label is "
            f"text, a whole number or a boolean; convert it to text or, {remedy}"
        )
    if len(levels) > MAX_CLASSES:
        raise DataError(
            f"the target {quoted(name)} has more than {MAX_CLASSES:,} different values, the limit "
            f"on classes; check that it is the right column or, {remedy}"
        )
    if kind is Kind.DATE:
        return tuple(calendar_day(float(level)).isoformat() for level in levels), column.values
    return as_labels(kind, levels), column.values


def as_labels(kind: Kind, values: Iterable[Label | Value]) -> tuple[Label, ...]:
    return tuple(map({Kind.NUMBER: int, Kind.BOOLEAN: bool, Kind.TEXT: str}[kind], values))


def numbers_of(column: Column, role: str) -> np.ndarray:
    """A regressor's target, or the weights. Gaps are NaN."""
    if column.kind not in (Kind.NUMBER, Kind.BOOLEAN):
        raise DataError(f"the {role} {quoted(column.name)} must hold numbers, not {column.kind}")
    values = np.ascontiguousarray(as_floats(column), np.float64)
    if np.isinf(values).any():
        raise DataError(f"the {role} {quoted(column.name)} holds an infinite number; remove it")
    return values


def find_label(given: object, classes: Sequence[Label]) -> int | None:
    """The index of a class that is given as its value, or as its text."""
    if given in classes:
        return classes.index(given)
    texts = [str(label) for label in classes]
    text = str(given).capitalize() if isinstance(classes[0], bool) else str(given)
    if isinstance(given, bool):
        texts = [label.capitalize() for label in texts]
    return texts.index(text) if text in texts else None


def costs_of(
    costs: Costs | None, classes: Sequence[Label] | None, lenient: bool = False
) -> tuple[Cost, ...]:
    """If `lenient`, a cost that names an absent class is left out, with a warning."""
    if not costs:
        return ()
    if classes is None:
        raise SettingError("costs choose between classes, so a regressor takes none")
    found: dict[tuple[int, int], Cost] = {}
    for pair, amount in costs.items():
        if isinstance(pair, str) and ":" in pair:
            pair = _two_labels(pair, classes)
        if not isinstance(pair, tuple) or len(pair) != 2:
            raise SettingError(f"write a cost as (actual, predicted): amount, not {pair!r}")
        if not isinstance(amount, numbers.Real) or not 0 <= float(amount) < math.inf:
            raise SettingError(f"the cost of {pair} cannot be {amount!r}; give a number, 0 or more")
        if lenient and any(find_label(label, classes) is None for label in pair):
            log.warning(f"the cost of {pair} is left out: it names a class that no row has")
            continue
        actual, predicted = (class_named(label, classes, "a cost") for label in pair)
        found[actual, predicted] = Cost(actual, predicted, float(amount))
    return tuple(sorted(found.values()))


def _two_labels(pair: str, classes: Sequence[Label]) -> tuple[str, str]:
    """Split ACTUAL:PREDICTED at the one colon that leaves a class on each side."""

    def n_classes(sides: tuple[str, str]) -> int:
        return sum(find_label(side, classes) is not None for side in sides)

    # A backslash protects a colon.
    colons = [at for at, character in enumerate(pair) if character == ":"]
    readings = [(pair[:at], pair[at + 1 :]) for at in colons]
    readings += [(a.replace("\\:", ":"), p.replace("\\:", ":")) for a, p in readings]
    valid = {sides for sides in readings if n_classes(sides) == 2}
    if len(valid) > 1:
        raise SettingError(
            f'--cost "{pair}" can be read in more than one way; write \\: for a colon in a label'
        )
    # If none is valid, the likeliest one leads to the message that names the unknown label.
    return max(readings, key=n_classes)


def event_among(output: Output, totals: np.ndarray) -> int | None:
    """A file with a third outcome, such as refer, still has an event if the rows have two."""
    seen = np.flatnonzero(totals).tolist()
    if output.classes is None or output.event is not None or len(seen) != 2:
        return output.event
    usual = Output("", tuple(output.classes[n] for n in seen)).usual_event
    return seen[rarer(totals[seen]) if usual is None else usual]


def class_named(label: object, classes: Sequence[Label], by: str = "--positive") -> int:
    """`find_label` for a class that must exist. `by` is what names it, for the message."""
    if (index := find_label(label, classes)) is None:
        raise SettingError(f"{by} names {quoted(label)}, {not_a_class(label, classes)}")
    return index


def not_a_class(label: object, classes: Sequence[Label]) -> str:
    all_classes = listed(map(quoted, classes), 13)
    hint = suggestion(str(label), map(str, classes)) or f"; the classes are {all_classes}"
    return f"which is not a class{hint}"
