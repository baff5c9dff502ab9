"""Paths on a torus, through fields that are Fourier series."""

import math
from typing import NamedTuple

import numpy as np

from wadmm.checks import Array
from wadmm.dynamics.torus import Torus
from wadmm.runtime.threads import blas_limited_to, in_threads

_BLOCK = 2048  # paths that share a stream of random numbers
_CACHED = 2**16  # values of the features


class WaveLaw(NamedTuple):
    """The closed loop, for a while: rows of series for the velocity and then the control, and the noise."""

    series: Array
    mixing: Array


def features(torus: Torus, angles: Array) -> Array:
    """The modes' cosines, their sines and 1, as rows, for angles that are rows too."""
    from wadmm.dynamics.harmonics import multiply  # so that importing wadmm does not import numba

    out, turned = (
        np.empty((2 * len(torus.modes) + 1, angles.shape[1]), np.float32),
        angles.astype(np.float32, "C"),
    )
    multiply(np.cos(turned), np.sin(turned), torus.modes, torus.order, out)
    return out


def summed(torus: Torus, series: Array, angles: Array) -> Array:
    """The values of series, which are rows."""
    parts = np.array_split(angles, 1 + angles.shape[1] * len(torus.modes) // _CACHED, axis=1)
    return np.hstack([series.astype(np.float32) @ features(torus, part) for part in parts])


class WaveSwarm:
    """``pushes`` is each path's ∫u·dw. It is kept only by Euler's method, where it is exact."""

    def __init__(self, torus: Torus, points: Array, rng: np.random.Generator, euler: bool = False) -> None:
        self._torus, self._euler, self._streams = torus, euler, rng.spawn(-(-len(points) // _BLOCK))
        self.angles = np.array(points.T, order="C")
        self.costs, self.pushes = np.zeros((2, len(points)))

    @property
    def points(self) -> Array:
        return self.angles.T % (2 * math.pi)

    def advance(self, law: WaveLaw, duration: float, steps: int) -> None:
        """Take equal steps of Heun's method, or of Euler's."""

        def work(start: int, stop: int) -> None:
            for block in range(start, stop):
                for _ in range(steps):
                    self._step(law, duration / steps, block)

        if len(self._streams) == 1:
            work(0, 1)
            return
        with blas_limited_to(1):
            in_threads(work, len(self._streams), grain=2)

    def _step(self, law: WaveLaw, step: float, block: int) -> None:
        part, count = slice(block * _BLOCK, (block + 1) * _BLOCK), self._torus.angles
        angles = self.angles[:, part]
        noise = math.sqrt(step) * self._streams[block].standard_normal(
            (law.mixing.shape[1], angles.shape[1]), np.float32
        )
        early = late = summed(self._torus, law.series, angles)
        angles += law.mixing @ noise + step * early[:count]
        if self._euler:
            self.pushes[part] += (early[count:] * noise).sum(0)
        else:
            late = summed(self._torus, law.series, angles)
            angles += step / 2 * (late[:count] - early[:count])
        self.costs[part] += step / 4 * (early[count:] ** 2 + late[count:] ** 2).sum(0)
