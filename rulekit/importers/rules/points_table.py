"""Import a scorecard from a table with a row for each band, as other tools and people write it."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from rulekit.errors import UnsupportedError
from rulekit.importers.features import membership
from rulekit.importers.rules.bands import (
    MISSING_MARKS,
    MISSING_WORDS,
    OTHER_WORDS,
    Interval,
    interval_in,
    is_interval_with_unit,
    items_in,
    looks_like_a_range,
    number_in,
)
from rulekit.importers.rules.building import placed
from rulekit.importers.rules.source import RuleSource
from rulekit.language.block import Block
from rulekit.language.claims import ReasonText, Scorecard
from rulekit.language.expressions import Expression, Name, Number, sum_of
from rulekit.language.program import Abstention, Input, Output, Predict, Program
from rulekit.language.rules import Op, Rule, Test, Yields
from rulekit.language.spelling import number_text
from rulekit.language.values import Kind, Value
from rulekit.passes.combining import Combiner
from rulekit.progress import log
from rulekit.table.columns import Column
from rulekit.table.frames import Frame
from rulekit.table.reading import open_frame
from rulekit.wording import listed, quoted

# What each column may be headed, in small letters and without spaces. The earlier word wins.
_HEADINGS = {
    "input": "variable characteristic feature input predictor var factor field name attribute",
    "band": "bin band attribute range interval value values category binning bucket level group",
    "points": "points score partialscore scorepoints point scorecardpoints pts",
    "least": "min minimum least from lower low lowerbound lowerlimit minvalue binmin",
    "most": "max maximum most to upper high upperbound upperlimit maxvalue binmax",
    "reason": "reasoncode",
    "rows": "count",
}
_BASE = re.compile(r"(?i)\W*(base(line)?[ _]?(points?|score)?|intercept|constant|offset)\W*")
# Among an input's bands, a word such as "base" or "constant" may be one of its values.
_BASE_AMONG_BANDS = re.compile(r"(?i)\W*(base(line)?[ _]?(points?|score)|intercept)\W*")
# optbinning's spelling of a band, whose ends it rounds to two decimals.
_ROUNDED = re.compile(r"(\(-inf|\[-?\d+\.\d\d), (-?\d+\.\d\d|inf)\)")
_FLAGS = [["false", "true"], ["0", "1"], ["no", "yes"], ["n", "y"]]
_LARGEST_TABLE = 100_000


class Band(NamedTuple):
    place: str
    points: float
    cells: dict[str, str]  # by the keys of _HEADINGS

    def quotes(self, value: str) -> bool:
        """As a printed list of categories does."""
        return f"'{value}'" in self.cells["band"]


def read(source: RuleSource) -> tuple[Program, None]:
    options = replace(source.options, as_is=False, types={}, missing=())
    base, inputs = 0.0, dict[str, list[Band]]()
    # scorecardpy joins values by %,% and leaves the commas inside them alone.
    separator = r"\s*[,;|]\s*"
    for name, band in _bands(open_frame(source.path, options)):
        if band.cells["input"] == "basepoints" or "%,%" in band.cells["band"]:
            separator = "%,%"
        if name is None:
            base += band.points
        else:
            inputs.setdefault(name, []).append(band)
    if not inputs:
        raise UnsupportedError("the table has no bands")
    seen = source.sample(inputs)
    items = [_Characteristic(n, own, source, separator, seen.get(n)) for n, own in inputs.items()]
    combiner = Combiner([item.input for item in items], Output(source.target or "points", None))
    terms: list[Expression] = [Number(base)] if base else []
    for item in items:
        name = combiner.free_name(f"{item.name}_points")
        combiner.steps.append(Block.of(item.rules(), Yields.NUMBER, name))
        terms.append(Name(name))
    total = combiner.let("points", sum_of(terms))
    program = replace(
        combiner.program(Predict(total, None, 0.0)),
        abstentions=tuple(Abstention(tests) for item in items for tests in item.uncovered),
        reasons=tuple(ReasonText(item.name, item.reason) for item in items if item.reason),
        scorecard=Scorecard(total.name),
    )
    return source.settled(program), None


def _bands(frame: Frame) -> Iterator[tuple[str | None, Band]]:
    """Each row with the name of its input, or with None if it has the base points."""
    if frame.n_rows > _LARGEST_TABLE:
        raise UnsupportedError(f"a points table may have {_LARGEST_TABLE:,} rows at most")
    places, name = _columns(frame), None
    points = frame.column_as(places["points"], Input("points", Kind.NUMBER)).stored()
    texts = {key: _texts(frame, at) for key, at in places.items()}
    for row, amount in enumerate(points):
        cells = {key: texts[key][row] if key in texts else "" for key in _HEADINGS}
        place = frame.place(row).removeprefix(f"{frame.source}, ")
        has_band = any(cells[k] for k in ("band", "least", "most"))
        title = cells["input"] or ("" if name else cells["band"])
        is_base = _BASE.fullmatch(title) and not re.search(r"\d", cells["band"])
        if is_base or (not title and _BASE_AMONG_BANDS.fullmatch(cells["band"])):
            if amount is None:
                raise UnsupportedError(f"{place}: the base has no points; fill them in")
            yield None, Band(place, float(amount), cells)
            continue
        name = cells["input"] or name
        if amount is None and not has_band:
            continue
        if name is None or not has_band or amount is None or math.isinf(float(amount)):
            lacking = "input" if name is None else "points" if has_band else "band"
            raise UnsupportedError(f"{place}: this row has no {lacking}; fill it in, or delete it")
        yield name, Band(place, float(amount), cells)


def _columns(frame: Frame) -> dict[str, int]:
    headings = [re.sub(r"[\W_]|name$(?<!^name)", "", name.lower()) for name in frame.names]
    places: dict[str, int] = {}
    for key, words in _HEADINGS.items():
        found = [headings.index(word) for word in words.split() if word in headings]
        found = [at for at in found if at not in places.values()]
        if key == "band":
            found.sort(key=lambda at: _numbers_the_bands(frame, at))
        if found:
            places[key] = found[0]
    has_ends = {"least", "most"} <= places.keys()
    if has_ends and "band" in places and _numbers_the_bands(frame, places["band"]):
        del places["band"]
    if not ((has_ends or "band" in places) and {"input", "points"} <= places.keys()):
        raise UnsupportedError(
            "a points table needs columns headed Input, Band (or Min and Max) and Points, or by "
            f"words like those; this one has {listed(map(quoted, frame.names), 10)}"
        )
    return places


def _numbers_the_bands(frame: Frame, position: int) -> bool:
    """Whether a column counts 1, 2, 3, perhaps from 0 and afresh for each input."""
    texts = [text for text in _texts(frame, position) if text]
    if not all(text.isdecimal() and len(text) < 9 for text in texts):
        return False
    return all(n <= 1 or n == last + 1 for last, n in pairwise([0, *map(int, texts)]))


def _texts(frame: Frame, position: int) -> list[str]:
    is_text = frame.is_written or frame.column(position).kind is Kind.TEXT
    column = frame.column_as(position, Input("", Kind.TEXT)) if is_text else frame.column(position)
    return [number_text(c) if isinstance(c, float) else (c or "").strip() for c in column.stored()]


class _Characteristic:
    """The bands of one input."""

    def __init__(
        self, name: str, bands: list[Band], source: RuleSource, separator: str, seen: Column | None
    ) -> None:
        self.name, self.source, self.separator, self.seen = name, source, separator, seen
        # The user may say that it is text, or the table may, though its bands look like numbers.
        self.kind = source.options.types.get(name, seen and seen.kind)
        self.is_text = self.kind == Kind.TEXT
        self.marks: set[str] = set()  # a cell may say what the band of missing values does
        self.intervals: list[tuple[Interval, Band]] = []
        self.values: dict[Value, Band] = {}
        self.gaps: dict[str, Band] = {}  # "missing" and "other"
        for band in bands:
            with placed(band.place):
                self._add(band)
        self.input = self._typed()
        if any(band.cells["band"] == "Special" for band in bands) and not source.options.as_is:
            self._refuse_rounded_cuts()
        self.uncovered = list(self._between_intervals()) if self.intervals else []
        if not (self.intervals or "other" in self.gaps or self.input.kind is Kind.BOOLEAN):
            self.uncovered.append((Test(name, Op.NOT_IN, tuple(self.values)),))
        if not self.gaps:
            self.uncovered.append((Test(name, Op.MISSING),))
        if len(codes := {band.cells["reason"] for band in bands} - {""}) > 1:
            log.warning(f"{quoted(name)} has several reason codes, so none is kept")
        self.reason = codes.pop() if len(codes) == 1 else None

    def rules(self) -> list[Rule]:
        name, gap, other = self.name, self.gaps.get("missing"), self.gaps.get("other")
        rules = [Rule((Test(name, Op.MISSING),), gap.points)] if gap else []
        for band, values in groupby(self.values, self.values.__getitem__):
            rules.append(Rule((membership(name, list(values), False),), band.points))
        for interval, band in self.intervals:
            # What lies below it has met an earlier rule, or gets no answer.
            wide = interval if other else interval._replace(low=-math.inf)
            rules.append(Rule(wide.tests(name) or (Test(name, Op.PRESENT),), band.points))
        otherwise = other.points if other else rules.pop().outcome
        return [*rules, Rule((), otherwise)]

    def _add(self, band: Band) -> None:
        text, decimal = band.cells["band"], self.source.options.decimal
        if band.cells["least"] or band.cells["most"]:
            low = number_in(band.cells["least"] or "-inf", decimal)
            high = number_in(band.cells["most"] or "inf", decimal)
            if low is not None and high is not None:
                self.intervals.append((Interval(low, math.isinf(low), high, high < math.inf), band))
                return
            text = text or band.cells["least"] or band.cells["most"]
        for part in re.split(r"(?i)%,%|(?: or|,) (?=(?:missing|nan|null)$)", text):
            if not self.is_text and (interval := interval_in(part, self.name, decimal)):
                self.intervals.append((interval, band))
            elif part.lower() == "special" and band.cells["rows"] != "0":
                self._add_codes(band)
            elif is_interval_with_unit(part, self.name):
                self._add_value(part, band)  # whole, since its commas group digits
            elif re.fullmatch(r"-?\d+,\d+", part) and decimal != "." and not self.is_text:
                if decimal is None:
                    raise UnsupportedError(f"{part} may be one number or two; give --decimal")
                self._add_value(part.replace(",", "."), band)
            elif part.lower() != "special":
                for item in items_in(part, self.separator):
                    self._add_value(item, band)

    def _add_codes(self, band: Band) -> None:
        codes = self.source.special.get(self.name, ())
        for code in codes:
            self._add_value(code if isinstance(code, str) else number_text(float(code)), band)
        if not codes and band.cells["rows"]:
            raise UnsupportedError(
                f"{band.cells['rows']} rows had special values, which the table does not list; "
                f"give them as in --special {self.name}=-9"
            )
        if not codes:
            log.warning(
                f"{band.place}: the band Special of {quoted(self.name)} is left out, since the "
                f"table does not list its values; if it has any, give --special {self.name}=-9"
            )

    def _add_value(self, text: str, band: Band) -> None:
        is_as_is = self.source.options.as_is and text.lower() in ("na", "n/a", "null")
        word = "" if is_as_is or band.quotes(text) else text.lower()
        key = "missing" if word in MISSING_WORDS else "other" if word in OTHER_WORDS else None
        if word in MISSING_MARKS:
            self.marks.add(text)
        first = self.gaps.setdefault(key, band) if key else self.values.setdefault(text, band)
        if first is not band:
            or_else = ", or give --as-is if NA is a value" if self.marks else ""
            raise UnsupportedError(
                f"{self.name} = {quoted(text)} is in this band and in that of {first.place}; "
                f"take it out of one{or_else}"
            )

    def _typed(self) -> Input:
        """Listed values become numbers or booleans, if they all look so."""
        name, texts, bands = self.name, list(map(str, self.values)), list(self.values.values())
        if not (self.intervals or texts):
            raise UnsupportedError(f"{quoted(name)} has no band for its values; add them")
        if self.kind == Kind.DATE:
            raise UnsupportedError(f"{quoted(name)} is a date; give bands of a number of days")
        remedy = f"or if the input is text, give --type {name}=text"
        # 30% may be 30 or 0.3 in the data, or that very text.
        unquoted = (text for text, band in zip(texts, bands) if not band.quotes(text))
        ranges = [text for text in unquoted if looks_like_a_range(text, name)]
        are_categories = self.is_text or self.separator == "%,%"
        if ranges and len(ranges) >= min(2, len(texts) / 2) and not are_categories:
            raise UnsupportedError(
                f"{self.values[ranges[0]].place}: the band {quoted(ranges[0])} has a unit, a "
                f"date or other words; write plain numbers, as they are in the data, {remedy}"
            )
        words = [text.lower() for text in texts]
        flags = _FLAGS if self.kind == Kind.BOOLEAN else _FLAGS[:1]
        if (pair := sorted(words)) in flags and not (self.intervals or self.is_text):
            self.values = {float(word == pair[1]): band for word, band in zip(words, bands)}
            return Input(name, Kind.BOOLEAN)
        numbers = [number_in(text, ".") for text in texts]
        if None in numbers and (self.intervals or self.kind == Kind.NUMBER):
            at = numbers.index(None)
            raise UnsupportedError(
                f"{bands[at].place}: {quoted(texts[at])} cannot be read as a band of the number "
                f"{quoted(name)}; write it as in [18, 25) or <= 25, {remedy}"
            )
        if None in numbers or (self.is_text and not self.intervals):
            return Input(name, Kind.TEXT, missing=tuple(sorted(self.marks)))
        self.values = {float(number or 0): band for number, band in zip(numbers, bands)}
        # A listed value that a band of real values would take too is a special code.
        codes = (
            v for v in map(float, self.values) if any(own.holds(v) for own, _ in self.intervals)
        )
        return Input(name, Kind.NUMBER, special=tuple(sorted(codes)))

    def _refuse_rounded_cuts(self) -> None:
        """optbinning cuts midway between two values, so only cuts of coarse ones print exactly."""
        if not all(_ROUNDED.fullmatch(band.cells["band"]) for _, band in self.intervals):
            return
        seen = self.seen if self.seen and self.seen.kind is Kind.NUMBER else None
        values = seen.places() if seen else np.empty(0)
        is_fine = (~np.isclose(values, values.round(1), 0, 1e-9, equal_nan=True)).any()
        for cut, band in ((own.high, band) for own, band in self.intervals if own.high < math.inf):
            if is_fine if seen else (cut == 0 or cut % 0.5):
                raise UnsupportedError(
                    f"{band.place}: optbinning prints cuts to two decimals, so a row with "
                    f"{self.name} near {number_text(cut)} could get another band's points; save "
                    "the table after fit(..., show_digits=8), or add --as-is to take the cuts as "
                    "they are printed"
                )

    def _between_intervals(self) -> Iterator[tuple[Test, ...]]:
        """Put them in order, refuse an overlap, and give the conditions that no band takes."""
        self.intervals.sort(key=lambda pair: pair[0])
        shared = []
        for n, ((one, band), (other, _)) in enumerate(pairwise(self.intervals)):
            if band.cells["most"] and one.high == other.low > one.low:
                self.intervals[n] = one._replace(high_is_closed=False), band
                shared.append(one.high)
        if shared:
            log.warning(
                f"{self.name} = {number_text(shared[0])} is one band's most and the next one's "
                "least, and goes to the next; to say otherwise, write bands as in (18, 25]"
            )
        edge, before = (-math.inf, True), None
        for interval, band in self.intervals:
            if interval.is_empty:
                raise UnsupportedError(f"{band.place}: this band ends before it begins; mend it")
            both = Interval(*interval[:2], *min(interval[2:], edge))
            if before and not both.is_empty:
                raise UnsupportedError(
                    f"{band.place}: this band overlaps that of {before.place}, as for a row with "
                    f"{self.name} = {number_text(both.example)}; move one of their ends"
                )
            yield from self._uncovered(Interval(*edge, *interval[:2]), before and band)
            edge, before = interval[2:], band
        yield from self._uncovered(Interval(*edge, math.inf, False), None)

    def _uncovered(self, gap: Interval, above: Band | None) -> Iterator[tuple[Test, ...]]:
        if gap.is_empty or "other" in self.gaps or (gap.low == gap.high and gap.low in self.values):
            return
        inside = tuple(value for value in self.values if gap.holds(value))
        yield (*gap.tests(self.name), *([Test(self.name, Op.NOT_IN, inside)] if inside else []))
        if above:
            example = gap.example
            for _ in inside:
                example = (example + gap.high) / 2 if example in inside else example
            log.warning(
                f"{above.place}: there is a gap below this band, so a row with {self.name} = "
                f"{number_text(example)} gets no answer"
            )
