"""The options that the commands for editing rule files share."""

import click

closed_option = click.option(
    "--closed", is_flag=True, help="Assume that inputs are never missing and hold known values."
)
budget_option = click.option(
    "--budget", type=click.IntRange(min=0), metavar="STEPS", help="How long the search may run."
)
target_option = click.option(
    "--target", metavar="COL", help="The column of labels [the output's name]."
)
weight_option = click.option("--weight", metavar="COL", help="How much each row counts.")


def refuse_without_data(data: str | None, **given: str | None) -> None:
    for name, value in given.items():
        if data is None and value is not None:
            raise click.UsageError(f"--{name} names a column of a table, so it needs --data")
