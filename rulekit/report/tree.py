"""A block as a tree, for the report and for Graphviz. A branch says what its rows share."""

import textwrap
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate

import numpy as np

from rulekit.errors import SettingError, suggestion
from rulekit.evaluation.structure import nesting
from rulekit.language.block import Block, outcome_objects
from rulekit.language.printer import condition_parts, condition_text, outcome_text
from rulekit.language.program import Program
from rulekit.language.rules import Yields
from rulekit.language.spelling import plain
from rulekit.passes.nest import nest
from rulekit.passes.regions.space import Box, Space
from rulekit.report.overview import has_stale_counts
from rulekit.report.rendering import colour, render
from rulekit.runtime.recount import fired, tally
from rulekit.runtime.scoring import Scorer
from rulekit.table.training import Training
from rulekit.wording import counted, listed, percent, shortened

_MAX_NESTED_RULES = 2_000  # a longer list is drawn as it stands
_ON_A_SCREEN = 45
_FEW_RULES = 8  # each gets a fork of its own


@dataclass
class Branch:
    """It leads to the outcomes of the drawn block from `first` up to `end`."""

    tests: list[str]  # none for the root, or for "otherwise"
    first: int
    end: int
    depth: int
    is_later: bool = False  # it holds only if the branches before it do not
    children: list["Branch"] = field(default_factory=list)

    @property
    def condition(self) -> str:
        if not self.tests:
            return "otherwise" if self.depth else "all rows"
        condition = " and ".join(self.tests)
        return f"else if {condition}" if self.is_later else condition

    @property
    def is_leaf(self) -> bool:
        return self.end - self.first == 1 and not self.children


@dataclass(frozen=True)
class Diagram:
    block: Block  # the one that is drawn; its counts are zero where they are not known
    origins: list[int]  # for each of its outcomes, the one that it came from,
    names: list[str]  # and that one's name
    branches: list[Branch]  # depth first, from the root

    @cached_property
    def has_counts(self) -> bool:
        return bool(self.block.counts.any())

    @cached_property
    def open_depth(self) -> int:
        """How many levels fit on a screen."""
        widths = Counter(branch.depth for branch in self.branches)
        shown = accumulate(widths[depth] for depth in range(1, len(widths)))
        return max(sum(total <= _ON_A_SCREEN for total in shown), 1)

    def counts(self, branch: Branch) -> np.ndarray:
        return self.block.counts[branch.first : branch.end].sum(axis=0)


def tree_of(
    program: Program,
    block: Block,
    rows: Training | None = None,
    most: float = np.inf,
    deepest: float = np.inf,
    is_stale: bool = False,
) -> Diagram:
    """A tree that fires the same rule as the block, for every row.

    Drawing goes level by level, and stops after about `most` branches. With `rows`, the counts
    are theirs, and the block must be the result. Else the file's are kept, unless they are stale.
    """
    drawn, origin = _clearest(program, block)
    if rows is not None:
        outcomes = fired(Scorer(replace(program, result=drawn)), drawn, rows.table)
        drawn = replace(drawn, counts=tally(drawn, outcomes, rows))
    elif is_stale:
        drawn = replace(drawn, counts=np.zeros_like(drawn.counts))
    root = _Layout(program, drawn).grow(most, deepest)
    names = [block.outcome_names[index] for index in origin]
    return Diagram(drawn, origin.tolist(), names, list(_depth_first(root)))


def _clearest(program: Program, block: Block) -> tuple[Block, np.ndarray]:
    """The block to draw, and the origin of each of its outcomes.

    Nesting a list repeats rules. That pays if it repeats few, or if the list is too long to show.
    """
    n_rules = block.n_outcomes
    if block.is_flat and n_rules <= _MAX_NESTED_RULES:
        nested, origin = nest(program, block)
        if len(np.unique(origin)) < len(origin):  # a rule's rows are spread over several leaves
            nested = replace(nested, counts=np.zeros_like(nested.counts))
        if len(origin) <= 1.3 * n_rules or n_rules > _ON_A_SCREEN:
            return nested, origin
    return block, np.arange(n_rules)


class _Layout:
    def __init__(self, program: Program, block: Block) -> None:
        self.program, self.block, self.rules = program, block, block.rules
        self.space = Space(program, [block])
        self.first, self.end = (part.tolist() for part in nesting(block)[1:])

    def grow(self, most: float, deepest: float) -> Branch:
        root = Branch([], 0, self.block.n_outcomes, 0)
        waiting: deque[tuple[Branch, int, Box | None]] = deque([(root, 0, {})])
        n_branches = 0
        while waiting and n_branches < most:
            parent, position, known = waiting.popleft()
            if parent.depth >= deepest or parent.is_leaf:
                continue
            for child, start, box in self.fork(parent, position, known):
                n_branches += 1
                if n_branches > most and parent.children and child.end < parent.end:
                    parent.children.append(Branch([], child.first, parent.end, child.depth))
                    break
                parent.children.append(child)
                waiting.append((child, start, box))
        return root

    def fork(
        self, parent: Branch, position: int, known: Box | None
    ) -> Iterator[tuple[Branch, int, Box | None]]:
        """A branch for each rule in a run about one subject, and then one for all that follow.

        With each come the first rule beyond it and what is known of its rows.
        """
        while not self.rules[position].tests:  # an `else` that only opens a block
            position += 1
        subject, rest, depth = self.subject(position), known, parent.depth + 1
        while (tests := self.rules[position].tests) and self.subject(position) == subject:
            box = self.space.box(tests, rest)
            texts = self.narrowing(subject, box, known)
            is_later = not texts and self.first[position] > parent.first
            span = self.first[position], self.end[position]
            branch = Branch(texts or condition_parts(self.program, tests), *span, depth, is_later)
            yield branch, position + 1, box
            if subject and box is not None and rest is not None:
                cells = box.get(subject, self.space.possible[subject])
                rest = self.space.outside(rest, subject, cells)
            position = int(self.block.next_rule[position])
            if subject is None and self.block.n_outcomes <= _FEW_RULES:
                break
        texts = self.narrowing(subject, rest, known)
        yield Branch(texts, self.first[position], parent.end, depth), position, rest

    def subject(self, position: int) -> str | None:
        subjects = {test.subject for test in self.rules[position].tests}
        return subjects.pop() if len(subjects) == 1 else None

    def narrowing(self, subject: str | None, box: Box | None, known: Box | None) -> list[str]:
        """What a box adds about one subject to what was known."""
        if subject is None or box is None or known is None:
            return []
        if box.get(subject) == known.get(subject):
            return []
        tests = self.space.tests({subject: box[subject]}, known)
        # No condition says "outside this range", for one.
        is_exact = (self.space.box(tests, known) or {}).get(subject) == box[subject]
        return condition_parts(self.program, tests) if is_exact else []


def _depth_first(root: Branch) -> Iterator[Branch]:
    pending = [root]
    while pending:
        yield (branch := pending.pop())
        pending.extend(reversed(branch.children))


def to_dot(program: Program, block: str | None = None) -> str:
    """The last block, or the one that is named, in Graphviz's DOT language."""
    chosen = block_named(program, block)
    tree = tree_of(program, chosen, is_stale=has_stale_counts(program))
    has_risks = chosen is program.direct_block and program.event is not None and chosen.counts.any()
    risks = chosen.probabilities(2)[:, program.event].tolist() if has_risks else []
    outcomes = outcome_objects(tree.block.values, tree.block.yields)
    is_label = tree.block.yields is Yields.LABEL
    nodes, edges, path = [], [], [0]
    for number, branch in enumerate(tree.branches):
        lines, fill = [counted(tree.counts(branch).sum(), "row")] if tree.has_counts else [], None
        if branch.is_leaf:
            outcome = outcomes[branch.first]
            answer = outcome_text(program.output, tree.block.yields, outcome)
            lines = [answer, f"rule {plain(tree.names[branch.first])}", *lines]
            if risks:
                event = outcome_text(program.output, Yields.LABEL, program.event or 0)
                lines.append(f"risk of {event}: {percent(risks[tree.origins[branch.first]])}")
            fill = (colour(outcome, program.event) if is_label else colour(0)) + "33"
        nodes.append((number, _label(lines), fill))
        path[branch.depth :] = [number]
        if branch.depth:
            edges.append((path[-2], number, _label(_broken(branch))))
    if program.abstentions and block is None:
        start = len(nodes)
        nodes += [(start, "", None), (start + 1, "no answer", None)]
        conditions = (condition_text(program, line.tests) for line in program.abstentions)
        edges += [(start, start + 1, _label([condition])) for condition in conditions]
        edges.append((start, 0, "otherwise"))
    return render("tree.dot.j2", nodes=nodes, edges=edges)


def block_named(program: Program, name: str | None) -> Block:
    blocks = {block.name: block for block in program.blocks}
    if name in blocks:
        return blocks[name]
    names = [name for name in blocks if name is not None]
    choices = listed(map(plain, names))
    if not blocks:
        raise SettingError("this model has no block of rules, so it has no tree")
    if name is None:
        raise SettingError(f"this model combines its blocks; name one with --block: {choices}")
    hint = suggestion(name, names) or (f"; the blocks are {choices}" if names else "; leave it out")
    raise SettingError(f'no block is named "{name}"{hint}')


def _broken(branch: Branch) -> list[str]:
    """The condition, with a line for each test."""
    first = replace(branch, tests=branch.tests[:1]).condition
    return [first, *(f"and {test}" for test in branch.tests[1:])]


def _label(lines: list[str]) -> str:
    """The inside of a quoted string, in which Graphviz reads backslashes and HTML entities."""
    short = (shortened(line, 400) for line in lines)
    wrapped = (part for line in short for part in textwrap.wrap(line, 40, break_on_hyphens=False))
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return "\\n".join(part.translate(escapes) for part in wrapped)
