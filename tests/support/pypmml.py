"""Run PMML on pypmml, the second engine, as `verify` runs it on JPMML."""

import datetime
from contextlib import nullcontext

from rulekit.export.request import recorded
from rulekit.export.targets import Reply, answer_parts, rank_names
from rulekit.export.toolchains import label_word


class Scorer:
    name, version, keeps_types = "pypmml", "", True

    def __init__(self, program, text):
        from pypmml import Model

        self.program, self.text, self.model = program, text, Model.fromString(text)
        self.fingerprint, options = recorded(text)
        self.more = [*options.emit, *rank_names(options.reasons)]
        self.gives, self.outputs = answer_parts(program, self.more), self.model.outputNames
        self.labels = {label_word(label): label for label in program.output.classes or ()}

    def holds(self, row):
        return True

    def replies(self, rows):
        return [[self._reply(row)] for row in rows]

    def _reply(self, row):
        cells = {k: str(v) if isinstance(v, datetime.date) else v for k, v in row.items()}
        found = self.model.predict(cells)
        rule, *rest, label = (v if v == v else None for v in map(found.get, self.outputs))
        n_classes = len(self.labels)
        if n_classes and label is not None:
            label = self.labels[label_word(label)]
        more = dict(zip(self.more, rest[n_classes:], strict=True))
        return Reply(label, rest[:n_classes] or None, rule, more=more)


def run_all(exports):
    """One JVM serves every test, and ends with this process."""
    return nullcontext([Scorer(*export) for export in exports])
