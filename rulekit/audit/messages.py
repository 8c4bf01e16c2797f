"""What the audits share: how they write rows, answers and limits."""

import datetime
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass

from rulekit.language.program import Input, Program
from rulekit.language.spelling import label_text, name_text, number_text
from rulekit.language.values import Label, Value, natural
from rulekit.passes.regions.search import MAX_RULES
from rulekit.table.data import Cell
from rulekit.wording import Printed

# How many items of one kind a report prints. Its JSON has them all.
SHOWN = 20
CUT_SHORT = "the list is cut short"
OUT_OF_STEPS = "the search ran out of steps; a larger --budget gives it more"
TOO_LONG = f"a block of over {MAX_RULES:,} rules is too long to search"


# A label, a regressor's number, or None for no answer.
Prediction = Label | float | None


@dataclass(frozen=True)
class Report(Printed):
    def to_dict(self) -> dict[str, object]:
        """What `--json` prints."""
        return {name: _plain_data(value) for name, value in asdict(self).items()}


def natural_row(inputs: Sequence[Input], row: Mapping[str, Value | None]) -> dict[str, Cell]:
    """A row as a user would pass it to `predict_one`."""
    values = ((item, row[item.name]) for item in inputs)
    return {item.name: None if v is None else natural(item.kind, v) for item, v in values}


def answer_of(program: Program, prediction: float | None) -> Prediction:
    """The label or number for a prediction, from the interpreter or from an array of scores."""
    classes = program.output.classes
    if prediction is None or prediction != prediction or (classes and prediction < 0):
        return None
    return classes[int(prediction)] if classes else float(prediction)


def answer_text(answer: Prediction) -> str:
    return "no answer" if answer is None else shown(answer)


def row_text(row: Mapping[str, Cell]) -> str:
    return ", ".join(f"{name_text(name)} = {shown(value)}" for name, value in row.items())


def shown(value: object) -> str:
    """A value, a label or a number, as a rule file would have it."""
    if value is None:
        return "missing"
    if isinstance(value, float):
        return number_text(value) if value == value else "NaN"
    return label_text(value) if isinstance(value, str | int) else str(value)


def rule_text(name: str) -> str:
    return name if name.isdecimal() else name_text(name)


def first_few(items: Sequence[object], indent: str = "") -> list[str]:
    rest = [f"{indent}... and {len(items) - SHOWN:,} more, which --json lists"]
    return [*map(str, items[:SHOWN]), *(rest if items[SHOWN:] else ())]


def _plain_data(value: object) -> object:
    """What JSON can hold: dates and numbers that are not finite become text."""
    if isinstance(value, Mapping):
        return {k if isinstance(k, str) else shown(k): _plain_data(v) for k, v in value.items()}
    if isinstance(value, list | tuple):
        return [_plain_data(item) for item in value]
    if isinstance(value, datetime.date) or (isinstance(value, float) and not math.isfinite(value)):
        return str(value)
    return value
