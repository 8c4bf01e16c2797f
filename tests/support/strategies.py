"""A file with grades, decisions and limits, and rows whose risks are those that it gives."""

import numpy as np
import polars as pl

STRATEGY = """rulekit 3
input x: number
input asked: number
output y: {"good", "bad"} event "bad"
let risk = sigmoid(1.5 * x - 2)
rules with probabilities risk {
  if risk >= 0.5 then "bad"
  else "good"
}
rules grade: text {
  if risk < 0.05 then "A"
  if risk < 0.15 then "B"
  if risk < 0.35 then "C"
  else "D"
}
rules decision: text {
  if y == "bad" then "decline"
  if grade == "D" then "refer"
  if asked > 9000 then "refer"
  else "accept"
}
rules limit: number {
  if decision == "decline" then 0
  if grade == "A" then 5000
  else 1500
}"""


def applicants(n_rows=4000, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=n_rows)
    is_bad = random.random(n_rows) < 1 / (1 + np.exp(2 - 1.5 * x))
    return pl.DataFrame(
        {
            "x": x,
            "asked": random.integers(1, 101, n_rows) * 100,
            "region": random.choice(["north", "south", "west"], n_rows),
            "month": [f"2025-{n % 6 + 1:02}" for n in range(n_rows)],
            "y": np.where(is_bad, "bad", "good"),
        }
    )
