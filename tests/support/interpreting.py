"""The reference interpreter's answers for a whole table."""

import numpy as np

from rulekit.runtime.scoring import Scores


def interpret(interpreter, table):
    names = table.by_name
    rows = zip(*(column.stored() for column in names.values())) if names else [()] * table.n_rows
    return [interpreter.run(dict(zip(names, row))) for row in rows]


def reference_scores(interpreter, table):
    answers, n_classes = interpret(interpreter, table), interpreter.program.output.n_classes
    shares = np.array([answer.probabilities for answer in answers])
    predictions = np.array([answer.prediction for answer in answers], np.float64)
    return Scores(
        np.nan_to_num(predictions, nan=-1).astype(np.int64) if n_classes else predictions,
        shares.reshape(len(answers), n_classes) if n_classes else None,
        np.array([answer.outcome for answer in answers], np.int64),
    )
