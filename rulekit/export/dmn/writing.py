"""Write decisions as DMN, with a diagram, and with the rule file that they came from."""

import re
from collections import Counter
from typing import NamedTuple

from markupsafe import escape

from rulekit.errors import UnsupportedError
from rulekit.export.dmn.decimals import check_decimals
from rulekit.export.dmn.decisions import Decisions
from rulekit.export.fingerprint import fingerprint
from rulekit.export.targets import templates_for
from rulekit.language.printer import to_text
from rulekit.language.program import Program

_WIDTH, _HEIGHT, _ACROSS, _DOWN = 180, 60, 210, 140
_NOT_XML = re.compile("[\0-\b\v-\x1f\ud800-\udfff\ufffe\uffff]")


class Box(NamedTuple):
    x: int
    y: int


def to_dmn(program: Program) -> str:
    model, rules = Decisions(program), to_text(program)
    check_decimals(program)
    if odd := _NOT_XML.search(rules):
        raise UnsupportedError(f"XML cannot hold the character U+{ord(odd[0]):04X}; remove it")
    levels = {own.name: 0 for own in model.inputs.values()}
    needs: dict[str, list[str]] = {}
    for decision in model.all:
        needs[decision.name] = [word for word in decision.words if word in levels]
        levels[decision.name] = 1 + max(map(levels.__getitem__, needs[decision.name]), default=0)
    inputs, boxes = {own.name for own in model.inputs.values()}, _layout(levels, needs)
    template = templates_for("dmn").overlay(finalize=_xml).get_template("model.dmn.j2")
    diagram = {"needs": needs, "boxes": boxes, "width": _WIDTH, "height": _HEIGHT}
    stamp = fingerprint(program)
    return template.render(diagram, model=model, inputs=inputs, rules=rules, fingerprint=stamp)


def _xml(value: object) -> str:
    return _NOT_XML.sub("\ufffd", str(escape(value))).replace("&#34;", "&quot;")


def _layout(levels: dict[str, int], needs: dict[str, list[str]]) -> dict[str, Box]:
    """Inputs at the bottom, and each decision above those that it reads. Rows are centred."""
    sizes, boxes, top = Counter(levels.values()), dict[str, Box](), max(levels.values())

    def middle(name: str) -> float:
        below = [boxes[other].x for other in needs.get(name, ())]
        return sum(below) / max(1, len(below))

    for level in sorted(sizes):
        left = 40 + (max(sizes.values()) - sizes[level]) * _ACROSS // 2
        for n, name in enumerate(sorted((k for k in levels if levels[k] == level), key=middle)):
            boxes[name] = Box(left + n * _ACROSS, 40 + (top - level) * _DOWN)
    return boxes
