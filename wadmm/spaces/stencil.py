"""Differences between neighbouring cells of a grid, which do not cross walls or obstacles."""

from collections.abc import Iterator

import numpy as np

from wadmm.checks import Array
from wadmm.spaces.grid import Grid


class Stencil:
    """For each axis, the flat indices of every cell's two neighbours. A missing one is the cell itself."""

    def __init__(self, grid: Grid, blocked: Array | None) -> None:
        self.grid, self._sides = grid, []
        cells = np.arange(grid.size)
        for axis, (_, count, wraps) in enumerate(grid.axes):
            places = np.arange(count) + np.array([[-1], [1]])
            pair = np.array(
                [
                    cells.reshape(grid.shape).take(p, axis, mode="wrap" if wraps else "clip").ravel()
                    for p in places
                ]
            )
            self._sides.append(pair if blocked is None else np.where(blocked | blocked[pair], cells, pair))
        self.at_walls = np.any([pair == cells for pair in self._sides], axis=(0, 1))

    def outflow(self, mass: Array, potential: Array) -> Array:
        """−∇·(mass ∇potential): the rate at which a drift down the potential empties each cell."""
        axes = zip(self._sides, self.rises(potential), self.grid.spacing, strict=True)
        return -np.sum(
            [(rises * (mass[pair] + mass)).sum(0) / (2 * step**2) for pair, rises, step in axes], axis=0
        )

    def rises(self, values: Array) -> Iterator[Array]:
        """For each axis, the two neighbours' values less the cell's own."""
        return (values[pair] - values for pair in self._sides)

    def bends(self, values: Array) -> Iterator[Array]:
        """For each axis, how far each cell stands above its neighbours, if one of them does so too."""
        for pair, rises in zip(self._sides, self.rises(values), strict=True):
            bend = -rises.sum(0)
            yield np.maximum(np.minimum(bend, bend[pair].max(0)), 0)

    def roughness(self, mass: Array) -> float:
        """The L1 size of what the grid barely resolves, from sixth differences."""
        total = 0.0
        for pair in self._sides:
            rest = mass
            for _ in range(3):
                rest = rest / 2 - rest[pair].sum(0) / 4
            total += float(np.abs(rest).sum())
        return total

    def chambers(self) -> Array:
        """For each cell, the number of the connected region that it lies in."""
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        size, ahead = self.grid.size, np.concatenate([pair[1] for pair in self._sides])
        links = coo_array((np.ones(len(ahead)), (np.arange(len(ahead)) % size, ahead)), (size, size))
        return connected_components(links, directed=False)[1]
