"""How far a measure is from stationary, judged by the first variation g of the whole objective."""

import numpy as np

from wadmm.checks import Array
from wadmm.consensus.support import Support

_GAP_ALLOWANCE = 100.0
_FRONT_ALLOWANCE = 3.0


def spread(slope: Array, mass: Array) -> float:
    """⟨ζ, |g − ⟨ζ, g⟩|⟩, which is zero where g is constant on the support of ζ."""
    relative = slope - slope[mass.argmax()]  # so that a constant gives exactly zero
    return float(mass @ np.abs(relative - mass @ relative))


class Optimality:
    """Tests of g, and a cure for one way of failing them."""

    def __init__(self, support: Support) -> None:
        self._support, self._volume = support, support.space.cell_volume
        self._entropy, self._powers = sum(support.local.entropies), support.local.powers

    def residuals(self, slope: Array, mass: Array, stiffness: float) -> dict[str, float]:
        """The stationarity and the gap, relative to the problem's own scale of energy.

        Stationarity is weighted by mass, so it is blind to a cell that was wrongly emptied. The gap
        ⟨ζ, g⟩ − min g is not, and it bounds the objective's error if that is convex. A power law is so
        soft at low density that a small gap can still hide much mass, so that mass counts as well.
        """
        centred = self._centred(slope, mass)
        scale = stiffness + self._support.local.stiffness(mass) + self._roughness(centred, mass) + 1e-300
        gap = max(0.0, -float(centred.min())) / (_GAP_ALLOWANCE * scale)
        if self._powers:
            gap = max(gap, min(1.0, float(np.abs(self._levelling(centred, mass)).sum())) / _FRONT_ALLOWANCE)
        return {"stationarity": float(mass @ np.abs(centred)) / scale, "gap": gap}

    def revived(self, slope: Array, mass: Array) -> Array:
        """The mass, with some put back in cells that are too empty to grow by multiplication."""
        centred = self._centred(slope, mass)
        seed = (mass @ mass) * (centred < centred.min() / 10)
        return mass + np.clip(self._levelling(centred, mass), 0, seed)

    def _centred(self, slope: Array, mass: Array) -> Array:
        return self._support.masked(slope - mass @ slope, 0)

    def _levelling(self, centred: Array, mass: Array) -> Array:
        """The change in each cell's mass that would level g, if only the stiffest local part answered."""
        with np.errstate(over="ignore"):
            size = np.where(centred > 0, mass, 1.0)
            if self._entropy:
                size = np.minimum(size, mass * np.abs(np.expm1(np.minimum(-centred / self._entropy, 300))))
            for weight, m in self._powers:
                level = np.maximum((mass / self._volume) ** (m - 1) - centred * ((m - 1) / (weight * m)), 0)
                size = np.minimum(size, np.abs(self._volume * level ** (1 / (m - 1)) - mass))
        return -np.sign(centred) * size

    def _roughness(self, slope: Array, mass: Array) -> float:
        """The mean change of g between neighbours: the only scale of energy that a linear problem has.

        Changes count up to the typical one, so that a steep wall beside the mass cannot loosen the test.
        """
        total, pairs = 0.0, self._support.space.neighbour_pairs
        for (here, there), (near, far) in zip(pairs(slope), pairs(mass), strict=True):
            change = np.abs(here - there)
            sample = change.ravel()[:: 1 + change.size // 509]
            if len(sample := sample[sample > 0]):
                np.minimum(change, np.partition(sample, len(sample) // 2)[len(sample) // 2], out=change)
            total += float(np.vdot(change, near + far)) / 2
        return total
