"""Which rows of a table two programs answer differently: the part of `diff` that needs data."""

from collections import Counter
from typing import Any

import numpy as np

from rulekit.audit.difference import Move, Movement
from rulekit.audit.wording import answer_of
from rulekit.language.program import Program
from rulekit.language.values import Label
from rulekit.runtime.scoring import Scorer, Scores
from rulekit.table.frames import Frame
from rulekit.table.options import DEFAULT_OPTIONS, ReadOptions
from rulekit.table.reading import inputs_of, read_labelled
from rulekit.table.sources import open_frame

_MOST_MOVES = 1_000


def movement(
    old: Program, new: Program, data: Any, proba: bool, target: Any, options: ReadOptions | None
) -> Movement:
    frame = open_frame(data, options or DEFAULT_OPTIONS)
    scorers = Scorer(old), Scorer(new)
    before, after = (_scores(scorer, frame, proba) for scorer in scorers)
    moved = np.flatnonzero(_differing(old, new, before, after))
    columns = (before.outcomes, after.outcomes, before.predictions, after.predictions)
    groups = Counter(zip(*(np.asarray(column)[moved].tolist() for column in columns)))
    old_names, new_names = old.result.outcome_names, new.result.outcome_names
    moves = tuple(
        Move(old_names[was], new_names[now], answer_of(old, gave), answer_of(new, gives), rows)
        for (was, now, gave, gives), rows in groups.most_common(_MOST_MOVES)
    )
    if target is None:
        names = (program.output.name for program in (new, old))
        target = next((name for name in names if frame.find(name) is not None), None)
    if target is None or not frame.n_rows:
        return Movement(frame.n_rows, len(moved), moves)
    measure = "accuracy" if new.output.classes else "rmse"
    old_score, new_score = (_score(scorer, frame, target) for scorer in scorers)
    return Movement(frame.n_rows, len(moved), moves, measure, old_score, new_score)


def _scores(scorer: Scorer, frame: Frame, proba: bool) -> Scores:
    program = scorer.program
    table = inputs_of(frame, program.inputs, [item.name for item in program.used_inputs])
    return scorer.score(table, proba=proba, rule=True)


def _differing(old: Program, new: Program, before: Scores, after: Scores) -> np.ndarray:
    if not old.output.classes or not new.output.classes:
        return before.predictions != after.predictions
    # The type is part of a label: true is not 1.
    column: dict[tuple[type, Label], int] = {}
    ours, theirs = (
        np.array([column.setdefault((type(label), label), len(column)) for label in classes])
        for classes in (old.output.classes, new.output.classes)
    )
    differing = ours[before.predictions] != theirs[after.predictions]
    if before.probabilities is not None and after.probabilities is not None:
        gaps = np.zeros((len(differing), len(column)))
        gaps[:, ours] = before.probabilities
        gaps[:, theirs] -= after.probabilities
        differing |= gaps.any(axis=1)
    return differing


def _score(scorer: Scorer, frame: Frame, target: Any) -> float:
    training = read_labelled(frame, scorer.program, target=target, new_classes=True)
    predictions = scorer.score(training.table).predictions
    if training.output.classes:
        return float(np.mean(predictions == training.target))
    return float(np.sqrt(np.mean((predictions - training.target) ** 2)))
