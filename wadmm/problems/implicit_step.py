"""One implicit time step of a gradient flow, posed as a consensus problem."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from wadmm.checks import Array
from wadmm.consensus.barycentric import Barycentric
from wadmm.consensus.corrected import Corrected
from wadmm.consensus.iteration import Consensus
from wadmm.consensus.settings import Settings
from wadmm.consensus.support import Support
from wadmm.consensus.transports import Batch, Transports, batched
from wadmm.consensus.warm_up import anneal, stages
from wadmm.runtime.driver import Driver
from wadmm.spaces.grid import Grid
from wadmm.spaces.kernel import mass_of
from wadmm.summands.terms import Terms

KERNEL_WIDTH = 0.8
"""ε over the widest cell's width squared. With less, the lattice itself leaves an error of 1e-3."""

_SEED = 0.05
_PATIENCE = 200  # iterations, after which an acceptable residual will do


class Forces(NamedTuple):
    """The first variations that balanced in a step, on this rank. They start the next step."""

    copies: dict[str, Array]
    targets: list[Array]


class Effort(NamedTuple):
    """How well to solve: the residual to aim at, and the one to accept."""

    aim: float
    acceptable: float


class Outcome(NamedTuple):
    mass: Array
    forces: Forces
    residual: float
    transport_energy: Callable[[Array], float]
    """This rank's share of the cost to the targets, at any mass near this one."""


class StepFailed(Exception):
    """The consensus did not converge. Every rank raises it together."""


class ImplicitStep:
    """Minimises ΣFᵢ(μ) + W²(μ, start)/2h, with the Sinkhorn divergence for W².

    The second term is one more summand, the last, and only its own rank ``carries`` it. Interactions
    are fixed at the start, which keeps the step convex, and is no less accurate after extrapolation.
    """

    def __init__(
        self,
        driver: Driver,
        grid: Grid,
        support: Support,
        own: dict[int, Terms],
        carries: bool,
        settings: Settings,
    ) -> None:
        self._driver, self._support, self.own, self._carries = driver, support, own, carries
        self._settings = settings
        self._index = int(driver.comm.total(len(own)))
        self._family = KERNEL_WIDTH * grid.sharp_epsilon, "step"
        self._targets = batched(driver.comm, {index: terms.targets for index, terms in own.items()})
        self.has_targets = bool(driver.comm.total(len(self._targets)))
        if support.blocked is None:
            self._kernel = grid.kernel(self._family[0])
        else:
            from wadmm.spaces.walled import WalledKernel

            self._kernel = WalledKernel(grid, self._family[0], support.blocked)
        self._log_reach = self._kernel.log(np.zeros((1, grid.size)))
        self.iterations = 0

    def begin(self, mass: Array, time: float) -> Outcome:
        """The forces on a starting mass, apart from the pressures, which a step must find."""
        comm, support = self._driver.comm, self._support
        with comm.agreeing():
            slopes = {
                f"dual/{i}": terms.frozen(time, mass).explicit_slope(mass) for i, terms in self.own.items()
            }
        transports = Transports(comm, support.space, self._targets)
        if not self.has_targets:
            return Outcome(mass, Forces(slopes, []), 0.0, lambda mass: 0.0)
        transports.pinned, settings = True, replace(self._settings, tol=1e-4)
        ladder = stages(support.space, transports, settings)
        splitting = Barycentric(comm, support, transports, _log(mass)[0], settings, ladder[0])
        anneal(self._driver, splitting, ladder)
        self._driver.run_nested(Consensus(splitting, settings.tol, settings.max_iter))
        return Outcome(mass, Forces(slopes, list(transports.forces())), 0.0, transports.value)

    def __call__(
        self, start: Array, time: float, length: float, guess: Array, forces: Forces, effort: Effort
    ) -> Outcome:
        comm, support, batches = self._driver.comm, self._support, self._targets
        with comm.agreeing():
            own = {i: terms.frozen(time + length, start, interactions=True) for i, terms in self.own.items()}
        others = [*forces.copies.values(), *(rows.sum(0) for rows in forces.targets)]
        resistance = -comm.sum(sum(others, np.zeros(len(start))))
        if self._carries:
            weight = np.array([0.5 / length])
            batches = [*batches, Batch(self._family, [(self._index, 0)], _log(start), weight, None)]

        transports = Transports(comm, support.space, batches, self._kernel)
        settings = replace(self._settings, tol=effort.aim)
        self.splitting = Corrected(
            comm, support, own, transports, self._seeded(guess), settings, slopes=forces.copies
        )
        transports.impose([*forces.targets, resistance][: len(batches)])
        residual = self._converge(effort)

        mass = support.masked(mass_of(self.splitting.log_consensus), 0)
        forces = Forces(self.splitting.slopes(), list(transports.forces())[: len(self._targets)])
        return Outcome(mass, forces, residual, transports.value)

    def _seeded(self, guess: Array) -> Array:
        """Updates multiply, so a front could not advance into cells that the guess leaves empty."""
        blurred = log_guess = _log(guess)
        for _ in range(2):
            blurred = self._kernel.log(blurred - self._log_reach)
        return np.maximum(log_guess, math.log(_SEED) + blurred)[0]

    def _converge(self, effort: Effort) -> float:
        most = self._settings.max_iter
        iteration = Consensus(self.splitting, effort.aim, min(_PATIENCE, most))
        self._driver.run_nested(iteration)
        iteration.tol, iteration.max_iter = effort.acceptable, most
        self._driver.run_nested(iteration)
        self.iterations += iteration.count
        if not iteration.converged:
            raise StepFailed(f"its residual was {iteration.residual:.2e} after {iteration.count} iterations")
        return iteration.residual


def _log(mass: Array) -> Array:
    return np.log(np.maximum(mass, 1e-30))[None]
