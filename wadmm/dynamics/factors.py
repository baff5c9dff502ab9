"""The two Schrödinger factors at all times, from the last backward one."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from wadmm.checks import Array
from wadmm.dynamics.chain import Chain, product
from wadmm.dynamics.generator import NOTHING
from wadmm.dynamics.leaps import Leaps
from wadmm.dynamics.system import System
from wadmm.spaces.kernel import log_of

_KEPT = 2**27  # bytes of each factor's nodes; the rest are found again when needed


def chain_of(system: System, method: str, steps: int) -> Chain:
    if method == "leaps":
        return Leaps(system, steps)
    from wadmm.dynamics.jumps import Jumps  # importing numba takes longer than a classical bridge

    return Jumps(system, steps)


def quotient(log_mass: Array, factor: Array) -> Array:
    """The other factor of a measure. What one factor cannot reach is left out."""
    return np.where(factor > NOTHING, log_mass - factor.clip(NOTHING), -np.inf)


class Factors:
    """Between steps the mass is φ̂·w·φ, where ``brakes[k]`` is the log w that holds it under a cap."""

    def __init__(self, chain: Chain, initial: Array, last: Array, brakes: dict[int, Array]) -> None:
        self.chain, self._initial, self._last, self._brakes = chain, initial, last, brakes
        self._stride = math.ceil(8 * chain.steps * chain.grid.size / _KEPT)

    def backward(self, k: int) -> Array:
        """log φ just after node k."""
        kept = min(node for node in self._backward if node >= k)
        v = self._backward[kept]
        for node in range(kept, k, -1):
            v = self.chain.backward(self.braked(v, node), node - 1)
        return v

    def forward(self, k: int) -> Array:
        """log φ̂ just after node k."""
        kept = max(node for node in self._forward if node <= k)
        v = self._forward[kept]
        for node in range(kept, k):
            v = self.braked(self.chain.forward(v, node), node + 1)
        return v

    def braked(self, v: Array, k: int) -> Array:
        return v + self._brakes[k] if k in self._brakes else v

    def masses(self) -> Iterator[Array]:
        """The marginal at each node."""
        return (product(self.forward(k), self.backward(k)) for k in range(self.chain.steps + 1))

    def at(self, time: float, forward: bool) -> Array:
        """log φ̂ or log φ."""
        chain, (k, share) = self.chain, self._place(time)
        if share == 0 or (share == 1 and forward):
            return self.forward(k + int(share)) if forward else self.backward(k)
        time = min(time, chain.times[k + 1] - 1e-6 * chain.times[1])  # φ may have no slope at the very end
        source = self.forward(k) if forward else self.braked(self.backward(k + 1), k + 1)
        v = chain.part_way(chain.tolled(source), k, time, forward)
        return chain.tolled(v, (2 * share - 1) * (1 if forward else -1))

    def mass(self, time: float) -> Array:
        k, share = self._place(time)
        if share in (0, 1):
            return product(self.forward(k + int(share)), self.backward(k + int(share)))
        ends = self.forward(k), self.braked(self.backward(k + 1), k + 1)
        return self.chain.mass_within(self.chain.tolled(ends[0]), self.chain.tolled(ends[1]), k, time)

    def divergence(self, final: Array) -> float:
        """The relative entropy from the chain with its tolls and brakes."""
        return _mean(final, self._last) - _mean(self._initial, self.backward(0))

    def log_total(self) -> float:
        """log Σφ̂φ at the end, which is 0 if the forward steps are the backward ones' transposes."""
        log_mass = self.forward(self.chain.steps) + self._last
        return float(log_mass.max() - np.log(product(log_mass, np.zeros(())).max()))

    def costs(self, final: Array) -> tuple[float, float]:
        """E∫½|u|²dt, and E∫toll dt."""
        chain, tolls = self.chain, 0.0
        divergence = self.divergence(final)
        if self._brakes or chain.half_toll is not None:
            for k, mass in enumerate(self.masses()):
                divergence += _mean(mass, self._brakes[k]) if k in self._brakes else 0
                if chain.half_toll is not None:
                    tolls -= (1 + (0 < k < chain.steps)) * _mean(mass, chain.half_toll)
        return 2 * chain.system.noise * (divergence - tolls), 2 * chain.system.noise * tolls

    def _place(self, time: float) -> tuple[int, float]:
        place = round(time / self.chain.times[1], 10)
        k = min(int(place), self.chain.steps - 1)
        return k, place - k

    @cached_property
    def _backward(self) -> dict[int, Array]:
        kept = {self.chain.steps: (v := self._last)}
        for k in reversed(range(self.chain.steps)):
            v = self.chain.backward(self.braked(v, k + 1), k)
            if k % self._stride == 0:
                kept[k] = v
        return kept

    @cached_property
    def _forward(self) -> dict[int, Array]:
        kept = {0: (v := quotient(log_of(self._initial), self.backward(0)))}
        for k in range(1, self.chain.steps + 1):
            v = self.braked(self.chain.forward(v, k - 1), k)
            if k % self._stride == 0:
                kept[k] = v
        return kept


def _mean(mass: Array, log_values: Array) -> float:
    return float(np.vdot(mass, np.where(log_values > NOTHING, log_values, 0)))
