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
from rulekit.language.bodies import BodyReader, ExampleColumn
from rulekit.language.limits import MAX_BLOCK_DEPTH
from rulekit.language.rules import Outcome, Test, Yields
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
_CUT_TEST = re.compile(rf"((?:\w+|{QUOTED}) [<>]=? )({_NUMBER.pattern})( or missing)?")
_SET_TEST = re.compile(rf"((?:\w+|{QUOTED}) (?:not )?in \{{)(.*)(\}}(?: or missing)?)")
_NAMED_RULE = re.compile(r"(?::|policy) (?:if|else) ")
_PLACEHOLDERS = {"rules": "else 0", "examples": "0 then 0"}

_Line = tuple[tuple[Test, ...], Outcome | None, tuple[float, ...]]  # tests, outcome and counts


class Surprise(Exception):
    """A body that is not in the printer's layout, or is wrong."""


class BulkReader(BodyReader):
    """`outline` is the text with a placeholder for each body, on the same lines."""

    def __init__(self, text: str) -> None:
        super().__init__()
        self.unread: dict[int, str] = {}  # the bodies, by their first lines
        pieces, done, line = [], 0, 1
        while heading := _HEADING.search(text, done):
            start, stop = heading.end(), text.find("\n}\n", heading.end())
            if stop < 0:
                break
            line += text.count("\n", done, start)
            body = text[start:stop]
            n_ends = body.count("\n")
            if _is_plain(heading[1], body) and not _TEXT_BLOCK.search(heading[0]):
                self.unread[line] = body
                body = _PLACEHOLDERS[heading[1]] + "\n" * n_ends
            pieces += [text[done:start], body]
            done, line = stop, line + n_ends
        self.outline = "".join([*pieces, text[done:]])
        self._line, self._condition = cache(self._read_line), cache(self._read_condition)
        self._outcome, self._counts = cache(self._read_outcome), cache(self._read_counts)

    def body(self, body: Syntax, yields: Yields) -> Block | None:
        if not (lines := self._lines_for(body)):
            return super().body(body, yields)
        distinct = {line: index for index, line in enumerate(dict.fromkeys(lines))}
        which = np.fromiter(map(distinct.__getitem__, lines), np.intp, len(lines))
        conditions, outcomes, counts = zip(*(self._line(line, yields) for line in distinct))
        closes = which == distinct.get("}", -1)
        opens = np.array([outcome is None for outcome in outcomes])[which] & ~closes
        sizes = np.array(list(map(len, conditions)))
        rule, leaf = which[~closes], which[~closes & ~opens]
        depth = _depths(opens, closes, is_else=sizes[rule] == 0)
        tests = TestArrays.of([test for condition in conditions for test in condition])
        some_outcome, zeros = outcomes[leaf[0]], (0.0,) * max(map(len, counts))
        values = np.array([some_outcome if o is None else o for o in outcomes], np.float64)
        if any(len(own) not in (0, len(zeros)) for own in counts):
            raise Surprise
        return Block(
            yields,
            depth,
            np.append(0, np.cumsum(sizes[rule])).astype(np.int32),
            tests[spans((np.cumsum(sizes) - sizes)[rule], sizes[rule])[0]],
            values.reshape(len(values), -1)[leaf],
            np.array([own or zeros for own in counts], np.float64)[leaf],
            lines=array("i", (np.flatnonzero(~closes) + first_token(body).line).tolist()),
        )

    def rows(
        self, rows: list[Syntax], columns: list[ExampleColumn], yields: Yields
    ) -> tuple[np.ndarray, list[Outcome]]:
        if not (lines := self._lines_for(rows[0])):
            return super().rows(rows, columns, yields)
        written, _, endings = zip(*(line.rpartition(" then ") for line in lines))
        texts = list(map(_cells, written))
        if set(map(len, texts)) != {len(columns)}:
            raise Surprise
        cells = [list(map(cache(partial(_cell, c)), own)) for c, own in zip(columns, zip(*texts))]
        return np.array(cells, np.float64).T, [self._outcome(text, yields) for text in endings]

    def _lines_for(self, node: Syntax) -> list[str]:
        """The lines that a placeholder stands for, or none if the node is not one."""
        if (body := self.unread.pop(first_token(node).line, None)) is None:
            return []
        self.check_size(node, body.count("\n") + 1)
        return list(map(str.strip, body.split("\n")))

    def _read_line(self, line: str, yields: Yields) -> _Line:
        if line.startswith("if "):
            condition, _, ending = line[3:].rpartition(" then ")
            tests = self._tests(condition)
        elif line.startswith("else "):
            tests, ending = (), line[5:]
        elif line == "}":
            return (), None, ()
        else:
            raise Surprise
        if ending == "{":
            return tests, None, ()
        given, bracket, counts = ending.partition("  [")
        return tests, self._outcome(given, yields), self._counts(counts, yields) if bracket else ()

    def _tests(self, text: str) -> tuple[Test, ...]:
        """Most cuts of a forest differ only in their number, so each is read as the cut at 0."""
        if not (found := _CUT_TEST.fullmatch(text)):
            return self._condition(text)
        start, cut, end = found.groups("")
        (test,) = self._condition(f"{start}0{end}")
        return (Test(test.subject, test.op, float(cut), test.or_missing),)

    def _read_condition(self, text: str) -> tuple[Test, ...]:
        """A set is read as each of its members alone."""
        if (found := _SET_TEST.fullmatch(text)) and len(members := _cells(found[2])) > 1:
            alone = [self._condition(found[1] + member + found[3])[0] for member in members]
            return (alone[0]._replace(operand=tuple(test.operand[0] for test in alone)),)
        return self.condition(_parsed(text, "condition"))

    def _read_outcome(self, text: str, yields: Yields) -> Outcome:
        if yields is Yields.NUMBER and _NUMBER.fullmatch(text):
            return float(text)
        outcome, counts = _parsed(text, "outcome").children
        if counts is not None:
            raise Surprise
        return self.outcome(outcome, yields)

    def _read_counts(self, text: str, yields: Yields) -> tuple[float, ...]:
        if yields is not Yields.LABEL and _TOTAL.fullmatch(text):
            return (float(text[:-1]),)
        pairs = _COUNT.findall(text.removesuffix("]") + ", ")
        if pairs and ", ".join(map(": ".join, pairs)) + "]" == text:
            by_class = {self.classes.get(label): float(count) for label, count in pairs}
            if len(by_class) == len(pairs) and None not in by_class:
                return tuple([by_class.get(c, 0.0) for c in range(len(self.classes))])
        return self.counts(_parsed(f"0 [{text}", "outcome").children[1], yields)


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


def _cell(column: ExampleColumn, text: str) -> float:
    is_number = column.subject.kind is Kind.NUMBER and _NUMBER.fullmatch(text)
    if is_number and not column.is_too_far(float(text)):
        return float(text)
    return column.read_cell(_parsed(f"{text} then 0", "example").children[0])


def _depths(opens: np.ndarray, closes: np.ndarray, is_else: np.ndarray) -> np.ndarray:
    """Each rule's depth, if the braces match and every block has one `else`, at its end."""
    depth = np.cumsum(opens.astype(np.int32) - closes, dtype=np.int32) - opens
    has_empty_block = opens[-1] or (opens[:-1] & closes[1:]).any()
    if has_empty_block or depth.min() < 0 or depth[-1] or depth.max() > MAX_BLOCK_DEPTH:
        raise Surprise
    depth = depth[~closes]
    order = np.argsort(depth, kind="stable")
    starts_block = np.append(True, depth[1:] > depth[:-1])[order]
    if not np.array_equal(is_else[order], np.roll(starts_block, -1)):
        raise Surprise
    return depth
