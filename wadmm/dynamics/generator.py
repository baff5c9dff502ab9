"""The generator of dx = f dt + √(2D) dw on a grid: jumps between neighbouring cells."""

from typing import Any

import numpy as np

from wadmm.checks import Array
from wadmm.spaces.grid import Grid

NOTHING = -1e200
"""A logarithm below this stands for zero."""


def jump_rate(speed: Array, diffusion: Any, step: float | None = None) -> Array:
    """The rate of jumps along one axis, for a drift and a diffusion in units of cells.

    Jumps up exceed jumps down by the speed. For time steps of length ``step`` the variance is right too,
    unless that would make a rate negative. In continuous time the rates are Scharfetter and Gummel's, whose
    ratio is exact.
    """
    size = np.abs(speed)
    if step is not None:
        return np.maximum(2 * diffusion + step * speed**2, size)
    size += 1e-9 * diffusion + 1e-150
    return size / np.tanh(np.minimum(size / (2 * diffusion + 1e-160), 20).astype(np.float32))


def jump_rates(drift: Array, diffusion: Any, spacing: float, step: float) -> tuple[Array, Array]:
    """The rates of jumps down and up."""
    rate = jump_rate(speed := drift / spacing, diffusion / spacing**2, step)
    return (rate - speed) / 2, (rate + speed) / 2


def along(axis: int, index: int | slice) -> tuple[Any, ...]:
    """An index into one axis."""
    return (*(slice(None),) * axis, index)


def neighbours(grid: Grid, axis: int, values: Array, reach: int) -> Array:
    """Each cell's value of the cell ``reach`` further along. Walls are mirrors."""
    cells = grid.shape[axis]
    return values.take(folded(np.arange(cells) + reach, cells, grid.periodic[axis]), axis)


def folded(places: Array, cells: int, periodic: bool) -> Array:
    """The cells that stand for places beyond the ends of a line."""
    places = places % (cells if periodic else 2 * cells)
    return np.where(places < cells, places, 2 * cells - 1 - places)


def slope(grid: Grid, axis: int, log_values: Array, steepest: float) -> Array:
    """The derivative of a logarithm. What is −inf in a neighbour falls linearly to zero at its face."""
    with np.errstate(invalid="ignore"):
        down, up = (neighbours(grid, axis, log_values, reach) - log_values for reach in (-1, 1))
        down[~(down > NOTHING)], up[~(up > NOTHING)] = -2.9, -2.9
        up -= down
    up[log_values < NOTHING] = 0
    np.clip(up, -2 * steepest, 2 * steepest, out=up)
    up /= 2 * grid.spacing[axis]
    return up
