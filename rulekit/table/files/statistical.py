"""SAS, SPSS and Stata files, with their value labels, missing codes and formats of dates."""

import io
import math
import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from rulekit.errors import DataError
from rulekit.language.program import Input
from rulekit.language.values import Kind, Label, Value
from rulekit.progress import log
from rulekit.table.columns import Column, as_floats, categories
from rulekit.table.files.opening import File, refusing
from rulekit.table.frames import Frame, Heading
from rulekit.table.libraries import PolarsFrame, any_column, polars_column
from rulekit.table.options import ReadOptions
from rulekit.wording import quoted

# pyreadstat's name for each format.
STATISTICS = {"sas7bdat": "sas7bdat", "xpt": "xport", "sav": "sav", "zsav": "sav", "dta": "dta"}
_MOST_CODES = 1000  # of a range of missing values, which a rule file lists one by one

# pyreadstat converts only some formats of dates. Each pattern gives a unit, as numpy names it,
# and how many of it make one step.
_SAS_DAYS = (
    "DATE|DAY|DOWNAME|JULDAY|JULIAN|MONNAME|MONTH|MONYY|QTRR?|YEAR|YYMON|MINGUO|NENGO"
    "|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|(WEEK|WORD)DAT[EX]|WEEK(DAY|[UVW])"
    "|(B|E|IS)8601DA|NLDATE[A-Z]*|EURDF(DD|DE|DN|DWN|MN|MY|WDX|WKX)"
)
_SAS_SECONDS = (
    "DATETIME|(DATE|MDY)AMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC)|(B|E|IS)8601D[TN]|NLDATM[A-Z]*|EURDFDT"
)
_SPSS_SECONDS = "[AEJS]?DATE|DATETIME|YMDHMS|QYR|MOYR|WKYR"
_WIDTH = r"[0-9]*\.?[0-9]*"
_SAS_DATES = {f"({_SAS_DAYS}){_WIDTH}": ("D", 1), f"({_SAS_SECONDS}){_WIDTH}": ("s", 1)}
_STATA_DATES = {
    "%-?t?d.*": ("D", 1),
    "%-?t[cC](.*[YyNnDd].*)?": ("ms", 1),  # unless it shows only the time of day
    **{f"%-?t{letter}.*": ("M", n) for letter, n in (("m", 1), ("q", 3), ("h", 6))},
    "%-?tw.*": ("W", 1),
}
_DATES = {
    **dict.fromkeys(("sas7bdat", "xpt"), ("1960", _SAS_DATES)),
    **dict.fromkeys(("sav", "zsav"), ("1582-10-14", {f"({_SPSS_SECONDS}){_WIDTH}": ("s", 1)})),
    "dta": ("1960", _STATA_DATES),
}


class StatisticsFile(PolarsFrame):
    """A column of codes can be read as its labels, and one with a date's format as dates.

    Rules that take a number get the number that is stored.
    """

    def __init__(self, file: File) -> None:
        try:
            import pyreadstat
        except ImportError:
            raise DataError(
                f"{file.name}: reading .{file.format} files needs pyreadstat; "
                "install it with: pip install 'rulekit-trees[stats]'"
            ) from None
        more = {"output_format": "polars"}
        if file.options.encoding != ReadOptions.encoding:
            more["encoding"] = file.options.encoding
        read = partial(getattr(pyreadstat, f"read_{STATISTICS[file.format]}"), **more)
        path, content = Path(file.path), file.content()
        catalogs = path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")
        errors = pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, OverflowError
        with refusing(file, f"a .{file.format} file", *errors):
            data, about = read(io.BytesIO(content))
            labels = dict(about.variable_value_labels)
            catalog = next(filter(Path.is_file, catalogs), None)
            if file.format == "sas7bdat" and catalog:
                formats = partial(pyreadstat.read_sas7bcat, **more)(str(catalog))[1].value_labels
                labels = {name: formats.get(f) for name, f in about.variable_to_label.items()}
            self.coded = data
            if file.format in ("sav", "zsav"):  # the others' missing codes, as .a, are no numbers
                read = partial(read, user_missing=True, disable_datetime_conversion=True)
                about = read(io.BytesIO(content), metadataonly=True)[1]
                if any(g["lo"] != g["hi"] for own in about.missing_ranges.values() for g in own):
                    self.coded = read(io.BytesIO(content))[0]
        data = data.with_columns(pl.col(pl.String).replace("", None))
        super().__init__(Heading(data.columns, file.name, file.options), dict(enumerate(data)))
        self.labels: list[Mapping[Value, str]] = [labels.get(name) or {} for name in data.columns]
        self.gaps = [about.missing_ranges.get(name, ()) for name in data.columns]
        self.formats = [about.original_variable_types.get(name) or "" for name in data.columns]
        self.origin, self.date_formats = _DATES[file.format]

    def column(self, index: int, nominal: bool = False) -> Column:
        """Labels, if every value has one. Missing codes are recorded, for tables without them."""
        if dates := self._as_dates(index):
            return dates
        column = super().column(index, nominal)
        if column.kind not in (Kind.NUMBER, Kind.TEXT):
            return column
        codes, labels = self._missing_codes(index), self.labels[index]
        if self._is_labelled(index, column):
            column = self._as_labels(index)
            codes = {labels[code] for code in codes if code in labels}
            codes.difference_update(column.levels or ())
        return replace(column, missing=tuple(sorted({*column.missing, *codes})))

    def answers(self, index: int, kind: Kind | None, classes: Collection[Label] = ()) -> Column:
        is_coded = kind is Kind.NUMBER or self._knows_codes(index, classes)
        return super().column(index) if is_coded else self.column(index)

    def column_as(self, index: int, declared: Input, exact: bool = False) -> Column:
        labels, known, found = self.labels[index], declared.known or (), None
        if declared.kind is Kind.DATE:
            found = self._as_dates(index)
        elif declared.kind is Kind.TEXT and labels and not self._knows_codes(index, known):
            stored = super().column(index)
            is_meant = stored.kind is Kind.NUMBER or not set(known).isdisjoint(labels.values())
            found = self._as_labels(index) if is_meant or self._is_labelled(index, stored) else None
        if found is None:
            return super().column_as(index, declared, exact)
        return self._holding(found).column_as(index, declared, exact)

    def _holding(self, column: Column) -> Frame:
        return Frame(self.names, self.n_rows, lambda _: column, self.source, self.options)

    def _knows_codes(self, index: int, known: Collection[Label | Value]) -> bool:
        """Whether rules were written for the codes of a text column, and not for their labels."""
        labels = self.labels[index]
        codes = {code for code in labels if isinstance(code, str)}
        return len(codes.intersection(known)) > len(set(labels.values()).intersection(known))

    def _is_labelled(self, index: int, column: Column) -> bool:
        labels = self.labels[index]
        return bool(labels) and set(categories(column).levels or ()) <= labels.keys()

    def _as_labels(self, index: int) -> Column:
        labels, codes = self.labels[index], super().column(index).stored()
        text_of = {c: c if isinstance(c, str) else f"{c:.15g}" for c in set(codes) if c is not None}
        texts = [None if code is None else labels.get(code, text_of[code]) for code in codes]
        return polars_column(self.names[index], pl.Series(texts, dtype=pl.String))

    def _as_dates(self, index: int) -> Column | None:
        """A month or a quarter is its first day."""
        units = (u for f, u in self.date_formats.items() if re.fullmatch(f, self.formats[index]))
        if not self.series[index].dtype.is_numeric() or not (found := next(units, None)):
            return None
        (unit, step), counts = found, np.floor(as_floats(self.fetch(index)))
        if unit == "W":  # Stata starts 52 weeks afresh in each year
            moments = _after(self.origin, counts // 52, "Y") + (counts % 52 * 7).astype("m8[D]")
        else:
            moments = _after(self.origin, counts * step, unit)
        return self._holding(any_column(self.names[index], moments)).column(index)

    def _missing_codes(self, index: int) -> set[Value]:
        """Of a range: its whole numbers, if they are few, and whatever else occurs in it."""
        found: set[Value] = set()
        for low, high in ((gap["lo"], gap["hi"]) for gap in self.gaps[index]):
            if low == high:
                found.add(low)
                continue
            cells = self.coded[:, index]
            codes = set(cells.filter(cells.is_between(low, high)))
            if high - low < _MOST_CODES:
                codes.update(map(float, range(math.ceil(low), math.floor(high) + 1)))
            name = quoted(self.names[index])
            place = f"{self.source}: {name} is missing from {low:g} to {high:g}"
            if len(codes) > _MOST_CODES:
                raise DataError(
                    f"{place}, in more ways than a rule file can list; recode them as one value"
                )
            if high - low >= _MOST_CODES or any(code % 1 for code in codes):
                log.warning(f"{place}, but in other tables only the codes that occur here will be")
            found |= codes
        return found


def _after(origin: str, counts: np.ndarray, unit: str) -> np.ndarray:
    return (np.datetime64(origin) + counts.astype(f"m8[{unit}]")).astype("M8[D]")
