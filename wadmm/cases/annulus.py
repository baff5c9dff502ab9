"""Aggregation, drift and porous-medium diffusion settle on a ring, in all four groupings of the terms."""

from functools import partial

import numpy as np

from wadmm.cases.fokker_planck import five_gaussians
from wadmm.files.atomic import PathLike
from wadmm.problems.solve import solve
from wadmm.results.report import Report
from wadmm.results.solution import Solution
from wadmm.runtime.pool import Pool
from wadmm.spaces.grid import Grid
from wadmm.summands.interaction import Interaction
from wadmm.summands.potential import Potential
from wadmm.summands.power_law import PowerLaw
from wadmm.summands.summand import Summand

GRID = Grid([(-2.05, 2.05), (-2.05, 2.05)], (41, 41))

_drift = Potential(lambda x, y: -np.log(np.hypot(x, y)) / 4, average=True)
_interaction = Interaction(lambda x, y: (x**2 + y**2) / 2 - np.log(np.hypot(x, y)))
_diffusion = PowerLaw(0.052, 2)

GROUPINGS: dict[str, list[Summand]] = {
    "drift + diffusion | interaction": [_drift + _diffusion, _interaction],
    "interaction + diffusion | drift": [_interaction + _diffusion, _drift],
    "drift + interaction | diffusion": [_drift + _interaction, _diffusion],
    "drift | interaction | diffusion": [_drift, _interaction, _diffusion],
}


def run(ranks: Pool | None) -> Report:
    solutions = {
        name: solve(split, GRID, initial=five_gaussians, ranks=ranks) for name, split in GROUPINGS.items()
    }
    rows = [
        {
            "grouping": name,
            "iterations": solution.iterations,
            "objective": solution.objective,
            "mean_square_radius": float(solution.expect(lambda x, y: x**2 + y**2)),
            "peak_density": float(solution.density.max()),
        }
        for name, solution in solutions.items()
    ]
    *_, last = solutions.values()
    return Report(last, last.summary() | {"groupings": rows}, partial(_draw, solutions))


def _draw(solutions: dict[str, Solution], path: PathLike) -> None:
    from wadmm.results import plots

    with plots.canvas(path, size=(15, 6.6)) as figure:
        for (above, below), (name, solution) in zip(figure.subplots(2, 4).T, solutions.items(), strict=True):
            plots.draw_density(above, GRID, solution.density)
            plots.draw_residuals(below, solution.history, solution.settings["tol"])
            above.set_title(name, fontsize=10)
