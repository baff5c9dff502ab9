"""The porous medium equation spreads a mound with a sharp front, against Barenblatt's exact solution."""

import numpy as np

from wadmm.checks import Array
from wadmm.problems.flow import flow
from wadmm.results.report import Report
from wadmm.runtime.pool import Pool
from wadmm.spaces.grid import Grid
from wadmm.summands.power_law import PowerLaw

AGE = 0.02
"""The mound's age at the start."""


def mound(time: float, x: Array, y: Array) -> Array:
    """The solution of ∂ρ/∂t = Δρ², with mass 1."""
    root = np.sqrt(AGE + time)
    return np.maximum(1 / np.sqrt(8 * np.pi) - (x**2 + y**2) / (16 * root), 0) / root


def run(ranks: Pool | None) -> Report:
    grid = Grid([(-2, 2), (-2, 2)], (64, 64))
    path = flow([PowerLaw(1, 2)], grid, mound(0, *grid.coords), np.linspace(0, 0.2, 11), ranks=ranks)
    exact = mound(0.2, *grid.coords)
    error = float(np.abs(path.mass[-1] - exact / exact.sum()).sum())
    return Report(path, path.summary() | {"l1_error": error}, path.plot)
