"""The proximal step of the parts that act on each cell alone: entropy, power laws and caps."""

import math
from functools import reduce

import numpy as np

from wadmm.checks import Array
from wadmm.spaces.kernel import log_of, mass_of, normalised
from wadmm.summands.terms import Terms

_NOWHERE = -1e30


class LocalProx:
    """Minimise the local parts + ρ·KL(μ | exp t) over measures that avoid the ``blocked`` cells.

    Each cell solves ρ(log μ − t) + U′(μ/volume) = c, and c is chosen so that the mass is 1.
    Rescaling afterwards instead would be right only for entropy.
    """

    def __init__(self, terms: Terms, blocked: Array | None) -> None:
        self._entropy, self._powers, self._blocked = sum(terms.entropies), terms.powers, blocked
        self._size, self._log_volume = terms.space.size, np.log(terms.space.cell_volume)
        self._cells: Array | None = None
        self._level, self._capped = 0.0, terms.has_cap
        if terms.powers or self._capped:
            self._cells = np.zeros((6, self._size + -self._size % 8))
            self._cells[0] = _NOWHERE
            self._cells[1, : self._size] = self._log_volume
            self._cells[2, : self._size] = np.maximum(
                log_of(reduce(np.minimum, terms.caps, np.array(np.inf))), _NOWHERE
            )

    def __call__(self, t: Array, penalty: float) -> Array:
        """Return log μ."""
        self._softness = softness = 1 / (penalty + self._entropy)
        if self._entropy:
            t = t * (penalty * softness) + self._log_volume * (self._entropy * softness)
        if self._blocked is not None:
            t = np.where(self._blocked, _NOWHERE, t)
        if self._cells is None:
            self._log_mass = normalised(t)
            return self._log_mass
        np.subtract(t, self._log_volume + t.max(), out=self._cells[0, : self._size])
        powers = [(math.log(weight * m / (m - 1) * softness), m - 1) for weight, m in self._powers]
        self._find_level(self._cells, np.array(powers).reshape(-1, 2))
        self._log_mass = self._cells[3, : self._size].copy()
        return self._log_mass

    def response(self) -> Array:
        """How fast each cell's mass grew with c, in the last step."""
        give = 1.0 if self._cells is None else self._cells[4, : self._size]
        return self._softness * give * mass_of(self._log_mass)

    def _find_level(self, cells: Array, powers: Array) -> None:
        """Newton's method on the log of the total mass, held inside a bracket that it widens as needed."""
        from wadmm.summands.cellwise import solve_cells  # importing numba takes longer than a small solve

        low, high, reach = -math.inf, math.inf, 16 + abs(self._level)
        for _ in range(300):
            total, growth = solve_cells(cells, self._level, powers)
            if not abs(total - 1) > 1e-13:
                return
            low, high = (self._level, high) if total < 1 else (low, self._level)
            step = -math.log(total) * total / max(growth, 1e-300)
            if abs(step) < 1e-7 and not self._capped:  # the last step needs only the derivative
                cells[3] += step * cells[4]
                self._level += step
                return
            if abs(step) > reach:
                step, reach = math.copysign(reach, step), 4 * reach
            level = self._level + step if low < self._level + step < high else (low + high) / 2
            if not low < level < high:
                return
            self._level = level
