"""orbital's SQL for a pickled model, and the time it took, as JSON.

orbital pins an older onnx than the other peers need, so benchmarks/sql.py runs this file with the
Python of an environment of its own.
"""

import json
import pickle
import sys
import time

import orbital
import orbital.types
from sklearn.pipeline import Pipeline


def main() -> None:
    model, names, wanted = pickle.load(sys.stdin.buffer)
    features = {name: orbital.types.DoubleColumnType() for name in names}
    exports = []
    for options in wanted:
        start = time.perf_counter()
        parsed = orbital.parse_pipeline(Pipeline([("model", model)]), features)
        sql = orbital.export_sql("data", parsed, **options)
        exports.append((sql, time.perf_counter() - start))
    json.dump(exports, sys.stdout)


if __name__ == "__main__":
    main()
