"""A table with a column of each kind and few distinct values, and checks on an engine's copy."""

import datetime

import numpy as np

from rulekit.databases.database import Values
from rulekit.language.values import Kind

KINDS = {
    "age": Kind.NUMBER,
    "unit price": Kind.NUMBER,
    "job": Kind.TEXT,
    "town": Kind.TEXT,
    "zone": Kind.NUMBER,
    "opened": Kind.DATE,
    "w": Kind.BOOLEAN,
    "times": Kind.NUMBER,
    "spent": Kind.NUMBER,
    "y": Kind.TEXT,
}
ROLES = {"nominal": ["zone"], "ignore": ["times", "spent"]}
# The target, the learner and what else `learn` is given.
CASES = {
    "c45": ("y", "c45", {"form": "tree", **ROLES}),
    "simple": ("y", "c45", {"max_depth": 4, "subsets": True, **ROLES}),
    "weights and costs": (
        "y",
        "c45",
        {"form": "paths", "count": "times", "costs": {("it's", "no"): 3}, "max_depth": 4},
    ),
    "cart": ("y", "cart", {"form": "tree", "ccp_alpha": 0.002, **ROLES}),
    "regression": (
        "spent",
        "cart",
        {"form": "tree", "task": "regression", "ccp_alpha": 0, "max_depth": 3},
    ),
    "id3": ("w", "id3", {"form": "tree", "max_depth": 3}),
    "chaid": ("zone", "chaid", {"form": "tree"}),
    "stump": ("y", "stump", {}),
    "1r": ("y", "1r", {}),
    "bayes": ("y", "bayes", {"discretise": True, **ROLES}),
}


def mixed_table(n_rows=1500):
    random = np.random.default_rng(1)
    age = random.integers(18, 70, n_rows).astype(float)
    price = random.choice([-np.inf, 1e-6, 3e-6, 0.1, 0.25, 7.5, 53.389208, 1e9, np.inf], n_rows)
    job = random.choice(["Red", "red", "it's", "a\\b", "${x}", "é\n", ""], n_rows)
    town, zone = random.integers(0, 23, n_rows), random.integers(0, 4, n_rows)
    day, flag = random.integers(0, 90, n_rows), random.random(n_rows) < 0.4
    score = (age > 40) + 1.0 * (price > 0.2) + (job < "b") * (day > 30) + flag * (town % 3 == 0)
    score += (zone == 2) + random.normal(0, 0.4, n_rows)

    def with_gaps(cells, every):
        return [None if row % every == 3 else cell for row, cell in enumerate(cells)]

    table = {
        "age": with_gaps(age.tolist(), 9),
        "unit price": price.tolist(),
        "job": with_gaps(job.tolist(), 14),
        "town": [f"t{number}" for number in town],
        "zone": zone.astype(float).tolist(),
        "opened": [datetime.date(2024, 1, 1) + datetime.timedelta(int(d)) for d in day],
        "w": flag.tolist(),
        "times": random.integers(0, 4, n_rows).astype(float).tolist(),
        "spent": (np.round(score * 4) / 4).tolist(),
        "y": with_gaps(np.select([score < 1.2, score < 2.4], ["no", "it's"], "yes").tolist(), 50),
    }
    # Values that a sample is likely to miss.
    table["age"][7], table["town"][8], table["y"][9], table["age"][10] = 99.0, "zz", "rare", np.nan
    return table


def as_values(table):
    return {name: Values(KINDS[name], cells) for name, cells in table.items()}
