"""Kernels between sets of sites that have no grid."""

from functools import cached_property

import numpy as np

from wadmm.checks import Array
from wadmm.runtime.threads import in_threads
from wadmm.spaces.kernel import Kernel, MildKernel

MOST_STORED = 2**25
"""Entries of the largest kernel between points that is kept in memory."""

_DROPPED = -345.0  # the log of the smallest factor that is kept, so that no product is denormal
_TRUSTED = 1e-125  # a sum this large owes nothing to the factors that were dropped
_ENTRIES_PER_THREAD = 200_000


class DenseKernel(Kernel):
    """A stored cost matrix. Products go through BLAS, and any that underflows is redone in the log domain."""

    def __init__(self, cost: Array, epsilon: float, transpose: "DenseKernel | None" = None) -> None:
        self._cost, self._epsilon = cost, epsilon
        if transpose is None:
            self._offset = cost.min() / (2 * epsilon)
            self._matrix = np.empty(cost.shape)
            in_threads(self._exponentiate, len(cost), grain=1 + _ENTRIES_PER_THREAD // cost.shape[1])
        else:
            self._offset, self._matrix = transpose._offset, transpose._matrix.T

    def log(self, v: Array) -> Array:
        top = v.max(1, keepdims=True)
        product = np.exp(np.maximum(v - top, _DROPPED)) @ self._matrix.T
        out = np.log(product) + (top - self._offset)
        if product.min() < _TRUSTED:
            from wadmm.spaces.log_sums import from_matrix

            v, cost, wanted = np.require(v, None, ["C", "W"]), self._rows_of_cost, product < _TRUSTED
            in_threads(
                lambda start, stop: from_matrix(v, cost, 0.5 / self._epsilon, wanted, out, start, stop),
                count=len(cost),
                grain=1 + _ENTRIES_PER_THREAD // v.size,
            )
        return out

    @cached_property
    def T(self) -> Kernel:
        return DenseKernel(self._cost.T, self._epsilon, self)

    @cached_property
    def _rows_of_cost(self) -> Array:
        return np.require(self._cost, None, ["C", "W"])

    def _exponentiate(self, start: int, stop: int) -> None:
        block = 1 + 2**15 // self._cost.shape[1]  # each block stays in cache for all four passes
        for first in range(start, stop, block):
            rows = slice(first, min(first + block, stop))
            exponent = np.multiply(self._cost[rows], -0.5 / self._epsilon, out=self._matrix[rows])
            exponent += self._offset
            np.exp(np.maximum(exponent, _DROPPED, out=exponent), out=exponent)


class StreamedKernel(Kernel):
    """The squared distance between points, computed afresh for one row at a time."""

    def __init__(self, rows: Array, columns: Array, epsilon: float) -> None:
        self._rows, self._columns, self._epsilon = rows.T.copy(), columns.T.copy(), epsilon

    def log(self, v: Array) -> Array:
        from wadmm.spaces.log_sums import from_points

        v, out = np.require(v, None, ["C", "W"]), np.empty((len(v), self._rows.shape[1]))
        in_threads(
            lambda start, stop: from_points(
                v, self._rows, self._columns, 0.5 / self._epsilon, out, start, stop
            ),
            count=out.shape[1],
            grain=1 + _ENTRIES_PER_THREAD // v.size,
        )
        return out

    @cached_property
    def T(self) -> Kernel:
        return StreamedKernel(self._columns.T, self._rows.T, self._epsilon)


class FactoredKernel(MildKernel):
    """FᵀF, for a wide matrix F."""

    def __init__(self, factor: Array) -> None:
        self._factor = factor

    def apply(self, values: Array) -> Array:
        return values @ self._factor.T @ self._factor


def squared_distances(rows: Array, columns: Array) -> Array:
    from scipy.spatial.distance import cdist

    return cdist(rows, columns, "sqeuclidean")


def point_kernel(rows: Array, columns: Array, epsilon: float, sharing: int = 1) -> Kernel:
    """The kernel between two sets of points. It is stored if ``sharing`` such kernels would fit."""
    if len(rows) * len(columns) * sharing > MOST_STORED:
        return StreamedKernel(rows, columns, epsilon)
    return DenseKernel(squared_distances(rows, columns), epsilon)
