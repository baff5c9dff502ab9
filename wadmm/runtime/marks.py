"""The marks that launchers leave in the environment, and whether they were meant for this process.

A rank's children inherit its marks, and so does every command in a shell that ``srun`` started. If they
joined MPI in the rank's name, they would hang or crash it.
"""

import os
import stat
from contextlib import suppress
from pathlib import Path

ALONE_VARIABLE = "WADMM_ALONE"
_HOLDER = "WADMM_RANK_HOLDER"  # the first process of a launch to import wadmm, and that launch
_SIZES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MPI_LOCALNRANKS")
_CHANNELS = ("PMI_FD", "PMI_PORT", "PMIX_NAMESPACE", "PMIX_RANK")
_MPIEXEC = ("OMPI_COMM_WORLD_SIZE", "MPI_LOCALNRANKS")

PREFIXES = ("PMI_", "PMIX_", "OMPI_COMM_", "MPI_LOCAL", "SLURM_STEP", "SLURM_PTY", ALONE_VARIABLE, _HOLDER)
"""Of the variables that a new launch must not inherit."""


def announced_size() -> int:
    """How many ranks a launcher of MPI programs says that it started, at least; 0 without one."""
    return max(map(_number, _SIZES)) or any(name in os.environ for name in _CHANNELS) * slurm_tasks()


def slurm_tasks() -> int:
    """How many tasks ``srun`` started, which need not be ranks."""
    return _number("SLURM_STEP_NUM_TASKS")


def may_have_peers() -> bool:
    """Whether only MPI can tell if this process is alone."""
    if "PMI_PORT" in os.environ and "PMI_SIZE" not in os.environ:  # Hydra counts only this host's ranks then
        return True
    size = announced_size() or slurm_tasks()
    return size > 1 or (not size and "PMIX_RANK" in os.environ)


def claim() -> None:
    """Take the launcher's marks for this process, unless they are an ancestor's."""
    if may_have_peers() and os.environ.get(_HOLDER, " ").split(" ", 1)[-1] != (launch := _launch()):
        inherited = launch.endswith("closed") or _in_slurm_terminal() or _ancestor_runs_mpi()
        os.environ[_HOLDER] = f"{0 if inherited else os.getpid()} {launch}"


def is_bystander() -> bool:
    """Whether this process must stay out of MPI, whatever its marks say."""
    if os.environ.get(ALONE_VARIABLE, "0") not in ("", "0"):
        return True
    return may_have_peers() and os.environ.get(_HOLDER, str(os.getpid())).split()[0] != str(os.getpid())


def _number(name: str) -> int:
    return int(value) if (value := os.environ.get(name, "")).isdigit() else 0


def _launch() -> str:
    """Text that differs between launches."""
    words = [os.environ.get(name, "") for name in (*_CHANNELS, "SLURM_JOB_ID", "SLURM_STEP_ID")]
    if "PMI_FD" not in os.environ:
        return ",".join(words)
    with suppress(OSError):
        if stat.S_ISSOCK((channel := os.fstat(_number("PMI_FD"))).st_mode):
            return ",".join([*words, str(channel.st_ino)])
    return ",".join([*words, "closed"])


def _in_slurm_terminal() -> bool:
    """Whether this is a command typed into ``srun --pty``, which the other tasks do not run."""
    typed = "SLURM_PTY_PORT" in os.environ and any(map(os.isatty, range(3)))
    return typed and not any(name in os.environ for name in _MPIEXEC)


def _ancestor_runs_mpi() -> bool:
    """Whether a process between this one and the launcher has loaded MPI. Only Linux can tell."""
    marks = {f"{name}={os.environ[name]}".encode() for name in _CHANNELS if name in os.environ}
    library = b"/mpi4py/" if os.environ.get("LD_PRELOAD") else b"/libmpi"  # profilers preload it into shells
    process = Path(f"/proc/{os.getppid()}")
    with suppress(OSError):
        while marks and marks <= set((process / "environ").read_bytes().split(b"\0")):
            if library in (process / "maps").read_bytes():
                return True
            process = process.with_name(
                (process / "stat").read_bytes().rpartition(b")")[2].split()[1].decode()
            )
    return False
