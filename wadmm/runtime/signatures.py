"""The weighted sums by which the checkpoints that wadmm 0.2.0 wrote know their problem."""

from pathlib import Path
from typing import Any

import numpy as np

from wadmm.files.hdf5 import opened


def signature(tree: Any) -> tuple[str, list[float]]:
    """Words and numbers that sum up nested dictionaries and lists."""
    if isinstance(tree, dict | list):
        items = sorted(tree.items()) if isinstance(tree, dict) else list(enumerate(tree))
        parts = [(key, signature(value)) for key, value in items]
        return " ".join(f"{key}({words})" for key, (words, _) in parts), [
            x for _, (_, xs) in parts for x in xs
        ]
    if isinstance(tree, str):
        return tree, []
    values = np.asarray(tree, float).ravel()
    weights, finite = 2 + np.sin(np.arange(len(values)) ** 1.5), np.isfinite(values)
    values = np.where(finite, values, 0)
    size = float(weights @ np.abs(values))
    return str(np.shape(tree)), [size, 2 * size + float(weights @ values), float(weights @ ~finite)]


def is_signed(path: Path | None) -> bool:
    """Whether this is a checkpoint that has a signature, and no seals."""
    if path is None or not path.is_file():
        return False
    with opened(path) as file:
        return "signature" in file


def has_signature_of(path: Path, tree: Any) -> bool:
    words, numbers = signature(tree)
    with opened(path) as file:
        same = file["problem"][...].tobytes().decode() == words
        return same and np.allclose(file["signature"][...], numbers, rtol=1e-11, atol=0)
