"""Kuramoto oscillators, steered between von Mises measures and then run in closed loop."""

import math
from functools import partial
from itertools import combinations
from pathlib import Path

import numpy as np

from wadmm.bridges.bridge import bridge
from wadmm.bridges.kuramoto import Kuramoto, VonMises
from wadmm.checks import Array
from wadmm.dynamics.torus import Torus
from wadmm.files.atomic import PathLike
from wadmm.results.bridge import Bridge
from wadmm.results.report import Report
from wadmm.runtime.pool import Pool
from wadmm.spaces.grid import Grid

START, BROAD, SHARP = (math.pi, 1, 1), (0, 0.01, 0.1), (0, 4, 2)
"""The mean, concentration and dependence of each pair of angles."""
_SPEED, _SPEED_DEVIATION, _BINS = 0.1, 0.7, 16


def network(count: int = 2, coupling: float = 1.0, inertial: bool = False) -> Kuramoto:
    uneven = np.resize([1, 1.5], count)
    return Kuramoto(
        np.resize([2, 4], count), coupling, uneven, math.pi / 6, uneven if inertial else None, uneven
    )


def paired(shape: tuple[float, float, float], count: int = 2) -> VonMises:
    """Independent pairs of angles."""
    mean, concentration, dependence = shape
    return VonMises([mean] * count, concentration, dependence * np.kron(np.eye(count // 2), [[0, 1], [1, 0]]))


def steer_angles(
    space: Grid | Torus, model: Kuramoto, target: tuple[float, float, float], ranks: Pool | None = None
) -> Bridge:
    ends = (paired(shape, model.count) for shape in (START, target))
    return bridge(space, next(ends), next(ends), 1, noise=1, drift=model.drift, gain=model.gain, ranks=ranks)


def steer_inertial(cells: int, ranks: Pool | None = None) -> Bridge:
    """The speeds start and end Gaussian. A box narrower than a cell would need a singular feedback."""

    def measure(angles: VonMises, a: Array, b: Array, *speeds: Array) -> Array:
        return angles(a, b) * np.exp(-sum((w - _SPEED) ** 2 for w in speeds) / (2 * _SPEED_DEVIATION**2))

    model, (initial, final) = (
        network(inertial=True),
        (partial(measure, paired(end)) for end in (START, BROAD)),
    )
    grid = model.grid(cells, (_SPEED - 8.25, _SPEED + 8.25), 21)
    return bridge(grid, initial, final, 1, noise=1, drift=model.drift, gain=model.gain, tol=1e-5, ranks=ranks)


def first_order(ranks: Pool | None) -> Report:
    """Spread two Kuramoto oscillators almost evenly round the torus."""
    return _report(steer_angles(network().grid(128), network(), BROAD, ranks), network(), BROAD, 100_000)


def sharp(ranks: Pool | None) -> Report:
    """Gather two Kuramoto oscillators opposite their start."""
    return _report(steer_angles(network().grid(128), network(), SHARP, ranks), network(), SHARP, 100_000)


def second_order(ranks: Pool | None) -> Report:
    """Steer two Kuramoto oscillators with inertia, on a grid of four axes."""
    return _report(steer_inertial(32, ranks), network(inertial=True), BROAD, 20_000)


def four(ranks: Pool | None) -> Report:
    """Gather four Kuramoto oscillators, with no mesh."""
    return _report(steer_angles(Torus(4), network(4, 0.7), SHARP, ranks), network(4, 0.7), SHARP, 100_000)


def variation(states: Array, target: tuple[float, float, float], count: int) -> tuple[float, float]:
    """The worst total variation of two angles from the target in 16² bins, and that of exact draws."""
    fine = Grid([(0, 2 * math.pi)] * 2, 32 * _BINS)
    joint = paired(target)(*fine.coords).reshape(_BINS, 32, _BINS, 32).sum((1, 3))
    joint, misses, rng = joint / joint.sum(), [], np.random.default_rng(0)
    for i, j in combinations(range(count), 2):
        wanted = joint if i // 2 == j // 2 else np.outer(joint.sum(1), joint.sum(1))
        found = np.histogram2d(states[:, i], states[:, j], _BINS, fine.bounds)[0]
        exact = rng.multinomial(len(states), wanted.ravel()).reshape(wanted.shape)
        misses.append([np.abs(counts / len(states) - wanted).sum() / 2 for counts in (found, exact)])
    reached, floor = np.max(misses, axis=0)
    return float(reached), float(floor)


def _report(found: Bridge, model: Kuramoto, target: tuple[float, float, float], paths: int) -> Report:
    run = found.simulate(paths, 0, times=[1])
    reached, floor = variation(run.states[0], target, model.count)
    figures = {"closed_loop_cost": run.cost, "closed_loop_tv": reached, "sampling_floor": floor}
    return Report(found, found.summary() | figures, partial(_draw, found, model))


def _draw(found: Bridge, model: Kuramoto, file: PathLike) -> None:
    from wadmm.results import bridge_plots, plots

    if Path(file).suffix.lower() == ".gif":
        found.plot(file)
        return
    with plots.canvas(file, (13, 9.5)) as figure:
        above, below = bridge_plots.parts(figure)
        bridge_plots.draw_snapshots(above, found)
        *row, last = below.subplots(1, 3)
        bridge_plots.draw_paths(row, found)
        for t in (0, 0.5, 1):
            last.stairs(*model.order_density(found, t), label=f"t = {t:g}")
        last.set(xlabel="order parameter r", ylabel="density")
        last.legend(frameon=False, loc="upper left")
