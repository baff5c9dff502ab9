"""Pictures of a bridge."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from wadmm.checks import Array
from wadmm.files.atomic import PathLike
from wadmm.results import film, plots
from wadmm.results.bridge import Bridge
from wadmm.spaces.grid import Grid

_SNAPSHOTS, _PATHS, _SHOWN_PATHS, _FRAMES = 5, 40_000, 12, 41


def panels(bridge: Bridge, path: PathLike | None) -> Figure:
    """Snapshots of the first two axes, in rows, above the paths."""
    with plots.canvas(path, (13, 9.5 if len(bridge.grid.shape) > 1 else 7.5), bridge.writes) as figure:
        above, below = parts(figure)
        draw_snapshots(above, bridge)
        draw_paths(below.subplots(1, min(len(bridge.grid.shape), 2), squeeze=False)[0], bridge)
    return figure


def parts(figure: Figure) -> Any:
    """Room for the snapshots, and for a row below them."""
    return figure.subfigures(2, 1, height_ratios=(3, 1.1))


def animate(bridge: Bridge, path: Any) -> Figure:
    figure = Figure(figsize=(5, 4.4), layout="constrained")
    axes = figure.subplots()

    def draw(t: float) -> None:
        axes.clear()
        _draw_mass(axes, bridge, bridge.snapshot(t)[0])
        axes.set_title(f"t = {t:.3g}")

    if bridge.writes:
        film.write_frames(figure, path, draw, np.linspace(0, bridge.horizon, _FRAMES))
    return figure


def draw_snapshots(figure: Any, bridge: Bridge) -> None:
    """The controlled density, simulated paths with no control, and the control's mean size."""
    times, plane = np.linspace(0, bridge.horizon, _SNAPSHOTS), bridge.plane
    rows, free = figure.subplots(3, _SNAPSHOTS), bridge.simulate(_PATHS, 0, times=times, controlled=False)
    bins = Grid(plane.bounds, np.minimum(plane.shape, 32 if len(plane.shape) > 1 else 100).tolist())
    for (first, second, third), t, states in zip(rows.T, times, free.states, strict=True):
        mass, size = bridge.snapshot(t)
        _draw_mass(first, bridge, mass)
        counts = np.histogramdd(states[:, :2], bins.shape, bins.bounds)[0]
        plots.draw_density(second, bins, counts / _PATHS / bins.cell_volume)
        shown = np.ma.masked_where(mass < 1e-4 * mass.max(), size)
        plots.draw_density(third, plane, shown, label="|u|", cmap=plots.SIZES)
        first.set_title(f"t = {t:.3g}")
        third.set_xlim(first.get_xlim())
    for axes in rows.flat:
        axes.set(xlabel="", ylabel="")
        for bar in axes.child_axes:
            bar.set_ylabel("")
    for axes, name in zip(rows[:, 0], ("controlled", "uncontrolled", "size of the control"), strict=True):
        axes.set_ylabel(name)


def draw_paths(row: Any, bridge: Bridge) -> None:
    """Each coordinate of a few closed-loop paths, against time."""
    paths = bridge.simulate(_SHOWN_PATHS, 0)
    for axis, axes in enumerate(row):
        x = paths.states[..., axis].copy()
        if bridge.grid.periodic[axis]:
            x[1:][np.abs(np.diff(x, axis=0)) > bridge.grid.lengths[axis] / 2] = np.nan
        axes.plot(paths.times, x, linewidth=0.8)
        axes.set(xlabel="t", ylabel=f"{'xy'[axis]}, in closed loop", xlim=(0, bridge.horizon))


def _draw_mass(axes: Any, bridge: Bridge, mass: Array) -> None:
    density = mass / bridge.plane.cell_volume
    if bridge.blocked is not None and bridge.blocked.ndim == 2:
        density = np.ma.masked_where(
            bridge.blocked[:: (every := len(bridge.blocked) // len(mass)), ::every], density
        )
    plots.draw_density(axes, bridge.plane, density)
