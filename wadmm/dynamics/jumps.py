"""The chain of short steps between neighbouring cells, which is right at walls and obstacles.

Each axis in turn takes a step whose variance is at most a third of a cell squared: at that value the
step matches a Gaussian's third and fourth moments too. A path that touches an obstacle is removed.
"""

import math
from typing import NamedTuple

import numpy as np

from wadmm.checks import Array
from wadmm.dynamics.chain import Chain
from wadmm.dynamics.generator import along, jump_rates, neighbours
from wadmm.runtime.compiling import compiled

RANGE = 1200.0
"""How many e-folds below its largest value a factor is still followed."""
_TOP = 600.0


class _Walk(NamedTuple):
    """For each axis, the weights of the cells below, here and above; and those that wrap round."""

    weights: Array
    strides: Array
    seams: Array
    seam_weights: Array
    repeats: int


class Jumps(Chain):
    method = "jumps"

    def _across(self, v: Array, k: int, forward: bool) -> Array:
        return self._walk(
            v,
            self._table(self._forward if forward else self._backward, self.times[k], self.times[k + 1], True),
        )

    def part_way(self, v: Array, k: int, time: float, forward: bool) -> Array:
        if forward:
            return self._walk(v, self._forward(self.times[k], time))
        return self._walk(v, self._backward(time, self.times[k + 1]))

    def _walk(self, v: Array, walk: _Walk) -> Array:
        shift = v.max() - _TOP
        values = _repeat(np.exp(np.maximum(v - shift, _TOP - RANGE - 50)).ravel(), *walk).reshape(v.shape)
        v = np.log(values) + shift
        return v if self.system.toll is None else np.where(np.isinf(self.system.toll), -np.inf, v)

    def _forward(self, start: float, stop: float) -> _Walk:
        return self._plan(start, stop, forward=True)

    def _backward(self, start: float, stop: float) -> _Walk:
        return self._plan(start, stop, forward=False)

    def _plan(self, start: float, stop: float, forward: bool) -> _Walk:
        grid, system, blocked = self.grid, self.system, self.system.blocked
        count = max(1, math.ceil((stop - start) * system.step_rate(start, stop) - 1e-9))
        step, cells = (stop - start) / count, np.arange(grid.size).reshape(grid.shape)
        axes = list(range(len(grid.shape)))[:: 1 if forward else -1]
        weights, seams, seam_weights = np.empty((len(axes), 3, *grid.shape)), [], []
        drifts, diffusions = system.drift.mean(start, stop), system.diffusion(start, stop).diagonal()
        for turn, axis in enumerate(axes):
            down, stay, up = weights[turn]
            first, last = along(axis, 0), along(axis, -1)
            down[...], up[...] = jump_rates(drifts[axis], diffusions[axis], grid.spacing[axis], step)
            down *= step
            up *= step
            if not grid.periodic[axis]:
                down[first] = up[last] = 0
            stay[...] = 1 - down - up
            if blocked is not None:
                for leaving, reach in ((down, -1), (up, 1)):  # a mirror image of opposite sign: 0 on the face
                    hits = neighbours(grid, axis, blocked, reach)
                    stay -= leaving * hits
                    leaving[hits | blocked] = 0
                stay[...] = np.where(blocked, 0, stay.clip(0))
            if forward:
                down[...], up[...] = np.roll(up, 1, axis), np.roll(down, -1, axis)
            if grid.periodic[axis]:
                for here, there, side in ((first, last, down), (last, first, up)):
                    pairs = np.ravel(cells[here]), np.ravel(cells[there])
                    seams.append(np.stack([np.full(len(pairs[0]), turn), *pairs], axis=1))
                    seam_weights.append(np.ravel(side[here]).copy())
                    side[here] = 0
        return _Walk(
            weights.reshape(len(axes), 3, -1),
            np.array(cells.strides)[axes] // cells.itemsize,
            np.concatenate([np.zeros((0, 3), int), *seams]),
            np.concatenate([np.zeros(0), *seam_weights]),
            count,
        )


@compiled("f8[::1](f8[::1], f8[:, :, ::1], i8[::1], i8[:, ::1], f8[::1], i8)", fastmath={"contract"})
def _repeat(
    start: Array, weights: Array, strides: Array, seams: Array, seam_weights: Array, count: int
) -> Array:
    size, margin = len(start), strides.max()
    old, new = np.zeros(size + 2 * margin), np.zeros(size + 2 * margin)
    old[margin : margin + size] = start
    for _ in range(count):
        seam = 0
        for turn, stride in enumerate(strides):
            down, stay, up = weights[turn, 0], weights[turn, 1], weights[turn, 2]
            below, here, above, out = (
                old[margin - stride :],
                old[margin:],
                old[margin + stride :],
                new[margin:],
            )
            for k in range(size):
                out[k] = 1e-290 + down[k] * below[k] + stay[k] * here[k] + up[k] * above[k]
            while seam < len(seams) and seams[seam, 0] == turn:
                out[seams[seam, 1]] += seam_weights[seam] * here[seams[seam, 2]]
                seam += 1
            old, new = new, old
    return old[margin : margin + size].copy()
