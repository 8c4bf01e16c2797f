"""The form `paths`: one rule for each leaf."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count

from rulekit.language.block import Block
from rulekit.language.program import Program
from rulekit.language.rules import Comments, Rule
from rulekit.passes.regions.space import Space, written_paths


def to_paths(program: Program) -> Program:
    """Flatten every block. Exact: each row gets the same outcome, with the same number.

    A rule states its whole path, with the tests on one input folded together, so it can be read
    without the rules above it. The last leaf becomes the `else`.

    A branch's name and `reason` line go to its leaves that have no name: `vip`, `vip_2` and so on.
    """
    taken = {*program.named, *(name for b in program.all_blocks for name in b.rule_names.values())}
    heirs: dict[str, list[str]] = {}  # for each branch's name, those that its leaves get
    blocks = [
        block.with_rules(_paths(Space(program, [block]), block, _leaves(block, heirs, taken)))
        for block in program.blocks
    ]
    lines = [replace(r, name=n) for r in program.reasons for n in heirs.get(r.name, [r.name])]
    return replace(program.with_blocks(blocks), reasons=tuple(lines))


def _leaves(block: Block, heirs: dict[str, list[str]], taken: set[str]) -> Iterator[Rule]:
    """Each leaf with the nearest name. The comments of a branch stand above its first leaf."""
    around: list[str | None] = [None]
    notes: list[str] = []
    for rule in block.rules:
        name, (above, beside) = rule.name or around[rule.depth], rule.comments
        if rule.outcome is None:
            around[rule.depth + 1 :] = [name]
            notes += [*above, *filter(None, [beside, rule.name and f" The rules of {rule.name!r}"])]
            heirs.update({rule.name: []} if rule.name else {})
            continue
        if name and not rule.name:
            numbered = (free for n in count(2) if (free := f"{name}_{n}") not in taken)
            heirs[name].append(next(numbered) if heirs[name] else name)
            taken.add(name := heirs[name][-1])
        yield rule._replace(name=name, comments=Comments((*notes, *above), beside))
        notes = []


def _paths(space: Space, block: Block, leaves: Iterator[Rule]) -> Iterator[Rule]:
    for leaf, (_, written), rule in zip(space.leaves(block), written_paths(block), leaves):
        # A leaf that no row reaches, or every row, has no folded form and stays as written.
        folded = space.tests(leaf.box) if leaf.box and written else ()
        yield rule._replace(tests=folded or written, depth=0)
