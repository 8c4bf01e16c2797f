"""Tell how a tree was grown and pruned, step by step, for a student or an auditor."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rulekit.language.printer import text_of_test
from rulekit.language.spelling import label_text, name_text
from rulekit.learners.trees.blocks import branch_tests
from rulekit.learners.trees.counter import Counter
from rulekit.learners.trees.pruning import pruning_decisions
from rulekit.learners.trees.split_search import entropy_of
from rulekit.learners.trees.splits import TIE, Splits, offsets, ranges
from rulekit.learners.trees.tree import LEAF, Schema, Tree, place_cuts
from rulekit.progress import log
from rulekit.wording import shortened, table

_MAX_LISTED = 12  # branches of one candidate
_WIDTH = 100  # of the text of one candidate's branches


class _Candidate(NamedTuple):
    column: int
    gain: float
    spread: float
    branches: list[str]


class Trace:
    """Nodes are numbered from 1, level by level."""

    def __init__(self) -> None:
        self._noted: list[tuple[int, Splits]] = []

    def note(self, depth: int, candidates: Splits) -> None:
        self._noted.append((depth, candidates))

    def show_gains(self, tree: Tree) -> None:
        self._show_growth(tree, ["gain"], lambda c: [f"{c.gain:.4g}"])

    def show_gain_ratios(self, tree: Tree) -> None:
        def figures(candidate: _Candidate) -> list[str]:
            gain, spread = candidate.gain, candidate.spread
            return [f"{figure:z.3f}" for figure in (gain, spread, gain / spread)]

        self._show_growth(tree, ["gain", "split information", "gain ratio"], figures, True)

    def show_tests(self, tree: Tree) -> None:
        titles = ["chi-square", "p-value"]
        self._show_growth(tree, titles, lambda c: [f"{c.spread:.3f}", _p_value(c.gain)])

    def show_estimates(
        self, nodes: np.ndarray, as_tree: np.ndarray, as_leaf: np.ndarray, as_branch: np.ndarray
    ) -> None:
        is_leaf, is_raised = pruning_decisions(as_tree, as_leaf, as_branch)
        for i, node in enumerate(nodes.tolist()):
            other = f", {as_branch[i]:.2f} as its largest branch" if as_branch[i] < np.inf else ""
            verdict = "prune" if is_leaf[i] else "raise that branch" if is_raised[i] else "keep"
            estimates = f"{as_tree[i]:.2f} as a subtree, {as_leaf[i]:.2f} as a leaf{other}"
            log.info("Pruning node %d: estimated errors %s: %s", node + 1, estimates, verdict)

    def show_alphas(
        self, strength: np.ndarray, alphas: np.ndarray, losses: np.ndarray, chosen: float
    ) -> None:
        n_leaves = 1 + len(strength) - np.sort(strength).searchsorted(alphas * (1 + TIE), "right")
        rows = [
            [_star(alpha == chosen), f"{alpha:.4g}", str(leaves), f"{-loss:z.6g}"]
            for alpha, leaves, loss in zip(alphas, n_leaves, losses)
        ]
        _log_table("Cross-validation", [["", "alpha", "leaves", "held-out loss saved"], *rows])

    def show_strengths(self, tree: Tree, strength: np.ndarray, alpha: float) -> None:
        is_kept = strength > alpha * (1 + TIE)
        decided = (tree.split != LEAF) & is_kept[tree.parent]
        decided[0] = True
        for node in decided.nonzero()[0].tolist():
            verdict = "keep" if is_kept[node] else "prune"
            figures = f"it saves {strength[node]:.4g} for each leaf, and a leaf costs {alpha:.4g}"
            log.info("Pruning node %d: %s: %s", node + 1, figures, verdict)

    def show_rule_sets(self, counter: Counter, depth: int, candidates: Splits) -> None:
        """Show 1R's candidates, while the counter is still at the root."""
        schema = counter.schema
        usable = candidates.take((candidates.gain > -np.inf).nonzero()[0])
        if not len(usable.node):
            return
        totals, first = counter.weigh(usable), offsets(usable.n_branches)
        answers, weights = schema.answers(totals), totals.sum(axis=1)
        errors = weights - totals[np.arange(len(totals)), answers]
        for candidate, start, stop in zip(_described(schema, usable), first, first[1:]):
            rows = [
                [f"if {test}", f"then {_label(schema, answer)}", f"{wrong:g} of {weight:g} wrong"]
                for test, answer, wrong, weight in zip(
                    candidate.branches, answers[start:], errors[start:], weights[start:]
                )
            ]
            if stop - start > _MAX_LISTED:
                rows.append([f"and {stop - start - _MAX_LISTED} more", "", ""])
            wrong, weight = errors[start:stop].sum(), weights[start:stop].sum()
            cost = f", at a cost of {-candidate.gain * weight:g}" if schema.output.costs else ""
            name = name_text(schema.inputs[candidate.column].name)
            _log_table(f"{name}: {wrong:g} of {weight:g} wrong{cost}", rows)

    def show_choice(self, tree: Tree) -> None:
        chosen = [name_text(tree.schema.inputs[column].name) for column in tree.splits.column]
        log.info("1R chose %s.", chosen[0] if chosen else "no input, because none divides the rows")

    def _show_growth(
        self,
        tree: Tree,
        titles: list[str],
        figures: Callable[[_Candidate], list[str]],
        with_entropy: bool = False,
    ) -> None:
        schema = tree.schema
        candidates: dict[int, list[_Candidate]] = {}
        for depth, splits in self._noted:
            for node, candidate in zip(splits.node.tolist(), _described(schema, splits)):
                candidates.setdefault(int(tree.first_node[depth]) + node, []).append(candidate)
        tests = _conditions(schema, tree.splits, tree.cut, tree.splits.n_branches)
        for node in np.sort(tree.nodes_under(np.zeros(1, np.intp))).tolist():
            origin = f"from node {tree.parent[node] + 1} if {tests[node - 1]}" if node else "root"
            heading = f"Node {node + 1} ({origin}): {_contents(schema, tree.totals[node])}"
            if with_entropy:
                entropy = entropy_of(tree.totals[node : node + 1])[0] / tree.totals[node].sum()
                heading += f"; entropy {entropy:z.3f}"
            chosen = tree.column[node]
            rows = [
                [_star(c.column == chosen), *figures(c), shortened(" | ".join(c.branches), _WIDTH)]
                for c in candidates.get(node, ())
                if c.gain > -np.inf
            ]
            heading += "; a leaf" if chosen < 0 else ""
            _log_table(heading, [["", *titles, "branches"], *rows] if rows else [])


def _described(schema: Schema, splits: Splits) -> Iterator[_Candidate]:
    n_listed = np.minimum(splits.n_branches, _MAX_LISTED)
    texts = _conditions(schema, splits, place_cuts(splits, schema)[1], n_listed)
    first = offsets(n_listed).tolist()
    for s, fields in enumerate(zip(splits.column.tolist(), splits.gain, splits.spread)):
        yield _Candidate(*fields, texts[first[s] : first[s + 1]])


def _conditions(schema: Schema, splits: Splits, cut: np.ndarray, n_listed: np.ndarray) -> list[str]:
    """The text of the first few branches of each split."""
    branch, _ = ranges(np.zeros_like(n_listed), n_listed)
    split = np.arange(len(n_listed)).repeat(n_listed)
    tests = branch_tests(schema, splits, cut, split, branch)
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
