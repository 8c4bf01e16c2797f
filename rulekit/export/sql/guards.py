"""Arithmetic for engines that raise an error on overflow, or on underflow too.

Each guard finds out beforehand whether the operation would leave the doubles, by scaling with
powers of two, which is exact. Overflow gives NULL, and underflow 0. Operands are finite or NULL,
and may be written several times.
"""

import bisect
import math
import struct
from collections.abc import Callable, Sequence

from rulekit.databases.dialects import Dialect
from rulekit.export.sql.fragments import Binding, Sql, filled, made_of
from rulekit.passes.circuit import LARGEST

_FINITE = range(0x7FF << 52)  # the bits of the doubles from 0 to the largest, in their order
_HARMLESS = 2.0**969  # adding less than this to a double cannot overflow
_SHRINK = 2.0**-11  # small enough that no sum within a dialect's depth can overflow
_NUDGE = 1e-290  # lifts a number clear of those that would underflow when shrunk
_FEW = 3


def least_magnitude(holds: Callable[[float], bool]) -> float:
    """The least double from 0 up for which this holds, or infinity. It must hold from there on."""

    def double(bits: int) -> float:
        return float(struct.unpack("<d", struct.pack("<q", bits))[0])

    return double(bisect.bisect_left(_FINITE, True, key=lambda bits: holds(double(bits))))


class Guards:
    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.zero = dialect.number(0.0)

    def by_size(self, plain: Sql, x: Sql, result: Callable[[float], float]) -> Sql:
        """Guard an operation whose `result` grows with the magnitude of its one unknown."""
        number, whens, otherwise = self.dialect.number, "", " ELSE {0}"
        if self.dialect.underflow_raises and result(math.ulp(0)) == 0:
            least = least_magnitude(lambda size: result(size) != 0)
            whens += f" WHEN ABS({{1}}) <= {number(math.nextafter(least, 0))} THEN {self.zero}"
        if math.isinf(result(x.magnitude)):
            too_large = least_magnitude(lambda size: math.isinf(result(size)))
            whens, otherwise = f"{whens} WHEN ABS({{1}}) < {number(too_large)} THEN {{0}}", ""
        return filled(f"CASE{whens}{otherwise} END", plain, x, nesting=2) if whens else plain

    def product(self, plain: Sql, a: Sql, b: Sql) -> Sql:
        number, whens = self.dialect.number, ""
        a, b = a.bound(Binding.ATOM), b.bound(Binding.ATOM)
        if math.isinf(a.magnitude * b.magnitude):
            down = number(2.0**-512)
            whens += (
                " WHEN ABS({1}) > 1 AND ABS({2}) > 1 THEN "
                f"CASE WHEN ABS({{1}} * {down} * ({{2}} * {down})) < 1 THEN {{0}} END"
            )
        if self.dialect.underflow_raises:
            small = number(2.0**-537)
            whens += (
                " WHEN ABS({1}) >= 1 OR ABS({2}) >= 1 "
                f"OR ABS({{1}}) >= {small} AND ABS({{2}}) >= {small} THEN {{0}} "
                f"WHEN ABS({{1}} * {number(2.0**537)} * ({{2}} * {number(2.0**538)})) <= 1 "
                f"THEN {self.zero}"
            )
        return filled(f"CASE{whens} ELSE {{0}} END", plain, a, b, nesting=4) if whens else plain

    def quotient(self, plain: Sql, a: Sql, b: Sql) -> Sql:
        """Division by zero counts as overflow."""
        number, shrinking = self.dialect.number, "{0}"
        if self.dialect.underflow_raises and max(a.low, -a.high) < 2.0**-51:
            shrinking = (
                f"CASE WHEN ABS({{1}}) >= {number(2.0**-51)} THEN {{0}} "
                f"WHEN ABS({{1}}) * {number(2.0**537)} * {number(2.0**538)} <= ABS({{2}}) "
                f"THEN {self.zero} ELSE {{0}} END"
            )
        if max(b.low, -b.high) >= 1:
            return plain if shrinking == "{0}" else filled(shrinking, plain, a, b, nesting=2)
        up = number(2.0**512)
        growing = f"WHEN ABS({{1}}) < ABS({{2}}) * {up} * {up} THEN {{0}}"
        template = f"CASE WHEN ABS({{2}}) >= 1 THEN {shrinking} {growing} END"
        return filled(template, plain, a, b, nesting=3)

    def sum(self, plain: Sql, terms: Sequence[Sql]) -> Sql:
        """The sum is missing if any partial sum overflows, even one that later terms would mend."""
        risky = _risky_lengths(terms)
        if not risky:
            return plain
        number = self.dialect.number
        nudged = f"({{}} + {number(_NUDGE)})" if self.dialect.underflow_raises else "{}"
        shrunk = [
            f"{nudged.format(term.bound(Binding.PRODUCT).text)} * {number(_SHRINK)}"
            for term in terms[: risky[-1]]
        ]
        limit = number(LARGEST * _SHRINK)
        if len(risky) <= _FEW:
            safe = " AND ".join(f"ABS({' + '.join(shrunk[:n])}) <= {limit}" for n in risky)
        else:
            # Writing out each partial sum would take text in the square of the terms.
            partial = (f"CASE WHEN i < {n} THEN 0 ELSE {t} END" for n, t in enumerate(shrunk, 1))
            safe = (
                f"{' + '.join(f'ABS({term})' for term in shrunk)} <= {limit} OR NOT EXISTS ("
                f"SELECT 1 FROM {self.dialect.integers(len(shrunk))} "
                f"WHERE ABS({' + '.join(partial)}) > {limit})"
            )
        return made_of(f"CASE WHEN {safe} THEN {plain.text} END", plain, nesting=4, depth=10)


def _risky_lengths(terms: Sequence[Sql]) -> list[int]:
    """The lengths of the partial sums to check."""
    low, high, risky = terms[0].low, terms[0].high, []
    for length, term in enumerate(terms[1:], 2):
        reach = max(-low, high)
        low, high = low + term.low, high + term.high
        if math.isinf(max(-low, high)) and min(reach, term.magnitude) >= _HARMLESS:
            risky.append(length)
    # If the large terms all have one sign, nothing can mend an overflow.
    one_sign = all(t.low > -_HARMLESS for t in terms) or all(t.high < _HARMLESS for t in terms)
    return risky[-1:] if one_sign else risky
