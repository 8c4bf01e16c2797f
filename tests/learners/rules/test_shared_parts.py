"""The binner, the bit sets and the teacher."""

import datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rulekit.language.values import day_number
from rulekit.learners.shared.binning import (
    BinnedRows,
    binned,
    features_of,
    quantile_cuts,
    round_cuts,
)
from rulekit.learners.shared.bitsets import members, packed, sets_by_code
from rulekit.learners.shared.cuts import LEEWAY, short_cuts
from rulekit.learners.teaching.boosting import boost
from rulekit.rounding import round_between, round_cut
from rulekit.table.reading import read_training
from tests.support.trees import mixed_table, rows_of


@pytest.mark.parametrize(
    ("low", "high", "cut"),
    [(5, 6, 5), (43.7, 44.5, 44), (5.1, 5.2, 5.1), (0, 594, 0), (1210, 1790, 1500), (-7, 0, -5)],
)
def test_a_cut_is_the_roundest_number_that_parts_two_values(low, high, cut):
    assert round_cuts(low, high)[0] == cut


@given(st.lists(st.floats(allow_nan=False), min_size=2, max_size=2, unique=True).map(sorted))
def test_any_two_values_are_parted_by_a_finite_cut(pair):
    low, high = pair
    cut = round_cuts(low, high)[0]
    assert np.isfinite(cut)
    assert low <= cut < high or high == -np.finfo(float).max


@given(st.lists(st.floats(allow_nan=False), min_size=2, max_size=2, unique=True).map(sorted))
def test_the_compiled_rounding_agrees_with_pythons(pair):
    assert short_cuts(*pair)[0] == round_cut(*pair, 0.5 - LEEWAY, 0.5 + LEEWAY)


@given(st.lists(st.floats(0, 1), min_size=2, max_size=2, unique=True).map(sorted))
def test_a_threshold_takes_the_higher_value_and_not_the_lower(pair):
    assert pair[0] < round_between(*pair) <= pair[1]


def test_a_features_test_holds_on_just_the_rows_of_its_bins():
    training, random = mixed_table(0, n_rows=100), np.random.default_rng(0)
    features, rows = features_of(training.table), rows_of(training)
    for feature, bins in zip(features, binned(features, training.table)):
        for _ in range(20):
            keys = np.arange(feature.n_bins)
            keys = random.permutation(keys) if feature.nominal else keys
            mask = (keys < random.integers(feature.n_bins)) ^ (random.random() < 0.5)
            mask[0] = random.random() < 0.5 if np.ptp(mask[1:] * 1) else not mask[1]
            test = feature.test(mask)
            assert [test.holds(row[test.subject]) for row in rows] == mask[bins].tolist()


def test_a_round_date_ends_a_month():
    low, end, high = (day_number(datetime.date(2024, *day)) for day in [(2, 3), (2, 29), (3, 2)])
    assert round_cuts(low, high, dates=True)[0] == end


def test_bins_are_about_even_and_special_codes_stand_alone():
    random = np.random.default_rng(0)
    values = np.r_[random.lognormal(8, 1, 9000), [-9, -8, -7] * 20, [99_999] * 300]
    cuts = quantile_cuts(values, 50)
    bins = cuts.searchsorted(values)
    assert len(cuts) < 50
    assert np.bincount(bins).max() < 2 * len(values) / 40
    for code in (-9, -8, -7, 99_999):
        assert set(values[bins == cuts.searchsorted(code)]) == {code}
    assert all(float(f"{cut:.3g}") == cut for cut in cuts[cuts < 50_000])


@pytest.mark.parametrize("size", [0, 1, 63, 64, 65, 1000])
def test_a_bit_set_gives_back_its_rows(size):
    flags = np.random.default_rng(size).random(size) < 0.6
    assert members(packed(flags)).tolist() == np.flatnonzero(flags).tolist()
    assert sets_by_code(flags, 2).tolist() == [packed(~flags).tolist(), packed(flags).tolist()]


@pytest.mark.parametrize("strength", [0, 2])
def test_the_teacher_finds_the_true_risk_and_does_not_learn_noise(strength):
    random = np.random.default_rng(0)
    x, shop = random.normal(size=(4000, 3)), random.choice(list("abcd"), 4000)
    risk = 1 / (1 + np.exp(2 - strength * (x[:, 0] * (x[:, 1] > 0) + (shop == "b"))))
    training = read_training({**dict(zip("uvw", x.T)), "shop": shop}, random.random(4000) < risk)
    features = features_of(training.table)
    bins = binned(features, training.table)
    fit = boost(BinnedRows(features, bins, training.target[:3000], np.ones(3000)), random)
    assert abs(fit.probabilities - risk)[3000:].mean() < (0.05 if strength else 0.02)
