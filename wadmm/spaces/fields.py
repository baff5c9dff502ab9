"""Turning what users give as fields and measures into flat arrays."""

from typing import Any

import numpy as np

from wadmm import checks
from wadmm.checks import Array
from wadmm.errors import InputError
from wadmm.spaces.space import Space, evaluate

Field = Any
"""An array of the space's shape, or a function of one array for each coordinate."""


def tabulate(name: str, field: Field, space: Space) -> Array:
    """The field's values in the space's shape. They may be the caller's own array: do not write to them."""
    if callable(field):
        return evaluate(name, field, space.coords)
    values = checks.real_array(name, field)
    if values.shape not in ((), space.shape):
        raise InputError(f"{name} has shape {values.shape}, but the space has shape {space.shape}")
    return np.broadcast_to(values, space.shape)


def cell_masses(name: str, measure: Field, space: Space) -> Array:
    """Flat masses that sum to 1. An array holds masses, and a function gives a density."""
    values = tabulate(name, measure, space)
    return checks.proportions(name, values * space.cell_volume if callable(measure) else values).ravel()
