"""Spaces given by a matrix of costs: meshes, graphs, anything."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wadmm import checks
from wadmm.checks import Array
from wadmm.errors import InputError
from wadmm.spaces.dense import DenseKernel
from wadmm.spaces.kernel import FlatKernel, Kernel
from wadmm.spaces.space import Space


class Cost(Space):
    """``matrix[i, j]`` is the cost from an input's site i to the result's site j.

    It takes the place of the squared distance, and need not be symmetric or square. Each of the N
    sites has volume 1/N. They have no coordinates, so fields must be arrays.
    """

    def __init__(self, matrix: ArrayLike) -> None:
        self.matrix = checks.real_array("matrix", matrix)
        if self.matrix.ndim != 2 or not self.matrix.size:
            raise InputError(f"matrix must have rows and columns, but has shape {self.matrix.shape}")
        self._range = float(self.matrix.max()) - float(self.matrix.min())
        if not np.isfinite(self._range):
            checks.finite_array("matrix", self.matrix)
        self.shape = self.matrix.shape[1:]
        self.cell_volume = 1 / self.size

    def __repr__(self) -> str:
        return f"Cost({len(self.matrix)} x {self.size})"

    @property
    def input_shape(self) -> tuple[int, ...]:
        return self.matrix.shape[:1]

    @cached_property
    def symmetric(self) -> bool:
        return len(self.matrix) == self.size and all(
            np.abs(self.matrix[row : row + 64] - self.matrix[:, row : row + 64].T).max() <= 1e-7 * self._range
            for row in range(0, self.size, 64)
        )

    @property
    def coords(self) -> tuple[Array, ...]:
        raise InputError("a Cost has no coordinates, so it takes only arrays, and has no moments")

    @property
    def wide_epsilon(self) -> float:
        return self._range / 4 or 1.0

    @cached_property
    def sharp_epsilon(self) -> float:
        rows = self.matrix[:: 1 + len(self.matrix) // 500]
        extra = rows - rows.min(1, keepdims=True)
        nearest = np.sort(np.where(extra > 1e-9 * self._range, extra, self._range), axis=1)
        return float(np.median(nearest[:, min(1, self.size - 1)])) or 1.0

    def kernel(self, epsilon: float) -> Kernel:
        return DenseKernel(self.matrix, epsilon)

    def penalty_kernel(self, epsilon: float) -> Kernel:
        """With no cost among the result's own sites, it is flat."""
        return self.kernel(epsilon) if self.symmetric else FlatKernel()

    def neighbour_pairs(self, values: Array) -> Iterator[tuple[Array, Array]]:
        yield values, values[self._nearest]

    def jitter(self, cells: Array, rng: np.random.Generator) -> Array:
        return cells

    def record(self) -> dict[str, Any]:
        return {"kind": "Cost", "matrix": self.matrix}

    @cached_property
    def _nearest(self) -> Array:
        """For each site, another that is close to the input site closest to it."""
        costs = self.matrix[self.matrix.argmin(0)]
        np.fill_diagonal(costs, np.inf)
        return costs.argmin(1)
