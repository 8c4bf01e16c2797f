"""DMN 1.3: a decision table for each block, which modelling tools open and rule engines run."""

from contextlib import AbstractContextManager, nullcontext

from rulekit.export.dmn.engine import DmnScorer
from rulekit.export.dmn.writing import to_dmn
from rulekit.export.options import ExportOptions
from rulekit.export.targets import ExportedScorer, Target
from rulekit.language.program import Program
from rulekit.passes.lowering import inputs_for


def _write(program: Program, options: ExportOptions) -> str:
    inputs_for(program, options.emit)  # every step is a decision, but a wrong name is refused
    return to_dmn(program)


def _run(program: Program, text: str, file: str | None) -> AbstractContextManager[ExportedScorer]:
    return nullcontext(DmnScorer(program, text, file or "the export"))


TARGET = Target("a DMN model", ("emit",), _write, (".dmn",), _run)
