"""Which interpreter scores a table."""

import subprocess
import sys

SCRIPT = """
import numpy as np
from rulekit.language.parser import parse
from rulekit.runtime.scoring import Scorer
from rulekit.table.columns import Matrix

text = "rulekit 1 input x: number output y: {0, 1} rules { if x > 0 then 1 else 0 }"
scorer = Scorer(parse(text))
table, calls = Matrix(np.ones((2_000, 1)), {"x": 0}), 0
while scorer._compiled is None:
    assert scorer.score(table).predictions.all()
    calls += 1
print(calls)
"""


def test_the_choice_is_the_same_whatever_was_imported():
    calls = [
        int(subprocess.check_output([sys.executable, "-c", start + SCRIPT]))
        for start in ("", "import rulekit.runtime.compiled.scorer")
    ]
    assert calls[0] == calls[1] > 1
