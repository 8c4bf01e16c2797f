"""The state of a kernel that cannot allocate: numpy records, with a random generator in them."""

from typing import Protocol

import numpy as np

from rulekit.kernels import helper

_MODULUS = 2**31 - 1


class RandomState(Protocol):
    random: int


def record_type(fields: type) -> np.dtype:
    """The dtype of an annotated class. Its fields are attributes, in a kernel and in Python."""
    return np.dtype((np.record, list(fields.__annotations__.items())))


def seeded(fields: type, random: np.random.Generator) -> np.ndarray:
    """An array of one record, which is zero but for its random state."""
    records = np.zeros(1, record_type(fields))
    records["random"] = random.integers(1, _MODULUS)
    return records


@helper
def uniform(state: RandomState) -> float:
    """A random number above 0 and below 1, by Lehmer's generator."""
    state.random = state.random * 48271 % _MODULUS
    return state.random / _MODULUS
