"""The Gibbs kernel Γ = exp(−C/2ε), as the iteration sees it.

Every argument is a stack of flat vectors: one row for each measure.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from wadmm.checks import Array

MILD_RANGE = 300.0
"""If C/2ε stays below this, plain products are exact: nothing that matters can underflow."""

EXACT_SWEEPS = 16
"""Enough for `Kernel.self_scaling` to reach an error of 1e-8."""


class Blur(NamedTuple):
    """Γ applied to e = exp v. ``log`` is log Γe, and ``average(p)`` is Γ(e·p)/Γe for p of any sign."""

    log: Array
    average: Callable[[Array], Array]


class Kernel(ABC):
    """Γ[i, j], from the result's site j to an input's site i."""

    @abstractmethod
    def log(self, v: Array) -> Array:
        """log Γ exp(v), as a new array, to rounding error however widely v ranges. −inf is allowed."""

    @property
    def T(self) -> "Kernel":
        """The transpose."""
        return self

    def reach(self, log_source: Array, v: Array) -> Array:
        """log Γᵀ(source/Γ exp v), up to a constant in each row. Adding v gives the plan's other marginal."""
        divided = self.log(v)
        return self.T.log(np.subtract(log_source, divided, out=divided))

    def blur(self, v: Array) -> Blur:
        """Apply Γ to exp(v), and keep what derivatives in v need."""
        log = self.log(v)

        def average(p: Array) -> Array:
            below = p.min(1, keepdims=True) - 1e-3 * np.ptp(p, axis=1, keepdims=True)
            return np.exp(self.log(v + np.log(p - below + 1e-300)) - log) + below

        return Blur(log, average)

    def self_scaling(self, log_mass: Array, guess: Array | None, sweeps: int) -> Array:
        """Approach log d, where d·Γd = mass. Each sweep cuts the error threefold."""
        log_scaling = log_mass - self.log(log_mass) / 2 if guess is None else guess
        for _ in range(sweeps):
            log_scaling = (log_scaling + 2 * (log_mass - self.log(log_scaling))) / 3
        return log_scaling


class MildKernel(Kernel):
    """A kernel whose entries span less than `MILD_RANGE` e-folds, so one shift keeps it exact."""

    @abstractmethod
    def apply(self, values: Array) -> Array:
        """Γ times each row, as a new array."""

    def log(self, v: Array) -> Array:
        scaled, top = _scaled_exp(v)
        product = self.apply(scaled)
        np.log(product, out=product)
        product += top
        return product

    def blur(self, v: Array) -> Blur:
        scaled, top = _scaled_exp(v)
        product = self.apply(scaled)
        return Blur(np.log(product) + top, lambda p: self.apply(scaled * p) / product)


class FlatKernel(Kernel):
    """The limit ε → ∞, in which the entropic cost becomes the Kullback-Leibler divergence."""

    def log(self, v: Array) -> Array:
        scaled, top = _scaled_exp(v)
        scaled[:] = np.log(scaled.sum(1, keepdims=True)) + top
        return scaled

    def reach(self, log_source: Array, v: Array) -> Array:
        return np.zeros((len(v), 1))

    def self_scaling(self, log_mass: Array, guess: Array | None, sweeps: int) -> Array:
        return log_mass


def _scaled_exp(v: Array) -> tuple[Array, Array]:
    top = v.max(1, keepdims=True)
    scaled = v - top
    np.maximum(scaled, -MILD_RANGE - 50, out=scaled)  # denormal products would be many times slower
    return np.exp(scaled, out=scaled), top


def normalised(log_mass: Array) -> Array:
    """Shift logarithms so that the masses sum to 1 along the last axis."""
    shifted = log_mass - log_mass.max(-1, keepdims=True)
    shifted -= np.log(mass_of(shifted).sum(-1, keepdims=True))
    return shifted


def mass_of(log_mass: Array, out: Array | None = None) -> Array:
    """The exponential, but at least e⁻³⁰⁰. NumPy's own is ten times slower where it underflows."""
    mass = np.maximum(log_mass, -MILD_RANGE, out=out)
    return np.exp(mass, out=mass)


def log_of(mass: Array) -> Array:
    """The logarithm, with −inf where there is no mass."""
    with np.errstate(divide="ignore"):
        return np.log(mass)
