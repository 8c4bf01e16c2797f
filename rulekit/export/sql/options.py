"""The options of an SQL export, and the header comment that records them."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass

from rulekit.databases.dialects import Dialect, dialect_named
from rulekit.databases.dialects.dialect import name_parts
from rulekit.errors import SettingError, UnsupportedError, suggestion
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
_RECORDED = ("dialect", "shape", "table", "view", *SHARED_OPTIONS, "query")  # in this order
_ESCAPES = {"{": '{{ "{" }}', "\r": '{{ "\\r" }}'}  # Jinja would turn a CR into a newline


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

    @property
    def engine(self) -> Dialect:
        return dialect_named(self.dialect)

    @property
    def table_parts(self) -> list[str]:
        return name_parts("data" if self.table is None else self.table)

    @property
    def view_parts(self) -> list[str]:
        *schema, table = self.table_parts
        return [*schema, f"{table}_scored"] if self.view is None else name_parts(self.view)

    def source_text(self) -> str:
        """What follows FROM. In dbt, `name` is a model or a seed, and `source.name` a source."""
        if self.query is not None:
            return "(\n" + self.query.rstrip("; \t\r\n") + "\n)"
        parts = self.table_parts
        if self.shape != "dbt":
            return self.engine.table(parts)
        if len(parts) > 2:
            raise SettingError(
                "a dbt model reads MODEL or SOURCE.TABLE; give a name of one or two parts"
            )
        return f"{{{{ {'source' if parts[1:] else 'ref'}({', '.join(map(ascii, parts))}) }}}}"

    def header_text(self) -> str:
        """One line of ASCII JSON that no template engine would act on."""
        text = json.dumps({key: value for key in _RECORDED if (value := getattr(self, key))})
        return re.sub(r"[$;%]|\{(?=[{%#])", lambda found: f"\\u{ord(found[0]):04x}", text)

    def check(self, program: Program) -> None:
        if self.shape not in SHAPES:
            raise SettingError(f'unknown shape "{self.shape}". Choose from: {", ".join(SHAPES)}')
        names = [*self.keep, *result_names(program.output, self)]
        if self.shape == "expression" and (self.prefix or len(names) > 1):
            raise SettingError(
                "an expression gives the prediction alone; export a SELECT or a view to have "
                "other columns or a prefix"
            )
        if self.view is not None and self.shape != "view":
            raise SettingError(f'a view is named, but the shape is "{self.shape}"')
        has_source = self.table is not None or self.shape in ("expression", "dbt")
        if self.query is not None and has_source:
            raise SettingError(
                "a query stands in for the table of a SELECT or a view; give only one"
            )
        inputs = [item.name for item in program.inputs]
        for name in self.columns.keys() - set(inputs):
            near = suggestion(name, inputs) or "; write INPUT=COLUMN, in that order"
            raise SettingError(f"the rules have no input {string_text(name)}{near}")
        remedy = "read an input from another column, as in --column INPUT=COLUMN"
        self._tell_apart(self.read_columns(program).values(), remedy)
        self._tell_apart(names, "set the result's columns apart with --prefix, or rename a class")
        if self.shape == "view":
            self._check_view()

    def _tell_apart(self, names: Iterable[str], remedy: str) -> None:
        if clash := self.engine.first_clash(names):
            both = " and ".join(map(string_text, clash))
            raise SettingError(f"{self.engine.title} takes {both} for one column; {remedy}")

    def _check_view(self) -> None:
        dialect, view = self.engine, self.view_parts
        if len(view) > dialect.max_view_parts:
            raise UnsupportedError(
                f"{dialect.title} creates a view only in the current database; name it "
                "SCHEMA.VIEW with --view"
            )
        table = view if self.query else self.table_parts
        if dialect.views_need_schemas and min(len(view), len(table)) < 2:
            raise UnsupportedError(
                f"in {dialect.title}, a view and its table must name their datasets; write "
                "--table DATASET.TABLE and --view DATASET.VIEW"
            )

    def read_columns(self, program: Program) -> dict[str, str]:
        """The column of each input in use."""
        inputs = inputs_for(program, self.emit)
        return {item.name: self.columns.get(item.name, item.name) for item in inputs}

    def more_names(self) -> list[str]:
        """The last columns of the result, without the prefix: those that follow the rule."""
        more = OutputOptions(reasons=self.reasons, emit=self.emit, fingerprint=self.fingerprint)
        return result_names(Output("", None), more)[1:]


def comment_text(text: str) -> str:
    return re.sub(r"[^\w .,=<>()+-]", "_", text)


def dbt_escaped(sql: str) -> str:
    """A dbt model is a Jinja template, in which users' text must stay text."""
    return re.sub(r"\{(?=[{%#\r])|\r", lambda found: _ESCAPES[found[0]], sql)


def dbt_unescaped(model: str) -> str:
    characters = {escape: character for character, escape in _ESCAPES.items()}
    return re.sub("|".join(map(re.escape, characters)), lambda found: characters[found[0]], model)
