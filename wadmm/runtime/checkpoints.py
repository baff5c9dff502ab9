"""Checkpoints: named arrays that any number of ranks can write, and any other number resume from."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from wadmm.checks import Array
from wadmm.errors import InputError
from wadmm.files.atomic import PathLike, replacing, writable
from wadmm.files.hdf5 import Tree, creating, opened, read_member, write_members
from wadmm.runtime.communicator import Communicator

_LEAST_INTERVAL = 1.0  # seconds
_OVERHEAD = 0.02  # the share of the time that periodic saving may take


@dataclass(frozen=True)
class Checkpoint:
    """Where a run keeps its state. With ``keep``, the file outlives success, for the caller to remove."""

    path: PathLike
    keep: bool = False


def signature(tree: Any) -> tuple[str, list[float]]:
    """Words and numbers that identify data. Unlike a hash, they survive another machine's rounding."""
    if isinstance(tree, dict | list):
        items = sorted(tree.items()) if isinstance(tree, dict) else list(enumerate(tree))
        parts = [(key, signature(value)) for key, value in items]
        return " ".join(f"{key}({words})" for key, (words, _) in parts), [
            x for _, (_, xs) in parts for x in xs
        ]
    if isinstance(tree, str):
        return tree, []
    values = np.asarray(tree, float).ravel()
    weights, finite = 2 + np.sin(np.arange(len(values)) ** 1.5), np.isfinite(values)
    values = np.where(finite, values, 0)
    size = float(weights @ np.abs(values))
    return str(np.shape(tree)), [size, 2 * size + float(weights @ values), float(weights @ ~finite)]


class Keeper:
    """One rank's part in keeping a checkpoint. Every method but `due` is collective."""

    def __init__(self, comm: Communicator, path: Path, identity: Tree) -> None:
        self._comm, self._path = comm, path
        self._words, numbers = signature(identity)
        self._numbers = np.array(numbers)
        self._next = (
            time.monotonic() + _LEAST_INTERVAL / 4
        )  # early, so that a run that is often killed still gains
        with comm.agreeing():
            found = comm.is_root and writable(path).exists()
            if found:
                self._check()
        self.found = bool(comm.total(found))

    def due(self) -> bool:
        return self._comm.is_root and time.monotonic() > self._next

    def read(self, names: Iterable[str]) -> dict[str, Array]:
        """Those of these arrays that the checkpoint holds."""
        with self._comm.agreeing(), opened(self._path) as file:
            return {name: read_member(file["state"][name]) for name in names if name in file["state"]}

    def fill(self, arrays: dict[str, Array]) -> None:
        """Read straight into these arrays."""
        with self._comm.agreeing(), opened(self._path) as file:
            for name, array in arrays.items():
                if name not in file["state"]:
                    raise InputError(f"checkpoint {self._path} lacks {name}: remove it")
                array[...] = file["state"][name]

    def write(self, own: dict[str, Any]) -> None:
        """Save every rank's arrays. They reach the root one at a time, so that it never holds them all."""
        started, arriving = time.monotonic(), self._comm.collect(own.items())
        with self._comm.agreeing():
            try:
                if self._comm.is_root:
                    with replacing(self._path) as draft, creating(draft) as file:
                        write_members(
                            file,
                            {"kind": "Checkpoint", "problem": np.frombuffer(self._words.encode(), np.uint8)},
                        )
                        write_members(file, {"signature": self._numbers, "state": {}})
                        for name, value in arriving:
                            file["state"][name] = value
            finally:
                for _ in arriving:  # the other ranks send now, even if the root has failed
                    pass
        self._next = time.monotonic() + max(_LEAST_INTERVAL, (time.monotonic() - started) / _OVERHEAD)

    def _check(self) -> None:
        with opened(self._path) as file:
            if file.attrs.get("kind") != "Checkpoint":
                raise InputError(
                    f"checkpoint {self._path} exists, and is not a checkpoint: choose another name"
                )
            same = file["problem"][...].tobytes().decode() == self._words
            if not (same and np.allclose(file["signature"][...], self._numbers, rtol=1e-11, atol=0)):
                raise InputError(
                    f"checkpoint {self._path} belongs to a different problem: remove it, or use another"
                )
