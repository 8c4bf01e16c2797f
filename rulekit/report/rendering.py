"""The templates, and the formats and colours that they share."""

import re
import shlex
from collections.abc import Callable
from functools import cache, partial

import jinja2
import numpy as np
from markupsafe import Markup, escape

from rulekit.audit.messages import row_text, shown
from rulekit.audit.swaps import Swap
from rulekit.evaluation.groups import Estimate, group_columns, rate
from rulekit.export.targets import templates_for
from rulekit.language.spelling import QUOTED, plain, unquoted, value_text
from rulekit.language.values import Label
from rulekit.wording import UNDEFINED, amount, count, counted, decimal, listed, percent, shortened

# Okabe and Ito's colours, which readers with any kind of colour vision can tell apart.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#b8a800", "#777777")
N_COLOURS = len(_COLOURS)

_QUOTED = re.compile(f"({QUOTED})")


def colour(label: int, event: int | None = None) -> str:
    """The event is orange and the other class blue, whichever comes first."""
    return _COLOURS[1 - label if event == 0 and label < 2 else label % N_COLOURS]


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)


def _as_typed(text: str) -> Markup:
    """Rule text whose values have no backslashes. Colour shows where each starts and ends."""
    parts = _QUOTED.split(text)
    parts[::2] = map(escape, parts[::2])
    parts[1::2] = map(_value, parts[1::2])
    return Markup("").join(parts)


def _value(token: str) -> Markup:
    try:
        inside = unquoted(token)
    except ValueError:  # the text was shortened in the middle of an escape
        inside = token[1:-1]
    typed = token[0] + inside + token[0] if inside.isprintable() else token
    return Markup('<span class="value">{}</span>').format(typed)


def _class_name(label: Label) -> str:
    """A label for a sentence, where "the risk of 1" would mislead."""
    return plain(label) if isinstance(label, str) else f"class {plain(label)}"


def _interval(estimate: Estimate | None, form: int | Callable[[float], str] | None = None) -> str:
    """A figure over its 95% interval. `form` is as for `estimate_text`."""
    if estimate is None:
        return UNDEFINED
    write = partial(decimal, places=form) if isinstance(form, int) else form or percent
    texts = map(write, (estimate.value, estimate.low, estimate.high))
    return Markup("{} <small>{} to {}</small>").format(*texts)


def _swap_rate(swap: Swap) -> str:
    return _interval(Estimate.of(swap.event_rate, swap.interval))


def _apart(value: float, other: float | None, is_share: bool = False) -> str:
    """A number, with as many digits as it takes to tell it from another."""
    write = percent if is_share else amount
    if other is None or value == other or write(value) != write(other):
        return write(value)
    form, scale = ("{:.{}g}%", 100) if is_share else ("{:,.{}g}", 1)
    for digits in range(4, 18):
        ours = form.format(value * scale, digits)
        if ours != form.format(other * scale, digits) and "e+" not in ours:
            break
    return ours


def _gradient(counts: np.ndarray, event: int | None) -> str:
    """A CSS bar with a stripe for each class that has a visible share."""
    ends = np.cumsum(counts) / (counts.sum() or 1)
    visible = np.flatnonzero(counts > counts.sum() / 200).tolist()
    stripes = ", ".join(f"{colour(c, event)} 0 {ends[c]:.1%}" for c in visible)
    return f"linear-gradient(90deg, {stripes})" if stripes else "none"


@cache
def _environment() -> jinja2.Environment:
    environment = templates_for("report")
    environment.add_extension("jinja2.ext.do")
    environment.autoescape = jinja2.select_autoescape(["html.j2"])
    words = count, counted, listed, shortened, plain, shown, row_text
    figures = amount, decimal, percent, _apart, _interval, rate
    for function in (*words, *figures, colour, _as_typed, _class_name, _gradient):
        environment.filters[function.__name__.lstrip("_")] = function
    environment.filters["group_columns"] = partial(group_columns, write=_interval)
    environment.filters["swap_columns"] = lambda swaps: swaps.columns(_swap_rate)
    environment.filters["shell_word"] = shlex.quote
    environment.filters["spelt"] = lambda value, kind: value_text(kind, value)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment
