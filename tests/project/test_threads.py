"""Sharing work among threads."""

import time

import numpy as np
import pytest

from rulekit.threads import in_parallel, in_slices


@pytest.mark.parametrize("threads", ["1", "2", "5"])
def test_slices_cover_each_item_once(threads, monkeypatch):
    monkeypatch.setenv("RULEKIT_THREADS", threads)
    for n_items in (0, 1, 19, 20, 21, 57, 1001):
        parts = []
        in_slices(parts.append, n_items, 10)
        covered = np.concatenate([np.arange(part.start, part.stop) for part in parts])
        assert sorted(covered) == list(range(n_items))


@pytest.mark.parametrize("helping", [False, True])
def test_results_and_errors_come_in_the_order_of_the_items(helping, monkeypatch):
    monkeypatch.setenv("RULEKIT_THREADS", "3")

    def slow_at_first(item):
        time.sleep(0.02 * (item == 0))
        return item

    def failing(item):
        raise ValueError(f"item {slow_at_first(item)}")

    assert in_parallel(slow_at_first, range(9), helping) == list(range(9))
    with pytest.raises(ValueError, match="item 0"):
        in_parallel(failing, range(9), helping)
