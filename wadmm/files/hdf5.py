"""Versioned HDF5 files that hold a tree of dictionaries, lists, arrays, numbers and text."""

import io
import os
import secrets
import shutil
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from wadmm.checks import Array
from wadmm.errors import InputError, StorageError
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
    with _stream(path) as stream, _checked(stream, path) as file:
        return read_member(file, stream, mapped_from)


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
    with _stream(path) as stream, _checked(stream, path) as file:
        yield file


def _stream(path: PathLike) -> BinaryIO:
    """Python opens the file, because HDF5 refuses one that this process has open with other locking."""
    if not Path(path).is_file():
        raise InputError(f"there is no file {path}")
    try:
        return open(path, "rb")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


@contextmanager
def _checked(stream: BinaryIO, path: PathLike) -> Iterator[Any]:
    import h5py

    try:
        with h5py.File(stream, "r") as file:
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


def read_member(item: Any, stream: Any = None, mapped_from: float = np.inf) -> Any:
    if not hasattr(item, "items"):
        if item.nbytes >= mapped_from and (offset := item.id.get_offset()):
            return np.memmap(stream, item.dtype, "r", offset, item.shape)
        return item[...]
    tree = {key: x.item() if isinstance(x, np.generic) else x for key, x in item.attrs.items()}
    tree |= {key: read_member(member, stream, mapped_from) for key, member in item.items()}
    return [tree.get(str(index)) for index in range(tree["length"])] if "length" in tree else tree


class GrowingFile:
    """A file whose arrays of float64 are filled row by row. It is ``NAME.partial.h5`` until it is finished.

    Room is set aside first, and rows are written in place, so the file can be read whenever the writer dies.
    The writer keeps the file open, and marks it with a random ``run``. Another run with the same path can
    therefore take the name, but never the file.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.draft = path, path.with_suffix(f".partial{path.suffix}")
        self.run: int | None = None

    def create(self, tree: Tree, name: str, shape: tuple[int, ...]) -> None:
        """Write the tree, and leave room for one more array."""
        run = secrets.randbits(52)
        with replacing(self.draft) as draft, creating(draft) as file:
            write_members(file, tree | {"run": run})
            file.create_dataset(name, shape, np.float64)[(0,) * len(shape)] = 0
        if not self._adopt(run):
            raise StorageError(f"cannot write {self.path}: another run is writing it")

    def reopen(self, run: int | None) -> bool:
        """Go on with the file of this run, whether it was finished or not. Return whether it was found."""
        if self._adopt(run):
            return True
        with suppress(InputError), _stream(self.path) as stream, _checked(stream, self.path) as file:
            if file.attrs.get("run") == run:
                _copy(stream, self.draft)
        return self._adopt(run)

    def read(self, name: str) -> Array:
        with _checked(self._stream, self.draft) as file:
            return file[name][...]

    def fill(self, name: str, row: int, values: Array) -> None:
        """Write whole rows, from this one on."""
        offset, stride = self._layout[name]
        with storing(self.draft):
            self._stream.seek(offset + row * stride)
            self._stream.write(values.tobytes())
            self._stream.flush()

    def sync(self) -> None:
        with storing(self.draft):
            os.fsync(self._stream.fileno())

    def finish(self, attributes: Tree) -> None:
        """Give attributes their final values, in place, and give the file its name."""
        import h5py

        with storing(self.path), self._stream as stream:
            with h5py.File(stream, "r+") as file:
                for name, value in attributes.items():
                    file.attrs.modify(name, value)
            if self.draft.exists() and os.path.samestat(os.fstat(stream.fileno()), self.draft.stat()):
                stream.close()
                publish(self.draft, self.path)
            else:
                _copy(stream, self.path)

    def _adopt(self, run: int | None) -> bool:
        with storing(self.draft), suppress(InputError, FileNotFoundError):
            stream = self.draft.open("r+b")
            weakref.finalize(self, stream.close)
            with _checked(stream, self.draft) as file:
                if file.attrs.get("run") == run:
                    arrays = {name: item for name, item in file.items() if getattr(item, "size", 0)}
                    self._layout = {
                        name: (a.id.get_offset(), a.nbytes // len(a)) for name, a in arrays.items()
                    }
                    self._stream, self.run = stream, run
                    return True
            stream.close()
        return False


def _copy(stream: BinaryIO, path: Path) -> None:
    stream.seek(0)
    with replacing(path) as draft, draft.open("wb") as copy:
        shutil.copyfileobj(stream, copy)
