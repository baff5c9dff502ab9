"""Sharing a node's cores among its ranks."""

import os
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache, lru_cache
from typing import Any

from wadmm.runtime.quotas import cpu_quota

THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")

_limit: int | None = None


def usable_cores() -> set[int]:
    """The cores on which this process may run."""
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))


def allowed_cores() -> int:
    """How many cores this process can keep busy, under any quota."""
    return max(1, int(min(len(usable_cores()), cpu_quota().cores)))


def chosen_threads() -> int | None:
    """The number of threads that the environment asks for, if it does."""
    values = (os.environ.get(name, "").split(",")[0] for name in THREAD_VARIABLES)
    return next((int(value) for value in values if value.isdigit() and int(value)), None)


def thread_count() -> int:
    """How many threads this process should compute on."""
    return chosen_threads() or _limit or allowed_cores()


def blas_limited_to(threads: int) -> AbstractContextManager[object]:
    return _libraries(len(sys.modules)).limit(limits=threads)


@lru_cache(maxsize=1)
def _libraries(modules: int) -> Any:
    """Finding the loaded libraries takes milliseconds, and only an import can add one."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def limited_to(threads: int) -> Iterator[None]:
    """Hold BLAS and wadmm's own loops to ``threads``, unless the environment chooses otherwise."""
    global _limit
    before, _limit = _limit, threads
    try:
        with blas_limited_to(thread_count()):
            yield
    finally:
        _limit = before


def within_quota() -> AbstractContextManager[None]:
    """BLAS starts a thread for each core that it sees, and the kernel then stalls them all."""
    return limited_to(thread_count()) if allowed_cores() < len(usable_cores()) else nullcontext()


@cache
def _helpers(process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(len(usable_cores()))  # one for each process: threads do not survive a fork


def in_threads(work: Callable[[int, int], object], count: int, grain: int) -> None:
    """Run ``work(start, stop)`` over ``range(count)``, giving each thread at least ``grain`` items.

    ``work`` must release the interpreter's lock to gain anything.
    """
    if count < 2 * grain:
        work(0, count)
        return
    parts = min(thread_count(), count // grain)
    edges = [count * part // parts for part in range(parts + 1)]
    others = [_helpers(os.getpid()).submit(work, *edges[part : part + 2]) for part in range(1, parts)]
    work(0, edges[1])
    for other in others:
        other.result()
