from typing import Any

import click

from rulekit.cli.terminal import emit, output_option
from rulekit.databases.dialects import NAMES
from rulekit.errors import SettingError


@click.command("export")
@click.argument("rules")
@click.option("--to", "target", type=click.Choice(["python", "sql", "dbt"]), required=True)
@click.option("--dialect", metavar="NAME", help=f"One of {', '.join(NAMES)}.  [default: sqlite]")
@click.option(
    "--table",
    metavar="NAME",
    help="TABLE or SCHEMA.TABLE; for dbt, MODEL or SOURCE.TABLE.  [default: data]",
)
@click.option("--proba", is_flag=True, help="Add a column of probabilities for each class.")
@click.option("--explain", is_flag=True, help="Add a column with the rule that fired.")
@click.option("--keep", metavar="COL", multiple=True, help="Pass this column through.")
@click.option("--prefix", default="", metavar="TEXT", help="Start the results' names with this.")
@click.option(
    "--column",
    metavar="INPUT=COL",
    multiple=True,
    help="Read an input from a column with another name.",
)
@click.option(
    "--shape",
    type=click.Choice(["select", "view", "expression"]),
    help="An expression is a bare CASE, to paste into a query.  [default: select]",
)
@click.option("--view", metavar="NAME", help="Create a view with this name.")
@output_option
def command(rules: str, target: str, output: str | None, **sql: Any) -> None:
    """Write a rule file as a Python module, as SQL, or as a dbt model."""
    from rulekit.language.parser import read_program

    if target == "python":
        from rulekit.export.python import to_python

        # The module always offers probabilities and rules, so those two flags ask nothing more.
        _refuse(sql, sql.keys() - {"proba", "explain"}, "a Python module")
        emit(to_python(read_program(rules)), output)
        return

    from rulekit.export.sql import to_sql

    if target == "dbt":
        _refuse(sql, {"shape", "view"}, "a dbt model")
        sql["shape"] = "dbt"
    program = read_program(rules)
    inputs = {item.name for item in program.inputs}
    columns = dict(_split(pair, inputs) for pair in sql.pop("column"))
    emit(to_sql(program, sql.pop("dialect") or "sqlite", columns=columns, **sql), output)


def _refuse(options: dict[str, Any], names: set[str], what: str) -> None:
    if given := [f"--{name}" for name in sorted(names) if options[name]]:
        raise SettingError(f"{what} takes no {' or '.join(given)}; that is for --to sql")


def _split(pair: str, inputs: set[str]) -> tuple[str, str]:
    """Either name may hold a `=`, so split where the left side is an input."""
    splits = [(pair[:at], pair[at + 1 :]) for at, sign in enumerate(pair) if sign == "="]
    if not splits:
        raise SettingError(f'--column takes INPUT=COLUMN, not "{pair}"')
    return next((split for split in reversed(splits) if split[0] in inputs), splits[0])
