"""Minimising a sum of functionals."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from wadmm.consensus.settings import Settings
from wadmm.files.atomic import PathLike
from wadmm.problems.minimising import minimise, tabulated
from wadmm.results.solution import Solution
from wadmm.runtime.dispatch import Venue
from wadmm.runtime.driver import Driver
from wadmm.runtime.pool import Pool
from wadmm.runtime.watching import Callback
from wadmm.spaces.fields import Field
from wadmm.spaces.space import Space, checked_space
from wadmm.summands.summand import Summand, checked_summands


def solve(
    summands: Summand | Iterable[Summand],
    space: Space,
    *,
    initial: Field | Solution | None = None,
    tol: float = 1e-5,
    inner: str = "newton",
    scheme: str = "corrected",
    alpha: float | None = None,
    epsilon: float | None = None,
    tau: float | None = None,
    inner_rounds: int | None = None,
    max_iter: int = 5000,
    strict: bool = True,
    keep_inputs: bool = False,
    ranks: int | Pool | None = None,
    comm: Any = None,
    progress: bool | None = None,
    callback: Callback | None = None,
    checkpoint: PathLike | None = None,
) -> Solution:
    """Minimise ΣFᵢ(μ) over the probability measures μ on ``space``.

    Args:
        initial: where to start: a measure or an earlier solution. It matters only if the sum is not
            convex, when the result is a stationary point that keeps the start's symmetries.
        tol: the unit-free residual to reach. With 0, exactly ``max_iter`` iterations run.
        inner: the solver of the ζ step, ``"newton"`` or ``"scaling"``. They give the same answer.
        scheme: ``"corrected"``, or ``"printed"`` for the dissertation's biased recursion.
        alpha, epsilon, tau, inner_rounds: the outer penalty, the kernel's variance, the inner penalty
            and the inner rounds in an iteration. The solver chooses them, and they only affect speed.
        strict: whether to raise `NotConverged` on missing ``tol``, or return the best iterate.
        keep_inputs: whether ``.problem`` keeps the arrays and the files' names that the summands were given.
            By default it does not, so that a result can be shared without its data.
        ranks: how many MPI ranks to start, or a warm `Pool`. Under ``mpirun``, its ranks are used.
        comm: an mpi4py communicator, whose ranks all make this call.
        progress: whether to show a bar. By default a terminal gets one.
        callback: called with a `State` after each iteration. Returning True stops the run.
        checkpoint: a file in which to keep the state. A run that finds it resumes, and success removes it.
    """
    listed, space = checked_summands(summands), checked_space(space)
    settings = Settings(tol, max_iter, inner, scheme, alpha, epsilon, tau, inner_rounds)
    if isinstance(initial, Solution):
        initial = initial.mass
    job = partial(
        _solve, space=space, initial=initial, settings=settings, strict=strict, keep_inputs=keep_inputs
    )
    costs = [summand.cost(space) for summand in listed]
    return Venue(ranks, comm, progress, callback, checkpoint).run(job, listed, costs)


def _solve(
    driver: Driver,
    summands: dict[int, Summand],
    space: Space,
    initial: Field,
    settings: Settings,
    strict: bool,
    keep_inputs: bool,
) -> Solution:
    own = tabulated(driver, summands, space, "summands", keep_inputs)
    return minimise(driver, own, space, initial, settings, strict)
