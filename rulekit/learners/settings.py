"""Declare a setting once, for `learn`, `--set`, the help and the estimators.

A learner's settings are a frozen dataclass whose fields are made by `setting`.
"""

import dataclasses
import numbers
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import cache
from operator import ge, gt, le, lt
from typing import Any, Literal, NamedTuple, TypeVar, cast, get_args, get_origin, get_type_hints

import numpy as np

from rulekit.errors import SettingError, suggestion
from rulekit.options import pair_in
from rulekit.wording import listed

Settings = TypeVar("Settings")
Default = TypeVar("Default")

_BOUNDS = {"at_least": ge, "above": gt, "at_most": le, "below": lt}
_WORDS = {"true": True, "yes": True, "false": False, "no": False, "none": None}
_TYPE_NAMES = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    tuple: "a tuple",
}


def setting(default: Default, help: str, **bounds: float) -> Default:
    """A field. Bounds are `at_least`, `above`, `at_most` and `below`.

    Its type may be bool, int, float, str, tuple, a Literal of words, None, or a union of these.
    """
    return dataclasses.field(default=default, metadata={"help": help, "bounds": bounds})


class Setting(NamedTuple):
    name: str
    default: object
    help: str
    types: tuple[Any, ...]
    bounds: Mapping[str, float]

    @property
    def accepts(self) -> str:
        """The valid values, in words."""
        limits = [f"{name.replace('_', ' ')} {limit:g}" for name, limit in self.bounds.items()]
        choices: list[str] = []
        for kind in self.types:
            bounded = f" ({', '.join(limits)})" if limits and kind in (int, float) else ""
            named = [_TYPE_NAMES[kind] + bounded] if kind in _TYPE_NAMES else get_args(kind)
            choices += named or ["none"]
        return listed(choices, None, "or")

    @property
    def explained(self) -> str:
        return f"{self.help[:1].upper()}{self.help[1:].rstrip('.')}. Takes {self.accepts}."

    def read(self, given: object) -> object:
        """Check a value from Python, or the text of one from the command line."""
        if isinstance(given, list | tuple) and tuple in self.types:
            return tuple(given)
        if isinstance(given, list | tuple) and str in self.types:
            given = ",".join(map(str, given))
        for candidate in (_from_text(given), given):
            for kind in self.types:
                if _is_a(candidate, kind) and self._in_bounds(candidate):
                    return kind(candidate) if kind in _TYPE_NAMES else candidate
        raise SettingError(f"{self.name} cannot be {given!r}; it takes {self.accepts}")

    def _in_bounds(self, value: object) -> bool:
        within = (_BOUNDS[name](cast(float, value), limit) for name, limit in self.bounds.items())
        return not isinstance(value, numbers.Real) or (value == value and all(within))


@cache
def declared(settings: type) -> dict[str, Setting]:
    hints, found = get_type_hints(settings), {}
    for field in dataclasses.fields(settings):
        if field.metadata:
            hint = hints[field.name]
            kinds = (hint,) if get_origin(hint) in (None, Literal) else get_args(hint)
            found[field.name] = Setting(field.name, field.default, types=kinds, **field.metadata)
    return found


def resolve(settings: type[Settings], given: Mapping[str, object], learner: str) -> Settings:
    """Check the user's values and fill in the rest.

    If the class has a plain field `member_settings`, it receives the names of the form
    `member.setting` or `member__setting`, as {member: {setting: value}}.
    """
    valid = declared(cast(type, settings))
    values: dict[str, Any] = {}
    for name, value in given.items():
        member, dot, rest = name.replace("__", ".").partition(".")
        if dot and takes_members(settings):
            values.setdefault("member_settings", {}).setdefault(member, {})[rest] = value
        elif name in valid:
            values[name] = valid[name].read(value)
        else:
            raise SettingError(no_such_setting(f"the learner {learner}", name, valid))
    return settings(**values)


def changed_settings(settings: object) -> dict[str, Any]:
    """The settings that are not at their defaults, under the names that `resolve` takes."""
    values, valid = vars(settings), declared(cast(type, type(settings)))
    changed = {name: values[name] for name in valid if values[name] != valid[name].default}
    for member, own in (values.get("member_settings") or {}).items():
        changed |= {f"{member}.{name}": value for name, value in own.items()}
    return {name: _plain(value) for name, value in changed.items()}


def _plain(value: object) -> object:
    if isinstance(value, list | tuple):
        return [_plain(part) for part in value]
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, str | int | float | None) else str(value)


def takes_members(settings: type) -> bool:
    return "member_settings" in getattr(settings, "__dataclass_fields__", ())


def no_such_setting(owner: str, name: str, valid: Collection[str]) -> str:
    hint = suggestion(name, valid) or "."
    return f'{owner} has no setting "{name}"{hint} Its settings are: {", ".join(valid) or "none"}'


def assignments(texts: Iterable[str]) -> dict[str, str]:
    """Settings written as KEY=VALUE."""
    pairs = (pair_in(text, "--set max_depth=4", left=()) for text in texts)
    return {name.strip().replace("-", "_"): value.strip() for name, value in pairs}


def _from_text(given: object) -> object:
    if not isinstance(given, str):
        return given
    for number in (int, float):
        with suppress(ValueError):
            return number(given)
    if given.endswith("%") and isinstance(share := _from_text(f"{given[:-1].strip()}e-2"), float):
        return share
    return _WORDS.get(given.lower(), given)


def _is_a(value: object, kind: Any) -> bool:
    if get_origin(kind) is Literal:
        return isinstance(value, str) and value in get_args(kind)
    if isinstance(value, bool | np.bool_):
        return kind is bool
    return isinstance(value, {int: numbers.Integral, float: numbers.Real}.get(kind, kind))
