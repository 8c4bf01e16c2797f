"""Figures for each value of a named text, such as a grade or a decision."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from rulekit.evaluation.groups import GroupFigures, estimate_text, group_columns, group_figures
from rulekit.evaluation.tally import Tally
from rulekit.language.program import Program
from rulekit.language.spelling import plain
from rulekit.runtime.scoring import Scorer
from rulekit.table.columns import Table
from rulekit.table.labels import event_among
from rulekit.wording import UNDEFINED, Columns, column_table, decimal, defined_columns

_SHARED_COLUMNS = "Rows", "Share", "No answer", "Predicted", "Observed", "RMSE"


def grades_of(program: Program, table: Table, name: str) -> tuple[np.ndarray, Sequence[str]]:
    """Each row's index into the values of a named text, or -1, and those values."""
    return Scorer(program).text_codes(table, name), list(map(str, program.words(name)))


def grade_figures(tally: Tally, codes: np.ndarray, names: Sequence[str]) -> list[GroupFigures]:
    """In the file's order, and with the values that no row gets."""
    output = replace(tally.output, event=event_among(tally.output, tally.class_sizes))
    found = group_figures(replace(tally, output=output), codes, names, with_ratio=False)
    used, grades = set(np.unique(codes).tolist()), iter(found)
    listed = [next(grades) if n in used else GroupFigures(v, 0, 0) for n, v in enumerate(names)]
    return [*listed, *grades]


def grade_columns(
    grades: Sequence[GroupFigures], write: Callable[..., str], is_labelled: bool = True
) -> Columns:
    every = group_columns(grades, write, is_labelled)
    columns = {name: every[name] for name in (*_SHARED_COLUMNS, "Error rate") if name in every}
    if is_labelled and any(grade.p_value is not None for grade in grades):
        columns["p-value"] = [_p_value_text(grade.p_value) for grade in grades]
        columns["Too high"] = [
            UNDEFINED if grade.p_value is None else "yes" if grade.is_too_high else "no"
            for grade in grades
        ]
    return defined_columns(columns)


def grade_table(title: str, grades: Sequence[GroupFigures]) -> str:
    event = next((grade.event for grade in grades if grade.event is not None), None)
    rates = "" if event is None else f" (the event is {plain(event)})"
    columns = {"": [plain(grade.name) for grade in grades]} | grade_columns(grades, estimate_text)
    return f"{title}, as the rules give it{rates}, with 95% intervals\n{column_table(columns)}"


def _p_value_text(p_value: float | None) -> str:
    return "<0.001" if p_value is not None and p_value < 0.001 else decimal(p_value)
