"""Convolution with a Gaussian of any covariance, in the log domain. Walls reflect."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from wadmm.checks import Array
from wadmm.dynamics.generator import along, folded, neighbours
from wadmm.runtime.threads import in_threads
from wadmm.spaces.grid import Grid
from wadmm.spaces.kernel import MILD_RANGE

RESOLVED = 0.36
"""The least variance, in cells squared, of a Gaussian that its samples represent well."""

_LARGEST_MATRIX = 1024
_CACHED_CELLS = 2**14


class Direction(NamedTuple):
    """Noise along a line, which crosses ``slopes`` cells of each axis for one of ``axis``."""

    axis: int
    variance: float
    slopes: Array

    @property
    def oblique(self) -> bool:
        return int(np.count_nonzero(self.slopes)) > 1


def directions(grid: Grid, covariance: Array) -> list[Direction]:
    """Independent noises that add up to a covariance, by a pivoted Cholesky factorisation."""
    rest = covariance / np.outer(grid.spacing, grid.spacing)
    found: list[Direction] = []
    rounding = 1e-12 * np.sqrt(np.outer(rest.diagonal(), rest.diagonal()))
    while True:
        rest[np.abs(rest) <= rounding] = 0
        axis = int(rest.diagonal().argmax())
        if rest[axis, axis] <= 0:
            return found
        found.append(Direction(axis, float(rest[axis, axis]), slopes := rest[axis] / rest[axis, axis]))
        rest = rest - rest[axis, axis] * np.outer(slopes, slopes)


class Kick:
    """Calling it takes log φ to log E φ(x + noise). It is its own transpose."""

    def __init__(self, grid: Grid, covariance: Array) -> None:
        self._grid, found = grid, directions(grid, covariance)
        self._oblique = [each for each in found if each.oblique]
        self._lines = {
            axis: _Line(grid.shape[axis], variance, grid.periodic[axis])
            for axis, variance, _ in (each for each in found if not each.oblique)
        }
        self._by_products = self._lines and all(
            line.cells <= _LARGEST_MATRIX for line in self._lines.values()
        )

    def __call__(self, v: Array) -> Array:
        for direction in self._oblique:
            v = self._slanted(v, direction)
        top = v.max()
        if self._by_products:
            blurred = self._by_matrices(v, top)
            if blurred.min() > top - MILD_RANGE:
                return blurred
        for axis, line in self._lines.items():
            v = line.log(v, axis)
        return v

    def matrices(self, depth: float) -> list[Array]:
        """One for each axis, if the kick is their product. Entries below exp(−depth) are zero."""
        whole = self._by_products and len(self._lines) == len(self._grid.shape)
        return [self._lines[axis].matrix(depth) for axis in sorted(self._lines)] if whole else []

    def _by_matrices(self, v: Array, top: float) -> Array:
        """Exact wherever the result is within `MILD_RANGE` e-folds of the largest value."""
        first = min(self._lines)
        source = v.reshape(-1, math.prod(v.shape[first:]))
        out, rows = np.empty(source.shape), 1 + _CACHED_CELLS // source.shape[1]
        matrices = [
            (line.matrix(MILD_RANGE + 50), math.prod(v.shape[axis + 1 :]))
            for axis, line in self._lines.items()
        ]

        def work(start: int, stop: int) -> None:
            for block in (slice(rows * each, rows * (each + 1)) for each in range(start, stop)):
                values = source[block] - top
                np.exp(np.maximum(values, -MILD_RANGE - 50, out=values), out=values)
                for matrix, after in matrices:
                    stack = values.reshape(-1, len(matrix), after)
                    values = stack[..., 0] @ matrix if after == 1 else matrix @ stack
                np.add(np.log(values, out=values).reshape(-1, source.shape[1]), top, out=out[block])

        in_threads(work, -(-len(source) // rows), grain=4)
        return out.reshape(v.shape)

    def _slanted(self, v: Array, direction: Direction) -> Array:
        """Sum outwards along the line, until the terms add nothing anywhere."""
        from wadmm.dynamics.shifts import Shift

        grid, (axis, variance, slopes) = self._grid, direction
        total, deviation = v, math.sqrt(variance)
        for far in range(1, grid.shape[axis] + math.ceil(6 * deviation)):
            before = total
            for reach in (-far, far):
                term = neighbours(grid, axis, v, reach)
                for other in set(np.flatnonzero(slopes).tolist()) - {axis}:
                    term = Shift(v.shape, other, grid.periodic[other], np.array(reach * slopes[other]))(term)
                total = np.logaddexp(total, term - far**2 / (2 * variance))
            if far > 5 * deviation and (total <= before + 1e-9).all():
                break
        return total - _log_total(variance)


class _Line:
    """The Gaussian along one axis."""

    def __init__(self, cells: int, variance: float, periodic: bool) -> None:
        self.cells, self._periodic = cells, periodic
        self._variance = min(variance, 8.0 * cells**2)  # beyond this it is flat
        self.matrix = cache(self._matrix)

    def _matrix(self, depth: float) -> Array:
        period = self.cells * (2 - self._periodic)
        far = period + math.ceil(9 * math.sqrt(self._variance))
        gaps = np.arange(-far, far + 1)
        exponents = -(gaps**2) / (2 * self._variance)
        weights = np.exp(np.maximum(exponents, -depth)) * (exponents > -depth)
        turns = sliding_window_view(
            np.tile(np.bincount(gaps % period, weights / weights.sum()), 2), self.cells
        )
        direct = turns[period : period - self.cells : -1]
        return direct.copy() if self._periodic else direct + turns[1 : self.cells + 1]

    def log(self, v: Array, axis: int) -> Array:
        """Exact however widely v ranges. A mirror image beyond the margin is outweighed by its source."""
        from wadmm.spaces.narrow import NarrowAxis

        far = min(38 * self._variance, self.cells + 9 * math.sqrt(self._variance))
        margin = 0 if self._periodic else math.ceil(far)
        padded = v.take(folded(np.arange(-margin, self.cells + margin), self.cells, self._periodic), axis)
        rows = padded.reshape(math.prod(v.shape[:axis]), self.cells + 2 * margin, -1).swapaxes(1, 2)
        blurred = NarrowAxis(rows.shape[2], 1 / (2 * self._variance), self._periodic).log(rows)
        inside = blurred[along(1, slice(margin, margin + self.cells))]
        return (inside - _log_total(self._variance)).reshape(v.shape)


def _log_total(variance: float) -> float:
    """log Σ exp(−k²/2·variance) over all whole k."""
    if variance > 2:
        return math.log(2 * math.pi * variance) / 2
    return math.log(np.exp(-np.minimum(np.arange(-13, 14) ** 2 / (2 * variance), 700)).sum())
