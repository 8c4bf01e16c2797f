"""The statistics of naive Bayes, from an engine."""

from dataclasses import replace

import numpy as np

from rulekit.language.examples import FARTHEST
from rulekit.learners.bayes_statistics import Levels, Moments, Statistics, Summary, discretised
from rulekit.learners.pushdown.bins import Bins
from rulekit.learners.pushdown.coding import Coding
from rulekit.learners.pushdown.counts import EngineCounts


def statistics_of(coding: Coding, discretise: bool) -> Statistics:
    training = coding.training
    inputs = tuple(replace(item, default=None) for item in training.inputs)  # gaps are skipped
    is_tallied = [discretise or column.levels is not None for column in training.table.columns]
    class_weights, found = _moments(coding, [i for i, yes in enumerate(is_tallied) if not yes])
    found |= _tallies(coding, [i for i, yes in enumerate(is_tallied) if yes])
    columns = [found[i] for i in range(len(inputs))]
    inputs = tuple(
        replace(item, known=tuple(column.levels))
        if item.known and isinstance(column, Levels)
        else item
        for item, column in zip(inputs, columns)
    )
    return Statistics(inputs, training.output, class_weights, columns)


def _tallies(coding: Coding, chosen: list[int]) -> dict[int, Summary]:
    if not chosen:
        return {}
    table = coding.training.table
    table = replace(table, columns=tuple(table.columns[i] for i in chosen))
    counts = EngineCounts(replace(coding, training=replace(coding.training, table=table)))
    root = counts.counted(counts.root)
    found: dict[int, Summary] = {}
    assert root.code is not None
    for place, (scale, size) in enumerate(zip(counts.coding.scales, counts.coding.sizes)):
        weights, own = np.zeros((size, counts.n_classes)), root.column == place
        weights[root.code[own], root.label[own]] = root.weight[own]
        if isinstance(scale, Bins):
            seen, kind = weights[1:].any(axis=1), table.columns[place].kind
            found[chosen[place]] = discretised(
                scale.lowest[seen], scale.highest[seen], weights[1:][seen], kind
            )
        else:
            found[chosen[place]] = Levels(scale, weights[1:])
    return found


def _moments(coding: Coding, chosen: list[int]) -> tuple[np.ndarray, dict[int, Summary]]:
    """Each class's weight, and the moments. The second pass measures from the first one's means."""
    engine, literal = coding.engine, coding.engine.dialect.number

    def sums(terms: list[str]) -> np.ndarray:
        totals = ", ".join(f"COALESCE(SUM({term}), 0) AS s{i}" for i, term in enumerate(terms))
        labels, *found = engine.arrays(f"SELECT y, {totals} FROM {coding.values} AS v GROUP BY y")
        by_class = np.zeros((len(terms), coding.training.output.n_classes))
        by_class[:, labels.astype(np.intp)] = found
        return by_class

    def usable(i: int, term: str) -> str:
        return f"CASE WHEN ABS(x{i}) <= {literal(FARTHEST)} THEN {term} END"

    first = sums(["w", *(usable(i, term) for i in chosen for term in ("w", f"w * x{i}"))])
    if not chosen:
        return first[0], {}
    weights = first[1::2]
    divisors = np.where(weights > 0, weights, 1.0)
    means, terms = first[2::2] / divisors, []
    for i, mean in zip(chosen, means.tolist()):
        cases = " ".join(f"WHEN {label} THEN {literal(m)}" for label, m in enumerate(mean))
        apart = f"(x{i} - CASE y {cases} END)"
        terms += [usable(i, f"w * {apart}"), usable(i, f"w * {apart} * {apart}")]
    second = sums(terms)
    drifts = second[::2] / divisors  # what rounding left in each mean
    variances = np.maximum(second[1::2] / divisors - drifts**2, 0)
    return first[0], dict(zip(chosen, map(Moments, weights, means + drifts, variances)))
