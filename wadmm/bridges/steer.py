"""Steering a system that need not be affine in its control."""

import math
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from wadmm import checks
from wadmm.bridges.endpoints import end_masses
from wadmm.bridges.marginals import marginal_distance, spread
from wadmm.bridges.patience import Patient
from wadmm.bridges.regridding import finer_mass
from wadmm.checks import Array
from wadmm.consensus.iteration import Consensus
from wadmm.dynamics.coefficients import middles
from wadmm.dynamics.plant import Plant
from wadmm.dynamics.policy import combinations
from wadmm.errors import InputError
from wadmm.files.atomic import PathLike
from wadmm.files.hdf5 import Tree
from wadmm.results.steered_bridge import ACTIVE, SteeredBridge
from wadmm.runtime.checkpoints import Identity, Keeper
from wadmm.runtime.communicator import Communicator
from wadmm.runtime.dispatch import Venue
from wadmm.runtime.driver import Driver
from wadmm.runtime.pool import Pool
from wadmm.runtime.threads import blas_limited_to
from wadmm.runtime.watching import Callback
from wadmm.spaces.fields import Field, Samples
from wadmm.spaces.grid import Grid
from wadmm.spaces.resampling import pooled

if TYPE_CHECKING:
    from wadmm.bridges.steering import Prices

_PATIENCE = 120  # iterations
_ROUGH_TOL = 3e-2
_CHECKED_PATHS = 8192
_CLOSE, _FAR = 0.06, 0.3  # distances of the closed loop from the target, over the target's spread
_FINER, _MOST_WORK = 1.5, 2e9  # table entries in one sweep


def steer(
    space: Grid,
    initial: Field | Samples,
    final: Field | Samples,
    horizon: float,
    *,
    drift: Any,
    diffusion: Any,
    controls: ArrayLike,
    tol: float = 1e-2,
    max_iter: int = 400,
    strict: bool = True,
    ranks: int | Pool | None = None,
    comm: Any = None,
    progress: bool | None = None,
    callback: Callback | None = None,
    checkpoint: PathLike | None = None,
) -> SteeredBridge:
    """Minimise E∫½|u|²dt for dx = f dt + √(2D) dw, from ``initial`` to ``final``, between reflecting walls.

    Args:
        space: a grid of one or two axes.
        drift: f, as ``drift(t, *x, *u)`` giving one array for each axis.
        diffusion: D, in the same way, or as constants. One value may serve both axes.
        controls: (low, high) for each of one or two inputs.
        tol: the L1 distance from ``final``, and the cost's relative distance from its lower bound.

    The other arguments are as for `solve`.
    """
    if not isinstance(space, Grid) or len(space.shape) > 2:
        raise InputError(f"space must be a Grid of one or two axes to steer on, not {space!r}")
    bounds = np.atleast_2d(checks.finite_array("controls", controls)).copy()
    if bounds.shape not in ((1, 2), (2, 2)) or (bounds[:, 0] >= bounds[:, 1]).any():
        raise InputError(f"controls must be one or two pairs (low, high), with low < high, not {controls!r}")
    job = partial(
        _steer,
        grid=space,
        plant=Plant(drift, diffusion, bounds, checks.number("horizon", horizon, above=0)),
        initial=initial,
        final=final,
        tol=checks.number("tol", tol, least=0),
        max_iter=checks.count("max_iter", max_iter),
        strict=strict,
    )
    venue = Venue(ranks, comm, progress, callback, checkpoint)
    return venue.run(job, range(venue.size), [1.0] * venue.size)


def _steer(
    driver: Driver,
    share: Any,
    grid: Grid,
    plant: Plant,
    initial: Any,
    final: Any,
    tol: float,
    max_iter: int,
    strict: bool,
) -> SteeredBridge:
    """Solve, and then again on finer cells for as long as the closed loop misses the target."""
    comm = driver.comm
    with comm.agreeing():
        ends = end_masses(grid, initial, final)
    saved, width = driver.resume(lambda: _identity(comm, grid, plant, ends)), spread(grid, ends[1])
    with blas_limited_to(1):
        inner, prices = _resumed(saved, grid) if saved else (grid, _warm(driver, grid, plant, *ends))
        while True:
            with comm.agreeing():
                masses = [
                    finer_mass(given, mass, grid, inner)
                    for given, mass in zip((initial, final), ends, strict=True)
                ]
            result, fault = _solve(driver, grid, inner, plant, masses, prices, tol, max_iter, saved)
            if not result.converged:
                return result.or_raise(fault, strict)
            result.closed_loop_distance = miss = _closed_loop_miss(comm, result, inner, masses[1])
            work = result.settings["steps"] * result.table[0].size * _FINER ** (2 + len(grid.shape))
            if comm.agreed(miss < _CLOSE * width or work > _MOST_WORK):
                break
            finer = Grid(grid.bounds, [math.ceil(_FINER * cells) for cells in inner.shape], grid.periodic)
            inner, prices, saved = finer, prices.moved(inner, finer, plant), None
    result.converged = comm.agreed(miss < _FAR * width)
    fault = f"in closed loop the policy ends {miss:.3g} from the target. Use more cells."
    return result.or_raise(None if result.converged else fault, strict)


def _identity(comm: Communicator, grid: Grid, plant: Plant, ends: tuple[Array, Array]) -> Identity:
    """The plant is known by all that the first iteration sees of it."""
    from wadmm.bridges.steering import Prices

    common = {"space": grid.record(), "horizon": plant.horizon, "controls": plant.bounds, "ends": list(ends)}

    def tables() -> Iterator[list[Array]]:
        controls = combinations(Prices.first(grid, plant).levels)
        for time in middles(plant.horizon, plant.knots(grid)):
            yield plant.at(time, list(grid.points.T[..., None]), list(controls.T))

    def signed() -> Tree:
        points, (low, high) = grid.points[:: 1 + grid.size // 99], plant.bounds.T
        with comm.agreeing():
            return common | {"plant": plant.table(points, np.linspace(low, high, 5), 3)}

    return Identity(common, own=lambda: {"plant": tables() if comm.is_root else None}, signed=signed)


def _solve(
    driver: Driver,
    grid: Grid,
    inner: Grid,
    plant: Plant,
    ends: list[Array],
    prices: "Prices",
    tol: float,
    max_iter: int,
    saved: Keeper | None,
) -> tuple[SteeredBridge, str | None]:
    from wadmm.bridges.steering import Steering

    steering = Steering(driver.comm, inner, plant, ends[0], ends[1], prices, tol)
    iteration = Patient(steering, tol, max_iter, _PATIENCE, lambda: steering.hopeless)
    if saved:
        iteration.restore(saved)
    stopped = driver.run(iteration)
    if not iteration.converged:
        driver.save()
    saturation, frames = steering.saturation(), 256 if len(grid.shape) == 1 else 64
    times, masses, values = steering.strip.frames(ends[0].ravel(), prices.values, prices.softness, frames)
    result = SteeredBridge(
        space=grid,
        horizon=plant.horizon,
        cost=steering.cost,
        lower_bound=steering.bound,
        distance=steering.distance,
        closed_loop_distance=math.nan,
        saturation=saturation,
        levels=prices.levels,
        softness=float(prices.softness),
        table=steering.strip.whole_table(),
        times=times,
        masses=masses.reshape(-1, *inner.shape),
        values=values.reshape(-1, *inner.shape),
        converged=bool(iteration.converged),
        residual=float(iteration.residual),
        iterations=iteration.count,
        history=iteration.history(),
        settings={"steps": steering.strip.steps, "tol": tol, "max_iter": max_iter, "ranks": driver.comm.size},
        problem=[],
        writer=driver.comm.is_root,
    )
    missed = not (iteration.converged or stopped or tol == 0)
    return result, _shortfall(result, iteration.given_up) if missed else None


def _closed_loop_miss(comm: Communicator, result: SteeredBridge, inner: Grid, target: Array) -> float:
    """W₁ from the target, as the root finds it."""
    (states,) = result.simulate(_CHECKED_PATHS, 0, times=[result.horizon]).states
    miss = marginal_distance(inner, np.histogramdd(states, inner.shape, inner.bounds)[0], target, power=1)
    return comm.agreed(miss)


def _warm(driver: Driver, grid: Grid, plant: Plant, initial: Array, final: Array) -> "Prices":
    """A start from half as many cells on each axis, if those can still hold the target."""
    from wadmm.bridges.steering import Prices, Steering

    shape = [cells // 2 for cells in grid.shape]
    if min(shape) < (60 if len(shape) == 1 else 20):
        return Prices.first(grid, plant)
    coarse = Grid(grid.bounds, shape, grid.periodic)
    initial, final = pooled(np.array([initial, final]), grid, coarse).reshape(2, *shape)
    if driver.comm.agreed(final.max() > 0.4 ** len(shape)):
        return Prices.first(grid, plant)
    prices = _warm(driver, coarse, plant, initial, final)
    steering = Steering(driver.comm, coarse, plant, initial, final, prices, _ROUGH_TOL)
    driver.run_nested(rough := Consensus(steering, _ROUGH_TOL, 50))
    if not rough.residual < 0.1:
        return Prices.first(grid, plant)
    return prices.moved(coarse, grid, plant)


def _resumed(saved: Keeper, grid: Grid) -> tuple[Grid, "Prices"]:
    from wadmm.bridges.steering import Prices

    state = saved.read(["prices", "levels", "tuning"])
    softness, damping, placings = state["tuning"].tolist()
    prices = Prices(state["prices"].ravel(), list(state["levels"]), softness, damping, int(placings))
    return Grid(grid.bounds, state["prices"].shape, grid.periodic), prices


def _shortfall(result: SteeredBridge, given_up: bool) -> str:
    reached = (
        f"a distance of {result.distance:.3g} from it in W₂, and {result.history['target'][-1]:.2g} in L1"
    )
    if not given_up or result.history["target"][-1] < result.settings["tol"]:
        return (
            f"steering stopped after {result.iterations} iterations with residual {result.residual:.2g}, "
            f"short of the target by {reached}. Raise max_iter, or loosen tol."
        )
    bounds = [
        f"the {('low', 'high')[side]} bound of input {j}"
        for j, side in np.argwhere(result.saturation >= ACTIVE)
    ]
    limit = f", against {' and '.join(bounds)}" if bounds else ""
    return (
        f"the target is unreachable: the policy came to {reached}{limit}. Widen the controls or the target, "
        "lengthen the horizon, or use more cells."
    )
