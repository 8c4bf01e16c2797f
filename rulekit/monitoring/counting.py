"""Count new rows into the bins of a profile, batch by batch."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from rulekit.evaluation.groups import group_keys, refuse_many_groups, rows_by_code
from rulekit.language.program import Program
from rulekit.language.values import Kind, Value
from rulekit.learners.records.profile import Profile, answers_for, score_column
from rulekit.monitoring.points import card_of
from rulekit.monitoring.sample import Sample
from rulekit.passes.lowering import inputs_for
from rulekit.runtime.scoring import Scorer, Scores
from rulekit.statistics import Ranking, squared
from rulekit.table.columns import Column, Table
from rulekit.table.data import ColumnData, Data
from rulekit.table.frames import Frame, Wanted
from rulekit.table.labels import answer_kind
from rulekit.table.options import ReadOptions
from rulekit.table.reading import against_classes, inputs_of, open_batches, row_weights
from rulekit.threads import in_parallel

Key = str | float | None  # of a group; None is for rows with a gap in its column
Index = np.ndarray | slice

# Past this many rows, probabilities are ranked by their log odds in steps, to keep memory flat.
EXACT_ROWS, _STEPS, _LEAST_RISK = 200_000, 100, 1e-300
_MAX_UNSEEN = 1_000  # categories that are remembered by name, for each input
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_NO_RANKING = Ranking(*np.zeros((len(Ranking._fields), 0)))


@dataclass
class Counts:
    """The rows of one group. All but `n_rows` are sums of their weights."""

    n_rows: int = 0
    weight: float = 0
    squares: float = 0
    flagged: float = 0
    unanswered: float = 0  # like `flagged`, counted only for two classes
    # The rows in each bin, of the score and of each input.
    score: np.ndarray = field(default_factory=lambda: np.zeros(1))
    inputs: dict[str, np.ndarray] = field(default_factory=dict)
    unseen: dict[str, Counter[Value]] = field(default_factory=dict)
    bands: dict[str, np.ndarray] = field(default_factory=dict)  # and in the model's own bands
    points: np.ndarray = field(
        default_factory=lambda: np.zeros(1)
    )  # a sum for each block of a card
    ranking: Ranking = _NO_RANKING  # of the rows that have a label and an answer

    def merge(self, other: "Counts") -> None:
        self.n_rows += other.n_rows
        self.weight += other.weight
        self.squares += other.squares
        self.flagged += other.flagged
        self.unanswered += other.unanswered
        self.score = self.score + other.score
        self.points = self.points + other.points
        for name, rows in other.bands.items():
            self.bands[name] = self.bands.get(name, 0) + rows
        for name, rows in other.inputs.items():
            self.inputs[name] = self.inputs.get(name, 0) + rows
            unseen = self.unseen.get(name, Counter()) + other.unseen[name]
            self.unseen[name] = Counter(dict(unseen.most_common(_MAX_UNSEEN)))
        if len(other.ranking.scores):
            self.ranking = Ranking.of_groups(*map(np.append, self.ranking, other.ranking))

    def effective(self) -> "Counts":
        """Scaled to the number of equal rows that these are worth, for the tests of chance."""
        scale = self.weight / self.squares
        return replace(
            self,
            weight=self.weight * scale,
            flagged=self.flagged * scale,
            unanswered=self.unanswered * scale,
            score=self.score * scale,
            inputs={name: rows * scale for name, rows in self.inputs.items()},
            bands={name: rows * scale for name, rows in self.bands.items()},
            points=self.points * scale,
            unseen={
                name: Counter({value: n * scale for value, n in found.items()})
                for name, found in self.unseen.items()
            },
        )


class TableCounts:
    """All that `drift` keeps of a table: counts for each group, and a sample of the rows."""

    def __init__(self, program: Program, profile: Profile, sample_rows: int) -> None:
        self.program, self.profile = program, profile
        self.groups: dict[Key, Counts] = {}
        self.group_kind = Kind.TEXT
        self._group_order: Sequence[object] = ()  # if one is declared
        self._card = [block.name or "" for block in card_of(program)[1]]
        self.sample = Sample(program.used_inputs, sample_rows)
        self.mended: Counter[str] = Counter()  # look-alikes read as known values, by input
        self.weighed_by: set[str] = set()  # the columns of weights and counts that were found

    def total(self) -> Counts:
        whole = Counts()
        for counts in self.groups.values():
            whole.merge(counts)
        return whole

    def group_keys(self) -> list[Key]:
        """In their declared order, or else in that of time or of numbers. The gap is last."""
        ranks = {key: rank for rank, key in enumerate(self._group_order)}
        return sorted(
            self.groups,
            key=lambda key: (
                *(key is None, ranks.get(key, len(ranks))),
                *(_period_key(key) if isinstance(key, str) else (), key),
            ),
        )

    def read(
        self,
        data: Data | Frame,
        options: ReadOptions,
        target: str | None = None,
        by: str | None = None,
        weighing: Sequence[ColumnData | None] = (None, None),
    ) -> None:
        """If the profile has no bins, only the sample is taken and a card's points are added up.

        `weighing` is the weights and the counts. A column that the table lacks is passed over.
        """
        program, scorer = self.program, Scorer(self.program)
        optional = [program.output.name] if target is None and program.event is not None else []
        optional += [name for name in weighing if isinstance(name, str)]
        texts = [name for name in program.named_texts if name == by]
        names = [item.name for item in inputs_for(program, texts)]
        columns = [name for name in (target, by) if name and name not in texts]
        wanted = Wanted(program.inputs, names, columns, optional, only=True)
        for frame in open_batches(data, options, wanted):
            table = inputs_of(frame, program.inputs, names)
            weights = self._weights(frame, weighing)
            self.sample.add(table, weights)
            points = scorer.values(table, self._card) if self._card else []
            if not self.profile.inputs:
                own = np.ones(table.n_rows) if weights is None else weights[0]
                found = Counts(weight=own.sum(), points=_sums(points, slice(None), own))
                self.groups.setdefault(None, Counts()).merge(found)
                continue
            self.mended.update({c.name: sum(c.mended.values()) for c in table.columns})
            labels, scores = _labels(program, frame, target), answers_for(scorer, table)
            for key, rows in self._split(frame, by, scorer, table).items():
                both = None if weights is None else weights[:, rows]
                each = None if both is None else both[0]
                found = self._of_answers(scores, labels, rows, both)
                found.points = _sums(points, rows, each)
                self._add_inputs(found, table.take(rows), each)
                if found.n_rows:
                    self.groups.setdefault(key, Counts()).merge(found)

    def _weights(self, frame: Frame, weighing: Sequence[ColumnData | None]) -> np.ndarray | None:
        """Two lines: each row's weight, and the observed rows that it stands for."""
        weight, count = (
            None if isinstance(given, str) and frame.find(given) is None else given
            for given in weighing
        )
        self.weighed_by.update(given for given in (weight, count) if isinstance(given, str))
        return (
            None
            if weight is None and count is None
            else np.array(row_weights(frame, weight, count))
        )

    def _split(
        self, frame: Frame, by: str | None, scorer: Scorer, table: Table
    ) -> Mapping[Key, Index]:
        """The rows of each group that occurs."""
        if by is None:
            return {None: slice(None)} if frame.n_rows else {}
        if by in self.program.named_texts:
            words = tuple(map(str, self.program.words(by)))
            self._group_order, codes = words, scorer.text_codes(table, by)
            return {words[c] if c >= 0 else None: rows for c, rows in rows_by_code(codes).items()}
        column = frame.column(frame.position(by), nominal=True)
        orders = (item.order for item in self.program.inputs if item.name == by and item.order)
        self._group_order = next(orders, column.order)
        codes, keys = group_keys(column)
        refuse_many_groups(column.name, len({*self.groups, *keys} - {None}))
        self.group_kind = column.kind if keys else self.group_kind
        return {keys[c] if c >= 0 else None: rows for c, rows in rows_by_code(codes).items()}

    def _add_inputs(self, counts: Counts, table: Table, weights: np.ndarray | None) -> None:
        bins, bands = self.profile.inputs, self.profile.bands
        counts.unseen = {name: Counter() for name in bins}

        def add(name: str) -> None:
            column = table.by_name[name]
            counts.inputs[name] = bins[name].count(column, counts.unseen[name], weights)
            if name in bands:
                counts.bands[name] = bands[name].count(column, weights)

        in_parallel(add, list(bins))

    def _of_answers(
        self, scores: Scores, labels: np.ndarray | None, rows: Index, weights: np.ndarray | None
    ) -> Counts:
        """Count some `rows` of these. A label is a class's index, or -1."""
        shares, outcomes = (part if part is None else part[rows] for part in scores[1:3])
        scores = Scores(scores.predictions[rows], shares, outcomes)
        column, event = score_column(self.program, scores), self.program.event
        n_rows, own = len(column.values), None if weights is None else weights[0]
        counts = Counts(n_rows, n_rows, n_rows)
        if weights is not None:
            counts = Counts(int(weights[1].sum()), weights[0].sum(), squared(*weights).sum())
        if self.profile.score is not None:
            counts.score = self.profile.score.count(column, weights=own)
        if event is not None:
            answers = np.bincount(scores.predictions + 1, own, 3).tolist()
            counts.unanswered, counts.flagged = answers[0], answers[1 + event]
            if labels is not None:
                counts.ranking = self._ranking(column, labels[rows], event, weights)
        return counts

    def _ranking(
        self, column: Column, labels: np.ndarray, event: int, weights: np.ndarray | None
    ) -> Ranking:
        block = self.program.block
        if column.levels is not None and block:
            keys, risks = column.values, block.probabilities(2)[:, event]
        elif self.sample.n_seen > EXACT_ROWS:
            keys, risks = _in_steps(column.values)
        else:
            risks, keys = np.unique(column.values, return_inverse=True)
        cells = (keys.astype(np.intp) + 1) * 3 + labels + 1

        def sides(amounts: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
            rows = np.bincount(cells, amounts, 3 * len(risks) + 3).reshape(-1, 3)[1:, 1:]
            return rows[:, event], rows[:, 1 - event]

        if weights is None:
            return Ranking.of_groups(risks, *sides(None))
        sums = *sides(weights[0]), *sides(squared(*weights)), np.add(*sides(weights[1]))
        return Ranking.of_groups(risks, *sums)


def _sums(columns: Sequence[np.ndarray], rows: Index, weights: np.ndarray | None) -> np.ndarray:
    chosen = (column[rows, 0] for column in columns)
    return np.array([(c if weights is None else c * weights).sum() for c in chosen] or [0.0])


def _period_key(text: str) -> tuple[tuple[float, str], ...]:
    """Numbers by their size, and months by their place. A year leads, wherever it is written."""
    parts = re.findall(r"[0-9]{1,18}|[^\W0-9_]+", text.lower())
    years = [part for part in parts if re.fullmatch("(19|20)[0-9][0-9]", part)][:1]
    months = {part: _MONTHS.index(part[:3]) + 1 for part in parts if years and part[:3] in _MONTHS}
    return tuple(
        (int(part), "") if part.isdecimal() else (months.get(part, np.inf), part)
        for part in (*years, *parts)
    )


def _in_steps(risks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each probability's step, or -1 if it is missing; and the probability of each step."""
    odds = np.maximum(risks, _LEAST_RISK) / np.maximum(1 - risks, _LEAST_RISK)
    steps = np.rint(np.log(odds) * _STEPS)
    first, last = np.fmin.reduce(steps, initial=0), np.fmax.reduce(steps, initial=0)
    return np.fmax(steps - first, -1), 1 / (1 + np.exp(-np.arange(first, last + 1) / _STEPS))


def _labels(program: Program, frame: Frame, target: str | None) -> np.ndarray | None:
    """Labels are used if there are two classes, and are in the output's column unless named."""
    if program.event is None or (target is None and frame.nameless):
        return None
    at = frame.find(program.output.name) if target is None else frame.position(target)
    if at is None:
        return None
    classes = program.output.classes or ()
    answers = frame.answers(at, answer_kind(program.output), classes)
    return against_classes(frame, answers, classes, False)[1]
