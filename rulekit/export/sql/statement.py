"""Assemble an export: a SELECT, a view, one expression, or a dbt model."""

import math
import re
from collections.abc import Sequence
from functools import cache
from typing import Any

import jinja2

from rulekit.errors import UnsupportedError
from rulekit.export.fingerprint import fingerprint
from rulekit.export.sql.options import Options, comment_text, dbt_escaped
from rulekit.export.sql.stages import BREAK, OneExpression, Sql, Stages, case, joined, made_of
from rulekit.export.sql.steps import ResultColumn, Steps
from rulekit.export.targets import templates_for
from rulekit.language.program import ABSTAIN, Program
from rulekit.passes.lowering import lower
from rulekit.passes.reasons import METHOD, SMALLEST, basis, lower_with_reasons
from rulekit.table.results import result_names

# What becomes a node of an engine's syntax tree: a string, a name or a number, or an operator.
_ELEMENT = re.compile(r"'(?:[^'\\]|\\.)*'|\[[^]]*\]|[\w.]+|[-+*/<>=]+")
_NAME_OR_LITERAL = re.compile(r"'(?:[^']|'')*'|\[[^]]*\]|\b[a-z]\w*|\b\d[\d.]*(?:e[-+]?\d+)?")
_SMALLER = "use a smaller model, another engine, or the Python export"
_NO_VIEW = "export a SELECT, and store its result"
_STARTS_WITH_WITH = re.compile(r"(?:[\s;]|--[^\n]*\n|/\*.*?\*/)*WITH\b", re.I | re.S)


def to_sql(program: Program, dialect: str = "sqlite", **keywords: Any) -> str:
    """SQL that gives the kept columns, then `prediction` and the others that are asked for.

    The keywords are those of `ExportOptions`. The `shape` may be "dbt" too.
    """
    return _Statement(program, Options(dialect=dialect, **keywords)).text()


class _Statement:
    def __init__(self, program: Program, options: Options) -> None:
        self.program, self.options, self.dialect = program, options, options.engine
        options.check(program)
        self.read, self.fingerprint = options.read_columns(program), fingerprint(program)

    def text(self) -> str:
        dialect, options, query = self.dialect, self.options, self.options.query
        if query is not None and dialect.nests_stages and _STARTS_WITH_WITH.match(query):
            raise UnsupportedError(
                f"{dialect.title} allows no WITH inside a subquery; save the query as a view, and "
                "name that as the table"
            )
        template = _templates().get_template("export.sql.j2")
        text = template.render(
            self._expression() if options.shape == "expression" else self._select(),
            title=comment_text(self.program.output.name),
            engine=dialect.title,
            fingerprint=self.fingerprint,
            options=options.header_text(),
            shape=options.shape,
            reason_method=options.reasons and METHOD,
            reason_basis=options.reasons and basis(self.program),
        )
        text = dbt_escaped(text) if options.shape == "dbt" else text
        # The source is filled in last: it is the one part of a dbt model that is Jinja.
        text = text.replace(BREAK, options.source_text())
        self._check("bytes", len(text.encode()), dialect.max_bytes)
        if len(text) > dialect.max_elements:
            self._check("syntax elements", len(_ELEMENT.findall(text)), dialect.max_elements)
        if options.shape == "view":
            self._check("bytes in a view", len(text.encode()), dialect.max_view_bytes, _NO_VIEW)
        return text

    def _expression(self) -> dict[str, object]:
        dialect, table, stages = self.dialect, self.options.table, OneExpression(self.dialect)
        qualifier = "" if table is None else dialect.table(table) + "."
        [prediction] = self._results(qualifier, stages)
        text, checks = stages.fitting(prediction).text, self._type_checks(qualifier)
        if checks:
            text = case([f"WHEN {joined(checks, f'{BREAK}  AND ')}{BREAK}THEN {text}"], None)
        return {"expression": text}

    def _select(self) -> dict[str, object]:
        dialect, options, quote = self.dialect, self.options, self.dialect.quote
        names = [*options.keep, *result_names(self.program.output, options)]
        n_columns = len({*self.read.values(), *options.keep})
        self._check("columns", max(n_columns, len(names)), dialect.max_columns)
        stages = Stages(dialect, [*self.read.values(), *names, *options.table_parts], n_columns)
        results = [stages.source(f"t.{quote(name)}", f"kept_{name}") for name in options.keep]
        results += self._results("t.", stages)
        if options.shape == "view":
            self._check("columns in a view", len(names), dialect.max_view_columns, _NO_VIEW)
        checks = joined(self._type_checks("t."), "\n    AND ")
        layout = stages.layout(results, fence_sources=bool(self.program.steps or options.emit))
        self._check("subqueries", len(layout) + len(stages.tables), dialect.max_stages)
        for stage in layout:
            self._check("columns", len(stage.columns), dialect.max_columns)
        return {
            "view": options.shape == "view" and dialect.table(options.view_parts),
            "tables": stages.tables,
            "stages": layout,
            "nests": dialect.nests_stages,
            "source": BREAK,
            "checks": checks,
            "results": [f"{sql.text} AS {quote(name)}" for sql, name in zip(results, names)],
        }

    def _results(self, qualifier: str, stages: Stages) -> list[Sql]:
        """In the order of `result_names`. The qualifier goes before each of the table's columns."""
        program, options, dialect = self.program, self.options, self.dialect
        ranks, sorted_texts, is_expanded = [], [], math.isfinite(dialect.max_expanded)
        if options.reasons:
            circuit, reasons = lower_with_reasons(program, options.emit, options.reasons)
            texts = ["NULL", *map(dialect.string, reasons.texts)]
            ranks = [ResultColumn(rank, texts) for rank in reasons.ranks]
            if reasons.sizes and is_expanded:
                ranks, sorted_texts = list(map(ResultColumn, reasons.sizes)), texts[1:]
        else:
            circuit = lower(program, options.emit)
        answer, labels = circuit.answer, list(map(dialect.label, program.output.classes or ()))
        wanted = [ResultColumn(answer.prediction, labels or None)]
        wanted += map(ResultColumn, answer.probabilities if options.proba else ())
        if options.explain:
            names = list(map(dialect.string, program.result.outcome_names))
            wanted.append(ResultColumn(answer.outcome, names, dialect.string(ABSTAIN)))
        for name, node in circuit.emitted.items():
            wanted.append(ResultColumn(node, list(map(dialect.label, program.words(name))) or None))
        columns = {name: qualifier + dialect.quote(column) for name, column in self.read.items()}
        results = Steps(program, circuit, columns, stages).results(wanted + ranks)
        if is_expanded:
            what = "identifiers and constants in one expression"
            remedy = f"leave out --proba and --reasons, or {_SMALLER}"
            self._check(what, _expanded_size(stages, results), dialect.max_expanded, remedy)
        if sorted_texts:
            sizes = results[len(wanted) :]
            results[len(wanted) :] = _sorted_reasons(stages, sizes, sorted_texts, options.reasons)
        return [*results, Sql(dialect.string(self.fingerprint))] if options.fingerprint else results

    def _type_checks(self, qualifier: str) -> list[str]:
        dialect, subject = self.dialect, self.program.subject
        checks = (
            dialect.type_check(subject(name).kind, qualifier + dialect.quote(column), column)
            for name, column in self.read.items()
        )
        return list(filter(None, checks))

    def _check(self, what: str, size: int, limit: float, remedy: str = _SMALLER) -> None:
        if size > limit:
            raise UnsupportedError(
                f"this query would need {size:,} {what}, and {self.dialect.title}'s limit is "
                f"{limit:,}; {remedy}"
            )


def _sorted_reasons(stages: Stages, sizes: list[Sql], texts: list[str], top: int) -> list[Sql]:
    """Sort a small table for each row. Where columns are written out at each use, ranks that
    are worked out from one another would grow exponentially."""
    sizes = [stages.pin(size, "v_amount") for size in sizes]
    table, place, text, size = map(stages.new_name, ("r_all", "r_place", "r_text", "r_size"))
    rows = (f"({n}, {own}, {sql.text})" for n, (own, sql) in enumerate(zip(texts, sizes)))
    query = (
        f"SELECT {text} FROM (VALUES {', '.join(rows)}) AS {table} ({place}, {text}, {size})"
        f"{BREAK} WHERE {size} > {stages.dialect.number(SMALLEST)} ORDER BY {size} DESC, {place}"
    )
    ranks = (f"({query} OFFSET {n} ROWS FETCH NEXT 1 ROWS ONLY)" for n in range(top))
    return [made_of(rank, *sizes) for rank in ranks]


def _expanded_size(stages: Stages, results: Sequence[Sql]) -> int:
    """SQL Server counts an expression with each column of a subquery written out in it."""
    sizes: dict[str, int] = {}

    def size(sql: Sql) -> int:
        return sum(sizes.get(found, 1) for found in _NAME_OR_LITERAL.findall(sql.text))

    for name, definition in stages.columns.items():
        sizes[name] = size(definition)
    return max(map(size, results))


@cache
def _templates() -> jinja2.Environment:
    templates = templates_for("sql")
    templates.filters["laid_out"] = lambda text, indent: text.replace(BREAK, "\n" + " " * indent)
    return templates
