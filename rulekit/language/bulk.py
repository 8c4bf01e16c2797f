"""Read the large blocks and tables of a saved ensemble quickly.

The grammar reads some 50,000 tests a second, and a forest has a million. So a large body in the
printer's layout is cut into lines, and each distinct piece goes through the grammar and the
validator only once. At the first surprise the parser starts again without this, which also gives
the located error.
"""

import re
from array import array
from functools import cache, partial

import numpy as np
from lark import UnexpectedInput

from rulekit.language.block import Block, TestArrays, spans
from rulekit.language.bodies import (
    ExampleColumn,
    ExampleRows,
    check_size,
    read_body,
    read_condition,
    read_counts,
    read_outcome,
    read_rows,
)
from rulekit.language.limits import MAX_BLOCK_DEPTH
from rulekit.language.rules import CUT_OPS, Outcome, Test, Yields
from rulekit.language.scope import Scope
from rulekit.language.spelling import QUOTED
from rulekit.language.syntax import Syntax, first_token, grammar
from rulekit.language.values import Kind

WORTHWHILE_SIZE = 20_000

_HEADING = re.compile(r"\n(rules|examples) [^\n#]*\{\n")
_TEXT_BLOCK = re.compile(r":\s*text\s*\{\n")
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,20})(?:\.[0-9]+)?(?:e[+-][0-9]{1,2})?")
_CELL = re.compile(r'("(?:[^"\\]|\\.)*"|[\w.+-]+), ')
_COUNT = re.compile(rf'("(?:[^"\\]|\\.)*"|[\w-]+): ((?!-){_NUMBER.pattern}), ')
_TOTAL = re.compile(rf"(?!-){_NUMBER.pattern}\]")
_SET_TEST = re.compile(rf"((?:\w+|{QUOTED}) (?:not )?in \{{)(.*)(\}}(?: or missing)?)")
_NAMED_RULE = re.compile(r"(?::|policy) (?:if|else) ")
_PLACEHOLDERS = {"rules": "else 0", "examples": "0 then 0"}


class Surprise(Exception):
    """A body that is not in the printer's layout, or is wrong."""


class BulkReader:
    """`outline` is the text with a placeholder for each body, on the same lines."""

    def __init__(self, text: str) -> None:
        self._bodies: dict[int, str] = {}
        pieces, done, line = [], 0, 1
        while heading := _HEADING.search(text, done):
            start, stop = heading.end(), text.find("\n}\n", heading.end())
            if stop < 0:
                break
            line += text.count("\n", done, start)
            body = text[start:stop]
            n_ends = body.count("\n")
            if _is_plain(heading[1], body) and not _TEXT_BLOCK.search(heading[0]):
                self._bodies[line] = body
                body = _PLACEHOLDERS[heading[1]] + "\n" * n_ends
            pieces += [text[done:start], body]
            done, line = stop, line + n_ends
        self.outline = "".join([*pieces, text[done:]])
        self._pieces = cache(_Pieces)

    @property
    def is_finished(self) -> bool:
        return not self._bodies

    def read_body(self, body: Syntax, yields: Yields, scope: Scope) -> Block | None:
        first = first_token(body)
        if not (lines := self._take(first, scope)):
            return read_body(body, yields, scope)
        return self._pieces(scope).block(lines, first.line, yields)

    def read_rows(
        self, rows: list[Syntax], axes: list[ExampleColumn], yields: Yields, scope: Scope
    ) -> ExampleRows:
        if not (lines := self._take(first_token(rows[0]), scope)):
            return read_rows(rows, axes, yields, scope)
        written, _, endings = zip(*(line.rpartition(" then ") for line in lines))
        cells = list(map(_cells, written))
        if set(map(len, cells)) != {len(axes)}:
            raise Surprise
        columns = [
            list(map(cache(partial(_cell, axis)), own)) for axis, own in zip(axes, zip(*cells))
        ]
        outcomes = [self._pieces(scope).outcome(ending, yields) for ending in endings]
        return ExampleRows(np.array(columns, np.float64).T, outcomes, {})

    def _take(self, placeholder: Syntax, scope: Scope) -> list[str]:
        """The lines that a placeholder stands for, or none if the token is not one."""
        if placeholder.line not in self._bodies:
            return []
        lines = list(map(str.strip, self._bodies.pop(placeholder.line).split("\n")))
        check_size(placeholder, len(lines), scope)
        return lines


class _Pieces:
    """Reads each distinct condition, outcome and bracket of counts once."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.condition, self.outcome = cache(self._condition), cache(self._outcome)
        self.line = cache(self._line)
        self.counts, self.cut_test = cache(self._counts), cache(self._cut_test)
        self.class_of = cache(lambda label: self.outcome(label, Yields.LABEL))

    def block(self, lines: list[str], first_line: int, yields: Yields) -> Block:
        distinct = {line: index for index, line in enumerate(dict.fromkeys(lines))}
        which = np.fromiter(map(distinct.__getitem__, lines), np.intp, len(lines))
        conditions, outcomes, counts = zip(*(self.line(line, yields) for line in distinct))
        closes = np.array([line == "}" for line in distinct])[which]
        opens = np.array([outcome is None for outcome in outcomes])[which] & ~closes
        depth = np.cumsum(opens.astype(np.int32) - closes, dtype=np.int32) - opens
        sizes = np.array(list(map(len, conditions)))
        rule, leaf = which[~closes], which[~closes & ~opens]
        if not len(leaf) or depth.min() < 0 or depth[-1] or depth.max() > MAX_BLOCK_DEPTH:
            raise Surprise
        _check_shape(depth[~closes], sizes[rule] == 0, opens, closes)
        tests = TestArrays.of([test for condition in conditions for test in condition])
        some_outcome = outcomes[leaf[0]]
        values = np.array([some_outcome if o is None else o for o in outcomes], np.float64)
        zeros = (0.0,) * max(map(len, counts))
        if any(len(own) not in (0, len(zeros)) for own in counts):
            raise Surprise
        return Block(
            yields,
            depth[~closes],
            np.append(0, np.cumsum(sizes[rule])).astype(np.int32),
            tests[spans((np.cumsum(sizes) - sizes)[rule], sizes[rule])[0]],
            values.reshape(len(values), -1)[leaf],
            np.array([own or zeros for own in counts], np.float64)[leaf],
            lines=array("i", (np.flatnonzero(~closes) + first_line).tolist()),
        )

    def _line(
        self, line: str, yields: Yields
    ) -> tuple[tuple[Test, ...], Outcome | None, tuple[float, ...]]:
        if line.startswith("if "):
            condition, _, ending = line[3:].rpartition(" then ")
            tests = self.condition(condition)
        elif line.startswith("else "):
            tests, ending = (), line[5:]
        elif line == "}":
            return (), None, ()
        else:
            raise Surprise
        if ending == "{":
            return tests, None, ()
        outcome, bracket, counts = ending.partition("  [")
        return tests, self.outcome(outcome, yields), self.counts(counts, yields) if bracket else ()

    def _condition(self, text: str) -> tuple[Test, ...]:
        start = text.removesuffix(" or missing")
        left, _, cut = start.rpartition(" ")
        if _NUMBER.fullmatch(cut) and (test := self.cut_test(f"{left} 0{text[len(start) :]}")):
            return (Test(test.subject, test.op, float(cut), test.or_missing),)
        if (found := _SET_TEST.fullmatch(text)) and len(members := _cells(found[2])) > 1:
            alone = [self.condition(found[1] + member + found[3])[0] for member in members]
            return (alone[0]._replace(operand=tuple(test.operand[0] for test in alone)),)
        return read_condition(_parsed(text, "condition"), self.scope)

    def _cut_test(self, text: str) -> Test | None:
        """The test, if the text is one cut on a number, which any other number can replace."""
        if not text.removesuffix(" or missing").endswith(("< 0", "> 0", "<= 0", ">= 0")):
            return None
        first, *others = read_condition(_parsed(text, "condition"), self.scope)
        return first if first.op in CUT_OPS and not others else None

    def _outcome(self, text: str, yields: Yields) -> Outcome:
        if yields is Yields.NUMBER and _NUMBER.fullmatch(text):
            return float(text)
        outcome, counts = _parsed(text, "outcome").children
        if counts is not None:
            raise Surprise
        return read_outcome(outcome, yields, self.scope)

    def _counts(self, text: str, yields: Yields) -> tuple[float, ...]:
        if yields is not Yields.LABEL and _TOTAL.fullmatch(text):
            return (float(text[:-1]),)
        pairs = _COUNT.findall(text.removesuffix("]") + ", ")
        if pairs and ", ".join(map(": ".join, pairs)) + "]" == text:
            by_class = {self.class_of(label): float(count) for label, count in pairs}
            if len(by_class) == len(pairs):
                return tuple([by_class.get(c, 0.0) for c in range(self.scope.output.n_classes)])
        return read_counts(_parsed(f"0 [{text}", "outcome").children[1], yields, self.scope)


def _is_plain(keyword: str, body: str) -> bool:
    """Whether a body has no comment, name, policy or estimate, which only the grammar reads."""
    if "  ~[" in body or (keyword == "rules" and _NAMED_RULE.search(body)):
        return False
    return "#" not in body or "#" not in re.sub(QUOTED, "", body)


def _parsed(text: str, start: str) -> Syntax:
    try:
        return grammar().parse(text, start)
    except UnexpectedInput:
        raise Surprise from None


def _cells(text: str) -> list[str]:
    """The values of a list, or none if the text is anything else."""
    cells = _CELL.findall(text + ", ")
    return cells if ", ".join(cells) == text else []


def _cell(axis: ExampleColumn, text: str) -> float:
    is_number = axis.subject.kind is Kind.NUMBER and _NUMBER.fullmatch(text)
    if is_number and not axis.is_too_far(float(text)):
        return float(text)
    return axis.read_cell(_parsed(f"{text} then 0", "example").children[0])


def _check_shape(
    depth: np.ndarray, is_else: np.ndarray, opens: np.ndarray, closes: np.ndarray
) -> None:
    """No block is empty, and each has one `else`, at its end."""
    order = np.argsort(depth, kind="stable")
    starts_block = np.append(True, depth[1:] > depth[:-1])[order]
    if (opens[:-1] & closes[1:]).any() or opens[-1]:
        raise Surprise
    if not np.array_equal(is_else[order], np.roll(starts_block, -1)):
        raise Surprise
