"""The result of a flow, and the recording of its snapshots."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from wadmm.checks import Array
from wadmm.errors import InputError, StorageError
from wadmm.files.atomic import PathLike, writable
from wadmm.files.hdf5 import GrowingFile, Tree, opened
from wadmm.results.result import check_result_name, load
from wadmm.results.solution import Measured
from wadmm.runtime.checkpoints import Keeper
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
    run: int | None = field(default=None, metadata={"stored": False})
    """What marks that file as this trajectory's."""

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
        return (
            super().__reduce_ex__(protocol) if self.source is None else (_streamed, (self.source, self.run))
        )

    @property
    def density(self) -> Any:
        return (
            Densities(self.mass, self.space.cell_volume)
            if isinstance(self.mass, np.memmap)
            else super().density
        )

    def save(self, path: PathLike) -> None:
        if Path(path).resolve() == self.source:
            with suppress(InputError), opened(path) as file:
                if file.attrs.get("run") == self.run:  # it is there already
                    return
        super().save(path)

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
        self._comm, self._shape, self.taken = comm, (len(times), *record["space"].shape), 0
        self._file = None if output is None else GrowingFile(Path(output).resolve())
        self._record: Tree = record | {"times": times, "energy": np.full(len(times), np.nan)}
        self._record |= {"converged": False, "residual": np.nan, "steps": 0, "iterations": 0}
        if output is None:
            if (size := 8 * np.prod(self._shape, dtype=float)) > MOST_IN_MEMORY:
                raise InputError(
                    f"times asks for {size / 1e9:.1f} GB of snapshots: give output=, to stream them to a file"
                )
            self._record["mass"] = np.zeros(self._shape)

    def begin(self) -> None:
        with self._comm.agreeing():
            if self._file and self._comm.is_root:
                check_result_name(writable(self._file.path))
                tree = self._record | {"kind": "Trajectory", "space": self._record["space"].record()}
                self._file.create(tree, "mass", self._shape)

    def add(self, mass: Array, energy: float) -> None:
        self._record["energy"][self.taken] = energy
        if self._file is None:
            self._record["mass"][self.taken] = mass.reshape(self._shape[1:])
        else:
            with self._comm.agreeing():
                if self._comm.is_root:
                    self._file.fill("mass", self.taken, mass)
                    self._file.fill("energy", self.taken, np.array(energy))
        self.taken += 1

    def stored(self) -> dict[str, Array]:
        """The root's snapshots, for a checkpoint. Those that were streamed need only reach the disk."""
        with self._comm.agreeing():
            if self._file and self._comm.is_root:
                self._file.sync()
        held = {"snapshots": self._record["mass"][: self.taken]} if self._file is None else {}
        if self._file and self._file.run is not None:
            held["run"] = np.array(self._file.run)
        return held | {"energies": self._record["energy"][: self.taken]}

    def restore(self, saved: Keeper) -> bool:
        """Take back a checkpoint's snapshots. Return False if they are not to be had."""
        state = saved.read(["energies", "snapshots", "run"])
        taken, intact = len(state["energies"]), "snapshots" in state
        if self._file:
            with self._comm.agreeing():
                intact = self._comm.is_root and self._reopen(self._file, state)
        if not self._comm.total(intact):
            return False
        self.taken, self._record["energy"][:taken] = taken, state["energies"]
        if not self._file:
            self._record["mass"][:taken] = state["snapshots"]
        return True

    def _reopen(self, file: GrowingFile, state: dict[str, Array]) -> bool:
        """Find the checkpoint's own file, and drop the snapshots that it gained after the checkpoint."""
        taken = len(state["energies"])
        if "snapshots" in state or not file.reopen(int(state["run"]) if "run" in state else None):
            return False
        if not (
            np.array_equal(file.read("times"), self._record["times"])
            and np.array_equal(file.read("energy")[:taken], state["energies"])
        ):
            return False
        file.fill("energy", taken, self._record["energy"][taken:])
        return True

    def finish(self, **figures: Any) -> Trajectory:
        figures["converged"] = self.taken == self._shape[0]
        if self._file is None:
            return Trajectory(**self._record | figures, writer=self._comm.is_root)
        with self._comm.agreeing():
            if self._comm.is_root:
                self._file.finish(figures)
        run = self._comm.gather(self._file.run)[0]
        with self._comm.agreeing():
            trajectory = _streamed(self._file.path, run)
        trajectory.writer = self._comm.is_root
        return trajectory


def _streamed(path: Path, run: int | None) -> Trajectory:
    trajectory = load(path)
    if not isinstance(trajectory, Trajectory) or trajectory.run != run:
        raise StorageError(f"{path} no longer holds this trajectory: another run has written there")
    trajectory.source = path
    return trajectory
