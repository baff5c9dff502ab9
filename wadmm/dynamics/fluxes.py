"""The Fokker-Planck operator along one axis: the generator's fluxes, corrected to fourth order.

The correction is limited so that a cell loses mass no faster than in proportion to what it has. Beside
walls it is left out. Where the drift outruns the diffusion, the scheme is upwind of third order.
"""

import math

import numpy as np

from wadmm.checks import Array
from wadmm.dynamics.coefficients import compact
from wadmm.dynamics.generator import jump_rate
from wadmm.runtime.compiling import compiled
from wadmm.spaces.grid import Grid
from wadmm.spaces.lanes import WIDTH, Lanes, inlined, load_some, maximum, minimum, store_some

_LIMIT = 1.5  # the most flux out of a cell, over its mass times its rate of jumps


class Flux:
    def __init__(self, grid: Grid, axis: int) -> None:
        self._spacing, self._periodic, cells = grid.spacing[axis], grid.periodic[axis], grid.shape[axis]
        self._stride, self._work = math.prod(grid.shape[axis + 1 :]), np.zeros(grid.size)
        index = np.moveaxis(np.arange(grid.size).reshape(grid.shape), axis, -1).reshape(-1, cells)
        faces = np.unique(np.array([0, cells - 2, cells - 1]) % cells)  # whose stencils leave the line
        self._odd = index[:, (faces[:, None] + np.arange(-1, 3)) % cells].reshape(-1, 4).copy()
        self._open = np.tile(self._periodic | (faces < cells - 1), len(index))

    def rates(self, drift: Array, diffusion: Array) -> list[Array]:
        """The speed, the rate of jumps and the rate of diffusion, in cells."""
        speed, even = compact(drift) / self._spacing, compact(diffusion) / self._spacing**2
        speed = np.broadcast_to(speed, np.broadcast_shapes(speed.shape, even.shape))
        return [
            np.broadcast_to(each, drift.shape).flatten() for each in (speed, jump_rate(speed, even), even)
        ]

    def add(self, rates: list[Array], mass: Array, change: Array) -> None:
        """Add this axis's part of ∂mass/∂t."""
        _add(*rates, mass, self._stride, self._odd, self._open, self._periodic, self._work, change)


@inlined
def _four(values: Array, cells: tuple[int, int, int, int], count: int) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    a, b, c, d = cells
    return (
        load_some(values, a, count),
        load_some(values, b, count),
        load_some(values, c, count),
        load_some(values, d, count),
    )


@inlined
def _fluxes(
    speed: Array, jumps: Array, even: Array, mass: Array, cells: tuple[int, int, int, int], count: int
) -> Lanes:
    """From the second of four cells in a line to the third, for ``count`` such stencils in a row."""
    _, b, c, _ = cells
    ma, mb, mc, md = _four(mass, cells, count)
    sa, sb, sc, sd = _four(speed, cells, count)
    ea, eb, ec, ed = _four(even, cells, count)
    jb, jc = load_some(jumps, b, count), load_some(jumps, c, count)
    carried = 7.0 * (sb * mb + sc * mc) - sa * ma - sd * md
    spread = 15.0 * (ec * mc - eb * mb) - ed * md + ea * ma
    upwind = (0.5 * (jb + jc) - eb - ec) * (md - ma + 3.0 * (mb - mc))
    most = _LIMIT * maximum(jb, jc)
    return minimum(
        maximum((carried - spread + upwind) * (1 / 12), minimum(0.0 - mc, 0.0) * most),
        most * maximum(mb, 0.0),
    )


@compiled(
    "void(f8[::1], f8[::1], f8[::1], f8[::1], i8, i8[:, ::1], b1[::1], b1, f8[::1], f8[::1])",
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
    size = len(mass)
    for k in range(0, size - 3 * stride, WIDTH):
        count, cells = size - 3 * stride - k, (k, k + stride, k + 2 * stride, k + 3 * stride)
        store_some(fluxes, k + stride, count, _fluxes(speed, jumps, even, mass, cells, count))
    for face in range(len(odd)):
        a, b, c, d = odd[face]
        flux = 0.0
        if periodic:
            store_some(fluxes, b, 1, _fluxes(speed, jumps, even, mass, (a, b, c, d), 1))
            flux = fluxes[b]
        elif is_open[face]:
            flux = ((jumps[b] + speed[b]) * mass[b] - (jumps[c] - speed[c]) * mass[c]) / 2
        fluxes[b] = 0
        change[b] -= flux
        change[c] += flux
    for k in range(size):
        change[k] -= fluxes[k]
    later = change[stride:]
    for k in range(size - stride):
        later[k] += fluxes[k]
