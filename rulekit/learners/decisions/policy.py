"""Learn beneath a policy: its rules come first, and the learner sees the rows that they leave."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from rulekit.errors import SettingError
from rulekit.language.block import Block
from rulekit.language.claims import Monotone, Requirement
from rulekit.language.printer import condition_text
from rulekit.language.program import Program
from rulekit.language.rules import Rule, Yields
from rulekit.language.spelling import name_text
from rulekit.learners.decisions.cutoff import break_even, by_threshold
from rulekit.learners.decisions.declarations import classes_in, read_as, with_numbers
from rulekit.learners.decisions.retraining import old_labels, with_old_estimates
from rulekit.runtime.recount import recount
from rulekit.runtime.scoring import Scorer
from rulekit.table.training import Training
from rulekit.wording import percent


def fit_under(policy: Program, fit: Callable[[Training], Program], training: Training) -> Program:
    """The policy's rules, less its `else`, and then what `fit` learns from the other rows."""
    block = policy.block
    if block is None or policy.output.classes is None:
        raise SettingError("a policy ends in a block of rules that give labels; this file does not")
    training = read_as(policy, training)
    classes = classes_in(policy, training)
    end = int(np.flatnonzero(block.depth == 0)[-1])
    rules = [
        rule._replace(
            outcome=None if rule.outcome is None else classes[rule.outcome],
            counts=(),
            is_policy=True,
        )
        for rule in block.rules[:end]
    ]
    n_outcomes = int(block.is_leaf[:end].sum())
    scores = Scorer(policy).score(training.table, rule=True)
    outcomes = np.asarray(scores.outcomes)
    left = np.flatnonzero((outcomes >= n_outcomes) & (outcomes < block.n_outcomes))
    if not len(left):
        raise SettingError("the policy decides every row, so nothing is left to learn from")
    labels, old = np.array([*classes, -1])[scores.predictions], training.goal.start
    rows = with_numbers(policy, training)
    flag, moved, weights = training.goal.flag, training.goal.max_moved, training.row_weights
    if flag is not None:  # rows with no answer are in no share
        problem = "the policy's own rules flag {} of the rows; give --flag more"
        flag = _share_left(flag, weights * (labels >= 0), labels == training.event, left, problem)
    if old and moved is not None:
        problem = "the policy alone gives {} of the rows a new label; give --max-moved more"
        moved = _share_left(moved, weights, labels != old_labels(old, training), left, problem)
    start = old and _beneath(policy, rules, old)
    goal = replace(training.goal, whole=rows, flag=flag, start=start, max_moved=moved)
    learned = fit(replace(rows.take(left), goal=goal))
    program = _joined(policy, rules, classes, learned, training)
    fresh = recount(program, training, but=voters(program))
    estimated = map(with_old_estimates, program.blocks, fresh.blocks)
    return fresh.with_blocks(estimated) if old else fresh


def voters(program: Program) -> set[str | None]:
    """The named blocks whose counts are probabilities, which a recount would change."""
    return {block.name for block in program.blocks if block.name and block.yields is Yields.LABEL}


def policy_of(old: Program) -> Program | None:
    """The policy that a model holds above its learned rules, with its abstentions."""
    block, end = old.block, old.policy_end
    if block is None or not (end or old.abstentions):
        return None
    result = Block.of([*block.rules[:end], Rule((), 0)])
    policy = replace(old, result=replace(result, comments=block.comments))
    if block.score is None:
        return policy
    if block.score in policy.needed or (old.scorecard and old.scorecard.total in policy.needed):
        return None  # these rules cannot be run before the score is learned
    bands = old.needed_by([block.score]).intersection(b.name for b in old.blocks) - policy.needed
    steps = (step for step in old.steps if bands.isdisjoint(old.needed_by([step.name or ""])))
    return replace(policy, steps=tuple(steps))


def with_policy_in_order(program: Program) -> Program:
    """Rank a policy rule on an input with a direction beyond the rules beneath it.

    A row that comes to meet `if late >= 3 then "bad"` must not get less risky, whatever few rows
    the rule has. Where its true counts would do that, it gets an estimate, marked `~`.
    """
    block, event = program.direct_block, program.event
    directed = {claim.subject for claim in program.claims if isinstance(claim, Monotone)}
    if not directed or block is None or event is None:
        return program
    leaves, prior = np.flatnonzero(block.is_leaf).tolist(), block.prior or (0.0, 0.0)
    tops = np.cumsum(block.depth == 0)
    for outcome in reversed(range(int(np.searchsorted(leaves, block.policy_end)))):
        group = (block.rules[r] for r in np.flatnonzero(tops == tops[leaves[outcome]]))
        tested = program.needed_by(test.subject for rule in group for test in rule.tests)
        label = int(block.labels[outcome])
        own, *beneath = replace(block, odds=()).probabilities(2)[outcome:, label]
        if directed.isdisjoint(tested) or own >= (least := max(beneath)):
            continue
        counts = block.counts.copy()
        if least == 1:
            counts[outcome] = 0  # certain
        else:
            others = counts[outcome, 1 - label] + prior[1 - label]
            counts[outcome, label] = math.floor(others * least / (1 - least) - prior[label]) + 1
        estimates = block.approximate | {leaves[outcome]} if least < 1 else block.approximate
        block = replace(block, counts=counts, approximate=estimates)
    return replace(program, result=block)


def _share_left(
    share: float, weights: np.ndarray, is_spent: np.ndarray, left: np.ndarray, problem: str
) -> float:
    """What remains of a share of all rows, once the policy has spent some on its own."""
    spent = np.delete(weights * is_spent, left).sum()
    spare = share * weights.sum() - spent
    if spare < 0:
        raise SettingError(problem.format(percent(spent / weights.sum())))
    return min(float(spare / weights[left].sum()), 1.0)


def _beneath(policy: Program, rules: list[Rule], old: Program) -> Program:
    """An earlier model without the policy, as the learner would have made it."""
    if old.block is None:
        return old
    conditions = {condition_text(policy, rule.tests) for rule in rules if not rule.depth}
    kept, is_policy = [], False
    for rule in old.block.rules[old.policy_end :]:
        is_policy = is_policy if rule.depth else condition_text(old, rule.tests) in conditions
        if not is_policy:
            kept.append(rule)
    numbers = [old.subject(step.name or "") for step in old.steps if step.name in policy.named]
    steps = tuple(step for step in old.steps if step.name not in policy.named)
    result = old.block.with_rules(kept)
    inputs = (*old.inputs, *numbers)
    return replace(old, inputs=inputs, steps=steps, result=result, abstentions=()).without_about()


def _joined(
    policy: Program, rules: list[Rule], classes: list[int], learned: Program, training: Training
) -> Program:
    if learned.block is None:
        if learned.event is None or not learned.has_probabilities:
            raise SettingError(
                "a policy cannot go above this learner's scores; use rules, a tree, or a learner "
                "that gives the probability of one of two classes"
            )
        learned = by_threshold(learned, break_even(learned.output, learned.event))
    block = learned.blocks[-1]
    ours = {*(step.name for step in policy.steps), *(rule.name for rule in rules)} - {None}
    theirs = [*(step.name for step in learned.steps), *block.rule_names.values()]
    if taken := ours.intersection(theirs):
        name = name_text(min(map(str, taken)))
        raise SettingError(f"the learner needs the name {name}; rename it in the policy")
    block = block.with_rules([*rules, *block.rules])
    names = {*training.table.by_name, *ours}
    return replace(
        learned,
        inputs=training.inputs,
        output=replace(learned.output, comments=policy.output.comments),
        steps=(*policy.steps, *learned.steps),
        result=replace(block, comments=policy.result.comments),
        header=policy.header,
        footer=policy.footer,
        abstentions=policy.abstentions,
        claims=tuple(
            replace(claim, label=classes[claim.label]) if isinstance(claim, Requirement) else claim
            for claim in policy.claims
            if names.issuperset(claim.subjects)
        ),
        reasons=(*(line for line in policy.reasons if line.name in names), *learned.reasons),
        cutoff=learned.cutoff and replace(learned.cutoff, flag=training.goal.flag),
    )
