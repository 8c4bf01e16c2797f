"""Multilayer perceptrons: a `let` for each unit."""

from collections.abc import Callable
from typing import Any

from rulekit.errors import UnsupportedError
from rulekit.importers.boosting import check_width
from rulekit.importers.draft import Part, Verdict
from rulekit.importers.features import Matrix
from rulekit.importers.links import by_sums, through, with_softmax
from rulekit.importers.terms import value_of, weighted
from rulekit.language.expressions import Call, Expression, Number

_ACTIVATIONS: dict[str, Callable[[Expression], Expression]] = {
    "identity": lambda total: total,
    "logistic": lambda total: Call("sigmoid", (total,)),
    "tanh": lambda total: Call("tanh", (total,)),
    "relu": lambda total: Call("max", (total, Number(0.0))),
}
_OUTPUTS = {"identity": None, "exp": "exp", "logistic": None, "softmax": None}


def network(part: Part, fitted: Any, matrix: Matrix) -> Verdict:
    for name, known in ((fitted.activation, _ACTIVATIONS), (fitted.out_activation_, _OUTPUTS)):
        if name not in known:
            raise UnsupportedError(f"cannot import a network with the activation {name}")
    if fitted.out_activation_ == "logistic" and fitted.n_outputs_ > 1:
        raise UnsupportedError("cannot import a multilabel network: a rule file gives one label")
    check_width(part, fitted.n_outputs_)
    units: list[Expression] = [value_of(part.draft, feature) for feature in matrix.features]
    for layer, (weights, biases) in enumerate(zip(fitted.coefs_, fitted.intercepts_), 1):
        units = [weighted(column, units, bias) for column, bias in zip(weights.T, biases)]
        if layer < len(fitted.coefs_):
            active = map(_ACTIVATIONS[fitted.activation], units)
            units = [part.let(f"hidden_{layer}_{n}", unit) for n, unit in enumerate(active, 1)]
    if not part.slots:
        return through(_OUTPUTS[fitted.out_activation_], units[0])
    return with_softmax(by_sums(part, units))
