"""A condition as alternatives, each of which is the tests of one rule."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import reduce
from itertools import product
from operator import or_

from rulekit.errors import UnsupportedError
from rulekit.importers.rules.formulas import (
    And,
    Arithmetic,
    Comparison,
    Condition,
    Constant,
    Formula,
    IsMissing,
    IsTrue,
    Member,
    Not,
    Or,
    kind_of,
    stored,
)
from rulekit.language.program import Input
from rulekit.language.rules import RANGE_BY_SIDES, Op, Test, constants_of
from rulekit.language.values import Kind
from rulekit.passes.blocks import OPPOSITE
from rulekit.passes.regions.axes import Axis, NominalAxis, OrderedAxis

MAX_ALTERNATIVES = 1_000
_MIRRORED = {Op.LT: Op.GT, Op.GT: Op.LT, Op.LE: Op.GE, Op.GE: Op.LE}

Alternatives = list[tuple[Test, ...]]
ALWAYS: Alternatives = [()]
NEVER: Alternatives = []


class Lowering(ABC):
    """Takes conditions apart, down to tests of single values."""

    @abstractmethod
    def passing(self, subject: Formula, test: Test, kind: Kind | None) -> Alternatives:
        """The rows on which a value passes a test, whose constants are of this kind."""

    def holding(
        self, condition: Condition, truth: bool = True, or_unknown: bool = False
    ) -> Alternatives:
        """The rows on which a condition has this truth, or else is unknown if that is allowed."""
        match condition:
            case None | Comparison(left=None) | Comparison(right=None):
                return ALWAYS if or_unknown else NEVER
            case bool():
                return ALWAYS if condition is truth else NEVER
            case Not(inner):
                return self.holding(inner, not truth, or_unknown)
            case IsTrue(inner):
                return self.holding(inner, truth, not truth)
            case And(parts) | Or(parts):
                combine = all_of if isinstance(condition, And) is truth else any_of
                return combine([self.holding(part, truth, or_unknown) for part in parts])
            case IsMissing(subject):
                return self.passing(subject, Test("", Op.MISSING if truth else Op.PRESENT), None)
            case Member(subject, values):
                if len({kind_of(value) is Kind.TEXT for value in values}) > 1:
                    raise UnsupportedError("this list mixes text with other values; use one type")
                operands = tuple(dict.fromkeys(map(stored, values)))
                test, kind = Test("", Op.IN, operands), kind_of(values[0])
            case Comparison(subject, op, right):
                if isinstance(subject, Constant):
                    subject, op, right = right, _MIRRORED.get(op, op), subject
                if not isinstance(right, Constant):
                    subject, right = Arithmetic("-", (subject, right)), 0
                test, kind = Test("", op, stored(right)), kind_of(right)
                if kind is Kind.TEXT and op.is_cut:
                    raise UnsupportedError(
                        "text is compared by its order; list the values instead or, if it is a "
                        "date, write it as in '2024-01-31', with no time of day"
                    )
        test = test._replace(op=test.op if truth else OPPOSITE[test.op], or_missing=or_unknown)
        return self.passing(subject, test, kind)


class OneSubject(Lowering):
    """Reads conditions that only compare one subject with constants, all of one kind."""

    _OTHER = Test("another subject", Op.PRESENT)

    def __init__(self, subject: Formula, kind: Kind | None = None) -> None:
        self.subject, self.kind, self.tests = subject, kind, list[Test]()

    def passing(self, subject: Formula, test: Test, kind: Kind | None) -> Alternatives:
        is_unlike = kind not in (None, self.kind or kind)
        if subject != self.subject or is_unlike or (kind is Kind.BOOLEAN and test.op.is_cut):
            return [(self._OTHER,)]
        self.kind = self.kind or kind
        self.tests.append(test)
        return [(test,)]

    def read(self, condition: Condition) -> Alternatives | None:
        """None if it is not such a condition."""
        found = self.holding(condition)
        return None if any(test.subject for tests in found for test in tests) else found

    def axis(self, special: tuple[float, ...] = ()) -> Axis:
        """The cells that the conditions read so far tell apart."""
        item = Input("", self.kind or Kind.NUMBER, special=special)
        is_ordered = item.kind in (Kind.NUMBER, Kind.DATE)
        return (OrderedAxis if is_ordered else NominalAxis)(item, self.tests, False)


def cells_on(axis: Axis, alternatives: Alternatives) -> int:
    return reduce(or_, map(axis.cells_of_all, alternatives), 0)


def any_of(parts: Iterable[Alternatives]) -> Alternatives:
    """Lone tests of one subject are joined, where one test can say the same."""
    found: dict[object, tuple[Test, ...]] = {}
    members: dict[str, list[Test]] = {}
    for tests in (tests for part in parts for tests in part):
        if len(tests) == 1 and tests[0].op in (Op.EQ, Op.IN):
            members.setdefault(tests[0].subject, []).append(tests[0])
            found.setdefault(tests[0].subject, tests)
        else:
            found[tests] = tests
    if () in found:
        return ALWAYS
    for subject, own in members.items():
        found[subject] = (_set_test(own, Op.IN, any(test.or_missing for test in own)),)
    for key, (test, *others) in list(found.items()):
        gap = (Test(test.subject, Op.MISSING),)
        if not others and not test.op.is_gap and gap in found:
            del found[gap]
            found[key] = (test._replace(or_missing=True),)
    _check_size(len(found))
    return list(found.values())


def all_of(parts: Iterable[Alternatives]) -> Alternatives:
    parts = list(parts)
    _check_size(math.prod(map(len, parts)))
    joined = (_joined([test for tests in choice for test in tests]) for choice in product(*parts))
    return list(dict.fromkeys(joined))


def _joined(tests: list[Test]) -> tuple[Test, ...]:
    """Neighbouring tests of one subject become a range or a set. Contradictions stay for check."""
    joined: list[Test] = []
    for test in dict.fromkeys(tests):
        last = joined[-1] if joined and joined[-1].subject == test.subject else None
        if last and last.op.is_negated and test.op.is_negated:
            joined[-1] = _set_test([last, test], Op.NOT_IN, last.or_missing and test.or_missing)
        elif last and last.op is Op.IN and (common := tuple(filter(test.holds, last.operand))):
            kept = last._replace(operand=common)
            joined[-1] = _set_test([kept], Op.IN, last.or_missing and test.holds(None))
        elif last and (last.op, test.op) in RANGE_BY_SIDES and last.operand < test.operand:
            op, ends = RANGE_BY_SIDES[last.op, test.op], (last.operand, test.operand)
            joined[-1] = Test(test.subject, op, ends, last.or_missing and test.or_missing)
        else:
            joined.append(test)
    return tuple(joined)


def _set_test(tests: list[Test], op: Op, or_missing: bool) -> Test:
    values = tuple(dict.fromkeys(value for test in tests for value in constants_of(test)))
    if len(values) == 1:
        return Test(tests[0].subject, Op.EQ if op is Op.IN else Op.NE, values[0], or_missing)
    return Test(tests[0].subject, op, values, or_missing)


def _check_size(size: int) -> None:
    if size > MAX_ALTERNATIVES:
        raise UnsupportedError(
            f"this condition would become more than {MAX_ALTERNATIVES:,} rules, the limit; "
            "give a name of its own to each group that is joined by OR"
        )
