"""What the module being written has so far: its variables, constants and helpers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rulekit.export.branches import SHORT_LIST
from rulekit.export.python.spelling import (
    INDENT,
    Names,
    bracketed,
    literal,
    tuple_lines,
    tuple_text,
)
from rulekit.language.program import Input, Program
from rulekit.language.rules import Op
from rulekit.language.values import Kind, Value, calendar_day

_TYPES = {Kind.TEXT: "str | None", Kind.BOOLEAN: "bool | None"}
_LONGEST_INLINE = 40


class Variable(NamedTuple):
    """An input or a step. A missing number or date is NaN; missing text or a boolean is None."""

    name: str
    kind: Kind
    may_be_missing: bool

    @property
    def parameter(self) -> str:
        return f"{self.name}: {_TYPES.get(self.kind, 'float')}"


class Scope:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.names = Names()
        self.helpers: set[str] = set()  # the template's functions that are called
        self.constants: list[str] = []  # the lines that define them
        self.functions: list[str] = []
        self._constant_names: dict[object, str] = {}
        filled = _filled_inputs(program)
        self.variables = {
            item.name: Variable(self.names.new(item.name), item.kind, item.name not in filled)
            for item in program.used_inputs
        }

    def call(self, helper: str, *arguments: str) -> str:
        self.helpers.add(helper)
        return f"{helper}({', '.join(arguments)})"

    def value(self, kind: Kind, value: Value) -> str:
        if kind is not Kind.DATE:
            return literal(bool(value) if kind is Kind.BOOLEAN else value)
        name = "_DAY_" + calendar_day(float(value)).isoformat().replace("-", "_")
        if name not in self._constant_names:
            self._constant_names[name] = name
            self.constants.append(f"{name} = {literal(value)}")
        return name

    def set_of(self, items: Sequence[str]) -> str:
        """A set, written in place if it is short."""
        text = f"{{{', '.join(items)}}}" if items else "()"
        if len(text) > _LONGEST_INLINE and text not in self._constant_names:
            name = self._constant_names[text] = f"_SET_{len(self._constant_names) + 1}"
            self.constants += bracketed(f"{name} = {{", items, "}")
        return self._constant_names.get(text, text)

    def tuple_of(self, items: Sequence[str]) -> str:
        """A tuple of constants, written in place if it is short."""
        text = tuple_text(items)
        if len(text) > _LONGEST_INLINE and text not in self._constant_names:
            name = self._constant_names[text] = f"_VALUES_{len(self._constant_names) + 1}"
            self.constants += tuple_lines(f"{name} = ", items)
        return self._constant_names.get(text, text)

    def fetching(self, item: Input, depth: int) -> str:
        return f"{INDENT * depth}{self.variables[item.name].name} = row[{literal(item.name)}]"

    def checking(self, item: Input, depth: int) -> list[str]:
        """The lines that check one input's value, and put it in the form that tests expect."""
        name, kind, may_be_missing = self.variables[item.name]
        arguments = [literal(item.name), name]
        if item.default is not None and not may_be_missing:
            arguments.append(self.value(kind, item.default))
        if item.trim:
            arguments.append("trim=True")
        if item.missing:
            arguments.append(f"marks={self.tuple_of([literal(mark) for mark in item.missing])}")
        self.helpers.add(f"_{kind}")
        if kind is Kind.DATE or item.trim or item.missing:
            return bracketed(f"{name} = _{kind}(", arguments, ")", depth)
        usual = {Kind.NUMBER: "float", Kind.TEXT: "str", Kind.BOOLEAN: "bool"}[kind]
        gap = f" or math.isnan({name})" if kind is Kind.NUMBER and not may_be_missing else ""
        check = f"{INDENT * depth}if {name}.__class__ is not {usual}{gap}:"
        return [check, *bracketed(f"{name} = _{kind}(", arguments, ")", depth + 1)]


def _filled_inputs(program: Program) -> set[str]:
    """The inputs whose default takes the place of a gap at once, since no test looks for one.

    Looking for NaN takes time, so a large model leaves it in numbers, for each test to route.
    """
    seen = set()
    for block in program.blocks:
        tests = block.tests
        watching = tests.subject[tests.or_missing | (tests.op >= Op.MISSING)]
        seen |= {tests.subjects[subject] for subject in np.unique(watching)}
    is_small = program.n_rules <= SHORT_LIST
    return {
        item.name
        for item in program.used_inputs
        if item.default is not None and item.name not in seen
        if is_small or item.kind is not Kind.NUMBER
    }
