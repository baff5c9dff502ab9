"""The result of a steady problem."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from wadmm import checks
from wadmm.checks import Array
from wadmm.files.atomic import PathLike
from wadmm.results.result import Result
from wadmm.spaces.fields import Field, tabulate

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(eq=False, repr=False, kw_only=True)
class Measured(Result):
    """A result that holds cell masses, in the space's shape after any leading axes."""

    mass: Array

    @property
    def density(self) -> Array:
        return self.mass / self.space.cell_volume

    @property
    def mean(self) -> Array:
        """The mean of each coordinate."""
        return self._flat @ self.space.points

    @property
    def covariance(self) -> Array:
        """The covariance matrix of the coordinates, with each cell's mass at its centre."""
        points, dimension = self.space.points, len(self.space.coords)
        rows = zip(self._flat.reshape(-1, len(points)), self.mean.reshape(-1, dimension), strict=True)
        matrices = [((points - mean).T * mass) @ (points - mean) for mass, mean in rows]
        return np.reshape(matrices, (*self._flat.shape[:-1], dimension, dimension))

    def expect(self, f: Field) -> Array:
        """∫f dμ, for a field f. Cells with no mass do not count, even where f is infinite."""
        values = tabulate("f", f, self.space).ravel()
        means = [mass @ np.where(mass > 0, values, 0) for mass in self._flat.reshape(-1, len(values))]
        return np.reshape(means, self._flat.shape[:-1])[()]

    def shown(self, density: Array) -> Array:
        """A density with the problem's obstacles masked, for a map."""
        fields = (record.get("V") for records in self.problem for record in records)
        blocked = [np.isinf(V) for V in fields if isinstance(V, np.ndarray) and V.ndim > 1]
        return np.ma.masked_where(np.any(blocked, axis=0), density) if blocked else density

    @property
    def _flat(self) -> Array:
        return np.asarray(self.mass).reshape(*self.mass.shape[: -len(self.space.shape)], self.space.size)


@dataclass(eq=False, repr=False, kw_only=True)
class Solution(Measured):
    """A minimiser. ``history`` is a structured array: the residual and its parts, at each iteration."""

    objective: float
    iterations: int
    history: Array

    def __repr__(self) -> str:
        return (
            f"<Solution on {self.space}: objective {self.objective:.8g}, residual {self.residual:.1e}, "
            f"{'converged in' if self.converged else 'not converged after'} {self.iterations} iterations>"
        )

    def summary(self) -> dict[str, Any]:
        """The headline figures, as plain Python values."""
        figures = {name: getattr(self, name) for name in ("converged", "iterations", "residual", "objective")}
        return figures | {"ranks": self.settings["ranks"]}

    def sample(self, n: int, seed: int | np.random.Generator | None = None) -> Array:
        """``n`` independent draws, as rows. On a grid they are uniform within each cell."""
        rng = np.random.default_rng(seed)
        return self.space.jitter(
            rng.choice(self.space.size, checks.count("n", n, least=0), p=self._flat), rng
        )

    def plot(self, path: PathLike | None = None) -> "Figure":
        """Draw the density and the residuals: into a file, or else as a pyplot figure."""
        from wadmm.results import plots

        with plots.canvas(path, (10, 4.2), self.writes) as figure:
            left, right = figure.subplots(1, 2)
            plots.draw_density(left, self.space, self.shown(self.density))
            plots.draw_residuals(right, self.history, self.settings["tol"])
        return figure
