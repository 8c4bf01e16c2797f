"""The table of metrics: how good a set of answers is, beside the best constant answer.

A field declared with `metric(...)` is measured, is an attribute and a key in JSON, is recorded with
a file's held-out figures, and has its place in every table of figures and in the report.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import numpy as np

from rulekit.errors import DataError
from rulekit.evaluation import metrics
from rulekit.evaluation.metrics import Measure
from rulekit.evaluation.ranking import Band, Gain, bands, bands_table, gains, gains_table
from rulekit.evaluation.tally import Tally, share_of
from rulekit.language.spelling import plain
from rulekit.language.values import Label
from rulekit.statistics import Interval, ratio, wilson
from rulekit.wording import (
    Printed,
    amount,
    count,
    counted,
    decimal,
    interval_text,
    paragraphs,
    percent,
    table,
)

MAX_MATRIX_CLASSES = 12
MAX_LISTED_CLASSES = 40
GAINS_TITLE = "Gains from flagging the riskiest rows"


class Figure(NamedTuple):
    """One metric, ready to show."""

    name: str
    value: str
    baseline: str
    note: str = ""
    meaning: str = ""


@dataclass(frozen=True)
class Metric:
    title: str | None  # with None, it is recorded but is in no table
    measure: Measure
    write: Callable[[float | None], str] = decimal
    meaning: str = ""  # for the report's glossary, where it follows the title
    of_labels: bool = False  # whether it judges the labels, and not the probabilities
    always_shown: bool = False  # even if it is undefined
    loss_name: str | None = None  # with one, `compare` can rank by it


def metric(title: str | None, measure: Measure, **facts: Any) -> Any:
    return field(metadata={"metric": Metric(title, measure, **facts)})


@dataclass(frozen=True)
class ClassFigures:
    label: Label
    rows: float
    precision: float | None  # None where there is nothing to divide by
    recall: float | None
    f1: float | None
    auc: float | None


@dataclass(frozen=True)
class Baseline:
    """The commonest class for accuracy, the cheapest for cost, and their shares for log loss."""

    label: Label
    accuracy: float
    log_loss: float
    cost: float | None


@dataclass(frozen=True, kw_only=True)
class Quality(Printed):
    unanswered: float  # rows that got no answer; no other figure counts them
    weighted: bool = False  # if so, numbers of rows are real ones, and all else is by weight

    def figures(self) -> list[Figure]:
        values = {key: getattr(self, key) for key in metrics_of(type(self))}
        shown = {key: v for key, v in values.items() if v is not None or METRICS[key].always_shown}
        return figures_of(shown, self._notes(), self._baselines())

    def recorded(self) -> dict[str, float | list[float]]:
        """The metrics and their intervals in short, for a rule file."""
        kept: dict[str, float | list[float]] = {}
        for key in metrics_of(type(self)):
            if (value := getattr(self, key)) is not None:
                kept[key] = float(f"{value:.4g}")
            if ends := getattr(self, f"{key}_interval", None):
                kept[f"{key}_interval"] = [float(f"{end:.4g}") for end in ends]
        return kept

    def __str__(self) -> str:
        return self.text()

    def text(self, rules: str | None = None, has_grades: bool = False) -> str:
        """With a table of `rules`. If those are the grades, they stand in for the bands."""
        return paragraphs(self._table(), rules)

    def unanswered_note(self) -> str:
        """A further line, if there is something to say."""
        rows = counted(self.unanswered, "row")
        return f"\n  The figures leave out {rows} with no answer." if self.unanswered else ""

    def _table(self) -> str:
        rows = [("", "Model", "Baseline", ""), *(figure[:4] for figure in self.figures())]
        return table(rows, "<>><") + self.unanswered_note()

    def _baselines(self) -> Mapping[str, float | None]:
        """The figures of the best constant answer."""
        return {}

    def _notes(self) -> dict[str, str]:
        return {}


@dataclass(frozen=True, kw_only=True)
class Classification(Quality):
    auc: float | None = metric("AUC", metrics.auc, always_shown=True, loss_name="AUC")
    gini: float | None = metric("Gini", metrics.gini, meaning="is twice the AUC, less 1")
    ks: float | None = metric(
        "KS",
        metrics.ks,
        meaning="is the widest gap between the shares of events and of other rows that a cut-off "
        "flags",
    )
    log_loss: float = metric(
        "Log loss",
        metrics.log_loss,
        meaning="judges the probabilities; lower is better",
        loss_name="log loss",
    )
    accuracy: float = metric(
        "Accuracy", metrics.accuracy, write=percent, of_labels=True, loss_name="accuracy"
    )
    cost: float | None = metric(
        "Cost per row", metrics.cost, write=amount, of_labels=True, loss_name="cost"
    )
    flagged: float | None = metric(None, metrics.flagged)
    caught: float | None = metric(None, metrics.caught)

    interval: Interval  # of the accuracy
    ruled_out: float  # rows whose class was given no probability at all
    has_risks: bool  # whether any probability is other than 0 or 1
    baseline: Baseline
    classes: list[ClassFigures]
    confusion: list[list[float]]  # [actual][predicted]
    # The rest is for two classes, one of which is the event.
    event: Label | None = None
    event_rate: float | None = None
    predicted: float | None = None  # the mean probability of the event
    auc_interval: Interval | None = None
    gains: list[Gain] = field(default_factory=list)
    bands: list[Band] = field(default_factory=list)

    def _notes(self) -> dict[str, str]:
        sure = f"{count(self.ruled_out)} of the rows had probability 0" if self.ruled_out else ""
        interval = "95% interval {} to {}".format(*map(percent, self.interval))
        area = interval_text(self.auc_interval) if self.auc_interval else ""
        return {"auc": area, "accuracy": interval, "log_loss": sure}

    def _baselines(self) -> Mapping[str, float | None]:
        return {"auc": 0.5, "gini": 0, "ks": 0, **vars(self.baseline)}

    def risks_note(self) -> str:
        """What AUC means for rules that give only labels."""
        if self.has_risks:
            return ""
        effect = "there is no AUC" if self.auc is None else "AUC judges the labels alone"
        note = f"Every probability is 0 or 1, so {effect}."
        if len(self.classes) > 2 and sum(c.rows > 0 for c in self.classes) == 2:
            note += " To keep a risk, give the output two classes, and a decision as named text."
        return note

    def _table(self) -> str:
        return "\n  ".join(filter(None, (super()._table(), self.risks_note())))

    def commonest_errors(self, most: int = 10) -> list[tuple[Label, Label, float]]:
        errors = np.array(self.confusion)
        np.fill_diagonal(errors, 0)
        actual, predicted = np.nonzero(errors)
        order = np.argsort(-errors[actual, predicted], kind="stable")[:most]
        pairs = zip(actual[order], predicted[order])
        return [(self.classes[a].label, self.classes[p].label, errors[a, p]) for a, p in pairs]

    def largest_classes(self) -> list[ClassFigures]:
        if len(self.classes) <= MAX_LISTED_CLASSES:
            return self.classes
        return sorted(self.classes, key=lambda c: -c.rows)[:MAX_LISTED_CLASSES]

    def class_table(self) -> str:
        shown = self.largest_classes()
        rows = [("Class", "Rows", "Precision", "Recall", "F1", "AUC")]
        for c in shown:
            shares = percent(c.precision), percent(c.recall)
            rows.append((plain(c.label), count(c.rows), *shares, decimal(c.f1), decimal(c.auc)))
        rest = len(self.classes) - len(shown)
        return table(rows, "<>>>>>") + (f"\n  and {rest:,} smaller classes" if rest else "")

    def confusion_table(self) -> str:
        by_weight = ", by weight" if self.weighted else ""
        if len(self.classes) > MAX_MATRIX_CLASSES:
            errors = [(plain(a), plain(p), count(n)) for a, p, n in self.commonest_errors()]
            listed = table([("Actual", "Predicted", "Rows"), *errors], "<<>")
            return f"Commonest errors{by_weight}\n{listed}" if errors else ""
        labels = [plain(c.label) for c in self.classes]
        rows = [[label, *map(count, row)] for label, row in zip(labels, self.confusion)]
        matrix = table([["Actual \\ Predicted", *labels], *rows], "<" + ">" * len(labels))
        return f"Confusion matrix{by_weight}\n{matrix}"

    def text(self, rules: str | None = None, has_grades: bool = False) -> str:
        labels = self.class_table(), self.confusion_table()
        if self.event is None:
            return paragraphs(self._table(), *labels, rules)
        event = f"  The event is {plain(self.event)}: {percent(self.event_rate)} of the rows"
        stated = f", against {percent(self.predicted)} predicted" if self.has_risks else ""
        figures = f"{event}{stated}.\n\n{self._table()}"
        banded = f"Predicted against observed\n{bands_table(self.bands)}"
        gained = f"{GAINS_TITLE}\n{gains_table(self.gains)}" if self.gains else None
        return paragraphs(figures, rules, None if has_grades else banded, gained, *labels[::-1])


@dataclass(frozen=True, kw_only=True)
class Regression(Quality):
    rmse: float = metric("RMSE", metrics.rmse, write=amount, loss_name="squared error")
    mae: float = metric("MAE", metrics.mae, write=amount, loss_name="absolute error")
    r2: float | None = metric("R²", metrics.r2, always_shown=True)

    baseline_rmse: float  # of always predicting the mean

    def _baselines(self) -> Mapping[str, float | None]:
        return {"rmse": self.baseline_rmse, "r2": 0}


def metrics_of(kind: type[Quality]) -> dict[str, Metric]:
    return {item.name: item.metadata["metric"] for item in fields(kind) if item.metadata}


METRICS = metrics_of(Classification) | metrics_of(Regression)


def figures_of(
    values: Mapping[str, float | None],
    notes: Mapping[str, str],
    baselines: Mapping[str, float | None],
) -> list[Figure]:
    """By the keys of their metrics. How well an event is ranked comes first, or else accuracy."""
    of_labels: list[Figure] = []
    others: list[Figure] = []
    for key, entry in METRICS.items():
        if key in values and entry.title:
            value, base, note = values[key], baselines.get(key), notes.get(key, "")
            baseline = "" if base is None else entry.write(None if value is None else base)
            figure = Figure(entry.title, entry.write(value), baseline, note, entry.meaning)
            (of_labels if entry.of_labels else others).append(figure)
    return others + of_labels[::-1] if "gini" in values else of_labels + others


def quality_of(tally: Tally) -> Quality:
    if not tally.weight:
        raise DataError("the model abstains on every row, so there are no answers to judge")
    output, classes = tally.output, tally.output.classes
    kind = Regression if classes is None else Classification
    found: dict[str, Any] = {key: entry.measure(tally) for key, entry in metrics_of(kind).items()}
    found |= {"unanswered": tally.n_unanswered, "weighted": tally.is_weighted}
    if classes is None:
        return Regression(**found, baseline_rmse=math.sqrt(metrics.variance(tally)))
    if output.event is not None:
        ranking = tally.ranking(output.event)
        found |= {
            "event": classes[output.event],
            "event_rate": ranking.event_rate(),
            "predicted": ranking.mean_score(),
            "auc_interval": None if found["auc"] is None else ranking.auc_interval(),
            "gains": gains(tally),
            "bands": bands(ranking),
        }
    matrix, copies = tally.confusion[0], tally.sums[2]
    actual, predicted, right = matrix.sum(axis=1), matrix.sum(axis=0), matrix.diagonal()
    shares = actual / actual.sum()
    entropy = abs(float(shares[shares > 0] @ np.log(shares[shares > 0])))
    cheapest = float((shares @ output.cost_matrix()).min()) if output.costs else None
    by_class = zip(classes, copies.sum(axis=0).tolist(), actual, predicted, right, tally.areas)
    return Classification(
        **found,
        interval=wilson(*share_of(tally.confusion, np.eye(len(matrix), dtype=bool))),
        ruled_out=float(copies[tally.probabilities <= 0].sum()),
        has_risks=tally.has_risks,
        baseline=Baseline(classes[shares.argmax()], float(shares.max()), entropy, cheapest),
        classes=[
            ClassFigures(label, n_rows, ratio(r, p), ratio(r, a), ratio(2 * r, a + p), area)
            for label, n_rows, a, p, r, area in by_class
        ],
        confusion=matrix.tolist(),
    )
