"""The uncontrolled system as a Markov chain, which carries Schrödinger factors through time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from typing import Any, ClassVar

import numpy as np

from wadmm.checks import Array
from wadmm.dynamics.system import System
from wadmm.spaces.kernel import mass_of

_CACHE = 2**28  # bytes of steps' tables


class Chain(ABC):
    """Equal steps, in the log domain. Step k runs from ``times[k]`` to ``times[k + 1]``.

    The running cost weighs a path by exp(−∫toll dt/2·noise), by the trapezium rule.
    """

    method: ClassVar[str]

    def __init__(self, system: System, steps: int) -> None:
        self.system, self.steps, self.grid = system, steps, system.grid
        self.times = np.linspace(0, system.horizon, steps + 1).tolist()
        self._steady = system.drift.knots == system.gain.knots == 1
        self._tables: dict[Hashable, Any] = {}
        self.half_toll: Array | None = None
        if system.toll is not None and (finite := np.where(np.isinf(system.toll), 0, system.toll)).any():
            self.half_toll = -finite * self.times[1] / (4 * system.noise)

    def backward(self, v: Array, k: int) -> Array:
        """log φ at the start of step k, from that at its end."""
        return self.tolled(self._across(self.tolled(v), k, forward=False))

    def forward(self, v: Array, k: int) -> Array:
        """log φ̂ at the end of step k, from that at its start."""
        return self.tolled(self._across(self.tolled(v), k, forward=True))

    def tolled(self, v: Array, share: float = 1.0) -> Array:
        return v if self.half_toll is None else v + share * self.half_toll

    @abstractmethod
    def _across(self, v: Array, k: int, forward: bool) -> Array: ...

    @abstractmethod
    def part_way(self, v: Array, k: int, time: float, forward: bool) -> Array:
        """Like `forward` or `backward`, but only as far as ``time``, and with no tolls."""

    def mass_within(self, first: Array, last: Array, k: int, time: float) -> Array:
        """The marginal inside step k, from the factors at its ends, with their tolls paid."""
        return product(self.part_way(first, k, time, True), self.part_way(last, k, time, False))

    def _table(self, make: Callable[[float, float], Any], start: float, stop: float, reused: bool) -> Any:
        """``make(start, stop)``. What whole steps reuse is kept, while there is room."""
        key = (
            make.__name__,
            *np.round(np.array([0 if self._steady else start, stop - start]) / self.times[1], 9),
        )
        if key in self._tables:
            return self._tables[key]
        table = make(start, stop)
        if reused and len(self._tables) < max(6, _CACHE // (13 * self.grid.size * len(self.grid.shape))):
            self._tables[key] = table
        return table


def product(first: Array, second: Array) -> Array:
    """The masses that two log factors make. They sum to 1, and are 0 below 1e-130 of the largest."""
    mass = first + second
    mass -= mass.max()
    empty = mass < -300
    mass_of(mass, out=mass)
    mass[empty] = 0
    mass /= mass.sum()
    return mass
