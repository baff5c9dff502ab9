"""Draws from a measure on a torus."""

import math
from typing import Any

import numpy as np

from wadmm import checks
from wadmm.checks import Array
from wadmm.dynamics.torus import Torus
from wadmm.errors import InputError
from wadmm.spaces.fields import Samples
from wadmm.spaces.space import evaluate

_TURN = 2 * math.pi
_MOST_STAGES = 60


def draws(name: str, measure: Any, torus: Torus, count: int, rng: np.random.Generator) -> Array:
    """Angles as rows, with a column for each draw. A density is reached from the uniform one by tempering."""
    if isinstance(measure, Samples):
        if measure.points.shape[1] != torus.angles:
            raise InputError(f"{name} has points of {measure.points.shape[1]} angles, not {torus.angles}")
        return measure.points[_resampled(measure.weights, count, rng)].T % _TURN
    if not callable(measure):
        raise InputError(f"on a Torus, {name} must be a function of the angles, or Samples")

    def log_density(angles: Array) -> Array:
        values = checks.finite_array(name, evaluate(name, measure, tuple(angles)))
        checks.refuse(name, values < 0, "is negative")
        return np.log(values + 1e-300)

    angles, power = rng.uniform(0, _TURN, (torus.angles, 4 * count)), 0.0
    logs = log_density(angles)
    for _ in range(_MOST_STAGES if logs.max() > -690 else 0):
        for rise in (1 - power) * 0.7 ** np.arange(60):
            weights = np.exp(rise * (logs - logs.max()))
            if weights.sum() ** 2 > 0.3 * count * (weights @ weights):
                break
        kept, power = _resampled(weights, count, rng), power + rise
        angles, logs, done = angles[:, kept], logs[kept], power > 1 - 1e-12
        for axis in list(range(torus.angles)) * (6 if done else 2):
            moved = angles.copy()
            moved[axis] = (moved[axis] + rng.normal(0, 3 * rng.random(count) ** 2)) % _TURN
            new = log_density(moved)
            taken = power * (logs - new) < rng.exponential(size=count)
            angles[axis], logs = np.where(taken, moved[axis], angles[axis]), np.where(taken, new, logs)
        if done:
            return angles
    raise InputError(f"{name} is too narrow to be found by sampling: give it as Samples")


def _resampled(weights: Array, count: int, rng: np.random.Generator) -> Array:
    """Indices, as evenly as the weights allow."""
    totals = np.cumsum(weights)
    return np.searchsorted(totals, (rng.random() + np.arange(count)) / count * totals[-1])
