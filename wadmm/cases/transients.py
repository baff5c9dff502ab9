"""The dissertation's two PDEs in physical time, beside the ADMM iterates of its Figures 7.5 and 7.6."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from wadmm.cases import annulus, fokker_planck
from wadmm.checks import Array
from wadmm.files.atomic import PathLike
from wadmm.problems.flow import flow
from wadmm.problems.solve import solve
from wadmm.results.report import Report
from wadmm.results.trajectory import Trajectory
from wadmm.runtime.pool import Pool
from wadmm.runtime.watching import State
from wadmm.spaces.grid import Grid
from wadmm.summands.entropy import Entropy
from wadmm.summands.potential import Potential
from wadmm.summands.summand import Summand

_SHOWN_ITERATES = (1, 3, 10, 30, 100)


def fokker_planck_flow(ranks: Pool | None) -> Report:
    """Five Gaussians relax into a double well, beside the iterates of the printed ADMM."""
    summands = [Potential(fokker_planck.double_well), Entropy(1.0)]
    return _compare(summands, fokker_planck.GRID, [0, 0.05, 0.1, 0.25, 1], ranks)


def annulus_flow(ranks: Pool | None) -> Report:
    """Five Gaussians gather into a ring, beside the iterates of the printed ADMM."""
    *_, summands = annulus.GROUPINGS.values()
    return _compare(summands, annulus.GRID, [0, 0.5, 1, 2, 5], ranks)


def _compare(summands: Sequence[Summand], grid: Grid, shown: list[float], ranks: Pool | None) -> Report:
    start = fokker_planck.five_gaussians
    iterates: dict[int, Any] = {}

    def keep(state: State) -> None:
        if state.iteration in _SHOWN_ITERATES:
            iterates[state.iteration] = state.mass

    path = flow(summands, grid, start, np.union1d(shown, np.linspace(0, shown[-1], 21).round(9)), ranks=ranks)
    steps = _SHOWN_ITERATES[-1]
    solve(summands, grid, initial=start, scheme="printed", tol=0, max_iter=steps, callback=keep, ranks=ranks)
    chosen = np.searchsorted(path.times, shown)
    moments = zip(
        shown, path.expect(lambda x, y: x**2)[chosen], path.expect(lambda x, y: y**2)[chosen], strict=True
    )
    rows = [{"t": t, "mean_x2": float(xx), "mean_y2": float(yy)} for t, xx, yy in moments]
    return Report(path, path.summary() | {"moments": rows}, partial(_draw, path, chosen, iterates))


def _draw(path: Trajectory, chosen: Array, iterates: dict[int, Array], file: PathLike) -> None:
    from wadmm.results import film, plots

    if Path(file).suffix.lower() == ".gif":
        path.plot(file)
        return
    with plots.canvas(file, size=(13, 7.5)) as figure:
        layout = figure.add_gridspec(3, len(chosen), height_ratios=(3, 3, 2))
        for column, (index, (iteration, mass)) in enumerate(zip(chosen, iterates.items(), strict=True)):
            film.draw_snapshot(figure.add_subplot(layout[0, column]), path, index)
            plots.draw_density(
                below := figure.add_subplot(layout[1, column]), path.space, mass, colour_bar=False
            )
            below.set_title(f"printed ADMM, iterate {iteration}", fontsize=10)
        film.draw_energy(figure.add_subplot(layout[2, :]), path, chosen)
