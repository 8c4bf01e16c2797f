"""Run a DMN export on pyDMNrules."""

import re
import warnings
from collections.abc import Sequence
from importlib import import_module, metadata

from rulekit.errors import RulekitError
from rulekit.export.dmn.cells import STRING, literal
from rulekit.export.dmn.decisions import Decisions
from rulekit.export.dmn.writing import to_dmn
from rulekit.export.targets import Given, Reply, answer_parts
from rulekit.language.program import Program
from rulekit.wording import listed

_LARGEST = 1e100  # the engine calculates in doubles, and would overflow where FEEL does not
# Its reader has no escapes, takes // for a comment, and strips the texts in a list.
_MISREAD = re.compile(r'\\|//|^"[\s"]|\s"$')


class DmnScorer:
    name, keeps_types = "pyDMNrules", False

    def __init__(self, program: Program, text: str, file: str) -> None:
        self.program, self.text, self.model = program, text, Decisions(program)
        usual = answer_parts(program, ())
        steps = (step.name or "" for step in program.all_steps)
        self.names = [name for name in steps if name not in (*program.score_steps, *usual)]
        self.gives = (*(part for part in usual if part != "rule"), *self.names)
        found = re.search(r'<(?:\w+:)?rules [^>]*fingerprint="(\w+)"', text)
        if not found or "<!DOCTYPE" in text:
            raise RulekitError(f"{file} is not DMN that rulekit wrote; import it, and use diff")
        self.fingerprint: str | None = found[1]
        lines = [line for decision in self.model.all for line in decision.lines]
        cells = re.findall(STRING, " ".join(cell for line in lines for cell in line.cells))
        values = re.findall(STRING, " ".join(value for line in lines for value in line.values))
        odd = [*filter(_MISREAD.search, cells), *(v for v in values if "\\" in v or "//" in v)]
        if odd := list(dict.fromkeys(odd)):
            raise RulekitError(
                f"pyDMNrules misreads the text {listed(odd)}, so it cannot judge {file}; the "
                "export itself is standard DMN"
            )
        try:
            with warnings.catch_warnings(action="ignore"):
                self.engine = import_module("pyDMNrules").DMN()
        except ImportError:
            raise RulekitError("verifying DMN needs an engine: pip install pyDMNrules") from None
        self.version = metadata.version("pyDMNrules")
        # It passes numbers to itself as text, with exponents that it cannot read.
        usual = self.engine.value2sfeel
        self.engine.value2sfeel = lambda v: literal(v) if isinstance(v, float) else usual(v)
        if errors := self.engine.useXML(text).get("errors"):
            raise RulekitError(f"pyDMNrules cannot load {file}: {errors[0]}")

    def fresh_text(self) -> str:
        return to_dmn(self.program)

    def holds(self, row: Given) -> bool:
        return all(
            not re.search(r'["\\\n\r\0]|//', value)
            if isinstance(value, str)
            else not (isinstance(value, float) and abs(value) > _LARGEST)
            for value in row.values()
        )

    def replies(self, rows: Sequence[Given]) -> list[list[Reply]]:
        return [[self._reply(row)] for row in rows]

    def _reply(self, row: Given) -> Reply:
        model = self.model
        given = {model.inputs[name].name: v if v == v else None for name, v in row.items()}
        try:
            status, results = self.engine.decide(given)
        except Exception as error:
            return Reply(error=f"{type(error).__name__}: {error}")
        if status.get("errors"):
            return Reply(error=status["errors"][0])
        found = (results[-1] if isinstance(results, list) else results)["Result"]
        if found.get(model.answer) is None:
            return Reply()
        shares = [found.get(name) for name in model.probabilities]
        more = {name: found.get(model.names[name]) for name in self.names}
        return Reply(found[model.answer], shares or None, more=more)
