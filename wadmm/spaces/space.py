"""What every space offers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from wadmm import checks
from wadmm.checks import Array
from wadmm.errors import InputError
from wadmm.spaces.kernel import Kernel

Function = Callable[..., Any]
"""A function of one array for each coordinate."""


class Space(ABC):
    """A finite set of cells, with a cost of moving mass between them.

    Users see arrays of its ``shape``. The solvers see flat vectors of its ``size``.
    """

    shape: tuple[int, ...]
    cell_volume: Any
    """One number, or one for each cell."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    @abstractmethod
    def coords(self) -> tuple[Array, ...]:
        """One array of the space's shape for each coordinate."""

    @property
    @abstractmethod
    def wide_epsilon(self) -> float:
        """An ε for which the kernel links all cells almost equally."""

    @abstractmethod
    def kernel(self, epsilon: float) -> Kernel:
        """Γ = exp(−C/2ε)."""

    @abstractmethod
    def neighbour_pairs(self, values: Array) -> Iterator[tuple[Array, Array]]:
        """Flat values at the two ends of links between neighbouring cells, in one or more groups."""

    @abstractmethod
    def cell_averages(self, name: str, function: Function) -> Array:
        """The function's mean over each cell."""

    @abstractmethod
    def pair_table(self, name: str, function: Function) -> Array:
        """A function of coordinate differences, tabulated for `convolution`. Only its even part is kept."""

    def convolution(self, table: Array) -> Callable[[Array], Array]:
        """The map from a flat mass to the potential Σⱼ U(xᵢ − xⱼ) mass[j]."""
        return table.__matmul__

    @abstractmethod
    def record(self) -> dict[str, Any]:
        """The class's name, as ``kind``, and the arguments that rebuild the space."""

    def jitter(self, cells: Array, rng: np.random.Generator) -> Array:
        """One random point in each of the given cells, as rows."""
        return np.stack([axis.ravel()[cells] for axis in self.coords], axis=-1)


def evaluate(name: str, function: Function, coords: tuple[Array, ...]) -> Array:
    """Call a user's function. Singular values are returned without warnings, for the caller to judge."""
    try:
        with np.errstate(all="ignore"):
            values = function(*(axis.copy() for axis in coords))
    except TypeError as error:
        advice = f"it must take {len(coords)} array(s), one for each coordinate, and act on them elementwise"
        raise InputError(f"{name} could not be called ({error}): {advice}") from error
    values = checks.real_array(name, values)
    if values.shape not in ((), coords[0].shape):
        raise InputError(f"{name} returned shape {values.shape} for coordinates of shape {coords[0].shape}")
    return np.broadcast_to(values, coords[0].shape)


def checked_space(space: Any) -> Space:
    if not isinstance(space, Space):
        raise InputError(f"space must be a Grid, a Cloud or a Cost, not {type(space).__name__}")
    return space
