"""The values of one input on which a scorer is most likely to go wrong."""

import math
import sys
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from rulekit.language.block import Block
from rulekit.language.program import Input
from rulekit.language.rules import Op, Test, constants_of
from rulekit.language.values import FIRST_DAY, LAST_DAY, TRIMMED, Kind, Value

# Of more tests than this, only a sample is read for the values that they name.
_MOST_TESTS = 10_000
# So many members of a set get look-alikes of their own. All are tried as they are.
_DISGUISED = 2
_EXTREMES = {
    Kind.NUMBER: (0.0, 1.0, -1.0, math.inf, -math.inf, sys.float_info.max, -1e200, 5e-324),
    Kind.DATE: (FIRST_DAY, -1.0, 0.0, LAST_DAY),
    Kind.BOOLEAN: (0.0, 1.0),
    Kind.TEXT: ("", " ", "0", "NULL", "nan", "never seen"),
}


def constants_in(blocks: Sequence[Block]) -> defaultdict[str, set[Value]]:
    """For each subject, the values that its tests name."""
    found: defaultdict[str, set[Value]] = defaultdict(set)
    stride = sum(len(block.tests) for block in blocks) // _MOST_TESTS + 1
    for index, block in enumerate(blocks):
        for test in block.tests[np.arange(index % stride, len(block.tests), stride)].objects():
            found[test.subject].update(constants_of(test))
    return found


def probes(subject: Input, test: Test) -> list[Value | None]:
    """The values to try on one test, which is not a range."""
    found = [*gaps(subject), *subject.special]
    for position, constant in enumerate(constants_of(test)):
        found += around(subject.kind, constant) if position < _DISGUISED else [constant]
    return found


def extremes(subject: Input) -> list[Value | None]:
    """The values to try on an input whatever its tests are."""
    marks = beside(subject.kind, (*subject.missing, *subject.special))
    usual = () if subject.default is None else around(subject.kind, subject.default)
    return [*gaps(subject), *_EXTREMES[subject.kind], *usual, *marks]


def beside(kind: Kind, values: Iterable[Value]) -> list[Value]:
    """These values, each with its two nearest neighbours."""
    return list(dict.fromkeys(near for value in values for near in around(kind, value)[:3]))


def unseen(kind: Kind, known: Sequence[Value]) -> Value:
    """A value that is not among the known ones."""
    if kind is Kind.TEXT:
        return max(map(str, known), key=len, default="") + " (unseen)"
    return max(map(float, known)) + 1 if known else math.inf


def gaps(subject: Input) -> list[Value | None]:
    """Each way to give a missing value."""
    padded = (f"{TRIMMED}{mark}{TRIMMED}" for mark in subject.missing if isinstance(mark, str))
    nan = [math.nan] if subject.kind is Kind.NUMBER else []
    return [None, *nan, *subject.missing, *padded]


def around(kind: Kind, value: Value) -> list[Value]:
    """A value, and those most easily taken for it."""
    if isinstance(value, str):
        return list(dict.fromkeys([value, *_look_alikes(value)]))
    if kind is Kind.BOOLEAN:
        return [value, 1.0 - value]
    if kind is Kind.DATE:
        return [day for day in (value, value - 1, value + 1) if FIRST_DAY <= day <= LAST_DAY]
    return [value, math.nextafter(value, -math.inf), math.nextafter(value, math.inf)]


def sides_of(kind: Kind, cut: Test) -> tuple[Value, ...]:
    """The two neighbouring values that a cut parts, or the one if it is at the very end."""
    above = cut.op in (Op.LE, Op.GT)
    near = around(kind, cut.operand)
    return cut.operand, *(v for v in near if v != cut.operand and (v > cut.operand) == above)


def _look_alikes(text: str) -> Iterator[str]:
    """What a collation, a cast or a trim might not tell from this text."""
    yield from (text.swapcase(), f"{text} ", f" {text}", f"{text}\t")
    decomposed = unicodedata.normalize("NFD", text)
    yield decomposed
    yield "".join(c for c in decomposed if not unicodedata.combining(c))
    yield text.translate(str.maketrans("aeiou", "áéíóú"))
    # Some collations take all characters past the first 65,536 for one.
    yield "".join(chr(ord(c) ^ 1) if ord(c) > 0xFFFF else c for c in text)
    if text.isdecimal():
        yield f"0{text}"
