"""Features in arithmetic: as named numbers, and as the terms of a scorecard."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from rulekit.importers.draft import LOWEST, Draft, DraftPart, finite
from rulekit.importers.features import Action, Feature, Lookup, Numeric, Stage, membership
from rulekit.importers.splits import ArrayTree
from rulekit.importers.trees import add_trees
from rulekit.language.block import Block, outcome_objects
from rulekit.language.expressions import Call, Chain, Expression, Name, Number
from rulekit.language.rules import Rule, Yields
from rulekit.language.spelling import number_text
from rulekit.language.values import Value

Points = Callable[[int, np.ndarray], np.ndarray]  # (feature, its values) -> a row for each value
Term = Callable[[int, Numeric], Expression | None]

_STANDARD = np.linspace(-2, 2, 17)
_OPERATORS = {Action.ADD: "+", Action.SUBTRACT: "-", Action.MULTIPLY: "*", Action.DIVIDE: "/"}
_FUNCTIONS = {Action.AT_LEAST: "max", Action.AT_MOST: "min", Action.FILL: "coalesce"}


def value_of(draft: Draft, feature: Feature, typical: np.ndarray = _STANDARD) -> Name:
    """The feature as a name that arithmetic can use. The self-check tries its `typical` values."""
    if isinstance(feature, Lookup):
        key = feature.source, feature.keys, feature.numbers.tobytes()
        return draft.once(key, lambda: _found(draft, feature))
    draft.ordered.add(feature.source)
    draft.typical[feature] = typical
    return draft.once(feature, lambda: _computed(draft, feature))


def weighted(weights: np.ndarray, names: Sequence[Expression], constant: float) -> Expression:
    """`constant + weight * name + ...`, without the terms that are zero."""
    pairs = zip(finite(weights).tolist(), names)
    terms = [Chain("*", (Number(weight), name)) for weight, name in pairs if weight]
    return added([Number(float(finite(constant))), *terms])


def added(terms: Iterable[Expression]) -> Expression:
    """A sum that subtracts where a factor is negative, which gives the same bits."""
    first, *rest = [term for term in terms if term != Number(0.0)] or [Number(0.0)]
    if not rest:
        return first
    signs, operands = zip(*map(_signed, rest))
    return Chain("".join(signs), (first, *operands))


def scorecard(
    part: DraftPart, features: Sequence[Feature], start: np.ndarray, points: Points, term: Term
) -> Expression:
    """A start and a term for each input: a number if there is one start, and else scores.

    The features that look up one input, such as its one-hot columns, merge into one block.
    """
    merged = defaultdict(list)
    for index, feature in enumerate(features):
        if isinstance(feature, Lookup):
            merged[feature.source].append((index, feature))
    terms: list[Expression | None] = [_factor(part, start, LOWEST)]
    for index, feature in enumerate(features):
        if isinstance(feature, Numeric):
            terms.append(term(index, feature))
        elif feature.source in merged:
            terms.append(_points_of(part, merged.pop(feature.source), points))
    return added(filter(None, terms))


def linear(
    part: DraftPart, features: Sequence[Feature], weights: np.ndarray, start: np.ndarray
) -> Expression:
    """A scorecard from weights by [feature, output]."""
    weights = finite(weights)

    def term(index: int, feature: Numeric) -> Expression | None:
        factor = _factor(part, weights[index])
        return Chain("*", (factor, value_of(part.draft, feature))) if weights[index].any() else None

    return scorecard(part, features, start, lambda f, values: np.outer(values, weights[f]), term)


def _factor(part: DraftPart, numbers: np.ndarray, absent: float = 0.0) -> Expression:
    return part.constants(numbers, absent) if len(numbers) > 1 else Number(finite(numbers).item())


def clipped(value: Expression, low: float, high: float) -> Expression:
    return Call("min", (Call("max", (value, Number(low))), Number(high)))


def _signed(term: Expression) -> tuple[str, Expression]:
    match term:
        case Number(value) if value < 0:
            return "-", Number(-value)
        case Chain("*", (Number(factor), other)) if factor < 0:
            return "-", Chain("*", (Number(-factor), other))
    return "+", term


def _points_of(
    part: DraftPart, lookups: list[tuple[int, Lookup]], points: Points
) -> Expression | None:
    keys = list(dict.fromkeys(key for _, lookup in lookups for key in lookup.keys))
    row_of = {key: row for row, key in enumerate(keys)}
    # Each is kept as its change from "any other value", so a wide one-hot takes linear time.
    # A value left missing reads as zero: the original refuses it, so the rules abstain.
    tables = [points(index, np.nan_to_num(lookup.numbers)) for index, lookup in lookups]
    totals = np.tile(sum(table[-2] for table in tables), (len(keys) + 2, 1))
    for (_, lookup), table in zip(lookups, tables):
        totals[[*(row_of[key] for key in lookup.keys), -2, -1]] += table - table[-2]
    if not totals.any():
        return None
    source, values = lookups[0][1].source, part.widened(totals) if totals.shape[1] > 1 else totals
    return part.add(f"{source}_points", _block(source, keys, finite(values)))


def _block(source: str, keys: Sequence[Value], values: np.ndarray) -> Block:
    yields = Yields.NUMBER if values.shape[1] == 1 else Yields.SCORES
    *outcomes, other, gap = outcome_objects(values, yields)
    groups = defaultdict(list)
    for key, outcome in zip(keys, outcomes):
        groups[outcome].append(key)
    groups.setdefault(gap, [])
    rules = [
        Rule((membership(source, members, outcome == gap),), outcome)
        for outcome, members in groups.items()
        if outcome != other
    ]
    return Block.of([*rules, Rule((), other)], yields)


def _found(draft: Draft, lookup: Lookup) -> Name:
    block = _block(lookup.source, lookup.keys, np.nan_to_num(lookup.numbers)[:, None])
    suffix = "code"
    if len(lookup.keys) < 2:
        key = lookup.keys[0] if lookup.keys else "missing"
        suffix = f"is_{key if isinstance(key, str) else number_text(key)}"
    return draft.add(replace(block, name=f"{lookup.source}_{suffix}"))


def _computed(draft: Draft, feature: Numeric) -> Name:
    value: Expression = Name(feature.source)
    for at, stage in enumerate(feature.stages):
        if stage.do is Action.EXCEEDS:
            value = _exceeds(draft, replace(feature, stages=feature.stages[:at]), stage.constant)
        elif stage.do is not Action.SPARSE:
            value = _after(stage, value)
    if isinstance(value, Name):
        return value
    is_scaled = any(stage.do in _OPERATORS for stage in feature.stages)
    return draft.let(f"{feature.source}_{'scaled' if is_scaled else 'filled'}", value)


def _after(stage: Stage, value: Expression) -> Expression:
    do, constant = stage.do, float(finite(stage.constant))
    if do in _FUNCTIONS:
        return Call(_FUNCTIONS[do], (value, Number(constant)))
    if do is Action.BLANK:
        apart = _after(Stage(Action.SUBTRACT, constant), value)
        return Chain("/*", (apart, apart, value))  # 0 / 0 is missing
    if do in (Action.ADD, Action.SUBTRACT) and constant < 0:
        do, constant = Action.ADD if do is Action.SUBTRACT else Action.SUBTRACT, -constant
    idle = constant == (1 if do in (Action.MULTIPLY, Action.DIVIDE) else 0)
    return value if idle else Chain(_OPERATORS[do], (value, Number(constant)))


def _exceeds(draft: Draft, feature: Numeric, cut: float) -> Name:
    left, right, zeros = np.array([[1, -1, -1], [2, -1, -1], [0, 0, 0]])
    limit, values = np.array([cut, math.nan, math.nan]), np.array([0.0, 0.0, 1.0])
    stump = ArrayTree(left, right, zeros, limit, zeros == 0, values, np.empty((3, 0)))
    return add_trees(DraftPart(draft, ()), [feature], [stump], [f"{feature.source}_is_high"])[0]
