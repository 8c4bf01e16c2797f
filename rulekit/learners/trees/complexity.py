"""CART's pruning: charge alpha for each leaf, and choose alpha by cross-validation."""

from collections.abc import Callable, Sequence

import numpy as np

from rulekit.kernels import helper, lean_kernel
from rulekit.learners.trees.counter import Counter
from rulekit.learners.trees.splits import TIE, signed
from rulekit.learners.trees.tree import LEAF, Tree
from rulekit.progress import progress
from rulekit.threads import in_parallel

_NONE = -1


def savings(tree: Tree) -> np.ndarray:
    """How far each node's own split lowers the impurity of its whole tree."""
    weights, inner = tree.schema.weights(tree.totals), tree.split != LEAF
    saved = np.zeros(len(weights))
    saved[inner] = tree.splits.gain[tree.split[inner]] * weights[inner] / weights[tree.root[inner]]
    return np.maximum(saved, 0)


def strengths(tree: Tree) -> np.ndarray:
    """For each inner node, the least alpha at which it is pruned away. Elsewhere it is -inf."""
    saved, n = savings(tree), len(tree.split)
    strength = np.full(n, -np.inf)
    links, cap = np.full((3, n), _NONE), np.full(n, -np.inf)
    cap[: tree.n_roots] = np.inf
    _find_strengths(tree.split, tree.first_child, saved, np.ones(n), strength, cap, links)
    return strength


def pruned_at(tree: Tree, strength: np.ndarray, alpha: float) -> Tree:
    return tree.with_leaves((strength <= alpha * (1 + TIE)).nonzero()[0])


def cross_validate(
    strength: np.ndarray, folds: Sequence[tuple[Counter, Counter]], grow: Callable[[Counter], Tree]
) -> tuple[np.ndarray, np.ndarray]:
    """The alphas at which a tree shrinks, and at each the held-out loss less that of no split."""
    alphas = np.unique(np.append(strength[strength > 0], 0.0))
    alphas = alphas[np.append(alphas[1:] > alphas[:-1] * (1 + TIE), True)]
    typical = np.append(np.sqrt(alphas[:-1]) * np.sqrt(alphas[1:]), np.inf)
    with progress("Choosing how far to prune", len(folds)) as advance:

        def judge(fold: tuple[Counter, Counter]) -> np.ndarray:
            losses = _held_out_losses(grow(fold[0]), fold[1], typical)
            advance(1)
            return losses

        return alphas, np.sum(in_parallel(judge, folds), axis=0)


def best_alpha(alphas: np.ndarray, losses: np.ndarray) -> float:
    """The largest of those with the least loss."""
    return float(alphas[losses <= losses.min() + 1e-9 * np.abs(losses).max()][-1])


def _held_out_losses(tree: Tree, held_out: Counter, alphas: np.ndarray) -> np.ndarray:
    schema, strength = tree.schema, strengths(tree)
    totals, answers = tree.summed_up(held_out.leaf_totals(tree)), schema.answers(tree.totals)
    parent = tree.parent[1:]
    change = schema.loss_change(totals[1:], answers[parent], answers[1:])
    order = strength[parent].argsort(kind="stable")
    # Going down from the strongest split, add up what each changes.
    kept = np.append(change[order][::-1].cumsum()[::-1], 0.0)
    return kept[strength[parent][order].searchsorted(alphas * (1 + TIE), "right")]


@lean_kernel
def _find_strengths(
    split: np.ndarray,
    first_child: np.ndarray,
    saved: np.ndarray,
    n_splits: np.ndarray,
    strength: np.ndarray,
    cap: np.ndarray,
    links: np.ndarray,
) -> None:
    """Weakest-link pruning of binary splits, in one pass.

    A node is pruned together with the parts below it that save more for each split than it does.
    So it absorbs them, strongest first, from a heap of the parts that are left in its subtree.
    """
    left, right, heap_of = links[0], links[1], links[2]
    for node in range(len(split) - 1, -1, -1):
        if split[node] == LEAF:
            continue
        child = first_child[split[node]]
        heap = _meld(heap_of[child], heap_of[child + 1], strength, left, right)
        while heap != _NONE and strength[heap] * n_splits[node] > saved[node]:
            saved[node] += saved[heap]
            n_splits[node] += n_splits[heap]
            heap = _meld(left[heap], right[heap], strength, left, right)
        strength[node] = saved[node] / n_splits[node]
        heap_of[node], left[node] = node, heap
    for node in range(len(split)):
        strength[node] = min(strength[node], cap[node])
        if split[node] != LEAF:
            child = first_child[split[node]]
            cap[child] = cap[child + 1] = strength[node]


@helper
def _meld(a: int, b: int, key: np.ndarray, left: np.ndarray, right: np.ndarray) -> int:
    """Join two skew heaps that have their highest keys on top."""
    top = tail = signed(_NONE)
    while a != _NONE or b != _NONE:
        if a == _NONE or (b != _NONE and key[b] > key[a]):
            a, b = b, a
        if tail == _NONE:
            top = a
        else:
            left[tail] = a
        if b == _NONE:
            break
        tail, a = a, right[a]
        right[tail] = left[tail]
    return top
