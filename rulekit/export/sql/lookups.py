"""From the number of an outcome, counting from 1, to one of its values."""

import math
from collections.abc import Sequence

from rulekit.databases.dialects import Dialect
from rulekit.export.sql.fragments import Sql, case, made_of

_LEVELS = 6


class Lookups:
    def __init__(self, dialect: Dialect, cut: str) -> None:
        """`cut` is a template for each constant that is compared."""
        self.dialect = dialect
        self.cut = cut

    def listed(self, rule: Sql, texts: Sequence[str]) -> Sql:
        """A line for each outcome, to be read."""
        if len(set(texts)) == 1:
            return Sql(texts[0])
        whens = [f"WHEN {number} THEN {text}" for number, text in enumerate(texts[:-1], 1)]
        return made_of(case(whens, texts[-1], rule.text), rule)

    def number(self, rule: Sql, texts: Sequence[str]) -> Sql:
        """From an array, where the engine has them."""
        template = self.dialect.array_item
        if template is None:
            return self.searched(rule, texts)
        return made_of(template.format(rule.text, items=", ".join(texts)), rule, nesting=2)

    def searched(self, rule: Sql, texts: Sequence[str]) -> Sql:
        """A search, a few levels deep, among the runs of equal values."""
        following = [*texts[1:], None]
        runs = [(n, text) for n, text in enumerate(texts, 1) if text != following[n - 1]]
        ways = max(4, math.ceil(len(runs) ** (1 / _LEVELS)))

        def search(among: list[tuple[int, str]]) -> str:
            if len(among) == 1:
                return among[0][1]
            size = math.ceil(len(among) / ways)
            *parts, last = (among[start : start + size] for start in range(0, len(among), size))
            whens = (
                f"WHEN {rule.text} <= {self.cut.format(part[-1][0])} THEN {search(part)}"
                for part in parts
            )
            return f"CASE {' '.join(whens)} ELSE {search(last)} END"

        return made_of(search(runs), rule, nesting=math.ceil(math.log(len(runs), ways)))
