"""The wire. A message is two frames: a JSON object, and the bytes of the arrays that it lists."""

import json
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from wadmm.checks import Array
from wadmm.errors import InputError

VERSION = 1
MOST_HEADER_BYTES = 4 * 2**20
MOST_ARRAY_BYTES = 256 * 2**20
CHUNK = 4 * 2**20
"""Bytes of a result file in one reply."""
DTYPES = ("<f8", "<f4", "|u1")

Header = dict[str, Any]


def encode(header: Header, arrays: Sequence[Array] = ()) -> list[bytes]:
    listed = [{"dtype": array.dtype.str, "shape": array.shape} for array in arrays]
    text = json.dumps(header | {"version": VERSION, "arrays": listed}).encode()
    check_size(len(text), sum(array.nbytes for array in arrays))
    return [text, b"".join(array.tobytes() for array in arrays)]


def decode(frames: Sequence[bytes]) -> tuple[Header, list[Array]]:
    """Raises `InputError`, and nothing else, whatever the frames hold."""
    if len(frames) != 2:
        raise InputError(f"a message has two frames, not {len(frames)}")
    check_size(len(frames[0]), len(frames[1]))
    try:
        header = json.loads(frames[0])
    except (ValueError, RecursionError):
        raise InputError("the first frame is not JSON") from None
    if not isinstance(header, dict) or header.pop("version", None) != VERSION:
        raise InputError(f"the first frame must be a JSON object with version {VERSION}")
    if not isinstance(listed := header.pop("arrays", []), list):
        raise InputError("arrays must be a list")
    arrays, start = [], 0
    for entry in listed:
        match entry:
            case {"dtype": dtype, "shape": [*shape]} if dtype in DTYPES and _is_shape(shape):
                if start + (size := math.prod(shape) * np.dtype(dtype).itemsize) > len(frames[1]):
                    raise InputError("the second frame is shorter than the arrays that are listed")
                arrays.append(np.frombuffer(frames[1], dtype, math.prod(shape), start).reshape(shape))
                start += size
            case _:
                raise InputError(f"an array needs a shape, and a dtype among {', '.join(DTYPES)}")
    if start != len(frames[1]):
        raise InputError("the second frame is longer than the arrays that are listed")
    return header, arrays


def _is_shape(shape: list[Any]) -> bool:
    return len(shape) <= 8 and all(type(cells) is int and 0 < cells <= MOST_ARRAY_BYTES for cells in shape)


def check_size(header: int, arrays: int) -> None:
    if header > MOST_HEADER_BYTES:
        raise InputError(f"the message has {header:,} bytes of JSON, and the limit is {MOST_HEADER_BYTES:,}")
    if arrays > MOST_ARRAY_BYTES:
        raise InputError(f"the message has over {MOST_ARRAY_BYTES:,} bytes of arrays: use `wadmm run` for it")


@contextmanager
def local_address(folder: Path) -> Iterator[str]:
    """The service's socket. Its path holds about 100 bytes, so a long one goes through a descriptor."""
    if len(os.fsencode(folder)) < 90:
        yield f"ipc://{folder}/socket"
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield f"ipc:///proc/self/fd/{descriptor}/socket"
    finally:
        os.close(descriptor)
