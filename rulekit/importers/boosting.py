"""Sums of trees."""

from collections.abc import Sequence

import numpy as np

from rulekit.errors import UnsupportedError
from rulekit.importers.draft import Part, finite
from rulekit.importers.features import Feature
from rulekit.importers.trees import Tree, add_trees
from rulekit.language.expressions import Expression, Number, sum_of


def tree_sums(
    part: Part,
    features: Sequence[Feature],
    trees: Sequence[Tree],
    starts: Sequence[float] | np.ndarray,
    groups: Sequence[int] | None = None,
) -> list[Expression]:
    """Each start, plus the trees of its group in order. By default the groups take turns."""
    check_width(part, len(starts))
    groups = [index % len(starts) for index in range(len(trees))] if groups is None else groups
    counts, names = [0] * len(starts), []
    for group in groups:
        counts[group] += 1
        names.append(f"tree_{counts[group]}" + (f"_{part.label(group)}" if counts[1:] else ""))
    terms: list[list[Expression]] = [[Number(s)] if s else [] for s in finite(starts).tolist()]
    for group, block in zip(groups, add_trees(part, features, trees, names)):
        terms[group].append(block)
    return [sum_of(own or [Number(0.0)]) for own in terms]


def check_width(part: Part, n_sums: int) -> None:
    """A regressor has one sum, and a classifier one for each class, or one between two."""
    n_classes = len(part.slots)
    if n_sums != (n_classes or 1) and (n_sums, n_classes) != (1, 2):
        raise UnsupportedError(
            f"the model gives {n_sums} outputs for a row, and a rule file gives one; "
            "fit and import a model for each output"
        )
    if n_classes == 1:
        raise UnsupportedError("the model was fitted on one class, so it has nothing to decide")


def set_bits(words: np.ndarray) -> np.ndarray:
    """The members of a set that is stored as 32-bit words, lowest bit first."""
    return np.flatnonzero(np.unpackbits(np.array(words, "<u4").view(np.uint8), bitorder="little"))
