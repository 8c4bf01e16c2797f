"""The form `paths`: one rule for each leaf."""

from collections.abc import Iterator

from rulekit.language.block import Block
from rulekit.language.program import Program
from rulekit.language.rules import Rule
from rulekit.passes.regions.space import Space, written_paths


def to_paths(program: Program) -> Program:
    """Flatten every block. Exact: each row gets the same outcome, with the same number.

    A rule states its whole path, with the tests on one input folded together, so it can be read
    without the rules above it. The last leaf becomes the `else`.
    """
    return program.with_blocks(
        block.with_rules(_paths(Space(program, [block]), block)) for block in program.blocks
    )


def _paths(space: Space, block: Block) -> Iterator[Rule]:
    for leaf, (rule, written) in zip(space.leaves(block), written_paths(block)):
        # A leaf that no row reaches, or every row, has no folded form and stays as written.
        folded = space.tests(leaf.box) if leaf.box and written else ()
        yield rule._replace(tests=folded or written, depth=0)
