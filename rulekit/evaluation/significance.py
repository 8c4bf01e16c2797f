"""Could the difference between two learners on the same folds be noise?"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import fdtrc, stdtr

from rulekit.evaluation.folds import Plan


def name_of_test(plan: Plan) -> str:
    return "5x2cv F test" if _is_five_by_two(plan) else "corrected resampled t test"


def p_value(differences: np.ndarray, plan: Plan) -> float:
    """`differences` has one entry for each fold, repeat by repeat."""
    if not differences.any():
        return 1.0
    if _is_five_by_two(plan):
        return _combined_f_test(differences.reshape(5, 2))
    return _corrected_t_test(differences, len(differences) // plan.repeats)


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjust for making several comparisons at once."""
    order = np.argsort(p_values)
    scaled = np.array(p_values)[order] * np.arange(len(order), 0, -1)
    return list(np.minimum(np.maximum.accumulate(scaled), 1)[np.argsort(order)].tolist())


def _is_five_by_two(plan: Plan) -> bool:
    return (plan.repeats, plan.folds) == (5, 2)


def _combined_f_test(differences: np.ndarray) -> float:
    """Alpaydin's form of the 5x2cv test, which does not depend on the order of the folds."""
    scatter = ((differences - differences.mean(axis=1, keepdims=True)) ** 2).sum()
    return float(fdtrc(10, 5, (differences**2).sum() / (2 * scatter))) if scatter else 0.0


def _corrected_t_test(differences: np.ndarray, folds: int) -> float:
    """Nadeau and Bengio's test, which allows for the overlap between training sets."""
    variance = (1 / len(differences) + 1 / (folds - 1)) * differences.var(ddof=1)
    if not variance:
        return 0.0
    return float(2 * stdtr(len(differences) - 1, -abs(differences.mean()) / math.sqrt(variance)))
