"""One rank's rows, and their share of the risk R = Σ|f(x) − y|²/2n."""

from functools import reduce

import numpy as np

from wadmm.checks import Array
from wadmm.results.network import activation
from wadmm.runtime.compiling import compiled
from wadmm.runtime.threads import in_threads

_BLOCK = 256  # rows; their activations stay in cache
_PRODUCTS_PER_THREAD = 4_000_000


class Shard:
    """``design`` holds standardised features and a column of ones. Both arrays are float32."""

    def __init__(self, design: Array, targets: Array, all_rows: float) -> None:
        self._design, self._targets, self._all_rows = design, targets, all_rows

    def gradient(self, inner: Array, outer: Array, mass: Array) -> Array:
        """The gradient of δR/δμ at each neuron, inner parts and then outer, and last 2R, in one buffer."""
        single = [array.astype(np.float32) for array in (inner, outer, mass[:, None] * outer)]
        parts = {}

        def work(start: int, stop: int) -> None:
            parts[start] = out = np.zeros(inner.size + outer.size + 1)
            _accumulate(self._design[start:stop], self._targets[start:stop], *single, out)

        in_threads(work, len(self._design), grain=1 + _PRODUCTS_PER_THREAD // (inner.size + 20 * len(inner)))
        return reduce(np.add, (parts[start] for start in sorted(parts))) / self._all_rows

    def quadratic(self, inner: Array, outer: Array) -> tuple[Array, Array]:
        """G and r, where R = ½ζᵀGζ − rᵀζ + a constant, as a function of the neurons' masses ζ."""
        gram, overlap = np.zeros((len(inner), len(inner))), np.zeros(outer.shape)
        for first in range(0, len(self._design), 4 * _BLOCK):
            rows = slice(first, first + 4 * _BLOCK)
            hidden = activation(self._design[rows] @ inner.T)
            gram += hidden.T @ hidden
            overlap += hidden.T @ self._targets[rows]
        return gram * (outer @ outer.T) / self._all_rows, np.vecdot(overlap, outer) / self._all_rows


@compiled(
    "void(f4[:, ::1], f4[:, ::1], f4[:, ::1], f4[:, ::1], f4[:, ::1], f8[::1])",
    nogil=True,
    error_model="numpy",
)
def _accumulate(
    design: Array, targets: Array, inner: Array, outer: Array, weighted: Array, out: Array
) -> None:
    neurons = len(outer)
    inner_sum, outer_sum = out[: inner.size].reshape(inner.shape), out[inner.size : -1].reshape(outer.shape)
    block = _BLOCK * (1 + inner.shape[1] // 128)  # wide rows pay for longer products
    slopes = np.empty((block, neurons), np.float32)
    for first in range(0, len(design), block):
        rows = design[first : first + block]
        hidden, slope = np.dot(rows, inner.T), slopes[: len(rows)]
        values, derivatives = hidden.ravel(), slope.ravel()
        for k in range(len(values)):
            root = np.sqrt(values[k] * values[k] + np.float32(0.25))
            values[k] += root
            derivatives[k] = values[k] / root
        miss = np.dot(hidden, weighted) - targets[first : first + block]
        blame = np.dot(miss, outer.T).ravel()
        for k in range(len(values)):
            derivatives[k] *= blame[k]
        inner_sum += np.dot(slope.T, rows)
        outer_sum += np.dot(hidden.T, miss)
        for error in miss.ravel():
            out[-1] += error * error
