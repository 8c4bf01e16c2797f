"""`rulekit show`."""

import click

from rulekit.cli.colour import coloured_rules, echo_report, wants_colour
from rulekit.cli.command import Command, option
from rulekit.cli.terminal import emit
from rulekit.language.program import Program


@click.command("show", cls=Command)
@click.argument("rules")
@option("--all", "everything", is_flag=True, help="Print a large ensemble in full.")
@option("--block", metavar="NAME", help="Only this block of an ensemble.")
@option("--dot", is_flag=True, help="Print the tree for Graphviz: `| dot -Tsvg`.")
@option(
    "--colour/--no-colour",
    "--color/--no-color",
    default=None,
    help="Force colour on or off [on in a terminal].",
)
def command(
    rules: Program, everything: bool, block: str | None, dot: bool, colour: bool | None
) -> None:
    """Print a rule file in colour, or a summary of a large ensemble."""
    from rulekit.language.printer import step_text, to_text
    from rulekit.report.overview import Overview, is_too_long_to_read
    from rulekit.report.tree import block_named, to_dot

    colour = wants_colour() if colour is None else colour
    if dot:
        emit(to_dot(rules, block))
    elif block is None and not everything and is_too_long_to_read(rules):
        hint = "--all prints the whole file"
        if any(step.name for step in rules.blocks):
            hint += ", and --block NAME one block"
        echo_report(f"{Overview.of(rules)}\n\n{hint}.", colour=colour)
    else:
        text = to_text(rules) if block is None else step_text(rules, block_named(rules, block))
        emit(coloured_rules(text) if colour else text)
