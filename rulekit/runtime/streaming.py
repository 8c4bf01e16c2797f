"""Score a file or a query batch by batch, in memory that does not grow with it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from rulekit.language.program import Input, Program
from rulekit.language.values import Kind, natural
from rulekit.runtime.reasons import Reasons
from rulekit.runtime.scoring import Scorer
from rulekit.table.cells import quoted
from rulekit.table.columns import Column, Table
from rulekit.table.levels import level_counts
from rulekit.table.options import ReadOptions
from rulekit.table.reading import inputs_of
from rulekit.table.results import result_names
from rulekit.table.screening import counted
from rulekit.table.sources import open_batches

_RESULT_CELLS = 10_000_000  # in one batch, however many classes there are
_EXAMPLES = 3


@dataclass
class Tally:
    """How many rows were scored, and how many of each input's values were missing or unseen."""

    n_rows: int = 0
    missing: Counter[str] = field(default_factory=Counter)
    unseen: Counter[str] = field(default_factory=Counter)
    examples: dict[str, dict[str, None]] = field(default_factory=dict)

    def add(self, inputs: Sequence[Input], table: Table) -> None:
        self.n_rows += table.n_rows
        for declared, column in zip(inputs, table.columns):
            self.missing[declared.name] += int(np.count_nonzero(column.gaps()))
            unseen = _unseen(declared, column) if declared.known else {}
            self.unseen[declared.name] += sum(unseen.values())
            examples = self.examples.setdefault(declared.name, {})
            for value in list(unseen)[: max(0, _EXAMPLES + 1 - len(examples))]:
                examples[quoted(natural(declared.kind, value))] = None

    def __str__(self) -> str:
        lines = [f"scored {counted(self.n_rows, 'row')}"]
        for name, examples in self.examples.items():
            parts = [f"{self.missing[name]:,} missing"] if self.missing[name] else []
            if self.unseen[name]:
                shown = ", ".join(list(examples)[:_EXAMPLES]) + ", ..." * (
                    len(examples) > _EXAMPLES
                )
                parts.append(f"{self.unseen[name]:,} unseen ({shown})")
            if parts:
                lines.append(f"  {quoted(name)[1:-1]}: {', '.join(parts)}")
        return "\n".join(lines)


def scored_batches(
    program: Program,
    source: str,
    options: ReadOptions,
    tally: Tally,
    *,
    keep: Sequence[str] = (),
    proba: bool = False,
    explain: bool = False,
    n_reasons: int = 0,
    prefix: str = "",
) -> Iterator[pl.DataFrame]:
    """One row for each of the source's."""
    names = result_names(program.output, keep, proba, explain, prefix, n_reasons)
    reasons = Reasons(program) if n_reasons else None
    scorer, classes = Scorer(program), program.output.classes
    used = [item.name for item in program.used_inputs]
    labels = None if classes is None else pl.Series(classes)
    rules = pl.Series(program.result.outcome_names if explain else (), dtype=pl.String)
    step = _RESULT_CELLS // len(names)
    for frame in open_batches(source, options, [*used, *keep]):
        kept = [frame.original(frame.position(name)) for name in keep]
        table = inputs_of(frame, program.inputs, used)
        tally.add(program.used_inputs, table)
        for start in range(0, max(1, table.n_rows), step):
            rows = slice(start, start + step)
            predictions, shares, outcomes = scorer.score(
                table.take(rows), proba=proba, rule=explain
            )
            columns = [series[rows] for series in kept]
            columns.append(pl.Series(predictions) if labels is None else labels.gather(predictions))
            columns += [] if shares is None else [pl.Series(share) for share in shares.T]
            columns += [] if outcomes is None else [rules.gather(outcomes)]
            columns += _ranked(reasons, table.take(rows), n_reasons) if reasons else []
            yield pl.DataFrame(dict(zip([*keep, *names], columns, strict=True)))


def _ranked(reasons: Reasons, table: Table, count: int) -> list[pl.Series]:
    found = reasons.of(table, top=count)
    ranks = (
        [str(row[rank]) if rank < len(row) else None for row in found] for rank in range(count)
    )
    return [pl.Series(texts, dtype=pl.String) for texts in ranks]


def _unseen(declared: Input, column: Column) -> dict[str | float, int]:
    if declared.kind is Kind.TEXT:
        known, counts = set(declared.known or ()), level_counts(column).tolist()
        return {v: n for v, n in sorted(zip(column.levels or (), counts)) if n and v not in known}
    strange = ~np.isin(column.values, np.array(declared.known)) & ~column.gaps()
    values, times = np.unique(column.values[strange], return_counts=True)
    return dict(zip(values.tolist(), times.tolist()))
