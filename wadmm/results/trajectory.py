"""The result of a flow, and the recording of its snapshots."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from wadmm.checks import Array
from wadmm.errors import InputError
from wadmm.files.atomic import PathLike, writable
from wadmm.files.hdf5 import Tree, growing
from wadmm.results.result import load
from wadmm.results.solution import Measured
from wadmm.runtime.communicator import Communicator

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_IN_MEMORY = 4 * 2**30
"""Bytes of snapshots that a flow holds without an output file."""


@dataclass(eq=False, repr=False, kw_only=True)
class Trajectory(Measured):
    """``mass[k]`` and ``energy[k]`` belong to ``times[k]``. A flow cut short has only the first few."""

    times: Array
    energy: Array
    steps: int
    iterations: int
    source: Path | None = field(default=None, metadata={"stored": False})
    """The file that it was streamed to."""

    def __post_init__(self) -> None:
        taken = np.count_nonzero(
            ~np.isnan(self.energy)
        )  # a streamed file has room for all that were asked for
        self.times, self.energy, self.mass = self.times[:taken], self.energy[:taken], self.mass[:taken]

    def __repr__(self) -> str:
        reached = f"to t = {self.times[-1]:g}" if len(self.times) else "yet"
        cut = "" if self.converged else ", cut short"
        return (
            f"<Trajectory on {self.space}: {len(self.times)} snapshots {reached}, in {self.steps} steps{cut}>"
        )

    def __reduce_ex__(self, protocol: Any) -> Any:
        return super().__reduce_ex__(protocol) if self.source is None else (_streamed, (self.source,))

    @property
    def density(self) -> Any:
        return (
            Densities(self.mass, self.space.cell_volume)
            if isinstance(self.mass, np.memmap)
            else super().density
        )

    def summary(self) -> dict[str, Any]:
        last = {"time": float(self.times[-1]), "energy": float(self.energy[-1])} if len(self.times) else {}
        counts = {"snapshots": len(self.times), "steps": self.steps, "iterations": self.iterations}
        return {"converged": self.converged} | last | counts | {"ranks": self.settings["ranks"]}

    def plot(self, path: PathLike | None = None) -> "Figure":
        """Draw some snapshots and the energy or, into a ``.gif``, all of them in motion."""
        from wadmm.results import film

        if not len(self.times):
            raise InputError("the trajectory has no snapshot to draw")
        moving = path is not None and Path(path).suffix.lower() == ".gif"
        return (film.animate if moving else film.panels)(self, path)


class Densities:
    """Densities that stay on disk until they are indexed."""

    def __init__(self, mass: Array, volume: float) -> None:
        self._mass, self._volume, self.shape = mass, volume, mass.shape

    def __len__(self) -> int:
        return len(self._mass)

    def __getitem__(self, index: Any) -> Array:
        return np.asarray(self._mass[index]) / self._volume

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return self[:]


class Recorder:
    """Takes snapshots into memory on every rank or, if there is an ``output``, into that file on the root."""

    def __init__(self, comm: Communicator, times: Array, output: PathLike | None, record: Tree) -> None:
        self._comm, self._output, self._taken = comm, None if output is None else Path(output).absolute(), 0
        self._shape = (len(times), *record["space"].shape)
        if output is None and (size := 8 * np.prod(self._shape, dtype=float)) > MOST_IN_MEMORY:
            raise InputError(
                f"times asks for {size / 1e9:.1f} GB of snapshots: give output=, to stream them to a file"
            )
        self._record: Tree = record | {"times": times, "energy": np.full(len(times), np.nan)}
        self._record |= {"converged": False, "residual": np.nan, "steps": 0, "iterations": 0}
        self._file: Any = None
        self._closing = ExitStack()

    def __enter__(self) -> Self:
        if not self._output:
            self._record["mass"] = np.zeros(self._shape)
            return self
        with self._comm.agreeing():
            if self._comm.is_root:
                tree = self._record | {"kind": "Trajectory", "space": self._record["space"].record()}
                self._file = self._closing.enter_context(
                    growing(writable(self._output), tree, "mass", self._shape)
                )
        return self

    def __exit__(self, kind: object, *details: Any) -> None:
        if kind is not None:
            self._closing.__exit__(kind, *details)  # type: ignore[arg-type]

    def add(self, mass: Array, energy: float) -> None:
        store = self._file if self._output else self._record
        if store is not None:
            store["mass"][self._taken] = mass.reshape(self._shape[1:])
            store["energy"][self._taken] = energy
        if self._file is not None:
            self._file.flush()
        self._taken += 1

    def finish(self, **figures: Any) -> Trajectory:
        figures["converged"] = self._taken == self._shape[0]
        if not self._output:
            return Trajectory(**self._record | figures, writer=self._comm.is_root)
        with self._closing:
            if self._file is not None:
                self._file.attrs.update(figures)
        self._comm.total(0)  # the file is whole before any rank opens it
        with self._comm.agreeing():
            trajectory = _streamed(self._output)
        trajectory.writer = self._comm.is_root
        return trajectory


def _streamed(path: Path) -> Trajectory:
    trajectory = load(path)
    trajectory.source = path
    return trajectory
