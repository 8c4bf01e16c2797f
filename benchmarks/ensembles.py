"""Fitting, saving and loading ensembles beside scikit-learn, each side on all cores.

python -m benchmarks.ensembles [forest] [adaboost] [files] [others]

scikit-learn is given categories one-hot encoded, and the encoding is not timed.
"""

import logging
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier, RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

import rulekit
from benchmarks import datasets
from benchmarks.harness import best_time, race, start_race
from rulekit.threads import thread_count

PEER = "scikit-learn"


def timed(work) -> float:
    return best_time(work, repeats=3, budget=2)


def synthetic(n_rows: int, classes: int = 3):
    """A name, the table for us, the array for the peer, and the labels."""
    X, y = datasets.synthetic(n_rows, classes=classes)
    return f"{n_rows:,} x 20", X, X, y


def public(name: str):
    frame = datasets.frame(name)
    table, nominal = frame.drop("class"), datasets.manifest()[name]["nominal"]
    encoded = (table.to_dummies(nominal) if nominal else table).to_numpy().astype(np.float32)
    return name, table, encoded, np.unique(frame["class"].to_numpy(), return_inverse=True)[1]


def fit_race(work: str, data, peer, **settings):
    """Time both fits, and return our model and the peer's time."""
    name, table, encoded, y = data
    rulekit.learn(table[:500], y[:500], **settings)  # loads the kernels
    models = []
    ours = timed(lambda: models.append(rulekit.learn(table, y, **settings)))
    theirs = timed(lambda: peer.fit(encoded, y))
    race(f"fit {work}, {name}", ours, PEER, theirs)
    return models[-1], theirs


def default_forest(data, **settings):
    peer = RandomForestClassifier(n_jobs=thread_count(), random_state=0)
    work = "".join(["a forest of 100", *(f", {key}={value}" for key, value in settings.items())])
    model, peer_fit = fit_race(work, data, peer, learner="forest", **settings)
    name, table, encoded, _ = data
    model.predict(table)
    ours, theirs = timed(lambda: model.predict(table)), timed(lambda: peer.predict(encoded))
    race(f"score it, {name}", ours, PEER, theirs)
    return model, peer_fit


def forest() -> None:
    for data in (synthetic(1000), synthetic(20_000), public("letter")):
        default_forest(data)
    # On this noisy table our default has larger leaves than the peer's; here they are equal.
    default_forest(public("adult"), min_samples_leaf=1)


def files() -> None:
    model, peer_fit = default_forest(public("adult"))
    with tempfile.TemporaryDirectory() as folder:
        path, table = Path(folder, "forest.rules"), datasets.DATA / "adult.csv"
        command = [sys.executable, "-m", "rulekit", "predict", path, table]
        steps = {
            f"save it, {model.n_rules:,} leaves": partial(model.save, path),
            "load it": partial(rulekit.load, path),
            "`rulekit predict`": partial(subprocess.run, command, check=True, capture_output=True),
        }
        for work, step in steps.items():
            race(work, timed(step), f"{PEER}'s fit", peer_fit)


def adaboost() -> None:
    for data in (synthetic(1000, 2), public("adult")):
        for depth in (1, 4):
            peer = AdaBoostClassifier(DecisionTreeClassifier(max_depth=depth), n_estimators=20)
            trees = {"member": "cart", "member.max_depth": depth, "member.ccp_alpha": 0}
            work = f"adaboost, 20 trees of depth {depth}"
            model, _ = fit_race(work, data, peer, learner="adaboost", n_estimators=20, **trees)
            assert len(model.program.blocks) == len(peer.estimators_) == 20


def others() -> None:
    tree = DecisionTreeClassifier(criterion="entropy", min_samples_leaf=2)
    peer = BaggingClassifier(tree, oob_score=True, n_jobs=thread_count())
    fit_race("bagging, 10 trees", synthetic(20_000), peer, learner="bagging")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    start_race()
    parts = {part.__name__: part for part in (forest, files, adaboost, others)}
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()
