"""The classical bridge as one slab: Sinkhorn's iteration, with a small matrix for each axis.

It works on the boxes that hold the two measures, and takes no logarithm between the two products.
"""

import math

import numpy as np

from wadmm.bridges.slabs import Ends, Guess, Slabs
from wadmm.checks import Array
from wadmm.consensus.splitting import Variables
from wadmm.dynamics.chain import Chain
from wadmm.dynamics.factors import quotient
from wadmm.dynamics.kick import Kick
from wadmm.runtime.communicator import ALONE, Communicator
from wadmm.spaces.kernel import MILD_RANGE, log_of

_TOP = 680.0  # log of the largest scaling. The least is 1, so that products with the kernel stay normal
_TRUSTED = 1e18  # a sum above this owes nothing to those floors
_NEGLIGIBLE = 1e-10  # mass


def slabs_of(comm: Communicator, chain: Chain, ends: Ends, guess: Guess, count: int, own: list[int]) -> Slabs:
    """The quickest splitting that solves this problem."""
    system = chain.system
    if (
        comm.size == chain.steps == 1
        and chain.method == "leaps"
        and not system.drifts
        and system.toll is None
    ):
        kick = Kick(chain.grid, 2 * system.horizon * system.diffusion(0, system.horizon))
        if matrices := kick.matrices(_TOP):
            return _Classical(chain, ends, guess, matrices)
    return Slabs(comm, chain, ends, guess, count, own)


class _Classical(Slabs):
    def __init__(self, chain: Chain, ends: Ends, guess: Guess, matrices: list[Array]) -> None:
        self.comm, self._chain, self._ends, self._count, self._own = ALONE, chain, ends, 1, [0]
        self._start, self._box = _box(ends.initial), _box(ends.final)
        self._initial, self._final = ends.initial[self._start].copy(), ends.final[self._box].copy()
        self._matrices = [
            each[pair].copy()
            for each, pair in zip(matrices, zip(self._start, self._box, strict=True), strict=True)
        ]
        self._transposes, self._mild = [each.T.copy() for each in self._matrices], True
        self._held = (self._final > 0).astype(float)
        self.variables = Variables([], ["b 0"], self._final.size)
        self.variables.before[0] = np.where(self._final > 0, guess.pull[self._box], 0).ravel()
        self._weights, self._misses = np.sqrt(self._final.ravel()).astype(np.float32), np.zeros(3)
        self._log_final = log_of(self._final)

    def local_step(self) -> None:
        pull = self.variables.before[0].reshape(self._final.shape)
        if not (self._mild and self._by_products(pull)):
            self._mild, chain, last = False, self._chain, log_of(self._ends.final) + self._value("b 0")
            first = chain.backward(last, 0)
            arriving = np.where(
                self._final > 0, chain.forward(quotient(log_of(self._ends.initial), first), 0)[self._box], 0
            )
            self._first, self._after = np.where(self._initial > 0, first[self._start], 0), -arriving
            self._reached = np.exp(np.maximum(arriving + last[self._box], -MILD_RANGE))
        self._misses[0] = np.abs(self._reached - self._final).sum()
        level = np.vdot(self._final, self._after) - np.vdot(self._final, pull)
        np.subtract(self._after.ravel(), level, out=self.variables.after[0])

    def central_step(self) -> None:
        """One slab has no neighbour to agree with."""

    def mass(self) -> Array:
        return self._embedded(self._reached)

    def copies(self) -> dict[int, Array]:
        return {0: self.mass()}

    def costs(self, guess: Guess) -> tuple[float, float]:
        last = guess.pull[self._box] + np.maximum(self._log_final, -_TOP)
        first = self._first if not self._mild else np.log(self._first) + self._shift
        return 2 * self._chain.system.noise * float(
            np.vdot(self._final, last) - np.vdot(self._initial, first)
        ), 0.0

    def _by_products(self, pull: Array) -> bool:
        """Take the step, unless underflow would spoil it."""
        b = pull + self._log_final
        self._shift = b.max() - _TOP
        b = np.exp(np.maximum(b - self._shift, 0, out=b), out=b)
        self._first = _apply(self._matrices, b)
        if np.vdot(self._initial, self._first < _TRUSTED) > _NEGLIGIBLE:
            return False
        a = self._initial / self._first
        a /= (top := a.max())
        arriving = _apply(self._transposes, np.maximum(a * math.exp(_TOP), 1, out=a))
        if np.vdot(self._final, arriving < _TRUSTED) > _NEGLIGIBLE:
            return False
        self._after, self._reached = -np.log(arriving), b * top * (arriving * math.exp(-_TOP)) * self._held
        return True

    def _value(self, name: str) -> Array:
        return self._embedded(self.variables.before[0].reshape(self._final.shape))

    def _embedded(self, values: Array) -> Array:
        whole = np.zeros(self._chain.grid.shape)
        whole[self._box] = values
        return whole


def _box(mass: Array) -> tuple[slice, ...]:
    held = (np.flatnonzero(mass.any(tuple(set(range(mass.ndim)) - {axis}))) for axis in range(mass.ndim))
    return tuple(slice(cells[0], cells[-1] + 1) for cells in held)


def _apply(matrices: list[Array], values: Array) -> Array:
    for matrix in reversed(matrices):  # each product brings the last axis to the front
        values = (matrix @ values.reshape(-1, matrix.shape[1]).T).reshape(len(matrix), *values.shape[:-1])
        np.maximum(values, 1, out=values)
    return values
