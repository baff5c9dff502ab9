"""The ranks that a launcher started, if one did."""

import os
import signal
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType, TracebackType

from wadmm.errors import AGREED, LaunchError
from wadmm.runtime.communicator import ALONE, Communicator
from wadmm.runtime.signals import Interrupted

SIZE_VARIABLES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")
INSTALL_ADVICE = "Load your site's MPI, or install wadmm with its [mpich] extra."


def announced_size() -> int:
    """How many ranks the launcher says that it started; 1 without a launcher."""
    values = (os.environ.get(name, "") for name in SIZE_VARIABLES)
    return max((int(value) for value in values if value.isdigit()), default=1)


def mpi() -> ModuleType:
    """The module `wadmm.runtime.mpi`, with MPI running."""
    try:
        from wadmm.runtime import mpi
    except (ImportError, RuntimeError) as error:
        raise LaunchError(f"no MPI library could be loaded. {INSTALL_ADVICE}") from error
    return mpi


def world_place() -> tuple[int, int]:
    """This process's rank, and the number of ranks. Without a launcher, MPI is never loaded."""
    announced = announced_size()
    if announced == 1 and "PMIX_RANK" not in os.environ and "mpi4py.MPI" not in sys.modules:
        return 0, 1
    rank, size = mpi().world_place()
    if size == 1 < announced:
        raise LaunchError(
            f"the launcher started {announced} processes, but {mpi().library()} sees each one alone, so the "
            "launcher belongs to another MPI. Use the mpiexec that `wadmm doctor` names, or "
            "`srun --mpi=pmi2` under Slurm. To use a site's own MPI, run `pip uninstall mpich`."
        )
    return rank, size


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
    if announced_size() == 1:
        return
    usual = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        if isinstance(error, LaunchError):
            usual(kind, error, trace)
        else:
            end_all_ranks(error)

    sys.excepthook = hook
