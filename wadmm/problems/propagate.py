"""The Fokker-Planck equation of any stochastic differential equation."""

from functools import partial
from typing import Any

from numpy.typing import ArrayLike

from wadmm import checks
from wadmm.checks import Array
from wadmm.dynamics.coefficients import drift_and_diffusion, uses_time
from wadmm.errors import InputError
from wadmm.files.atomic import PathLike
from wadmm.problems.flow import checked_times
from wadmm.results.solution import Solution
from wadmm.results.trajectory import Recorder, Trajectory
from wadmm.runtime.checkpoints import Identity
from wadmm.runtime.dispatch import Venue
from wadmm.runtime.driver import Driver
from wadmm.runtime.pool import Pool
from wadmm.runtime.watching import Callback
from wadmm.spaces.fields import Field, Samples, cell_masses
from wadmm.spaces.grid import Grid


def propagate(
    space: Grid,
    initial: Field | Samples | Solution,
    times: ArrayLike,
    *,
    drift: Any,
    diffusion: Any,
    tol: float = 1e-3,
    output: PathLike | None = None,
    max_iter: int = 1_000_000,
    strict: bool = True,
    ranks: int | Pool | None = None,
    comm: Any = None,
    progress: bool | None = None,
    callback: Callback | None = None,
    checkpoint: PathLike | None = None,
) -> Trajectory:
    """Solve ∂ρ/∂t = Σᵢ ∂ᵢ(∂ᵢ(Dᵢρ) − fᵢρ), the law of Itô's dx = f dt + √(2D) dw, between reflecting walls.

    Args:
        drift: f, as ``drift(t, *x)`` giving one array for each axis, or as constants.
        diffusion: D, in the same way. One value may serve all axes, and any may be zero.
        max_iter: the most time steps.

    The other arguments are as for `flow`. The trajectory's ``energy`` is ∫ρ log ρ.
    """
    if not isinstance(space, Grid):
        raise InputError(f"space must be a Grid to propagate on, not {type(space).__name__}")
    job = partial(
        _propagate,
        grid=space,
        initial=initial.mass if isinstance(initial, Solution) else initial,
        times=checked_times(times),
        sample=partial(coefficients, space, drift, diffusion),
        settings={"tol": checks.number("tol", tol, above=0), "max_iter": checks.count("max_iter", max_iter)},
        output=output,
        strict=strict,
    )
    axes = range(len(space.shape))
    return Venue(ranks, comm, progress, callback, checkpoint).run(job, axes, [1.0] * len(axes))


def coefficients(grid: Grid, drift: Any, diffusion: Any, time: Any) -> list[Array]:
    """The drift along each axis, and then the diffusions."""
    return drift_and_diffusion(0 if drift is None else drift, diffusion, len(grid.shape), time, grid.coords)


def _propagate(
    driver: Driver,
    share: dict[int, int],
    grid: Grid,
    initial: Field,
    times: Array,
    sample: Any,
    settings: dict[str, Any],
    output: PathLike | None,
    strict: bool,
) -> Trajectory:
    from wadmm.problems.chebyshev import Chebyshev

    comm = driver.comm
    with comm.agreeing():
        mass = cell_masses("initial", initial, grid)
        sample(0.0)  # so that bad coefficients are refused before any file is made

    def identity() -> Identity:
        with comm.agreeing():
            probes = [sample(times[-1] * share) for share in (0, 0.382, 1)]
        common = {"space": grid.record(), "initial": mass, "times": times, "sde": probes}
        if not comm.is_root:
            return Identity(common)
        return Identity(common, own=lambda: {"varies": uses_time(sample)}, at=sample)

    saved = driver.resume(identity)
    record = {"space": grid, "settings": settings | {"ranks": comm.size}, "problem": []}
    recorder = Recorder(comm, times, output, record)
    stepping = Chebyshev(driver, grid, list(share), sample, mass, times, recorder=recorder, **settings)
    stepping.start(saved)
    stopped = driver.run(stepping)
    if short := recorder.taken < len(times):
        driver.save()
    trajectory = recorder.finish(residual=stepping.residual, steps=stepping.count, iterations=stepping.stages)
    fault = f"{stepping.count} steps reached only t = {stepping.time:.4g}. Raise max_iter, or loosen tol."
    return trajectory.or_raise(fault if short and not stopped else None, strict)
