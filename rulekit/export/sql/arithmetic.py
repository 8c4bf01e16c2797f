"""The operations of a Circuit in SQL, with the same bits, and NULL for missing.

Where an engine overflows quietly, infinity and NaN flow on through sums and products, which
cannot make them finite again, and are checked once, where the value is needed.
"""

import bisect
import math
import struct
from collections.abc import Callable, Sequence

from rulekit.databases.dialects import Dialect
from rulekit.export.sql.stages import Sql, Stages, filled, joined, made_of
from rulekit.export.statements import Precedence
from rulekit.language.expressions import EXP_HIGHEST, EXP_LOWEST
from rulekit.passes.circuit import LARGEST, Do, Node, value_range

CHOICE = "CASE WHEN {0} = 1 THEN {1} ELSE {2} END"
_LONGEST_TERM = 200  # characters, in a sum whose guard repeats it
_LONG_SUM = 30


class Arithmetic:
    def __init__(self, stages: Stages) -> None:
        self.stages, self.dialect = stages, stages.dialect
        self.guards = Guards(self.dialect) if self.dialect.overflow_raises else None
        self.zero, self.one = self.dialect.number(0.0), self.dialect.number(1.0)

    def constant(self, value: float) -> Sql:
        binding = Precedence.ATOM if value >= 0 else Precedence.PRODUCT
        text = self.dialect.number(value)
        return Sql(text, binding=binding, low=value, high=value, may_be_null=False)

    def checked(self, x: Sql) -> Sql:
        if not x.unchecked:
            return x
        raw = self.stages.shared(x)
        finite = self.dialect.is_finite.format("{0}", infinity=self.dialect.infinity)
        text = filled(f"CASE WHEN {finite} THEN {{0}} END", raw, nesting=2)
        return text._replace(low=x.low, high=x.high)

    def ready(self, x: Sql) -> Sql:
        """Checked, and fit to be written several times."""
        return self.stages.shared(self.checked(x))

    def apply(self, node: Node, operands: Sequence[Sql]) -> Sql:
        """The result of a node that does arithmetic."""
        dialect, checked, x = self.dialect, self.checked, operands[0]
        match node.do:
            case Do.SUM:
                return self.sum(operands)
            case Do.MULTIPLY:
                return self._multiply(*operands)
            case Do.DIVIDE:
                return self.divide(*operands)
            case Do.NEGATE:
                negated = filled("-{0}", x.bound(Precedence.ATOM))
                return negated._replace(binding=Precedence.PRODUCT, unchecked=x.unchecked)
            case Do.ABS:
                return filled("ABS({0})", x)._replace(unchecked=x.unchecked)
            case Do.SQRT:
                return self._partial("SQRT", x, x.low >= 0, "{0} >= 0")
            case Do.LOG:
                return self._partial(dialect.log, x, x.low > 0, "{0} > 0")
            case Do.EXP:
                domain = f"{{0}} < {EXP_LOWEST:g} THEN {self.zero} WHEN {{0}} <= {EXP_HIGHEST:g}"
                return self._partial("EXP", x, EXP_LOWEST <= x.low <= x.high <= EXP_HIGHEST, domain)
            case Do.MIN | Do.MAX:
                function = dialect.least if node.do is Do.MIN else dialect.greatest
                return self._extreme(function, operands)
            case Do.COALESCE:
                either = filled("COALESCE({0}, {1})", checked(x), operands[1])
                return either._replace(unchecked=operands[1].unchecked)
            case Do.HIGHEST:
                return self._highest(operands)
            case Do.EQUALS:
                otherwise = "WHEN {0} IS NOT NULL THEN" if x.may_be_null else "ELSE"
                is_index = node.detail.is_integer() and abs(node.detail) < 1e6
                number = f"{node.detail:.0f}" if is_index else dialect.number(node.detail)
                template = f"CASE WHEN {{0}} = {number} THEN {self.one} {otherwise} {self.zero} END"
                return filled(template, self.stages.shared(x))
            case Do.GAP:
                parts = list(map(checked, operands))
                missing = joined([f"{part.text} IS NULL" for part in parts], " OR ")
                return made_of(f"CASE WHEN {missing} THEN {self.one} ELSE {self.zero} END", *parts)
        return filled(CHOICE, x, *map(checked, operands[1:]))

    def _partial(self, function: str, x: Sql, is_safe: bool, domain: str) -> Sql:
        """A function that an engine may refuse outside its domain."""
        if is_safe:
            return filled(f"{function}({{0}})", self.checked(x))
        return filled(f"CASE WHEN {domain} THEN {function}({{0}}) END", self._unknown(x), nesting=2)

    def _multiply(self, a: Sql, b: Sql) -> Sql:
        if self.guards is None:
            return _operation(a, "*", b, math.isinf(a.magnitude * b.magnitude))
        factor, x = (b, a) if a.constant is None else (a, b)
        if factor.constant is None:
            a, b = self.stages.shared(a), self.stages.shared(b)
            return self.guards.product(_operation(a, "*", b), a, b)
        x = self._unknown(x)
        plain = _operation(factor, "*", x)
        return self.guards.by_size(plain, x, lambda size: factor.magnitude * size)

    def divide(self, a: Sql, b: Sql) -> Sql:
        nearest_zero = max(b.low, -b.high)
        if self.guards is None:
            b = self.checked(b)
            if nearest_zero <= 0:
                b = filled("NULLIF({0}, 0)", self.stages.shared(b))
            return _operation(a, "/", b, nearest_zero <= 0 or a.magnitude / nearest_zero > LARGEST)
        if b.constant:
            a = self._unknown(a)
            return self.guards.by_size(_operation(a, "/", b), a, lambda size: size / nearest_zero)
        # The guard repeats both operands many times, so give each a column.
        a, b = self.stages.pin(a) if a.constant is None else a, self.stages.pin(self.checked(b))
        return self.guards.quotient(_operation(a, "/", b), a, b)

    def sum(self, terms: Sequence[Sql]) -> Sql:
        """From left to right. A long sum is carried through stages, since brackets change bits."""
        if len(terms) == 1:
            return terms[0]
        if self.dialect.sums_only_columns and len(terms) > _LONG_SUM:
            terms = [self.stages.shared(term) for term in terms]
        if self.guards and sum(term.magnitude for term in terms) > LARGEST:
            first = self._unknown(terms[0]) if not terms[1].uses else terms[0]
            terms = [
                term if len(term.text) <= _LONGEST_TERM else self.stages.pin(term, at_once=True)
                for term in (first, *terms[1:])
            ]
        longest = self.dialect.max_depth // 2 - 20
        # Adding terms as soon as they exist keeps the stages narrow.
        is_eager = len(terms) > _LONG_SUM and self.stages.capacity < math.inf
        run, stage = [terms[0]], terms[0].stage
        for term in terms[1:]:
            if len(run) >= longest or (is_eager and term.stage > stage and len(run) > 1):
                run = [self.stages.pin(self._add(run), "v_sum", at_once=True)]
                stage = run[0].stage
            run.append(term)
            stage = max(stage, term.stage)
        return self._add(run)

    def _add(self, terms: Sequence[Sql]) -> Sql:
        terms = [terms[0], *(term.bound(Precedence.PRODUCT) for term in terms[1:])]
        low, high, _ = value_range(Do.SUM, terms, None)
        # Only a negation or a negative number starts with a minus, and a + -b * c is a - b * c.
        signed = (f" - {t.text[1:]}" if t.text[0] == "-" else f" + {t.text}" for t in terms[1:])
        text = terms[0].text + "".join(signed)
        total = made_of(text, *terms, nesting=0, depth=len(terms), binding=Precedence.SUM)
        if self.guards:
            total = self.guards.sum(total, terms)
        elif math.isinf(max(-low, high)) or any(term.unchecked for term in terms):
            total = total._replace(unchecked=True)
        return total._replace(low=max(low, -LARGEST), high=min(high, LARGEST))

    def _extreme(self, function: str, operands: Sequence[Sql]) -> Sql:
        skips = self.dialect.extremes_skip_null
        operands = [self.ready(x) if skips and x.may_be_null else self.checked(x) for x in operands]
        text = joined([x.text for x in operands], ", ", function)
        present = [f"{x.text} IS NOT NULL" for x in operands if skips and x.may_be_null]
        if present:
            text = f"CASE WHEN {joined(present, ' AND ')} THEN {text} END"
        return made_of(text, *operands, nesting=2)

    def _highest(self, scores: Sequence[Sql]) -> Sql:
        """The position of the largest, from 0, and the first on a tie."""
        scores = [self.ready(score) for score in scores]
        if len(scores) == 1:
            return filled("CASE WHEN {0} IS NOT NULL THEN 0 END", *scores)
        if len(scores) == 2:
            return filled("CASE WHEN {0} >= {1} THEN 0 WHEN {0} < {1} THEN 1 END", *scores)
        top = self.stages.pin(self._extreme(self.dialect.greatest, scores), "v_top")
        whens = (f"WHEN {score.text} = {top.text} THEN {n}" for n, score in enumerate(scores))
        return made_of(f"CASE {' '.join(whens)} END", top, *scores)

    def _unknown(self, x: Sql) -> Sql:
        """As `ready`, but a constant is hidden from the planner too."""
        return self.ready(x) if x.uses else self.stages.pin(self.checked(x))


def _operation(a: Sql, operator: str, b: Sql, may_overflow: bool = False) -> Sql:
    a, b = a.bound(Precedence.PRODUCT), b.bound(Precedence.ATOM)
    result = made_of(f"{a.text} {operator} {b.text}", a, b, nesting=0, depth=1)
    unchecked = may_overflow or a.unchecked or b.unchecked
    return result._replace(binding=Precedence.PRODUCT, unchecked=unchecked)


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
    """Arithmetic for engines that raise an error on overflow, or on underflow too.

    Each guard finds out beforehand whether the operation would leave the doubles, by scaling with
    powers of two, which is exact. Overflow gives NULL, and underflow 0. Operands are finite or
    NULL, and may be written several times.
    """

    def __init__(self, dialect: Dialect) -> None:
        self.dialect, self.zero = dialect, dialect.number(0.0)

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
        a, b = a.bound(Precedence.ATOM), b.bound(Precedence.ATOM)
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
            f"{nudged.format(term.bound(Precedence.PRODUCT).text)} * {number(_SHRINK)}"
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
