"""Live boosters and estimators of LightGBM and XGBoost, by way of their saved form."""

import json
import math
from typing import Any

from rulekit.errors import UnsupportedError
from rulekit.importers.boosters.lightgbm import LightGBM
from rulekit.importers.boosters.lightgbm_files import read_text
from rulekit.importers.boosters.saved import Saved
from rulekit.importers.boosters.xgboost import XGBoost
from rulekit.importers.draft import Part, Verdict
from rulekit.importers.features import Matrix
from rulekit.importers.kinds import class_name, package_of


def converted(part: Part, fitted: Any, matrix: Matrix) -> Verdict:
    return saved_form(fitted).convert(part, matrix)


def saved_form(fitted: Any, missing: float | None = None) -> Saved:
    """`missing` is for a bare XGBoost booster. An estimator has its own."""
    is_bare = class_name(fitted) == "Booster"
    if callable(getattr(fitted, "objective", None)):
        raise UnsupportedError(
            f"cannot import the objective {getattr(fitted.objective, '__name__', 'function')}: "
            "it is Python code, so the model does not record how sums become answers"
        )
    if package_of(fitted) == "lightgbm":
        # The text stops at the best iteration, as `predict` does.
        return LightGBM(read_text((fitted if is_bare else fitted.booster_).model_to_string()))
    if not is_bare:
        missing = fitted.missing
    document = json.loads((fitted if is_bare else fitted.get_booster()).save_raw("json"))
    return XGBoost(document, math.nan if missing is None else float(missing), not is_bare)
