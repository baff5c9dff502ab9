"""Turning what users give as fields and measures into arrays."""

import os
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wadmm import checks
from wadmm.checks import Array
from wadmm.errors import InputError
from wadmm.files import nifti
from wadmm.files.arrays import File
from wadmm.files.journal import entered
from wadmm.files.raster import Raster
from wadmm.spaces.space import Space, evaluate

Field = Any
"""An array of the space's shape, a function of the coordinates, a path or `File`, a NIfTI image, a `Lazy`."""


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


def is_model(field: Field) -> bool:
    """Whether a field is a formula or a number, and not someone's data."""
    return callable(field) or isinstance(field, Real)


def loaded(name: str, field: Field, shape: tuple[int, ...] | None = None, points: bool = False) -> Any:
    """The field, with any file or image read into a `Raster`. The last two arguments are `File.read`'s."""
    if isinstance(field, Raster):
        return field
    name = file_of(field) or name
    if isinstance(field, Lazy):
        field = field.load(*field.args)
    if isinstance(field, str | os.PathLike):
        field = File.of(field).read(shape, points)
    elif nifti.is_image(field):
        try:
            field = nifti.from_image(field)
        except (InputError, OSError) as error:
            raise InputError(f"cannot read {name}: {error}") from None
    return entered(name, field) if isinstance(field, Raster) else field


def values_of(name: str, field: Field, shape: tuple[int, ...] | None = None, points: bool = False) -> Any:
    """The field, with any file or image read into its bare array."""
    return field.values if isinstance(field := loaded(name, field, shape, points), Raster) else field


def tabulate(name: str, field: Field, space: Space, shape: tuple[int, ...] | None = None) -> Array:
    """The field's values in the space's shape. They may be the caller's own array: do not write to them."""
    name, shape = file_of(field) or name, shape or space.shape
    if callable(field := values_of(name, field, shape)):
        return evaluate(name, field, space.coords)
    values = checks.real_array(name, field)
    if values.shape not in ((), shape):
        raise InputError(f"{name} has shape {values.shape}, but the space has shape {shape}")
    return values if values.shape == shape else np.broadcast_to(values, shape)


def cell_masses(
    name: str,
    measure: Field | Samples,
    space: Space,
    shape: tuple[int, ...] | None = None,
    mask: Array | None = None,
) -> Array:
    """Flat masses that sum to 1. An array holds masses, and a function gives a density.

    A field's values outside the ``mask`` are not used. With no mask, NaN marks the outside of a NIfTI image.
    """
    name = file_of(measure) or name
    measure = loaded(name, measure, shape or space.shape)
    if isinstance(measure, Samples):
        return space.deposit(space.checked_points(name, measure.points), measure.weights)
    values = tabulate(name, measure, space, shape)
    if mask is not None:
        name, values = f"{name}, inside the mask,", np.where(mask, values, 0)
    elif isinstance(measure, Raster) and measure.masked:
        values = np.where(np.isnan(values), 0, values)
    return checks.proportions(name, values * space.cell_volume if callable(measure) else values).ravel()
