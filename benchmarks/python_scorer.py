"""The exported Python scorer beside m2cgen's, on the same scikit-learn models.

python -m benchmarks.python_scorer

The job is from a row to its label. m2cgen's `score` takes a list and returns probabilities,
so it is given the same mappings through `itemgetter`. It checks no value. The rows come from JSON,
so their keys are neither side's own strings.
"""

import json
import math
from operator import itemgetter

import m2cgen
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

import rulekit
from benchmarks import datasets
from benchmarks.harness import best_time, geometric_mean, print_header, print_row, race, start_race

ROWS, TURNS = 2000, 15
# Leaves, columns and classes.
TREES = [
    (8, 5, 2),
    (30, 12, 3),
    (60, 30, 2),
    (200, 10, 3),
    (200, 20, 2),
    (200, 50, 5),
    (800, 20, 2),
]


def executed(source: str) -> dict:
    names = {"__name__": "scorer"}
    exec(source, names)
    return names


def compare(work: str, peer, columns: int, n_classes: int) -> dict[str, float]:
    """Print each race, and return its ratio."""
    X, y = datasets.synthetic(10_000 + ROWS, columns, n_classes)
    model = rulekit.from_model(peer.fit(X[ROWS:], y[ROWS:]))
    score = executed(m2cgen.export_to_python(peer))["score"]
    names, classes = [item.name for item in model.program.inputs], model.classes
    as_list = itemgetter(*names)
    mappings = json.loads(json.dumps([dict(zip(names, row)) for row in X[:ROWS].tolist()]))

    def from_mapping(row):
        shares = score(as_list(row))
        return classes[shares.index(max(shares))]

    ours = {"default": executed(model.to_python())["predict"]}
    if not model.program.steps:
        ours["lazy"] = executed(model.to_python(lazy=True))["predict"]
    best = dict.fromkeys([from_mapping, *ours.values()], math.inf)
    for predict in [*best] * TURNS:
        seconds = best_time(lambda predict=predict: list(map(predict, mappings)), repeats=1)
        best[predict] = min(best[predict], seconds / ROWS)
    for form, predict in ours.items():
        assert list(map(predict, mappings)) == peer.predict(X[:ROWS]).tolist()
        race(f"{work}, {form}", best[predict], "m2cgen", best[from_mapping])
    return {form: best[from_mapping] / best[predict] for form, predict in ours.items()}


def trees():
    """A title, an unfitted tree, and its numbers of columns and of classes."""
    for leaves, columns, n_classes in TREES:
        title = f"{leaves} leaves, {columns} columns, {n_classes} classes"
        yield (
            title,
            DecisionTreeClassifier(max_leaf_nodes=leaves, random_state=0),
            columns,
            n_classes,
        )


def print_means(ratios: list[dict[str, float]]) -> None:
    print_header("Over the trees", "Geometric mean", "Worst")
    for name in ratios[0]:
        own = [found[name] for found in ratios]
        print_row([name, f"{geometric_mean(own):.2f}x", f"{min(own):.2f}x"])


def main() -> None:
    start_race()
    ratios = [compare(*case) for case in trees()]
    forest = RandomForestClassifier(50, max_depth=6, max_samples=0.3, random_state=0)
    compare("50 trees of depth 6", forest, 20, 3)
    print_means(ratios)


if __name__ == "__main__":
    main()
