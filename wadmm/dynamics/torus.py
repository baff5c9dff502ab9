"""Functions of many angles, as Fourier series in which each term has at most two of them."""

from functools import cached_property
from itertools import combinations

import numpy as np

from wadmm import checks
from wadmm.checks import Array

MOST_ANGLES, MOST_ORDER, MOST_MODES = 16, 12, 1600


class Torus:
    """``angles`` angles from 0 to 2π, with no mesh.

    A function is a sum of cos(k·θ) and sin(k·θ), where k has at most two entries that are not zero, and
    |k|₁ ≤ ``order``. By default that is 8 for up to two angles, 6 for three, and otherwise 4.
    """

    def __init__(self, angles: int, order: int | None = None) -> None:
        self.angles = checks.count("angles", angles, most=MOST_ANGLES)
        usual = 8 if angles < 3 else 6 if angles == 3 else 4
        self.order = usual if order is None else checks.count("order", order, least=2, most=MOST_ORDER)
        checks.count(f"the number of waves on {self}", len(self.modes), most=MOST_MODES)

    def __repr__(self) -> str:
        return f"Torus({self.angles}, order={self.order})"

    @cached_property
    def modes(self) -> Array:
        """A row (i, a, j, b) for each wave aθᵢ + bθⱼ."""
        rising = range(1, self.order + 1)
        singles = [(i, a, i, 0) for i in range(self.angles) for a in rising]
        signed = [(a, b) for a in rising for b in range(a - self.order, self.order - a + 1) if b]
        return np.array(
            singles + [(i, a, j, b) for i, j in combinations(range(self.angles), 2) for a, b in signed]
        )

    @cached_property
    def waves(self) -> Array:
        """k, for each mode."""
        i, a, j, b = self.modes.T
        return np.eye(self.angles)[i] * a[:, None] + np.eye(self.angles)[j] * b[:, None]

    def gradient(self, series: Array) -> Array:
        """The series of the derivatives, as rows. A series has the cosines, the sines, and a constant."""
        cosines, sines = np.split(series[:-1], 2)
        return np.hstack([sines * self.waves.T, -cosines * self.waves.T, np.zeros((self.angles, 1))])
