"""A tree over codes as one CASE."""

from collections.abc import Mapping

import numpy as np

from rulekit.learners.trees.grouped import Router

_NOWHERE = "NULL"


def ends_of(router: Router) -> tuple[list[int], dict[int, np.ndarray]]:
    """The leaves that rows can reach, and the child for each code of each node above them."""
    reached, children = [0], {}
    for node in reached:
        if router.column[node] >= 0:
            children[node] = router.children_by_code(node)
            reached += np.unique(children[node]).tolist()
    return [node for node in reached if node not in children], children


def routing_case(
    router: Router, children: Mapping[int, np.ndarray], numbers: Mapping[int, int]
) -> str:
    """The number given for the leaf that a row reaches, or NULL if it has none."""
    sql = {leaf: str(number) for leaf, number in numbers.items()}
    for node in reversed(list(children)):
        by_code, column = children[node], f"c{router.column[node]}"
        if router.tree.schema.inputs[router.column[node]].default is not None:
            by_code = np.append(by_code[1], by_code[1:])  # no row has a gap, so save a comparison
        branches = {c: sql.pop(c) for c in np.unique(by_code).tolist() if c in sql}
        if not branches:
            continue
        # The branch that takes the gaps is often in two runs of codes, so it is the ELSE.
        is_complete = len(branches) == len(np.unique(by_code))
        otherwise = branches.pop(int(by_code[0])) if is_complete else _NOWHERE
        cases = [f"WHEN {_among(column, by_code == c)} THEN {then}" for c, then in branches.items()]
        sql[node] = f"CASE {' '.join(cases)} ELSE {otherwise} END" if cases else otherwise
    return sql.get(0, _NOWHERE)


def _among(column: str, chosen: np.ndarray) -> str:
    edges = np.flatnonzero(np.diff(chosen, prepend=False, append=False)).reshape(-1, 2).tolist()
    if len(edges) > 2:
        return f"{column} IN ({', '.join(map(str, np.flatnonzero(chosen)))})"
    return " OR ".join(_in_run(column, start, stop, len(chosen)) for start, stop in edges)


def _in_run(column: str, start: int, stop: int, n_codes: int) -> str:
    if stop == start + 1:
        return f"{column} = {start}"
    if start == 0:
        return f"{column} < {stop}"
    return f"{column} >= {start}" if stop == n_codes else f"{column} BETWEEN {start} AND {stop - 1}"
