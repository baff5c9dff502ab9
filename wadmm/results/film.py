"""Pictures of a trajectory."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from wadmm.checks import Array
from wadmm.files.atomic import PathLike, replacing
from wadmm.results import plots

_PANELS, _FRAMES = 6, 200


def panels(trajectory: Any, path: PathLike | None) -> Figure:
    """Evenly chosen snapshots above the energy."""
    chosen = _evenly(len(trajectory.times), _PANELS)
    rows, columns = -(-len(chosen) // 3), min(len(chosen), 3)
    with plots.canvas(path, (10, 2.7 * (rows + 1)), trajectory.writes) as figure:
        layout = figure.add_gridspec(rows + 1, columns)
        for place, index in enumerate(chosen):
            draw_snapshot(figure.add_subplot(layout[place]), trajectory, index)
        draw_energy(figure.add_subplot(layout[-1, :]), trajectory, chosen)
    return figure


def animate(trajectory: Any, path: Any) -> Figure:
    """A GIF of the density beside the energy, each frame to its own scale."""
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2)
    marker = draw_energy(right, trajectory, np.zeros(1, int))

    def draw(index: int) -> None:
        left.clear()
        draw_snapshot(left, trajectory, index)
        marker.set_data(trajectory.times[[index]], trajectory.energy[[index]])

    if trajectory.writes:
        write_frames(figure, path, draw, _evenly(len(trajectory.times), _FRAMES))
    return figure


def write_frames(figure: Figure, path: PathLike, draw: Callable[[Any], None], frames: Array) -> None:
    from matplotlib.animation import PillowWriter

    writer = PillowWriter(fps=10)
    with replacing(path) as draft, writer.saving(figure, draft, dpi=80):
        for frame in frames:
            draw(frame)
            writer.grab_frame()
            figure.set_layout_engine("none")


def draw_snapshot(axes: Any, trajectory: Any, index: int) -> None:
    density = trajectory.density[index]
    plots.draw_density(axes, trajectory.space, trajectory.shown(density), colour_bar=False)
    axes.set_title(f"t = {trajectory.times[index]:.4g}, peak {density.max():.3g}", fontsize=10)


def draw_energy(axes: Any, trajectory: Any, marked: Array) -> Any:
    axes.plot(trajectory.times, trajectory.energy, color="grey")
    axes.set(xlabel="t", ylabel="energy" if trajectory.problem else "∫ρ log ρ")
    return axes.plot(trajectory.times[marked], trajectory.energy[marked], "o", color="firebrick")[0]


def _evenly(count: int, most: int) -> Array:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)
