"""A bridge of a system that need not be affine in its control."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from wadmm.checks import Array
from wadmm.dynamics.plant import move_rates
from wadmm.dynamics.policy import chances, combinations
from wadmm.results.bridge import Bridge, between_frames
from wadmm.spaces.grid import Grid

ACTIVE = 0.01
"""The share of the time, or of the cost, at a bound from which it counts as active."""


@dataclass(eq=False, repr=False, kw_only=True)
class SteeredBridge(Bridge):
    """The policy draws from ``levels``, one list for each input, by the soft minimum of the ``values``.

    No policy on these cells and levels reaches the target for less than ``lower_bound``. ``distance`` is how
    near this one comes, as the W₂ of the marginals, and ``closed_loop_distance`` the W₁ of simulated paths.
    ``saturation[j]`` has the shares of the time, or of the cost, that input j spends at its two bounds.
    ``masses``, ``values`` and the `Plant.table` may have more cells than the space.
    """

    lower_bound: float
    distance: float
    closed_loop_distance: float
    saturation: Array
    levels: list[Array]
    softness: float
    table: Array
    times: Array
    masses: Array
    values: Array

    @property
    def bound_active(self) -> bool:
        """Whether the policy spends 1% or more of the time, or of the cost, at some bound."""
        return bool(self.saturation.max() >= ACTIVE)

    def value(self, t: float) -> Array:
        """The cost still to come from each cell, the price of its end included."""
        totals = self._pooled(between_frames(self.times, self.values, self._time(t)))
        return totals * self.grid.size / self._inner.size

    def summary(self) -> dict[str, Any]:
        figures = {
            name: getattr(self, name)
            for name in ("lower_bound", "distance", "closed_loop_distance", "bound_active")
        }
        return super().summary() | figures

    def __repr__(self) -> str:
        return super().__repr__()[:-1] + ", at a control bound" * self.bound_active + ">"

    @cached_property
    def _inner(self) -> Grid:
        return Grid(self.grid.bounds, self.values.shape[1:], self.grid.periodic)

    def _mass(self, t: float) -> Array:
        return between_frames(self.times, self.masses, t)

    @cached_property
    def _controls(self) -> Array:
        return combinations(self.levels)

    @cached_property
    def _rates(self) -> Array:
        return move_rates(self._inner, self.table, np.arange(self._inner.size))

    def _knot(self, t: float) -> int:
        return min(int(t / self.horizon * len(self.table)), len(self.table) - 1)

    def _chances(self, t: float) -> Array:
        ahead = t + self.horizon / self.settings["steps"] / 2  # a step looks at its own end
        values = between_frames(self.times, self.values, ahead)
        return chances(self._inner, self._rates[self._knot(t)], self._controls, values, self.softness)

    def _control(self, t: float, points: Array, rng: np.random.Generator | None) -> Array:
        from wadmm.dynamics.paths import draw_choices, interpolate

        if rng is not None:
            return self._controls[draw_choices(self._inner, self._chances(t).cumsum(1), points, rng)]
        means = interpolate(self._inner, self._chances(t) @ self._controls, points)
        return means.clip(self._controls[0], self._controls[-1])

    def _pace(self) -> tuple[int, int]:
        return len(self.times) - 1, max(self.settings["steps"], 500)

    def _law(self, t: float, controlled: bool) -> Any:
        from wadmm.dynamics.paths import Law

        axes, inputs, table = len(self.grid.shape), len(self.levels), self.table[self._knot(t)]
        fields = np.empty((*table.shape[:2], 2 * axes + inputs), np.float32)
        fields[..., :axes], fields[..., axes:-axes], fields[..., -axes:] = (
            table[..., :axes],
            self._controls,
            table[..., axes:],
        )
        if controlled:
            return Law(fields, self._chances(t).cumsum(1), np.sqrt(2) * np.eye(axes), inputs)
        idle = [(self._controls**2).sum(1).argmin()]
        return Law(fields.take(idle, 1), np.ones((1, 1), np.float32), np.sqrt(2) * np.eye(axes), inputs)
