"""A bridge on a torus of many angles, with no mesh."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from wadmm import checks
from wadmm.checks import Array
from wadmm.dynamics.series import SeriesSystem
from wadmm.dynamics.waves import WaveSwarm, summed
from wadmm.errors import InputError
from wadmm.files.hdf5 import Tree
from wadmm.results.bridge import Bridge, Seed, between_frames, graded
from wadmm.spaces.grid import Grid

_CELLS = 2**12  # about how many the histograms have


class Estimate(NamedTuple):
    value: Array
    error: Array


@dataclass(eq=False, repr=False, kw_only=True)
class TorusBridge(Bridge):
    """``series[k]`` holds log φ at ``times[k]``. The space is a cloud of draws from the initial measure.

    ``pair_error`` is the largest total variation of two angles from the target, on fresh paths, in 8² bins.
    ``factor_error`` is the deviation of log φ(0, ·) from its Feynman-Kac estimate.
    """

    system: Tree
    times: Array
    series: Array
    pair_error: float
    factor_error: float

    def __repr__(self) -> str:
        return super().__repr__().replace(repr(self.grid), repr(self._system.torus))

    @property
    def grid(self) -> Grid:
        angles = self.system["angles"]
        return Grid([(0, 2 * math.pi)] * angles, min(32, max(2, int(_CELLS ** (1 / angles) + 1e-9))), True)

    def _mass(self, t: float) -> Array:
        """A coarse histogram of paths. `sample` gives the points, for marginals of your own."""
        points = self.sample(t, self.space.size, 0)
        return np.histogramdd(points, self.grid.shape, self.grid.bounds)[0] / len(points)

    def sample(self, t: float, n: int, seed: Seed = None) -> Array:
        if self._time(t) > 0:
            return self.simulate(n, seed, times=[t]).states[0]
        return self.space.points[np.resize(np.random.default_rng(seed).permutation(self.space.size), n)]

    def log_factor(self, t: float, points: ArrayLike) -> Array:
        """log φ at points, which are rows."""
        return summed(self._system.torus, self._series(self._time(t))[None], self._rows(points).T)[0].astype(
            float
        )

    def feynman_kac(self, points: ArrayLike, paths: int = 256, seed: Seed = None) -> Estimate:
        """log φ(0, x) = log E φ(T, X_T) for the uncontrolled system, by Monte Carlo, with its standard error.

        The paths follow the feedback and are reweighted, which lowers the variance and adds no bias.
        """
        starts, noise = self._rows(points), self.system["noise"]
        copies = np.repeat(starts, checks.count("paths", paths, least=2), axis=0)
        swarm = WaveSwarm(self._system.torus, copies, np.random.default_rng(seed), euler=True)
        edges = graded(self.horizon, 2 * self.settings["steps"])
        for early, late in pairwise(edges):
            swarm.advance(self._law((early + late) / 2, True), late - early, 2)
        logs = self.log_factor(self.horizon, swarm.points) - swarm.pushes / math.sqrt(2 * noise)
        logs = (logs - swarm.costs / (2 * noise)).reshape(len(starts), paths)
        weights = np.exp(logs - logs.max(1, keepdims=True))
        return Estimate(
            logs.max(1) + np.log(weights.mean(1)), weights.std(1) / weights.mean(1) / math.sqrt(paths)
        )

    def summary(self) -> dict[str, Any]:
        return super().summary() | {"pair_error": self.pair_error, "factor_error": self.factor_error}

    def snapshot(self, t: float) -> tuple[Array, Array]:
        points, plane = self.sample(t, self.space.size, 0), self.plane
        sizes = np.linalg.norm(self._control(t, points, None), axis=1)
        counts, totals = (
            np.histogramdd(points[:, :2], plane.shape, plane.bounds, weights=w)[0] for w in (None, sizes)
        )
        return counts / len(points), totals / np.maximum(counts, 1)

    @property
    def plane(self) -> Grid:
        return Grid(self.grid.bounds[:2], 32)

    @cached_property
    def _system(self) -> SeriesSystem:
        return SeriesSystem.recorded(self.horizon, self.system)

    def _rows(self, points: ArrayLike) -> Array:
        rows = np.atleast_2d(checks.finite_array("points", points))
        if rows.ndim != 2 or rows.shape[1] != self.system["angles"]:
            raise InputError(
                f"points must be rows of {self.system['angles']} angles, but has shape {rows.shape}"
            )
        return rows

    def _series(self, t: float) -> Array:
        return between_frames(self.times, self.series, t)

    def _control(self, t: float, points: Array, rng: np.random.Generator | None) -> Array:
        series = self._law(t, True).series[self.system["angles"] :]
        return summed(self._system.torus, series, points.T % (2 * math.pi)).T.astype(float)

    def _pace(self) -> tuple[int, int]:
        return 2 * self.settings["steps"], 2 * self.settings["steps"]

    def _law(self, t: float, controlled: bool) -> Any:
        return self._system.law(self._series(t) * controlled, t)

    def _swarm(self, points: Array, rng: np.random.Generator) -> Any:
        return WaveSwarm(self._system.torus, points, rng)
