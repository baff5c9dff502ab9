"""A control-affine system, tabulated on a grid."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from wadmm import checks
from wadmm.checks import Array
from wadmm.dynamics.coefficients import Table, called, per_axis
from wadmm.dynamics.kick import Direction, directions
from wadmm.errors import InputError
from wadmm.files.hdf5 import Tree
from wadmm.spaces.fields import Field, tabulate
from wadmm.spaces.grid import Grid


@dataclass(frozen=True, eq=False)
class System:
    """dx = (f + Bu)dt + √(2·noise)·B dw, with a running cost ``toll`` that is +inf on obstacles."""

    grid: Grid
    horizon: float
    noise: float
    drift: Table
    gain: Table
    toll: Array | None

    @classmethod
    def of(cls, grid: Grid, horizon: float, noise: float, drift: Any, gain: Any, toll: Field) -> "System":
        axes = len(grid.shape)
        tolls = None if toll is None else tabulate("state_cost", toll, grid).copy()
        if tolls is not None:
            checks.refuse("state_cost", ~(tolls > -np.inf), "is NaN or −inf")

        def drifts(time: float) -> list[Array]:
            if drift is None:
                return [np.zeros((1,) * axes)] * axes
            return per_axis("drift", drift, axes, time, grid.coords)

        drift_table = Table.of("drift", drifts, horizon)
        if any(
            cells < 4 and table.any() for cells, table in zip(grid.shape, drift_table.arrays, strict=True)
        ):
            raise InputError(f"an axis with drift needs 4 cells or more, but the shape is {grid.shape}")
        return cls(grid, horizon, noise, drift_table, gain_table(gain, axes, horizon), tolls)

    @classmethod
    def recorded(cls, grid: Grid, horizon: float, record: Tree) -> "System":
        tables = Table(record["drift"], horizon), Table([record["gain"]], horizon)
        return cls(grid, horizon, record["noise"], *tables, record.get("state_cost"))

    def record(self) -> Tree:
        tables = {"noise": self.noise, "drift": self.drift.arrays, "gain": self.gain.arrays[0]}
        return tables if self.toll is None else tables | {"state_cost": self.toll}

    @property
    def drifts(self) -> bool:
        return any(table.any() for table in self.drift.arrays)

    @property
    def blocked(self) -> Array | None:
        return np.isinf(self.toll) if self.toll is not None and np.isinf(self.toll).any() else None

    def diffusion(self, start: float, stop: float) -> Array:
        """The mean of noise·BBᵀ."""
        gains = np.array([self.gain.at(time)[0] for time in self.gain.between(start, stop)])
        return self.noise * (gains @ gains.swapaxes(1, 2)).mean(0)

    def step_rate(self, start: float, stop: float) -> float:
        """How many steps between neighbouring cells are needed in unit time."""
        spreads = self.diffusion(start, stop).diagonal() / self.grid.spacing**2
        speeds = np.array([np.abs(drift).max() for drift in self.drift.mean(start, stop)]) / self.grid.spacing
        return float(max(6 * spreads.max(), 2.5 * speeds.max()))

    @cached_property
    def directions(self) -> list[Direction]:
        """The noise over the whole horizon."""
        return directions(self.grid, 2 * self.horizon * self.diffusion(0, self.horizon))

    @property
    def aligned(self) -> bool:
        """Whether every axis has a noise of its own."""
        squares = self.gain.arrays[0] @ self.gain.arrays[0].swapaxes(1, 2)
        own = np.einsum("tii->ti", squares)
        return bool(own.any(0).all() and np.abs(squares).sum() <= (1 + 1e-12) * own.sum())


def gain_table(gain: Any, axes: int, horizon: float) -> Table:
    table = Table.of("gain", lambda time: [_gain_matrix(gain, axes, time)], horizon)
    if not table.arrays[0].any():
        raise InputError("gain is zero, so every target is unreachable")
    return table.expanded(*_gain_matrix(gain, axes, 0.0).shape)


def _gain_matrix(gain: Any, axes: int, time: Any) -> Array:
    """B, from nothing, a number, its diagonal, a matrix, or a function of time that gives one of those."""
    matrix = checks.finite_array("gain", called("gain", 1.0 if gain is None else gain, time, ()))
    if matrix.shape in ((), (axes,)):
        return np.eye(axes) * matrix
    if matrix.ndim != 2 or len(matrix) != axes or not matrix.size:
        raise InputError(f"gain must have one row for each of the {axes} axes, but has shape {matrix.shape}")
    return matrix
