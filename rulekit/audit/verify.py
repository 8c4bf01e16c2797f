"""Execute exported scorers, and compare their answers with the reference interpreter's."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import chain, islice

from rulekit.audit.verification.comparing import Expectation, Oracle, ScorerRun, emitted_by, rows_of
from rulekit.audit.verification.own_table import OwnTable
from rulekit.audit.verification.report import Verification
from rulekit.audit.verification.scorers import SqlScorer, opened
from rulekit.audit.verification.witnesses import Witnesses
from rulekit.errors import RulekitError, SettingError
from rulekit.export.fingerprint import fingerprint
from rulekit.export.targets import ExportedScorer
from rulekit.files import PathLike
from rulekit.language.parser import read_source
from rulekit.language.program import Program
from rulekit.language.values import Value
from rulekit.passes.reasons import METHOD, basis
from rulekit.progress import progress
from rulekit.table.data import Data
from rulekit.table.frames import Wanted
from rulekit.table.options import DEFAULT_OPTIONS, ReadOptions
from rulekit.table.reading import inputs_of, is_url, open_frame
from rulekit.wording import as_list

_STRANGE_CONSTANTS = 20
_RESULT_COLUMNS = ("prediction", "rule")  # no value of these names can be emitted
_CONSTANT = re.compile(r"""'([^'\n]*)'|"([^"\n]*)"|(?<![\w.])(-?\d+\.?\d*(?:[eE][-+]?\d+)?)""")


def verify(
    program: Program,
    data: Data | None = None,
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
    """Check fresh exports, or the file `scorer`, on witness rows and on those of `data`.

    `on` names export targets, such as python, or engines: sqlite, duckdb, clickhouse, spark or a
    database's URL. With `table` or `query`, each database also scores a sample of those rows of
    its own, or `all_rows`. `rows` is the most witnesses to build. `emit` and `reasons` are for
    fresh exports, which also give each named text and later step. A scorer that is not SQL is run
    as a program, so check only one you trust.
    """
    if rows is not None and rows < 1:
        raise SettingError(f"the number of witness rows cannot be {rows}; it takes 1 or more")
    file = None if scorer is None else os.fspath(scorer)
    engines: Sequence[str | None] = list(dict.fromkeys(as_list(on)))
    options, own = _own_rows(data, options or DEFAULT_OPTIONS, table, query)
    if own and not any(is_url(engine) or engine == "duckdb" for engine in engines):
        raise SettingError("--table and --query choose rows in a database; give --on its URL")
    if all_rows and not own:
        raise SettingError("--all-rows goes with --on URL and --table or --query")
    engines = engines or ([None] if file else ["python", "sqlite"])
    asked = {"emit": as_list(emit), "reasons": reasons}
    if file and any(asked.values()):
        raise SettingError("a saved scorer is checked on all it gives; leave out --emit, --reasons")
    if not file:
        values = (name for name in program.value_names if name not in _RESULT_COLUMNS)
        asked["emit"] = list(dict.fromkeys([*as_list(emit), *values]))
    asked["columns"] = own and own.columns
    with ExitStack() as stack:
        scorers = [stack.enter_context(opened(program, e, file, **asked)) for e in engines]
        found = Witnesses(program, rows, emitted_by(program, scorers))
        oracle, witnesses = Oracle(program, scorers, found.goals), found.rows
        runs, ours = [ScorerRun(oracle, one, file) for one in scorers], fingerprint(program)
        fresh = _fresh_text(scorers[0]) if file else None
        for run in runs:
            run.result.stale = run.scorer.fingerprint != ours
            run.result.edited = fresh not in (None, run.scorer.text)
            if file and "reason_1" in run.scorer.gives:
                _check_reasons(read_source(file), program, run)
        if fresh is not None:
            strange = found.with_constants(_strange_constants(scorers[0].text, fresh))
            witnesses += islice(strange, found.most_rows)
        tables = {t: OwnTable(t, own) for t in runs if own and isinstance(t.scorer, SqlScorer)}
        n_data_rows, data_cases = _data_cases(oracle, data, options)
        # A user who may not even create a temporary table can still have their own rows checked.
        loading = [t for t in runs if t not in tables or tables[t].takes_rows]
        sizes = (len(witnesses), n_data_rows) if loading else (0, 0)
        with progress("verifying", sum(sizes) * len(loading)) as advance:
            for batch in chain(oracle.batches(witnesses), data_cases) if loading else ():
                for run in loading:
                    run.run(batch)
                    advance(len(batch))
        for own_table in tables.values():
            own_table.verify(witnesses, all_rows)
    results, coverage = tuple(run.result for run in runs), oracle.tracker.coverage()
    return Verification(ours, *sizes, coverage, results, oracle.n_ties, tuple(oracle.ties))


def _own_rows(
    data: Data | None, options: ReadOptions, table: str | None, query: str | None
) -> tuple[ReadOptions, ReadOptions | None]:
    """The options for `data`, and those that choose each database's own rows, if any do."""
    if table is not None or query is not None:
        return options, replace(options, table=table, query=query)
    if is_url(data) or (options.table is None and options.query is None):
        return options, None
    return replace(options, table=None, query=None), options


def _data_cases(
    oracle: Oracle, data: Data | None, options: ReadOptions
) -> tuple[int, Iterator[list[Expectation]]]:
    """A scorer gets each cell as it is, and must answer as `predict` does for the same table."""
    if data is None:
        return 0, iter(())
    inputs, used = oracle.program.inputs, [item.name for item in oracle.inputs]
    frame = open_frame(data, options, Wanted(inputs, used, only=True))
    given, read = (inputs_of(frame, inputs, used, exact) for exact in (True, False))
    return frame.n_rows, oracle.batches(rows_of(given), rows_of(read))


def _check_reasons(text: str, program: Program, run: ScorerRun) -> None:
    """An export records its reasons' method and basis. Those of 0.2.0, the first, record none."""
    recorded = re.search(r"reason_method\W+(\d+)", text)
    if recorded is None or int(recorded[1]) < METHOD:
        run.excuse_reasons()
    elif not re.search(rf"reason_basis\W+{basis(program)}", text):
        run.result.stale = True


def _fresh_text(scorer: ExportedScorer) -> str:
    # The options of a stale export may not suit the rules any more.
    with suppress(RulekitError):
        return scorer.fresh_text()
    return ""


def _strange_constants(text: str, fresh: str) -> list[Value]:
    """The numbers and texts that only a saved scorer has: an edit would test for one of them."""
    usual = set(_CONSTANT.findall(fresh))
    strange = [found for found in dict.fromkeys(_CONSTANT.findall(text)) if found not in usual]
    return [float(n) if n else a or b for a, b, n in strange[:_STRANGE_CONSTANTS]]
