"""Distances between measures on a grid, taken along each axis."""

import math

import numpy as np

from wadmm.checks import Array
from wadmm.spaces.grid import Grid


def marginal_distance(grid: Grid, mass: Array, target: Array, power: int = 2) -> float:
    """The norm of the marginals' Wasserstein distances. On a line it is the distance itself."""
    total = 0.0
    for axis, spacing in enumerate(grid.spacing):
        sums = [
            np.append(0, np.cumsum(each.clip(0) + 1e-15)) / each.sum()
            for each in _marginals(grid, axis, mass, target)
        ]
        cuts = np.union1d(*sums)
        places = [np.interp((cuts[1:] + cuts[:-1]) / 2, each, np.arange(len(each))) for each in sums]
        total += spacing**2 * (np.diff(cuts) @ np.abs(places[0] - places[1]) ** power) ** (2 / power)
    return math.sqrt(total)


def spread(grid: Grid, mass: Array) -> float:
    """The root of the sum of the variances."""
    total = 0.0
    for axis, x in enumerate(grid.centres):
        (weights,) = _marginals(grid, axis, mass)
        total += weights @ (x - weights @ x) ** 2 + grid.spacing[axis] ** 2 / 12
    return math.sqrt(total)


def _marginals(grid: Grid, axis: int, *masses: Array) -> list[Array]:
    """A circle is cut opposite the last measure's mean direction."""
    cells = grid.shape[axis]
    lines = [np.moveaxis(mass.reshape(grid.shape), axis, 0).reshape(cells, -1).sum(1) for mass in masses]
    turn = round(cells * (0.5 + np.angle(np.fft.rfft(lines[-1], max(cells, 2))[1]) / (2 * math.pi)))
    return [np.roll(line, turn * grid.periodic[axis]) for line in lines]
