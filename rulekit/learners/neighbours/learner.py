"""Nearest neighbours. The file holds the training rows as a table of examples."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from rulekit.language.block import Block
from rulekit.language.examples import Examples, Method
from rulekit.language.expressions import Call, Chain, Expression, Name, Number, PerClass
from rulekit.language.program import Output, Program
from rulekit.language.rules import Comments, Op, Rule, Test, Yields
from rulekit.language.values import Kind
from rulekit.learners.registry import Learner
from rulekit.learners.settings import setting
from rulekit.learners.shared.folds import stratified
from rulekit.learners.shared.recoding import Part, Recoding
from rulekit.learners.trees.sorting import filled
from rulekit.passes.combining import Combiner, cheapest
from rulekit.progress import log
from rulekit.table.columns import Column, by_level
from rulekit.table.training import Training
from rulekit.table.weights import drawn

CANDIDATES = (1, 3, 5, 7, 11, 15, 21, 31)
_VALIDATION_ROWS = 3000  # enough to choose among them
_MOST_DRAWN = 1_000_000
_PRIOR_ROWS = (0.0, *(2 ** (step / 2) for step in range(-16, 3)))


@dataclass(frozen=True, kw_only=True)
class KnnSettings:
    n_neighbors: int | None = setting(
        None, "How many neighbours vote; none chooses by cross-validation.", at_least=1
    )
    weights: Literal["uniform", "distance"] = setting(
        "uniform", "Whether neighbours count alike, or by 1 / distance."
    )
    condense: bool = setting(
        False, "Keep only enough rows to label the others rightly; k is then 1 unless given."
    )


def fit_knn(training: Training, settings: KnnSettings, seed: int) -> Program:
    if training.weights is not None:  # an example has no weight, so it is repeated or left out
        chosen = drawn(training.weights, min(training.weights.sum(), _MOST_DRAWN))
        training = replace(training, weights=None, declared=training.inputs).take(chosen)
    output, combiner = training.output, Combiner(training.inputs, training.output)
    fallback = int(cheapest(output, training.class_totals))
    method = Method.WEIGHTED if settings.weights == "distance" else Method.NEAREST
    table = _examples(training, method, combiner)
    if table is None:
        rule = Rule((), fallback, tuple(training.class_totals.tolist()))
        return Program(combiner.inputs, output, Block.of([rule]))
    random = np.random.default_rng(seed)
    k = settings.n_neighbors or (1 if settings.condense else _best_k(table, output, random))
    rows = _condensed(table, output, random, k) if settings.condense else slice(None)
    note = Comments((" These are rows of the training table: guard this file as you guard them.",))
    votes = combiner.add(replace(_part(table, rows, k), comments=note))
    shares: Expression = votes
    factors = training.goal.whole.class_factors if training.goal.whole else ()
    if factors and (prior := _prior(table, output, random, k, np.array(factors))).any():
        added = PerClass(tuple(Number(float(f"{share:.3g}")) for share in prior))
        shares = Call("share", (Chain("+", (votes, added)),))
    return combiner.program(combiner.predict(votes, shares, fallback))


def _named(column: Column, part: Part, combiner: Combiner) -> Column:
    """Add the step that gives an input's real values, or the number of its special code."""
    name, codes = part.source.name, part.source.codes
    if part.holds == "all":
        return column
    if part.holds == "real":
        step = combiner.let(f"{name}_value", Name(name))
    else:
        rules = [Rule((Test(name, Op.EQ, code),), float(n)) for n, code in enumerate(codes)]
        step = combiner.add(Block.of([*rules, Rule((), len(codes))], Yields.NUMBER, column.name))
    return replace(column, name=step.name)


def _examples(training: Training, method: Method, combiner: Combiner) -> Examples | None:
    """All the rows, over the columns that tell some apart. None if no column does."""
    recoding = Recoding(training.inputs, ranks_text=False)
    columns = recoding.columns(map(filled, training.table.columns, training.inputs))
    pairs = zip(columns, recoding.parts)
    axes = [(_named(column, part, combiner), *a) for column, part in pairs if (a := _axis(column))]
    if not axes:
        return None
    used, scales, cells = zip(*axes)
    layout = tuple(column.name for column in used), scales, np.column_stack(cells)
    texts = {c.name: tuple(map(str, c.levels)) for c in used if c.kind is Kind.TEXT}
    labels = training.target.astype(np.float64)[:, None]
    return Examples("neighbours", Yields.LABEL, method, 1.0, *layout, texts, labels)


def _axis(column: Column) -> tuple[float | None, np.ndarray] | None:
    """A column's scale and its cells. A number's scale is its range, so that it spans 0 to 1."""
    if column.levels is not None:
        codes = range(len(column.levels)) if column.kind is Kind.TEXT else column.levels
        is_constant = column.values.min() == column.values.max()
        return None if is_constant else (None, by_level(column, codes))
    cells = np.where(np.isfinite(column.values), column.values, np.nan).astype(np.float64)
    spread = float(np.fmax.reduce(cells)) - float(np.fmin.reduce(cells))
    return (min(float(f"{spread:.12g}"), sys.float_info.max), cells) if spread > 0 else None


def _part(table: Examples, rows: np.ndarray | slice, k: int) -> Examples:
    cells, values = table.cells[rows], table.values[rows]
    return replace(table, cells=cells, values=values, parameter=float(min(k, len(values))))


def _votes(table: Examples, output: Output, cells: np.ndarray) -> np.ndarray:
    from rulekit.runtime.compiled.neighbours import Neighbours

    return Neighbours(table, output.n_classes).values(cells.T)


def _held_out_votes(
    table: Examples, output: Output, random: np.random.Generator, ks: Sequence[int]
) -> tuple[np.ndarray, np.ndarray]:
    """Some examples' labels and, for each k, the votes that they get from the other folds."""
    labels = table.values[:, 0].astype(np.intp)
    order = stratified(np.arange(len(labels)), labels, random)
    n_folds = min(len(order), max(10, len(order) // _VALIDATION_ROWS))
    held, votes = np.zeros(0, np.intp), []
    for fold in range(n_folds):
        rows, others = order[fold::n_folds], np.delete(order, slice(fold, None, n_folds))
        votes.append([_votes(_part(table, others, k), output, table.cells[rows]) for k in ks])
        if len(held := np.append(held, rows)) >= _VALIDATION_ROWS:
            break
    return labels[held], np.concatenate(votes, axis=1)


def _best_k(table: Examples, output: Output, random: np.random.Generator) -> int:
    """The candidate whose held-out errors cost the least; of equals, the smallest."""
    candidates = [k for k in CANDIDATES if k < len(table.values)]
    labels, votes = _held_out_votes(table, output, random, candidates)
    best = candidates[output.cost_matrix()[labels, cheapest(output, votes)].sum(axis=1).argmin()]
    log.info(f"Cross-validation chose n_neighbors={best}.")
    return best


def _prior(
    table: Examples, output: Output, random: np.random.Generator, k: int, factors: np.ndarray
) -> np.ndarray:
    """Votes for the heavy classes, so that held-out probabilities average the population's shares.

    A few neighbours often lack such a class by chance, and no weight can make up for no vote.
    """
    labels, (votes,) = _held_out_votes(table, output, random, [k])
    truth = np.bincount(labels, factors[labels], output.n_classes)

    def error(prior: np.ndarray) -> float:
        scores = (votes + prior) * factors
        return float(abs(factors[labels] @ (scores / scores.sum(axis=1)[:, None]) - truth).sum())

    return min((rows * (1 - 1 / factors) / k for rows in _PRIOR_ROWS), key=error)


def _condensed(table: Examples, output: Output, random: np.random.Generator, k: int) -> np.ndarray:
    """Hart's rule: keep each row that those kept so far get wrong, until a pass adds none."""
    labels, order = table.values[:, 0], random.permutation(len(table.values))
    kept = np.zeros(len(order), np.bool_)
    kept[order[0]] = True
    store, size_before = np.flatnonzero(kept), 0
    while len(store) > size_before:
        size_before, waiting, stride = len(store), order[~kept[order]], 16
        while len(waiting):
            rows = waiting[:stride]
            said = _votes(_part(table, store, k), output, table.cells[rows]).argmax(axis=1)
            # More at a time as the store grows, so that it is seldom rebuilt.
            most = 1 + len(store) // 32
            wrong = np.flatnonzero(said != labels[rows])[:most]
            kept[rows[wrong]] = True
            passed = wrong[-1] + 1 if len(wrong) == most else len(rows)
            store, waiting, stride = np.flatnonzero(kept), waiting[passed:], 2 * passed + 16
    log.info(f"Condensing kept {len(store):,} of {len(order):,} rows.")
    return store


LEARNER = Learner("Nearest neighbours; the file holds the training rows", KnnSettings, fit_knn)
