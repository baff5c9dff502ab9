"""The spaces, fields and tables that a problem file's values stand for."""

from pathlib import Path
from typing import Any

import numpy as np

from wadmm import checks
from wadmm.checks import Array
from wadmm.dynamics.torus import Torus
from wadmm.errors import InputError
from wadmm.files.arrays import File
from wadmm.files.raster import Raster
from wadmm.files.records import Wanted
from wadmm.spaces.cloud import Cloud
from wadmm.spaces.cost import Cost
from wadmm.spaces.fields import Field, Lazy, file_of, loaded, values_of
from wadmm.spaces.grid import Grid
from wadmm.spaces.space import Space
from wadmm.spec.formula import Formula
from wadmm.spec.schema import READING, Document, at

MOST_TIMES = 10**6


def space_of(table: Document) -> Space | Torus:
    def array(key: str) -> Any:
        return values_of(key, _data(table.get(key)), points=key == "points")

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


def field(value: Any, key: str, space: Any) -> Field:
    if isinstance(value, dict) and "formula" in value:
        return formula(value["formula"], key, space)
    return _data(value)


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


def records(value: Any, key: str, wanted: Wanted) -> Raster:
    """These columns of a table. The entry keeps them as its ``records``, which are all that is uploaded."""
    source = _data(value) if isinstance(value, dict) and "file" in value else None
    table = source.records(wanted) if isinstance(source, File) else loaded(key, source)
    if table is None or table.columns is None:
        raise InputError(f"{key} must be a CSV file with a header")
    value["records"] = table
    return table


def _data(value: Any) -> Field:
    """A list as it is, or a file or an upload for its own rank to load."""
    if not isinstance(value, dict):
        return value
    source, options = value["file"], {key: value[key] for key in READING if key in value}
    if isinstance(source, Path):
        return File(source, **options)
    if applied := [key for key in options if key != "spacing" and options[key]]:
        raise InputError(f"{applied[0]} must be applied to {file_of(source)} before it is uploaded")
    return Lazy(_spaced, file_of(source), source, options.get("spacing"))


def _spaced(name: str, upload: Lazy, spacing: Any) -> Raster:
    return upload.load(*upload.args).spaced(spacing, name)
