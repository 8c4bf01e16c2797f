"""A program's answers, counted against the truth. Every figure of quality comes from a tally."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rulekit.errors import SettingError
from rulekit.language.block import Block
from rulekit.language.program import Output, Program
from rulekit.learners.decisions.cutoff import cutoff_risks
from rulekit.runtime import recount
from rulekit.runtime.scoring import Scorer
from rulekit.statistics import Ranking, effective_rows, ratio, squared
from rulekit.table.columns import Table
from rulekit.table.training import Training


class Rows(NamedTuple):
    """The rows behind a tally, with an entry for each."""

    groups: np.ndarray  # -1 if the row has no answer
    target: np.ndarray
    weights: np.ndarray
    copies: np.ndarray  # the observed rows behind each weight


@dataclass(frozen=True, eq=False)
class Tally:
    """Groups of rows that got the same answer: the rows of one rule, or else single rows.

    For a classifier, `actual` is the weight of each class in the group. For a regressor it is the
    group's weight, its mean target, and its weighted sums of squared and of absolute errors.
    """

    output: Output
    predictions: np.ndarray
    probabilities: np.ndarray  # (groups, classes)
    actual: np.ndarray
    squares: np.ndarray  # (groups, classes or 1): the sums of the squared weights, for intervals
    observed: np.ndarray  # likewise, the real rows
    unanswered: float = 0.0  # the weight of the rows that got no answer, and are in no group
    n_unanswered: float = 0.0  # and their real number
    rows: Rows | None = None  # None if the counts are a rule file's own
    repeats: int = 1  # how often `rows` holds each row, which still counts once
    outcomes: np.ndarray | None = None  # each group's rule, if rules decide but are not the groups
    met_risks: np.ndarray | None = None  # `cutoff_risks`, where they may not be the probabilities

    @cached_property
    def sizes(self) -> np.ndarray:
        """The weight of each group."""
        return self.actual.sum(axis=1) if self.output.classes else self.actual[:, 0]

    @cached_property
    def class_sizes(self) -> np.ndarray:
        return self.actual.sum(axis=0)

    @cached_property
    def answered(self) -> float:
        return float(self.sizes.sum())

    @property
    def n_answered(self) -> float:
        """In real rows."""
        return float(self.observed.sum())

    @property
    def is_weighted(self) -> bool:
        """Whether the weights are anything but counts of rows."""
        return not np.allclose(self.squares, self.observed)

    @cached_property
    def confusion(self) -> np.ndarray:
        """Weights by [actual, predicted]."""
        return self._by_prediction(self.actual)

    def _by_prediction(self, cells: np.ndarray) -> np.ndarray:
        return np.array([np.bincount(self.predictions, c, cells.shape[1]) for c in cells.T])

    def share(
        self, cells: np.ndarray, among: np.ndarray | bool = True
    ) -> tuple[float | None, float]:
        """The share of some cells of `confusion` among others, and the rows that it is worth."""
        masks = np.broadcast_arrays(cells & among, ~cells & among, self.confusion)[:2]
        weights, squares = (
            np.array([matrix[mask].sum() for mask in masks])
            for matrix in (self.confusion, self._by_prediction(self.squares))
        )
        return ratio(weights[0], weights.sum()), effective_rows(weights, squares)

    @property
    def cutoff_risks(self) -> np.ndarray:
        """What a cut-off meets in each group: infinity or -1 where a policy sets the label."""
        own = self.probabilities[:, self.output.event]
        return own if self.met_risks is None else self.met_risks

    @cached_property
    def has_risks(self) -> bool:
        """Rules with no counts, as people write them, give only probabilities of 0 and 1."""
        return bool(((self.probabilities > 0) & (self.probabilities < 1)).any())

    @cached_property
    def event_ranking(self) -> Ranking | None:
        return None if self.output.event is None else self.ranking(self.output.event)

    @cached_property
    def areas(self) -> list[float | None]:
        """The area under each class's ROC curve, unless every row is given the same certainty."""
        rankings = map(self.ranking, range(self.output.n_classes))
        return [None if r.scores.tolist() in ([0], [1]) else r.auc() for r in rankings]

    def ranking(self, label: int) -> Ranking:
        """The rows by their probability of one class, which is set against all the others."""
        hits, squares = self.actual[:, label], self.squares[:, label]
        sums = hits, self.sizes - hits, squares, self.squares.sum(axis=1) - squares
        return Ranking.of_groups(self.probabilities[:, label], *sums, self.observed.sum(axis=1))

    def part(self, chosen: np.ndarray) -> "Tally":
        """The tally of some of the rows, without scoring them again."""
        assert self.rows is not None
        groups, *rest = (column[chosen] for column in self.rows)
        used = np.unique(groups[groups >= 0])
        rows = Rows(np.where(groups < 0, -1, np.searchsorted(used, groups)), *rest)
        answers = self.predictions[used], self.probabilities[used]
        return _counted(self.output, *answers, rows, self.repeats)

    def by_rule(self, block: Block) -> "Tally":
        """A group for each of the result's rules, with the mean probabilities of its rows."""
        if self.outcomes is None:
            return self
        parts = self.actual, self.squares, self.observed, self.probabilities * self.sizes[:, None]
        sums = [np.zeros((block.n_outcomes, part.shape[1])) for part in parts]
        for total, part in zip(sums, parts):
            np.add.at(total, self.outcomes, part)
        actual, squares, observed, expected = sums
        sizes = actual.sum(axis=1, keepdims=True)
        means = expected / np.where(sizes > 0, sizes, 1)
        left_out = self.unanswered, self.n_unanswered
        return Tally(self.output, block.labels, means, actual, squares, observed, *left_out)


def tally(program: Program, rows: Training) -> Tally:
    """If the rules hold the probabilities, they are the groups. The rows may have more classes."""
    block, n_classes, outcomes = program.direct_block, rows.output.n_classes, None
    if block:
        groups = recount.fired(Scorer(program), block, rows.table)
        groups = np.where(groups < block.n_outcomes, groups, -1) if program.guard else groups
        predictions, probabilities = _answers(program, block)
    else:
        predictions, shares, fired = Scorer(program).score(
            rows.table, proba=bool(n_classes), rule=True
        )
        has_answer = np.asarray(fired) < len(program.result.outcome_names)
        groups = np.where(has_answer, has_answer.cumsum() - 1, -1)
        predictions = predictions[has_answer]
        probabilities = np.empty((len(predictions), 0)) if shares is None else shares[has_answer]
        outcomes = np.asarray(fired)[has_answer] if program.block else None
    if new_classes := n_classes - probabilities.shape[1]:
        probabilities = np.pad(probabilities, ((0, 0), (0, new_classes)))
    scored = Rows(groups.astype(np.int64), rows.target, rows.row_weights, rows.row_counts)
    risks = _met_risks(program, rows.table) if rows.output.event == program.event else None
    counted = _counted(rows.output, predictions, probabilities, scored)
    return replace(counted, outcomes=outcomes, met_risks=risks)


def _met_risks(program: Program, table: Table | None = None) -> np.ndarray | None:
    block = program.block
    if program.event is None or block is None or (block.score and block.n_outcomes <= 2):
        return None
    try:
        risks = cutoff_risks(program, table if block.score else None)
    except SettingError:  # no rule cuts the score
        return None
    return risks[~np.isnan(risks)]


def recorded(program: Program) -> Tally | None:
    """The tally that a file's own brackets hold, if it has any. A regressor's errors are NaN."""
    block = program.direct_block
    if block is None or not block.counts.any():
        return None
    actual = block.counts
    if program.output.classes is None:
        actual = np.column_stack([actual, block.values, np.full((len(actual), 2), np.nan)])
    factors = program.provenance.factors(block.counts.shape[1])
    evidence = block.counts * factors, block.counts / factors
    counted = Tally(program.settled_output, *_answers(program, block), actual, *evidence)
    return replace(counted, met_risks=_met_risks(program))


def pooled(tallies: Sequence[Tally], repeats: int = 1) -> Tally:
    """The tallies of several folds as one, with their rows in the same order."""
    parts, start = [], 0
    for fold in tallies:
        assert fold.rows is not None
        groups = np.where(fold.rows.groups < 0, -1, fold.rows.groups + start)
        parts.append((fold.predictions, fold.probabilities, *fold.rows._replace(groups=groups)))
        start += len(fold.predictions)
    predictions, probabilities, *rows = map(np.concatenate, zip(*parts))
    whole = _counted(tallies[0].output, predictions, probabilities, Rows(*rows), repeats)
    if whole.output.event is None:
        return whole
    return replace(whole, met_risks=np.concatenate([fold.cutoff_risks for fold in tallies]))


def _answers(program: Program, block: Block) -> tuple[np.ndarray, np.ndarray]:
    if program.output.classes is None:
        return block.values[:, 0], np.empty((block.n_outcomes, 0))
    return block.labels, block.probabilities(program.output.n_classes)


def _counted(
    output: Output, predictions: np.ndarray, probabilities: np.ndarray, rows: Rows, repeats: int = 1
) -> Tally:
    (n_groups, n_classes), has_answer = probabilities.shape, rows.groups >= 0
    group, target, weights, copies = (column[has_answer] for column in rows)
    width = n_classes or 1
    cell = group * width + (target if n_classes else 0)

    def summed(amounts: np.ndarray) -> np.ndarray:
        return np.bincount(cell, amounts, n_groups * width).reshape(-1, width) / repeats

    if n_classes:
        actual = summed(weights)
    else:
        errors = target - predictions[group]
        weight, total, scatter, absolute = (
            np.bincount(group, weights * term, n_groups) / repeats
            for term in (1.0, errors, errors * errors, np.abs(errors))
        )
        bias = np.divide(total, weight, out=np.zeros(n_groups), where=weight > 0)
        actual = np.column_stack([weight, predictions + bias, scatter, absolute])
    evidence = summed(squared(weights, copies)), summed(copies)
    left_out = [float(part[~has_answer].sum()) / repeats for part in (rows.weights, rows.copies)]
    return Tally(
        output,
        predictions,
        probabilities,
        actual,
        *evidence,
        left_out[0],
        left_out[1],
        rows,
        repeats,
    )
