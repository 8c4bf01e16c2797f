"""Write trees as nested blocks of rules, straight from their arrays."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rulekit.kernels import lean_kernel
from rulekit.language.block import Block, TestArrays
from rulekit.language.rules import Op, Yields
from rulekit.language.values import Value
from rulekit.learners.trees.splits import GAP, LAST, Splits, offsets, ranges
from rulekit.learners.trees.tree import LEAF, Routes, Schema, Tree
from rulekit.passes.forests import blocks_of

_Operands = tuple[Value | tuple[Value, ...] | None, ...]


class _Rules(NamedTuple):
    node: np.ndarray  # that the rule leads to
    depth: np.ndarray
    split: np.ndarray  # that it tests a branch of, or LEAF for an `else`
    sees_gaps: np.ndarray  # whether a row with a gap in that split's column can get this far
    first: np.ndarray  # per root, and one more


def to_blocks(tree: Tree) -> tuple[list[Block], np.ndarray]:
    """One block for each root, and the leaves in the order of the blocks' outcomes."""
    schema, rules = tree.schema, _lay_out(tree)
    is_test, leaves = rules.split != LEAF, rules.node[tree.split[rules.node] == LEAF]
    totals = tree.totals.take(leaves, axis=0)
    values = schema.answers(totals).astype(np.float64)[:, None]
    counts = totals[:, :1].copy() if schema.is_regression else totals
    yields = Yields.NUMBER if schema.is_regression else Yields.LABEL
    split = rules.split[is_test]
    branch = rules.node[is_test] - tree.first_child[split]
    tests = branch_tests(schema, tree.splits, tree.cut, split, branch, rules.sees_gaps[is_test])
    return blocks_of(yields, rules.depth, is_test, tests, values, counts, rules.first), leaves


def _lay_out(tree: Tree) -> _Rules:
    n, ends_in_gaps = len(tree.split), _ends_in_gaps(tree.schema, tree.splits)
    node, depth, split = np.empty((3, n), np.int32)
    rules = _Rules(node, depth, split, np.empty(n, np.bool_), np.zeros(tree.n_roots + 1, np.int64))
    work = np.ones((6, max(n, len(tree.schema.inputs))), np.int32)
    _order_rules((tree.split, tree.splits, tree.first_child), ends_in_gaps, rules, work)
    return _Rules._make((*(field[: rules.first[-1]] for field in rules[:-1]), rules.first))


def _ends_in_gaps(schema: Schema, splits: Splits) -> np.ndarray:
    """For each split, whether special codes share an interval, which must then be the `else`.

    No cut holds on a code. So the intervals below that one are tested upwards, and those above it
    downwards.
    """
    has_codes = np.array([part.holds == "real" for part in schema.recoding.parts], np.bool_)
    found = has_codes[splits.column] & (np.diff(splits.first_key) > 1)  # a trace has empty splits
    found[found] = splits.branch[splits.first_key[:-1][found] + 1] == 0
    return found


@lean_kernel
def _order_rules(tree: Routes, ends_in_gaps: np.ndarray, out: _Rules, work: np.ndarray) -> None:
    """List the rules in the order of the text. `work` is all ones.

    An `else` that leads to a split is left out, and that split's rules take its place. A cut
    tests its smaller side, so that cuts nest no deeper than the logarithm of the leaves.
    """
    (split, splits, first_child), size = tree, work[0]
    gapless_until = work[1]  # per column: the visit that ends the subtree which its gaps miss
    nodes, depths, origins, is_test = work[2], work[3], work[4], work[5]  # a stack
    for node in range(len(split) - 1, -1, -1):
        if split[node] != LEAF:
            for child in range(first_child[split[node]], first_child[split[node] + 1]):
                size[node] += size[child]
    n_rules = visit = 0
    for root in range(len(out.first) - 1):
        nodes[0], depths[0], origins[0], is_test[0], top = root, 0, LEAF, False, 1
        while top:
            top, visit = top - 1, visit + 1
            node, depth, origin, s = nodes[top], depths[top], origins[top], split[nodes[top]]
            if origin != LEAF:
                column = splits.column[origin]
                out.sees_gaps[n_rules] = visit >= gapless_until[column]
                if node != first_child[origin] + splits.branch[splits.first_key[origin]]:
                    gapless_until[column] = max(gapless_until[column], visit + size[node])
            if is_test[top] or s == LEAF:
                out.node[n_rules], out.depth[n_rules] = node, depth
                out.split[n_rules] = origin if is_test[top] else LEAF
                n_rules, depth = n_rules + 1, depth + 1
            if s == LEAF:
                continue
            # The `else` takes the gaps, or the highest values, or those that no key names.
            first, last, gap_key = first_child[s], first_child[s + 1] - 1, splits.first_key[s]
            rest = (
                first + splits.branch[gap_key if ends_in_gaps[s] else splits.first_key[s + 1] - 1]
            )
            if last == first + 1 and splits.above[gap_key + 1] and not ends_in_gaps[s]:
                rest -= size[first] > size[last]
            for turn in range(last, first - 1, -1):
                child = last + rest - turn if ends_in_gaps[s] else turn + 1
                nodes[top] = rest if turn == last else turn if turn < rest else child
                depths[top], origins[top], is_test[top], top = depth, s, turn != last, top + 1
        out.first[root + 1] = n_rules


def branch_tests(
    schema: Schema,
    splits: Splits,
    cut: np.ndarray,
    split: np.ndarray,
    branch: np.ndarray,
    sees_gaps: np.ndarray | bool = True,
) -> TestArrays:
    """The tests of some branches, each given by its split and its number in that split.

    An interval leaves out its lower end, because the branches below it are tested first.
    """
    split = split.astype(np.intp)
    column, gap_key = splits.column[split], splits.first_key[split].astype(np.intp)
    first_branch, is_nominal = offsets(splits.n_branches), schema.is_nominal[column]
    codes, first_code = _codes_by_branch(splits, first_branch)
    own_branch = first_branch.take(split) + branch
    start, stop = first_code.take(own_branch), first_code[1:].take(own_branch)

    is_top = splits.branch[splits.first_key[split + 1] - 1] == branch
    # A branch for gaps alone comes first, and has no key but GAP.
    own_key = gap_key + 1 + branch - splits.branch[gap_key + 1]
    is_missing = (start == stop) & ~is_top
    is_present = is_top & ~is_nominal & (own_key == gap_key + 1)
    is_upper = is_top | (_ends_in_gaps(schema, splits)[split] & (branch > splits.branch[gap_key]))
    kinds = [is_present, is_missing, is_nominal & (stop == start + 1), is_nominal, is_upper]
    op = np.select(kinds, [Op.PRESENT, Op.MISSING, Op.EQ, Op.IN, Op.GT], Op.LE).astype(np.uint8)

    has_default = np.array([item.default is not None for item in schema.inputs], np.bool_)
    takes_gaps = (splits.branch[gap_key] == branch) & ~has_default[column]
    or_missing = takes_gaps & sees_gaps & ~is_missing & ~is_present

    named = (is_nominal | is_missing | is_present).nonzero()[0]
    operand = np.full(len(op), -1, np.int32)
    operands: _Operands = ()
    if len(named):
        runs = np.array([column, start, np.where(is_nominal, stop, start)])[:, named]
        operands, operand[named] = _operands(schema, codes, *runs)
    cut = cut[np.where(is_nominal, gap_key, own_key - is_upper)]
    names = tuple(item.name for item in schema.inputs)
    tests = TestArrays(names, operands, column, op, or_missing, cut, operand)
    return schema.recoding.restated(tests)


def _operands(
    schema: Schema, codes: np.ndarray, column: np.ndarray, start: np.ndarray, stop: np.ndarray
) -> tuple[_Operands, np.ndarray]:
    """The distinct values or sets that some runs of codes stand for, and each run's index."""
    # Runs with the same hash share an operand, so that few Python objects are made.
    places, first = ranges(start, stop)
    mixed = (column.astype(np.uint64) << 32).repeat(np.diff(first)) + codes[places]
    for _ in range(3):
        mixed *= np.uint64(0xBF58476D1CE4E5B9)
        mixed ^= mixed >> 31
    hashes = np.diff(np.concatenate([np.zeros(1, np.uint64), mixed.cumsum()])[first])
    _, distinct, index = np.unique(hashes, return_index=True, return_inverse=True)

    places, first = ranges(start[distinct], stop[distinct])
    levels = [levels or () for levels in schema.levels]
    cells = zip(column[distinct].repeat(np.diff(first)).tolist(), codes[places].tolist())
    values = tuple([levels[column][code - 1] for column, code in cells])
    runs = pairwise(first.tolist())
    return tuple([values[a] if b == a + 1 else values[a:b] or None for a, b in runs]), index


def _codes_by_branch(splits: Splits, first_branch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The keys that name a real code, grouped by branch, and each branch's offset among them."""
    real = ((splits.key != GAP) & (splits.key != LAST)).nonzero()[0]
    branch = first_branch.take(splits.split_of_key.take(real)) + splits.branch.take(real)
    order = branch.argsort(kind="stable")
    sizes = np.bincount(branch, minlength=first_branch[-1])
    return splits.key.take(real.take(order)), offsets(sizes)
