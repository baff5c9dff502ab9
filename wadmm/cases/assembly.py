"""Colloidal self-assembly, steered from a model and from data."""

import numpy as np

from wadmm.bridges.steer import steer
from wadmm.checks import Array
from wadmm.learn.sde import fit_sde
from wadmm.learn.trajectories import Trajectories
from wadmm.results.bridge import Bridge
from wadmm.results.report import Report
from wadmm.runtime.pool import Pool
from wadmm.spaces.grid import Grid

HORIZON = 200.0
START, TARGET, DEVIATION = np.array([0.2, 0.2]), np.array([0.4, 0.375]), 0.05
"""Of the synthetic system's Gaussian ends."""


def colloid_diffusion(t: float, x: Array, u: Array) -> Array:
    return 4.5e-3 * np.exp(-((x - 2.1 - 0.75 * u) ** 2)) + 5e-4


def colloid_drift(t: float, x: Array, u: Array) -> Array:
    """∂D/∂x − D·∂F/∂x, for the free energy F = 10·(x − 2.1 − 0.75u)² in units of kT."""
    offset, diffusion = x - 2.1 - 0.75 * u, colloid_diffusion(t, x, u)
    return -2 * offset * (diffusion - 5e-4) - 20 * offset * diffusion


def steer_colloid(ranks: Pool | None = None, cells: int = 240) -> Bridge:
    return steer(
        Grid([(0, 6)], cells),
        lambda x: np.exp(-((x / 0.2) ** 2) / 2),
        lambda x: np.exp(-(((x - 5) / 0.1) ** 2) / 2),
        HORIZON,
        drift=colloid_drift,
        diffusion=colloid_diffusion,
        controls=[(-4, 12)],
        ranks=ranks,
    )


def colloid(ranks: Pool | None) -> Report:
    """A voltage drives colloidal particles from disorder to a crystal."""
    from scipy.special import ndtri

    bridge = steer_colloid(ranks)
    paths = bridge.simulate(20_000, 0, times=[HORIZON])
    quantiles = 5 + 0.1 * ndtri((np.arange(20_000) + 0.5) / 20_000)
    miss = float(np.sqrt(np.mean((np.sort(paths.states[0, :, 0]) - quantiles) ** 2)))
    return Report(
        bridge, bridge.summary() | {"closed_loop_cost": paths.cost, "closed_loop_w2": miss}, bridge.plot
    )


def synthetic_law(t: float, x: Array, u: Array) -> tuple[Array, Array]:
    """The drift and diffusion of a made-up system, which stands in for molecular data. Rows are axes."""
    a, b = u
    offset = x - [0.25 + 0.25 * np.tanh(1.5 * a) + 0.06 * b**2, 0.25 + 0.22 * np.tanh(1.5 * b) + 0.08 * a * b]
    drift = -0.02 * (1 + 0.3 * np.sin(np.pi * t / HORIZON)) * (offset + 0.1 * np.sin(4 * offset[::-1]))
    return drift, 4e-5 * (1 + 0.5 * np.tanh(u[::-1])) + 3e-5 * np.exp(-(offset**2) / 0.05)


def synthetic_paths(policy: Bridge | Array, count: int, steps: int, rng: np.random.Generator) -> list[Array]:
    """The true system's states at each step, under a feedback or under constant controls."""
    step, states = HORIZON / steps, [np.abs(START[:, None] + DEVIATION * rng.standard_normal((2, count)))]
    for t in step * np.arange(steps):
        x = states[-1]
        drift, diffusion = synthetic_law(
            t, x, policy.control(t, *x, rng=rng) if isinstance(policy, Bridge) else policy
        )
        states.append(
            1
            - np.abs(
                1 - np.abs(x + drift * step + np.sqrt(2 * diffusion * step) * rng.standard_normal(x.shape))
            )
        )
    return states


def synthetic_data(count: int, rng: np.random.Generator) -> Trajectories:
    """Runs under constant controls from a Latin hypercube, each sampled 501 times."""
    controls = (
        2 * (rng.permuted(np.tile(np.arange(count), (2, 1)), axis=1) + rng.random((2, count))) / count - 1
    )
    states = np.transpose(synthetic_paths(controls, count, 2000, rng)[::4], (2, 0, 1))
    return Trajectories(np.linspace(0, HORIZON, 501), states, controls.T)


def synthetic(ranks: Pool | None, seed: int = 0) -> Report:
    """Learn a synthetic two-state system from 200 trajectories, steer the model, and test on the system."""
    model = fit_sde(*synthetic_data(200, rng := np.random.default_rng(seed)))
    initial, final = (
        lambda x, y, mean=mean: np.exp(-((x - mean[0]) ** 2 + (y - mean[1]) ** 2) / (2 * DEVIATION**2))
        for mean in (START, TARGET)
    )
    bridge = steer(
        Grid([(0, 0.7)] * 2, 40),
        initial,
        final,
        HORIZON,
        drift=model.drift,
        diffusion=model.diffusion,
        controls=model.controls,
        ranks=ranks,
    )
    ends = synthetic_paths(bridge, 10_000, 300, rng)[-1]
    deviations = np.sqrt(np.linalg.eigvalsh(np.cov(ends)))
    miss = float(np.linalg.norm([*(ends.mean(1) - TARGET), *(deviations - DEVIATION)]))
    figures = {"validation_loss": model.validation_loss, "true_system_gaussian_w2": miss}
    return Report(bridge, bridge.summary() | figures, bridge.plot)
