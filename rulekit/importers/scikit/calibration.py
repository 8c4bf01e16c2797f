"""Calibrated probabilities and decision thresholds, around any classifier."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from rulekit.errors import UnsupportedError
from rulekit.importers.draft import (
    LOWEST,
    DraftPart,
    ModelOutput,
    Ramp,
    finite,
    normalised,
    with_threshold,
)
from rulekit.importers.features import Features
from rulekit.importers.registry import estimate, package_of, scikit_learn_version, wrapped
from rulekit.importers.terms import added, clipped, weighted
from rulekit.language.block import Block
from rulekit.language.expressions import Call, Chain, Expression, Name, Number, Pick
from rulekit.language.rules import Op, Rule, Test, Yields
from rulekit.language.values import Label
from rulekit.passes.combining import divided, scaled, weighted_sum

_TEMPERATURE_FLOOR = 1e-12  # scikit-learn 1.9 adds it to a probability before taking the logarithm


def calibrated(part: DraftPart, fitted: Any, matrix: Features) -> ModelOutput:
    """The mean over the folds, each of which has its own classifier and calibrators."""
    folds = fitted.calibrated_classifiers_
    shares = [
        _fold(part.member(f"fold_{number}") if len(folds) > 1 else part, fold, matrix)
        for number, fold in enumerate(folds, 1)
    ]
    mean = part.named("calibrated", divided(weighted_sum(shares), len(folds)))
    return ModelOutput(mean, mean)


def thresholded(part: DraftPart, fitted: Any, matrix: Features) -> ModelOutput:
    classifier, classes = wrapped(fitted), list(fitted.classes_)
    if len(classes) != 2:
        raise UnsupportedError(f"a threshold needs two classes, and the model has {len(classes)}")
    output = estimate(part, classifier, matrix)
    label = positive_label(fitted)
    positive = 1 if label is None else classes.index(label)
    has_shares = hasattr(classifier, "predict_proba")
    if by_probability := has_shares and fitted.response_method != "decision_function":
        shares = part.named("probability", output.shares)
        output = output._replace(probabilities=shares)
        score = part.let("risk", Pick(shares, part.slots[positive]))
    else:
        score = part.named("lead", scaled(1 if positive else -1, _decision(output)[0]))
    threshold = fitted.threshold if hasattr(fitted, "threshold") else fitted.best_threshold_
    if threshold == "auto":
        threshold = 0.5 if by_probability else 0.0
    return with_threshold(part, output, Test(score.name, Op.GE, float(threshold)), positive)


def positive_label(fitted: Any) -> Label | None:
    """The class that a threshold flags, if the user named one."""
    if hasattr(fitted, "pos_label"):
        return fitted.pos_label
    return fitted._curve_scorer._get_pos_label()


def _fold(part: DraftPart, fold: Any, matrix: Features) -> Expression:
    classifier, n_classes = fold.estimator, len(part.slots)
    if len(classifier.classes_) < n_classes:
        raise UnsupportedError(
            "a fold of the calibration lacks a class; use stratified folds, and calibrate again"
        )
    output = estimate(part, classifier, matrix)
    if fold.method not in (*_CALIBRATORS, "temperature"):
        raise UnsupportedError(f"cannot import calibration by the method {fold.method}")
    responses = _responses(part, fold, output)
    if fold.method == "temperature":
        return _tempered(part, responses, float(fold.calibrators[0].beta_))
    calibrate = _CALIBRATORS[fold.method]
    if n_classes == 2:
        chance = calibrate(part, responses[-1], fold.calibrators[0])
        return part.per_class([Chain("-", (Number(1.0), chance)), chance])
    chances = [
        calibrate(part.member(f"for_{part.label(c)}"), responses[c], fold.calibrators[c])
        for c in range(n_classes)
    ]
    return normalised(part, part.per_class(chances))


def _responses(part: DraftPart, fold: Any, output: ModelOutput) -> Sequence[Expression]:
    """What the calibrators are given.

    scikit-learn 1.9 prefers the decision function, and takes probabilities as they are. 1.10
    prefers probabilities, and takes their log-odds except for the isotonic method.
    """
    classifier, is_new = fold.estimator, scikit_learn_version() >= (1, 10)
    has_shares = hasattr(classifier, "predict_proba")
    if hasattr(classifier, "decision_function") and not (is_new and has_shares):
        return _decision(output)
    named = part.named("probability", output.shares)
    shares = [part.let(f"share_{part.label(c)}", Pick(named, s)) for c, s in enumerate(part.slots)]
    is_temperature = fold.method == "temperature"
    if not (is_temperature or (is_new and fold.method == "sigmoid")):
        return shares
    # Near 1, each decade multiplies the effect of a probability's rounding on its log-odds by ten.
    slope = max(abs(float(own.beta_ if is_temperature else own.a_)) for own in fold.calibrators)
    for share, gap in product(shares, 10.0 ** -np.arange(1, 16)):
        part.draft.ramps.append(Ramp(share.name, 1 - gap, 1 - gap / 10, slope / gap / 4))
    if not is_new:
        return [Call("log", (added([share, Number(_TEMPERATURE_FLOOR)]),)) for share in shares]
    while (inner := wrapped(classifier)) is not None:
        classifier = inner
    tiny = float(np.finfo(np.float32 if package_of(classifier) == "xgboost" else np.float64).eps)
    inner = [part.draft.let(f"{p.name}_clipped", clipped(p, tiny, 1 - tiny)) for p in shares]
    if is_temperature:
        return [Call("log", (p,)) for p in inner]
    return [Call("log", (Chain("/", (p, Chain("-", (Number(1.0), p)))),)) for p in inner]


def _decision(output: ModelOutput) -> Sequence[Expression]:
    if not output.decision:
        raise UnsupportedError("cannot import the decision_function of this classifier")
    return output.decision


def _sigmoid(part: DraftPart, response: Expression, calibrator: Any) -> Name:
    slope, start = -float(calibrator.a_), -float(calibrator.b_)
    value = part.named("response", response)
    part.draft.ramps.append(Ramp(value.name, -np.inf, np.inf, abs(slope) / 4))
    line = weighted(np.array([slope]), [value], start)
    return part.let("chance", Call("sigmoid", (line,)))


def _isotonic(part: DraftPart, response: Expression, calibrator: Any) -> Name:
    """Linear interpolation between the knots. On a flat stretch it gives exactly its level."""
    knots, levels = finite(calibrator.X_thresholds_), finite(calibrator.y_thresholds_)
    value = part.named("response", response)
    # The stretches: before the first knot, from each knot to the next, and from the last on.
    slopes = np.pad(np.diff(levels) / np.diff(knots), 1)
    rising = np.flatnonzero(slopes)
    part.draft.ramps += (Ramp(value.name, knots[at - 1], knots[at], slopes[at]) for at in rising)
    level = part.add("level", _staircase(value, knots, np.append(levels[0], levels)))
    if not len(rising):
        return level
    slope = part.add("slope", _staircase(value, knots, slopes))
    start = part.add("start", _staircase(value, knots[rising[1:] - 1], knots[rising - 1]))
    climb = Chain("*", (slope, Chain("-", (value, start))))
    return part.let("chance", Call("min", (added([level, climb]), Number(1.0))))


def _staircase(subject: Name, cuts: np.ndarray, values: np.ndarray) -> Block:
    """A block that gives `values[i]` below `cuts[i]`, and the last value from the last cut on."""
    steps = zip(cuts.tolist(), values.tolist(), values[1:].tolist())
    rules = [
        Rule((Test(subject.name, Op.LT, cut),), value)
        for cut, value, following in steps
        if value != following
    ]
    return Block.of([*rules, Rule((), float(values[-1]))], Yields.NUMBER)


def _tempered(part: DraftPart, responses: Sequence[Expression], sharpness: float) -> Expression:
    first = part.named("response", responses[0])
    part.draft.ramps.append(Ramp(first.name, -np.inf, np.inf, sharpness))
    logits: list[Expression] = [first, *responses[1:]]
    if len(logits) == 1:
        logits.insert(0, Call("-", (first,)))
    return Call("softmax", (scaled(sharpness, part.per_class(logits, LOWEST)),))


_CALIBRATORS = {"sigmoid": _sigmoid, "isotonic": _isotonic}
