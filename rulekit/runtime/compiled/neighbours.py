"""The value of a table of examples, for many rows.

Examples are kept in tiles, one column after another, so that distances vectorise. For the nearest
examples, each tile holds close neighbours, and one whose bounding box is too far away is skipped.
"""

import math
from typing import NamedTuple

import numpy as np

from rulekit.kernels import helper, inlined, kernel
from rulekit.language.examples import FARTHEST, Examples, Method
from rulekit.runtime.compiled.machine import bounded_exp
from rulekit.runtime.compiled.pointers import address_of, pointer
from rulekit.threads import in_slices

_PAIRS_PER_THREAD = 100_000
TILE = 128
_MATCHED, _SCALED, _FOUR_PLAIN = range(3)
_ROUNDING = 2.0**-23  # twice the relative error of a float32


class Tiles(NamedTuple):
    cells: np.ndarray  # float64 (tiles, columns, TILE), scaled
    rough: np.ndarray  # the same in float32
    boxes: np.ndarray  # (columns, 3, tiles): the least and greatest cell, and the most one must add
    order: np.ndarray  # which example is at each place
    outcomes: np.ndarray  # in the examples' own order
    is_scaled: np.ndarray
    is_plain: np.ndarray  # scaled, and without a gap
    radius: float  # no example is farther from the origin, over the scaled columns


class Neighbours:
    def __init__(self, examples: Examples, n_classes: int) -> None:
        self.method, self.parameter = examples.method, examples.parameter
        self.is_scaled = np.array([scale is not None for scale in examples.scales])
        self.scales = np.array([scale or 1.0 for scale in examples.scales])
        cells = self._scaled(examples.cells)
        is_radial = self.method is Method.RADIAL
        order = np.arange(len(cells)) if is_radial else _grouped(cells, self.is_scaled)
        order = np.append(order, np.full(-len(order) % TILE, order[-1]))
        tiles = cells[order].reshape(-1, TILE, cells.shape[1]).transpose(0, 2, 1).copy()
        has_gap = np.isnan(tiles).any(axis=2).T
        ends = np.fmin.reduce(tiles, axis=2).T, np.fmax.reduce(tiles, axis=2).T
        with np.errstate(over="ignore", under="ignore"):
            self.tiles = Tiles(
                tiles,
                tiles.astype(np.float32),
                np.ascontiguousarray(np.stack([*ends, np.where(has_gap, 1.0, np.inf)], axis=1)),
                order,
                np.array(examples.outcomes(n_classes), np.float64, order="C"),
                self.is_scaled,
                self.is_scaled & ~has_gap.any(axis=1),
                float(np.nansum(cells[:, self.is_scaled] ** 2, axis=1).max() ** 0.5),
            )

    def values(self, columns: np.ndarray) -> np.ndarray:
        rows = self._scaled(columns.T)
        results = np.zeros((len(rows), self.tiles.outcomes.shape[1]))

        def work(part: slice) -> None:
            if self.method is Method.RADIAL:
                add_radial(rows[part], results[part], self.tiles, float(self.parameter))
            else:
                weighted = self.method is Method.WEIGHTED
                add_nearest(rows[part], results[part], self.tiles, int(self.parameter), weighted)

        in_slices(work, len(rows), _PAIRS_PER_THREAD // len(self.tiles.order) + 1)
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
        if stop - start > TILE:
            sample = known[order[start : stop : (stop - start) // 256 + 1]]
            differing = (sample != np.roll(sample, len(sample) // 2, axis=0)).mean(axis=0)
            column = np.where(is_scaled, 2 * sample.var(axis=0), differing).argmax()
            part, half = order[start:stop], (stop - start + TILE - 1) // TILE // 2 * TILE
            part[:] = part[np.argpartition(known[part, column], half)]
            pending += [(start, start + half), (start + half, stop)]
    return order


@kernel
def add_radial(rows: np.ndarray, results: np.ndarray, tiles: Tiles, gamma: float) -> None:
    squares, ways = np.empty(TILE), np.empty(rows.shape[1], np.uint8)
    cells, outcomes = tiles.cells, tiles.outcomes
    for r in range(len(rows)):
        row, result = rows[r], results[r]
        _choose_ways(row, tiles.is_scaled, tiles.is_plain, ways)
        for tile in range(len(cells)):
            address = address_of(cells) + tile * cells.strides[0]
            _find_squares(row, ways, address, TILE, address_of(squares), np.float64)
            for e in range(min(TILE, len(outcomes) - tile * TILE)):
                _add(result, outcomes, tile * TILE + e, bounded_exp(-gamma * squares[e]))


@kernel
def add_nearest(
    rows: np.ndarray, results: np.ndarray, tiles: Tiles, k: int, weighted: bool
) -> None:
    """Distances in float32 rule out most examples. The others are then measured exactly."""
    cells, rough, n_examples = tiles.cells, tiles.rough, len(tiles.outcomes)
    exact, guesses = np.empty(1), np.empty(TILE, np.float32)
    floors, ways = np.empty(len(cells)), np.empty(rows.shape[1], np.uint8)
    # The k nearest so far, in order; after them, in no order, those that tie with the last.
    best, chosen = np.empty(k), np.empty(n_examples + k, np.int64)
    for r in range(len(rows)):
        row, n_chosen = rows[r], k
        slack = _ROUNDING * (
            _choose_ways(row, tiles.is_scaled, tiles.is_plain, ways) + tiles.radius
        )
        first = _find_floors(row, tiles.boxes, tiles.is_scaled, floors)
        for place in range(k):
            best[place] = math.inf
        for step in range(len(cells)):
            # Outward from the closest tile, whose neighbours in the order are close too.
            tile = _outward(first, step, len(cells))
            if floors[tile] > best[k - 1]:
                continue
            address = address_of(rough) + tile * rough.strides[0]
            _find_squares(row, ways, address, TILE, address_of(guesses), np.float32)
            limit, n_close = _rough_limit(best[k - 1], slack, len(row)), 0
            for e in range(TILE):
                n_close += guesses[e] <= limit
            for e in range(min(TILE, n_examples - tile * TILE) if n_close else 0):
                if guesses[e] <= limit:
                    address = address_of(cells) + tile * cells.strides[0] + 8 * e
                    _find_squares(row, ways, address, 1, address_of(exact), np.float64)
                    if exact[0] <= best[k - 1]:
                        example = tiles.order[tile * TILE + e]
                        n_chosen = _insert(best, chosen, n_chosen, exact[0], example)
                        limit = _rough_limit(best[k - 1], slack, len(row))
        _average(results[r], tiles.outcomes, best, chosen[:n_chosen], weighted)


@helper
def _rough_limit(square: float, slack: float, n_columns: int) -> np.float32:
    """The most that float32 can make of a squared distance. `slack` is for rounding the cells."""
    reach = math.sqrt(square) + slack
    limit = reach * reach * (1 + _ROUNDING * (n_columns + 4)) + 1e-30
    return np.float32(limit if limit < 1e37 and slack < 1e10 else math.inf)


@helper
def _choose_ways(
    row: np.ndarray, is_scaled: np.ndarray, is_plain: np.ndarray, ways: np.ndarray
) -> float:
    """Settle how to add each column for this row, and return the row's length."""
    run, square = 0, 0.0
    for column in range(len(row) - 1, -1, -1):
        x = row[column]
        run = run + 1 if is_plain[column] and x == x else 0
        ways[column] = _FOUR_PLAIN if run >= 4 else _SCALED if is_scaled[column] else _MATCHED
        square += x * x if is_scaled[column] and x == x else 0.0
    return math.sqrt(square)


@inlined
def _find_squares(
    row: np.ndarray, ways: np.ndarray, address: int, n: int, target: int, width: type
) -> None:
    """The squared distances to `n` examples of one tile, whose cells are floats of this width."""
    squares, cells, column = pointer(target, width), pointer(address, width), 0
    zero, one = width(0), width(1)
    for e in range(n):
        squares[e] = zero
    while column < len(ways):
        x, start = width(row[column]), TILE * column
        if ways[column] == _FOUR_PLAIN:
            y, z, w = width(row[column + 1]), width(row[column + 2]), width(row[column + 3])
            for e in range(n):
                a, b = x - cells[start + e], y - cells[start + TILE + e]
                c, d = z - cells[start + 2 * TILE + e], w - cells[start + 3 * TILE + e]
                squares[e] = squares[e] + a * a + b * b + c * c + d * d
            column += 3
        elif ways[column] == _SCALED:
            for e in range(n):
                a = x - cells[start + e]
                squares[e] += a * a if a == a else one
        else:
            for e in range(n):
                squares[e] += zero if x == cells[start + e] else one
        column += 1


@helper
def _outward(first: int, step: int, n_tiles: int) -> int:
    tile = first + (step + 1) // 2 if step & 1 else first - step // 2
    return tile + n_tiles if tile < 0 else tile - n_tiles if tile >= n_tiles else tile


@helper
def _find_floors(row: np.ndarray, boxes: np.ndarray, is_scaled: np.ndarray, out: np.ndarray) -> int:
    """A squared distance that no example of each tile is below, and the tile with the least.

    Rounding is monotonic, so adding the columns in the same order keeps it a true bound.
    """
    floors, n = pointer(address_of(out), np.float64), len(out)
    for tile in range(n):
        floors[tile] = 0.0
    for column in range(len(row)):
        box = pointer(address_of(boxes) + column * boxes.strides[0], np.float64)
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
