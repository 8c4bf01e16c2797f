"""From an estimator's raw sums to its label, probabilities or number."""

from collections.abc import Sequence

from rulekit.importers.draft import NEVER, Part, Verdict
from rulekit.language.expressions import Call, Expression, Number, Pick
from rulekit.passes.combining import scaled

# Far nearer to zero than any sum of leaves that is not zero.
_JUST_BELOW_ZERO = -1e-300


def by_margin(part: Part, margin: Expression, zero_wins: bool = False) -> Verdict:
    """The second of two classes if the margin is above zero, and no probabilities."""
    margin = part.named("margin", margin)
    if not zero_wins:
        return Verdict(
            part.let("score", part.per_class([Number(0.0), margin], NEVER)), None, (margin,)
        )
    scores = part.per_class([Number(_JUST_BELOW_ZERO), margin], NEVER)
    why = "A margin of exactly zero goes to the second class."
    return Verdict(part.let("score", scores, why), None, (margin,))


def by_scores(part: Part, scores: Expression) -> Verdict:
    """The class with the highest score, and no probabilities."""
    scores = part.named("score", scores)
    return Verdict(scores, None, tuple(Pick(scores, slot) for slot in part.slots))


def by_sums(part: Part, sums: Sequence[Expression], zero_wins: bool = False) -> Verdict:
    """One sum is a margin between two classes; several are a score for each."""
    if len(sums) == 1:
        return by_margin(part, sums[0], zero_wins)
    named = [part.named(f"score_{part.label(c)}", total) for c, total in enumerate(sums)]
    return by_scores(part, part.per_class(named, NEVER))


def with_softmax(verdict: Verdict, sharpness: float = 1.0) -> Verdict:
    """For a margin, this is the logistic function."""
    return verdict._replace(probabilities=Call("softmax", (scaled(sharpness, verdict.scores),)))


def through(function: str | None, total: Expression) -> Verdict:
    """A regressor's answer: its sum, or a function of it."""
    return Verdict(total if function is None else Call(function, (total,)))
