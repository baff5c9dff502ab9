"""A trained network: a measure on a cloud of neurons."""

import json
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from wadmm import checks
from wadmm.checks import Array
from wadmm.errors import InputError
from wadmm.files.atomic import PathLike
from wadmm.results.solution import Measured

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_BLOCK = 2048
_SOFTNESS = 0.05  # of the floor that keeps probabilities positive


def activation(z: Array) -> Array:
    """σ(z) = z + √(z² + ¼): a smooth rectifier."""
    return z + np.sqrt(z * z + 0.25)


@dataclass(eq=False, repr=False, kw_only=True)
class Network(Measured):
    """f(x) = Σⱼ massⱼ·aⱼ·σ(wⱼ·x + bⱼ), where the space's points are the neurons (w, b, a).

    ``standard`` holds each feature's mean and deviation, and ``rescaling`` each output's mean and then
    their one scale. ``labels`` is JSON: the classes, and the names of the columns.
    """

    standard: Array
    rescaling: Array
    risks: Array
    labels: str
    predictions: Array = field(default_factory=lambda: np.zeros((0, 0)))
    """The outputs for the rows that a problem file asked about."""

    def __repr__(self) -> str:
        return f"<Network of {len(self.mass)} neurons, with risk {self.risks[-1]:.3g}>"

    def described(self, what: str) -> Any:
        return json.loads(self.labels).get(what)

    def outputs(self, X: ArrayLike, weighted: bool = True) -> Array:
        """f at each row. Unless ``weighted``, all neurons count equally."""
        rows, (centre, spread) = checks.finite_array("X", X), self.standard
        if rows.ndim != 2 or rows.shape[1] != len(centre):
            raise InputError(
                f"X has shape {rows.shape}, but the network takes rows of {len(centre)} features"
            )
        inner, bias, outer = np.split(self.space.points, [len(centre), len(centre) + 1], axis=1)
        outer = outer * (self.mass[:, None] if weighted else 1 / len(outer)) * self.rescaling[-1]
        blocks = np.array_split(rows, 1 + len(rows) // _BLOCK)
        return (
            np.vstack([activation((x - centre) / spread @ inner.T + bias.T) @ outer for x in blocks])
            + self.rescaling[:-1]
        )

    def probabilities(self, outputs: Array) -> Array:
        """Least squares estimates the classes' probabilities, so they need only be made positive."""
        chances = np.hstack([1 - outputs, outputs]) if outputs.shape[1] == 1 else outputs
        positive = np.logaddexp(0, chances / _SOFTNESS)
        return positive / positive.sum(1, keepdims=True)

    def answers(self, outputs: Array) -> Array:
        """The likeliest classes, or the values, that these outputs stand for."""
        if (classes := self.described("classes")) is not None:
            return np.array(classes)[self.probabilities(outputs).argmax(1)]
        return outputs[:, 0] if self.described("vector") else outputs

    def predict(self, X: ArrayLike, weighted: bool = True) -> Array:
        return self.answers(self.outputs(X, weighted))

    def summary(self) -> dict[str, Any]:
        figures = {"converged": self.converged, "steps": len(self.risks), "risk": float(self.risks[-1])}
        return figures | {"ranks": self.settings["ranks"]}

    def plot(self, path: PathLike | None = None) -> "Figure":
        """Draw the training risk at each step, and the neurons' masses."""
        from wadmm.results import plots

        with plots.canvas(path, (10, 4), self.writes) as figure:
            left, right = figure.subplots(1, 2)
            left.semilogy(np.arange(len(self.risks)), self.risks, color="firebrick")
            left.set(xlabel="step", ylabel="training risk, for targets of unit variance")
            right.plot(np.sort(self.mass)[::-1] * len(self.mass), ".", color="firebrick")
            right.set(
                xlabel="neuron, heaviest first",
                ylabel="mass, over the mean",
                ylim=(0, 1.1 * self.mass.max() * len(self.mass)),
            )
        return figure
