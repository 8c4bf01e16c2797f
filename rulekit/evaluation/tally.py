"""A program's answers, counted against the truth. Every figure of quality comes from a tally."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rulekit.errors import SettingError
from rulekit.language.block import Block
from rulekit.language.program import Output, Program
from rulekit.learners.decisions.cutoff import cutoff_risks
from rulekit.runtime.scoring import Scorer
from rulekit.statistics import Ranking, effective_rows, ratio, squared
from rulekit.table.columns import Table
from rulekit.table.training import Training


class Rows(NamedTuple):
    answers: np.ndarray  # an index into the tally's answers, or -1 if the row has none
    target: np.ndarray
    weights: np.ndarray
    squares: np.ndarray  # the squared weights, which set the intervals
    copies: np.ndarray  # the real rows that each stands for

    def take(self, chosen: np.ndarray) -> "Rows":
        return Rows(*(column[chosen] for column in self))


@dataclass(frozen=True, eq=False)
class Tally:
    """The answers, one for each rule or else for each row, and the rows that got them."""

    output: Output
    predictions: np.ndarray
    probabilities: np.ndarray  # (answers, classes)
    rows: Rows
    outcomes: np.ndarray | None = None  # each answer's rule, if rules decide but give no risks
    met_risks: np.ndarray | None = None  # `cutoff_risks`, where they may not be the probabilities

    @cached_property
    def answered(self) -> Rows:
        has_answer = self.rows.answers >= 0
        return self.rows if has_answer.all() else self.rows.take(has_answer)

    @cached_property
    def weight(self) -> float:
        """Of the rows with an answer."""
        return float(self.answered.weights.sum())

    @property
    def n_unanswered(self) -> float:
        return float(self.rows.copies[self.rows.answers < 0].sum())

    @cached_property
    def is_weighted(self) -> bool:
        """Whether the weights are anything but counts of rows."""
        return not np.allclose(*self.sums[1:])

    @cached_property
    def sums(self) -> np.ndarray:
        """The rows' weights, squares and copies, by answer and class. A regressor has one class."""
        rows, (n_answers, n_classes) = self.answered, self.probabilities.shape
        cells = rows.answers * n_classes + rows.target if n_classes else rows.answers
        shape = n_answers, n_classes or 1
        return np.array([np.bincount(cells, x, np.prod(shape)).reshape(shape) for x in rows[2:]])

    @property
    def actual(self) -> np.ndarray:
        """Weights by [answer, class]."""
        return self.sums[0]

    @cached_property
    def totals(self) -> np.ndarray:
        """The same sums for each answer, over all the classes."""
        return self.sums.sum(axis=2)

    @property
    def sizes(self) -> np.ndarray:
        return self.totals[0]

    @cached_property
    def errors(self) -> np.ndarray:
        """A regressor's, on each row with an answer."""
        return self.answered.target - self.predictions[self.answered.answers]

    @cached_property
    def confusion(self) -> np.ndarray:
        """The weights, and then their squares, by [actual, predicted]."""
        labels, n_classes = self.predictions, self.output.n_classes
        return np.array([[np.bincount(labels, c, n_classes) for c in s.T] for s in self.sums[:2]])

    @property
    def cutoff_risks(self) -> np.ndarray:
        """What a cut-off meets in each answer: infinity or -1 where a policy sets the label."""
        own = self.probabilities[:, self.output.event]
        return own if self.met_risks is None else self.met_risks

    @cached_property
    def has_risks(self) -> bool:
        """Rules with no counts, as people write them, give only probabilities of 0 and 1."""
        return bool(((self.probabilities > 0) & (self.probabilities < 1)).any())

    @cached_property
    def areas(self) -> list[float | None]:
        """The area under each class's ROC curve, unless every row is given the same certainty."""
        rankings = map(self.ranking, range(self.output.n_classes))
        return [None if r.scores.tolist() in ([0], [1]) else r.auc() for r in rankings]

    def ranking(self, label: int) -> Ranking:
        """The rows by their probability of one class, which is set against all the others."""
        (hits, own, _), (sizes, squares, copies) = self.sums[:, :, label], self.totals
        sums = hits, sizes - hits, own, squares - own, copies
        return Ranking.of_groups(self.probabilities[:, label], *sums)

    def part(self, chosen: np.ndarray) -> "Tally":
        """The tally of some of the rows, without scoring them again."""
        rows = self.rows.take(chosen)
        used = np.unique(rows.answers[rows.answers >= 0])
        rows = rows._replace(answers=np.searchsorted(used, rows.answers, side="right") - 1)
        return Tally(self.output, self.predictions[used], self.probabilities[used], rows)

    def by_rule(self, block: Block) -> "Tally":
        """An answer for each of the result's rules, with the mean probabilities of its rows."""
        if self.outcomes is None:
            return self
        parts = self.sizes, *(self.probabilities.T * self.sizes)
        sizes, *expected = (np.bincount(self.outcomes, part, block.n_outcomes) for part in parts)
        means = np.transpose(expected / np.where(sizes > 0, sizes, 1))
        rows = self.rows._replace(answers=np.append(self.outcomes, -1)[self.rows.answers])
        return Tally(self.output, block.labels, means, rows)


def share_of(
    confusion: np.ndarray, cells: np.ndarray, among: np.ndarray | bool = True
) -> tuple[float, float]:
    """The share of some cells of a tally's `confusion` among others, and the rows it is worth."""
    weights, squares = np.transpose([confusion[:, c & among].sum(axis=1) for c in (cells, ~cells)])
    return ratio(weights[0], weights.sum()) or 0.0, effective_rows(weights, squares)


def tally(program: Program, rows: Training) -> Tally:
    """If the rules hold the probabilities, they are the answers. The rows may have more classes."""
    block, n_classes, outcomes = program.direct_block, rows.output.n_classes, None
    scores = Scorer(program).score(rows.table, proba=bool(n_classes and not block), rule=True)
    fired = np.asarray(scores.outcomes, np.intp)
    has_answer = fired < len(program.result.outcome_names)
    if block:
        predictions, shares = _rule_answers(program, block)
    else:
        predictions, shares = scores.predictions[has_answer], np.empty((has_answer.sum(), 0))
        shares = shares if scores.probabilities is None else scores.probabilities[has_answer]
        outcomes = fired[has_answer] if program.block else None
    shares = np.pad(shares, ((0, 0), (0, n_classes - shares.shape[1])))
    answers = np.where(has_answer, fired if block else has_answer.cumsum() - 1, -1)
    weights, copies = rows.row_weights, rows.row_counts
    scored = Rows(answers, rows.target, weights, squared(weights, copies), copies)
    risks = _met_risks(program, rows.table) if rows.output.event == program.event else None
    return Tally(rows.output, predictions, shares, scored, outcomes, risks)


def recorded(program: Program) -> Tally | None:
    """The tally that a file's own brackets hold, if it has any. A regressor's errors are NaN."""
    block = program.direct_block
    if block is None or not block.counts.any():
        return None
    rules, classes = np.nonzero(block.counts)
    weights, target = block.counts[rules, classes], np.full(len(rules), np.nan)
    factors = np.take(program.provenance.factors(block.counts.shape[1]), classes)
    target = classes if program.output.classes else target
    rows = Rows(rules, target, weights, weights * factors, weights / factors)
    output, risks = program.settled_output, _met_risks(program)
    return Tally(output, *_rule_answers(program, block), rows, met_risks=risks)


def pooled(tallies: Sequence[Tally], repeats: int = 1) -> Tally:
    """The tallies of several folds as one. A row that is in all the `repeats` counts once."""
    output, parts, start = tallies[0].output, [], 0
    for fold in tallies:
        answers = np.where(fold.rows.answers < 0, -1, fold.rows.answers + start)
        parts.append((fold.predictions, fold.probabilities, answers, *fold.rows[1:]))
        start += len(fold.predictions)
    predictions, probabilities, answers, target, *amounts = map(np.concatenate, zip(*parts))
    rows = Rows(answers, target, *(amount / repeats for amount in amounts))
    risks = None if output.event is None else np.concatenate([t.cutoff_risks for t in tallies])
    return Tally(output, predictions, probabilities, rows, met_risks=risks)


def _rule_answers(program: Program, block: Block) -> tuple[np.ndarray, np.ndarray]:
    if program.output.classes is None:
        return block.values[:, 0], np.empty((block.n_outcomes, 0))
    return block.labels, block.probabilities(program.output.n_classes)


def _met_risks(program: Program, table: Table | None = None) -> np.ndarray | None:
    block = program.block
    if program.event is None or block is None or (block.score and block.n_outcomes <= 2):
        return None
    try:
        risks = cutoff_risks(program, table if block.score else None)
    except SettingError:  # no rule cuts the score
        return None
    return risks[~np.isnan(risks)]
