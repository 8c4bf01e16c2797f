"""Drop the inputs that do not help, before the real tree is grown."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from rulekit.learners.trees.counter import Counter
from rulekit.learners.trees.splits import TIE, first_best
from rulekit.learners.trees.tree import LEAF, Tree
from rulekit.threads import in_parallel


def winnow(
    counter: Counter, columns: np.ndarray, seed: int, build: Callable[[Counter, np.ndarray], Tree]
) -> np.ndarray:
    """The columns to keep. `build` makes a pruned tree from some rows and some columns.

    A tree is built on each half of the rows. A column stays if those trees do worse on the other
    halves when they cannot see it. If trees without the rest do worse, all the columns stay.
    """
    halves = counter.folds(2, seed)

    def trees_of(chosen: np.ndarray) -> list[tuple[Tree, Counter]]:
        return in_parallel(lambda half: (build(half[0], chosen), half[1]), halves)

    harm, total = np.zeros(len(counter.schema.inputs)), 0.0
    for tree, held_out in trees_of(columns):
        loss = _loss(tree, held_out)
        total += loss
        nodes = tree.nodes_under(np.zeros(1, np.intp))
        nodes = nodes[tree.split[nodes] != LEAF]
        tested = tree.splits.column[tree.split[nodes]]
        for column in np.unique(tested):
            harm[column] += _loss(_blind_at(tree, nodes[tested == column]), held_out) - loss
    kept = columns[harm[columns] > TIE * total]
    if not 0 < len(kept) < len(columns):
        return columns
    narrowed = sum(_loss(tree, held_out) for tree, held_out in trees_of(kept))
    return kept if narrowed <= total * (1 + TIE) else columns


def _loss(tree: Tree, held_out: Counter) -> float:
    schema = tree.schema
    return float(schema.losses(held_out.leaf_totals(tree), schema.answers(tree.totals)).sum())


def _blind_at(tree: Tree, nodes: np.ndarray) -> Tree:
    """The tree in which these nodes send every row down their largest branch."""
    children, first = tree.children(nodes)
    largest = first_best(tree.totals[children].sum(axis=1), first) - first[:-1]
    forced = np.full(len(tree.splits.node), -1, np.int32)
    forced[tree.split[nodes]] = largest
    forced = forced[tree.splits.split_of_key]
    branch = np.where(forced >= 0, forced, tree.splits.branch)
    return replace(tree, splits=tree.splits._replace(branch=branch))
