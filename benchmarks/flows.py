"""`flow` and `propagate` against FiPy, py-pde and plain scripts, at equal L1 error, on one thread.

A contender is a function of a problem, a grid and an effort, and returns a run to be timed. The effort is a
peer's number of steps. For wadmm it divides the default tolerance.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import expm, solve_continuous_lyapunov

import wadmm as wa
from benchmarks import scripts
from benchmarks.timing import fastest, ratio, seconds, time_and_memory
from wadmm.cases.barenblatt import mound
from wadmm.runtime.threads import limited_to

SPIN, SPREAD = np.array([[-1.0, -2], [2, -1]]), np.array([0.5, 0.25])
GRIDS = [round(16 * 2 ** (k / 6)) for k in range(30)]
STEPS = sorted({round(2 ** (k / 3)) for k in range(42)})


def gaussian(t, x, y):
    return np.exp(-((x - 1.5 * np.exp(-t)) ** 2 + (y + np.exp(-t)) ** 2) / (1 - 0.7 * np.exp(-2 * t)))


def rotating(t, x, y):
    """The exact density of dx = SPIN·x dt + √(2·SPREAD) dw."""
    settled, flow = solve_continuous_lyapunov(SPIN, -2 * np.diag(SPREAD)), expm(SPIN * t)
    offsets = np.stack([x, y], -1) - flow @ [1.5, -1]
    precision = np.linalg.inv(settled + flow @ (0.15 * np.eye(2) - settled) @ flow.T)
    return np.exp(-np.einsum("...i,ij,...j", offsets, precision, offsets) / 2)


class Problem(NamedTuple):
    name: str
    exact: object
    half_width: float
    end: float
    summands: list | None
    spin: object = None
    spread: object = None

    def grid(self, cells):
        return wa.Grid([(-self.half_width, self.half_width)] * 2, cells)

    def drift(self, *x):
        return np.tensordot(self.spin, x, 1)

    def error(self, mass):
        exact = self.exact(self.end, *self.grid(len(mass)).coords)
        return np.nan_to_num(np.abs(mass / mass.sum() - exact / exact.sum()).sum(), nan=2)


WELL = [wa.Potential(lambda x, y: (x**2 + y**2) / 2), wa.Entropy(0.5)]
ORNSTEIN = Problem("Ornstein-Uhlenbeck", gaussian, 4, 0.5, WELL, -np.eye(2), [0.5, 0.5])
BARENBLATT = Problem("Barenblatt", mound, 2, 0.2, [wa.PowerLaw(1, 2)])
ROTATING = Problem("`propagate`, rotating", rotating, 4, 1, None, SPIN, SPREAD)


def by_wadmm(problem, grid, effort):
    arguments, options = (grid, problem.exact(0, *grid.coords), problem.end), {"tol": 1e-3 / effort}
    if problem.summands:
        return lambda: wa.flow(problem.summands, *arguments, **options, progress=False).mass[0]
    options |= {"drift": lambda t, *x: problem.drift(*x), "diffusion": problem.spread}
    return lambda: wa.propagate(*arguments, **options, progress=False).mass[0]


def by_fipy(problem, grid, steps):
    """Crank-Nicolson. The porous medium's coefficient is extrapolated to the middle of the step."""
    import fipy

    mesh = fipy.Grid2D(*grid.spacing, *grid.shape) + np.array(grid.bounds)[:, :1]
    start = problem.exact(0, *mesh.cellCenters.value)

    def run():
        density = fipy.CellVariable(mesh, value=start / (start.sum() * grid.cell_volume))
        middle, earlier = density.copy(), density.value.copy()
        spread = 2 * middle.faceValue if problem is BARENBLATT else problem.spread[0]
        implicit, flux = fipy.DiffusionTerm(spread / 2), spread * density.faceGrad
        if problem is not BARENBLATT:
            inward = -problem.drift(*mesh.faceCenters.value) * ~mesh.exteriorFaces.value
            inward = fipy.FaceVariable(mesh, value=inward, rank=1)
            implicit += fipy.CentralDifferenceConvectionTerm(inward / 2)
            flux += inward * density.faceValue
        equation = fipy.TransientTerm() == implicit + flux.divergence / 2
        for _ in range(steps):
            middle.value, earlier = np.maximum(1.5 * density.value - earlier / 2, 0), density.value.copy()
            equation.solve(density, dt=problem.end / steps)
        return density.value.reshape(grid.shape).T

    return run


def by_py_pde(problem, grid, steps):
    """Euler steps, which stability limits as much as its other explicit ones. Compiling is not timed."""
    import pde

    start = pde.ScalarField(pde.CartesianGrid(grid.bounds, grid.shape), problem.exact(0, *grid.coords))
    ((a, b), (c, d)), (along, across) = -problem.spin, problem.spread
    right = f"{along}*d2_dx2(p) + {across}*d2_dy2(p) + d_dx(({a}*x + {b}*y)*p) + d_dy(({c}*x + {d}*y)*p)"
    solver = pde.solvers.EulerSolver(pde.PDE({"p": right}), backend="numba")
    stepper = solver.make_stepper(start, problem.end / steps)

    def run():
        stepper(state := start.copy(), 0, problem.end)
        return state.data

    return run


def by_script(method, problem, grid, steps):
    start = problem.exact(0, *grid.coords)
    if problem is BARENBLATT:
        return partial(method, grid, start, problem.end, steps)
    return lambda: method(scripts.generator(grid, problem.drift, problem.spread), start, problem.end, steps)


def stable_steps(problem, cells):
    """The fewest Euler steps that do not blow up."""
    spread = 4 * mound(0, 0, 0) if problem is BARENBLATT else sum(problem.spread)
    return int(2 * spread * problem.end / problem.grid(cells).cell_volume) + 1


def quickest(contender, problem, target, grids, efforts):
    """The least time to reach the target, and how. The next two efforts must reach it too, so that errors
    in space and time cannot pass by cancelling.
    """
    found, first = [], None
    with limited_to(1), np.errstate(all="ignore"):
        for cells in grids:
            if first and cells > 1.3 * first:
                break
            passed = []
            for effort in efforts(cells):
                error = problem.error((run := contender(problem, problem.grid(cells), effort))())
                if contender is by_wadmm and effort >= 10 and error > target:  # the grid is at fault
                    break
                passed = [*passed, (run, effort, error)] if error <= target else []
                if len(passed) == 3:
                    (run, effort, error), *_ = passed
                    how = f"tol {1e-3 / effort:.1g}" if contender is by_wadmm else f"{effort} steps"
                    found.append((fastest(run, 1)[0], f"{cells}², {how}, error {error:.1e}"))
                    break
            first = first or (cells if found else None)
    return min(found)


def race(problem, target, peers):
    """The plain script shows from which grid on a scheme of second order can reach the target."""

    def explicit(cells):
        return [round(k * stable_steps(problem, cells)) for k in (0.8, 1, 1.2, 1.5, 2, 3, 4, 6)]

    def implicit(cells):
        return STEPS[4:23]

    def first_fit(contender, grids):
        runs = ((n, contender(problem, problem.grid(n), 3 * stable_steps(problem, n))) for n in grids)
        return next(cells for cells, run in runs if problem.error(run()) <= target)

    plain = partial(by_script, scripts.porous_medium if problem is BARENBLATT else scripts.heun)
    least = GRIDS.index(first_fit(plain, GRIDS))
    contenders = {"a NumPy script": (plain, explicit), "FiPy": (by_fipy, implicit)}
    contenders["a SciPy script"] = partial(by_script, scripts.crank_nicolson), implicit
    contenders["py-pde"] = by_py_pde, explicit
    ours, how = quickest(by_wadmm, problem, target, GRIDS, lambda cells: (1, 3, 10, 30, 100))
    for name, goal in peers.items():
        contender, efforts = contenders[name]
        grids = GRIDS[least - 1 :]
        if "py-pde" in name:  # each trial compiles for seconds, and finer grids only slow an explicit scheme
            grids = [first_fit(contender, grids)]
        theirs, peer = quickest(contender, problem, target, grids, efforts)
        yield (
            f"{problem.name}, error {target:g}",
            f"{how}: {seconds(ours)}",
            f"{name}, {peer}: {seconds(theirs)}",
            ratio(theirs, ours),
            goal,
        )


SCRIPTS = {"a NumPy script": "2x", "a SciPy script": "2x"}
PY_PDE = {"py-pde": "2x"}


def ornstein():
    yield from race(ORNSTEIN, 4e-3, {"FiPy": "100x"} | SCRIPTS)
    yield from race(ORNSTEIN, 3e-4, SCRIPTS | PY_PDE)


def barenblatt():
    yield from race(BARENBLATT, 4e-3, {"FiPy": "10x", "a NumPy script": "2x"})


def propagation():
    yield from race(ROTATING, 3e-3, SCRIPTS | PY_PDE)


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
    def measured(cells, tol):
        grid = ORNSTEIN.grid(cells)
        path = wa.flow(WELL, grid, gaussian(0, *grid.coords), ORNSTEIN.end, tol=tol, progress=False)
        return ORNSTEIN.error(path.mass[0]), path.steps

    (rough, few), (fine, many) = (measured(128, tol) for tol in (1e-3, 1e-5))
    figures = f"{few} steps: {rough:.1e}; {many} steps: {fine:.1e}"
    yield "order in time, 128²", figures, "", f"{np.log(rough / fine) / np.log(many / few):.1f}", "2"
    (coarse, _), (finer, _) = (measured(cells, 1e-6) for cells in (24, 48))
    figures = f"24²: {coarse:.1e}; 48²: {finer:.1e}"
    yield "order in space, tol 1e-6", figures, "", f"{np.log2(coarse / finer):.1f}", ""


BENCHMARKS = [ornstein, barenblatt, propagation, annulus, orders]
