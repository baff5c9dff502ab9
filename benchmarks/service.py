"""The service: its overhead, a crowd of clients, and kills at random moments."""

import random
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

import wadmm as wa
from benchmarks.timing import fastest, seconds
from tests.launching import family, rank_processes, serving, survivors, until
from tests.oracles import gibbs, l1
from wadmm.spec.problem import Problem


def small(weight, cells=30, **solver):
    summands = [{"kind": "potential", "formula": "x**2"}, {"kind": "entropy", "weight": weight}]
    return {"space": {"bounds": [-2, 2], "shape": cells}, "summand": summands, "solver": solver}


def error(result, weight):
    return l1(result.mass, gibbs(result.space.coords[0] ** 2, weight))


def members(server):
    return [psutil.Process(server.pid), *family(server)]


def overhead():
    with wa.Pool(2) as pool:
        direct, _ = fastest(lambda: Problem(small(1), "", list).run(ranks=pool))
    with tempfile.TemporaryDirectory() as folder, serving(folder) as server, wa.Client(folder) as client:
        served = statistics.median(
            fastest(lambda: client.result(client.submit(small(1))), 1e-9)[0] for _ in range(50)
        )
        yield (
            "a warm job, from submit to loaded result",
            seconds(served),
            f"the pool alone: {seconds(direct)}",
            f"adds {seconds(served - direct)}",
            "25 ms",
        )
        before = sum(sum(member.cpu_times()[:2]) for member in members(server))
        time.sleep(10)
        used = sum(sum(member.cpu_times()[:2]) for member in members(server)) - before
        yield "idle server and two ranks, for 10 s", f"{used / 10:.1%} of a core", "", "", "2%"


def crowd():
    def client(weights):
        with wa.Client(folder) as own:
            return [error(own.result(own.submit(small(weight))), weight) for weight in weights]

    with tempfile.TemporaryDirectory() as folder, serving(folder) as server, ThreadPoolExecutor(8) as clients:
        errors, memory, started = [], [], time.perf_counter()
        for weights in np.random.default_rng(0).uniform(0.2, 5, (5, 8, 25)).tolist():
            errors += clients.map(client, weights)
            memory.append(f"{sum(member.memory_info().rss for member in members(server)) / 1e6:.0f}")
        outcome = f"worst L1 error {np.max(errors):.0e}; {', '.join(memory)} MB after each 200"
        yield (
            f"{np.size(errors)} jobs from 8 clients",
            seconds(time.perf_counter() - started),
            "",
            outcome,
            "flat memory",
        )


def kills():
    moving = small(0.5, 200, tol=1e-5) | {
        "flow": {"initial": "exp(-9 * (x - 1)**2)", "times": {"stop": 1, "count": 9}}
    }
    kinds = [small(1), small(2, tol=0, max_iter=5000), moving]
    rng, jobs, count = random.Random(0), {}, 0
    with tempfile.TemporaryDirectory() as folder, wa.Client(folder) as client:
        while count < 50:
            with serving(folder) as server:
                victim = None
                while victim is not server and count < 50:
                    kind = rng.randrange(len(kinds))
                    jobs[client.submit(kinds[kind])] = kind
                    time.sleep(rng.uniform(0, 2))
                    ranks, everyone = (
                        until(lambda: rank_processes(server) or (client.submit(kinds[0]) and None)),
                        family(server),
                    )
                    victim, count = rng.choice([server, everyone[0], rng.choice(ranks)]), count + 1
                    with suppress(psutil.NoSuchProcess):
                        victim.kill()
                    assert not survivors(everyone, 10)
            client.close()
        stored = list(Path(folder).glob("jobs/*/[!.]*.h5"))
        for path in stored:
            wa.files.hdf5.read_tree(path)
        expected = [Problem(kind, "", list).run().mass for kind in kinds]
        with serving(folder):
            worst = max(l1(client.result(job).mass, expected[kind]) for job, kind in jobs.items())
    outcome = f"all {len(jobs)} jobs done, worst L1 difference {worst:.0e}; all {len(stored)} files readable"
    yield "50 kills of a rank, the launcher or the server", "", "uninterrupted runs", outcome, "none lost"


BENCHMARKS = [overhead, crowd, kills]
