"""A scorecard's settings, and a program read as one: its scale, its bands and their figures."""

import math
import textwrap
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Self

import numpy as np

from rulekit.language.block import Block
from rulekit.language.claims import Scale
from rulekit.language.expressions import Chain, Name, Number
from rulekit.language.printer import condition_text
from rulekit.language.program import Input, Let, Program
from rulekit.language.rules import Op, Test, Yields
from rulekit.language.spelling import label_text, name_text
from rulekit.language.values import Kind, Value
from rulekit.learners.settings import setting
from rulekit.wording import amount, count, decimal, percent, table

_WIDTH = 52  # of a band's words in print
_UPPER_ENDS = (Op.LT, Op.LE)


@dataclass(frozen=True, kw_only=True)
class ScorecardSettings:
    max_conditions: int | None = setting(
        None, "The most conditions, counting the cut-off but not a policy's.", at_least=1
    )
    interactions: int = setting(
        0, "The most further rules on two or three inputs.", at_least=0, at_most=100
    )
    penalty: float = setting(
        1.0, "The price of length: higher gives a shorter card.", at_least=0.001, at_most=1e6
    )
    pdo: float = setting(
        20.0, "The points that double the odds against the event.", at_least=0.5, at_most=10_000
    )
    base_points: float = setting(
        600.0, "The points at which the odds are `base_odds`.", at_least=-1e6, at_most=1e6
    )
    base_odds: float = setting(
        50.0, "The odds against the event at `base_points`.", at_least=1e-6, at_most=1e6
    )

    @property
    def scale(self) -> Scale:
        return Scale(float(self.base_points), float(self.base_odds), float(self.pdo))


@dataclass(frozen=True)
class CardBand:
    words: str
    points: float
    rows: float
    events: float | None = None  # these three need counts by class
    rate: float | None = None
    woe: float | None = None  # weight of evidence: above 0 where the event is rarer than usual


@dataclass(frozen=True)
class Characteristic:
    """One block of the card. Its bands are in the order of the block's outcomes."""

    name: str
    inputs: tuple[str, ...]
    bands: tuple[CardBand, ...]
    information_value: float | None


@dataclass(frozen=True)
class Card:
    base: float  # the points that every row starts with
    scale: Scale
    items: tuple[Characteristic, ...]
    event: str

    @classmethod
    def of(cls, program: Program) -> Self | None:
        """None, unless the file declares a scorecard with a scale, whose total adds up blocks."""
        line = program.scorecard
        parts = line and _parts(program, line.total)
        if not (line and line.scale and parts and program.output.classes) or program.event is None:
            return None
        base, blocks = parts
        items = tuple(_item(program, block, program.event) for block in blocks)
        return cls(base, line.scale, items, label_text(program.output.classes[program.event]))

    def blocks(self, program: Program) -> list[Block]:
        return [
            block for item in self.items if isinstance(block := program.named[item.name], Block)
        ]

    def to_dict(self) -> dict[str, object]:
        return asdict(self) | {"scale": self.scale._asdict() | {"offset": self.scale.offset}}

    def __str__(self) -> str:
        lines: list[tuple[str, ...]] = [("Band", "Rows", "Event rate", "WoE", "Points", "IV")]
        lines.append(("every row", "", "", "", amount(self.base), ""))
        for item in self.items:
            lines.append(("",) * 6)
            for k, band in enumerate(item.bands):
                figures = count(band.rows), percent(band.rate), decimal(band.woe, 2)
                value = "" if k else decimal(item.information_value)
                first, *rest = textwrap.wrap(band.words, _WIDTH, subsequent_indent="  ")
                lines.append((first, *figures, amount(band.points), value))
                lines += [(line, *[""] * 5) for line in rest]
        return (
            f"The scorecard: the odds of {self.event} are even at {round(self.scale.offset):,} "
            f"points, and halve with every {self.scale.pdo:g} more.\n{table(lines, '<>>>>>')}\n"
            "WoE is a band's weight of evidence, and IV its input's information value."
        )


def _parts(program: Program, name: str) -> tuple[float, list[Block]] | None:
    """The constant and the blocks that a step adds up."""
    step = program.named.get(name)
    if not isinstance(step, Let):
        return None
    total = step.expression
    total = total if isinstance(total, Chain) else Chain("", (total,))
    base, blocks = 0.0, {}
    for sign, part in zip("+" + total.operators, total.operands):
        block = program.named[part.name] if isinstance(part, Name) else None
        if isinstance(part, Number) and sign in "+-":
            base += part.value if sign == "+" else -part.value
        elif isinstance(block, Block) and sign == "+" and block.name not in blocks:
            blocks[block.name] = block
        else:
            return None
    is_card = all(block.yields is Yields.NUMBER for block in blocks.values())
    return (base, list(blocks.values())) if is_card else None


def _item(program: Program, block: Block, event: int) -> Characteristic:
    points, rows = block.values[:, 0].tolist(), block.counts.sum(axis=1).tolist()
    lines = zip(_words(program, block), points, rows)
    if block.counts.shape[1] != 2 or not block.counts.sum(axis=0).all():
        return Characteristic(
            str(block.name), block.subjects, tuple(CardBand(*line) for line in lines), None
        )
    # A band that lacks a class gets half a row of each, so that its evidence is finite.
    lacks = np.count_nonzero(block.counts, axis=1) == 1
    half = min(0.5, block.counts[block.counts > 0].min() / 2)
    shares = (block.counts + half * lacks[:, None]) / block.counts.sum(axis=0)
    bands, value = [], 0.0
    for line, events, own in zip(lines, block.counts[:, event].tolist(), shares.tolist()):
        woe = math.log(own[1 - event] / own[event]) if line[2] else None
        bands.append(CardBand(*line, events, events / line[2] if line[2] else None, woe))
        value += (own[1 - event] - own[event]) * (woe or 0.0)
    return Characteristic(str(block.name), block.subjects, tuple(bands), value)


def _words(program: Program, block: Block) -> Iterator[str]:
    """What each outcome catches. A rising ladder of cuts reads as ranges."""
    leaves = [block.rules[r] for r in np.flatnonzero(block.is_leaf)]
    if not block.is_flat or len(block.subjects) != 1 or any(len(r.tests) > 1 for r in leaves):
        yield from (condition_text(program, r.tests) if r.tests else "otherwise" for r in leaves)
        return
    subject, tests = program.subject(block.subjects[0]), [rule.tests[0] for rule in leaves[:-1]]
    floor: Test | None = None
    for test in tests:
        shown = test
        if test.op in _UPPER_ENDS and floor is not None and floor.operand < test.operand:
            op = Op[f"{'LT' if floor.op is Op.LE else 'LE'}_{test.op.name}"]
            shown = test._replace(op=op, operand=(floor.operand, test.operand))
        if test.op in _UPPER_ENDS and (floor is None or floor.operand <= test.operand):
            floor = test
        yield condition_text(program, [shown])
    has_gaps = subject.default is None and not any(test.holds(None) for test in tests)
    others = [test for test in tests if test.op is not Op.MISSING]
    if not others:
        rest = Test(subject.name, Op.PRESENT)
    elif floor is not None and all(test.op in _UPPER_ENDS for test in others):
        rest = Test(subject.name, Op.GT if floor.op is Op.LE else Op.GE, floor.operand, has_gaps)
    elif subject.kind is Kind.BOOLEAN and len(others) == 1:
        rest = Test(subject.name, Op.EQ, float(others[0].holds(0.0)), has_gaps)
    elif len(left := _uncaught(subject, others)) == 1:
        rest = Test(subject.name, Op.EQ, left[0], has_gaps)
        yield f"{condition_text(program, [rest])}, or a new value"
        return
    else:
        yield f"any other {name_text(subject.name)}{', or missing' if has_gaps else ''}"
        return
    yield condition_text(program, [rest])


def _uncaught(subject: Input, tests: list[Test]) -> list[Value]:
    return [value for value in subject.known or () if not any(t.holds(value) for t in tests)]
