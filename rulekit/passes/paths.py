"""The form `paths`: one rule for each leaf."""

from collections.abc import Iterator

from rulekit.language.block import Block
from rulekit.language.program import Program
from rulekit.language.rules import Rule, Test
from rulekit.passes.regions.space import Space


def to_paths(program: Program) -> Program:
    """Flatten every block. Exact: each row gets the same outcome, with the same number.

    A rule states its whole path, with the tests on one input folded together, so it can be read
    without the rules above it. The last leaf becomes the `else`.
    """
    return program.with_blocks(
        Block.of(_paths(Space(program, [block]), block), block.yields, block.name, block.comments)
        for block in program.blocks
    )


def _paths(space: Space, block: Block) -> Iterator[Rule]:
    around: list[tuple[Test, ...]] = []
    for position, (rule, _, box, _) in enumerate(space.places(block), 1):
        around[rule.depth :] = [rule.tests]
        if position == len(block.depth):
            yield rule._replace(depth=0)
        elif rule.outcome is not None:
            # A leaf that no row reaches, or every row, has no folded form and stays as written.
            tests = space.tests(box) if box else ()
            yield rule._replace(tests=tests or sum(around, ()), depth=0)
