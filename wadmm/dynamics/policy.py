"""The randomised policy that a value function implies."""

import numpy as np

from wadmm.checks import Array
from wadmm.dynamics.generator import neighbours
from wadmm.spaces.grid import Grid


def combinations(levels: list[Array]) -> Array:
    """Every control, as a row, from each input's levels."""
    return np.stack(np.meshgrid(*levels, indexing="ij"), -1).reshape(-1, len(levels))


def chances(
    grid: Grid,
    rates: Array,
    controls: Array,
    values: Array,
    softness: float,
    cells: Array | slice = slice(None),
) -> Array:
    """For each of these cells, the controls' probabilities: exp(−(½|u|² + Qᵘ·values)/softness), scaled."""
    values = values.reshape(grid.shape)
    rises = [
        neighbours(grid, axis, values, reach) - values for axis in range(values.ndim) for reach in (-1, 1)
    ]
    totals = (rates @ np.reshape(rises, (len(rises), -1)).T[cells, :, None].astype(np.float32))[..., 0]
    totals += (controls**2).sum(1) / 2
    weights = np.exp(np.maximum((totals.min(1, keepdims=True) - totals) / np.float32(softness), -60))
    return weights / weights.sum(1, keepdims=True)
