"""Starting and ending ranks on this machine, through ``mpiexec``."""

import os
import shutil
import signal
import subprocess
import sys
import sysconfig
from contextlib import suppress

from wadmm.errors import LaunchError
from wadmm.runtime import marks
from wadmm.runtime.threads import THREAD_VARIABLES, allowed_cores, chosen_threads
from wadmm.runtime.world import INSTALL_ADVICE

_DEFAULTS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "PRTE_MCA_hwloc_default_binding_policy": "none",
    "PYTHONUNBUFFERED": "1",
}
_ON_THIS_MACHINE = {
    "HYDRA_LAUNCHER": "fork",
    "HYDRA_BOOTSTRAP": "fork",
    "HYDRA_RMK": "user",
    "I_MPI_HYDRA_BOOTSTRAP": "fork",
    "OMPI_MCA_plm": "^slurm,tm,lsf",
    "OMPI_MCA_ras": "^slurm,tm,lsf,gridengine",
    "PRTE_MCA_plm": "^slurm,tm,lsf",
    "PRTE_MCA_ras": "^slurm,pbs,lsf,gridengine",
}
"""Inside a job, mpiexec would ask the scheduler to start the ranks, and wait for its caller's CPUs."""
_SCHEDULER_OPTIONS = ("HYDRA_LAUNCHER_", "HYDRA_BOOTSTRAP_", "I_MPI_HYDRA_BOOTSTRAP_", "I_MPI_PMI")


def find_launcher() -> str:
    """The ``mpiexec`` beside this interpreter, or else the one on the path."""
    folders = [sysconfig.get_path("scripts"), os.path.dirname(sys.executable), os.environ.get("PATH", "")]
    launcher = shutil.which("mpiexec", path=os.pathsep.join(folders))
    if launcher is None:
        raise LaunchError(f"starting ranks needs mpiexec, which was not found. {INSTALL_ADVICE}")
    return launcher


def launch_command(ranks: int) -> list[str]:
    """The command that starts ``ranks`` Python interpreters here, even inside a cluster allocation."""
    return [find_launcher(), "-host", f"localhost:{ranks}", "-n", str(ranks), sys.executable]


def launch_environment() -> dict[str, str]:
    """This environment, without the marks of an enclosing launch, and fit for any number of ranks."""
    foreign = marks.PREFIXES + _SCHEDULER_OPTIONS
    kept = {name: value for name, value in os.environ.items() if not name.startswith(foreign)}
    return _DEFAULTS | kept | _ON_THIS_MACHINE


def start(ranks: int, *arguments: str) -> subprocess.Popen[bytes]:
    """Start ranks in a session of their own, so that Ctrl-C reaches only their owner."""
    threads = chosen_threads() or max(1, allowed_cores() // ranks)
    return subprocess.Popen(
        [*launch_command(ranks), *arguments],
        env=dict.fromkeys(THREAD_VARIABLES, str(threads)) | launch_environment(),
        stdin=subprocess.DEVNULL,
        start_new_session=True,
    )


def reap(launcher: subprocess.Popen[bytes], patience: float = 2.0) -> None:
    """Wait for a launcher to end, then insist. Killing it outright could leave its ranks behind."""
    for number in (signal.SIGTERM, signal.SIGKILL):
        try:
            launcher.wait(patience)
        except subprocess.TimeoutExpired:
            with suppress(ProcessLookupError):
                os.killpg(launcher.pid, number)  # the session that `start` made
    launcher.wait()
