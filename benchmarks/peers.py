"""POT and OTT-JAX, in each of their modes, as functions from a number of iterations to a barycenter."""

import math
import warnings
from functools import cache, partial
from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
import ot
from ott.geometry import geometry, grid
from ott.problems.linear.barycenter_problem import FixedBarycenterProblem
from ott.solvers.linear.discrete_barycenter import FixedBarycenter

import wadmm as wa
from benchmarks import scripts
from benchmarks.timing import fastest

jax.config.update("jax_enable_x64", True)
warnings.filterwarnings("ignore", module="ot")


def modes(masses, space, epsilon):
    """Each mode's name and function. The weights are equal."""
    rows = masses.reshape(len(masses), -1)
    for log in (False, True):
        method = "sinkhorn_log" if log else "sinkhorn"
        options = {"method": method, "stopThr": 0, "warn": False}
        if len(space.shape) == 2:  # POT puts the first and last centres at 0 and 1
            reg = 2 * epsilon / (1 - space.spacing[0]) ** 2
            pot = partial(ot.bregman.convolutional_barycenter2d, masses, reg, stabThr=1e-300, **options)
        elif len(space.shape) == 1:
            cost = space.matrix if isinstance(space, wa.Cost) else ot.dist(space.points)
            pot = partial(ot.barycenter, rows.T.copy(), cost, 2 * epsilon, **options)
        if len(space.shape) < 3:
            yield f"POT {method}", lambda steps, pot=pot: pot(numItermax=steps)
        for precision in (jnp.float32, jnp.float64):
            name = f"OTT-JAX {'log' if log else 'kernel'} {np.dtype(precision)}"
            yield name, _ott(rows, space, epsilon, log, precision)


def _ott(rows, space, epsilon, log, precision):
    wide = precision is jnp.float64

    @cache
    def compiled(steps):
        def solve(rows, sites):
            if len(space.shape) == 1:
                geom = geometry.Geometry(sites, epsilon=2 * epsilon)
            else:
                geom = grid.Grid(x=sites, epsilon=2 * epsilon)
            solver = FixedBarycenter(-1.0, 1, steps, steps, steps, lse_mode=log)
            return solver(FixedBarycenterProblem(geom, rows), jnp.zeros_like(rows)).histogram

        sites = space.centres if len(space.shape) > 1 else getattr(space, "matrix", None)
        sites = ot.dist(space.points) if sites is None else sites
        data = jax.tree.map(lambda array: jnp.asarray(array, precision), (rows, sites))
        return partial(jax.jit(solve).lower(*data).compile(), *data)

    def run(steps):
        with jax.enable_x64(wide):
            return np.asarray(compiled(steps)())

    def prepare(steps):
        with jax.enable_x64(wide):
            compiled(steps)

    run.prepare = prepare
    return run


def costs_of(space):
    return [space.matrix] if isinstance(space, wa.Cost) else [ot.dist(x[:, None]) for x in space.centres]


def fastest_script(masses, space, epsilon, converged, needed, error):
    """The least time of plain NumPy, over precisions and floors, or None if none reaches the error."""
    times = []
    for precision, floor in ((np.float32, 1e-18), *product([float], (1e-30, 1e-60, 1e-100, 1e-150, 1e-300))):
        arrays = masses.astype(precision), [cost.astype(precision) for cost in costs_of(space)]
        with np.errstate(all="ignore"):
            elapsed, mass = fastest(partial(scripts.barycenter, *arrays, epsilon, floor, needed), 1.0)
        if np.abs(mass - converged).sum() <= 1.02 * error:
            times.append(elapsed)
    return min(times, default=None)


def reference(masses, space, epsilon, error):
    """The barycenter by plain Bregman projections, and how many of them come within the error of it."""
    matrices = [np.exp(-cost / (2 * epsilon)) + 1e-280 for cost in costs_of(space)]
    iterates = []
    for mass in scripts.bregman(masses, matrices):
        iterates.append(mass.astype(np.float32))
        if len(iterates) > 9 and np.abs(iterates[-1] - iterates[len(iterates) * 3 // 4]).sum() < error / 30:
            break
    return iterates[-1], next(k for k, each in enumerate(iterates, 1) if np.abs(each - mass).sum() <= error)


def fastest_peer(masses, space, epsilon, converged, needed, error):
    """The least time in which any mode reaches the error, and a description of that mode."""

    def timed(run, steps, budget):
        getattr(run, "prepare", lambda steps: None)(steps)
        with np.errstate(all="ignore"):
            return fastest(lambda: run(steps), budget)

    def is_right(mass):
        return np.abs(mass.ravel() / mass.sum() - converged.ravel()).sum() <= 1.02 * error

    rates = []
    for name, run in modes(masses, space, epsilon):
        elapsed, mass = timed(run, 2, 0.05)
        if np.isfinite(mass).all():
            rates.append((elapsed / 2, name, run))
    best = math.inf, ""
    for rate, name, run in sorted(rates, key=lambda row: row[0]):
        if rate * needed > (8 if best[0] < 1 else 2) * best[0]:  # short trials overstate the rate
            continue
        if np.isfinite(timed(run, 20, 1e-9)[1]).all():
            elapsed, mass = timed(run, needed, 1.0)
            if is_right(mass):
                best = min(best, (elapsed, f"{name}, {needed} iterations"))
    return best
