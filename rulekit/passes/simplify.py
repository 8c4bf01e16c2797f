"""Make a program's blocks short without changing its label on any row."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rulekit.language.block import Block
from rulekit.language.expressions import PROBABILITY, names_in
from rulekit.language.program import Let, Predict, Program
from rulekit.language.rules import Op, Rule, Test, Yields
from rulekit.language.values import Value
from rulekit.passes.regions.axes import n_conditions
from rulekit.passes.regions.bits import each, sets_by_key
from rulekit.passes.regions.partition import Overlay
from rulekit.passes.regions.search import MAX_RULES, Budget, OutOfBudget
from rulekit.passes.regions.space import Space
from rulekit.passes.shortening.lists import Entry, is_authored, shortest_list
from rulekit.progress import log, progress

# The steps of search that each block gets.
BUDGET = 100_000
# In a block of more rules than this, the categories of a split are grouped before any search.
_MANY_RULES = 1_000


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
    on rows that have no missing value and no value outside the known ones. Policy rules, named
    text, blocks that give missing and later steps stay as they are.
    """
    keep_proba = keep_proba or PROBABILITY in program.needed_with_values
    fixed = set(probabilities_used(program)) | ({None} if keep_proba else set())
    blocks = []
    with progress("simplifying", len(program.blocks)) as advance:
        for block in program.blocks:
            if not (block.words or block.has_gaps):
                gives_shares = block.yields is Yields.LABEL and block.score is None
                shares = gives_shares and block.name in fixed
                policy = block.rules[: block.policy_end] if block.policy_end else ()
                rest = block.with_rules(block.rules[len(policy) :]) if policy else block
                simplifier = _Simplifier(program, rest, closed, shares, keep_counts or shares)
                short = simplifier.shortened(Budget.of(budget, BUDGET))
                block = block.with_rules([*policy, *short.rules]) if policy else short
            blocks.append(block)
            advance(1)
    return program.with_blocks(blocks)


def probabilities_used(program: Program) -> Iterator[str | None]:
    """The names that arithmetic reads other than as `vote(name)`, which needs only a label."""
    read = [step.expression for step in program.all_steps if isinstance(step, Let)]
    if isinstance(line := program.result, Predict):
        read += [line.scores, line.probabilities or line.scores]
    if program.score is not None:
        yield program.score
    yield from (name for expression in read for name in names_in(expression, but_votes=True))


class _Simplifier:
    """Shortens one block. With `keep_shares`, an answer is a label with its probabilities."""

    def __init__(
        self, program: Program, block: Block, closed: bool, keep_shares: bool, keep_counts: bool
    ) -> None:
        self.program, self.block, self.closed = program, block, closed
        self.keep_counts = keep_counts and bool(block.counts.any())
        self.shares = block.probabilities(program.output.n_classes) if keep_shares else None
        given = block.values if self.shares is None else np.hstack([block.values, self.shares])
        found = np.unique(given[:, 0] if given.shape[1] == 1 else given + 0.0, True, True, axis=0)
        self.model_of, self.answers = found[1], found[2].reshape(-1)

    def shortened(self, budget: Budget) -> Block:
        block = self.block
        is_large = block.n_outcomes > _MANY_RULES
        if is_large and (lines := with_categories_grouped(block, self.answers)):
            grouped, keeps = self._from_lines(lines), (self.shares is not None, self.keep_counts)
            return _Simplifier(self.program, grouped, self.closed, *keeps).shortened(budget)
        if block.n_outcomes > MAX_RULES:
            log.info("a block of over %s rules keeps its shape when simplified", f"{MAX_RULES:,}")
            can_merge = (self.answers[1:] == self.answers[:-1]).any()
            return self._merged(lines_of(block)) if can_merge else block
        space = Space(self.program, [block], self.closed, coarse=True)
        # A member of an ensemble is smaller and quicker as a tree, and a named branch must stay.
        openers = (rule for rule in block.rules if rule.outcome is None)
        if not block.is_flat and (block.name is not None or any(map(is_authored, openers))):
            return self._merged(without_settled(space, block))
        return self._as_list(space, budget)

    def _merged(self, lines: "Iterable[Line]") -> Block:
        return self._from_lines(with_leaves_merged(lines, self.answers.tolist()))

    def _from_lines(self, lines: "list[Line]") -> Block:
        leaves = [line.sources for line in lines if line.rule.outcome is not None]
        takers: list[set[int]] = [set() for _ in self.answers] if self.keep_counts else []
        for rule, sources in enumerate(leaves if takers else ()):
            for source in sources:
                takers[source].add(rule)
        answers = self.answers[[sources[0] for sources in leaves]]
        return self._counted([line.rule for line in lines], answers, takers)

    def _as_list(self, space: Space, budget: Budget) -> Block:
        answers = self.answers.tolist()
        entries = shortest_list(space, self.block, answers, budget)
        rules = [entry.source._replace(tests=entry.tests, depth=0) for entry in entries]
        if tuple(rules) == self.block.rules:
            return self.block
        takers = takers_of(space, self.block, answers, entries) if self.keep_counts else []
        return self._counted(rules, np.array([entry.answer for entry in entries]), takers)

    def _counted(self, rules: list[Rule], answers: np.ndarray, takers: Sequence[set[int]]) -> Block:
        old = self.block
        new = old.with_rules(rules)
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


class Line(NamedTuple):
    rule: Rule
    sources: list[int]  # at a leaf, the old outcomes whose rows it gets


def lines_of(block: Block) -> list[Line]:
    return [Line(rule, [n]) for rule, n in zip(block.rules, block.first_outcome.tolist())]


def with_categories_grouped(block: Block, answers: np.ndarray) -> list[Line] | None:
    """Give the leaves of one answer in a multiway split one rule. None if there are no two.

    Sibling rules that each ask for another value of one subject share no row, so their order is
    free. This takes one pass, where the general search would grow with the square of the values.
    """
    if not (block.tests.op == Op.EQ).any():
        return None
    lines: list[Line] = []
    members: dict[int, list[Value | None]] = {}  # by the position of a group's line
    # By depth, the split so far: its subject, its values, and where each answer's line is.
    splits: list[tuple[str | None, set[Value | None], dict[int, int]]] = []
    answer_of = answers.tolist()
    for rule, (outcome,) in lines_of(block):
        test = rule.tests[0] if len(rule.tests) == 1 else None
        is_branch = test is not None and test.op is Op.EQ and not test.or_missing
        subject, value = (test.subject, test.operand) if test and is_branch else (None, None)
        del splits[rule.depth + 1 :]
        if len(splits) == rule.depth or splits[-1][0] != subject or value in splits[-1][1]:
            splits[rule.depth :] = [(subject, set(), {})]
        _, values, groups = splits[-1]
        values.add(value)
        if is_branch and rule.outcome is not None and not is_authored(rule):
            position = groups.setdefault(answer_of[outcome], len(lines))
            members.setdefault(position, []).append(value)
            if position < len(lines):
                lines[position].sources.append(outcome)
                continue
        lines.append(Line(rule, [outcome]))
    for position, group in members.items():
        if len(group) > 1:
            rule, sources = lines[position]
            grouped = Test(rule.tests[0].subject, Op.IN, tuple(group))
            lines[position] = Line(rule._replace(tests=(grouped,)), sources)
    return lines if len(lines) < len(block.rules) else None


def without_settled(space: Space, block: Block) -> Iterator[Line]:
    """Drop the rules and the tests that the rules around them and before them settle."""
    kept = _holding_authored(block.rules)
    # By depth: whether the last rule was dropped, and whether its block has had its `else`.
    dropped, ended = [False], [False]
    for rule, position, outcome, context, box, _ in space.places(block):
        depth = rule.depth
        is_dead = box is None and position not in kept and bool(rule.tests)
        drop = dropped[depth] or ended[depth] or is_dead
        dropped[depth + 1 :], ended[depth + 1 :] = [drop], [False]
        if drop:
            continue
        if rule.tests and context is not None and box is not None:
            own = space.box(rule.tests, {}) or {}
            asked = {name: cells for name, cells in own.items() if box[name] != context.get(name)}
            tests = min(rule.tests, space.tests(asked, context), key=n_conditions)
            if tests or kept.isdisjoint(_later_siblings(block, position)):
                rule = rule._replace(tests=tests)
                ended[depth] = not tests
        yield Line(rule, [outcome])


def with_leaves_merged(lines: Iterable[Line], answers: Sequence[int]) -> list[Line]:
    """Merge a leaf into an `else` of the same answer that follows it, from the bottom up."""
    merged: list[Line] = []
    for rule, sources in lines:
        while merged and rule.outcome is not None and not rule.tests and not is_authored(rule):
            previous, theirs = merged[-1]
            if is_authored(previous):
                break
            if previous.outcome is None:  # the block has nothing but this `else`
                rule = rule._replace(tests=previous.tests, depth=previous.depth)
            elif previous.depth == rule.depth and answers[theirs[0]] == answers[sources[0]]:
                sources += theirs
            else:
                break
            merged.pop()
        merged.append(Line(rule, sources))
    return merged


def _holding_authored(rules: Sequence[Rule]) -> set[int]:
    """The authored rules, and the rules around them."""
    kept: set[int] = set()
    around: list[int] = []
    for position, rule in enumerate(rules):
        around[rule.depth :] = [position]
        if is_authored(rule):
            kept.update(around)
    return kept


def _later_siblings(block: Block, position: int) -> Iterator[int]:
    while block.rules[position].tests:
        yield (position := int(block.next_rule[position]))


def takers_of(
    space: Space, old: Block, answers: Sequence[int], new: Sequence[Entry]
) -> list[set[int]]:
    """For each old outcome with counts, the new rules that get its rows.

    Where the budget runs out, that is every new rule which might.
    """
    budget, overlay = Budget(BUDGET + 20 * len(answers)), Overlay(space, old, [e.box for e in new])
    alike = sets_by_key(entry.answer for entry in new)
    takers: list[set[int]] = [set() for _ in answers]
    counted = old.counts.sum(axis=1).tolist()
    for piece in (piece for piece in overlay.pieces if counted[piece.rule]):
        possible = overlay.meeting(piece) & alike.get(answers[piece.rule], 0)
        found = list(each(possible))
        if len(found) > 1 or not piece.exact:
            with suppress(OutOfBudget):
                searches = overlay.takers(piece, possible, budget.share(8))
                found = [rule for rule, boxes in searches if next(boxes, None) is not None]
        takers[piece.rule].update(found)
    return takers


def shared_out(old: Block, takers: Sequence[set[int]], n_new: int) -> tuple[np.ndarray, set[int]]:
    """The new counts, and which are estimates. Rules that split an old one get equal parts."""
    counts = np.zeros((n_new, old.counts.shape[1]))
    estimated = set(old.first_outcome[list(old.approximate)].tolist())
    inexact = (rules for n, rules in enumerate(takers) if len(rules) > 1 or n in estimated)
    approximate = {rule for rules in inexact for rule in rules}
    pairs = [(source, rule, len(rules)) for source, rules in enumerate(takers) for rule in rules]
    sources, targets, parts = np.array(pairs, np.int64).reshape(-1, 3).T
    np.add.at(counts, targets, old.counts[sources] / parts[:, None])
    for rule in approximate:
        counts[rule] = [float(f"{n:.4g}") if n < 1000 else round(n) for n in counts[rule]]
    return counts, approximate
