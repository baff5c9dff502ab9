"""Checkpoints: named arrays that any number of ranks can write, and any other number resume from."""

import time
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from wadmm.checks import Array
from wadmm.errors import InputError
from wadmm.files.atomic import PathLike, replacing, writable
from wadmm.files.hdf5 import Tree, creating, opened, read_member, write_members
from wadmm.runtime.communicator import Communicator
from wadmm.runtime.seals import Seal, leaves, packed, unpacked
from wadmm.runtime.signatures import has_signature_of, is_signed

_LEAST_INTERVAL = 1.0  # seconds
_OVERHEAD = 0.02  # the share of the time that periodic saving may take


@dataclass(frozen=True)
class Checkpoint:
    """Where a run keeps its state. With ``keep``, the file outlives success, for the caller to remove."""

    path: PathLike
    keep: bool = False


@dataclass(frozen=True)
class Identity:
    """What makes a problem the same one. Each part is a tree of text, numbers and arrays.

    Attributes:
        common: what every rank knows.
        own: gives what this rank knows, under names that do not depend on the rank.
        at: gives this rank's coefficients at a time, if they vary.
        signed: gives what the signature in a checkpoint of 0.2.0 covers, if that is not ``common``.
    """

    common: Tree
    own: Callable[[], Tree] = dict
    at: Callable[[float], Any] = lambda time: None
    signed: Callable[[], Tree] | None = None


class Keeper:
    """One rank's part in keeping a checkpoint. Every method but `due` is collective."""

    def __init__(self, comm: Communicator, path: Path, identity: Identity) -> None:
        self._comm, self._path, self._identity = comm, path, identity
        self._seals: dict[str, Seal] = {}
        self._times: list[float] = []
        with comm.agreeing():
            found = comm.is_root and writable(path).exists()
            if found:
                self._check_kind()
            signed = found and is_signed(path)
        self.found, signed = map(bool, comm.sum(np.array([found, signed], float)))
        if signed:
            tree = identity.signed() if identity.signed else identity.common
            with comm.agreeing():
                self._insist(not comm.is_root or has_signature_of(path, tree))
        if self.found and not signed:
            self._check_seals()
        else:
            self._seal(self._fixed_data)
        self._next = time.monotonic() + _LEAST_INTERVAL / 4  # early, so that a run often killed still gains

    def cover(self, times: Iterable[float]) -> None:
        """Note that the state now depends on the coefficients at these times."""
        self._times += (new := [float(each) for each in times])
        self._seal(partial(self._varying_data, new))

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
                array[...] = file["state"][name][...]

    def write(self, own: dict[str, Any]) -> None:
        """Save every rank's arrays. They reach the root one at a time, so that it never holds them all."""
        started, seals = time.monotonic(), dict(ChainMap(*self._comm.collect([self._seals])))
        arriving = self._comm.collect(own.items())
        with self._comm.agreeing():
            try:
                if self._comm.is_root:
                    with replacing(self._path) as draft, creating(draft) as file:
                        problem = {"seals": packed(seals), "covered": np.array(self._times)}
                        write_members(file, {"kind": "Checkpoint", "state": {}} | problem)
                        for name, value in arriving:
                            file["state"][name] = value
            finally:
                for _ in arriving:  # the other ranks send now, even if the root has failed
                    pass
        self._next = time.monotonic() + max(_LEAST_INTERVAL, (time.monotonic() - started) / _OVERHEAD)

    def _fixed_data(self) -> Iterator[tuple[str, Any]]:
        return leaves([self._identity.common if self._comm.is_root else None, self._identity.own()])

    def _varying_data(self, times: list[float]) -> Iterator[tuple[str, Any]]:
        return (leaf for each in times for leaf in leaves(self._identity.at(each), f"t={each!r}"))

    def _seal(self, data: Callable[[], Iterator[tuple[str, Any]]]) -> None:
        with self._comm.agreeing():
            self._seals |= {name: Seal.of(values) for name, values in data()}

    def _check_seals(self) -> None:
        """Every datum of every rank must match its seal, and no seal may be left over."""
        with self._comm.agreeing():
            with opened(self._path) as file:
                seals, self._times = unpacked(read_member(file["seals"])), file["covered"][...].tolist()
            for name, values in chain(self._fixed_data(), self._varying_data(self._times)):
                self._insist(name in seals and seals[name].matches(values))
                self._seals[name] = seals[name]
        self._insist(self._comm.total(len(self._seals)) == len(seals))

    def _check_kind(self) -> None:
        with opened(self._path) as file:
            if file.attrs.get("kind") != "Checkpoint":
                raise InputError(
                    f"checkpoint {self._path} exists, and is not a checkpoint: choose another name"
                )

    def _insist(self, same: bool) -> None:
        if not same:
            raise InputError(
                f"checkpoint {self._path} belongs to a different problem: remove it, or use another"
            )
