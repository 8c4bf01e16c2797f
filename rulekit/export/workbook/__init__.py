"""An Excel workbook: decision tables for people, and a sheet that scores rows by reading them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rulekit.export.options import ExportOptions
from rulekit.export.targets import ExportedScorer, Target

if TYPE_CHECKING:
    from rulekit.language.program import Program


# Every target is imported when a file's suffix is looked up, and these two are slow to load.
def _write(program: "Program", options: ExportOptions) -> bytes:
    from rulekit.export.workbook.writing import to_workbook

    return to_workbook(program, options)


@contextmanager
def _run(program: "Program", content: bytes, file: str | None) -> Iterator[ExportedScorer]:
    from rulekit.export.workbook.recalculation import run

    with run(program, content, file) as scorer:
        yield scorer


TARGET = Target("a workbook", ("emit",), _write, (".xlsx",), _run, is_binary=True)
