"""A rough solve, from which the chain is chosen and the real one starts.

It does not depend on the ranks or the slabs, so neither does the answer.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from wadmm.bridges.classical import slabs_of
from wadmm.bridges.regridding import coarsened, doubled, refined
from wadmm.bridges.slabs import Ends, Guess
from wadmm.consensus.iteration import Consensus
from wadmm.dynamics.chain import Chain
from wadmm.dynamics.coefficients import middles
from wadmm.dynamics.factors import Factors, chain_of
from wadmm.dynamics.generator import NOTHING
from wadmm.dynamics.kick import RESOLVED
from wadmm.dynamics.leaps import Leaps
from wadmm.dynamics.system import System
from wadmm.errors import InputError
from wadmm.runtime.communicator import ALONE
from wadmm.runtime.driver import Driver

_WANTED, _GOOD, _BEARABLE = 1e-3, 0.02, 0.1  # relative errors of the cost
_LEAST_STEPS, _STEPS_UNDER_A_CAP, _MOST_STEPS = 8, 16, 1024
_OVER_THE_CAP = 5e-3  # mass
_ROUGH_TOL, _COARSE_TOL, _ROUGH_ITERATIONS = 1e-2, 2e-4, 100
_MOST_DIVISIONS, _MOST_DIVIDED = 3, 2**17  # times, and cells
_STEPS_OF_JUMPS = 32
_ADDITIVE = 1.8  # the least variance, in cells squared, of kicks that compose to within 1e-7


class TooCoarse(InputError):
    """More cells would cure it."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"the grid is too coarse: {reason}")

    def __reduce__(self) -> tuple[Any, ...]:
        return InputError, self.args


def prepared(
    driver: Driver, system: System, ends: Ends, measures: list[Any], steps: int | None, slabs: int
) -> tuple[Chain, Ends, Guess]:
    """The chain that is right for this problem, its ends, and a start. The cells may have been divided.

    ``measures`` are the ends as they were given, and ``steps`` may fix the chain's number of steps.
    """
    if system.blocked is not None and not system.aligned:
        raise InputError(
            "obstacles need a gain with a noise of its own for each axis: use a finite state_cost"
        )
    if not system.drifts and system.toll is None and ends.cap is None:
        exact = min(slabs, int(_least_variance(system) / _ADDITIVE)) if system.aligned else 1
        return Leaps(system, steps or exact or 1), ends, _annealed(driver, Leaps(system, 1), ends)
    for division in range(_MOST_DIVISIONS + 1):
        last = division == _MOST_DIVISIONS or system.grid.size * 2**ends.final.ndim > _MOST_DIVIDED
        try:
            chain, guess = _chosen(driver, system, ends, steps, _BEARABLE if last else _GOOD)
            break
        except TooCoarse:
            if last:
                raise
        system, ends = doubled(system, ends, *measures)
    return chain, ends, guess


def _chosen(
    driver: Driver, system: System, ends: Ends, steps: int | None, allowed: float
) -> tuple[Chain, Guess]:
    most, free = min(int(_least_variance(system) / RESOLVED), _MOST_STEPS), ends._replace(cap=None)
    chain: Chain | None = None
    guess = Guess(np.zeros(system.grid.shape), {})
    if system.blocked is None and most > 1:
        chain, guess = _leaps(driver, system, free, steps, most, allowed)
    if chain is None:
        if not system.aligned:
            raise _too_little_noise(system)
        chain = chain_of(
            system, "jumps", steps or max(_STEPS_OF_JUMPS, system.drift.knots, system.gain.knots)
        )
        guess, most = _rough(driver, chain, free, guess, _ROUGH_TOL), _MOST_STEPS
        _check_jumps(guess.factors(chain, free), free, allowed)
    return (chain, guess) if ends.cap is None or steps else _under_cap(driver, chain, ends, guess, most)


def resolved(system: System, ends: Ends) -> System:
    """The system, with noise that is too faint for the grid raised to one cell over the horizon.

    Only for the classical bridge, whose cost is then known to first order in the noise.
    """
    if system.drifts or system.toll is not None or ends.cap is not None:
        return system
    variances = [noise.variance for noise in system.directions]
    return replace(system, noise=system.noise * max(1, min(1 / min(variances), 4 / max(variances))))


def _leaps(
    driver: Driver, system: System, ends: Ends, steps: int | None, most: int, allowed: float
) -> tuple[Chain | None, Guess]:
    """Long steps, or None if short ones would be more accurate."""
    small, ends = coarsened(system, ends)
    chain, error = Leaps(small, steps or min(max(_LEAST_STEPS, system.drift.knots // 8), most)), 0.0
    tol = _ROUGH_TOL if small is system else _COARSE_TOL
    guess = _rough(driver, chain, ends, _annealed(driver, chain, ends), tol)
    factors = guess.factors(chain, ends)
    if not steps:
        factors, error = _enough_steps(factors, guess, ends, most)
    chain, masses = Leaps(small, factors.chain.steps), list(factors.masses())
    leak = sum(chain.leak(mass, min(k, chain.steps - 1)) for k, mass in enumerate(masses))
    error += leak + abs(factors.log_total()) / (1 + abs(factors.divergence(ends.final)))
    guess = Guess(refined(guess.pull, system.grid), {})
    if system.aligned and error > max(3 * _WANTED, by_jumps := _jumps_error(factors, ends)):
        if by_jumps > 2 * allowed:
            raise _too_little_noise(system)
        return None, guess
    if np.abs(masses[-1] - ends.final).sum() < 0.5:  # or else the target may be unreachable on any grid
        if not system.aligned and leak > _GOOD:
            raise InputError(
                f"the system would carry {min(leak, 1):.0%} of the mass into the walls, which reflect it "
                "only if every axis has a noise of its own: widen the bounds"
            )
        if error > allowed or (most < _LEAST_STEPS and allowed < _BEARABLE):
            raise _too_little_noise(system)
    return Leaps(system, chain.steps), guess


def _under_cap(driver: Driver, chain: Chain, ends: Ends, guess: Guess, most: int) -> tuple[Chain, Guess]:
    """A cap holds only between steps. Add steps until little mass passes over it in their middles."""
    assert ends.cap is not None
    while True:
        chain = chain_of(chain.system, chain.method, min(max(chain.steps, _STEPS_UNDER_A_CAP), most))
        capped = _rough(driver, chain, ends, guess, _ROUGH_TOL / 10)
        factors, times = capped.factors(chain, ends), middles(chain.system.horizon, chain.steps)[1:-1]
        over = [(factors.mass(t) - ends.cap).clip(0).sum() for t in times[:: 1 + chain.steps // 16]]
        if np.mean(over or [0]) < _OVER_THE_CAP or chain.steps == most:
            if np.mean(over or [0]) > _BEARABLE / 2:
                raise TooCoarse("mass leaps over the cap between steps, so the target may be unreachable")
            return chain, capped
        chain = chain_of(chain.system, chain.method, min(2 * chain.steps, most))


def _check_jumps(factors: Factors, ends: Ends, allowed: float) -> None:
    """Refuse a bridge whose factors are too steep for steps between neighbouring cells."""
    from wadmm.dynamics.jumps import RANGE

    first, last = factors.backward(0), factors.forward(factors.chain.steps)
    lost = ends.initial[first < first.max() - RANGE].sum() + ends.final[last < last.max() - RANGE].sum()
    if lost > _WANTED or _jumps_error(factors, ends) > allowed:
        raise _too_little_noise(factors.chain.system)


def _jumps_error(factors: Factors, ends: Ends) -> float:
    """About the relative error of `Jumps`, from how much drift and control tilt the odds of one jump."""
    system = factors.chain.system
    variances = 2 * system.horizon * system.diffusion(0, system.horizon).diagonal() / system.grid.spacing**2
    tilt = 2 * abs(factors.divergence(ends.final)) / variances.min()
    for drift, spacing, variance in zip(system.drift.arrays, system.grid.spacing, variances, strict=True):
        reach = (drift**2).mean(0) * (system.horizon / spacing / variance) ** 2
        tilt += float(((ends.initial + ends.final) * reach).sum()) / 2
    lopsided = 1 - 3 * variances.min() / (system.horizon * system.step_rate(0, system.horizon))
    return float(tilt**2 / 800 + lopsided * tilt / 12)


def _too_little_noise(system: System) -> TooCoarse:
    return TooCoarse(
        f"over the whole horizon, the noise spreads mass by only {math.sqrt(_least_variance(system)):.2g} of "
        f"{system.grid.shape} cells, which is too little beside the drift and the control. Use more cells, "
        "or more noise."
    )


def _least_variance(system: System) -> float:
    return min(noise.variance for noise in system.directions)


def _rough(driver: Driver, chain: Chain, ends: Ends, guess: Guess, tol: float) -> Guess:
    slabs = slabs_of(ALONE, chain, ends, guess, 1, [0])
    driver.run_nested(Consensus(slabs, tol, _ROUGH_ITERATIONS))
    return slabs.guess()


def _annealed(driver: Driver, chain: Leaps, ends: Ends) -> Guess:
    """A start from problems with more noise. Their iterations carry news across the measures far sooner."""
    system, ratio = chain.system, 1.0
    for axis, variance, _ in system.directions:
        places, others = np.arange(system.grid.shape[axis]), tuple(set(range(ends.final.ndim)) - {axis})
        marginals = ends.initial.sum(others), ends.final.sum(others)
        spread = math.sqrt(math.prod(mass @ (places - mass @ places) ** 2 for mass in marginals))
        ratio = max(ratio, spread / variance / 8)
    guess = Guess(np.zeros(system.grid.shape), {})
    for stage in range(math.ceil(math.log(ratio, 4)), 0, -1):
        noisier = Leaps(replace(system, noise=system.noise * 4**stage), chain.steps)
        guess = Guess(4 * _rough(driver, noisier, ends, guess, _ROUGH_TOL).pull, {})
    return guess


def _enough_steps(factors: Factors, guess: Guess, ends: Ends, most: int) -> tuple[Factors, float]:
    """Add steps until the first log φ settles, or the grid allows no more. Return their error too."""
    system, scale = factors.chain.system, abs(factors.divergence(ends.final)) + 0.1
    fewer = guess.factors(Leaps(system, factors.chain.steps // 2), ends)
    while True:
        steps, (now, before) = (
            factors.chain.steps,
            (each.backward(0).clip(NOTHING) for each in (factors, fewer)),
        )
        change = np.vdot(ends.initial, np.where(np.minimum(now, before) > NOTHING, np.abs(now - before), 0))
        error = float(change) / scale / ((steps / fewer.chain.steps) ** 2 - 1)
        if error < _WANTED or most < 1.4 * steps:
            return factors, error
        fewer, factors = factors, guess.factors(Leaps(system, min(2 * steps, most)), ends)
