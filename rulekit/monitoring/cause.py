"""Find the input that explains a shift in the answers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from rulekit.language.program import Program
from rulekit.language.values import Kind
from rulekit.learners.records.bands import Bands
from rulekit.learners.records.histograms import Bins
from rulekit.learners.records.profile import Profile, answers_for
from rulekit.monitoring.sample import Sample
from rulekit.monitoring.stability import Stability
from rulekit.runtime.scoring import Scorer
from rulekit.statistics import psi
from rulekit.table.columns import Table, column_of

_MAX_SUSPECTS, _WEAK_SUSPECTS = 10, 3
_LEAST_EXPLAINED = 0.25


@dataclass(frozen=True)
class Cause:
    input: str
    explained: float  # the share of the answers' shift that goes if it is put back as it was


def cause_of(
    program: Program, profile: Profile, sample: Sample, inputs: Sequence[Stability]
) -> Cause | None:
    """Put each suspect back as it was, in a sample, and see how far the answers return.

    The suspects are the inputs that breach, or else those that moved most, which come first.
    """
    suspects = [item for item in inputs if item.breach][:_MAX_SUSPECTS] or inputs[:_WEAK_SUSPECTS]
    if profile.score is None or not suspects:
        return None
    scorer, bins = Scorer(program), profile.score

    def shift(rows: Table) -> float:
        predictions, score = answers_for(scorer, rows)
        index = psi(bins.rows, bins.count(score))
        if profile.flagged is None:
            return index
        flagged = np.count_nonzero(predictions == program.event)
        usual = np.array([profile.flagged, bins.rows.sum() - profile.flagged])
        return index + psi(usual, np.array([flagged, rows.n_rows - flagged]))

    def restored(name: str) -> Iterator[Table]:
        yield sample.table({name: _in_bins(profile.inputs[name], sample.cells[name])})
        if name in profile.bands:
            yield sample.table({name: _in_bands(profile.bands[name], sample.cells[name])})

    before = shift(sample.table())
    after = {item.name: min(map(shift, restored(item.name))) for item in suspects}
    name = min(after, key=after.__getitem__)
    explained = 1 - after[name] / before if before else 0.0
    return Cause(name, explained) if explained >= _LEAST_EXPLAINED else None


def _moves(places: np.ndarray, usual: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The fewest cells that must move for the `usual` histogram, and the bins that they fill."""
    wanted = np.diff(np.rint(usual.cumsum() / usual.sum() * len(places)), prepend=0)
    excess = np.bincount(places, minlength=len(wanted)) - wanted.astype(np.intp)
    order = np.random.default_rng(0).permutation(len(places))
    moved = np.concatenate([order[places[order] == b][: max(n, 0)] for b, n in enumerate(excess)])
    return moved, np.repeat(np.arange(len(excess)), np.maximum(-excess, 0))


def _in_bands(bands: Bands, cells: np.ndarray) -> np.ndarray:
    """The cells with the reference's share in each of the model's bands."""
    moved, homes = _moves(bands.places(column_of("", bands.axis.subject.kind, cells)), bands.rows)
    restored = cells.copy()
    restored[moved] = np.array(list(map(bands.axis.example, bands.cells)), cells.dtype)[homes]
    return restored


def _in_bins(bins: Bins, cells: np.ndarray) -> np.ndarray:
    """The cells with the reference's histogram. Those that move keep their order."""
    (moved, homes), restored = _moves(bins.places(cells), bins.rows), cells.copy()
    if not bins.edges:
        rare = next(iter(sorted((bins.known or set()) - set(bins.values))), None)
        restored[moved] = np.array([None, None, *bins.values, rare], cells.dtype)[homes]
        return restored
    first, *inner, last = bins.edges
    lows = np.array([np.nan, first, first, *inner, *bins.values, last])[homes]
    highs = np.array([np.nan, first, *inner, last, *bins.values, last])[homes]
    values = lows + np.random.default_rng(0).random(len(homes)) * (highs - lows)
    is_whole = bins.kind is Kind.DATE or not (np.array(bins.edges) % 1).any()
    restored[moved[cells[moved].argsort(kind="stable")]] = np.floor(values) if is_whole else values
    return restored
