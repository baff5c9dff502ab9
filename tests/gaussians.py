"""Closed forms for linear systems between Gaussian measures."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import expm, sqrtm


class Gaussian(NamedTuple):
    mean: np.ndarray
    covariance: np.ndarray

    def __call__(self, *x):
        offsets = np.stack(x, -1) - self.mean
        return np.exp(-np.einsum("...i,ij,...j", offsets, np.linalg.inv(self.covariance), offsets) / 2)

    def on(self, grid):
        values = self(*grid.coords)
        return values / values.sum()


def gaussian(mean, deviation):
    mean = np.atleast_1d(mean).astype(float)
    return Gaussian(mean, np.diag(np.ones(len(mean)) * deviation) ** 2)


def linear(matrix):
    return lambda t, *x: np.tensordot(matrix, x, 1)


def transition(matrix, diffusion, time):
    """Φ and W, where x(t) given x(0) is N(Φx, W) for dx = Ax dt + √(2D) dw."""
    size = len(matrix)
    blocks = expm(time * np.block([[-matrix, 2 * diffusion], [0 * matrix, matrix.T]]))
    return blocks[size:, size:].T, blocks[size:, size:].T @ blocks[:size, size:]


def evolved(start, matrix, diffusion, time):
    flow, noise = transition(np.asarray(matrix, float), diffusion, time)
    return Gaussian(flow @ start.mean, flow @ start.covariance @ flow.T + noise)


def gaussian_bridge(start, end, matrix, gain, noise, horizon):
    """The cost, and the measure as a function of time."""
    matrix, gain = np.atleast_2d(matrix).astype(float), np.atleast_2d(gain)
    diffusion, same = noise * gain @ gain.T, np.eye(len(matrix))
    flow, spread = transition(matrix, diffusion, horizon)
    white = np.linalg.inv(sqrtm(spread))
    first, last = white @ flow @ start.covariance @ flow.T @ white.T, white @ end.covariance @ white.T
    root = sqrtm(first)
    cross = root @ sqrtm(root @ last @ root + same / 4) @ np.linalg.inv(root) - same / 2
    shift = white @ (end.mean - flow @ start.mean)
    entropy = np.linalg.slogdet(last - cross.T @ np.linalg.solve(first, cross))[1] + len(same)
    cost = noise * (shift @ shift + np.trace(first + last - 2 * cross) - entropy)
    coupling = np.linalg.solve(white @ flow, cross) @ sqrtm(spread)
    joint = np.block([[start.covariance, coupling], [coupling.T, end.covariance]])

    def at(time):
        (early, gained), (late, _) = (transition(matrix, diffusion, t) for t in (time, horizon - time))
        pull = gained @ late.T @ np.linalg.inv(spread)
        both = np.hstack([early - pull @ flow, pull])
        return Gaussian(
            both @ np.append(start.mean, end.mean), both @ joint @ both.T + gained - pull @ late @ gained
        )

    return cost, at


def random_linear_bridge(seed):
    """The arguments of a bridge on a line or a plane, in random units, with its cost and its measures."""
    import wadmm as wa

    rng = np.random.default_rng(seed)
    size, length, horizon = rng.integers(1, 3), 10 ** rng.uniform(-2, 2), 10 ** rng.uniform(-2, 2)
    matrix = rng.normal(0, 0.6, (size, size)) * rng.integers(2) / horizon
    gain = np.diag(rng.uniform(0.7, 1.4, size))
    if size == 2 and (form := rng.integers(4)) < 2:
        gain[1, 0] = form * rng.uniform(-0.7, 0.7)
        if form == 0:
            matrix[0, 1], gain = 1.5 / horizon, gain[:, 1:]
    noise = 10 ** rng.uniform(-1.3, -0.4) * length**2 / horizon
    start, end = (
        gaussian(rng.uniform(-0.8, 0.8, size) * length, rng.uniform(0.3, 0.5, size) * length) for _ in "ab"
    )
    cost, at = gaussian_bridge(start, end, matrix, gain, noise, horizon)
    reach = np.max(
        [abs(m.mean) + 5.5 * m.covariance.diagonal() ** 0.5 for m in map(at, np.linspace(0, horizon, 9))], 0
    )
    grid = wa.Grid(np.outer(reach, [-1, 1]), rng.integers(70, 100, size) * (1 + 2 * (size == 1)))
    return (grid, start, end, horizon), {"noise": noise, "drift": linear(matrix), "gain": gain}, cost, at
