"""A drift and a diffusion that were learnt from trajectories."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from wadmm import checks
from wadmm.checks import Array
from wadmm.errors import InputError
from wadmm.files.atomic import PathLike
from wadmm.results.result import Result
from wadmm.spaces.grid import Grid

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_BLOCK = 4096


def activations(layers: list[Array], inputs: Array) -> list[Array]:
    """What each layer takes, and then the outputs, with a row for each case. Biases are layers' last rows.

    The last layer sees the inputs too, so that a linear law needs no hidden unit and extrapolates as one.
    """
    found = [inputs]
    for layer in layers[:-1]:
        values = found[-1] @ layer[:-1]
        values += layer[-1]
        found.append(np.tanh(values, out=values))
    found[-1] = np.hstack([found[-1], inputs])
    return [*found, found[-1] @ layers[-1][:-1] + layers[-1][-1]]


@dataclass(eq=False, repr=False, kw_only=True)
class FittedSDE(Result):
    """dx = f dt + √(2D) dw, where the mean of a few networks of (t, x, u) gives f and log D.

    Its space is the box that the states lay in, and ``controls`` has each input's range. ``losses`` has a row
    for each check: the negative log-likelihood of one step of one state, in training and then held out, less
    that of a constant drift and diffusion. ``standard`` has the inputs' means and deviations, and ``units``
    each state's mean drift, unit of drift and unit of diffusion.
    """

    networks: list[list[Array]]
    standard: Array
    units: Array
    controls: Array
    losses: Array

    def __repr__(self) -> str:
        return (
            f"<FittedSDE of {self.units.shape[1]} state(s) and {len(self.controls)} input(s), with held-out "
            f"loss {self.validation_loss:.4g}>"
        )

    @property
    def validation_loss(self) -> float:
        return float(self.losses[-1, 1])

    @property
    def bounds(self) -> tuple[tuple[float, float], ...]:
        assert isinstance(self.space, Grid)
        return self.space.bounds

    def drift(self, t: ArrayLike, *arrays: ArrayLike) -> Array:
        """f at (t, *x, *u), with a row for each state."""
        outputs, shape = self._outputs(t, arrays, 0)
        return (self.units[0] + self.units[1] * outputs).T.reshape(outputs.shape[1], *shape)

    def diffusion(self, t: ArrayLike, *arrays: ArrayLike) -> Array:
        """D, in the same way."""
        outputs, shape = self._outputs(t, arrays, 1)
        return (self.units[2] * np.exp(outputs)).T.reshape(outputs.shape[1], *shape)

    def summary(self) -> dict[str, Any]:
        return {"converged": self.converged, "validation_loss": self.validation_loss}

    def plot(self, path: PathLike | None = None) -> "Figure":
        """Draw the losses."""
        from wadmm.results import plots

        with plots.canvas(path, (6, 4), self.writes) as figure:
            axes = figure.subplots()
            axes.plot(
                np.linspace(0, self.settings["steps"], len(self.losses)),
                self.losses,
                label=["training", "held out"],
            )
            axes.set(xlabel="step", ylabel="negative log-likelihood, less a constant model's")
            axes.legend(frameon=False)
        return figure

    def _outputs(
        self, t: ArrayLike, arrays: tuple[ArrayLike, ...], half: int
    ) -> tuple[Array, tuple[int, ...]]:
        states = self.units.shape[1]
        if len(arrays) != states + len(self.controls):
            raise InputError(
                f"the model takes the time, {states} state(s) and {len(self.controls)} input(s), not "
                f"{len(arrays)} arrays"
            )
        columns = np.broadcast_arrays(checks.real_array("t", t), *(checks.real_array("x", x) for x in arrays))
        rows = np.empty((columns[0].size, len(columns)), np.float32)
        for place, (column, mean, deviation) in enumerate(zip(columns, *self.standard, strict=True)):
            rows[:, place] = (column.ravel() - mean) / deviation
        halves = [[*net[:-1], net[-1][:, half * states : (half + 1) * states]] for net in self.networks]
        blocks = np.array_split(rows, 1 + len(rows) // _BLOCK)
        means = [np.mean([activations(layers, block)[-1] for layers in halves], axis=0) for block in blocks]
        return np.vstack(means), columns[0].shape
