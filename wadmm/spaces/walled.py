"""The kernel of a grid with obstacles, which mass must go round."""

import numpy as np

from wadmm.checks import Array
from wadmm.spaces.grid import Grid
from wadmm.spaces.kernel import Kernel
from wadmm.spaces.narrow import NarrowAxis


class WalledKernel(Kernel):
    """Each axis's Gaussian is cut at blocked cells. Cut axes do not commute, so two orders are averaged."""

    def __init__(self, grid: Grid, epsilon: float, blocked: Array) -> None:
        self._axes = [_CutAxis(grid, axis, epsilon, blocked) for axis in range(len(grid.shape))]

    def log(self, v: Array) -> Array:
        forwards = backwards = v
        for axis in self._axes:
            forwards = axis.log(forwards)
        if len(self._axes) == 1:
            return forwards
        for axis in reversed(self._axes):
            backwards = axis.log(backwards)
        smaller = np.exp(np.maximum(-np.abs(forwards - backwards), -50))
        return np.maximum(forwards, backwards) + np.log((1 + smaller) / 2)


class _CutAxis:
    """Each run of free cells is a line of its own, padded with empty ones. Blocked cells are left alone."""

    def __init__(self, grid: Grid, axis: int, epsilon: float, blocked: Array) -> None:
        cells, wraps, padding = grid.shape[axis], grid.periodic[axis], grid.size
        runs: dict[tuple[int, bool], list[Array]] = {}
        for line in np.moveaxis(np.arange(grid.size).reshape(grid.shape), axis, -1).reshape(-1, cells):
            whole = not blocked[line].any()
            line = np.roll(line, -blocked[line].argmax()) if wraps else line
            for piece in np.split(line, np.flatnonzero(np.diff(blocked[line])) + 1):
                if not blocked[piece[0]]:
                    length = min(cells, 1 << (len(piece) - 1).bit_length())
                    padded = np.pad(piece, (0, length - len(piece)), constant_values=padding)
                    runs.setdefault((length, wraps and whole), []).append(padded)
        steepness = grid.spacing[axis] ** 2 / (2 * epsilon)
        self._groups = [
            (NarrowAxis(n, steepness, ring), np.array(lines)) for (n, ring), lines in runs.items()
        ]

    def log(self, v: Array) -> Array:
        padded = np.append(v, np.full((len(v), 1), -np.inf), axis=1)
        out = padded.copy()
        for axis, lines in self._groups:
            out[:, lines.T] = axis.log(padded.take(lines, 1))
        return out[:, :-1]
