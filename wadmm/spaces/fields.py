"""Turning what users give as fields and measures into arrays."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wadmm import checks
from wadmm.checks import Array
from wadmm.errors import InputError
from wadmm.files.arrays import Raster, read_array
from wadmm.spaces.space import Space, evaluate

Field = Any
"""An array of the space's shape, a function of one array for each coordinate, a path, or a `Lazy`."""


class Samples:
    """A measure with its own support: one row of ``points`` for each atom, with equal or given weights."""

    def __init__(self, points: ArrayLike, weights: ArrayLike | None = None) -> None:
        self.points = checks.points("points", points)
        self.weights = checks.proportions(
            "weights", np.ones(len(self.points)) if weights is None else weights
        )
        if self.weights.shape != (len(self.points),):
            raise InputError(
                f"weights has shape {self.weights.shape}, but there are {len(self.points)} points"
            )


class Lazy:
    """A field or a measure that ``load(*args)`` returns. Only the rank that needs it calls that, once."""

    def __init__(self, load: Callable[..., Any], *args: Any) -> None:
        if not callable(load):
            raise InputError(f"load must be a function, not {load!r}")
        self.load, self.args = load, args


def file_of(field: Field) -> str | None:
    """The file that a field comes from, if that can be told."""
    source = field.args[0] if isinstance(field, Lazy) and field.args else field
    return os.fspath(source) if isinstance(source, str | os.PathLike) else None


def loaded(field: Field) -> Any:
    """The field, with any file read into a `Raster`."""
    if isinstance(field, Lazy):
        field = field.load(*field.args)
    return read_array(field) if isinstance(field, str | os.PathLike) else field


def values_of(field: Field) -> Any:
    """The field, with any file read into its bare array."""
    return field.values if isinstance(field := loaded(field), Raster) else field


def tabulate(name: str, field: Field, space: Space, shape: tuple[int, ...] | None = None) -> Array:
    """The field's values in the space's shape. They may be the caller's own array: do not write to them."""
    name, field, shape = file_of(field) or name, values_of(field), shape or space.shape
    if callable(field):
        return evaluate(name, field, space.coords)
    values = checks.real_array(name, field)
    if values.shape not in ((), shape):
        raise InputError(f"{name} has shape {values.shape}, but the space has shape {shape}")
    return values if values.shape == shape else np.broadcast_to(values, shape)


def cell_masses(
    name: str, measure: Field | Samples, space: Space, shape: tuple[int, ...] | None = None
) -> Array:
    """Flat masses that sum to 1. An array holds masses, and a function gives a density."""
    name, measure = file_of(measure) or name, loaded(measure)
    if isinstance(measure, Samples):
        return space.deposit(space.checked_points(name, measure.points), measure.weights)
    values = tabulate(name, measure, space, shape)
    return checks.proportions(name, values * space.cell_volume if callable(measure) else values).ravel()
