import click

from rulekit.cli.command import Command
from rulekit.cli.terminal import FINDING
from rulekit.files import write_text
from rulekit.progress import log


@click.command("fmt", cls=Command)
@click.argument("paths", metavar="RULES...", nargs=-1, required=True)
@click.option("--check", is_flag=True, help="Change nothing; exit 1 if a file would change.")
def command(paths: tuple[str, ...], check: bool) -> None:
    """Lay out rule files in the standard way, in place, keeping their comments."""
    from rulekit.language.parser import parse, read_source
    from rulekit.language.printer import to_text

    changed = False
    for path in paths:
        source = read_source(path)
        text = to_text(parse(source, path))
        if text != source:
            changed = True
            if not check:
                write_text(path, text)
            log.info("%s: %s", path, "would be reformatted" if check else "reformatted")
    if check and changed:
        raise SystemExit(FINDING)
