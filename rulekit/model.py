"""The Model: a program, with a method for each thing that users do with one."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from rulekit.errors import DataError, SettingError, suggestion
from rulekit.files import PathLike, write_text
from rulekit.language.printer import to_text
from rulekit.language.program import Input, Program
from rulekit.language.values import Kind, Label
from rulekit.monitoring.watch import Watch
from rulekit.runtime.scoring import Scorer, Scores
from rulekit.table.columns import Matrix, Table, stored_value
from rulekit.table.libraries import library_of
from rulekit.table.options import AS_IS, DEFAULT_OPTIONS, ReadOptions
from rulekit.wording import as_list

if TYPE_CHECKING:
    from rulekit.audit.check import Findings
    from rulekit.audit.difference import Difference
    from rulekit.audit.verification.report import Verification
    from rulekit.evaluation.evaluations import ModelEvaluation
    from rulekit.importers.check import ImportReport
    from rulekit.learners.teaching.distill import Distillation
    from rulekit.monitoring.drift import Drift
    from rulekit.runtime.reasons import Contributions, Reason, Reasons
    from rulekit.table.labels import Costs

_FEW_CELLS = 200_000
_FLOATS = np.dtype(np.float32), np.dtype(np.float64)


class Model:
    """A rule file in memory. It never changes: methods such as `simplify` return a new one.

    `data` is a path, a pandas, polars or pyarrow table, or a 2-D array. A Spark frame is scored by
    Spark, and comes back with the answers as more columns, whose names start with `prefix`.
    """

    def __init__(self, program: Program, import_report: ImportReport | None = None) -> None:
        self.program = program
        self.import_report = import_report
        self.distill_report: Distillation | None = None
        self._scorer = Scorer(program)
        self._watch = Watch(program) if "profile" in program.about else None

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

    def predict(self, data: Any, options: ReadOptions | None = None, *, prefix: str = "") -> Any:
        """A label or a number for each row; None or NaN where the model abstains."""
        if library_of(data) == "pyspark":
            return self._predict_spark(data, prefix=prefix)
        predictions = self._score(data, options).predictions
        if self.program.abstentions and self.classes:
            return np.array([*self.classes, None], object)[predictions]
        return predictions if self._labels is None else self._labels.take(predictions)

    def predict_proba(
        self, data: Any, options: ReadOptions | None = None, *, prefix: str = ""
    ) -> Any:
        """A probability for each row and class."""
        if self.classes is None:
            raise SettingError("this model predicts a number, so it has no probabilities")
        if library_of(data) == "pyspark":
            return self._predict_spark(data, prefix=prefix, proba=True)
        return self._score(data, options, proba=True).probabilities

    def explain(self, data: Any, options: ReadOptions | None = None, *, prefix: str = "") -> Any:
        """The name, or else the number, of the rule that fires for each row, as text."""
        if library_of(data) == "pyspark":
            return self._predict_spark(data, prefix=prefix, explain=True)
        outcomes: Any = self._score(data, options, rule=True).outcomes
        return np.array(self.program.outcome_names, object).take(outcomes)

    def predict_one(self, row: Mapping[str, Any]) -> Any:
        """The prediction for one row, which maps names to values. None is missing."""
        stored = {}
        for name, is_number, item in self._row_inputs:
            try:
                value = row[name]
            except KeyError:
                near = suggestion(name, map(str, row.keys())) or "; pass None if it is missing"
                raise DataError(f'the row has no "{name}"{near}') from None
            is_ready = is_number and type(value) is float and value == value
            stored[name] = value if is_ready else stored_value(item, value)
        prediction = self._scorer.predict_one(stored)
        classes = self.program.output.classes
        return prediction if classes is None or prediction is None else classes[prediction]

    def top(
        self,
        data: Any,
        top: int | float | str,
        options: ReadOptions | None = None,
        *,
        positive: Any = None,
    ) -> np.ndarray:
        """The positions of the riskiest rows, riskiest first. `top` is a count or a share."""
        from rulekit.runtime.streaming import riskiest_rows

        return riskiest_rows(self.program, data, top, positive, options or DEFAULT_OPTIONS)

    def reasons(
        self, data: Any, top: int = 3, options: ReadOptions | None = None
    ) -> list[list[Reason]]:
        """For each row, the inputs and policy rules that count most, largest first."""
        return self._reasons.of(self._read(data, options), top)

    def contributions(self, data: Any, options: ReadOptions | None = None) -> Contributions:
        """What each input adds to each row's score, measured from the reference of the reasons."""
        return self._reasons.contributions(self._read(data, options))

    def numbers(
        self, data: Any, emit: str | Iterable[str], options: ReadOptions | None = None
    ) -> np.ndarray:
        """Named numbers of the file, such as a scorecard's `points`, with a column for each."""
        from rulekit.passes.lowering import inputs_for

        names = as_list(emit)
        table = self._read(data, options, inputs_for(self.program, names))
        return self._scorer.emitted(table, names)

    def simplify(
        self,
        data: Any = None,
        *,
        labels_only: bool = False,
        keep_proba: bool | None = None,
        closed: bool = False,
        budget: int | None = None,
        target: Any = None,
        weight: Any = None,
        options: ReadOptions | None = None,
    ) -> Model:
        """Shorter rules with the same answers, recounted on `data` if that is given.

        With `labels_only`, rules of one label may merge, which changes their probabilities.
        """
        from rulekit.audit.refit import simplify_and_refit

        return Model(
            simplify_and_refit(
                self.program,
                data,
                labels_only=labels_only,
                keep_proba=keep_proba,
                closed=closed,
                budget=budget,
                target=target,
                weight=weight,
                options=options,
            )
        )

    def refit(
        self,
        data: Any,
        *,
        target: Any = None,
        weight: Any = None,
        costs: Costs | None = None,
        threshold: float | str | None = None,
        flag: float | str | None = None,
        positive: Any = None,
        points: bool = False,
        options: ReadOptions | None = None,
    ) -> Model:
        """The same rules, counted on labelled rows. A cut-off or costs choose the labels again.

        `points` estimates a scorecard's points again.
        """
        from rulekit.audit.refit import refit

        return Model(
            refit(
                self.program,
                data,
                target=target,
                weight=weight,
                costs=costs,
                threshold=threshold,
                flag=flag,
                positive=positive,
                points=points,
                options=options,
            )
        )

    def update(
        self,
        data: Any,
        *,
        target: Any = None,
        weight: Any = None,
        options: ReadOptions | None = None,
    ) -> Model:
        """A naive Bayes model that has also seen these labelled rows."""
        from rulekit.learners.bayes.learner import update_from

        return Model(update_from(self.program, data, target=target, weight=weight, options=options))

    def distill(
        self,
        data: Any,
        *,
        learner: str = "rules",
        seed: int = 0,
        options: ReadOptions | None = None,
        **settings: Any,
    ) -> Model:
        """A short model that mimics this one. Its `distill_report` gives the fidelity.

        Any other keyword is a setting of the learner, as in `learn`.
        """
        from rulekit.learners.teaching.distill import distill

        report = distill(
            self.program, data, learner=learner, seed=seed, options=options, **settings
        )
        short = Model(report.program)
        short.distill_report = report
        return short

    def check(
        self,
        data: Any = None,
        *,
        monotone: Mapping[str, str] | None = None,
        require: str | Iterable[str] = (),
        closed: bool = False,
        budget: int | None = None,
        target: Any = None,
        weight: Any = None,
        options: ReadOptions | None = None,
    ) -> Findings:
        """Prove claims, the file's too, and find dead rules, needless tests and stale counts."""
        from rulekit.audit.check import check

        return check(
            self.program,
            data,
            monotone=monotone,
            require=require,
            closed=closed,
            budget=budget,
            target=target,
            weight=weight,
            options=options,
        )

    def diff(
        self,
        new: Model,
        data: Any = None,
        *,
        labels_only: bool = False,
        closed: bool = False,
        budget: int | None = None,
        target: Any = None,
        options: ReadOptions | None = None,
    ) -> Difference:
        """Where another model answers differently, on all possible rows and on `data`."""
        from rulekit.audit.diff import diff

        return diff(
            self.program,
            new.program,
            data,
            labels_only=labels_only,
            closed=closed,
            budget=budget,
            target=target,
            options=options,
        )

    def verify(
        self,
        data: Any = None,
        *,
        on: str | Iterable[str] = (),
        scorer: PathLike | None = None,
        rows: int | None = None,
        table: str | None = None,
        query: str | None = None,
        all_rows: bool = False,
        emit: str | Iterable[str] = (),
        reasons: int = 0,
        options: ReadOptions | None = None,
    ) -> Verification:
        """Execute the exports, and compare them with the reference interpreter."""
        from rulekit.audit.verify import verify

        return verify(
            self.program,
            data,
            on=on,
            scorer=scorer,
            rows=rows,
            table=table,
            query=query,
            all_rows=all_rows,
            emit=emit,
            reasons=reasons,
            options=options,
        )

    def to_text(self) -> str:
        return to_text(self.program)

    def save(self, path: PathLike) -> None:
        from rulekit.export.targets import warn_of_rows

        write_text(path, self.to_text())
        warn_of_rows(self.program)

    def export(
        self,
        target: str,
        *,
        emit: Iterable[str] = (),
        reasons: int = 0,
        name: str | None = None,
        declarations: bool = False,
    ) -> str:
        """A scorer for any target of `rulekit export --to`.

        `name` is that of the Java class or the prefix in C. With `declarations`, the result is the
        TypeScript types or the C header.
        """
        return self._export(target, emit, reasons=reasons, name=name, declarations=declarations)

    def to_python(self, *, lazy: bool = False, emit: Iterable[str] = (), reasons: int = 0) -> str:
        """A module that scores rows with the standard library alone."""
        return self._export("python", emit, lazy=lazy, reasons=reasons)

    def to_sql(
        self,
        dialect: str = "sqlite",
        *,
        table: str | Sequence[str] | None = None,
        query: str | None = None,
        keep: str | Iterable[str] = (),
        proba: bool = False,
        explain: bool = False,
        emit: Iterable[str] = (),
        reasons: int = 0,
        fingerprint: bool = False,
        prefix: str = "",
        columns: Mapping[str, str] | None = None,
        shape: str | None = None,
        view: str | Sequence[str] | None = None,
    ) -> str:
        """A query that scores a table. `columns` maps inputs to columns of other names."""
        return self._export(
            "sql",
            emit,
            dialect=dialect,
            table=table,
            query=query,
            keep=keep,
            proba=proba,
            explain=explain,
            reasons=reasons,
            prefix=prefix,
            columns=columns,
            shape=shape,
            view=view,
            fingerprint=fingerprint,
        )

    def to_dot(self, block: str | None = None) -> str:
        """The tree for Graphviz. In a program of several blocks, name one."""
        from rulekit.report.tree import to_dot

        return to_dot(self.program, block)

    def evaluate(
        self,
        data: Any,
        target: Any = None,
        *,
        weight: Any = None,
        costs: Costs | None = None,
        positive: Any = None,
        by: str | None = None,
        options: ReadOptions | None = None,
    ) -> ModelEvaluation:
        """Judge the model on labelled rows, and within each group of the column `by`."""
        from rulekit.evaluation.evaluations import evaluate_model

        return evaluate_model(
            self.program,
            data,
            target,
            weight=weight,
            costs=costs,
            positive=positive,
            by=by,
            options=options,
        )

    def drift(
        self,
        data: Any,
        *,
        reference: Any = None,
        reference_table: str | None = None,
        by: str | None = None,
        target: str | None = None,
        limit: float = 0.1,
        options: ReadOptions | None = None,
    ) -> Drift:
        """How far these rows are from the training rows, or from those of `reference`."""
        from rulekit.monitoring.drift import drift

        return drift(
            self.program,
            data,
            reference=reference,
            reference_table=reference_table,
            by=by,
            target=target,
            limit=limit,
            options=options,
        )

    def report(
        self,
        data: Any = None,
        *,
        old: Model | None = None,
        target: Any = None,
        weight: Any = None,
        costs: Costs | None = None,
        by: str | Iterable[str] = (),
        time: str | None = None,
        drift: Any = None,
        reference: Any = None,
        options: ReadOptions | None = None,
        name: str | None = None,
        old_name: str | None = None,
    ) -> str:
        """A self-contained HTML page, with the changes since `old` and new rows' `drift`."""
        from rulekit.report.page import page_for

        return page_for(
            self.program,
            data,
            old=old.program if old else None,
            target=target,
            weight=weight,
            costs=costs,
            by=by,
            time=time,
            drift=drift,
            reference=reference,
            options=options,
            name=name,
            old_name=old_name,
        )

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

    def __reduce__(self) -> tuple[Any, ...]:
        # For joblib's workers. The prepared scorer stays behind.
        return Model, (self.program,)

    @cached_property
    def _reasons(self) -> Reasons:
        from rulekit.runtime.reasons import Reasons

        return Reasons(self.program)

    @cached_property
    def _labels(self) -> np.ndarray | None:
        """The label of each class, or None where a prediction is its own label."""
        classes = self.program.output.classes
        if not classes or (type(classes[0]) is int and classes == tuple(range(len(classes)))):
            return None
        labels = np.array(classes)
        return labels if labels.dtype.kind in "bi" else np.array(classes, object)

    @cached_property
    def _row_inputs(self) -> list[tuple[str, bool, Input]]:
        return [
            (item.name, item.kind is Kind.NUMBER and not item.missing, item)
            for item in self.program.used_inputs
        ]

    @cached_property
    def _positions(self) -> dict[str, int] | None:
        """Where an array has each input in use, if they are all numbers without marks."""
        used = {name: is_number for name, is_number, _ in self._row_inputs}
        places = {item.name: i for i, item in enumerate(self.program.inputs) if item.name in used}
        return places if all(used.values()) else None

    def _score(self, data: Any, options: ReadOptions | None, **wanted: bool) -> Scores:
        matrix = self._matrix(data) if options is None or options is AS_IS else None
        table: Table | Matrix = matrix or self._read(data, options)
        if self._watch:
            self._watch.check(table)
        return self._scorer.score(table, **wanted)

    def _matrix(self, data: Any) -> Matrix | None:
        """The data as it stands, if it is a number for each input and nothing else."""
        inputs = self.program.inputs
        if getattr(data, "shape", ())[1:] != (len(inputs),) or self._positions is None:
            return None
        if type(data) is np.ndarray:
            return Matrix(data, self._positions) if data.dtype in _FLOATS else None
        # pandas takes longer to hand over each column than to copy a small frame.
        is_small = library_of(data) == "pandas" and data.size < _FEW_CELLS
        if is_small and data.columns.tolist() == [item.name for item in inputs]:
            kinds = {isinstance(dtype, np.dtype) and dtype.kind for dtype in data.dtypes.tolist()}
            if kinds <= {"f", "i", "u"}:
                return Matrix(data.to_numpy(np.float64), self._positions)
        return None

    def _export(self, target: str, emit: Iterable[str], **options: Any) -> str:
        from rulekit.export.targets import export

        options["emit"] = as_list(emit)
        given = {key: value for key, value in options.items() if value or value == ""}
        return export(self.program, target, **given)

    def _predict_spark(self, frame: Any, **options: Any) -> Any:
        from rulekit.export.in_engine import predict_spark

        return predict_spark(self.program, frame, **options)

    def _read(self, data: Any, options: ReadOptions | None, inputs: Sequence[Input] = ()) -> Table:
        from rulekit.table.reading import read_inputs

        used = [item.name for item in inputs or self.program.used_inputs]
        return read_inputs(data, self.program.inputs, options, used=used)
