"""`rulekit mine` beside pyfim, mlxtend and pysubgroup, and its growth with the baskets.

pysubgroup needs numpy 1, so give it an environment of its own, with numba, and name that Python
in PYSUBGROUP_PYTHON. Everyone starts from data in memory, in the form that they take.
"""

import csv
import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

from benchmarks.datasets import DATA
from benchmarks.harness import (
    best_time,
    duration,
    geometric_mean,
    print_header,
    print_row,
    race,
    start_race,
)
from rulekit.mining.query import mine
from rulekit.mining.results import MinedRules

PYSUBGROUP = """
import json, sys, time, pandas as pd, pysubgroup as ps
table, found = pd.read_csv(sys.argv[1]), {}
for search in (ps.Apriori(), ps.DFS(ps.BitSetRepresentation), ps.BeamSearch()):
    times = []
    while len(times) < 3 and sum(times) < 2:
        start = time.perf_counter()
        task = ps.SubgroupDiscoveryTask(
            table, ps.BinaryTarget("class", ">50K"), ps.create_selectors(table, ignore=["class"]),
            result_set_size=20, depth=3, qf=ps.WRAccQF(),
        )
        qualities = [quality for quality, _ in search.execute(task).to_descriptions()]
        times.append(time.perf_counter() - start)
    found[type(search).__name__] = min(times), qualities
print(json.dumps(found))
"""


# The data, how many baskets of it, the least support and confidence, and the most items in a rule.
LISTINGS = [
    ("groceries", 300, (0.01, 0.5, 4)),
    ("groceries", 1000, (0.005, 0.3, 4)),
    ("groceries", 3000, (0.001, 0.5, 5)),
    ("groceries", 9835, (0.01, 0.2, 4)),
    ("groceries", 9835, (0.0003, 0.25, 5)),
    ("shop", 1000, (0.002, 0.5, 4)),
    ("shop", 13_000, (0.002, 0.2, 4)),
    ("vote", 300, (0.35, 0.8, 4)),
    ("vote", 300, (0.1, 0.8, 5)),
    ("credit-g", 1000, (0.05, 0.8, 4)),
    ("kr-vs-kp", 3000, (0.8, 0.9, 6)),
    ("mushroom", 8124, (0.05, 0.5, 5)),
    ("adult", 13_000, (0.1, 0.6, 4)),
    ("adult", 13_000, (0.002, 0.8, 6)),
]


def baskets_of(name: str, n_baskets: int) -> list[list[str]]:
    """Lists of text: a shop's baskets, or a table's rows, by its columns of few values."""
    if name == "shop":
        return [line.split(",") for line in shop(n_baskets, 2000).to_series()]
    if name == "groceries":
        with (DATA / "raw" / "groceries.csv").open() as lines:
            return list(csv.reader(lines))[:n_baskets]
    table = pl.read_csv(DATA / f"{name}.csv", infer_schema=False)
    table = table.select(column for column in table if column.n_unique() <= 60).head(n_baskets)
    rows = table.iter_rows(named=True)
    return [[f"{name}={cell}" for name, cell in row.items() if cell] for row in rows]


def list_all(baskets, limits, then=len):
    support, confidence, n_items = limits
    asked = {"min_support": support, "min_confidence": confidence, "max_tests": n_items - 1}
    return then(mine(baskets, baskets=True, top=None, filters=False, **asked))


def pyfim() -> None:
    import fim

    uses = {"Found": len, "As a frame": MinedRules.to_frame, "As dictionaries": list}
    print_header("Data", "Baskets", "Rules", "pyfim", *uses)
    ratios = []
    for name, n_baskets, limits in LISTINGS:
        baskets, (support, confidence, n_items) = baskets_of(name, n_baskets), limits
        asked = {"supp": 100 * support, "conf": 100 * confidence, "zmin": 2, "zmax": n_items}
        searches = fim.fpgrowth, fim.eclat
        peers = [partial(each, baskets, "r", mode="o", report="scl", **asked) for each in searches]
        n_rules = len(list_all(baskets, limits, MinedRules.to_frame))
        assert all(len(peer()) == n_rules for peer in peers)
        ours = [partial(list_all, baskets, limits, use) for use in uses.values()]
        rounds = [[best_time(work, 10, 0.05) for work in (*peers, *ours)] for _ in range(3)]
        times = np.min(rounds, axis=0)
        ratios.append(min(times[:2]) / times[2:])
        sizes = f"{n_baskets:,}", f"{n_rules:,}", duration(min(times[:2]))
        print_row([name, *sizes, *(f"{ratio:.2f}x" for ratio in ratios[-1])])
    for title, summary in (("Geometric mean", geometric_mean), ("Worst", min)):
        print_row([title, "", "", "", *(f"{summary(column):.2f}x" for column in zip(*ratios))])


def mlxtend() -> None:
    from mlxtend.frequent_patterns import association_rules, fpgrowth
    from mlxtend.preprocessing import TransactionEncoder

    baskets, limits = baskets_of("mushroom", 8124), (0.05, 0.5, 5)
    encoder = TransactionEncoder().fit(baskets)
    flags = pd.DataFrame(encoder.transform(baskets), columns=encoder.columns_)

    def theirs():
        # It cannot be held to one item on the right, so it also lists the rules with several.
        itemsets = fpgrowth(flags, limits[0], use_colnames=True, max_len=limits[2])
        return association_rules(itemsets, len(flags), min_threshold=limits[1])

    ours = best_time(partial(list_all, baskets, limits, MinedRules.to_frame))
    start_race()
    race("All rules of mushroom, as a frame", ours, "mlxtend", best_time(theirs, 1))


def pysubgroup() -> None:
    python, path = os.environ.get("PYSUBGROUP_PYTHON", sys.executable), DATA / "adult.csv"
    printed = subprocess.run([python, "-c", PYSUBGROUP, path], capture_output=True, check=True)
    peers, table = json.loads(printed.stdout.splitlines()[-1]), pl.read_csv(path)
    qualities = {f"pysubgroup {name}": found for name, (_, found) in peers.items()}
    start_race()
    for title, filters in (("filters off", False), ("by default", True)):
        ours = partial(mine, table, "class", filters=filters)
        qualities[f"rulekit, {title}"] = ours().to_frame()["leverage"].to_list()
        seconds = best_time(ours, 10)
        for name, (theirs, _) in peers.items():
            race(f"Top 20 segments of adult, {title}", seconds, f"pysubgroup {name}", theirs)
    print_header("Leverage (WRAcc)", "Best", "Mean", "20th")
    for name, found in qualities.items():
        print_row([name, *(f"{value:.4f}" for value in (found[0], np.mean(found), found[-1]))])


def shop(n_baskets: int, n_items: int) -> pl.DataFrame:
    """A line for each basket: items of Zipf's popularity, and fifty pairs that go together."""
    random = np.random.default_rng(0)
    basket = np.repeat(np.arange(n_baskets), 1 + random.poisson(6, n_baskets))
    shares = 1 / np.arange(5, n_items + 5)
    item = random.choice(n_items, len(basket), p=shares / shares.sum())
    brings = (item < 100) & (item % 2 == 0) & (random.random(len(item)) < 0.3)
    pairs = {"basket": np.r_[basket, basket[brings]], "item": np.r_[item, item[brings] + 51]}
    lines = pl.DataFrame(pairs).group_by("basket").agg(pl.format("item{}", "item").str.join(","))
    return lines.sort("basket")[:, 1:]


def growth() -> None:
    print_header("Top 20 rules from a file", "100,000 baskets", "1,000,000", "Ratio")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "baskets.csv")
        for n_items in (200, 20_000):
            times = []
            for n_baskets in (100_000, 1_000_000):
                shop(n_baskets, n_items).write_csv(path, include_header=False, quote_style="never")
                assert mine(path, baskets=True).incomplete is None
                times.append(best_time(partial(mine, path, baskets=True), 3, 1))
            ratio = times[1] / times[0]
            print_row([f"{n_items:,} items", *map(duration, times), f"{ratio:.1f}x"])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (pyfim, mlxtend, pysubgroup, growth)}
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()
