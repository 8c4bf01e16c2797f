"""Choose a program's labels by a threshold, a budget of flags or costs. No probability changes."""

import math
from bisect import bisect_left
from dataclasses import replace

import numpy as np

from rulekit.errors import SettingError
from rulekit.language.block import Block
from rulekit.language.claims import Cutoff
from rulekit.language.expressions import Name, Pick
from rulekit.language.program import Cost, Let, Output, Predict, Program, reads
from rulekit.language.rules import Op, Rule, Test
from rulekit.passes.circuit import Do
from rulekit.passes.combining import Combiner, cheapest
from rulekit.passes.lowering import lower
from rulekit.rounding import round_between
from rulekit.runtime.reference import Interpreter
from rulekit.runtime.scoring import Scorer
from rulekit.table.columns import Table
from rulekit.table.training import Goal, Training
from rulekit.wording import percent

_MOST_POINTS = 2**40
_STANDARD_ERRORS = 3


def with_cutoff(program: Program, training: Training) -> Program:
    """Label by the goal's `threshold` or `flag`, or else by the costs of `training.output`."""
    goal, costs = training.goal, training.output.costs
    if goal.threshold is None and goal.flag is None and not costs:
        return program
    return _recounted(with_labels(program, goal, costs, training), training)


def with_labels(
    program: Program, goal: Goal, costs: tuple[Cost, ...], training: Training | None = None
) -> Program:
    """Choose the labels, and count nothing. Only a `flag` needs rows.

    Rules of a policy keep their labels. The `cutoff` line records the threshold.
    """
    if not program.has_probabilities:
        raise SettingError("a cut-off needs probabilities, and this model gives none")
    line = program.cutoff or Cutoff(0.0)
    output = replace(program.output, costs=costs or program.output.costs)
    program = replace(program, output=output, cutoff=None)
    if goal.threshold is None and goal.flag is None:
        return _by_costs(program)
    if output.n_classes != 2:
        raise SettingError("--threshold and --flag need two classes; for more, use --cost")
    if output.event is None:
        event = training.event if training else program.certain_event("a cut-off")
        program = program.with_event(event)
    threshold = goal.threshold or 0.0
    if goal.flag is not None and training:
        threshold = _threshold_to_flag(goal.flag, program, training)
    line = replace(line, threshold=threshold, flag=goal.flag)
    return replace(by_threshold(program, threshold), cutoff=line)


def with_cheapest_labels(program: Program, training: Training) -> Program:
    return _recounted(_by_costs(program), training)


def follows_cutoff(program: Program) -> bool:
    """Whether the labels are those that the `cutoff` line gives. An edit or a recount ends that."""
    if program.cutoff is None:
        return True
    try:
        return by_threshold(program, program.cutoff.threshold).result == program.result
    except SettingError:
        return False


def with_implied_cutoff(program: Program) -> Program:
    """With the line that its costs stand for, which is one half if it has none."""
    return replace(program, cutoff=Cutoff(break_even(program.output, program.event or 0)))


def _recounted(program: Program, training: Training) -> Program:
    """Moving a cut on a score moves rows between the result's rules."""
    if program.score is None or not program.blocks[-1].counts.any():
        return program
    from rulekit.learners.pushdown.recounting import recount_whole

    return recount_whole(program, training, but={block.name for block in program.blocks[:-1]})


def by_threshold(program: Program, threshold: float) -> Program:
    """Flag the rows whose probability of the event is at least the threshold."""
    event, block = program.event or 0, program.result
    if isinstance(block, Predict):
        return _cut_scores(program.with_event(event), block, threshold)
    if block.score is not None:
        return _move_cut(program, block, block.score, threshold)
    is_flagged = block.probabilities(2)[:, event] >= threshold
    return _relabelled(program, block, np.where(is_flagged, event, 1 - event))


def break_even(output: Output, event: int) -> float:
    """The probability of the event from which flagging a row costs least."""
    cost, other = output.cost_matrix(), 1 - event
    needless = max(cost[other, event] - cost[other, other], 0.0)
    missed = max(cost[event, other] - cost[event, event], 0.0)
    return float(needless / (needless + missed)) if needless + missed else 0.5


def _by_costs(program: Program) -> Program:
    output, result = program.output, program.result
    if block := program.direct_block:
        return _relabelled(program, block, cheapest(output, block.probabilities(output.n_classes)))
    if program.event is not None:
        return by_threshold(program, break_even(output, program.event))
    if isinstance(result, Block):
        raise SettingError("costs cannot choose these labels, which rules set; edit those rules")
    combiner, shares = combiner_of(program), result.probabilities or result.scores
    line = combiner.predict(shares, shares, int(result.fallback))
    return replace(program, steps=tuple(combiner.steps), result=line)


def combiner_of(program: Program) -> Combiner:
    combiner = Combiner(program.inputs, program.output)
    for step in program.steps:
        combiner.add(step)
    for step in program.later_steps:
        combiner.free_name(step.name or "")
    if program.later_steps and program.label_name:
        combiner.free_name(program.label_name)
    return combiner


def _relabelled(program: Program, block: Block, labels: np.ndarray) -> Program:
    labels = np.where(_is_policy(block), block.labels, labels)
    # A rule with no counts is certain of its label, so that label is its probability too.
    labels = np.where(block.counts.any(axis=1), labels, block.labels)
    return replace(program, result=replace(block, values=labels.astype(np.float64)[:, None]))


def _is_policy(block: Block) -> np.ndarray:
    """For each outcome, whether it belongs to the policy."""
    return np.flatnonzero(block.is_leaf) < block.policy_end


def cutoff_risks(program: Program, table: Table | None = None) -> np.ndarray:
    """The probability that a cut-off meets on each row or, with no table, on each rule.

    Infinity stands for those that are flagged whatever the cut-off, -1 for those that never are,
    and NaN for a row with no answer.
    """
    event, widest, narrowest = program.event or 0, *(by_threshold(program, t) for t in (0.0, 2.0))
    if table is None:
        ever, always = widest.blocks[-1].labels, narrowest.blocks[-1].labels
        shares = program.blocks[-1].probabilities(2)
    else:
        scores = Scorer(widest).score(table, proba=True)
        ever, always = scores.predictions, Scorer(narrowest).score(table).predictions
        shares = np.asarray(scores.probabilities)
    cases = [ever < 0, always == event, ever == event]
    return np.select(cases, [np.nan, np.inf, shares[:, event]], -1.0)


def threshold_between(low: float, high: float) -> float:
    """A round threshold that flags the second of two `cutoff_risks`, and not the first."""
    # Where even certain rows must pass, only a threshold above 1 will do.
    if low >= 1:
        return 2.0
    low, high = max(float(low), 0.0), min(float(high), 1.0)
    # Engines differ in the last bits of a probability, so stay clear of one that a row has.
    return round_between(low, high - min((high - low) / 4, 1e-9)) if high else 0.0


def flag_in_sample(flag: float, training: Training) -> float:
    """The share of a sample to flag, so that all of an engine's rows stay within the budget."""
    if training.remote is None or not training.is_sample:
        return flag
    variance = flag * (1 - flag) * (1 / training.table.n_rows - 1 / training.remote.n_rows)
    return max(flag - _STANDARD_ERRORS * math.sqrt(variance), flag / 2)


def _threshold_to_flag(flag: float, program: Program, training: Training) -> float:
    """By the rules' own counts if they are of these rows, and else by scoring the rows."""
    block = program.direct_block
    if block and block.counts.any() and not block.approximate:  # estimates stand for no row
        return _threshold_within(flag, cutoff_risks(program), block.counts.sum(axis=1))
    risks = cutoff_risks(program, training.table)
    answered, share = ~np.isnan(risks), flag_in_sample(flag, training)
    return _threshold_within(share, risks[answered], training.row_weights[answered])


def _threshold_within(share: float, risks: np.ndarray, weights: np.ndarray) -> float:
    """A round threshold that flags as many rows as the share allows, and no more."""
    levels, level = np.unique(-risks, return_inverse=True)
    levels, flagged = -levels, np.cumsum(np.bincount(level, weights))
    n_within = int(np.searchsorted(flagged, share * flagged[-1] * (1 + 1e-12), "right"))
    if n_within == 0 and levels[0] == np.inf:
        raise SettingError(
            f"the policy's own rules flag {percent(flagged[0] / flagged[-1])} of the rows; "
            "give --flag a larger share"
        )
    if n_within == len(levels) or levels[n_within] < 0:
        return 0.0
    return threshold_between(levels[n_within], levels[n_within - 1] if n_within else 1.0)


def _cut_scores(program: Program, line: Predict, threshold: float) -> Program:
    """Replace a predict line by a block that tests the event's probability."""
    combiner, event, shares = combiner_of(program), program.event or 0, line.probabilities
    name = shares if isinstance(shares, Name) else combiner.let("chances", shares or line.scores)
    risk = combiner.let("risk", Pick(name, event)).name
    test = Test(risk, Op.GE, threshold, or_missing=line.fallback == event)
    block = replace(Block.of([Rule((test,), event), Rule((), 1 - event)]), score=name.name)
    return replace(program, steps=tuple(combiner.steps), result=block)


def _move_cut(program: Program, block: Block, score: str, threshold: float) -> Program:
    """Rewrite the last rule that cuts the score, on its points if that is what it tests."""
    rules, event = list(block.rules), program.event or 0
    for position in reversed(range(block.policy_end, len(rules))):
        rule = rules[position]
        if len(rule.tests) == 1 and not rule.depth and rule.outcome == event:
            test = _moved_test(program, rule.tests[0], score, threshold)
            if test is not None:
                rules[position] = rule._replace(tests=(test,))
                return replace(program, result=block.with_rules(rules))
    raise SettingError(
        f"no rule puts a cut-off on {score}; add one before the else, as in: "
        f"if {score} >= 0.2 then ..."
    )


def _moved_test(program: Program, test: Test, score: str, threshold: float) -> Test | None:
    step = program.named[test.subject]
    is_pick = isinstance(step, Let) and step.expression == Pick(Name(score), program.event or 0)
    if not test.op.is_cut:
        return None
    if is_pick or test.subject == score:
        return test._replace(op=Op.GE, operand=threshold)
    between = _lets_between(program, test.subject, score)
    if between is None:
        return None
    if not _is_whole(program, test.subject):
        return test._replace(subject=score, op=Op.GE, operand=threshold)
    interpreter, sign = Interpreter(program), -1 if test.op in (Op.LT, Op.LE) else 1

    def is_flagged(step: int) -> bool:
        values = {test.subject: float(sign * step)}
        for let in between:
            values[let.name] = interpreter.evaluate(let.expression, values)
        return bool(values[score] >= threshold)

    steps = range(-_MOST_POINTS, _MOST_POINTS)
    first = bisect_left(steps, True, key=is_flagged)
    cut = math.inf if first == len(steps) else -math.inf if first == 0 else float(steps[first])
    return test._replace(op=Op.LE if sign < 0 else Op.GE, operand=sign * cut)


def _lets_between(program: Program, subject: str, score: str) -> list[Let] | None:
    """The lets that work a probability out of one number, or None if it needs anything else."""
    lets, needed = [], {score}
    for step in reversed(program.steps):
        if step.name in needed and step.name != subject and isinstance(step, Let):
            lets.append(step)
            needed = (needed - {step.name}) | set(reads(step))
    return lets[::-1] if needed == {subject} and score not in program.score_steps else None


def _is_whole(program: Program, name: str) -> bool:
    """Whether a step is a sum of blocks of whole numbers, as a scorecard's points are."""
    circuit = lower(program)
    pending = list(circuit.named.get(name, ()))
    for position in pending:
        node = circuit.nodes[position]
        if node.do in (Do.SUM, Do.NEGATE):
            pending += node.operands
        elif node.do not in (Do.CONSTANT, Do.LOOKUP) or np.any(node.detail % 1):
            return False
    return bool(pending)
