"""Time importing a long CASE. The peer is sqlglot, which only parses it."""

import tempfile
from pathlib import Path

import sqlglot

import rulekit
from benchmarks.harness import best_time, race, start_race


def long_case(n_branches: int) -> str:
    branches = (
        f"WHEN x{n % 9} < {n} AND (region = 'r{n % 50}' OR NOT y >= {n}) THEN 'grade {n % 7}'"
        for n in range(n_branches)
    )
    return "\n".join(["CASE", *branches, "ELSE 'other' END"])


def main() -> None:
    start_race()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rules.sql")
        for size in (500, 2_000, 8_000):
            path.write_text(long_case(size))
            parsing = best_time(lambda: sqlglot.parse_one(path.read_text(), read="duckdb"), 2)
            for check, verb in ((False, "Import"), (None, "Import and check")):
                ours = best_time(lambda c=check: rulekit.from_model(path, c, dialect="duckdb"), 2)
                race(f"{verb} {size:,} branches", ours, "sqlglot's parser", parsing)


if __name__ == "__main__":
    main()
