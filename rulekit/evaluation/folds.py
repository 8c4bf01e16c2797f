"""Which rows are held out, and when."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np

from rulekit.errors import DataError, SettingError
from rulekit.table.training import Training

MAX_FITS = 10_000


@dataclass(frozen=True)
class Plan:
    folds: int | None = 10  # None leaves one row out at a time
    repeats: int = 1
    holdout: float | None = None  # the share of rows in a single test set, in place of folds

    @classmethod
    def of(cls, cv: int | str | None = None, holdout: float | None = None) -> Self:
        """Read what a user asked for: 10, "loo", "5x2", or a share to hold out."""
        if holdout is not None:
            if cv is not None:
                raise SettingError("give --cv or --holdout, not both")
            if not 0 < holdout < 1:
                raise SettingError(f"holdout cannot be {holdout}; give a share, such as 0.25")
            return cls(holdout=holdout)
        if cv is None:
            return cls()
        if str(cv).lower() == "loo":
            return cls(None)
        found = re.fullmatch(r"(?:([1-9]\d{0,8})x)?(\d{1,9})", str(cv).lower())
        if not found or int(found[2]) < 2:
            raise SettingError(
                f'cv cannot be "{cv}"; give a number of folds (2 or more), "loo", '
                'or repeats and folds such as "5x2"'
            )
        return cls(int(found[2]), int(found[1] or 1))

    def __str__(self) -> str:
        if self.holdout is not None:
            return f"a {self.holdout * 100:g}% hold-out"
        if self.folds is None:
            return "leave-one-out cross-validation"
        repeats = f"{self.repeats} repeats of " if self.repeats > 1 else ""
        return f"{repeats}{self.folds}-fold cross-validation"

    def test_rows(self, training: Training, seed: int) -> list[np.ndarray]:
        """The rows held out from each fit, ascending. A row of no weight is never one of them."""
        weights = training.weights
        rows = np.arange(len(training.target)) if weights is None else np.flatnonzero(weights)
        folds = self.folds or len(rows)
        self._check(len(rows), folds)
        random = np.random.default_rng(seed)
        tests = []
        for _ in range(self.repeats):
            order = _stratified(rows, training.target, random)
            if self.holdout is None:
                tests += [np.sort(order[fold::folds]) for fold in range(folds)]
            else:
                size = min(max(round(self.holdout * len(rows)), 1), len(rows) - 1)
                tests.append(np.sort(order[(2 * np.arange(size) + 1) * len(rows) // (2 * size)]))
        return tests

    def _check(self, n_rows: int, folds: int) -> None:
        if n_rows < 2:
            raise DataError("one row cannot be both learned from and tested on; give more rows")
        if self.holdout is None and folds > n_rows:
            raise DataError(
                f"{n_rows:,} rows cannot fill {folds:,} folds; ask for fewer, or for --cv loo"
            )
        if folds * self.repeats > MAX_FITS:
            raise SettingError(
                f"{self} takes {folds * self.repeats:,} fits, and the limit is {MAX_FITS:,}; "
                "use --cv 10"
            )


def _stratified(rows: np.ndarray, target: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Shuffled, then ordered by class, so that every k-th row makes a sample in proportion."""
    shuffled = random.permutation(rows)
    if target.dtype.kind == "f":
        return shuffled
    return shuffled[np.argsort(target[shuffled].astype(np.int16), kind="stable")]
