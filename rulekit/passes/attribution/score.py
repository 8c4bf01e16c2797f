"""Find the score that reasons explain, and how the label follows from it."""

import heapq
import math
from collections.abc import Collection, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from rulekit.language.block import Block
from rulekit.language.claims import Baseline
from rulekit.language.program import Output, rarer
from rulekit.language.rules import Rule, constants_of
from rulekit.passes.attribution.contributions import Weight
from rulekit.passes.attribution.sources import Sources, present
from rulekit.passes.blocks import LoweredBlock
from rulekit.passes.circuit import LARGEST, Do, operate
from rulekit.passes.lowering import Builder

_STEPS = 2.0 ** np.arange(-20, 21, 0.25)
_LINEAR = (Do.SUM, Do.NEGATE, Do.MULTIPLY, Do.DIVIDE)
_ROUNDING = 1e-12
_LOWEST = -1e300


class Score(NamedTuple):
    weights: dict[int, Weight]
    direction: int = 0  # 1 if the event rises with it, -1 if it falls, and 0 if there is no event
    safe: int | None = None  # the label that is not flagged
    # The rules of the result that decide a row whatever its score, by the position of each.
    imposed: Collection[int] = ()
    # If the score alone decides the other rows: how much worse than typical it must be to flag one.
    margin: float | None = None
    # Where no class is the event: this label's reasons go the other way.
    turned: int | None = None


def find_score(sources: Sources) -> Score:
    builder, program = sources.builder, sources.program
    circuit, event, shares = builder.circuit, program.event, builder.circuit.probabilities
    if not builder.n_classes:
        if (card := program.scorecard) and sources.total:
            direction = 1 if card.baseline is Baseline.ABOVE else -1
            return Score({sources.total[0]: {None: 1.0}}, direction)
        number = circuit.answer.prediction
        return Score({number: {None: 1.0}}, imposed=_imposed(sources, ()))
    if cut := _cut_score(sources):
        return cut
    if event is None or builder.n_classes != 2:
        linked = {builder.links.get(node, (None,))[0] for node in shares}
        scores = (linked.pop() if len(linked) == 1 else None) or (() if shares else circuit.result)
        weights = _class_weights(builder, scores or shares, bool(scores))
        return Score(weights, imposed=_imposed(sources, {*scores, *shares}))
    if shares:
        return _innermost(sources, shares[event], 1, 1 - event)
    if sources.names[circuit.result[1 - event]]:
        weights = label_lead(builder, event)
        return Score(weights, 1, 1 - event, margin=-_typical(sources, weights))
    return _innermost(sources, circuit.result[event], 1, 1 - event)


def label_lead(builder: Builder, event: int) -> dict[int, Weight]:
    """The lead of the event in the scores of a predict line."""
    return _lead(builder.circuit.result[event], builder.circuit.result[1 - event])


def _lead(one: int, other: int) -> dict[int, Weight]:
    return {one: {None: 1.0}, other: {None: -1.0}} if one != other else {}


def _typical(sources: Sources, weights: dict[int, Weight]) -> float:
    return sum(weight[None] * float(sources.typical[node]) for node, weight in weights.items())


def _cut_score(sources: Sources) -> Score | None:
    """The score of a result without probabilities that cuts one number into runs of a label."""
    program, named = sources.program, sources.builder.named
    block = program.block
    if block is None or block.score or not block.is_flat:
        return None
    tested = {test.subject for rule in block.rules[block.policy_end :] for test in rule.tests}
    numbers = [named[name][0] for name in tested if name in named]
    cuts = {n for n in numbers if n in sources.total or len(sources.names[n]) > 1}
    if len(cuts) != 1:
        return None
    (cut,) = cuts
    found = _labels_along(sources, cut, _imposed(sources, {cut}, over_score=True))
    runs = [label for label, _ in groupby(found[1].tolist())] if found else []
    if not 1 < len(runs) == len(set(runs)):
        return None
    ends = runs[0], runs[-1]
    classes, counts = program.output.classes or (), block.counts
    adverse = Output("", tuple(classes[end] for end in ends)).usual_event
    if program.event is not None:
        adverse = ends.index(program.event)
    elif adverse is None and counts.any():
        adverse = rarer(counts.sum(axis=0)[list(ends)])
    sign, safe = (1, ends[0]) if adverse else (-1, ends[1])
    score = _innermost(sources, cut, sign, safe, over_score=True)
    return score._replace(turned=safe if adverse is None else None)


def _innermost(
    sources: Sources, root: int, sign: int, safe: int, over_score: bool = False
) -> Score:
    """The number that links and calibrations turn into the root, with which risk goes by `sign`."""
    builder, program = sources.builder, sources.program
    chain = _bottlenecks(sources, root)
    directions = ((node, _direction(sources, root, node)) for node in reversed(chain[1:]))
    pivot, direction = next((pair for pair in directions if pair[1]), (root, 1))
    scores, own = builder.links.get(pivot, ((), 0))
    if not scores and pivot not in sources.total and _is_linear(sources, chain, pivot):
        pivot, direction = root, 1  # a mean of probabilities keeps its own units
    weights: dict[int, Weight] = {pivot: {None: 1.0}}
    if scores:
        weights = _lead(scores[own], scores[1 - own])
    imposed, direction = _imposed(sources, {*chain, *scores}, over_score), direction * sign
    node, margin = sources.nodes[pivot], None
    if node.do is Do.LOOKUP and node.operands[0] == builder.circuit.answer.outcome:
        pass  # the rule that fires gives the risk
    elif not program.block and direction == 1 and weights == label_lead(builder, 1 - safe):
        margin = -_typical(sources, weights)
    elif found := _labels_along(sources, pivot, imposed):
        grid, labels = (part[::direction] for part in found)
        is_flagged = labels != safe
        first = int(is_flagged.argmax())
        if first and is_flagged[first:].all():
            margin = direction * float(grid[first - 1] - sources.typical[pivot])
    return Score(weights, direction, safe, imposed, margin)


def _imposed(sources: Sources, chain: Collection[int], over_score: bool = False) -> list[int]:
    """A rule that does not test the score is imposed if it is policy, or if others cut a score."""
    block, builder = sources.program.block, sources.builder
    if block is None or not (over_score or block.score or block.policy_end):
        return []
    steps = {name: builder.named[name] for name in block.subjects if name in builder.named}
    needed_by = builder.circuit.needed_by
    scores = {name for name, own in steps.items() if not set(chain).isdisjoint(needed_by(own))}
    mixed = {name for name in steps if len(sources.of_subject(name)) > 1}
    found = []
    for start, rules in rule_groups(block).items():
        subjects = {test.subject for rule in rules for test in rule.tests}
        stands_over = (over_score or block.score) and mixed.isdisjoint(subjects)
        if rules[0].tests and scores.isdisjoint(subjects) and (rules[0].is_policy or stands_over):
            found.append(start)
    return found


def rule_groups(block: Block) -> dict[int, Sequence[Rule]]:
    """Each outermost rule with those inside it, by its position."""
    starts = [*np.flatnonzero(block.depth == 0).tolist(), len(block.depth)]
    return {start: block.rules[start:stop] for start, stop in pairwise(starts)}


def _labels_along(
    sources: Sources, score: int, imposed: Collection[int]
) -> tuple[np.ndarray, np.ndarray] | None:
    """Rising values of a score and their labels, if it decides them once no rule is imposed."""
    program, builder = sources.program, sources.builder
    if program.block is None:
        label, grid = builder.circuit.answer.prediction, _grid(sources, score)
        is_decided = score in _bottlenecks(sources, label)
        return (grid, _along(sources, label, score, grid)) if is_decided else None
    groups = rule_groups(program.block).items()
    rules = [rule for start, group in groups if start not in imposed for rule in group]
    core = LoweredBlock(program, Block.of(rules))
    roots = [builder.named[name][0] for name in core.subjects if name in builder.named]
    if len(roots) < len(core.subjects) or any(score not in _bottlenecks(sources, r) for r in roots):
        return None
    cuts = [cut for rule in rules for test in rule.tests for cut in constants_of(test)]
    grid = _grid(sources, score, cuts)
    columns = [_along(sources, root, score, grid) for root in roots]
    rows = ({s: present(c[n]) for s, c in zip(core.subjects, columns)} for n in range(len(grid)))
    return grid, core.source.labels[[core.outcome_for(row) for row in rows]]


def _is_linear(sources: Sources, chain: Sequence[int], stop: int) -> bool:
    nodes = (sources.nodes[position] for position in chain[: chain.index(stop)])
    return all(node.do in _LINEAR and len(sources.varying(node)) == 1 for node in nodes)


def _class_weights(builder: Builder, scores: Sequence[int], as_lead: bool) -> dict[int, Weight]:
    """The predicted class's score, less that of the strongest other class if `as_lead`."""
    signs: Sequence[int] = builder.one_hot(builder.circuit.answer.prediction)
    if as_lead:
        lowest = builder.constant(_LOWEST)
        others = (builder.choice(is_own, lowest, s) for is_own, s in zip(signs, scores))
        rival = builder.one_hot(builder.or_else(builder.add(Do.HIGHEST, *others)))
        signs = [builder.signed_sum("-", pair) for pair in zip(signs, rival)]
    weights: dict[int, Weight] = {}
    for score, sign in zip(scores, signs):
        weights.setdefault(score, {})[sign] = 1.0
    return weights


def _bottlenecks(sources: Sources, root: int) -> list[int]:
    """The root, and then each number through which alone the inputs reach it, from the outside in.

    Those are what a link function, a calibration or a cut-off is applied to.
    """
    found, frontier, seen = [root], [-root], {root}
    while frontier:
        position = -heapq.heappop(frontier)
        node = sources.nodes[position]
        if node.do in (Do.INPUT, Do.COMPARE):
            break
        if node.do is Do.MATCH:
            is_result = position == sources.builder.circuit.answer.outcome
            if is_result or any(len(sources.of_subject(s)) == 1 for s in node.block.subjects):
                break
        elif not frontier and position != root:
            found.append(position)
        if position in sources.figures or position in sources.total:
            break
        for operand in set(sources.varying(node)) - seen:
            seen.add(operand)
            heapq.heappush(frontier, -operand)
    return found


def _grid(sources: Sources, score: int, cuts: Sequence[float] = ()) -> np.ndarray:
    centre = sources.typical[score]
    beside = [math.nextafter(cut, end) for cut in cuts for end in (-math.inf, cut, math.inf)]
    values = np.concatenate([centre - _STEPS, centre + _STEPS, beside])
    return np.unique(np.clip(values, -LARGEST, LARGEST))


def _along(sources: Sources, root: int, score: int, grid: np.ndarray) -> np.ndarray:
    """The root at these values of a score, with all else as on the reference row."""
    nodes, named, values = sources.nodes, sources.builder.named, {score: grid}
    with np.errstate(all="ignore"):
        for position in sources.builder.circuit.needed_by([root]):
            node = nodes[position]
            if position <= score or not any(operand in values for operand in node.operands):
                continue
            usual = (np.full(len(grid), sources.typical[operand]) for operand in node.operands)
            operands = list(map(values.get, node.operands, usual))
            if node.do is Do.MATCH:
                subjects = [name for name in node.block.subjects if name in named]
                rows = (dict(zip(subjects, map(present, row))) for row in zip(*operands))
                values[position] = np.array([node.block.outcome_for(row) for row in rows])
            elif node.do is Do.LOOKUP:
                values[position] = node.detail[operands[0]]
            else:
                values[position] = np.asarray(operate(node, operands))
    return values[root]


def _direction(sources: Sources, root: int, score: int) -> int:
    """1 if the root rises with the score, -1 if it falls, and 0 if it does both or neither."""
    node = sources.nodes[score]
    values = _along(sources, root, score, _grid(sources, score).clip(node.low, node.high))
    with np.errstate(all="ignore"):
        changes = np.diff(values[~np.isnan(values)])
    return int((changes > _ROUNDING).any()) - int((changes < -_ROUNDING).any())
