"""The driver: it steps any iteration, and owns what happens between the steps."""

from typing import Protocol

import numpy as np

from wadmm.checks import Array
from wadmm.runtime.communicator import Communicator
from wadmm.runtime.watching import State, Watcher

_CARRY_ON, _STOP, _SEND_COPIES = 0.0, 1.0, 2.0


class Iteration(Protocol):
    """Work done in steps. Every rank steps together, and agrees on all of these attributes."""

    count: int
    residual: float

    @property
    def time(self) -> float | None:
        """The physical time, if there is one."""

    @property
    def finished(self) -> bool: ...

    def step(self) -> None: ...

    def fraction_done(self) -> float: ...

    def mass(self) -> Array:
        """The current consensus, as a new array."""

    def copies(self) -> dict[int, Array]:
        """The measures of this rank's summands, by index."""


class Driver:
    """Runs iterations on a group of ranks, and shows them to the root's watcher."""

    def __init__(self, comm: Communicator, watcher: Watcher) -> None:
        self.comm = comm
        self._watcher = watcher
        self._calls_back = bool(comm.broadcast(np.array([float(watcher.calls_back)]))[0])

    def run(self, iteration: Iteration, watched: bool = True) -> bool:
        """Step until the iteration is finished, or a callback stops it. Return whether one did.

        An iteration nested in another's step runs with ``watched=False``.
        """
        while not iteration.finished:
            iteration.step()
            if watched and self._report(iteration):
                return True
        return False

    def _report(self, iteration: Iteration) -> bool:
        def fetch() -> list[Array]:
            self._order(_SEND_COPIES)
            return self.comm.merge(iteration.copies())

        stop = False
        if self.comm.is_root and (self._calls_back or self._watcher.progress):
            state = State(
                iteration.count,
                iteration.residual,
                iteration.mass() if self._calls_back else None,
                iteration.time,
            )
            stop = self._watcher.see(state, iteration.fraction_done(), fetch)
        if not self._calls_back:
            return False
        while (order := self._order(_STOP if stop else _CARRY_ON)) == _SEND_COPIES:
            self.comm.merge(iteration.copies())
        return order == _STOP

    def _order(self, order: float) -> float:
        return float(self.comm.broadcast(np.array([order]))[0])
