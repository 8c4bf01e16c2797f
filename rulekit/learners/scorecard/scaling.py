"""Turn a sum of points into a full scorecard: by a given scale, or by one fitted to outcomes."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rulekit.errors import DataError, SettingError
from rulekit.language.block import Block
from rulekit.language.claims import Scale
from rulekit.language.expressions import Call, Chain, Name, Number
from rulekit.language.program import Let, Output, Program, reads
from rulekit.language.rules import Op, Rule, Test
from rulekit.language.values import Label
from rulekit.learners.decisions.cutoff import by_threshold
from rulekit.passes.combining import Combiner
from rulekit.runtime.scoring import Scorer
from rulekit.table.labels import class_named
from rulekit.table.training import Training
from rulekit.wording import quoted


def with_scale(program: Program, scale: Scale, output: Output, event: int) -> Program:
    """The program's total gives the risk of the event. Its cut-off is yet to be set."""
    card = program.scorecard
    assert card is not None
    shortfall = Chain("-", (Number(float(scale.base_points)), Name(card.total)))
    doublings = Chain("/*", (shortfall, Number(float(scale.pdo)), Call("log", (Number(2.0),))))
    log_odds = Chain("-", (doublings, Call("log", (Number(float(scale.base_odds)),))))
    name = Combiner(map(program.subject, program.named), output).free_name("risk")
    result = Block.of([Rule((Test(card.total, Op.LE, 0.0),), event), Rule((), 1 - event)])
    return replace(
        program,
        output=output,
        steps=(*program.steps, Let(name, Call("sigmoid", (log_odds,)))),
        result=replace(result, score=name),
        scorecard=replace(card, scale=scale),
    )


def _scaled(program: Program, scale: Scale, output: Output) -> Program:
    """A file that gives only a card's points, as one that flags a risk of one half."""
    return by_threshold(with_scale(program, scale, output, output.event or 0), 0.5)


def is_bare_card(program: Program) -> bool:
    """Whether the file predicts a scorecard's points, and has no risk yet."""
    card, result = program.scorecard, program.result
    return bool(card and not program.output.classes and set(reads(result)) == {card.total})


def stated_card(
    program: Program,
    scale: Sequence[float],
    target: str,
    classes: Sequence[Label],
    positive: Label | None,
) -> Program:
    if not is_bare_card(program):
        raise SettingError("--scale is for a points table that has no risk yet; leave it out")
    if len(scale) != 3 or not all(map(math.isfinite, scale)) or min(scale[1:]) <= 0:
        raise SettingError("give the points, their odds and the points to double them: 600,50,20")
    if len(set(classes)) != 2:
        raise SettingError("a scorecard has two classes, as in --class good --class bad")
    output = Output(target, tuple(classes))
    event = output.usual_event if positive is None else class_named(positive, classes)
    return _scaled(program, Scale(*scale), replace(output, event=1 if event is None else event))


def fitted_card(program: Program, training: Training) -> Program:
    """With the scale on which the points best predict the event, stated at their mean."""
    from sklearn.linear_model import LogisticRegression

    if training.output.n_classes != 2:
        raise DataError(f"a scorecard needs two classes in {quoted(training.output.name)}")
    points = Scorer(program).score(training.table).predictions
    kept = ~np.isnan(points)
    points, events = points[kept], training.target[kept] == training.event
    if len(set(events.tolist())) < 2 or not points.std():
        raise DataError("a scale needs rows of both classes, and with different points")
    weights = training.row_weights[kept]
    centre = float(round(np.average(points, weights=weights)))
    standard = ((points - centre) / points.std())[:, None]
    line = LogisticRegression(C=1e4, tol=1e-8).fit(standard, events, weights / weights.mean())
    slope = line.coef_[0, 0] / points.std()
    if slope >= 0:
        raise DataError(
            "on this table more points mean more risk, and a scorecard's mean less; "
            "name the other class with --positive, or change the signs of the points"
        )
    odds, pdo = math.exp(-line.intercept_[0]), -math.log(2) / slope
    scale = Scale(centre, float(f"{odds:.4g}"), float(f"{pdo:.4g}"))
    return _scaled(program, scale, replace(training.output, event=training.event))
