"""Answers computed without wadmm's solvers, and random problems that have them."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp

import wadmm as wa


def l1(a, b):
    return np.abs(a - b).sum()


def well(x, y):
    return (1 + x**4) / 4 + (y**2 - x**2) / 2


def gibbs(potential, weight=1.0):
    mass = np.exp(-(potential - potential.min()) / weight)
    return mass / mass.sum()


def bisect(rising, low, high, halvings=70):
    for _ in range(halvings):
        middle = (low + high) / 2
        above = rising(middle) > 0
        low, high = np.where(above, low, middle), np.where(above, middle, high)
    return (low + high) / 2


def local_minimiser(potential, volume, entropy=0.0, powers=(), cap=np.inf):
    """Solve V + U'(density) = level in each cell, and find the level that gives mass 1."""
    free = np.isfinite(potential)
    lowest = np.where(free, potential - potential[free].min(), 0)

    def pressure(log_density):
        return entropy * log_density + sum(w * m / (m - 1) * np.exp((m - 1) * log_density) for w, m in powers)

    def mass(level):
        log_density = bisect(lambda y: pressure(y) + lowest - level, -200.0, 60.0, 55)
        return np.minimum(np.exp(log_density), cap) * volume * free

    extremes = np.min(volume), np.max(volume) * free.size
    reach = lowest.max() + sum(abs(pressure(-np.log(each))) for each in extremes)
    return mass(bisect(lambda level: mass(level).sum() - 1, -2 * reach, 2 * reach))


def filled_to_cap(potential, room):
    """Fill the lowest cells first."""
    mass = np.empty(potential.size)
    mass[np.argsort(potential, axis=None)] = np.clip(1 - room * np.arange(potential.size), 0, room)
    return mass.reshape(potential.shape)


class Problem(NamedTuple):
    summands: list
    grid: wa.Grid
    exact: np.ndarray
    label: str


def regrouped(summands, rng):
    labels = rng.integers(len(summands), size=len(summands)) if rng.random() < 0.5 else range(len(summands))
    return [sum(s for s, own in zip(summands, labels, strict=True) if own == label) for label in set(labels)]


def random_local_problem(seed):
    """Potentials with some of entropy, a power law, a cap and an obstacle, in random units and groups."""
    rng = np.random.default_rng(seed)
    length, energy = 10 ** rng.uniform(-3, 3, 2)
    dimension = rng.choice([1, 1, 2, 2, 3])
    shape = rng.integers(5, [0, 200, 30, 10][dimension], dimension)
    grid = wa.Grid(
        [(-length, length * rng.uniform(0.5, 2)) for _ in shape], shape, rng.random(dimension) < 0.2
    )
    box = grid.cell_volume * grid.size

    def landscape():
        axes = (x / length for x in grid.coords)
        return energy * sum(
            rng.uniform(0, 2) * x**2 + rng.normal() * np.sin(rng.uniform(1, 5) * x + 1) for x in axes
        )

    potentials = [landscape() for _ in range(rng.integers(1, 4))]
    if rng.random() < 0.25:
        potentials[0][np.abs(grid.coords[0] / length - rng.uniform(-0.5, 0.5)) < 0.15] = np.inf
    summands, parts = [wa.Potential(potential) for potential in potentials], {}
    if rng.random() < 0.55:
        parts["entropy"] = energy * 10 ** rng.uniform(-2.5, 2)
        summands.append(wa.Entropy(parts["entropy"]))
    if rng.random() < 0.45:
        m = rng.choice([1.3, 1.5, 2, 2, 3, 4])
        parts["powers"] = [(energy * 10 ** rng.uniform(-3, 1) * box ** (m - 1), m)]
        summands.append(wa.PowerLaw(*parts["powers"][0]))
    if rng.random() < 0.35:
        parts["cap"] = rng.uniform(1.8, 8) / box
        summands.append(wa.Congestion(parts["cap"]))
    if "entropy" in parts or "powers" in parts:
        exact = local_minimiser(sum(potentials), grid.cell_volume, **parts)
    else:
        exact = filled_to_cap(sum(potentials), min(1, parts.get("cap", np.inf) * grid.cell_volume))
    label = " ".join([*parts, *(f"m={m}" for _, m in parts.get("powers", ()))])
    return Problem(regrouped(summands, rng), grid, exact, label)


def log_kernel(inputs, outputs, epsilon):
    """The dense log kernel from one grid's cells (columns) to another's (rows), with periodic images."""
    total = 0
    for old, new, length, wraps in zip(
        inputs.coords, outputs.coords, inputs.lengths, inputs.periodic, strict=True
    ):
        gaps = new.reshape(-1, 1) - old.ravel()
        turns = range(-12, 13) if wraps else [0]
        total = total + logsumexp([-((gaps + turn * length) ** 2) / (2 * epsilon) for turn in turns], axis=0)
    return total


def minimise_on_simplex(objective, size, most=1.0):
    """A generic optimiser, which is given only values."""
    found = minimize(
        objective,
        np.full(size, 1 / size),
        method="SLSQP",
        jac="3-point",
        bounds=[(1e-9, most)] * size,
        constraints={"type": "eq", "fun": lambda mass: mass.sum() - 1},
        options={"ftol": 1e-15, "maxiter": 1000},
    )
    return found.x


def blurred_counts(grid, rows=60, total=1e4, seed=1):
    """A deconvolution problem in one dimension."""
    (x,) = grid.coords
    matrix = np.exp(-((np.linspace(-2, 2, rows)[:, None] - x) ** 2) / 0.045)
    matrix /= matrix.sum(0)
    truth = np.exp(-((x + 0.7) ** 2) / 0.02) + 0.6 * np.exp(-((x - 0.5) ** 2) / 0.2)
    return matrix, np.random.default_rng(seed).poisson(total * matrix @ truth / truth.sum())


def twonorm(rows, seed=0):
    """Two unit normals in 20 dimensions, with means 4 apart, so that the best accuracy is Φ(2)."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(2, size=rows)
    return rng.standard_normal((rows, 20)) + (4 * labels[:, None] - 2) / np.sqrt(20), labels
