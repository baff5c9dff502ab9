"""What all results share: convergence, the record of the problem, and storage."""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from wadmm.errors import InputError, NotConverged
from wadmm.files.atomic import PathLike, check_ending
from wadmm.files.hdf5 import Tree, read_tree, write_tree
from wadmm.runtime.world import is_root
from wadmm.spaces.cloud import Cloud
from wadmm.spaces.cost import Cost
from wadmm.spaces.grid import Grid
from wadmm.spaces.space import Space

RECORD_BUDGET = 64 * 2**20
"""Bytes of tabulated fields that a result keeps. Of the arrays that do not fit, it keeps the shapes."""

RESULT_ENDINGS = (".h5", ".hdf5")
PICTURE_ENDINGS = (".png", ".jpg", ".jpeg", ".pdf", ".svg")

_MAPPED_FROM = 64 * 2**20  # bytes
_SPACES = {"Grid": Grid, "Cloud": Cloud, "Cost": Cost}


@dataclass(eq=False, repr=False, kw_only=True)
class Result:
    """``problem`` has, for each summand, the records of its functionals. ``settings`` are as used."""

    space: Space
    converged: bool
    residual: float
    settings: dict[str, Any]
    problem: list[list[Tree]]
    writer: bool | None = field(default=None, metadata={"stored": False})
    """Whether this is the root's copy of a result that every rank holds."""

    kinds: ClassVar[dict[str, type["Result"]]] = {}

    def __init_subclass__(cls) -> None:
        Result.kinds[cls.__name__] = cls

    def save(self, path: PathLike) -> None:
        """Write the result as HDF5, whole or not at all. Under ``mpirun`` only the root writes.

        Raises:
            InputError: if the path has an ending, and it is not ``.h5`` or ``.hdf5``.
        """
        check_result_name(path)
        if self.writes:
            stored = {f.name: getattr(self, f.name) for f in fields(self) if f.metadata.get("stored", True)}
            write_tree(path, stored | {"kind": type(self).__name__, "space": self.space.record()})

    @property
    def writes(self) -> bool:
        return is_root() if self.writer is None else self.writer

    def or_raise(self, shortfall: str | None, strict: bool) -> Self:
        """This result or, if it fell short and ``strict`` is set, `NotConverged`."""
        if shortfall and strict:
            raise NotConverged(f"{shortfall} The best result is this error's .solution.", self)
        return self


def check_result_name(path: PathLike) -> None:
    """Refuse to write HDF5 under the ending of another format."""
    if Path(path).suffix:
        check_ending(path, RESULT_ENDINGS)


def load(path: PathLike) -> Any:
    """Read a result that `save` wrote. Very large arrays stay on disk, and are read-only."""
    tree = read_tree(path, _MAPPED_FROM)
    try:
        kind, space = Result.kinds[tree["kind"]], tree["space"]
        tree["space"] = _SPACES[space.pop("kind")](**space)
        return kind(**{f.name: tree[f.name] for f in fields(kind) if f.name in tree})
    except (KeyError, TypeError) as error:
        raise InputError(f"{path} does not hold a whole result: {error} is missing") from error


def abridged(record: Tree, budget: float, keep_inputs: bool) -> Tree:
    """What a result keeps of a functional's record.

    The user's data are left out unless ``keep_inputs``, and so are arrays of more than ``budget`` bytes. An
    array leaves its shape, and a potential its obstacles, which the result's empty cells show in any case.
    """
    kept: Tree = {}
    private = () if keep_inputs else record.get("private", ())
    for name, value in record.items():
        if not isinstance(value, np.ndarray):
            kept |= {} if name in ("private", *private) else {name: value}
        elif value.nbytes <= budget and name not in private:
            kept[name] = value.copy()
        else:
            kept[f"{name}_shape"] = np.array(value.shape)
            if name == "V" and np.isinf(value).any():
                kept["obstacles"] = np.isinf(value)
    return kept
