"""Random numbers inside kernels, from a state that belongs to one chain."""

import math
from typing import Any

import numpy as np

from rulekit.kernels import helper
from rulekit.learners.rules.layout import RUN

_MODULUS = 2**31 - 1


def new_run(random: np.random.Generator) -> np.ndarray:
    """An array of one RUN, seeded."""
    runs = np.zeros(1, RUN)
    runs["random"] = random.integers(1, _MODULUS)
    return runs


@helper
def uniform(run: Any) -> float:
    """Above 0 and below 1, by Lehmer's generator."""
    run.random = run.random * 48271 % _MODULUS
    return run.random / _MODULUS


@helper
def jitter(run: Any) -> float:
    """Add this to the worth of each option and take the best: near ties then go either way."""
    return -run.heat * math.log(uniform(run))
