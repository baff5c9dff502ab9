"""Moving a logarithm along one axis, by cubic interpolation.

That is exact for a Gaussian, keeps values positive, and adds no diffusion. Where the logarithm is rough,
as at the edge of a support, it gives way smoothly to linear interpolation of the values themselves.
"""

import math

import numpy as np

from wadmm.checks import Array
from wadmm.runtime.compiling import compiled
from wadmm.runtime.threads import in_threads
from wadmm.spaces import lanes
from wadmm.spaces.lanes import WIDTH, Lanes, inlined, is_below, load_some, maximum, minimum

_EMPTY = -1e300  # stands for −inf
_SMOOTH = 3.0  # the largest third difference that is trusted whole
_RUNS_PER_THREAD = 20_000


class Shift:
    """Takes each cell's value from ``reach`` cells further along an axis. Walls stop a move.

    ``reach`` and ``stretch``, which is added to the logarithm of a density, broadcast to ``shape``.
    """

    def __init__(
        self, shape: tuple[int, ...], axis: int, periodic: bool, reach: Array, stretch: Array | None = None
    ) -> None:
        varying = [*np.flatnonzero(np.array(reach.shape) > 1), axis]
        period = (1,) * min(varying) + shape[min(varying) :]  # the plan repeats along the axes before
        self._cells, self._after = cells, after = shape[axis], math.prod(shape[axis + 1 :])

        def flat(values: Array, kind: type) -> Array:
            return np.broadcast_to(values.astype(kind), period).flatten()

        here = np.arange(cells).reshape(-1, *(1,) * (len(shape) - 1 - axis))
        place = here + reach if periodic else np.clip(here + reach, 0, cells - 1)
        first = np.floor(place) - 1 if periodic else np.clip(np.floor(place) - 1, 0, cells - 4)
        self._shares, first = flat(place - first, np.float32), first.astype(int) % cells
        self._runs = _runs(
            flat((first - here) * after, np.int32), flat(np.minimum(cells - first, 4), np.uint8)
        )
        self._stretch = np.zeros(0, np.float32) if stretch is None else flat(stretch, np.float32)

    def __call__(self, values: Array, density: bool = False, logarithm: bool = True) -> Array:
        source, out, smooth = values.ravel(), np.empty(values.size), _SMOOTH if logarithm else math.inf
        plan = self._runs, self._shares, self._stretch[: None if density else 0], self._cells, self._after
        in_threads(
            lambda start, stop: _shift(source, *plan, smooth, out, start, stop),
            count=len(self._runs) * (values.size // len(self._shares)),
            grain=_RUNS_PER_THREAD,
        )
        return out.reshape(values.shape)


@compiled("i4[:, ::1](i4[::1], u1[::1])")
def _runs(offsets: Array, room: Array) -> Array:
    """Up to eight cells in a row whose stencils lie in a row: start, count, offset, and room to wrap."""
    runs, count, start = np.empty((len(offsets), 4), np.int32), 0, 0
    for k in range(1, len(offsets) + 1):
        if k == len(offsets) or k == start + WIDTH or offsets[k] != offsets[start] or room[k] != room[start]:
            runs[count, 0], runs[count, 1] = start, k - start
            runs[count, 2], runs[count, 3] = offsets[start], room[start]
            count, start = count + 1, k
    return runs[:count].copy()


@inlined
def _known(a: Lanes, b: Lanes) -> Lanes:
    return is_below(-1e8, minimum(a, b))


@inlined
def _either(weight: Lanes, a: Lanes, b: Lanes) -> Lanes:
    return weight * a + (1.0 - weight) * b


@inlined
def _rough(a: Lanes, b: Lanes, c: Lanes, d: Lanes, s: Lanes, cubic: Lanes, size: Lanes) -> Lanes:
    """Linear interpolation of the values, once they are freed of the trend that they have beside the edge."""
    one, two, three = b - a, c - b, d - c
    has_one, has_two, has_three = _known(a, b), _known(b, c), _known(c, d)
    mean = (has_one * one + has_two * two + has_three * three) / maximum(has_one + has_two + has_three, 1.0)
    one, two, three = (
        _either(has_one, one, mean),
        _either(has_two, two, mean),
        _either(has_three, three, mean),
    )
    trend = maximum(minimum(one, two), minimum(maximum(one, two), three))

    early, late = is_below(s, 1.0), is_below(2.0, s)
    middle = 1.0 - early - late
    low, high = early * a + middle * b + late * c, early * b + middle * c + late * d
    s = s - middle - 2.0 * late
    low, high = low + s * trend, high - (1.0 - s) * trend
    low, high = low + _EMPTY * is_below(1 - 1e-9, s), high + _EMPTY * is_below(s, 1e-9)
    weight = s + (1.0 - 2.0 * s) * is_below(high, low)  # of the larger value
    top, gap = maximum(low, high), maximum(minimum(low - high, high - low), -60.0)
    linear = top + lanes.log(weight + (1.0 - weight) * lanes.exp(gap))
    trust = minimum(maximum(2.0 - size * (1 / _SMOOTH), 0.0), 1.0)
    return _either(trust, cubic, linear)


@compiled("void(f8[::1], i4[:, ::1], f4[::1], f4[::1], i8, i8, f8, f8[::1], i8, i8)", nogil=True)
def _shift(
    source: Array,
    runs: Array,
    shares: Array,
    stretch: Array,
    cells: int,
    after: int,
    smooth: float,
    out: Array,
    start: int,
    stop: int,
) -> None:
    line = cells * after
    for repeat in range(start // len(runs), -(-stop // len(runs))):
        origin, done = repeat * len(shares), repeat * len(runs)
        for run in range(max(start - done, 0), min(stop - done, len(runs))):
            row = np.uintp(run)
            at, count, room = runs[row, 0], runs[row, 1], runs[row, 3]
            index = origin + at + runs[row, 2]
            a = maximum(load_some(source, index, count), _EMPTY)
            b = maximum(load_some(source, index + after - line * (room < 2), count), _EMPTY)
            c = maximum(load_some(source, index + 2 * after - line * (room < 3), count), _EMPTY)
            d = maximum(load_some(source, index + 3 * after - line * (room < 4), count), _EMPTY)
            s, third = load_some(shares, at, count), d - a + 3.0 * (b - c)
            value = b + (s - 1.0) * (c - b + (s - 2.0) * (0.5 * (a + c) - b + s * (1 / 6) * third))
            size = maximum(maximum(third, 0.0 - third), -1e-100 * minimum(a, b))
            if lanes.any_above(size, smooth):
                value = _rough(a, b, c, d, s, value, size)
            if len(stretch):
                value += load_some(stretch, at, count)
            lanes.store_some(out, origin + at, count, value)
