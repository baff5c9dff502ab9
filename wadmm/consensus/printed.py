"""The dissertation's recursion (7.11) and (7.34), with only its gradient and Hessian repaired.

It is here for comparison. Its fixed point minimises the objective plus an entropy of order nαε.
"""

import numpy as np

from wadmm.checks import Array
from wadmm.consensus.inner import InnerLayer, Leg
from wadmm.consensus.mu_step import Copy
from wadmm.consensus.newton import Conjugate
from wadmm.consensus.settings import Settings
from wadmm.consensus.splitting import Splitting, Variables
from wadmm.consensus.support import Support
from wadmm.runtime.communicator import Communicator
from wadmm.summands.terms import Terms

_SWEEPS = 3


class Printed(Splitting):
    """The variables are log ζ, the inner multiplier, and each summand's dual νᵢ and potential uᵢ/ε."""

    accelerated = False

    def __init__(
        self, comm: Communicator, support: Support, own: dict[int, Terms], start: Array, settings: Settings
    ) -> None:
        self.comm, self._support = comm, support
        self.settings = settings = settings.filled(alpha=12.0, tau=150.0, epsilon=0.05, inner_rounds=3)
        self._penalty = settings.alpha * settings.epsilon
        self._kernel = support.space.kernel(settings.epsilon)
        self._count = comm.total(len(own))
        names = [f"{name}/{index}" for name in ("dual", "potential") for index in own]
        self.variables = Variables(["consensus", "multiplier"], names, support.space.size)
        self._duals, self._potentials = slice(2, 2 + len(own)), slice(2 + len(own), None)
        self.variables.before[0] = log_start = self._settle(start)
        with comm.agreeing():
            self._copies = {index: Copy(terms, support, np.exp(log_start)) for index, terms in own.items()}

    def local_step(self) -> None:
        before = self.variables.before
        for copy, dual in zip(self._copies.values(), before[self._duals], strict=True):
            copy.step(
                self._kernel, before[0], self._penalty, -dual / self._penalty, copy.log_scaling, _SWEEPS
            )

    def central_step(self) -> None:
        after, settings = self.variables.after, self.settings
        after[:] = self.variables.before
        multiplier, duals, potentials = after[1], after[self._duals], after[self._potentials]
        log_copies = np.array([copy.log_mass for copy in self._copies.values()]).reshape(duals.shape)
        legs = (
            [Leg(self._kernel, log_copies, np.ones(len(duals)), potentials, potentials)] if len(duals) else []
        )
        inner = InnerLayer(self.comm, legs, self._count, self._settle)

        stiffness = settings.tau * settings.epsilon**2  # Euclidean in u = εv
        excess = potentials.sum(0) - 2 * duals.sum(0) / self._penalty
        for _ in range(settings.inner_rounds):
            multiplier -= stiffness * inner.newton_round(multiplier, stiffness, excess)
            excess = np.zeros_like(excess)
        marginals = [Conjugate(self._kernel, leg.log_source, potentials).marginal.sum(0) for leg in legs]
        after[0] = inner.form(np.log(self.comm.sum(sum(marginals, np.full_like(excess, 1e-300)))))
        self._apart = np.exp(log_copies) - np.exp(after[0])
        duals += settings.alpha * self._apart

    def residuals(self) -> dict[str, float]:
        return {"consensus": float(self.comm.max(np.array([np.abs(self._apart).sum(1).max(initial=0)]))[0])}

    def mass(self) -> Array:
        return self._support.mass(self.variables.after[0])

    def copies(self) -> dict[int, Array]:
        return {index: self._support.mass(copy.log_mass) for index, copy in self._copies.items()}

    def _settle(self, log_mass: Array) -> Array:
        return self._support.settled(log_mass, -200.0)
