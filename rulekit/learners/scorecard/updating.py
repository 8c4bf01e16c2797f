"""Learn a card again from new rows, staying close to the old one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from rulekit.errors import SettingError
from rulekit.language.block import Block
from rulekit.language.program import Program
from rulekit.language.rules import Rule
from rulekit.language.spelling import name_text
from rulekit.learners.decisions.declarations import classes_in, read_as, with_numbers
from rulekit.learners.decisions.odds import with_points_moved
from rulekit.learners.decisions.retraining import moved_share, of_all_rows, too_many_moved
from rulekit.learners.scorecard.card import Card, ScorecardSettings
from rulekit.learners.scorecard.fitting import Fit, checked, labelled, with_points
from rulekit.learners.scorecard.refitting import warn_of_shapes
from rulekit.learners.scorecard.terms import Term, Weights
from rulekit.runtime.recount import recount
from rulekit.table.training import Training
from rulekit.wording import percent

# Prices for a change to an old card, as multiples of a condition's. They rise until few rows move.
_CHANGE_PENALTIES = (4.5, 9, 18, 36, 144, 1e12)
_CLEAR_GAIN, _SMALL_DRIFT = 4.5, 0.1  # three standard errors, and about a tenth of the odds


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
    whole = training.goal.whole and read_as(old, training.goal.whole, "old card")
    goal = replace(training.goal, whole=whole and with_numbers(numbers, whole))
    rows = replace(with_numbers(numbers, training), goal=goal)
    output = replace(training.output, comments=old.output.comments)
    frame = replace(old, inputs=training.inputs, output=output, claims=(), reasons=())
    frame = replace(frame.without_about(), cutoff=None)
    allowed = training.goal.max_moved
    # If every plain card moves too many rows, the old card stays in its own shapes.
    free = replace(settings, shape="free", min_band=0.0)
    for own, factors in (settings, _CHANGE_PENALTIES), (free, _CHANGE_PENALTIES[-1:]):
        fit = Fit(rows, own, seed, old=blocks)
        for base, revised, drift in _revisions(fit, card, blocks, factors):
            program = with_points(frame, base, revised, blocks)
            program = with_points_moved(program, drift, with_cuts=allowed is not None)
            program = labelled(program) if output.costs != old.output.costs else program
            if allowed is None or (moved := moved_share(old, program, training)) <= allowed:
                _check_named_bands(old, program)
                warn_of_shapes(program, whole or training, settings)  # of blocks that were kept
                return recount(program, training)
    if drift and goal.threshold is not None:
        raise SettingError(
            f"the old card's risks are too {'low' if drift > 0 else 'high'} on these rows, and at "
            f"the right ones its cut-off gives {percent(of_all_rows(moved, training))} of them a "
            "new label; allow that many with --max-moved, or give --flag or another --threshold"
        )
    raise too_many_moved(moved, training)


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


def _revisions(
    fit: Fit, card: Card, old: Sequence[Block], factors: Sequence[float]
) -> Iterator[tuple[float, list[Block], float]]:
    """Base points and blocks, ever closer to the old card's.

    With them come the log odds by which the old base points are clearly off, if they were kept.
    """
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
    gain = float(residual.sum() ** 2 / curvature.sum() / 2)  # from a new constant
    for factor in factors:
        change_penalty = factor * fit.penalty.price
        penalty = replace(fit.penalty, old=frozenset(start), change_penalty=change_penalty)
        points, constant, blocks = fit.card(penalty, scale, was, by_key)
        is_unchanged = points == was | {(): points[()]}
        withheld = points[()] - base if is_unchanged and gain <= change_penalty else 0.0
        drift = withheld * scale.unit
        is_clear = gain > _CLEAR_GAIN and abs(drift) > _SMALL_DRIFT
        yield round(constant - withheld, 9), blocks, drift * is_clear
