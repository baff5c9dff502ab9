"""Anderson acceleration of a splitting, with its history spread over the ranks."""

import math

import numpy as np

from wadmm.checks import Array
from wadmm.consensus.splitting import Splitting

MEMORY_BUDGET = 2 * 2**30
"""Bytes of history over all ranks. Larger problems keep fewer steps, and at least one."""

_CACHE = 8 * 2**20
_DAMPING = 1e-7


class Anderson:
    """Extrapolates from the last few steps to where the weighted step would vanish.

    History is kept as differences, which single precision holds well if room is short. The root keeps that
    of the shared rows. If the step doubles, the last extrapolation is withdrawn and the history forgotten.
    """

    def __init__(self, splitting: Splitting) -> None:
        self._splitting, self._comm = splitting, splitting.comm
        variables = splitting.variables
        self._rows = slice(0 if self._comm.is_root else variables.shared, None)
        size = variables.before[self._rows].size
        self._length: int = variables.before.shape[1]
        values = int(self._comm.total(size))
        self.depth = min(history_depth(values), splitting.memory)
        self._precision = precision = (
            np.float64 if 16 * values * history_depth(values) <= _CACHE else np.float32
        )
        self._step_changes = np.empty((self.depth, size), precision)
        self._end_changes: Array = np.empty((self.depth, size), precision)
        self._work = np.empty(variables.before[self._rows].shape, precision)
        self._gram = np.zeros((self.depth, self.depth))
        self.forget()

    def forget(self) -> None:
        self._steps, self._least = 0, math.inf

    def advance(self) -> None:
        """Set the start of the next step from the one just taken."""
        variables = self._splitting.variables
        before, after, work = variables.before[self._rows], variables.after[self._rows], self._work
        known, newest = min(self._steps, self.depth), (self._steps - 1) % self.depth
        step, changes = work.ravel(), self._step_changes[:known]

        # The newest slots hold the last weighted step and the last correction. Complete their differences.
        np.subtract(after, before, out=work, casting="same_kind")
        if known:
            self._end_changes[newest] += step
        work *= np.asarray(self._splitting.cell_importance(), self._precision)
        work *= variables.importance[self._rows, None]
        products = np.empty(2 * known + 1)
        products[-1] = step @ step
        if known:
            np.subtract(step, changes[newest], out=changes[newest])
            products[:known], products[known:-1] = changes.dot(changes[newest]), changes.dot(step)
        size = self._comm.sum(products)[-1]

        if self._steps > 1 and not size < 4 * self._least:
            np.subtract(after, self._end_changes[newest].reshape(work.shape), out=before)
            self.forget()
        else:
            self._least = min(self._least, size)
            self._gram[newest, :known] = self._gram[:known, newest] = products[:known]
            self._step_changes[self._steps % self.depth] = step
            mix = self._mix(self._gram[:known, :known], products[known:-1], size)
            np.dot(mix, self._end_changes[:known], out=step)
            for rows, limit in variables.limits.items():
                limited = work[max(0, rows.start - self._rows.start) : max(0, rows.stop - self._rows.start)]
                np.clip(limited, -limit, limit, out=limited)
            np.add(after, work, out=before)
            self._end_changes[self._steps % self.depth] = step
            self._steps += 1
        self._comm.broadcast(variables.before[: variables.shared])

    def _mix(self, gram: Array, overlaps: Array, size: float) -> Array:
        """The multiples of the past changes that make up the correction, as the root decides them."""
        mix = np.zeros(len(gram))
        if self._comm.is_root and len(gram):
            damped = gram.copy()
            diagonal = damped.ravel()[:: len(gram) + 1]
            diagonal += _DAMPING * (diagonal + (size + 1e-50))
            mix -= np.linalg.solve(damped, overlaps)
            if self._splitting.variables.limits:
                first_row = self._end_changes[: len(gram), : self._length]
                mix *= self._splitting.trust(mix.astype(self._precision) @ first_row)
        return self._comm.broadcast(mix).astype(self._precision)


def history_depth(values: int) -> int:
    """How many steps of history fit the budget, for variables with this many values in all."""
    useful = min(30, max(8, _CACHE // (16 * values)))  # long histories help, but only pay while in cache
    return max(1, min(useful, MEMORY_BUDGET // (8 * values)))
