"""What learning again owes to an old model: its labels, its estimates and its hand edits."""

import math
from dataclasses import replace

import numpy as np

from rulekit.errors import SettingError
from rulekit.language.block import Block
from rulekit.language.printer import condition_text
from rulekit.language.program import Program
from rulekit.language.rules import Yields
from rulekit.learners.decisions.cutoff import with_cutoff
from rulekit.learners.decisions.declarations import classes_in, read_as
from rulekit.progress import log
from rulekit.runtime.scoring import Scorer
from rulekit.table.training import Training
from rulekit.wording import percent


def old_labels(old: Program, training: Training) -> np.ndarray:
    """The old model's answers, as indices of the table's classes; -1 for no answer."""
    table = read_as(old, training, "old model").table
    classes = np.array([*classes_in(old, training, "old model"), -1])
    return classes[Scorer(old).score(table).predictions]


def implied_flag(old: Program, training: Training) -> float | None:
    """The share that a typed or distilled list flags, if most of those rows are not events.

    Its labels then stand for a cut-off under one half, at which it would flag next to nobody.
    """
    is_own = old.provenance.learner and not old.provenance.distilled
    if is_own or not old.direct_block or training.event is None:
        return None
    weights, labels = training.row_weights, old_labels(old, training)
    flagged = weights * (labels == training.event)
    # A calibrated list's risks are not those of the table.
    events = 0 if old.calibration else flagged[training.target == training.event].sum()
    if 2 * events >= flagged.sum():
        return None
    share = math.ceil(1e4 * flagged.sum() / weights[labels >= 0].sum()) / 1e4
    log.info(
        f"the old rules state no cut-off and flag {percent(share)} of the rows, so the new ones "
        "flag at most as many (--threshold or --flag sets another)"
    )
    return share


def moved_share(old: Program, new: Program, training: Training) -> float:
    """The share of the rows whose label changes, once the goal's cut-off is applied."""
    if training.goal.threshold is not None or training.goal.flag is not None:
        new = with_cutoff(new, training)
    classes = np.array([*classes_in(old, training, "old model"), -1])  # -1: no answer
    before = classes[Scorer(old).score(training.table).predictions]
    after = Scorer(new).score(training.table).predictions
    return float(np.average(before != after, weights=training.weights))


def of_all_rows(moved: float, training: Training) -> float:
    """A share that moves of the rows that a policy leaves, with those that the policy moves."""
    whole = training.goal.whole or training
    part = training.row_weights.sum() / whole.row_weights.sum()
    return float((whole.goal.max_moved or 0.0) + (moved - (training.goal.max_moved or 0.0)) * part)


def too_many_moved(moved: float, training: Training) -> SettingError:
    allowed, least = (of_all_rows(own, training) for own in (training.goal.max_moved or 0.0, moved))
    return SettingError(
        f"--max-moved allows {percent(allowed)} of the rows a new label, but the cut-off, the "
        f"directions, the order of the risks or the caps move {percent(least)} even under the old "
        "rules; allow that many"
    )


def check_first_rule(old: Program) -> None:
    """Stop rather than move or relabel a rule that was added by hand above the learned ones."""
    block = old.direct_block
    if block is None or not block.counts.any():
        return
    rule = block.rules[block.policy_end]
    if rule.tests and rule.outcome is not None and not rule.counts:
        raise SettingError(
            f"the rule `if {condition_text(old, rule.tests)}` was added by hand, and could be "
            'moved or relabelled; write "policy" before it to keep it, or refit first to let it go'
        )


def with_old_estimates(old: Block, new: Block) -> Block:
    """A rule that no row reaches keeps its counts as an estimate. Without any it looks typed."""
    if old.yields is not Yields.LABEL or old.score is not None or not old.counts.any():
        return new
    kept = (new.counts.sum(axis=1) == 0) & (old.counts.sum(axis=1) > 0)
    approximate = new.approximate.union(np.flatnonzero(new.is_leaf)[kept].tolist())
    counts = np.where(kept[:, None], old.counts, new.counts)
    return replace(new, counts=counts, approximate=approximate)
