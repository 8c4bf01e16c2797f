"""The value of a table of examples, for many rows.

Examples are kept in tiles, one column after another, so that distances vectorise. For the nearest
examples, each tile holds close neighbours, and one whose bounding box is too far away is skipped.
"""

import math

import numpy as np

from rulekit.kernels import helper, kernel
from rulekit.language.examples import FARTHEST, Examples, Method
from rulekit.runtime.compiled.arithmetic import bounded_exp
from rulekit.runtime.compiled.pointers import pointer
from rulekit.threads import in_slices

_TILE = 64
_PAIRS_PER_THREAD = 100_000
_NEAREST, _WEIGHTED, _RADIAL = range(3)


class Neighbours:
    def __init__(self, examples: Examples, n_classes: int) -> None:
        self.method = [Method.NEAREST, Method.WEIGHTED, Method.RADIAL].index(examples.method)
        self.parameter = float(examples.parameter)
        self.is_scaled = np.array([scale is not None for scale in examples.scales])
        self.scales = np.array([scale or 1.0 for scale in examples.scales])
        self.outcomes = np.array(examples.outcomes(n_classes), np.float64, order="C")
        cells = self._scaled(examples.cells)
        order = np.arange(len(cells))
        if self.method != _RADIAL:
            order = _grouped(cells, self.is_scaled)
        self.order = np.append(order, np.full(-len(order) % _TILE, order[-1]))
        self.tiles = cells[self.order].reshape(-1, _TILE, cells.shape[1]).transpose(0, 2, 1).copy()
        # For each column and tile: the least and greatest value, and the most that one must add.
        has_gap = np.isnan(self.tiles).any(axis=2).T
        ends = np.fmin.reduce(self.tiles, axis=2).T, np.fmax.reduce(self.tiles, axis=2).T
        self.boxes = np.ascontiguousarray(np.stack([*ends, np.where(has_gap, 1.0, np.inf)], axis=1))
        self.is_plain = self.is_scaled & ~has_gap.any(axis=1)

    def values(self, columns: np.ndarray) -> np.ndarray:
        rows = self._scaled(columns.T)
        results = np.zeros((len(rows), self.outcomes.shape[1]))
        table = self.tiles, self.boxes, self.order, self.outcomes, self.is_scaled, self.is_plain

        def work(part: slice) -> None:
            _compare(rows[part], results[part], self.method, self.parameter, *table)

        in_slices(work, len(rows), _PAIRS_PER_THREAD // len(self.order) + 1)
        results[~np.isfinite(results)] = np.nan
        return results

    def _scaled(self, cells: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore", under="ignore"):
            scaled = np.divide(cells, self.scales, order="C")
        scaled[(np.abs(scaled) > FARTHEST) & self.is_scaled] = np.nan
        return scaled


def _grouped(cells: np.ndarray, is_scaled: np.ndarray) -> np.ndarray:
    """An order that puts close examples in one tile, by halving along the widest column."""
    known = np.clip(np.nan_to_num(cells, nan=-1.0), -FARTHEST, FARTHEST)
    order, pending = np.arange(len(cells)), [(0, len(cells))]
    while pending:
        start, stop = pending.pop()
        if stop - start > _TILE:
            sample = known[order[start : stop : (stop - start) // 256 + 1]]
            differing = (sample != np.roll(sample, len(sample) // 2, axis=0)).mean(axis=0)
            column = np.where(is_scaled, 2 * sample.var(axis=0), differing).argmax()
            part, half = order[start:stop], (stop - start + _TILE - 1) // _TILE // 2 * _TILE
            part[:] = part[np.argpartition(known[part, column], half)]
            pending += [(start, start + half), (start + half, stop)]
    return order


@kernel
def _compare(
    rows: np.ndarray,
    results: np.ndarray,
    method: int,
    parameter: float,
    tiles: np.ndarray,
    boxes: np.ndarray,
    order: np.ndarray,
    outcomes: np.ndarray,
    is_scaled: np.ndarray,
    is_plain: np.ndarray,
) -> None:
    k = 1 if method == _RADIAL else int(parameter)
    squares, floors = np.empty(_TILE), np.zeros(len(tiles))
    # The k nearest so far, in order; after them, in no order, those that tie with the last.
    best, chosen = np.empty(k), np.empty(len(outcomes) + k, np.int64)
    for r in range(len(rows)):
        row, result, first, n_chosen = rows[r], results[r], 0, k
        if method != _RADIAL:
            first = _find_floors(row, boxes, is_scaled, floors)
        for place in range(k):
            best[place] = math.inf
        for step in range(len(tiles)):
            # Outward from the closest tile, whose neighbours in the order are close too.
            tile = step if method == _RADIAL else _outward(first, step, len(tiles))
            if floors[tile] > best[k - 1]:
                continue
            address = np.int64(tiles.ctypes.data) + tile * tiles.strides[0]
            _find_squares(row, address, is_scaled, is_plain, np.int64(squares.ctypes.data))
            for e in range(min(_TILE, len(outcomes) - tile * _TILE)):
                if method == _RADIAL:
                    _add(result, outcomes, tile * _TILE + e, bounded_exp(-parameter * squares[e]))
                elif squares[e] <= best[k - 1]:
                    n_chosen = _insert(best, chosen, n_chosen, squares[e], order[tile * _TILE + e])
        if method != _RADIAL:
            _average(result, outcomes, best, chosen[:n_chosen], method == _WEIGHTED)


@helper
def _outward(first: int, step: int, n_tiles: int) -> int:
    tile = first + (step + 1) // 2 if step & 1 else first - step // 2
    return tile + n_tiles if tile < 0 else tile - n_tiles if tile >= n_tiles else tile


@helper
def _find_floors(row: np.ndarray, boxes: np.ndarray, is_scaled: np.ndarray, out: np.ndarray) -> int:
    """A squared distance that no example of each tile is below, and the tile with the least.

    Rounding is monotonic, so adding the columns in the same order keeps it a true bound.
    """
    floors, n = pointer(np.int64(out.ctypes.data), np.float64), len(out)
    for tile in range(n):
        floors[tile] = 0.0
    for column in range(len(row)):
        box = pointer(np.int64(boxes.ctypes.data) + column * boxes.strides[0], np.float64)
        x, scaled = row[column], is_scaled[column]
        for tile in range(n):
            below, above, most = box[tile] - x, x - box[n + tile], box[2 * n + tile]
            gap = below if below > 0 else above if above > 0 else 0.0
            term = gap * gap if scaled else 1.0 if gap > 0 else 0.0
            floors[tile] += 1.0 if x != x else term if term < most else most
    least = 0
    for tile in range(n):
        least = tile if floors[tile] < floors[least] else least
    return least


@helper
def _find_squares(
    row: np.ndarray, tile: int, is_scaled: np.ndarray, is_plain: np.ndarray, target: int
) -> None:
    squares, column = pointer(target, np.float64), 0
    for e in range(_TILE):
        squares[e] = 0.0
    while column < len(row):
        cells, x = pointer(tile + 8 * _TILE * column, np.float64), row[column]
        run = 0
        while run < 4 and column + run < len(row) and is_plain[column + run]:
            if math.isnan(row[column + run]):
                break
            run += 1
        if run == 4:
            y, z, w = row[column + 1], row[column + 2], row[column + 3]
            for e in range(_TILE):
                a, b = x - cells[e], y - cells[_TILE + e]
                c, d = z - cells[2 * _TILE + e], w - cells[3 * _TILE + e]
                squares[e] = squares[e] + a * a + b * b + c * c + d * d
        elif is_scaled[column]:
            for e in range(_TILE):
                a = x - cells[e]
                squares[e] += a * a if a == a else 1.0
        else:
            for e in range(_TILE):
                squares[e] += 0.0 if x == cells[e] else 1.0
        column += 4 if run == 4 else 1


@helper
def _insert(
    best: np.ndarray, chosen: np.ndarray, n_chosen: int, square: float, example: int
) -> int:
    """Take in an example that is no farther than the k-th, and return how many are now chosen."""
    place = len(best) - 1
    reach, displaced = best[place], chosen[place]
    if square == reach:
        chosen[n_chosen] = example
        return n_chosen + 1
    while place and (square, example) < (best[place - 1], chosen[place - 1]):
        best[place], chosen[place] = best[place - 1], chosen[place - 1]
        place -= 1
    best[place], chosen[place] = square, example
    if best[-1] < reach or reach == math.inf:
        return len(best)
    chosen[n_chosen] = displaced
    return n_chosen + 1


@helper
def _add(result: np.ndarray, outcomes: np.ndarray, example: int, weight: float) -> None:
    for column in range(len(result)):
        result[column] += weight * outcomes[example, column]


@helper
def _average(
    result: np.ndarray, outcomes: np.ndarray, best: np.ndarray, chosen: np.ndarray, weighted: bool
) -> None:
    first_tied = len(best) - 1
    while first_tied and best[first_tied - 1] == best[-1]:
        first_tied -= 1
    if len(chosen) > len(best):
        chosen[first_tied:].sort()
    total = 0.0
    for place in range(len(chosen)):
        weight, square = 1.0, best[min(place, first_tied)]
        if weighted:
            weight = 1 / math.sqrt(square) if best[0] else 0.0 if square else 1.0
        _add(result, outcomes, chosen[place], weight)
        total += weight
    for column in range(len(result)):
        result[column] /= total
