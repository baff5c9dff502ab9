"""Making an extrapolated state one that the flow could have reached."""

import numpy as np

from wadmm.checks import Array
from wadmm.consensus.support import Support
from wadmm.spaces.stencil import Stencil

_SPREADINGS = 50


class Limiter:
    """Each chamber between obstacles keeps its mass, and no cell exceeds its cap or the maximum principle."""

    def __init__(self, stencil: Stencil, support: Support, initial: Array) -> None:
        self._stencil, self._support = stencil, support
        self._chambers = np.zeros(len(initial), int) if support.blocked is None else stencil.chambers()
        self._masses = np.bincount(self._chambers, initial)
        self.unreachable = self._masses[self._chambers] == 0

    def __call__(self, mass: Array, ceiling: Array | float) -> Array:
        support, mass = self._support, self._conserved(mass)
        cap = support.caps[0] * support.space.cell_volume if support.caps else np.full(len(mass), np.inf)
        if (mass > 0.99 * cap).any():  # a jam pushes mass further than any drift
            mass = self._held_below(mass, cap)
            for _ in range(_SPREADINGS):
                mass = self._conserved(support.admissible(mass).ravel())
                if (mass <= cap * (1 + 1e-12)).all():
                    break
            return mass
        return mass if np.isscalar(ceiling) else self._held_below(mass, np.minimum(ceiling, cap))

    def ceiling(
        self, start: Array, end: Array, earlier: Array | float, potential: Array, length: float
    ) -> Array:
        """The most mass that each cell can hold after a step.

        Along a path, density rises only as the drift compresses it, by exp(h·ΔV). Diffusion lowers peaks.
        A step of less than a cell shifts a jump as interpolation would, and overshoots that. The
        ``earlier`` ceiling still counts, so that small overshoots cannot build on each other.
        """
        from scipy.ndimage import maximum_filter

        grid, occupied = self._stencil.grid, start > 1e-6 * start.max()
        spreading = 4 * np.sqrt(2 * self._support.local.stiffness(start) * length)
        compression, sizes = np.zeros(grid.size), []
        for rises, step, cells in zip(self._stencil.rises(potential), grid.spacing, grid.shape, strict=True):
            compression += rises.sum(0) / step**2
            travel = length * np.abs(rises[:, occupied]).max() / step + spreading
            sizes.append(2 * int(min(travel / step + 2, cells)) + 1)
        compression[self._stencil.at_walls & (np.maximum(start, end) < 0.01 * start.max())] = (
            0  # nothing to pile up
        )
        peak = start + sum(self._stencil.bends(start)) / 7  # a smooth peak can hide between two cells
        peak = np.minimum(peak + 1e-3 * start.max(), earlier)
        modes = ["wrap" if wraps else "nearest" for wraps in grid.periodic]
        peak, compression = (
            maximum_filter(x.reshape(grid.shape), sizes, mode=modes).ravel() for x in (peak, compression)
        )
        return peak * np.exp(np.minimum(length * compression * np.where(compression > 0, 1.02, 0.98), 50))

    def _conserved(self, mass: Array) -> Array:
        return mass * (self._masses / np.maximum(np.bincount(self._chambers, mass), 1e-300))[self._chambers]

    def _held_below(self, mass: Array, ceiling: Array) -> Array:
        """Pass what exceeds the ceiling from neighbour to neighbour, until it finds room."""
        share = 1 / (2 * len(self._stencil.grid.shape) + 0.5)
        for _ in range(_SPREADINGS):
            excess = np.maximum(mass - ceiling, 0)
            if (excess <= 1e-3 * ceiling).all():
                break
            mass = mass + share * sum(rises.sum(0) for rises in self._stencil.rises(excess))
        return mass
