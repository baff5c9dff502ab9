"""Places where a plain call must work."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from launching import PRELUDE, ROOT, python

BARYCENTER = "print(round(wa.barycenter([np.eye(21)[4], np.eye(21)[12]]).mean[0], 2))"


def test_an_install_with_nowhere_to_keep_compiled_code():
    """A file in the place of each folder stops even the superuser."""
    shutil.copytree(ROOT / "wadmm", "wadmm", ignore=shutil.ignore_patterns("__pycache__"))
    for folder in [each for each in Path("wadmm").rglob("*") if each.is_dir()]:
        (folder / "__pycache__").touch()
    Path("home").touch()
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("NUMBA", "XDG"))}
    body = "print(wa.propagate(grid, 1.0, [0.1], drift=0, diffusion=1).converged, wa.__file__)"
    done = subprocess.run(
        [sys.executable, "-c", PRELUDE + body],
        env=environment | {"HOME": str(Path("home").absolute())},
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert done.stdout.split() == ["True", str(Path("wadmm/__init__.py").absolute())], done.stderr


def test_a_system_without_posix_modules():
    without = (
        "import os, signal, subprocess, sys, numba\n"
        "sys.modules.update(dict.fromkeys(['fcntl', 'pwd', 'grp', 'resource', 'termios']))\n"
        "del signal.SIGUSR1, signal.SIGUSR2, signal.SIGKILL, os.killpg, os.geteuid, os.sched_yield\n"
    )
    body = "import wadmm.cli; wa.flow(gibbs, grid, 1, [0.1], checkpoint='a', output='b.h5').save('c.h5')\n"
    done = python("-c", without + PRELUDE + body + BARYCENTER)
    assert done.stdout == "8.0\n", done.stderr
