"""A system that need not be affine in its control, tabulated at a list of controls."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from wadmm.checks import Array
from wadmm.dynamics.coefficients import check_size, drift_and_diffusion, knots_needed, middles, uses_time
from wadmm.dynamics.generator import jump_rates
from wadmm.spaces.grid import Grid

_TIME_TOL = 2e-2  # of a line through the knots; the chain holds each knot's values instead
_PROBES, _LEAST_KNOTS = 256, 8


@dataclass(frozen=True)
class Plant:
    """dx = f dt + √(2D) dw, with f and D functions of (t, *x, *u). ``bounds`` has a row for each input."""

    drift: Any
    diffusion: Any
    bounds: Array
    horizon: float

    @property
    def dearest(self) -> float:
        """The most that any policy can cost."""
        return self.horizon * float((self.bounds**2).max(1).sum()) / 2

    def at(self, time: Any, coords: list[Array], controls: list[Array]) -> list[Array]:
        """The drift along each axis, and then the diffusions."""
        arguments = np.broadcast_arrays(*coords, *controls)
        return drift_and_diffusion(self.drift, self.diffusion, len(coords), time, arguments)

    def knots(self, grid: Grid) -> int:
        """How many times stand for the whole horizon."""
        low, high = np.vstack([grid.bounds, self.bounds]).T
        probes, axes = (
            list(np.random.default_rng(0).uniform(low, high, (_PROBES, len(low))).T),
            len(grid.shape),
        )

        def sample(time: Any) -> list[Array]:
            return self.at(time, probes[:axes], probes[axes:])

        if not uses_time(sample):
            return 1
        needed = knots_needed("drift or diffusion", sample, self.horizon, _TIME_TOL)
        return max(needed, _LEAST_KNOTS) if needed > 1 else 1

    def table(self, points: Array, controls: Array, knots: int) -> Array:
        """``table[knot, point, control]`` is what `at` gives. Points and controls are rows."""
        shape = knots, len(points), len(controls), 2 * points.shape[1]
        check_size("the table of drifts and diffusions", 8.0 * math.prod(shape))
        table = np.empty(shape, np.float32)
        for row, time in zip(table, middles(self.horizon, knots), strict=True):
            for column, values in enumerate(self.at(time, list(points.T[..., None]), list(controls.T))):
                row[..., column] = values
        return table


def move_rates(grid: Grid, table: Array, cells: Array) -> Array:
    """The rates of jumps down and up each axis in turn, from a `Plant.table` at these flat cells."""
    rates, axes, places = np.empty_like(table), len(grid.shape), np.unravel_index(cells, grid.shape)
    for axis, spacing in enumerate(grid.spacing.tolist()):
        rates[..., 2 * axis], rates[..., 2 * axis + 1] = jump_rates(
            table[..., axis], table[..., axes + axis], spacing, 0.0
        )
        if not grid.periodic[axis]:
            rates[..., places[axis] == 0, :, 2 * axis] = 0
            rates[..., places[axis] == grid.shape[axis] - 1, :, 2 * axis + 1] = 0
    return rates
