"""Compare one input, or the score, with its reference, and say what changed."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from rulekit.language.values import Kind, Value
from rulekit.learners.records.bands import Bands
from rulekit.learners.records.histograms import ABOVE, BELOW, INNER, MISSING, UNSEEN, Bins
from rulekit.statistics import homogeneity, psi
from rulekit.table.columns import look_alikes
from rulekit.table.privacy import is_common
from rulekit.wording import amount, listed, percent, quoted, shortened

_SHOWN_VALUES = 3
_SMALL_SHARE = 0.005  # a bin that stays under this may change by any factor
_FEW_ROWS = 5  # expected in a bin, below which the G-test finds too much
_UNIT_FACTOR = 1.5  # less than this is a shift, and not another unit
_UNIT_SPREAD = 1.3  # how far the factor may vary from bin to bin


class Limits(NamedTuple):
    """A breach is a change that is as large as its limit, and that chance does not explain."""

    chance: float  # the p-value below which it does not
    psi: float = 0.1
    missing: float = 0.05  # a change in the share of missing rows
    novel: float = 0.01  # a rise in the share that is out of range or unseen
    faulty: float = 0.001  # the same, if it is down to one code or to look-alikes
    flagged: float = 1.5  # the factor by which the share flagged rises or falls
    factor: float = 3.0  # the same for one bin, of which PSI makes little if it is small
    odds: float = 1.5  # the factor between the predicted and the observed odds of the event
    auc: float = 0.05  # a fall from the held-out figure


GROSS = Limits(chance=1e-6, psi=1.0, missing=0.25, novel=0.1, faulty=0.02, factor=math.inf)


@dataclass(frozen=True)
class Bin:
    name: str
    expected: float  # the share of the reference rows
    observed: float  # the share of the new rows


@dataclass(frozen=True)
class Stability:
    """Shares are of all the rows."""

    name: str
    psi: float
    breach: bool
    findings: list[str]  # what changed, in words, if there is a breach
    missing: float
    expected_missing: float
    out_of_range: float
    unseen: float  # look-alikes included, unless they were read as known values
    look_alikes: float
    bins: list[Bin]
    band_psi: float | None = None  # on the model's own bands and sets, if the reference has them
    bands: list[Bin] = field(default_factory=list)


def stability_of(
    name: str,
    bins: Bins,
    rows: np.ndarray,
    limits: Limits,
    unseen: Counter[Value] | None = None,
    cells: np.ndarray | None = None,
    mended: float = 0.0,
) -> Stability:
    """`rows` are the new rows in each bin. A sample of their `cells` helps to name the change.

    `mended` is the share of look-alikes that were read as known values.
    """
    unseen, n_rows = unseen or Counter(), rows.sum()
    expected, observed = bins.rows / bins.rows.sum(), rows / n_rows
    outside = [BELOW, ABOVE] if bins.edges else [UNSEEN]
    novel = float(observed[outside].sum())
    alike = look_alikes(unseen, list(bins.known or ())) if bins.kind is Kind.TEXT else {}
    alike_share = sum(unseen[text] for text in alike) / n_rows
    code = _missing_code(bins, observed - expected, cells) if bins.edges else None

    # The reference's own extremes, and its categories of one row, would have been novel too.
    usual = bins.rows[outside].sum() + (2 if bins.edges else bins.once)
    is_fault = alike_share >= limits.faulty or (code is not None and not _is_inside(bins, code))
    is_novel = novel - usual / bins.rows.sum() >= (limits.faulty if is_fault else limits.novel)
    is_novel = is_novel and differs(usual, bins.rows.sum(), novel * n_rows, n_rows, limits)
    missing_moved = abs(observed[MISSING] - expected[MISSING]) >= limits.missing and differs(
        bins.rows[MISSING], bins.rows.sum(), rows[MISSING], n_rows, limits
    )
    index = psi(bins.rows, rows)
    is_shifted = index >= limits.psi and homogeneity(bins.rows, rows) < limits.chance

    findings = []
    if is_novel or missing_moved or is_shifted:
        if bins.edges:
            findings += _number_findings(bins, novel if is_novel else 0, code, cells)
        elif is_novel:
            findings += _category_findings(bins, unseen, alike, n_rows)
        if missing_moved:
            was, now = expected[MISSING], observed[MISSING]
            gaps = "empty: missing in every row" if now == 1 else f"missing in {percent(now)}"
            findings.append(f"{gaps}, against {percent(was)} expected")
        # What has been named may be a small part of a wider move.
        named = 2 * (novel + abs(observed[MISSING] - expected[MISSING]))
        is_wider = is_shifted and code is None and abs(observed - expected).sum() / 2 > named
        if not findings or (is_wider and not _unit_factor(bins, cells)):
            findings.append(_shift_finding(bins, expected, observed))
    elif (at := _most_changed(bins.rows, rows, limits, [MISSING, *outside])) is not None:
        findings = [_share_finding(bins.names()[at], expected[at], observed[at])]
    return Stability(
        name,
        index,
        bool(findings),
        findings,
        float(observed[MISSING]),
        float(expected[MISSING]),
        novel if bins.edges else 0.0,
        0.0 if bins.edges else novel,
        float(alike_share + mended),
        _occupied(bins.names(), expected, observed),
    )


def with_bands(found: Stability, bands: Bands, rows: np.ndarray, limits: Limits) -> Stability:
    """Add the comparison on the model's own bands, in which `rows` are the new rows."""
    expected, observed = bands.rows / bands.rows.sum(), rows / rows.sum()
    index, names = psi(bands.rows, rows), [shortened(name) for name in bands.names]
    if index >= limits.psi and homogeneity(*_pooled(bands.rows, rows)) < limits.chance:
        # Of two bands that trade rows, the smaller tells more.
        at: int | None = int((abs(observed - expected) * (1 - expected / 2)).argmax())
    else:
        at = _most_changed(bands.rows, rows, limits)
    findings = found.findings
    if at is not None and not findings:
        findings = [_share_finding(names[at], expected[at], observed[at])]
    shares = _occupied(names, expected, observed)
    return replace(found, breach=bool(findings), findings=findings, band_psi=index, bands=shares)


def _occupied(names: Sequence[str], expected: np.ndarray, observed: np.ndarray) -> list[Bin]:
    shares = zip(names, expected.tolist(), observed.tolist())
    return [Bin(*share) for share in shares if share[1] or share[2]]


def _pooled(usual: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
    """Both histograms, with thin bins joined to their neighbours."""
    sizes = (usual + rows) * min(usual.sum(), rows.sum()) / (usual + rows).sum()
    joined = ((sizes.cumsum() - sizes / 2) // _FEW_ROWS).astype(np.intp)
    places = np.unique(joined, return_inverse=True)[1]
    return [np.bincount(places, side) for side in (usual, rows)]


def _most_changed(
    usual: np.ndarray, rows: np.ndarray, limits: Limits, skipped: Sequence[int] = ()
) -> int | None:
    """A bin whose share has changed by a large factor, as when a rare flag sticks."""
    less, more = np.sort([usual / usual.sum(), rows / rows.sum()], axis=0)
    is_large = (more >= _SMALL_SHARE) & (less < more / limits.factor)
    is_large[list(skipped)] = False
    each = limits._replace(chance=limits.chance / len(rows))
    places = sorted(np.flatnonzero(is_large).tolist(), key=lambda at: less[at] - more[at])
    real = (at for at in places if differs(usual[at], usual.sum(), rows[at], rows.sum(), each))
    return next(real, None)


def differs(usual: float, n_usual: float, found: float, n_found: float, limits: Limits) -> bool:
    """Whether two proportions differ by more than chance."""
    sides = np.array([[usual, n_usual - usual], [found, n_found - found]]).clip(min=0)
    return homogeneity(*sides) < limits.chance


def _is_inside(bins: Bins, number: float) -> bool:
    return bins.edges[0] <= number <= bins.edges[-1]


def _missing_code(bins: Bins, rise: np.ndarray, cells: np.ndarray | None) -> float | None:
    """A number that seems to stand for missing: it fills a bin outside the range, or the gaps."""
    if cells is None:
        return None
    places, ends = bins.places(cells), (BELOW, len(rise) - 1)
    for place in dict.fromkeys([*ends, 2 + int(rise[bins.in_range].argmax())]):
        values, sizes = np.unique(cells[places == place], return_counts=True)
        if sizes.max(initial=0) < 3 or rise[place] <= 0:
            continue
        if place in ends:
            # A round step past the last edge, such as the next year of age, is no code.
            distance = abs(values[sizes.argmax()] - bins.edges[0 if place == BELOW else -1])
            is_far = distance > (bins.edges[-1] - bins.edges[0]) / 2 or rise[MISSING] < 0
            is_code = is_far and sizes.max() >= 0.8 * sizes.sum()
        else:
            is_code = min(rise[place], sizes.max() / len(cells)) > -rise[MISSING] / 2 > 0.01
        if is_code:
            return float(values[sizes.argmax()])
    return None


def _unit_factor(bins: Bins, cells: np.ndarray | None) -> float | None:
    """The one factor by which the quantiles have moved, if there is one."""
    inner = bins.rows[bins.in_range]
    if cells is None or bins.kind is not Kind.NUMBER or len(inner) < 3:
        return None
    present = cells[np.isfinite(cells) & ~np.isin(cells, bins.values)]
    cuts = np.array(bins.edges[1:-1])
    if not len(present) or not inner.any():
        return None
    # Just past each cut, since rows may be tied on either side of it.
    shares = (inner.cumsum()[:-1] + inner[1:] / 10) / inner.sum()
    factors = np.quantile(present, shares, method="lower")[cuts != 0] / cuts[cuts != 0]
    factor = float(np.median(factors))
    if factor <= 0 or abs(math.log(factor)) < math.log(_UNIT_FACTOR):
        return None
    # A shifted population can mimic a small factor, so that must hold more closely.
    spread = min(_UNIT_SPREAD, max(factor, 1 / factor) ** 0.15)
    is_near = (factors > factor / spread) & (factors < factor * spread)
    return factor if is_near.mean() >= 0.7 else None


def _number_findings(
    bins: Bins, outside: float, code: float | None, cells: np.ndarray | None
) -> list[str]:
    span = f"{bins.shown(bins.edges[0])} to {bins.shown(bins.edges[-1])}"
    beyond = f"{percent(outside)} of the rows are outside the range {span}"
    if code is not None and (outside or _is_inside(bins, code)):
        guess = f"{bins.shown(code)} looks like a code for missing"
        return [f"{guess}: {beyond}" if outside else guess]
    if factor := _unit_factor(bins, cells):
        times = max(factor, 1 / factor)
        size = amount(float(f"{times:.{2 if times < 20 else 1}g}"))
        guess = f"values are about {size} times {'larger' if factor > 1 else 'smaller'}"
        return [f"{guess}, as if in another unit", *([beyond] if outside else [])]
    return [beyond] if outside else []


def _category_findings(
    bins: Bins, unseen: Counter[Value], alike: Mapping[str, str], n_rows: float
) -> list[str]:
    ranked, findings = [value for value, _ in unseen.most_common()], []
    if variants := [str(value) for value in ranked if value in alike]:
        pairs = (f"{quoted(text)} for {quoted(alike[text])}" for text in variants)
        share = percent(sum(unseen[text] for text in variants) / n_rows)
        findings.append(
            f"{share} of the rows differ from a known value in case or spacing, and do not match "
            f"it: {listed(pairs, _SHOWN_VALUES)}"
        )
    if new := [value for value in ranked if value not in alike]:
        share = percent(sum(unseen[value] for value in new) / n_rows)
        common = (bins.shown(value) for value in new if is_common(unseen[value], n_rows))
        values = listed(common, _SHOWN_VALUES + 1) or "each in only a few rows"
        findings.append(f"{share} of the rows have unseen values: {values}")
    return findings


def _shift_finding(bins: Bins, expected: np.ndarray, observed: np.ndarray) -> str:
    """The widest gap: at an edge for ordered values, or else in one bin."""
    names = bins.names()
    if bins.edges:
        names += [f"{bins.shown(edge)} or more" for edge in bins.edges[1:-1]]
        expected, observed = (
            np.append(shares, shares[bins.in_range][::-1].cumsum()[-2::-1] + shares[ABOVE])
            for shares in (expected, observed)
        )
    elif ranked := [value for value in bins.order if value in bins.values]:
        names += [f"{bins.shown(value)} or higher" for value in ranked[1:-1]]
        places = [bins.values.index(value) for value in reversed(ranked)]
        expected, observed = (
            np.append(shares, shares[INNER][places].cumsum()[-2:0:-1])
            for shares in (expected, observed)
        )
    widest = int(np.abs(observed - expected).argmax())
    return _share_finding(names[widest], expected[widest], observed[widest])


def _share_finding(name: str, expected: float, observed: float) -> str:
    was, now = percent(expected), percent(observed)
    return f"shifted: {name} in {now} of the rows, against {was} expected"
