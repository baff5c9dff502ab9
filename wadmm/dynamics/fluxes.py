"""The Fokker-Planck operator along one axis: the generator's fluxes, corrected to fourth order.

The correction is limited so that a cell loses mass no faster than in proportion to what it has. Beside
walls it is left out. Where the drift outruns the diffusion, the scheme is upwind of third order.
"""

import math

import numpy as np
from numba import njit

from wadmm.checks import Array
from wadmm.dynamics.generator import jump_rates
from wadmm.spaces.grid import Grid

_LIMIT = 1.5  # the most flux out of a cell, over its mass times its rate of jumps


class Flux:
    def __init__(self, grid: Grid, axis: int) -> None:
        self._spacing, self._periodic, cells = grid.spacing[axis], grid.periodic[axis], grid.shape[axis]
        self._stride, self._work = math.prod(grid.shape[axis + 1 :]), np.zeros(grid.size)
        index = np.moveaxis(np.arange(grid.size).reshape(grid.shape), axis, -1).reshape(-1, cells)
        faces = np.unique(np.array([0, cells - 2, cells - 1]) % cells)  # whose stencils leave the line
        self._odd = index[:, (faces[:, None] + np.arange(-1, 3)) % cells].reshape(-1, 4).copy()
        self._open = np.tile(self._periodic | (faces < cells - 1), len(index))

    def rates(self, drift: Array, diffusion: Array) -> Array:
        """Rows of the speed, the rate of jumps and the rate of diffusion, in cells."""
        down, up = jump_rates(drift, diffusion, self._spacing)
        return np.array([up - down, up + down, diffusion / self._spacing**2]).reshape(3, -1)

    def add(self, rates: Array, mass: Array, change: Array) -> None:
        """Add this axis's part of ∂mass/∂t."""
        _add(*rates, mass, self._stride, self._odd, self._open, self._periodic, self._work, change)


@njit(inline="always", fastmath=True)
def _flux(speed: Array, jumps: Array, even: Array, mass: Array, a: int, b: int, c: int, d: int) -> float:
    """From cell b to cell c."""
    carried = 7 * (speed[b] * mass[b] + speed[c] * mass[c]) - speed[a] * mass[a] - speed[d] * mass[d]
    spread = 15 * (even[c] * mass[c] - even[b] * mass[b]) - even[d] * mass[d] + even[a] * mass[a]
    upwind = ((jumps[b] + jumps[c]) / 2 - even[b] - even[c]) * (mass[d] - mass[a] + 3 * (mass[b] - mass[c]))
    most = _LIMIT * max(jumps[b], jumps[c])
    return min(
        max((carried - spread + upwind) * (1 / 12), -most * max(mass[c], 0.0)), most * max(mass[b], 0.0)
    )


@njit(
    "void(f8[::1], f8[::1], f8[::1], f8[::1], i8, i8[:, ::1], b1[::1], b1, f8[::1], f8[::1])",
    cache=True,
    fastmath=True,
)
def _add(
    speed: Array,
    jumps: Array,
    even: Array,
    mass: Array,
    stride: int,
    odd: Array,
    is_open: Array,
    periodic: bool,
    fluxes: Array,
    change: Array,
) -> None:
    size, step = len(mass), np.uintp(stride)
    for k in range(size - 3 * stride):
        a = np.uintp(k)
        fluxes[a + step] = _flux(
            speed, jumps, even, mass, a, a + step, a + step + step, a + step + step + step
        )
    for face in range(len(odd)):
        a, b, c, d = odd[face]
        fluxes[b] = flux = 0.0
        if periodic:
            flux = _flux(speed, jumps, even, mass, a, b, c, d)
        elif is_open[face]:
            flux = ((jumps[b] + speed[b]) * mass[b] - (jumps[c] - speed[c]) * mass[c]) / 2
        change[b] -= flux
        change[c] += flux
    for k in range(size):
        change[k] -= fluxes[k]
    later = change[stride:]
    for k in range(size - stride):
        later[k] += fluxes[k]
