"""Paths on a torus, through fields that are Fourier series."""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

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
    out, turned = (
        np.empty((2 * len(torus.modes) + 1, angles.shape[1]), np.float32),
        angles.astype(np.float32, "C"),
    )
    _multiply(np.cos(turned), np.sin(turned), torus.modes, torus.order, out)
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


@njit("void(f4[:, ::1], f4[:, ::1], i8[:, ::1], i8, f4[:, ::1])", cache=True, nogil=True, fastmath=True)
def _multiply(cosines: Array, sines: Array, modes: Array, order: int, out: Array) -> None:
    """Every wave is a product of two harmonics, and each harmonic of the one before and the first."""
    count, half = cosines.shape[1], len(modes)
    for row in range(half):
        i, a, j, b = modes[row]
        real, imaginary = out[row], out[half + row]
        if b == 0 and a == 1:
            for k in range(count):
                real[k], imaginary[k] = cosines[i, k], sines[i, k]
            continue
        first, second = (row - 1, i * order) if b == 0 else (i * order + a - 1, j * order + abs(b) - 1)
        sign = np.float32(-1 if b < 0 else 1)
        p, q, r, s = out[first], out[half + first], out[second], out[half + second]
        for k in range(count):
            real[k] = p[k] * r[k] - sign * q[k] * s[k]
        for k in range(count):
            imaginary[k] = q[k] * r[k] + sign * p[k] * s[k]
    out[-1] = 1
