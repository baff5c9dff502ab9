"""Time steps of a Fokker-Planck equation, by the second-order Runge-Kutta-Chebyshev method.

It is explicit, but a step of s stages is stable for 0.65·s² times as long as Euler's. The error estimate
is that of Sommeijer, Shampine and Verwer.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from wadmm.checks import Array
from wadmm.dynamics.coefficients import Sample, uses_time
from wadmm.dynamics.fluxes import Flux
from wadmm.results.trajectory import Recorder
from wadmm.runtime.checkpoints import Keeper
from wadmm.runtime.communicator import Communicator
from wadmm.runtime.compiling import compiled
from wadmm.runtime.driver import Driver
from wadmm.spaces.grid import Grid

_MOST_STAGES = 400
_CAUTION = 4  # by how much the estimates, added up, exceed the error
_LEAST_VARYING_STEPS = 64  # so that a short pulse is not stepped over


class _Operator:
    """The equation's right side, with its coefficients as they are at one time."""

    def __init__(self, comm: Communicator, fluxes: dict[int, Flux], coefficients: list[Array]) -> None:
        self._comm, axes = comm, len(coefficients) // 2
        self._parts = [
            (flux, flux.rates(coefficients[axis], coefficients[axes + axis])) for axis, flux in fluxes.items()
        ]
        self.radius = 3 * comm.total(sum(rates[1].max() for _, rates in self._parts)) + 1e-300

    def __call__(self, mass: Array) -> Array:
        change = np.zeros(len(mass))
        for flux, rates in self._parts:
            flux.add(rates, mass, change)
        return self._comm.sum(change)


class Chebyshev:
    """Each axis is a summand. ``sample`` gives the drifts and then the diffusions. The driver runs it."""

    def __init__(
        self,
        driver: Driver,
        grid: Grid,
        axes: list[int],
        sample: Sample,
        mass: Array,
        times: Array,
        tol: float,
        max_iter: int,
        recorder: Recorder,
    ) -> None:
        self._comm, self._cover = driver.comm, driver.cover
        self._grid, self._sample, self._mass = grid, sample, mass
        self._times, self._tol, self._max_iter, self._recorder = times, tol, max_iter, recorder
        self._fluxes, self._varies = {axis: Flux(grid, axis) for axis in axes}, uses_time(sample)
        self.count, self.stages, self.time, self.residual, self._length = 0, 0, 0.0, 0.0, 0.0

    def start(self, saved: Keeper | None) -> None:
        if saved and self._recorder.restore(saved):
            state = saved.read(["mass", "clock"])
            self._mass, (self.time, self._length, count, stages) = state["mass"], state["clock"].tolist()
            self.count, self.stages = int(count), int(stages)
        else:
            self._recorder.begin()
        self._operator = self._at(self.time)
        self._change = self._operator(self._mass)
        self._length = self._length or 1 / self._operator.radius
        self._record()

    @property
    def finished(self) -> bool:
        return self._recorder.taken == len(self._times) or self.count >= self._max_iter

    def step(self) -> None:
        """Take one step that meets the tolerance."""
        goal, end = float(self._times[self._recorder.taken]), float(self._times[-1])
        while True:
            length = min(self._length, 0.6 * _MOST_STAGES**2 / self._operator.radius)
            length = min(length, end / _LEAST_VARYING_STEPS) if self._varies else length
            whole = length
            parts = math.ceil((goal - self.time) / length - 1e-9) or 1
            parts, length = self._comm.agreed(parts), self._comm.agreed((goal - self.time) / parts)
            middle, last = (
                self._at(self.time + length * k) if self._varies else self._operator for k in (0.5, 1)
            )
            first = middle(self._mass) if self._varies else self._change
            stages = self._comm.agreed(1 + int(math.sqrt(1 + 1.54 * length * middle.radius)))
            mass = self._advance(middle, first, length, stages)
            change = last(mass)
            error = _defect(self._mass, mass, self._change, change, length)
            ratio = error / (_CAUTION * self._tol * (length / end + 0.3 / (100 + self.count)))
            factor = min(max(0.85 * (ratio + 1e-9) ** -0.4, 0.2), 4) if math.isfinite(ratio) else 0.2
            self._length = max(length * factor, whole if ratio < 1 and factor > 1 else 0)
            if self._comm.agreed(ratio < 1 or length < 1e-13 * end):
                break
        if self._varies:
            self._cover(self.time + length / 2, self.time + length)
        self._mass, self._change, self._operator, self.residual = mass, change, last, error
        self.time, self.count = self._comm.agreed(goal if parts == 1 else self.time + length), self.count + 1
        self._record()

    def fraction_done(self) -> float:
        return self.time / float(self._times[-1])

    def mass(self) -> Array:
        mass = self._mass.clip(0).reshape(self._grid.shape)
        return mass / mass.sum()

    def copies(self) -> dict[int, Array]:
        return {axis: self.mass() for axis in self._fluxes}

    def stored(self) -> dict[str, Any]:
        clock = np.array([self.time, self._length, self.count, self.stages])
        own = self._recorder.stored() | {"mass": self._mass, "clock": clock}
        return own if self._comm.is_root else {}

    def _at(self, time: float) -> _Operator:
        with self._comm.agreeing():
            coefficients = self._sample(time)
        return _Operator(self._comm, self._fluxes, coefficients)

    def _advance(self, operator: Callable[[Array], Array], first: Array, length: float, stages: int) -> Array:
        lead, weights = _weights(stages)
        older, old = self._mass.copy(), self._mass + lead * length * first
        for row in weights:
            _combine(older, old, self._mass, operator(old), first, row, length)
            older, old = old, older
        self.stages += stages
        return old

    def _record(self) -> None:
        while self._recorder.taken < len(self._times) and self._times[self._recorder.taken] <= self.time:
            mass = self.mass()
            self._recorder.add(mass, float(np.vdot(mass, np.log(mass / self._grid.cell_volume + 1e-300))))


@cache
def _weights(stages: int) -> tuple[float, Array]:
    """The first stage's share of the step, and the weights of `_combine` for each of the others."""
    w0, j = 1 + 2 / 13 / stages**2, np.arange(stages + 1.0)
    angle = math.acosh(w0)
    value, slope = np.cosh(j * angle), j * np.sinh(j * angle) / math.sinh(angle)
    bend = (j**2 * value - w0 * slope) / (w0**2 - 1)
    w1, b = (
        slope[-1] / bend[-1],
        bend[np.maximum(j, 2).astype(int)] / slope[np.maximum(j, 2).astype(int)] ** 2,
    )
    mu, nu, tilde = 2 * w0 * b[2:] / b[1:-1], -b[2:] / b[:-2], 2 * w1 * b[2:] / b[1:-1]
    return b[1] * w1, np.column_stack([nu, mu, 1 - mu - nu, tilde, -(1 - b[1:-1] * value[1:-1]) * tilde])


@compiled("void(f8[::1], f8[::1], f8[::1], f8[::1], f8[::1], f8[::1], f8)", fastmath=True)
def _combine(
    older: Array, old: Array, start: Array, change: Array, first: Array, weights: Array, length: float
) -> None:
    """The next stage replaces the one before last. Tiny values would become denormal, and slow."""
    a, b, c, d, e = weights
    for k in range(len(old)):
        value = a * older[k] + b * old[k] + c * start[k] + length * (d * change[k] + e * first[k])
        older[k] = value if abs(value) > 1e-200 else 0.0


@compiled("f8(f8[::1], f8[::1], f8[::1], f8[::1], f8)", fastmath={"reassoc", "contract"})
def _defect(before: Array, after: Array, first: Array, last: Array, length: float) -> float:
    total = 0.0
    for k in range(len(before)):
        total += abs(0.8 * (before[k] - after[k]) + 0.4 * length * (first[k] + last[k]))
    return total
