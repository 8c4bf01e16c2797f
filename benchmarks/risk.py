"""The `rules` learner on tables with a rare event, in five fixed folds.

  ranking     AUC, log loss and size beside the peers' recorded figures; the cost on the loans
  alerts      events caught at --flag 2% and 5%, beside Iguanas
  monotone    the cost in AUC of a direction on every number, beside optbinning and LightGBM
  retraining  decisions that move from a model of 60% of the rows to one of 80%
  weights     good rows sampled 1 in 10 and weighed up, beside an unweighted fit to that sample

Each takes under a minute on two cores, and the peers of `risk_peers` a few more (--no-peers).
"""

import argparse
import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import datasets
from benchmarks.harness import geometric_mean, print_header, print_row
from benchmarks.rules_accuracy import cross_validate
from rulekit.audit.claims import prove
from rulekit.learners.recipe import Recipe
from rulekit.learners.shared.folds import deal_folds
from rulekit.runtime.scoring import Scorer
from rulekit.statistics import auc
from rulekit.table.reading import read_training
from rulekit.table.weights import weighed
from rulekit.threads import in_parallel

BUDGETS = 0.02, 0.05
LOANS = Path(__file__).parents[1] / "examples" / "loans.csv"


def answers(program, training, rows) -> tuple[np.ndarray, np.ndarray]:
    """Whether each row is flagged, and its risk."""
    scores = Scorer(program).score(training.table.take(rows), proba=True)
    return scores.predictions == 1, scores.probabilities[:, 1]


def fold_means(name: str, measure) -> np.ndarray:
    """The means of `measure(training, training rows, test rows)` over a table's folds."""
    training = datasets.risk_training(name)
    return np.mean(in_parallel(lambda f: measure(training, *f), datasets.risk_folds(name)), axis=0)


def peer(which: str, name: str, arguments) -> list:
    """A peer's answers on each fold of a table. It gets one argument for each fold."""
    folds = [(test.tolist(), a) for (_, test), a in zip(datasets.risk_folds(name), arguments)]
    asked = {"peer": which, "table": str(datasets.DATA / "risk" / f"{name}.csv"), "folds": folds}
    python = os.environ.get("RULEKIT_PEERS_PYTHON") or sys.executable
    command = [python, Path(__file__).with_name("risk_peers.py")]
    done = subprocess.run(command, input=json.dumps(asked), capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{done.stderr}\n{which} failed; see benchmarks/risk_peers.py, or pass --no-peers")
    return json.loads(done.stdout.splitlines()[-1])


def show_table(titles, formats, rows) -> None:
    """Print each table's figures, and then their means: geometric ones for conditions."""
    print_header("Table", *titles)
    found = []
    for name, figures in rows:
        found.append(figures)
        print_row([name, *map(format, figures, formats)])
    means = [
        geometric_mean(column.clip(1)) if "onditions" in title else column.mean()
        for title, column in zip(titles, np.array(found).T)
    ]
    print_row(["Mean", *map(format, means, formats)])


def ranking(asked) -> None:
    def measure(training, train, test):
        program = Recipe.of(asked.learner, seed=asked.seed).fit(training.take(train))
        is_event, risks = training.target[test] == 1, answers(program, training, test)[1]
        log_loss = -np.log(np.where(is_event, risks, 1 - risks).clip(1e-4)).mean()
        return auc(risks, is_event), log_loss, program.n_conditions

    peers = [datasets.risk_baselines(p) for p in ("sklearn-tree-10", "figs-20", "optbinning")]
    rows = (
        (name, [*fold_means(name, measure), *(theirs[name]["auc"] for theirs in peers)])
        for name in asked.tables
    )
    titles = "AUC", "Log loss", "Conditions", "Tree's AUC", "FIGS's", "optbinning's"
    show_table(titles, [".4f", ".4f", ".1f", *[".4f"] * 3], rows)
    loans = read_training(LOANS, "Status", costs={("bad", "good"): 5})
    everyone, random = np.arange(loans.table.n_rows), np.random.default_rng(0)
    folds = [(np.setdiff1d(everyone, f), f) for f in deal_folds(everyone, loans.target, 5, random)]
    cost, size = cross_validate(
        Recipe.of("rules", {"max_rules": 10}, seed=asked.seed), loans, folds
    )
    print(
        f"\nThe loans, with a miss costing 5 and at most 10 rules: {cost:.4f} a row, with "
        f"{size.conditions:.1f} conditions."
    )


def caught_at(budget: float, flags: np.ndarray, is_event: np.ndarray) -> float:
    """The share of events caught, once alerts are dropped or added at random to meet the budget."""
    rate, caught = flags.mean(), flags[is_event].mean()
    if rate >= budget:
        return caught * budget / rate
    return caught + (1 - caught) * (budget - rate) / (1 - rate)


def alerts(asked) -> None:
    theirs = {n: peer("iguanas", n, [BUDGETS] * 5) for n in asked.tables if asked.peers}

    def figures(name, k, budget):
        def measure(training, train, test):
            program = Recipe.of("rules", seed=asked.seed, flag=budget).fit(training.take(train))
            flags = answers(program, training, test)[0]
            caught = caught_at(budget, flags, training.target[test] == 1)
            return flags.mean(), caught, program.n_conditions

        is_event, found = datasets.risk_training(name).target == 1, []
        for (_, test), answer in zip(datasets.risk_folds(name), theirs.get(name, ())):
            flags = np.array(answer[k]["flags"], bool)
            caught = caught_at(budget, flags, is_event[test])
            found.append((flags.mean(), caught, answer[k]["conditions"]))
        return [*fold_means(name, measure), *(np.mean(found, axis=0) if found else ())]

    own = ["Flagged{}", "Caught{}", "Conditions{}"]
    titles = [t.format(whose) for whose in ["", ", Iguanas"][: 1 + asked.peers] for t in own]
    for k, budget in enumerate(BUDGETS):
        print(f"\nWith --flag {budget:.0%}")
        rows = ((name, figures(name, k, budget)) for name in asked.tables)
        show_table(titles, [".2%", ".2%", ".1f"] * 2, rows)


def directions_of(training) -> dict[str, str]:
    """Each number's direction, by whether it is higher among the events."""
    columns, is_event = training.table.columns, training.target == 1
    areas = {c.name: auc(c.values, is_event) for c in columns if c.levels is None}
    return {name: "up" if (area or 0) > 0.5 else "down" for name, area in areas.items()}


def monotone(asked) -> None:
    def measure(training, train, test):
        rows, found = training.take(train), []
        for directions in {}, directions_of(rows):
            program = Recipe.of(asked.learner, seed=asked.seed, monotone=directions).fit(rows)
            if any(prove(program, claim).verdict != "proved" for claim in program.claims):
                sys.exit("a direction was not proved")
            found.append(auc(answers(program, training, test)[1], training.target[test] == 1))
        return found

    def figures(name):
        training, folds = datasets.risk_training(name), list(datasets.risk_folds(name))
        found = list(fold_means(name, measure))
        for which in peers:
            for directions in [{}] * 5, [directions_of(training.take(train)) for train, _ in folds]:
                risks = zip(peer(which, name, directions), folds)
                found.append(
                    np.mean([auc(np.array(r), training.target[f[1]] == 1) for r, f in risks])
                )
        return found

    peers = ["optbinning", "lightgbm"] if asked.peers else []
    titles = [title for who in [asked.learner, *peers] for title in (f"AUC, {who}", "Monotone")]
    show_table(titles, [".4f"] * 6, ((name, figures(name)) for name in asked.tables))


def retraining(asked) -> None:
    def measure(training, train, test):
        earlier = np.random.default_rng(0).permutation(train)[: len(train) * 3 // 4]
        recipe = Recipe.of(asked.learner, seed=asked.seed, threshold=asked.threshold)
        old = recipe.fit(training.take(earlier))
        closely = replace(recipe, goal=replace(recipe.goal, start=old))
        before = answers(old, training, test)[0]
        found = [answers(r.fit(training.take(train)), training, test) for r in (recipe, closely)]
        moved = [np.mean(flags != before) for flags, _ in found]
        return *moved, *(auc(risks, training.target[test] == 1) for _, risks in found)

    titles = "Moved, fresh", "Moved, --from", "AUC, fresh", "AUC, --from"
    rows = ((name, fold_means(name, measure)) for name in asked.tables)
    show_table(titles, [".2%", ".2%", ".4f", ".4f"], rows)


def weights(asked) -> None:
    def measure(training, train, test):
        is_event, everyone = training.target == 1, np.arange(training.table.n_rows)
        good = np.random.default_rng(0).permutation(train[~is_event[train]])
        rows = np.sort(np.append(train[is_event[train]], good[::10]))
        sample, recipe = training.take(rows), Recipe.of(asked.learner, seed=asked.seed)
        weighted = weighed(sample, np.where(is_event[rows], 1.0, 10.0), None, "the sample")
        programs = recipe.fit(sample), recipe.fit(weighted)
        risks = [answers(program, training, everyone)[1] for program in programs]
        areas = (auc(each[test], is_event[test]) for each in risks)
        return *areas, *(p.n_conditions for p in programs), risks[1].mean() / is_event.mean()

    titles = "AUC", "AUC, weighted", "Conditions", "Conditions, weighted", "Mean risk / event rate"
    rows = ((name, fold_means(name, measure)) for name in asked.tables)
    show_table(titles, [".4f", ".4f", ".1f", ".1f", ".3f"], rows)


def main() -> None:
    parts = {part.__name__: part for part in (ranking, alerts, monotone, retraining, weights)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("part", nargs="?", default="ranking", choices=parts)
    parser.add_argument("--tables", nargs="+", default=datasets.risk_names())
    parser.add_argument("--learner", default="rules")
    parser.add_argument("--no-peers", dest="peers", action="store_false")
    parser.add_argument("--threshold", help="the cut-off whose decisions `retraining` counts")
    parser.add_argument("--seed", type=int, default=0)
    asked = parser.parse_args()
    parts[asked.part](asked)


if __name__ == "__main__":
    main()
