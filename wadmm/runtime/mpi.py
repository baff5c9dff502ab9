"""The communicator over MPI. Importing this module initialises MPI."""

import os
import pickle
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
from mpi4py import MPI
from mpi4py.util import pkl5

from wadmm.checks import Array
from wadmm.errors import InputError, StorageError
from wadmm.runtime.communicator import Communicator
from wadmm.runtime.quotas import cpu_quota
from wadmm.runtime.threads import usable_cores

T = TypeVar("T")

MOST_BYTES = 2**30
"""Of one message. Before MPI 4, counts and offsets are 32-bit integers."""


class MpiCommunicator(Communicator):
    """Collectives on a private copy of ``comm``, so that they never meet the user's messages."""

    def __init__(self, comm: MPI.Intracomm) -> None:
        self._comm = comm.Dup()
        self.rank, self.size = comm.rank, comm.size
        node = self._comm.Split_type(MPI.COMM_TYPE_SHARED)
        own, quota = usable_cores(), cpu_quota()
        neighbours = node.allgather((own, quota))
        node.Free()
        share = min(
            len(own) / sum(not own.isdisjoint(cores) for cores, _ in neighbours),
            quota.cores / sum(theirs == quota for _, theirs in neighbours),
        )
        self.threads = max(1, int(share))
        self._crowded = self._comm.allreduce(share < 1, MPI.LOR)
        self._pickling = pkl5.Intracomm(self._comm)

    def sum(self, buffer: Array) -> Array:
        return self._allreduce(buffer, MPI.SUM)

    def max(self, buffer: Array) -> Array:
        return self._allreduce(buffer, MPI.MAX)

    def broadcast(self, buffer: Array) -> Array:
        for piece in _pieces(buffer):
            if self._crowded:
                _yield_until(self._comm.Ibcast(piece))
            else:
                self._comm.Bcast(piece)
        return buffer

    def agreed(self, value: T) -> T:
        kind = cast("Callable[[float], T]", type(value))
        return kind(self.broadcast(np.array([value], np.float64))[0])

    def gather(self, item: T) -> list[T]:
        pickled = pickle.dumps(item, pickle.HIGHEST_PROTOCOL)
        if self.total(len(pickled)) < MOST_BYTES:
            return [pickle.loads(each) for each in self._comm.allgather(pickled)]
        del pickled
        return self._pickling.allgather(item)  # it has no limit, but takes a round for each rank

    def collect(self, items: Iterable[T]) -> Iterator[T]:
        if self.is_root:
            yield from items
            for rank in range(1, self.size):
                while (item := self._pickling.recv(source=rank)) is not None:
                    yield item
        else:
            for item in (*items, None):
                self._pickling.send(item, 0)

    @contextmanager
    def agreeing(self) -> Iterator[None]:
        met: Exception | None = None
        try:
            yield
        except (InputError, StorageError) as error:
            met = error
        if self.total(met is not None):
            first, theirs = next((rank, error) for rank, error in enumerate(self.gather(met)) if error)
            raise met if met and first == self.rank else theirs

    def _allreduce(self, buffer: Array, operation: MPI.Op) -> Array:
        for piece in _pieces(buffer):
            if self._crowded:
                _yield_until(self._comm.Iallreduce(MPI.IN_PLACE, piece, operation))
            else:
                self._comm.Allreduce(MPI.IN_PLACE, piece, operation)
        return buffer


def _pieces(buffer: Array) -> list[Array]:
    if buffer.nbytes <= MOST_BYTES:
        return [buffer]
    return np.array_split(buffer.ravel("K"), -(-buffer.nbytes // MOST_BYTES))


def _yield_until(request: MPI.Request) -> None:
    """Wait politely: with more ranks than cores, a spinning rank holds up the one that it waits for."""
    while not request.Test():
        os.sched_yield()


@cache
def _cache_key() -> int:
    return MPI.Comm.Create_keyval(delete_fn=lambda comm, key, wrapper: wrapper._comm.Free())


def wrap(comm: Any = MPI.COMM_WORLD) -> MpiCommunicator:
    """The one wrapper of an mpi4py communicator. It lives as long as ``comm`` does."""
    if not isinstance(comm, MPI.Intracomm) or comm == MPI.COMM_NULL:
        raise InputError(f"comm must be an mpi4py intracommunicator, not {comm!r}")
    if comm.Get_attr(_cache_key()) is None:
        comm.Set_attr(_cache_key(), MpiCommunicator(comm))
    return comm.Get_attr(_cache_key())  # type: ignore[return-value]


def world_place() -> tuple[int, int]:
    """This process's rank, and the number of ranks."""
    return MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size


def abort(status: int) -> None:
    """End every rank."""
    release_shared_memory()
    MPI.COMM_WORLD.Abort(status)


def release_shared_memory() -> None:
    """Remove the files behind MPICH's shared memory, which it leaves unless it is finalised."""
    with suppress(OSError):
        for name in re.findall(r"/dev/shm/mpich_shm_\w+", Path("/proc/self/maps").read_text()):
            Path(name).unlink(missing_ok=True)


def library() -> str:
    """The name and version of the MPI library."""
    name, version = MPI.get_vendor()
    return f"{name} {'.'.join(map(str, version))}"
