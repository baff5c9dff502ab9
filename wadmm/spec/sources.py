"""The spaces, fields and tables that a problem file's values stand for."""

from pathlib import Path
from typing import Any

import numpy as np

from wadmm import checks
from wadmm.checks import Array
from wadmm.dynamics.torus import Torus
from wadmm.errors import InputError
from wadmm.files.arrays import Raster, read_array, read_records
from wadmm.spaces.cloud import Cloud
from wadmm.spaces.cost import Cost
from wadmm.spaces.fields import Field, Lazy, file_of, loaded, values_of
from wadmm.spaces.grid import Grid
from wadmm.spaces.space import Space
from wadmm.spec.formula import Formula
from wadmm.spec.schema import Document, at

MOST_TIMES = 10**6


def space_of(table: Document) -> Space | Torus:
    def array(key: str) -> Any:
        return values_of(_data(table.get(key)))

    if table.keys() == {"cost"}:
        return Cost(array("cost"))
    if {"points"} <= table.keys() <= {"points", "volumes"}:
        return Cloud(array("points"), array("volumes"))
    if {"bounds", "shape"} <= table.keys() <= {"bounds", "shape", "periodic"}:
        return Grid(**table)
    if {"angles"} <= table.keys() <= {"angles", "order"}:
        return Torus(**table)
    raise InputError(
        f"give bounds and shape, or points, or cost, or angles; not {', '.join(table) or 'nothing'}"
    )


def field(value: Any, key: str, space: Any, **reading: Any) -> Field:
    if isinstance(value, dict) and "formula" in value:
        return formula(value["formula"], key, space)
    return _data(value, **reading)


def formula(text: str, key: str, space: Any, extra: tuple[str, ...] = (), inputs: int = 0) -> Formula:
    with at(key):
        if isinstance(space, Cloud):
            return Formula(text, len(space.coords), extra)
        if isinstance(space, Grid | Torus):
            return Formula(text, len(space.shape) if isinstance(space, Grid) else space.angles, extra, inputs)
        raise InputError(f"{text[:80]!r} is taken as a formula, which needs a [space] with coordinates")


def times_of(value: Any) -> Array:
    if isinstance(value, dict):
        count = checks.count("count", value["count"], least=2, most=MOST_TIMES)
        return np.linspace(0, checks.number("stop", value["stop"]), count)
    return checks.real_array("times", value)


def records(value: Any, key: str) -> Raster:
    source = value.get("file") if isinstance(value, dict) else None
    table = read_records(source) if isinstance(source, Path) else loaded(source)
    if table is None or table.columns is None:
        raise InputError(f"{key} must be a CSV file with a header")
    return table


def _data(value: Any, invert: bool = False, spacing: Any = None) -> Field:
    """A list as it is, or a file or an upload for its own rank to load."""
    if not isinstance(value, dict):
        return value
    return Lazy(_load, file_of(value["file"]), value["file"], invert, spacing)


def _load(name: str, source: Path | Lazy, invert: bool, spacing: Any) -> Raster:
    if isinstance(source, Lazy) and invert:
        raise InputError(f"{name} must be inverted before it is uploaded")
    return (loaded(source) if isinstance(source, Lazy) else read_array(source, invert)).spaced(spacing, name)
