"""The options of an SQL export, and the header comment that records them."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rulekit.databases.dialects import Dialect
from rulekit.databases.dialects.dialect import name_parts
from rulekit.errors import SettingError, suggestion
from rulekit.export.options import ExportOptions
from rulekit.language.program import Output, Program
from rulekit.language.spelling import string_text
from rulekit.passes.lowering import inputs_for
from rulekit.table.options import OutputOptions
from rulekit.table.results import result_names
from rulekit.wording import as_list

SHAPES = ("select", "view", "expression", "dbt")
# The keywords of `to_sql` that a dbt model takes too.
SHARED_OPTIONS = (
    *("dialect", "table", "keep", "proba", "explain", "prefix", "columns"),
    *("emit", "reasons", "fingerprint"),
)
_RECORDED = ("dialect", "shape", "table", "view", *SHARED_OPTIONS)  # in the order of the header
_ESCAPES = {"{": '{{ "{" }}', "\r": '{{ "\\r" }}'}  # Jinja would turn a CR into a newline
DEFAULT_TABLE = "data"


@dataclass(frozen=True, kw_only=True)
class Options(ExportOptions):
    """The options as plain data. The header of an export records those that are set."""

    def __post_init__(self) -> None:
        plain = vars(self)
        plain["shape"] = self.shape or ("select" if self.view is None else "view")
        plain["columns"], plain["reasons"] = dict(self.columns or {}), int(self.reasons or 0)
        for key in ("table", "view"):
            if not isinstance(plain[key], str | None):
                plain[key] = list(plain[key])
        for key in ("keep", "emit"):
            plain[key] = as_list(plain[key])
        for key in ("proba", "explain", "fingerprint"):
            plain[key] = bool(plain[key])

    def check(self, program: Program, dialect: Dialect) -> None:
        if self.shape not in SHAPES:
            raise SettingError(f'unknown shape "{self.shape}". Choose from: {", ".join(SHAPES)}')
        more = self.keep or self.prefix or len(result_names(program.output, self)) > 1
        if self.shape == "expression" and more:
            raise SettingError(
                "an expression gives the prediction alone; export a SELECT or a view to have "
                "other columns or a prefix"
            )
        if self.view is not None and self.shape != "view":
            raise SettingError(f'a view is named, but the shape is "{self.shape}"')
        if self.query is not None and (
            self.table is not None or self.shape in ("expression", "dbt")
        ):
            raise SettingError(
                "a query stands in for the table of a SELECT or a view; give only one"
            )
        inputs = [item.name for item in program.inputs]
        for name in self.columns.keys() - set(inputs):
            near = suggestion(name, inputs) or "; write INPUT=COLUMN, in that order"
            raise SettingError(f"the rules have no input {string_text(name)}{near}")
        _tell_apart(
            self.read_columns(program).values(),
            dialect,
            "read an input from another column, as in --column INPUT=COLUMN",
        )
        _tell_apart(
            [*self.keep, *result_names(program.output, self)],
            dialect,
            "set the result's columns apart with --prefix, or rename a class",
        )

    def read_columns(self, program: Program) -> dict[str, str]:
        """The column of each input in use."""
        inputs = inputs_for(program, self.emit)
        return {item.name: self.columns.get(item.name, item.name) for item in inputs}

    def more_names(self) -> list[str]:
        """The last columns of the result, without the prefix: those that follow the rule."""
        more = OutputOptions(reasons=self.reasons, emit=self.emit, fingerprint=self.fingerprint)
        return result_names(Output("", None), more)[1:]


def _tell_apart(names: Iterable[str], dialect: Dialect, remedy: str) -> None:
    if clash := dialect.first_clash(names):
        both = " and ".join(map(string_text, clash))
        raise SettingError(f"{dialect.title} takes {both} for one column; {remedy}")


def comment_text(text: str) -> str:
    return re.sub(r"[^\w .,=<>()+-]", "_", text)


def options_text(options: Options) -> str:
    """One line of ASCII JSON that no template engine would act on."""
    text = json.dumps({key: value for key in _RECORDED if (value := getattr(options, key))})
    return re.sub(r"[$;%]|\{(?=[{%#])", lambda found: f"\\u{ord(found[0]):04x}", text)


def dbt_relation(table: str | Sequence[str]) -> str:
    """`name` is another model or a seed, and `source.name` is a source."""
    parts = name_parts(table)
    if len(parts) > 2:
        raise SettingError(
            "a dbt model reads MODEL or SOURCE.TABLE; give a name of one or two parts"
        )
    arguments = ", ".join(map(ascii, parts))
    return f"{{{{ {'ref' if len(parts) == 1 else 'source'}({arguments}) }}}}"


def dbt_escaped(sql: str) -> str:
    """A dbt model is a Jinja template, in which users' text must stay text."""
    return re.sub(r"\{(?=[{%#\r])|\r", lambda found: _ESCAPES[found[0]], sql)


def dbt_unescaped(model: str) -> str:
    characters = {escape: character for character, escape in _ESCAPES.items()}
    return re.sub("|".join(map(re.escape, characters)), lambda found: characters[found[0]], model)
