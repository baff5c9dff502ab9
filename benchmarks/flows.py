"""`flow` against FiPy and py-pde, at equal L1 error from exact solutions, on one thread."""

import time

import numpy as np
from threadpoolctl import threadpool_limits

import wadmm as wa
from benchmarks.timing import fastest, ratio, seconds, time_and_memory
from wadmm.cases.barenblatt import mound
from wadmm.runtime.threads import limited_to


def gaussian(t, x, y):
    return np.exp(-((x - 1.5 * np.exp(-t)) ** 2 + (y + np.exp(-t)) ** 2) / (1 - 0.7 * np.exp(-2 * t)))


ORNSTEIN = [wa.Potential(lambda x, y: (x**2 + y**2) / 2), wa.Entropy(0.5)], gaussian, 4, 0.5
BARENBLATT = [wa.PowerLaw(1, 2)], mound, 2, 0.2


def square(problem, cells):
    return wa.Grid([(-problem[2], problem[2])] * 2, cells)


def error(problem, mass):
    exact = problem[1](problem[3], *square(problem, len(mass)).coords)
    return np.abs(mass / mass.sum() - exact / exact.sum()).sum()


def by_wadmm(problem, cells, tol):
    summands, exact, _, end = problem
    grid = square(problem, cells)
    with limited_to(1):
        elapsed, path = fastest(
            lambda: wa.flow(summands, grid, exact(0, *grid.coords), end, tol=tol, progress=False), 0.5
        )
    return elapsed, path.mass[0], path.steps


def by_fipy(problem, cells, steps):
    import fipy

    _, exact, half, end = problem
    started, step = time.perf_counter(), 2 * half / cells
    mesh = fipy.Grid2D(step, step, cells, cells) + np.array([[-half], [-half]])
    values = exact(0, *mesh.cellCenters.value)
    density = fipy.CellVariable(mesh, value=values / (values.sum() * step**2))
    if problem is ORNSTEIN:
        drift = fipy.FaceVariable(mesh, value=mesh.faceCenters.value * ~mesh.exteriorFaces.value, rank=1)
        right = fipy.DiffusionTerm(0.5) + fipy.CentralDifferenceConvectionTerm(drift)
    else:
        right = fipy.DiffusionTerm(2 * density.faceValue)
    equation = fipy.TransientTerm() == right
    for _ in range(steps):
        equation.solve(density, dt=end / steps)
    return time.perf_counter() - started, density.value.reshape(cells, cells).T, steps


def by_py_pde(problem, cells, steps):
    """Explicit Euler steps. Compiling is not timed."""
    import pde

    _, exact, half, end = problem
    grid = pde.CartesianGrid([(-half, half)] * 2, cells)
    equation = pde.PDE({"p": "0.5 * laplace(p) + d_dx(x * p) + d_dy(y * p)"})
    start = pde.ScalarField(grid, exact(0, *square(problem, cells).coords))
    stepper = pde.solvers.EulerSolver(equation, backend="numba").make_stepper(start, end / steps)

    def run():
        stepper(state := start.copy(), 0, end)
        return state.data

    run()
    return *fastest(run, 1), steps


def best(solver, problem, target, trials):
    """The quickest of the (cells, setting) trials that reaches the target. Each grid's get dearer in turn."""
    found = {}
    for cells, setting in trials:
        if cells not in found:
            with threadpool_limits(1):
                elapsed, mass, steps = solver(problem, cells, setting)
            if (reached := error(problem, mass)) <= target:
                found[cells] = elapsed, f"{cells}², {steps} steps, error {reached:.1e}: {seconds(elapsed)}"
    return min(found.values())


def race(name, problem, target, grids, peer, solver, trials, goal):
    ours, how = best(by_wadmm, problem, target, [(n, target * k) for n in grids for k in (4, 2, 1.4, 1, 0.5)])
    theirs, peer_how = best(solver, problem, target, trials)
    return f"{name}, error {target:g}", how, f"{peer}: {peer_how}", ratio(theirs, ours), goal


def ornstein_fipy():
    trials = [(cells, steps) for cells in (96, 128) for steps in (170, 200, 280)]
    yield race("Ornstein-Uhlenbeck", ORNSTEIN, 4e-3, (18, 20, 24), "FiPy", by_fipy, trials, "100x")


def ornstein_py_pde():
    trials = [(cells, int(k * cells**2 / 64)) for cells in (256, 320, 384) for k in (1.1, 2)]
    yield race("Ornstein-Uhlenbeck", ORNSTEIN, 3e-4, (36, 40, 48), "py-pde", by_py_pde, trials, "2x")


def barenblatt_fipy():
    trials = [(cells, steps) for cells in (64, 80, 96) for steps in (280, 400, 560)]
    yield race("Barenblatt", BARENBLATT, 4e-3, (44, 48, 52), "FiPy", by_fipy, trials, "10x")


def annulus():
    code = """
import wadmm as wa
from wadmm.cases import annulus, fokker_planck
*_, summands = annulus.GROUPINGS.values()
path = wa.flow(summands, wa.Grid(annulus.GRID.bounds, 256), fokker_planck.five_gaussians, 10)
wa.is_root() and print(f"{path.steps} steps, E r² = {path.expect(lambda x, y: x**2 + y**2)[0]:.5f}")
"""
    for ranks in (None, 2):
        elapsed, peaks, note = time_and_memory(code, ranks)
        yield (
            f"annulus, 256², to t = 10, {ranks or 1} rank(s)",
            f"{seconds(elapsed)}, {max(peaks):.2f} GB",
            "",
            note,
            "60 s",
        )


def orders():
    runs = [by_wadmm(ORNSTEIN, 128, tol) for tol in (1e-3, 1e-5)]
    (rough, few), (fine, many) = ((error(ORNSTEIN, mass), steps) for _, mass, steps in runs)
    figures = f"{few} steps: {rough:.1e}; {many} steps: {fine:.1e}"
    yield "order in time, 128²", figures, "", f"{np.log(rough / fine) / np.log(many / few):.1f}", "2"
    coarse, finer = (error(ORNSTEIN, by_wadmm(ORNSTEIN, cells, 1e-6)[1]) for cells in (24, 48))
    yield (
        "order in space, tol 1e-6",
        f"24²: {coarse:.1e}; 48²: {finer:.1e}",
        "",
        f"{np.log2(coarse / finer):.1f}",
        "",
    )


BENCHMARKS = [ornstein_fipy, ornstein_py_pde, barenblatt_fipy, annulus, orders]
