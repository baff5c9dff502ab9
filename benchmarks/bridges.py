"""Bridges and steering, beside OTT-JAX."""

import time
from functools import partial
from itertools import product

import numpy as np

import wadmm as wa
from benchmarks.timing import fastest, ratio, seconds, time_and_memory
from wadmm.bridges.steering import Prices, Steering
from wadmm.cases import assembly, oscillators
from wadmm.consensus.iteration import Consensus
from wadmm.consensus.splitting import Splitting, Variables
from wadmm.dynamics.plant import Plant
from wadmm.runtime.communicator import ALONE

CASES = "import time, wadmm as wa\nfrom wadmm.cases.oscillators import *\nfrom wadmm.cases import assembly\n"


def fresh(call, report, ranks=None, **environment):
    """The time of one call in a new process, with loading but not compiling; peak memory; and a report."""
    code = f"{CASES}t = time.time(); b = {call}; t = time.time() - t\nwa.is_root() and print(t, f{report!r})"
    _, peaks, output = time_and_memory(code, ranks, **environment)
    elapsed, note = output.split(" ", 1)
    return f"{seconds(float(elapsed))}, {max(peaks):.2f} GB", note


def kuramoto():
    report = "cost {b.cost:.5g}, {b.iterations} iterations"
    for name, call, target in [
        ("first order, broad target, 128²", "steer_angles(network().grid(128), network(), BROAD)", "1 s"),
        ("first order, sharp target, 128²", "steer_angles(network().grid(128), network(), SHARP)", "1 s"),
        ("first order, sharp target, 405²", "steer_angles(network().grid(405), network(), SHARP)", ""),
        ("second order, 32² x 21²", "steer_inertial(32)", ""),
        ("second order, 64² x 21²", "steer_inertial(64)", "5 s, 1 GB"),
        ("four oscillators", "steer_angles(Torus(4), network(4, 0.7), SHARP)", "10 s"),
        ("six oscillators, coupling 0.2", "steer_angles(Torus(6), network(6, 0.2), SHARP)", ""),
    ]:
        figures, note = fresh(call, report)
        yield name, figures, "", note, target


def closed_loops():
    for case in (oscillators.first_order, oscillators.sharp, oscillators.second_order, oscillators.four):
        found = case(None).summary
        ours = f"cost {found['closed_loop_cost']:.4g}, TV {found['closed_loop_tv']:.3f}"
        exact, target = (
            f"exact draws: {found['sampling_floor']:.3f}",
            "0.025" if case is oscillators.four else "1.5x",
        )
        yield (
            f"closed loop, {case.__name__.replace('_', ' ')}",
            ours,
            exact,
            f"{found['closed_loop_tv'] / found['sampling_floor']:.2f}x",
            target,
        )


def sharing():
    for name, call in [
        ("slabs, 256²", "steer_angles(network().grid(256), network(), SHARP)"),
        ("particles, four oscillators", "steer_angles(Torus(4), network(4, 0.7), SHARP)"),
        ("strips, colloid", "assembly.steer_colloid()"),
    ]:
        for ranks in (None, 2, 4) if name.startswith("slabs") else (None, 2):
            figures, note = fresh(
                call, "cost {b.cost:.7g}, {b.iterations} iterations", ranks, OMP_NUM_THREADS="1"
            )
            yield f"{name}, {ranks or 1} rank(s)", figures, "", note, ""


def classical():
    """The same Schrödinger system, to an L1 error of 1e-6. The walls are too far away to matter."""
    import jax
    from ott.geometry import grid as ott_grid
    from ott.problems.linear import linear_problem
    from ott.solvers.linear import acceleration, sinkhorn

    jax.config.update("jax_enable_x64", True)
    grid = wa.Grid([(-4, 4)] * 2, 128)
    x, y = grid.coords
    a = np.exp(-((x + 1) ** 2 + y**2) / 0.18) + np.exp(-((x + 1) ** 2 + (y - 1.5) ** 2) / 0.08)
    b = np.exp(-((np.hypot(x - 1, y) - 1) ** 2) / 0.05)
    for noise in (0.1, 0.01):
        ours, found = fastest(partial(wa.bridge, grid, a, b, 1, noise=noise, progress=False))
        geometry, peers = ott_grid.Grid(x=list(grid.centres), epsilon=4 * noise), {}
        speedups = {"plain": {}} | {
            f"momentum from {k}": {"momentum": acceleration.Momentum(k)} for k in (10, 20, 40)
        }
        speedups |= {
            f"momentum {k}": {"momentum": acceleration.Momentum(0, value=k)} for k in (1.3, 1.5, 1.7)
        }
        speedups["Anderson"] = {"anderson": acceleration.AndersonAcceleration(memory=5, refresh_every=1)}
        for logarithms, speedup in product((False, True), speedups):
            if speedup == "Anderson" and not logarithms:
                continue
            ends = (
                (a, b) if logarithms else (found.initial, found.final)
            )  # each mode fails on the other's tails
            problem = linear_problem.LinearProblem(geometry, *(end.ravel() / end.sum() for end in ends))
            solver = jax.jit(
                sinkhorn.Sinkhorn(
                    logarithms, 1e-6, inner_iterations=5, max_iterations=1000, **speedups[speedup]
                )
            )
            if (solved := solver(problem)).converged:
                entropy = np.vdot(found.final, np.log(found.final / grid.cell_volume + 1e-300))
                cost = solved.reg_ot_cost / 2 + 2 * noise * (np.log(4 * np.pi * noise) + entropy)
                elapsed, _ = fastest(
                    lambda solver=solver, problem=problem: solver(problem).f.block_until_ready()
                )
                peers[elapsed] = (
                    f"OTT-JAX, {'logarithms' if logarithms else 'scalings'}, {speedup}, cost {cost:.5f}"
                )
        theirs = min(peers)
        yield (
            f"classical bridge, 128², noise {noise}",
            f"cost {found.cost:.5f}: {seconds(ours)}",
            f"{peers[theirs]}: {seconds(theirs)}",
            ratio(theirs, ours),
            "10x",
        )


def steering():
    elapsed, report = fastest(partial(assembly.colloid, None), 1e-9)
    solving, found = fastest(assembly.steer_colloid, 1e-9)
    miss = report.summary["closed_loop_w2"]
    note = f"cost {found.cost:.1f}, bound {found.lower_bound:.1f}, closed-loop W₂ {miss:.4f}"
    yield "colloid, 240 cells", seconds(solving), "", note, "20 s, 2%, 0.01"
    for seed in range(3):
        elapsed, report = fastest(partial(assembly.synthetic, None, seed), 1e-9)
        note = f"Gaussian W₂ on the true system {report.summary['true_system_gaussian_w2']:.4f}"
        yield f"200 synthetic trajectories, seed {seed}", seconds(elapsed), "", note, "60 s, 0.015"


class Scaling(Splitting):
    """The plain consensus form of `steer`: the price of a cell rises with the log of its excess mass."""

    def __init__(self, strip, initial, final, softness, penalty):
        self.comm, self.variables = ALONE, Variables(["prices"], [], len(final))
        self.strip, self.initial, self.final, self.softness, self.penalty = (
            strip,
            initial,
            final,
            softness,
            penalty,
        )

    def local_step(self):
        self.strip.backward(self.variables.before[0], self.softness)
        self.reached = self.strip.forward(self.initial)[0]

    def central_step(self):
        excess = np.log((self.reached + 1e-9) / (self.final + 1e-9))
        self.variables.after[0] = self.variables.before[0] + self.penalty * excess

    def residuals(self):
        return {"target": np.abs(self.reached - self.final).sum()}

    def mass(self):
        return self.reached

    def copies(self):
        return {}

    def cell_importance(self):
        return np.sqrt(self.final + self.reached)


def local_steps():
    grid, plant = (
        wa.Grid([(0, 6)], 100),
        Plant(assembly.colloid_drift, assembly.colloid_diffusion, np.array([[-4, 12]]), 200),
    )
    ends = [
        (mass := np.exp(-(((grid.coords[0] - m) / s) ** 2) / 2)) / mass.sum() for m, s in ((0, 0.2), (5, 0.1))
    ]

    def run(splitting, most):
        started, iteration = time.perf_counter(), Consensus(splitting, 1e-2, most)
        while not iteration.finished:
            iteration.step()
        return (
            iteration.best()[0],
            f"residual {iteration.best()[0]:.2g} after {iteration.count} iterations: "
            f"{seconds(time.perf_counter() - started)}",
        )

    _, newton = run(solved := Steering(ALONE, grid, plant, *ends, Prices.first(grid, plant), 1e-2), 400)
    _, plain = min(
        run(Scaling(solved.strip, *ends, solved.prices.softness, penalty), 1000) for penalty in (0.03, 0.3, 3)
    )
    yield (
        "colloid, 100 cells: the local step",
        f"Newton: {newton}",
        f"scaling, best of three penalties: {plain}",
        "",
        "",
    )


BENCHMARKS = [kuramoto, closed_loops, sharing, classical, steering, local_steps]
