"""The scaling d that cancels the blur of an entropic transport cost.

A transport summand's first variation is ρ(v − log d), where v is the plan's potential.
"""

from functools import cached_property

import numpy as np

from wadmm.checks import Array
from wadmm.spaces.kernel import EXACT_SWEEPS, Kernel
from wadmm.spaces.space import Space

_DAMPING = 0.6


class Debiasing:
    """What the transport summands with one ε and one kind of ``debias`` share.

    ``"none"`` has d = 1, ``"local"`` has d = √density·d[volumes], and ``"sinkhorn"`` has d = d[ζ].
    ``"step"`` is the same for a time step, with a ``kernel`` that may be cut at obstacles.
    ``"pinned"`` is for a consensus that is given: d = ζ leaves v − log d smooth across its edges.
    """

    def __init__(self, space: Space, epsilon: float, kind: str, kernel: Kernel | None = None) -> None:
        self.space, self.epsilon, self.kind, self._kernel = space, epsilon, kind, kernel

    @cached_property
    def kernel(self) -> Kernel:
        return self._kernel or self.space.kernel(self.epsilon)

    def first(self, log_mass: Array) -> Array:
        """log d at this consensus, or for ``"sinkhorn"`` a guess that is tame."""
        if self.kind == "step":
            return self.kernel.self_scaling(log_mass[None], None, 4)[0]
        return log_mass if self.kind == "pinned" else log_mass / 2 + self._walls

    def updated(self, log_scaling: Array, log_mass: Array) -> Array:
        """log d, one step closer to its value at this consensus."""
        if self.kind not in ("sinkhorn", "step"):
            return log_scaling + _DAMPING * (self.first(log_mass) - log_scaling)
        return (log_scaling + log_mass - self.kernel.log(log_scaling[None])[0]) / 2

    def self_cost(self, log_mass: Array, kernel: Kernel | None = None) -> Array:
        """⟨m, log d[m]⟩ for each row m. Rows that lie on points of their own come with their ``kernel``."""
        if self.kind == "none":
            return np.zeros(len(log_mass))
        log_mass = np.maximum(log_mass, -300)
        if self.kind != "local" and self.space.symmetric:
            log_scaling = (kernel or self.kernel).self_scaling(log_mass, None, EXACT_SWEEPS)
        else:
            log_scaling = (
                log_mass / 2 + self._walls if kernel is None else kernel.self_scaling(log_mass, None, 1)
            )
        return np.vecdot(np.exp(log_mass), log_scaling)

    @cached_property
    def _walls(self) -> Array | float:
        return self.space.wall_scaling(self.epsilon, self.kernel)
