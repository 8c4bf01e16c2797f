"""Fit a short rule list, or a scorecard, to the answers of any program."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from rulekit.errors import DataError, SettingError
from rulekit.language.block import Block
from rulekit.language.program import Cost, Output, Program
from rulekit.language.rules import Rule, Yields
from rulekit.language.spelling import label_text
from rulekit.language.values import Kind, Label
from rulekit.learners.decisions.strategy import with_values_of
from rulekit.learners.recipe import Recipe
from rulekit.learners.records.profile import with_profile
from rulekit.learners.records.provenance import with_provenance
from rulekit.learners.rules.coverage import Coverage
from rulekit.learners.rules.fitting import fit_rules
from rulekit.learners.rules.learner import RulesSettings
from rulekit.learners.scorecard.card import ScorecardSettings
from rulekit.learners.scorecard.fitting import fit_card
from rulekit.learners.teaching.teacher import Source
from rulekit.runtime.recount import fired
from rulekit.runtime.scoring import Scorer
from rulekit.table.columns import Table, nominal
from rulekit.table.data import ColumnData, Data
from rulekit.table.frames import Wanted
from rulekit.table.options import DEFAULT_OPTIONS, ReadOptions
from rulekit.table.privacy import without_rare_values
from rulekit.table.reading import inputs_of, open_frame, recorded_weight, without_answers
from rulekit.table.training import Training
from rulekit.table.weights import drawn
from rulekit.wording import counted, listed, quoted

_HELD_OUT = 0.25
_MOST_HELD_OUT = 50_000
_FEWEST_ROWS = 4
# A source's labels are sharper than a forest's votes, so at one price their list would be longer.
_LABELS_PENALTY = 2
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
    by_class: Mapping[Label, tuple[int, int]]
    # The mean distance from the source's probabilities: half the sum of their differences.
    probability_error: float | None = None
    probability_r2: float | None = None  # the share of their variance that the list keeps

    def to_dict(self) -> dict[str, object]:
        return {
            "rules": self.program.n_rules,
            "conditions": self.program.n_conditions,
            "source_conditions": self.source_conditions,
            "fitted_rows": self.fitted_rows,
            "held_out_rows": self.held_out_rows,
            "measure": "agreement" if self.program.output.classes else "r2",
            "fidelity": self.fidelity,
            "probability_error": self.probability_error,
            "probability_r2": self.probability_r2,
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
        if self.probability_error is not None:
            lines.append(
                f"Probabilities: {self.probability_error:.3f} from the source's on average, "
                f"R squared {self.probability_r2:.3f}"
            )
        return "\n".join(lines)


def distill(
    source: Program,
    data: Data,
    *,
    learner: str = "rules",
    seed: int = 0,
    weight: ColumnData | None = None,
    count: ColumnData | None = None,
    options: ReadOptions | None = None,
    **given: object,
) -> Distillation:
    """The data needs no labels. Other keywords are settings of the learner."""
    fits: dict[str, Callable[[Training, Scorer, Any, int], Program]] = {
        "rules": _fit_classes if source.output.classes else _fit_numbers,
        "scorecard": _fit_card,
    }
    if learner not in fits:
        raise SettingError(f"distill makes {listed(fits, word='or')}, not {quoted(learner)}")
    recipe = Recipe.of(learner, given, seed=seed)
    table, scorer = _learnable(source, data, weight, count, options), Scorer(source)
    answers = scorer.score(table).predictions
    answered = np.flatnonzero(answers >= 0 if source.output.classes else answers == answers)
    if len(answered) < _FEWEST_ROWS:
        raise DataError(
            f"the rules answer for {counted(len(answered), 'row')} of the table; distill needs at "
            f"least {_FEWEST_ROWS}, since it holds some out"
        )
    if np.abs(answers[answered]).max() > _LARGEST:
        raise DataError(f"the rules give answers beyond {_LARGEST:g}, too large to take means of")
    shuffled = np.random.default_rng(seed).permutation(answered)
    held_out, fitted = np.split(shuffled, [min(int(_HELD_OUT * len(answered)), _MOST_HELD_OUT)])

    # The source's costs are in its answers already.
    output = Output(source.output.name, source.output.classes, event=source.event)
    training = Training(table, output, answers).take(fitted)
    program = fits[learner](training, scorer, recipe.settings, seed)
    program = replace(without_rare_values(program, table), calibration=source.calibration)
    made = replace(recipe.provenance, distilled=True)
    program = with_profile(with_provenance(program, training, made), training)
    program = with_values_of(source, program)
    tested, has_classes = table.take(held_out), bool(output.classes)
    wanted, found = (s.score(tested, proba=has_classes) for s in (scorer, Scorer(program)))
    report = Distillation(
        program,
        source.n_conditions,
        len(fitted),
        len(held_out),
        *_fidelity(output, wanted.predictions, found.predictions),
    )
    if wanted.probabilities is None or found.probabilities is None:
        return report
    theirs, ours = _shares(wanted.probabilities), found.probabilities
    error, r2 = float(abs(theirs - ours).sum(axis=1).mean() / 2), _r_squared(theirs, ours)
    return replace(report, probability_error=error, probability_r2=r2)


def _fit_labels(
    training: Training, labels: Callable[[Table], np.ndarray], settings: RulesSettings, seed: int
) -> Program:
    one_hot = np.eye(training.output.n_classes, dtype=np.float32)
    settings = replace(settings, objective="labels", penalty=_LABELS_PENALTY * settings.penalty)
    return fit_rules(training, settings, seed, lambda rows: one_hot[labels(rows)])


def _fit_classes(training: Training, scorer: Scorer, settings: RulesSettings, seed: int) -> Program:
    """Each rule gets the label that the source gives to most of its rows."""
    source = partial(_probabilities, scorer)
    if settings.objective == "labels":
        program = _fit_labels(training, lambda rows: scorer.score(rows).predictions, settings, seed)
    else:
        program = fit_rules(training, replace(settings, objective="risk"), seed, source)
    block = Block.of(Coverage(training).counted(program.blocks[0].rules))
    return _with_expected_counts(replace(program, result=block), training.table, source)


def _fit_card(
    training: Training, scorer: Scorer, settings: ScorecardSettings, seed: int
) -> Program:
    """The cut-off is the one that agrees with most of the source's labels."""
    source, table = partial(_probabilities, scorer), training.table
    program = fit_card(training, settings, seed, source)
    total = program.blocks[-1].subjects  # all that the cut-off tests
    points, place = np.unique(Scorer(program).values(table, total)[0], return_inverse=True)
    agreement = np.bincount(place.ravel(), np.where(training.target == program.event, 1, -1))
    cut = np.r_[points[0] - 1, points][np.r_[0, agreement.cumsum()].argmax()]
    flags, rest = program.blocks[-1].rules
    flags = flags._replace(tests=(flags.tests[0]._replace(operand=float(cut)),))
    program = replace(program, result=program.blocks[-1].with_rules([flags, rest]))
    return _with_expected_counts(program, table, source)


def _with_expected_counts(program: Program, table: Table, source: Source) -> Program:
    """Count each row towards every class by the source's probability for it."""
    own, shares, blocks = Scorer(program), source(table), []
    for block in program.blocks:
        outcomes = fired(own, block, table)
        counts = np.column_stack([np.bincount(outcomes, s, block.n_outcomes) for s in shares.T])
        counts = np.vectorize(_short_count, otypes=[float])(counts)
        estimated = np.flatnonzero((counts != block.counts).any(axis=1))
        blocks.append(replace(block, counts=counts, approximate=frozenset(estimated.tolist())))
    return program.with_blocks(blocks)


def _probabilities(scorer: Scorer, rows: Table) -> np.ndarray:
    return _shares(np.asarray(scorer.score(rows, proba=True).probabilities))


def _shares(probabilities: np.ndarray) -> np.ndarray:
    """Normalise, since a hand-written formula may not. A row with no answer gets even shares."""
    shares = np.nan_to_num(probabilities).clip(0, 1)
    shares[~shares.any(axis=1)] = 1
    return shares / shares.sum(axis=1, keepdims=True)


def _short_count(count: float) -> float:
    return round(count, 2) if count >= 1 else float(f"{count:.2g}")


def _learnable(
    source: Program,
    data: Data,
    weight: ColumnData | None,
    count: ColumnData | None,
    options: ReadOptions | None,
) -> Table:
    """The inputs that the source uses, with categories as learners take them.

    Rows are drawn by their weights: the source gives the answers, so a repeated one adds no noise.
    """
    used = source.used_inputs
    wanted = Wanted.by(source, columns=[name for name in (weight, count) if isinstance(name, str)])
    wanted = replace(wanted, optional=list(filter(None, [source.provenance.weight_column])))
    frame = open_frame(data, options or DEFAULT_OPTIONS, wanted)
    weight = recorded_weight(source, frame, count) if weight is None else weight
    rows = without_answers(frame, inputs_of(frame, source.inputs, wanted.used), weight, count)
    table = rows.table
    if rows.weights is not None:
        table = table.take(drawn(rows.weights, table.n_rows))
    columns = tuple(
        column if item.kind in (Kind.NUMBER, Kind.DATE) and not item.known else nominal(column)
        for item, column in zip(used, table.columns)
    )
    return replace(table, columns=columns)


def _fit_numbers(training: Training, scorer: Scorer, settings: RulesSettings, seed: int) -> Program:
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
    banded = _fit_labels(
        in_bands, lambda rows: band(scorer.score(rows).predictions), settings, seed
    )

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
) -> tuple[float, dict[Label, tuple[int, int]]]:
    agrees = wanted == found
    if output.classes is None:
        return _r_squared(wanted, found), {}
    rows, agreed = (np.bincount(w, minlength=output.n_classes) for w in (wanted, wanted[agrees]))
    by_class = {label: (int(n), int(k)) for label, n, k in zip(output.classes, rows, agreed) if n}
    return float(agrees.mean()), by_class


def _r_squared(wanted: np.ndarray, found: np.ndarray) -> float:
    spread, error = wanted.var(axis=0).mean(), np.mean((wanted - found) ** 2)
    return float(
        1 - error / spread
        if spread > 1e-18 * np.mean(wanted**2)
        else np.allclose(wanted, found, atol=0.005)
    )
