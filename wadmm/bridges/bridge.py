"""Schrödinger bridges of control-affine systems."""

import math
from functools import partial
from typing import Any, cast

import numpy as np

from wadmm import checks
from wadmm.bridges.classical import slabs_of
from wadmm.bridges.endpoints import check_still_axes, end_masses, round_obstacles
from wadmm.bridges.mesh_free import BLOCKS, solve_mesh_free
from wadmm.bridges.patience import Patient
from wadmm.bridges.preparing import prepared, resolved
from wadmm.bridges.regridding import doubled
from wadmm.bridges.slabs import Ends, Guess
from wadmm.dynamics.chain import Chain
from wadmm.dynamics.factors import chain_of
from wadmm.dynamics.system import System
from wadmm.dynamics.torus import Torus
from wadmm.errors import InputError
from wadmm.files.atomic import PathLike
from wadmm.results.affine_bridge import AffineBridge
from wadmm.results.bridge import Bridge
from wadmm.runtime.checkpoints import Identity, Keeper
from wadmm.runtime.communicator import ALONE
from wadmm.runtime.dispatch import Venue
from wadmm.runtime.driver import Driver
from wadmm.runtime.pool import Pool
from wadmm.runtime.threads import blas_limited_to
from wadmm.runtime.watching import Callback, Watcher
from wadmm.spaces.fields import Field, Samples, tabulate
from wadmm.spaces.grid import Grid
from wadmm.spaces.kernel import log_of

MOST_STEPS = 10_000
_PATIENCE = 60  # iterations for each slab


def bridge(
    space: Grid | Torus,
    initial: Field | Samples,
    final: Field | Samples,
    horizon: float,
    *,
    noise: float,
    drift: Any = None,
    gain: Any = None,
    state_cost: Field | None = None,
    cap: Field | None = None,
    steps: int | None = None,
    slabs: int | None = None,
    tol: float | None = None,
    max_iter: int | None = None,
    strict: bool = True,
    ranks: int | Pool | None = None,
    comm: Any = None,
    progress: bool | None = None,
    callback: Callback | None = None,
    checkpoint: PathLike | None = None,
) -> Bridge:
    """Minimise E∫(½|u|² + state_cost)dt for dx = (f + Bu)dt + √(2·noise)·B dw, from ``initial`` to ``final``.

    Args:
        space: a `Grid`, whose walls reflect, or a `Torus` of many angles, which needs no mesh.
        drift: f, as ``drift(t, *x)`` giving one array for each axis.
        gain: B, as a matrix with a row for each axis, its diagonal, or a function of t. The default is I.
        state_cost: a field. +inf marks an obstacle, which the control keeps every path away from.
        cap: the most density, as a number or a field. It holds at the ends of the time steps.
        steps: the number of time steps. By default there are enough for about 0.1% of the cost.
        slabs: how many summands the horizon is cut into; by default one for each rank.
        tol: the L1 distance from ``final``, and between neighbouring slabs' marginals; by default 1e-6.
            On a `Torus` it is the largest error of a Fourier moment, by default 5e-3.

    The other arguments are as for `solve`.
    """
    venue = Venue(ranks, comm, progress, callback, checkpoint)
    on_torus = isinstance(space, Torus)
    posed = {
        "initial": initial,
        "final": final,
        "horizon": checks.number("horizon", horizon, above=0),
        "noise": checks.number("noise", noise, above=0),
        "drift": drift,
        "gain": gain,
        "steps": None if steps is None else checks.count("steps", steps, most=MOST_STEPS),
        "tol": (5e-3 if on_torus else 1e-6) if tol is None else checks.number("tol", tol, least=0),
        "max_iter": (30 if on_torus else 2000) if max_iter is None else checks.count("max_iter", max_iter),
        "strict": strict,
    }
    if isinstance(space, Torus):
        if not (state_cost is None and cap is None and slabs is None):
            raise InputError("state_cost, cap and slabs need a Grid")
        return venue.run(partial(solve_mesh_free, torus=space, **posed), range(BLOCKS), [1.0] * BLOCKS)
    if not isinstance(space, Grid):
        raise InputError(f"space must be a Grid or a Torus for a bridge, not {type(space).__name__}")
    count = venue.size if slabs is None else checks.count("slabs", slabs, most=MOST_STEPS)
    job = partial(_solve, grid=space, state_cost=state_cost, cap=cap, slabs=count, **posed)
    return venue.run(job, range(count), [1.0] * count)


def posed_on_grid(
    grid: Grid,
    initial: Any,
    final: Any,
    horizon: float,
    noise: float,
    drift: Any,
    gain: Any,
    state_cost: Any,
    cap: Any,
) -> tuple[System, Ends]:
    """Tabulate and check a problem."""
    start, end = end_masses(grid, initial, final)
    most = None if cap is None else np.minimum(tabulate("cap", cap, grid) * grid.cell_volume, 1)
    if most is not None:
        checks.refuse("cap", ~(most >= 0), "is negative or NaN")
        if most.sum() < 1:
            raise InputError(
                f"the target is unreachable: the cap leaves room for {most.sum():.3g} of the mass"
            )
        for name, mass in (("initial", start), ("final", end)):
            if (excess := (mass - most)[most > 0].clip(0).sum()) > 0.01:
                raise InputError(
                    f"the target is unreachable: {name} has {excess:.1%} of its mass over the cap"
                )
        if not most.all():  # a cap of zero is an obstacle
            state_cost = np.where(
                most, tabulate("state_cost", 0 if state_cost is None else state_cost, grid), np.inf
            )
    system = System.of(grid, horizon, noise, drift, gain, state_cost)
    if system.blocked is not None:
        start, end = round_obstacles(grid, system.blocked, start, end)
    moved = zip(system.drift.arrays, system.diffusion(0, horizon).diagonal(), strict=True)
    check_still_axes(
        [axis for axis, (table, spread) in enumerate(moved) if not (spread or table.any())], start, end
    )
    return system, Ends(start, end, most)


def _solve(
    driver: Driver,
    share: dict[int, int],
    grid: Grid,
    steps: int | None,
    slabs: int,
    tol: float,
    max_iter: int,
    strict: bool,
    **problem: Any,
) -> Bridge:
    comm = driver.comm
    with comm.agreeing():
        system, ends = posed_on_grid(grid, **problem)
    system = resolved(system, ends)
    data = {"horizon": system.horizon, "ends": [end for end in ends if end is not None], "steps": steps or 0}
    saved = driver.resume(lambda: Identity({"space": grid.record(), "system": system.record()} | data))
    with blas_limited_to(1):  # the steps have threads of their own, and BLAS's would spin against them
        posed = system, ends, [problem["initial"], problem["final"]]
        chain, ends, guess = _resumed(saved, *posed) if saved else _started(driver, *posed, steps, slabs)
        slabs = min(slabs, chain.steps)
        splitting = slabs_of(comm, chain, ends, guess, slabs, [slab for slab in share if slab < slabs])
        doubtful = ends.cap is not None or not system.aligned
        iteration = Patient(splitting, tol, max_iter, _PATIENCE * slabs if doubtful else math.inf)
        if saved:
            iteration.restore(saved)
        stopped = driver.run(iteration)
        if not iteration.converged:
            driver.save()
        guess = splitting.guess()
        cost, tolls = splitting.costs(guess)
    if added := system.noise - problem["noise"]:
        first, last = (float(np.vdot(mass, np.log(mass + 1e-300))) for mass in (ends.initial, ends.final))
        cost -= added * (last - first)
    cost = max(cost, 0.0)
    settings = {
        "method": chain.method,
        "steps": chain.steps,
        "slabs": slabs,
        "tol": tol,
        "max_iter": max_iter,
    }
    result = AffineBridge(
        space=grid,
        horizon=system.horizon,
        cost=cost,
        noise=problem["noise"],
        objective=cost + tolls,
        system=chain.system.record(),
        initial=ends.initial,
        final=ends.final,
        last_factor=log_of(ends.final) + guess.pull,
        brakes=list(guess.brakes.values()),
        converged=iteration.converged,
        residual=iteration.residual,
        iterations=iteration.count,
        history=iteration.history(),
        settings=settings | {"ranks": comm.size},
        problem=[],
        writer=comm.is_root,
    )
    missed = not (iteration.converged or stopped or tol == 0)
    return result.or_raise(_shortfall(iteration) if missed else None, strict)


def _resumed(saved: Keeper, system: System, ends: Ends, measures: list[Any]) -> tuple[Chain, Ends, Guess]:
    state = saved.read(["method", "steps", "pull"])
    brakes = saved.read(f"brake {k}" for k in range(int(state["steps"])))
    guess = Guess(state["pull"], {int(name.split()[1]): values for name, values in brakes.items()})
    return _rebuilt(system, ends, measures, state["method"].tobytes().decode(), int(state["steps"]), guess)


def _started(
    driver: Driver, system: System, ends: Ends, measures: list[Any], steps: int | None, slabs: int
) -> tuple[Chain, Ends, Guess]:
    """The root alone makes the many close choices of `prepared`, and the others follow them."""
    if (comm := driver.comm).size == 1:
        return prepared(driver, system, ends, measures, steps, slabs)
    choices = None
    with comm.agreeing():
        if comm.is_root:
            chain, _, guess = prepared(Driver(ALONE, Watcher()), system, ends, measures, steps, slabs)
            choices = chain.method, chain.steps, guess
    return _rebuilt(system, ends, measures, *cast("tuple[str, int, Guess]", comm.gather(choices)[0]))


def _rebuilt(
    system: System, ends: Ends, measures: list[Any], method: str, steps: int, guess: Guess
) -> tuple[Chain, Ends, Guess]:
    while system.grid.size < guess.pull.size:
        system, ends = doubled(system, ends, *measures)
    return chain_of(system, method, steps), ends, guess


def _shortfall(iteration: Patient) -> str:
    if iteration.given_up:
        return (
            f"the target is unreachable on this grid: after {iteration.count} iterations the bridge has "
            f"come no nearer than {iteration.best()[0]:.2g} in L1. Check that the gain and the drift can "
            "move mass along every axis, and that any cap lets it pass."
        )
    return (
        f"the bridge stopped after {iteration.count} iterations with residual {iteration.residual:.2e}, "
        f"above tol={iteration.tol:g}. Raise max_iter or noise, loosen tol, or use fewer slabs."
    )
