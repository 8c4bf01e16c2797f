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
from rulekit.learners.scorecard.terms import Condition, Design, Term, Weights, steps
from rulekit.learners.shared.binning import (
    GAP_BIN,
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
        if column.levels is None:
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
    ends: list[tuple[Op, float]] = []
    for test in tests:
        if test.op.is_range:
            ends += zip(RANGE_OPS[test.op], test.operand)
        elif test.op.is_cut:
            ends.append((test.op, test.operand))
        else:
            ends += [(op, float(value)) for value in constants_of(test) for op in (Op.LT, Op.LE)]
    below = {op: op in (Op.LT, Op.GE) for op, _ in ends}
    cuts = np.unique([_before(column, cut) if below[op] else cut for op, cut in ends])
    if len(cuts) + len(marks) > MAX_MARKS:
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

    def __init__(self, rows: Design, inputs: Sequence[Input], unfilled: Collection[str]) -> None:
        """The gaps of the inputs in `unfilled` have a bin; those of others took the default."""
        self.rows, self.unfilled = rows, unfilled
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
                term = tuple(
                    sorted(self._condition(name, rules[0].tests) for name in block.subjects)
                )
                return {(): rules[1].outcome, term: rules[0].outcome - rules[1].outcome}
        raise SettingError(
            f"the old card's block {name_text(str(block.name))} is neither the bands of one input "
            "nor one rule on several; rewrite it so, or keep it and use refit --points"
        )

    def _points_by_bin(self, block: Block) -> np.ndarray:
        caught = [self._condition(block.subjects[0], rule.tests).mask for rule in block.rules]
        return np.select(caught, block.values[:, 0].tolist())

    def _condition(self, name: str, tests: Sequence[Test]) -> Condition:
        """The bins of one input that pass its tests."""
        feature, default = self.rows.features[self.numbers[name]], self.inputs[name].default
        if feature.column.levels is None:
            last = 1.0 if feature.column.kind is Kind.BOOLEAN else math.inf
            values = [None, *feature.marks.tolist(), last]
        else:
            values = [None, math.nan, *(feature.column.levels[code] for code in feature.marks)]
        own = [test for test in tests if test.subject == name]
        passes = [all(test.holds(value, default) for test in own) for value in values]
        return Condition.of(self.numbers[name], np.array(passes))

    def written(
        self, points: Weights, old: Mapping[Term | int, Block]
    ) -> tuple[float, list[Block]]:
        """The base points, and a block for each feature and each interaction, the strongest first.

        `old` has the earlier blocks, by feature or by term. What is unchanged in them stays, and
        so do all the bands of a block that has a named one.
        """
        base, joint = points[()], []
        effects: dict[int, np.ndarray] = {}
        for key in (key for key, block in old.items() if block.rule_names):
            if isinstance(key, int):
                effects[key] = np.zeros(len(self._points_by_bin(old[key])))
            elif not points.get(key):
                joint.append((key, 0.0))
        for term, weight in points.items():
            if len(term) == 1:
                f = term[0].feature
                effects[f] = effects.get(f, 0.0) + weight * term[0].mask
            elif term and weight:
                joint.append((term, weight))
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
                blocks.append(self._with_same_bands(was, f, effect))
            elif len(rules := list(self._bands(f, effect, is_new=not was))) > 1:
                name = f"{self.rows.features[f].column.name}_points"
                blocks.append(_continued(was, rules, name))
            else:
                base += rules[0].outcome
        for term, weight in sorted(joint, key=lambda pair: -abs(pair[1])):
            was = old.get(term)
            tests = was.rules[0].tests if was else tuple(map(self._test, term))
            rest = was.rules[1].outcome if was else 0.0
            rules, base = [Rule(tests, round(weight + rest, 9)), Rule((), rest)], base - rest
            name = "_and_".join(test.subject for test in tests)
            blocks.append(_continued(was, rules, name))
        return round(float(base), 9) + 0.0, blocks

    def _with_same_bands(self, block: Block, f: int, effect: np.ndarray) -> Block:
        """Each band gets the mean points of its bins."""
        numbers = np.arange(block.n_outcomes)[:, None]
        band = self._points_by_bin(replace(block, values=numbers)).astype(int)
        sizes, points = self.rows.sizes[self.rows.of_feature(f)] + 1e-9, block.values.copy()
        for own in np.unique(band):
            points[own] = round(np.average(effect[band == own], weights=sizes[band == own]))
        return replace(block, values=points)

    def _spread(self, f: int, effect: np.ndarray) -> float:
        sizes = self.rows.sizes[self.rows.of_feature(f)]
        return float(sizes @ abs(effect - sizes @ effect / sizes.sum()))

    def _bands(self, f: int, effect: np.ndarray, is_new: bool) -> Iterator[Rule]:
        feature, sizes = self.rows.features[f], self.rows.sizes[self.rows.of_feature(f)]
        name, bins, gap = feature.column.name, np.arange(len(effect)), effect[GAP_BIN]
        if is_new and not sizes[GAP_BIN]:
            gap = effect[1:][abs(effect[1:] - sizes @ effect / sizes.sum()).argmin()]
        has_gaps = name in self.unfilled
        if has_gaps and (gap not in effect[1:] or self.inputs[name].default is not None):
            yield Rule((Test(name, Op.MISSING),), float(gap))
            has_gaps = False
        if feature.nominal:
            last = effect[OTHER_BIN]
            bands = [(p, effect == p) for p in np.unique(effect[1:])[::-1] if p != last]
        elif feature.column.kind is Kind.BOOLEAN:
            last, bands = effect[1], [(effect[2], bins == 2)] if effect[2] != effect[1] else []
        else:
            last, ends = effect[-1], 1 + np.flatnonzero(np.diff(effect[1:]))
            bands = [(effect[end], bins <= end) for end in ends]
        for points, mask in bands:
            mask[GAP_BIN] = has_gaps and gap == points != last
            has_gaps &= not mask[GAP_BIN]
            yield Rule((self._test(Condition.of(f, mask)),), float(points))
        yield Rule((), float(last))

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
