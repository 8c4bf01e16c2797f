"""Declare an option once, for the command line, Python's keywords and the estimators.

A record of options is a frozen dataclass whose fields are made by `option`.
"""

import csv
import dataclasses
import inspect
import textwrap
from collections.abc import Callable, Collection, Sequence
from copy import copy
from typing import Literal, NamedTuple, TypeVar

from rulekit.errors import SettingError

Default = TypeVar("Default")
Function = TypeVar("Function", bound=Callable[..., object])

COMMON = "Common options"


class Option(NamedTuple):
    name: str
    default: object
    help: str
    takes: str | tuple[str, ...] | None
    heading: str
    flag: str
    parse: Callable[[Sequence[str]], object] | None
    python: str
    estimators: Literal["all", "classifiers", "trees", "with goals"] | None

    @property
    def explained(self) -> str:
        """The help for a reader who writes Python."""
        return f"{self.help} {self.python}".strip()


def option(
    default: Default,
    help: str,
    takes: str | tuple[str, ...] | None = None,
    heading: str = COMMON,
    *,
    flag: str = "",
    parse: Callable[[Sequence[str]], object] | None = None,
    python: str = "",
    estimators: Literal["all", "classifiers", "trees", "with goals"] | None = None,
) -> Default:
    """A field of a record.

    `takes` is the value's name in the help, or its choices, or None for a switch. "N" is a whole
    number. `flag` is for an option that is not spelt as the field is.

    An option may be repeated if its default is `()`, or if it has a `parse`, which turns all its
    texts into the value that Python takes. `python` adds to the help what differs there, and
    `estimators` says which of them have the option as a parameter.
    """
    declaration = default, help, takes, heading, flag, parse, python, estimators
    metadata = {"option": declaration}
    if isinstance(default, dict):
        return dataclasses.field(default_factory=lambda: copy(default), metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


def options_in(record: type, but: Collection[str] = ()) -> dict[str, Option]:
    """A record's options by name, less those whose name or heading is in `but`."""
    found = {}
    for field in dataclasses.fields(record):
        item = Option(field.name, *field.metadata["option"])
        if item.name not in but and item.heading not in but:
            found[item.name] = item._replace(flag=item.flag or f"--{item.name.replace('_', '-')}")
    return found


def with_keywords(record: type, but: Collection[str] = ()) -> Callable[[Function], Function]:
    """Show a record's options in the signature and the docstring of a function of `**keywords`."""

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        *own, rest = signature.parameters.values()
        options = options_in(record, {*but, *signature.parameters} - {rest.name}).values()
        added = [
            inspect.Parameter(item.name, rest.KEYWORD_ONLY, default=item.default)
            for item in options
        ]
        # A record of settings takes any other keyword too.
        more = [rest.replace(name="more")] if "settings" in options_in(record) else []
        vars(function)["__signature__"] = signature.replace(parameters=[*own, *added, *more])
        described = (described_keyword(item.name, item.explained) for item in options)
        function.__doc__ = "\n".join([inspect.getdoc(function) or "", "", *described])
        return function

    return decorate


def described_keyword(title: str, text: str) -> str:
    return f"{title}\n{textwrap.fill(text, 88, initial_indent='    ', subsequent_indent='    ')}"


def pair_in(text: str, example: str, left: Collection[str] | None = None) -> tuple[str, str]:
    """The two sides of NAME=VALUE. `example` is the option as it should be written.

    The name may hold `=`. If the value may too, `left` gives the names that can stand first.
    """
    pairs = [(text[:at], text[at + 1 :]) for at, sign in enumerate(text) if sign == "="]
    if not pairs:
        raise SettingError(f'{example.split()[0]} cannot be "{text}"; write it as in {example}')
    return next((pair for pair in reversed(pairs) if left is None or pair[0] in left), pairs[0])


def values_by_column(example: str, texts: Sequence[str]) -> dict[str, list[str]]:
    """The values are a line of a CSV file, so one that holds a comma goes in quotes."""
    found: dict[str, list[str]] = {}
    for name, line in (pair_in(text, example, left=()) for text in texts):
        cells = next(csv.reader([line.replace("\n", " ")], skipinitialspace=True), [])
        found.setdefault(name.strip(), []).extend(
            () if cells == ["none"] else map(str.strip, cells)
        )
    return found
