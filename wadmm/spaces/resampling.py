"""Moving stacks of values between two grids with the same bounds."""

from functools import reduce

import numpy as np

from wadmm.checks import Array
from wadmm.spaces.grid import Grid


def pooled(masses: Array, fine: Grid, coarse: Grid) -> Array:
    """Give each coarse cell the mass that it overlaps."""
    values = masses.reshape(-1, *fine.shape)
    for axis, (old, new) in enumerate(zip(fine.shape, coarse.shape, strict=True), 1):
        if old != new:
            edges = np.arange(new + 1) * old / new
            cells = edges[:-1].astype(int) + np.arange(-(-old // new) + bool(old % new))[:, None]
            overlaps = np.maximum(np.minimum(cells + 1, edges[1:]) - np.maximum(cells, edges[:-1]), 0)
            values = _combined(values, axis, np.minimum(cells, old - 1), overlaps)
    return values.reshape(len(masses), -1)


def interpolated(fields: Array, coarse: Grid, fine: Grid) -> Array:
    """Quadratic interpolation, which is exact for the potential of an affine map."""
    values = fields.reshape(-1, *coarse.shape)
    for axis, (old, new, wraps) in reversed(
        list(enumerate(zip(coarse.shape, fine.shape, fine.periodic, strict=True), 1))
    ):
        if old != new:
            places = (np.arange(new) + 0.5) * old / new - 0.5
            middle = places.round() if wraps else places.round().clip(1, old - 2)
            t = places - middle
            weights = np.array([t * (t - 1) / 2, 1 - t**2, t * (t + 1) / 2])
            values = _combined(values, axis, (middle.astype(int) + np.arange(-1, 2)[:, None]) % old, weights)
    return values.reshape(len(fields), -1)


def _combined(values: Array, axis: int, cells: Array, weights: Array) -> Array:
    """Along an axis, out[i] = Σₖ weights[k, i]·values[cells[k, i]]."""
    if values.shape[axis] <= 256:
        matrix = np.zeros((cells.shape[1], values.shape[axis]))
        np.add.at(matrix, (np.arange(len(matrix)), cells), weights)
        if axis == values.ndim - 1:
            return values @ matrix.T
        lines = values.reshape(*values.shape[: axis + 1], -1)
        return (matrix @ lines).reshape(*values.shape[:axis], -1, *values.shape[axis + 1 :])
    along = weights.reshape(*weights.shape, *[1] * (values.ndim - 1 - axis))
    return reduce(
        np.add, (weight * values.take(cell, axis) for cell, weight in zip(cells, along, strict=True))
    )
