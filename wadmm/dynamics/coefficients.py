"""Turning users' drifts, diffusions and gains into tables."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from wadmm import checks
from wadmm.checks import Array
from wadmm.dynamics.generator import along
from wadmm.errors import InputError

MOST_BYTES = 2 * 2**30
"""Of one table."""
_MOST_KNOTS, _TOL = 1024, 1e-3
_PROBES = 512  # values of each array that are followed through time

Sample = Callable[[Any], list[Array]]
"""Arrays at a given time."""


def called(name: str, given: Any, time: Any, arguments: Sequence[Array]) -> Any:
    """``given(time, *arguments)``, or ``given`` itself if it is a constant."""
    if not callable(given):
        return given
    try:
        with np.errstate(all="ignore"):
            return given(time, *(array.copy() for array in arguments))
    except TypeError as error:
        advice = f"it must take the time and {len(arguments)} array(s), and act on them elementwise"
        raise InputError(f"{name} could not be called ({error}): {advice}") from error


def per_axis(
    name: str, given: Any, axes: int, time: Any, arguments: Sequence[Array], *, diffusion: bool = False
) -> list[Array]:
    """One finite array for each axis, of the arguments' shape. One diffusion may serve all axes."""
    values, shape = called(name, given, time, arguments), arguments[0].shape
    if not isinstance(values, list | tuple) and np.shape(values) in ((), shape):
        values = [values] * (axes if diffusion or not np.ndim(values) else 1)
    if len(values) != axes:
        raise InputError(f"{name} must give one array for each of the {axes} axes, but gives {len(values)}")
    arrays = [checks.finite_array(name, value) for value in values]
    for array in arrays:
        if array.shape not in ((), shape):
            raise InputError(f"{name} gives shape {array.shape} for coordinates of shape {shape}")
        if diffusion:
            checks.refuse(name, array < 0, "is negative")
    return [np.broadcast_to(array, shape) for array in arrays]


def drift_and_diffusion(
    drift: Any, diffusion: Any, axes: int, time: Any, arguments: Sequence[Array]
) -> list[Array]:
    """The drift along each axis, and then the diffusions."""
    drifts = per_axis("drift", drift, axes, time, arguments)
    return drifts + per_axis("diffusion", diffusion, axes, time, arguments, diffusion=True)


def compact(array: Array) -> Array:
    """A copy, with length 1 along each axis on which it does not depend."""
    for axis in range(array.ndim):
        first, last = array[along(axis, slice(1))], array[along(axis, slice(-1, None))]
        if not array.strides[axis] or ((last == first).all() and (array == first).all()):
            array = first
    return array.copy()


class _NoTime:
    """A time that nothing can be done with."""

    def __eq__(self, other: object) -> bool:
        raise TypeError

    def __bool__(self) -> bool:
        raise TypeError


def uses_time(sample: Sample) -> bool:
    """Whether a function reads its time. No set of trial times could show that it does not."""
    try:
        sample(_NoTime())
    except Exception:
        return True
    return False


class Table:
    """Arrays whose first axis is time. Their knots lie at the middles of equal parts of the horizon."""

    def __init__(self, arrays: list[Array], horizon: float) -> None:
        self.arrays, self.horizon = arrays, horizon
        self.knots = max(map(len, arrays))

    @classmethod
    def of(cls, name: str, sample: Sample, horizon: float) -> "Table":
        """Tabulate at enough times for a mean relative error of `_TOL`."""
        first = [compact(array) for array in sample(horizon / 2)]
        knots = knots_needed(name, sample, horizon, _TOL) if uses_time(sample) else 1
        if knots == 1:
            return cls([array[None] for array in first], horizon)
        check_size(name, knots * sum(array.nbytes for array in first))
        rows = [map(compact, sample(time)) for time in middles(horizon, knots)]
        columns = zip(*rows, strict=True)
        return cls([compact(np.stack(np.broadcast_arrays(*column))) for column in columns], horizon)

    def expanded(self, *shape: int) -> "Table":
        """With every array in full."""
        return Table(
            [np.broadcast_to(each, (self.knots, *shape)).copy() for each in self.arrays], self.horizon
        )

    def at(self, time: float) -> list[Array]:
        """Values on the line through the two nearest knots."""
        place = time / self.horizon * self.knots - 0.5
        below = min(max(math.floor(place), 0), self.knots - 2)
        return [
            array[0]
            if len(array) == 1
            else array[below] + (place - below) * (array[below + 1] - array[below])
            for array in self.arrays
        ]

    def between(self, start: float, stop: float) -> list[float]:
        """Times that stand for an interval: one for each knot that it spans."""
        count = max(1, math.ceil(abs(stop - start) / self.horizon * self.knots - 1e-9))
        return (start + middles(stop - start, count)).tolist()

    def mean(self, start: float, stop: float) -> list[Array]:
        rows = [self.at(time) for time in self.between(start, stop)]
        return [sum(column[1:], column[0]) / len(rows) for column in zip(*rows, strict=True)]


def middles(length: float, count: int) -> Array:
    return length * (np.arange(count) + 0.5) / count


def knots_needed(name: str, sample: Sample, horizon: float, tol: float) -> int:
    """The fewest knots that follow a much finer series of some of the values."""

    def thinned(time: float) -> list[Array]:
        return [array.flat[:: (array.size // _PROBES) | 1] for array in sample(time)]

    for fine in (243, 4 * _MOST_KNOTS + 1):  # odd, so that no wave that the knots miss is missed here too
        times = middles(horizon, fine)
        series = np.array([thinned(time) for time in times])
        scale = np.abs(series).mean((0, 2)) + 1e-300
        if (series == series[0]).all():
            return 1
        for knots in (2 << power for power in range(int(math.log2(fine / 3)))):
            table = Table([np.array([thinned(time) for time in middles(horizon, knots)])], horizon)
            misses = [
                np.abs(table.at(time)[0] - row).mean(1) for time, row in zip(times, series, strict=True)
            ]
            if (np.mean(misses, axis=0) < tol * scale * (10 if knots == _MOST_KNOTS else 1)).all():
                return knots
    raise InputError(f"{name} changes too quickly in time to be followed with {_MOST_KNOTS} samples")


def check_size(name: str, size: float) -> None:
    if size > MOST_BYTES:
        raise InputError(
            f"{name} needs {size / 2**30:.1f} GiB, and the limit is {MOST_BYTES / 2**30:g}: use fewer cells"
        )
