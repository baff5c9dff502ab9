"""`barycenter` against the faster of POT and OTT-JAX, at scale, and over ranks."""

import tempfile
from functools import partial

import numpy as np
from PIL import Image

import wadmm as wa
from benchmarks import scripts
from benchmarks.timing import fastest, python, ratio, seconds, time_and_memory
from wadmm.cases.shapes import SHAPES

ERROR = 1e-3


def cube(cells, dimension=2):
    return wa.Grid([(0, 1)] * dimension, cells)


def shapes(cells):
    return [shape(*cube(cells).coords) for shape in SHAPES.values()]


def rings(points, count, seed=0):
    """Hollow ellipses or ellipsoids, of random sizes and places."""
    rng = np.random.default_rng(seed)
    for _ in range(count):
        axes = ((x - rng.uniform(0.4, 0.6)) / rng.uniform(0.15, 0.35) for x in points)
        yield np.abs(np.sqrt(sum(axis**2 for axis in axes)) - 0.8) < 0.2


def race(name, inputs, space, epsilon, target):
    from benchmarks.peers import fastest_peer, fastest_script, reference

    masses = np.array([mass / mass.sum() for mass in inputs])
    solve = partial(wa.barycenter, masses, epsilon=epsilon, debias="none", progress=False)
    (converged, needed), tol = reference(masses, space, epsilon, ERROR), 10 * ERROR
    while np.abs(solve(space=space, tol=tol).mass - converged).sum() > ERROR:
        tol *= 0.8
    afresh = partial(wa.Cost, space.matrix) if isinstance(space, wa.Cost) else lambda: space
    ours, _ = fastest(lambda: solve(space=afresh(), tol=tol))
    theirs, peer = fastest_peer(masses, space, epsilon, converged, needed, ERROR)
    yield name, seconds(ours), f"{peer}: {seconds(theirs)}", ratio(theirs, ours), target
    if plain := fastest_script(masses, space, epsilon, converged, needed, ERROR):
        yield name, seconds(ours), f"a NumPy script: {seconds(plain)}", ratio(plain, ours), "2x"


def three_shapes():
    for cells in (128, 256):
        yield from race(f"three shapes, {cells}², ε = 5e-4", shapes(cells), cube(cells), 5e-4, "25x")


def defaults():
    """Shifted copies of a shape, whose barycenter is known. The debiased peers get their best ε."""
    import ot

    from benchmarks.peers import costs_of

    grid, cell = cube(64), 1 / 64

    def shifted(shape, cells):
        mass = shape(*(1.5 * (x - 0.5 - k * cell) + 0.5 for x, k in zip(grid.coords, cells, strict=True)))
        return mass / mass.sum()

    def by_pot(epsilon, steps):
        options = {"numItermax": steps, "stopThr": 0, "stabThr": 1e-300, "warn": False}
        return ot.bregman.convolutional_barycenter2d_debiased(masses, 2 * epsilon, **options)

    def by_script(epsilon, steps):
        return scripts.barycenter(masses, costs_of(grid), epsilon, 1e-60, steps, debiased=True)

    heart = next(iter(SHAPES.values()))
    masses = np.array([shifted(heart, cells) for cells in ((-8, -5), (7, -3), (1, 8))])
    exact = shifted(heart, (0, 0))
    ours, solution = fastest(partial(wa.barycenter, masses, progress=False))
    error = np.abs(solution.mass - exact).sum()
    for name, peer in (("POT", by_pot), ("a NumPy script", by_script)):
        found = []
        for width in (1, 1.2, 1.4, 1.7, 2):
            runs = (partial(peer, (width * cell) ** 2, round(10 * 1.2**k)) for k in range(22))
            with np.errstate(all="ignore"):
                if run := next((run for run in runs if np.abs(run() - exact).sum() <= error), None):
                    found.append((fastest(run)[0], run.args[1]))
        theirs, steps = min(found)
        yield (
            "three shifted hearts, 64², all defaults",
            f"L1 error {error:.2g}: {seconds(ours)}",
            f"{name}, debiased, {steps} iterations: {seconds(theirs)}",
            ratio(theirs, ours),
            "2x",
        )


def many_images():
    yield from race("200 images, 64², ε = 5e-4", rings(cube(64).coords, 200), cube(64), 5e-4, "10x")


def volumes():
    yield from race("four volumes, 64³, ε = 5e-4", rings(cube(64, 3).coords, 4), cube(64, 3), 5e-4, "10x")


def dense_cost():
    points = np.random.default_rng(0).random((2000, 2))
    cost = wa.Cost(((points[:, None] - points) ** 2).sum(-1))
    yield from race(
        "2000 points, dense cost, ε = 5e-4", [f(*points.T) for f in SHAPES.values()], cost, 5e-4, "5x"
    )


def histograms():
    (x,) = cube(100, 1).coords
    bumps = [
        np.exp(-((x - mean) ** 2) / (2 * width**2)) for mean, width in ((0.2, 0.05), (0.6, 0.08), (0.8, 0.03))
    ]
    yield from race(
        "three histograms, 100 bins, ε = 5e-4",
        [bumps[0], bumps[1], bumps[0] + bumps[2]],
        cube(100, 1),
        5e-4,
        "2x",
    )


def large():
    code = """
import wadmm as wa
from benchmarks.barycenters import cube, rings, shapes
print(wa.barycenter([*shapes(1024), *rings(cube(1024).coords, 1)]).iterations, "iterations")
"""
    elapsed, peaks, note = time_and_memory(code)
    yield (
        "four shapes, 1024², all defaults",
        f"{seconds(elapsed)}, {max(peaks):.2f} GB",
        "",
        note,
        "60 s, 2 GB",
    )


def two_ranks():
    code = """
import numpy as np, wadmm as wa
from benchmarks.barycenters import cube, rings
from benchmarks.timing import fastest
inputs = list(rings(cube(128).coords, 64))
elapsed = min(fastest(lambda: wa.barycenter(inputs), 1e-9)[0] for _ in range(4))
wa.is_root() and print(elapsed)
"""
    one, two = (float(python("-c", code, ranks=ranks, OMP_NUM_THREADS="1")) for ranks in (None, 2))
    yield (
        "64 images, 128², all defaults, two ranks",
        seconds(two),
        f"one rank: {seconds(one)}",
        ratio(one, two),
        "1.7x",
    )


def population():
    """It takes several minutes and 10 GB, so it runs only when named."""
    code = """
import numpy as np, wadmm as wa
from benchmarks.barycenters import rings
coords = wa.Grid([(0, 1)] * 3, (91, 109, 91)).coords
inputs = [wa.Lazy(lambda seed: 1.0 * next(rings(coords, 1, seed)), seed) for seed in range(300)]
solution = wa.barycenter(inputs, tol=1e-2)
wa.is_root() and print(solution.iterations, "iterations")
"""
    elapsed, peaks, note = time_and_memory(code, ranks=2)
    yield (
        "300 volumes, 91 x 109 x 91, tol 1e-2, two ranks",
        f"{seconds(elapsed)}, {sum(peaks):.1f} GB in all",
        "",
        note,
        "12 GB",
    )


def model():
    """An iteration takes inputs·each/ranks + shared + collectives·log₂(ranks), from measured parts."""
    code = """
import time, numpy as np, wadmm as wa
from benchmarks.barycenters import cube, rings
from benchmarks.timing import fastest
from wadmm.runtime.world import everyone
comm, field, few = everyone(), np.zeros(256**2), np.zeros(21)
def collectives():
    for _ in range(100):
        comm.sum(field), comm.broadcast(field), comm.broadcast(field)
        comm.total(0), comm.sum(few), comm.sum(few), comm.broadcast(few)
def iteration(count):
    clock, inputs = [], list(rings(cube(256).coords, count))
    wa.barycenter(inputs, tol=0, max_iter=40, callback=lambda state: clock.append(time.perf_counter()))
    return np.median(np.diff(clock[15:]))
if comm.size == 1:
    print(iteration(2), iteration(10))
elif (elapsed := min(fastest(collectives, 1e-9)[0] for _ in range(3))) and comm.is_root:
    print(elapsed / 100)
"""
    two, ten, hop = (
        float(x) for ranks in (None, 2) for x in python("-c", code, ranks=ranks, OMP_NUM_THREADS="1").split()
    )
    each = (ten - two) / 8
    shared = max(two - 2 * each, 0)
    yield (
        "model's parts, 256²",
        f"each input {seconds(each)}, shared {seconds(shared)}, collectives {seconds(hop)}",
        "",
        "",
        "",
    )
    for ranks in (10, 100, 1000):
        cost = 10_000 * each / ranks + shared + hop * np.log2(ranks)
        yield (
            f"model: 10000 inputs on {ranks} ranks",
            seconds(cost),
            "one rank",
            ratio(10_000 * each + shared, cost),
            "",
        )


def command_line():
    with tempfile.TemporaryDirectory() as folder:
        for cells in (64, 301):
            paths = [f"{folder}/{index}.png" for index in range(3)]
            for path, mass in zip(paths, shapes(cells), strict=True):
                Image.fromarray(mass).save(path)
            elapsed, _ = fastest(
                partial(python, "-m", "wadmm", "barycenter", *paths, "-o", f"{folder}/out.png"), 4
            )
            yield f"`wadmm barycenter`, three PNGs of {cells}²", seconds(elapsed), "", "", ""


BENCHMARKS = [
    three_shapes,
    defaults,
    many_images,
    volumes,
    dense_cost,
    histograms,
    large,
    two_ranks,
    command_line,
    model,
]
