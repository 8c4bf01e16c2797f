"""`rulekit predict`."""

import click

from rulekit.cli.reading import reading_options
from rulekit.cli.terminal import output_option
from rulekit.progress import log
from rulekit.table.options import ReadOptions


@click.command("predict")
@click.argument("rules")
@click.argument("data")
@click.option("--proba", is_flag=True, help="Add each class's probability, as p_<class>.")
@click.option("--explain", is_flag=True, help="Add the rule that fired.")
@click.option("--keep", metavar="COL", multiple=True, help="Copy this column into the result.")
@click.option("--prefix", default="", metavar="TEXT", help="Start the new columns' names so.")
@output_option
@reading_options
def command(
    rules: str,
    data: str,
    proba: bool,
    explain: bool,
    keep: tuple[str, ...],
    prefix: str,
    output: str | None,
    options: ReadOptions,
) -> None:
    """Score each row of a table, in order.

    DATA is a file, - for standard input, or a database URL. The result is CSV, unless the name
    after -o ends in .tsv, .jsonl, .parquet or .xlsx.
    """
    from rulekit.language.parser import read_program
    from rulekit.runtime.streaming import Tally, scored_batches
    from rulekit.table.files.writing import write_batches
    from rulekit.table.results import result_names

    program, tally = read_program(rules), Tally()
    names = result_names(program.output, keep, proba, explain, prefix)
    batches = scored_batches(
        program, data, options, names, tally, keep=keep, proba=proba, explain=explain
    )
    write_batches(batches, output)
    log.info(str(tally))
