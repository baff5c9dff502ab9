"""What a reader returns."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from wadmm import checks
from wadmm.checks import Array
from wadmm.errors import InputError
from wadmm.files.frames import Frame

MOST_VALUES = 2**28


class Raster(NamedTuple):
    """A file's ``values``, their ``frame`` if it gives one, and ``notes`` on how it was read."""

    values: Array
    frame: Frame | None = None
    notes: tuple[str, ...] = ()
    columns: dict[str, list[str]] | None = None
    """For records, each column's name and words. A column that has words holds indices into them."""
    masked: bool = False
    """Whether NaN marks the cells outside a mask, as it does in NIfTI. They hold no mass."""

    @property
    def description(self) -> str:
        """What was read, in a line."""
        size = f"{' x '.join(map(str, self.values.shape)) or 1} values"
        if self.columns is not None:
            size = f"{len(self.values)} rows of {listed(self.columns)}"
        if self.frame is not None:
            size += f", spaced {' x '.join(f'{step:.6g}' for step in self.frame.spacing)} {self.frame.unit}"
        return "; ".join([size.rstrip(), *self.notes])

    def spaced(self, spacing: Any, name: str) -> "Raster":
        """With this size of cell, or one for each axis, in place of the file's. None changes nothing."""
        if spacing is None:
            return self
        steps = np.array([checks.number("spacing", step, above=0) for step in np.ravel(spacing)])
        if len(steps) not in (1, axes := self.values.ndim):
            raise InputError(f"spacing has {len(steps)} values, but {name} has {axes} axes")
        steps = np.resize(steps, axes)
        placed = self.frame is not None and self.frame.affine is not None
        return self._replace(frame=self.frame.respaced(steps) if self.frame and placed else Frame(steps))


def check_size(shape: tuple[int, ...]) -> None:
    """Call it with the shape that a file declares, before decoding anything."""
    if math.prod(shape) > MOST_VALUES:
        raise InputError(f"its shape {shape} is over the limit of {MOST_VALUES:,} values")


def listed(items: Iterable[Any], most: int = 12) -> str:
    """The first few, and the number of the others."""
    words = list(map(str, items))
    return ", ".join(words[:most]) + f" and {len(words) - most:,} more" * (len(words) > most)
