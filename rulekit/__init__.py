"""Learn classifiers as short rule files, and run them unchanged in Python and SQL."""

import importlib
from typing import TYPE_CHECKING, Any

from rulekit.errors import RulekitError

if TYPE_CHECKING:
    from rulekit.api import from_model, learn, load, parse
    from rulekit.model import Model

__all__ = ["Model", "RulekitError", "from_model", "learn", "load", "parse"]


def __getattr__(name: str) -> Any:
    # Late, so that the command line starts without numpy.
    if name in __all__:
        return getattr(importlib.import_module("rulekit.api"), name)
    raise AttributeError(f"module 'rulekit' has no attribute {name!r}")
