"""The pieces from which results draw themselves."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from wadmm.checks import Array
from wadmm.files.atomic import PathLike, check_ending, replacing
from wadmm.results.result import PICTURE_ENDINGS
from wadmm.spaces.cost import Cost
from wadmm.spaces.grid import Grid
from wadmm.spaces.space import Space

COLOURS = colormaps["YlOrRd"].with_extremes(bad="grey")
SIZES = colormaps["viridis"].with_extremes(bad="white")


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


def draw_density(
    axes: Axes, space: Space, density: Array, colour_bar: bool = True, label: str = "density", **style: Any
) -> None:
    """A curve in one dimension and a map in two. Further axes are integrated out, or for a cloud left out."""
    if isinstance(space, Cost) or len(space.coords) == 1:
        x = np.arange(space.size) if isinstance(space, Cost) else space.coords[0]
        axes.plot(np.sort(x), density[np.argsort(x)], color="firebrick")
        axes.set(xlabel="site" if isinstance(space, Cost) else "x", ylabel=label, ylim=(0, style.get("vmax")))
        return
    style |= {"cmap": style.get("cmap", COLOURS), "vmin": 0}
    axes.set(xlabel="x", ylabel="y")
    if isinstance(space, Grid):
        plane = density.sum(tuple(range(2, density.ndim))) * space.spacing[2:].prod()
        style["aspect"] = "equal" if 0.2 < space.lengths[0] / space.lengths[1] < 5 else "auto"
        if space == Grid.of_pixels(space.shape, space.spacing.tolist()):  # a picture's rows run downwards
            drawn: Any = axes.imshow(plane, extent=(*space.bounds[1], *space.bounds[0][::-1]), **style)
            axes.set(xlabel="y", ylabel="x")
        else:
            drawn = axes.imshow(plane.T, origin="lower", extent=(*space.bounds[0], *space.bounds[1]), **style)
    else:
        order = np.argsort(density)
        x, y = space.points[order, :2].T
        drawn = axes.scatter(x, y, c=density[order], s=min(60, 3e4 / space.size), **style)
    if colour_bar:
        label = label if density.ndim <= 2 else f"marginal {label}"
        axes.figure.colorbar(drawn, cax=axes.inset_axes((1.03, 0, 0.04, 1)), label=label)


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
