"""A problem on the wire: its document, with an array in place of each file."""

import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from wadmm.checks import Array
from wadmm.errors import InputError
from wadmm.files.frames import Frame
from wadmm.files.raster import Raster
from wadmm.service.protocol import check_size
from wadmm.spaces.fields import Lazy, loaded
from wadmm.spec.problem import Problem
from wadmm.spec.schema import Document, at
from wadmm.spec.sources import field

MOST_CELLS = 2**24
MOST_SUMMANDS = 10_000
MOST_VALUES = 2**30
"""Of cells times summands, and of cells times snapshots."""


def packed(problem: Problem) -> tuple[Document, list[Array]]:
    """Read the files that a problem names. Of a table of records, only the columns in use are sent."""
    arrays: list[Array] = []

    def pack(value: Any, key: str = "") -> Any:
        if isinstance(value, list):
            return [pack(member, key) for member in value]
        if not isinstance(value, dict):
            return value
        if not isinstance(path := value.get("file"), Path):
            return {name: pack(member, name) for name, member in value.items()}
        source, shape = field(value, key, None), getattr(problem.space, "shape", None)
        raster = value.get("records") or loaded(key, source, shape, points=key == "points")
        if not raster.values.size:
            raise InputError(f"{path} holds no values")
        arrays.append(_narrowed(raster.values))
        check_size(0, sum(array.nbytes for array in arrays))
        frame = raster.frame and {
            name: np.asarray(part).tolist() for name, part in raster.frame.record().items()
        }
        described = {"frame": frame, "columns": raster.columns, "masked": raster.masked}
        return {"file": {"array": len(arrays) - 1, "name": path.name} | described}

    with at(problem.name):
        return pack(problem.document), arrays


def _narrowed(values: Array) -> Array:
    """In the smallest type on the wire that holds them exactly."""
    with np.errstate(all="ignore"):
        casts = (values.astype(kind) for kind in ("u1", "<f4", "<f8"))
        return next(cast for cast in casts if np.array_equal(cast, values, equal_nan=True))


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


def _raster(values: Array, described: dict[Any, Any], name: str) -> Raster:
    """Stored jobs may have a ``spacing`` and NIfTI's letters for the ``orientation``, in place of a frame."""
    frame = described.get("frame") and Frame.recorded(described["frame"], values.ndim)
    raster = Raster(values, frame or None, (), described.get("columns"), bool(described.get("masked")))
    raster = raster.spaced(described.get("spacing"), name)
    if raster.frame and re.fullmatch("[LRPAIS]{3}", letters := str(described.get("orientation"))):
        affine = np.diag([0.0, 0, 0, 1])
        for column, (letter, step) in enumerate(
            zip(letters, np.append(raster.frame.spacing, [1, 1]), strict=False)
        ):
            axis, forwards = divmod("LRPAIS".index(letter), 2)
            affine[axis, column] = step if forwards else -step
        raster = raster._replace(frame=Frame(raster.frame.spacing, affine=affine))
    return raster


def _uploaded(name: str, raster: Raster) -> Raster:
    return raster


def unpacked(document: Any, arrays: list[Array], name: str) -> Problem:
    """Check a problem that came over the wire. Nothing in it can name a file on this machine."""

    def locate(reference: Any) -> list[Lazy]:
        match reference:
            case {"array": int(index), "name": str(file), **rest} if 0 <= index < len(arrays):
                if _fits(rest.get("columns"), arrays[index]):
                    return [Lazy(_uploaded, file, _raster(arrays[index], rest, file))]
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
