"""Naive Bayes as a scorecard. The file keeps its statistics, so that it can take new rows."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import partial

import numpy as np

from rulekit.errors import DataError, SettingError
from rulekit.export.fingerprint import fingerprint
from rulekit.language.about import Provenance
from rulekit.language.block import Block
from rulekit.language.expressions import Call, Chain, Expression, Name, Number, PerClass, sum_of
from rulekit.language.program import Let, Program, Step
from rulekit.language.rules import Comments, Op, Rule, Test, Yields
from rulekit.language.values import Kind
from rulekit.learners.bayes import statistics as counting
from rulekit.learners.bayes.statistics import BinCounts, LevelCounts, Moments, Statistics, recoding
from rulekit.learners.registry import Learner
from rulekit.learners.settings import assignments, declared, resolve, setting
from rulekit.learners.shared.recoding import Part
from rulekit.passes.combining import Combiner, cheapest
from rulekit.progress import log
from rulekit.table.columns import value_counts
from rulekit.table.data import ColumnData, Data
from rulekit.table.options import ReadOptions
from rulekit.table.privacy import FEW_ROWS, too_few, without_rare_values
from rulekit.table.training import Training
from rulekit.wording import counted, quoted

# The points for a probability of zero, since arithmetic has no infinity.
IMPOSSIBLE = -1e9
_DECIMALS = 9
_LEAST_VARIANCE = 1e-200
_OLD_SETTINGS = " Naive Bayes:"  # format 1 has no `about`, and keeps them in this comment
_NOT_BAYES = (
    "only a naive Bayes file, as the learner bayes wrote it, can take new rows, and this "
    "is another model or has been edited; learn it again, or use `rulekit refit`"
)
_GUIDE = (
    " Naive Bayes. Each input gives each class points: the log of how likely its value is there.",
    " The brackets hold the rows behind the points; `rulekit update` adds new rows to them.",
)
_added = partial(setting, at_least=0, at_most=1e9)


@dataclass(frozen=True, kw_only=True)
class BayesSettings:
    alpha: float = _added(1.0, "Added to the count of each value; 1 is Laplace's estimator.")
    prior_alpha: float = _added(0.0, "Added to the count of each class.")
    var_smoothing: float = _added(
        0.001, "The share of a number's variance that is added to each class's."
    )
    discretise: bool = setting(False, "Cut numbers into intervals, in place of normal densities.")
    keep_rare: bool = setting(False, "Keep values of under 5 rows, which may be people's names.")


def scorecard(statistics: Statistics, settings: BayesSettings) -> Program:
    combiner, weights = Combiner(statistics.inputs, statistics.output), statistics.class_weights
    priors = _points(weights[:, None], settings.prior_alpha)[:, 0]
    terms: list[Expression] = [combiner.add(_constant("prior", priors, weights))]
    for part, column in zip(recoding(statistics.inputs).parts, statistics.columns):
        if isinstance(column, Moments):
            terms.append(_density(combiner, part.item.name, column, settings.var_smoothing))
        else:
            terms.append(combiner.add(_table(part, column, settings.alpha)))
    score = combiner.let("score", sum_of(terms))
    fallback = int(cheapest(statistics.output, weights))
    line = combiner.predict(score, Call("softmax", (score,)), fallback)
    provenance = Provenance("bayes", asdict(settings))
    return replace(combiner.program(line, Comments(_GUIDE)), provenance=provenance)


def _points(counts: np.ndarray, alpha: float) -> np.ndarray:
    """The log of each count's share in its column. A column of zeros favours no row."""
    smoothed = counts + alpha
    smoothed = np.where(smoothed.any(axis=0), smoothed, 1.0)
    with np.errstate(divide="ignore"):
        logs = np.log(smoothed / smoothed.sum(axis=0))
    return np.maximum(logs.round(_DECIMALS), IMPOSSIBLE)


def _constant(name: str, points: np.ndarray, counts: np.ndarray) -> Block:
    return Block.of([Rule((), tuple(points.tolist()), tuple(counts.tolist()))], Yields.SCORES, name)


def _table(part: Part, column: LevelCounts | BinCounts, alpha: float) -> Block:
    """A rule for each value or interval. A gap or an unseen value falls to `else`, for nothing."""
    name = part.item.name
    if isinstance(column, LevelCounts):
        seen = np.flatnonzero(column.counts.any(axis=1)).tolist()
        tests = [Test(name, Op.EQ, column.levels[level]) for level in seen]
        counts = column.counts[seen]
    else:
        tests = [Test(name, Op.LE, cut) for cut in column.cuts]
        tests.append(Test(name, Op.GT, column.cuts[-1]) if tests else Test(name, Op.PRESENT))
        counts = column.counts
    lines = zip(tests, _points(counts, alpha).tolist(), counts.tolist())
    rules = [Rule((part.restated(t),), tuple(points), tuple(rows)) for t, points, rows in lines]
    nothing = (0.0,) * counts.shape[1]
    return Block.of([*rules, Rule((), nothing, nothing)], Yields.SCORES, f"{name}_points")


def _density(combiner: Combiner, name: str, moments: Moments, smoothing: float) -> Name:
    """The log of a normal density, but for a constant. A class with no values looks like all."""
    _, overall_variance = overall = moments.pooled()
    classes = zip(*(part.tolist() for part in moments))
    means, variances = zip(*((m, v) if w > 0 else overall for w, m, v in classes))
    is_constant = overall_variance < _LEAST_VARIANCE
    if not all(variances):
        smoothing = max(smoothing, 1e-12)
    added = 1.0 if is_constant else float(f"{smoothing * overall_variance:.6g}")
    peaks = (-0.5 * np.log(np.add(variances, added))).round(_DECIMALS)
    peak = combiner.add(_constant(f"{name}_peak", peaks, moments.weight))
    mean = combiner.let(f"{name}_mean", PerClass(tuple(map(Number, means))))
    variance = combiner.let(f"{name}_variance", PerClass(tuple(map(Number, variances))))
    apart, spread = Chain("-", (Name(name), mean)), Chain("+", (variance, Number(added)))
    # A constant input says nothing, and its huge squares would round the other points away.
    fall = Chain("/**", (Number(0.0 if is_constant else 0.5), spread, apart, apart))
    points = Call("coalesce", (Chain("-", (peak, fall)), Number(0.0)))
    return combiner.let(f"{name}_points", points)


def read_scorecard(program: Program) -> tuple[Statistics, BayesSettings]:
    """What `scorecard` made this program from. Another model, or changed points, is refused."""
    steps, n_classes = iter(program.steps), program.output.n_classes
    settings = _recorded_settings(program)
    try:
        weights = _counts(next(steps, None), n_classes)[0]
        columns = [_read_column(p, steps, n_classes) for p in recoding(program.inputs).parts]
    except ValueError:
        raise SettingError(_NOT_BAYES) from None
    statistics = Statistics(program.inputs, program.output, weights, columns)
    rebuilt = scorecard(statistics, settings)
    n_steps = _n_scoring_steps(rebuilt)
    as_filed = replace(rebuilt, steps=(*program.steps[:n_steps], *rebuilt.steps[n_steps:]))
    is_renamed = [step.name for step in as_filed.steps] != [step.name for step in rebuilt.steps]
    if is_renamed or fingerprint(as_filed) != fingerprint(rebuilt):
        raise SettingError(_NOT_BAYES)
    return statistics, settings


def _recorded_settings(program: Program) -> BayesSettings:
    given = program.provenance.settings or {}
    for line in program.header.above:
        if "alpha" not in given and line.startswith(_OLD_SETTINGS):
            given = dict(assignments(line.removeprefix(_OLD_SETTINGS).split()))
    own = {name: value for name, value in given.items() if name in declared(BayesSettings)}
    with suppress(SettingError):
        if program.output.classes and "alpha" in own:
            return resolve(BayesSettings, own, "bayes")
    raise SettingError(_NOT_BAYES)


def _n_scoring_steps(card: Program) -> int:
    """How many steps it takes to add up the points. Under costs, one more follows them."""
    return len(card.steps) - bool(card.output.costs)


def _read_column(part: Part, steps: Iterator[Step], n_classes: int) -> counting.ColumnStatistics:
    item, codes, block = part.item, part.source.codes, next(steps, None)
    counts = _counts(block, n_classes)
    assert isinstance(block, Block)
    tests: Sequence[Test] = block.tests.objects()
    if len(tests) != len(counts) - 1 or any(test.subject != part.source.name for test in tests):
        raise ValueError("not one test of the input for each rule")
    if part.holds == "codes":
        numbers = (codes.index(test.operand) if test.op is Op.EQ else len(codes) for test in tests)
        return LevelCounts(list(map(float, numbers)), counts[:-1])
    if counting.is_nominal(item) and all(test.op == Op.EQ for test in tests):
        return LevelCounts([test.operand for test in tests], counts[:-1])
    if not counting.is_nominal(item) and tests and all(test.op == Op.LE for test in tests[:-1]):
        return BinCounts([test.operand for test in tests[:-1]], counts[:-1])
    if counting.is_nominal(item) or tests:
        raise ValueError("not the tests of a scorecard")
    mean, variance, _ = (next(steps, None) for _ in range(3))
    if (variances := _numbers(variance)).min() < 0:
        raise ValueError("a negative variance")
    return Moments(counts[0], _numbers(mean), variances)


def _counts(step: Step | None, n_classes: int) -> np.ndarray:
    if not isinstance(step, Block):
        raise ValueError("not a block")
    return step.counts if step.counts.shape[1] else np.zeros((step.n_outcomes, n_classes))


def _numbers(step: Step | None) -> np.ndarray:
    match step:
        case Let(expression=PerClass(operands)) if all(isinstance(o, Number) for o in operands):
            return np.array([o.value for o in operands if isinstance(o, Number)])
    raise ValueError("not a number for each class")


def fit_bayes(training: Training, settings: BayesSettings, seed: int) -> Program:
    if training.remote is None:
        statistics = counting.count_rows(training, settings.discretise)
    else:
        from rulekit.learners.pushdown.coding import Coding
        from rulekit.learners.pushdown.counts import statistics_of

        with Coding.opened(training, ranks_text=False) as coding:
            statistics = statistics_of(coding, settings.discretise)
    statistics = _without_rare(statistics, training, settings)
    if training.is_weighted:
        statistics = counting.as_filed(statistics)
    return scorecard(statistics, settings)


def _without_rare(
    statistics: Statistics,
    training: Training,
    settings: BayesSettings,
    old: Statistics | None = None,
) -> Statistics:
    """Uncount the values of very few rows, unless the `old` statistics have them already."""
    columns = list(statistics.columns)
    for place, (holds, item, _) in enumerate(recoding(statistics.inputs).parts):
        column, is_private = columns[place], holds == "all" and item.kind is not Kind.BOOLEAN
        if settings.keep_rare or not (is_private and isinstance(column, LevelCounts)):
            continue
        rows, total = column.counts.sum(axis=1), float(statistics.class_weights.sum())
        if training.is_weighted:
            real = value_counts(training.table.by_name[item.name], training.row_counts)
            rows = np.array([real.get(level) or 1 for level in column.levels]) * (rows > 0)
            total = training.n_observed
        is_rare, before = too_few(rows, total), old and old.columns[place]
        if isinstance(before, LevelCounts):
            is_rare &= ~np.isin(column.levels, before.levels)
        if is_rare.any():
            log.info(
                f"{quoted(item.name)}: left out {counted(int(is_rare.sum()), 'value')} of under "
                f"{FEW_ROWS} rows (the setting keep_rare keeps them)"
            )
            columns[place] = column._replace(counts=column.counts * ~is_rare[:, None])
    return statistics._replace(columns=columns)


def update_from(
    program: Program,
    data: Data,
    *,
    target: ColumnData | None = None,
    weight: ColumnData | None = None,
    count: ColumnData | None = None,
    options: ReadOptions | None = None,
) -> Program:
    """A naive Bayes model that has also seen these labelled rows."""
    from rulekit.table.reading import read_labelled

    _recorded_settings(program)  # refuse another model before the data is read
    read = partial(read_labelled, target=target, weight=weight, count=count, options=options)
    names = [item.name for item in program.inputs]
    return update(program, read(data, program, used=names, new_classes=True))


def update(program: Program, training: Training) -> Program:
    """The scorecard of its own rows and these, which may bring new values and new classes.

    `training` has a column for each input, and the program's classes before any others.
    """
    old, settings = read_scorecard(program)
    known, classes = old.output.classes or (), training.output.classes or ()
    columns = training.table.by_name
    if classes[: len(known)] != known or any(item.name not in columns for item in old.inputs):
        raise DataError("new rows need every input of the model, and its classes in its order")
    pairs = zip(recoding(old.inputs).inputs, old.columns)
    cuts = {item.name: column.cuts for item, column in pairs if isinstance(column, BinCounts)}
    if cuts:
        log.info("The intervals stay as they were first cut; learn again to cut them afresh.")
    table = replace(training.table, columns=tuple(columns[item.name] for item in old.inputs))
    event = old.output.event if len(classes) == 2 else None
    output = replace(old.output, classes=classes, event=event)
    rows = replace(training, table=table, output=output, declared=old.inputs)
    if rows.is_weighted:  # only ratios are given, so their lightest class weighs what it did
        lightest = int(np.where(rows.class_totals > 0, rows.class_factors, np.inf).argmin())
        factors = [*program.provenance.factors(len(known)), *[1.0] * len(classes)]
        rows = replace(rows, weights=rows.row_weights * factors[lightest])
    new = _without_rare(counting.count_rows(rows, cuts=cuts), rows, settings, old)
    both = counting.merged(counting.in_classes(old, classes), new)
    log.info(f"{old.class_weights.sum():,.12g} rows before, {both.class_weights.sum():,.12g} now.")
    if classes != known:  # in the order that a fit to all the rows would give them
        both = counting.in_classes(both, tuple(sorted(classes)))
    if training.is_weighted or program.provenance.class_weights:
        both = counting.as_filed(both)
    card = _with_additions(scorecard(both, settings), program, scorecard(old, settings))
    was = replace(program.provenance, learner="bayes", settings=asdict(settings))
    n_rows = was.rows and was.rows + training.n_observed
    mark = was.fingerprint and fingerprint(card)
    provenance = replace(was, rows=n_rows, data=None, fingerprint=mark, held_out=None)
    cutoff = replace(program.cutoff, flag=None) if program.cutoff and len(classes) == 2 else None
    card = without_rare_values(card, table, rows.row_counts, earlier=program.inputs)
    return replace(card, cutoff=cutoff, facts=program.facts, provenance=provenance)


def _with_additions(card: Program, program: Program, plain: Program) -> Program:
    """A new scorecard with what the old file had beyond its own: a cut-off, a policy, claims."""
    n_steps, result = _n_scoring_steps(plain), program.result
    as_filed = replace(plain, steps=program.steps, result=result)
    is_plain = len(program.steps) == len(plain.steps)
    is_plain = is_plain and fingerprint(as_filed) == fingerprint(plain)
    names_classes = program.claims or program.later_steps or not is_plain
    if card.output.classes != program.output.classes and names_classes:
        raise DataError(
            "the new rows bring a new class, which the file's cut-off, rules or claims do not "
            "cover; learn again from all the rows"
        )
    if not is_plain:
        if isinstance(result, Block) and result.score is not None:
            result = replace(result, counts=result.counts[:, :0])  # they were of the old rows
        card = replace(card, steps=(*card.steps[:n_steps], *program.steps[n_steps:]), result=result)
    card = replace(card, later_steps=program.later_steps, abstentions=program.abstentions)
    return replace(card, claims=program.claims, reasons=program.reasons)


LEARNER = Learner(
    "Naive Bayes, as a scorecard that can take new rows",
    BayesSettings,
    fit_bayes,
    weighting="as given",
    in_engine="counts",
)
