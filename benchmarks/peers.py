"""POT and OTT-JAX, in each of their modes, as functions from a number of iterations to a barycenter."""

import math
import warnings
from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np
import ot
from ott.geometry import geometry, grid
from ott.problems.linear.barycenter_problem import FixedBarycenterProblem
from ott.solvers.linear.discrete_barycenter import FixedBarycenter

import wadmm as wa
from benchmarks.timing import fastest

LONGEST = 40  # seconds; a slower run in the log domain is timed in part, and taken to be right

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


def plain_iterations(masses, space, epsilon, converged, error):
    """How many plain Bregman projections, which both peers use, reach the error. It guides the search."""
    kernel, log_masses = space.kernel(epsilon), np.log(masses.reshape(len(masses), -1) + 1e-300)
    potentials = np.zeros_like(log_masses)
    for steps in range(1, 10**5):
        reach = kernel.T.log(log_masses - kernel.log(potentials))
        potentials = reach.mean(0) - reach
        if np.abs(np.exp(reach.mean(0)) - converged.ravel()).sum() <= error:
            return steps
    raise RuntimeError("plain iterations did not converge")


def fastest_peer(masses, space, epsilon, converged, error):
    """The least time in which any mode reaches the error, and a description of that mode."""
    needed = plain_iterations(masses, space, epsilon, converged, error)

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
        elapsed, mass = timed(run, 20, 1e-9)
        if (estimate := elapsed / 20 * needed) > LONGEST and "log" in name:
            best = min(best, (estimate, f"{name}, {needed} iterations, scaled up from 20"))
        elif np.isfinite(mass).all():
            elapsed, mass = timed(run, needed, 1.0)
            if is_right(mass):
                best = min(best, (elapsed, f"{name}, {needed} iterations"))
    return best
