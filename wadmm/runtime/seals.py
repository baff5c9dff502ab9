"""Digests of the data that pose a problem, by which a checkpoint knows its own.

Another processor rounds differently, so a digest of the bytes would refuse the same problem on another
node. A `Seal` is the SHA-256 of values that are first sorted into narrow bins. The few values that lie
within rounding of an edge are named in the seal, and sorted into bins shifted by half a width.
"""

import hashlib
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from wadmm.checks import Array
from wadmm.files.hdf5 import Tree

_BIN_BITS = 29  # a bin is 2⁻²³ of a value, so that a change in its seventh digit shows
_SLACK = 2**10  # units in the last place by which two processors' values may differ
_OFFSET = 2**_BIN_BITS // 3  # keeps round numbers, and all of single precision, off the edges
_BLOCK = 2**16


class Seal(NamedTuple):
    """Magnitudes well below ``scale`` count as zero. ``near_edge`` holds flat indices, in order."""

    digest: bytes
    scale: float
    near_edge: Array

    @classmethod
    def of(cls, data: Any) -> "Seal":
        """Seal text, a number or an array."""
        if isinstance(data, str):
            return cls(hashlib.sha256(data.encode()).digest(), 0.0, np.zeros(0, np.int64))
        flat = np.ravel(data)
        scale = _small_magnitude(flat)
        near = [
            start + np.flatnonzero((levels + _SLACK) % 2**_BIN_BITS < 2 * _SLACK)
            for start, levels in _levels(flat, scale)
        ]
        near_edge = np.concatenate([np.zeros(0, np.int64), *near])
        return cls(_digest(flat, np.shape(data), scale, near_edge), scale, near_edge)

    def matches(self, data: Any) -> bool:
        if isinstance(data, str):
            return self.digest == Seal.of(data).digest
        return self.digest == _digest(np.ravel(data), np.shape(data), self.scale, self.near_edge)


def _small_magnitude(flat: Array) -> float:
    """The lower quartile, which neither a wall of 1e30 nor a few cancellations can move."""
    sizes = np.abs(flat[:: 1 + len(flat) // _BLOCK].astype(float))
    sizes = sizes[(sizes > 0) & (sizes < np.inf)]
    return float(np.partition(sizes, len(sizes) // 4)[len(sizes) // 4]) if len(sizes) else 0.0


def _levels(flat: Array, scale: float) -> Iterator[tuple[int, Array]]:
    """Blocks of integers that rise with the values, by one for each unit in the last place."""
    for start in range(0, len(flat), _BLOCK):
        values = flat[start : start + _BLOCK].astype(float)
        sizes = (np.abs(values) + scale).view(np.int64) - np.float64(scale).view(np.int64)
        yield start, np.where(values < 0, -sizes, sizes) + _OFFSET


def _digest(flat: Array, shape: tuple[int, ...], scale: float, near_edge: Array) -> bytes:
    digest = hashlib.sha256(repr(shape).encode())
    for start, levels in _levels(flat, scale):
        first, last = np.searchsorted(near_edge, [start, start + len(levels)])
        levels[near_edge[first:last] - start] += 2 ** (_BIN_BITS - 1)
        digest.update((levels >> _BIN_BITS).astype("<i8", copy=False).data)
    return digest.digest()


def leaves(tree: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """The text, numbers and arrays in nested dictionaries, sequences and generators, by their paths."""
    if isinstance(tree, Mapping | list | tuple | Iterator):
        for key, branch in tree.items() if isinstance(tree, Mapping) else enumerate(tree):
            yield from leaves(branch, f"{name}/{key}")
    elif hasattr(tree, "tocsr"):
        rows = tree.tocsr()
        yield from leaves([repr(rows.shape), rows.data, digest_of(rows.indices, rows.indptr)], name)
    elif tree is not None:
        yield name, tree


def digest_of(*indices: Array) -> str:
    """Text that stands for integers, of which every digit counts."""
    return hashlib.sha256(np.concatenate(indices).astype("<i8").tobytes()).hexdigest()


def packed(seals: dict[str, Seal]) -> Tree:
    """Any number of seals, as five arrays."""
    return {
        "names": np.frombuffer("\n".join(seals).encode(), np.uint8),
        "digests": np.frombuffer(b"".join(seal.digest for seal in seals.values()), np.uint8).reshape(-1, 32),
        "scales": np.array([seal.scale for seal in seals.values()]),
        "near_edge": np.concatenate([seal.near_edge for seal in seals.values()]),
        "bounds": np.cumsum([0, *(len(seal.near_edge) for seal in seals.values())]),
    }


def unpacked(tree: Tree) -> dict[str, Seal]:
    columns = tree["names"].tobytes().decode().split("\n"), tree["digests"], tree["scales"]
    return {
        name: Seal(digest.tobytes(), float(scale), tree["near_edge"][first:last])
        for name, digest, scale, (first, last) in zip(*columns, pairwise(tree["bounds"]), strict=True)
    }
