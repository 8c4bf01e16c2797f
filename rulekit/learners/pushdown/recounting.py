"""Count an engine's rows that reach each rule."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from rulekit.export.in_engine import scored_rows
from rulekit.language.block import Block
from rulekit.language.program import ABSTAIN, Program
from rulekit.language.rules import Yields
from rulekit.learners.pushdown.coding import answer_columns
from rulekit.progress import progress
from rulekit.runtime.recount import recount, rounded
from rulekit.table.remote.engines import Engine, counting
from rulekit.table.training import Training


def recount_whole(
    program: Program, training: Training, but: Collection[str | None] = ()
) -> Program:
    """`recount` on all the rows, where `training` may hold only a sample of them."""
    if training.remote is None or not training.is_sample:
        return recount(program, training, but)
    blocks = list(program.blocks)
    with (
        training.remote.open() as relation,
        counting(relation) as engine,
        progress("Counting the rules' rows", len(blocks)) as advance,
    ):
        for position, block in enumerate(blocks):
            if block.name not in but:
                counts = _counts(engine, _ending_in(program.with_blocks(blocks), block), training)
                blocks[position] = replace(block, counts=counts, approximate=frozenset())
            advance(1)
    return program.with_blocks(blocks)


def _ending_in(program: Program, block: Block) -> Program:
    """A program whose fired rule is the block's outcome, by its number.

    A row with no answer counts in the named blocks, and not in the result.
    """
    yields = Yields.NUMBER if program.output.classes is None else Yields.LABEL
    values = np.zeros((block.n_outcomes, 1))
    result = replace(block, name=None, yields=yields, values=values, rule_names={})
    abstentions = program.abstentions if block.name is None else ()
    result = replace(result, prior=(), odds=(), score=None)
    whole = Program(program.inputs, program.output, result, program.steps, abstentions=abstentions)
    return whole.without_unused_steps()


def _counts(engine: Engine, program: Program, training: Training) -> np.ndarray:
    remote = training.remote
    assert remote is not None
    beside = answer_columns(engine, training)
    scored = scored_rows(program, engine.relation, remote.columns, beside)
    n_classes = program.output.n_classes
    outcomes, labels, weights = engine.arrays(
        f"SELECT CAST(rule AS INTEGER) - 1 AS o, {'y' if n_classes else '0'} AS label, SUM(w) "
        f"FROM {scored} AS s "
        f"WHERE y IS NOT NULL AND rule <> '{ABSTAIN}' GROUP BY rule{', y' if n_classes else ''}"
    )
    counts = np.zeros((len(program.result.outcome_names), n_classes or 1))
    counts[outcomes.astype(np.intp), labels.astype(np.intp)] = weights
    return rounded(counts) if training.is_weighted else counts
