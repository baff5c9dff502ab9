"""The communicator that the mathematics sees."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import SupportsFloat, TypeVar

import numpy as np

from wadmm.checks import Array

T = TypeVar("T")


class Communicator:
    """A group of ranks. This base class is the group of one, which needs no MPI library.

    Buffers are contiguous float64 arrays, changed in place and returned.
    """

    rank = 0
    size = 1

    @property
    def is_root(self) -> bool:
        return self.rank == 0

    def sum(self, buffer: Array) -> Array:
        """Allreduce by addition."""
        return buffer

    def total(self, number: SupportsFloat) -> float:
        """The sum of one number from each rank."""
        return float(self.sum(np.array([number], np.float64))[0])

    def max(self, buffer: Array) -> Array:
        """Allreduce by maximum."""
        return buffer

    def broadcast(self, buffer: Array) -> Array:
        """Give every rank the root's values."""
        return buffer

    def agreed(self, value: T) -> T:
        """The root's number or truth value.

        Ranks on different processors round differently, so a value that they all compute is not the same
        on all. Whatever decides if a collective is reached must come from here, or from an allreduce.
        """
        return value

    def gather(self, item: T) -> list[T]:
        """Give every rank the item of every rank. It pickles, so keep it out of loops."""
        return [item]

    def merge(self, own: dict[int, T]) -> list[T]:
        """Give every rank the values that all ranks hold, in the order of their keys."""
        merged = {key: value for part in self.gather(own) for key, value in part.items()}
        return [merged[key] for key in sorted(merged)]

    def collect(self, items: Iterable[T]) -> Iterator[T]:
        """Yield every rank's items on the root, one at a time. All ranks must run it to its end."""
        return iter(items)

    def agreeing(self) -> AbstractContextManager[None]:
        """Raise on every rank an `InputError` or `StorageError` that any rank meets in the block.

        The block itself must not communicate.
        """
        return nullcontext()


ALONE = Communicator()
