"""Fitting naive Bayes beside scikit-learn, through `rulekit.learn` and through the estimator.

python -m benchmarks.bayes

The peer is GaussianNB for numbers and, beside it, CategoricalNB for categories. It is given those
as codes, and the coding is not timed.
"""

import logging

import numpy as np
import pandas as pd
from sklearn.naive_bayes import CategoricalNB, GaussianNB

import rulekit
from benchmarks import datasets
from benchmarks.harness import best_time, duration, geometric_mean, print_header, print_row
from rulekit.estimators import BayesClassifier

SHAPES = [(2_000, 10), (2_000, 50), (10_000, 20), (50_000, 10), (50_000, 50), (200_000, 20)]
ROUNDS = 7


def tables(n_rows: int, n_columns: int):
    """For each kind of table: its name, our table, the labels, and the peer's fits."""
    X, y = datasets.synthetic(n_rows, n_columns)
    X = np.ascontiguousarray(X)
    yield "array, 3 classes", X, y, [(GaussianNB(), X)]
    X, y = datasets.synthetic(n_rows, n_columns, classes=2, seed=1)
    frame = pd.DataFrame(X).add_prefix("x")
    yield "frame, 2 classes", frame, y, [(GaussianNB(), frame)]
    codes = frame.iloc[:, ::3].apply(pd.qcut, q=6, labels=False)
    words = {name: pd.Categorical.from_codes(codes[name], list("abcdef")) for name in codes}
    peers = [(GaussianNB(), frame.drop(columns=list(codes))), (CategoricalNB(), codes)]
    yield "frame, a third categories", frame.assign(**words), y, peers


def times(table, y, peers) -> np.ndarray:
    """Those of `learn`, the estimator and the peer, which take turns."""
    fits = (
        lambda: rulekit.learn(table, y, learner="bayes"),
        lambda: BayesClassifier().fit(table, y),
        lambda: [peer.fit(part, y) for peer, part in peers],
    )
    return np.min([[best_time(fit, repeats=1) for fit in fits] for _ in range(ROUNDS)], axis=0)


def main() -> None:
    print_header("Table", "`learn`", "scikit-learn", "Ratio", "The estimator's ratio")
    for n_rows, n_columns in SHAPES:
        shape, ratios = f"{n_rows:,} x {n_columns}", []
        for name, *data in tables(n_rows, n_columns):
            *ours, theirs = times(*data)
            ratios.append([theirs / own for own in ours])
            shown = (f"{ratio:.2f}x" for ratio in ratios[-1])
            print_row([f"{shape}, {name}", duration(ours[0]), duration(theirs), *shown])
        means = (f"{geometric_mean(column):.2f}x" for column in zip(*ratios))
        print_row([f"{shape}, the mean", "", "", *means])


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    main()
