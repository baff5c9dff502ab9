"""The generator of dx = f dt + √(2D) dw on a grid: jumps between neighbouring cells."""

from typing import Any

import numpy as np

from wadmm.checks import Array
from wadmm.spaces.grid import Grid


def jump_rates(
    drift: Array, diffusion: Any, spacing: float, step: float | None = None
) -> tuple[Array, Array]:
    """The rates of jumps down and up along one axis.

    Their mean is the drift. For time steps of length ``step`` their variance is right too, unless that would
    make a rate negative. In continuous time they are Scharfetter and Gummel's, whose ratio is exact.
    """
    speed, even = drift / spacing, 2 * diffusion / spacing**2
    if step is None:
        size = np.abs(speed) + 1e-150
        spread = size / np.tanh(size / (even + 1e-150))
    else:
        spread = np.maximum(even + step * speed**2, np.abs(speed))
    return (spread - speed) / 2, (spread + speed) / 2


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
        down[~(down > -1e200)], up[~(up > -1e200)] = -2.9, -2.9
        up -= down
    up[log_values < -1e200] = 0
    np.clip(up, -2 * steepest, 2 * steepest, out=up)
    up /= 2 * grid.spacing[axis]
    return up
