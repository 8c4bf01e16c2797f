"""The steps of the `scorecard` learner, from rows to a program.

Numbers are cut into at most 64 bins at round values. A smooth additive model estimates each row's
risk, helped by small boosted trees if you allow interactions. The card is fitted to a blend of
that estimate and the labels, which has less noise than the labels alone. The search adds, moves
and drops cuts to minimise log loss plus a price for each condition, and judges each move with all
the other points refitted. A cut must keep the shape plain, and its two event rates half a standard
error apart. The points are then rounded one at a time, the rest making up for each, and bands that
still break a rule are merged.

With a direction, an input's rounded points go only one way, in its own block and in every
interaction.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from rulekit.errors import SettingError
from rulekit.language.block import Block
from rulekit.language.claims import Baseline, Scale, Scorecard
from rulekit.language.expressions import Expression, Name, Number, sum_of
from rulekit.language.program import Let, Predict, Program, Step
from rulekit.language.values import Kind
from rulekit.learners.decisions.cutoff import break_even, by_threshold
from rulekit.learners.scorecard.blocks import BlockConverter, card_features
from rulekit.learners.scorecard.card import ScorecardSettings
from rulekit.learners.scorecard.scaling import with_scale
from rulekit.learners.scorecard.search import Penalty, search
from rulekit.learners.scorecard.shapes import FEWEST_ROWS, Outcomes, Shapes
from rulekit.learners.scorecard.terms import Design, Term, Weights
from rulekit.learners.shared.binning import BinnedRows, Feature, as_ordered, binned
from rulekit.learners.shared.sampling import search_sample
from rulekit.learners.teaching.additive import fit_additive
from rulekit.learners.teaching.boosting import boost
from rulekit.learners.teaching.teacher import Source, label_share
from rulekit.learners.trees.sorting import filled
from rulekit.passes.combining import Combiner
from rulekit.progress import log, progress
from rulekit.runtime.recount import recount
from rulekit.table.training import Training
from rulekit.wording import counted, quoted

_PRICE = 0.031  # of a condition, per unit of noise and at a penalty of 1
_PLAIN_PRICE = 0.017  # for plain shapes and no interactions, which leave less room for chance
_LABEL_SHARE = 0.25
_ALIKE_CUTS = 4  # neighbouring cuts that count as one try
_MOST_FEATURES = 200  # of a wider table, the strongest are searched
_MOST_CONDITIONS = 300


def fit_card(
    training: Training, settings: ScorecardSettings, seed: int, source: Source | None = None
) -> Program:
    """With a source, fit its probabilities in place of the labels."""
    training = checked(training)
    with progress("Learning a scorecard", 1):
        fit = Fit(training, settings, seed, source)
        _, base, blocks = fit.card(fit.penalty, settings.scale, {}, {})
        if not blocks and fit.shapes.outcomes.copies.sum() < 2 * fit.shapes.limits.rows:
            log.warning(
                f"the table has too few rows for two bands of {FEWEST_ROWS}; "
                "--set min_band=0 allows smaller ones"
            )
        combiner = Combiner(training.inputs, training.output)
        total = combiner.let("points", Number(0.0))
        line = Scorecard(total.name, baseline=Baseline.AVERAGE)
        blank = replace(combiner.program(Predict(total, None, 0.0)), scorecard=line)
        blank = with_scale(blank, settings.scale, training.output, training.event or 0)
        return recount(labelled(with_points(blank, base, blocks)), training)


def checked(training: Training) -> Training:
    """The rows with their event settled, if a card can be learned from them."""
    output = training.output
    if output.classes is None:
        raise SettingError(f"a scorecard needs two classes, and {quoted(output.name)} is a number")
    if output.n_classes != 2:
        # scikit-learn looks for the middle sentence.
        raise SettingError(
            f"{quoted(output.name)} has {counted(output.n_classes, 'class', 'classes')}. "
            "Only binary classification is supported. Use the learner rules, not scorecard"
        )
    return training.with_event()


class Fit:
    """The binned rows of one fit, with the teacher's targets, and the penalty on length."""

    def __init__(
        self,
        training: Training,
        settings: ScorecardSettings,
        seed: int,
        source: Source | None = None,
        old: Sequence[Block] = (),
    ) -> None:
        random = np.random.default_rng(seed)
        # An old card may tell an input's gaps from its default.
        tests = (test for block in old for test in block.tests.objects())
        unfilled = {test.subject for test in tests if test.or_missing or test.op.is_gap}
        unfilled.update(item.name for item in training.inputs if item.default is None)
        bare = tuple(replace(i, default=None) if i.name in unfilled else i for i in training.inputs)
        sample = search_sample(replace(training, declared=bare), random)
        table, features = card_features(sample.table, old)
        n_cuts = 2 + sum(len(feature.marks) for feature in features) / _ALIKE_CUTS
        bins = binned(features, table)
        targets = _risks(sample, source)
        outcomes = Outcomes.of(targets, sample.row_weights, np.ones(table.n_rows))
        weights = outcomes.weights
        if source is None or len(features) > _MOST_FEATURES:
            model = fit_additive(BinnedRows(features, bins, targets, weights))
            needed = {name for block in old for name in block.subjects}
            model.strengths[[feature.column.name in needed for feature in features]] = np.inf
            kept = np.sort(np.argsort(-model.strengths, kind="stable")[:_MOST_FEATURES])
            features, bins = [features[f] for f in kept], bins[kept]
        null_loss = _entropy(np.full(len(targets), np.average(targets, weights=weights)), weights)
        if source is not None:
            share, explained = 0.0, null_loss - _entropy(targets, weights)
        else:
            risks, explained = model.probabilities, max(null_loss - model.loss, 1.0)
            if settings.interactions and features and np.ptp(targets):
                # Trees see interactions. The model that explains more gets more weight.
                trees = boost(BinnedRows(features, bins, targets, weights), random)
                trust = 1 / (1 + (explained / max(null_loss - trees.loss, 1.0)) ** 4)
                risks = trust * trees.probabilities + (1 - trust) * risks
                explained = max(explained, null_loss - trees.loss)
            share = max(_LABEL_SHARE, label_share(len(targets)))
            targets = share * targets + (1 - share) * risks
        self.rows = Design(BinnedRows(features, bins, targets, weights), training.goal.monotone)
        # The search goes by the sample. The card's shapes must hold on all the rows that it counts.
        self._sampled = self.shapes = Shapes(features, bins.__getitem__, outcomes, settings)
        whole = replace(training.goal.whole or training, output=training.output)
        if training.goal.whole or whole.row_counts.sum() != table.n_rows:
            self.shapes = _shapes_on(replace(whole, declared=bare), features, settings, source)
        self.converter = BlockConverter(self.rows, self.shapes, training.inputs, unfilled)
        noise = math.sqrt(max(explained, 0) + min(len(targets), 100))
        # One condition is the cut-off.
        room = min(settings.max_conditions or _MOST_CONDITIONS, _MOST_CONDITIONS) - 1
        usual = _PLAIN_PRICE if settings.shape == "plain" and not settings.interactions else _PRICE
        # The price is at least what the best of all the cuts would save by chance alone.
        price = settings.penalty * max(usual * noise, share**2 * math.log(n_cuts))
        self.penalty = Penalty(price, room, settings.interactions, per_level=share**2)

    def card(
        self, penalty: Penalty, scale: Scale, was: Weights, old: Mapping[Term | int, Block]
    ) -> tuple[Weights, float, list[Block]]:
        """The terms' points, and the base points and blocks that state them.

        `was` has an old card's terms, in points, and `old` its blocks, by feature or by term.
        """
        start = {term: scale.unit * points for term, points in was.items()}
        room = penalty.max_conditions
        # Codes and named bands keep rules that the search does not count, so others must make room.
        while True:
            weights, held = search(self.rows, self._sampled, penalty, start)
            points = self._plain_points(weights, {term: was[term] for term in held}, scale, old)
            base, blocks = self.converter.written(points, old)
            excess = sum(block.n_conditions for block in blocks) - room
            if excess <= 0:
                return points, base, blocks
            if not penalty.max_conditions:
                raise SettingError(
                    "a block with a named band keeps all its bands, which takes the card past "
                    "max_conditions; raise that, or take out the band's name"
                )
            penalty = replace(penalty, max_conditions=max(penalty.max_conditions - excess, 0))

    def _plain_points(
        self, weights: Weights, held: Weights, scale: Scale, old: Mapping[Term | int, Block]
    ) -> Weights:
        """Round the weights, and mend what then breaks a rule of shape, until nothing does.

        A feature is mended by merging bands and ranking them: its terms become the steps from one
        rank to the next, which may only add risk. Bands never split again, so this ends.
        """
        signs: dict[Term, int] = {}
        settled: set[int] = set()  # blocks with a named band keep their bands, so are mended once
        while True:
            points = self.rows.whole_points(weights, held, scale, signs)
            mended = {}
            for f, effect in self.converter.effects(points, old).items():
                apart = self.converter.has_gaps_apart(f)
                if f not in settled and not self.shapes.is_plain(f, effect, apart):
                    mended[f] = self.shapes.ranks(f, effect, apart, self.rows.directions[f])
            settled.update(f for f in mended if f in old and old[f].rule_names)
            joint = (term for term in points if len(term) > 1 and points[term])
            dropped = {term for term in joint if not self.shapes.sign(term) * points[term] <= 0}
            dropped.update(t for t in points if len(t) == 1 and t[0].feature in mended)
            if not dropped:
                return points
            steps = dict(
                self.rows.smaller_side(f, ranks > rank)
                for f, ranks in mended.items()
                for rank in range(ranks.max())
            )
            signs |= steps
            held = {term: p for term, p in held.items() if term not in dropped}
            weights = {term: weight for term, weight in weights.items() if term not in dropped}
            fixed = {term: scale.unit * p for term, p in held.items()}
            weights = self.rows.fitted(weights | dict.fromkeys(steps, 0.0), fixed, signs)


def _risks(training: Training, source: Source | None) -> np.ndarray:
    """Each row's label as 0 or 1, or the source's probability of the event."""
    if source is None:
        return (training.target == training.event).astype(np.float64)
    return source(training.table)[:, training.event].astype(np.float64)


def _shapes_on(
    whole: Training, features: Sequence[Feature], settings: ScorecardSettings, source: Source | None
) -> Shapes:
    inputs = {item.name: item for item in whole.inputs}

    def bins(f: int) -> np.ndarray:
        name = features[f].column.name
        column = filled(whole.table.by_name[name], inputs[name])
        column = as_ordered(column) if column.kind is Kind.BOOLEAN else column
        return features[f].bins(column.values).astype(np.uint8)

    outcomes = Outcomes.of(_risks(whole, source), whole.row_weights, whole.row_counts)
    return Shapes(features, bins, outcomes, settings)


def _entropy(risks: np.ndarray, weights: np.ndarray) -> float:
    """The log loss that is left when these are the true risks."""
    shares = np.stack([risks, 1 - risks])
    return -float(np.sum(weights * shares * np.log(shares.clip(1e-12))))


def labelled(program: Program) -> Program:
    """With the cut-off where flagging a row begins to cost less."""
    return by_threshold(program, break_even(program.output, program.event or 0))


def with_points(
    program: Program, base: float, blocks: Sequence[Block], old: Sequence[Block] = ()
) -> Program:
    """The card with these blocks. Those that bear an old block's name stay in its place."""
    places = {block.name: k for k, block in enumerate(old)}
    kept = {block.name: block for block in blocks if block.name in places}
    added = [block for block in blocks if kept.get(block.name) is not block]
    combiner = Combiner(map(program.subject, program.named), program.output)
    added = [replace(block, name=combiner.free_name(str(block.name))) for block in added]
    names = [*sorted(kept, key=places.__getitem__), *(block.name for block in added)]
    terms: list[Expression] = [Number(base), *(Name(str(name)) for name in names)]
    total = program.scorecard and program.scorecard.total
    others = replace(program, steps=tuple(s for s in program.steps if s.name != total))
    steps: list[Step] = []
    for step in program.steps:
        if isinstance(step, Let) and step.name == total:
            steps += [*added, replace(step, expression=sum_of(terms))]
        elif step.name not in places or step.name in kept or step.name in others.needed:
            steps.append(kept.get(step.name, step))
    return replace(program, steps=tuple(steps))
