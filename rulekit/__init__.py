"""Learn classifiers as short rule files, and run them unchanged in Python and SQL."""

import importlib
from typing import TYPE_CHECKING, Any

from rulekit.errors import RulekitError

if TYPE_CHECKING:
    from rulekit.api import compare, evaluate, from_model, learn, load, parse
    from rulekit.mining.query import mine
    from rulekit.model import Model
    from rulekit.table.options import ReadOptions

__all__ = [
    "Model",
    "ReadOptions",
    "RulekitError",
    "compare",
    "evaluate",
    "from_model",
    "learn",
    "load",
    "mine",
    "parse",
]

_HOMES = {"Model": "model", "mine": "mining.query", "ReadOptions": "table.options"}


def __getattr__(name: str) -> Any:
    # Late, so that the command line starts without numpy.
    if name == "estimators":
        return importlib.import_module("rulekit.estimators")
    if name not in __all__:
        raise AttributeError(f"module 'rulekit' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"rulekit.{_HOMES.get(name, 'api')}"), name)
    return globals()[name]
