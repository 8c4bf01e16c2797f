"""Prune trees by pessimistic error (C4.5) or by cost-complexity (CART), and winnow inputs."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import NormalDist

import numpy as np

from rulekit.kernels import lean_kernel
from rulekit.learners.trees.counter import Counter
from rulekit.learners.trees.splits import TIE, first_best
from rulekit.learners.trees.tracing import show_estimates
from rulekit.learners.trees.tree import LEAF, Tree
from rulekit.progress import progress
from rulekit.threads import in_parallel

# The simpler tree wins unless it is expected to make this many more errors.
_MARGIN = 0.1

Bound = Callable[[np.ndarray, np.ndarray, float], np.ndarray]
# From the totals of some leaves, and their roots, to what they will cost on new rows.
Estimator = Callable[[np.ndarray, np.ndarray], np.ndarray]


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


def error_estimator(tree: Tree, bound: Bound, confidence: float) -> Estimator:
    """Estimates the cost of the errors seen, and of as many more as the bound allows."""
    schema, output, prices = tree.schema, tree.schema.output, None
    if output.costs:  # for each root, the mean cost of giving each class wrongly
        roots, wrong = tree.totals[: tree.n_roots], 1 - np.eye(output.n_classes)
        prices = roots @ (output.cost_matrix() * wrong) / np.maximum(roots @ wrong, 1e-300)

    def estimate(totals: np.ndarray, roots: np.ndarray) -> np.ndarray:
        weights, labels = np.maximum(totals.sum(axis=1), 1e-300), schema.answers(totals)
        errors = weights - totals[np.arange(len(totals)), labels]
        expected = weights * bound(errors, weights, confidence)
        if prices is None:
            return expected
        return schema.losses(totals, labels) + (expected - errors) * prices[roots, labels]

    return estimate


def prune_by_error(tree: Tree, estimate: Estimator, counter: Counter | None, trace: bool) -> Tree:
    """From the bottom up, replace subtrees by leaves or, given a counter, by their largest branch.

    Raising a branch changes the counts inside it, so a second pass replaces what no longer pays.
    """
    pruned = replace(tree, split=tree.split.copy(), totals=tree.totals.copy())
    as_leaf = estimate(tree.totals, tree.root)
    if not _prune_upwards(pruned, as_leaf, estimate, counter, trace):
        return pruned
    pruned = replace(pruned, totals=pruned.summed_up(pruned.totals))
    reached = pruned.nodes_under(np.arange(tree.n_roots))
    changed = reached[(pruned.totals[reached] != tree.totals[reached]).any(axis=1)]
    as_leaf[changed] = estimate(pruned.totals[changed], tree.root[changed])
    pruned = pruned.with_leaves(np.setdiff1d(np.arange(len(as_leaf)), reached, assume_unique=True))
    _prune_upwards(pruned, as_leaf, estimate, None, trace)
    return pruned


def _prune_upwards(
    tree: Tree, as_leaf: np.ndarray, estimate: Estimator, counter: Counter | None, trace: bool
) -> bool:
    """Prune in place, and say whether any branch was raised."""
    best, weights = as_leaf.copy(), tree.totals.sum(axis=1)
    top = np.arange(len(best))  # each node's ancestor in the level being pruned
    has_raised = False
    for nodes in tree.inner_nodes_upwards():
        children, first = tree.children(nodes)
        as_tree, leaf = np.add.reduceat(best[children], first[:-1]), as_leaf[nodes]
        as_branch = np.full(len(nodes), np.inf)
        if counter is not None:
            below = top[children.min() :]
            below[:] = tree.parent[below]
            raised = children[first_best(weights[children], first)]
            tried = (tree.split[raised] != LEAF).nonzero()[0]
            if len(tried):
                leaves, totals = counter.recount_raised(tree, nodes[tried], raised[tried])
                estimates = estimate(totals, tree.root[leaves])
                owner = nodes.searchsorted(top[leaves])
                rise = np.bincount(owner, estimates - best[leaves], len(nodes))
                as_branch[tried] = (best[raised] + rise)[tried]
        is_leaf = leaf <= np.minimum(as_tree, as_branch) + _MARGIN
        is_raised = ~is_leaf & (as_branch <= as_tree + _MARGIN)
        if trace:
            show_estimates(zip(nodes, as_tree, leaf, as_branch, is_leaf, is_raised))
        best[nodes] = np.where(is_leaf, leaf, np.where(is_raised, as_branch, as_tree))
        tree.split[nodes[is_leaf]] = LEAF
        if is_raised.any():
            has_raised, moved = True, is_raised[owner]
            tree.split[nodes[is_raised]] = tree.split[raised[is_raised]]
            tree.totals[leaves[moved]], best[leaves[moved]] = totals[moved], estimates[moved]
    return has_raised


def strengths(tree: Tree) -> np.ndarray:
    """For each inner node, the least alpha at which it is pruned away. Elsewhere it is -inf."""
    weights, strength = tree.schema.weights(tree.totals), np.full(len(tree.split), -np.inf)
    # How far each node's own split lowers the impurity of its whole tree.
    saved = np.append(tree.splits.gain, 0).clip(0)[tree.split] * weights / weights[tree.root]
    left_child = np.where(tree.split == LEAF, LEAF, tree.first_child[tree.split])
    _find_strengths(left_child, tree.parent, saved, strength, np.empty_like(left_child))
    return strength


def cross_validate(
    strength: np.ndarray, folds: Sequence[tuple[Counter, Counter]], grow: Callable[[Counter], Tree]
) -> tuple[np.ndarray, np.ndarray]:
    """The alphas at which a tree shrinks, and at each the held-out loss less that of no split."""
    alphas = np.unique(np.append(strength[strength > 0], 0.0))
    alphas = alphas[np.append(alphas[1:] > alphas[:-1] * (1 + TIE), True)]
    typical = np.append(np.sqrt(alphas[:-1]) * np.sqrt(alphas[1:]), np.inf)
    with progress("Choosing how far to prune", len(folds)) as advance:

        def held_out_losses(fold: tuple[Counter, Counter]) -> np.ndarray:
            losses = _held_out_losses(grow(fold[0]), fold[1], typical)
            advance(1)
            return losses

        run = map if folds and folds[0][0].is_small else in_parallel
        return alphas, np.sum(list(run(held_out_losses, folds)), axis=0)


def _held_out_losses(tree: Tree, held_out: Counter, alphas: np.ndarray) -> np.ndarray:
    schema, strength = tree.schema, strengths(tree)
    totals, answers = tree.summed_up(held_out.leaf_totals(tree)), schema.answers(tree.totals)
    parent = tree.parent[1:]
    totals, old, new = totals[1:], answers[parent], answers[1:]
    if schema.is_regression:  # of the squared error
        change = (new - old) * ((new + old) * totals[:, 0] - 2 * totals[:, 1])
    else:
        change = schema.losses(totals, new) - schema.losses(totals, old)
    order = strength[parent].argsort(kind="stable")
    # Going down from the strongest split, add up what each changes.
    kept = np.append(change[order][::-1].cumsum()[::-1], 0.0)
    return kept[strength[parent][order].searchsorted(alphas * (1 + TIE), "right")]


@lean_kernel
def _find_strengths(
    left_child: np.ndarray,
    parent: np.ndarray,
    saved: np.ndarray,
    strength: np.ndarray,
    kept: np.ndarray,
) -> None:
    """Weakest-link pruning of binary splits.

    A node is as strong as the best mean saving of any subtree that starts at it. Taking in the
    splits that are stronger than the mean so far reaches that in a few rounds (Dinkelbach).
    """
    for node in range(len(saved) - 1, -1, -1):
        mean = saved[node]
        while left_child[node] != LEAF and mean > strength[node]:
            strength[node], kept[0], n_kept, n_added, total = mean, node, 1, 0, 0.0
            while n_added < n_kept:
                total += saved[kept[n_added]]
                for child in (left_child[kept[n_added]], left_child[kept[n_added]] + 1):
                    kept[n_kept] = child
                    n_kept += strength[child] > mean
                n_added += 1
            mean = total / n_kept
    for node in range(len(saved)):
        strength[node] = min(strength[node], strength[parent[node]])


def winnow(
    counter: Counter, columns: np.ndarray, seed: int, build: Callable[[Counter, np.ndarray], Tree]
) -> np.ndarray:
    """The columns to keep. `build` makes a pruned tree from some rows and some columns.

    A tree is built on each half of the rows. A column stays if those trees do worse on the other
    halves when they cannot see it. If trees without the rest do worse, all the columns stay.
    """
    halves = counter.folds(2, seed)

    def trees_of(chosen: np.ndarray) -> list[tuple[Tree, Counter]]:
        run = map if counter.is_small else in_parallel
        return list(run(lambda half: (build(half[0], chosen), half[1]), halves))

    importance, total = np.zeros(len(counter.schema.inputs)), 0.0
    for tree, held_out in trees_of(columns):
        loss = _loss(tree, held_out)
        total += loss
        nodes = tree.nodes_under(np.zeros(1, np.intp))
        nodes = nodes[tree.split[nodes] != LEAF]
        tested = tree.column[nodes]
        for column in np.unique(tested):
            blind = _ignoring_tests(tree, nodes[tested == column])
            importance[column] += _loss(blind, held_out) - loss
    kept = columns[importance[columns] > TIE * total]
    if not 0 < len(kept) < len(columns):
        return columns
    narrowed = sum(_loss(tree, held_out) for tree, held_out in trees_of(kept))
    return kept if narrowed <= total * (1 + TIE) else columns


def _loss(tree: Tree, held_out: Counter) -> float:
    schema = tree.schema
    return float(schema.losses(held_out.leaf_totals(tree), schema.answers(tree.totals)).sum())


def _ignoring_tests(tree: Tree, nodes: np.ndarray) -> Tree:
    """The tree in which these nodes send every row down their largest branch."""
    children, first = tree.children(nodes)
    largest = first_best(tree.totals[children].sum(axis=1), first) - first[:-1]
    forced = np.full(len(tree.splits.node), -1, np.int32)
    forced[tree.split[nodes]] = largest
    forced = forced[tree.splits.split_of_key]
    branch = np.where(forced >= 0, forced, tree.splits.branch)
    return replace(tree, splits=tree.splits._replace(branch=branch))
