"""Point clouds."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wadmm import checks
from wadmm.checks import Array
from wadmm.errors import InputError
from wadmm.spaces.dense import FactoredKernel, point_kernel
from wadmm.spaces.kernel import Kernel
from wadmm.spaces.quadrature import pair_values
from wadmm.spaces.space import Function, Space, evaluate

MOST_POINTS = 10**6
MOST_INTERACTING = 20_000
_PENALTY_RANK = 48


class Cloud(Space):
    """N points in any dimension, one in each row, with the squared distance as the cost.

    ``volumes`` turn masses into densities, and default to 1/N each.
    """

    def __init__(self, points: ArrayLike, volumes: ArrayLike | None = None) -> None:
        self._points = checks.points("points", points)
        self.shape = (len(self._points),)
        if self.size > MOST_POINTS:
            raise InputError(f"points has {self.size:,} rows, and the limit is {MOST_POINTS:,}")
        self.cell_volume = 1 / self.size
        if volumes is not None:
            self.cell_volume = checks.finite_array("volumes", volumes).copy()
            if self.cell_volume.shape not in ((), self.shape):
                raise InputError(
                    f"volumes has shape {self.cell_volume.shape}, but there are {self.size} points"
                )
            checks.refuse("volumes", self.cell_volume <= 0, "is not positive")

    def __repr__(self) -> str:
        return f"Cloud({self.size} points in {self._points.shape[1]}-D)"

    @property
    def points(self) -> Array:
        return self._points

    @property
    def coords(self) -> tuple[Array, ...]:
        return tuple(self._points.T)

    @cached_property
    def wide_epsilon(self) -> float:
        return float(np.sum(np.ptp(self._points, axis=0) ** 2)) / 4 or 1.0

    @cached_property
    def sharp_epsilon(self) -> float:
        distinct = np.unique(self._points, axis=0)
        if len(distinct) == 1:
            return 1.0
        rank = min(2 * distinct.shape[1], 6, len(distinct) - 1)  # a lattice has this many nearest neighbours
        distances, _ = _tree(distinct).query(distinct[:: 1 + len(distinct) // 2000], [rank + 1])
        return float(np.median(distances)) ** 2

    def kernel(self, epsilon: float) -> Kernel:
        return point_kernel(self._points, self._points, epsilon)

    def penalty_kernel(self, epsilon: float) -> Kernel:
        """A wide kernel is cut to low rank, by pivoted Cholesky steps."""
        if epsilon < self.wide_epsilon or self.size <= 4 * _PENALTY_RANK:
            return self.kernel(epsilon)
        factor, missing = np.zeros((_PENALTY_RANK, self.size)), np.ones(self.size)
        pivot = np.sum((self._points - self._points.mean(0)) ** 2, axis=1).argmin()
        for rank in range(_PENALTY_RANK):
            column = np.exp(np.sum((self._points - self._points[pivot]) ** 2, axis=1) / (-2 * epsilon))
            factor[rank] = (column - factor[:rank, pivot] @ factor[:rank]) / np.sqrt(missing[pivot])
            missing -= factor[rank] ** 2
            if missing[pivot := missing.argmax()] < 1e-10:
                break
        return FactoredKernel(factor[: rank + 1])

    def neighbour_pairs(self, values: Array) -> Iterator[tuple[Array, Array]]:
        yield values, values[self._nearest]

    def deposit(self, points: Array, weights: Array) -> Array:
        return np.bincount(_tree(self._points).query(points)[1], weights, self.size)

    def pair_table(self, name: str, function: Function) -> Array:
        if self.size > MOST_INTERACTING:
            needed = f"{8 * self.size**2 / 1e9:.1f} GB"
            raise InputError(
                f"{name} between {self.size:,} points needs {needed}: the limit is {MOST_INTERACTING:,}"
            )
        table, block = np.empty((self.size, self.size)), 1 + 2**20 // self._points.size
        for first in range(0, self.size, block):
            gaps = tuple(axis[first : first + block, None] - axis for axis in self.coords)
            table[first : first + block] = evaluate(name, function, gaps)
        rows, columns = np.nonzero(~np.isfinite(table))
        table[rows, columns] = pair_values(
            name, function, self._points[rows] - self._points[columns], self.cell_sides
        )
        return (table + table.T) / 2

    def record(self) -> dict[str, Any]:
        return {"kind": "Cloud", "points": self._points, "volumes": self.cell_volume}

    @cached_property
    def _nearest(self) -> Array:
        if self._points.shape[1] > 8 or self.size == 1:  # a tree is no faster than trying every pair
            order = np.argsort(self._points[:, 0])  # so each takes the next along one axis
            return np.append(order[1:], order[-2:][0])[np.argsort(order)]
        return _tree(self._points).query(self._points, [2])[1][:, 0]


def _tree(points: Array) -> Any:
    from scipy.spatial import KDTree

    return KDTree(points)
