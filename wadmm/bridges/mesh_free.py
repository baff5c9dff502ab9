"""A bridge on a torus: log φ is a Fourier series, and particles tell how far it is from the target.

Each block of particles is a summand. Its local step runs the block in closed loop, always on the same
noise; the central step adds up the blocks' last moments, and moves log φ(T) by what they lack.
"""

import math
from itertools import combinations_with_replacement, pairwise
from typing import Any

import numpy as np

from wadmm.bridges.sampling import draws
from wadmm.checks import Array
from wadmm.consensus.iteration import Consensus
from wadmm.consensus.splitting import Splitting, Variables
from wadmm.dynamics.coefficients import middles, per_axis
from wadmm.dynamics.series import Collocation, SeriesSystem
from wadmm.dynamics.torus import Torus
from wadmm.dynamics.waves import WaveSwarm, features
from wadmm.results.bridge import graded
from wadmm.results.torus_bridge import TorusBridge
from wadmm.runtime.checkpoints import Identity
from wadmm.runtime.communicator import Communicator
from wadmm.runtime.driver import Driver
from wadmm.runtime.threads import blas_limited_to, in_threads
from wadmm.spaces.cloud import Cloud
from wadmm.spaces.fields import loaded

BLOCKS = 16
_PATHS, _TARGET_DRAWS = 2048, 6144  # in each block
_RIDGE = 0.05  # keeps steps short along combinations of waves that barely vary on the target
_SMOOTHING = 1e-3  # of the first guess, where the target has no draws
_BINS = 8
_MOST_PAIR_ERROR, _MOST_FACTOR_ERROR = 0.06, 1.0


class _Moments(Splitting):
    def __init__(
        self,
        comm: Communicator,
        system: SeriesSystem,
        points: Collocation,
        steps: int,
        starts: dict[int, Array],
        targets: list[Array],
    ) -> None:
        self.comm, self._system, self._points, self._starts = comm, system, points, starts
        self.times, terms = graded(system.horizon, 2 * steps), len(points.basis)
        sums = np.zeros((terms, terms))
        for target in targets:
            values = features(system.torus, target)
            sums += values @ values.T
        sums = comm.sum(sums) / (BLOCKS * _TARGET_DRAWS)
        self._wanted = sums[-1]
        self._inverse = np.linalg.inv(sums - np.outer(sums[-1], sums[-1]) + _RIDGE * np.eye(terms))
        self.variables = Variables(["series"], [], terms)
        self.variables.before[0] = _log_density(system.torus, sums)
        self.ends: dict[int, WaveSwarm] = {}
        self._lack = np.zeros(terms)
        self._last = np.zeros((_BINS,) * min(system.torus.angles, 2))

    def local_step(self, seed: int = 1) -> None:
        self.series = self._system.backward(self._points, self.variables.before[0], self.times)
        middles = zip(self.series[1::2], self.times[1::2], strict=True)
        laws, blocks = [self._system.law(*middle) for middle in middles], list(self._starts)

        def work(start: int, stop: int) -> None:
            for block in blocks[start:stop]:
                swarm = WaveSwarm(
                    self._system.torus, self._starts[block].T, np.random.default_rng([seed, block])
                )
                with np.errstate(all="ignore"):
                    for law, (early, late) in zip(laws, pairwise(self.times[::2]), strict=True):
                        swarm.advance(law, late - early, 1)
                self.ends[block] = swarm

        in_threads(work, len(blocks), grain=1)

    def central_step(self) -> None:
        sums = np.zeros(len(self._wanted))
        for block in sorted(self.ends):
            sums += features(self._system.torus, self.ends[block].angles).sum(1, dtype=float)
        self._lack = self._wanted - self.comm.sum(sums) / (BLOCKS * _PATHS)
        self._last = self.comm.sum(sum(self.copies().values(), 0 * self._last)) / BLOCKS
        self.variables.after[0] = self.variables.before[0] + self._inverse @ self._lack

    def residuals(self) -> dict[str, float]:
        return {"moments": float(np.abs(self._lack).max())}

    def mass(self) -> Array:
        """A histogram of the first two angles at the end."""
        return self._last.copy()

    def copies(self) -> dict[int, Array]:
        return {block: _histogram(swarm.angles[:2]) for block, swarm in self.ends.items()}


def solve_mesh_free(
    driver: Driver,
    share: dict[int, int],
    torus: Torus,
    initial: Any,
    final: Any,
    steps: int | None,
    tol: float,
    max_iter: int,
    strict: bool,
    **dynamics: Any,
) -> TorusBridge:
    comm, points = driver.comm, Collocation(torus)
    with comm.agreeing():
        system = SeriesSystem.of(torus, points, **dynamics)
        initial, final = loaded("initial", initial), loaded("final", final)
        streams = {block: np.random.default_rng([0, block]) for block in share}
        starts = {block: draws("initial", initial, torus, _PATHS, rng) for block, rng in streams.items()}
        targets = [draws("final", final, torus, _TARGET_DRAWS, rng) for rng in streams.values()]
    steps = steps or comm.agreed(_usual_steps(system))
    cloud, wanted = np.hstack(comm.merge(starts)).T, _pairs(comm, torus, targets)
    data = {"horizon": system.horizon, "steps": steps, "ends": [cloud, wanted]}

    def identity() -> Identity:
        """The drift is known by its values: its series, in single precision, vary with the processor."""
        drift = 0 if dynamics["drift"] is None else dynamics["drift"]
        times = middles(system.horizon, system.drift.knots)
        values = (per_axis("drift", drift, torus.angles, time, list(points.angles)) for time in times)
        record = system.record()
        return Identity(data | record | {"drift": values}, signed=lambda: {"system": record} | data)

    saved = driver.resume(identity)
    with blas_limited_to(1), np.errstate(all="ignore"):  # a factor that blows up is reported below
        splitting = _Moments(comm, system, points, steps, starts, targets)
        iteration = Consensus(splitting, tol, max_iter)
        if saved:
            iteration.restore(saved)
        stopped = driver.run(iteration)
        if not iteration.converged and math.isfinite(iteration.residual):
            driver.save()
        splitting.local_step(seed=2)
        fresh = list(splitting.ends.values())
        result = TorusBridge(
            space=Cloud(cloud),
            horizon=system.horizon,
            cost=comm.total(sum(swarm.costs.mean() for swarm in fresh)) / BLOCKS,
            system=system.record(),
            times=splitting.times,
            series=splitting.series,
            pair_error=float(
                np.abs(_pairs(comm, torus, [s.angles for s in fresh]) - wanted).sum(1).max() / 2
            ),
            factor_error=math.nan,
            converged=iteration.converged,
            residual=iteration.residual,
            iterations=iteration.count,
            history=iteration.history(),
            settings={"steps": steps, "tol": tol, "max_iter": max_iter, "ranks": comm.size},
            problem=[],
            writer=comm.is_root,
        )
        if math.isfinite(result.cost):
            probes = cloud[:: len(cloud) // 16]
            result.factor_error = float(
                np.std(result.feynman_kac(probes, 128, 0).value - result.log_factor(0, probes))
            )
    fault = comm.gather(_fault(result, asked_to_stop=stopped or tol == 0))[0]
    result.converged &= fault is None
    return result.or_raise(fault, strict)


def _log_density(torus: Torus, products: Array) -> Array:
    """A series for the log density of a sample, from its features' mean products, by score matching."""
    slopes = np.stack([torus.gradient(unit) for unit in np.eye(len(products))], axis=1)
    squares = np.append(np.tile((torus.waves**2).sum(1), 2), 1)
    stiffness = (slopes @ products @ slopes.swapaxes(1, 2)).sum(0) + _SMOOTHING * np.diag(squares**2)
    return np.linalg.solve(stiffness, np.append((squares * products[-1])[:-1], 0))


def _usual_steps(system: SeriesSystem) -> int:
    """More for a fast drift, strong noise or a long horizon."""
    speed = np.abs(system.drift.arrays[0]).sum(-1).max()
    spread = system.noise * (system.gain.arrays[0] ** 2).sum(-1).max()
    return min(max(48, math.ceil(6 * system.horizon * max(speed, 2 * spread)), system.drift.knots), 2000)


def _histogram(angles: Array) -> Array:
    bins = np.nan_to_num(angles * (_BINS / (2 * math.pi)) % _BINS).astype(int) % _BINS
    shape = (_BINS,) * len(angles)
    return (
        np.bincount(np.ravel_multi_index(tuple(bins), shape), minlength=math.prod(shape)).reshape(shape)
        / bins.shape[1]
    )


def _pairs(comm: Communicator, torus: Torus, blocks: list[Array]) -> Array:
    """A flat histogram for each pair of angles, over the blocks of all ranks."""
    pairs = list(combinations_with_replacement(range(torus.angles), 2))
    total = np.zeros((len(pairs), _BINS**2))
    for angles in blocks:
        total += [_histogram(angles[list(pair)]).ravel() for pair in pairs]
    return comm.sum(total) / BLOCKS


def _fault(result: TorusBridge, asked_to_stop: bool) -> str | None:
    advice = "Weaken the coupling or widen the target, add noise, or change the torus's order."
    if not math.isfinite(result.cost + result.residual):
        return (
            f"the mesh-free solver blew up at iteration {result.iterations}: its series cannot follow the "
            f"backward factor. {advice}"
        )
    if asked_to_stop:
        return None
    if not result.converged:
        return (
            f"the mesh-free solver stopped after {result.iterations} iterations, with a moment out by "
            f"{result.residual:.2g}. {advice}"
        )
    if result.pair_error > _MOST_PAIR_ERROR:
        return (
            f"the mesh-free solver missed the target by {result.pair_error:.2g} in total variation, on fresh "
            "paths. It may be narrower than the series can hold: raise the torus's order."
        )
    if not result.factor_error <= _MOST_FACTOR_ERROR:
        return (
            f"the mesh-free solver's log φ is {result.factor_error:.2g} from its Feynman-Kac estimate, so "
            f"the control is far from the cheapest. {advice}"
        )
    return None
