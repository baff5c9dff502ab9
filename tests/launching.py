"""Running programs as users do, always under a time limit."""

import subprocess
import sys
import textwrap
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import psutil

from wadmm.runtime.launcher import launch_command, launch_environment

ROOT = Path(__file__).parents[1]
PRELUDE = """\
import os, sys, time
import numpy as np
import wadmm as wa
grid = wa.Grid((-2, 2), 30)
gibbs = [wa.Potential(lambda x: x**2), wa.Entropy(1)]
"""


@contextmanager
def started(*arguments, ranks=None, env=None, **options):
    """A Python process, or several under mpiexec. Whatever still runs afterwards is ended."""
    command = [*(launch_command(ranks) if ranks else [sys.executable]), *map(str, arguments)]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    with subprocess.Popen(command, env=launch_environment() | (env or {}), text=True, **pipes) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                for member in [*family(process), process]:
                    member.kill()


def python(*arguments, timeout=120, **options):
    with started(*arguments, **options) as process:
        out, err = process.communicate(timeout=timeout)
    return subprocess.CompletedProcess(arguments, process.returncode, out, err)


def script(body):
    return "-c", PRELUDE + textwrap.dedent(body)


def family(process):
    return psutil.Process(process.pid).children(recursive=True)


def survivors(processes, patience=5):
    def running(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + patience
    while any(map(running, processes)) and time.monotonic() < deadline:
        time.sleep(0.05)
    return list(filter(running, processes))


def until(condition, patience=60):
    deadline = time.monotonic() + patience
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return outcome


@contextmanager
def serving(folder, *options, ranks=2, prelude=""):
    """A running service, with its process and the line that it announced itself with."""
    code = f"{prelude}\nimport sys, wadmm.cli; sys.exit(wadmm.cli.main())"
    with started(
        "-c", code, "serve", "--dir", folder, "--ranks", ranks, *options, stdout=subprocess.DEVNULL
    ) as process:
        process.greeting = process.stderr.readline()
        assert "serving" in process.greeting, process.greeting
        threading.Thread(target=process.stderr.read, daemon=True).start()
        try:
            yield process
        finally:
            process.terminate()
            process.wait(30)


def rank_processes(process):
    return [member for member in family(process) if is_rank(member)]


def is_rank(process):
    try:
        words = process.cmdline()
    except psutil.Error:
        return False
    return "wadmm.runtime.rank" in words and "python" in words[0].rpartition("/")[2]
