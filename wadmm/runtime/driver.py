"""The driver: it steps any iteration, and owns what happens between the steps."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol, TypeVar

import numpy as np

from wadmm.checks import Array
from wadmm.files.journal import Entry, check_places, enter, journal
from wadmm.runtime import signals
from wadmm.runtime.checkpoints import Identity, Keeper
from wadmm.runtime.communicator import Communicator
from wadmm.runtime.watching import State, Watcher

T = TypeVar("T")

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


class Resumable(Iteration, Protocol):
    def stored(self) -> dict[str, Any]:
        """This rank's part of the state: arrays, named so that no name depends on the rank."""


class Driver:
    """Runs iterations on a group of ranks, shows them to the root's watcher, and keeps their checkpoint."""

    def __init__(self, comm: Communicator, watcher: Watcher, checkpoint: Path | None = None) -> None:
        self.comm, self.checkpoint = comm, checkpoint
        self._watcher = watcher
        self._calls_back = comm.agreed(watcher.calls_back)
        self._keeper: Keeper | None = None
        self._main: Resumable | None = None
        self._read: list[Entry] = []

    def perform(self, job: Callable[["Driver", Any], T], share: Any) -> T:
        """Run a job, and keep a journal of the inputs that it reads."""
        with journal() as self._read:
            return job(self, share)

    def resume(self, identity: Callable[[], Identity]) -> Keeper | None:
        """Call it once the inputs are read. Begin to keep checkpoints, and return one that exists already."""
        self._compare_inputs()
        if self.checkpoint is None:
            return None
        self._keeper = Keeper(self.comm, self.checkpoint, identity())
        return self._keeper if self._keeper.found else None

    def run(self, iteration: Resumable) -> bool:
        """Step until the iteration is finished, or a callback stops it. Return whether one did."""
        self._main = iteration
        while not iteration.finished:
            iteration.step()
            if self._report(iteration):
                return True
            if not iteration.finished:
                self._attend()
        return False

    def run_nested(self, iteration: Iteration) -> None:
        """Finish an iteration that is part of the main one's step, or of its preparation."""
        while not iteration.finished:
            iteration.step()
            self._attend()

    def cover(self, *times: float) -> None:
        """Tell the checkpoint that the state now depends on varying coefficients at these times."""
        if self._keeper:
            self._keeper.cover(times)

    def save(self) -> None:
        if self._keeper and self._main:
            self._keeper.write(self._main.stored())

    def _compare_inputs(self) -> None:
        """Tell every rank what the others have read, and check that it all lies in one place."""
        parts = self.comm.gather(self._read.copy())
        enter(entry for rank, part in enumerate(parts) if rank != self.comm.rank for entry in part)
        with self.comm.agreeing():
            check_places(self._read if self.comm.is_root else ())

    def _attend(self) -> None:
        """Save if it is time, or if any rank has had a signal, and stop if the signal says so."""
        if self._keeper is None:
            return
        number = signals.take()
        stop = 0 if number == signals.SAVE else number
        wanted, stop = self.comm.max(np.array([number or self._keeper.due(), stop], float))
        if wanted:
            self.save()
        if stop:
            raise signals.Interrupted(int(stop))

    def _report(self, iteration: Iteration) -> bool:
        def fetch() -> list[Array]:
            self.comm.agreed(_SEND_COPIES)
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
        while (order := self.comm.agreed(_STOP if stop else _CARRY_ON)) == _SEND_COPIES:
            self.comm.merge(iteration.copies())
        return order == _STOP
