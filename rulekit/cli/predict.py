"""`rulekit predict`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from rulekit.cli import common
from rulekit.cli.command import command, option, options_of
from rulekit.errors import SettingError
from rulekit.language.program import Program
from rulekit.progress import log
from rulekit.table.options import DATABASES, OutputOptions, ReadOptions
from rulekit.wording import counted

if TYPE_CHECKING:
    import polars as pl


@command("rules", "data")
@common.output
@option("--top", metavar="N|SHARE", help="List only the riskiest rows: 100, or 5%.")
@option(
    "--positive",
    metavar="CLASS",
    needs=["--top"],
    help="The class that --top ranks by [the event].",
)
@options_of(OutputOptions)
@common.reading("types")
@option(
    "--into", metavar="TABLE", heading=DATABASES, help="Score in the database, into this new table."
)
@option(
    "--replace",
    "refill",
    is_flag=True,
    heading=DATABASES,
    needs=["--into"],
    help="Let --into refill the table of an earlier result.",
)
def predict_command(
    rules: Program,
    data: str,
    top: str | None,
    positive: str | None,
    into: str | None,
    refill: bool,
    output: str | None,
    options: ReadOptions,
    **given: Any,
) -> None:
    """Score each row of a table, in order.

    DATA is a file, - for standard input, or a database URL. The result is CSV, unless the name
    after -o ends in .tsv, .jsonl, .parquet or .xlsx.
    """
    wanted = OutputOptions(**given)
    if into is not None and (output is not None or top):
        raise SettingError("--into makes a table of every row, so it takes neither -o nor --top")
    if into is not None:
        from rulekit.export.in_engine import predict_into

        n_rows = predict_into(rules, data, options, into, wanted, refill)
        log.info(f"scored {counted(n_rows, 'row')} into {into}")
        return
    from rulekit.export.fingerprint import fingerprint
    from rulekit.monitoring.watch import Watch
    from rulekit.runtime.streaming import BatchScorer, read_top
    from rulekit.table.writing import result_format, write_batches

    typed = result_format(output) in ("xlsx", "parquet", "pq")
    if top:
        proba, explain = rules.output.classes is not None, rules.block is not None
        wanted = replace(wanted, proba=wanted.proba or proba, explain=wanted.explain or explain)
    scoring = BatchScorer(rules, wanted, fingerprint(rules) if wanted.fingerprint else None)
    watch = Watch(rules) if rules.profile.inputs else None
    batches = scoring.read(data, options, typed, watch.add if watch else None)
    if top:
        from rulekit.report.listing import riskiest_listed

        results = riskiest_listed(scoring, batches, read_top(rules, top, positive))
    else:
        results = map(scoring.result, batches)
    write_batches(results, output, lambda: _sheets(rules))
    log.info(str(scoring.tally))
    if watch:
        watch.warn()


def _sheets(rules: Program) -> dict[str, "pl.DataFrame"]:
    from rulekit.report.listing import rules_sheet

    return {"rules": rules_sheet(rules)}
