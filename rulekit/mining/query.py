"""`rulekit.mine`: check what is asked, read the data as items, and search."""

import math
from collections.abc import Iterable, Mapping
from functools import partial
from typing import cast

import numpy as np

from rulekit.errors import DataError, SettingError
from rulekit.language.values import Kind, Label
from rulekit.mining.baskets import basket_items, read_baskets
from rulekit.mining.items import Items, table_items
from rulekit.mining.ranking import Query, RuleRanker
from rulekit.mining.results import MinedRules
from rulekit.mining.search import CONFIDENCE, LEVERAGE, LIFT
from rulekit.mining.weighting import by_weight, thinned_ranker
from rulekit.progress import log
from rulekit.table.columns import categories
from rulekit.table.data import ColumnData, Data
from rulekit.table.frames import Frame, Wanted
from rulekit.table.labels import class_named
from rulekit.table.options import DEFAULT_OPTIONS, ReadOptions
from rulekit.table.orders import ValuesByColumn
from rulekit.table.reading import answers_in, open_frame, read_table, read_training
from rulekit.table.training import Training
from rulekit.wording import as_list, listed, quoted, read_share

MEASURES = {"leverage": LEVERAGE, "lift": LIFT, "confidence": CONFIDENCE}
MAX_TESTS, MAX_CUTS, MAX_REQUIRED = 10, 255, 32

_CUTS, _CUTS_WITH_TARGET = 3, 9
_SIDES = {"high": 0, "low": 1}


def mine(
    data: Data,
    target: ColumnData | None = None,
    top: int | None = 20,
    *,
    baskets: bool = False,
    basket: str | Iterable[str] | None = None,
    item: str | None = None,
    positive: Label | None = None,
    by: str = "leverage",
    max_tests: int = 3,
    min_support: float | str = 0,
    min_confidence: float | str = 0,
    include: Iterable[str] = (),
    exclude: Iterable[str] = (),
    alpha: float | str = 0.05,
    filters: bool = True,
    cuts: int | None = None,
    budget: float = 100,
    ignore: Iterable[str] = (),
    nominal: Iterable[str] = (),
    special: ValuesByColumn | None = None,
    weight: ColumnData | None = None,
    count: ColumnData | None = None,
    options: ReadOptions | None = None,
) -> MinedRules:
    """Find the best association rules of a table or, with a `target`, the segments that stand out.

    `top=None` gives every rule. `by` is "leverage", "lift" or "confidence". `positive` names the
    class to look for or, for a number, "high" or "low".

    With `baskets`, the data is a list of baskets, a file with one a line, a table of flags or
    quantities, or a long table, whose columns `basket` (one or more) and `item` can name. The
    target is then an item.

    A rule has every one of `include` and none of `exclude`: each is a column, a test such as
    "sex=male", or an item of the baskets. Unless `filters` is False, a rule must beat each of its
    generalisations at the level `alpha`, and near copies are folded together.

    `cuts` is how many a number gets. The search stops after `budget` billion steps.
    """
    _check_whole("--top", 1 if top is None else top, math.inf)
    _check_whole("--max-tests", max_tests, MAX_TESTS)
    _check_whole("--cuts", 1 if cuts is None else cuts, MAX_CUTS)
    if not isinstance(by, str) or by not in MEASURES:
        raise SettingError(f"--by cannot be {quoted(by)}; it takes {listed(MEASURES, word='or')}")
    if not (isinstance(budget, int | float | np.number) and budget > 0):
        raise SettingError(f"--budget cannot be {quoted(budget)}; give billions of steps, above 0")
    support = read_share(min_support, "--min-support")
    confidence = read_share(min_confidence, "--min-confidence")
    if not (level := read_share(alpha, "--alpha")):
        raise SettingError("--alpha cannot be 0, which no rule could meet; the default is 5%")
    include, exclude = _names("include", include), _names("exclude", exclude)
    ignore, nominal = _names("ignore", ignore), _names("nominal", nominal)
    for name, value, types, takes in (
        ("item", item, str | int | np.integer, "a column's name"),
        ("positive", positive, str | int | float | np.generic, "a class, or high or low"),
        ("special", special, Mapping, "each column's codes, as in {'age': [-9]}"),
        ("options", options, ReadOptions, "a rulekit.ReadOptions"),
        ("baskets", baskets, int | np.bool_, "True or False"),
        ("filters", filters, int | np.bool_, "True or False"),
    ):
        if value is not None and not isinstance(value, types):
            raise SettingError(f"{name} cannot be {quoted(value)}; give {takes}")
    if len(include) > MAX_REQUIRED:
        raise SettingError(f"--include takes at most {MAX_REQUIRED} items")
    if positive is not None and target is None:
        raise SettingError("--positive names a class of the target, so give --target too")

    options = options or DEFAULT_OPTIONS
    if baskets or basket is not None or item is not None:
        if weight is not None or count is not None:
            raise SettingError("--weight and --count are for the rows of a table, not for baskets")
        if nominal or special or positive is not None:
            raise SettingError("--nominal, --special and --positive are for tables, not baskets")
        columns = list(map(str, _names("basket", basket)))
        item = None if item is None else str(item)
        transactions = read_baskets(data, columns, item, ignore, options)
        # Rare items are in no rule, but the test's level counts them, and they may be named.
        least = 0 if filters or include or exclude else support
        items = basket_items(transactions, None if target is None else str(target), least)
    else:
        reader = read_table if target is None else read_training
        read = partial(reader, weight=weight, count=count)
        read = partial(read, ignore=ignore, nominal=nominal, special=special, options=options)
        try:
            if target is None:
                items = table_items(read(data), cuts or _CUTS)
            else:
                target = str(target) if isinstance(target, int | np.integer) else target
                name = target if isinstance(target, str) else ""
                wanted = Wanted(ignore=ignore, nominal=nominal, target=name)
                frame = open_frame(data, options, wanted)
                rows = read(frame, target, regression=_is_mean(frame, target, positive, nominal))
                items = _segment_items(rows, positive, cuts or _CUTS_WITH_TARGET)
        except DataError as error:
            if "--ragged" not in str(error):
                raise
            raise DataError(f"{error}; if each line is a basket, give --baskets") from None
        if len(set(items.columns.tolist())) < 2:
            raise DataError("a rule needs two columns; if each line is a basket, give --baskets")

    is_allowed = np.ones(len(items.tests), np.bool_)
    for name in exclude:
        is_allowed &= ~items.named(str(name), "--exclude")
        if items.n_outcomes and not is_allowed[: items.n_outcomes].any():
            raise SettingError(f"--exclude names {quoted(name)}, which is what --target looks for")
    required = [items.named(str(name), "--include") for name in include]
    for name, flags in zip(include, required):
        if not (flags & is_allowed).any():
            raise SettingError(f"{quoted(name)} is both included and excluded")
    measure = MEASURES[by]
    if items.values is not None:
        if confidence or measure == CONFIDENCE:
            raise SettingError(
                "a mean has no confidence; rank by leverage or lift or, if the target's numbers "
                "are classes, name it with --nominal"
            )
        measure = CONFIDENCE if measure == LIFT else measure  # the distance from the overall mean
        if positive is not None:
            is_allowed[1 - _SIDES[str(positive)]] = False
    allowed = is_allowed.nonzero()[0]
    query = Query(
        conditions=allowed[allowed >= items.n_outcomes],
        outcomes=allowed[allowed < (items.n_outcomes or len(is_allowed))],
        required=required,
        top=top,
        measure=measure,
        max_tests=int(max_tests),
        support=max(1, math.ceil(support * items.n_rows * (1 - 1e-12))),
        confidence=confidence,
        alpha=level if filters else None,
        budget=budget * 1e9,
    )
    if items.weights is None:
        found = (ranking := RuleRanker(items, query)).best()
    else:
        ranking = thinned_ranker(items, query, support)
        found = by_weight(items, ranking.best(), query, support)
    if ranking.stopped:
        log.warning(f"the search stopped early: {ranking.stopped}")
    return MinedRules(items, found, by, query.alpha, ranking.stopped)


def _is_mean(frame: Frame, target: ColumnData, positive: Label | None, nominal: list[str]) -> bool:
    """Whether the target is a quantity, and not a class."""
    name = target if isinstance(target, str) else ""
    answers = frame.column(frame.position(name)) if name else answers_in(frame, target, "y", None)
    if answers.kind is not Kind.NUMBER or answers.name in nominal or name in nominal:
        return False
    values = categories(answers).levels or ()
    has_fraction = any(float(value) % 1 for value in values)
    if has_fraction and positive not in (None, *_SIDES):
        raise SettingError(f"--positive cannot be {quoted(positive)}; a mean is high or low")
    return len(values) > 2 or has_fraction if positive is None else positive in _SIDES


def _segment_items(rows: Training, positive: Label | None, n_cuts: int) -> Items:
    if rows.target.min() == rows.target.max():
        raise DataError(
            f"{quoted(rows.output.name)} is the same in every row, so nothing stands out"
        )
    labels = rows.output.classes or ()
    classes = list(range(len(labels))) if rows.event is None else [rows.event]
    if labels and positive is not None:
        classes = [class_named(positive, labels)]
        rows = rows.with_event(positive) if len(labels) == 2 else rows
    return table_items(rows, n_cuts, classes)


def _names(keyword: str, given: str | Iterable[str] | None) -> list[str]:
    """One name or several. A whole number may stand for one."""
    if given is None or (isinstance(given, tuple) and not given):
        return []
    is_one = isinstance(given, str) or not isinstance(given, Iterable)
    names = as_list(cast(Iterable[str], [given] if is_one else given))
    if not all(isinstance(name, str | int | np.integer) for name in names):
        raise SettingError(f"{keyword} cannot be {quoted(given)}; give a name, or a list of names")
    return names


def _check_whole(option: str, value: object, most: float) -> None:
    if not isinstance(value, int | np.integer) or not 1 <= value <= most:
        allowed = "1 or more" if most == math.inf else f"from 1 to {most}"
        raise SettingError(f"{option} cannot be {quoted(value)}; give a whole number, {allowed}")
