"""A bridge of a control-affine system on a grid."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from wadmm.checks import Array
from wadmm.dynamics.factors import Factors, chain_of
from wadmm.dynamics.generator import slope
from wadmm.dynamics.system import System
from wadmm.files.hdf5 import Tree
from wadmm.results.bridge import Bridge
from wadmm.spaces.grid import Grid

_FRAME_BUDGET = 2**24  # cells, over all the laws of a simulation
_MOST_STEPS = 5000
_STEEPEST_JUMP = 4.0  # e-folds in a cell; short steps are meaningless beyond it, far out in the tails


@dataclass(eq=False, repr=False, kw_only=True)
class AffineBridge(Bridge):
    """It holds the tabulated ``system`` and the last log φ. All else is found from them when first asked for.

    ``objective`` adds the state cost to ``cost``. ``brakes`` are the cap's multipliers, one for each step
    but the last. The system has more than the true ``noise`` only where the grid could not hold that.
    These arrays may have more cells than the space.
    """

    noise: float
    objective: float
    system: Tree
    initial: Array
    final: Array
    last_factor: Array
    brakes: list[Array]

    @property
    def blocked(self) -> Array | None:
        return self._system.blocked

    def log_factors(self, t: float) -> tuple[Array, Array]:
        """log φ̂ and log φ, the forward and backward Schrödinger factors, whose product is the density."""
        forward, backward = (self._averaged(self._factors.at(self._time(t), way)) for way in (True, False))
        return forward - math.log(self._inner.cell_volume), backward

    def value(self, t: float) -> Array:
        """The value function −2·noise·log φ, whose slope gives the control."""
        return -2 * self._system.noise * self._averaged(self._factors.at(self._time(t), forward=False))

    def _averaged(self, values: Array) -> Array:
        split = np.ravel([self.grid.shape, np.floor_divide(values.shape, self.grid.shape)], "F")
        return values.reshape(split).mean(tuple(range(1, len(split), 2)))

    def _mass(self, t: float) -> Array:
        return self._factors.mass(t) if t else self.initial.copy()

    @cached_property
    def _inner(self) -> Grid:
        return Grid(self.grid.bounds, self.initial.shape, self.grid.periodic)

    @cached_property
    def _system(self) -> System:
        return System.recorded(self._inner, self.horizon, self.system)

    @cached_property
    def _factors(self) -> Factors:
        chain = chain_of(self._system, self.settings["method"], self.settings["steps"])
        return Factors(chain, self.initial, self.last_factor, dict(enumerate(self.brakes, 1)))

    def _inputs(self, t: float) -> Array:
        """u = 2·noise·Bᵀ∇log φ, with a row for each cell."""
        log_factor, (gain,) = self._factors.at(t, forward=False), self._system.gain.at(t)
        steepest = _STEEPEST_JUMP if self.settings["method"] == "jumps" else np.inf
        steered = np.flatnonzero(gain.any(1)).tolist()
        slopes = np.reshape(
            [slope(self._inner, axis, log_factor, steepest) for axis in steered],
            (len(steered), self._inner.size),
        )
        return slopes.T @ (2 * self._system.noise * gain[steered])

    def _control(self, t: float, points: Array, rng: np.random.Generator | None) -> Array:
        from wadmm.dynamics.paths import interpolate

        return interpolate(self._inner, self._inputs(t), points)

    def _pace(self) -> tuple[int, int]:
        system, steps = self._system, self.settings["steps"]
        frames = max(min(128, _FRAME_BUDGET // self._inner.size), 32, 2 * steps, system.drift.knots // 2)
        if self.settings["method"] == "leaps":
            return frames, 2 * max(frames, 96)
        short = math.ceil(self.horizon * system.step_rate(0, self.horizon) * (1 + (self.blocked is not None)))
        return frames, max(4 * frames, min(short, _MOST_STEPS))

    def _law(self, t: float, controlled: bool) -> Any:
        from wadmm.dynamics.paths import Law

        grid, (gain,) = self._inner, self._system.gain.at(t)
        axes, inputs = gain.shape
        table = np.zeros((grid.size, axes + inputs), np.float32)
        if controlled:
            table[:] = self._inputs(t).astype(np.float32) @ np.hstack(
                [gain.T, np.eye(inputs)], dtype=np.float32
            )
        for axis, drift in enumerate(self._system.drift.at(t)):
            table.reshape(*grid.shape, -1)[..., axis] += drift
        return Law(table[:, None], np.ones((1, 1), np.float32), math.sqrt(2 * self.noise) * gain, inputs)
