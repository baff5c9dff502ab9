"""The pieces from which results draw themselves."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from wadmm.checks import Array
from wadmm.files.atomic import PathLike, check_ending, replacing
from wadmm.results.result import PICTURE_ENDINGS
from wadmm.spaces.grid import Grid
from wadmm.spaces.space import Space

COLOURS = "YlOrRd"


@contextmanager
def canvas(path: PathLike | None, size: tuple[float, float], writes: bool = True) -> Iterator[Figure]:
    """A figure that is saved afterwards or, with no path, belongs to pyplot."""
    if path is None:
        from matplotlib import pyplot

        yield pyplot.figure(figsize=size, layout="constrained")
        return
    check_ending(path, PICTURE_ENDINGS)
    figure = Figure(figsize=size, layout="constrained")
    yield figure
    if writes:
        with replacing(path) as draft:
            figure.savefig(draft, dpi=110)


def draw_density(axes: Axes, space: Space, density: Array, colour_bar: bool = True, **style: Any) -> None:
    """A curve in one dimension and a map in two. Further axes of a grid are integrated out."""
    assert isinstance(space, Grid)
    if len(space.shape) == 1:
        axes.plot(space.centres[0], density, color="firebrick")
        axes.set(xlabel="x", ylabel="density", xlim=space.bounds[0], ylim=(0, style.get("vmax")))
        return
    plane = density.sum(tuple(range(2, density.ndim))) * space.spacing[2:].prod()
    aspect: Any = "equal" if 0.2 < space.lengths[0] / space.lengths[1] < 5 else "auto"
    extent = (*space.bounds[0], *space.bounds[1])
    image = axes.imshow(plane.T, origin="lower", extent=extent, aspect=aspect, cmap=COLOURS, vmin=0, **style)
    axes.set(xlabel="x", ylabel="y")
    if colour_bar:
        label = "density" if density.ndim == 2 else "marginal density"
        axes.figure.colorbar(image, cax=axes.inset_axes((1.03, 0, 0.04, 1)), label=label)


def draw_residuals(axes: Axes, history: Array, tol: float) -> None:
    """Each part of the residual against the iteration. Plain text keeps the first drawing quick."""
    iterations = np.arange(1, len(history) + 1)
    for name in (history.dtype.names or ())[1:]:
        axes.semilogy(
            iterations, np.maximum(history[name], 1e-17), ".-" if len(history) < 50 else "-", label=name
        )
    if tol:
        axes.axhline(tol, color="grey", linestyle=":", label="tolerance")
    axes.set(xlabel="iteration", ylabel="residual")
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter("{x:.0e}")
    axes.legend(loc="upper right", frameon=False)
