"""How a command is declared: options under headings, and their checking and conversion."""

import inspect
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from rulekit.cli.terminal import check_output
from rulekit.errors import SettingError
from rulekit.options import COMMON, Option, options_in, pair_in
from rulekit.table.options import ReadOptions
from rulekit.wording import listed, quoted

if TYPE_CHECKING:
    from rulekit.language.program import Program

Callback = Callable[..., None]
Decorator = Callable[[Callback], Callback]

_RULE_FILES = ("rules", "old", "new")
_TABLES = ("data", "reference", "drift", "check")


class Parameter(click.Option):
    """An option under a heading. It is refused unless one of the options `needs` is given."""

    def __init__(
        self,
        declarations: Sequence[str],
        heading: str = COMMON,
        needs: Collection[str] = (),
        record: type | None = None,
        **attributes: Any,
    ) -> None:
        super().__init__(declarations, **attributes)
        self.heading, self.needs, self.record = heading, needs, record
        self.takes_one = not (self.multiple or self.is_flag)


class Command(click.Command):
    """Its function gets each option as Python's functions take it.

    The arguments `rules`, `old` and `new` come as programs, and the reader's options as one
    `options`. An option that the function does not name comes only if the user gave it, and
    never -o or --json, which `terminal` looks up.
    """

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {COMMON: []}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (row := parameter.get_help_record(ctx)):
                sections.setdefault(getattr(parameter, "heading", COMMON), []).append(row)
        for heading, rows in sections.items():
            with formatter.section(heading if len(sections) > 1 else "Options"):
                formatter.write_dl(rows, col_max=26)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        _, _, order = self.make_parser(ctx).parse_args(list(args))
        rest = super().parse_args(ctx, args)
        for option, times in Counter(order).items():
            if times > 1 and isinstance(option, Parameter) and option.takes_one:
                raise SettingError(f"{option.opts[-1]} is given {times} times, but takes one value")
        return rest

    def invoke(self, ctx: click.Context) -> None:
        assert self.callback is not None
        given = given_options(ctx)
        _refuse_alone(given)
        check_output(ctx)
        named = inspect.signature(self.callback).parameters
        passed = {*named, *(given.keys() - {"output", "as_json"})}
        values = {name: value for name, value in ctx.params.items() if name in passed}
        for name, parameter in given.items():
            if parameter.record and (parse := options_in(parameter.record)[name].parse):
                values[name] = _parsed(parameter.opts[-1], values[name], parse)
        programs = {name: _program(values[name]) for name in _RULE_FILES if name in values}
        inputs = {item.name for program in programs.values() if program for item in program.inputs}
        if "columns" in values:
            pair = partial(pair_in, example="--column INPUT=COLUMN", left=inputs)
            values["columns"] = _parsed("--column", values["columns"], lambda t: dict(map(pair, t)))
        if any(getattr(parameter, "record", None) is ReadOptions for parameter in self.params):
            reading = {n: values.pop(n) for n, p in given.items() if p.record is ReadOptions}
            sources = [values[name] for name in _TABLES if values.get(name)]
            values["options"] = _read_options(reading, sources, inputs)
        self.callback(**values | programs)


option = partial(click.option, cls=Parameter)


def command(*arguments: str) -> Callable[[Callback], click.Command]:
    """A command with these arguments. One in brackets is optional."""

    def decorate(function: Callback) -> click.Command:
        for name in reversed(arguments):
            function = click.argument(name.strip("[]"), required=name[0] != "[")(function)
        return click.command(cls=Command)(function)

    return decorate


def options_of(record: type, *chosen: str, but: Collection[str] = (), **more: Any) -> Decorator:
    """A record's options: all of them, or those whose name or heading is chosen."""

    def decorate(function: Callback) -> Callback:
        for item in reversed(options_in(record, but).values()):
            if not chosen or item.name in chosen or item.heading in chosen:
                attributes: dict[str, Any] = _attributes(item) | {"record": record} | more
                function = option(item.flag, item.name, **attributes)(function)
        return function

    return decorate


def given_options(context: click.Context) -> dict[str, Parameter]:
    return {
        str(parameter.name): parameter
        for parameter in context.command.params
        if isinstance(parameter, Parameter)
        and context.get_parameter_source(str(parameter.name)) is ParameterSource.COMMANDLINE
    }


def _attributes(item: Option) -> dict[str, object]:
    found: dict[str, object] = {"help": item.help, "heading": item.heading}
    if item.takes is None:
        return found | {"is_flag": True}
    if isinstance(item.takes, tuple):
        return found | {"type": click.Choice(item.takes)}
    repeats, kind = item.default == () or item.parse is not None, int if item.takes == "N" else str
    return found | {"metavar": item.takes, "type": kind, "multiple": repeats}


def _parsed(flag: str, texts: Sequence[str], parse: Callable[[Sequence[str]], object]) -> object:
    """The value of an option that repeats. No NAME=VALUE may overrule an earlier one."""
    whole = parse(texts)
    for at, text in enumerate(texts if isinstance(whole, Mapping) else ()):
        without = parse([*texts[:at], *texts[at + 1 :]])
        if without == whole != parse([*texts, text]):
            raise SettingError(f"{flag} {text} is overruled by a later {flag}; keep one")
    return whole


def _refuse_alone(given: Mapping[str, Parameter]) -> None:
    flags = {parameter.opts[-1]: parameter.needs for parameter in given.values()}
    for flag, needs in flags.items():
        if needs and not any(needed in flags for needed in needs):
            raise SettingError(f"{flag} needs {listed(needs, word='or')}; alone it does nothing")


def _program(path: str | None) -> "Program | None":
    from rulekit.language.parser import read_program

    return None if path is None else read_program(path)


def _read_options(given: dict[str, Any], sources: Sequence[str], inputs: set[str]) -> ReadOptions:
    if given.get("separator") in ("tab", "\\t"):
        given["separator"] = "\t"
    options = ReadOptions(**given)
    for name in options.types.keys() & inputs:
        raise SettingError(f"--type cannot change {quoted(name)}: the rule file declares its type")
    if given and sources:
        from rulekit.table.reading import refuse_idle_options

        refuse_idle_options(given, sources, options)
    return options
