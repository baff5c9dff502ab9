"""A narrow Gaussian kernel along one axis, in the log domain.

It computes out[i] = log Σⱼ exp(x[j] − a(i − j)²) to rounding error, even when x spans millions of
e-folds. Two facts make that cheap.

- The terms that matter lie in a window, whose ends rise with i whatever x is. So windows are found
  only at the edges of tiles of outputs, each by a search between two that are already known.
- Within a tile centred on c, write i = c + δ, and let m be the window's middle. The exponent is
  [x[j] − a(c − j)²] + 2aδ(j − m) + [2aδ(m − c) − aδ²]. The first part absorbs the slope of x and takes
  one exponential for the whole tile; the second is a fixed table; the third is added afterwards.

Eight lines are taken at a time, one in each lane.
"""

import math

import numpy as np

from wadmm.checks import Array
from wadmm.runtime.compiling import compiled
from wadmm.runtime.threads import in_threads
from wadmm.spaces.lanes import (
    WIDTH,
    Lanes,
    any_above,
    exp,
    filled,
    inlined,
    load,
    log,
    maximum,
    scratch,
    store,
)

_NEGLIGIBLE = 38.0  # e-folds below the largest term
_TABLE_RANGE = 215.0  # e-folds either way; a weight times an entry then stays clear of denormals
_EMPTY = -1e300  # stands for −inf, and leaves no NaN when subtracted from itself
_CELLS_PER_THREAD = 30_000


class NarrowAxis:
    """The kernel exp(−``steepness``·(i − j)²) on a line of ``cells``."""

    def __init__(self, cells: int, steepness: float, periodic: bool) -> None:
        self.cells = cells
        band = 2 * math.sqrt(_NEGLIGIBLE / steepness)
        margin = math.ceil(cells / 2 + band / 2) + 1 if periodic else 0  # room for the nearest images
        for tile in (32, 16, 8, 4, 2, 1):
            room = 2 * _TABLE_RANGE / (steepness * max(tile - 1, 1e-9))
            if room >= tile + band + 4 and tile**2 <= 40 * band:
                break
        chunk = max(1, int(min(room, cells + 2 * margin)))
        shifts = np.zeros(max(tile, 8))
        shifts[:tile] = np.arange(tile) - (tile - 1) / 2
        table = np.exp(2 * steepness * np.outer(np.arange(chunk) - (chunk - 1) / 2, shifts))
        far = 2 * (cells + 2 * margin + tile)
        parabola = (
            steepness / 4 * np.arange(-far, far + 1) ** 2
        )  # at half steps: tiles' centres lie between cells
        self._plan = (table, shifts, parabola, tile, steepness, margin)

    def log(self, v: Array) -> Array:
        """Act on the last axis of a (rows, lines, cells) array. Return (rows, cells, lines)."""
        rows, lines, _ = v.shape
        source = np.ascontiguousarray(v, np.float64).reshape(-1, self.cells)
        out = _aligned(rows, self.cells, lines)
        in_threads(
            lambda start, stop: _sweep(source, out, start, stop, *self._plan),
            count=-(-rows * lines // WIDTH),
            grain=1 + _CELLS_PER_THREAD // (WIDTH * self.cells),
        )
        return out


@compiled("f8[:, :, ::1](i8, i8, i8)")
def _aligned(rows: int, cells: int, lines: int) -> Array:
    return (
        scratch(rows * cells * lines // WIDTH + 1).ravel()[: rows * cells * lines].reshape(rows, cells, lines)
    )


@inlined
def _term(x: Array, j: int, parabola: Array, origin: int) -> Lanes:
    """x[j] − a(j − position)², where ``parabola[origin]`` is the value for j = 0."""
    return load(x, WIDTH * j) - parabola[np.uintp(origin + 2 * j)]


@inlined
def _largest(x: Array, first: int, last: int, parabola: Array, origin: int) -> Lanes:
    """Two running maxima, so that neither waits for the other."""
    even = odd = maximum(_term(x, last, parabola, origin), _EMPTY)
    for j in range(first, last, 2):
        even, odd = (
            maximum(_term(x, j, parabola, origin), even),
            maximum(_term(x, j + 1, parabola, origin), odd),
        )
    return maximum(even, odd)


@inlined
def _window(x: Array, first: int, last: int, parabola: Array, origin: int) -> tuple[int, int]:
    """Narrow ``first`` to ``last`` down to the terms that matter in some lane."""
    least = maximum(_largest(x, first, last, parabola, origin), _EMPTY / 2) - _NEGLIGIBLE
    while first < last and not any_above(_term(x, first, parabola, origin), least):
        first += 1
    while first < last and not any_above(_term(x, last, parabola, origin), least):
        last -= 1
    return first, last


@inlined
def _eight_sums(weights: Array, count: int, table: Array, column: int, sums: Array) -> None:
    """Eight columns of the table times the weights, with every running sum held in a register."""
    s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = filled(0.0)
    at = np.uintp(column)
    for j in range(count):
        w, row = load(weights, WIDTH * j), np.uintp(j)
        s0, s1 = s0 + w * table[row, at], s1 + w * table[row, at + np.uintp(1)]
        s2, s3 = s2 + w * table[row, at + np.uintp(2)], s3 + w * table[row, at + np.uintp(3)]
        s4, s5 = s4 + w * table[row, at + np.uintp(4)], s5 + w * table[row, at + np.uintp(5)]
        s6, s7 = s6 + w * table[row, at + np.uintp(6)], s7 + w * table[row, at + np.uintp(7)]
    for index, total in enumerate((s0, s1, s2, s3, s4, s5, s6, s7)):
        store(sums, WIDTH * (column + index), total)


@compiled(
    "void(f8[:, ::1], f8[:, :, ::1], i8, i8, f8[:, ::1], f8[::1], f8[::1], i8, f8, i8)",
    nogil=True,
    error_model="numpy",
)
def _sweep(
    source: Array,
    out: Array,
    start: int,
    stop: int,
    table: Array,
    shifts: Array,
    parabola: Array,
    tile: int,
    steepness: float,
    margin: int,
) -> None:
    _, cells, lines = out.shape
    length, tiles, chunk = cells + 2 * margin, -(-cells // tile), len(table)
    x, y = scratch(length), scratch(tiles * tile)
    weights, sums = scratch(chunk), scratch(len(shifts))
    vertex = len(parabola) // 2
    firsts, lasts = np.empty(tiles + 1, np.int64), np.empty(tiles + 1, np.int64)

    for group in range(start, stop):
        base = WIDTH * group
        lanes = min(WIDTH, len(source) - base)
        for lane in range(WIDTH):
            line = base + min(lane, lanes - 1)
            for j in range(cells):
                x[np.uintp(margin + j), lane] = max(source[line, j], _EMPTY)
        for j in range(margin):
            store(x, WIDTH * (margin + cells + j), load(x, WIDTH * (margin + j)))
            store(x, WIDTH * (margin - 1 - j), load(x, WIDTH * (margin + cells - 1 - j)))

        gap = 1
        while 2 * gap <= tiles + 1:
            gap *= 2
        while gap:
            for edge in range(gap - 1, tiles + 1, 2 * gap):
                first = firsts[edge - gap] if edge >= gap else 0
                last = lasts[edge + gap] if edge + gap <= tiles else length - 1
                origin = vertex - 2 * (margin + edge * tile) + 1
                firsts[edge], lasts[edge] = _window(x, first, last, parabola, origin)
            gap //= 2

        for k in range(tiles):
            centre = margin + k * tile + (tile - 1) / 2
            origin = vertex - int(2 * centre)
            for first in range(firsts[k], lasts[k + 1] + 1, chunk):
                count = min(chunk, lasts[k + 1] + 1 - first)
                top = _largest(x, first, first + count - 1, parabola, origin)
                for j in range(count):
                    below = _term(x, first + j, parabola, origin) - top
                    store(weights, WIDTH * j, exp(maximum(below, -2 * _TABLE_RANGE - 50)))
                for column in range(0, tile, 8):
                    _eight_sums(weights, count, table, column, sums)
                reach = 2 * (first + (chunk - 1) / 2 - centre)
                for i in range(tile):
                    value = log(load(sums, WIDTH * i)) + top + steepness * shifts[i] * (reach - shifts[i])
                    if first > firsts[k]:
                        earlier = load(y, WIDTH * (k * tile + i))
                        larger = maximum(value, earlier)
                        value = larger + log(1.0 + exp(maximum((value - larger) + (earlier - larger), -50.0)))
                    store(y, WIDTH * (k * tile + i), value)

        row, line = divmod(base, lines)
        if line + WIDTH <= lines:
            for i in range(cells):
                store(out, (row * cells + i) * lines + line, load(y, WIDTH * i))
        else:
            for lane in range(lanes):
                row, line = divmod(base + lane, lines)
                for i in range(cells):
                    out[row, i, line] = y[i, lane]
