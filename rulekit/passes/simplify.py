"""Make a program's blocks short without changing its label on any row."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from rulekit.language.block import Block
from rulekit.language.expressions import Call, Chain, Expression, Name, PerClass, Pick
from rulekit.language.program import Let, Predict, Program
from rulekit.language.rules import Rule, Yields
from rulekit.passes.regions.index import MAX_RULES
from rulekit.passes.regions.search import Budget
from rulekit.passes.regions.space import Space
from rulekit.passes.shortening.counting import shared_out, takers_of
from rulekit.passes.shortening.entries import is_authored
from rulekit.passes.shortening.listing import shortest_list
from rulekit.passes.shortening.pruning import lines_of, with_leaves_merged, without_dead_weight
from rulekit.progress import log, progress

# The steps of search that each block gets.
BUDGET = 100_000


def simplify(
    program: Program,
    *,
    closed: bool = False,
    keep_proba: bool = False,
    keep_counts: bool = True,
    budget: int | None = None,
) -> Program:
    """The shortest equivalent found within the budget. The last block becomes a flat list.

    Probabilities may change, unless `keep_proba` is set or other lines use them. Counts that
    cannot be derived exactly are marked approximate; without `keep_counts`, for a caller who will
    recount, those that no probability depends on are left out. With `closed`, labels are kept only
    on rows that have no missing value and no value outside the known ones.
    """
    fixed = set(probabilities_used(program)) | ({None} if keep_proba else set())
    blocks = []
    with progress("simplifying", len(program.blocks)) as advance:
        for block in program.blocks:
            shares = block.name in fixed and block.yields is Yields.LABEL
            job = _Job(program, block, closed, shares, keep_counts or shares)
            blocks.append(job.shortened(Budget.of(budget, BUDGET)))
            advance(1)
    return program.with_blocks(blocks)


def probabilities_used(program: Program) -> Iterator[str | None]:
    """The names that arithmetic reads other than as `vote(name)`, which needs only a label."""
    pending: list[Expression | None] = [s.expression for s in program.steps if isinstance(s, Let)]
    if isinstance(program.result, Predict):
        pending += [program.result.scores, program.result.probabilities]
    while pending:
        match pending.pop():
            case Name(name):
                yield name
            case Call("vote", (Name(),)):
                pass
            case Pick(operand):
                pending.append(operand)
            case Chain(operands=operands) | Call(operands=operands) | PerClass(operands):
                pending.extend(operands)


class _Job:
    """Shortens one block. With `keep_shares`, an answer is a label with its probabilities."""

    def __init__(
        self, program: Program, block: Block, closed: bool, keep_shares: bool, keep_counts: bool
    ) -> None:
        self.program, self.block, self.closed = program, block, closed
        self.keep_counts = keep_counts and bool(block.counts.any())
        self.shares = block.probabilities(program.output.n_classes) if keep_shares else None
        told = block.values if self.shares is None else np.hstack([block.values, self.shares])
        found = np.unique(told[:, 0] if told.shape[1] == 1 else told + 0.0, True, True, axis=0)
        self.model_of, self.answers = found[1], found[2].reshape(-1)

    def shortened(self, budget: Budget) -> Block:
        block = self.block
        if block.n_outcomes > MAX_RULES:
            log.info("a block of over %s rules keeps its shape when simplified", f"{MAX_RULES:,}")
            if not (self.answers[1:] == self.answers[:-1]).any():
                return block
            return self._in_shape(None)
        space = Space(self.program, [block], self.closed)
        # A member of an ensemble is smaller and quicker as a tree, and a named branch must stay.
        openers = (rule for rule in block.rules if rule.outcome is None)
        if not block.is_flat and (block.name is not None or any(map(is_authored, openers))):
            return self._in_shape(space)
        return self._as_list(space, budget)

    def _in_shape(self, space: Space | None) -> Block:
        lines = without_dead_weight(space, self.block) if space else lines_of(self.block)
        merged = with_leaves_merged(lines, self.answers.tolist())
        leaves = [line.sources for line in merged if line.rule.outcome is not None]
        takers: list[set[int]] = [set() for _ in self.answers]
        for rule, sources in enumerate(leaves):
            for source in sources:
                takers[source].add(rule)
        answers = self.answers[[sources[0] for sources in leaves]]
        return self._counted([line.rule for line in merged], answers, takers)

    def _as_list(self, space: Space, budget: Budget) -> Block:
        answers = self.answers.tolist()
        entries = shortest_list(space, self.block, answers, budget)
        rules = [entry.source._replace(tests=entry.tests, depth=0) for entry in entries]
        if tuple(rules) == self.block.rules:
            return self.block
        takers = []
        if self.keep_counts:
            steps = Budget(BUDGET + 20 * len(answers))
            takers = takers_of(space, self.block, answers, entries, steps)
        return self._counted(rules, np.array([entry.answer for entry in entries]), takers)

    def _counted(self, rules: list[Rule], answers: np.ndarray, takers: Sequence[set[int]]) -> Block:
        old = self.block
        new = Block.of(rules, old.yields, old.name, old.comments)
        if not self.keep_counts:
            return replace(new, counts=np.zeros((new.n_outcomes, 0)), approximate=frozenset())
        counts, approximate = shared_out(old, takers, new.n_outcomes)
        if self.shares is not None:
            # A sum can round another way, so fall back on counts that give the very same shares.
            models = self.model_of[answers]
            shares = replace(new, counts=counts).probabilities(self.shares.shape[1])
            moved = np.flatnonzero((shares != self.shares[models]).any(axis=1))
            counts[moved] = old.counts[models[moved]]
            approximate.update(moved.tolist())
        positions = np.flatnonzero(new.is_leaf)[sorted(approximate)]
        return replace(new, counts=counts, approximate=frozenset(positions.tolist()))
