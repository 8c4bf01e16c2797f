"""What each node of a circuit depends on, and its value on the reference row."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from rulekit.language.block import Block
from rulekit.language.examples import Method
from rulekit.language.values import Value
from rulekit.passes.circuit import Do, Node, operate, value_range
from rulekit.passes.lowering import Builder
from rulekit.passes.regions.bits import each
from rulekit.passes.regions.space import Space

_FEW_INPUTS = 3  # a named number that weighs more is a score, and not a figure such as a ratio


class Sources:
    def __init__(self, builder: Builder) -> None:
        self.builder, self.program, self.nodes = builder, builder.program, builder.nodes
        lines = self.program.reasons
        self.worded = {own.name for own in lines if own.baseline is None or own.code or own.wording}
        # The blocks of points whose baseline the file states.
        self.stated = {
            builder.named[own.name][0]: own.baseline
            for own in lines
            if own.baseline is not None and own.name in builder.named
        }
        self.stated |= {builder.filled.get(p, p): own for p, own in self.stated.items()}
        card = self.program.scorecard
        self.total: Sequence[int] = builder.named.get(card.total, ()) if card else ()
        self.names: list[tuple[str, ...]] = []  # of the reasons behind each node: the first few
        self.figures: set[int] = set()  # named numbers that are reasons in their own right
        self.is_plain: list[bool] = []  # it is arithmetic on inputs, without a link function
        self.typical: list[np.float64] = []
        self._weighed: list[tuple[str, ...]] = []  # the names that a constant multiplies
        self._centres = self._input_centres()
        numbers = [name for name, own in builder.named.items() if len(own) == 1]
        self._titles = {
            builder.named[name][0]: name for name in sorted(numbers, key=self.worded.__contains__)
        }
        self._tested = {s for b in self.program.blocks if b.score is None for s in b.subjects}
        self.catch_up()

    def catch_up(self) -> None:
        """Take in the nodes that the builder has made since."""
        with np.errstate(all="ignore"):
            for position, node in enumerate(self.nodes[len(self.names) :], len(self.names)):
                names, title = self._behind(node), self._titles.get(position)
                is_own = node.do not in (Do.MATCH, Do.COMPARE, Do.EXP)
                self.is_plain.append(is_own and all(self.is_plain[o] for o in node.operands))
                is_product = node.do in (Do.MULTIPLY, Do.DIVIDE)
                is_product &= position not in self.builder.real_values
                weighed = _first_few(self._weighed[operand] for operand in node.operands)
                self._weighed.append(names if is_product and len(names) == 1 else weighed)
                is_ratio = is_product and len(self.varying(node)) == 2 and len(names) <= _FEW_INPUTS
                is_tested = title in self._tested and len(weighed) <= _FEW_INPUTS
                is_figure = self.is_plain[-1] and len(names) > 1 and position not in self.total
                is_figure &= is_ratio or is_tested
                if title and names and (is_figure or title in self.worded):
                    names = (title,)
                    self.figures.add(position)
                self.names.append(names)
                filled = self.builder.filled.get(position)
                value = self._typical(node) if filled is None else self.typical[filled]
                value = self.stated.get(position, value)
                self.typical.append(np.float64(value if math.isfinite(value) or not names else 0))

    def varying(self, node: Node) -> list[int]:
        return [operand for operand in node.operands if self.names[operand]]

    def is_single(self, position: int) -> bool:
        return len(self.names[position]) == 1

    def of_subject(self, name: str) -> tuple[str, ...]:
        step = self.builder.named.get(name)
        return self.names[step[0]] if step else (name,)

    def reason_for(self, subject: str) -> str:
        """What a test of this subject is reported as: its one source, or else itself."""
        names = self.of_subject(subject)
        return names[0] if len(names) == 1 else subject

    def worded_outcomes(self, block: Block) -> dict[int, str]:
        """The outcomes whose rules have a `reason` line of their own."""
        named = (r for r in sorted(block.rule_names) if block.rule_names[r] in self.worded)
        return {int(block.first_outcome[r]): block.rule_names[r] for r in named if block.is_leaf[r]}

    def gap_causes(self, roots: Iterable[int]) -> dict[str, int]:
        """For each name, a node that is 1 where it makes one of these numbers missing."""
        builder, one = self.builder, self.builder.constant(1)
        felt = {root: [one] for root in roots}  # flags for where a node's gap would get to a root
        causes: dict[str, list[int]] = defaultdict(list)
        for position in reversed(builder.circuit.needed_by(felt)):
            node = self.nodes[position]
            if position not in felt or not (node.may_be_missing and self.names[position]):
                continue
            flag = any_of(builder, felt[position])
            if self.is_single(position):
                causes[self.names[position][0]].append(builder.times(flag, builder.gap(position)))
                continue
            operands = [self.nodes[operand] for operand in node.operands]
            if node.do is Do.COALESCE:
                flag = builder.times(flag, builder.gap(position))
            elif value_range(node.do, operands, node.detail)[2]:  # as for a divisor of 0
                fails = builder.choice(builder.gap(*node.operands), builder.constant(0), flag)
                for name in self.names[node.operands[-1]]:
                    causes[name].append(builder.times(fails, builder.gap(position)))
            for operand in node.operands:
                felt.setdefault(operand, []).append(flag)
        return {name: any_of(builder, flags) for name, flags in causes.items()}

    def real_outcomes(self, subject: str, blocks: Sequence[Block]) -> np.ndarray:
        """(blocks, cells): what blocks of one subject give on its real values.

        A gap is no real value, nor is a special code or a value outside the known ones.
        """
        space = Space(self.program, blocks, closed=True, coarse=True)
        real = space.axes[subject].real
        outcomes = np.zeros((len(blocks), real.bit_length()), np.intp)
        for own, block in zip(outcomes, blocks):
            left = real
            for outcome, box in enumerate(space.boxes(block)):
                if box is not None and (cells := box.get(subject, left) & left):
                    own[list(each(cells))], left = outcome, left ^ cells
        return outcomes[:, list(each(real))]

    def _behind(self, node: Node) -> tuple[str, ...]:
        if node.do in (Do.INPUT, Do.COMPARE):
            return (node.detail if node.do is Do.INPUT else node.detail.name,)
        if node.do is Do.MATCH:
            own = self.worded_outcomes(node.block.source).values()
            return _first_few([*map(self.of_subject, node.block.subjects), own])
        return _first_few(self.names[operand] for operand in node.operands)

    def _input_centres(self) -> dict[str, Value]:
        """Each input's default, or else the number that the file centres it on or fills it with."""
        found: dict[str, list[float]] = defaultdict(list)
        for node in self.nodes:
            if node.do in (Do.SUM, Do.COALESCE) and len(node.operands) == 2:
                x, constant = (self.nodes[operand] for operand in node.operands)
                if node.operands[0] in self.builder.real_values:
                    x = self.nodes[x.operands[0]]
                if (x.do, constant.do) == (Do.INPUT, Do.CONSTANT):
                    sign = -1 if node.do is Do.SUM else 1
                    found[x.detail].append(sign * constant.detail)
        centres = {name: sum(numbers) / len(numbers) for name, numbers in found.items()}
        return centres | {i.name: i.default for i in self.program.inputs if i.default is not None}

    def _typical(self, node: Node) -> float:
        match node.do:
            case Do.CONSTANT:
                return node.detail
            case Do.INPUT:
                return float(self._centres.get(node.detail, 0.0))
            case Do.MATCH | Do.COMPARE:
                return 0.0
            case Do.LOOKUP:
                match = self.nodes[node.operands[0]]
                block = match.block
                if not self.names[node.operands[0]]:  # it tests only constants
                    values = (present(self.typical[operand]) for operand in match.operands)
                    return node.detail[block.outcome_for(dict(zip(block.subjects, values)))]
                has_centre = len(block.subjects) == 1 and block.subjects[0] in self._centres
                if has_centre and not block.source.counts.any():
                    return node.detail[block.outcome_for(self._centres)]
                return outcome_weights(block.source) @ node.detail
            case Do.COLUMN:
                table = self.nodes[node.operands[0]].detail
                outcomes = table.outcomes(self.builder.n_classes)[:, node.detail]
                return 0.0 if table.method is Method.RADIAL else outcomes.mean()
        return float(operate(node, (self.typical[operand] for operand in node.operands)))


def outcome_weights(block: Block) -> np.ndarray:
    """Each outcome's share of the rows. It is never quite 0, and equal if there are no counts."""
    rows = block.counts.sum(axis=1)
    rows = np.maximum(rows / (rows.max() or 1.0), 1e-12)
    return np.asarray(rows / rows.sum())


def any_of(builder: Builder, flags: Iterable[int]) -> int:
    first, *others = dict.fromkeys(flags) or [builder.constant(0)]
    return builder.add(Do.MAX, first, *others) if others else first


def present(number: float) -> float | None:
    return None if math.isnan(number) else number


def _first_few(parts: Iterable[Iterable[str]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for part in parts for name in part))[: _FEW_INPUTS + 1]
