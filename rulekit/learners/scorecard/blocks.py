"""Convert a card's terms to the blocks of a rule file, and back."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from rulekit.errors import SettingError
from rulekit.language.block import Block
from rulekit.language.program import Input
from rulekit.language.rules import RANGE_OPS, Op, Rule, Test, Yields, constants_of
from rulekit.language.spelling import name_text
from rulekit.language.values import Kind
from rulekit.learners.scorecard.shapes import Shapes, bands_of, real_bins
from rulekit.learners.scorecard.terms import Condition, Design, Term, Weights, effects_of, steps
from rulekit.learners.scorecard.trends import WEIGHT
from rulekit.learners.shared.binning import (
    MAX_MARKS,
    OTHER_BIN,
    Feature,
    as_ordered,
    bin_count,
    column_cuts,
    common_levels,
)
from rulekit.table.columns import Column, Table

_BINS = 64  # the most for a number, beside an old card's cuts


def card_features(table: Table, old: Sequence[Block] = ()) -> tuple[Table, list[Feature]]:
    """One feature for each useful column, whose bins respect the tests of the old blocks.

    In the table that is returned, booleans are numbers and categories have the old levels too.
    """
    tests = [test for block in old for test in block.tests.objects()]
    columns, features = [], []
    for column in table.columns:
        own = [test for test in tests if test.subject == column.name]
        if column.kind is Kind.BOOLEAN:
            column = as_ordered(column)
        if column.is_ordered:
            marks = _with_cuts(column, column_cuts(column, bin_count(table.n_rows, _BINS)), own)
        else:
            column, marks = _with_levels(column, own)
        columns.append(column)
        if len(marks):
            features.append(Feature(column, marks))
    return Table(tuple(columns), table.n_rows), features


def _with_cuts(column: Column, marks: np.ndarray, tests: Sequence[Test]) -> np.ndarray:
    if column.kind is Kind.BOOLEAN and (tests or len(marks)):
        return np.zeros(1)
    if not tests:
        return marks
    if column.order:  # an old block may part any two neighbours
        return np.arange(max(len(column.order) - 1, 1)) + 0.5
    ends: list[tuple[Op, float]] = []
    for test in tests:
        if test.op.is_range:
            ends += zip(RANGE_OPS[test.op], test.operand)
        elif test.op.is_cut:
            ends.append((test.op, test.operand))
        else:
            real = (value for value in constants_of(test) if value not in column.codes)
            ends += [(op, float(value)) for value in real for op in (Op.LT, Op.LE)]
    below = {op: op in (Op.LT, Op.GE) for op, _ in ends}
    cuts = np.unique([_before(column, cut) if below[op] else cut for op, cut in ends])
    if len(cuts) + len(marks) + len(column.codes) > MAX_MARKS:
        raise SettingError(f"the old card has too many bands of {name_text(column.name)}")
    return np.union1d(cuts, marks) if len(cuts) + len(marks) else np.zeros(1)


def _before(column: Column, value: float) -> float:
    return value - 1 if column.kind is Kind.DATE else math.nextafter(value, -math.inf)


def _with_levels(column: Column, tests: Sequence[Test]) -> tuple[Column, np.ndarray]:
    """The levels that get a bin: those that the tests name, and then the commonest."""
    if any(test.op.is_cut or test.op.is_range for test in tests):
        raise SettingError(
            f"the old card cuts {name_text(column.name)} as a number, and the table has it as "
            "categories; leave it out of --nominal"
        )
    named = {value for test in tests for value in constants_of(test)}
    levels = (*(column.levels or ()), *sorted(named.difference(column.levels or ())))
    column = replace(column, levels=levels)
    if len(named) > MAX_MARKS:
        raise SettingError(f"the old card names too many values of {name_text(column.name)}")
    codes = [code for code, level in enumerate(levels) if level in named]
    codes = list(dict.fromkeys([*codes, *common_levels(column)[:MAX_MARKS].tolist()]))
    # A column that the old card tests needs a feature, even if it is constant now.
    return column, np.array(codes[:MAX_MARKS] or [0] * bool(tests and levels), int)


class BlockConverter:
    """Reads and writes blocks of points. A term's weight is in points here."""

    def __init__(
        self, rows: Design, shapes: Shapes, inputs: Sequence[Input], unfilled: Collection[str]
    ) -> None:
        """The gaps of the inputs in `unfilled` have a bin; those of others took the default."""
        self.rows, self.shapes, self.unfilled = rows, shapes, unfilled
        self.inputs = {item.name: item for item in inputs}
        self.numbers = {feature.column.name: f for f, feature in enumerate(rows.features)}

    def read(self, block: Block) -> Weights:
        """A block's points as terms, with an intercept."""
        rules = block.rules
        if not block.subjects:
            return {(): rules[0].outcome}
        if block.is_flat and self.numbers.keys() >= set(block.subjects):
            if len(block.subjects) == 1:
                f = self.numbers[block.subjects[0]]
                return steps(self.rows, f, self._points_by_bin(block))
            if len(rules) == 2:
                sides = (self._condition(name, rules[0].tests) for name in block.subjects)
                term = tuple(sorted(sides))
                return {(): rules[1].outcome, term: rules[0].outcome - rules[1].outcome}
        raise SettingError(
            f"the old card's block {name_text(str(block.name))} is neither the bands of one input "
            "nor one rule on several; rewrite it so, or keep it and use refit --points"
        )

    def _band_by_bin(self, block: Block) -> np.ndarray:
        caught = [self._condition(block.subjects[0], rule.tests).mask for rule in block.rules]
        return np.argmax(caught, axis=0)

    def _points_by_bin(self, block: Block) -> np.ndarray:
        return block.values[self._band_by_bin(block), 0]

    def _condition(self, name: str, tests: Sequence[Test]) -> Condition:
        """The bins of one input that pass its tests."""
        feature, item = self.rows.features[self.numbers[name]], self.inputs[name]
        own = [test for test in tests if test.subject == name]
        passes = [all(item.passes(test, value) for test in own) for value in feature.values()]
        return Condition.of(self.numbers[name], np.array(passes))

    def has_gaps_apart(self, f: int) -> bool:
        """Whether the gaps need a rule of their own, since other tests would see the default."""
        name = self.rows.features[f].column.name
        return name in self.unfilled and self.inputs[name].default is not None

    def effects(self, points: Weights, old: Mapping[Term | int, Block]) -> dict[int, np.ndarray]:
        """The points in each bin, for each feature that gets a block."""
        effects = effects_of(points)
        for f, block in old.items():
            if isinstance(f, int) and block.rule_names:
                effects[f] = self._in_same_bands(block, f, effects.get(f))
        for f in effects.keys() - old.keys():
            # Gaps, a code or new categories that no row has get the points nearest the average.
            effect, feature = effects[f], self.rows.features[f]
            sizes = self.shapes.tally(f)[:, WEIGHT]
            if len(real := effect[real_bins(feature) & (sizes > 0)]):
                is_spare = np.arange(len(effect)) < feature.first_real + feature.nominal
                typical = real[abs(real - sizes @ effect / sizes.sum()).argmin()]
                effect[is_spare & (sizes == 0)] = typical
        return {f: effect.round(9) for f, effect in effects.items()}

    def written(
        self, points: Weights, old: Mapping[Term | int, Block]
    ) -> tuple[float, list[Block]]:
        """The base points, and a block for each feature and each interaction, the strongest first.

        `old` has the earlier blocks, by feature or by term. What is unchanged in them stays, and
        so do all the bands of a block that has a named one.
        """
        base, effects = points[()], self.effects(points, old)
        named = (key for key, block in old.items() if block.rule_names)
        joint = [(key, 0.0) for key in named if not isinstance(key, int) and not points.get(key)]
        joint += [(term, weight) for term, weight in points.items() if len(term) > 1 and weight]
        blocks = []
        for f in sorted(effects, key=lambda f: (-self._spread(f, effects[f]), f)):
            was = old.get(f)
            effect, before = effects[f], self._points_by_bin(was) if was else None
            # The worst band gets no points, unless that would rewrite an old block's lines.
            shift = effect.min() if before is None else _commonest(before, effect - before)
            base, effect = base + shift, (effect - shift).round(9) + 0.0
            if was and before is not None and np.array_equal(effect, before):
                blocks.append(was)
            elif was and was.rule_names:
                values = was.values.copy()
                values[self._band_by_bin(was), 0] = effect
                blocks.append(replace(was, values=values))
            elif np.ptp(effect):
                name = f"{self.rows.features[f].column.name}_points"
                blocks.append(_continued(was, list(self._bands(f, effect)), name))
            else:
                base += effect[0]
        for term, weight in sorted(joint, key=lambda pair: -abs(pair[1])):
            was = old.get(term)
            tests = was.rules[0].tests if was else tuple(map(self._test, term))
            rest = was.rules[1].outcome if was else 0.0
            rules, base = [Rule(tests, round(weight + rest, 9)), Rule((), rest)], base - rest
            name = "_and_".join(test.subject for test in tests)
            blocks.append(_continued(was, rules, name))
        return round(float(base), 9) + 0.0, blocks

    def _in_same_bands(self, block: Block, f: int, effect: np.ndarray | None) -> np.ndarray:
        """Each band of an old block gets the mean points of its bins."""
        band, sizes = self._band_by_bin(block), self.rows.sizes[self.rows.of_feature(f)] + 1e-9
        effect = np.zeros(len(band)) if effect is None else effect.round(9)
        for own in band == np.unique(band)[:, None]:
            if np.ptp(effect[own]):
                effect[own] = round(np.average(effect[own], weights=sizes[own]))
        return effect

    def _spread(self, f: int, effect: np.ndarray) -> float:
        sizes = self.rows.sizes[self.rows.of_feature(f)]
        return float(sizes @ abs(effect - sizes @ effect / sizes.sum()))

    def _bands(self, f: int, effect: np.ndarray) -> Iterator[Rule]:
        feature = self.rows.features[f]
        band = bands_of(feature, effect, self.has_gaps_apart(f))
        real = np.unique(band[feature.first_real :]).tolist()
        apart = sorted(set(band.tolist()).difference(real), reverse=True)
        is_ladder = feature.column.levels is None and feature.column.kind is not Kind.BOOLEAN
        if feature.nominal:
            real.sort(key=lambda b: b == band[OTHER_BIN])
        elif feature.column.kind is Kind.BOOLEAN:
            real.reverse()
        elif not is_ladder and effect[feature.first_real] < effect[-1]:
            real.reverse()  # so that a new value gets the riskier end of the order
        for b in (*apart, *real[:-1]):
            mask = band == b
            points = float(effect[mask.argmax()])
            if is_ladder and b in real:
                mask[1:] = band[1:] <= b
            if mask[1:].any() or feature.column.name in self.unfilled:
                yield Rule((self._test(Condition.of(f, mask)),), points)
        yield Rule((), float(effect[band == real[-1]][0]))

    def _test(self, condition: Condition) -> Test:
        feature = self.rows.features[condition.feature]
        test = feature.test(condition.mask)
        return test if test.subject in self.unfilled else test._replace(or_missing=False)


def _commonest(before: np.ndarray, changes: np.ndarray) -> float:
    """The change that most of the old bands share."""
    by_band = np.unique(np.column_stack([before, changes.round(9)]), axis=0)[:, 1]
    found, times = np.unique(by_band, return_counts=True)
    return float(found[times.argmax()])


def _continued(old: Block | None, rules: list[Rule], name: str) -> Block:
    """A new block, or the old one with new rules, which keep their names and comments."""
    if old is None:
        return Block.of(rules, Yields.NUMBER, name)
    was = {rule.tests: rule for rule in old.rules}
    return old.with_rules(was.get(r.tests, r)._replace(outcome=r.outcome) for r in rules)
