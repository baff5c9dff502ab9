"""A test for users' own summands."""

import numpy as np

from wadmm.errors import InputError
from wadmm.spaces.grid import Grid
from wadmm.spaces.space import Space, checked_space
from wadmm.summands.summand import BuiltIn, Summand, checked_summands, explicit

_TRIALS = 5
_STEP = 1e-4


def check_summand(summand: Summand, space: Space | None = None, *, tol: float = 1e-5, seed: int = 0) -> float:
    """Compare a summand's first variation with finite differences of its value, at random measures.

    Return the largest relative error, or raise `InputError` if that exceeds ``tol``. The default
    space is 32 cells on [−1, 1].
    """
    (summand,) = checked_summands([summand])
    space = Grid((-1, 1), 32) if space is None else checked_space(space)
    terms = explicit(summand.terms(space)) if isinstance(summand, BuiltIn) else Summand.terms(summand, space)
    rng, worst = np.random.default_rng(seed), 0.0
    for _ in range(_TRIALS):
        mass = rng.uniform(0.2, 1, space.size)
        mass /= mass.sum()
        slope = terms.slope(mass)
        slope -= mass @ slope
        noise = rng.standard_normal(space.size)
        tilt = noise + slope / (np.abs(slope).max() or 1)  # noise alone would barely change the value
        move = _STEP * mass * (tilt - mass @ tilt)
        above, below = terms.value(mass + move), terms.value(mass - move)
        measured, claimed = (above - below) / 2, slope @ move
        rounding = 1e-14 * (abs(above) + abs(below)) / tol
        error = abs(measured - claimed) / (np.abs(slope) @ np.abs(move) + abs(measured) + rounding + 1e-300)
        if error > tol:
            raise InputError(
                f"{type(summand).__name__}.first_variation is not the derivative of its value: a small move "
                f"changes the value by {measured:.6g}, but the first variation predicts {claimed:.6g}. "
                "It must be the derivative by each cell's mass; check for a factor of space.cell_volume."
            )
        worst = max(worst, float(error))
    return worst
