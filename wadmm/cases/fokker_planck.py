"""The steady state of a Fokker-Planck equation with a double well, against the exact Gibbs measure."""

import numpy as np

from wadmm.checks import Array
from wadmm.problems.solve import solve
from wadmm.results.report import Report
from wadmm.runtime.pool import Pool
from wadmm.spaces.grid import Grid
from wadmm.summands.entropy import Entropy
from wadmm.summands.potential import Potential

GRID = Grid([(-2, 2), (-2, 2)], (41, 41))


def double_well(x: Array, y: Array) -> Array:
    return (1 + x**4) / 4 + (y**2 - x**2) / 2


def five_gaussians(x: Array, y: Array) -> Array:
    """The dissertation's starting density."""
    means = [(1, 1), (-1, -1), (1, -1), (-1, 1), (0, 0)]
    return np.sum([np.exp(-((x - a) ** 2 + (y - b) ** 2) / 0.2) for a, b in means], axis=0)


def run(ranks: Pool | None) -> Report:
    solution = solve([Potential(double_well), Entropy(1.0)], GRID, initial=five_gaussians, ranks=ranks)
    exact = np.exp(-double_well(*GRID.coords))
    error = float(np.abs(solution.mass - exact / exact.sum()).sum())
    return Report(solution, solution.summary() | {"l1_error": error}, solution.plot)
