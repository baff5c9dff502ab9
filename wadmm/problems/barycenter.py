"""Wasserstein barycenters."""

from collections.abc import Iterable
from copy import copy
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wadmm import checks
from wadmm.consensus.settings import Settings
from wadmm.errors import InputError
from wadmm.files.arrays import Raster
from wadmm.files.atomic import PathLike
from wadmm.problems.minimising import minimise, tabulated
from wadmm.results.solution import Solution
from wadmm.runtime.communicator import Communicator
from wadmm.runtime.dispatch import Venue
from wadmm.runtime.driver import Driver
from wadmm.runtime.pool import Pool
from wadmm.runtime.watching import Callback
from wadmm.spaces.fields import Field, Samples, loaded
from wadmm.spaces.grid import Grid
from wadmm.spaces.space import Space, checked_space
from wadmm.summands.transport import Transport


def barycenter(
    measures: Iterable[Field | Samples],
    weights: ArrayLike | None = None,
    space: Space | None = None,
    *,
    epsilon: float | None = None,
    debias: str = "local",
    tol: float = 1e-4,
    inner: str = "scaling",
    max_iter: int = 5000,
    strict: bool = True,
    ranks: int | Pool | None = None,
    comm: Any = None,
    progress: bool | None = None,
    callback: Callback | None = None,
    checkpoint: PathLike | None = None,
) -> Solution:
    """Minimise Σ weightsᵢ·W²(μ, measuresᵢ) over the probability measures μ on ``space``.

    Args:
        measures: arrays, functions, `Samples`, paths or `Lazy` loaders, each in any scale.
        weights: in any scale. By default they are equal.
        space: by default, a grid of the inputs' shape, with unit cells or the spacing that the files give.
        epsilon: the kernel's variance; POT's ``reg`` is twice that. By default, one cell's width squared.
        debias: how the kernel's blur is cancelled: see `Transport`.
        tol: about the L1 distance from the converged answer.

    The other arguments are as for `solve`.
    """
    if isinstance(measures, str) or not isinstance(measures, Iterable) or not (listed := list(measures)):
        raise InputError("measures must be a list of one or more measures")
    shares = checks.proportions("weights", np.ones(len(listed)) if weights is None else weights)
    if shares.shape != (len(listed),):
        raise InputError(f"weights has shape {shares.shape}, but there are {len(listed)} measures")
    summands = [
        Transport(measure, share, epsilon, debias) for measure, share in zip(listed, shares, strict=True)
    ]
    for index, summand in enumerate(summands):
        summand.name = summand.file or f"measures[{index}]"
    settings = Settings(tol, max_iter, inner)
    job = partial(
        _average, space=space if space is None else checked_space(space), settings=settings, strict=strict
    )
    return Venue(ranks, comm, progress, callback, checkpoint).run(
        job, summands, [summand.cost(space) for summand in summands]
    )


def _average(
    driver: Driver, summands: dict[int, Any], space: Space | None, settings: Settings, strict: bool
) -> Solution:
    space = space or pixel_grid(driver.comm, summands)
    return minimise(driver, tabulated(driver, summands, space, label=None), space, None, settings, strict)


def pixel_grid(comm: Communicator, summands: dict[int, Transport]) -> Grid:
    """Load this rank's inputs, and return the grid on which all ranks' inputs lie."""
    layouts: dict[int, tuple[str, dict[str, Any]]] = {}
    with comm.agreeing():
        for index in summands:
            summands[index] = summand = copy(summands[index])
            summand.target = target = loaded(summand.target)
            if isinstance(target, Samples) or callable(target):
                raise InputError(f"{summand.name} is not an array, so a space must be given")
            raster = target if isinstance(target, Raster) else Raster(checks.real_array(summand.name, target))
            if not raster.values.ndim or not raster.values.size:
                raise InputError(
                    f"{summand.name} must be an array with some cells, not of shape {raster.values.shape}"
                )
            layouts[index] = (
                summand.name,
                {"shape": raster.values.shape, "spacing": raster.spacing, "orientation": raster.orientation},
            )
    agreed: dict[str, tuple[str, Any]] = {}
    for name, layout in comm.merge(layouts):
        for aspect, value in layout.items():
            other, expected = agreed.setdefault(aspect, (name, value)) if value else (name, value)
            if value != expected and not (aspect == "spacing" and np.allclose(value, expected, 1e-4, 0)):
                raise InputError(f"{name} has {aspect} {value}, but {other} has {aspect} {expected}")
    shape = agreed["shape"][1]
    spacing = agreed["spacing"][1] if "spacing" in agreed else [1.0] * len(shape)
    return Grid.of_pixels(shape, spacing)
