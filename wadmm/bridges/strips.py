"""A controlled chain, with its first axis cut into one strip for each rank.

A strip has a margin of several rows, which go stale one by one as it steps. So it can take several time
steps before an allreduce restores the whole. Each cell's arithmetic is the same on any number of ranks.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise

import numpy as np

from wadmm.checks import Array
from wadmm.dynamics import sweeps
from wadmm.dynamics.coefficients import check_size
from wadmm.dynamics.plant import Plant, move_rates
from wadmm.dynamics.policy import chances
from wadmm.results.bridge import graded
from wadmm.runtime.communicator import Communicator
from wadmm.spaces.grid import Grid
from wadmm.spaces.lanes import WIDTH

_COURANT = 0.9  # the most probability of leaving a cell in one step
_LEAST_STEPS = 64


class Strip:
    def __init__(self, comm: Communicator, grid: Grid, plant: Plant, controls: Array, knots: int) -> None:
        self.comm, self.grid, self.controls = comm, grid, controls
        rows, width = grid.shape[0], math.prod(grid.shape[1:])
        first, last = (rows * rank // comm.size for rank in (comm.rank, comm.rank + 1))
        margin = 0 if comm.size == 1 else max(2, rows // comm.size // 5)
        held = np.arange(first - margin, last + margin)
        held = held if grid.periodic[0] else held[(held >= 0) & (held < rows)]
        self._cells = (held[:, None] % rows * width + np.arange(width)).ravel()
        self._own = np.flatnonzero(np.repeat((first <= held) & (held < last), width))
        self._size = size = -(-len(self._cells) // WIDTH) * WIDTH

        with comm.agreeing():
            self.table = plant.table(grid.points[self._cells], controls, knots)
        rates = move_rates(grid, self.table, self._cells)
        fastest = comm.max(np.array([rates.sum(-1).max()], float))[0]
        steps = knots * math.ceil(max(plant.horizon * fastest / _COURANT, _LEAST_STEPS) / knots)
        self.steps = comm.agreed(steps)
        self.step, count = plant.horizon / self.steps, rates.shape[-1]
        if margin:
            rates[:, :width, :, 0] = rates[:, -width:, :, 1] = 0
        padded = np.zeros((knots, size, *rates.shape[2:]), np.float32)
        np.multiply(rates, self.step, out=padded[:, : len(self._cells)])
        self._chances = padded.reshape(knots, -1, WIDTH, *rates.shape[2:]).transpose(0, 1, 3, 4, 2).copy()
        self._knots, self._costs = (
            np.arange(self.steps) * knots // self.steps,
            (controls**2).sum(1) / 2 * self.step,
        )
        self._links = _links(
            (len(held), *grid.shape[1:]), (grid.periodic[0] and not margin, *grid.periodic[1:])
        )

        columns = count + 1, count * (count + 1) // 2, count
        with comm.agreeing():
            check_size(f"a chain of {self.steps:,} time steps", 4.0 * self.steps * size * sum(columns))
        self._means, self._spreads, self._pushes = (
            np.zeros((self.steps, n, size), np.float32) for n in columns
        )
        # The policy goes stale on the way back, and then the mass on the way forward: half the margin each.
        self._edges = {*range(0, self.steps, margin // 2 or self.steps), self.steps}
        self._blocks = self._between(0, self.steps)

    def backward(self, values: Array, softness: float, blocks: list[slice] | None = None) -> Array:
        """The value at the start, for the policy of this softness, which is kept if it is not zero."""

        def sweep(local: Array, block: slice) -> None:
            tables = self._chances, self._knots[block], self._costs, softness * self.step, *self._links
            sweeps.backward(local, *tables, self._means[block], self._spreads[block])

        return self._through(values, sweep, (blocks or self._blocks)[::-1])

    def forward(self, mass: Array, blocks: list[slice] | None = None) -> tuple[Array, float]:
        """The mass at the end, and the cost. Call it once for each policy."""
        costs = np.zeros(self._size)

        def sweep(local: Array, block: slice) -> None:
            sweeps.forward(local, costs, *self._links, self._means[block], self._spreads[block])

        return self._through(mass, sweep, blocks or self._blocks), float(self._exchange(costs).sum())

    def response(self, change: Array, softness: float) -> Array:
        """How much the mass at the end falls, to first order, when the value there rises by ``change``."""

        def back(local: Array, block: slice) -> None:
            sweeps.vary_backward(
                local, *self._links, self._means[block], self._spreads[block], self._pushes[block]
            )

        def on(local: Array, block: slice) -> None:
            sweeps.vary_forward(local, *self._links, self._means[block], self._pushes[block])

        self._through(change, back, self._blocks[::-1])
        return self._through(np.zeros(len(change)), on, self._blocks) / (softness * self.step)

    def frames(self, mass: Array, values: Array, softness: float, count: int) -> tuple[Array, Array, Array]:
        """Times, with the mass and the value at each."""
        marks = np.unique(self.comm.broadcast(graded(self.steps, count).round()).astype(int))
        runs, later, masses = [self._between(*pair) for pair in pairwise(marks)], [values], [mass]
        for blocks in reversed(runs):
            later.append(self.backward(later[-1], softness, blocks))
        for blocks in runs:
            masses.append(self.forward(masses[-1], blocks)[0].clip(0))
        return marks * self.step, np.array(masses), np.array(later[::-1])

    def usage(self, mass: Array, values: Array, softness: float) -> Array:
        """The share of the time at each control."""
        (times, masses, values), own = self.frames(mass, values, softness, 24), self._cells[self._own]
        rates = lru_cache(1)(lambda knot: move_rates(self.grid, self.table[knot, self._own], own))
        shares = np.zeros(len(self.controls))
        for weight, time, mass, value in zip(np.gradient(times), times, masses, values, strict=True):
            knot = self._knots[min(round(time / self.step), self.steps - 1)]
            shares += (
                weight * mass[own] @ chances(self.grid, rates(knot), self.controls, value, softness, own)
            )
        return (self.comm.sum(shares) / shares.sum()).round(10)

    def whole_table(self) -> Array:
        return np.concatenate(self.comm.gather(self.table[:, self._own]), axis=1)

    def _between(self, start: int, stop: int) -> list[slice]:
        """Runs of steps that fit the margin."""
        edges = sorted({start, stop} | {edge for edge in self._edges if start < edge < stop})
        return list(map(slice, edges, edges[1:]))

    def _through(self, values: Array, sweep: Callable[[Array, slice], None], blocks: list[slice]) -> Array:
        local = np.zeros(self._size)
        for block in blocks:
            local[: len(self._cells)] = values[self._cells]
            sweep(local, block)
            values = self._exchange(local)
        return values

    def _exchange(self, local: Array) -> Array:
        """The whole, from each rank's own rows."""
        whole = np.zeros(self.grid.size)
        whole[self._cells[self._own]] = local[self._own]
        return self.comm.sum(whole)


def _links(shape: tuple[int, ...], periodic: tuple[bool, ...]) -> tuple[Array, Array]:
    """The moves and seams of `sweeps`."""
    cells, moves, seams = np.arange(math.prod(shape)).reshape(shape), [], [np.zeros((0, 3), int)]
    for axis, wraps in enumerate(periodic):
        moves += [sign * math.prod(shape[axis + 1 :]) for sign in (-1, 1)]
        ends = [np.ravel(cells.take(end, axis)) for end in (0, -1)]
        for side in (0, 1) if wraps else ():
            seams.append(
                np.column_stack([np.full(len(ends[0]), 2 * axis + side), ends[side], ends[1 - side]])
            )
    return np.array(moves), np.concatenate(seams)
