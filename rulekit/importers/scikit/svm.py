"""Support vector machines with a linear or an RBF kernel."""

from collections.abc import Sequence
from itertools import combinations, pairwise
from typing import Any

import numpy as np

from rulekit.errors import UnsupportedError
from rulekit.importers.draft import DraftPart, ModelOutput, by_margin, by_sums, finite
from rulekit.importers.features import Features
from rulekit.importers.terms import added, linear, value_of
from rulekit.language.block import Block
from rulekit.language.examples import Examples, Method
from rulekit.language.expressions import Call, Chain, Expression, Name, Number, Pick
from rulekit.language.rules import Comments, Op, Rule, Test, Yields
from rulekit.passes.combining import scaled


def regressor(part: DraftPart, fitted: Any, matrix: Features) -> ModelOutput:
    return ModelOutput(_one_sum(part, fitted, matrix))


def classifier(part: DraftPart, fitted: Any, matrix: Features) -> ModelOutput:
    if fitted.probability is True:
        raise UnsupportedError(
            "cannot import SVC(probability=True): its probabilities come from an iterative search "
            "that a rule file cannot repeat; fit it with probability=False"
        )
    if len(part.slots) == 2:
        return by_margin(part, _one_sum(part, fitted, matrix), zero_wins=True)
    pairs = list(combinations(range(len(part.slots)), 2))
    margins, winners, leads = [], [], [list[Expression]() for _ in part.slots]
    for (a, b), total in zip(pairs, _pair_sums(part, fitted, matrix, pairs)):
        margins.append(part.let(f"{part.label(a)}_over_{part.label(b)}", total))
        leads[a].append(margins[-1])
        leads[b].append(scaled(-1, margins[-1]))
        wins = Test(margins[-1].name, Op.GT, 0.0)
        rules = [Rule((wins,), part.slots[a]), Rule((), part.slots[b])]
        winners.append(part.add(f"{part.label(a)}_or_{part.label(b)}", Block.of(rules)))
    votes = part.let("votes", added(winners))
    refined = [_refined(part, c, votes, added(own)) for c, own in enumerate(leads)]
    decision = margins if fitted.decision_function_shape == "ovo" else refined
    scores = by_sums(part, refined).scores if fitted.break_ties else votes
    return ModelOutput(scores, None, tuple(decision))


def _is_linear(fitted: Any) -> bool:
    if fitted.kernel not in ("linear", "rbf"):
        name = getattr(fitted.kernel, "__name__", fitted.kernel)
        raise UnsupportedError(f'cannot import the kernel {name}; use "linear" or "rbf"')
    return bool(fitted.kernel == "linear")


def _one_sum(part: DraftPart, fitted: Any, matrix: Features) -> Expression:
    if _is_linear(fitted):
        return linear(part, matrix.features, finite(fitted.coef_).T, fitted.intercept_)
    vectors, weights = finite(fitted.support_vectors_), finite(fitted.dual_coef_).T
    terms: list[Expression] = [Number(float(finite(fitted.intercept_)[0]))]
    if len(vectors):
        terms.append(part.add("support", _table(part, fitted, matrix, vectors, weights)))
    return added(terms)


def _pair_sums(
    part: DraftPart, fitted: Any, matrix: Features, pairs: Sequence[tuple[int, int]]
) -> list[Expression]:
    starts = finite(fitted.intercept_)
    if _is_linear(fitted):
        return [
            linear(part.member(f"{part.label(a)}_over_{part.label(b)}"), matrix.features, *own)
            for (a, b), *own in zip(pairs, finite(fitted.coef_)[:, :, None], starts[:, None])
        ]
    # A table for each class holds its vectors, with their weights against each other class.
    vectors, weights = finite(fitted.support_vectors_), finite(fitted.dual_coef_).T
    tables = []
    for c, (start, stop) in enumerate(pairwise(np.cumsum([0, *fitted.n_support_]))):
        against = part.widened(np.insert(weights[start:stop], c, 0.0, axis=1))
        table = _table(part, fitted, matrix, vectors[start:stop], against)
        tables.append(part.add(f"support_{part.label(c)}", table))
    return [
        added([Pick(tables[a], part.slots[b]), Pick(tables[b], part.slots[a]), Number(start)])
        for (a, b), start in zip(pairs, starts.tolist())
    ]


def _table(
    part: DraftPart, fitted: Any, matrix: Features, vectors: np.ndarray, weights: np.ndarray
) -> Examples:
    unique: dict[str, None] = {}
    for feature, typical in zip(matrix.features, vectors[:20].T):
        value = value_of(part.draft, feature, typical)
        unique[part.let(value.name, value).name if value.name in unique else value.name] = None
    subjects = tuple(unique)
    yields = Yields.NUMBER if weights.shape[1] == 1 else Yields.SCORES
    gamma, scales = float(fitted._gamma), (1.0,) * len(subjects)
    why = " Support vectors are training rows, scaled: keep this file as safe as those."
    note = Comments((why,))
    return Examples("", yields, Method.RADIAL, gamma, subjects, scales, vectors, {}, weights, note)


def _refined(part: DraftPart, own: int, votes: Name, margins: Expression) -> Expression:
    """A class's votes, plus less than a third for the margins by which it won them."""
    lead = part.let(f"lead_{part.label(own)}", margins)
    squashed = Chain("/", (lead, scaled(3, Chain("+", (Call("abs", (lead,)), Number(1.0))))))
    return Chain("+", (Pick(votes, part.slots[own]), squashed))
