"""Clocks and formats."""

import re
import subprocess
import sys
import time

from wadmm.runtime.launcher import launch_command, launch_environment


def fastest(work, budget=2.0):
    """The least time of up to 15 runs that fit the budget in seconds, and the last run's result."""
    times = []
    while len(times) < 15 and sum(times) < budget:
        started = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - started)
    return min(times), result


def python(*arguments, ranks=None, **environment):
    """Run a fresh interpreter, or several under mpiexec, and return what it printed."""
    command = [*(launch_command(ranks) if ranks else [sys.executable]), *arguments]
    environment = launch_environment() | environment
    return subprocess.run(
        command, env=environment, check=True, text=True, stdout=subprocess.PIPE, timeout=3000
    ).stdout


def time_and_memory(code, ranks=None, **environment):
    """Wall time with start-up, each rank's peak memory in GB, and the rest of the output, of a fresh run."""
    peak = "int(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]) / 1e6"
    report = f"import sys; sys.stdout.write('peak %f\\n' % ({peak}))"
    elapsed, output = fastest(
        lambda: python("-c", f"{code}\n{report}", ranks=ranks, **environment), budget=1e-9
    )
    parts = re.split(r"peak ([\d.]+)\n", output)  # one rank's report may land inside another's line
    return elapsed, list(map(float, parts[1::2])), " ".join("".join(parts[::2]).split())


def seconds(value):
    return f"{value * 1e3:.3g} ms" if value < 0.9995 else f"{value:.3g} s"


def ratio(slow, fast):
    return f"{float(f'{slow / fast:.2g}'):g}x"
