"""Report the MPI library, its launcher, BLAS and threads, and try two ranks."""

import argparse
import platform
import sys
import time
from importlib import metadata
from typing import Any

from threadpoolctl import threadpool_info

from wadmm.cli.solving import as_text
from wadmm.runtime.dispatch import Venue
from wadmm.runtime.driver import Driver
from wadmm.runtime.launcher import find_launcher
from wadmm.runtime.quotas import cpu_quota
from wadmm.runtime.threads import thread_count, usable_cores
from wadmm.runtime.world import is_root, mpi


def configure(parser: argparse.ArgumentParser) -> None:
    """It has no options."""


def run(options: argparse.Namespace) -> None:
    packages = ("wadmm", "numpy", "scipy", "numba", "mpi4py", "pyzmq")
    blas = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
    findings: dict[str, Any] = {
        "Python": f"{platform.python_version()} at {sys.executable}",
        "packages": [f"{name} {metadata.version(name)}" for name in packages],
        "BLAS": [f"{pool['internal_api']} {pool['version']} {pool.get('architecture', '')}" for pool in blas],
        "cores": len(usable_cores()),
        "threads": thread_count(),
    }
    if (quota := cpu_quota().cores) < len(usable_cores()):
        findings["CPU_quota"] = f"{quota:g} cores"
    root = True
    try:
        findings["launcher"] = find_launcher()
        root = is_root()
        started = time.perf_counter()
        findings |= Venue(ranks=2).run(_roll_call, [], [])
        findings["trial"] += f", in {time.perf_counter() - started:.1f} s"
    finally:
        if root:
            print(as_text(findings), flush=True)


def _roll_call(driver: Driver, share: object) -> dict[str, Any]:
    answered, threads = driver.comm.total(1), driver.comm.gather(thread_count())
    return {
        "MPI": mpi().library(),
        "threads_on_each_rank": threads,
        "trial": f"{answered:.0f} ranks answered",
    }
