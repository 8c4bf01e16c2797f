"""Fit time of the `rules` learner beside JRip and C5.0, and its growth with the rows.

JRip needs about a minute. `--only growth` needs no peer.
"""

import argparse
import tracemalloc

import numpy as np

import rulekit
from benchmarks import datasets, rule_peers
from benchmarks.harness import best_time, duration, print_header, print_row, race, start_race
from rulekit.learners.recipe import Recipe

SIZES = 100_000, 1_000_000
MOST_GROWTH = 12


def race_peers(name: str) -> None:
    """Each is fitted to the training rows of the first fold, already in memory."""
    whole, (train, test) = datasets.training(name), next(datasets.folds(name))
    training, fold = whole.take(train), np.full(whole.table.n_rows, -1)
    fold[test] = 0
    ours = best_time(lambda: Recipe.of("rules").fit(training))
    race(name, ours, "JRip", rule_peers.jrip_seconds(training), 2)
    race(name, ours, "C5.0 rules", rule_peers.c50(whole, fold)[2])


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
    verdicts = (f"{g:.1f}x" + (", missed" if g > MOST_GROWTH else "") for g in growths)
    print_row([f"Growth (target: at most {MOST_GROWTH}x)", *verdicts])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["adult", "letter", "growth"])
    only = parser.parse_args().only
    rulekit.learn(*datasets.synthetic(200))
    if only != "growth":
        start_race()
        for name in [only] if only else ["adult", "letter"]:
            race_peers(name)
    if only in (None, "growth"):
        show_growth()


if __name__ == "__main__":
    main()
