"""The proximal step of a summand with convex parts that are too stiff to linearise."""

from collections.abc import Callable

import numpy as np

from wadmm.checks import Array
from wadmm.runtime.communicator import Communicator
from wadmm.spaces.kernel import MILD_RANGE
from wadmm.summands.local_prox import LocalProx
from wadmm.summands.terms import Terms

_NEWTON_STEPS, _CG_STEPS = 30, 200
_REDUCTION = 1e-3  # of the error, by Newton's method and by each solve within it


class StiffProx:
    """Minimise the local parts + G(μ) + ρ·KL(μ | exp t), where ``stiff`` holds G.

    μ is the local step from some exponent x, and is optimal when ρ(t − x) is the first variation of G.
    Newton-CG steps on x descend from the last μ. The ranks of ``comm`` call this together, each with
    its own share of G, whose curvature is about ``curvature``.
    """

    def __init__(
        self, local: LocalProx, stiff: Terms, curvature: float, mass: Array, comm: Communicator
    ) -> None:
        self._local, self._stiff, self._curvature, self._comm = local, stiff, curvature, comm
        self._exponent = np.log(mass)
        self.slope_error = np.zeros(len(mass))
        """The first variation of the whole objective at the last μ."""

    def __call__(self, t: Array, penalty: float) -> Array:
        """Return log μ."""

        def attempt(exponent: Array) -> tuple[Array, Array, Array]:
            mass = np.exp(log_mass := self._local(self._comm.broadcast(exponent), penalty))
            error = self._comm.sum(self._stiff.slope(mass)) - penalty * (t - exponent)
            return log_mass, mass, error - mass @ error

        log_mass, mass, error = attempt(self._exponent)
        enough = max(_REDUCTION * (mass @ np.abs(error)), 1e-14 * self._curvature)
        deepest = max(-error.min() / 10, 10 * enough)
        for _ in range(_NEWTON_STEPS):
            if self._comm.agreed(mass @ np.abs(error) <= enough and -error.min() <= deepest):
                break
            response = self._local.response()
            step = -self._newton_direction(self._hessian(mass), response, error) / penalty
            # The response has a floor, below which it would hold an emptied cell down for ever.
            elasticity = np.where(log_mass > -MILD_RANGE, penalty * response / (mass + 1e-300), 1)
            for _ in range(30):
                exponent = self._exponent + _bent(step, elasticity, log_mass)
                new_log_mass, new_mass, new_error = attempt(exponent)
                slope = (new_error + 0.9 * error) @ (new_mass - mass)
                if self._comm.agreed(slope <= 1e-28 * self._curvature):
                    break
                step /= 2
            self._exponent, log_mass, mass, error = exponent, new_log_mass, new_mass, new_error
        self.slope_error = error
        return log_mass

    def _hessian(self, mass: Array) -> Callable[[Array], Array]:
        weighted = [
            (matrix, counts / (matrix @ mass + 1e-140) ** 2) for matrix, counts in self._stiff.likelihoods
        ]

        def product(direction: Array) -> Array:
            observed = ((weights * (matrix @ direction)) @ matrix for matrix, weights in weighted)
            fitted = (matrix @ direction for matrix, _ in self._stiff.quadratics)
            return self._comm.sum(sum((*observed, *fitted), self._stiff.smooth_slope(direction)))

        return product

    def _newton_direction(self, hessian: Callable[[Array], Array], response: Array, error: Array) -> Array:
        """Solve (I + HJ)φ = error, where J = −∂μ/∂φ, by conjugate gradients in the inner product of J."""
        share = response / max(response.sum(), 1e-300)
        step, direction = np.zeros(len(error)), (error := error - share @ error)
        size = response @ error**2
        enough = _REDUCTION**2 * size + (1e-15 * self._curvature) ** 2 * response.sum() + 1e-280
        for _ in range(_CG_STEPS):
            if not self._comm.agreed(size > enough):
                break
            image = direction + hessian(self._comm.broadcast(response * direction))
            image -= share @ image
            length = size / (response @ (direction * image))
            step, error = step + length * direction, error - length * image
            size, before = response @ error**2, size
            direction = error + size / before * direction
        return step + error * (response == 0)  # cells at their cap are invisible to that product


def _bent(step: Array, elasticity: Array, log_mass: Array) -> Array:
    """Bend a step in the exponent, so that masses change linearly, as Newton's model has it.

    A mass that would turn negative falls exponentially instead, and a negligible one may rise freely.
    """
    growth = step * elasticity
    room = np.log(1e-4 / len(step)) - log_mass
    linear = np.log1p(np.maximum(growth, -0.5)) + np.minimum(growth + 0.5, 0)
    wanted = np.where(growth > 0, np.maximum(linear, np.minimum(growth, room)), linear)
    return step * np.divide(wanted, growth, out=np.ones(len(step)), where=growth != 0)
