"""The chain of long steps: half the drift, a Gaussian kick, and the other half.

It is second order in time and fourth in space, and the noise may miss some axes or slant across them.
With no drift, one step is the exact heat kernel. It is wrong where the drift pushes mass against a wall.
"""

import math
from typing import TYPE_CHECKING

import numpy as np

from wadmm.checks import Array
from wadmm.dynamics.chain import Chain, product
from wadmm.dynamics.generator import NOTHING, along
from wadmm.dynamics.kick import Kick, directions
from wadmm.dynamics.system import System
from wadmm.spaces.grid import Grid
from wadmm.spaces.kernel import log_of

if TYPE_CHECKING:
    from wadmm.dynamics.shifts import Shift

_SAMPLED = 0.3  # the least variance, in cells squared, of a Brownian bridge whose samples add up evenly
_MOST_REFINED = 2**22  # cells


class Leaps(Chain):
    method = "leaps"

    def __init__(self, system: System, steps: int) -> None:
        super().__init__(system, steps)
        noisy = system.diffusion(0, system.horizon).diagonal() > 0
        self._axes = [
            int(axis) for axis in np.argsort(noisy, kind="stable") if system.drift.arrays[axis].any()
        ]

    def _across(self, v: Array, k: int, forward: bool) -> Array:
        return self._leap(v, k, self.times[k + forward], forward, whole=True)

    def part_way(self, v: Array, k: int, time: float, forward: bool) -> Array:
        return self._leap(v, k, time, forward, whole=False)

    def mass_within(self, first: Array, last: Array, k: int, time: float) -> Array:
        start, stop = self.times[k : k + 2]
        middle = (start + stop) / 2
        first = self._carry(first, start, middle, density=True, inward=True, reused=True)
        last = self._carry(last, stop, middle, density=False, inward=True, reused=True)
        mass = self._within_kick(first, last, start, time, stop)
        if not self._axes:
            return mass
        return product(self._carry(log_of(mass), middle, time, True, False, False), np.zeros(()))

    def leak(self, mass: Array, k: int) -> float:
        """The mass that step k would carry through the walls, either way."""
        total, drifts = 0.0, self.system.drift.mean(*self.times[k : k + 2])
        slanted = [each.slopes != 0 for each in self.system.directions if each.oblique]
        for axis, drift in enumerate(drifts):
            for end in () if self.grid.periodic[axis] else (0, -1):
                cells = np.abs(drift[along(axis, end)]) * self.times[1] / self.grid.spacing[axis]
                cells += any(slopes[axis] for slopes in slanted) / self.steps
                total += float((mass[along(axis, end)] * cells).sum())
        return total

    def _leap(self, v: Array, k: int, time: float, forward: bool, whole: bool) -> Array:
        origin, middle = self.times[k + (not forward)], (self.times[k] + self.times[k + 1]) / 2
        v = self._carry(v, origin, middle, forward, inward=True, reused=True)
        v = self._table(self._kick, min(origin, time), max(origin, time), whole)(v)
        return self._carry(v, middle, time, forward, inward=False, reused=whole)

    def _kick(self, start: float, stop: float) -> Kick:
        return Kick(self.grid, self._covariance(start, stop))

    def _covariance(self, start: float, stop: float) -> Array:
        return 2 * (stop - start) * self.system.diffusion(start, stop)

    def _carry(self, v: Array, start: float, stop: float, density: bool, inward: bool, reused: bool) -> Array:
        """Let the drift carry a function or a density. Opposite orders of axes make a step symmetric."""
        for shift in self._table(self._moves, start, stop, reused)[:: 1 if inward else -1]:
            v = shift(v, density)
        return v

    def _moves(self, start: float, stop: float) -> list["Shift"]:
        drifts = self.system.drift.mean(start, stop)
        return [_flow(self.grid, axis, drifts[axis] * (start - stop)) for axis in self._axes]

    def _within_kick(self, first: Array, last: Array, start: float, time: float, stop: float) -> Array:
        """The marginal of Brownian bridges between the cells.

        Bridges that are narrower than a cell would slip between the cells' centres. So they are summed on a
        finer grid if they travel far, and what is still too near an end is interpolated from it.
        """

        def marginal(time: float, finer: Array) -> Array:
            grid = Grid(self.grid.bounds, (finer * self.grid.shape).tolist(), self.grid.periodic)
            factors = np.full((2, *grid.shape), -np.inf)
            factors[(slice(None), *(slice(each // 2, None, each) for each in finer))] = first, last
            kicks = Kick(grid, self._covariance(start, time)), Kick(grid, self._covariance(time, stop))
            mass = product(kicks[0](factors[0]), kicks[1](factors[1]))
            return mass.reshape(np.ravel([self.grid.shape, finer], "F")).sum(
                tuple(range(1, 2 * len(finer), 2))
            )

        noises, finer = directions(self.grid, self._covariance(start, stop)), np.ones(first.ndim, int)
        variance = min((noise.variance for noise in noises), default=math.inf)
        share = min(time - start, stop - time) / (stop - start)
        if variance * share * (1 - share) >= _SAMPLED:
            return marginal(time, finer)
        ends, kick = [marginal(start, finer), marginal(stop, finer)], self._kick(start, stop)
        divergence = np.vdot(ends[1], last.clip(NOTHING)) - np.vdot(ends[0], kick(last).clip(NOTHING))
        travel, aligned = (
            math.sqrt(2 * variance * max(divergence, 0)),
            [n.axis for n in noises if not n.oblique],
        )
        while aligned and _SAMPLED / (variance * finer.max() ** 2) * travel > 1:
            if self.grid.size * (finer.max() + 2) ** len(aligned) > _MOST_REFINED:
                break
            finer[aligned] += 2
        least = 0.5 - math.sqrt(max(0.25 - _SAMPLED / (variance * finer.max() ** 2), 0))
        if share >= least:
            return marginal(time, finer)
        early = time - start < stop - time
        if least == 0.5 and finer.max() == 1:
            inner = (ends[0] + ends[1]) / 2
        else:
            inner = marginal(start + (stop - start) * (least if early else 1 - least), finer)
        return ends[not early] + share / least * (inner - ends[not early])


def _flow(grid: Grid, axis: int, distance: Array) -> "Shift":
    """Follow a velocity for unit time: one short step of Taylor's series, composed with itself."""
    from wadmm.dynamics.shifts import Shift  # importing numba takes longer than a classical bridge

    def derivative(values: Array) -> Array:
        if values.shape[axis] == 1:
            return np.zeros((1,) * values.ndim)
        if grid.periodic[axis]:
            return (np.roll(values, -1, axis) - np.roll(values, 1, axis)) / 2
        return np.gradient(values, axis=axis, edge_order=2)

    reach = distance / grid.spacing[axis]
    rate = derivative(reach)
    halvings = math.ceil(math.log2(max(1, 20 * np.abs(rate).max())))
    reach, rate = reach / 2**halvings, rate / 2**halvings
    reach = reach * (1 + rate / 2 + (rate**2 + reach * derivative(rate)) / 6)
    if halvings:
        cells = grid.shape[axis]  # beyond walls the drift is continued, so that the flow has no kink
        margin = (
            0 if grid.periodic[axis] else min(cells - 1, math.ceil(np.abs(reach).max() * 2**halvings) + 2)
        )
        widths = [(margin * (each == axis),) * 2 for each in range(reach.ndim)]
        reach = np.pad(reach, widths, "reflect", reflect_type="odd")
        for _ in range(halvings):
            reach = reach + Shift(reach.shape, axis, grid.periodic[axis], reach)(reach, logarithm=False)
        reach = reach[along(axis, slice(margin, margin + cells))]
    rate = derivative(reach)
    rate = rate - derivative(derivative(rate)) / 6
    stretch = np.log1p(rate.clip(-0.99)) if rate.any() else None
    return Shift(grid.shape, axis, grid.periodic[axis], reach, stretch)
