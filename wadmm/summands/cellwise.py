"""The compiled loop that solves each cell's equation for power laws and caps."""

import math

import numpy as np

from wadmm.checks import Array
from wadmm.runtime.compiling import compiled
from wadmm.spaces.lanes import WIDTH, any_above, exp, filled, is_below, load, log, maximum, minimum, store


@compiled("UniTuple(f8, 2)(f8[:, ::1], f8, f8[:, ::1])", nogil=True, error_model="numpy")
def solve_cells(cells: Array, level: float, powers: Array) -> tuple[float, float]:
    """Solve y + Σₖ exp(aₖ + bₖy) = target + ``level`` for each cell's log density y, then cap it.

    The rows of ``cells`` are target, log volume and log cap, and then three results, which also start the
    next call: the log mass, its derivative by the level, and the right-hand side. Their length is a multiple
    of `WIDTH`. The rows of ``powers`` are (a, b). Return the total mass and its derivative.
    """
    size = cells.shape[1]
    total = growth = filled(0.0)
    for at in range(0, size, WIDTH):
        highest = target = load(cells, at) + level
        for k in range(len(powers)):  # from below this bound, Newton's method cannot overshoot far
            a, b = powers[k, 0] + math.log(powers[k, 1]), powers[k, 1]
            if any_above(b * target + a, 0.0):
                highest = minimum(highest, (log(maximum(b * target + a, 1.0)) - a) * (1 / b))
        y, give = highest, filled(1.0)
        if len(powers):
            moved = load(cells, 4 * size + at) * (target - load(cells, 5 * size + at))
            y = minimum(
                maximum(load(cells, 3 * size + at) - load(cells, size + at) + moved, highest - 2.0), highest
            )
        for _ in range(50 if len(powers) else 0):
            excess, stiffness = y - target, filled(1.0)
            for k in range(len(powers)):
                pressure = exp(maximum(powers[k, 0] + powers[k, 1] * y, -600.0))
                excess, stiffness = excess + pressure, stiffness + powers[k, 1] * pressure
            give = 1.0 / stiffness
            step = excess * give
            y = minimum(y - step, highest)
            if not any_above(step * step, 1e-14):
                break
        store(cells, 5 * size + at, target)
        log_cap = load(cells, 2 * size + at)
        log_mass = minimum(y, log_cap) + load(cells, size + at)
        mass = exp(minimum(maximum(log_mass, -600.0), 600.0))
        give *= is_below(y, log_cap)
        store(cells, 3 * size + at, log_mass)
        store(cells, 4 * size + at, give)
        total, growth = total + mass, growth + mass * give
    sums = np.empty((2, WIDTH))
    store(sums, 0, total)
    store(sums, WIDTH, growth)
    return sums[0].sum(), sums[1].sum()
