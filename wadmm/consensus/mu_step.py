"""The μ step: one summand's Wasserstein proximal update."""

from dataclasses import replace

import numpy as np

from wadmm.checks import Array
from wadmm.consensus.support import Support
from wadmm.runtime.communicator import ALONE, Communicator
from wadmm.spaces.kernel import Kernel
from wadmm.summands.local_prox import LocalProx
from wadmm.summands.stiff_prox import StiffProx
from wadmm.summands.terms import Terms


class Copy:
    """A summand's own measure μ, which minimises F(μ) + ⟨ν, μ⟩ + (ρ/ε)·W_ε(μ, ζ).

    The transport plan is diag(ζ/Γz) Γ diag(z), and sweeps of matrix scaling find z. The ranks of
    ``sharers`` each hold a share of its stiff parts, and step this copy together.
    """

    def __init__(self, terms: Terms, support: Support, mass: Array, sharers: Communicator = ALONE) -> None:
        self.terms, self._support, self._sharers = terms, support, sharers
        self.log_mass = np.log(mass)
        self.log_scaling = self.log_mass / 2
        self.slope = support.masked(sharers.sum(terms.slope(mass)), 0)
        """A subgradient of F at μ."""
        curvature = sum(counts.sum() for _, counts in terms.likelihoods)
        curvature += sum(mass @ matrix.diagonal() for matrix, _ in terms.quadratics)
        self.stiff_curvature = sharers.total(curvature)
        """The largest curvature of the parts that Newton's method solves for."""
        self._prox: LocalProx | StiffProx = LocalProx(terms, support.blocked)
        self._closed_form, self._potential = terms.is_linear, sum(terms.potentials)
        if self.stiff_curvature:
            self._solve_for(terms.stiff(), mass)

    def stop_linearising(self, curvature: float) -> None:
        """From now on solve for the smooth parts, which must be convex and quadratic."""
        terms, self.terms = self.terms, replace(self.terms, smooth=[])
        self.stiff_curvature += curvature
        self._solve_for(replace(terms.stiff(), smooth=terms.smooth), np.exp(self.log_mass))

    def step(
        self, kernel: Kernel, log_consensus: Array, penalty: float, tilt: Array, guess: Array, sweeps: int
    ) -> None:
        """Update μ. ``tilt`` is −ν/ρ, and ``guess`` is for log z."""
        explicit = (
            self._potential + self.terms.smooth_slope(np.exp(log_consensus))
            if self.terms.smooth
            else self._potential
        )
        target = self._support.masked(tilt - explicit / penalty, -1e30)
        log_scaling = target if self._closed_form else guess
        for _ in range(1 if self._closed_form else sweeps):
            reach = kernel.reach(log_consensus, log_scaling[None])[0]
            self.log_mass = self._support.masked(self._prox(reach + target, penalty))
            log_scaling = self.log_mass - reach
        self.log_scaling, self.slope = log_scaling, penalty * (tilt - log_scaling)
        if isinstance(self._prox, StiffProx):
            self.slope += self._prox.slope_error
        self._support.masked(self.slope, 0)

    def _solve_for(self, stiff: Terms, mass: Array) -> None:
        # It obeys the other summands' caps too: two stiff copies would take very long to agree.
        local = LocalProx(replace(self.terms, caps=self._support.caps), self._support.blocked)
        self._prox, self._closed_form = (
            StiffProx(local, stiff, self.stiff_curvature, mass, self._sharers),
            False,
        )
