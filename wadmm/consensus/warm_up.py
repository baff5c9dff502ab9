"""Reaching a small ε by way of larger ones, on coarser grids where that is possible.

Scaling moves mass about √ε in an iteration, so from a cold start a sharp problem would take thousands.
Each stage leaves the next only errors of short range.
"""

import numpy as np

from wadmm.checks import Array
from wadmm.consensus.barycentric import Barycentric
from wadmm.consensus.corrected import Corrected
from wadmm.consensus.iteration import Consensus
from wadmm.consensus.settings import Settings
from wadmm.consensus.support import Support
from wadmm.consensus.transports import Batch, Transports
from wadmm.runtime.driver import Driver
from wadmm.spaces.grid import Grid
from wadmm.spaces.kernel import log_of, mass_of
from wadmm.spaces.resampling import interpolated, pooled
from wadmm.spaces.space import Space

_EASY = 1 / 600  # from this fraction of the wide ε, a cold start is quick
_RATIO = 4.0  # of one stage's ε to the next
_SMALLEST_GRID = 400  # cells; below this an iteration is all overhead

Stage = float | None
"""The least ε that any transport may have, or None for the problem itself."""


def stages(
    space: Space, transports: Transports, settings: Settings, below: float = np.inf, last: Stage = None
) -> list[Stage]:
    """Stages on one space, from an easy ε, or one step under ``below``, down to ``last``."""
    least, ladder = last or transports.least_epsilon, [last]
    if not _allowance(settings):
        return ladder
    if last is None and any(kind == "sinkhorn" for _, kind in transports.weights):
        ladder.append(least)
    while least < min(_EASY * space.wide_epsilon, 0.9 * below / _RATIO):
        ladder.append(least := least * _RATIO)
    return transports.comm.gather(ladder[::-1])[0]


def anneal(driver: Driver, splitting: Barycentric | Corrected, ladder: list[Stage]) -> None:
    """Bring a splitting from the first of these stages to the start of the last."""
    for stage in ladder[1:]:
        _roughly_solve(driver, splitting)
        splitting.sharpen(stage)


def warm_barycentric(
    driver: Driver,
    support: Support,
    transports: Transports,
    log_start: Array,
    settings: Settings,
    last: Stage = None,
) -> Barycentric:
    """The splitting, brought to the start of the stage ``last``."""
    space, comm = support.space, driver.comm
    if isinstance(space, Grid) and _allowance(settings) and (coarse := comm.gather(_coarser(space))[0]):
        rough = max(last or transports.least_epsilon, coarse.sharp_epsilon)
        log_coarse = log_of(pooled(mass_of(log_start)[None], space, coarse))[0]
        coarse_transports = Transports(
            comm, coarse, [_pooled(batch, space, coarse) for batch in transports.batches]
        )
        below = warm_barycentric(
            driver, Support(comm, coarse, []), coarse_transports, log_coarse, settings, rough
        )
        _roughly_solve(driver, below)
        if not transports.pinned:
            log_start = support.settled(interpolated(below.log_consensus[None], coarse, space)[0])
        ladder = stages(space, transports, settings, rough, last)
        splitting = Barycentric(comm, support, transports, log_start, settings, ladder[0])
        transports.impose(interpolated(forces, coarse, space) for forces in coarse_transports.forces())
    else:
        ladder = stages(space, transports, settings, last=last)
        splitting = Barycentric(comm, support, transports, log_start, settings, ladder[0])
    anneal(driver, splitting, ladder)
    return splitting


def _allowance(settings: Settings) -> int:
    """The most iterations that a stage may take."""
    return min(300, settings.max_iter // 10)


def _roughly_solve(driver: Driver, splitting: Barycentric | Corrected) -> None:
    settings = splitting.settings
    tol = max(settings.tol / 2, 1e-5 if isinstance(splitting, Barycentric) else 1e-3)
    driver.run_nested(Consensus(splitting, tol, _allowance(settings)))


def _coarser(grid: Grid) -> Grid | None:
    """The grid with its finest axes halved, unless it is too small for that to pay."""
    halvable = np.array(grid.shape) >= 12
    if grid.size <= _SMALLEST_GRID or not halvable.any():
        return None
    halved = halvable & (grid.spacing < 1.5 * grid.spacing[halvable].min())
    return Grid(
        grid.bounds,
        [(n + 1) // 2 if half else n for n, half in zip(grid.shape, halved, strict=True)],
        grid.periodic,
    )


def _pooled(batch: Batch, fine: Grid, coarse: Grid) -> Batch:
    if batch.points is not None:
        return batch
    return batch._replace(log_mass=log_of(pooled(mass_of(batch.log_mass.astype(float)), fine, coarse)))
