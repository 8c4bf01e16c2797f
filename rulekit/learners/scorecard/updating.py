"""Change a card that exists: learn it again from new rows, or only estimate its points again."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise, product

import numpy as np

from rulekit.errors import DataError, SettingError
from rulekit.language.block import Block
from rulekit.language.claims import Monotone
from rulekit.language.program import Program
from rulekit.language.rules import Rule, constants_of
from rulekit.language.spelling import name_text
from rulekit.language.values import Kind, Value
from rulekit.learners.decisions.policy import classes_in, read_as, with_numbers
from rulekit.learners.rules.coverage import Coverage
from rulekit.learners.rules.retraining import moved_share, too_many_moved
from rulekit.learners.scorecard.card import Card, ScorecardSettings
from rulekit.learners.scorecard.fitting import Fit, checked, labelled, with_points
from rulekit.learners.scorecard.search import search
from rulekit.learners.scorecard.terms import Logistic, Term, Weights, totals
from rulekit.learners.shared.bitsets import sets_by_code
from rulekit.passes.probe_values import beside, unseen
from rulekit.runtime.recount import fired, recount
from rulekit.runtime.scoring import Scorer
from rulekit.table.training import Training

# Prices for a change to an old card, as multiples of a condition's. They rise until few rows move.
_CHANGE_PENALTIES = (3, 6, 12, 24, 96, 1e12)
_BAND_RIDGE = 2.0  # draws a band's log odds towards those of its block, when points are refitted
_MOST_PROBES = 100_000  # rows that are made up to find which bands a direction orders


def retrained(old: Program, training: Training, settings: ScorecardSettings, seed: int) -> Program:
    """The old card with the changes that are worth their price, within the cap on moved rows."""
    training = checked(training)
    card = _old_card(old, training, settings)
    training, blocks = read_as(old, training, "old card"), card.blocks(old)
    # The named numbers that the old card cuts, such as a ratio, stay inputs.
    feeding = old.needed_by(name for block in blocks for name in block.subjects)
    steps = tuple(step for step in old.steps if step.name in feeding)
    numbers = replace(old, steps=steps, result=Block.of([Rule((), 0)]), abstentions=())
    if settings.max_conditions is not None:  # rules beside the cut-off count too
        others = old.n_conditions - sum(block.n_conditions for block in blocks) - 1
        settings = replace(settings, max_conditions=max(settings.max_conditions - others, 1))
    fit = Fit(with_numbers(numbers, training), settings, seed, old=blocks)
    output = replace(training.output, comments=old.output.comments)
    frame = replace(old, inputs=training.inputs, output=output, claims=(), reasons=())
    frame = replace(frame.without_about(), cutoff=None)
    allowed = training.goal.max_moved
    for base, revised in _revisions(fit, card, blocks):
        program = with_points(frame, base, revised, blocks)
        program = labelled(program) if output.costs != old.output.costs else program
        if allowed is None or (moved := moved_share(old, program, training)) <= allowed:
            _check_named_bands(old, program)
            return recount(program, training)
    raise too_many_moved(moved, allowed or 0.0)


def _check_named_bands(old: Program, new: Program) -> None:
    before, after = ({n for b in p.blocks for n in b.rule_names.values()} for p in (old, new))
    if lost := before - after:
        raise SettingError(
            f"the band {name_text(min(lost))} would be lost, since another block tests the same "
            "input; make the two blocks one, or use refit --points"
        )


def _old_card(old: Program, training: Training, settings: ScorecardSettings) -> Card:
    card = Card.of(old)
    if card is None:
        raise SettingError(
            "the learner scorecard starts from a scorecard, and the old model is not one; use the "
            "learner that made it, or turn it into one with distill --learner scorecard"
        )
    if classes_in(old, training, "old card") != [0, 1] or old.event != training.event:
        raise SettingError(
            f"the old card ranks the risk of {card.event}; keep that event, and list the card's "
            "classes in the table's order"
        )
    if settings.scale != ScorecardSettings().scale and not settings.scale.agrees_with(card.scale):
        raise SettingError(
            "a card keeps its scale when it is learned again; leave out pdo, base_points and "
            "base_odds, or leave out --from"
        )
    return card


def _revisions(fit: Fit, card: Card, old: Sequence[Block]) -> Iterator[tuple[float, list[Block]]]:
    """Base points and blocks, ever closer to the old card's."""
    rows, scale = fit.rows, card.scale
    was: Weights = {(): card.base}
    by_key: dict[Term | int, Block] = {}
    for block in old:
        terms = fit.converter.read(block)
        for term, weight in terms.items():
            was[term] = was.get(term, 0.0) + weight
        if len(block.subjects) == 1:
            by_key.setdefault(fit.converter.numbers[block.subjects[0]], block)
        elif block.subjects:
            by_key.setdefault(max(terms, key=len), block)
    base = was.pop(())
    start = {term: scale.unit * points for term, points in was.items()}
    residual, curvature = rows.derivatives(start | {(): (base - scale.offset) * scale.unit})
    for factor in _CHANGE_PENALTIES:
        penalty = replace(
            fit.penalty, old=frozenset(start), change_penalty=factor * fit.penalty.price
        )
        # A block with a named band keeps bands that the search dropped, so others must make room.
        while True:
            weights, held = search(rows, penalty, start)
            points = fit.points(weights, {term: was[term] for term in held}, scale)
            is_unchanged = len(weights) == 1 and held == start
            if is_unchanged and residual.sum() ** 2 / curvature.sum() / 2 <= penalty.change_penalty:
                points[()] = base
            constant, blocks = fit.converter.written(points, by_key)
            excess = sum(block.n_conditions for block in blocks) - fit.penalty.max_conditions
            if excess <= 0 or not any(block.rule_names for block in old):
                break
            if not penalty.max_conditions:
                raise SettingError(
                    "a block with a named band keeps all its bands, which takes the card past "
                    "max_conditions; raise that, or take out the band's name"
                )
            penalty = replace(penalty, max_conditions=max(penalty.max_conditions - excess, 0))
        yield constant, blocks


def with_new_points(program: Program, training: Training) -> Program:
    """Whole points for the card's bands as they stand, within the directions that it claims."""
    card = Card.of(program)
    if card is None:
        raise SettingError(
            "--points needs a scorecard: a file whose `scorecard` line gives a scale, and names a "
            "sum of blocks of numbers"
        )
    if not training.class_totals.all():
        raise DataError("the table has rows of one class only, so it cannot give points")
    blocks, scorer, coverage = card.blocks(program), Scorer(program), Coverage(training)
    sets = [sets_by_code(fired(scorer, b, training.table), b.n_outcomes) for b in blocks]
    starts = np.cumsum([1, *(block.n_outcomes for block in blocks)])
    orders = np.zeros((0, starts[-1]))
    for block, start in zip(blocks, starts):
        for safer, riskier in _ordered_outcomes(program, block):
            orders = np.vstack([orders, np.zeros(starts[-1])])
            orders[-1, [start + safer, start + riskier]] = -1, 1
    # A band that no row reaches keeps its distance from the others, as the ridge alone holds it.
    weights = coverage.weights * coverage.rows_per_weight
    sizes = [totals(own, weights) for own in sets]
    centres = [
        (size == 0) * (block.values[:, 0] - block.values[size > 0, 0].mean()) * card.scale.unit
        for block, size in zip(blocks, sizes)
    ]
    bands = np.vstack([coverage.everyone, *sets])
    events = (training.target == program.event).astype(np.float64)
    ridge = np.r_[1e-6, np.full(len(bands) - 1, _BAND_RIDGE)]
    loss = Logistic(bands, events, weights, ridge, centres=np.concatenate([[0.0], *centres]))
    log_odds = loss.minimised(np.zeros(len(bands)), 1e-12, orders)

    base, new = card.scale.offset + log_odds[0] / card.scale.unit, []
    for block, size, (start, stop) in zip(blocks, sizes, pairwise(starts)):
        exact, was = log_odds[start:stop] / card.scale.unit, block.values[:, 0]
        # Only the differences matter, so take the way of rounding that keeps them best.
        ways = np.rint(exact.round(6) + np.arange(20)[:, None] / 20)
        errors = ways - exact
        errors -= np.average(errors, axis=1, weights=size)[:, None]
        points = ways[(errors**2 @ size).argmin()]
        # The worst band keeps its points or, in an interaction, the `else` does.
        points += round(
            was.min() - points.min() if len(block.subjects) == 1 else was[-1] - points[-1]
        )
        base += np.average(exact - points, weights=size)
        new.append(replace(block, values=points[:, None] + 0.0))
    return with_points(program, float(round(base)), new, blocks)


def _ordered_outcomes(program: Program, block: Block) -> list[tuple[int, int]]:
    """Pairs of a block's outcomes, of which a claimed direction makes the first the safer."""
    claims = [c for c in program.claims if isinstance(c, Monotone) and c.subject in block.subjects]
    probes = {name: _probes(program, block, name) for name in block.subjects} if claims else {}
    if claims and (not block.is_flat or math.prod(map(len, probes.values())) > _MOST_PROBES):
        raise SettingError(
            f"the block {name_text(str(block.name))} is too intricate for its points to be held "
            "to a direction; split it into flat blocks, or take the claim out of the file"
        )

    def outcome(row: dict[str, Value | None]) -> int:
        passes = (
            all(t.holds(row[t.subject], program.subject(t.subject).default) for t in rule.tests)
            for rule in block.rules
        )
        return next(k for k, holds in enumerate(passes) if holds)

    pairs: set[tuple[int, int]] = set()
    for claim in claims:
        others = [name for name in probes if name != claim.subject]
        ladder = probes[claim.subject][:: 1 if claim.rising else -1]
        for values in product(*([None, *probes[name]] for name in others)):
            row = dict(zip(others, values))
            pairs.update(pairwise(outcome(row | {claim.subject: value}) for value in ladder))
    return sorted((safer, riskier) for safer, riskier in pairs if safer != riskier)


def _probes(program: Program, block: Block, name: str) -> list[Value]:
    """Values of an input, in order, that reach every combination of the block's tests on it."""
    kind = program.subject(name).kind
    tests = (test for test in block.tests.objects() if test.subject == name)
    named = sorted({value for test in tests for value in constants_of(test)})
    if kind is Kind.TEXT:
        return [*named, unseen(kind, named)]
    return sorted(beside(kind, named or [0.0]))
