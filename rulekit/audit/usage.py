"""How the rows of a table use a program's rules: the part of `check` that needs data."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from rulekit.audit.findings import Finding, about_rule
from rulekit.audit.refit import tested_names
from rulekit.audit.wording import listed, shown
from rulekit.language.block import Block
from rulekit.language.program import Program
from rulekit.language.spelling import name_text
from rulekit.progress import log
from rulekit.runtime.recount import fired, tally
from rulekit.runtime.scoring import Scorer
from rulekit.runtime.streaming import Tally
from rulekit.table.options import DEFAULT_OPTIONS, ReadOptions
from rulekit.table.reading import inputs_of, read_labelled
from rulekit.table.screening import counted
from rulekit.table.sources import open_frame


class Usage:
    def __init__(
        self, program: Program, data: Any, target: Any, weight: Any, options: ReadOptions | None
    ) -> None:
        frame = open_frame(data, options or DEFAULT_OPTIONS)
        used = tested_names(program) | {item.name for item in program.used_inputs}
        self.program, self.scorer = program, Scorer(program)
        self.table = inputs_of(frame, program.inputs, used)
        self.training = None
        if target is not None or frame.find(program.output.name) is not None:
            self.training = read_labelled(
                frame, program, target=target, weight=weight, used=used, new_classes=True
            )
        elif any(block.counts.any() for block in program.blocks):
            name = name_text(program.output.name)
            log.info("%s has no column %s, so the counts are not checked", frame.source, name)

    def reached(self, block: Block) -> set[int]:
        return set(np.unique(fired(self.scorer, block, self.table)).tolist())

    def findings(self, block: Block, dead: Collection[int]) -> Iterator[Finding]:
        positions, reached = np.flatnonzero(block.is_leaf).tolist(), self.reached(block)
        for outcome, position in enumerate(positions):
            if outcome not in reached and outcome not in dead:
                yield about_rule("unreached", block, position, outcome, "is reached by no row")
        if self.training is None or not block.counts.any():
            return
        actual = tally(block, fired(self.scorer, block, self.training.table), self.training)
        stated = np.zeros_like(actual)
        stated[:, : block.counts.shape[1]] = block.counts
        for outcome in np.flatnonzero(~np.isclose(stated, actual, 1e-9, 0).all(axis=1)).tolist():
            ours, theirs = self._counts_text(stated[outcome]), self._counts_text(actual[outcome])
            says = f"has stale counts: {ours} in the file, {theirs} in the data"
            yield about_rule("stale", block, positions[outcome], outcome, says)

    def unknown_values(self) -> Iterator[Finding]:
        seen = Tally()
        seen.add([self.program.subject(column.name) for column in self.table.columns], self.table)
        for name, n_rows in seen.unseen.items():
            if n_rows:
                message = f"{name_text(name)} is not one of its known values in "
                message += f"{counted(n_rows, 'row')}, such as {listed(list(seen.examples[name]))}"
                yield Finding("unknown", message)
        known = self.program.output.n_classes
        if self.training and (labels := (self.training.output.classes or ())[known:]):
            message = (
                f"the data has labels that no rule can give: {listed(list(map(shown, labels)))}"
            )
            yield Finding("unknown", message)

    def _counts_text(self, counts: np.ndarray) -> str:
        classes = self.training and self.training.output.classes
        names = [f"{shown(label)}: " for label in classes] if classes else [""]
        parts = [f"{name}{count:.10g}" for name, count in zip(names, counts.tolist()) if count]
        return f"[{', '.join(parts)}]" if parts else "none"
