"""Look over a table before learning: leave out what cannot generalise, and say what is odd."""

import re
from collections.abc import Sequence
from unicodedata import normalize

import numpy as np

from rulekit.errors import DataError
from rulekit.language.values import Kind
from rulekit.progress import log
from rulekit.table.columns import Column, level_counts, likeness
from rulekit.table.information import NEAR_LEAK, evidence, groups_of
from rulekit.table.training import Training
from rulekit.wording import counted, listed, quoted

_IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uid|uuid|guid|key|pk|no|nr|num|number|index|idx))\.?$"
    r"|[a-z](Id|ID|No|Nr|Key|Number)$"
    r"|(?i:^(id[\W_].*|row|rownames?|rowid|#|unnamed: \d+|column \d+)$)"
)
_NUMBER = re.compile(r"\s*[-+]?(0|[1-9]\d{0,14})([.,]\d+)?(\s?[^\s\d]{1,4})?\s*")  # and a unit
_PLAIN_NUMBER = re.compile(r"\s*[-+]?(0|[1-9]\d{0,14})(\.\d+)?\s*")
_GAP = re.compile(r"\s*([-?.]|NA|N/A|null|NULL|NaN)?\s*")
_MANY_LEVELS = 30
_FEW_ROWS = 30  # in fewer, a column may match the target by chance
_BALANCED_ROWS = 300


def why_useless(column: Column) -> str | None:
    """Why a column can say nothing of new rows, if it cannot."""
    if column.kind is Kind.TEXT:
        return None if column.order and not column.is_guessed else _why_useless_text(column)
    # Only its name tells an identifier from a measurement whose values all differ.
    is_number = column.kind is Kind.NUMBER and column.levels is None
    if is_number and _IDENTIFIER_NAME.search(column.name):
        real = column.values[np.isfinite(column.values)]
        if len(real) >= 5 and not (real % 1).any() and len(np.unique(real)) >= 0.9 * len(real):
            remedy = "--type COL=number keeps it"
            return f"an identifier, by its name and its distinct whole numbers ({remedy})"
    return None


def refuse_numbers_as_text(column: Column) -> None:
    """A few blank cells make pandas keep a column of numbers as text, and it would be lost."""
    if column.kind is not Kind.TEXT or len(column.levels or ()) < _MANY_LEVELS:
        return
    has_gap = has_fraction = False
    for text in map(str, column.levels or ()):
        if not (number := _PLAIN_NUMBER.fullmatch(text)) and not _GAP.fullmatch(text):
            return
        has_gap, has_fraction = has_gap or not number, has_fraction or bool(number and number[2])
    is_identifier = 2 * len(column.levels or ()) > len(column.values)
    if (has_gap or (has_fraction and is_identifier)) and not _IDENTIFIER_NAME.search(column.name):
        raise DataError(
            f"the column {quoted(column.name)} holds numbers as text; convert it, as with "
            'pandas.to_numeric(column, errors="coerce"), or keep it as categories with --nominal'
        )


def _why_useless_text(column: Column) -> str | None:
    levels = column.levels or ()
    texts = [str(level) for level in levels[:: 1 + len(levels) // 200]]
    n_levels, n_cells = len(levels), int(np.count_nonzero(column.values >= 0))
    spread = f"{n_levels:,} different values in {n_cells:,} cells"
    if n_levels > 10 and sum(bool(_NUMBER.fullmatch(text)) for text in texts) > 0.95 * len(texts):
        example = quoted(texts[len(texts) // 2])
        log.warning(
            f"{quoted(column.name)} is text, but looks like numbers ({example}); "
            "to test it with cuts, make every value a plain number"
        )
    has_many = n_levels >= _MANY_LEVELS and n_levels > n_cells / 10
    if has_many and sum(len(text.split()) for text in texts) >= 6 * len(texts):
        return f"free text, with {spread} (--nominal keeps it)"
    all_differ = n_levels == n_cells >= (5 if _IDENTIFIER_NAME.search(column.name) else 20)
    if all_differ or (has_many and n_levels > n_cells / 2):
        return f"an identifier, with {spread} (--nominal keeps it)"
    return None


def describe_rows(training: Training) -> None:
    table, output = training.table, training.output
    rows = counted(table.n_rows, "sampled row" if training.is_sample else "row")
    classes = counted(output.n_classes, "class", "classes")
    log.info(
        f"{rows}, {counted(len(table.columns), 'input')}; the target {quoted(output.name)} is "
        + ("a number" if output.classes is None else f"one of {classes}")
    )


def warn_of_oddities(training: Training) -> None:
    output = training.output
    point_out_twins(output.name, output.classes or ())
    if output.n_classes > _MANY_LEVELS and type((output.classes or ())[0]) is int:
        log.warning(
            f"each of the {output.n_classes:,} numbers in {quoted(output.name)} is a class of its "
            "own; if it is a quantity, use --learner cart --set task=regression"
        )
    # Nearly every column is cleared by a few rows of each class.
    columns, values = training.table.columns, {}
    balanced = _balanced_rows(training) if columns else None
    hints = _information(balanced.table.columns, balanced) if balanced else np.zeros(len(columns))
    for column, hint in zip(columns, hints):
        point_out_twins(column.name, column.levels or ())
        if _leaks_target(column, training):
            log.warning(
                f"{quoted(column.name)} alone gives {quoted(output.name)} away; if it is not "
                "known at the time of predicting, leave it out with --ignore"
            )
        elif hint > NEAR_LEAK / 2:
            (values[column.name],) = _information([column], training)
    if suspects := [f"{quoted(name)} ({v:.1f})" for name, v in values.items() if v > NEAR_LEAK]:
        log.warning(
            f"possible leak: by its information value, {'each of ' * (len(suspects) > 1)}"
            f"{listed(suspects)} nearly gives {quoted(output.name)} away; if it is recorded after "
            "the outcome, leave it out with --ignore"
        )


def _balanced_rows(training: Training) -> Training | None:
    """Some rows of each of two classes, unless either has too few."""
    observed = training if training.weights is None else training.observed
    if training.output.n_classes != 2 or observed.class_totals.min() < _FEW_ROWS:
        return None
    classes = [np.flatnonzero(training.target == label) for label in (0, 1)]
    some = np.concatenate([rows[:: 1 + len(rows) // _BALANCED_ROWS] for rows in classes])
    return training.take(some)


def _information(columns: Sequence[Column], training: Training) -> np.ndarray:
    groups = np.array([groups_of(column, training.weights) for column in columns])
    copies = None if training.weights is None else training.row_counts
    return evidence(groups, training.target == 1, training.weights, copies)[1]


def point_out_twins(name: str, values: tuple[object, ...]) -> None:
    first_like: dict[str, str] = {}
    for text in values[:10_000]:
        if isinstance(text, str) and first_like.setdefault(likeness(text), text) != text:
            twins = first_like[likeness(text)], text
            same_look = normalize("NFC", twins[0]) == normalize("NFC", twins[1])
            shown = " and ".join(map(ascii if same_look else quoted, twins))
            log.warning(f"{quoted(name)} holds both {shown}, which count as different values")
            return


def _leaks_target(column: Column, training: Training) -> bool:
    n_rows = training.table.n_rows
    if n_rows < _FEW_ROWS or training.output.n_classes == 1:
        return False
    # Nearly every column is cleared by the first, small sample.
    samples = (slice(None, None, max(1, n_rows // size)) for size in (100, 100_000))
    if training.output.classes is None:
        fits = (np.corrcoef(column.values[rows], training.target[rows])[0, 1] for rows in samples)
        with np.errstate(all="ignore"):
            return column.levels is None and all(abs(fit) > 0.9999 for fit in fits)
    if not all(_separates(column, training.target, rows) for rows in samples):
        return False
    return column.levels is None or bool(np.count_nonzero(level_counts(column)) <= n_rows / 5)


def _separates(column: Column, target: np.ndarray, rows: slice) -> bool:
    """Whether each level, or each of a few ranges, holds one class."""
    order = np.argsort(column.values[rows], kind="stable")
    values, labels = column.values[rows][order], target[rows][order]
    changes = np.flatnonzero(labels[1:] != labels[:-1])
    if column.levels is None and len(changes) > labels.max() + 1:
        return False
    before, after = values[changes], values[changes + 1]
    return not ((before == after) | (before != before)).any()
