"""A problem on the wire: its document, with an array in place of each file."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from wadmm.checks import Array
from wadmm.errors import InputError
from wadmm.files.arrays import Raster, read_array, read_records
from wadmm.service.protocol import check_size
from wadmm.spaces.fields import Lazy
from wadmm.spec.problem import Problem
from wadmm.spec.schema import Document, at

MOST_CELLS = 2**24
MOST_SUMMANDS = 10_000
MOST_VALUES = 2**30
"""Of cells times summands, and of cells times snapshots."""


def packed(problem: Problem) -> tuple[Document, list[Array]]:
    """Read the files that a problem names."""
    arrays: list[Array] = []

    def pack(value: Any, invert: bool = False, named: bool = False) -> Any:
        if isinstance(value, dict):
            invert = value.get("invert", invert)
            return {
                key: pack(member, invert, named or key in ("learn", "trajectories"))
                for key, member in value.items()
                if key != "invert"
            }
        if isinstance(value, list):
            return [pack(member, invert, named) for member in value]
        if not isinstance(value, Path):
            return value
        values, *layout = read_records(value) if named else read_array(value, invert)
        if not values.size:
            raise InputError(f"{value} holds no values")
        with np.errstate(all="ignore"):
            arrays.append(
                next(
                    cast
                    for kind in ("u1", "<f4", "<f8")
                    if np.array_equal(cast := values.astype(kind), values, kind != "u1")
                )
            )
        check_size(0, sum(array.nbytes for array in arrays))
        return {"array": len(arrays) - 1, "name": value.name} | dict(
            zip(Raster._fields[1:], layout, strict=True)
        )

    with at(problem.name):
        return pack(problem.document), arrays


def _fits(columns: Any, values: Array) -> bool:
    """Whether this is no description of columns, or one that suits the table."""
    if not isinstance(columns, dict) or values.ndim != 2 or len(columns) != values.shape[1]:
        return columns is None
    return all(
        isinstance(words, list)
        and all(isinstance(word, str) for word in words)
        and (not words or 0 <= column.min() <= column.max() < len(words))
        for words, column in zip(columns.values(), values.T, strict=True)
    )


def _uploaded(name: str, raster: Raster) -> Raster:
    return raster


def unpacked(document: Any, arrays: list[Array], name: str) -> Problem:
    """Check a problem that came over the wire. Nothing in it can name a file on this machine."""

    def locate(reference: Any) -> list[Lazy]:
        match reference:
            case {"array": int(index), "name": str(file), **rest} if 0 <= index < len(arrays):
                columns: Any
                spacing, orientation, columns = map(rest.get, Raster._fields[1:])
                if (
                    isinstance(spacing, list | None)
                    and isinstance(orientation, str | None)
                    and _fits(columns, arrays[index])
                ):
                    raster = Raster(arrays[index], None, orientation, columns).spaced(spacing, file)
                    return [Lazy(_uploaded, file, raster)]
        raise InputError("the service reads no files of its own: they must be uploaded with the problem")

    problem = Problem(document, name, locate)
    cells = getattr(problem.space, "size", 0) or max((array.size for array in arrays), default=1)
    count = max(len(problem.summands), len(document.get("summand", ())))
    sizes = {
        "cells": (cells, MOST_CELLS),
        "summands": (count, MOST_SUMMANDS),
        "cells times summands": (cells * count, MOST_VALUES),
        "cells times snapshots": (cells * math.prod(problem.times.shape), MOST_VALUES),
    }
    for what, (size, most) in sizes.items():
        if size > most:
            raise InputError(f"{name} has {size:,} {what}, and the service's limit is {most:,}")
    problem.shares(1)
    return problem
