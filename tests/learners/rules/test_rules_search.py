"""The kernels against slow twins."""

import itertools
import os
import subprocess
import sys

import numpy as np
import pytest

from rulekit.learners.rules import fitting
from rulekit.learners.rules.annealing import VALUE_LENGTH, best_cut, best_set, or_gaps_alone
from rulekit.learners.rules.chain import FEATURE, TEST
from rulekit.learners.rules.losses import RowLosses
from rulekit.learners.rules.search import BinnedList, Objective, Search, arrange
from rulekit.learners.shared.binning import binned, features_of
from rulekit.learners.teaching.forest import Forest
from tests.support.trees import mixed_table, rows_of


def holds(test, nominal, bins):
    bits = bins if nominal else np.select([bins == 0, bins <= test["cut"] + 1], [0, 1], 2)
    return (test["mask"] >> bits.astype(np.int64) & 1) != test["negated"]


def every_test(nominal, n_bins):
    """Each test's bins, and how many values and gaps it names beyond the first."""
    bins = np.arange(n_bins)
    yield from ((bins == 0, 0), (bins > 0, 0))
    if nominal:
        sets = (c for n in range(1, n_bins) for c in itertools.combinations(range(2, n_bins), n))
        sides = [(np.isin(bins, listed), len(listed) - 1) for listed in sets]
    else:
        sides = [(bins <= top, 0) for top in range(1, n_bins - 1)]
    for (side, extras), negated, gaps in itertools.product(sides, (False, True), (0, 1)):
        yield np.where(bins == 0, gaps, side != negated).astype(bool), extras + gaps


@pytest.mark.parametrize("nominal", [False, True])
def test_a_scan_finds_the_best_of_all_tests(nominal):
    random = np.random.default_rng(0)
    for n_bins in [3, 4, 7] * 30:
        sums, price = random.integers(-4, 5, n_bins).astype(float), random.choice([0.1, 2, 9])
        sums[0] += 0.5
        feature = np.array([(0, n_bins, nominal, 1.0, 0, 0, True, False)], FEATURE)[0]
        test = np.zeros(1, TEST)[0]
        if nominal:
            gain = best_set.py_func(sums, feature, price, test)
        else:
            gain = best_cut.py_func(sums, np.zeros(n_bins), feature, price, 0, test)
        gain = or_gaps_alone.py_func(sums, feature, price, test, gain)
        assert gain == sums[holds(test, nominal, np.arange(n_bins))].sum()
        options = every_test(nominal, n_bins)
        best = max(sums[bins].sum() - price * VALUE_LENGTH * extras for bins, extras in options)
        assert gain - price * (test.length - 1) == pytest.approx(best)


@pytest.mark.parametrize("is_risk", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_the_loss_kept_through_every_move_is_that_of_the_written_list(seed, is_risk):
    training, random = mixed_table(seed, n_rows=200), np.random.default_rng(seed)
    features, target = features_of(training.table), training.target
    weight = random.integers(1, 4, 200).astype(np.float32)
    costs = weight if is_risk else random.integers(1, 4, (3, 200))
    loss = (costs * (np.arange(3)[:, None] != target)).astype(np.float32)
    bins, rates = binned(features, training.table), np.array([0.2, 0.3, 0.5])
    losses = RowLosses(bins, loss, weight, np.ones((200, 2), np.float32), target, rates, 1.0)
    rows, found = arrange(features, losses, random), BinnedList.blank(0)
    parameters = {"is_risk": is_risk, "keeps_sums": is_risk, "min_rows": 5 * is_risk}
    for _ in range(3):
        cooling = {"price": 1, "temperature": 1, "sweeps": 40, "work": 10**9}
        search = Search(rows, Objective(1, 12, 30, parameters=parameters))
        found = search.improved(found, cooling, random)
        assert 0 < len(found.rules) <= 12
        assert found.n_conditions <= 30
        conditions = [
            [fitting._test(features[f], *test) for f, *test, _ in line[:size].tolist()]
            for size, line in zip(found.rules["n_tests"], found.tests)
        ]
        places = np.array([
            [all(t.holds(row[t.subject]) for t in tests) for tests in [*conditions, []]].index(True)
            for row in rows_of(training)
        ])  # fmt: skip
        labels = np.append(found.rules["label"], found.fallback)
        missed = loss[labels[places], np.arange(200)]
        if not is_risk:
            assert found.loss == missed.sum()
            continue
        assert np.bincount(places, minlength=len(labels)).min() >= 5
        base, wrong, total = rates[labels], np.bincount(places, missed), np.bincount(places, weight)
        share = (total - wrong + base) / (total + 1)
        expected = (total - wrong) @ np.log(base / share) + wrong @ np.log((1 - base) / (1 - share))
        assert found.loss == pytest.approx(expected)


def test_the_forest_votes_on_a_row_only_with_trees_that_did_not_see_it():
    random = np.random.default_rng(0)
    bins = random.integers(1, 50, (4, 600), np.uint8)
    for labels, low, high in ((bins[0] > 20, 0.95, 1), (random.random(600) < 0.5, 0.4, 0.6)):
        forest = Forest(bins, np.zeros(4, bool), labels[:400].astype(np.int32), np.ones(400), 2)
        shares = forest.shares(random)
        np.testing.assert_allclose(shares.sum(axis=1), 1, rtol=1e-5)
        for part in np.split(shares.argmax(axis=1) == labels, [400]):
            assert low <= part.mean() <= high


@pytest.mark.parametrize(("order", "tested"), [("free", b"outlook"), ("falling", b"humidity")])
def test_the_kernels_stay_within_their_arrays_as_plain_python(examples, order, tested):
    asked = f"{str(examples / 'golf.csv')!r}, 'play', effort=0.3, order={order!r}"
    script = f"import rulekit; print(rulekit.learn({asked}))"
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    assert tested in done.stdout.split(b"\nrules ")[-1].split(b"about")[0], done.stderr.decode()
