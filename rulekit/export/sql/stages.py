"""Fragments of SQL, and their layout as a chain of subqueries within an engine's limits.

Stage 0 cleans the user's columns. A value that is used twice, or that would nest too deeply,
becomes a column of a later stage. Each stage passes on only what is still needed.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rulekit.databases.dialects import Dialect
from rulekit.errors import UnsupportedError
from rulekit.export.statements import Precedence
from rulekit.export.targets import unused_name
from rulekit.passes.circuit import LARGEST

# Marks a line break until the indentation is known. No name or literal holds this character,
# whereas a name may hold a real newline.
BREAK = "\0"
_GROUP = 100  # operands of one AND, OR or function, which engines count as depth


class Sql(NamedTuple):
    text: str
    uses: frozenset[str] = frozenset()  # the columns that it reads
    stage: int = 0  # the last stage that defines one of them
    nesting: int = 0  # of brackets and CASE
    depth: int = 1  # the height of the engine's syntax tree, roughly
    binding: Precedence = Precedence.ATOM
    # Of a number:
    low: float = -LARGEST
    high: float = LARGEST
    may_be_null: bool = True
    unchecked: bool = False  # it may be infinite or NaN, where the language has missing

    @property
    def constant(self) -> float | None:
        return self.low if self.low == self.high and not self.may_be_null else None

    @property
    def magnitude(self) -> float:
        return max(-self.low, self.high)

    def bound(self, binding: Precedence) -> "Sql":
        """In brackets, if it binds less tightly than its place needs."""
        if self.binding >= binding:
            return self
        text = f"({self.text})"
        return self._replace(text=text, nesting=self.nesting + 1, binding=Precedence.ATOM)


def made_of(
    text: str, *parts: Sql, nesting: int = 1, depth: int = 3, binding: Precedence = Precedence.ATOM
) -> Sql:
    """A fragment whose text holds these parts, so many levels further in."""
    return Sql(
        text,
        frozenset().union(*(part.uses for part in parts)),
        max((part.stage for part in parts), default=0),
        max((part.nesting for part in parts), default=0) + nesting,
        max((part.depth for part in parts), default=0) + depth,
        binding,
    )


def filled(template: str, *parts: Sql, nesting: int = 1) -> Sql:
    """A call or a CASE, with the parts in its numbered slots."""
    return made_of(template.format(*(part.text for part in parts)), *parts, nesting=nesting)


def joined(texts: Sequence[str], separator: str, function: str = "") -> str:
    """Operands of an associative operator or function, in groups if there are many."""
    while len(texts) > _GROUP:
        groups = (texts[start : start + _GROUP] for start in range(0, len(texts), _GROUP))
        texts = [f"{function}({separator.join(g)})" if len(g) > 1 else g[0] for g in groups]
    text = separator.join(texts)
    return f"{function}({text})" if function and len(texts) > 1 else text


def case(whens: Sequence[str], otherwise: str | None, operand: str = "") -> str:
    """A CASE with a line for each `WHEN ... THEN ...`."""
    lines = [f"CASE {operand}".rstrip(), *whens, *([f"ELSE {otherwise}"] if otherwise else [])]
    return BREAK.join(lines).replace(BREAK, BREAK + "  ") + BREAK + "END"


_SHORT = 60  # characters: cheaper to repeat than to pass through another stage
_LONGEST_EXPRESSION = 20_000_000


class Subquery(NamedTuple):
    name: str
    columns: list[str]
    fence: str


class Stages:
    def __init__(self, dialect: Dialect, users_names: Iterable[str], n_columns: int) -> None:
        """`n_columns` is how many columns the user's table gives."""
        self.dialect, self.max_nesting = dialect, dialect.max_nesting
        self.taken = Counter({name.lower() for name in users_names})
        self.columns: dict[str, Sql] = {}  # definitions, by name
        self.references: dict[str, Sql] = {}  # by the text of their definition
        self.tables: list[str] = []  # of examples, as they are written after WITH
        self.load: Counter[int] = Counter()
        # A stage takes only so many new columns, so that sums can use them up as they come.
        spare = dialect.max_columns - n_columns
        self.capacity = math.inf if spare == math.inf else max(spare // 3, 20)

    def new_name(self, hint: str) -> str:
        """A name that needs no quotes and hides none of the user's. The hint has a prefix."""
        return unused_name(re.sub(r"[^a-z0-9]+", "_", hint.lower())[:40].rstrip("_"), self.taken)

    def source(self, text: str, hint: str) -> Sql:
        """A reading of the user's table."""
        return self._define(Sql(text), hint, 0)

    def pin(self, sql: Sql, hint: str = "v_n", *, at_once: bool = False) -> Sql:
        """A column that holds this value. `at_once` is for one that frees other columns."""
        if sql.text in self.columns:
            return sql
        known = self.references.get(sql.text)
        if known is None:
            stage = sql.stage + 1
            while self.load[stage] >= self.capacity and not at_once:
                stage += 1
            self.load[stage] += 1
            known = self.references[sql.text] = self._define(sql, hint, stage)
        return Sql(*known[:6], *sql[6:])

    def shared(self, sql: Sql, hint: str = "v_n") -> Sql:
        """The value in a form that may be written several times."""
        if sql.constant is not None or (sql.uses and len(sql.text) <= _SHORT):
            return sql
        # Constants are pinned too, or a planner would evaluate them ahead of their guard.
        return self.pin(sql, hint)

    def shallow(self, sql: Sql) -> Sql:
        """The value in a form that may be an operand."""
        fits = sql.nesting < self.max_nesting - 2 and sql.depth < self.dialect.max_depth // 2
        return sql if fits else self.pin(sql)

    def layout(self, results: Iterable[Sql], fence_sources: bool) -> list[Subquery]:
        order = {name: position for position, name in enumerate(self.columns)}
        live = set().union(*(result.uses for result in results))
        stages: list[tuple[int, list[str]]] = []
        for number in range(max(self.load, default=0), -1, -1):
            defined = {name for name in live if self.columns[name].stage == number}
            if defined:
                listed = (
                    f"{self.columns[name].text} AS {name}" if name in defined else name
                    for name in sorted(live, key=order.__getitem__)
                )
                stages.insert(0, (number, list(listed)))
                live = (live - defined).union(*(self.columns[name].uses for name in defined))
        subqueries = []
        for position, (number, columns) in enumerate(stages):
            name = self.new_name(f"rulekit_stage_{position}" if number else "rulekit_inputs")
            fence = self.dialect.fence if number or fence_sources else ""
            subqueries.append(Subquery(name, columns, fence))
        return subqueries

    def _define(self, sql: Sql, hint: str, stage: int) -> Sql:
        name = self.new_name(hint)
        self.columns[name] = sql._replace(stage=stage)
        return Sql(name, frozenset([name]), stage)


class OneExpression(Stages):
    """No stages: every value is written out wherever it is used."""

    def __init__(self, dialect: Dialect) -> None:
        super().__init__(dialect, (), 0)
        self.max_nesting -= 3  # for reading a column, and for the query around the expression

    def source(self, text: str, hint: str) -> Sql:
        return Sql(text)

    def pin(self, sql: Sql, hint: str = "", *, at_once: bool = False) -> Sql:
        return self.fitting(sql).bound(Precedence.ATOM)

    def fitting(self, sql: Sql) -> Sql:
        limits = {
            "levels of nesting": (sql.nesting, self.max_nesting + 1),
            "terms": (sql.depth, self.dialect.max_depth),
            "characters": (len(sql.text), _LONGEST_EXPRESSION),
        }
        for what, (size, limit) in limits.items():
            if size > limit:
                raise UnsupportedError(
                    f"as one expression for {self.dialect.title}, these rules would pass the limit "
                    f"of {limit:,} {what}; export a SELECT or a view, which can work in stages"
                )
        return sql
