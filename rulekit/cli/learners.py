import click

from rulekit.cli.colour import emit_report
from rulekit.cli.command import Command, json_option


@click.command("learners", cls=Command)
@click.argument("names", nargs=-1, metavar="[NAME]...")
@click.option("--all", "everything", is_flag=True, help="Explain the settings of every learner.")
@json_option
def command(names: tuple[str, ...], everything: bool, as_json: bool) -> None:
    """List the learners, or explain the settings of those named."""
    from rulekit.learners.catalogue import Catalogue
    from rulekit.learners.registry import LEARNERS

    emit_report(Catalogue(names or tuple(LEARNERS), bool(names) or everything), as_json, None)
