"""Minimising a sum of functionals."""

import math
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from wadmm.checks import Array
from wadmm.consensus.corrected import Corrected
from wadmm.consensus.iteration import Consensus
from wadmm.consensus.printed import Printed
from wadmm.consensus.settings import Settings
from wadmm.consensus.support import Support
from wadmm.errors import InputError
from wadmm.results.result import RECORD_BUDGET, abridged
from wadmm.results.solution import Solution
from wadmm.runtime.communicator import Communicator
from wadmm.runtime.dispatch import Venue
from wadmm.runtime.driver import Driver
from wadmm.runtime.pool import Pool
from wadmm.runtime.watching import Callback
from wadmm.spaces.fields import Field, cell_masses
from wadmm.spaces.kernel import log_of, normalised
from wadmm.spaces.space import Space, checked_space
from wadmm.summands.summand import Summand, checked_summands
from wadmm.summands.terms import Terms

_SEED_MASS = 0.01  # an empty cell could never fill, because updates multiply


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
    ranks: int | Pool | None = None,
    comm: Any = None,
    progress: bool | None = None,
    callback: Callback | None = None,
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
        ranks: how many MPI ranks to start, or a warm `Pool`. Under ``mpirun``, its ranks are used.
        comm: an mpi4py communicator, whose ranks all make this call.
        progress: whether to show a bar. By default a terminal gets one.
        callback: called with a `State` after each iteration. Returning True stops the run.
    """
    listed, space = checked_summands(summands), checked_space(space)
    settings = Settings(tol, max_iter, inner, scheme, alpha, epsilon, tau, inner_rounds)
    if isinstance(initial, Solution):
        initial = initial.mass
    job = partial(
        _minimise, space=space, initial=initial, settings=settings, count=len(listed), strict=strict
    )
    return Venue(ranks, comm, progress, callback).run(
        job, listed, [summand.cost(space) for summand in listed]
    )


def _minimise(
    driver: Driver,
    summands: dict[int, Summand],
    space: Space,
    initial: Field | None,
    settings: Settings,
    count: int,
    strict: bool,
) -> Solution:
    comm = driver.comm
    with comm.agreeing():
        own = {index: _tabulated(index, summand, space) for index, summand in summands.items()}
        start = None if initial is None else cell_masses("initial", initial, space)
    support = Support(comm, space, own.values())
    scheme = Corrected if settings.scheme == "corrected" else Printed
    splitting = scheme(
        comm, support, own, _log_start(comm, space, sum(own.values(), Terms(space)), start), settings
    )
    iteration = Consensus(splitting, settings.tol, settings.max_iter)
    stopped = driver.run(iteration)

    diverged = math.isnan(iteration.residual)
    missed = diverged or not (iteration.converged or stopped or settings.tol == 0)
    residual, mass = iteration.best() if missed else (iteration.residual, iteration.mass())
    mass = support.admissible(mass)
    with comm.agreeing():
        objective = sum(terms.value(mass.ravel()) for terms in own.values())
    budget = RECORD_BUDGET / count
    solution = Solution(
        space=space,
        mass=mass,
        objective=comm.total(objective),
        converged=iteration.converged,
        residual=residual,
        iterations=iteration.count,
        history=iteration.history(),
        settings=splitting.settings.record() | {"ranks": comm.size},
        problem=comm.merge({i: [abridged(record, budget) for record in own[i].records] for i in own}),
        writer=comm.is_root,
    )
    return solution.or_raise(_shortfall(solution, settings, diverged) if missed else None, strict)


def _tabulated(index: int, summand: Summand, space: Space) -> Terms:
    try:
        return summand.terms(space)
    except InputError as error:
        raise InputError(f"summands[{index}] ({type(summand).__name__}): {error}") from error.__cause__


def _log_start(comm: Communicator, space: Space, own: Terms, start: Array | None) -> Array:
    """The user's start, or else the uniform measure.

    If symmetry alone makes that stationary it could be a maximum, so a bump takes its place.
    """
    uniform = cell_masses("cell_volume", space.cell_volume, space)
    if start is None and comm.total(len(own.smooth)):
        centre = np.eye(1, space.size, int(np.ravel_multi_index([n // 2 for n in space.shape], space.shape)))
        bump = np.exp(normalised(space.kernel(space.wide_epsilon / 4).log(log_of(centre))[0]))
        with comm.agreeing():
            slopes = np.array([own.explicit_slope(uniform), own.explicit_slope(bump)])
        at_uniform, at_bump = np.ptp(comm.sum(slopes), axis=1)
        start = bump if at_uniform < 1e-9 * at_bump else None
    return np.log(uniform if start is None else (1 - _SEED_MASS) * start + _SEED_MASS * uniform)


def _shortfall(solution: Solution, settings: Settings, diverged: bool) -> str:
    outcome = "broke down after" if diverged else "stopped after"
    advice = "Raise max_iter, loosen tol, or continue with initial=error.solution."
    if settings.scheme == "printed":
        advice = (
            "The printed scheme is slow and biased: use the default, or tol=0 for a fixed number of steps."
        )
    elif settings.alpha or settings.epsilon or settings.tau:
        advice = "Leave alpha, epsilon and tau to the solver, or raise max_iter."
    elif diverged:
        advice = "Check your own summands with check_summand."
    return (
        f"the solver {outcome} {solution.iterations} iterations with residual {solution.residual:.2e}, "
        f"above tol={settings.tol:g}. {advice}"
    )
