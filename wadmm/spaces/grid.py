"""Rectangular grids."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wadmm import checks
from wadmm.checks import Array
from wadmm.errors import InputError
from wadmm.runtime.threads import thread_count
from wadmm.spaces.dense import MOST_STORED
from wadmm.spaces.grid_kernel import Axis, grid_kernel, wall_scaling
from wadmm.spaces.kernel import Kernel
from wadmm.spaces.quadrature import pair_values
from wadmm.spaces.space import Function, Space, evaluate

MOST_CELLS = 2**28


class Grid(Space):
    """Equal cells in any dimension, with values at their centres.

    ``bounds`` gives each axis's outer edges as (low, high), and ``shape`` its number of cells.
    ``periodic`` is one flag, or one for each axis; other axes end in walls.
    """

    def __init__(
        self, bounds: ArrayLike, shape: int | Sequence[int], periodic: bool | Sequence[bool] = False
    ) -> None:
        edges = np.atleast_2d(checks.finite_array("bounds", bounds))
        if edges.ndim != 2 or edges.shape[1] != 2 or not len(edges) or (edges[:, 0] >= edges[:, 1]).any():
            raise InputError(f"bounds must be one (low, high) for each axis, with low < high, not {bounds!r}")
        self.bounds = tuple((float(low), float(high)) for low, high in edges)
        self.shape = tuple(
            checks.count("shape", cells) for cells in _for_each_axis("shape", shape, len(edges))
        )
        flags = _for_each_axis("periodic", periodic, len(edges))
        if not all(flag in (False, True) for flag in flags):
            raise InputError(
                f"periodic must be True or False, or one of them for each axis, not {periodic!r}"
            )
        self.periodic = tuple(map(bool, flags))
        if self.size > MOST_CELLS:
            raise InputError(f"shape {self.shape} has {self.size:,} cells, and the limit is {MOST_CELLS:,}")
        self.lengths = edges[:, 1] - edges[:, 0]
        self.spacing = self.lengths / self.shape
        self.cell_volume = float(self.spacing.prod())

    @classmethod
    def of_pixels(cls, shape: Sequence[int], spacing: Sequence[float]) -> "Grid":
        """The grid whose cell (i, j, ...) is centred on (i, j, ...) times the spacing."""
        return cls(
            [(-step / 2, step * (cells - 0.5)) for cells, step in zip(shape, spacing, strict=True)], shape
        )

    def __repr__(self) -> str:
        wrapped = f", periodic={self.periodic}" if any(self.periodic) else ""
        return f"Grid({list(self.bounds)}, {self.shape}{wrapped})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Grid) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return Grid, (self.bounds, self.shape, self.periodic)

    @property
    def centres(self) -> tuple[Array, ...]:
        """The cells' centres along each axis."""
        return tuple(
            (low + high) / 2 + step * (np.arange(cells) - (cells - 1) / 2)
            for (low, high), step, cells in zip(self.bounds, self.spacing, self.shape, strict=True)
        )

    @cached_property
    def coords(self) -> tuple[Array, ...]:
        return tuple(np.meshgrid(*self.centres, indexing="ij"))

    @property
    def axes(self) -> list[Axis]:
        return list(map(Axis, self.lengths.tolist(), self.shape, self.periodic))

    @property
    def wide_epsilon(self) -> float:
        return float(self.lengths @ self.lengths) / 4

    def kernel(self, epsilon: float) -> Kernel:
        return grid_kernel(self.axes, epsilon)

    @property
    def sharp_epsilon(self) -> float:
        """The square of the widest cell, among the axes along which mass can move."""
        return float(self.spacing.max(where=np.array(self.shape) > (self.size > 1), initial=0)) ** 2

    def wall_scaling(self, epsilon: float, kernel: Kernel) -> Array:
        return reduce(np.add.outer, (wall_scaling(axis, epsilon) for axis in self.axes)).ravel()

    def neighbour_pairs(self, values: Array) -> Iterator[tuple[Array, Array]]:
        lines = 1
        for cells in self.shape:
            along = values.reshape(lines, cells, -1)
            yield along[:, 1:], along[:, :-1]
            lines *= cells

    @property
    def cell_sides(self) -> Array:
        return self.spacing

    def keeps_apart(self, points: Array) -> bool:
        """Only while that is cheap, or if depositing would move a point that lies outside."""
        low, high = np.transpose(self.bounds)
        outside = bool(((points < low) | (points > high)).any())
        return not any(self.periodic) and (outside or len(points) * self.size <= MOST_STORED)

    def deposit(self, points: Array, weights: Array) -> Array:
        """Each point is shared among the cells round it, in the proportions that keep its mean."""
        places = (points - [centres[0] for centres in self.centres]) / self.spacing
        places = np.where(self.periodic, places, places.clip(0, np.array(self.shape) - 1))
        below, mass = np.floor(places).astype(int), np.zeros(self.size)
        for corner in np.ndindex((2,) * len(self.shape)):
            cells = np.ravel_multi_index(tuple((below + corner).T), self.shape, mode="wrap")
            mass += np.bincount(cells, weights * (1 - np.abs(below + corner - places)).prod(1), self.size)
        return mass

    def pair_table(self, name: str, function: Function) -> Array:
        reach = [cells // 2 if wraps else cells - 1 for _, cells, wraps in self.axes]
        gaps = (step * np.arange(-far, far + 1) for step, far in zip(self.spacing, reach, strict=True))
        offsets = tuple(np.meshgrid(*gaps, indexing="ij"))
        table = evaluate(name, function, offsets).copy()
        singular = ~np.isfinite(table)
        table[singular] = pair_values(
            name, function, np.stack([x[singular] for x in offsets], -1), self.spacing
        )
        return (table + np.flip(table)) / 2

    def convolution(self, table: Array) -> Callable[[Array], Array]:
        from scipy import fft

        sizes = [n if wraps else fft.next_fast_len(2 * n - 1, real=True) for _, n, wraps in self.axes]
        places = (
            (np.arange(width) - width // 2) % size for width, size in zip(table.shape, sizes, strict=True)
        )
        circular, hits = np.zeros((2, *sizes))
        where = np.ix_(*places)
        np.add.at(circular, where, table)  # opposite points of a circle are reached both ways
        np.add.at(hits, where, 1)
        spectrum = fft.rfftn(circular / np.maximum(hits, 1)).real
        workers = thread_count() if self.size > 50_000 else 1

        def convolve(mass: Array) -> Array:
            """An axis at a time, so that no line of mere padding is transformed."""
            values = fft.rfft(mass.reshape(self.shape), sizes[-1], workers=workers)
            for axis in reversed(range(len(sizes) - 1)):
                values = fft.fft(values, sizes[axis], axis, overwrite_x=True, workers=workers)
            values *= spectrum
            for axis, cells in enumerate(self.shape[:-1]):
                values = fft.ifft(values, None, axis, overwrite_x=True, workers=workers)
                values = values[(*(slice(None),) * axis, slice(cells))]
            return fft.irfft(values, sizes[-1], workers=workers)[..., : self.shape[-1]].ravel()

        return convolve

    def record(self) -> dict[str, Any]:
        arguments = {"bounds": self.bounds, "shape": self.shape, "periodic": self.periodic}
        return {"kind": "Grid"} | {name: np.array(value) for name, value in arguments.items()}

    def jitter(self, cells: Array, rng: np.random.Generator) -> Array:
        return super().jitter(cells, rng) + self.spacing * rng.uniform(
            -0.5, 0.5, (len(cells), len(self.shape))
        )


def _for_each_axis(name: str, value: Any, dimension: int) -> list[Any]:
    values = list(value) if np.iterable(value) else [value] * dimension
    if len(values) != dimension:
        raise InputError(f"{name} has {len(values)} entries, but bounds has {dimension} axes")
    return values
