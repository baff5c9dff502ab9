"""`solve` against the printed scheme, at scale, and from a cold start."""

import tempfile
from functools import partial

import wadmm as wa
from benchmarks.timing import fastest, python, seconds, time_and_memory
from wadmm.cases import annulus
from wadmm.cases.fokker_planck import GRID, double_well, five_gaussians

PRINTED = {"scheme": "printed", "alpha": 12, "tau": 150, "epsilon": 0.05, "inner_rounds": 3, "tol": 0}

LARGE = """
import numpy as np, wadmm as wa
from wadmm.cases.fokker_planck import double_well
grid = wa.Grid([(-2, 2), (-2, 2)], {cells})
solution = wa.solve([wa.Potential(double_well), wa.Entropy(1)], grid)
exact = np.exp(-double_well(*grid.coords))
wa.is_root() and print(f"L1 error {{np.abs(solution.mass - exact / exact.sum()).sum():.0e}}")
"""


def against_printed():
    """The printed scheme is biased, so there is no equal accuracy at which to compare the times."""
    problems = [("Gibbs, 41²", [wa.Potential(double_well), wa.Entropy(1)], GRID, 5000)]
    problems += [("annulus", list(annulus.GROUPINGS.values())[-1], annulus.GRID, 10_000)]
    for name, summands, grid, steps in problems:
        solve = partial(wa.solve, summands, grid, initial=five_gaussians, progress=False)
        settled = solve(tol=1e-9).mass
        runs = fastest(solve), fastest(partial(solve, max_iter=steps, **PRINTED))
        ours, printed = (
            f"{run.iterations} iterations, L1 error {abs(run.mass - settled).sum():.1g}: {seconds(elapsed)}"
            for elapsed, run in runs
        )
        yield name, ours, f"printed, {printed}", "", ""


def large():
    for cells, ranks, target in [(1024, None, "20 s, 1 GB"), (1024, 2, "20 s, 1 GB"), (3240, None, "")]:
        elapsed, peaks, error = time_and_memory(LARGE.format(cells=cells), ranks)
        yield (
            f"Gibbs, {cells}², {ranks or 1} rank(s)",
            f"{seconds(elapsed)}, {max(peaks):.2f} GB",
            "",
            error,
            target,
        )


def cold_start():
    yield "`import wadmm`", seconds(fastest(lambda: python("-c", "import wadmm"))[0]), "", "", "0.5 s"
    with tempfile.TemporaryDirectory() as folder:
        command = ["-m", "wadmm", "example", "fokker-planck", "--ranks", "3", "-o", f"{folder}/picture.png"]
        yield (
            "three-rank example, with its picture",
            seconds(fastest(lambda: python(*command), 4)[0]),
            "",
            "",
            "3 s",
        )
    with wa.Pool(2) as pool:
        warm, _ = fastest(lambda: wa.solve([wa.Potential(double_well), wa.Entropy(1)], GRID, ranks=pool))
    yield "Gibbs, 41², warm pool of 2", seconds(warm), "", "", ""


BENCHMARKS = [against_printed, large, cold_start]
