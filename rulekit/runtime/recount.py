"""Count the rows of a table that reach each rule."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from rulekit.language.block import Block
from rulekit.language.program import Program
from rulekit.language.rules import Yields
from rulekit.runtime.scoring import Scorer
from rulekit.table.columns import Table
from rulekit.table.training import Training


def recount(program: Program, training: Training, but: Collection[str | None] = ()) -> Program:
    """New counts on each rule, but for the blocks named. No test, label or comment changes.

    A block that tests the probabilities of an earlier one is counted with their new values.
    """
    scorer = Scorer(program)
    blocks = list(program.blocks)
    changed: set[str | None] = set()
    for position, block in enumerate(blocks):
        if block.name in but:
            continue
        if changed.intersection(program.needed_by(block.subjects)):
            scorer, changed = Scorer(program.with_blocks(blocks)), set()
        counts = tally(block, fired(scorer, block, training.table), training)
        blocks[position] = replace(block, counts=counts, approximate=frozenset())
        if block.yields is Yields.LABEL:
            changed.add(block.name)
    return program.with_blocks(blocks)


def fired(scorer: Scorer, block: Block, table: Table) -> np.ndarray:
    """The index of the outcome that each row gets in one of the scorer's blocks."""
    if block.name is not None:
        return scorer.outcomes(table, block)
    return np.asarray(scorer.score(table, rule=True).outcomes)


def tally(block: Block, outcomes: np.ndarray, training: Training) -> np.ndarray:
    """The rows' weight by outcome and class, as `Block.counts` holds it."""
    width = training.output.n_classes or 1
    cells = outcomes.astype(np.int64) * width + (training.target if training.output.classes else 0)
    sums = np.bincount(cells, training.weights, block.n_outcomes * width)
    # The rows with no answer come last, and reach no rule.
    counts = sums[: block.n_outcomes * width].astype(np.float64).reshape(-1, width)
    return rounded(counts) if training.is_weighted else counts


def rounded(counts: np.ndarray) -> np.ndarray:
    """Sums of weights as a file holds them: to three places, or three digits if they are small."""
    places = np.maximum(2 - np.floor(np.log10(counts.clip(1e-18))), 3)
    short: np.ndarray = np.rint(counts * 10**places) / 10**places
    return short
