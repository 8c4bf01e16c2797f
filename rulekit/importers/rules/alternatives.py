"""A condition as alternatives, each of which is the tests of one rule."""

import math
from collections.abc import Iterable
from itertools import product

from rulekit.errors import UnsupportedError
from rulekit.language.rules import RANGE_BY_SIDES, Op, Test, constants_of

MAX_ALTERNATIVES = 1_000

Alternatives = list[tuple[Test, ...]]
ALWAYS: Alternatives = [()]
NEVER: Alternatives = []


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
        elif last and last.op is Op.IN and (common := _passed_by_both(last, test)):
            joined[-1] = common
        elif last and (last.op, test.op) in RANGE_BY_SIDES and last.operand < test.operand:
            op, ends = RANGE_BY_SIDES[last.op, test.op], (last.operand, test.operand)
            joined[-1] = Test(test.subject, op, ends, last.or_missing and test.or_missing)
        else:
            joined.append(test)
    return tuple(joined)


def _passed_by_both(listing: Test, other: Test) -> Test | None:
    kept = [listing._replace(operand=(value,)) for value in listing.operand if other.holds(value)]
    return _set_test(kept, Op.IN, listing.or_missing and other.holds(None)) if kept else None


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
