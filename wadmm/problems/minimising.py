"""What every rank does to minimise a sum of summands."""

import math

import numpy as np

from wadmm.checks import Array
from wadmm.consensus.barycentric import Barycentric
from wadmm.consensus.corrected import Corrected
from wadmm.consensus.iteration import Consensus
from wadmm.consensus.printed import Printed
from wadmm.consensus.settings import Settings
from wadmm.consensus.support import Support
from wadmm.consensus.transports import Transports, batched
from wadmm.consensus.warm_up import Stage, anneal, stages, warm_barycentric
from wadmm.errors import InputError
from wadmm.files.frames import Frame
from wadmm.problems.identity import identity, signatures
from wadmm.results.result import RECORD_BUDGET, abridged
from wadmm.results.solution import Solution
from wadmm.runtime.communicator import Communicator
from wadmm.runtime.driver import Driver
from wadmm.runtime.signatures import is_signed
from wadmm.spaces.fields import Field, cell_masses
from wadmm.spaces.kernel import log_of, normalised
from wadmm.spaces.space import Space
from wadmm.summands.summand import Summand
from wadmm.summands.terms import Terms

_SEED_MASS = 0.01  # an empty cell could never fill, because updates multiply


def tabulated(
    driver: Driver, summands: dict[int, Summand], space: Space, label: str | None, keep_inputs: bool
) -> dict[int, Terms]:
    """The terms of this rank's summands. ``summands`` is emptied, so that what they loaded can be freed."""
    comm = driver.comm
    own, budget = {}, RECORD_BUDGET / comm.total(len(summands))
    with comm.agreeing():
        signed = is_signed(driver.checkpoint)
        for index in list(summands):
            summand = summands.pop(index)
            try:
                own[index] = terms = summand.terms(space)
                terms.signatures = signatures(terms) if signed else []
            except InputError as error:
                where = f"{label}[{index}] ({type(summand).__name__}): " if label else ""
                raise InputError(f"{where}{error}") from error.__cause__
            terms.records = [abridged(record, budget, keep_inputs) for record in terms.records]
    return own


def minimise(
    driver: Driver,
    own: dict[int, Terms],
    space: Space,
    initial: Field | None,
    settings: Settings,
    strict: bool,
    frame: Frame | None = None,
) -> Solution:
    comm = driver.comm
    if comm.total(any(terms.varying for terms in own.values())):
        raise InputError("summands holds a Potential.varying, which only flow() takes")
    support = Support(comm, space, own.values())
    log_start = _log_start(comm, space, own, initial)
    form = f"{settings.scheme} {settings.alpha} {settings.epsilon} {settings.tau}"
    if saved := driver.resume(lambda: identity(comm, space, own, start=log_start, form=form)):
        log_start = saved.read(["log_mass"])["log_mass"]
    splitting = _split(driver, support, own, log_start, settings, warm_up=not saved)
    iteration = Consensus(splitting, settings.tol, settings.max_iter)
    if saved:
        iteration.restore(saved)
    stopped = driver.run(iteration)

    diverged = math.isnan(iteration.residual)
    if not (iteration.converged or diverged):
        driver.save()
    missed = diverged or not (iteration.converged or stopped or settings.tol == 0)
    residual, mass = iteration.best() if missed else (iteration.residual, iteration.mass())
    mass = support.admissible(mass)
    with comm.agreeing():
        objective = sum(terms.value(mass.ravel()) for terms in own.values() if not terms.is_empty)
    if not isinstance(splitting, Printed):
        objective += splitting.transports.value(mass.ravel())
    solution = Solution(
        space=space,
        mass=mass,
        objective=comm.total(objective),
        converged=iteration.converged,
        residual=residual,
        iterations=iteration.count,
        history=iteration.history(),
        settings=splitting.settings.record() | {"ranks": comm.size},
        problem=comm.merge({index: terms.records for index, terms in own.items()}),
        frame=frame.record() if frame else None,
        writer=comm.is_root,
    )
    return solution.or_raise(_shortfall(solution, settings, diverged) if missed else None, strict)


def _split(
    driver: Driver,
    support: Support,
    own: dict[int, Terms],
    log_start: Array,
    settings: Settings,
    warm_up: bool,
) -> Barycentric | Corrected | Printed:
    comm, space = driver.comm, support.space
    transports = Transports(
        comm, space, batched(comm, {index: terms.targets for index, terms in own.items()})
    )
    if settings.scheme == "printed":
        if transports.weights:
            raise InputError("scheme='printed' takes no Transport summands")
        return Printed(comm, support, own, log_start, settings)
    if not transports.weights:
        return Corrected(comm, support, own, transports, log_start, settings)
    if not comm.total(sum(not terms.is_empty for terms in own.values())) and support.blocked is None:
        if warm_up:
            return warm_barycentric(driver, support, transports, log_start, settings)
        return Barycentric(comm, support, transports, log_start, settings, None)
    ladder: list[Stage] = stages(space, transports, settings) if warm_up else [None]
    splitting = Corrected(comm, support, own, transports, log_start, settings, ladder[0])
    anneal(driver, splitting, ladder)
    return splitting


def _log_start(comm: Communicator, space: Space, own: dict[int, Terms], initial: Field | None) -> Array:
    """The user's start, or else the uniform measure.

    If symmetry alone makes that stationary it could be a maximum, so a bump takes its place.
    """
    start = uniform = space.uniform
    if initial is not None:
        with comm.agreeing():
            start = cell_masses("initial", initial, space)
    elif comm.total(any(terms.smooth for terms in own.values())):
        centre = np.eye(1, space.size, int(np.ravel_multi_index([n // 2 for n in space.shape], space.shape)))
        bump = np.exp(normalised(space.penalty_kernel(space.wide_epsilon / 4).log(log_of(centre))[0]))
        with comm.agreeing():
            mine = sum(own.values(), Terms(space))
            slopes = np.array([mine.explicit_slope(uniform), mine.explicit_slope(bump)])
        at_uniform, at_bump = np.ptp(comm.sum(slopes), axis=1)
        start = bump if comm.agreed(at_uniform < 1e-9 * at_bump) else uniform
    return np.log((1 - _SEED_MASS) * start + _SEED_MASS * uniform)


def _shortfall(solution: Solution, settings: Settings, diverged: bool) -> str:
    advice = "Raise max_iter, or loosen tol."
    if settings.scheme == "printed":
        advice = "The printed scheme is slow and biased: use the default, or tol=0 for a set number of steps."
    elif settings.alpha or settings.epsilon or settings.tau:
        advice = "Leave alpha, epsilon and tau to the solver, or raise max_iter."
    elif any(record["kind"] == "Transport" for records in solution.problem for record in records):
        advice = "Raise max_iter, loosen tol, or give the transport a larger epsilon."
    elif diverged:
        advice = "Check your own summands with check_summand."
    return (
        f"the solver {'broke down' if diverged else 'stopped'} after {solution.iterations} iterations "
        f"with residual {solution.residual:.2e}, above tol={settings.tol:g}. {advice}"
    )
