"""An Excel workbook: decision tables for people, and a sheet that scores rows by reading them."""

from contextlib import AbstractContextManager

from rulekit.export.options import ExportOptions
from rulekit.export.targets import ExportedScorer, Target
from rulekit.language.program import Program


# Every target is imported when a file's suffix is looked up, and these two are slow to load.
def _write(program: Program, options: ExportOptions) -> bytes:
    from rulekit.export.workbook.writing import to_workbook

    return to_workbook(program, options)


def _run(
    program: Program, content: bytes, file: str | None
) -> AbstractContextManager[ExportedScorer]:
    from rulekit.export.workbook.recalculation import run

    return run(program, content, file)


TARGET = Target("a workbook", ("emit",), _write, (".xlsx",), _run, is_binary=True)
