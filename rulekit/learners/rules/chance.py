"""Random numbers inside kernels, from a state that belongs to one chain."""

import math
from typing import Any

from rulekit.kernels import helper

MODULUS = 2**31 - 1


@helper
def uniform(run: Any) -> float:
    """Above 0 and below 1, by Lehmer's generator."""
    run.random = run.random * 48271 % MODULUS
    return run.random / MODULUS


@helper
def jitter(run: Any) -> float:
    """Add this to the worth of each option and take the best: near ties then go either way."""
    return -run.heat * math.log(uniform(run))
