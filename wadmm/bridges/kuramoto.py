"""Nonuniform noisy Kuramoto oscillators, and the measures to steer them between."""

import math
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike

from wadmm import checks
from wadmm.checks import Array
from wadmm.errors import InputError
from wadmm.results.bridge import Bridge, Seed
from wadmm.spaces.grid import Grid


class Kuramoto:
    """dθ = (−∇V + Su)dt + √2·S dw or, with ``inertia``, M dω = (−∇V − Γω + Su)dt + √2·S dw and dθ = ω dt.

    V = Σᵢ<ⱼ couplingᵢⱼ·(1 − cos(θᵢ − θⱼ − phase_shiftᵢⱼ)) − Σᵢ frequenciesᵢ·θᵢ. S, M and Γ are diagonal, with
    ``sigma``, ``inertia`` and ``damping``. A number stands for equal entries. Pass ``noise=1`` to `bridge`.
    """

    def __init__(
        self,
        frequencies: ArrayLike,
        coupling: ArrayLike,
        sigma: ArrayLike = 1.0,
        phase_shift: ArrayLike = 0.0,
        inertia: ArrayLike | None = None,
        damping: ArrayLike = 1.0,
    ) -> None:
        self.frequencies = checks.finite_array("frequencies", frequencies).ravel().copy()
        self.count = count = len(self.frequencies)
        self.coupling = _symmetric("coupling", coupling, count)
        self.phase_shift = _symmetric("phase_shift", phase_shift, count)
        self.sigma, self.damping = _entries("sigma", sigma, count), _entries("damping", damping, count)
        self.inertia = None if inertia is None else _entries("inertia", inertia, count)
        if self.inertia is not None:
            checks.refuse("inertia", self.inertia <= 0, "is not positive")

    def drift(self, t: float, *x: Array) -> list[Array]:
        """The velocities of the angles, and then of the speeds if there is inertia."""
        forces = list(self.frequencies)
        for i, j in combinations(range(self.count), 2):
            pull = self.coupling[i, j] * np.sin(x[i] - x[j] - self.phase_shift[i, j])
            forces[i], forces[j] = forces[i] - pull, forces[j] + pull
        if self.inertia is None:
            return forces
        speeds = x[self.count :]
        return [
            *speeds,
            *((f - g * w) / m for f, g, w, m in zip(forces, self.damping, speeds, self.inertia, strict=True)),
        ]

    @property
    def gain(self) -> Array:
        if self.inertia is None:
            return np.diag(self.sigma)
        return np.vstack([np.zeros((self.count, self.count)), np.diag(self.sigma / self.inertia)])

    def grid(self, cells: int, speeds: tuple[float, float] = (-8, 8), speed_cells: int = 21) -> Grid:
        """``cells`` for each angle and, with inertia, ``speed_cells`` between ``speeds`` for each speed."""
        more = self.count * (self.inertia is not None)
        bounds = [(0, 2 * math.pi)] * self.count + [speeds] * more
        return Grid(bounds, [cells] * self.count + [speed_cells] * more, [True] * self.count + [False] * more)

    def order_parameter(self, states: ArrayLike) -> Array:
        """r = |mean of exp iθ| for states along the last axis: 1 is synchrony."""
        return np.abs(np.exp(1j * np.asarray(states)[..., : self.count]).mean(-1))

    def order_density(self, bridge: Bridge, t: float, bins: int = 20, seed: Seed = 0) -> tuple[Array, Array]:
        """The density of r at time t, and the edges of its bins, from 100 000 draws."""
        return np.histogram(self.order_parameter(bridge.sample(t, 100_000, seed)), bins, (0, 1), density=True)


class VonMises:
    """The density exp(κ·cos(θ − m) + ½ sin(θ − m)ᵀ Λ sin(θ − m)), in any scale, as a function of the angles.

    m is ``mean``, κ is ``concentration`` and Λ is ``dependence``, whose diagonal is ignored.
    """

    def __init__(self, mean: ArrayLike, concentration: ArrayLike, dependence: ArrayLike = 0.0) -> None:
        self.mean = checks.finite_array("mean", mean).ravel().copy()
        self.concentration = _entries("concentration", concentration, len(self.mean))
        self.dependence = _symmetric("dependence", dependence, len(self.mean))

    def __call__(self, *angles: Array) -> Array:
        if len(angles) != len(self.mean):
            raise InputError(f"this VonMises has a mean for {len(self.mean)} angle(s), not {len(angles)}")
        turned = [angle - mean for angle, mean in zip(angles, self.mean, strict=True)]
        exponent, sines = (
            sum(k * (np.cos(x) - 1) for k, x in zip(self.concentration, turned, strict=True)),
            list(map(np.sin, turned)),
        )
        for i, j in zip(*np.nonzero(np.triu(self.dependence, 1)), strict=True):
            exponent = exponent + self.dependence[i, j] * sines[i] * sines[j]
        return np.exp(exponent)


def _entries(name: str, value: ArrayLike, count: int) -> Array:
    array = checks.finite_array(name, value)
    if array.shape not in ((), (count,)):
        raise InputError(f"{name} must be one number or {count}, but has shape {array.shape}")
    return array * np.ones(count)


def _symmetric(name: str, value: ArrayLike, count: int) -> Array:
    array = checks.finite_array(name, value)
    if array.shape not in ((), (count, count)) or not np.allclose(array, array.T):
        raise InputError(f"{name} must be one number or a symmetric {count} x {count} matrix")
    return array * np.ones((count, count))
