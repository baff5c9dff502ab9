"""Versioned HDF5 files that hold a tree of dictionaries, lists, arrays, numbers and text."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from wadmm.errors import InputError
from wadmm.files.atomic import PathLike, publish, replacing
from wadmm.version import __version__

FORMAT = "wadmm"
FORMAT_VERSION = 1

Tree = dict[str, Any]


def write_tree(path: PathLike, tree: Tree) -> None:
    """Write arrays as datasets, scalars as attributes and the rest as groups. None is left out."""
    with replacing(path) as draft:
        _create(draft, tree).close()


@contextmanager
def growing(path: Path, tree: Tree, name: str, shape: tuple[int, ...]) -> Iterator[Any]:
    """Yield an open file that holds the tree, and room for one more array, to be filled and flushed.

    It is ``NAME.partial.h5`` until the block succeeds, so that a crash costs neither it nor an older file.
    """
    draft = path.with_suffix(f".partial{path.suffix}")
    with _create(draft, tree) as file:
        file.create_dataset(name, shape, np.float64, fill_time="never")
        file.flush()
        yield file
    publish(draft, path)


def _create(path: Path, tree: Tree) -> Any:
    import h5py

    file = h5py.File(path, "w", track_order=True, locking=False)
    try:
        _write(
            file, {"format": FORMAT, "format_version": FORMAT_VERSION, "wadmm_version": __version__} | tree
        )
    except BaseException:
        file.close()
        raise
    return file


def read_tree(path: PathLike, mapped_from: float = np.inf) -> Tree:
    """Read what `write_tree` wrote. Arrays of ``mapped_from`` bytes or more stay on disk, read-only."""
    import h5py

    if not Path(path).is_file():
        raise InputError(f"there is no file {path}")
    try:
        with h5py.File(path, "r", locking=False) as file:
            if str(file.attrs.get("format")) != FORMAT:
                raise InputError(f"{path} was not written by wadmm")
            if file.attrs["format_version"] > FORMAT_VERSION:
                raise InputError(f"{path} needs wadmm {file.attrs['wadmm_version']} or later: upgrade")
            return _read(file, mapped_from)
    except OSError as error:
        raise InputError(f"{path} is not a readable HDF5 file: {error}") from error


def _write(group: Any, tree: Tree) -> None:
    for key, value in tree.items():
        if isinstance(value, list):
            value = {"length": len(value)} | {str(index): item for index, item in enumerate(value)}
        if isinstance(value, dict):
            _write(group.create_group(key, track_order=True), value)
        elif isinstance(value, np.ndarray):
            group[key] = value
        elif value is not None:
            group.attrs[key] = value


def _read(item: Any, mapped_from: float) -> Any:
    if not hasattr(item, "items"):
        if item.nbytes >= mapped_from and (offset := item.id.get_offset()):
            return np.memmap(item.file.filename, item.dtype, "r", offset, item.shape)
        return item[...]
    tree = {
        key: value.item() if isinstance(value, np.generic) else value for key, value in item.attrs.items()
    }
    tree |= {key: _read(member, mapped_from) for key, member in item.items()}
    return [tree.get(str(index)) for index in range(tree["length"])] if "length" in tree else tree
