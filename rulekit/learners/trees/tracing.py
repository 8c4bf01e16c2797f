"""Tell how a tree was grown and pruned, step by step, for a student or an auditor.

Nodes are numbered from 1, level by level.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from rulekit.language.block import spans
from rulekit.language.printer import text_of_test
from rulekit.language.spelling import label_text, name_text
from rulekit.language.values import Kind
from rulekit.learners.trees.blocks import branch_tests
from rulekit.learners.trees.counter import Counter
from rulekit.learners.trees.splits import TIE, Splits, entropy_of, offsets
from rulekit.learners.trees.tree import LEAF, Schema, Tree, place_cuts
from rulekit.progress import log
from rulekit.wording import shortened, table

_MAX_LISTED = 12  # branches of one candidate
_WIDTH = 100  # of the text of one candidate's branches
# For each way to choose a split: the titles of its figures, and those from its gain and spread.
_FIGURES: dict[str, tuple[list[str], Callable[[float, float], list[str]]]] = {
    "gain": (["gain"], lambda gain, _: [f"{gain:.4g}"]),
    "gain ratio": (
        ["gain", "split information", "gain ratio"],
        lambda gain, spread: [f"{figure:z.3f}" for figure in (gain, spread, gain / spread)],
    ),
    "chi-square": (["chi-square", "p-value"], lambda gain, chi: [f"{chi:.3f}", _p_value(gain)]),
}


def show_growth(tree: Tree, noted: Iterable[tuple[int, Splits]], measure: str) -> None:
    schema, (titles, figures) = tree.schema, _FIGURES[measure]
    candidates: dict[int, list[list[str]]] = {}
    for depth, splits in noted:
        for s, branches in enumerate(_first_branches(schema, splits)):
            node, text = tree.first_node[depth] + splits.node[s], " | ".join(branches)
            if splits.gain[s] > -np.inf:
                star = _star(splits.column[s] == tree.column[node])
                row = [star, *figures(splits.gain[s], splits.spread[s]), shortened(text, _WIDTH)]
                candidates.setdefault(node, [["", *titles, "branches"]]).append(row)
    tests = _conditions(schema, tree.splits, tree.cut, tree.splits.n_branches)
    for node in np.sort(tree.nodes_under(np.zeros(1, np.intp))).tolist():
        origin = f"from node {tree.parent[node] + 1} if {tests[node - 1]}" if node else "root"
        heading = f"Node {node + 1} ({origin}): {_contents(schema, tree.totals[node])}"
        if measure == "gain ratio":
            entropy = entropy_of(tree.totals[node : node + 1])[0] / tree.totals[node].sum()
            heading += f"; entropy {entropy:z.3f}"
        heading += "; a leaf" if tree.column[node] < 0 else ""
        _log_table(heading, candidates.get(node, []))


def show_estimates(decisions: Iterable[tuple[int, float, float, float, bool, bool]]) -> None:
    for node, as_tree, as_leaf, as_branch, is_leaf, is_raised in decisions:
        other = f", {as_branch:.2f} as its largest branch" if as_branch < np.inf else ""
        verdict = "prune" if is_leaf else "raise that branch" if is_raised else "keep"
        estimates = f"{as_tree:.2f} as a subtree, {as_leaf:.2f} as a leaf{other}"
        log.info("Pruning node %d: estimated errors %s: %s", node + 1, estimates, verdict)


def show_alphas(strength: np.ndarray, alphas: np.ndarray, losses: np.ndarray, best: float) -> None:
    n_leaves = 1 + len(strength) - np.sort(strength).searchsorted(alphas * (1 + TIE), "right")
    rows = [
        [_star(alpha == best), f"{alpha:.4g}", str(leaves), f"{-loss:z.6g}"]
        for alpha, leaves, loss in zip(alphas, n_leaves, losses)
    ]
    _log_table("Cross-validation", [["", "alpha", "leaves", "held-out loss saved"], *rows])


def show_strengths(tree: Tree, strength: np.ndarray, is_kept: np.ndarray, alpha: float) -> None:
    decided = (tree.split != LEAF) & is_kept[tree.parent]
    decided[0] = True
    for node in decided.nonzero()[0].tolist():
        figures = f"it saves {strength[node]:.4g} for each leaf, and a leaf costs {alpha:.4g}"
        log.info("Pruning node %d: %s: %s", node + 1, figures, "keep" if is_kept[node] else "prune")


def show_rule_sets(tree: Tree, noted: Iterable[tuple[int, Splits]], counter: Counter) -> None:
    """Show each of 1R's candidates, and its choice."""
    schema, names = tree.schema, [name_text(item.name) for item in tree.schema.inputs]
    if not len(tree.splits.node):
        log.info("1R chose no input, because none divides the rows.")
        return
    candidates = Splits.joined([splits for _, splits in noted])
    usable = candidates.take((candidates.gain > -np.inf).nonzero()[0])
    counter.start()
    counts = np.split(counter.weigh(usable), offsets(usable.n_branches)[1:-1])
    for s, (tests, totals) in enumerate(zip(_first_branches(schema, usable), counts)):
        answers, weights = schema.answers(totals), totals.sum(axis=1)
        errors = weights - totals[np.arange(len(totals)), answers]
        rows = [
            [f"if {test}", f"then {_label(schema, answer)}", f"{wrong:g} of {weight:g} wrong"]
            for test, answer, wrong, weight in zip(tests, answers, errors, weights)
        ]
        if len(totals) > _MAX_LISTED:
            rows.append([f"and {len(totals) - _MAX_LISTED} more", "", ""])
        heading = f"{names[usable.column[s]]}: {errors.sum():g} of {weights.sum():g} wrong"
        cost = f", at a cost of {-usable.gain[s] * weights.sum():g}" if schema.output.costs else ""
        _log_table(heading + cost, rows)
    log.info("1R chose %s.", names[tree.column[0]])


def _first_branches(schema: Schema, splits: Splits) -> list[list[str]]:
    n_listed = np.minimum(splits.n_branches, _MAX_LISTED)
    texts = _conditions(schema, splits, place_cuts(splits, schema)[1], n_listed)
    return [texts[start:stop] for start, stop in pairwise(offsets(n_listed))]


def _conditions(schema: Schema, splits: Splits, cut: np.ndarray, n_listed: np.ndarray) -> list[str]:
    """The text of the first few branches of each split."""
    branch, split = spans(np.zeros_like(n_listed), n_listed)
    levels = list(schema.levels)
    for c, code in schema.pooled.items():
        if schema.inputs[c].kind is Kind.TEXT:
            levels[c] = [
                "(rare values)" if n == code else v for n, v in enumerate(levels[c] or (), 1)
            ]
    tests = branch_tests(replace(schema, levels=levels), splits, cut, split, branch)
    kinds = {item.name: item.kind for item in schema.declared}
    return [shortened(text_of_test(test, kinds[test.subject]), _WIDTH) for test in tests.objects()]


def _contents(schema: Schema, totals: np.ndarray) -> str:
    if schema.is_regression:
        return f"{totals[0]:g} rows, mean {totals[1] / totals[0]:.6g}"
    return ", ".join(f"{_label(schema, k)} {totals[k]:g}" for k in totals.nonzero()[0].tolist())


def _star(is_chosen: bool) -> str:
    return "*" if is_chosen else ""


def _label(schema: Schema, index: int) -> str:
    return label_text((schema.output.classes or ())[index])


def _p_value(minus_log: float) -> str:
    if minus_log < 700:
        return f"{math.exp(-max(minus_log, 0)):.3g}"
    return f"1e-{minus_log / math.log(10):.0f}"


def _log_table(heading: str, rows: Sequence[Sequence[str]]) -> None:
    log.info("%s", f"{heading}\n{table(rows, '<' * len(rows[0]))}" if rows else heading)
