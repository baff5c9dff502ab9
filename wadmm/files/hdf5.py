"""Versioned HDF5 files that hold a tree of dictionaries, lists, arrays, numbers and text."""

from pathlib import Path
from typing import Any

import numpy as np

from wadmm.errors import InputError
from wadmm.files.atomic import PathLike, replacing
from wadmm.version import __version__

FORMAT = "wadmm"
FORMAT_VERSION = 1

Tree = dict[str, Any]


def write_tree(path: PathLike, tree: Tree) -> None:
    """Write arrays as datasets, scalars as attributes and the rest as groups. None is left out."""
    import h5py

    header = {"format": FORMAT, "format_version": FORMAT_VERSION, "wadmm_version": __version__}
    with replacing(path) as draft, h5py.File(draft, "w", track_order=True) as file:
        _write(file, header | tree)


def read_tree(path: PathLike) -> Tree:
    """Read what `write_tree` wrote."""
    import h5py

    if not Path(path).is_file():
        raise InputError(f"there is no file {path}")
    try:
        with h5py.File(path, "r") as file:
            if str(file.attrs.get("format")) != FORMAT:
                raise InputError(f"{path} was not written by wadmm")
            if file.attrs["format_version"] > FORMAT_VERSION:
                raise InputError(f"{path} needs wadmm {file.attrs['wadmm_version']} or later: upgrade")
            return _read(file)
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


def _read(group: Any) -> Any:
    tree = {key: item.item() if isinstance(item, np.generic) else item for key, item in group.attrs.items()}
    tree |= {key: _read(item) if hasattr(item, "items") else item[...] for key, item in group.items()}
    return [tree.get(str(index)) for index in range(tree["length"])] if "length" in tree else tree
