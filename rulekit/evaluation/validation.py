"""Cross-validation: choose the rows to hold out, fit without them, and test on them."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from time import perf_counter
from typing import NamedTuple, Self

import numpy as np

from rulekit.errors import DataError, SettingError
from rulekit.evaluation.grouping import Grouping, grades_of, time_order
from rulekit.evaluation.structure import Size
from rulekit.evaluation.tally import Tally, tally
from rulekit.learners.recipe import Recipe
from rulekit.learners.shared.folds import deal_folds, stratified
from rulekit.learners.trees.sorting import take_sorted
from rulekit.progress import held_notices, log, progress
from rulekit.table.columns import Column
from rulekit.table.training import Training
from rulekit.threads import in_parallel
from rulekit.wording import counted, quoted, read_share

MAX_FITS = 10_000
_PERIODS = 5


@dataclass(frozen=True)
class Plan:
    folds: int | None = 10  # None leaves one row out at a time
    repeats: int = 1
    holdout: float | None = None  # the share of rows in a single test set, in place of folds
    time: str | None = None  # with this column, each fit sees only rows before its test rows

    @classmethod
    def of(
        cls,
        cv: int | str | None = None,
        holdout: float | str | None = None,
        time: str | None = None,
    ) -> Self:
        """Read what a user asked for: 10, "loo", "5x2", or a share to hold out."""
        if holdout is not None:
            if cv is not None:
                raise SettingError("give --cv or --holdout, not both")
            share = read_share(holdout, "--holdout") if isinstance(holdout, str) else holdout
            if not 0 < share < 1:
                raise SettingError(f"holdout cannot be {holdout}; give a share, such as 0.25")
            return cls(holdout=share, time=time)
        if time is not None:
            if cv is not None and not re.fullmatch(r"[1-9]\d{0,2}", str(cv)):
                raise SettingError(f'with --time, cv cannot be "{cv}"; give 1 to 999 test periods')
            return cls(int(cv or _PERIODS), time=time)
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
        if self.time is not None:
            return f"forward validation by {self.time}"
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
        if self.time is not None:
            return self._periods(rows, time_order(beside(training, self.time)))
        folds = self.folds or len(rows)
        self._check(len(rows), folds)
        random = np.random.default_rng(seed)
        strata = None if training.output.classes is None else training.target
        if self.holdout is None:
            deals = (deal_folds(rows, strata, folds, random) for _ in range(self.repeats))
            return [fold for deal in deals for fold in deal]
        size = min(max(round(self.holdout * len(rows)), 1), len(rows) - 1)
        places = (2 * np.arange(size) + 1) * len(rows) // (2 * size)
        return [np.sort(stratified(rows, strata, random)[places])]

    def _periods(self, rows: np.ndarray, times: Column) -> list[np.ndarray]:
        """Periods of about equal size, after a first one that is only learned from."""
        if n_undated := int(np.count_nonzero(times.values[rows] < 0)):
            log.warning("left out %s with no %s", counted(n_undated, "row"), quoted(times.name))
        rows = rows[times.values[rows] >= 0]
        distinct, moment, sizes = np.unique(
            times.values[rows], return_inverse=True, return_counts=True
        )
        if len(distinct) < 2:
            raise DataError(
                f"{quoted(times.name)} has fewer than two values, so no rows come after others; "
                "give --time another column"
            )
        n_periods = (self.folds or _PERIODS) + 1
        shares = np.arange(1, n_periods) / n_periods if self.holdout is None else [1 - self.holdout]
        # Rows of one time stay together, so each period starts at the nearest change of time.
        before = sizes.cumsum()[:-1] / len(rows)
        starts = np.unique([np.abs(before - share).argmin() + 1 for share in shares])
        period = np.searchsorted(starts, moment, side="right")
        return [rows[period == number + 1] for number in range(len(starts))]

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


class Fold(NamedTuple):
    tally: Tally  # of the held-out rows
    size: Size
    seconds: float  # of the fit
    warnings: list[str]
    grades: Grouping | None  # of the held-out rows, if a named text is asked for


def beside(rows: Training, name: str) -> Column:
    """A column that was read beside the inputs."""
    assert rows.beside is not None
    return rows.beside.by_name[name]


def run_folds(
    recipe: Recipe,
    training: Training,
    tests: Sequence[np.ndarray],
    time: str | None = None,
    text: str | None = None,
) -> list[Fold]:
    """Fit once for each set of test rows, on all other rows or on those before it in `time`.

    The learner's notices are held.
    """
    times = None if time is None else time_order(beside(training, time)).values
    with progress(f"Testing {recipe.name} on held-out rows", len(tests)) as advance:

        def run(rows: np.ndarray) -> Fold:
            if times is None:
                kept = np.delete(np.arange(len(training.target)), rows)
            else:
                kept = np.flatnonzero((times >= 0) & (times < times[rows].min()))
            with held_notices() as warnings:
                start = perf_counter()
                program = recipe.fit(take_sorted(training, kept))
                seconds = perf_counter() - start
            tested = training.take(rows)
            graded = recipe.strategy.added_to(program) if text else program
            grades = grades_of(graded, tested.table, text) if text else None
            advance(1)
            return Fold(tally(program, tested), Size.of(program), seconds, warnings, grades)

        return in_parallel(run, tests)


def pass_on_warnings(name: str, folds: Sequence[Fold], most: int = 3) -> None:
    messages = Counter(message for fold in folds for message in dict.fromkeys(fold.warnings))
    for message, times in messages.most_common(most):
        log.warning("%s, in %d of %d fits: %s", name, times, len(folds), message)
