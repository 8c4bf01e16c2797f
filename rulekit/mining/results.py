"""What a search found: as text, as data, as a table and as a rule file."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import polars as pl

from rulekit.errors import SettingError
from rulekit.files import PathLike, write_text
from rulekit.language.block import Block
from rulekit.language.printer import to_text
from rulekit.language.program import Program
from rulekit.language.rules import Comments, Rule, Yields
from rulekit.language.spelling import name_text
from rulekit.learners.shared.bitsets import members, packed
from rulekit.mining.items import Items
from rulekit.mining.listing import condition_lines
from rulekit.mining.ranking import Ranked
from rulekit.mining.search import HITS, LOG_P, ROWS
from rulekit.progress import log
from rulekit.runtime.recount import rounded
from rulekit.table.privacy import without_rare_values
from rulekit.table.writing import write_batches
from rulekit.wording import amount, count, counted, decimal, paragraphs, percent, table

_SHOWN_BY_REPR = 50
_LONG_TEXT = 600_000  # bytes, past which polars splits lines faster than Python, for all its set-up
_COLUMNS = {
    "rows": count,
    "support": percent,
    "confidence": percent,
    "mean": amount,
    "lift": lambda lift: decimal(lift, 2),
    "leverage": amount,
    "p_value": lambda p: f"{p:.1g}" if p >= 1e-300 else "<1e-300",
}


@dataclass(frozen=True, eq=False, repr=False)
class MinedRules:
    """Rules, the best first. They overlap, and each one's figures are of all the rows it covers."""

    _items: Items
    _found: Ranked
    by: str
    alpha: float | None  # None if the rules were not tested
    incomplete: str | None  # why the search stopped early, if it did

    def __len__(self) -> int:
        return len(self._found.rules)

    def __iter__(self) -> Iterator[dict[str, object]]:
        # Written out, a dictionary is made in a third of the time that polars takes.
        a, b, c, d, e, f, g, h = self._frame.columns
        return (
            {a: s, b: t, c: u, d: v, e: w, f: x, g: y, h: z}
            for part in self._frame.iter_slices()
            for s, t, u, v, w, x, y, z in zip(*(column.to_list() for column in part.get_columns()))
        )

    def __str__(self) -> str:
        return self._text(len(self))

    def __repr__(self) -> str:
        return self._text(_SHOWN_BY_REPR)

    def to_frame(self) -> pl.DataFrame:
        """A polars frame with a row for each rule."""
        return self._frame.clone()

    def to_dict(self) -> dict[str, object]:
        training = self._items.training
        return {
            "rows": self._items.n_observed,
            "target": training and training.output.name,
            "by": self.by,
            "alpha": self.alpha,
            "incomplete": self.incomplete,
            "rules": list(self),
        }

    def save(self, path: PathLike) -> None:
        """Write the segments as a rule file if the name ends in .rules, or else the table."""
        if Path(path).suffix.lower() == ".rules":
            write_text(path, to_text(self.to_program()))
        else:
            write_batches([self._frame], str(path), title="rules")

    def to_program(self) -> Program:
        """The segments as a first-match list, the most extreme first, with counts of its own.

        A segment is left out unless its class stands out in the rows that earlier ones leave it.
        """
        items, (rules, figures) = self._items, self._found
        if (training := items.training) is None:
            raise SettingError("only segments make a rule file; give --target")
        output, target, weights = training.output, training.target, training.row_weights
        labels = output.classes or ()

        def rule(chosen: np.ndarray, rows: np.ndarray, label: int) -> Rule:
            tests = tuple(items.tests[item] for item in np.sort(chosen[chosen >= 0]))
            counts = np.bincount(training.strata[rows], weights[rows], len(labels) or 1)
            outcome: float = label
            if not labels:
                mean = weights[rows] @ target[rows] / counts[0] if counts[0] else items.moments[0]
                outcome = float(f"{mean:.6g}")
            return Rule(tests, outcome, tuple(rounded(counts).tolist()))

        left, kept = packed(weights > 0), []
        for line in rules[np.argsort(-figures[:, HITS] / figures[:, ROWS], kind="stable")]:
            rows = items.rows_with(line[1:]) & left
            if not rows.any():
                continue
            label = labels.index(items.tests[line[0]].operand) if labels else 0
            own = rule(line[1:], members(rows), label)
            if labels and own.counts[label] / sum(own.counts) <= items.shares[line[0]]:
                continue
            kept.append(own)
            left = left & ~rows
        if len(kept) < len(self):
            hidden = counted(len(self) - len(kept), "segment")
            log.info(f"the rule file leaves out {hidden} that the others account for")
        rest, usual, prior = members(left), 0, []
        if labels:
            totals = np.bincount(target[rest], weights[rest], len(labels))
            totals = totals + training.class_totals / (weights.sum() + 1)
            if items.n_outcomes == 1:
                totals[labels.index(items.tests[0].operand)] = -1
            usual = int(totals.argmax())
            prior = [float(f"{2 * n / training.n_observed:.2g}") for n in training.class_totals]
        kept.append(rule(np.zeros(0, int), rest, usual))
        yields = Yields.LABEL if labels else Yields.NUMBER
        block = replace(Block.of(kept, yields), prior=tuple(prior))
        inputs = tuple(item for item in training.inputs if item.name in block.subjects)
        note = " Mined segments. A row counts under the first one that it matches."
        program = Program(inputs, output, block, header=Comments((note,)))
        return without_rare_values(program, training.table, training.row_counts)

    @cached_property
    def _frame(self) -> pl.DataFrame:
        items, (rules, figures) = self._items, self._found
        n = items.n_rows if items.weights is None else items.weights.sum()
        rows, hits, outcomes = figures[:, ROWS].copy(), figures[:, HITS].copy(), rules[:, 0].copy()
        observed = rows
        if items.copies is not None:
            observed = np.array([items.copies[items.members(r[1:])].sum() for r in rules])
        if items.values is None:
            totals = (items.totals if items.weights is None else items.shares * n).take(outcomes)
            # In place where possible: fresh memory costs more than the arithmetic.
            found, expected = hits * n, np.multiply(rows, totals, out=totals)
            measures = {
                "support": hits / n,
                "confidence": np.divide(hits, rows, out=hits),
                "lift": found / expected,
                "leverage": np.divide(np.subtract(found, expected, out=found), n * n, out=found),
            }
        else:
            usual, excess = items.moments[0], hits * (1 - 2 * outcomes) * items.moments[1]
            means = usual + excess / rows
            lift = means / usual if items.values.min() >= 0 else np.full(len(rows), np.nan)
            measures = {"support": rows / n, "mean": means, "lift": lift, "leverage": excess / n}
        names = items.texts if items.values is None else ["high", "low"]
        numbers = {"rows": observed.astype(np.int64), **measures}
        numbers["p_value"] = np.exp(figures[:, LOG_P])
        columns = [
            self._conditions(),
            pl.Series("outcome", names, pl.String)[pl.Series(outcomes.view(np.uint32))],
            *(pl.Series(name, cells, nan_to_null=True) for name, cells in numbers.items()),
        ]
        return pl.DataFrame(columns)

    def _conditions(self) -> pl.Series:
        """Many rules share a condition, which is written once."""
        text, rows = condition_lines(*self._found, self._items.texts)
        if len(text) < _LONG_TEXT:
            lines = pl.Series(str(text.data, "utf-8").split("\n")[1:], dtype=pl.String)
        else:  # no test holds a bare tab
            read = partial(pl.read_csv, has_header=False, separator="\t", quote_char=None)
            lines = read(text.tobytes(), skip_lines=1, infer_schema=False).to_series().rechunk()
        return lines[pl.Series(rows)].alias("condition")

    def _text(self, most: int) -> str:
        frame = self._frame.head(most)
        names = [name for name in _COLUMNS if name in frame.columns]
        lines = [[*(name.capitalize().replace("P_value", "p") for name in names), "Rule"]]
        for rule in frame.iter_rows(named=True):
            text = f"if {rule['condition']}"
            if self._items.n_outcomes != 1 and self._items.values is None:
                text += f" then {rule['outcome']}"
            lines.append([*(_COLUMNS[name](rule[name]) for name in names), text])
        body = table(lines, ">" * len(names) + "<") if len(self) else None
        if len(self) > most:
            body = f"{body}\n  and {len(self) - most:,} more"
        stopped = self.incomplete and f"The list may be incomplete: {self.incomplete}."
        return paragraphs(self._heading(), body, stopped)

    def _heading(self) -> str:
        items, noun = self._items, "segment" if self._items.n_outcomes else "rule"
        rows = counted(items.n_observed, "basket" if len(items.starts) else "row")
        text = f"{counted(len(self), noun)} in {rows}, by {self.by}"
        if items.values is not None:
            name = name_text(items.tests[0].subject)
            text += f"; the mean of {name} is {amount(items.moments[0])}"
        elif items.n_outcomes == 1:
            text += f"; {items.texts[0]} in {percent(items.shares[0])} of all"
        if items.weights is not None and np.any(items.weights != items.copies):
            text += ".\nRows are real ones; all other figures are by their weights"
        if self.alpha is None:
            return f"{text}.\nThe filters are off, so any may be due to chance."
        return (
            f"{text}.\n{'Each' if len(self) else 'None'} beats its generalisations at the "
            f"{self.alpha * 100:g}% level, corrected for the size of the search."
        )
