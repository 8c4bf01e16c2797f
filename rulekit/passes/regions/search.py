"""Find the rows of a region on which a rule is the first to match.

This is satisfiability, so it can take exponential time, and every search draws on a budget.
"""

from collections.abc import Iterator

from rulekit.errors import SettingError
from rulekit.passes.regions.bits import below, each, highest, lowest
from rulekit.passes.regions.index import RuleIndex, View
from rulekit.passes.regions.space import Box


class OutOfBudget(Exception):
    """A question is left undecided."""


class Budget:
    """Work counted in steps and not in seconds, so that every machine gives the same answer."""

    def __init__(self, steps: int, whole: "Budget | None" = None) -> None:
        self.steps = steps
        self.whole = whole

    @classmethod
    def of(cls, asked: int | None, usual: int) -> "Budget":
        if asked is not None and asked < 0:
            raise SettingError(f"the budget cannot be {asked}; it is a number of steps, 0 or more")
        return cls(usual if asked is None else asked)

    def share(self, parts: int) -> "Budget":
        """A part of what is left, so that one hard question does not starve the others."""
        return Budget(-(-self.steps // parts), self)

    def spend(self, steps: int = 1) -> None:
        if steps > self.steps:
            raise OutOfBudget
        self.steps -= steps
        if self.whole:
            self.whole.spend(steps)


def firings(index: RuleIndex, view: View, wanted: int, budget: Budget) -> Iterator[tuple[int, Box]]:
    """Each wanted rule that is the first to match some row, with a box of such rows."""
    for rule, regions in where_each_fires(index, view, wanted, budget):
        region = next(regions, None)
        if region is not None:
            yield rule, region


def any_fires(index: RuleIndex, view: View, wanted: int, budget: Budget) -> bool:
    return next(firings(index, view, wanted, budget), None) is not None


def where_each_fires(
    index: RuleIndex, view: View, wanted: int, budget: Budget
) -> Iterator[tuple[int, Iterator[Box]]]:
    """For each wanted rule that may fire, disjoint boxes that make up the rows on which it does."""
    budget.spend()
    wanted &= view.trimmed().rules
    if not wanted:
        return
    narrowed = _past_the_obvious(index, view, below(lowest(wanted)), budget)
    if narrowed is None:
        return
    for rule in each(wanted & narrowed.trimmed().rules):
        budget.spend()
        inside = index.inside(narrowed.only(below(rule)), index.boxes[rule])
        yield rule, unmatched(index, inside, budget)


def unmatched(index: RuleIndex, view: View, budget: Budget) -> Iterator[Box]:
    """Disjoint boxes that make up the rows of a region which match none of the view's rules."""
    pending = [view]
    while pending:
        budget.spend()
        rest = _past_the_obvious(index, pending.pop(), view.rules, budget)
        if rest is None:
            continue
        if not rest.rules:
            yield rest.region
            continue
        # Escape a short rule in the way that escapes most others, and keep the rest for later.
        rule = highest(rest.rules & _shortest(rest))
        asked = index.space.unsettled(index.boxes[rule], rest.region)
        budget.spend(len(asked))
        escapes = {name: index.outside(rest, name, cells) for name, cells in asked.items()}
        name = min(escapes, key=lambda name: escapes[name].rules.bit_count())
        pending += [index.inside(rest, {name: asked[name]}), escapes[name]]


def _past_the_obvious(index: RuleIndex, view: View, barriers: int, budget: Budget) -> View | None:
    """Narrow a region while some barrier leaves one way past it. None if one leaves no way."""
    while view.rules & barriers:
        if view.certain() & barriers:
            return None
        single = view.asking_one() & barriers
        if not single:
            break
        budget.spend()
        ((name, cells),) = index.space.unsettled(index.boxes[highest(single)], view.region).items()
        view = index.outside(view, name, cells)
    return view


def _shortest(view: View) -> int:
    """The rules with the fewest subjects left to ask about."""
    rules = view.rules
    for digit in reversed(view.asking):
        rules = rules ^ (rules & digit) or rules
    return rules
