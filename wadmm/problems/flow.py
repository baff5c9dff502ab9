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
from wadmm.problems.implicit_step import ImplicitStep
from wadmm.problems.limiter import Limiter
from wadmm.problems.minimising import identity, tabulated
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
    ranks: int | Pool | None = None,
    comm: Any = None,
    progress: bool | None = None,
    callback: Callback | None = None,
    checkpoint: PathLike | None = None,
) -> Trajectory:
    """Solve ∂ρ/∂t = ∇·(ρ ∇ δF/δρ) for F = ΣFᵢ, from ``initial`` at t = 0, with no flux through walls.

    Args:
        initial: a measure. Whatever it puts on obstacles is left out.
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


def _evolve(
    driver: Driver,
    share: dict[int, Summand | None],
    grid: Grid,
    initial: Field,
    times: Array,
    settings: Settings,
    output: PathLike | None,
    strict: bool,
) -> Trajectory:
    comm, carries = driver.comm, None in share.values()
    own = tabulated(driver, {index: summand for index, summand in share.items() if summand}, grid, "summands")
    problem = comm.merge({index: terms.records for index, terms in own.items()})
    with comm.agreeing():
        mass = cell_masses("initial", initial, grid)
    support = Support(comm, grid, own.values(), effort=4 * grid.wide_epsilon / (times[-1] or 1))
    mass = checks.proportions("initial, outside the obstacles,", support.masked(mass, 0))
    for cap in support.caps:
        checks.refuse(
            "initial",
            (mass > cap * grid.cell_volume * (1 + 1e-9)).reshape(grid.shape),
            "is denser than the cap",
        )
    stencil = Stencil(grid, support.blocked)
    limiter = Limiter(stencil, support, mass)
    if support.blocked is not None:
        support.blocked |= limiter.unreachable

    implicit = ImplicitStep(driver, grid, support, own, carries, settings)
    record = {"space": grid, "settings": settings.record() | {"ranks": comm.size}, "problem": problem}
    saved = driver.resume(lambda: identity(comm, grid, own, initial=mass, times=times))
    recorder = Recorder(comm, times, output, record)
    stepping = Stepping(comm, support, stencil, limiter, implicit, mass, times, settings.tol, recorder)
    stepping.start(saved)
    if driver.run(stepping) or stepping.failure:
        driver.save()
    trajectory = recorder.finish(
        residual=stepping.residual, steps=stepping.count, iterations=implicit.iterations
    )
    advice = "Raise max_iter, or loosen tol. The snapshots before it are kept."
    return trajectory.or_raise(stepping.failure and f"{stepping.failure}. {advice}", strict)
