"""Learning a drift and a diffusion from controlled trajectories, by the likelihood of their steps."""

import math
from collections.abc import Sized
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wadmm import checks
from wadmm.checks import Array
from wadmm.errors import InputError
from wadmm.results.fitted_sde import FittedSDE, activations
from wadmm.runtime.threads import blas_limited_to, in_threads
from wadmm.spaces.grid import Grid

_BATCH, _CHECKS, _CHECKED = 2048, 20, 2**16
_RATE, _DECAY = 5e-3, 0.12
_NETWORKS = 4  # a controller would exploit the chance errors of any one
_LEAST_STEPS = 50  # of all the trajectories together


def fit_sde(
    times: ArrayLike,
    states: ArrayLike,
    controls: ArrayLike | None = None,
    *,
    width: int = 32,
    steps: int = 3000,
    validation: float = 0.1,
    seed: int = 0,
) -> FittedSDE:
    """Fit dx = f(t, x, u)dt + √(2D(t, x, u)) dw, taking each step as N(f·Δt, 2D·Δt).

    Args:
        times: the times of the samples: one rising list, or one for each trajectory.
        states: of shape (trajectories, samples, states). One state needs no last axis.
        controls: of shape (trajectories, samples, inputs), each held until the next sample, so that the last
            may be left out; or (trajectories, inputs), if they are constant.
        width: of each network's two hidden layers.
        steps: of training, by Adam.
        validation: the share of the trajectories that each network holds out. It falls back on its state
            that did best on them, if the last one is clearly worse.

    The result's ``drift``, ``diffusion`` and ``controls`` go straight into `steer`.
    """
    inputs, moves, gaps = _steps(times, states, controls)
    width, steps = checks.count("width", width, most=1024), checks.count("steps", steps, least=_CHECKS)
    if checks.number("validation", validation, above=0) > 0.5:
        raise InputError(f"validation must be at most 0.5, not {validation:g}")
    axes, rng = moves.shape[-1], np.random.default_rng(checks.count("seed", seed, least=0))
    low, high = inputs.min((0, 1)), inputs.max((0, 1))
    standard = np.array([inputs.mean((0, 1)), np.where(high > low, inputs.std((0, 1)), np.inf)])
    drift = moves.sum((0, 1)) / gaps.sum()
    moves = moves - drift * gaps
    diffusion = (moves**2 / gaps).mean((0, 1)) / 2
    checks.refuse(
        "states", diffusion <= 1e-24 * (high - low)[1 : 1 + axes] ** 2, "has a column with no noise to learn"
    )
    # The unit of drift moves a state across its range over the record, or is as large as the steps' noise.
    speed = np.minimum(
        4 * standard[1, 1 : 1 + axes] / gaps.sum(1).mean(), np.sqrt(2 * diffusion / gaps.mean())
    )
    noise = np.sqrt(2 * diffusion * gaps)
    parts = [(inputs - standard[0]) / standard[1], moves / noise, speed * gaps / noise]
    cases = np.concatenate(parts, axis=-1, dtype=np.float32)
    if len(cases) < _NETWORKS:  # too few to hold whole ones out
        piece = cases.shape[1] // 10 or 1
        cases = cases[:, : piece * (cases.shape[1] // piece)].reshape(-1, piece, cases.shape[2])
    cases, sizes = cases[rng.permutation(len(cases))], [inputs.shape[-1], width, width, 2 * axes]
    streams, trained = rng.spawn(_NETWORKS), {}

    def work(start: int, stop: int) -> None:
        for number in range(start, stop):
            turned = np.roll(cases, number * len(cases) // _NETWORKS, axis=0)
            held, kept = np.split(turned, [max(1, round(validation * len(cases)))])
            rows = (streams[number].permutation(each.reshape(-1, cases.shape[2])) for each in (kept, held))
            trained[number] = _train(sizes, next(rows), next(rows), steps, streams[number])

    with blas_limited_to(1):
        in_threads(work, _NETWORKS, grain=1)
    networks, losses = zip(*(trained[number] for number in range(_NETWORKS)), strict=True)
    return FittedSDE(
        space=Grid(np.column_stack([low, high])[1 : 1 + axes], 1),
        networks=list(networks),
        standard=standard,
        units=np.array([drift, speed, diffusion]),
        controls=np.column_stack([low, high])[1 + axes :],
        losses=np.mean(losses, axis=0),
        converged=True,
        residual=0.0,
        settings={"width": width, "steps": steps, "validation": validation, "seed": seed},
        problem=[],
    )


def _steps(times: Any, states: Any, controls: Any) -> tuple[Array, Array, Array]:
    """For each step of each trajectory: its (t, x, u), its move, and its length."""
    x, t = _rectangular("states", states), _rectangular("times", times)
    x = x[..., None] if x.ndim == 2 else x
    if x.ndim != 3 or x.shape[0] * (x.shape[1] - 1) < _LEAST_STEPS or not x.size:
        raise InputError(
            f"states must have shape (trajectories, samples, states), and {_LEAST_STEPS} steps or more, not "
            f"shape {x.shape}"
        )
    count, samples, _ = x.shape
    if t.shape not in ((samples,), (count, samples)):
        raise InputError(f"times must have shape ({samples},) or ({count}, {samples}), not {t.shape}")
    t = np.broadcast_to(t, (count, samples))[..., None]
    checks.refuse("times", np.diff(t[..., 0]) <= 0, "does not rise")
    u = np.zeros((count, 0)) if controls is None else _rectangular("controls", controls)
    if u.ndim == 2 and u.shape[1] in (samples - 1, samples) and u.shape[1] > 2:
        u = u[..., None]
    u = u.reshape(len(u), 1, -1) if u.ndim in (1, 2) else u
    if u.ndim != 3 or len(u) != count or u.shape[1] not in (1, samples - 1, samples):
        raise InputError(
            f"controls must have shape ({count}, {samples}, inputs) or ({count}, inputs), not "
            f"{np.shape(controls)}"
        )
    u = np.broadcast_to(u[:, : samples - 1], (count, samples - 1, u.shape[2]))
    return np.concatenate([t[:, :-1], x[:, :-1], u], axis=-1), np.diff(x, axis=1), np.diff(t, axis=1)


def _rectangular(name: str, value: Any) -> Array:
    if isinstance(value, list | tuple) or getattr(value, "dtype", None) == np.dtype(object):
        lengths = [len(each) for each in value if isinstance(each, Sized)]
        if odd := next((k for k, length in enumerate(lengths) if length != lengths[0]), 0):
            raise InputError(
                f"{name} is ragged: trajectory {odd} has {lengths[odd]} samples, and trajectory 0 has "
                f"{lengths[0]}. Cut them to one length."
            )
    return checks.finite_array(name, value)


def _loss(layers: list[Array], cases: Array, with_gradient: bool = False) -> tuple[float, list[Array]]:
    """The mean of (move − drift)²/2D + ½ log D, less the constant model's ½, in the fit's units."""
    inputs, moves, reach = np.split(cases, [len(layers[0]) - 1, -layers[-1].shape[1] // 2], axis=1)
    found, width = activations(layers, inputs), layers[0].shape[1]
    drift, log_diffusion = np.split(found.pop(), 2, axis=1)
    miss = moves - reach * drift
    pull = miss * np.exp(-log_diffusion)
    loss, gradients = float(np.mean(miss * pull + log_diffusion - 1, dtype=float)) / 2, []
    slope = np.hstack([-reach * pull, (1 - miss * pull) / 2]) / miss.size
    for layer, values in zip(layers[::-1], found[::-1], strict=True) if with_gradient else ():
        gradients.append(np.vstack([values.T @ slope, np.ones(len(slope), slope.dtype) @ slope]))
        if layer is not layers[0]:
            slope = (slope @ layer[:width].T) * (1 - values[:, :width] ** 2)
    return loss, gradients[::-1]


def _train(
    sizes: list[int], kept: Array, held: Array, steps: int, rng: np.random.Generator
) -> tuple[list[Array], Array]:
    """Adam with weight decay and a falling rate."""
    layers = [
        (0.7 / math.sqrt(a) * rng.standard_normal((a + 1, b))).astype(np.float32) for a, b in pairwise(sizes)
    ]
    layers[-1] = np.zeros((sizes[-2] + sizes[0] + 1, sizes[-1]), np.float32)
    means, squares = ([np.zeros_like(layer) for layer in layers] for _ in range(2))
    decay = min(_DECAY * 1e5 / len(kept), 2.0)  # as a prior would, it counts for less among more data
    checked: list[tuple[float, float, list[Array]]] = []
    for step in range(steps + 1):
        if step * _CHECKS % steps < _CHECKS:
            losses = (_loss(layers, cases[:_CHECKED])[0] for cases in (kept, held))
            checked.append((next(losses), next(losses), [layer.copy() for layer in layers]))
        rate = _RATE * (1 + math.cos(math.pi * step / steps)) / 2
        _, gradients = _loss(layers, kept[rng.integers(len(kept), size=min(_BATCH, len(kept)))], True)
        for layer, mean, square, gradient in zip(layers, means, squares, gradients, strict=True):
            mean += 0.1 * (gradient - mean)
            square += 0.001 * (gradient * gradient - square)
            layer[: min(len(layer) - 1, sizes[1])] *= 1 - rate * decay
            layer -= (
                rate / (1 - 0.9 ** (step + 1)) * mean / (np.sqrt(square / (1 - 0.999 ** (step + 1))) + 1e-8)
            )
    # Chance alone moves the held-out loss by about this much, so a smaller rise is no sign of overfitting.
    scores = np.nan_to_num([score for _, score, _ in checked], nan=np.inf)
    last = np.flatnonzero(scores <= scores.min() + min(5 / len(held[:_CHECKED]), 2e-3))[-1]
    return checked[last][2], np.array([checked[min(k, last)][:2] for k in range(len(checked))])
