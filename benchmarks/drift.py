"""`drift`: its PSI beside optbinning's, false alarms, faults caught, and speed beside `predict`."""

import logging
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import rulekit
from benchmarks import datasets
from benchmarks.harness import duration, print_header, print_row, run_command

N_SAMPLES = 200


def split(name: str) -> tuple[rulekit.Model, pl.DataFrame, pl.DataFrame]:
    """A default model, the half of a table that it was learned from, and the other rows."""
    table = datasets.risk_frame(name).sample(fraction=1, shuffle=True, seed=0)
    half = min(len(table) // 2, 10_000)  # a profile samples more than that
    return rulekit.learn(table[:half], "event", validate=True), table[:half], table[half:]


def riskier(model: rulekit.Model, rows: pl.DataFrame) -> pl.DataFrame:
    """A population in which each row is the likelier the higher its risk."""
    risk = model.predict_proba(rows)[:, 1]
    return rows[np.random.default_rng(0).choice(len(rows), len(rows), p=risk / risk.sum())]


def worse(model: rulekit.Model, rows: pl.DataFrame) -> str:
    """Which are caught: the odds of the event tripled, and half of the labels shuffled."""
    event, place = pl.col("event"), pl.int_range(pl.len())
    is_event = event == model.program.output.classes[model.program.event]
    tripled = model.drift(rows.filter(is_event | (place % 3 == 0))).outcomes
    mixed = event.shuffle(0).over(place % 2)
    shuffled = model.drift(rows.with_columns(pl.when(place % 2 == 0).then(event).otherwise(mixed)))
    caught = {"rate": tripled.rate_breach, "AUC": shuffled.outcomes.auc_breach}
    return ", ".join(name for name, is_caught in caught.items() if is_caught) or "neither"


def agreement() -> None:
    from optbinning import BinningProcess, Scorecard
    from optbinning.scorecard import ScorecardMonitoring
    from sklearn.linear_model import LogisticRegression

    print_header("Table", "Inputs compared", "Largest PSI", "Largest difference from optbinning")
    for name in datasets.risk_names():
        model, old, _ = split(name)
        new, profile = riskier(model, old), model.program.about["profile"]
        edges = {
            n: facts["edges"] for n, facts in profile.items() if len(facts.get("edges", ())) > 2
        }
        # optbinning would count gaps in its first bin, so they get a bin below the range.
        filled = [pl.col(n).fill_null(at[0] - 1) for n, at in edges.items()]
        cuts = {n: at[:-1] if old[n].has_nulls() else at[1:-1] for n, at in edges.items()}
        fixed = {
            n: {"user_splits": at, "user_splits_fixed": [True] * len(at), "monotonic_trend": None}
            for n, at in cuts.items()
        }
        X, X_new = (rows.select(filled).to_pandas() for rows in (old, new))
        # PSI takes no labels, but optbinning refuses a bin of one class, so they are coin flips.
        y, y_new = (np.random.default_rng(0).integers(2, size=len(rows)) for rows in (old, new))
        binning = BinningProcess(list(fixed), binning_fit_params=fixed)
        card = Scorecard(binning, LogisticRegression()).fit(X, y)
        monitor = ScorecardMonitoring(card).fit(X_new, y_new, X, y)
        theirs = dict(monitor.psi_variable_table().to_numpy())
        ours = {item.name: item.psi for item in model.drift(new).inputs}
        gap = max(abs(ours[n] - theirs[n]) for n in theirs)
        print_row([name, len(theirs), f"{max(theirs.values()):.3f}", f"{gap:.1e}"])


def alarms() -> None:
    logging.getLogger("rulekit").setLevel(logging.ERROR)
    print_header(
        "Table",
        f"Breaches in {N_SAMPLES} like samples",
        "With outcomes",
        "Faults",
        "Named",
        "Shift",
        "Bad outcomes caught",
    )
    for name in datasets.risk_names():
        model, _, rest = split(name)
        random = np.random.default_rng(0)
        sizes = np.geomspace(100, min(len(rest), 10_000), N_SAMPLES).astype(int)
        samples = (rest[random.choice(len(rest), size, replace=False)] for size in sizes)
        like = [model.drift(sample) for sample in samples]
        n_false = sum(any(p.breach for p in (f.score, f.flagged, *f.inputs) if p) for f in like)
        named = []
        for item in model.program.used_inputs:
            x, tenth = pl.col(item.name), pl.int_range(pl.len()) % 10 == 0
            faults = [pl.when(False).then(x)]
            if item.kind == "number":
                faults += [pl.when(~tenth).then(x).otherwise(-999), x * 100]
            elif item.kind == "text":
                faults += [
                    pl.when(x == x.str.to_uppercase())
                    .then(x.str.to_lowercase())
                    .otherwise(x.str.to_uppercase())
                ]
            for fault in faults:
                rows = rest[:1000].with_columns(fault.alias(item.name))
                breaches = [found.name for found in model.drift(rows).inputs if found.breach]
                named.append(breaches == [item.name])
        shifted = model.drift(riskier(model, rest))
        shift = "caught" if shifted.breach else "missed"
        shift += f"; {shifted.cause.input}" if shifted.cause else ""
        n_with_outcomes = sum(found.breach for found in like)
        print_row(
            [name, n_false, n_with_outcomes, len(named), sum(named), shift, worse(model, rest)]
        )


def speed(n_rows: int = 10_000_000) -> None:
    print_header("File", "Rows", "predict", "drift", "Ratio", "drift's memory")
    model, _, rest = split("adult")
    rest = rest.select(*(item.name for item in model.program.used_inputs), "event")
    with tempfile.TemporaryDirectory() as folder:
        rules = Path(folder, "m.rules")
        model.save(rules)
        for kind in ("parquet", "csv"):
            for size in (n_rows // 5, n_rows):
                path = Path(folder, f"t.{kind}")
                copies = pl.concat([rest.lazy()] * (size // len(rest) + 1)).head(size)
                getattr(copies, f"sink_{kind}")(path)
                predict = "predict", rules, path, "-o", Path(folder, "out.parquet")
                if size < n_rows:
                    run_command(*predict)  # compiles the kernels
                (scoring, _), (drifting, peak) = (
                    run_command(*predict),
                    run_command("drift", rules, path),
                )
                ratio = drifting / scoring
                times = duration(scoring), duration(drifting)
                print_row([kind, f"{size:,}", *times, f"{ratio:.2f}x", f"{peak:.2f} GB"])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (agreement, alarms, speed)}
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()
