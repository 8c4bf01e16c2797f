"""Fit time of the `rules` learner beside C5.0, and its growth with the rows.

`risk` is the default list on the ten risk tables. `adult` and `letter` time both objectives, and
`--jrip` adds Weka's JRip to them, which needs about a minute. `--only growth` needs no peer.
"""

import argparse
import os
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np

import rulekit
from benchmarks import datasets, rule_peers
from benchmarks.harness import (
    best_time,
    duration,
    geometric_mean,
    print_header,
    print_row,
    race,
    run_command,
    start_race,
)
from rulekit.learners.recipe import Recipe

SIZES = 100_000, 1_000_000


def first_fold(whole, folds, repeats: int):
    """Its training rows, and C5.0's time on them. Each side has them in memory already."""
    (train, test), fold = next(folds), np.full(whole.table.n_rows, -1)
    fold[test] = 0
    return whole.take(train), rule_peers.c50(whole, fold, repeats)[2]


def race_on_risk() -> None:
    start_race()
    times = []
    for name in datasets.risk_names():
        training, theirs = first_fold(datasets.risk_training(name), datasets.risk_folds(name), 5)
        ours = best_time(partial(Recipe.of("rules").fit, training), 5)
        race(f"{name}, {training.table.n_rows:,} rows", ours, "C5.0 rules", theirs)
        times.append((ours, theirs))
    ours, theirs = map(geometric_mean, zip(*times))
    race("Geometric mean", ours, "C5.0 rules", theirs)


def race_peers(name: str, with_jrip: bool) -> None:
    training, seconds = first_fold(datasets.training(name), datasets.folds(name), 2)
    peers = {"C5.0 rules": seconds}
    if with_jrip:
        peers["JRip"] = rule_peers.jrip_seconds(training)
    for objective in "labels", "risk":
        ours = best_time(partial(Recipe.of("rules", {"objective": objective}).fit, training), 2)
        for peer, theirs in peers.items():
            race(f"{name}, {objective}", ours, peer, theirs)


def time_and_memory(x, y) -> tuple[float, int]:
    seconds = best_time(lambda: rulekit.learn(x, y), repeats=1)
    tracemalloc.start()  # kernels allocate nothing, so this sees every array
    rulekit.learn(x, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak + x.nbytes + y.nbytes


def show_growth() -> None:
    x, y = datasets.synthetic(max(SIZES))
    print_header("Rows of 20 numbers, 3 classes", "Time", "Peak memory, with the table")
    found = []
    for n_rows in SIZES:
        found.append(time_and_memory(x[:n_rows], y[:n_rows]))
        print_row([f"{n_rows:,}", duration(found[-1][0]), f"{found[-1][1] / 1e6:.0f} MB"])
    growths = [large / small for small, large in zip(*found)]
    print_row(["Growth", *(f"{growth:.1f}x" for growth in growths)])


def show_first_run() -> None:
    """The command on the loans, with nothing compiled yet."""
    loans = Path(__file__).parents[1] / "examples" / "loans.csv"
    with tempfile.TemporaryDirectory() as empty, patch.dict(os.environ, NUMBA_CACHE_DIR=empty):
        first, second = (run_command("learn", loans, "--target", "Status")[0] for _ in range(2))
    print(f"\nThe first `rulekit learn` takes {duration(first)}, and the next {duration(second)}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["risk", "adult", "letter", "growth", "first"])
    parser.add_argument("--jrip", action="store_true")
    asked = parser.parse_args()
    only = asked.only
    rulekit.learn(*datasets.synthetic(200, classes=2))
    if only in (None, "risk"):
        race_on_risk()
    if only in (None, "adult", "letter"):
        start_race()
        for name in [only] if only else ["adult", "letter"]:
            race_peers(name, asked.jrip)
    if only in (None, "growth"):
        show_growth()
    if only in (None, "first"):
        show_first_run()


if __name__ == "__main__":
    main()
