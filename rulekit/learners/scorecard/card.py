"""A scorecard's settings, and a program read as one: its scale, its bands and their figures."""

import math
import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import asdict, astuple, dataclass, replace
from typing import TYPE_CHECKING, Literal, Self

import numpy as np

from rulekit.errors import SettingError
from rulekit.language.block import Block
from rulekit.language.claims import Scale
from rulekit.language.expressions import Chain, Name, Number
from rulekit.language.printer import condition_text
from rulekit.language.program import Input, Let, Program
from rulekit.language.rules import Op, Test, Yields, constants_of, one_sided
from rulekit.language.spelling import label_text, name_text, value_text
from rulekit.language.values import Kind, Value
from rulekit.learners.settings import setting
from rulekit.progress import log
from rulekit.wording import amount, count, decimal, percent, table

if TYPE_CHECKING:
    import polars as pl

_WIDTH = 48  # of a band's words in print
_MOST_LISTED = 6  # of the categories that an `else` catches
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
    shape: Literal["plain", "free"] = setting(
        "plain", "Plain points follow their event rates, turn once at most, and favour no blanks."
    )
    min_band: float = setting(
        0.01,
        "The least share of the rows in a band, which also needs 30 rows unless this is 0.",
        at_least=0,
        at_most=0.5,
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
class Extent:
    """The values that a band of one input takes."""

    low: float | None = None  # None for an open end; a date is in days since 1970
    high: float | None = None
    closed: Literal["left", "right", "both", "none"] | None = None  # which ends it includes
    values: tuple[str, ...] | None = None  # its categories or codes
    missing: bool | None = None


@dataclass(frozen=True)
class CardBand:
    words: str
    extent: Extent
    points: float
    rows: float  # observed ones; the share, the rate and the WoE go by their weights
    share: float | None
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
        parts = line and card_parts(program, line.total)
        if not (line and line.scale and parts and program.output.classes) or program.event is None:
            return None
        base, blocks = parts
        items = tuple(_item(program, block, program.event) for block in blocks)
        return cls(base, line.scale, items, label_text(program.output.classes[program.event]))

    def blocks(self, program: Program) -> list[Block]:
        return [
            block for item in self.items if isinstance(block := program.named[item.name], Block)
        ]

    @property
    def scale_text(self) -> str:
        points, odds, pdo = (f"{number:,g}" for number in self.scale)
        return f"{points} points at odds of {odds} to 1, and {pdo} to double them"

    def to_dict(self) -> dict[str, object]:
        return asdict(self) | {"scale": self.scale._asdict() | {"offset": self.scale.offset}}

    def frame(self) -> "pl.DataFrame":
        import polars as pl

        text, number = pl.String(), pl.Float64()
        columns: list[tuple[str, pl.DataType]] = [("block", text), ("input", text), ("band", text)]
        columns += [("low", number), ("high", number), ("closed", text), ("values", pl.List(text))]
        figures = "rows", "share", "events", "event_rate", "woe", "iv", "points", "constant"
        rows = [
            (
                *(item.name, ", ".join(item.inputs), band.words, *astuple(band.extent)),
                *(band.rows, band.share, band.events, band.rate, band.woe),
                *(item.information_value, band.points, self.base),
            )
            for item in self.items
            for band in item.bands
        ]
        columns += [("missing", pl.Boolean()), *((name, number) for name in figures)]
        return pl.DataFrame(rows, columns, orient="row")

    def lines(self) -> list[list[tuple[str, ...]]]:
        """The cells of the printed table, in groups: the headings, the constant, and each block."""
        groups: list[list[tuple[str, ...]]] = [
            [("Band", "Rows", "Share", "Event rate", "WoE", "Points", "IV")],
            [("every row", "", "", "", "", amount(self.base), "")],
        ]
        for item in self.items:
            groups.append([])
            for k, band in enumerate(item.bands):
                woe = decimal(band.woe and round(band.woe, 2) + 0.0, 2)
                figures = count(band.rows), percent(band.share), percent(band.rate), woe
                value = "" if k else decimal(item.information_value)
                groups[-1].append((band.words, *figures, amount(band.points), value))
        return groups

    def __str__(self) -> str:
        headings, constant, *groups = self.lines()
        lines = headings + constant
        for group in groups:
            lines.append(("",) * 7)
            for words, *cells in group:
                first, *rest = textwrap.wrap(words, _WIDTH, subsequent_indent="  ")
                lines += [(first, *cells), *((line, *[""] * 6) for line in rest)]
        return (
            f"The scorecard: {self.scale_text}.\nThe odds are against {self.event}.\n"
            f"{table(lines, '<>>>>>>')}\n"
            "WoE is a band's weight of evidence, and IV its input's information value."
        )


def card_frame(program: Program) -> "pl.DataFrame":
    """A scorecard with a row for each band: its bounds, counts, weight of evidence and points."""
    from rulekit.learners.records.provenance import is_edited

    card = Card.of(program)
    if card is None:
        raise SettingError(
            "this model is no scorecard: that needs a `scorecard` line which gives a scale, and "
            "names a sum of blocks of numbers"
        )
    if is_edited(program):
        log.warning("the card was edited after its rows were counted; refit counts them again")
    return card.frame()


def card_parts(program: Program, name: str) -> tuple[float, list[Block]] | None:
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
    observed = block.counts / program.provenance.factors(block.counts.shape[1])
    weights = block.counts.sum(axis=1).tolist()
    figures = zip(block.values[:, 0].tolist(), observed.sum(axis=1).tolist(), weights)
    bands = [
        CardBand(words, extent, points, rows, weight / sum(weights) if any(weights) else None)
        for (words, extent), (points, rows, weight) in zip(_described(program, block), figures)
    ]
    if block.counts.shape[1] != 2 or not block.counts.sum(axis=0).all():
        return Characteristic(str(block.name), block.subjects, tuple(bands), None)
    # A band that lacks a class gets half a row of each, so that its evidence is finite.
    lacks = np.count_nonzero(block.counts, axis=1) == 1
    half = min(0.5, block.counts[block.counts > 0].min() / 2)
    shares = (block.counts + half * lacks[:, None]) / block.counts.sum(axis=0)
    value = 0.0
    for k, own in enumerate(shares.tolist()):
        bands[k] = replace(bands[k], events=float(observed[k, event]))
        if weights[k]:
            rate, woe = block.counts[k, event] / weights[k], math.log(own[1 - event] / own[event])
            bands[k] = replace(bands[k], rate=float(rate), woe=woe)
            value += (own[1 - event] - own[event]) * woe
    return Characteristic(str(block.name), block.subjects, tuple(bands), value)


def outcome_of(program: Program, block: Block, row: Mapping[str, Value | None]) -> int:
    """The band of a flat block that a row reaches."""
    passes = (
        all(program.subject(t.subject).passes(t, row[t.subject]) for t in rule.tests)
        for rule in block.rules
    )
    return next(k for k, holds in enumerate(passes) if holds)


def _described(program: Program, block: Block) -> Iterator[tuple[str, Extent]]:
    """What each outcome catches. A rising ladder of cuts reads as ranges."""
    leaves = [block.rules[r] for r in np.flatnonzero(block.is_leaf)]
    if not block.is_flat or len(block.subjects) != 1 or any(len(r.tests) > 1 for r in leaves):
        for rule in leaves:
            yield condition_text(program, rule.tests) if rule.tests else "otherwise", Extent()
        return
    subject, tests = program.subject(block.subjects[0]), [rule.tests[0] for rule in leaves[:-1]]
    listed = (value for test in tests if not test.op.is_cut for value in constants_of(test))
    named = (0.0, 1.0) if subject.kind is Kind.BOOLEAN else (*(subject.known or ()), *subject.codes)
    is_ranged = any(test.op.is_range for test in tests)
    values: list[list[Value]] = [[] for _ in leaves]
    for value in dict.fromkeys(named if is_ranged else (*named, *listed)):
        values[outcome_of(program, block, {subject.name: value})].append(value)
    gaps = outcome_of(program, block, {subject.name: None})

    def extent(k: int, test: Test | None) -> Extent:
        own = tuple(_value_text(subject, value) for value in values[k])
        return Extent(*_ends(test), own or None, k == gaps)

    floor: Test | None = None
    for k, test in enumerate(tests):
        shown = test
        if test.op in _UPPER_ENDS and floor is not None and floor.operand < test.operand:
            op = Op[f"{'LT' if floor.op is Op.LE else 'LE'}_{test.op.name}"]
            shown = test._replace(op=op, operand=(floor.operand, test.operand))
        if test.op in _UPPER_ENDS and (floor is None or floor.operand <= test.operand):
            floor = test
        yield condition_text(program, [shown]), extent(k, shown)
    has_gaps = subject.default is None and gaps == len(tests)
    rest, tail = _rest(subject, tests, floor, values[-1])
    if rest is None:
        words = f"any other {name_text(subject.name)}{', or missing' if has_gaps else ''}"
    else:
        words = condition_text(program, [rest._replace(or_missing=has_gaps and not rest.op.is_gap)])
    yield words + tail, extent(len(tests), rest)


def _rest(
    subject: Input, tests: list[Test], floor: Test | None, left: list[Value]
) -> tuple[Test | None, str]:
    """A test for what the `else` catches, if there is one, and words for what that leaves out."""
    name, others = subject.name, [test for test in tests if test.op is not Op.MISSING]
    if not others:
        return Test(name, Op.PRESENT) if tests else None, ""
    cuts = [test for test in others if not _is_of_codes(subject, test)]
    if floor is not None and all(test.op in _UPPER_ENDS for test in cuts):
        rest = Test(name, Op.GT if floor.op is Op.LE else Op.GE, floor.operand)
        return rest, ", or a code" if set(left).intersection(subject.codes) else ""
    if len(cuts) == 1 and cuts[0].op in (Op.GT, Op.GE) and not left:
        return Test(name, Op.LE if cuts[0].op is Op.GT else Op.LT, cuts[0].operand), ""
    if subject.kind is Kind.BOOLEAN and len(left) == 1:
        return Test(name, Op.EQ, left[0]), ""
    if subject.known and 0 < len(left) <= _MOST_LISTED:
        rest = Test(name, Op.IN, tuple(left)) if left[1:] else Test(name, Op.EQ, left[0])
        return rest, ", or a new value"
    return None, ""


def _is_of_codes(subject: Input, test: Test) -> bool:
    return test.op in (Op.EQ, Op.IN) and set(constants_of(test)) <= set(subject.codes)


def _ends(
    test: Test | None,
) -> tuple[float | None, float | None, Literal["left", "right", "both", "none"] | None]:
    if test is None or not (test.op.is_cut or test.op.is_range):
        return None, None, None
    ends = {side.op: side.operand for side in one_sided(test)}
    low, high = ends.get(Op.GT, ends.get(Op.GE)), ends.get(Op.LT, ends.get(Op.LE))
    if Op.GE in ends:
        return low, high, "both" if Op.LE in ends else "left"
    return low, high, "right" if Op.LE in ends else "none"


def _value_text(subject: Input, value: Value) -> str:
    return value if isinstance(value, str) else value_text(subject.kind, value)
