"""The ranks that a launcher started, if one did."""

import os
import signal
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from types import ModuleType, TracebackType

from wadmm.errors import AGREED, LaunchError
from wadmm.runtime import marks
from wadmm.runtime.communicator import ALONE, Communicator
from wadmm.runtime.signals import Interrupted

INSTALL_ADVICE = "Load your site's MPI, or install wadmm with its [mpich] extra."
JOINING_ADVICE = "To make them the ranks of one run, use `srun --mpi=pmi2`, or `--mpi=pmix` for Open MPI."


def mpi() -> ModuleType:
    """The module `wadmm.runtime.mpi`, with MPI running."""
    try:
        from wadmm.runtime import mpi
    except (ImportError, RuntimeError) as error:
        raise LaunchError(f"no MPI library could be loaded. {INSTALL_ADVICE}") from error
    return mpi


def world_place() -> tuple[int, int]:
    """This process's rank, and the number of ranks. Without a launcher, MPI is never loaded."""
    if marks.is_bystander() or not (marks.may_have_peers() or "mpi4py.MPI" in sys.modules):
        return 0, 1
    if not marks.announced_size() and marks.slurm_tasks() > 1:
        return _place_under_srun()
    rank, size = mpi().world_place()
    if size == 1 < (announced := marks.announced_size()):
        raise LaunchError(
            f"the launcher started {announced} processes, but {mpi().library()} sees each one alone, so the "
            "launcher belongs to another MPI. Use the mpiexec that `wadmm doctor` names, or "
            "`srun --mpi=pmi2` under Slurm. To use a site's own MPI, run `pip uninstall mpich`. To have "
            f"each process solve alone, set {marks.ALONE_VARIABLE}=1."
        )
    return rank, size


@cache
def _place_under_srun() -> tuple[int, int]:
    """Tasks that were offered no MPI are a farm. A site's own MPI may still find them by other means."""
    with suppress(LaunchError):
        if (place := mpi().world_place())[1] > 1:
            return place
    if os.environ.get("SLURM_PROCID", "0") == "0":
        notice = f"srun started {marks.slurm_tasks()} tasks without MPI, so each solves alone."
        print(f"wadmm: {notice} {JOINING_ADVICE}", file=sys.stderr)
    return 0, 1


def check_joined(reason: str) -> None:
    """Refuse to go on alone among the tasks of a farm."""
    if world_place()[1] == 1 < marks.slurm_tasks() and not (marks.is_bystander() or marks.announced_size()):
        raise LaunchError(f"{reason}, but srun started its tasks without MPI. {JOINING_ADVICE}")


def everyone() -> Communicator:
    """All the launcher's ranks, or this process alone."""
    return mpi().wrap() if world_place()[1] > 1 else ALONE


def is_root() -> bool:
    """Whether this process is rank 0, or alone. Use it to guard output under ``mpirun``."""
    return world_place()[0] == 0


def end_all_ranks(error: BaseException) -> None:
    """Report an error that only this rank has met, and end the others, which would wait for ever."""
    interrupted = isinstance(error, KeyboardInterrupt)
    if not interrupted:
        report = "".join(traceback.format_exception(error))
        sys.stderr.write(f"Rank {mpi().world_place()[0]} failed, so all ranks end.\n{report}")
    sys.stdout.flush()
    sys.stderr.flush()
    time.sleep(0.1)  # launchers drop output that they have not yet forwarded
    mpi().abort(130 if interrupted else 1)


@contextmanager
def failing_together(comm: Communicator) -> Iterator[None]:
    """End all ranks if the block raises anything but an agreed error while others wait for it."""
    try:
        yield
    except AGREED:
        raise
    except Interrupted as stop:
        if stop.args[0] == signal.SIGTERM:  # which is about to end this process
            mpi().release_shared_memory()
        raise
    except BaseException as error:
        if comm.size > 1:
            end_all_ranks(error)
        raise


def guard_script() -> None:
    """Under a launcher, make an exception that ends the script on one rank end it on all."""
    marks.claim()
    if marks.is_bystander() or not marks.may_have_peers():
        return
    usual = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        with suppress(LaunchError):
            if not isinstance(error, LaunchError) and world_place()[1] > 1:
                end_all_ranks(error)
        usual(kind, error, trace)

    sys.excepthook = hook
