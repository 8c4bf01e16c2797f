"""Keep the tests of a falling list to those that read as warning signs, in their plainest form."""

from collections.abc import Iterator, Sequence

import numpy as np

from rulekit.language.rules import Op, Rule, Test, constants_of
from rulekit.learners.rules.chain import RISKIER
from rulekit.learners.rules.constraints import Constraints
from rulekit.learners.shared.binning import GAP_BIN, OTHER_BIN, Feature
from rulekit.runtime.vectorised import holds
from rulekit.table.training import Training

_CLEAR_SIGN = 0.3  # by how much the share with a value is higher among the events than the rest


def steering_columns(sample: Training) -> set[str]:
    """The columns in which it is no warning sign to have a value: most rows of both classes do."""
    found, is_event = set(), sample.target == sample.event
    weights = np.ones(len(is_event)) if sample.weights is None else sample.weights
    totals = np.bincount(is_event, weights, 2).clip(1e-300)
    for column in sample.table.columns:
        if (gaps := column.gaps()).any():
            others, events = 1 - np.bincount(is_event[gaps], weights[gaps], 2) / totals
            if others > 0.5 and events - others < _CLEAR_SIGN:
                found.add(column.name)
    return found


def plainest(
    rules: Sequence[Rule],
    constraints: Constraints,
    sample: Training,
    features: Sequence[Feature],
    bins: np.ndarray,
) -> list[Rule]:
    """Replace each new test by the plainest one that holds on the same training rows."""
    coverage, sizes = constraints.coverage, list(map(_sizes, features, bins))
    all_sizes, ends = np.concatenate(sizes), np.cumsum([len(own) for own in sizes])

    def twins(test: Test) -> Iterator[Test]:
        """Only the few tests that hold on as many rows of the sample are run."""
        name = test.subject
        size = np.count_nonzero(holds(test, coverage.inputs[name], sample.table.by_name[name]))
        for found in np.flatnonzero(all_sizes == size).tolist():
            f = int(ends.searchsorted(found, "right"))
            twin = _numbered_test(features[f], found - ends[f] + len(sizes[f]))
            is_plainer = _wordiness(twin) < _wordiness(test)
            is_allowed = is_plainer and constraints.direction(twin) in (0, RISKIER)
            if is_allowed and np.array_equal(coverage.passing(twin), coverage.passing(test)):
                yield twin

    tests = {test for rule in rules for test in rule.tests if test not in constraints.fixed}
    plain = {test: min(twins(test), key=_wordiness, default=test) for test in tests}
    return [
        rule._replace(tests=tuple(dict.fromkeys(plain.get(test, test) for test in rule.tests)))
        for rule in rules
    ]


def _sizes(feature: Feature, bins: np.ndarray) -> np.ndarray:
    """The rows that pass each test of one value: `==` or `<=` at each mark, then the opposites."""
    counts = np.bincount(bins, minlength=feature.n_bins)
    inside = counts[OTHER_BIN + 1 :] if feature.nominal else counts[GAP_BIN + 1 : -1].cumsum()
    return np.append(inside, len(bins) - counts[GAP_BIN] - inside)


def _numbered_test(feature: Feature, number: int) -> Test:
    """The test at this place in `_sizes`."""
    is_opposite, mark = divmod(number, len(feature.marks))
    bins = np.arange(feature.n_bins)
    inside = bins == mark + OTHER_BIN + 1 if feature.nominal else bins <= mark + 1
    return feature.test((inside != is_opposite) & (bins != GAP_BIN))


def _wordiness(test: Test) -> tuple[int, ...]:
    """Fewer values are plainer, then a named value than a cut, and then shorter words."""
    n_values = len(constants_of(test)) + test.or_missing
    return test.op is Op.PRESENT, n_values, test.op.is_cut, len(f"{test.operand}{test.subject}")
