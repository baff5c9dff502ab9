"""Chiplets in a dielectric fluid, driven by electrode voltages: the dissertation's chapter 5."""

from collections.abc import Callable, Sequence

import numpy as np

from wadmm.checks import Array
from wadmm.problems.flow import flow
from wadmm.results.report import Report
from wadmm.runtime.pool import Pool
from wadmm.spaces.dense import squared_distances
from wadmm.spaces.grid import Grid
from wadmm.summands.entropy import Entropy
from wadmm.summands.potential import Potential
from wadmm.summands.summand import Summand

GRID = Grid([(-80 / 19, 80 / 19)] * 2, (20, 20))
"""Nodes from −4 mm to 4 mm, ends included."""

Capacitance = Callable[[Array], Array]


def capacitance(heights: Sequence[float], widths: Sequence[float], half_pitch: float = 0.01) -> Capacitance:
    """Σ a·[erf((r + δ)/c) − erf((r − δ)/c)], written with erfc, which does not cancel at a distance."""

    def at(r: Array) -> Array:
        from scipy.special import erfc

        parts = zip(heights, widths, strict=True)
        return np.sum(
            [a * (erfc((r - half_pitch) / c) - erfc((r + half_pitch) / c)) for a, c in parts], axis=0
        )

    return at


def linear_control(t: float, x: Array, y: Array) -> Array:
    return 8.5 * x - 10 * y


def start(x: Array, y: Array) -> Array:
    return np.exp(-((x - 0.5) ** 2 + (y - 0.5) ** 2) / 0.2)


BETWEEN_CHIPLETS = capacitance((0.9, 0.5, 0.2), (0.3, 0.6, 0.9))
TO_ELECTRODES = capacitance((0.8, 0.6, 0.4), (0.4, 0.7, 1.0))


def chiplets(
    grid: Grid = GRID,
    control: Callable[..., Array] = linear_control,
    between_chiplets: Capacitance = BETWEEN_CHIPLETS,
    to_electrodes: Capacitance = TO_ELECTRODES,
    beta: float = 10.0,
) -> list[Summand]:
    """The summands for `flow`: two capacitive potentials, rebuilt from the last density, and the entropy.

    ``control(t, x, y)`` is the electrodes' voltage u. A chiplet takes the mean ū of the voltage near it.
    The potentials are not an `Interaction`: they are not symmetric, and the energy need not fall.
    """
    gaps = np.sqrt(squared_distances(grid.points, grid.points))
    mutual, driven = between_chiplets(gaps), to_electrodes(gaps)

    def stored(pairs: Array, towards_electrodes: bool) -> Summand:
        def potential(t: float, density: Array, *x: Array) -> Array:
            mass, u = density.ravel() * grid.cell_volume, np.broadcast_to(control(t, *x), grid.shape).ravel()
            own = driven @ (u * mass) / np.maximum(driven @ mass, 1e-300)
            other = u if towards_electrodes else own
            total, first, second = (pairs @ (other**power * mass) for power in range(3))
            return ((second - 2 * own * first + own**2 * total) / 2).reshape(grid.shape)

        return Potential.varying(potential)

    return [stored(mutual, False), stored(driven, True), Entropy(1 / beta)]


def run(ranks: Pool | None) -> Report:
    path = flow(chiplets(), GRID, start, np.linspace(0, 5, 26), ranks=ranks)
    return Report(path, path.summary() | {"variances": np.diag(path.covariance[-1]).tolist()}, path.plot)
