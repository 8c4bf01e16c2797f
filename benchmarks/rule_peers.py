"""Run C5.0 and Weka's JRip. Both are found through PATH; RULEKIT_RSCRIPT names another R."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from rulekit.table.training import Training

_C50 = """
library(C50)
rows <- read.csv(commandArgs(TRUE)[1], na.strings = "?", stringsAsFactors = TRUE)
fold <- scan(commandArgs(TRUE)[2], quiet = TRUE)
x <- rows[, -ncol(rows)]
for (k in unique(fold[fold >= 0])) {
  train <- fold != k
  fit <- function() system.time(model <<- C5.0(x[train, ], rows$y[train], rules = TRUE))
  seconds <- min(replicate(as.integer(commandArgs(TRUE)[3]), fit()[["elapsed"]]))
  right <- predict(model, x[!train, ]) == rows$y[!train]
  cat(mean(right), sum(grepl("^type=", strsplit(model$rules, "\\n")[[1]])), seconds, "\\n")
}
"""


def c50(training: Training, fold: np.ndarray, repeats: int = 1) -> tuple[float, float, float]:
    """Mean accuracy, conditions and best seconds of C5.0's rules. Fold -1 is never held out."""
    rscript = os.environ.get("RULEKIT_RSCRIPT") or "Rscript"
    with tempfile.TemporaryDirectory() as folder:
        script, rows, folds = (Path(folder, name) for name in ("c50.R", "rows.csv", "folds.txt"))
        script.write_text(_C50)
        names, lines = _plain(training)
        rows.write_text("\n".join([",".join(names), *lines, ""]))
        np.savetxt(folds, fold, "%d")
        remedy = "install R with its package C50"
        printed = _run(rscript, script, rows, folds, repeats, remedy=remedy)
    accuracy, conditions, seconds = np.loadtxt(printed.splitlines(), ndmin=2).mean(axis=0)
    return accuracy, conditions, seconds


def jrip_seconds(training: Training) -> float:
    """The time that Weka reports for building the model, without starting Java or reading."""
    names, lines = _plain(training)
    levels = [*(column.levels for column in training.table.columns), training.output.classes]
    kinds = (
        "numeric" if found is None else "{" + ",".join(f"v{k}" for k in range(len(found))) + "}"
        for found in levels
    )
    header = ["@relation rows", *map("@attribute {} {}".format, names, kinds), "@data"]
    with tempfile.TemporaryDirectory() as folder:
        rows = Path(folder, "rows.arff")
        rows.write_text("\n".join([*header, *lines, ""]))
        jrip = "-m", "4g", "-c", "weka.classifiers.rules.JRip", "--", "-t", rows, "-no-cv"
        printed = _run("weka", *jrip, remedy="install Weka")
    return float(re.search(r"build model: ([\d.]+)", printed)[1])


def _plain(training: Training) -> tuple[list[str], list[str]]:
    """Names and lines in which nothing needs quotes: a category is `v` and its code."""
    cells = [
        np.where(c.gaps(), "?", np.char.add("" if c.levels is None else "v", c.values.astype(str)))
        for c in training.table.columns
    ]
    labels = np.char.add("v", training.target.astype(str))
    names = [*(f"x{k}" for k in range(len(cells))), "y"]
    return names, [",".join(row) for row in zip(*cells, labels)]


def _run(program: str, *arguments: object, remedy: str) -> str:
    if shutil.which(program) is None:
        sys.exit(f"{program} is not on the PATH; {remedy}")
    done = subprocess.run([program, *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{program} failed; {remedy}\n{done.stderr}")
    return done.stdout
