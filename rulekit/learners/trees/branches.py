"""The test that leads down each branch of a split."""

from itertools import pairwise
from typing import Any

import numpy as np

from rulekit.language.block import TestArrays
from rulekit.language.rules import Op
from rulekit.learners.trees.counter import Schema
from rulekit.learners.trees.splits import GAP, LAST, Splits, offsets, ranges


class BranchTests:
    """The tests of some branches, each given by its split and its number in that split.

    An interval leaves out its lower end, because the branches below it are tested first.
    """

    def __init__(
        self,
        schema: Schema,
        splits: Splits,
        cut: np.ndarray,
        split: np.ndarray,
        branch: np.ndarray,
        sees_gaps: np.ndarray | bool = True,
    ) -> None:
        self._schema, self._column = schema, splits.column[split]
        self._names = tuple(item.name for item in schema.inputs)
        first_branch, gap_key = offsets(splits.n_branches), splits.first_key[split].astype(np.intp)
        self._codes, first_code = _codes_by_branch(splits, first_branch)
        self._start = first_code[first_branch[split] + branch]
        self._stop = first_code[first_branch[split] + branch + 1]
        n_codes, is_nominal = self._stop - self._start, schema.is_nominal[self._column]

        is_top = splits.branch[splits.first_key[split + 1] - 1] == branch
        # A branch for gaps alone comes first, and has no key but GAP.
        own_key = gap_key + 1 + branch - splits.branch[gap_key + 1]
        self._cut = cut[np.where(is_nominal, gap_key, own_key - is_top)]
        op = np.where(is_nominal, np.where(n_codes == 1, Op.EQ, Op.IN), Op.LE + is_top)
        op[n_codes + is_top == 0] = Op.MISSING
        op[is_top & ~is_nominal & (own_key == gap_key + 1)] = Op.PRESENT
        self._op = op.astype(np.uint8)

        has_default = np.array([item.default is not None for item in schema.inputs], np.bool_)
        takes_gaps = (splits.branch[gap_key] == branch) & ~has_default[self._column]
        self._or_missing = takes_gaps & sees_gaps & (op < Op.MISSING)
        self._stop = np.where(is_nominal, self._stop, self._start)

    def arrays(self, part: slice) -> TestArrays:
        op = self._op[part]
        operand = np.full(len(op), -1, np.int32)
        named = (op > Op.GE).nonzero()[0]
        operands: list[Any] = []
        if len(named):
            tests = named + part.start
            _, examples, operand[named] = np.unique(
                self._fingerprints(tests), return_index=True, return_inverse=True
            )
            operands = self._operands(tests[examples])
        fields = self._column[part], op, self._or_missing[part], self._cut[part], operand
        return TestArrays(self._names, tuple(operands), *fields)

    def _fingerprints(self, tests: np.ndarray) -> np.ndarray:
        """Equal for tests of one column against the same values, which can share an operand."""
        places, first = ranges(self._start[tests], self._stop[tests])
        mixed = (self._column[tests].astype(np.uint64) << 32).repeat(np.diff(first))
        mixed += self._codes[places]
        for _ in range(3):
            mixed *= np.uint64(0xBF58476D1CE4E5B9)
            mixed ^= mixed >> 31
        sums = np.concatenate([np.zeros(1, np.uint64), mixed.cumsum()])
        return sums[first[1:]] - sums[first[:-1]]

    def _operands(self, tests: np.ndarray) -> list[Any]:
        places, first = ranges(self._start[tests], self._stop[tests])
        levels = [levels or () for levels in self._schema.levels]
        columns = self._column[tests].repeat(np.diff(first)).tolist()
        codes = self._codes[places].tolist()
        values = tuple([levels[column][code - 1] for column, code in zip(columns, codes)])
        return [
            values[start] if stop == start + 1 else values[start:stop] or None
            for start, stop in pairwise(first.tolist())
        ]


def _codes_by_branch(splits: Splits, first_branch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The keys that name a real code, grouped by branch, and each branch's offset among them."""
    real = (splits.key != GAP) & (splits.key != LAST)
    branch = first_branch[splits.split_of_key[real]] + splits.branch[real]
    order = branch.argsort(kind="stable")
    return splits.key[real][order], offsets(np.bincount(branch, minlength=first_branch[-1]))
