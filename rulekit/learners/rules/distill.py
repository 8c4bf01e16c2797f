"""Fit a short rule list to the answers of any program."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rulekit.errors import DataError
from rulekit.language.block import Block
from rulekit.language.program import Cost, Output, Program
from rulekit.language.rules import Rule, Yields
from rulekit.language.spelling import label_text
from rulekit.language.values import Kind
from rulekit.learners.recipe import Recipe
from rulekit.learners.rules.fitting import fit_rules
from rulekit.learners.rules.learner import RulesSettings
from rulekit.learners.rules.smoothing import Teacher
from rulekit.runtime.recount import fired
from rulekit.runtime.scoring import Scorer
from rulekit.table.columns import Table
from rulekit.table.levels import nominal
from rulekit.table.options import ReadOptions
from rulekit.table.reading import read_inputs
from rulekit.table.screening import counted
from rulekit.table.training import Training

_HELD_OUT = 0.25
_MOST_HELD_OUT = 50_000
_FEWEST_ROWS = 4
# A source's labels are sharper than a forest's votes, so at one price its list would be longer.
_STERNNESS = 2
_LARGEST = 1e150  # of a regressor's answers, so that their squares are finite
_BANDS = 16  # into which a regressor's answers are sorted


@dataclass(frozen=True)
class Distillation:
    """The short list, and how well it mimics its source on rows that it was not fitted to."""

    program: Program
    source_conditions: int
    fitted_rows: int
    held_out_rows: int
    fidelity: float  # the share of answers that agree or, for a regressor, R squared
    # For each class that the source gave on those rows: how often, and how often the list agreed.
    by_class: Mapping[Any, tuple[int, int]]

    def to_dict(self) -> dict[str, Any]:
        return {
            "rules": self.program.n_rules,
            "conditions": self.program.n_conditions,
            "source_conditions": self.source_conditions,
            "fitted_rows": self.fitted_rows,
            "held_out_rows": self.held_out_rows,
            "measure": "agreement" if self.program.output.classes else "r2",
            "fidelity": self.fidelity,
            "classes": [
                {"class": label, "rows": rows, "agreed": agreed}
                for label, (rows, agreed) in self.by_class.items()
            ],
        }

    def __str__(self) -> str:
        agreed = sum(agreed for _, agreed in self.by_class.values())
        fidelity = f"{self.fidelity:.1%} ({agreed:,} get the source's label)"
        source = f"; the source has {self.source_conditions:,}" if self.source_conditions else ""
        lines = [
            f"Fitted {counted(self.program.n_rules, 'rule')} to the source's answers on "
            f"{self.fitted_rows:,} rows, with {counted(self.program.n_conditions, 'condition')}"
            + source,
            f"Fidelity on {counted(self.held_out_rows, 'held-out row')}: "
            + (fidelity if self.by_class else f"R squared {self.fidelity:.3f}"),
        ]
        for label, (rows, agreed) in self.by_class.items():
            lines.append(f"  {label_text(label)}: {agreed:,} of {rows:,}")
        return "\n".join(lines)


def distill(
    source: Program, data: Any, *, seed: int = 0, options: ReadOptions | None = None, **given: Any
) -> Distillation:
    """The data needs no labels. Other keywords are settings of the `rules` learner."""
    settings = Recipe.of("rules", given, seed=seed).settings
    settings = replace(settings, penalty=_STERNNESS * settings.penalty)
    table = _learnable(source, data, options)
    if table.n_rows < _FEWEST_ROWS:
        raise DataError(
            f"the table has {counted(table.n_rows, 'row')}; distill needs at least "
            f"{_FEWEST_ROWS}, since it holds some out"
        )
    scorer = Scorer(source)
    answers = scorer.score(table).predictions
    if np.abs(answers).max() > _LARGEST:
        raise DataError(f"the rules give answers beyond {_LARGEST:g}, too large to take means of")
    shuffled = np.random.default_rng(seed).permutation(table.n_rows)
    held_out, fitted = np.split(shuffled, [min(int(_HELD_OUT * table.n_rows), _MOST_HELD_OUT)])

    # The source's costs are in its answers already.
    output = Output(source.output.name, source.output.classes)
    training = Training(table, output, answers).take(fitted)
    mimic = fit_rules if output.classes else _fit_numbers
    program = mimic(training, settings, seed, lambda rows: scorer.score(rows).predictions)
    found = Scorer(program).score(table.take(held_out)).predictions
    fidelity, by_class = _fidelity(output, answers[held_out], found)
    return Distillation(
        program, source.n_conditions, len(fitted), len(held_out), fidelity, by_class
    )


def _learnable(source: Program, data: Any, options: ReadOptions | None) -> Table:
    """The inputs that the source uses, with categories as learners take them."""
    used = source.used_inputs
    table = read_inputs(data, source.inputs, options, used=[item.name for item in used])
    columns = tuple(
        column if item.kind in (Kind.NUMBER, Kind.DATE) and not item.known else nominal(column)
        for item, column in zip(used, table.columns)
    )
    return replace(table, columns=columns)


def _fit_numbers(
    training: Training, settings: RulesSettings, seed: int, teacher: Teacher
) -> Program:
    """Learn bands of the answers, with squared distances as costs; then take each rule's mean."""
    table, answers = training.table, training.target
    centres = np.unique(answers)
    if len(centres) > _BANDS:
        centres = _band_centres(np.sort(answers))

    def band(numbers: np.ndarray) -> np.ndarray:
        return np.searchsorted(centres[:-1] / 2 + centres[1:] / 2, numbers).astype(np.int32)

    scaled = centres / (np.abs(centres).max() or 1)
    costs = tuple(Cost(a, p, (scaled[a] - scaled[p]) ** 2) for a, p in np.ndindex(2 * scaled.shape))
    bands = replace(training.output, classes=tuple(range(len(centres))), costs=costs)
    in_bands = Training(table, bands, band(answers))
    banded = fit_rules(in_bands, settings, seed, lambda rows: band(teacher(rows)))

    block = banded.blocks[0]
    outcomes = fired(Scorer(banded), block, table)
    rules = []
    for index, rule in enumerate(block.rules):
        own = answers[outcomes == index]
        rules.append(Rule(rule.tests, _short_mean(own, float(np.ptp(answers))), (float(len(own)),)))
    return replace(banded, output=training.output, result=Block.of(rules, Yields.NUMBER))


def _band_centres(ordered: np.ndarray) -> np.ndarray:
    """Half at even steps of rank and half at even steps of size, so that a long tail has some."""
    steps = (np.arange(_BANDS // 2) + 0.5) / (_BANDS // 2)
    by_size = ordered[0] * (1 - steps) + ordered[-1] * steps
    return np.union1d(ordered[(steps * len(ordered)).astype(int)], by_size)


def _short_mean(values: np.ndarray, spread: float) -> float:
    """Exact if the values are all alike, and else to four digits of the answers' range."""
    if not np.ptp(values):
        return float(values[0])
    return round(float(values.mean()), 3 - int(np.floor(np.log10(spread))))


def _fidelity(
    output: Output, wanted: np.ndarray, found: np.ndarray
) -> tuple[float, dict[Any, tuple[int, int]]]:
    agrees = wanted == found
    if output.classes is None:
        variance = wanted.var()
        r2 = 1 - np.mean((wanted - found) ** 2) / variance if variance else agrees.all()
        return float(r2), {}
    rows, agreed = (np.bincount(w, minlength=output.n_classes) for w in (wanted, wanted[agrees]))
    by_class = {label: (int(n), int(k)) for label, n, k in zip(output.classes, rows, agreed) if n}
    return float(agrees.mean()), by_class
