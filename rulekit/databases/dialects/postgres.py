"""PostgreSQL 12 or later."""

from rulekit.databases.dialects.dialect import (
    ISO_DAY,
    Dialect,
    ExampleSearch,
    escaping,
    single_quoted,
)
from rulekit.errors import UnsupportedError
from rulekit.language.spelling import string_text
from rulekit.language.values import Kind

_escaped = escaping("'")
# The planner drops the column from this, and so asks once and not for each row.
_TYPE = "pg_typeof(CASE WHEN false THEN {0} END)"
_AS_TEXT = 'CAST({0} AS text) COLLATE "C"'
_NUMBERS = "int2,int4,int8,float4,float8,numeric"


def _type(relation: str, types: str) -> str:
    return f"{_TYPE} {relation} ('{{{{{types}}}}}'::regtype[])"


def _string(text: str) -> str:
    if "\0" in text:
        raise UnsupportedError(f"PostgreSQL cannot hold the NUL character in {string_text(text)}")
    if text.isprintable() and "\\" not in text:
        return single_quoted(text)
    # An E string reads the same whatever standard_conforming_strings is.
    return "E" + _escaped(text)


_NOT_NUMBER = _type("<> ALL", _NUMBERS)
# Enums and extensions' types of text cannot be listed, so this lists what is not text.
_NOT_TEXT = _type("= ANY", _NUMBERS + ",bool,money,date,timestamp,timestamptz,bytea,json,jsonb")

DIALECT = Dialect(
    name="postgres",
    title="PostgreSQL",
    folded=str,
    longest_name=63,
    string=_string,
    double=lambda number: f"'{repr(number).removesuffix('.0')}'::float8",
    infinity="'Infinity'::float8",
    double_type="float8",
    read_number="NULLIF(CAST({0} AS float8), 'NaN')",
    read_text=_AS_TEXT,
    misfits={
        Kind.NUMBER: _NOT_NUMBER,
        Kind.TEXT: _NOT_TEXT,
        Kind.BOOLEAN: (
            f"{_type('<> ALL', 'bool')} AND "
            f"({_NOT_NUMBER} OR {_AS_TEXT} NOT SIMILAR TO '[01](.0*)?')"
        ),
        Kind.DATE: (
            f"{_type('<> ALL', 'date,timestamp')} AND "
            f"({_NOT_TEXT} OR {_AS_TEXT} NOT LIKE {ISO_DAY})"
        ),
    },
    # Plain SQL cannot raise an error, but a failing cast quotes its text.
    refusal="CAST(CASE WHEN {misfit} THEN {message} ELSE 'true' END AS boolean)",
    days="({0} - DATE '1970-01-01')",
    read_loosely="CAST({0} AS float8)",
    overflow_raises=True,
    underflow_raises=True,
    array_item="(ARRAY[{items}])[{0}]",
    integers=lambda n: f"generate_series(1, {n}) AS i",
    examples=ExampleSearch(),
    fence="OFFSET 0",
    max_depth=1600,
    max_columns=1664,
    max_bytes=1_000_000_000,
    divides_integers=True,
    subtracts_dates=True,
)
