"""A program's answers beside the truth: all that any measure of quality needs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rulekit.language.block import Block
from rulekit.language.program import Program
from rulekit.runtime import recount
from rulekit.runtime.scoring import Scorer
from rulekit.table.training import Training


class Tally(NamedTuple):
    """Groups of rows that got the same answer: the rows of one rule, or else single rows.

    For a classifier, `actual` is the weight of each class in the group. For a regressor it is the
    group's weight, its mean target, and its weighted sums of squared and of absolute errors.
    """

    predictions: np.ndarray
    probabilities: np.ndarray  # (groups, classes)
    actual: np.ndarray


def tally(program: Program, rows: Training) -> Tally:
    """If the result is a block, the groups are its outcomes. The rows may have further classes."""
    block, n_classes = program.result, rows.output.n_classes
    if isinstance(block, Block):
        groups = recount.fired(Scorer(program), block, rows.table)
        predictions, probabilities = _answers(program, block)
    else:
        groups = np.arange(rows.table.n_rows)
        predictions, shares, _ = Scorer(program).score(rows.table, proba=bool(n_classes))
        probabilities = np.empty((len(groups), 0)) if shares is None else shares
    if not n_classes:
        return Tally(predictions, probabilities, _errors(rows, groups, predictions))
    actual = np.zeros((len(predictions), n_classes))
    np.add.at(actual.ravel(), groups * np.int64(n_classes) + rows.target, _weights(rows))
    if new_classes := n_classes - probabilities.shape[1]:
        probabilities = np.pad(probabilities, ((0, 0), (0, new_classes)))
    return Tally(predictions, probabilities, actual)


def recorded(program: Program) -> Tally | None:
    """The tally that a file's own brackets hold, if it has any. A regressor's errors are NaN."""
    block = program.result
    if not isinstance(block, Block) or not block.counts.any():
        return None
    actual = block.counts
    if program.output.classes is None:
        actual = np.column_stack([actual, block.values, np.full((len(actual), 2), np.nan)])
    return Tally(*_answers(program, block), actual)


def pooled(tallies: Sequence[Tally]) -> Tally:
    return Tally(*(np.concatenate(arrays) for arrays in zip(*tallies)))


def _answers(program: Program, block: Block) -> tuple[np.ndarray, np.ndarray]:
    if program.output.classes is None:
        return block.values[:, 0], np.empty((block.n_outcomes, 0))
    return block.labels, block.probabilities(program.output.n_classes)


def _weights(rows: Training) -> np.ndarray:
    return np.ones(len(rows.target)) if rows.weights is None else rows.weights


def _errors(rows: Training, groups: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    errors = rows.target - predictions[groups]
    weight, total, squared, absolute = (
        np.bincount(groups, _weights(rows) * term, len(predictions))
        for term in (1.0, errors, errors * errors, np.abs(errors))
    )
    bias = np.divide(total, weight, out=np.zeros(len(weight)), where=weight > 0)
    return np.column_stack([weight, predictions + bias, squared, absolute])
