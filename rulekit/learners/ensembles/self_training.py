"""Self-training: a model labels the rows that it is sure of, and is fitted again with them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rulekit.errors import SettingError
from rulekit.language.program import Program
from rulekit.learners.settings import resolve, setting
from rulekit.learners.trees.sorting import take_sorted
from rulekit.progress import held_notices, log, progress
from rulekit.runtime.scoring import Scorer
from rulekit.table.columns import Table
from rulekit.table.training import Training


@dataclass(frozen=True, kw_only=True)
class SelfTraining:
    threshold: float = setting(
        0.9, "The least probability at which a row takes the model's label.", above=0, at_most=1
    )
    max_iter: int = setting(10, "The most rounds of labelling.", at_least=1)


def split_settings(given: Mapping[str, Any]) -> tuple[SelfTraining | None, dict[str, Any]]:
    """Take `unlabelled` and each `self_training.NAME` out of what was given for a learner."""
    own, rest = {}, dict(given)
    for key in given:
        prefix, _, name = key.replace("__", ".").partition(".")
        if prefix == "self_training":
            own[name] = rest.pop(key)
    treatment = rest.pop("unlabelled", None) or "drop"
    if treatment not in ("drop", "self-train"):
        raise SettingError(f"unlabelled cannot be {treatment!r}; it takes drop or self-train")
    if treatment == "drop" and own:
        raise SettingError("the settings of self_training need --unlabelled self-train")
    return None if treatment == "drop" else resolve(SelfTraining, own, "self_training"), rest


def self_labelled(
    fit: Callable[[Training], Program], training: Training, settings: SelfTraining
) -> Training:
    """The labelled rows, and those of `training.unlabelled` that the model was sure of.

    A new row takes its likeliest class, whatever the costs, and that class's usual weight.
    """
    if training.output.classes is None:
        raise SettingError("self-training needs probabilities, which a regressor does not have")
    if training.unlabelled is None or not training.unlabelled.n_rows:
        log.warning("every row has a label, so there is nothing to self-train on")
        return training
    everything = _with_unlabelled(training, training.unlabelled)
    labels, rows = everything.target, replace(training, unlabelled=None)
    with progress("Labelling rows", settings.max_iter) as advance, held_notices():
        for _ in range(settings.max_iter):
            waiting = np.flatnonzero(labels < 0)
            shares = _probabilities(fit(rows), everything.table.take(waiting))
            is_sure = shares.max(axis=1) >= settings.threshold
            labels[waiting[is_sure]] = shares[is_sure].argmax(axis=1)
            if everything.is_weighted:
                new = waiting[is_sure]
                everything.row_weights[new] = np.array(everything.class_factors)[labels[new]]
            rows = take_sorted(everything, np.flatnonzero(labels >= 0))
            advance(1)
            if is_sure.all() or not is_sure.any():
                break
    log.info(
        f"Self-training labelled {rows.table.n_rows - training.table.n_rows:,} of "
        f"{training.unlabelled.n_rows:,} unlabelled rows; the file's counts include them."
    )
    return rows


def _with_unlabelled(training: Training, more: Table) -> Training:
    """All the rows in one table, with -1 for each label that is not known."""
    columns = tuple(
        replace(column, values=np.concatenate([column.values, other.values]))
        for column, other in zip(training.table.columns, more.columns, strict=True)
    )
    ones, given = np.ones(more.n_rows), (training.weights, training.copies)
    weights, copies = (None if own is None else np.append(own, ones) for own in given)
    target = np.append(training.target, np.full(more.n_rows, -1, np.int32))
    rows = replace(training, table=Table(columns, len(target)), unlabelled=None, beside=None)
    return replace(rows, target=target, weights=weights, copies=copies)


def _probabilities(program: Program, table: Table) -> np.ndarray:
    if not program.has_probabilities:
        raise SettingError(
            "self-training needs probabilities, and this learner gives none; "
            "choose one that does, such as bayes, logistic or forest"
        )
    return np.asarray(Scorer(program).score(table, proba=True).probabilities)
