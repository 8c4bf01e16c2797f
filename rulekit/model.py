"""The Model: a program, with a method for each thing that users do with one."""

from __future__ import annotations

import importlib
import inspect
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

from rulekit.errors import DataError, SettingError, suggestion
from rulekit.export.options import LANGUAGES, ExportOptions
from rulekit.files import PathLike, write_text
from rulekit.language.printer import to_text
from rulekit.language.program import Input, Program
from rulekit.language.values import Kind, Label, Value
from rulekit.monitoring.watch import Watch
from rulekit.options import with_keywords
from rulekit.progress import once_each
from rulekit.runtime.scoring import Scorer
from rulekit.table.columns import Matrix, Table, stored_value
from rulekit.table.libraries import float_array, float_columns, library_of
from rulekit.table.options import AS_IS, DEFAULT_OPTIONS, OutputOptions, ReadOptions
from rulekit.wording import as_list

if TYPE_CHECKING:
    import polars as pl

    from rulekit.audit.check import Findings
    from rulekit.audit.difference import Difference
    from rulekit.audit.verification.report import Verification
    from rulekit.evaluation.columns import Screening
    from rulekit.evaluation.evaluations import ModelEvaluation
    from rulekit.importers.check import ImportReport
    from rulekit.learners.teaching.distill import Distillation
    from rulekit.monitoring.drift import Drift
    from rulekit.runtime.reasons import Contributions, Reason, Reasons
    from rulekit.table.data import Data, Row

Result = TypeVar("Result")

# Each input's name, the type of a value that needs no reading, and its declaration.
_Readings = list[tuple[str, type | None, Input]]


class _Method(Generic[Result]):
    """A function of a program as a method of Model, with the function's signature and docstring.

    It is imported on first use. A Model goes in as its program, and a program comes back as one.
    """

    def __init__(self, path: str) -> None:
        self.path = path

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, model: Model | None, owner: type) -> Callable[..., Result]:
        module, _, name = self.path.rpartition(".")
        function = getattr(importlib.import_module(module), name)

        def method(self: Model, /, *arguments: object, **keywords: object) -> object:
            keywords = {key: _as_program(value) for key, value in keywords.items()}
            result = function(self.program, *map(_as_program, arguments), **keywords)
            return Model(result) if isinstance(result, Program) else result

        _, *parameters = inspect.signature(function).parameters.values()
        parameters.insert(0, inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY))
        bare = [parameter.replace(annotation=parameter.empty) for parameter in parameters]
        vars(method)["__signature__"] = inspect.Signature(bare)
        method.__name__, method.__qualname__ = self.name, f"Model.{self.name}"
        method.__doc__ = function.__doc__
        setattr(Model, self.name, method)
        bound: Callable[..., Result] = getattr(model or owner, self.name)
        return bound


def _as_program(given: object) -> object:
    return given.program if isinstance(given, Model) else given


def _readings(inputs: Iterable[Input]) -> _Readings:
    return [
        (item.name, float if item.kind is Kind.NUMBER and not item.missing else None, item)
        for item in inputs
    ]


def _stored(row: Row, inputs: _Readings) -> dict[str, Value | None]:
    stored: dict[str, Any] = {}
    for name, ready, item in inputs:
        try:
            value = row[name]
        except KeyError:
            near = suggestion(name, map(str, row.keys())) or "; pass None if it is missing"
            raise DataError(f'the row has no "{name}"{near}') from None
        is_ready = type(value) is ready and value == value
        stored[name] = value if is_ready else stored_value(item, value)
    return stored


class Model:
    """A rule file in memory. It never changes: methods such as `simplify` return a new one.

    `data` is a path, a pandas, polars or pyarrow table, or a 2-D array. A Spark frame is scored by
    Spark, and comes back with the answers as more columns, whose names start with `prefix`.
    """

    def __init__(self, program: Program, import_report: ImportReport | None = None) -> None:
        self.program = program
        self.import_report = import_report
        self.distill_report: Distillation | None = None
        self._scorer, self._names = Scorer(program), [item.name for item in program.inputs]
        self._row_plans: dict[tuple[str, ...], tuple[_Readings, Callable[..., dict[str, Any]]]] = {}
        self._watch = Watch(program) if program.profile.inputs else None
        self._said: set[str] = set()  # of the tables that it has scored

    @property
    def classes(self) -> list[Label] | None:
        """The labels, in the order of `predict_proba`'s columns. A regressor has None."""
        classes = self.program.output.classes
        return None if classes is None else list(classes)

    @property
    def n_rules(self) -> int:
        return self.program.n_rules

    @property
    def n_conditions(self) -> int:
        return self.program.n_conditions

    def predict(self, data: Data, options: ReadOptions | None = None, *, prefix: str = "") -> Any:
        """A label or a number for each row; None or NaN where the model abstains."""
        if library_of(data) == "pyspark":
            return self._predict_spark(data, OutputOptions(prefix=prefix))
        predictions = self._scorer.score(self._rows(data, options)).predictions
        if isinstance(labels := self._labels, np.ndarray):
            return labels.take(predictions)
        return np.add(predictions, labels, out=predictions) if labels else predictions

    def predict_proba(
        self, data: Data, options: ReadOptions | None = None, *, prefix: str = ""
    ) -> Any:
        """A probability for each row and class."""
        if self.classes is None:
            raise SettingError("this model predicts a number, so it has no probabilities")
        if library_of(data) == "pyspark":
            return self._predict_spark(data, OutputOptions(prefix=prefix, proba=True))
        return self._scorer.probabilities(self._rows(data, options))

    def explain(self, data: Data, options: ReadOptions | None = None, *, prefix: str = "") -> Any:
        """The name, or else the number, of the rule that fires for each row, as text."""
        if library_of(data) == "pyspark":
            return self._predict_spark(data, OutputOptions(prefix=prefix, explain=True))
        outcomes = np.asarray(self._scorer.score(self._rows(data, options), rule=True).outcomes)
        return np.array(self.program.outcome_names, object).take(outcomes)

    def predict_one(self, row: Row) -> Any:
        """The prediction for one row, which maps names to values. None is missing."""
        prediction = self._scorer.predict_one(_stored(row, self._row_inputs))
        classes = self.program.output.classes
        return prediction if classes is None or prediction is None else classes[prediction]

    def top(
        self,
        data: Data,
        top: int | float | str,
        options: ReadOptions | None = None,
        *,
        positive: Label | None = None,
    ) -> np.ndarray:
        """The positions of the riskiest rows, riskiest first. `top` is a count or a share."""
        from rulekit.runtime.streaming import riskiest_rows

        with once_each(self._said):
            return riskiest_rows(self.program, data, top, positive, options or DEFAULT_OPTIONS)

    def reasons(
        self, data: Data, top: int = 3, options: ReadOptions | None = None
    ) -> list[list[Reason]]:
        """For each row, the inputs and policy rules that count most, largest first."""
        return self._reasons.of(self._read(data, options), top)

    def contributions(self, data: Data, options: ReadOptions | None = None) -> Contributions:
        """What each input adds to each row's score, measured from the reference of the reasons."""
        return self._reasons.contributions(self._read(data, options))

    def values(self, data: Data, *names: str, options: ReadOptions | None = None) -> pl.DataFrame:
        """A column for each named number or text, such as `points` or `grade`.

        The output's name gives the prediction. With no names: that, each named text, and each
        step after the result.
        """
        import polars as pl

        from rulekit.runtime.streaming import value_columns

        names, inputs = self._values_asked(names)
        found = self._scorer.emitted(self._read(data, options, inputs), names)
        return pl.DataFrame(value_columns(self.program, names, found))

    def values_one(self, row: Row, *names: str) -> dict[str, Any]:
        """The same for one row, as a dict. None is missing."""
        if (plan := self._row_plans.get(names)) is None:
            asked, inputs = self._values_asked(names)
            plan = _readings(inputs), self._scorer.row_values(inputs, asked)
            self._row_plans[names] = plan
        return plan[1](_stored(row, plan[0]))

    def _values_asked(self, names: Sequence[str]) -> tuple[tuple[str, ...], tuple[Input, ...]]:
        from rulekit.passes.lowering import inputs_for

        program, label = self.program, self.program.label_name
        usual = program.value_names if label is None else (label, *program.value_names)
        names = tuple(dict.fromkeys(name for given in names for name in as_list(given))) or usual
        return names, inputs_for(program, [name for name in names if name != label])

    card: _Method[pl.DataFrame] = _Method("rulekit.learners.scorecard.card.card_frame")

    # Each of these is the function that the command of its name calls.
    simplify: _Method[Model] = _Method("rulekit.audit.refit.simplify_and_refit")
    refit: _Method[Model] = _Method("rulekit.audit.refit.refit")
    screen: _Method[Screening] = _Method("rulekit.evaluation.columns.screen")
    update: _Method[Model] = _Method("rulekit.learners.bayes.learner.update_from")
    check: _Method[Findings] = _Method("rulekit.audit.check.check")
    diff: _Method[Difference] = _Method("rulekit.audit.diff.diff")
    verify: _Method[Verification] = _Method("rulekit.audit.verify.verify")
    evaluate: _Method[ModelEvaluation] = _Method("rulekit.evaluation.evaluations.evaluate_model")
    drift: _Method[Drift] = _Method("rulekit.monitoring.drift.drift")
    report: _Method[str] = _Method("rulekit.report.page.page_for")
    to_dot: _Method[str] = _Method("rulekit.report.tree.to_dot")

    def distill(self, data: Data, **keywords: Any) -> Model:
        """A short model that mimics this one. Its `distill_report` gives the fidelity.

        It takes `learner` ("rules" or "scorecard"), `weight`, `count`, `seed` and `options`. Any
        other keyword is a setting of the learner, as in `learn`.
        """
        from rulekit.learners.teaching.distill import distill

        report = distill(self.program, data, **keywords)
        short = Model(report.program)
        short.distill_report = report
        return short

    def to_text(self) -> str:
        return to_text(self.program)

    def save(self, path: PathLike) -> None:
        from rulekit.export.targets import warn_of_rows

        write_text(path, self.to_text())
        warn_of_rows(self.program)

    @with_keywords(ExportOptions)
    def export(self, target: str, **keywords: Any) -> str | bytes:
        """A scorer for any target of `rulekit export --to`, which takes some of these keywords."""
        from rulekit.export.targets import export

        given = {name: value for name, value in keywords.items() if value is not None}
        given |= {name: tuple(as_list(given[name])) for name in given.keys() & {"emit", "keep"}}
        # A target refuses a keyword that it lacks, but not one that is left at its default.
        usual = vars(ExportOptions())
        given = {name: value for name, value in given.items() if value != usual.get(name)}
        return export(self.program, target, **given)

    def to_python(self, *, lazy: bool = False, emit: Iterable[str] = (), reasons: int = 0) -> str:
        """A module that scores rows with the standard library alone."""
        return str(self.export("python", lazy=lazy, emit=emit, reasons=reasons))

    @with_keywords(ExportOptions, but=[LANGUAGES])
    def to_sql(self, dialect: str = "sqlite", **keywords: object) -> str:
        """A query that scores a table."""
        return str(self.export("sql", dialect=dialect, **keywords))

    def _repr_html_(self) -> str:
        from rulekit.report.overview import notebook_html

        return notebook_html(self.program)

    def __str__(self) -> str:
        return self.to_text()

    def __repr__(self) -> str:
        size = f"{self.n_rules} rules, {self.n_conditions} conditions"
        return f"<rulekit.Model of {self.program.output.name!r}: {size}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Model) and self.program == other.program

    def __hash__(self) -> int:
        return hash(self.program)

    def __reduce__(self) -> tuple[type[Model], tuple[Program]]:
        # For joblib's workers. The prepared scorer stays behind.
        return Model, (self.program,)

    @cached_property
    def _reasons(self) -> Reasons:
        from rulekit.runtime.reasons import Reasons

        return Reasons(self.program)

    @cached_property
    def _labels(self) -> np.ndarray | int:
        """The label of each class, or else what to add to a prediction to get its label."""
        if not (classes := self.program.output.classes):
            return 0
        if self.program.abstentions:
            return np.array([*classes, None], object)
        first = classes[0]
        if (
            type(first) is int
            and abs(first) < 2**62
            and classes == (*range(first, first + len(classes)),)
        ):
            return first
        labels = np.array(classes)
        return labels if labels.dtype.kind in "bi" else np.array(classes, object)

    @cached_property
    def _row_inputs(self) -> _Readings:
        return _readings(self.program.used_inputs)

    @cached_property
    def _positions(self) -> tuple[dict[str, int], dict[str, int]] | None:
        """Each used input's place among all and among those, if they are numbers without marks."""
        used = {name: ready is float for name, ready, _ in self._row_inputs}
        places = {item.name: i for i, item in enumerate(self.program.inputs) if item.name in used}
        return (places, dict(zip(places, range(len(places))))) if all(used.values()) else None

    def _rows(self, data: Data, options: ReadOptions | None) -> Table | Matrix:
        """The rows to score, which the drift warning has seen."""
        matrix = self._matrix(data) if options is None or options is AS_IS else None
        table: Table | Matrix = matrix or self._read(data, options)
        if self._watch:
            self._watch.check(table)
        return table

    def _matrix(self, data: Data) -> Matrix | None:
        """The data as one array, if the inputs are numbers that need no cleaning."""
        if self._positions is None:
            return None
        among_all, among_used = self._positions
        if (cells := float_array(data, self._names)) is not None:
            return Matrix(cells, among_all)
        cells = float_columns(data, among_used)
        return None if cells is None else Matrix(cells, among_used)

    def _predict_spark(self, frame: Data, wanted: OutputOptions) -> Any:
        from rulekit.export.in_engine import predict_spark

        return predict_spark(self.program, frame, wanted)

    def _read(self, data: Data, options: ReadOptions | None, inputs: Sequence[Input] = ()) -> Table:
        from rulekit.table.reading import read_inputs

        used = [item.name for item in inputs or self.program.used_inputs]
        with once_each(self._said):
            return read_inputs(data, self.program.inputs, options, used=used)
