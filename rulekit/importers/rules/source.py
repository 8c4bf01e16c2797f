"""A file of rules to import, with what the user said about it."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TypeGuard

import numpy as np

from rulekit.errors import SettingError, UnsupportedError, suggestion
from rulekit.importers.check import ImportReport, MismatchError, row_text
from rulekit.importers.originals import about_file, check_size
from rulekit.importers.rules.formulas import Named
from rulekit.language.program import Input, Program
from rulekit.language.values import Kind, Label, Value, natural
from rulekit.passes.probe_values import beside, constants_in
from rulekit.passes.probes import RowGenerator
from rulekit.progress import held_notices, log
from rulekit.runtime.scoring import Scorer
from rulekit.table.columns import Column, Table
from rulekit.table.frames import Frame
from rulekit.table.labels import class_named
from rulekit.table.options import AS_IS, ReadOptions
from rulekit.table.reading import inputs_of, open_frame, read_table
from rulekit.wording import counted, listed, quoted

# By suffix, the module whose `read(source)` gives the program, and a report if it was checked.
READERS = {
    ".sql": "sql_import",
    ".pmml": "pmml",
    ".csv": "points_table",
    ".xlsx": "workbook",
    ".dmn": "dmn",
}

_MORE_CALLS = 6_000  # sqlglot takes some 25 nested calls for each bracket
_N_GENERATED = 1_000
_HUGE = 1e15  # an engine's arithmetic raises an error where ours gives missing


@dataclass(frozen=True)
class RuleSource:
    path: Path
    options: ReadOptions
    frame: Frame | None = None  # the rows to check on
    is_checked: bool = True
    target: str | None = None
    positive: Label | None = None
    dialect: str | None = None
    on: str | None = None
    special: Mapping[str, Sequence[float | str]] = field(default_factory=dict)

    def sample(self, names: Iterable[str]) -> dict[str, Column]:
        """Those of these columns, in any case, that the rows to check on have, typed to learn."""
        present = (*self.frame.names, *self.options.columns) if self.frame else ()
        wanted = set(map(str.lower, names))
        only = [name for name in present if name.lower() in wanted]
        if self.frame is None or not only:
            return {}
        with held_notices():  # rules may use what a learner would leave out
            rows = read_table(self.frame, only=only, options=self.options)
        return rows.table.by_name | {column.name: column for column, _ in rows.left_out}

    def imported(self) -> tuple[Program, ImportReport | None]:
        reader = import_module(f"{__package__}.{READERS[self.path.suffix.lower()]}")
        usual_depth = sys.getrecursionlimit()
        sys.setrecursionlimit(usual_depth + _MORE_CALLS)
        try:
            with about_file(self.path):
                check_size(self.path.stat().st_size)
                program, report = reader.read(self)
        except RecursionError:
            raise UnsupportedError(f"{self.path}: it nests too deeply; flatten it") from None
        finally:
            sys.setrecursionlimit(usual_depth)
        if report is not None and not report.agrees:
            raise MismatchError(report)
        if report is None and self.frame is not None:
            answers = Scorer(program).score(self.rows_for(program)[0]).predictions
            lacks = answers < 0 if program.output.classes else np.isnan(answers)
            first = (
                lacks.any()
                and f" The first of the rest is {self.frame.place(int(lacks.argmax()))}."
            )
            log.info(
                f"The original was not run. The rules give an answer for {(~lacks).sum():,} of "
                f"{counted(len(lacks), 'row')}.{first or ''}"
            )
        return program, report

    def kinds(self, names: Iterable[str]) -> dict[str, Kind]:
        return {name: column.kind for name, column in self.sample(names).items()}

    def with_target_first(
        self, outputs: Sequence[Named], others: Sequence[str] = ()
    ) -> list[Named]:
        """The target picks one of several outputs, and names a lone one. `others` are hinted at."""
        if self.target is None or len(outputs) == 1:
            return [replace(outputs[0], name=self.target)] if self.target else list(outputs)
        names = list(dict.fromkeys([*(own.name for own in outputs), *others]))
        if self.target not in names:
            near = suggestion(self.target, names) or f"; it has {listed(map(quoted, names))}"
            raise SettingError(f"{self.path} has no output {quoted(self.target)}{near}")
        return sorted(outputs, key=lambda own: own.name != self.target)

    def restored(self, program: Program) -> Program:
        """The rule file that an export holds."""
        if self.target or self.special:
            raise SettingError(
                f"{self.path} holds a whole rule file; leave out --target and --special"
            )
        return (
            self.settled(program) if self.positive is not None or self.options.missing else program
        )

    def settled(self, program: Program) -> Program:
        """With the user's marks for missing, and the event."""
        sample = self.sample(item.name for item in program.inputs if item.kind is Kind.TEXT)
        inputs = (_with_marks(item, program, sample.get(item.name)) for item in program.inputs)
        program = replace(program, inputs=tuple(map(self.options.marked, inputs)))
        classes = program.output.classes or ()
        if self.positive is not None and len(classes) != 2:
            raise SettingError("--positive needs an output of two classes")
        event = program.known_event
        if self.positive is not None:
            event = class_named(self.positive, classes)
        return replace(program, output=replace(program.output, event=event))

    def rows_for(self, program: Program) -> tuple[Table, Callable[[int], str]]:
        """The user's rows, or else rows on and beside the cuts; and how to name each one."""
        if self.frame is not None:
            return inputs_of(self.frame, program.inputs), self.frame.place
        cuts = constants_in(program.all_blocks)
        numbers = {
            item.name: [v for v in beside(item.kind, sorted(cuts[item.name])) if _is_ordinary(v)]
            for item in program.inputs
        }
        generated = RowGenerator(program.inputs, [program], closed=False)
        columns = generated.columns(numbers, _N_GENERATED, 0)
        rows = {
            item.name: [natural(item.kind, v) if _is_ordinary(v) else None for v in own]
            for item, own in zip(program.inputs, columns.values())
        }
        return inputs_of(open_frame(rows, AS_IS), program.inputs), partial(row_text, rows)


def _with_marks(item: Input, program: Program, seen: Column | None) -> Input:
    """A saved table writes NULL as a text such as NA, unless the rules test that text itself."""
    if seen is None or not (item.kind is seen.kind is Kind.TEXT):
        return item
    tested = constants_in(program.all_blocks)[item.name]
    marks = {*item.missing, *(mark for mark in seen.missing if mark not in tested)}
    return replace(item, missing=tuple(sorted(marks)))


def _is_ordinary(value: Value | None) -> TypeGuard[Value]:
    if isinstance(value, float):
        return value == 0 or 1 / _HUGE < abs(value) < _HUGE
    return isinstance(value, str)
