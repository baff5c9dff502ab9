"""The barycenters of a heart, a donut and an X: of each pair, and of all three."""

from functools import partial
from itertools import combinations

import numpy as np

from wadmm.checks import Array
from wadmm.files.atomic import PathLike
from wadmm.problems.barycenter import barycenter
from wadmm.results.report import Report
from wadmm.runtime.pool import Pool
from wadmm.spaces.fields import cell_masses
from wadmm.spaces.grid import Grid

GRID = Grid([(0, 1), (0, 1)], (128, 128))


def heart(x: Array, y: Array) -> Array:
    u, v = (x - 0.5) / 0.32, (y - 0.46) / 0.32
    return (u**2 + v**2 - 1) ** 3 < u**2 * v**3


def donut(x: Array, y: Array) -> Array:
    return np.abs(np.hypot(x - 0.5, y - 0.5) - 0.3) < 0.09


def cross(x: Array, y: Array) -> Array:
    along, across = np.abs(x + y - 1), np.abs(x - y)
    return (np.minimum(along, across) < 0.1) & (np.maximum(along, across) < 0.68)


SHAPES = {"heart": heart, "donut": donut, "X": cross}


def run(ranks: Pool | None) -> Report:
    blends = {
        " + ".join(names): barycenter([SHAPES[name] for name in names], space=GRID, ranks=ranks)
        for names in [*combinations(SHAPES, 2), SHAPES]
    }
    rows = [
        {"blend": name, "iterations": b.iterations, "objective": b.objective} for name, b in blends.items()
    ]
    masses = {name: cell_masses(name, shape, GRID) for name, shape in SHAPES.items()}
    masses |= {name: blend.mass for name, blend in blends.items()}
    *_, last = blends.values()
    return Report(last, last.summary() | {"barycenters": rows}, partial(_draw, masses))


def _draw(masses: dict[str, Array], path: PathLike) -> None:
    from wadmm.results import plots

    with plots.canvas(path, size=(10, 5.2)) as figure:
        panels = figure.subplot_mosaic([[0, 1, 2, 6, 6], [3, 4, 5, 6, 6]])
        for index, (name, mass) in enumerate(masses.items()):
            plots.draw_density(panels[index], GRID, mass.reshape(GRID.shape), colour_bar=False)
            panels[index].set_title(name, fontsize=10)
            panels[index].set_axis_off()
