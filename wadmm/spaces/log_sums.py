"""Compiled log Σⱼ exp(v[j] − scale·cost[i, j]), for costs with no structure."""

import math

import numpy as np

from wadmm.checks import Array
from wadmm.runtime.compiling import compiled
from wadmm.spaces.lanes import WIDTH, any_above, exp, filled, inlined, load, maximum, store


@inlined
def _log_sum(v: Array, cost: Array, scale: float, spare: Array) -> float:
    whole = len(v) - len(v) % WIDTH
    tops = filled(-np.inf)
    for j in range(0, whole, WIDTH):
        tops = maximum(load(v, j) - scale * load(cost, j), tops)
    store(spare, 0, tops)
    top = spare.max()
    for j in range(whole, len(v)):
        top = max(top, v[j] - scale * cost[j])
    sums = filled(0.0)
    for j in range(0, whole, WIDTH):
        below = load(v, j) - scale * load(cost, j) - top
        if any_above(below, -42.0):
            sums += exp(maximum(below, -700.0))
    store(spare, 0, sums)
    total = spare.sum()
    for j in range(whole, len(v)):
        total += math.exp(v[j] - scale * cost[j] - top)
    return top + math.log(total)


@compiled(
    "void(f8[:, ::1], f8[:, ::1], f8, b1[:, ::1], f8[:, ::1], i8, i8)",
    nogil=True,
    error_model="numpy",
)
def from_matrix(
    v: Array, cost: Array, scale: float, wanted: Array, out: Array, start: int, stop: int
) -> None:
    """Fill the ``wanted`` entries of ``out[:, start:stop]``."""
    spare = np.empty(WIDTH)
    for i in range(start, stop):
        for row in range(len(v)):
            if wanted[row, i]:
                out[row, i] = _log_sum(v[row], cost[i], scale, spare)


@compiled(
    "void(f8[:, ::1], f8[:, ::1], f8[:, ::1], f8, f8[:, ::1], i8, i8)",
    nogil=True,
    error_model="numpy",
)
def from_points(
    v: Array, rows: Array, columns: Array, scale: float, out: Array, start: int, stop: int
) -> None:
    """Fill ``out[:, start:stop]``, for the squared distance between points, which are columns."""
    spare, cost = np.empty(WIDTH), np.empty(columns.shape[1])
    for i in range(start, stop):
        cost[:] = 0
        for axis in range(len(rows)):
            here, there = rows[axis, i], columns[axis]
            for j in range(len(cost)):
                cost[j] += (there[j] - here) ** 2
        for row in range(len(v)):
            out[row, i] = _log_sum(v[row], cost, scale, spare)
