"""Learn and score Parquet files larger than memory, on DuckDB and on Spark, beside Spark MLlib.

    python -m benchmarks.scale           # 5,000,000 and 50,000,000 rows; needs 6 GB of disk
    python -m benchmarks.scale --rows 500000 2000000

Each command runs in a process of its own, whose peak memory the operating system reports.
"""

import argparse
import logging
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import rulekit
from benchmarks.harness import duration, print_header, print_row, race, run_command, start_race
from rulekit.table.options import ReadOptions

COLUMNS, CLASSES, DEPTH = 20, 3, 8
PART_ROWS = 500_000
MLLIB_BINS = 32  # its default
TREE: dict[str, Any] = {"learner": "cart", "form": "tree", "max_depth": DEPTH, "ccp_alpha": 0}


def part(seed: int) -> pl.DataFrame:
    """Four overlapping clusters a class in ten columns, and ten of noise. Five are skewed."""
    centres = np.random.default_rng(0).normal(size=(4 * CLASSES, COLUMNS // 2))
    random = np.random.default_rng([1, seed])
    cluster = random.integers(0, len(centres), PART_ROWS)
    values = random.standard_normal((COLUMNS, PART_ROWS), np.float32)
    values[: COLUMNS // 2] += centres[cluster].T
    values[::4] = np.exp(values[::4])
    return pl.DataFrame({f"x{i}": x for i, x in enumerate(values)} | {"y": cluster % CLASSES})


def write_table(folder: Path, n_rows: int) -> Path:
    path = folder / f"{n_rows}.parquet"
    parts = [folder / f"part{seed}" for seed in range(1, 1 + n_rows // PART_ROWS)]
    for seed, name in enumerate(parts, 1):
        part(seed).write_parquet(name, compression="uncompressed")
    pl.scan_parquet(parts).sink_parquet(path, compression="snappy")
    for name in parts:
        name.unlink()
    return path


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def accuracy(model: rulekit.Model) -> str:
    unseen = part(0)
    return f"{(model.predict(unseen) == unseen['y'].to_numpy()).mean():.2%}"


def growth(tables: dict[int, Path], folder: Path) -> None:
    rules, scored = folder / "tree.rules", folder / "scored.parquet"
    learn = ["--target", "y", "--learner", "cart", "--form", "tree", "--no-validate"]
    learn += ["--set", f"max_depth={DEPTH}", "--set", "ccp_alpha=0", "--engine", "duckdb"]
    print_header("Rows", "Learn", "A row", "Peak", "Predict", "A row", "Peak", "Accuracy")
    for n_rows, path in tables.items():
        cells: list[object] = [f"{n_rows:,}"]
        for command in (
            ["learn", path, *learn, "-o", rules],
            ["predict", rules, path, "-o", scored],
        ):
            seconds, peak = run_command(*command)
            cells += [duration(seconds), duration(seconds / n_rows), f"{peak:.2f} GB"]
        print_row([*cells, accuracy(rulekit.load(rules))])
    sample = pl.concat([part(1), part(2)])
    exact = accuracy(rulekit.learn(sample, "y", **TREE))
    print(f"\nThe exact tree, in memory, on {sample.height:,} of the rows: {exact}")


def traffic(path: Path) -> None:
    """The queries that return counts, which the `rulekit` logger reports at its lowest level."""

    class Report(logging.Handler):
        def emit(self, record: Any) -> None:
            if " AS k, " in record.getMessage() and "GROUP BY" in record.getMessage():
                sizes.append((record.rows, record.bytes))

    sizes: list[tuple[int, int]] = []
    log, handler = logging.getLogger("rulekit"), Report()
    log.addHandler(handler)
    log.setLevel(logging.DEBUG)
    rulekit.learn(path, "y", options=ReadOptions(engine="duckdb"), **TREE)
    log.setLevel(logging.NOTSET)
    log.removeHandler(handler)
    print_header("Level", "Groups returned", "Bytes")
    for level, (n_groups, n_bytes) in enumerate(sizes):
        print_row([level, f"{n_groups:,}", f"{n_bytes:,}"])


def beside_mllib(path: Path, n_rows: int, folder: Path) -> None:
    from pyspark.ml.classification import DecisionTreeClassifier
    from pyspark.ml.feature import VectorAssembler
    from pyspark.sql import SparkSession

    from rulekit.databases.connecting import QUIET_AND_LOCAL

    settings = {**QUIET_AND_LOCAL, "spark.driver.memory": "4g", "spark.local.dir": str(folder)}
    spark = SparkSession.builder.master("local[*]").config(map=settings).getOrCreate()
    assembler = VectorAssembler(inputCols=[f"x{i}" for i in range(COLUMNS)], outputCol="features")
    peer = DecisionTreeClassifier(labelCol="y", maxDepth=DEPTH, maxBins=MLLIB_BINS)
    options, in_duckdb = (ReadOptions(engine=e, bins=MLLIB_BINS) for e in (None, "duckdb"))
    part(0).write_parquet(folder / "unseen.parquet")
    unseen, frame = (spark.read.parquet(str(p)) for p in (folder / "unseen.parquet", path))
    for rows in (unseen, frame):  # the first round warms the JVM for both
        theirs, fitted = timed(lambda rows=rows: peer.fit(assembler.transform(rows)))
        on_spark, model = timed(lambda rows=rows: rulekit.learn(rows, "y", options=options, **TREE))
    on_duckdb, _ = timed(lambda: rulekit.learn(path, "y", options=in_duckdb, **TREE))
    start_race()
    work = f"Learn {n_rows:,} rows, {MLLIB_BINS} bins"
    race(f"{work}, on DuckDB", on_duckdb, "Spark MLlib", theirs)
    race(f"{work}, on Spark", on_spark, "Spark MLlib", theirs)
    n_right = fitted.transform(assembler.transform(unseen)).where("prediction = y").count()
    print(f"\nAccuracy with {MLLIB_BINS} bins: {accuracy(model)}; MLlib {n_right / PART_ROWS:.2%}")
    spark.stop()


def main() -> None:
    parts = ["growth", "traffic", "mllib"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[5_000_000, 50_000_000])
    parser.add_argument("--only", choices=parts, nargs="+", default=parts)
    asked = parser.parse_args()
    if any(n_rows <= 0 or n_rows % PART_ROWS for n_rows in asked.rows):
        parser.error(f"--rows takes multiples of {PART_ROWS}")
    print(f"{COLUMNS} columns, {CLASSES} classes, depth {DEPTH}, {os.cpu_count()} cores")
    with tempfile.TemporaryDirectory() as name:
        folder, first = Path(name), asked.rows[0]
        tables = {n_rows: write_table(folder, n_rows) for n_rows in asked.rows}
        warm = rulekit.learn(part(0), "y", **TREE)  # compile the kernels before any timing
        accuracy(warm)
        if "growth" in asked.only:
            growth(tables, folder)
        if "traffic" in asked.only:
            traffic(tables[first])
        if "mllib" in asked.only:
            beside_mllib(tables[first], first, folder)


if __name__ == "__main__":
    main()
