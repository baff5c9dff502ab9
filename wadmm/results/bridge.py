"""The result of steering one measure into another."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from wadmm import checks
from wadmm.checks import Array
from wadmm.errors import InputError
from wadmm.files.atomic import PathLike
from wadmm.results.result import Result
from wadmm.spaces.grid import Grid
from wadmm.spaces.resampling import pooled

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Seed = int | np.random.Generator | None

MOST_VALUES = 2**29
"""Of the states that a simulation keeps, and of a policy's table."""
_USUAL_VALUES = 2**24


class Paths(NamedTuple):
    """``states[k]`` has a row for each path at ``times[k]``. ``costs`` has each path's ∫½|u|²dt."""

    times: Array
    states: Array
    costs: Array

    @property
    def cost(self) -> float:
        return float(self.costs.mean())


class PolicyTable(NamedTuple):
    """``control[k, j]`` is input j at ``times[k]``, on the grid whose cells' centres are ``axes``."""

    times: Array
    axes: tuple[Array, ...]
    control: Array


def graded(horizon: float, steps: int) -> Array:
    """Times whose steps shorten towards the end, where a feedback is stiffest."""
    even = np.linspace(0, 1, steps + 1)
    return horizon * (even + even**3 * (1 - even))


def between_frames(times: Array, frames: Array, t: float) -> Array:
    """Linear interpolation along the first axis."""
    k, share = divmod(float(np.interp(t, times, np.arange(len(times)))), 1)
    return frames[int(k)] + share * (frames[min(int(k) + 1, len(times) - 1)] - frames[int(k)])


@dataclass(eq=False, repr=False, kw_only=True)
class Bridge(Result, ABC):
    """A feedback control over ``horizon``, and the measures that it leads through. ``cost`` is E∫½|u|²dt."""

    horizon: float
    cost: float
    iterations: int
    history: Array

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}  # and not what is cached

    def __repr__(self) -> str:
        return (
            f"<Bridge on {self.grid}: cost {self.cost:.6g}, residual {self.residual:.1e}, "
            f"{'converged in' if self.converged else 'not converged after'} {self.iterations} iterations>"
        )

    @property
    def grid(self) -> Grid:
        """The cells of `mass`."""
        assert isinstance(self.space, Grid)
        return self.space

    def mass(self, t: float) -> Array:
        """The cells' masses at any time from 0 to the horizon."""
        return self._pooled(self._mass(self._time(t)))

    def density(self, t: float) -> Array:
        return self.mass(t) / self.grid.cell_volume

    def sample(self, t: float, n: int, seed: Seed = None) -> Array:
        """``n`` independent draws from the measure at time t, as rows."""
        rng = np.random.default_rng(seed)
        cells = rng.choice(
            self._inner.size, checks.count("n", n, least=0), p=self._mass(self._time(t)).ravel()
        )
        return self._inner.jitter(cells, rng)

    def control(self, t: float, *x: ArrayLike, rng: np.random.Generator | None = None) -> Array:
        """The feedback, with a row for each input: a randomised policy's mean or, with ``rng``, a draw."""
        if len(x) != len(self.grid.shape):
            raise InputError(f"control takes the time and {len(self.grid.shape)} array(s), not {len(x)}")
        coords = np.broadcast_arrays(*(checks.finite_array("x", each) for each in x))
        points = np.stack([each.ravel() for each in coords], axis=1)
        rows = self._control(self._time(t), points, None if rng is None else np.random.default_rng(rng))
        return rows.T.reshape(rows.shape[1], *coords[0].shape)

    def policy_table(self, times: ArrayLike | None = None) -> PolicyTable:
        """The mean feedback at the cells' centres, for a controller to look up."""
        times = self._times(times, self.grid.size * len(self.grid.shape))
        return PolicyTable(
            times, self.grid.centres, np.array([self.control(t, *self.grid.coords) for t in times])
        )

    def simulate(
        self,
        paths: int = 1000,
        seed: Seed = None,
        *,
        times: ArrayLike | None = None,
        start: ArrayLike | None = None,
        steps: int | None = None,
        controlled: bool = True,
    ) -> Paths:
        """Run the system in closed loop.

        Args:
            times: when to keep the states; by default up to 101 equal steps from 0 to the horizon.
            start: one state for all paths, or a row for each, in place of draws from the initial measure.
            steps: about how many time steps to take. They shorten towards the end.
            controlled: False leaves the control out.
        """
        rng, axes = np.random.default_rng(seed), len(self.grid.shape)
        kept = self._times(times, checks.count("paths", paths) * axes)
        if start is None:
            points = self.sample(0, paths, rng)
        else:
            points = checks.finite_array("start", start)
            if points.size not in (axes, paths * axes) or (axes > 1 and points.shape[-1] != axes):
                raise InputError(f"start must have shape ({axes},) or ({paths}, {axes}), not {points.shape}")
            points = np.broadcast_to(points.reshape(-1, axes), (paths, axes))
        frames, usual = self._pace()
        steps = usual if steps is None else checks.count("steps", steps)
        frames = min(frames if steps == usual else max(frames, steps // 8), steps)
        swarm, states = self._swarm(points, rng), np.empty((len(kept), paths, axes))
        states[kept == 0] = swarm.points
        for early, late in pairwise(graded(self.horizon, frames)):
            law = self._law((early + late) / 2, controlled)
            for before, after in pairwise(np.unique([early, *kept[(early < kept) & (kept < late)], late])):
                share = (after - before) / (late - early) / frames
                swarm.advance(law, after - before, max(1, math.ceil(steps * share - 1e-9)))
                if after in kept:
                    states[kept == after] = swarm.points
        return Paths(kept, states, swarm.costs)

    def summary(self) -> dict[str, Any]:
        """The headline figures, as plain Python values."""
        figures = {name: getattr(self, name) for name in ("converged", "iterations", "residual", "cost")}
        return figures | {"ranks": self.settings["ranks"]}

    def plot(self, path: PathLike | None = None) -> "Figure":
        """Draw the density with and without control, the control's size, and closed-loop paths."""
        from wadmm.results import bridge_plots

        moving = path is not None and Path(path).suffix.lower() == ".gif"
        return (bridge_plots.animate if moving else bridge_plots.panels)(self, path)

    @property
    def plane(self) -> Grid:
        """The first two axes, which are the ones drawn."""
        return Grid(self.grid.bounds[:2], self.grid.shape[:2])

    def snapshot(self, t: float) -> tuple[Array, Array]:
        """On the `plane`, the mass and the control's mean size."""
        mass, others = self.mass(t), tuple(range(2, len(self.grid.shape)))
        size = np.linalg.norm(self.control(min(t, 0.99 * self.horizon), *self.grid.coords), axis=0)
        return mass.sum(others), (mass * size).sum(others) / (mass.sum(others) + 1e-300)

    @property
    def blocked(self) -> Array | None:
        """The obstacles, if there are any, on the cells that it was solved on."""
        return None

    @abstractmethod
    def _mass(self, t: float) -> Array:
        """On the cells that it was solved on, as a new array."""

    @abstractmethod
    def _control(self, t: float, points: Array, rng: np.random.Generator | None) -> Array:
        """A row of inputs for each point."""

    @abstractmethod
    def _pace(self) -> tuple[int, int]:
        """How often a simulation should renew its law, and how many steps it should take."""

    @abstractmethod
    def _law(self, t: float, controlled: bool) -> Any:
        """The closed loop at this time, as the swarm takes it."""

    def _swarm(self, points: Array, rng: np.random.Generator) -> Any:
        from wadmm.dynamics.paths import Swarm

        return Swarm(self._inner, points, self.blocked, rng)

    @property
    def _inner(self) -> Grid:
        """The cells that it was solved on, which may be more."""
        return self.grid

    def _pooled(self, mass: Array) -> Array:
        return pooled(mass[None], self._inner, self.grid).reshape(self.grid.shape)

    def _time(self, t: Any) -> float:
        t = checks.number("t", t)
        if not -1e-9 <= t / self.horizon <= 1 + 1e-9:
            raise InputError(f"t must be from 0 to the horizon, {self.horizon:g}, not {t:g}")
        return min(max(t, 0), self.horizon)

    def _times(self, times: ArrayLike | None, values: int) -> Array:
        """The times asked for, or as many as suit this many values at each."""
        if times is None:
            times = np.linspace(0, self.horizon, min(max(_USUAL_VALUES // values, 2), 101))
        listed = np.array([self._time(t) for t in checks.finite_array("times", times).ravel()])
        if len(listed) * values > MOST_VALUES:
            raise InputError(
                f"that would hold {len(listed) * values:,} values, and the limit is {MOST_VALUES:,}"
            )
        return listed
