"""Read a table as a policy or an old model declares its inputs and its classes."""

from dataclasses import replace

import numpy as np

from rulekit.errors import SettingError, suggestion
from rulekit.language.block import Block
from rulekit.language.program import Input, Program, reads
from rulekit.language.spelling import label_text, value_text
from rulekit.language.values import Kind
from rulekit.progress import log
from rulekit.runtime.scoring import Scorer
from rulekit.table.columns import Column, Table, cleaned_column, ordered_as
from rulekit.table.training import Training
from rulekit.wording import listed, quoted


def classes_in(program: Program, training: Training, role: str = "policy") -> list[int]:
    """For each class of the program, its index among the table's."""
    ours, theirs = (list(map(label_text, p.output.classes or ())) for p in (training, program))
    if strays := [label for label in theirs if label not in ours]:
        raise SettingError(
            f"the {role} has the class {strays[0]}, and the target has {listed(ours)}; "
            f"write the {role}'s classes as the table has them"
        )
    if ours != theirs and program.score_steps:
        raise SettingError(f"list the {role}'s classes in the table's order: {', '.join(ours)}")
    return [ours.index(label) for label in theirs]


def read_as(program: Program, training: Training, role: str = "policy") -> Training:
    """The rows as the program declares its inputs. `role` names it in messages."""
    columns = dict(training.table.by_name)
    inputs = {item.name: item for item in training.inputs}
    used = program.needed_by([*program.needed, *(step.name or "" for step in program.steps)])
    used.update(name for claim in program.claims for name in claim.subjects)
    for item in program.inputs:
        if item.name in used or (item.name in columns and item.kind is inputs[item.name].kind):
            _check_column(item, columns, role)
            own = inputs[item.name]
            known = item.known and tuple(dict.fromkeys((*item.known, *(own.known or ()))))
            marks = tuple(dict.fromkeys((*item.missing, *own.missing)))
            trim = item.trim or own.trim
            special = tuple(sorted({*item.special, *own.special}.difference(marks)))
            order = own.order or item.order
            known = known or (own.known if order else None)
            item = replace(item, special=special, order=order, known=known)
            if item.default in special:
                item = replace(item, default=own.default)
            inputs[item.name] = replace(item, missing=marks, trim=trim)
            columns[item.name] = ordered_as(item, _without_marks(columns[item.name], item))
    if taken := [step.name for step in program.steps if step.name in columns]:
        raise SettingError(
            f"the {role} works out {quoted(taken[0])}, which is a column too; "
            "rename it, or leave the column out with --ignore"
        )
    table = Table(tuple(columns.values()), training.table.n_rows)
    return replace(training, table=table, declared=tuple(inputs.values()))


def _check_column(item: Input, columns: dict[str, Column], role: str) -> None:
    if item.name not in columns:
        remedy = suggestion(item.name, columns) or "; add it, and do not ignore it"
        raise SettingError(f"the {role} tests {quoted(item.name)}, which is not an input{remedy}")
    if columns[item.name].kind is not item.kind:
        raise SettingError(
            f"the {role} has {quoted(item.name)} as {item.kind}, and the table as "
            f"{columns[item.name].kind}; change the {role}, or give --type {item.name}={item.kind}"
        )


def table_as_declared(policy: Program | None, old: Program | None, table: Table) -> Table:
    """With the files' missing marks, codes and orders. No guess changes what a file means."""
    columns = dict(table.by_name)
    declared = [
        (program, item)
        for program in filter(None, (old, policy))
        for item in program.inputs
        if item.name in columns and columns[item.name].kind is item.kind
    ]
    for _, item in reversed(declared):
        columns[item.name] = _without_marks(columns[item.name], item)
    for program, item in declared:
        column = columns[item.name]
        new = [code for code in column.special if code not in item.special]
        misread = program is policy and [c for c in new if _is_real_in(program, item, c)]
        if misread:
            line = f"special {{{', '.join(value_text(item.kind, c) for c in column.special)}}}"
            problem = (
                f"the policy takes {value_text(item.kind, misread[0])} for a real value of "
                f"{quoted(item.name)}; if it is a code, add `{line}` to the policy's input line"
            )
            if not column.is_guessed:
                raise SettingError(problem)
            log.warning(problem)
        if column.is_guessed and (program is old or misread or item.special or item.order):
            column = replace(column, special=(), order=(), is_guessed=False)
        special = tuple(sorted({*item.special, *column.special}.difference(column.missing)))
        if column.levels is None or column.kind is Kind.TEXT:
            column = replace(column, special=special, order=column.order or item.order)
        columns[item.name] = column
    return Table(tuple(columns.values()), table.n_rows)


def _is_real_in(program: Program, item: Input, code: float) -> bool:
    """Whether a program could answer otherwise if this value were a special code."""
    computed = (step for step in program.steps if not isinstance(step, Block))
    cuts = (test for test in program.tests_on([item.name]) if test.op.is_ordered)
    is_computed = any(item.name in reads(step) for step in computed)
    return is_computed or code == item.default or any(test.holds(code) for test in cuts)


def _without_marks(column: Column, item: Input) -> Column:
    marks = tuple(dict.fromkeys((*item.missing, *column.missing)))
    return cleaned_column(column, column.trim, marks) if item.missing else column


def with_numbers(program: Program, training: Training) -> Training:
    """The program's named numbers as more inputs, but for those that could undo a direction."""
    names = [
        name
        for name in (step.name or "" for step in program.steps)
        if name not in program.score_steps
        and program.needed_by([name]).isdisjoint(training.goal.monotone)
    ]
    values = Scorer(program).values(training.table, names) if names else []
    subjects = list(map(program.subject, names))
    # Named text is a category, which is never cut.
    added = (
        Column(s.name, s.kind, np.nan_to_num(x[:, 0], nan=-1).astype(np.int32), s.known)
        if s.known
        else Column(s.name, s.kind, x[:, 0])
        for s, x in zip(subjects, values)
    )
    table = Table((*training.table.columns, *added), training.table.n_rows)
    return replace(training, table=table, declared=(*training.inputs, *subjects))
