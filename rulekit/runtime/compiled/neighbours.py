"""The value of a table of examples, for many rows.

Examples are kept in tiles, one column after another, so that distances vectorise. For the nearest
examples, each tile holds close neighbours, and one whose bounding box is too far away is skipped.
"""

import numpy as np

from rulekit.language.examples import FARTHEST, Examples, Method
from rulekit.runtime.compiled.distances import TILE, Tiles, add_nearest, add_radial
from rulekit.threads import in_slices

_PAIRS_PER_THREAD = 100_000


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
