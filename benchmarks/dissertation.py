"""The dissertation's comparisons that no case study makes: Figure 7.2, and Tables 7.2 to 7.5."""

from functools import partial
from itertools import combinations

import numpy as np

import wadmm as wa
from benchmarks.timing import fastest, ratio, seconds
from wadmm.cases import annulus
from wadmm.cases.fokker_planck import five_gaussians
from wadmm.consensus.newton import Conjugate, newton_step

solve = partial(wa.solve, space=annulus.GRID, initial=five_gaussians, progress=False)


def figure_7_2():
    """min f(v) + (τ/2)‖v − z‖², for ε = τ = 0.1 on 21² cells, until the gradient's norm is 1e-4."""
    kernel, found = wa.Grid([(-1.05, 1.05)] * 2, 21).kernel(0.1), {}

    def minimise(newton, source, centre, v):
        for count in range(10**5):
            f, multiplier = Conjugate(kernel, source, v), 0.1 * (centre - v)
            if np.linalg.norm(step := multiplier - f.marginal) < 1e-4:
                return count
            if newton:
                step = newton_step(f, multiplier, 0.1)
            while not newton and f.rise(step) - np.vecdot(multiplier - 0.05 * step, step) > -0.3 * np.vecdot(
                multiplier - f.marginal, step
            ):
                step = 0.7 * step
            v = v + step

    for newton in (True, False):
        instances = (
            (np.log(rng.dirichlet(np.ones(441), 1)), *rng.random((2, 1, 441)))
            for rng in map(np.random.default_rng, range(15))
        )
        times, counts = np.transpose([fastest(partial(minimise, newton, *each), 0.1) for each in instances])
        found[newton] = (
            times.mean(),
            f"{counts.min():.0f}-{counts.max():.0f} iterations, {seconds(times.mean())}",
        )
    yield (
        "Figure 7.2, 15 instances",
        f"Newton: {found[True][1]}",
        f"gradient descent: {found[False][1]}",
        ratio(found[False][0], found[True][0]),
        "",
    )


def tables_7_2_and_7_3():
    """Distances are exact linear programmes. The reference is the same problem, solved to 1e-9."""
    groupings = annulus.GROUPINGS | {"centralised": [sum(next(iter(annulus.GROUPINGS.values())))]}
    settled = solve(groupings["centralised"], tol=1e-9).mass

    def distance(*masses):
        return wa.distance(*(mass * (mass > 1e-12) for mass in masses), annulus.GRID, epsilon=0)

    for name, summands in groupings.items():
        (elapsed, solution), copies = fastest(partial(solve, summands)), {}
        solve(summands, callback=lambda state, copies=copies: copies.update(last=state.copies))
        apart = [distance(*pair) for pair in combinations(copies["last"], 2)]
        between = f", and between copies {max(apart):.0e}" if apart else ""
        yield (
            f"Tables 7.2 and 7.3, {name.replace(' |', ';')}",
            f"{solution.iterations} iterations, {seconds(elapsed)}",
            "",
            f"W₂ to the steady state {distance(solution.mass, settled):.0e}" + between,
            "",
        )


def tables_7_4_and_7_5():
    settings = [{"alpha": alpha} for alpha in (0.5, 1, 2)] + [{"inner_rounds": rounds} for rounds in (3, 10)]
    objectives = [
        solve(summands, **each).objective for summands in annulus.GROUPINGS.values() for each in settings
    ]
    yield (
        "Tables 7.4 and 7.5: four groupings, five settings",
        "",
        "",
        f"objectives {min(objectives):.6f} to {max(objectives):.6f}",
        "",
    )


BENCHMARKS = [figure_7_2, tables_7_2_and_7_3, tables_7_4_and_7_5]
