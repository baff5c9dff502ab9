"""The three ways in: a plain call, ``mpirun``, and a pool."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, TypeVar

from wadmm import checks
from wadmm.errors import InputError
from wadmm.runtime.communicator import ALONE
from wadmm.runtime.driver import Driver
from wadmm.runtime.placement import place
from wadmm.runtime.pool import Job, Pool
from wadmm.runtime.threads import limited_to
from wadmm.runtime.watching import Callback, Watcher
from wadmm.runtime.world import failing_together, mpi, world_place

R = TypeVar("R")


@dataclass(frozen=True)
class Venue:
    """Where a job runs, and who watches it."""

    ranks: int | Pool | None = None
    comm: Any = None
    progress: bool | None = None
    callback: Callback | None = None

    def __post_init__(self) -> None:
        if self.ranks is not None and self.comm is not None:
            raise InputError("give ranks or comm, not both")
        if not isinstance(self.ranks, Pool | None):
            checks.count("ranks", self.ranks)
        if self.callback is not None and not callable(self.callback):
            raise InputError(f"callback must be a function of the state, not {self.callback!r}")

    def run(self, job: Job[R], items: Sequence[Any], costs: Sequence[float]) -> R:
        """Spread ``items`` by cost, and run ``job(driver, {index: item})`` on every rank."""

        def shares(ranks: int) -> list[dict[int, Any]]:
            return [{index: items[index] for index in share} for share in place(costs, ranks)]

        with closing(Watcher(self.progress, self.callback)) as watcher:
            if self.comm is not None or world_place()[1] > 1:
                comm = mpi().wrap() if self.comm is None else mpi().wrap(self.comm)
                with limited_to(comm.threads), failing_together(comm):
                    return job(Driver(comm, watcher), shares(comm.size)[comm.rank])
            if isinstance(self.ranks, Pool):
                return self.ranks.run(job, shares(self.ranks.size), watcher)
            if self.ranks is None or self.ranks == 1:
                return job(Driver(ALONE, watcher), dict(enumerate(items)))
            with Pool(self.ranks) as pool:
                return pool.run(job, shares(pool.size), watcher)
