"""Count new rows into the bins of a profile, batch by batch."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from rulekit.evaluation.grouping import (
    grades_of,
    group_keys,
    group_name,
    in_order,
    refuse_many_groups,
    rows_by_code,
)
from rulekit.language.program import Program
from rulekit.language.values import Kind, Value
from rulekit.learners.records.profile import Profile, answers_for
from rulekit.monitoring.points import card_of
from rulekit.monitoring.sample import Sample
from rulekit.passes.lowering import inputs_for
from rulekit.runtime.scoring import Scorer
from rulekit.statistics import Ranking, squared
from rulekit.table.columns import Column, Table
from rulekit.table.data import ColumnData, Data
from rulekit.table.frames import Frame, Wanted
from rulekit.table.labels import answer_kind
from rulekit.table.options import ReadOptions
from rulekit.table.reading import against_classes, answers_in, inputs_of, open_batches, row_weights
from rulekit.threads import in_parallel

# Past this many rows, probabilities are ranked by their log odds in steps, to keep memory flat.
EXACT_ROWS, _STEPS, _LEAST_RISK = 200_000, 100, 1e-300
_MAX_UNSEEN = 1_000  # categories that are remembered by name, for each input
_ZERO = np.zeros(1)

_Amounts = Sequence[np.ndarray | None]


@dataclass
class Counts:
    """The rows of one group. All but `n_rows` are sums of their weights."""

    n_rows: int = 0
    weight: float = 0
    squares: float = 0
    answers: np.ndarray = field(default_factory=_ZERO.copy)  # none, and then each of two classes
    score: np.ndarray = field(default_factory=_ZERO.copy)  # the rows in each bin
    points: np.ndarray = field(default_factory=_ZERO.copy)  # a sum for each block of a card
    inputs: dict[str, np.ndarray] = field(default_factory=dict)  # the rows in each bin,
    bands: dict[str, np.ndarray] = field(default_factory=dict)  # and in the model's own bands
    unseen: dict[str, Counter[Value]] = field(default_factory=lambda: defaultdict(Counter))
    ranking: Ranking | None = None  # of the rows that have a label and an answer

    @property
    def worth(self) -> float:
        """The equal rows that a unit of weight is worth, for the tests of chance."""
        return self.weight / self.squares

    def add(self, other: "Counts") -> None:
        for name in "n_rows", "weight", "squares", "answers", "score", "points":
            setattr(self, name, getattr(self, name) + getattr(other, name))
        for ours, theirs in (self.inputs, other.inputs), (self.bands, other.bands):
            ours.update({name: ours.get(name, 0) + rows for name, rows in theirs.items()})
        for name, found in other.unseen.items():
            self.unseen[name] = Counter(dict((self.unseen[name] + found).most_common(_MAX_UNSEEN)))
        if self.ranking and other.ranking:
            self.ranking = Ranking.of_groups(*map(np.append, self.ranking, other.ranking))
        self.ranking = self.ranking or other.ranking


class TableCounts:
    """All that `drift` keeps of a table: counts for each group, and a sample of the rows.

    If the profile has no bins, only the sample is taken and a card's points are added up.
    """

    def __init__(self, program: Program, profile: Profile, sample_rows: int) -> None:
        self.program, self.profile, self._scorer = program, profile, Scorer(program)
        self.total = Counts()
        self.sample = Sample(program.used_inputs, sample_rows)
        self.mended: Counter[str] = Counter()  # look-alikes read as known values, by input
        self.weighed_by: set[str] = set()  # the columns of weights and counts that were found
        self.n_other_labels = 0  # rows of a class that the model lacks
        self._groups: dict[Value | None, Counts] = defaultdict(Counts)
        self._group_kind = Kind.TEXT
        self._group_order: Sequence[Value] = ()  # if one is declared
        self._card = [block.name or "" for block in card_of(program)[1]]

    def groups(self) -> list[tuple[str, Counts]]:
        """With their names, in order. The gap is last."""
        keys = in_order([key for key in self._groups if key is not None], self._group_order)
        found = (key for key in (*keys, None) if key in self._groups)
        return [(group_name(self._group_kind, key), self._groups[key]) for key in found]

    def read(
        self,
        data: Data | Frame,
        options: ReadOptions,
        weighing: Sequence[ColumnData | None],
        target: ColumnData | None = None,
        by: str | None = None,
    ) -> None:
        """`weighing` is the weights and the counts. A column that is absent is passed over."""
        program = self.program
        optional = [program.output.name] if target is None and program.event is not None else []
        optional += [name for name in weighing if isinstance(name, str)]
        texts = [name for name in program.named_texts if name == by]
        names = [item.name for item in inputs_for(program, texts)]
        columns = [name for name in (target, by) if isinstance(name, str) and name not in texts]
        wanted = Wanted(program.inputs, names, columns, optional, only=True)
        for frame in open_batches(data, options, wanted):
            found = [None if isinstance(w, str) and frame.find(w) is None else w for w in weighing]
            self.weighed_by.update(name for name in found if isinstance(name, str))
            is_plain = all(given is None for given in found)
            weights = None if is_plain else np.array(row_weights(frame, *found))
            self._add(frame, inputs_of(frame, program.inputs, names), weights, target, by)

    def _add(
        self,
        frame: Frame,
        table: Table,
        weights: np.ndarray | None,
        target: ColumnData | None,
        by: str | None,
    ) -> None:
        """`weights` has each row's weight, and under it the observed rows that it stands for."""
        program, profile = self.program, self.profile
        self.sample.add(table, weights)
        self.mended.update({c.name: sum(c.mended.values()) for c in table.columns})
        points = self._scorer.values(table, self._card) if self._card else []
        if profile.inputs:
            predictions, score = answers_for(self._scorer, table)
            if (labels := _labels(program, frame, target)) is not None:
                self.n_other_labels += int(np.count_nonzero(labels > 1))
                labels[labels > 1] = -1
        for key, rows in self._split(frame, table, by).items():
            part, each, amounts = table.take(rows), None, []
            counts = Counts(part.n_rows, part.n_rows, part.n_rows)
            if weights is not None:
                each, copies = weights[:, rows]
                amounts = [each, squared(each, copies), copies]
                counts = Counts(int(copies.sum()), each.sum(), amounts[1].sum())
            own = (block[rows, 0] if each is None else block[rows, 0] * each for block in points)
            counts.points = np.array([values.sum() for values in own] or [0.0])
            if profile.inputs:
                self._count_inputs(counts, part, each)
                answers = replace(score, values=score.values[rows])
                if profile.score is not None:
                    counts.score = profile.score.count(answers, each)
                if program.event is not None:
                    counts.answers = np.bincount(predictions[rows] + 1, each, 3)
                if labels is not None:
                    counts.ranking = self._ranking(answers, labels[rows], amounts)
            self.total.add(counts)
            if by is not None and counts.n_rows:
                self._groups[key].add(counts)

    def _split(
        self, frame: Frame, table: Table, by: str | None
    ) -> dict[Value | None, np.ndarray | slice]:
        """The rows of each group that occurs. None stands for a gap, or for all the rows."""
        keys: Sequence[Value]
        if by is None:
            return {None: slice(None)}
        if by in self.program.named_texts:
            codes, keys = grades_of(self.program, table, by)
            self._group_order = keys
        else:
            column = frame.column(frame.position(by), nominal=True)
            orders = (item.order for item in self.program.inputs if item.name == by and item.order)
            codes, keys = group_keys(column)
            refuse_many_groups(column.name, len({*self._groups, *keys} - {None}))
            self._group_order = next(orders, column.order)
            self._group_kind = column.kind if keys else self._group_kind
        return {keys[c] if c >= 0 else None: rows for c, rows in rows_by_code(codes).items()}

    def _count_inputs(self, counts: Counts, table: Table, weights: np.ndarray | None) -> None:
        bins, bands = self.profile.inputs, self.profile.bands

        def count(name: str) -> None:
            column = table.by_name[name]
            counts.inputs[name] = bins[name].count(column, weights, counts.unseen[name])
            if name in bands:
                counts.bands[name] = bands[name].count(column, weights)

        in_parallel(count, bins)

    def _ranking(self, score: Column, labels: np.ndarray, amounts: _Amounts) -> Ranking:
        """`amounts` are the weights, their squares and the real rows, if there are weights."""
        block, event = self.program.block, self.program.event or 0
        if score.levels is not None and block:
            risks, keys = block.probabilities(2)[:, event], score.values
        elif self.sample.n_seen > EXACT_ROWS:
            risks, keys = _in_steps(score.values)
        else:
            risks, keys = np.unique(score.values, return_inverse=True)
        cells = (keys.astype(np.intp) + 1) * 3 + labels + 1
        tables = (np.bincount(cells, amount, 3 * len(risks) + 3) for amount in amounts or [None])
        sums = [t.reshape(-1, 3)[1:, 1 + label] for t in tables for label in (event, 1 - event)]
        if amounts:
            sums.append(sums.pop() + sums.pop())  # the real rows, of both classes
        return Ranking.of_groups(risks, *sums)


def _in_steps(risks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The probability of each step; and each row's step, or -1 if it has no answer."""
    odds = np.maximum(risks, _LEAST_RISK) / np.maximum(1 - risks, _LEAST_RISK)
    steps = np.rint(np.log(odds) * _STEPS)
    first, last = np.fmin.reduce(steps, initial=0), np.fmax.reduce(steps, initial=0)
    return 1 / (1 + np.exp(-np.arange(first, last + 1) / _STEPS)), np.fmax(steps - first, -1)


def _labels(program: Program, frame: Frame, target: ColumnData | None) -> np.ndarray | None:
    """Each row's class, or -1, if there are two. They are in the output's column unless named."""
    output, classes = program.output, program.output.classes or ()
    is_absent = target is None and (frame.nameless or frame.find(output.name) is None)
    if program.event is None or is_absent:
        return None
    target = output.name if target is None else target
    answers = answers_in(frame, target, "y", answer_kind(output), classes)
    return against_classes(frame, answers, classes, True)[1]
