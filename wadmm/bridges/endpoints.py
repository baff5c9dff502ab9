"""Checks that a grid can hold a target, and that a system could reach it."""

from functools import partial
from typing import Any

import numpy as np

from wadmm.checks import Array
from wadmm.dynamics.generator import along, neighbours
from wadmm.errors import InputError
from wadmm.results.solution import Solution
from wadmm.spaces.fields import cell_masses, file_of, loaded
from wadmm.spaces.grid import Grid
from wadmm.spaces.space import evaluate
from wadmm.spaces.stencil import Stencil

_SPIKY = 0.45  # of a Gaussian whose deviation is 0.55 of a cell
_TAIL = 1e-12  # of the peak; steering what lies further out costs accuracy, and changes nothing
_NEGLIGIBLE = 1e-3  # mass that is left out without a word


def end_masses(grid: Grid, initial: Any, final: Any) -> tuple[Array, Array]:
    """Both measures, in the grid's shape. The cost of reaching a spike would depend only on the grid."""
    initial, final = (each.mass if isinstance(each, Solution) else each for each in (initial, final))
    name, final = file_of(final) or "final", loaded("final", final, grid.shape)
    if callable(final):
        _check_function(grid, partial(evaluate, name, final))
    start, end = (
        cell_masses(*named, grid).reshape(grid.shape) for named in (("initial", initial), (name, final))
    )
    for axis in range(end.ndim):
        _check_width(grid, end, axis)
    return without_tails(start), without_tails(end)


def without_tails(mass: Array) -> Array:
    return mass * (mass >= _TAIL * mass.max())


def _check_function(grid: Grid, function: Any) -> None:
    """A narrow peak may hide between the cells' centres."""
    for axis, step in enumerate(grid.spacing if grid.size < 2**20 else ()):
        values = function(tuple(x + step / 2 * (each == axis) for each, x in enumerate(grid.coords)))
        if np.isfinite(values).all() and values.min() >= 0 < values.max():
            _check_width(grid, values / values.max(), axis)
    if grid.size < 2**20 and not function(grid.coords).any():
        raise InputError(
            "final is zero at every cell: it lies outside the grid, or is narrower than the grid can hold"
        )


def _check_width(grid: Grid, mass: Array, axis: int) -> None:
    if grid.shape[axis] < 4:
        return
    standing = mass - neighbours(grid, axis, mass, -1) - neighbours(grid, axis, mass, 1)
    if not grid.periodic[axis]:
        for end, inner in ((0, 1), (-1, -2)):
            standing[along(axis, end)] = mass[along(axis, end)] - 12 * mass[along(axis, inner)]
    if standing.clip(0).sum() > _SPIKY * mass.sum():
        raise InputError(
            f"final is narrower than the grid can hold: along axis {axis}, whose cells are "
            f"{grid.spacing[axis]:.3g} wide, it stands in single cells. Use more cells, or widen or smooth "
            "it."
        )


def round_obstacles(grid: Grid, blocked: Array, initial: Array, final: Array) -> tuple[Array, Array]:
    """The measures without their tails on obstacles, scaled so that each chamber keeps its mass."""
    for name, mass in (("initial", initial), ("final", final)):
        if (lost := mass[blocked].sum()) > 10 * _NEGLIGIBLE:
            raise InputError(f"the target is unreachable: {name} has {lost:.1%} of its mass on obstacles")
    chambers = Stencil(grid, blocked.ravel()).chambers()
    start, end = (np.where(blocked, 0, mass).ravel() / mass[~blocked].sum() for mass in (initial, final))
    before, after = np.bincount(chambers, start), np.bincount(chambers, end)
    if (crossing := np.abs(before - after).sum() / 2) > _NEGLIGIBLE:
        raise InputError(
            f"the target is unreachable: {crossing:.1%} of the mass would have to cross obstacles"
        )
    kept = np.minimum(before, after) / np.minimum(before, after).sum()
    return (
        (start * (kept / (before + 1e-300))[chambers]).reshape(grid.shape),
        (end * (kept / (after + 1e-300))[chambers]).reshape(grid.shape),
    )


def check_still_axes(still: list[int], initial: Array, final: Array) -> None:
    """Along axes with neither drift nor control, the marginal can never change."""
    others = tuple(axis for axis in range(initial.ndim) if axis not in still)
    if still and (moved := np.abs((initial - final).sum(others)).sum() / 2) > _NEGLIGIBLE:
        raise InputError(
            f"the target is unreachable: {moved:.1%} of the mass would have to move along axis "
            f"{' or '.join(map(str, still))}, which has neither drift nor gain"
        )
