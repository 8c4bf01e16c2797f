"""Rewrite a rule file: recount it on a table, choose its labels again, or shorten it.

Each keeps the file's claims true, and its `about` section honest.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from rulekit.audit.claims import keep_claims
from rulekit.audit.messages import wants_probabilities
from rulekit.errors import SettingError
from rulekit.export.fingerprint import fingerprint
from rulekit.language.block import Block
from rulekit.language.program import Program
from rulekit.learners.records.profile import scale_of, with_profile
from rulekit.learners.records.provenance import is_edited, with_provenance
from rulekit.passes.simplify import probabilities_used, simplify
from rulekit.progress import log
from rulekit.table.labels import costs_of
from rulekit.table.options import SAMPLE_ROWS, ReadOptions
from rulekit.table.reading import read_labelled
from rulekit.table.training import Training

_LABEL_FIGURES = ("accuracy", "cost", "flagged", "caught")


def refit(
    program: Program,
    data: Any,
    *,
    target: Any = None,
    weight: Any = None,
    costs: Mapping[tuple[Any, Any], float] | None = None,
    threshold: float | str | None = None,
    flag: float | str | None = None,
    positive: Any = None,
    points: bool = False,
    options: ReadOptions | None = None,
) -> Program:
    """Count a table's rows on each rule. Labels change only with `costs`, `threshold` or `flag`.

    With `points`, a scorecard's bands get new points first.
    """
    from rulekit.learners.decisions.cutoff import policy_end, with_policy
    from rulekit.learners.recipe import cutoff_goal

    goal, output = cutoff_goal(threshold, flag), program.output
    if output.classes is None and (costs or threshold is not None or flag is not None):
        raise SettingError("this file predicts a number, so it has no labels to choose")
    new_costs = costs_of(costs, output.classes) if costs else ()
    training = _read(program, data, target, weight, options)
    training = replace(training, output=replace(output, costs=new_costs), goal=goal)
    after = program
    if positive is not None:
        training = training.with_event(positive)
        after = _with_event(program, training.event)
    elif program.claims:
        after = _with_event(program, program.event)  # or else new counts could turn it round
    if program.about.get("weighted") and training.weights is None:
        log.warning("the old counts were weighted, and these rows are not; --weight names a column")
    after = with_policy(after, policy_end(after))
    if points:
        from rulekit.learners.scorecard.updating import with_new_points

        after = with_new_points(after, training)
    after = _refitted(after, training)
    remedy = "learn again with --from and the claim's option, or take the claim out of the file"
    keep_claims(program, after, "refitting on this table", remedy)
    return after


def simplify_and_refit(
    program: Program,
    data: Any = None,
    *,
    labels_only: bool = False,
    keep_proba: bool | None = None,
    closed: bool = False,
    budget: int | None = None,
    target: Any = None,
    weight: Any = None,
    options: ReadOptions | None = None,
) -> Program:
    """Simplify, and with data recount each block whose counts decide no label."""
    if keep_proba and data is not None:
        raise SettingError("recounting on data changes the probabilities; give one of the two")
    keeps = wants_probabilities(labels_only, keep_proba, "--keep-proba")
    policy, rest = _split_policy(program)
    # Even before a recount the old counts stay, for any rule that no row then reaches.
    short = _under_policy(policy, simplify(rest, closed=closed, keep_proba=keeps, budget=budget))
    if short != program:
        short = replace(short, about=_about_simplified(program, short, keeps and not closed))
    if data is not None:
        training = _read(short, data, target, weight, options)
        training = replace(training, output=replace(short.output, costs=()))
        short = _refitted(short, training, but=set(probabilities_used(short)))
    if not keeps or closed or data is not None:
        remedy = "leave out --labels-only, --closed and --data, or take the claim out of the file"
        keep_claims(program, short, "simplifying in this way", remedy)
    return short


def _read(
    program: Program, data: Any, target: Any, weight: Any, options: ReadOptions | None
) -> Training:
    used = program.tested_names
    return read_labelled(
        data,
        program,
        target=target,
        weight=weight,
        options=options,
        used=used,
        sample_rows=SAMPLE_ROWS,
    )


def _with_event(program: Program, event: int | None) -> Program:
    score = program.result.score if isinstance(program.result, Block) else None
    if event != program.event and score and score not in program.score_steps:
        raise SettingError(
            f"--positive cannot change this file's event: {score} is its probability"
        )
    return replace(program, output=replace(program.output, event=event))


def _refitted(program: Program, training: Training, but: Collection[str | None] = ()) -> Program:
    from rulekit.learners.decisions.cutoff import by_threshold, with_cutoff
    from rulekit.learners.decisions.policy import with_old_estimates, with_policy_in_order
    from rulekit.learners.pushdown.recounting import recount_whole

    fresh = recount_whole(program, training, but)
    after = fresh.with_blocks(map(with_old_estimates, program.blocks, fresh.blocks))
    goal = training.goal
    if goal.flag is not None and after.result != fresh.result:
        # The estimates stand for no row of this table, so they take no part of the budget.
        chosen = with_cutoff(replace(after, result=fresh.result), training)
        after = by_threshold(replace(chosen, result=after.result), chosen.about["threshold"])
    elif goal.flag is not None or goal.threshold is not None or training.output.costs:
        after = with_cutoff(after, training)
    elif not _follows_its_cutoff(after):
        cut = after.about["threshold"]
        log.warning("some labels no longer follow the cut-off; --threshold %s sets them again", cut)
        after = replace(after, about=_without(after.about, ["threshold", "flag"]))
    return _restamped(program, with_policy_in_order(after), training)


def _follows_its_cutoff(program: Program) -> bool:
    from rulekit.learners.decisions.cutoff import by_threshold

    result, cut = program.result, program.about.get("threshold")
    has_own_risks = isinstance(result, Block) and result.score is None and program.event is not None
    if not has_own_risks or not isinstance(cut, int | float):
        return True
    return by_threshold(program, cut).result == result


def _restamped(before: Program, after: Program, training: Training) -> Program:
    """Record that the counts are this table's. Held-out figures were those of another model."""
    if after.about.keys() <= {"policy"}:
        return after
    weighted = {} if training.weights is None else {"weighted": True}
    after = replace(after, about=_without(after.about, ["weighted"]) | weighted)
    stamped = with_profile(with_provenance(after, training, {}), training)
    if all(stamped.about.get(key) == before.about.get(key) for key in ("fingerprint", "data")):
        return stamped
    held_out = before.about.get("held_out")
    is_same_table = stamped.about.get("data") == before.about.get("data") and not is_edited(before)
    if is_same_table and isinstance(held_out, dict) and _has_same_risks(before, after):
        figures = _without(held_out, _LABEL_FIGURES)
        return replace(stamped, about={**stamped.about, "held_out": figures})
    about = _without(stamped.about, ["held_out"]) | {"refitted": True}
    return replace(stamped, about=about | {"edited": True} if is_edited(before) else about)


def _has_same_risks(before: Program, after: Program) -> bool:
    """Whether a refit changed the labels at most."""
    if before.event != after.event or after.steps[: len(before.steps)] != before.steps:
        return False
    old, new = before.result, after.result
    if isinstance(old, Block) and isinstance(new, Block) and old.score is None:
        return np.array_equal(old.counts, new.counts)
    return True


def _about_simplified(before: Program, after: Program, same_answers: bool) -> dict[str, Any]:
    """The counts are as fresh as they were. Figures stay only if the answers do."""
    stale = [] if same_answers else ["held_out", "score_profile"]
    if before.result != after.result and "grades" in (scale_of(before), scale_of(after)):
        stale.append("score_profile")  # it goes by the rules' numbers
    about = _without(before.about, stale)
    if "fingerprint" in about and not is_edited(before):
        about["fingerprint"] = fingerprint(after)
    return about


def _without(about: Mapping[str, Any], keys: Collection[str]) -> dict[str, Any]:
    return {key: fact for key, fact in about.items() if key not in keys}


def _split_policy(program: Program) -> tuple[Block | None, Program]:
    """The program without the rules of its policy."""
    from rulekit.learners.decisions.cutoff import policy_end

    block, start = program.result, policy_end(program)
    if not (start and isinstance(block, Block)):
        return None, program
    policy, rest = map(block.with_rules, (block.rules[:start], block.rules[start:]))
    return policy, replace(program, result=rest)


def _under_policy(policy: Block | None, program: Program) -> Program:
    if policy is None or not isinstance(program.result, Block):
        return program
    return replace(program, result=policy.with_rules([*policy.rules, *program.result.rules]))
