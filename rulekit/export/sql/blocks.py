"""A block of rules as a CASE.

Each branch has two sides. One goes under WHEN, and the other continues the same CASE, so only
the first nests. A short program keeps its order. In a longer one the side under WHEN is the one
that missing values do not take, which needs no test for NULL, unless it would nest too deeply.
"""

import math
from collections.abc import Sequence

from rulekit.databases.dialects import Dialect
from rulekit.export.sql.conditions import Conditions
from rulekit.export.sql.options import comment_text
from rulekit.export.sql.stages import Sql, case, made_of
from rulekit.passes.blocks import Branch, Leaf, LoweredBlock

Present = frozenset[str]  # the subjects that the branches so far have shown to be present


class BlockWriter:
    def __init__(
        self, conditions: Conditions, max_nesting: int, as_written: bool, one_line: bool
    ) -> None:
        self.conditions = conditions
        self.max_nesting = max_nesting
        self.as_written = as_written
        self.one_line = one_line
        self.least_room = 0
        self.texts: Sequence[str] = ()  # of the outcomes of the block that is being written

    def write(self, block: LoweredBlock, outcomes: Sequence[str]) -> Sql:
        """A CASE that gives the text of the outcome that fires."""
        self.texts = outcomes
        if self.as_written:
            names = map(comment_text, block.source.outcome_names)
            self.texts = [f"{text}  -- rule {name}" for text, name in zip(outcomes, names)]
        root = block.tree(self.texts)
        if isinstance(root, Leaf):
            return Sql(outcomes[root.outcome])
        self.conditions.read = {}
        self.least_room = self.max_nesting
        text = self._case(root, self.max_nesting, frozenset())
        nesting = self.max_nesting - self.least_room + 1
        return made_of(text, *self.conditions.read.values(), nesting=nesting, depth=nesting + 4)

    def _case(self, branch: Branch, room: int, present: Present) -> str:
        self.least_room = min(self.least_room, room)
        pairs, otherwise = self._chain(branch, room, present)
        whens = [f"WHEN {condition} THEN {result}" for condition, result in pairs]
        return (
            f"CASE {' '.join(whens)} ELSE {otherwise} END"
            if self.one_line
            else case(whens, otherwise)
        )

    def _chain(
        self, node: Branch | Leaf, room: int, present: Present
    ) -> tuple[list[tuple[str, str]], str]:
        """The WHENs and the ELSE of one CASE.

        Each call within spends a level of `room`, or else takes the side that nests less,
        so recursion is bounded by the room plus log2 of the outcomes.
        """
        pairs = []
        while isinstance(node, Branch):
            tests = node.tests
            on_missing = [test.or_missing for test in tests]
            negated = self._turns(node, room, present, on_missing)
            condition = self.conditions.write(tests, negated, present)
            if_yes = present.union(t.subject for t, passes in zip(tests, on_missing) if not passes)
            if_no = present | {tests[0].subject} if on_missing == [True] else present
            sides = [(node.yes, if_yes), (node.no, if_no)]
            (inner, within), (node, present) = sides[::-1] if negated else sides
            if isinstance(inner, Leaf):
                pairs.append((condition, self.texts[inner.outcome]))
            elif room > 1:
                pairs.append((condition, self._case(inner, room - 1, within)))
            else:
                deeper, last = self._chain(inner, room, within)
                pairs += [(f"{condition} AND {also}", result) for also, result in deeper]
                pairs.append((condition, last))
        return pairs, self.texts[node.outcome]

    def _turns(self, branch: Branch, room: int, present: Present, on_missing: list[bool]) -> bool:
        """Whether the side that fails the tests goes under WHEN."""
        if self.as_written or len(branch.tests) > 1:
            wish = False
        elif branch.tests[0].subject in present:
            wish = branch.no.nesting < branch.yes.nesting
        else:
            wish = on_missing[0]
        if (
            branch.no if wish else branch.yes
        ).nesting < room or branch.no.nesting == branch.yes.nesting:
            return wish
        return branch.no.nesting < branch.yes.nesting


_LEVELS = 6


class Lookups:
    """From the number of an outcome, counting from 1, to one of its values."""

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
