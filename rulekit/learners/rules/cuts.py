"""Move a searched list's cuts from the edges of bins to exact, round places."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from rulekit.language.rules import Op, Rule, Test
from rulekit.language.values import Kind
from rulekit.learners.rules.coverage import Coverage
from rulekit.learners.shared.binning import round_cuts
from rulekit.learners.shared.bitsets import members

_CLEAR_GAIN = 5.0  # of log loss, for which a cut leaves its round number
_NO_GAIN = 1.5  # of log loss: cuts this close to the best cannot be told from it
_MANY_CUTS = 40  # a cut may move by one bin, and one more for so many in its column

Marks = Mapping[str, np.ndarray]  # for each ordered column, the cuts between its bins


def with_exact_cuts(
    coverage: Coverage,
    rules: Sequence[Rule],
    marks: Marks,
    fixed: Collection[Test] = (),
    log_losses: np.ndarray | None = None,
) -> list[Rule]:
    """Move each cut to a clearly better place nearby or, for risk, to a rounder one as good.

    Outcomes are labels, or else index the columns of `log_losses`, which is (classes, outcomes).
    """
    costs = coverage.costs if log_losses is None else log_losses
    taken: dict[str, list[float]] = {name: [] for name in marks}  # the cuts of the rules below

    def may_move(test: Test) -> bool:
        if test.op not in (Op.LE, Op.GT) or test.subject not in marks or test in fixed:
            return False
        is_coarse = len(coverage.distinct(test.subject)) > len(marks[test.subject]) + 1
        return is_coarse or (log_losses is not None and len(marks[test.subject]) >= _MANY_CUTS)

    def refit(rule: Rule, reaching: np.ndarray, answers: np.ndarray) -> Rule:
        tests = list(rule.tests)
        for t, test in enumerate(tests):
            if may_move(test):
                own, name = marks[test.subject], test.subject
                window = _window(own, test, 1 if log_losses is None else 1 + len(own) // _MANY_CUTS)
                near = coverage.passing(window[1]) & ~coverage.passing(window[0]) & reaching
                chosen = members(coverage.cover(tests[:t] + tests[t + 1 :], near))
                chosen = chosen[answers[chosen] != rule.outcome]
                gains = coverage.gains(chosen, rule.outcome, answers, costs)
                cuts = _CutOptions(coverage, test, window, chosen, gains)
                cut = cuts.best() if log_losses is None else cuts.roundest(taken[name])
                tests[t] = test._replace(operand=cut)
                taken[name].append(cut)
        return rule._replace(tests=tuple(tests))

    return coverage.revised(rules, refit)


def _window(marks: np.ndarray, test: Test, reach: int) -> list[Test]:
    """`<=` at the cuts that are `reach` bins before and after the test's own."""
    at = np.searchsorted(marks, test.operand)
    ends = np.pad(marks, reach, constant_values=(-np.inf, np.inf))[[at, at + 2 * reach]]
    return [Test(test.subject, Op.LE, end) for end in ends.tolist()]


class _CutOptions:
    """The places within a window to which a test's cut could move, and what each would save."""

    def __init__(
        self,
        coverage: Coverage,
        test: Test,
        window: list[Test],
        rows: np.ndarray,
        gains: np.ndarray,
    ) -> None:
        self.coverage, self.cut, self.column = coverage, test.operand, coverage.column(test.subject)
        distinct, index = np.unique(self.column.values[rows].astype(float), return_inverse=True)
        self.saved, self.variance = (
            np.append(0, np.cumsum(np.bincount(index, amounts, len(distinct))))
            for amounts in (gains if test.op == Op.LE else -gains, gains**2 / coverage.copies[rows])
        )
        self.edges = np.hstack([window[0].operand, distinct, window[1].operand])
        self.now, self.top = int(distinct.searchsorted(self.cut, "right")), int(self.saved.argmax())

    def best(self) -> float:
        """The cut as it is, unless another saves more than a standard error."""
        saved, variance = (line[self.top] - line[self.now] for line in (self.saved, self.variance))
        return self.cut if saved**2 <= 0.999 * abs(variance) else self._between(self.top, self.top)

    def roundest(self, taken: Sequence[float]) -> float:
        """Of the cuts whose log loss is about as good, one already in use, or the roundest."""
        saved = self.saved * self.coverage.rows_per_weight
        start = self.top if saved[self.top] - saved[self.now] > _CLEAR_GAIN else self.now
        worse = np.flatnonzero(saved < saved[start] - _NO_GAIN)
        first = worse[worse < start].max(initial=-1) + 1
        last = worse[worse > start].min(initial=len(saved)) - 1
        if used := [cut for cut in taken if self.edges[first] <= cut < self.edges[last + 1]]:
            return min(used, key=lambda cut: abs(cut - self.cut))
        return self._between(first, last, start == self.now)

    def _between(self, first: int, last: int, is_good: bool = False) -> float:
        """A round cut at one of these places. The present one stays if it is as round and good."""
        low, high = self.edges[[first, last + 1]]
        if np.isinf(low) or np.isinf(high):
            return self.cut
        is_date = self.column.kind is Kind.DATE
        cut = float(round_cuts(low, high, is_date)[0] if low < high else high)
        stays = is_good and not is_date and _n_digits(self.cut) <= _n_digits(cut)
        return self.cut if stays else cut


def _n_digits(number: float) -> float:
    """Its significant digits, of which a last 5 counts half."""
    digits = f"{abs(number):.14e}".split("e")[0].replace(".", "").rstrip("0")
    return len(digits) - 0.5 * digits.endswith("5")
