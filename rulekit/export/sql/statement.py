"""Assemble an export: a SELECT, a view, one expression, or a dbt model."""

import math
import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import jinja2

from rulekit.databases.dialects import Dialect, dialect_named
from rulekit.databases.dialects.dialect import name_parts
from rulekit.errors import UnsupportedError
from rulekit.export.fingerprint import fingerprint as fingerprint_of
from rulekit.export.sql.options import (
    DEFAULT_TABLE,
    Options,
    comment_text,
    dbt_escaped,
    dbt_relation,
    options_text,
)
from rulekit.export.sql.stages import BREAK, OneExpression, Sql, Stages, case, joined, made_of
from rulekit.export.sql.steps import ResultColumn, Steps
from rulekit.export.targets import templates_for
from rulekit.language.program import ABSTAIN, Program
from rulekit.passes.lowering import lower
from rulekit.passes.reasons import METHOD, SMALLEST, lower_with_reasons
from rulekit.table.results import result_names

# What becomes a node of an engine's syntax tree: a string, a name or a number, or an operator.
_ELEMENT = re.compile(r"'(?:[^'\\]|\\.)*'|\[[^]]*\]|[\w.]+|[-+*/<>=]+")
_NAME_OR_LITERAL = re.compile(r"'(?:[^']|'')*'|\[[^]]*\]|\b[a-z]\w*|\b\d[\d.]*(?:e[-+]?\d+)?")
_SMALLER = "use a smaller model, another engine, or the Python export"
_STARTS_WITH_WITH = re.compile(r"(?:[\s;]|--[^\n]*\n|/\*.*?\*/)*WITH\b", re.I | re.S)


def to_sql(program: Program, dialect: str = "sqlite", **keywords: Any) -> str:
    """SQL that gives the kept columns, then `prediction` and the others that are asked for.

    The keywords are those of `ExportOptions`. The `shape` may be "dbt" too.
    """
    engine, options = dialect_named(dialect), Options(dialect=dialect, **keywords)
    options.check(program, engine)
    query = options.query
    if options.shape == "view":
        _check_view_names(engine, options)
    if query is not None and engine.nests_stages and _STARTS_WITH_WITH.match(query):
        raise UnsupportedError(
            f"{engine.title} allows no WITH inside a subquery; save the query as a view, and "
            "name that as the table"
        )
    if options.shape == "expression":
        parts = _expression(program, engine, options)
    else:
        parts = _select(program, engine, options)
    template = _templates().get_template("export.sql.j2")
    text = template.render(
        title=comment_text(program.output.name),
        engine=engine.title,
        fingerprint=fingerprint_of(program),
        options=options_text(options),
        shape=options.shape,
        reason_method=options.reasons and METHOD,
        **parts,
    )
    if options.shape == "dbt":
        text = dbt_escaped(text)
    # The source is filled in last: it is the one part of a dbt model that is Jinja.
    text = text.replace(BREAK, source_text(engine, options) if query is None else f"(\n{query}\n)")
    _check_size(text, engine)
    if options.shape == "view":
        _check_view(engine, "bytes", len(text.encode()), engine.max_view_bytes)
    return text


def source_text(dialect: Dialect, options: Options) -> str:
    table = DEFAULT_TABLE if options.table is None else options.table
    return dbt_relation(table) if options.shape == "dbt" else dialect.table(table)


def view_text(dialect: Dialect, options: Options) -> str:
    return dialect.table(_view_name(options))


def _view_name(options: Options) -> list[str]:
    *schema, table = name_parts(options.table or DEFAULT_TABLE)
    return [*schema, f"{table}_scored"] if options.view is None else name_parts(options.view)


def _expression(program: Program, dialect: Dialect, options: Options) -> dict[str, object]:
    qualifier = "" if options.table is None else dialect.table(options.table) + "."
    columns = {
        name: qualifier + dialect.quote(column)
        for name, column in options.read_columns(program).items()
    }
    stages = OneExpression(dialect)
    [prediction] = _results(program, options, columns, stages)
    stages.fitting(prediction)
    checks = _type_checks(program, dialect, options, qualifier)
    if not checks or "{source}" in dialect.refusals:
        return {"expression": prediction.text}
    checked = f"WHEN {joined(checks, f'{BREAK}  AND ')}{BREAK}THEN {prediction.text}"
    return {"expression": case([checked], None)}


def _select(program: Program, dialect: Dialect, options: Options) -> dict[str, object]:
    read = options.read_columns(program)
    names = [*options.keep, *result_names(program.output, options)]
    n_columns = len({*read.values(), *options.keep})
    _check(dialect, "columns", max(n_columns, len(names)), dialect.max_columns)
    users_names = [*read.values(), *names, *name_parts(options.table or DEFAULT_TABLE)]
    stages = Stages(dialect, users_names, n_columns)
    kept = [stages.source(f"t.{dialect.quote(name)}", f"kept_{name}") for name in options.keep]
    columns = {name: f"t.{dialect.quote(column)}" for name, column in read.items()}
    results = [*kept, *_results(program, options, columns, stages)]
    if options.shape == "view":
        _check_view(dialect, "columns", len(names), dialect.max_view_columns)
    checks = joined(_type_checks(program, dialect, options, "t."), "\n    AND ")
    layout = stages.layout(results, fence_sources=bool(program.steps or options.emit))
    _check(dialect, "subqueries", len(layout) + len(stages.tables), dialect.max_stages)
    for stage in layout:
        _check(dialect, "columns", len(stage.columns), dialect.max_columns)
    return {
        "view": view_text(dialect, options) if options.shape == "view" else None,
        "tables": stages.tables,
        "stages": layout,
        "nests": dialect.nests_stages,
        "source": BREAK,
        "checks": checks and dialect.refusals.format(all=checks, source=BREAK),
        "results": [f"{sql.text} AS {dialect.quote(name)}" for sql, name in zip(results, names)],
    }


def _results(
    program: Program, options: Options, columns: Mapping[str, str], stages: Stages
) -> list[Sql]:
    """In the order of `result_names`."""
    dialect, ranks, sorted_texts = stages.dialect, [], []
    if options.reasons:
        circuit, reasons = lower_with_reasons(program, options.emit, options.reasons)
        texts = ["NULL", *map(dialect.string, reasons.texts)]
        ranks = [ResultColumn(rank, texts) for rank in reasons.ranks]
        if reasons.sizes and math.isfinite(dialect.max_expanded):
            ranks, sorted_texts = list(map(ResultColumn, reasons.sizes)), texts[1:]
    else:
        circuit = lower(program, options.emit)
    answer, classes = circuit.answer, program.output.classes
    wanted = [
        ResultColumn(answer.prediction, list(map(dialect.label, classes)) if classes else None)
    ]
    if options.proba:
        wanted += map(ResultColumn, answer.probabilities)
    if options.explain:
        names = list(map(dialect.string, program.result.outcome_names))
        wanted.append(ResultColumn(answer.outcome, names, dialect.string(ABSTAIN)))
    for name, node in circuit.emitted.items():
        wanted.append(ResultColumn(node, list(map(dialect.label, program.words(name))) or None))
    wanted += ranks
    results = Steps(program, circuit, columns, stages).results(wanted)
    _check_expanded(stages, results)
    if sorted_texts:
        sizes = results[-len(ranks) :]
        results[-len(ranks) :] = _sorted_reasons(stages, sizes, sorted_texts, options.reasons)
    if options.fingerprint:
        results.append(Sql(dialect.string(fingerprint_of(program))))
    return results


def _sorted_reasons(
    stages: Stages, sizes: Sequence[Sql], texts: Sequence[str], top: int
) -> list[Sql]:
    """Sort a small table for each row. Where columns are written out at each use, ranks that
    are worked out from one another would grow exponentially."""
    sizes = [stages.pin(size, "v_amount") for size in sizes]
    table, place, text, size = map(stages.new_name, ("r_all", "r_place", "r_text", "r_size"))
    rows = (f"({n}, {own}, {sql.text})" for n, (own, sql) in enumerate(zip(texts, sizes)))
    query = (
        f"SELECT {text} FROM (VALUES {', '.join(rows)}) AS {table} ({place}, {text}, {size})"
        f"{BREAK} WHERE {size} > {stages.dialect.number(SMALLEST)} ORDER BY {size} DESC, {place}"
    )
    return [
        made_of(f"({query} OFFSET {n} ROWS FETCH NEXT 1 ROWS ONLY)", *sizes) for n in range(top)
    ]


def _type_checks(program: Program, dialect: Dialect, options: Options, qualifier: str) -> list[str]:
    checks = (
        dialect.type_check(program.subject(name).kind, qualifier + dialect.quote(column), column)
        for name, column in options.read_columns(program).items()
    )
    return list(filter(None, checks))


def _check_view_names(dialect: Dialect, options: Options) -> None:
    view = _view_name(options)
    if len(view) > dialect.max_view_parts:
        raise UnsupportedError(
            f"{dialect.title} creates a view only in the current database; name it SCHEMA.VIEW "
            "with --view"
        )
    table = view if options.query else name_parts(options.table or DEFAULT_TABLE)
    if dialect.views_need_schemas and min(len(view), len(table)) < 2:
        raise UnsupportedError(
            f"in {dialect.title}, a view and its table must name their datasets; write "
            "--table DATASET.TABLE and --view DATASET.VIEW"
        )


def _check_view(dialect: Dialect, what: str, size: int, limit: float) -> None:
    _check(dialect, f"{what} in a view", size, limit, "export a SELECT, and store its result")


def _check_expanded(stages: Stages, results: Sequence[Sql]) -> None:
    """SQL Server counts an expression with each column of a subquery written out in it."""
    if math.isfinite(limit := stages.dialect.max_expanded):
        sizes: dict[str, int] = {}

        def size(sql: Sql) -> int:
            return sum(sizes.get(found, 1) for found in _NAME_OR_LITERAL.findall(sql.text))

        for name, definition in stages.columns.items():
            sizes[name] = size(definition)
        largest = max(map(size, results))
        what = "identifiers and constants in one expression"
        _check(
            stages.dialect, what, largest, limit, f"leave out --proba and --reasons, or {_SMALLER}"
        )


def _check_size(text: str, dialect: Dialect) -> None:
    _check(dialect, "bytes", len(text.encode()), dialect.max_bytes)
    if len(text) > dialect.max_elements:
        _check(dialect, "syntax elements", len(_ELEMENT.findall(text)), dialect.max_elements)


def _check(dialect: Dialect, what: str, size: int, limit: float, remedy: str = _SMALLER) -> None:
    if size > limit:
        raise UnsupportedError(
            f"this query would need {size:,} {what}, and {dialect.title}'s limit is {limit:,}; "
            f"{remedy}"
        )


@cache
def _templates() -> jinja2.Environment:
    templates = templates_for("sql")
    templates.filters["laid_out"] = lambda text, indent: text.replace(BREAK, "\n" + " " * indent)
    return templates
