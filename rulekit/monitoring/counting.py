"""Count new rows into the bins of a profile: batch by batch, or inside the engine that has them."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rulekit.evaluation.groups import group_keys, refuse_many_groups
from rulekit.language.block import Block
from rulekit.language.program import Program
from rulekit.language.values import Kind, Value
from rulekit.learners.records.profile import Profile, answers_for, score_column
from rulekit.monitoring.sample import Sample
from rulekit.runtime.scoring import Scorer, Scores
from rulekit.statistics import Ranking
from rulekit.table.columns import Column
from rulekit.table.frames import Frame, Wanted
from rulekit.table.labels import answer_kind
from rulekit.table.options import ReadOptions
from rulekit.table.reading import against_classes, inputs_of, open_batches
from rulekit.threads import in_parallel

Key = str | float | None  # of a group; None is for rows with a gap in its column

# Past this many rows, probabilities are ranked by their log odds in steps, to keep memory flat.
EXACT_ROWS, STEPS, LEAST_RISK = 200_000, 100, 1e-300
_MAX_UNSEEN = 1_000  # categories that are remembered by name, for each input
_NO_RANKING = Ranking(*np.zeros((3, 0)))


@dataclass
class Counts:
    """The rows of one group."""

    n_rows: int = 0
    flagged: float = 0
    unanswered: float = 0  # like `flagged`, counted only for two classes
    score: Any = 0  # this and each of `inputs` become arrays, with the rows in each bin
    inputs: dict[str, np.ndarray] = field(default_factory=dict)
    unseen: dict[str, Counter[Value]] = field(default_factory=dict)
    ranking: Ranking = _NO_RANKING  # of the rows that have a label and an answer

    def merge(self, other: "Counts") -> None:
        self.n_rows += other.n_rows
        self.flagged += other.flagged
        self.unanswered += other.unanswered
        self.score = self.score + other.score
        for name, rows in other.inputs.items():
            self.inputs[name] = self.inputs.get(name, 0) + rows
            unseen = self.unseen.get(name, Counter()) + other.unseen[name]
            self.unseen[name] = Counter(dict(unseen.most_common(_MAX_UNSEEN)))
        if len(other.ranking.scores):
            self.ranking = Ranking.of_groups(*map(np.append, self.ranking, other.ranking))


class Census:
    """All that `drift` keeps of a table: counts for each group, and a sample of the rows."""

    def __init__(self, program: Program, profile: Profile, sample_rows: int) -> None:
        self.program, self.profile = program, profile
        self.groups: dict[Key, Counts] = {}
        self.group_kind = Kind.TEXT
        self.sample = Sample(program.used_inputs, sample_rows)
        self.mended: Counter[str] = Counter()  # look-alikes read as known values, by input

    def total(self) -> Counts:
        whole = Counts()
        for counts in self.groups.values():
            whole.merge(counts)
        return whole

    def add_rows(self, data: Any, options: ReadOptions, target: str | None, by: str | None) -> None:
        """Read the rows batch by batch."""
        program, scorer, n_rows = self.program, Scorer(self.program), 0
        for frame in open_batches(data, options, wanted_columns(program, target, by)):
            table = inputs_of(frame, program.inputs, [item.name for item in program.used_inputs])
            n_rows += table.n_rows
            self.sample.add(table)
            if not self.profile.inputs:
                continue
            self.mended.update({c.name: sum(c.mended.values()) for c in table.columns})
            at = label_position(program, frame, target)
            labels = None if at is None else _labels(program, frame, at)
            scores = answers_for(scorer, table)
            groups = None if by is None else frame.column(frame.position(by), nominal=True)
            for counts, rows in self.split(groups, table.n_rows):
                part = table.take(rows)
                found = self.of_answers(scores, labels, rows, None, n_rows > EXACT_ROWS)
                for counted in in_parallel(self.of_input, part.columns):
                    found.inputs |= counted.inputs
                    found.unseen |= counted.unseen
                counts.merge(found)

    def split(self, column: Column | None, n_rows: int) -> Iterator[tuple[Counts, Any]]:
        """The counts of each group that occurs, and an index that picks its rows."""
        if column is None:
            if n_rows:
                yield self.groups.setdefault(None, Counts()), slice(None)
            return
        codes, keys = group_keys(column)
        refuse_many_groups(column.name, len({*self.groups, *keys} - {None}))
        self.group_kind = column.kind if keys else self.group_kind
        order = codes.astype(np.int16).argsort(kind="stable")
        for key, rows in zip([None, *keys], np.split(order, np.bincount(codes + 1).cumsum()[:-1])):
            if len(rows):
                yield self.groups.setdefault(key, Counts()), rows

    def of_input(self, column: Column, weights: np.ndarray | None = None) -> Counts:
        if column.name not in self.profile.inputs:
            return Counts()
        unseen: Counter[Value] = Counter()
        rows = self.profile.inputs[column.name].count(column, weights, unseen)
        return Counts(inputs={column.name: rows}, unseen={column.name: unseen})

    def of_answers(
        self,
        scores: Scores,
        labels: np.ndarray | None,
        rows: Any,
        weights: np.ndarray | None,
        is_coarse: bool,
    ) -> Counts:
        """Count some `rows` of these. A label is a class's index, or -1."""
        shares, outcomes = (part if part is None else part[rows] for part in scores[1:3])
        scores = Scores(scores.predictions[rows], shares, outcomes)
        weights = None if weights is None else weights[rows]
        column, event = score_column(self.program, scores), self.program.event
        counts = Counts(len(column.values) if weights is None else int(weights.sum()))
        if self.profile.score is not None:
            counts.score = self.profile.score.count(column, weights)
        if event is not None:
            is_flagged = scores.predictions == event
            flagged = np.count_nonzero(is_flagged) if weights is None else weights @ is_flagged
            counts.flagged = float(flagged)
            if self.program.abstentions:
                has_none = scores.predictions < 0
                counts.unanswered = float(has_none.sum() if weights is None else weights @ has_none)
            if labels is not None:
                counts.ranking = self._ranking(column, labels[rows], weights, is_coarse)
        return counts

    def _ranking(
        self, column: Column, labels: np.ndarray, weights: np.ndarray | None, is_coarse: bool
    ) -> Ranking:
        block, event = self.program.result, self.program.event or 0
        if column.levels is not None and isinstance(block, Block):
            keys, risks = column.values, block.probabilities(2)[:, event]
        elif is_coarse:
            keys, risks = _in_steps(column.values)
        else:
            risks, keys = np.unique(column.values, return_inverse=True)
        cells = (keys.astype(np.intp) + 1) * 3 + labels + 1
        rows = np.bincount(cells, weights, 3 * len(risks) + 3).reshape(-1, 3)[1:, 1:]
        return Ranking.of_groups(risks, rows[:, event], rows[:, 1 - event])


def wanted_columns(program: Program, target: str | None, by: str | None) -> Wanted:
    optional = [program.output.name] if target is None and program.event is not None else []
    return Wanted.by(program, columns=[c for c in (target, by) if c], optional=optional)


def label_position(program: Program, frame: Frame, target: str | None) -> int | None:
    """Labels are used if there are two classes, and are in the output's column unless named."""
    if target is not None:
        return frame.position(target)
    return None if program.event is None or frame.nameless else frame.find(program.output.name)


def _in_steps(risks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each probability's step, or -1 if it is missing; and the probability of each step."""
    odds = np.maximum(risks, LEAST_RISK) / np.maximum(1 - risks, LEAST_RISK)
    steps = np.rint(np.log(odds) * STEPS)
    first, last = np.fmin.reduce(steps, initial=0), np.fmax.reduce(steps, initial=0)
    return np.fmax(steps - first, -1), 1 / (1 + np.exp(-np.arange(first, last + 1) / STEPS))


def _labels(program: Program, frame: Frame, at: int) -> np.ndarray:
    classes = program.output.classes or ()
    answers = frame.answers(at, answer_kind(program.output), classes)
    return against_classes(frame, answers, classes, False)[1]
