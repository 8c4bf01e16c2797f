"""Parse the text of an SQL file: its one query, and the lines and comments of its branches."""

import logging
import re
from bisect import bisect_right
from dataclasses import dataclass, field
from itertools import accumulate

import sqlglot
from sqlglot import exp
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.tokens import Token, TokenType

from rulekit.errors import UnsupportedError
from rulekit.language.rules import Comments

MAX_NESTING = 200
_NESTING = {TokenType.L_PAREN: 1, TokenType.CASE: 1, TokenType.R_PAREN: -1, TokenType.END: -1}
_SQLGLOT_NAMES = {"mariadb": "mysql", "sqlserver": "tsql"}
_COMMENT = re.compile(r"(?:--|//|#)([^\r\n]*)|/\*(.*?)\*/", re.DOTALL)


@dataclass
class BranchSource:
    """Where a WHEN or an ELSE stands, and the comments about it."""

    line: int
    above: list[str] = field(default_factory=list)
    beside: list[str] = field(default_factory=list)

    @property
    def comments(self) -> Comments:
        return Comments(tuple(self.above), ";".join(self.beside) or None)


class Statement:
    def __init__(self, text: str, dialect: str) -> None:
        self.language = sqlglot.Dialect.get_or_raise(_SQLGLOT_NAMES.get(dialect, dialect))
        logging.getLogger("sqlglot").setLevel(logging.ERROR)  # what it warns of is refused
        try:
            self.tokens = self.language.tokenize(text)
            _check_nesting(self.tokens)
            self.query = _query(self.language.parser().parse(self.tokens, text))
        except SqlglotError as error:
            raise UnsupportedError(_unparsed(error, dialect)) from None
        if dialect in ("mysql", "mariadb") and re.search(r"/\*M?!", text):
            raise UnsupportedError("a comment that starts with /*! is run as SQL; write it out")
        self.header: list[str] = []  # the comments that are outside every CASE
        self._starts: list[int] = []  # of each WHEN and ELSE
        self._cases: list[list[BranchSource]] = []  # and the branches of its CASE
        self._find_branches(text)

    def branches(self, case: exp.Case) -> list[BranchSource] | None:
        """sqlglot records places only for names and literals, so the first of those is the clue."""
        start = _first(case.args["ifs"][0].this, "start")
        if start is None or not (at := bisect_right(self._starts, start)):
            return None
        found = self._cases[at - 1]
        return found if len(found) == len(case.args["ifs"]) + ("default" in _given(case)) else None

    def _find_branches(self, text: str) -> None:
        cases: list[list[BranchSource]] = []
        gap_starts = [0, *(token.end + 1 for token in self.tokens)]
        end = Token(TokenType.SEMICOLON, "", 0, 0, len(text))
        for gap_start, token in zip(gap_starts, [*self.tokens, end]):
            last = cases[-1][-1] if cases and cases[-1] else None
            above = last.above if last else self.header
            if cases and token.token_type in (TokenType.WHEN, TokenType.ELSE):
                cases[-1].append(BranchSource(token.line))
                self._starts.append(token.start)
                self._cases.append(cases[-1])
                above = cases[-1][-1].above
            gap = text[gap_start : token.start]
            for found in _COMMENT.finditer(gap):
                is_beside = last and "\n" not in gap[: found.start()]
                lines = (line.strip() for line in (found[1] or found[2] or "").splitlines())
                (last.beside if last and is_beside else above).extend(f" {s}" for s in lines if s)
            if token.token_type is TokenType.CASE:
                cases.append([])
            elif token.token_type is TokenType.END and cases:
                cases.pop()


def place_of(node: exp.Expr) -> str:
    """The line of a node, or of the nearest one around it that has a name or a literal."""
    line = _first(node, "line")
    return place_of(node.parent) if line is None and node.parent else f"line {line or 1}"


def unread_parts(node: exp.Expr, read: str) -> list[str]:
    """The parts of a node beside those that are read. Any of them may change its meaning."""
    return sorted(_given(node) - set(read.split()))


def _given(node: exp.Expr) -> set[str]:
    return {key for key, part in node.args.items() if part not in (None, False, [])}


def _first(node: exp.Expr, key: str) -> int | None:
    return next((part.meta[key] for part in node.dfs() if key in part.meta), None)


def _check_nesting(tokens: list[Token]) -> None:
    depths = accumulate(_NESTING.get(token.token_type, 0) for token in tokens)
    for token, depth in zip(tokens, depths):
        if depth > MAX_NESTING:
            raise UnsupportedError(
                f"line {token.line}: brackets and cases nest more than {MAX_NESTING} deep, the "
                "limit; write nested IFs as one CASE, or name parts with WITH"
            )


def _query(statements: list[exp.Expr | None]) -> exp.Expr:
    found = [own for own in statements if own and not isinstance(own, exp.Semicolon)]
    if len(found) != 1:
        raise UnsupportedError(
            f"the file has {len(found)} statements; give it one expression, SELECT or view"
        )
    query = found[0]
    if isinstance(query, exp.Create) and query.kind == "VIEW" and query.expression:
        if isinstance(query.this, exp.Schema):
            raise UnsupportedError("the view lists its columns; name each with AS in the SELECT")
        query = query.expression
    query = query.unnest()
    return query if isinstance(query, exp.Query) else exp.Select(expressions=[query])


def _unparsed(error: SqlglotError, dialect: str) -> str:
    remedy = f"mend it, or name another --dialect than {dialect}"
    if isinstance(error, ParseError) and error.errors:
        fault = error.errors[0]
        return f"line {fault['line']}: the SQL cannot be read at `{fault['highlight']}`; {remedy}"
    return f"a quote or a comment is not closed; {remedy}"
