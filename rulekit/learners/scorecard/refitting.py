"""Estimate the points of a card's bands again, and say which rules of shape those bands break."""

import logging
import math
from dataclasses import replace
from itertools import groupby, pairwise, product

import numpy as np

from rulekit.errors import DataError, SettingError
from rulekit.language.block import Block
from rulekit.language.claims import Monotone
from rulekit.language.program import Program
from rulekit.language.rules import constants_of
from rulekit.language.spelling import name_text
from rulekit.language.values import Kind, Value
from rulekit.learners.scorecard.card import Card, Characteristic, ScorecardSettings, outcome_of
from rulekit.learners.scorecard.fitting import with_points
from rulekit.learners.scorecard.shapes import FEWEST_ROWS, Bands, Fault, Outcomes
from rulekit.learners.scorecard.terms import Logistic, totals
from rulekit.learners.settings import resolve
from rulekit.learners.shared.bitsets import packed, sets_by_code
from rulekit.passes.probe_values import beside, unseen
from rulekit.progress import log
from rulekit.runtime.recount import fired
from rulekit.runtime.scoring import Scorer
from rulekit.statistics import auc
from rulekit.table.training import Training
from rulekit.wording import decimal, listed, percent, table

_BAND_RIDGE = 2.0  # draws a band's log odds towards those of its block
_MOST_PROBES = 100_000  # rows that are made up to find which bands a direction orders
_LEVEL = 1e-7  # log odds that differ by less are held level by a constraint


def with_new_points(program: Program, training: Training) -> Program:
    """Whole points for the card's bands as they stand, within the directions that it claims.

    Unless its shape is free, two bands whose points are in the order that the rules ask stay so.
    """
    card = Card.of(program)
    if card is None:
        raise SettingError(
            "--points needs a scorecard: a file whose `scorecard` line gives a scale, and names a "
            "sum of blocks of numbers"
        )
    if not training.class_totals.all():
        raise DataError("the table has rows of one class only, so it cannot give points")
    blocks, scorer, settings = card.blocks(program), Scorer(program), _settings_of(program)
    outcomes = _outcomes(program, training)
    reached = [fired(scorer, block, training.table) for block in blocks]
    sets = [sets_by_code(own, block.n_outcomes) for block, own in zip(blocks, reached)]
    starts = np.cumsum([1, *(block.n_outcomes for block in blocks)])
    orders = np.zeros((0, starts[-1]))
    for block, own, start in zip(blocks, reached, starts):
        pairs = _directed_pairs(program, block)
        if settings.shape == "plain":
            pairs += _plain_pairs(_bands(program, block, own, outcomes))
        for safer, riskier in pairs:
            orders = np.vstack([orders, np.zeros(starts[-1])])
            orders[-1, [start + safer, start + riskier]] = -1, 1
    # A band that no row reaches keeps its distance from the others, as the ridge alone holds it.
    weights = outcomes.weights
    sizes = [totals(own, weights) for own in sets]
    centres = [
        (size == 0) * (block.values[:, 0] - block.values[size > 0, 0].mean()) * card.scale.unit
        for block, size in zip(blocks, sizes)
    ]
    bands = np.vstack([packed(np.ones(len(weights), np.bool_)), *sets])
    events = (training.target == program.event).astype(np.float64)
    ridge = np.r_[1e-6, np.full(len(bands) - 1, _BAND_RIDGE)]
    loss = Logistic(bands, events, weights, ridge, centres=np.concatenate([[0.0], *centres]))
    log_odds = loss.minimised(np.zeros(len(bands)), 1e-12, orders)

    base, new = card.scale.offset + log_odds[0] / card.scale.unit, []
    for item, block, size, (start, stop) in zip(card.items, blocks, sizes, pairwise(starts)):
        exact, was = log_odds[start:stop] / card.scale.unit, block.values[:, 0]
        # Only the differences matter, so take the way of rounding that keeps them best.
        ways = np.rint(exact.round(6) + np.arange(20)[:, None] / 20)
        errors = ways - exact
        errors -= np.average(errors, axis=1, weights=size)[:, None]
        points = ways[(errors**2 @ size).argmin()]
        # The worst band keeps its points or, in an interaction, the `else` does.
        shift = was.min() - points.min() if len(block.subjects) == 1 else was[-1] - points[-1]
        points += round(shift)
        base += np.average(exact - points, weights=size)
        new.append(replace(block, values=points[:, None] + 0.0))
        for order in orders[orders[:, start:stop].any(axis=1) & (orders @ log_odds < _LEVEL)]:
            pair = np.flatnonzero(order[start:stop])
            # Bands that were level already may be just as they were learned.
            (log.warning if np.ptp(was[pair]) else log.info)(
                "%s get the same points: a free fit would go against their event rates or a "
                "direction, or favour missing values or a code",
                listed(f"`{item.bands[b].words}`" for b in pair),
            )
    return with_points(program, float(round(base)), new, blocks)


def review(old: Program, new: Program, training: Training) -> None:
    """Show a refitted card with its figures, and then the rules of shape that it breaks."""
    if log.isEnabledFor(logging.INFO):
        log.info("%s", _figures_text(old, new, training))
    warn_of_shapes(new, training, _settings_of(new))


def _figures_text(old: Program, new: Program, training: Training) -> str:
    is_event, weights = training.target == new.event, training.row_weights
    lines = [["", "AUC", "Gini", "Log loss"]]
    for title, program in ("Old points", old), ("New points", new):
        shares = np.asarray(Scorer(program).score(training.table, proba=True).probabilities)
        rows = np.flatnonzero(~np.isnan(shares[:, 0]))
        if not len(rows):
            return str(Card.of(new))
        area = auc(shares[rows, new.event], is_event[rows], weights[rows])
        losses = -np.log(shares[rows, training.target[rows]].clip(1e-15))
        figures = area, area and 2 * area - 1, float(np.average(losses, weights=weights[rows]))
        lines.append([title, *map(decimal, figures)])
    title = "Quality on these rows; optimistic, since the new points were fitted to them"
    return f"{Card.of(new)}\n\n{title}\n{table(lines, '<>>>')}\n"


def warn_of_shapes(program: Program, training: Training, settings: ScorecardSettings) -> None:
    """Say which rules the bands of a card break on these rows."""
    card, scorer, outcomes = Card.of(program), Scorer(program), _outcomes(program, training)
    assert card is not None
    for item, block in zip(card.items, card.blocks(program)):
        bands = _bands(program, block, fired(scorer, block, training.table), outcomes)
        for fault in bands.faults(outcomes.limits(settings)):
            log.warning(_fault_text(fault, item, bands, settings))


def _fault_text(
    fault: Fault, item: Characteristic, bands: Bands, settings: ScorecardSettings
) -> str:
    words = [f"`{item.bands[b].words}`" for b in fault.bands]
    inputs = listed(map(name_text, item.inputs))
    match fault.rule:
        case "small":
            return (
                f"the band {words[0]} is too small: a band needs {settings.min_band * 100:g}% of "
                f"the rows, and {FEWEST_ROWS} rows; merge it with a neighbour"
            )
        case "zigzag":
            return f"the points of {inputs} turn more than once, at {listed(words)}; merge bands"
        case "weak turn":
            return f"the points of {inputs} turn at {words[0]} on weak evidence; merge bands"
        case "against":
            higher, lower = (percent(bands.rates[b]) for b in fault.bands)
            return (
                f"the points of {inputs} run against its event rates: {words[0]} ({higher}) gets "
                f"more than {words[1]} ({lower}); merge them, or drop the block"
            )
        case "bonus":
            return (
                f"{words[0]} gets more points than the best band of real values, which missing "
                "values and codes should not; give it that band's points"
            )


def _settings_of(program: Program) -> ScorecardSettings:
    """The rules of shape under which the card was learned."""
    given = program.provenance.settings or {}
    own = {name: given[name] for name in ("shape", "min_band") if name in given}
    return resolve(ScorecardSettings, own, "scorecard")


def _outcomes(program: Program, training: Training) -> Outcomes:
    events = (training.target == program.event) * 1.0
    return Outcomes.of(events, training.row_weights, training.row_counts)


def _bands(program: Program, block: Block, reached: np.ndarray, outcomes: Outcomes) -> Bands:
    is_real, line = np.ones(block.n_outcomes, np.bool_), []
    if block.is_flat and len(block.subjects) == 1:
        item = program.subject(block.subjects[0])
        values = _real_values(program, block, item.name)
        along = (outcome_of(program, block, {item.name: value}) for value in values)
        line = [outcome for outcome, _ in groupby(along)]
        is_real = np.isin(np.arange(block.n_outcomes), line)
        line = line if item.order or not (item.kind is Kind.TEXT or item.known) else []
    tally = outcomes.tally(reached, block.n_outcomes, is_real)
    return Bands(tally, block.values[:, 0], is_real, np.array(line, np.intp))


def _plain_pairs(bands: Bands) -> list[tuple[int, int]]:
    """Pairs of bands, the safer first, whose points are in the order that the rules ask."""
    points, rates, is_real = bands.points, bands.rates, bands.is_real
    if not np.ptp(points):
        return []
    pairs = (points[:, None] >= points) & (rates[:, None] < rates)
    if (is_real & (rates >= 0)).any():
        best = np.nanargmin(np.where(is_real, rates, np.nan))
        pairs[best] |= ~is_real & (points <= points[best])
    return [(safer, riskier) for safer, riskier in np.argwhere(pairs).tolist()]


def _directed_pairs(program: Program, block: Block) -> list[tuple[int, int]]:
    """Pairs of a block's outcomes, of which a claimed direction makes the first the safer."""
    claims = [c for c in program.claims if isinstance(c, Monotone) and c.subject in block.subjects]
    if not claims:
        return []
    probes = {name: _real_values(program, block, name) for name in block.subjects}
    if not block.is_flat or math.prod(map(len, probes.values())) > _MOST_PROBES:
        raise SettingError(
            f"the block {name_text(str(block.name))} is too intricate for its points to be held "
            "to a direction; split it into flat blocks, or take the claim out of the file"
        )

    def all_values(name: str) -> list[Value | None]:
        item = program.subject(name)
        values = [*item.codes, *probes[name]]
        return [None, *values, unseen(item.kind, values)] if item.order else [None, *values]

    pairs: set[tuple[int, int]] = set()
    for claim in claims:
        others = [name for name in probes if name != claim.subject]
        ladder = probes[claim.subject][:: 1 if claim.rising else -1]
        for values in product(*(all_values(name) for name in others)):
            rows = (dict(zip(others, values)) | {claim.subject: value} for value in ladder)
            pairs.update(pairwise(outcome_of(program, block, row) for row in rows))
    return sorted((safer, riskier) for safer, riskier in pairs if safer != riskier)


def _real_values(program: Program, block: Block, name: str) -> list[Value]:
    """Values of an input, in order, that reach every combination of the block's tests on it."""
    item = program.subject(name)
    if item.order:
        return list(item.order)
    tests = (test for test in block.tests.objects() if test.subject == name)
    named = sorted({value for test in tests for value in constants_of(test)})
    if item.kind is Kind.TEXT:
        return [*named, unseen(item.kind, named)]
    return sorted(set(beside(item.kind, named or [0.0])).difference(item.codes))
