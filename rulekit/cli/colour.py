"""Colour for rule text and for reports. It is added only for a terminal."""

import os
import re
import sys

import click

from rulekit.language.spelling import RESERVED, SOFT_KEYWORDS

_TOKEN = re.compile(
    r'(?P<text>"(?:\\.|[^"\\\n])*")'
    r"|`(?:\\.|[^`\\\n])*`"
    r"|(?P<aside>#.*|(?<=  )~?\[(?:\"(?:\\.|[^\"\\\n])*\"|[^\]\n\"])*\])"
    # These words are keywords only in their place; elsewhere they are names.
    rf"|(?P<keyword>^(?:{'|'.join(sorted(SOFT_KEYWORDS))})(?= )|(?<=\}} )event(?= )"
    r"|(?<=with )(?:prior|odds)\b|(?<=\] )odds\b)"
    r"|(?P<word>[^\W\d]\w*)"
    r"|(?P<number>\d[\d.]*(?:e[-+]?\d+|-\d\d-\d\d)?)",
    re.MULTILINE,
)
_COLOURS = {"text": "green", "keyword": "magenta", "word": "magenta", "number": "cyan"}
_RULE_IN_TABLE = re.compile(r"(?<=  )(?:if|else|and|then) .*")


def wants_colour(err: bool = False) -> bool:
    stream = sys.stderr if err else sys.stdout
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def coloured_rules(text: str) -> str:
    return _TOKEN.sub(_styled, text)


def echo_report(text: str, err: bool = False, colour: bool | None = None) -> None:
    """A report's headings are the lines that are not indented."""
    if wants_colour(err) if colour is None else colour:
        text = "\n".join(map(_coloured_line, text.split("\n")))
    click.echo(text, err=err, color=True)


def _styled(token: re.Match[str]) -> str:
    kind = token.lastgroup
    if kind is None or (kind == "word" and token[0] not in RESERVED):
        return token[0]
    return click.style(token[0], fg=_COLOURS.get(kind), dim=kind == "aside" or None)


def _coloured_line(line: str) -> str:
    if line.startswith("  and "):
        return click.style(line, dim=True)
    if line.startswith(" "):
        return _RULE_IN_TABLE.sub(lambda rule: coloured_rules(rule[0]), line)
    return line and click.style(line, bold=True)
