"""Gradient flows in physical time."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wadmm import checks
from wadmm.checks import Array
from wadmm.consensus.settings import Settings
from wadmm.consensus.support import Support
from wadmm.errors import InputError
from wadmm.files.atomic import PathLike
from wadmm.problems.identity import identity
from wadmm.problems.implicit_step import ImplicitStep
from wadmm.problems.limiter import Limiter
from wadmm.problems.minimising import tabulated
from wadmm.problems.stepping import Stepping
from wadmm.results.solution import Solution
from wadmm.results.trajectory import Recorder, Trajectory
from wadmm.runtime.dispatch import Venue
from wadmm.runtime.driver import Driver
from wadmm.runtime.pool import Pool
from wadmm.runtime.watching import Callback
from wadmm.spaces.fields import Field, Samples, cell_masses
from wadmm.spaces.grid import Grid
from wadmm.spaces.stencil import Stencil
from wadmm.summands.summand import Summand, checked_summands

_STEP_COST = 2.5  # of the transport to the previous state, where a potential's is 1
_MOST_BLOCKED = 0.5  # the share of the start that may lie on obstacles


def flow(
    summands: Summand | Iterable[Summand],
    space: Grid,
    initial: Field | Samples | Solution,
    times: ArrayLike,
    *,
    tol: float = 1e-3,
    output: PathLike | None = None,
    inner: str = "scaling",
    max_iter: int = 2000,
    strict: bool = True,
    keep_inputs: bool = False,
    ranks: int | Pool | None = None,
    comm: Any = None,
    progress: bool | None = None,
    callback: Callback | None = None,
    checkpoint: PathLike | None = None,
) -> Trajectory:
    """Solve ∂ρ/∂t = ∇·(ρ ∇ δF/δρ) for F = ΣFᵢ, from ``initial`` at t = 0, with no flux through walls.

    Args:
        initial: a measure. Its tails on obstacles are left out, but most of it must lie off them.
        times: when to take snapshots, in rising order. They may include 0.
        tol: about the L1 error of time stepping.
        output: a result file to which snapshots are written as they come, instead of being held in memory.
        max_iter: the most iterations for one implicit step.
        callback: called after each time step, with a `State` that also has ``time``.

    The other arguments are as for `solve`.
    """
    listed = checked_summands(summands)
    if not isinstance(space, Grid):
        raise InputError(f"space must be a Grid for a flow, not {type(space).__name__}")
    settings = Settings(checks.number("tol", tol, above=0), max_iter, inner)
    start = initial.mass if isinstance(initial, Solution) else initial
    job = partial(
        _evolve,
        grid=space,
        initial=start,
        times=checked_times(times),
        settings=settings,
        output=output,
        strict=strict,
        keep_inputs=keep_inputs,
    )
    costs = [*(summand.cost(space) for summand in listed), _STEP_COST]
    return Venue(ranks, comm, progress, callback, checkpoint).run(job, [*listed, None], costs)


def checked_times(times: ArrayLike) -> Array:
    array = np.atleast_1d(checks.finite_array("times", times)).copy()
    if array.ndim > 1 or not array.size:
        raise InputError(f"times must be a list of one or more times, but has shape {array.shape}")
    checks.refuse("times", array < 0, "is negative")
    checks.refuse("times", np.diff(array, prepend=0) < 0, "is out of order")
    return array


def admitted_start(initial: Field, support: Support) -> Array:
    """The start's masses outside the obstacles. A constant stands for the uniform measure on the rest."""
    space = support.space
    mass = cell_masses("initial", initial, space)
    if support.blocked is not None and np.ptp(mass) and (lost := mass[support.blocked].sum()) > _MOST_BLOCKED:
        raise InputError(
            f"initial has {lost:.1%} of its mass on obstacles: move it, or set it to zero there if only "
            "the rest is meant"
        )
    mass = checks.proportions("initial, outside the obstacles,", support.masked(mass, 0))
    for cap in support.caps:
        over = mass > cap * space.cell_volume * (1 + 1e-9)
        checks.refuse("initial", over.reshape(space.shape), "is denser than the cap")
    return mass


def _evolve(
    driver: Driver,
    share: dict[int, Summand | None],
    grid: Grid,
    initial: Field,
    times: Array,
    settings: Settings,
    output: PathLike | None,
    strict: bool,
    keep_inputs: bool,
) -> Trajectory:
    comm, carries = driver.comm, None in share.values()
    summands = {index: summand for index, summand in share.items() if summand}
    own = tabulated(driver, summands, grid, "summands", keep_inputs)
    problem = comm.merge({index: terms.records for index, terms in own.items()})
    support = Support(comm, grid, own.values(), effort=4 * grid.wide_epsilon / (times[-1] or 1))
    with comm.agreeing():
        mass = admitted_start(initial, support)
    mass = comm.broadcast(mass)
    stencil = Stencil(grid, support.blocked)
    limiter = Limiter(stencil, support, mass)
    if support.blocked is not None:
        support.blocked |= limiter.unreachable

    saved = driver.resume(lambda: identity(comm, grid, own, initial=mass, times=times))
    implicit = ImplicitStep(driver, grid, support, own, carries, settings)
    record = {"space": grid, "settings": settings.record() | {"ranks": comm.size}, "problem": problem}
    recorder = Recorder(comm, times, output, record)
    stepping = Stepping(driver, support, stencil, limiter, implicit, mass, times, settings.tol, recorder)
    stepping.start(saved)
    if driver.run(stepping) or stepping.failure:
        driver.save()
    trajectory = recorder.finish(
        residual=stepping.residual, steps=stepping.count, iterations=implicit.iterations
    )
    advice = "Raise max_iter, or loosen tol. The snapshots before it are kept."
    return trajectory.or_raise(stepping.failure and f"{stepping.failure}. {advice}", strict)
