"""Default settings on seeded random problems, against answers found without the solvers."""

import sys
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import numpy as np

import wadmm as wa
from tests.oracles import l1, random_local_problem


def random_problems():
    kinds = defaultdict(list)
    for seed in range(1000, 2000):
        summands, grid, exact, label = random_local_problem(seed)
        solution = wa.solve(summands, grid, strict=False, progress=False)
        kind = "a power law" if "powers" in label else "entropy" if "entropy" in label else "neither"
        kinds[kind].append((solution.converged, solution.iterations, l1(solution.mass, exact)))
    for kind, rows in sorted(kinds.items()):
        converged, iterations, errors = np.transpose(rows)
        yield (
            f"{len(rows)} problems with {kind}",
            f"{converged.sum():.0f} converged, in a median of {np.median(iterations):.0f} iterations",
            "exact answers",
            f"L1 error: median {np.median(errors):.0e}, worst {errors.max():.0e}",
            "",
        )


def mixtures():
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
    from trials import TRIALS

    for trial, count in TRIALS.items():
        errors = []
        for seed in range(2000, 2000 + count):
            with suppress(wa.NotConverged, wa.InputError):
                errors.append(trial(seed))
        wrong = f"{sum(not error < 1 for error in errors)} wrong; worst {max(errors):.2f} of what is allowed"
        yield (
            f"{count} random problems: {trial.__name__}",
            f"{len(errors)} converged",
            "",
            wrong,
            "99%, none wrong",
        )


BENCHMARKS = [random_problems, mixtures]
