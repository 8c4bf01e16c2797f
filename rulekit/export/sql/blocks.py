"""A block of rules as a CASE.

Each branch has two sides. One goes under WHEN, and the other continues the same CASE, so only
the first nests. A short program keeps its order. In a longer one the side under WHEN is the one
that missing values do not take, which needs no test for NULL, unless it would nest too deeply.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from rulekit.export.sql.conditions import Conditions
from rulekit.export.sql.options import comment_text
from rulekit.export.sql.stages import Sql, case, made_of
from rulekit.passes.blocks import Branch, Leaf, LoweredBlock

Present = frozenset[str]  # the subjects that the branches so far have shown to be present
Whens = list[tuple[str, str]]  # conditions, and their results
_LEVELS = 6


@dataclass
class BlockWriter:
    conditions: Conditions
    max_nesting: int
    as_written: bool
    one_line: bool
    least_room: int = 0
    texts: Sequence[str] = ()  # of the outcomes of the block that is being written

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
        if self.one_line:
            return f"CASE {' '.join(whens)} ELSE {otherwise} END"
        return case(whens, otherwise)

    def _chain(self, node: Branch | Leaf, room: int, present: Present) -> tuple[Whens, str]:
        """The WHENs and the ELSE of one CASE.

        Each call within spends a level of `room`, or else takes the side that nests less,
        so recursion is bounded by the room plus log2 of the outcomes.
        """
        pairs = []
        while isinstance(node, Branch):
            tests, negated = node.tests, self._turns(node, room, present)
            condition = self.conditions.write(tests, negated, present)
            if_yes = present.union(test.subject for test in tests if not test.or_missing)
            takes_gap = len(tests) == 1 and tests[0].or_missing
            if_no = present | {tests[0].subject} if takes_gap else present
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

    def _turns(self, branch: Branch, room: int, present: Present) -> bool:
        """Whether the side that fails the tests goes under WHEN."""
        tests, yes, no, _ = branch
        wish = not self.as_written and len(tests) == 1
        wish &= no.nesting < yes.nesting if tests[0].subject in present else tests[0].or_missing
        fits = (no if wish else yes).nesting < room
        return wish if fits or no.nesting == yes.nesting else no.nesting < yes.nesting


def searched(rule: Sql, texts: Sequence[str], cut: str) -> Sql:
    """The text of a rule's number, from 1: a shallow search among the runs of equal texts.

    `cut` is a template for each constant that is compared.
    """
    following = [*texts[1:], None]
    runs = [(n, text) for n, text in enumerate(texts, 1) if text != following[n - 1]]
    ways = max(4, math.ceil(len(runs) ** (1 / _LEVELS)))

    def search(among: list[tuple[int, str]]) -> str:
        if len(among) == 1:
            return among[0][1]
        size = math.ceil(len(among) / ways)
        *parts, last = (among[start : start + size] for start in range(0, len(among), size))
        whens = (f"WHEN {rule.text} <= {cut.format(p[-1][0])} THEN {search(p)}" for p in parts)
        return f"CASE {' '.join(whens)} ELSE {search(last)} END"

    return made_of(search(runs), rule, nesting=math.ceil(math.log(len(runs), ways)))
