"""The kernel of a grid: one Gaussian for each axis, never an N x N matrix.

On a periodic axis the Gaussian is wrapped round the circle, which makes it the heat kernel there.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from wadmm.checks import Array
from wadmm.spaces.kernel import EXACT_SWEEPS, MILD_RANGE, Kernel, MildKernel

_NODES = 32  # Chebyshev nodes; they interpolate a wide Gaussian to rounding error
_LARGEST_MATRIX = 1024


class Axis(NamedTuple):
    """One side of a grid."""

    length: float
    cells: int
    periodic: bool

    def exponent_range(self, epsilon: float) -> float:
        """The largest C/2ε along this axis."""
        return (self.length / (1 + self.periodic)) ** 2 / (2 * epsilon)

    def is_wide(self, epsilon: float) -> bool:
        return epsilon >= self.length**2 / 4.001

    def gaussian(self, points: Array, epsilon: float) -> Array:
        """The kernel between points, which are given as fractions of the length."""
        gaps, variance = points[:, None] - points, epsilon / self.length**2
        if not self.periodic:
            return np.exp(-(gaps**2) / (2 * variance))
        variance = min(variance, 2.0)  # beyond this the wrapped Gaussian is flat
        turns = math.ceil(1 + 9 * math.sqrt(variance))
        return np.exp(-((gaps[..., None] + np.arange(-turns, turns + 1)) ** 2) / (2 * variance)).sum(-1)


def grid_kernel(axes: Sequence[Axis], epsilon: float) -> Kernel:
    """The fastest exact form of the kernel."""
    mild = sum(axis.exponent_range(epsilon) for axis in axes) < MILD_RANGE
    if mild and all(axis.cells <= _LARGEST_MATRIX or axis.is_wide(epsilon) for axis in axes):
        return MildGridKernel(axes, epsilon)
    return NarrowGridKernel(axes, epsilon)


class MildGridKernel(MildKernel):
    """A product of small matrices, of low rank where the Gaussian is wide."""

    def __init__(self, axes: Sequence[Axis], epsilon: float) -> None:
        self._shape = [axis.cells for axis in axes]
        self._factors = [_factor(axis, epsilon) for axis in axes]

    def apply(self, values: Array) -> Array:
        rows = len(values)
        for factor in reversed(self._factors):  # each product brings the last axis to the front
            values = factor @ values.reshape(rows, -1, factor.shape[1]).swapaxes(1, 2)
        trailing = 1
        for cells, factor in zip(reversed(self._shape), reversed(self._factors), strict=True):
            if len(factor) < cells and trailing == 1:
                values = values.reshape(-1, len(factor)) @ factor
            elif len(factor) < cells:
                values = factor.T @ values.reshape(-1, len(factor), trailing)
            trailing *= cells
        return values.reshape(rows, -1)


@lru_cache(maxsize=16)
def _factor(axis: Axis, epsilon: float) -> Array:
    """The axis's kernel matrix or, if that has low rank, a wide F such that the kernel is FᵀF."""
    centres = (np.arange(axis.cells) + 0.5) / axis.cells
    if axis.cells <= _NODES or not axis.is_wide(epsilon):
        return axis.gaussian(centres, epsilon)
    chebyshev = np.polynomial.chebyshev
    nodes = chebyshev.chebpts1(_NODES)
    values, vectors = np.linalg.eigh(axis.gaussian((nodes + 1) / 2, epsilon))
    kept = values > 1e-15 * values[-1]
    series = np.linalg.solve(
        chebyshev.chebvander(nodes, _NODES - 1), vectors[:, kept] * np.sqrt(values[kept])
    )
    return chebyshev.chebval(2 * centres - 1, series)


class NarrowGridKernel(Kernel):
    """Windowed sums in the log domain."""

    def __init__(self, axes: Sequence[Axis], epsilon: float) -> None:
        from wadmm.spaces.narrow import NarrowAxis  # importing numba takes longer than a small solve

        self._axes = [
            NarrowAxis(cells, (length / cells) ** 2 / (2 * epsilon), wraps) for length, cells, wraps in axes
        ]

    def log(self, v: Array) -> Array:
        rows = len(v)
        for axis in reversed(self._axes):
            v = axis.log(v.reshape(rows, -1, axis.cells))
        return v.reshape(rows, -1)


@lru_cache(maxsize=64)
def wall_scaling(axis: Axis, epsilon: float) -> Array:
    """log d along one axis, where d·Γd = 1."""
    return grid_kernel([axis], epsilon).self_scaling(np.zeros((1, axis.cells)), None, EXACT_SWEEPS)[0]
