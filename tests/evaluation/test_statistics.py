import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from rulekit import statistics
from rulekit.statistics import Ranking


def sample(seed, n_rows=300):
    random = np.random.default_rng(seed)
    is_event = random.random(n_rows) < 0.2
    return np.round(random.normal(is_event, 1), 1), is_event, random.exponential(size=n_rows)


def pairwise_placements(scores, is_event):
    wins = np.sign(scores[is_event][:, None] - scores[~is_event]) / 2 + 0.5
    return wins.mean(axis=1), wins.mean(axis=0)


@pytest.mark.parametrize("seed", range(5))
def test_auc_and_ks_equal_the_libraries(seed):
    scores, is_event, weights = sample(seed)
    assert statistics.auc(scores, is_event) == pytest.approx(roc_auc_score(is_event, scores))
    weighted = roc_auc_score(is_event, scores, sample_weight=weights)
    assert statistics.auc(scores, is_event, weights) == pytest.approx(weighted)
    ks = stats.ks_2samp(scores[is_event], scores[~is_event]).statistic
    assert Ranking.of_rows(scores, is_event).ks() == pytest.approx(ks)


def test_one_class_has_no_auc_and_unscored_rows_are_left_out():
    scores = np.array([0.9, np.nan, 0.1])
    assert statistics.auc(scores, np.array([True, False, True])) is None
    assert statistics.auc(scores, np.array([True, False, False])) == 1


def test_the_interval_has_delongs_width():
    scores, is_event, _ = sample(0, 2000)
    variance = sum(side.var(ddof=1) / len(side) for side in pairwise_placements(scores, is_event))
    low, high = Ranking.of_rows(scores, is_event).auc_interval()
    assert (high - low) / 2 == pytest.approx(1.96 * variance**0.5, rel=0.01)


def test_the_interval_covers_the_true_auc():
    true = stats.norm.cdf(0.5**0.5)
    intervals = (Ranking.of_rows(*sample(seed, 150)[:2]).auc_interval() for seed in range(400))
    assert 0.92 <= np.mean([low <= true <= high for low, high in intervals]) <= 0.98


def test_a_perfect_ranking_of_a_few_rows_is_not_certain():
    low, high = Ranking.of_rows(np.arange(6.0), np.arange(6) > 2).auc_interval()
    assert low < 0.5 and high == 1


def test_the_change_in_auc_is_paired():
    old, is_event, _ = sample(1)
    new = old + is_event * 0.2
    pairs = zip(pairwise_placements(old, is_event), pairwise_placements(new, is_event))
    variance = sum((b - a).var(ddof=1) / len(a) for a, b in pairs)
    change = statistics.auc_change(old, new, is_event)
    assert change.new == pytest.approx(roc_auc_score(is_event, new))
    reach = statistics.Z_95 * variance**0.5
    assert change.interval == pytest.approx([change.new - change.old + s * reach for s in (-1, 1)])
