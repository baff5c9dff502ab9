"""Wasserstein barycenters."""

from collections.abc import Iterable
from copy import copy
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wadmm import checks
from wadmm.checks import Array
from wadmm.consensus.settings import Settings
from wadmm.errors import InputError
from wadmm.files.atomic import PathLike
from wadmm.files.frames import Frame
from wadmm.files.raster import Raster
from wadmm.problems.minimising import minimise, tabulated
from wadmm.results.solution import Solution
from wadmm.runtime.communicator import Communicator
from wadmm.runtime.dispatch import Venue
from wadmm.runtime.driver import Driver
from wadmm.runtime.pool import Pool
from wadmm.runtime.watching import Callback
from wadmm.spaces.fields import Field, Samples, loaded, tabulate
from wadmm.spaces.grid import Grid
from wadmm.spaces.space import Space, checked_space
from wadmm.summands.transport import Transport


def barycenter(
    measures: Iterable[Field | Samples],
    weights: ArrayLike | None = None,
    space: Space | None = None,
    *,
    mask: Field | None = None,
    epsilon: float | None = None,
    debias: str = "local",
    tol: float = 1e-4,
    inner: str = "scaling",
    max_iter: int = 5000,
    strict: bool = True,
    keep_inputs: bool = False,
    ranks: int | Pool | None = None,
    comm: Any = None,
    progress: bool | None = None,
    callback: Callback | None = None,
    checkpoint: PathLike | None = None,
) -> Solution:
    """Minimise Σ weightsᵢ·W²(μ, measuresᵢ) over the probability measures μ on ``space``.

    Args:
        measures: arrays, functions, `Samples`, paths, `File`, NIfTI images or `Lazy` loaders, in any scale.
        weights: in any scale. By default they are equal.
        space: by default, a grid of the inputs' shape, with unit cells or the spacing that the files give.
        mask: a field that is zero or NaN outside a region. Inputs are cut to it, and the result stays in it.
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
    space = space if space is None else checked_space(space)
    job = partial(_average, space=space, mask=mask, settings=settings, strict=strict, keep_inputs=keep_inputs)
    return Venue(ranks, comm, progress, callback, checkpoint).run(
        job, summands, [summand.cost(space) for summand in summands]
    )


def _average(
    driver: Driver,
    summands: dict[int, Any],
    space: Space | None,
    mask: Field | None,
    settings: Settings,
    strict: bool,
    keep_inputs: bool,
) -> Solution:
    frame = None
    if space is None:
        space, frame = pixel_grid(driver.comm, summands)
    with driver.comm.agreeing():
        inside = apply_mask(mask, summands, space)
    own = tabulated(driver, summands, space, None, keep_inputs)
    if inside is not None and 0 in own:
        own[0].caps.append(np.where(inside.ravel(), np.inf, 0))
    return minimise(driver, own, space, None, settings, strict, frame)


def apply_mask(mask: Field | None, summands: dict[int, Transport], space: Space) -> Array | None:
    """Cut these summands' targets to a mask, and return the cells inside it."""
    if mask is None:
        return None
    if space.input_shape != space.shape:
        raise InputError("a mask needs a space in which the inputs and the result have the same sites")
    inside = np.abs(tabulate("mask", mask, space)) > 0
    if not inside.any():
        raise InputError("mask is empty: it is zero or NaN everywhere")
    for index in summands:
        summands[index] = copy(summands[index])
        summands[index].mask = inside
    return inside


def pixel_grid(comm: Communicator, summands: dict[int, Transport]) -> tuple[Grid, Frame | None]:
    """Load this rank's inputs. Return the grid of all ranks' inputs, and the first frame among them."""
    layouts: dict[int, tuple[str, tuple[int, ...], Frame | None]] = {}
    with comm.agreeing():
        for index in summands:
            summands[index] = summand = copy(summands[index])
            summand.target = target = loaded(summand.name, summand.target)
            if isinstance(target, Samples) or callable(target):
                raise InputError(f"{summand.name} is not an array, so a space must be given")
            raster = target if isinstance(target, Raster) else Raster(checks.real_array(summand.name, target))
            if not raster.values.ndim or not raster.values.size:
                raise InputError(
                    f"{summand.name} must be an array with some cells, not of shape {raster.values.shape}"
                )
            if raster.frame is not None:
                raster.frame.check_square(summand.name)
            layouts[index] = summand.name, raster.values.shape, raster.frame
    (first, shape, _), *others = everyone = comm.merge(layouts)
    for name, other, _ in others:
        if other != shape:
            raise InputError(f"{name} has shape {other}, but {first} has shape {shape}")
    frames = sorted((frame for *_, frame in everyone if frame), key=lambda frame: frame.affine is None)
    if not frames:
        return Grid.of_pixels(shape, [1.0] * len(shape)), None
    return Grid.of_pixels(shape, frames[0].spacing.tolist()), frames[0]
