"""The local problem of the inner ADMM, and its Newton step."""

import numpy as np

from wadmm.checks import Array
from wadmm.consensus.conjugate_gradients import conjugate_gradients
from wadmm.spaces.kernel import Kernel, mass_of

_SUFFICIENT, _SHRINK = 0.3, 0.7  # Armijo's constants, as in the dissertation
_LARGEST_STEP = 2.0
_ALWAYS_ACCEPTED = 0.1  # up to this size, the curvature changes too little for Armijo's test to fail


class Conjugate:
    """f(v) = ⟨μ, log Γ exp v⟩ near one v, for a stack of measures μ.

    Up to a constant, f is the Legendre conjugate of the entropic transport cost from μ. Its gradient
    ``marginal`` is the other marginal of the plan that v induces.
    """

    def __init__(self, kernel: Kernel, log_source: Array, v: Array) -> None:
        self._log_source = log_source
        self._there = kernel.blur(v)
        self._back = kernel.T.blur(log_source - self._there.log)
        self.marginal = mass_of(v + self._back.log)

    def curvature(self, direction: Array) -> Array:
        """The Hessian times a direction."""
        return self.marginal * (direction - self._back.average(self._there.average(direction)))

    def rise(self, step: Array) -> Array:
        """f(v + step) − f(v), without the cancellation of subtracting two values."""
        return np.vecdot(mass_of(self._log_source), np.log1p(self._there.average(np.expm1(step))))


def newton_step(f: Conjugate, multiplier: Array, stiffness: Array | float) -> Array:
    """A step p towards the minimum of f(v + p) − ⟨multiplier, p⟩ + ½Σ stiffness·p², by Newton-CG."""
    downhill = multiplier - f.marginal
    diagonal = f.marginal + (stiffness + 1e-250)
    step = conjugate_gradients(
        lambda p: f.curvature(p) + stiffness * p, downhill, lambda r: r / diagonal, 0.2, most=10
    )
    if np.abs(step).max() < _ALWAYS_ACCEPTED:
        return step
    np.clip(step, -_LARGEST_STEP, _LARGEST_STEP, out=step)
    for _ in range(20):
        change = f.rise(step) - np.vecdot(multiplier - stiffness * step / 2, step)
        rejected = change > -_SUFFICIENT * np.vecdot(downhill, step) + 1e-13
        if not rejected.any():
            break
        step[rejected] *= _SHRINK
    return step
