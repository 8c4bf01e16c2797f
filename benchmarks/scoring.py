"""Batch and single-row scoring beside scikit-learn, onnxruntime, LightGBM, XGBoost and YDF.

python -m benchmarks.scoring [trees] [tree] [starting] [boosting] [shapes] [learners]

Without a name, the first four run.
"""

import sys
import warnings
from collections import defaultdict
from functools import partial

import numpy as np
import pandas as pd

import rulekit
from benchmarks import datasets
from benchmarks.harness import (
    best_time,
    duration,
    geometric_mean,
    print_header,
    print_row,
    race,
    start_race,
)
from rulekit.passes.paths import to_paths
from rulekit.threads import thread_count

WIDTHS = (np.float32, np.float64)


def timed(score, rows) -> float:
    """The time of one call, after the calls that let either side prepare itself."""
    first = best_time(lambda: score(rows), repeats=2, budget=1)
    calls = int(np.clip(0.003 / first, 1, 2000))
    return best_time(lambda: [score(rows) for _ in range(calls)], 7, budget=0.3) / calls


def onnx_time(graph, table, output: int = 0) -> float:
    """onnxruntime at its defaults. Its threads spin, so the session must not outlive its turn."""
    import onnxruntime

    onnxruntime.set_default_logger_severity(3)
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    name, wanted = session.get_inputs()[0].name, [session.get_outputs()[output].name]

    def score(rows):
        cells = rows if isinstance(rows, np.ndarray) else rows.to_numpy()
        return session.run(wanted, {name: np.ascontiguousarray(cells, np.float32)})

    return timed(score, table)


def trees() -> None:
    """Trees of 255 leaves. onnxruntime takes float32 rows, and its time includes making those."""
    import polars as pl
    from skl2onnx import to_onnx
    from sklearn.tree import DecisionTreeClassifier

    ratios, sizes = defaultdict(list), (2_000, 10_000, 50_000, 1_000_000)
    # Columns, labels, and the share of the rows outside the first class if that is to be small.
    shapes = [(10, [0, 1], None), (20, [1, 2, 3], None), (30, ["good", "bad"], None)]
    for n_columns, labels, rare in [*shapes, (15, [0, 1], 0.07), (50, [0, 1], 0.07)]:
        random = np.random.default_rng(n_columns)
        X = random.standard_normal((sizes[-1], n_columns), np.float32)
        train, slopes = (
            X[-20_000:],
            random.normal(size=n_columns) / np.arange(1, n_columns + 1) ** 0.5,
        )
        score = train @ slopes + train[:, 0] * train[:, 1] + random.normal(size=len(train))
        cuts = np.quantile(score, [1 - rare] if rare else np.arange(1, len(labels)) / len(labels))
        y = np.array(labels)[np.searchsorted(cuts, score)]
        peer = DecisionTreeClassifier(max_leaf_nodes=255, random_state=0).fit(train, y)
        model, graph = rulekit.from_model(peer), to_onnx(peer, X[:1], options={"zipmap": False})
        for _ in range(2):
            assert (model.predict(X)[:50_000] == peer.predict(X[:50_000])).all()
        for n_rows in sizes:
            rows = X[:n_rows]
            frame = pd.DataFrame(rows, dtype=float).add_prefix("x")
            tables = {"float32": rows, "float64": rows.astype(float), "pandas": frame}
            for kind, table in (tables | {"polars": pl.from_pandas(frame)}).items():
                ratios[kind, n_rows].append(onnx_time(graph, table) / timed(model.predict, table))
            ours = timed(model.predict_proba, rows)
            ratios["float32, probabilities", n_rows].append(onnx_time(graph, rows, 1) / ours)
    print_header("Against onnxruntime: mean (worst)", *(f"{n_rows:,} rows" for n_rows in sizes))
    for kind in dict.fromkeys(kind for kind, _ in ratios):
        found = (ratios[kind, n_rows] for n_rows in sizes)
        print_row([kind, *(f"{geometric_mean(own):.1f}x ({min(own):.1f}x)" for own in found)])


def tree() -> None:
    from skl2onnx import to_onnx
    from sklearn.tree import DecisionTreeClassifier

    X, y = datasets.synthetic(1_000_000)
    peer = DecisionTreeClassifier(max_leaf_nodes=250, random_state=0).fit(X[:30_000], y[:30_000])
    model = rulekit.from_model(peer)
    start_race()
    for width in WIDTHS:
        rows = X.astype(width)
        work = f"250 leaves, 1,000,000 x 20 {width.__name__}"
        ours = timed(model.predict, rows)
        race(work, ours, "scikit-learn", timed(peer.predict, rows))
        graph = to_onnx(peer, rows[:1].astype(np.float32), options={"zipmap": False})
        race(work, ours, "onnxruntime", onnx_time(graph, rows))
    paths = to_paths(model.program)
    listed, rows = rulekit.parse(rulekit.Model(paths).to_text()), X.astype(np.float32)
    work = f"its {listed.n_rules} paths, saved and loaded, float32"
    race(work, timed(listed.predict, rows), "onnxruntime", onnx_time(graph, rows))
    row = {item.name: value for item, value in zip(model.program.inputs, X[0].tolist())}
    race("predict_one", timed(model.predict_one, row), "scikit-learn", timed(peer.predict, X[:1]))
    mixed_frames(X, y)
    forms(X, y)


def mixed_frames(X, y) -> None:
    import polars as pl
    from sklearn.compose import make_column_transformer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OrdinalEncoder
    from sklearn.tree import DecisionTreeClassifier

    frame = pd.DataFrame(X).add_prefix("x")
    text = list(frame.columns[:5])
    for name in text:
        frame[name] = pd.qcut(frame[name], 8, labels=[f"level {n}" for n in range(8)]).astype(str)
    encoder = make_column_transformer((OrdinalEncoder(), text), remainder="passthrough")
    peer = make_pipeline(encoder, DecisionTreeClassifier(max_leaf_nodes=250, random_state=0))
    model = rulekit.from_model(peer.fit(frame[:30_000], y[:30_000]))
    theirs = timed(peer.predict, frame)
    for library, rows in (("pandas", frame), ("polars", pl.from_pandas(frame))):
        race(f"5 of 20 columns text, {library}", timed(model.predict, rows), "scikit-learn", theirs)


def forms(X, y) -> None:
    print_header("Form, saved and loaded", "Rules", "Conditions", "Time", "Relative to tree")
    times = {}
    for form in ("tree", "paths", "simple"):
        learned = rulekit.learn(X[:4000], y[:4000], learner="c45", form=form)
        model = rulekit.parse(learned.to_text())
        times[form] = timed(model.predict, X)
        size = model.n_rules, model.n_conditions
        print_row([form, *size, duration(times[form]), f"{times[form] / times['tree']:.2f}"])


def starting() -> None:
    """A model's first call, and one row against a large set."""
    from sklearn.tree import DecisionTreeClassifier

    X, y = datasets.synthetic(6_000, classes=2)
    tables = {"an array": X, "pandas": pd.DataFrame(X).add_prefix("x")}
    start_race()
    for learner, settings in (("rules", {"effort": 0.2}), ("c45", {})):
        text = rulekit.learn(X[2000:], y[2000:], learner=learner, **settings).to_text()
        for kind, table in tables.items():
            peer = DecisionTreeClassifier(max_leaf_nodes=200).fit(table[2000:], y[2000:])
            rows, fresh = table[:2000], [rulekit.parse(text) for _ in range(9)]
            ours = min(best_time(partial(model.predict, rows), 1) for model in fresh)
            work = f"first predict, 2,000 rows of {kind}, {learner} with {fresh[0].n_rules} rules"
            race(work, ours, "scikit-learn", best_time(partial(peer.predict, rows), 9))
    print_header("Values in a set", "predict_one")
    for size in (80, 8_000, 83_000):
        members = ", ".join(f'"{n}"' for n in range(size))
        rules = f"rules {{ if zip in {{{members}}} then 1 else 0 }}"
        model = rulekit.parse(f"rulekit 1 input zip: text output y: {{0, 1}} {rules}")
        print_row([f"{size:,}", duration(timed(model.predict_one, {"zip": "none"}))])


def boosters(X, y, **categories):
    from lightgbm import LGBMClassifier
    from xgboost import XGBClassifier

    threads = thread_count()
    leafwise = {"max_leaves": 31, "max_depth": 0, "grow_policy": "lossguide", "learning_rate": 0.1}
    return {
        "LightGBM": LGBMClassifier(n_jobs=threads, verbose=-1).fit(X, y),
        "XGBoost": XGBClassifier(n_jobs=threads, **leafwise, **categories).fit(X, y),
    }


def native(peer):
    """A booster's quickest way to score, without its estimator's checks."""
    if hasattr(peer, "booster_"):
        return partial(peer.booster_.predict, num_threads=thread_count())
    return peer.get_booster().inplace_predict


def boosting() -> None:
    import onnxmltools
    import ydf
    from onnxmltools.convert.common.data_types import FloatTensorType

    X, y = datasets.synthetic(200_000, classes=2)
    peers = boosters(X[:20_000], y[:20_000])
    models = {name: rulekit.from_model(peer) for name, peer in peers.items()}
    shape = [("X", FloatTensorType([None, X.shape[1]]))]
    graph = onnxmltools.convert_lightgbm(peers["LightGBM"], initial_types=shape, zipmap=False)
    ydf.verbose(0)
    best_first = {"growing_strategy": "BEST_FIRST_GLOBAL", "max_num_nodes": 31, "max_depth": -1}
    forest = ydf.GradientBoostedTreesLearner(
        label="y", num_trees=100, early_stopping="NONE", validation_ratio=0.0, **best_first
    ).train({"X": X[:5000], "y": y[:5000]})
    start_race()
    rows, work = X.astype(np.float32), "100 trees of 31 leaves, 200,000 x 20 float32"
    ours = {name: timed(model.predict_proba, rows) for name, model in models.items()}
    for model, name, score in (
        ("LightGBM", "LightGBM", native(peers["LightGBM"])),
        ("XGBoost", "XGBoost", native(peers["XGBoost"])),
        ("LightGBM", "YDF", lambda r: forest.predict({"X": r}, num_threads=thread_count())),
    ):
        race(work, ours[model], name, timed(score, rows))
    race(work, ours["LightGBM"], "onnxruntime", onnx_time(graph, rows))
    for n_rows in (1, 1000):
        rows = X[:n_rows].astype(np.float32)
        for name, peer in peers.items():
            ours = timed(models[name].predict_proba, rows)
            race(f"the same, {n_rows:,} rows", ours, name, timed(native(peer), rows))


def shapes() -> None:
    from sklearn.ensemble import RandomForestClassifier

    X, y = datasets.synthetic(50_000, classes=2)
    frame = pd.DataFrame(X).add_prefix("x")
    for name in frame.columns[:10]:
        shuffled = np.random.default_rng(0).permutation(40)
        frame[name] = pd.Categorical(shuffled[pd.qcut(frame[name], 40, labels=False)].astype(str))
    many, labels = datasets.synthetic(20_000, classes=20)
    start_race()
    cases = {
        "10 of 20 columns with 40 categories": (frame, y, {"enable_categorical": True}),
        "20 classes": (many, labels, {}),
    }
    for work, (rows, answers, options) in cases.items():
        for name, peer in boosters(rows[:5000], answers[:5000], **options).items():
            ours = timed(rulekit.from_model(peer).predict_proba, rows)
            race(f"{work}, {len(rows):,} rows", ours, name, timed(native(peer), rows))
    deep = RandomForestClassifier(n_jobs=thread_count()).fit(X[:15_000], y[:15_000])
    ours = timed(rulekit.from_model(deep).predict_proba, X)
    race("100 full trees, 50,000 rows", ours, "scikit-learn", timed(deep.predict_proba, X))


def learners() -> None:
    from sklearn import discriminant_analysis, ensemble, linear_model, naive_bayes, neighbors, svm
    from sklearn.neural_network import MLPClassifier
    from sklearn.tree import DecisionTreeClassifier

    jobs, member = {"n_jobs": thread_count()}, DecisionTreeClassifier(min_samples_leaf=2)
    peers = {
        "bagging": ensemble.BaggingClassifier(member, **jobs),
        "adaboost": ensemble.AdaBoostClassifier(member, n_estimators=10),
        "bayes": naive_bayes.GaussianNB(),
        "knn": neighbors.KNeighborsClassifier(5, **jobs),
        "perceptron": linear_model.Perceptron(),
        "logistic": linear_model.LogisticRegression(),
        "lda": discriminant_analysis.LinearDiscriminantAnalysis(),
        "mlp": MLPClassifier(max_iter=20),
        "svm": svm.SVC(),
    }
    settings = {"knn": {"n_neighbors": 5}, "mlp": {"max_iter": 20}, "svm": {"kernel": "rbf"}}
    settings |= {name: {"n_estimators": 10} for name in ("bagging", "adaboost")}
    X, y = datasets.synthetic(105_000)
    start_race()
    for name, peer in peers.items():
        rows = X[5000 : 15_000 if name in ("knn", "svm") else None]
        model = rulekit.learn(X[:5000], y[:5000], learner=name, **settings.get(name, {}))
        ours = timed(model.predict, rows)
        theirs = timed(peer.fit(X[:5000], y[:5000]).predict, rows)
        race(f"{name}, {len(rows):,} x 20", ours, "scikit-learn", theirs)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in (trees, tree, starting, boosting, shapes, learners):
        if part.__name__ in sys.argv or (len(sys.argv) == 1 and part not in (shapes, learners)):
            part()
