"""What every space offers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from wadmm import checks
from wadmm.checks import Array
from wadmm.errors import InputError
from wadmm.spaces.kernel import EXACT_SWEEPS, Kernel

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
    def symmetric(self) -> bool:
        """Whether inputs and results have the same sites, and the cost is the same both ways."""
        return True

    @cached_property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def input_shape(self) -> tuple[int, ...]:
        """The shape of a transport's target."""
        return self.shape

    @property
    def uniform(self) -> Array:
        """The flat masses of the uniform density."""
        volumes = np.full(self.size, self.cell_volume)
        return volumes / volumes.sum()

    @property
    def points(self) -> Array:
        """The cells' centres, one in each row."""
        return np.stack([axis.ravel() for axis in self.coords], axis=-1)

    @property
    @abstractmethod
    def coords(self) -> tuple[Array, ...]:
        """One array of the space's shape for each coordinate."""

    @property
    @abstractmethod
    def wide_epsilon(self) -> float:
        """An ε for which the kernel links all cells almost equally."""

    @property
    @abstractmethod
    def sharp_epsilon(self) -> float:
        """The cost of moving to a neighbouring cell."""

    @abstractmethod
    def kernel(self, epsilon: float) -> Kernel:
        """Γ = exp(−C/2ε)."""

    def penalty_kernel(self, epsilon: float) -> Kernel:
        """A symmetric kernel near Γ. The answer does not depend on it, so it need not be exact."""
        return self.kernel(epsilon)

    def wall_scaling(self, epsilon: float, kernel: Kernel) -> Array | float:
        """log d[volumes] − ½ log volumes. It varies near walls, and where cells are unevenly spread."""
        if not self.symmetric:
            return 0.0
        log_volumes = np.log(self.uniform)[None]
        return (kernel.self_scaling(log_volumes, None, EXACT_SWEEPS) - log_volumes / 2)[0]

    def checked_points(self, name: str, points: Array) -> Array:
        if points.shape[1] != len(self.coords):
            raise InputError(
                f"{name} has points in {points.shape[1]}-D, but the space is {len(self.coords)}-D"
            )
        return points

    def keeps_apart(self, points: Array) -> bool:
        """Whether a transport from these points should keep them, rather than `deposit` them."""
        return True

    def deposit(self, points: Array, weights: Array) -> Array:
        """Flat masses that stand for weighted points."""
        raise NotImplementedError

    @property
    def cell_sides(self) -> Array:
        """The sides of the box that stands for a cell."""
        return np.full(len(self.coords), np.sqrt(self.sharp_epsilon))

    @abstractmethod
    def neighbour_pairs(self, values: Array) -> Iterator[tuple[Array, Array]]:
        """Flat values at the two ends of links between neighbouring cells, in one or more groups."""

    def pair_table(self, name: str, function: Function) -> Array:
        """A function of coordinate differences, tabulated for `convolution`. Only its even part is kept."""
        raise InputError(f"{name} must be a matrix on a space with no coordinates")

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
