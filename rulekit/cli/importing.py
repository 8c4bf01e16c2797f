"""`rulekit import`."""

import json
from functools import partial
from pathlib import Path
from typing import Any

from rulekit.cli import common
from rulekit.cli.command import command, option, options_of
from rulekit.cli.terminal import FINDING, emit, emit_json, emit_rules
from rulekit.errors import SettingError
from rulekit.language.values import Label
from rulekit.options import values_by_column
from rulekit.progress import log
from rulekit.table.options import CELLS, DATABASES, FILES, ReadOptions
from rulekit.wording import quoted

_fact = partial(option, heading="What the model may not record")


@command("model_file")
@common.output
@option("--check", metavar="DATA", help="Compare with the original; exit 1 if they differ.")
@option("--no-check", is_flag=True, help="Do not compare on generated rows either.")
@option("--allow-pickle", is_flag=True, help="Load a pickle, which runs the code in it.")
@option("--json", "as_json", is_flag=True, help="Print the report of --check as JSON; needs -o.")
@option("--dialect", metavar="NAME", help="The engine for which SQL was written.")
@option("--on", metavar="URL", help="A server of that engine, on which to check SQL.")
@_fact("--target", metavar="NAME", help="The output: its name [y], or which of several.")
@_fact("--scale", metavar="P,ODDS,PDO", help="Of a points table: 600,50,20 for 50 to 1 at 600.")
@_fact("--special", metavar="COL=V1,V2", multiple=True, help="The values of a band Special.")
@_fact("--positive", metavar="CLASS", help="The event: the class whose risk is ranked.")
@_fact("--name", "names", metavar="COL", multiple=True, help="Each column's name, in order.")
@_fact("--class", "classes", metavar="LABEL", multiple=True, help="Each class, in order.")
@_fact("--boolean", "booleans", metavar="COL", multiple=True, help="A true/false column.")
@_fact("--categories", metavar="FILE", help="JSON: each column's categories, by their codes.")
@_fact("--missing-number", type=float, metavar="N", help="The `missing` that XGBoost was given.")
@options_of(ReadOptions, CELLS, FILES)
@options_of(ReadOptions, DATABASES, needs=["--check"])
def import_command(
    model_file: str,
    check: str | None,
    no_check: bool,
    categories: str | None,
    missing_number: float | None,
    scale: str | None,
    special: tuple[str, ...],
    as_json: bool,
    output: str | None,
    **given: Any,
) -> None:
    """Turn a fitted model, or rules written elsewhere, into a rule file.

    MODEL_FILE is rules (.sql, .pmml, .dmn, or a table in .xlsx or .csv), LightGBM's text or JSON,
    XGBoost's JSON or UBJSON, CatBoost's .cbm or JSON, or a pickle of a model from those or from
    scikit-learn. What cannot be reproduced exactly is refused. Without --check, the rules are
    compared with the original on generated rows, if it can be run.
    """
    from rulekit.api import from_model
    from rulekit.importers.check import MismatchError

    is_to_file = output not in (None, "-")
    if check and no_check:
        raise SettingError("give --check or --no-check, not both")
    if as_json and not (is_to_file and check):
        raise SettingError("--json is for the report of --check, and needs -o FILE for the rules")
    program = None
    try:
        model = from_model(
            model_file,
            False if no_check else check,
            categories=None if categories is None else _read_categories(categories),
            missing=missing_number,
            scale=None if scale is None else _read_scale(scale),
            special=values_by_column("--special age=-9", special),
            **given,
        )
        program, report = model.program, model.import_report
    except MismatchError as error:
        report = error.report
    if program is not None:
        emit_rules(program)
        counts = len(program.used_inputs), len(program.blocks), program.n_rules
        log.info("inputs in use: {:,}; blocks: {:,}; rules: {:,}".format(*counts))
        if program.output.classes and program.event is not None and "positive" not in given:
            event = quoted(program.output.classes[program.event])
            log.info(f"the event is {event} (--positive names the other class)")
    if report is not None and as_json:
        emit_json(report, "-")
    elif report is not None and is_to_file and check:
        emit(f"{report}\n", "-")
    elif report is not None:
        log.info("%s", report)
    if program is None:
        log.info("no rule file was written")
        raise SystemExit(FINDING)


def _read_scale(text: str) -> tuple[float, float, float]:
    try:
        points, odds, pdo = map(float, text.split(","))
    except ValueError:
        raise SettingError("--scale takes three numbers, as in --scale 600,50,20") from None
    return points, odds, pdo


def _read_categories(path: str) -> dict[str, list[Label]]:
    try:
        found = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError):
        found = None
    if not isinstance(found, dict) or not all(isinstance(own, list) for own in found.values()):
        raise SettingError(f'{path} must hold JSON such as {{"job": ["fixed", "none", "temp"]}}')
    return found
