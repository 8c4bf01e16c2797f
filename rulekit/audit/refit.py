"""Rewrite a rule file: recount it on a table, choose its labels again, or shorten it.

Each keeps the file's claims true, and its `about` section honest.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from rulekit.audit.claims import keep_claims
from rulekit.errors import SettingError
from rulekit.export.fingerprint import fingerprint
from rulekit.language.about import Facts, Provenance
from rulekit.language.program import Cost, Program
from rulekit.language.values import Label
from rulekit.learners.decisions import cutoff, odds, policy, retraining
from rulekit.learners.decisions.strategy import read_grades, with_grades
from rulekit.learners.options import Grades
from rulekit.learners.records.profile import scale_of, with_profile
from rulekit.learners.records.provenance import is_edited, is_training_table, with_provenance
from rulekit.passes.simplify import probabilities_used, simplify
from rulekit.progress import log
from rulekit.table.data import ColumnData, Data
from rulekit.table.labels import class_named, costs_of
from rulekit.table.options import DEFAULT_OPTIONS, SAMPLE_ROWS, ReadOptions
from rulekit.table.reading import read_labelled, read_training
from rulekit.table.training import Goal, Training

_LABEL_FIGURES = ("accuracy", "cost", "flagged", "caught")


@dataclass
class _Source:
    """A table, and how to read its rows."""

    data: Data
    target: ColumnData | None
    weight: ColumnData | None
    count: ColumnData | None
    options: ReadOptions | None

    def read(self, program: Program) -> Training:
        used = program.tested_names
        return read_labelled(program=program, used=used, sample_rows=SAMPLE_ROWS, **vars(self))


def refit(
    program: Program,
    data: Data | None = None,
    *,
    target: ColumnData | None = None,
    weight: ColumnData | None = None,
    count: ColumnData | None = None,
    costs: Mapping[tuple[Label, Label], float] | None = None,
    threshold: float | str | None = None,
    flag: float | str | None = None,
    event_rate: float | str | None = None,
    positive: Label | None = None,
    points: bool = False,
    grades: Grades | None = None,
    options: ReadOptions | None = None,
) -> Program:
    """Count a table's rows on each rule. Labels change only with `costs`, `threshold` or `flag`.

    A card that gives only points gets a scale and a risk first.
    With no table, nothing is counted, and only the labels change.
    With `points`, a scorecard's bands get new points first. With `event_rate`, or if the file is
    calibrated, the odds then move so that the risks average that rate. `grades` writes the
    text `grade`.
    """
    from rulekit.learners.recipe import cutoff_goal

    given = _Source(data, target, weight, count, options) if data is not None else None
    if given and program.scorecard and program.output.classes is None:
        program = _with_risk(program, given, positive)
    goal, output = cutoff_goal(threshold, flag, event_rate, None), program.output
    bounds = None if grades is None else read_grades(grades)
    if output.classes is None and (costs or threshold is not None or flag is not None):
        raise SettingError("this file predicts a number, so it has no labels to choose")
    new_costs = costs_of(costs, output.classes) if costs else ()
    moves_cutoff = bool(costs) or threshold is not None or flag is not None
    if given is None:
        reads_rows = any(part is not None for part in (target, weight, count, flag, event_rate))
        reads_rows |= points or options not in (None, DEFAULT_OPTIONS)
        if reads_rows or not (moves_cutoff or bounds):
            raise SettingError(
                "give a table to count; without one, refit takes only --threshold or --cost, "
                "--positive and --grades"
            )
        after = _with_moved_cutoff(program, goal, new_costs, positive)
        after = after if bounds is None else with_grades(after, bounds)
        change = "this cut-off" if moves_cutoff else "these grades"
        keep_claims(program, after, change, "choose another, or take the claim out")
        return after
    training = given.read(program)
    training = replace(training, output=replace(output, costs=new_costs), goal=goal)
    after = program
    if positive is not None:
        training = training.with_event(positive)
        after = _with_event(program, training.event)
    elif program.known_event is not None:
        training = replace(training, output=replace(training.output, event=program.event))
    if program.provenance.weighted and training.weights is None:
        log.warning("the old counts were weighted, and these rows are not; --weight names a column")
    if points:
        after = _with_new_points(after, training)
    # An ensemble's members were counted on samples of these rows, and a cut-off leaves them so.
    keeps_votes = moves_cutoff and not is_edited(program) and is_training_table(program, training)
    after = _refitted(after, training, but=policy.voters(program) if keeps_votes else ())
    after = after if bounds is None else with_grades(after, bounds)
    remedy = "learn again with --from and the claim's option, or take the claim out of the file"
    keep_claims(program, after, "refitting on this table", remedy)
    if points:
        from rulekit.learners.scorecard.refitting import review

        review(program, after, training)
    return after


def simplify_and_refit(
    program: Program,
    data: Data | None = None,
    *,
    labels_only: bool = False,
    closed: bool = False,
    budget: int | None = None,
    target: ColumnData | None = None,
    weight: ColumnData | None = None,
    count: ColumnData | None = None,
    options: ReadOptions | None = None,
) -> Program:
    """Shorter rules with the same answers, recounted on `data` if that is given.

    With `labels_only`, rules of one label may merge, which changes their probabilities.
    """
    keeps = not labels_only
    # Even before a recount the old counts stay, for any rule that no row then reaches.
    short = simplify(program, closed=closed, keep_proba=keeps, budget=budget)
    short = _with_same_event(program, short)
    if short != program:
        short = _restamped_simplified(program, short, keeps and not closed)
    if data is not None:
        training = _Source(data, target, weight, count, options).read(short)
        training = replace(training, output=replace(short.output, costs=()))
        short = _refitted(short, training, but=set(probabilities_used(short)))
    if not keeps or closed or data is not None:
        remedy = "leave out --labels-only, --closed and --data, or take the claim out of the file"
        keep_claims(program, short, "simplifying in this way", remedy)
    return short


def _with_risk(program: Program, given: _Source, positive: Label | None) -> Program:
    """A card that gives only points gets the scale that fits these outcomes."""
    from rulekit.learners.scorecard.scaling import fitted_card, is_bare_card

    if not is_bare_card(program):
        return program
    if given.target is None:
        raise SettingError(
            "this card gives only points; --target names the outcomes to scale it on"
        )
    names = [item.name for item in program.used_inputs]
    output = read_training(positive=positive, only=names, **vars(given)).output
    return fitted_card(program, replace(given.read(replace(program, output=output)), output=output))


def _with_new_points(program: Program, training: Training) -> Program:
    """The cut-off stays at its points, so a calibrated card must get its level back."""
    from rulekit.learners.scorecard.refitting import with_new_points

    card = with_new_points(program, training.evidence)
    if program.calibration:
        return odds.with_points_moved(card, odds.shift_to(program.calibration.rate, card, training))
    return odds.with_points_moved(card, odds.log_odds_ratio(training))


def _with_moved_cutoff(
    program: Program, goal: Goal, costs: tuple[Cost, ...], positive: Label | None
) -> Program:
    """New labels for the same probabilities. Figures of the old labels go."""
    after = program
    if positive is not None:
        after = _with_event(program, class_named(positive, program.output.classes or ()))
    if costs or goal.threshold is not None:
        after = cutoff.with_labels(after, goal, costs)
    if (block := after.block) and block.score and block != program.result:
        # Rows move between the rules that cut a score, and no answer rests on their counts.
        bare = replace(block, counts=block.counts[:, :0], approximate=frozenset())
        after = replace(after, result=bare)
    if (after.result, after.event) == (program.result, program.event):
        return after
    provenance, score = program.provenance, program.profile.score
    provenance = replace(provenance, held_out=_without_label_figures(provenance.held_out))
    if provenance.fingerprint and not is_edited(program):
        provenance = replace(provenance, fingerprint=fingerprint(after, values=False))
    is_kept = score and after.event is not None and after.event == program.event
    score = replace(score, flagged=None) if score and is_kept else None
    if score and block and scale_of(after) == "grades" and len(score.rows) == block.n_outcomes:
        score = replace(score, flagged=sum(compress(score.rows, block.labels == after.event)))
    return replace(after, provenance=provenance, profile=replace(program.profile, score=score))


def _without_label_figures(figures: Facts | None) -> Facts | None:
    return figures and {name: fact for name, fact in figures.items() if name not in _LABEL_FIGURES}


def _with_event(program: Program, event: int | None) -> Program:
    score = program.score
    if event != program.event and program.calibration:
        raise SettingError(
            "--positive cannot change this file's event, whose rate it is calibrated to"
        )
    if event != program.event and score and score not in program.score_steps:
        raise SettingError(
            f"--positive cannot change this file's event: {score} is its probability"
        )
    return program.with_event(event)


def _with_same_event(before: Program, after: Program) -> Program:
    """Write the event down where new counts would turn it round."""
    is_turned = before.known_event is not None and after.event != before.event
    return after.with_event(before.event) if is_turned else after


def _refitted(program: Program, training: Training, but: Collection[str | None] = ()) -> Program:
    from rulekit.learners.pushdown.recounting import recount_whole

    fresh = recount_whole(program, training, but)
    after = fresh.with_blocks(map(retraining.with_old_estimates, program.blocks, fresh.blocks))
    after = _with_same_event(program, after)
    goal = training.goal
    if rate := goal.event_rate or (program.calibration and program.calibration.rate):
        if goal.event_rate and not program.cutoff and program.event is not None:
            # The labels stay as the risks move, so the file must now say where they change.
            implied = cutoff.with_implied_cutoff(program)
            if cutoff.follows_cutoff(implied):
                after = replace(after, cutoff=implied.cutoff)
        after = odds.calibrated(policy.with_policy_in_order(after), training, rate)
        if goal.event_rate is None:
            after = replace(after, cutoff=program.cutoff)  # the risks mean what they did
        fresh = after.with_blocks(
            replace(block, counts=counted.counts, approximate=counted.approximate)
            for block, counted in zip(after.blocks, fresh.blocks)
        )
    if goal.flag is not None and after.result != fresh.result:
        # The estimates stand for no row of this table, so they take no part of the budget.
        chosen = cutoff.with_cutoff(replace(after, result=fresh.result), training)
        assert chosen.cutoff is not None
        after = cutoff.by_threshold(replace(chosen, result=after.result), chosen.cutoff.threshold)
    elif goal.flag is not None or goal.threshold is not None or training.output.costs:
        after = cutoff.with_cutoff(after, training)
    elif after.cutoff and not cutoff.follows_cutoff(after):
        cut = after.cutoff.threshold
        log.warning("some labels no longer follow the cut-off; --threshold %s sets them again", cut)
        after = replace(after, cutoff=None)
    elif after.cutoff and after.result != program.result:
        after = replace(after, cutoff=replace(after.cutoff, flag=None))  # a share of other rows
    if after.block and program.block and (after.block.values != program.block.values).any():
        retraining.check_first_rule(program)
    return _restamped(program, policy.with_policy_in_order(after), training)


def _restamped(before: Program, after: Program, training: Training) -> Program:
    """Record that the counts are this table's. Held-out figures were those of another model."""
    old = before.provenance
    if not (before.about or after.cutoff):
        return after
    stamped = with_profile(with_provenance(after, training, Provenance()), training)
    new = stamped.provenance
    if (new.fingerprint, new.data) == (old.fingerprint, old.data):
        return stamped
    is_same_table = new.data == old.data and not is_edited(before)
    if is_same_table and old.held_out and _has_same_risks(before, after):
        figures = _without_label_figures(old.held_out)
        return replace(stamped, provenance=replace(new, held_out=figures))
    new = replace(new, held_out=None, refitted=True, edited=old.edited or is_edited(before))
    return replace(stamped, provenance=new)


def _has_same_risks(before: Program, after: Program) -> bool:
    """Whether a refit changed the labels at most."""
    if before.event != after.event or after.steps[: len(before.steps)] != before.steps:
        return False
    old, new = before.block, after.block
    if old and new and old.score is None:
        return np.array_equal(old.counts, new.counts) and old.odds == new.odds
    return True


def _restamped_simplified(before: Program, after: Program, same_answers: bool) -> Program:
    """The counts are as fresh as they were. Figures stay only if the answers do."""
    provenance, profile = before.provenance, before.profile
    is_renumbered = before.result != after.result and "grades" in map(scale_of, (before, after))
    if not same_answers:
        provenance = replace(provenance, held_out=None)
    if not same_answers or is_renumbered:
        profile = replace(profile, score=None)
    if provenance.fingerprint and not is_edited(before):
        provenance = replace(provenance, fingerprint=fingerprint(after, values=False))
    return replace(after, provenance=provenance, profile=profile)
