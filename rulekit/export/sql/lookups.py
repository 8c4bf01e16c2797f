"""From the number of an outcome, counting from 1, to one of its values."""

import math
from collections.abc import Sequence
from itertools import groupby

from rulekit.export.branches import SHORT_LIST
from rulekit.export.sql.fragments import Sql, case, made_of

_LEVELS = 6


def listed(number: Sql, texts: Sequence[str]) -> Sql:
    """One line for each outcome, if they are few enough to read."""
    if len(texts) > SHORT_LIST or len(set(texts)) == 1:
        return searched(number, texts)
    whens = [f"WHEN {n} THEN {text}" for n, text in enumerate(texts[:-1], 1)]
    return made_of(case(whens, texts[-1], number.text), number)


def searched(number: Sql, texts: Sequence[str]) -> Sql:
    """A search, a few levels deep, among the runs of equal values."""
    runs = [(list(run)[-1][0], text) for text, run in groupby(enumerate(texts, 1), lambda x: x[1])]
    if len(runs) == 1:
        return Sql(texts[0])
    ways = max(4, math.ceil(len(runs) ** (1 / _LEVELS)))

    def search(among: list[tuple[int, str]]) -> str:
        if len(among) == 1:
            return among[0][1]
        size = math.ceil(len(among) / ways)
        *parts, last = (among[start : start + size] for start in range(0, len(among), size))
        whens = (f"WHEN {number.text} <= {part[-1][0]} THEN {search(part)}" for part in parts)
        return f"CASE {' '.join(whens)} ELSE {search(last)} END"

    return made_of(search(runs), number, nesting=math.ceil(math.log(len(runs), ways)))


def from_array(number: Sql, texts: Sequence[str], template: str | None) -> Sql:
    """By `Dialect.array_item`, where the engine has arrays."""
    if template is None:
        return searched(number, texts)
    return made_of(template.format(number.text, items=", ".join(texts)), number, nesting=2)
