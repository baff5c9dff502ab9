"""A journal of the inputs that were read: for a command's summary, and to check them against each other."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from wadmm.files.frames import Frame, check_aligned
from wadmm.files.raster import Raster


class Entry(NamedTuple):
    name: str
    description: str
    shape: tuple[int, ...]
    frame: Frame | None


_open: ContextVar[tuple[list[Entry], ...]] = ContextVar("journals", default=())


@contextmanager
def journal() -> Iterator[list[Entry]]:
    """A list that gains an entry for each input that is read within the block."""
    entries: list[Entry] = []
    token = _open.set((*_open.get(), entries))
    try:
        yield entries
    finally:
        _open.reset(token)


def enter(entries: Iterable[Entry]) -> None:
    for entry in entries:
        for each in _open.get():
            each.append(entry)


def entered(name: str, raster: Raster) -> Raster:
    enter([Entry(name, raster.description, raster.values.shape, raster.frame)])
    return raster


def check_places(entries: Iterable[Entry]) -> None:
    """Inputs of one shape are matched cell by cell, so those that say where they lie must agree."""
    by_shape = defaultdict(list)
    for entry in entries:
        if entry.frame is not None:
            by_shape[entry.shape].append((entry.name, entry.frame))
    for shape, frames in by_shape.items():
        check_aligned(frames, shape)
