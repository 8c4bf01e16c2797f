"""C4.5's pruning: judge each subtree by an upper bound on its error rate."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from rulekit.learners.trees.counter import Counter, Schema
from rulekit.learners.trees.splits import first_best
from rulekit.learners.trees.tree import LEAF, Tree

# The simpler tree wins unless it is expected to make this many more errors.
MARGIN = 0.1

Bound = Callable[[np.ndarray, np.ndarray, float], np.ndarray]
# Told some nodes, and their estimates as they stand, as a leaf, and as their largest branch.
Watch = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], None]


def binomial_bound(errors: np.ndarray, weights: np.ndarray, confidence: float) -> np.ndarray:
    """The error rate at which so few errors have the probability `confidence`."""
    from scipy.special import betaincinv

    rates = 1 - confidence ** (1 / weights)
    erring = (errors > 0).nonzero()[0]
    # Small leaves repeat the same few pairs, and the inverse is slow.
    pairs, pair = np.unique(errors[erring] + 1j * weights[erring], return_inverse=True)
    right = np.maximum(pairs.imag - pairs.real, 1e-9)
    rates[erring] = betaincinv(pairs.real + 1, right, 1 - confidence)[pair]
    return rates


def normal_bound(errors: np.ndarray, weights: np.ndarray, confidence: float) -> np.ndarray:
    """The upper end of Wilson's interval."""
    z = NormalDist().inv_cdf(1 - confidence)
    variance = np.maximum(errors * (1 - errors / weights), 0)
    return (errors + z * z / 2 + z * np.sqrt(variance + z * z / 4)) / (weights + z * z)


BOUNDS: dict[str, Bound] = {"binomial": binomial_bound, "normal": normal_bound}


@dataclass(frozen=True)
class Pessimist:
    """Estimates what leaves will cost on new rows."""

    schema: Schema
    bound: Bound
    confidence: float
    prices: np.ndarray | None  # (roots, classes): the mean cost of giving each class wrongly

    @classmethod
    def of(cls, tree: Tree, bound: Bound, confidence: float) -> "Pessimist":
        output, prices = tree.schema.output, None
        if output.costs:
            roots, wrong = tree.totals[: tree.n_roots], 1 - np.eye(output.n_classes)
            prices = roots @ (output.cost_matrix() * wrong) / np.maximum(roots @ wrong, 1e-300)
        return cls(tree.schema, bound, confidence, prices)

    def estimate(self, totals: np.ndarray, roots: np.ndarray) -> np.ndarray:
        """The cost of the errors seen, and of as many more as the bound allows."""
        weights, labels = np.maximum(totals.sum(axis=1), 1e-300), self.schema.answers(totals)
        errors = weights - totals[np.arange(len(totals)), labels]
        expected = weights * self.bound(errors, weights, self.confidence)
        if self.prices is None:
            return expected
        return self.schema.losses(totals, labels) + (expected - errors) * self.prices[roots, labels]


def prune(
    tree: Tree, pessimist: Pessimist, counter: Counter | None, watch: Watch | None = None
) -> Tree:
    """From the bottom up, replace subtrees by leaves or, given a counter, by their largest branch.

    Raising a branch changes the counts inside it, so a second pass replaces what no longer pays.
    """
    pruned = replace(tree, split=tree.split.copy(), totals=tree.totals.copy())
    as_leaf = pessimist.estimate(tree.totals, tree.root)
    if not _prune_upwards(pruned, as_leaf, pessimist, counter, watch):
        return pruned
    pruned = replace(pruned, totals=pruned.summed_up(pruned.totals))
    reached = pruned.nodes_under(np.arange(tree.n_roots))
    changed = reached[(pruned.totals[reached] != tree.totals[reached]).any(axis=1)]
    as_leaf[changed] = pessimist.estimate(pruned.totals[changed], tree.root[changed])
    pruned = pruned.with_leaves(np.setdiff1d(np.arange(len(as_leaf)), reached, assume_unique=True))
    _prune_upwards(pruned, as_leaf, pessimist, None, watch)
    return pruned


def _prune_upwards(
    tree: Tree,
    as_leaf: np.ndarray,
    pessimist: Pessimist,
    counter: Counter | None,
    watch: Watch | None,
) -> bool:
    """Prune in place, and say whether any branch was raised."""
    best, weights = as_leaf.copy(), tree.totals.sum(axis=1)
    top = np.arange(len(best))  # each node's ancestor in the level being pruned
    has_raised = False
    for nodes in tree.inner_nodes_upwards():
        children, first = tree.children(nodes)
        as_tree, leaf = np.add.reduceat(best[children], first[:-1]), as_leaf[nodes]
        as_heir = np.full(len(nodes), np.inf)
        if counter is not None:
            below = top[children.min() :]
            below[:] = tree.parent[below]
            heirs = children[first_best(weights[children], first)]
            tried = (tree.split[heirs] != LEAF).nonzero()[0]
            if len(tried):
                leaves, totals = counter.recount_raised(tree, nodes[tried], heirs[tried])
                estimates = pessimist.estimate(totals, tree.root[leaves])
                owner = nodes.searchsorted(top[leaves])
                rise = np.bincount(owner, estimates - best[leaves], len(nodes))
                as_heir[tried] = (best[heirs] + rise)[tried]
        if watch:
            watch(nodes, as_tree, leaf, as_heir)
        is_leaf, is_raised = decide(as_tree, leaf, as_heir)
        best[nodes] = np.where(is_leaf, leaf, np.where(is_raised, as_heir, as_tree))
        tree.split[nodes[is_leaf]] = LEAF
        if is_raised.any():
            has_raised, moved = True, is_raised[owner]
            tree.split[nodes[is_raised]] = tree.split[heirs[is_raised]]
            tree.totals[leaves[moved]], best[leaves[moved]] = totals[moved], estimates[moved]
    return has_raised


def decide(
    as_tree: np.ndarray, as_leaf: np.ndarray, as_heir: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Which nodes become leaves, and which give way to their largest branch."""
    is_leaf = as_leaf <= np.minimum(as_tree, as_heir) + MARGIN
    return is_leaf, ~is_leaf & (as_heir <= as_tree + MARGIN)
