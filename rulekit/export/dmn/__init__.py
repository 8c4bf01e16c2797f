"""DMN 1.3: a decision table for each block, which modelling tools open and rule engines run."""

from collections.abc import Iterator
from contextlib import contextmanager

from rulekit.export.dmn.engine import DmnScorer
from rulekit.export.dmn.writing import to_dmn
from rulekit.export.targets import ExportedScorer, Target
from rulekit.language.program import Program


@contextmanager
def _run(program: Program, text: str, file: str | None) -> Iterator[ExportedScorer]:
    yield DmnScorer(program, text, file or "the export")


TARGET = Target("a DMN model", ("emit",), lambda program, _: to_dmn(program), (".dmn",), _run)
