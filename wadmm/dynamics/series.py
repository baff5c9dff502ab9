"""A control-affine system on a torus, and its backward Schrödinger factor, as Fourier series."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from wadmm.checks import Array
from wadmm.dynamics.coefficients import Table, per_axis
from wadmm.dynamics.system import gain_table
from wadmm.dynamics.torus import Torus
from wadmm.dynamics.waves import WaveLaw, features
from wadmm.errors import InputError
from wadmm.files.hdf5 import Tree

_POINTS_PER_TERM = 16


class Collocation:
    """Least squares on Sobol points."""

    def __init__(self, torus: Torus) -> None:
        from scipy.stats import qmc

        count = max(12, math.ceil(math.log2(_POINTS_PER_TERM * len(torus.modes))))
        self.angles = 2 * math.pi * qmc.Sobol(torus.angles, seed=0).random_base2(count).T
        self.basis = features(torus, self.angles)
        exact = self.basis.astype(float)
        self._inverse = np.linalg.solve(exact @ exact.T, exact).astype(np.float32)

    def fit(self, values: Array) -> Array:
        """The series of values at the points. Both are rows."""
        return (values.astype(np.float32) @ self._inverse.T).astype(float)


@dataclass(frozen=True, eq=False)
class SeriesSystem:
    """Like `System`, with a row of series in ``drift`` for each angle."""

    torus: Torus
    horizon: float
    noise: float
    drift: Table
    gain: Table

    @classmethod
    def of(
        cls, torus: Torus, points: Collocation, horizon: float, noise: float, drift: Any, gain: Any
    ) -> "SeriesSystem":
        def series(time: float) -> list[Array]:
            values = np.array(
                per_axis("drift", 0 if drift is None else drift, torus.angles, time, list(points.angles))
            )
            fitted = points.fit(values)
            if (miss := np.linalg.norm(fitted @ points.basis - values)) > 0.01 * np.linalg.norm(values):
                raise InputError(
                    f"drift is out by {miss / np.linalg.norm(values):.0%} on {torus}: it must be periodic, "
                    "and a sum of terms in at most two angles each. If it is, raise the order."
                )
            return [fitted]

        table = Table.of("drift", series, horizon).expanded(torus.angles, len(points.basis))
        return cls(torus, horizon, noise, table, gain_table(gain, torus.angles, horizon))

    @classmethod
    def recorded(cls, horizon: float, record: Tree) -> "SeriesSystem":
        tables = Table([record["drift"]], horizon), Table([record["gain"]], horizon)
        return cls(Torus(record["angles"], record["order"]), horizon, record["noise"], *tables)

    def record(self) -> Tree:
        tables = {"drift": self.drift.arrays[0], "gain": self.gain.arrays[0]}
        return {"angles": self.torus.angles, "order": self.torus.order, "noise": self.noise} | tables

    def law(self, log_factor: Array, time: float) -> WaveLaw:
        (drift,), (gain,) = self.drift.at(time), self.gain.at(time)
        control = 2 * self.noise * gain.T @ self.torus.gradient(log_factor)
        return WaveLaw(np.vstack([drift + gain @ control, control]), math.sqrt(2 * self.noise) * gain)

    def backward(self, points: Collocation, last: Array, times: Array) -> Array:
        """ψ = log φ at these times: −∂ψ/∂t = f·∇ψ + noise·(|Bᵀ∇ψ|² + tr BBᵀ∇²ψ), with the last term exact."""

        def rate(series: Array) -> Array:
            slopes = self.torus.gradient(series).astype(np.float32) @ points.basis
            return points.fit((drift * slopes).sum(0) + self.noise * ((gain.T @ slopes) ** 2).sum(0))

        found = [last]
        for late, early in pairwise(times[::-1]):
            step, (gain,) = late - early, self.gain.at((early + late) / 2)
            if late == times[-1] or self.drift.knots > 1:
                drift = self.drift.at((early + late) / 2)[0] @ points.basis
            damping = np.exp(-step * self.noise * ((self.torus.waves @ gain) ** 2).sum(1))
            damping, first = np.concatenate([damping, damping, [1]]), rate(found[-1])
            second = rate(damping * (found[-1] + step * first))
            found.append(damping * (found[-1] + step / 2 * first) + step / 2 * second)
        return np.array(found[::-1])
