"""Lower the reasons for a row's answer: share out its score, and rank the shares."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from rulekit.errors import SettingError
from rulekit.language.block import Block
from rulekit.language.claims import Baseline, ReasonText
from rulekit.language.program import Program
from rulekit.passes.attribution.contributions import Attribution, Headroom, Weight
from rulekit.passes.attribution.score import Score, find_score, label_lead, rule_groups
from rulekit.passes.attribution.sources import Sources
from rulekit.passes.circuit import Circuit, Do
from rulekit.passes.lowering import Builder
from rulekit.passes.regions.space import written_paths

# Exports record this. Raise it with any change that gives some row other reasons.
METHOD = 2
SMALLEST = 1e-12  # a reason is larger than this, which rounding alone can leave
POLICY = 1e300  # the size of a policy rule that fires
MAX_REASONS = 100

_CLEAR = 1e-8  # a difference that rounding cannot hide

Amounts = dict[str, int]  # a node for each name


class ReasonNodes(NamedTuple):
    """The candidates for a row's reasons, and nodes for each.

    The reasons are the candidates whose size is over SMALLEST: the largest first, and on a tie in
    this order. `ranks` holds that choice ready made.
    """

    candidates: tuple[ReasonText, ...]
    amounts: tuple[int, ...]  # as reported: towards the event, or with a regressor's own sign
    sizes: tuple[int, ...]  # the same, without the sign for a regressor
    ranks: tuple[int, ...]  # each is a candidate's number, from 1, or 0 for none
    score: int
    reference: int
    contributions: Amounts  # with the reference, they add up to the score
    direction: int  # 1 if the event rises with the score, -1 if it falls, and else 0
    baselines: Mapping[int, float]  # what each LOOKUP of one input's bands is measured from

    @property
    def texts(self) -> tuple[str, ...]:
        return tuple(map(reason_text, self.candidates))


def reason_text(line: ReasonText) -> str:
    """What a column of reasons holds: the code and the wording, or else the name."""
    return ": ".join(filter(None, (line.code, line.wording))) or line.name


def basis(program: Program) -> str:
    """A digest, for exports to record, of what reasons rest on and the fingerprint leaves out.

    That is the policy's extent, the order of names, which settles ties, and the counts.
    """
    names = [name for name in program.named if name in program.needed]
    digest = hashlib.sha256(repr((int(program.policy_end), names)).encode())
    for block in program.blocks:
        if (block.name is None or block.name in program.needed) and block.counts.any():
            digest.update(block.counts.astype("<f8").tobytes())
    return digest.hexdigest()[:16]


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
    score = find_score(sources)
    found = _Explanation(sources, score)
    amounts = found.amounts
    if score.turned is not None:
        turned = _Explanation(sources, Score(score.weights, -score.direction, None, score.imposed))
        is_turned = builder.one_hot(builder.circuit.answer.prediction)[score.turned]
        amounts = _either(builder, is_turned, turned.amounts, amounts)
    if score.direction and not builder.n_classes:  # a card without a risk: only what counts against
        amounts = {name: builder.add(Do.MAX, own, found.zero) for name, own in amounts.items()}
    names = found.in_order(amounts)
    signed = tuple(amounts[name] for name in names)
    sizes = tuple(map(found.size, signed))
    return builder.circuit, ReasonNodes(
        tuple(map(found.line, names)),
        signed,
        sizes,
        _ranks(builder, sizes, top or 0),
        found.value,
        found.reference,
        {name: found.contributions[name] for name in found.in_order(found.contributions)},
        score.direction,
        found.baselines,
    )


class _Explanation:
    """A score's contributions, and the amounts of the reasons that follow from them."""

    def __init__(self, sources: Sources, score: Score) -> None:
        self.sources, self.score = sources, score
        self.builder, self.program = builder, program = sources.builder, sources.program
        self.zero, self.decisive = builder.constant(0), builder.constant(POLICY)
        self.lines = {line.name: line for line in program.reasons}
        self.places = {name: place for place, name in enumerate(program.named)}
        self.flagged = self._flagged()
        sources.catch_up()
        weights, card = score.weights, program.scorecard
        is_card = card and score.direction and set(weights) == set(sources.total)
        from_best = bool(card and is_card and card.baseline is Baseline.BEST)
        found = Attribution(sources, weights, score.direction, from_best)
        self.baselines = found.baselines
        typical = {node: builder.constant(np.nan_to_num(sources.typical[node])) for node in weights}
        reference = builder.sum(_weighted(builder, weights, typical), found.shift)
        self.reference = _whole_points(builder, reference) if from_best else reference

        # A row whose score is missing stands at the reference.
        value = _weighted(builder, weights, {node: node for node in weights})
        labelling = builder.circuit.result if builder.n_classes and not program.block else ()
        is_unscored = builder.gap(value, *labelling)
        self.value = builder.choice(is_unscored, self.reference, value)
        self.contributions = _either(builder, is_unscored, {}, found.contributions)
        amounts = _either(builder, is_unscored, {}, self._towards(found))
        is_imposed = self.zero
        for name, fires in self._imposed_rules().items():
            flag = builder.lookup(builder.circuit.answer.outcome, fires)
            amounts[name] = builder.choice(flag, self.decisive, amounts.get(name, self.zero))
            is_imposed = builder.add(Do.MAX, is_imposed, flag)
        if self.flagged != self.zero and (labelling or score.margin is not None):
            by_gap = builder.choice(is_imposed, self.zero, self.flagged)
            for name, is_cause in sources.gap_causes(labelling or weights).items():
                flag = builder.times(by_gap, is_cause)
                amounts[name] = builder.choice(flag, self.decisive, amounts.get(name, self.zero))
        self.amounts = self._merged(amounts)
        for others in self._fallbacks(found):
            largest = builder.add(Do.MAX, self.zero, self.zero, *self.amounts.values())
            has_one = builder.add(Do.HIGHEST, builder.constant(SMALLEST), largest)
            lacks_one = builder.choice(builder.one_hot(has_one)[0], self.flagged, self.zero)
            self.amounts = _either(builder, lacks_one, self._merged(others), self.amounts)

    def line(self, name: str) -> ReasonText:
        return self.lines.get(name) or ReasonText(name)

    def in_order(self, names: Iterable[str]) -> list[str]:
        return sorted(names, key=lambda name: (self.places.get(name, -1), name))

    def size(self, amount: int) -> int:
        return amount if self.builder.n_classes else self.builder.add(Do.ABS, amount)

    def _flagged(self) -> int:
        builder, block, safe = self.builder, self.program.block, self.score.safe
        if safe is None:
            return self.zero
        if block:
            return builder.lookup(builder.circuit.answer.outcome, (block.labels != safe) * 1.0)
        return builder.one_hot(builder.circuit.answer.prediction)[1 - safe]

    def _towards(self, found: Attribution) -> Amounts:
        sign = found.direction or 1
        return {name: self.builder.scaled(sign, own) for name, own in found.reportable.items()}

    def _imposed_rules(self) -> dict[str, np.ndarray]:
        """For each reason that imposed rules give, 1 for the outcomes that give it.

        It is the rule's name, or else each thing that it tests. One that clears a row gives none.
        """
        found: dict[str, np.ndarray] = {}
        block, safe = self.program.block, self.score.safe if self.score.turned is None else None
        if block is None or not self.score.imposed:
            return found
        groups = rule_groups(block)
        for start in self.score.imposed:
            paths = written_paths(Block.of(groups[start], block.yields))
            for outcome, (rule, tests) in enumerate(paths, block.first_outcome[start]):
                title = rule.name or groups[start][0].name
                names = [title] if title else [self.sources.reason_for(t.subject) for t in tests]
                for name in names if rule.outcome != safe else ():
                    found.setdefault(name, np.zeros(block.n_outcomes))[outcome] = 1
        return found

    def _merged(self, amounts: Amounts) -> Amounts:
        """Reasons with one code are added up, under the name of whichever is largest in the row."""
        builder, sharing = self.builder, defaultdict(list)
        for name in self.in_order(amounts):
            sharing[self.line(name).code or reason_text(self.line(name))].append(name)
        merged = dict(amounts)
        for names in (names for names in sharing.values() if len(names) > 1):
            parts = [amounts[name] for name in names]
            total = builder.add(Do.MIN, builder.or_else(builder.sum(*parts)), self.decisive)
            largest = builder.add(Do.HIGHEST, *map(self.size, parts))
            for place, name in enumerate(names):
                merged[name] = builder.choice(builder.equals(largest, place), total, self.zero)
        return merged

    def _fallbacks(self, found: Attribution) -> Iterator[Amounts]:
        """What explains a flagged row that is no worse than the reference, in order of choice.

        First comes each input's distance from its best, and then the rule that decided the label.
        """
        sources, score, block = self.sources, self.score, self.program.block
        if score.safe is None or not sources.names[self.flagged]:
            return
        margin, shift = score.margin, self.builder.nodes[found.shift]
        nodes = [(node, self.builder.nodes[node]) for node in score.weights]
        outcome = self.builder.circuit.answer.outcome
        own = [pair for pair in nodes if pair[1].do is Do.LOOKUP and pair[1].operands == (outcome,)]
        if block and own and len(nodes) == 1:
            margin = own[0][1].detail[block.labels != score.safe].min() - sources.typical[own[0][0]]
        is_whole = shift.do is Do.CONSTANT and found.reportable == found.contributions
        if margin is not None and is_whole and margin - score.direction * shift.detail > _CLEAR:
            return  # the amounts of every flagged row add up to more than 0
        if block is None and margin is None:
            yield self._from_best(label_lead(self.builder, 1 - score.safe), 1)
        elif score.margin is not None:
            yield self._from_best(score.weights, score.direction)
        if block and score.margin is None:
            yield self._from_best({self.flagged: {None: 1.0}}, 1)

    def _from_best(self, weights: dict[int, Weight], direction: int) -> Amounts:
        return self._towards(Headroom(self.sources, weights, direction, from_best=True))


def _either(builder: Builder, flag: int, if_one: Amounts, if_zero: Amounts) -> Amounts:
    zero = builder.constant(0)
    names = dict.fromkeys([*if_zero, *if_one])
    return {n: builder.choice(flag, if_one.get(n, zero), if_zero.get(n, zero)) for n in names}


def _whole_points(builder: Builder, position: int) -> int:
    """A card's best score is reached from its average one, which leaves 611.9999999999999."""
    node = builder.nodes[position]
    if node.do is Do.CONSTANT and math.isclose(node.detail, np.rint(node.detail), rel_tol=1e-13):
        return builder.constant(np.rint(node.detail))
    return position


def _weighted(builder: Builder, weights: dict[int, Weight], values: dict[int, int]) -> int:
    terms = (
        builder.scaled(factor, values[node] if by is None else builder.times(by, values[node]))
        for node, weight in weights.items()
        for by, factor in weight.items()
    )
    return builder.sum(*terms)


def _ranks(builder: Builder, sizes: Sequence[int], top: int) -> tuple[int, ...]:
    ranks, zero = [], builder.constant(0)
    for _ in range(min(top, len(sizes))):
        ranks.append(rank := builder.add(Do.HIGHEST, builder.constant(SMALLEST), *sizes))
        sizes = [builder.choice(builder.equals(rank, n), zero, s) for n, s in enumerate(sizes, 1)]
    return (*ranks, *[zero] * (top - len(ranks)))
