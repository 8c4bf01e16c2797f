"""The loops of the arithmetic instructions. Arguments are addresses, and `n` is the rows."""

import math

import numpy as np

from rulekit.kernels import helper
from rulekit.language.expressions import EXP_HIGHEST, EXP_LOWEST
from rulekit.runtime.compiled.instructions import Code
from rulekit.runtime.compiled.pointers import pointer


@helper
def add_terms(
    target: int, sources: int, weights: int, n_terms: int, registers: int, size: int, n: int
) -> None:
    total, source, weight = (
        pointer(target, np.float64),
        pointer(sources, np.int64),
        pointer(weights, np.float64),
    )
    for t in range(0, n_terms - 3, 4):
        a, wa = pointer(registers + source[t] * size, np.float64), weight[t]
        b, wb = pointer(registers + source[t + 1] * size, np.float64), weight[t + 1]
        c, wc = pointer(registers + source[t + 2] * size, np.float64), weight[t + 2]
        d, wd = pointer(registers + source[t + 3] * size, np.float64), weight[t + 3]
        for i in range(n):
            total[i] = total[i] + wa * a[i] + wb * b[i] + wc * c[i] + wd * d[i]
    for t in range(n_terms - n_terms % 4, n_terms):
        a, wa = pointer(registers + source[t] * size, np.float64), weight[t]
        for i in range(n):
            total[i] += wa * a[i]


@helper
def add_lookups(sources: int, n_totals: int, table: int, registers: int, size: int, n: int) -> None:
    source = pointer(sources, np.int64)
    outcomes = pointer(registers + source[0] * size, np.uint32)
    # Column by column within a few rows, whose entries then stay in the cache.
    for start in range(0, n, 128):
        for t in range(n_totals):
            total = pointer(registers + source[t + 1] * size, np.float64)
            column = pointer(table + 8 * t, np.float64)
            for i in range(start, min(start + 128, n)):
                total[i] += column[outcomes[i] * n_totals]


@helper
def add_sparse(sources: int, table: int, registers: int, size: int, n: int) -> None:
    source = pointer(sources, np.int64)
    outcomes = pointer(registers + source[0] * size, np.uint32)
    for i in range(n):
        place = np.int64(outcomes[i])
        while True:
            entry = pointer(table + 24 * place, np.float64)
            pointer(registers + source[int(entry[0]) + 1] * size, np.float64)[i] += entry[1]
            place = np.int64(entry[2])
            if not place:
                break


@helper
def position(target: int, sources: int, n_sources: int, registers: int, size: int, n: int) -> None:
    found, source = pointer(target, np.float64), pointer(sources, np.int64)
    wanted = pointer(registers + source[0] * size, np.float64)
    for i in range(n):
        found[i] = math.nan
    for s in range(n_sources - 1, 0, -1):
        candidate = pointer(registers + source[s] * size, np.float64)
        for i in range(n):
            other = found[i]
            found[i] = s - 1.0 if candidate[i] == wanted[i] else other


@helper
def elementwise(code: int, target: int, first: int, second: int, number: float, n: int) -> None:
    out, a, b = pointer(target, np.float64), pointer(first, np.float64), pointer(second, np.float64)
    if code == Code.FILL:
        for i in range(n):
            out[i] = number
    elif code == Code.FINITE_OR:
        for i in range(n):
            x, y = a[i], b[i]
            chosen = y if x != x else x
            out[i] = chosen + (chosen - chosen)
    elif code == Code.MULTIPLY:
        for i in range(n):
            out[i] = a[i] * b[i]
    elif code == Code.DIVIDE:
        for i in range(n):
            out[i] = a[i] / b[i]
    elif code == Code.MIN:
        for i in range(n):
            x, y = a[i], b[i]
            out[i] = x if (x < y) | (x != x) else y
    elif code == Code.MAX:
        for i in range(n):
            x, y = a[i], b[i]
            out[i] = x if (x > y) | (x != x) else y
    elif code == Code.ABS:
        for i in range(n):
            out[i] = abs(a[i])
    elif code == Code.SQRT:
        for i in range(n):
            out[i] = np.sqrt(a[i])
    elif code == Code.EQUALS:
        for i in range(n):
            x = a[i]
            out[i] = (1.0 if x == number else 0.0) + (x - x)
    elif code == Code.EXP:
        for i in range(n):
            out[i] = bounded_exp(a[i])
    else:
        for i in range(n):
            out[i] = math.log(a[i]) if a[i] > 0 else math.nan


@helper
def bounded_exp(x: float) -> float:
    return 0.0 if x < EXP_LOWEST else math.exp(x) if x <= EXP_HIGHEST else math.nan
