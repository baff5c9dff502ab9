"""Versioned HDF5 files that hold a tree of dictionaries, lists, arrays, numbers and text."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from wadmm.checks import Array
from wadmm.errors import InputError
from wadmm.files.atomic import PathLike, publish, replacing, storing
from wadmm.version import __version__

FORMAT = "wadmm"
FORMAT_VERSION = 1

Tree = dict[str, Any]


def write_tree(path: PathLike, tree: Tree) -> None:
    """Write arrays as datasets, scalars as attributes and the rest as groups. None is left out."""
    with replacing(path) as draft, creating(draft) as file:
        write_members(file, tree)


def read_tree(path: PathLike, mapped_from: float = np.inf) -> Tree:
    """Read what `write_tree` wrote. Arrays of ``mapped_from`` bytes or more stay on disk, read-only."""
    with opened(path) as file:
        return read_member(file, mapped_from)


@contextmanager
def creating(path: Path) -> Iterator[Any]:
    """A new file, with its version. Python does the writing, so that a full disk is a plain error."""
    import h5py

    with _Sink(path, "w+") as sink, h5py.File(sink, "w") as file:
        file.attrs.update(format=FORMAT, format_version=FORMAT_VERSION, wadmm_version=__version__)
        yield file
    if sink.failure:
        raise sink.failure


class _Sink(io.FileIO):
    """A file that keeps its first error for later, because HDF5 cannot close a file after one."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        rest = memoryview(data).cast("B")
        size = len(rest)
        try:
            while rest and not self.failure:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.failure = error
        return size

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = self.failure or error
            return size or 0


@contextmanager
def opened(path: PathLike) -> Iterator[Any]:
    """One of wadmm's files, for reading."""
    import h5py

    if not Path(path).is_file():
        raise InputError(f"there is no file {path}")
    try:
        with h5py.File(path, "r", locking=False) as file:
            if str(file.attrs.get("format")) != FORMAT:
                raise InputError(f"{path} was not written by wadmm")
            if file.attrs["format_version"] > FORMAT_VERSION:
                raise InputError(f"{path} needs wadmm {file.attrs['wadmm_version']} or later: upgrade")
            yield file
    except OSError as error:
        raise InputError(f"{path} is not a readable HDF5 file: {error}") from error


def write_members(group: Any, tree: Tree) -> None:
    for key, value in tree.items():
        if isinstance(value, list):
            value = {"length": len(value)} | {str(index): item for index, item in enumerate(value)}
        if isinstance(value, dict):
            write_members(group.create_group(key), value)
        elif isinstance(value, np.ndarray):
            group[key] = value
        elif value is not None:
            group.attrs[key] = value


def read_member(item: Any, mapped_from: float = np.inf) -> Any:
    if not hasattr(item, "items"):
        if item.nbytes >= mapped_from and (offset := item.id.get_offset()):
            return np.memmap(item.file.filename, item.dtype, "r", offset, item.shape)
        return item[...]
    tree = {key: x.item() if isinstance(x, np.generic) else x for key, x in item.attrs.items()}
    tree |= {key: read_member(member, mapped_from) for key, member in item.items()}
    return [tree.get(str(index)) for index in range(tree["length"])] if "length" in tree else tree


class GrowingFile:
    """A file whose arrays of float64 are filled row by row. It is ``NAME.partial.h5`` until it is finished.

    Room is set aside first, and rows are written in place, so the file can be read whenever the writer dies.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.draft = path, path.with_suffix(f".partial{path.suffix}")
        self._offsets: dict[str, int] = {}

    def create(self, tree: Tree, name: str, shape: tuple[int, ...]) -> None:
        """Write the tree, and leave room for one more array."""
        with replacing(self.draft) as draft, creating(draft) as file:
            write_members(file, tree)
            file.create_dataset(name, shape, np.float64, fill_time="never")[(0,) * len(shape)] = 0

    def fill(self, name: str, row: int, values: Array) -> None:
        if name not in self._offsets:
            with opened(self.draft) as file:
                self._offsets[name] = file[name].id.get_offset()
        with storing(self.draft), self.draft.open("r+b") as file:
            file.seek(self._offsets[name] + row * values.nbytes)
            file.write(values.tobytes())

    def sync(self) -> None:
        with storing(self.draft), self.draft.open("rb") as file:
            os.fsync(file.fileno())

    def finish(self, attributes: Tree) -> None:
        """Give attributes their final values, in place, and give the file its name."""
        import h5py

        with storing(self.path):
            with h5py.File(self.draft, "r+", locking=False) as file:
                for name, value in attributes.items():
                    file.attrs.modify(name, value)
            publish(self.draft, self.path)
