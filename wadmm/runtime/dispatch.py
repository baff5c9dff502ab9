"""The three ways in: a plain call, ``mpirun``, and a pool."""

import os
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wadmm import checks
from wadmm.errors import InputError
from wadmm.files.atomic import PathLike
from wadmm.runtime import signals
from wadmm.runtime.checkpoints import Checkpoint
from wadmm.runtime.communicator import ALONE
from wadmm.runtime.driver import Driver
from wadmm.runtime.placement import place
from wadmm.runtime.pool import Job, Pool, Rehearsal
from wadmm.runtime.threads import limited_to, within_quota
from wadmm.runtime.watching import Callback, Progress, Watcher
from wadmm.runtime.world import failing_together, mpi, world_place


@dataclass(frozen=True)
class Venue:
    """Where a job runs, who watches it, and where it keeps its checkpoint."""

    ranks: int | Pool | None = None
    comm: Any = None
    progress: Progress = None
    callback: Callback | None = None
    checkpoint: PathLike | Checkpoint | None = None

    def __post_init__(self) -> None:
        if self.ranks is not None and self.comm is not None:
            raise InputError("give ranks or comm, not both")
        if not isinstance(self.ranks, Pool | None):
            checks.count("ranks", self.ranks)
        if self.callback is not None and not callable(self.callback):
            raise InputError(f"callback must be a function of the state, not {self.callback!r}")
        if not isinstance(self.checkpoint, str | os.PathLike | Checkpoint | None):
            raise InputError(f"checkpoint must be a path, not {self.checkpoint!r}")

    @property
    def size(self) -> int:
        """How many ranks the job will have."""
        if not isinstance(self.ranks, Rehearsal) and (comm := self._launched()):
            return comm.size
        return self.ranks.size if isinstance(self.ranks, Pool) else self.ranks or 1

    def run(self, job: Job[Any], items: Sequence[Any], costs: Sequence[float]) -> Any:
        """Spread ``items`` by cost, and run ``job(driver, {index: item})`` on every rank."""

        def shares(ranks: int) -> list[dict[int, Any]]:
            return [{index: items[index] for index in share} for share in place(costs, ranks)]

        if isinstance(self.ranks, Rehearsal):
            return shares(self.ranks.size)
        if self.checkpoint is None:
            return self._run(job, shares, None)
        kept = self.checkpoint if isinstance(self.checkpoint, Checkpoint) else Checkpoint(self.checkpoint)
        world_place()  # MPI may set handlers of its own as it starts
        with signals.postponed():
            result = self._run(job, shares, path := Path(kept.path).absolute())
        if result.converged and result.writes and not kept.keep:
            path.unlink(missing_ok=True)
        return result

    def _launched(self) -> Any:
        """The ranks that are already making this call together, or None."""
        if self.comm is not None:
            return mpi().wrap(self.comm)
        return mpi().wrap() if world_place()[1] > 1 else None

    def _run(self, job: Job[Any], shares: Callable[[int], list[Any]], checkpoint: Path | None) -> Any:
        with closing(Watcher(self.progress, self.callback)) as watcher:
            if comm := self._launched():
                with limited_to(comm.threads), failing_together(comm):
                    return Driver(comm, watcher, checkpoint).perform(job, shares(comm.size)[comm.rank])
            if isinstance(self.ranks, Pool):
                return self.ranks.run(job, shares(self.ranks.size), watcher, checkpoint)
            if self.ranks is None or self.ranks == 1:
                with within_quota():
                    return Driver(ALONE, watcher, checkpoint).perform(job, shares(1)[0])
            with Pool(self.ranks) as pool:
                return pool.run(job, shares(pool.size), watcher, checkpoint)
