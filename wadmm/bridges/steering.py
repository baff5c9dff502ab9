"""Steering as a consensus of two summands, which must agree on the measure at the end.

The first is the least cost of reaching a measure, and the second allows only the target. Their multiplier
is the price g of ending in each cell. The dynamics' local step is proximal, in a metric that joins
Wasserstein's to Fisher's: one step of Newton's method on the concave dual

    ⟨initial, V₀[g]⟩ − ⟨target, g⟩ − (damping/2)·‖g − g_before‖²,

whose gradient is the mass reached less the target. The policy's softness falls as the two come together.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from wadmm.bridges.marginals import marginal_distance, spread
from wadmm.bridges.strips import Strip
from wadmm.checks import Array
from wadmm.consensus.conjugate_gradients import conjugate_gradients
from wadmm.consensus.splitting import Splitting, Variables
from wadmm.dynamics.generator import neighbours
from wadmm.dynamics.plant import Plant
from wadmm.dynamics.policy import combinations
from wadmm.runtime.communicator import Communicator
from wadmm.spaces.grid import Grid
from wadmm.spaces.resampling import interpolated

_LEVELS = {1: (129, 129), 2: (11, 21)}  # for each input, at first and at most
_NEAR = 0.05  # the L1 distance within which the policy may be sharpened
_FLOOR = 1e-3  # of the metric's mass, so that prices extend smoothly over empty cells
_MOST_PLACINGS = 3


@dataclass
class Prices:
    """Where a run stands. It carries over to a finer grid, and into a checkpoint."""

    values: Array
    levels: list[Array]
    softness: float
    damping: float
    placings: int = 0

    @classmethod
    def first(cls, grid: Grid, plant: Plant) -> "Prices":
        dearest, count = plant.dearest, _LEVELS[len(plant.bounds)][0]
        levels = [_through_zero(np.linspace(low, high, count)) for low, high in plant.bounds]
        return cls(np.zeros(grid.size), levels, 0.02 * dearest / plant.horizon, 30 / dearest)

    def moved(self, old: Grid, new: Grid, plant: Plant) -> "Prices":
        """A start for other cells. A sharp policy would leave Newton's method nothing to follow there."""
        first, values = Prices.first(new, plant), interpolated(self.values[None], old, new)[0]
        softness = min(30 * self.softness, first.softness)
        damping = max(30 * self.damping, first.damping / 100)
        return Prices(values, self.levels, softness, damping, min(self.placings, 1))


class Steering(Splitting):
    accelerated = False

    def __init__(
        self,
        comm: Communicator,
        grid: Grid,
        plant: Plant,
        initial: Array,
        final: Array,
        prices: Prices,
        tol: float,
    ) -> None:
        self.comm, self._grid, self._plant, self._tol = comm, grid, plant, tol or 1e-3
        self._initial, self._final, self.prices = initial.ravel(), final.ravel(), prices
        with comm.agreeing():
            knots = plant.knots(grid)
        self._knots, self._slopes = comm.agreed(knots), _differences(grid)
        self._spread = spread(grid, final)
        self.variables = Variables([], [], 0)
        self._usage: list[Array] | None = None
        self._miss = self.distance = self._smoothing = math.inf
        self._build()

    @property
    def hopeless(self) -> bool:
        """Whether the bound has passed what any policy could cost, which proves the target unreachable."""
        return self._hopeless

    def local_step(self) -> None:
        """The dynamics' step, which the ranks take together. Near the target it first refines the policy."""
        prices = self.prices
        if self.comm.agreed(self._miss < _NEAR and self.distance < 3 * _NEAR * self._spread):
            if self._coarse_levels():
                prices.levels = _placed(prices.levels, self.usage(), self._bearable)
                prices.placings += 1
                self._build()
            elif self.comm.agreed(self._smoothing > 0.8 * self._tol):
                prices.softness *= max(0.3, 0.6 * self._tol / self._smoothing)
                self._evaluate()
        self._follow(self._newton())

    def central_step(self) -> None:
        """The target's step: it stays as it is, so all that is left is to measure the disagreement."""
        excess, self._scale = self._reached - self._final, self.cost + 1e-5 * self._plant.dearest
        self._miss = float(np.abs(excess).sum())
        self._smoothing = (self.cost + self.prices.values @ excess - self.bound) / self._scale
        self.distance = marginal_distance(self._grid, self._reached, self._final)

    def residuals(self) -> dict[str, float]:
        parts = {"target": self._miss, "distance": self.distance / (3 * self._spread)}
        above = (self.cost - self.bound) / self._scale
        # If only its far tails are out of reach, the bound runs on past the cost while the miss shrinks.
        gap = max(above, -above * min(1, 2 * self._miss / self._tol), self._smoothing)
        unfinished = self.comm.agreed(gap < self._tol and self._miss < _NEAR) and self._coarse_levels()
        return parts | {"gap": gap + self._tol * unfinished}

    def mass(self) -> Array:
        return self._reached.reshape(self._grid.shape).copy()

    def copies(self) -> dict[int, Array]:
        return {0: self.mass(), 1: self._final.reshape(self._grid.shape).copy()} if self.comm.is_root else {}

    def stored(self) -> dict[str, Any]:
        prices = self.prices
        arrays = {"prices": prices.values.reshape(self._grid.shape), "levels": np.array(prices.levels)}
        tuning = np.array([prices.softness, prices.damping, prices.placings])
        return arrays | {"tuning": tuning} if self.comm.is_root else {}

    def restore(self, saved: Any, iteration: int) -> None:
        """The prices have done it."""

    def usage(self) -> list[Array]:
        """For each input, the share of the time at each level."""
        if self._usage is None:
            shares = self.strip.usage(self._initial, self.prices.values, self.prices.softness)
            shares = shares.reshape([len(levels) for levels in self.prices.levels])
            self._usage = [
                np.moveaxis(shares, j, 0).reshape(size, -1).sum(1) for j, size in enumerate(shares.shape)
            ]
        return self._usage

    def saturation(self) -> Array:
        """For each input's two bounds, the share of the time or, if larger, of the cost spent there."""
        pairs = zip(self.prices.levels, self.usage(), strict=True)
        dear = self._plant.horizon / 2 / self._scale
        return np.array(
            [(shares * np.maximum(dear * levels**2, 1))[[0, -1]] for levels, shares in pairs]
        ).clip(0, 1)

    def _build(self) -> None:
        self.prices.levels = self.comm.gather(self.prices.levels)[0]
        self.strip = Strip(self.comm, self._grid, self._plant, combinations(self.prices.levels), self._knots)
        self._levels_suffice = False
        self._evaluate()

    def _dual(self, values: Array, softness: float | None = None) -> float:
        start = self.strip.backward(values, self.prices.softness if softness is None else softness)
        return float(self._initial @ start - self._final @ values)

    def _evaluate(self) -> None:
        self.prices.softness = self.comm.agreed(self.prices.softness)
        self._follow(self._dual(self.prices.values))
        self.central_step()

    def _follow(self, dual: float) -> None:
        """Run the policy that the last soft `_dual` kept."""
        self._value, self._usage = dual, None
        self._reached, self.cost = self.strip.forward(self._initial)
        self.bound = self._dual(self.prices.values, 0.0)
        self._hopeless = self.comm.agreed(self.bound > 1.001 * self._plant.dearest)

    def _coarse_levels(self) -> bool:
        """Whether mixing neighbouring levels, for want of the one between, adds much to the cost."""
        if self.prices.placings == _MOST_PLACINGS or self._levels_suffice:
            return False
        pairs = zip(self.prices.levels, self.usage(), strict=True)
        gaps = sum(shares @ np.gradient(levels) ** 2 for levels, shares in pairs)
        coarse = self.comm.agreed(gaps > self._bearable)
        self._levels_suffice = not coarse and self.comm.agreed(self._smoothing < 0.1)
        return bool(coarse)

    @property
    def _bearable(self) -> float:
        """The mean square gap between levels that would add 0.8·tol to the cost."""
        return 12 * 0.8 * self._tol * self._scale / self._plant.horizon

    def _newton(self) -> float:
        """Move the prices, and return their dual value."""
        prices, slope, mean = self.prices, self._reached - self._final, (self._reached + self._final) / 2
        on_faces = abs(self._slopes).sign() @ mean / 2 + _FLOOR / len(mean)
        metric = self._spread**2 * self._slopes.T @ (on_faces[:, None] * self._slopes)
        metric = (metric + sparse.diags_array(mean + 1e-9 / len(mean))).tocsc()
        factors = splu(metric)

        def curved(rows: Array) -> Array:
            return (self.strip.response(rows[0], prices.softness) + prices.damping * (metric @ rows[0]))[None]

        def solved(rows: Array) -> Array:
            return self.comm.broadcast(factors.solve(rows[0])[None])

        step = conjugate_gradients(curved, slope[None], solved, 0.1, 50, self.comm)[0]
        for length in 0.3 ** np.arange(16):
            dual = self._dual(values := self.comm.broadcast(prices.values + length * step))
            if (gain := self.comm.agreed((dual - self._value) / (length * (slope @ step) + 1e-300))) > 0.1:
                break
        prices.damping *= length**-0.7 if length < 1 else 0.25 if gain > 0.4 else 1
        prices.values, prices.damping = values, min(prices.damping, 1e12 / self._plant.dearest)
        return dual


def _differences(grid: Grid) -> Any:
    """The gradient, as a sparse matrix with a row for each cell's upper faces."""
    cells, same = np.arange(grid.size).reshape(grid.shape), sparse.eye_array(grid.size, format="csr")
    return sparse.vstack(
        [(same[neighbours(grid, axis, cells, 1).ravel()] - same) / h for axis, h in enumerate(grid.spacing)]
    ).tocsr()


def _placed(levels: list[Array], usage: list[Array], bearable: float) -> list[Array]:
    """Enough levels between the same bounds, as close together as the cube root of their use."""
    weights = [
        np.cbrt((shares[1:] + shares[:-1]) / 2 * np.diff(old) ** 2)
        for old, shares in zip(levels, usage, strict=True)
    ]
    needed = 1 + 1.2 * math.sqrt(sum(each.sum() ** 3 for each in weights) / bearable)
    count, placed = int(np.clip(math.ceil(needed), *_LEVELS[len(levels)])), []
    for old, each in zip(levels, weights, strict=True):
        totals = np.append(0, np.cumsum(each / each.sum() + 0.1 * np.diff(old) / np.ptp(old)))
        placed.append(_through_zero(np.interp(np.linspace(0, totals[-1], count), totals, old)))
    return placed


def _through_zero(levels: Array) -> Array:
    """Doing nothing is always a choice, if the bounds allow it."""
    if levels[0] < 0 < levels[-1]:
        levels[1 + np.abs(levels[1:-1]).argmin()] = 0
    return levels
