"""Record how a model was made, and tell whether that record still holds."""

import hashlib
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from rulekit.export.fingerprint import fingerprint
from rulekit.language.about import Facts, Provenance, written
from rulekit.language.program import Program
from rulekit.language.values import Kind
from rulekit.table.columns import Column
from rulekit.table.training import Training
from rulekit.threads import in_parallel

_MANY_RULES = 5_000
_BLOCK = 1 << 15  # rows; a matrix's columns are then read from the cache
_MIX = np.uint64(0x9E3779B97F4A7C15)


def with_provenance(program: Program, training: Training, made: Provenance) -> Program:
    """Record the table that the counts come from, and the rules as they now stand.

    `made` fills in what the learner has not recorded itself.
    """
    own = program.provenance
    names = (item.name for item in program.used_inputs)
    # It would slow the fit of a forest by a quarter, so there it only guards recorded figures.
    is_stamped = program.n_rules <= _MANY_RULES or own.held_out
    stamp = fingerprint(program, values=False) if is_stamped else None
    is_same = stamp == own.fingerprint
    provenance = replace(
        replace(made, **written(own)),  # type: ignore[arg-type]
        settings={**(made.settings or {}), **(own.settings or {})} or None,
        weighted=training.is_weighted,
        weight_column=training.weight_column,
        class_weights=[float(f"{factor:.6g}") for factor in training.class_factors] or None,
        rows=training.remote.n_rows if training.remote else training.n_observed,
        data=None if training.is_sample else table_digest(training, names),
        fingerprint=stamp,
        held_out=own.held_out if is_same else None,
    )
    profile = program.profile if is_same else replace(program.profile, score=None)
    return replace(program, provenance=provenance, profile=profile)


def with_held_out(program: Program, figures: Facts) -> Program:
    """Record the figures of a program that has just been learned."""
    stamp = program.provenance.fingerprint or fingerprint(program, values=False)
    provenance = replace(program.provenance, fingerprint=stamp, held_out=figures)
    return replace(program, provenance=provenance)


def held_out_interval(provenance: Provenance) -> tuple[float, float] | None:
    """That of the AUC, unless it was edited into something else."""
    match (provenance.held_out or {}).get("auc_interval"):
        case [int(low) | float(low), int(high) | float(high)]:
            return low, high
    return None


def is_edited(program: Program) -> bool:
    """Whether the rules changed after they were counted, which makes counts and figures stale."""
    recorded = program.provenance.fingerprint
    return recorded is not None and recorded != fingerprint(program, values=False)


def is_training_table(program: Program, training: Training) -> bool:
    """An edit may have changed the inputs in use; the profile still lists those of the fit."""
    choices = [item.name for item in program.used_inputs], list(program.profile.inputs)
    return any(
        program.provenance.data == table_digest(training, names)
        for names in choices
        if all(name in training.table.by_name for name in names)
    )


def table_digest(training: Training, names: Iterable[str]) -> str:
    """A checksum of the labels and some inputs, whatever the order of the rows or columns.

    It tells one table from another, and is no defence against a forged one.
    """
    classes = training.output.classes
    labels = None if classes is None else tuple(map(str, classes))
    columns = [Column("", Kind.TEXT, training.target, labels)]
    columns += (training.table.by_name[name] for name in sorted(names))
    coded = [(column.values, _level_codes(column)) for column in columns]

    def part(start: int) -> int:
        rows, spare = np.zeros((2, min(_BLOCK, training.table.n_rows - start)), np.uint64)
        for values, codes in coded:
            cells = values[start : start + _BLOCK]
            rows += _number_codes(cells, spare.view(float)) if codes is None else codes.take(cells)
            rows *= _MIX
            rows ^= np.right_shift(rows, np.uint64(32), out=spare)
        return int(rows.sum())

    return f"{sum(in_parallel(part, range(0, training.table.n_rows, _BLOCK))) % 2**64:016x}"


def _level_codes(column: Column) -> np.ndarray | None:
    """64 bits for each level and then for a gap, which depend on its value alone."""
    if column.levels is None:
        return None
    if column.kind is not Kind.TEXT:
        return _number_codes(np.array([*column.levels, np.nan], np.float64))
    digests = (hashlib.blake2b(str(level).encode(), digest_size=8) for level in column.levels)
    return np.frombuffer(b"".join(digest.digest() for digest in digests) + bytes(8), "<u8")


def _number_codes(values: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    numbers = np.add(values, 0.0, out=out, dtype=np.float64)
    numbers[np.isnan(numbers)] = np.nan  # a NaN may have any sign and payload
    return numbers.view(np.uint64)
