"""Reading CSV beside polars, and the peak memory of `predict` as a file grows tenfold."""

import argparse
import logging
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import best_time, duration, print_header, print_row, run_command
from rulekit.language.program import Input
from rulekit.language.values import Kind
from rulekit.table.reading import read_inputs, read_training

RULES = """rulekit 1
input f0: number
input i0: number
input t0: text
output y: {"good", "bad"}
rules {
  if f0 > 1 and i0 < 500 then "bad" ["good": 1, "bad": 3]
  if t0 == "north" then "bad" ["good": 2, "bad": 3]
  else "good" ["good": 9, "bad": 1]
}
"""
# The numbers of fractional, whole and text columns.
SHAPES = {"numbers": (14, 6, 0), "mixed": (10, 6, 4), "mostly text": (2, 2, 16)}
QUOTED = "mixed, with text in quotes"


def table(n_rows: int, n_floats: int, n_integers: int, n_texts: int) -> pl.DataFrame:
    random = np.random.default_rng(0)
    words = pl.Series(["north", "south", "east of the river", "no fixed address"])
    return pl.DataFrame(
        {f"f{i}": random.lognormal(size=n_rows).round(4) for i in range(n_floats)}
        | {f"i{i}": random.integers(0, 1000, n_rows) for i in range(n_integers)}
        | {f"t{i}": words.gather(random.integers(0, 4, n_rows)) for i in range(n_texts)}
        | {"y": words.gather(random.integers(0, 2, n_rows))}
    )


def speed(folder: Path, sizes: list[int]) -> None:
    print_header("Table", "Rows", "polars.read_csv", "All inputs", "3 inputs", "To learn from")
    for n_rows in sizes:
        every = []
        for name, shape in (SHAPES | {QUOTED: SHAPES["mixed"]}).items():
            frame, path = table(n_rows, *shape), folder / "speed.csv"
            frame.write_csv(path, quote_style="non_numeric" if name == QUOTED else "necessary")
            kinds = (Kind.NUMBER if dtype.is_numeric() else Kind.TEXT for dtype in frame.dtypes)
            inputs = list(map(Input, frame.columns, kinds))
            works = (
                partial(pl.read_csv, path),
                partial(read_inputs, path, inputs),
                partial(read_inputs, path, inputs, used=["f0", "i0", "y"]),
                partial(read_training, path, "y"),
            )
            turns = range(min(25, 5 + 400_000 // n_rows))
            theirs, *ours = np.min([[best_time(work, 1) for work in works] for _ in turns], axis=0)
            every.append(ratios := np.divide(ours, theirs))
            print_row([name, f"{n_rows:,}", duration(theirs), *map("{:.2f}x".format, ratios)])
        print_row(["mean", f"{n_rows:,}", "", *map("{:.2f}x".format, np.mean(every, axis=0))])


def memory(folder: Path, n_rows: int) -> None:
    print_header("predict, from and to", "Rows", "Peak MB", "At ten times the rows", "Ratio")
    (folder / "r.rules").write_text(RULES)
    frame = table(n_rows, 2, 2, 1)
    for extension in ("csv", "parquet"):
        path, peaks = folder / f"rows.{extension}", []
        for times in (1, 10):
            getattr(pl.concat([frame.lazy()] * times), f"sink_{extension}")(path)
            more = ["--keep", "i1", "--proba", "-o", folder / f"scored.{extension}"]
            peaks.append(1000 * run_command("predict", folder / "r.rules", path, *more)[1])
        print_row([extension, f"{n_rows:,}", *map(round, peaks), f"{peaks[1] / peaks[0]:.2f}x"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[2_000, 10_000, 50_000, 500_000])
    parser.add_argument("--only", choices=("speed", "memory"))
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:
        if arguments.only != "memory":
            speed(Path(folder), arguments.rows)
        if arguments.only != "speed":
            memory(Path(folder), 4 * max(arguments.rows))


if __name__ == "__main__":
    main()
