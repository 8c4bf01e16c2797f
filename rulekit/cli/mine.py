"""`rulekit mine`."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from rulekit.cli import common
from rulekit.cli.command import command, option, options_of
from rulekit.cli.terminal import UNDECIDED, emit_json, emit_report
from rulekit.errors import SettingError
from rulekit.learners.options import LearnOptions

_filter = partial(option, heading="Which rules to keep")
_basket = partial(option, heading="Baskets")
_search = partial(option, heading="The search")


@command("data")
@option("--target", metavar="COL", help="Find the segments in which this stands out.")
@option("--positive", metavar="CLASS", help="The class to look for; for a number, high or low.")
@option("--top", default="20", metavar="N|all", help="How many rules to give [20].")
@option(
    "--by", type=click.Choice(["leverage", "lift", "confidence"]), help="The ranking [leverage]."
)
@common.json
@common.output
@_filter("--min-support", metavar="SHARE", help="A rule holds in at least this share of rows.")
@_filter("--min-confidence", metavar="SHARE", help="A rule is right at least this often.")
@_filter("--include", metavar="TEXT", multiple=True, help="Rules must have this column or item.")
@_filter("--exclude", metavar="TEXT", multiple=True, help="Rules must not have it.")
@_filter("--alpha", metavar="P", help="The risk of reporting any chance pattern [5%].")
@_filter("--no-filters", is_flag=True, help="Keep untested rules and near copies.")
@_basket("--baskets", is_flag=True, help="DATA has a basket a line, or is a table of baskets.")
@_basket("--basket", metavar="COL", multiple=True, help="A column that tells baskets apart.")
@_basket("--item", metavar="COL", help="In a long table, the column of items.")
@_search("--max-tests", type=int, metavar="N", help="The most tests in a condition [3].")
@_search("--cuts", type=int, metavar="N", help="Cuts for each number [3; 9 with a target].")
@_search("--budget", type=float, metavar="N", help="Stop after N billion steps [100].")
@options_of(LearnOptions, "ignore", "nominal", "special")
@common.weights()
@common.reading("types")
def mine_command(
    data: str, top: str, no_filters: bool, as_json: bool, output: str | None, **given: Any
) -> None:
    """Find what goes with what, or which segments stand out.

    \b
    rulekit mine customers.csv
    rulekit mine customers.csv --target churn -o segments.rules
    rulekit mine receipts.csv --baskets --by lift -o rules.xlsx

    -o writes a table or a rule file, by the end of its name; .txt and .json get the report. The
    exit status is 3 if the search stopped early.
    """
    if top != "all" and not top.isdecimal():
        raise SettingError(f'--top cannot be "{top}"; give a whole number, or all')
    suffix = Path(output or "").suffix.lower()
    is_report = suffix in ("", ".txt", ".json")
    if as_json and not is_report:
        raise SettingError(
            f"--json cannot go into {output}; leave it out, or end the name in .json"
        )
    if suffix == ".rules" and "target" not in given:
        raise SettingError("only segments make a rule file; give --target, or write a .csv")
    if suffix != ".rules" and not is_report:
        from rulekit.table.writing import result_format

        result_format(output)

    from rulekit.mining.query import mine

    found = mine(data, top=None if top == "all" else int(top), filters=not no_filters, **given)
    if suffix == ".json":
        emit_json(found)
    elif output is None or is_report:
        emit_report(found)
    else:
        found.save(output)
        click.echo(f"{found!r}\n\nSaved {output}.", err=True)
    if found.incomplete:
        raise SystemExit(UNDECIDED)
