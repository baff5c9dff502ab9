"""A problem on other cells than it was given on."""

from dataclasses import replace
from typing import Any

import numpy as np

from wadmm.bridges.endpoints import round_obstacles, without_tails
from wadmm.bridges.slabs import Ends
from wadmm.checks import Array
from wadmm.dynamics.chain import product
from wadmm.dynamics.coefficients import Table, compact
from wadmm.dynamics.generator import along
from wadmm.dynamics.system import System
from wadmm.spaces.fields import cell_masses
from wadmm.spaces.grid import Grid
from wadmm.spaces.kernel import log_of
from wadmm.spaces.resampling import interpolated

_COARSENED_FROM = 2**17  # cells


def finer_mass(measure: Any, mass: Array, grid: Grid, finer: Grid) -> Array:
    """A measure on more cells: from its function if it has one, or else from its ``mass`` on ``grid``."""
    if finer == grid:
        return mass
    if not callable(measure):
        measure = interpolated(np.sqrt(mass)[None], grid, finer).reshape(finer.shape).clip(0) ** 2
    return without_tails(cell_masses("a measure", measure, finer).reshape(finer.shape))


def doubled(system: System, ends: Ends, initial: Any, final: Any) -> tuple[System, Ends]:
    """With each cell cut in two along every axis."""
    grid = system.grid
    finer, halves = (
        Grid(grid.bounds, [2 * cells for cells in grid.shape], grid.periodic),
        np.ones((2,) * len(grid.shape)),
    )

    def smoothly(table: Array) -> Array:
        if table[0].size == 1:
            return table
        return compact(
            interpolated(np.broadcast_to(table, (len(table), *grid.shape)), grid, finer).reshape(
                -1, *finer.shape
            )
        )

    toll = None if system.toll is None else np.kron(system.toll, halves)
    system = replace(
        system, grid=finer, drift=Table(list(map(smoothly, system.drift.arrays)), system.horizon), toll=toll
    )
    start, end = finer_mass(initial, ends.initial, grid, finer), finer_mass(final, ends.final, grid, finer)
    if system.blocked is not None:
        start, end = round_obstacles(finer, system.blocked, start, end)
    return system, Ends(start, end, None if ends.cap is None else np.kron(ends.cap, halves / halves.size))


def coarsened(system: System, ends: Ends) -> tuple[System, Ends]:
    """A large problem with half as many cells along each axis that has no noise, and so no least step."""
    grid, quiet = system.grid, system.diffusion(0, system.horizon).diagonal() == 0
    halved = [axis for axis, cells in enumerate(grid.shape) if quiet[axis] and cells >= 48 and cells % 2 == 0]
    if grid.size < _COARSENED_FROM or not halved:
        return system, ends

    def halve(values: Array, logarithm: bool = False) -> Array:
        for axis in (axis for axis in halved if values.shape[axis] > 1):
            values = _between(values, axis, grid, 0.5, logarithm)[along(axis, slice(0, None, 2))]
        return np.ascontiguousarray(values)

    initial, final = (product(halve(log_of(mass), True), np.zeros(())) for mass in (ends.initial, ends.final))
    small = replace(
        system,
        grid=Grid(grid.bounds, initial.shape, grid.periodic),
        drift=Table(
            [np.array([halve(row) for row in table]) for table in system.drift.arrays], system.horizon
        ),
        toll=None if system.toll is None else halve(system.toll),
    )
    return small, Ends(initial, final)


def _between(values: Array, axis: int, grid: Grid, reach: float, logarithm: bool = True) -> Array:
    from wadmm.dynamics.shifts import Shift

    return Shift(values.shape, axis, grid.periodic[axis], np.array(reach))(values, logarithm=logarithm)


def refined(values: Array, grid: Grid) -> Array:
    """Values on the cells of ``grid``, from those on a grid that `coarsened` made."""
    for axis, cells in enumerate(grid.shape):
        if values.shape[axis] < cells:
            halves = [_between(values, axis, grid, side) for side in (-0.25, 0.25)]
            values = np.stack(halves, axis + 1).reshape(
                *values.shape[:axis], cells, *values.shape[axis + 1 :]
            )
    return values
