"""The ζ step: the barycentric proximal of all summands' measures.

It is solved through its dual: minimise Σρᵢfᵢ(vᵢ), subject to Σρᵢvᵢ = pull. At the solution every
gradient ∇fᵢ is the consensus ζ.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from wadmm.checks import Array
from wadmm.consensus.newton import Conjugate, newton_step
from wadmm.consensus.settings import Filled
from wadmm.runtime.communicator import Communicator
from wadmm.spaces.kernel import Kernel, mass_of


class Leg(NamedTuple):
    """Measures on one rank that share a kernel, with one row for each."""

    kernel: Kernel
    log_source: Array
    penalty: Array
    guess: Array
    potential: Array
    """v, which the step fills in."""


class InnerLayer:
    """One rank's part in the ζ step. ``settle`` makes log ζ admissible; only the root calls it."""

    def __init__(
        self, comm: Communicator, legs: Sequence[Leg], total_penalty: float, settle: Callable[[Array], Array]
    ) -> None:
        self._comm, self._legs, self._total_penalty, self._settle = comm, legs, total_penalty, settle

    def solve(self, pull: Array, settings: Filled) -> Array:
        """Return log ζ after a round of scaling, and the chosen solver's. ``pull`` is this rank's share."""
        log_consensus = self._scale(pull, from_guess=True)
        for round in range(settings.inner_rounds):
            if settings.inner == "newton":
                log_consensus = self._admm(log_consensus, settings.tau)
            elif round:
                log_consensus = self._scale(pull, from_guess=False)
        return log_consensus

    def _scale(self, pull: Array, from_guess: bool) -> Array:
        total = pull.copy()
        for leg in self._legs:
            leg.potential[:] = leg.kernel.reach(leg.log_source, leg.guess if from_guess else leg.potential)
            total += leg.penalty @ leg.potential
        log_consensus = self.form(self._comm.sum(total) / self._total_penalty)
        for leg in self._legs:
            np.subtract(log_consensus, leg.potential, out=leg.potential)
        return log_consensus

    def _admm(self, log_consensus: Array, tau: float) -> Array:
        """One round of ADMM with its penalty τ in the ζ-weighted norm, so that ζ is the multiplier."""
        consensus = mass_of(log_consensus)
        miss = self.newton_round(consensus, tau * consensus, excess=np.zeros(len(consensus)))
        return self.form(log_consensus - tau * miss)

    def newton_round(self, multiplier: Array, stiffness: Array | float, excess: Array) -> Array:
        """Take a Newton step on each potential, and project them on the constraint.

        ``excess`` is this rank's share of Σρᵢvᵢ − pull beforehand. Return what the projection took off.
        """
        for leg in self._legs:
            step = newton_step(Conjugate(leg.kernel, leg.log_source, leg.potential), multiplier, stiffness)
            np.add(leg.potential, step, out=leg.potential)
            excess = excess + leg.penalty @ step
        miss = self._comm.sum(excess) / self._total_penalty
        for leg in self._legs:
            np.subtract(leg.potential, miss, out=leg.potential)
        return miss

    def form(self, log_consensus: Array) -> Array:
        """The root settles log ζ, and broadcasts it."""
        return self._comm.broadcast(self._settle(log_consensus) if self._comm.is_root else log_consensus)
