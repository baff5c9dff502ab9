"""Compiled sample paths through tabulated fields."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from wadmm.checks import Array
from wadmm.runtime.compiling import compiled
from wadmm.runtime.threads import in_threads
from wadmm.spaces.grid import Grid

_BLOCK = 4096  # paths that share a stream of random numbers, however many threads there are


class Law(NamedTuple):
    """The closed loop, for a while.

    ``fields[cell, choice]`` holds the velocity, then the control, then perhaps a factor for each noise's
    variance. ``odds[cell]`` are the choices' cumulative probabilities. The noise is ``mixing``·dw.
    """

    fields: Array
    odds: Array
    mixing: Array
    inputs: int


def interpolate(grid: Grid, fields: Array, points: Array) -> Array:
    """Multilinear values of (cells, width) fields at points, as rows. Beyond walls they are constant."""
    out = np.empty((len(points), fields.shape[1]))
    _look_up_all(
        np.ascontiguousarray(fields[:, None], np.float32), _places(grid, points), *_layout(grid), out
    )
    return out


def draw_choices(grid: Grid, odds: Array, points: Array, rng: np.random.Generator) -> Array:
    """For each point, a choice drawn from the odds of its cell."""
    return _draw_all(odds, _places(grid, points), *_layout(grid), rng)


class Swarm:
    """Paths on a grid. Walls reflect them, and a step onto an obstacle is not taken."""

    def __init__(self, grid: Grid, points: Array, blocked: Array | None, rng: np.random.Generator) -> None:
        self._grid, self._places, self.costs = grid, _places(grid, points), np.zeros(len(points))
        self._blocked = np.zeros(0, bool) if blocked is None else blocked.ravel()
        self._streams = rng.spawn(-(-len(points) // _BLOCK))

    @property
    def points(self) -> Array:
        return (self._places + 0.5) * self._grid.spacing + np.array(self._grid.bounds)[:, 0]

    def advance(self, law: Law, duration: float, steps: int) -> None:
        """Take equal steps of Heun's method."""
        grid, step = self._grid, duration / steps
        mixing = np.ascontiguousarray(law.mixing * math.sqrt(step) / grid.spacing[:, None])
        model = law.fields, law.odds, mixing, step / grid.spacing, law.inputs, self._blocked, *_layout(grid)

        def work(start: int, stop: int) -> None:
            for block in range(start, stop):
                part = slice(block * _BLOCK, (block + 1) * _BLOCK)
                _advance(self._places[part], self.costs[part], *model, step, steps, self._streams[block])

        in_threads(work, len(self._streams), grain=1)


def _places(grid: Grid, points: Array) -> Array:
    """Points in units of cells, from the first cell's centre."""
    places = (points - np.array(grid.bounds)[:, 0]) / grid.spacing
    return np.ascontiguousarray(
        np.where(grid.periodic, places % grid.shape, places.clip(0, grid.shape)) - 0.5
    )


def _layout(grid: Grid) -> tuple[Any, Any]:
    return grid.shape, grid.periodic  # as tuples, so that loops over the axes are unrolled


_inlined = njit(inline="always", error_model="numpy", fastmath=True)


@_inlined
def _look_up(fields: Array, choice: int, place: Array, shape: Any, periodic: Any, out: Array) -> None:
    for column in range(len(out)):
        out[column] = 0
    for corner in range(1 << len(shape)):
        weight, cell = 1.0, 0
        for axis in range(len(shape)):
            below, cells, far = np.floor(place[axis]), shape[axis], (corner >> axis) & 1
            weight *= place[axis] - below if far else 1 - (place[axis] - below)
            index = int(below) + far
            if index < 0:
                index = cells - 1 if periodic[axis] else 0
            elif index >= cells:
                index = 0 if periodic[axis] else cells - 1
            cell = cell * cells + index
        for column in range(len(out)):
            out[column] += weight * fields[np.uintp(cell), np.uintp(choice), column]


@_inlined
def _cell(place: Array, shape: Any) -> int:
    cell = 0
    for axis in range(len(shape)):
        cell = cell * shape[axis] + min(max(int(place[axis] + 0.5), 0), shape[axis] - 1)
    return cell


@_inlined
def _choice(odds: Array, cell: int, chance: float) -> int:
    low, size = 0, odds.shape[1]
    while size > 1:
        half = size // 2
        low, size = low + half * (odds[cell, low + half - 1] <= chance), size - half
    return low


@_inlined
def _inside(place: float, cells: int, periodic: bool) -> float:
    if -0.5 <= place < cells - 0.5:
        return place
    turned = (place + 0.5) % (cells if periodic else 2 * cells)
    return (turned if turned <= cells else 2 * cells - turned) - 0.5


@compiled(nogil=True, error_model="numpy", fastmath=True)
def _look_up_all(fields: Array, places: Array, shape: Any, periodic: Any, out: Array) -> None:
    for path in range(len(places)):
        _look_up(fields, 0, places[path], shape, periodic, out[path])


@compiled()
def _draw_all(odds: Array, places: Array, shape: Any, periodic: Any, rng: Any) -> Array:
    return np.array([_choice(odds, _cell(place, shape), rng.random()) for place in places])


@compiled(nogil=True, error_model="numpy", fastmath=True)
def _advance(
    places: Array,
    costs: Array,
    fields: Array,
    odds: Array,
    mixing: Array,
    pace: Array,
    inputs: int,
    blocked: Array,
    shape: Any,
    periodic: Any,
    step: float,
    steps: int,
    rng: Any,
) -> None:
    axes, width, noises = len(shape), fields.shape[2], mixing.shape[1]
    early, late, noise = np.empty(width), np.empty(width), np.empty(noises)
    here, there, kick = np.empty(axes), np.empty(axes), np.empty(axes)
    for _ in range(steps):
        for path in range(len(places)):
            for axis in range(axes):
                here[axis] = places[path, axis]
            choice = _choice(odds, _cell(here, shape), rng.random()) if odds.shape[1] > 1 else 0
            _look_up(fields, choice, here, shape, periodic, early)
            for k in range(noises):
                scale = math.sqrt(early[axes + inputs + k]) if width > axes + inputs else 1.0
                noise[k] = scale * rng.standard_normal()
            for axis in range(axes):
                kick[axis] = 0
                for k in range(noises):
                    kick[axis] += mixing[axis, k] * noise[k]
                there[axis] = _inside(
                    here[axis] + pace[axis] * early[axis] + kick[axis], shape[axis], periodic[axis]
                )
            _look_up(fields, choice, there, shape, periodic, late)
            for column in range(axes, axes + inputs):
                costs[path] += step / 4 * (early[column] ** 2 + late[column] ** 2)
            for axis in range(axes):
                move = pace[axis] * (early[axis] + late[axis]) / 2 + kick[axis]
                there[axis] = _inside(here[axis] + move, shape[axis], periodic[axis])
                here[axis] = _inside(here[axis] + move / 2, shape[axis], periodic[axis])
            if not (len(blocked) and (blocked[_cell(there, shape)] or blocked[_cell(here, shape)])):
                for axis in range(axes):
                    places[path, axis] = there[axis]
