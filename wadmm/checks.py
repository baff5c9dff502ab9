"""Checks of arguments. Each returns the value in its working type, or raises `InputError`."""

import math
from collections.abc import Collection
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wadmm.errors import InputError

Array = NDArray[Any]


def number(name: str, value: Any, *, above: float = -math.inf, least: float = -math.inf) -> float:
    """One finite real number, greater than ``above`` and no less than ``least``."""
    single = isinstance(value, float) or not real_array(name, value).ndim
    if not single or not math.isfinite(result := float(value)):
        raise InputError(f"{name} must be one finite number, not {value!r}")
    if result <= above:
        raise InputError(f"{name} must be greater than {above:g}, not {result:g}")
    if result < least:
        raise InputError(f"{name} must be at least {least:g}, not {result:g}")
    return result


def positive(name: str, value: Any) -> float | None:
    """A positive number, or None where the solver is to choose."""
    return None if value is None else number(name, value, above=0)


def count(name: str, value: Any, least: int = 1, most: float = math.inf) -> int:
    """A whole number, from ``least`` to ``most``."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number, at least {least}, not {value!r}")
    if int(value) > most:
        raise InputError(f"{name} is {value:,}, which is over the limit of {most:,}")
    return int(value)


def choice(name: str, value: Any, options: Collection[str]) -> str:
    """One of ``options``."""
    if not isinstance(value, str) or value not in options:
        raise InputError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}")
    return value


def real_array(name: str, value: Any) -> Array:
    """An array of float64. It may share memory with ``value``, so it must not be written to."""
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise InputError(f"{name} is not a rectangular array of numbers") from error
    if array.dtype.kind not in "biuf":
        found = repr(value) if array.ndim == 0 else f"an array of {array.dtype}"
        raise InputError(f"{name} must hold real numbers, not {found}")
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise InputError(f"{name} has masked entries: fill them first, with .filled(value)")
    return array.astype(np.float64, copy=False)


def finite_array(name: str, value: Any) -> Array:
    """An array of float64 with no NaN or infinity."""
    array = real_array(name, value)
    refuse(name, ~np.isfinite(array), "is NaN or infinite")
    return array


def non_negative(name: str, value: Any) -> Array:
    """A finite, non-negative array of float64 with a positive entry."""
    array = real_array(name, value)
    if not (array.size and array.min() >= 0 and 0 < array.max() < math.inf):
        refuse(name, finite_array(name, array) < 0, "is negative")
        raise InputError(f"{name} is empty: it has no positive entry")
    return array


def proportions(name: str, value: Any) -> Array:
    """Non-negative values in any scale, as a new array that sums to 1."""
    array = non_negative(name, value)
    scaled = array / array.max()  # the sum of the raw values could overflow
    scaled /= scaled.sum()
    return scaled


def points(name: str, value: Any) -> Array:
    """A new array with one point in each row. A vector gives points on a line."""
    array = finite_array(name, value)
    if array.ndim not in (1, 2) or not array.size:
        raise InputError(f"{name} must have one point in each row, but has shape {array.shape}")
    return array.reshape(len(array), -1).copy()


def refuse(name: str, wrong: Array, fault: str) -> None:
    """Raise if ``wrong`` is true anywhere, and say where."""
    if wrong.any():
        first = tuple(int(i) for i in np.unravel_index(wrong.argmax(), wrong.shape))
        place = f" in {wrong.sum()} of {wrong.size} entries, first at index {first}" if first else ""
        raise InputError(f"{name} {fault}{place}")
