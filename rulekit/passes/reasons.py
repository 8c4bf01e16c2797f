"""Lower the reasons for a row's answer: find the score, share it out, and rank the shares."""

import heapq
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from rulekit.errors import SettingError
from rulekit.language.claims import Baseline, ReasonText
from rulekit.language.program import Program
from rulekit.passes.circuit import Circuit, Do, operate
from rulekit.passes.contributions import Attribution, Sources, Weight
from rulekit.passes.lowering import Builder

SMALLEST = 1e-12  # a reason is larger than this, which rounding alone can leave
POLICY = 1e300  # the size of a policy rule that fires
MAX_REASONS = 100

_STEPS = 2.0 ** np.arange(-20, 21, 0.25)
_LINEAR = (Do.SUM, Do.NEGATE, Do.MULTIPLY, Do.DIVIDE)


class ReasonNodes(NamedTuple):
    """The candidates for a row's reasons, and nodes for each. Only `score` can be missing.

    The reasons are the candidates whose size is over SMALLEST: the largest first, and on a tie in
    this order. `ranks` holds that choice ready made.
    """

    candidates: tuple[ReasonText, ...]
    amounts: tuple[int, ...]  # as reported: towards the event, or with a regressor's own sign
    sizes: tuple[int, ...]  # the same, without the sign for a regressor
    ranks: tuple[int, ...]  # each is a candidate's number, from 1, or 0 for none
    score: int
    reference: int
    contributions: dict[str, int]  # with the reference, they add up to the score

    @property
    def texts(self) -> tuple[str, ...]:
        return tuple(map(reason_text, self.candidates))


def reason_text(line: ReasonText) -> str:
    """What a column of reasons holds: the code and the wording, or else the name."""
    return ": ".join(filter(None, (line.code, line.wording))) or line.name


def check_top(top: int, most: float = MAX_REASONS) -> None:
    if top < 1:
        raise SettingError(f"the number of reasons cannot be {top}; it takes 1 or more")
    if top > most:
        raise SettingError(f"the number of reasons cannot be {top}; it takes at most {most}")


def lower_with_reasons(
    program: Program, emit: Iterable[str] = (), top: int | None = None
) -> tuple[Circuit, ReasonNodes]:
    """The program's circuit, with more nodes. Without `top` there are no `ranks`."""
    if top is not None:
        check_top(top)
    builder = Builder(program, emit)
    sources = Sources(builder)
    weights, direction, chain = _score(sources)
    is_from_best = program.scorecard is not None and program.scorecard.baseline is Baseline.BEST
    is_card = is_from_best and direction and set(weights) == set(_card_total(builder))
    score = _weighted(builder, weights, {node: node for node in weights})
    typical = {node: builder.constant(sources.typical[node]) for node in weights}
    reference = _weighted(builder, weights, typical)
    found = Attribution(sources, weights, -direction if is_card else 0)
    reference = builder.sum(reference, found.shift)
    if is_card:
        reference = _whole_points(builder, reference)

    zero, is_unscored = builder.constant(0), builder.gap(score)
    if program.block is None:
        is_unscored = builder.gap(score, *builder.circuit.result)
    amounts = {
        name: builder.choice(is_unscored, zero, builder.scaled(direction or 1, node))
        for name, node in found.contributions.items()
    }
    for name, fires in _policy(sources, chain).items():
        flag = builder.lookup(builder.circuit.answer.outcome, fires)
        amounts[name] = builder.choice(flag, builder.constant(POLICY), amounts.get(name, zero))
    place = {name: n for n, name in enumerate(program.named)}
    names = sorted(amounts, key=lambda name: (place.get(name, -1), name))
    lines = {line.name: line for line in program.reasons}
    signed = tuple(amounts[name] for name in names)
    sizes = signed if builder.n_classes else tuple(builder.add(Do.ABS, node) for node in signed)
    return builder.circuit, ReasonNodes(
        tuple(lines.get(name) or ReasonText(name) for name in names),
        signed,
        sizes,
        _ranks(builder, sizes, top or 0),
        score,
        reference,
        {name: found.contributions[name] for name in names if name in found.contributions},
    )


def _card_total(builder: Builder) -> Sequence[int]:
    card = builder.program.scorecard
    return builder.named.get(card.total, ()) if card else ()


def _whole_points(builder: Builder, position: int) -> int:
    """A card's best score is reached from its average one, which leaves 611.9999999999999."""
    node = builder.nodes[position]
    if node.do is not Do.CONSTANT:
        return position
    whole = float(np.rint(node.detail))
    return builder.constant(whole) if math.isclose(node.detail, whole, rel_tol=1e-13) else position


def _score(sources: Sources) -> tuple[dict[int, Weight], int, set[int]]:
    """The score as weighted nodes, whether the event rises (1) or falls (-1) with it, and the nodes
    that lead from it to the probability. The direction is 0 where there is no event."""
    builder, block = sources.builder, sources.program.block
    circuit, event = builder.circuit, sources.program.event
    if not builder.n_classes:
        number = circuit.answer.prediction if block else circuit.result[0]
        return {number: {None: 1.0}}, 0, {number}
    shares = circuit.probabilities
    if event is None or builder.n_classes != 2:
        linked = {builder.links.get(node, (None,))[0] for node in shares}
        scores = (linked.pop() if len(linked) == 1 else None) or (() if shares else circuit.result)
        return _class_weights(builder, scores or shares, bool(scores)), 0, {*scores, *shares}
    if not shares:
        first, second = circuit.result if event else circuit.result[::-1]
        if sources.names[first]:
            return _lead(second, first), 1, {first, second}
        shares = (second, second)
    chain = _bottlenecks(sources, shares[event])
    directions = ((node, _direction(sources, chain[0], node)) for node in reversed(chain[1:]))
    node, direction = next((pair for pair in directions if pair[1]), (chain[0], 1))
    scores, own = builder.links.get(node, ((), 0))
    if scores:
        return _lead(scores[own], scores[1 - own]), direction, {*chain, *scores}
    if node not in _card_total(builder) and _is_linear(sources, chain, node):
        node, direction = chain[0], 1  # a mean of probabilities keeps its own units
    return {node: {None: 1.0}}, direction, set(chain)


def _lead(one: int, other: int) -> dict[int, Weight]:
    return {one: {None: 1.0}, other: {None: -1.0}} if one != other else {}


def _is_linear(sources: Sources, chain: Sequence[int], stop: int) -> bool:
    nodes = (sources.nodes[position] for position in chain[: chain.index(stop)])
    return all(node.do in _LINEAR and len(sources.varying(node)) == 1 for node in nodes)


def _class_weights(builder: Builder, scores: Sequence[int], as_lead: bool) -> dict[int, Weight]:
    """The predicted class's score, less that of the strongest other class if `as_lead`."""
    signs: Sequence[int] = builder.one_hot(builder.circuit.answer.prediction)
    if as_lead:
        lowest = builder.constant(-POLICY)
        others = (builder.choice(is_own, lowest, s) for is_own, s in zip(signs, scores))
        rival = builder.one_hot(builder.or_else(builder.add(Do.HIGHEST, *others), 0))
        signs = [builder.signed_sum("-", pair) for pair in zip(signs, rival)]
    weights: dict[int, Weight] = {}
    for score, sign in zip(scores, signs):
        weights.setdefault(score, {})[sign] = 1.0
    return weights


def _weighted(builder: Builder, weights: dict[int, Weight], values: dict[int, int]) -> int:
    terms = (
        builder.scaled(factor, values[node] if by is None else builder.times(by, values[node]))
        for node, weight in weights.items()
        for by, factor in weight.items()
    )
    return builder.sum(*terms)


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
            if any(len(sources.of_subject(name)) == 1 for name in node.block.subjects):
                break
        elif not frontier and position != root:
            found.append(position)
        if position in sources.figures or position in _card_total(sources.builder):
            break
        for operand in set(sources.varying(node)) - seen:
            seen.add(operand)
            heapq.heappush(frontier, -operand)
    return found


def _direction(sources: Sources, root: int, score: int) -> int:
    """1 if the root rises with the score, -1 if it falls, and 0 if it does both or neither."""
    nodes, named, centre = sources.nodes, sources.builder.named, sources.typical[score]
    grid = np.concatenate([centre - _STEPS[::-1], centre + _STEPS])
    values: dict[int, np.ndarray] = {score: np.clip(grid, nodes[score].low, nodes[score].high)}
    with np.errstate(all="ignore"):
        for position in sources.builder.circuit.needed_by([root]):
            node = nodes[position]
            if position <= score or not any(operand in values for operand in node.operands):
                continue
            operands = [
                values.get(o, np.full(len(grid), sources.typical[o])) for o in node.operands
            ]
            if node.do is Do.MATCH:
                subjects = [name for name in node.block.subjects if name in named]
                rows = (dict(zip(subjects, row)) for row in zip(*operands))
                values[position] = np.array([node.block.outcome_for(row) for row in rows])
            elif node.do is Do.LOOKUP:
                values[position] = node.detail[operands[0]]
            else:
                values[position] = np.asarray(operate(node, operands))
        changes = np.diff(values[root][~np.isnan(values[root])])
    return int((changes > SMALLEST).any()) - int((changes < -SMALLEST).any())


def _policy(sources: Sources, chain: set[int]) -> dict[str, np.ndarray]:
    """For each reason that the result's policy rules give, 1 for the outcomes that give it.

    A rule that does not test the score is policy if it has a name, if it stands over a score, or if
    it has no counts among rules that do.
    """
    block, builder = sources.program.block, sources.builder
    if block is None:
        return {}
    steps = {name: builder.named[name] for name in block.subjects if name in builder.named}
    scores = {
        name
        for name, nodes in steps.items()
        if not sources.is_single(nodes[0]) or chain.intersection(builder.circuit.needed_by(nodes))
    }
    found: dict[str, np.ndarray] = {}
    has_counts = block.counts.any()
    for outcome, rule in enumerate(rule for rule in block.rules if rule.outcome is not None):
        subjects = [test.subject for test in rule.tests]
        is_imposed = rule.name or block.score or (has_counts and not rule.counts)
        if is_imposed and subjects and scores.isdisjoint(subjects):
            for name in [rule.name] if rule.name else [sources.of_subject(s)[0] for s in subjects]:
                found.setdefault(name, np.zeros(block.n_outcomes))[outcome] = 1
    return found


def _ranks(builder: Builder, sizes: Sequence[int], top: int) -> tuple[int, ...]:
    ranks, zero = [], builder.constant(0)
    for _ in range(min(top, len(sizes))):
        rank = builder.add(Do.HIGHEST, builder.constant(SMALLEST), *sizes)
        ranks.append(rank)
        sizes = [
            builder.choice(builder.add(Do.EQUALS, rank, detail=float(number)), zero, size)
            for number, size in enumerate(sizes, 1)
        ]
    return (*ranks, *[zero] * (top - len(ranks)))
