"""Conjugate gradients on a stack of systems, so that they share each application of a kernel."""

from collections.abc import Callable

import numpy as np

from wadmm.checks import Array
from wadmm.runtime.communicator import ALONE, Communicator


def conjugate_gradients(
    product: Callable[[Array], Array],
    right: Array,
    precondition: Callable[[Array], Array],
    reduction: float,
    most: int,
    comm: Communicator = ALONE,
) -> Array:
    """Solve ``product(x) = right`` row by row.

    Stop when every residual has shrunk by the factor ``reduction``, or after ``most`` products. The
    ranks of ``comm`` solve one system together, and stop together.
    """
    solution, residual, direction = np.zeros_like(right), right.copy(), precondition(right)
    size = _dots(residual, direction)
    enough = reduction**2 * size + 1e-280
    for _ in range(most):
        curved = product(direction)
        length = np.divide(
            size, bend := _dots(direction, curved), out=np.zeros_like(size), where=bend > 1e-290
        )
        solution += length * direction
        residual -= length * curved
        scaled = precondition(residual)
        size, before = _dots(residual, scaled), size
        if comm.agreed((size <= enough).all()):
            break
        direction = scaled + size / (before + 1e-300) * direction
    return solution


def _dots(a: Array, b: Array) -> Array:
    return np.vecdot(a, b)[:, None]
