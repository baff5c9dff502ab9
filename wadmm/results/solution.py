"""The result of a steady problem."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from wadmm import checks
from wadmm.checks import Array
from wadmm.errors import InputError
from wadmm.files import export, nifti
from wadmm.files.atomic import PathLike, check_ending
from wadmm.files.frames import Frame
from wadmm.files.hdf5 import Tree
from wadmm.results.result import RESULT_ENDINGS, Result
from wadmm.spaces.fields import Field, tabulate
from wadmm.spaces.grid import Grid
from wadmm.spaces.space import evaluate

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
        return self._flat @ self._points

    @property
    def covariance(self) -> Array:
        """The covariance matrix of the coordinates, with each cell's mass at its centre."""
        points = self._points
        dimension = points.shape[1]
        rows = zip(self._flat.reshape(-1, len(points)), self.mean.reshape(-1, dimension), strict=True)
        matrices = [((points - mean).T * mass) @ (points - mean) for mass, mean in rows]
        return np.reshape(matrices, (*self._flat.shape[:-1], dimension, dimension))

    def expect(self, f: Field) -> Array:
        """∫f dμ, for a field f. Cells with no mass do not count, even where f is infinite."""
        if callable(f):
            f = evaluate("f", f, tuple(x.reshape(self.space.shape) for x in self._points.T))
        values = tabulate("f", f, self.space).ravel()
        means = [mass @ np.where(mass > 0, values, 0) for mass in self._flat.reshape(-1, len(values))]
        return np.reshape(means, self._flat.shape[:-1])[()]

    def shown(self, density: Array) -> Array:
        """A density with the problem's obstacles masked, for a map."""
        records = [record for summand in self.problem for record in summand]
        walls = (np.isinf(record["V"]) if "V" in record else record.get("obstacles") for record in records)
        blocked = [wall for wall in walls if wall is not None and wall.ndim > 1]
        return np.ma.masked_where(np.any(blocked, axis=0), density) if blocked else density

    @property
    def _points(self) -> Array:
        return self.space.points

    @property
    def _flat(self) -> Array:
        return np.asarray(self.mass).reshape(*self.mass.shape[: -len(self.space.shape)], self.space.size)


@dataclass(eq=False, repr=False, kw_only=True)
class Solution(Measured):
    """A minimiser. ``history`` is a structured array: the residual and its parts, at each iteration.

    A barycenter of NIfTI images keeps their ``frame``. Its moments and draws are in their world coordinates.
    """

    objective: float
    iterations: int
    history: Array
    frame: Tree | None = None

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
        cells = rng.choice(self.space.size, checks.count("n", n, least=0), p=self._flat)
        return self._in_world(self.space.jitter(cells, rng))

    def save(self, path: PathLike) -> None:
        """Write the format that the ending names, whole or not at all. Under ``mpirun`` only the root writes.

        ``.h5`` holds the whole result. The formats of inputs hold only the masses: ``.npy``, ``.npz`` and
        ``.csv`` and, on a grid, ``.nii``, ``.nii.gz``, ``.tif``, and ``.png`` or ``.jpg`` as grey levels.

        Raises:
            InputError: for any other ending, or a format that has too few axes.
        """
        if not Path(path).suffix or check_ending(path, RESULT_ENDINGS + export.ENDINGS) in RESULT_ENDINGS:
            super().save(path)
            return
        frame = self.cells if export.check_fit(path, self.mass.ndim) in export.ON_GRIDS else None
        if self.writes:
            export.write_array(path, self.mass, frame)

    def to_nifti(self) -> Any:
        """The masses as a ``Nifti1Image``, placed as the inputs were, or else as the grid is."""
        export.check_fit("NIfTI.nii", self.mass.ndim)
        return nifti.to_image(self.mass, self.cells)

    @property
    def cells(self) -> Frame:
        """The size and the place of a grid's cells."""
        if self.frame is not None:
            return Frame(**self.frame)
        if not isinstance(self.space, Grid):
            raise InputError(f"an image needs a Grid, not {self.space}: use .npy, .csv or .h5")
        return Frame.along_axes(self.space.spacing, [centres[0] for centres in self.space.centres])

    @property
    def _points(self) -> Array:
        return self._in_world(self.space.points)

    def _in_world(self, points: Array) -> Array:
        return points if self.frame is None else self.cells.to_world(points)

    def plot(self, path: PathLike | None = None) -> "Figure":
        """Draw the density and the residuals: into a file, or else as a pyplot figure."""
        from wadmm.results import plots

        with plots.canvas(path, (10, 4.2), self.writes) as figure:
            left, right = figure.subplots(1, 2)
            plots.draw_density(left, self.space, self.shown(self.density))
            plots.draw_residuals(right, self.history, self.settings["tol"])
        return figure
