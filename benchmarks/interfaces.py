"""Every feature through every interface, at three sizes, from fresh processes with start-up included.

Memory is the peak of the sum over all processes. The service is running already.
"""

import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil

from benchmarks.timing import seconds
from wadmm.runtime.launcher import launch_command, launch_environment

BLOB = "exp(-((x - {})**2 + (y - {})**2) / 0.2)"


def space(shape, half=3):
    return f"[space]\nbounds = {[[-half, half]] * len(shape)}\nshape = {list(shape)}\n"


def summand(kind, **keys):
    return f'[[summand]]\nkind = "{kind}"\n' + "".join(f"{key} = {value!r}\n" for key, value in keys.items())


def steady(folder, size):
    wells = "".join(
        summand("potential", formula=f"(x - {k / 9:.2f})**2 / 9 + sin({k}*y + z) / 9") for k in range(9)
    )
    shape = [(11, 9, 7), (41, 37, 33), (89, 79, 71)][size]
    return (
        space(shape) + wells + summand("entropy", weight=0.3) + summand("interaction", formula="exp(-r**2)")
    )


def photographs(folder, size):
    from PIL import Image
    from sklearn.datasets import load_sample_images

    for number, pixels in enumerate(load_sample_images().images):
        Image.fromarray(pixels).resize([(61, 41), (203, 135), (640, 427)][size]).save(
            folder / f"{number}.png"
        )
    return '[barycenter]\ninputs = ["*.png"]\n'


def flow(folder, size):
    terms = summand("potential", formula="r**2 / 2 + sin(2*x)") + summand("power_law", weight=0.5, m=2)
    return (
        space([(23, 19), (61, 53), (193, 167)][size])
        + terms
        + f'[flow]\ninitial = "{BLOB.format(1, 0.5)}"\ntimes = [0.3, 1]\n'
    )


def propagate(folder, size):
    return space([(23, 19), (131, 117), (413, 371)][size]) + (
        f'[propagate]\ninitial = "{BLOB.format(1, 0.5)}"\ntimes = [0.3, 3]\n'
        'drift = ["y", "x - x**3 - y/2 + cos(t)/2"]\ndiffusion = [0.02, 0.2]\n'
    )


def bridge(folder, size):
    return space([(37, 33), (131, 117), (413, 371)][size]) + (
        f'[bridge]\ninitial = "{BLOB.format(-1, 0)}"\nfinal = "{BLOB.format(1, 1)} + {BLOB.format(1, -1)}"\n'
        'horizon = 1.5\nnoise = 0.15\ndrift = ["-y - x/2", "x - y/2 + sin(3*t)"]\n'
    )


def steer(folder, size):
    return space([(47,), (151,), (479,)][size]) + (
        '[steer]\ninitial = "exp(-x**2 / 0.18)"\nfinal = "exp(-(x - 1)**2 / 0.1) + exp(-(x + 1)**2 / 0.2)"\n'
        'horizon = 2\ndrift = "2*tanh(u) - x/2"\ndiffusion = "0.05 + 0.01*u**2"\ncontrols = [[-2, 2]]\n'
    )


def learn(folder, size):
    rows = np.random.default_rng(size).normal(size=([300, 10_000, 100_000][size], 11))
    rows[:, -1] = np.sin(rows[:, 0]) * rows[:, 1] + rows[:, -1] / 10
    np.savetxt(folder / "rows.csv", rows, "%.5f", ",", header=",".join("abcdefghijy"), comments="")
    return '[learn]\ntrain = "rows.csv"\ntarget = "y"\n'


PEERS = {
    photographs: """
import glob, numpy as np, ot
from PIL import Image
A = np.array([Image.open(name).convert("L") for name in glob.glob("*.png")]) + 1e-9
A /= A.sum((1, 2), keepdims=True)
reg, stop = 2 / A.shape[2] ** 2, 1e-4 / A[0].size ** 0.5
ot.bregman.convolutional_barycenter2d(A, reg, method="sinkhorn_log", stopThr=stop)
""",
    learn: """
import numpy as np
from sklearn.neural_network import MLPRegressor
rows = np.loadtxt("rows.csv", delimiter=",", skiprows=1)
MLPRegressor().fit(rows[:, :-1], rows[:, -1])
""",
}
FEATURES = [steady, photographs, flow, propagate, bridge, steer, learn]


def measured(command, folder, beside=None, patience=300):
    """The wall time and peak memory of a command, with that of a process ``beside`` it."""
    started, peak = time.perf_counter(), 0
    with subprocess.Popen(
        command, cwd=folder, env=launch_environment(), stdout=subprocess.DEVNULL
    ) as process:
        while True:
            with suppress(psutil.Error):
                roots = [psutil.Process(each.pid) for each in (process, beside) if each]
                members = [member for root in roots for member in (root, *root.children(recursive=True))]
                peak = max(peak, sum(member.memory_info().rss for member in members))
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.05)
                break
            if time.perf_counter() > started + patience:
                process.terminate()
                return f"over {patience} s"
    return f"{seconds(time.perf_counter() - started)}, {peak / 1e9:.2f} GB" + " FAILED" * bool(
        process.returncode
    )


@contextmanager
def service():
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "wadmm", "serve", "--dir", folder, "--ranks", "2"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as server:
            server.stdout.readline()
            try:
                yield folder, server
            finally:
                server.terminate()


def rows(feature):
    script = "from wadmm.spec.problem import read_problem; read_problem('p.toml').run(ranks={})"
    wadmm = [sys.executable, "-m", "wadmm"]
    with service() as (address, server):
        for size in range(3):
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, "p.toml").write_text(feature(Path(folder), size))
                commands = [
                    [sys.executable, "-c", script.format(None)],
                    [sys.executable, "-c", script.format(2)],
                    [*launch_command(2), "-m", "wadmm", "run", "p.toml"],
                    [*wadmm, "run", "p.toml"],
                ]
                cells = [measured(command, folder) for command in commands]
                cells.append(
                    measured(
                        [*wadmm, "submit", "p.toml", "--service", address, "--wait", "-o", "p.h5"],
                        folder,
                        server,
                    )
                )
                peer = [sys.executable, "-W", "ignore", "-c", PEERS.get(feature)]
                cells.append(measured(peer, folder, patience=30) if feature in PEERS else "")
                yield f"{feature.__name__}, {('small', 'usual', 'large')[size]}", *cells


def first_runs():
    """With nothing compiled yet, and then again."""
    for feature in FEATURES:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "p.toml").write_text(feature(Path(folder), 0))
            command = ["env", f"NUMBA_CACHE_DIR={folder}", sys.executable, "-m", "wadmm", "run", "p.toml"]
            first, second = (measured(command, folder) for _ in range(2))
            yield f"{feature.__name__}, small, first run and second", "", "", "", f"{first}; {second}", "", ""


def every_feature():
    for feature in FEATURES:
        yield from rows(feature)


HEADER = "Problem", "Python", "`ranks=2`", "`mpirun -n 2`", "Command line", "Service", "Peer"
BENCHMARKS = [every_feature, first_runs]
