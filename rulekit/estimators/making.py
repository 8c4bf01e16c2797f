"""Make an estimator's class, with its signature and its docstring, from a learner's settings."""

from inspect import Parameter, Signature

from sklearn.base import BaseEstimator

from rulekit.errors import SettingError
from rulekit.estimators.base import Estimator, Regressor
from rulekit.learners.options import LearnOptions
from rulekit.learners.registry import Learner, learner_named
from rulekit.learners.settings import declared, no_such_setting, takes_members
from rulekit.options import described_keyword, options_in


class UnknownParameterError(SettingError, TypeError):
    """Also a TypeError, which is what Python raises for an unexpected keyword."""


def estimator_class(name: str, learner_name: str, base: type[Estimator]) -> type[BaseEstimator]:
    learner = learner_named(learner_name)
    parameters = _parameters(learner, issubclass(base, Regressor))
    defaults = {key: default for key, (default, _) in parameters.items()}

    def __init__(self: Estimator, **given: object) -> None:
        if unknown := [key for key in given if key not in defaults]:
            raise UnknownParameterError(no_such_setting(name, unknown[0], defaults))
        self.__dict__.update(defaults | given)

    keywords = [Parameter(key, Parameter.KEYWORD_ONLY, default=v) for key, v in defaults.items()]
    __init__.__dict__["__signature__"] = Signature(
        [Parameter("self", Parameter.POSITIONAL_OR_KEYWORD), *keywords]
    )
    members = {
        "__init__": __init__,
        "__doc__": _docstring(learner, parameters),
        "__module__": __package__,
        "_learner": learner_name,
    }
    return type(name, (base,), members)


def _parameters(learner: Learner, is_regressor: bool) -> dict[str, tuple[object, str]]:
    """Each one's default and help. The class, not a parameter, decides the task."""
    found: dict[str, tuple[object, str]] = {
        item.name: (item.default, item.explained)
        for item in declared(learner.settings).values()
        if item.name != "task"
    }
    if takes_members(learner.settings):
        found["member_settings"] = None, "Settings of the members, as {member: {name: value}}."
    is_among = {
        "all": True,
        "classifiers": not is_regressor,
        "trees": learner.is_tree,
        "with goals": learner.takes_goals and not is_regressor,
    }
    for option in options_in(LearnOptions).values():
        if option.estimators and is_among[option.estimators]:
            found[option.name] = "tree" if option.name == "form" else None, option.explained
    found["random_state"] = 0, "The seed."
    return found


def _docstring(learner: Learner, parameters: dict[str, tuple[object, str]]) -> str:
    lines = [learner.summary, "", "Parameters", "----------"]
    for name, (default, explained) in parameters.items():
        lines.append(described_keyword(f"{name} : default={default!r}", explained))
    return "\n".join([*lines, "", "After `fit`, `model_` is the rulekit.Model."])
