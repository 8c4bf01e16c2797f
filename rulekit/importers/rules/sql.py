"""Read an SQL query as formulas, with its engine's own meaning, or refuse it."""

import datetime
import re
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal

from sqlglot import exp

from rulekit.databases.dialects.dialect import Dialect
from rulekit.errors import UnsupportedError
from rulekit.importers.rules.formulas import (
    And,
    Arithmetic,
    Case,
    Comparison,
    Condition,
    Constant,
    Field,
    Formula,
    Function,
    InfiniteByZero,
    IsMissing,
    IsTrue,
    Member,
    Named,
    Not,
    Or,
    When,
    choices,
    constants_among,
    hangs_on_types,
    may_be_exact,
)
from rulekit.importers.rules.sql_statement import Statement, place_of, unread_parts
from rulekit.language.rules import NO_COMMENTS, Op, Test
from rulekit.language.values import Kind
from rulekit.table.columns import Column
from rulekit.wording import quoted, shortened

_COMPARISONS: dict[type, Op] = {
    exp.LT: Op.LT,
    exp.LTE: Op.LE,
    exp.GT: Op.GT,
    exp.GTE: Op.GE,
    exp.EQ: Op.EQ,
    exp.NEQ: Op.NE,
}
_OPERATORS = {exp.Add: "+", exp.Sub: "-", exp.Mul: "*", exp.Div: "/"}
_FUNCTIONS = {exp.Neg: "-", exp.Abs: "abs", exp.Exp: "exp"}
_CLAUSES = {"joins": "a join", "group": "GROUP BY", "laterals": "a join", "into": "INTO"}
_TYPE = exp.DataType.Type

Columns = dict[str, Formula]  # by folded name; the key "*" means every column of the table too


class Reader:
    """`sample` has the columns of a table, if there is one, to tell their names and types."""

    def __init__(
        self, statement: Statement, dialect: Dialect, sample: Mapping[str, Column], as_is: bool
    ) -> None:
        self.statement, self.dialect, self.as_is = statement, dialect, as_is
        self.sample = {name.lower(): column for name, column in sample.items()}
        self.fields: dict[str, Field] = {}
        self.dates: set[str] = set()  # the fields that a function takes as dates
        self.calculated: set[str] = set()  # those beside an operator
        self.flags: set[str] = set()  # and those that stand alone as a condition
        self.selects: list[tuple[exp.Select, bool]] = []  # and whether each reads the table
        self._integers: dict[Named, bool] = {}
        self._columns: Columns = {}
        self._aliases: Columns = {}  # the earlier ones of the same SELECT
        self._nonzero: list[Formula] = []  # what the enclosing conditions keep from being 0
        columns = self._select(statement.query, {})
        self.outputs = [own for own in columns.values() if isinstance(own, Named)]

    def _select(self, query: exp.Expr, tables: Mapping[str, Columns]) -> Columns:
        if not isinstance(query, exp.Select):
            raise _refusal(query, "only a SELECT on one table can be imported")
        for part in unread_parts(query, "expressions from_ with_ order"):
            clause = _CLAUSES.get(part, part.upper().rstrip("_"))
            node = query.args[part]
            node = node[0] if isinstance(node, list) else node
            cause = f"{clause} cannot be imported, since rules answer for one row at a time"
            raise _refusal(node if isinstance(node, exp.Expr) else query, f"{cause}; take it out")
        for table in query.ctes:
            if table.alias_column_names or query.args["with_"].recursive:
                cause = "WITH must not be recursive, or list columns"
                raise _refusal(table, f"{cause}; name them with AS")
            tables = {**tables, table.alias.lower(): self._select(table.this, tables)}
        inner = self._source(query.args.get("from_"), tables)
        self._columns, self._aliases = {"*": None} if inner is None else inner, {}
        self.selects.append((query, inner is None))
        used: set[str] = set()
        starred: Columns = {}
        for item in query.expressions:
            star = item.this if isinstance(item, exp.Column) else item
            if isinstance(star, exp.Star) and not unread_parts(star, ""):
                self._aliases |= (starred := self._columns)
            elif isinstance(item, exp.Column):
                self._aliases[item.name.lower()] = self._value(item)
            else:
                name, value = item.alias or "y", self._value(item.unalias())
                if name.lower() in self._aliases:
                    raise _refusal(item, f"two columns are named {quoted(name)}; name each with AS")
                if name.lower() in used:
                    cause = f"an earlier column's {quoted(name)} would mean this one"
                    raise _refusal(item, f"{cause}; put this one first, or rename it")
                named = Named(name, value, place_of(item))
                self._aliases[name.lower()] = value if isinstance(value, Field) else named
            if self.dialect.prefers_aliases:
                used |= {own.name.lower() for own in item.find_all(exp.Column) if not own.table}
        # What * passes on comes last, so that `SELECT *, a + b AS score` gives the score.
        return dict(sorted(self._aliases.items(), key=lambda pair: pair[0] in starred))

    def _source(self, clause: exp.From | None, tables: Mapping[str, Columns]) -> Columns | None:
        """The columns of what follows FROM, or None if that is the table."""
        source = clause and clause.this
        if source is None:
            return None
        if not (unread_parts(source, "this db catalog alias hints") or source.alias_column_names):
            if isinstance(source, exp.Subquery):
                return self._select(source.this, tables)
            if isinstance(source, exp.Table) and isinstance(source.this, exp.Identifier):
                return None if source.db else tables.get(source.name.lower())
        raise _refusal(source, "FROM must name one table, or a SELECT on it")

    def _column(self, node: exp.Column) -> Formula:
        key = node.name.lower()
        is_alias = key in self._aliases and self.dialect.sees_aliases and not node.table
        if is_alias and self.dialect.prefers_aliases:
            return self._aliases[key]
        if key in self._columns:
            if "*" in self._columns and self.fields.get(key) not in (None, self._columns[key]):
                raise _refusal(node, "both * and AS give a column of this name; rename the second")
            return self._columns[key]
        if is_alias and key not in self.sample and key not in self.fields:
            return self._aliases[key]
        if "*" not in self._columns or not isinstance(node.this, exp.Identifier):
            raise _refusal(node, "the SELECT beneath this one has no such column; add it there")
        if key not in self.fields:
            seen = self.sample.get(key)
            is_whole = bool(seen and seen.kind is Kind.NUMBER and not self._needs_doubles(key))
            self.fields[key] = Field(seen.name if seen else node.name, is_whole)
        return self.fields[key]

    def _needs_doubles(self, name: str) -> bool:
        """Whether the sample has a number that no column of integers could hold."""
        seen = self.sample.get(name.lower())
        if not seen or seen.kind is not Kind.NUMBER:
            return False
        sizes = abs(seen.places())
        return bool((sizes >= 2.0**63).any() or (sizes % 1 > 0).any())

    def _value(self, node: exp.Expr) -> Formula:
        node = node.unnest() if isinstance(node, exp.Paren) else node
        match node:
            case exp.Column():
                return self._column(node)
            case exp.Null():
                return None
            case exp.Boolean():
                return bool(node.this)
            case exp.Literal() | exp.National():
                return self._literal(node)
            case exp.Neg() | exp.Abs() | exp.Exp():
                value = self._value(node.this)
                if isinstance(node, exp.Neg) and isinstance(value, int | float | Decimal):
                    return -value
                return Function(_FUNCTIONS[type(node)], (value,))
            case exp.Add() | exp.Sub() | exp.Mul() | exp.Div():
                return self._arithmetic(node)
            case exp.Case() | exp.If():
                return self._case(node)
            case exp.Nullif():
                value = self._value(node.this)
                same = self._comparison(node.this, Op.EQ, node.expression)
                return Case((When(same, None), When(True, value)))
            case exp.Coalesce() | exp.Least() | exp.Greatest():
                return self._one_of(node, tuple(map(self._value, [node.this, *node.expressions])))
            case exp.Cast() if not unread_parts(node, "this to"):
                return self._cast(node)
            case exp.DateDiff() if node.text("unit").upper() in ("", "DAY"):
                return Arithmetic("-", (self._date(node.this), self._date(node.expression)))
            case exp.Predicate() | exp.Connector() | exp.Not():
                holds = self._condition(node)
                is_two_valued = isinstance(holds, IsMissing | IsTrue)
                return Case((When(holds, True), When(is_two_valued or Not(holds), False)))
            case exp.AggFunc() | exp.Window() | exp.Query():
                raise _refusal(node, "rules see one row at a time; compute this first, as a column")
        raise _refusal(node, "rules have no such operation; compute this first, as a column")

    def _literal(self, node: exp.Literal | exp.National) -> Constant:
        text = node.name
        if node.is_number:
            if not re.fullmatch(r"(?i)\d{1,15}|[\d.]*\.[\d.]*(e.*)?|\d+e.*", text):
                raise _refusal(node, "a double cannot hold this number exactly")
            is_decimal = self.dialect.has_decimals and "e" not in text.lower()
            return int(text) if text.isdecimal() else Decimal(text) if is_decimal else float(text)
        if re.fullmatch(r"\d{4}-\d\d-\d\d", text):
            try:
                return datetime.date.fromisoformat(text)
            except ValueError:
                raise _refusal(node, "there is no such day") from None
        return text

    def _cast(self, node: exp.Cast) -> Formula:
        to, dialect = node.to, self.dialect
        is_double = to.is_type(_TYPE.DOUBLE) or (
            to.is_type(_TYPE.FLOAT)  # sqlglot reads REAL as FLOAT
            and not any(token.text.upper() in dialect.singles for token in self.statement.tokens)
        )
        if to.is_type(_TYPE.DATE) and dialect.name != "sqlite":
            return self._date(node.this)
        if is_double and not to.expressions:
            return Arithmetic("*", (self._value(node.this), 1.0))
        if to.is_type(_TYPE.DECIMAL) and not to.expressions and dialect.name == "postgres":
            return Arithmetic("*", (self._value(node.this), Decimal(1)))
        cause = "this cast may round or convert"
        raise _refusal(node, f"{cause}; only those to a double or a date are read")

    def _date(self, node: exp.Expr) -> Formula:
        is_implied = isinstance(node, exp.TimeStrToTime | exp.TsOrDsToDate) and len(node.args) < 3
        value = self._value(node.this if is_implied else node)
        if isinstance(value, str):
            raise _refusal(node, "write a date as in '2024-03-01'")
        self.dates |= _fields_among(value)
        return value

    def _note_dates(self, *values: Formula) -> None:
        """These values are of one type, so a date among them tells that of the fields."""
        if any(isinstance(own, datetime.date) for own in _candidates(*values)):
            self.dates |= _fields_among(*values)

    def _one_of(self, node: exp.Expr, values: tuple[Formula, ...]) -> Formula:
        self._note_dates(*values)
        is_fraction = isinstance(values[-1], float | Decimal) and values[-1] % 1
        if node.args.get("is_null") and is_fraction and self._may_be_integer(values[0]):
            raise _refusal(node, "ISNULL drops the fraction after an integer; write COALESCE")
        if len(values) == 1 or isinstance(node, exp.Coalesce):
            return Function("coalesce", values) if values[1:] else values[0]
        if self.dialect.extremes_skip_null:
            constants: Sequence[Formula] = constants_among(values)
            others = [constants[:1] or [*values[:n], *values[n + 1 :]] for n in range(len(values))]
            values = tuple(
                value if value in constants else Function("coalesce", (value, *instead))
                for value, instead in zip(values, others)
            )
        return Function("min" if isinstance(node, exp.Least) else "max", values)

    def _arithmetic(self, node: exp.Expr) -> Formula:
        """A long sum nests to the left in sqlglot, so it is walked without recursion."""
        family = (exp.Add, exp.Sub) if isinstance(node, exp.Add | exp.Sub) else (exp.Mul, exp.Div)
        links = []
        while isinstance(node, family):
            links.append(node)
            node = node.this
        operators, operands = "", [self._value(node)]
        for link in reversed(links):
            right = self._value(link.expression)
            if isinstance(link, exp.Div):
                left = Arithmetic(operators, tuple(operands)) if operators else operands[0]
                self._check_division(link, left, right)
                if self.dialect.divides_by_zero and not self._is_nonzero(right):
                    if self.dialect.name != "duckdb":  # where 0 / 0 compares as an infinity does
                        raise _refusal(link, "0 / 0 gives NaN here; write NULLIF(divisor, 0)")
                    operators, operands = "", [InfiniteByZero(left, right)]
                    continue
            operators += _OPERATORS[type(link)]
            operands.append(right)
        self.calculated |= _fields_among(*operands)
        if operators == "-":
            self._note_dates(*operands)
        return Arithmetic(operators, tuple(operands)) if operators else operands[0]

    def _check_division(self, node: exp.Div, left: Formula, right: Formula) -> None:
        title, both = self.dialect.title, Arithmetic("+", (left, right))
        if self.dialect.divides_integers and self._may_be_integer(both):
            cause = f"{title} drops the remainder if both sides are integers"
            raise _refusal(node, f"{cause}; if they are not, write 1.0 * before the dividend")
        if self.dialect.rounds_quotients and may_be_exact(both):
            cause = f"{title} rounds a quotient of exact numbers to a few places"
            raise _refusal(node, f"{cause}; to divide doubles, write 1e0 * before the dividend")

    def _may_be_integer(self, value: Formula) -> bool:
        match value:
            case Field(name):
                return not self._needs_doubles(name)
            case Named():
                if value not in self._integers:
                    self._integers[value] = self._may_be_integer(value.formula)
                return self._integers[value]
            case Arithmetic(operands=parts):
                return all(map(self._may_be_integer, parts))
            case Function(name, parts):
                return name != "exp" and any(map(self._may_be_integer, parts))
            case Case():
                return any(map(self._may_be_integer, choices(value)))
        return isinstance(value, int | datetime.date)  # dates differ by whole days

    def _is_nonzero(self, value: Formula) -> bool:
        match value:
            case int() | float() | Decimal():
                return value != 0
            case Case((When(Comparison(left, Op.EQ, 0), None), When(True, own))) if left == own:
                return True
            case Arithmetic("+", (1, Function("exp"))):
                return True
            case Arithmetic("*", parts):
                return all(map(self._is_nonzero, parts))
        return value is None or value in self._nonzero

    def _case(self, node: exp.Case | exp.If) -> Case:
        if isinstance(node, exp.Case):
            whens, last = node.args["ifs"], node.args.get("default")
            subject, sources = node.this, self.statement.branches(node)
        else:
            whens, last, subject, sources = [node], node.args.get("false"), None, None
        arms = [(arm.this, arm.args["true"]) for arm in whens] + [(None, last)] * bool(last)
        branches, outer = [], self._nonzero
        has_lines = sources and sources[0].line < sources[-1].line
        for n, (test, then) in enumerate(arms):
            holds: Condition = True
            if test is not None:
                holds = self._comparison(subject, Op.EQ, test) if subject else self._condition(test)
            reached = self._nonzero
            self._nonzero = reached + _kept_from_zero(holds, True)
            value = self._value(then)
            self._nonzero = reached + _kept_from_zero(holds, False)
            place = f"line {sources[n].line}" if sources else place_of(test or then)
            name = place.replace(" ", "_") if has_lines else None
            comments = sources[n].comments if sources else NO_COMMENTS
            branches.append(When(holds, value, place, name, comments))
        self._nonzero = outer
        return Case(tuple(branches))

    def _condition(self, node: exp.Expr) -> Condition:
        node = node.unnest() if isinstance(node, exp.Paren) else node
        match node:
            case exp.And() | exp.Or():
                parts = tuple(map(self._condition, node.flatten()))
                return And(parts) if isinstance(node, exp.And) else Or(parts)
            case exp.Not():
                return Not(self._condition(node.this))
            case _ if type(node) in _COMPARISONS:
                return self._comparison(node.this, _COMPARISONS[type(node)], node.expression)
            case exp.Between() if not unread_parts(node, "this low high"):
                low = self._comparison(node.this, Op.GE, node.args["low"])
                return And((low, self._comparison(node.this, Op.LE, node.args["high"])))
            case exp.In() if node.expressions and not unread_parts(node, "this expressions"):
                return self._membership(node)
            case exp.Is() if isinstance(node.expression, exp.Null | exp.Boolean):
                holds: Condition
                if isinstance(node.expression, exp.Null):
                    holds = IsMissing(self._value(node.this))
                else:
                    holds = self._condition(node.this)
                    holds = IsTrue(holds if node.expression.this else Not(holds))
                return Not(holds) if node.args.get("negate") else holds
            case exp.NullSafeEQ() | exp.NullSafeNEQ():
                gaps = And(tuple(IsMissing(self._value(n)) for n in (node.this, node.expression)))
                holds = Or((IsTrue(self._comparison(node.this, Op.EQ, node.expression)), gaps))
                return holds if isinstance(node, exp.NullSafeEQ) else Not(holds)
            case exp.Like() | exp.ILike() | exp.Escape():
                raise _refusal(node, "rules have no patterns; list the values with IN")
            case exp.Predicate() | exp.Connector():
                raise _refusal(node, "rules have no such test; compute this first, as a column")
        value = self._value(node)
        tried = value.operands if isinstance(value, Function) and value.name == "coalesce" else ()
        if isinstance(value, bool):
            return value
        if all(map(self._may_be_boolean, tried or [value])):
            self.flags |= _fields_among(value)
            return Comparison(value, Op.EQ, True)
        return Comparison(value, Op.NE, 0)

    def _may_be_boolean(self, value: Formula) -> bool:
        if not isinstance(value, Field):
            return isinstance(value, bool)
        seen = self.sample.get(value.name.lower())
        return not seen or seen.kind is Kind.BOOLEAN

    def _membership(self, node: exp.In) -> Condition:
        pairs = [self._compared(node.this, item) for item in node.expressions]
        values = tuple(constants_among(value for _, value in pairs))
        others = (Comparison(a, Op.EQ, b) for a, b in pairs if not constants_among([b]))
        return Or((*([Member(pairs[0][0], values)] if values else []), *others))

    def _comparison(self, left: exp.Expr, op: Op, right: exp.Expr) -> Comparison:
        one, other = self._compared(left, right)
        return Comparison(one, op, other)

    def _compared(self, *sides: exp.Expr) -> tuple[Formula, Formula]:
        is_binary = [isinstance(side, exp.Cast) and side.is_type(_TYPE.BINARY) for side in sides]
        one, other = (self._value(s.this if cast else s) for s, cast in zip(sides, is_binary))
        is_exact = self.as_is or any(is_binary) or not self.dialect.ignores_case
        for text, subject in ((one, other), (other, one)):
            if isinstance(text, datetime.date) and isinstance(subject, Arithmetic):
                self.dates |= _fields_among(subject.operands[0])  # as in opened + 30
            if not self.sample and hangs_on_types(subject):
                raise _refusal(
                    sides[0].parent or sides[0],
                    f"{self.dialect.title} works this out exactly for integers and rounds it for "
                    "doubles, which decides a tie; show the columns with --check DATA, or cast "
                    "them to doubles",
                )
            if isinstance(text, str) and not is_exact and not _is_spelled_alike(subject, text):
                raise _refusal(
                    sides[0].parent or sides[0],
                    f"{self.dialect.title} usually compares text without regard to case, accents "
                    "or trailing spaces, and rules compare it exactly; if each value in the table "
                    "is spelled as in the SQL, add --as-is",
                )
        return one, other


def _candidates(*values: Formula) -> Iterator[Formula]:
    """What these values may turn out to be, through cases and functions that pick an operand."""
    for value in values:
        for own in choices(value):
            if isinstance(own, Function) and own.name in ("coalesce", "min", "max"):
                yield from _candidates(*own.operands)
            else:
                yield own


def _fields_among(*values: Formula) -> set[str]:
    return {own.name for own in _candidates(*values) if isinstance(own, Field)}


def _is_spelled_alike(subject: Formula, text: str) -> bool:
    """Whether the subject is one of some constants, which a collation cannot confuse with text."""
    while isinstance(subject, Named):
        subject = subject.formula
    return all(
        isinstance(word, str)
        and (word + text).isascii()
        and word.lower().rstrip() != text.lower().rstrip()
        for word in choices(subject)
        if word not in (None, text)
    )


def _kept_from_zero(condition: Condition, is_true: bool) -> list[Formula]:
    """The values that cannot be 0 where a condition is true, or where it is not."""
    match condition:
        case And(parts) | Or(parts) if isinstance(condition, And) is is_true or len(parts) == 1:
            return [value for part in parts for value in _kept_from_zero(part, is_true)]
        case Comparison(subject, op, int() | float() | Decimal() as cut):
            return [subject] if Test("", op, cut).holds(0) is not is_true else []
    return []


def _refusal(node: exp.Expr, why: str) -> UnsupportedError:
    text = shortened(node.sql(comments=False).strip(), 50)
    return UnsupportedError(f"{place_of(node)}: {text and f'`{text}`: '}{why}")
