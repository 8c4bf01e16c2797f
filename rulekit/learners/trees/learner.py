"""What every tree learner shares. Importing this does not load numba."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from rulekit.language.program import Program
from rulekit.learners.settings import setting
from rulekit.learners.trees.counter import Counter
from rulekit.progress import log
from rulekit.table.training import Training

if TYPE_CHECKING:
    from rulekit.learners.trees.growing import Draw, Search
    from rulekit.learners.trees.tracing import Trace
    from rulekit.learners.trees.tree import Tree


def max_depth_setting(default: int | None = None) -> Any:
    return setting(default, "The most splits on the way to a leaf.", at_least=1)


def bins_setting(default: int) -> Any:
    text = "The most intervals that each number is first cut into."
    return setting(default, text, at_least=2, at_most=64)


def listed(names: Sequence[str]) -> str:
    """Some names for a notice."""
    shown = ", ".join(f'"{name}"' for name in names[:8])
    return shown if len(names) <= 8 else f"{shown} and {len(names) - 8} more"


@dataclass(frozen=True, kw_only=True)
class TreeSettings(ABC):
    generalise: bool = setting(
        False, "Turn the tree into rules and drop the tests that do not help, as C4.5 does."
    )
    trace: bool = setting(False, "Print each node's candidates, and each decision to prune.")

    @property
    def grows_alone(self) -> bool:
        """Whether `build` needs a counter with one root."""
        return False

    @abstractmethod
    def build(self, counter: Counter, search: "Search", trace: "Trace | None") -> "Tree":
        """Grow and prune."""


def fit_tree(training: Training, settings: TreeSettings, seed: int) -> Program:
    from rulekit.learners.trees.memory import RowCounter

    return fit_counter(RowCounter(training), settings, seed)


def fit_counter(counter: Counter, settings: TreeSettings, seed: int) -> Program:
    from rulekit.learners.trees.emitting import to_blocks

    (written,) = to_blocks(build_tree(counter, settings, [seed]))
    return Program(counter.schema.inputs, counter.schema.output, written.block)


def build_tree(
    counter: Counter, settings: TreeSettings, seeds: Sequence[int], draw: "Draw | None" = None
) -> "Tree":
    from rulekit.learners.trees.growing import Search
    from rulekit.learners.trees.tracing import Trace

    is_heard = settings.trace and len(seeds) == 1 and log.isEnabledFor(logging.INFO)
    trace = Trace() if is_heard else None
    columns = np.arange(len(counter.schema.inputs), dtype=np.int32)
    search = Search(seeds, columns, draw, trace.note if trace else None)
    return settings.build(counter, search, trace)
