"""A crowd leaves a room through one door, round a pillar, under a cap on its density."""

import numpy as np

from wadmm.checks import Array
from wadmm.problems.flow import flow
from wadmm.results.report import Report
from wadmm.runtime.pool import Pool
from wadmm.spaces.grid import Grid
from wadmm.summands.congestion import Congestion
from wadmm.summands.entropy import Entropy
from wadmm.summands.potential import Potential

GRID = Grid([(0, 12), (0, 6)], (60, 30))
DOOR = (6.1, 3.0)


def walking_time(x: Array, y: Array) -> Array:
    """How far it is to the door and on to the street, at unit speed. The wall and the pillar are closed."""
    wall = (np.abs(x - DOOR[0]) < 0.1) & (np.abs(y - DOOR[1]) > 0.6)
    pillar = np.hypot(x - 4.2, y - 3) < 0.5
    to_go = np.where(x < DOOR[0], np.hypot(x - DOOR[0], y - DOOR[1]), DOOR[0] - x)
    return np.where(wall | pillar, np.inf, to_go)


def run(ranks: Pool | None) -> Report:
    x, y = GRID.coords
    people = (np.abs(x - 2) < 1.4) & (np.abs(y - 3) < 2)
    summands = [Potential(walking_time), Entropy(0.03), Congestion(0.15)]
    path = flow(summands, GRID, people, np.linspace(0, 7.5, 31), tol=1e-2, ranks=ranks)
    figures = {"outside": float(path.expect(x > DOOR[0])[-1]), "peak_density": float(path.density.max())}
    return Report(path, path.summary() | figures, path.plot)
