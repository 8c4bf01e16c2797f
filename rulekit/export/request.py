"""What an export to a language or to PMML is asked for, and how its header records that."""

import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from itertools import chain

from rulekit.errors import SettingError, UnsupportedError
from rulekit.export.fingerprint import fingerprint
from rulekit.export.options import ExportOptions
from rulekit.export.targets import templates_for
from rulekit.language.block import Block
from rulekit.language.examples import FARTHEST, Examples
from rulekit.language.expressions import EXP_HIGHEST, EXP_LOWEST
from rulekit.language.program import Program
from rulekit.passes import reasons
from rulekit.passes.circuit import Do
from rulekit.passes.lowering import lower
from rulekit.wording import as_list, quoted

_LIMITS = {
    "EXP_LOWEST": EXP_LOWEST,
    "EXP_HIGHEST": EXP_HIGHEST,
    "FARTHEST": FARTHEST,
    "POLICY": reasons.POLICY,
    "SMALLEST": reasons.SMALLEST,
}
_templates = cache(templates_for)  # compiling them takes longer than most exports


class Request:
    """A program, lowered with the numbers and reasons that are wanted beside its answer."""

    def __init__(
        self, language: str, program: Program, options: ExportOptions, usual_top: int = 0
    ) -> None:
        """`usual_top` is how many reasons there are if none are asked for."""
        self.language, self.program, self.options = language, program, options
        self.emit = list(dict.fromkeys(as_list(options.emit)))
        self.top = options.reasons or usual_top
        self.why: reasons.ReasonNodes | None = None
        if self.top:
            reasons.check_top(self.top)
            # PMML cannot sort, so its circuit also chooses the main reasons.
            ranks = self.top if language == "PMML" else None
            self.circuit, self.why = reasons.lower_with_reasons(program, self.emit, ranks)
        else:
            self.circuit = lower(program, self.emit)
        answer = self.circuit.answer
        self.guard = [] if answer.abstains is None else [answer.abstains]
        # The nodes beyond the rule and the prediction, in the order in which scorers give them.
        self.details = {
            "probabilities": answer.probabilities,
            "numbers": tuple(self.circuit.emitted.values()),
            "reasons": self.why.amounts if self.why else (),
        }
        self.detail_roots = list(chain(*self.details.values()))
        self.roots = [*self.guard, answer.prediction, answer.outcome, *self.detail_roots]
        self.needed = [self.circuit.nodes[p] for p in self.circuit.needed_by(self.roots)]
        self.blocks = [node.block.source for node in self.needed if node.do is Do.MATCH]

    @property
    def plain_result(self) -> Block | None:
        """The last block, if its outcomes hold all that is wanted."""
        result = self.program.result
        is_wanted = self.top or self.emit
        return result if isinstance(result, Block) and not (result.score or is_wanted) else None

    @property
    def recorded_options(self) -> dict[str, object]:
        """Those that `verify` needs to export again in the same way, and to judge reasons."""
        own = self.options
        options = {"lazy": own.lazy, "emit": self.emit, "reasons": own.reasons, "name": own.name}
        options["reason_method"] = self.top and reasons.METHOD
        options["reason_basis"] = self.top and reasons.basis(self.program)
        return {key: value for key, value in options.items() if value}

    def refusal(self, table: Examples) -> UnsupportedError:
        return UnsupportedError(
            f"{quoted(table.name)} is a table of examples, which the {self.language} export cannot "
            "hold; export to python, javascript or sql, or learn rules from it with "
            "`rulekit distill`"
        )

    def render(
        self, template: str, filters: Mapping[str, Callable[..., str]], **more: object
    ) -> str:
        program, why = self.program, self.why
        environment = _templates(self.language.lower())
        environment.filters.update(filters)
        facts = {
            "title": _inert(program.output.name),
            "fingerprint": fingerprint(program),
            "options": _inert(self.recorded_options),
            "inputs": self.circuit.inputs,
            "classes": program.output.classes or (),
            "abstains": bool(self.guard),
            "rules": program.outcome_names,
            "emitted": self.emit,
            "texts": {name: words for name in self.emit if (words := program.words(name))},
            "top": self.top,
            "reason_names": [line.name for line in why.candidates] if why else [],
            "reason_texts": why.texts if why else (),
        }
        return environment.get_template(template).render(_LIMITS | facts | more)


def recorded(text: str) -> tuple[str | None, ExportOptions]:
    """The fingerprint and the options in an export's header."""
    found = re.search(r"Fingerprint: (\w+)\s*\n\W*Options: (.*)", text)
    if not found:
        return None, ExportOptions()
    with suppress(ValueError, TypeError, AttributeError):
        given = json.loads(found[2])
        emit, top = list(map(str, given.get("emit", ()))), int(given.get("reasons", 0))
        return found[1], ExportOptions(emit=emit, reasons=top, name=str(given.get("name", "")))
    return found[1], ExportOptions()


def check_name(name: str, pattern: str, example: str) -> None:
    if not re.fullmatch(pattern, name, re.ASCII):
        raise SettingError(f"a scorer cannot be named {quoted(name)}; give --name as in {example}")


def _inert(value: object) -> str:
    """JSON that means nothing in a comment of one line, or in XML."""
    return re.sub(r"[<>&*?]", lambda sign: f"\\u{ord(sign[0]):04x}", json.dumps(value))
