"""Mirror symmetries of a problem that is not convex.

A symmetric stationary point may be a saddle. Rounding error would grow there, and the answer would then
depend on the grouping, the ranks and the machine. Holding ζ symmetric keeps the point that the start selects.
"""

from collections.abc import Collection

import numpy as np

from wadmm.checks import Array
from wadmm.consensus.support import Support
from wadmm.runtime.communicator import Communicator
from wadmm.spaces.grid import Grid
from wadmm.summands.terms import Terms


class Mirrors:
    """The axes along which reflection changes neither the start, nor the caps, nor the first variation."""

    def __init__(self, comm: Communicator, support: Support, own: Collection[Terms], start: Array) -> None:
        self._shape, self._axes = support.space.shape, []
        mine = sum(own, Terms(support.space))
        if not (isinstance(support.space, Grid) and comm.total(len(mine.smooth))):
            return
        uneven = start * (2 + np.cos(np.arange(len(start)) ** 1.5))
        probes = [uneven, *(self._reflected(uneven, axis) for axis in range(len(self._shape)))]
        with comm.agreeing():
            slopes = np.array([mine.slope(probe / probe.sum()) for probe in probes])
        slope, *others = support.masked(comm.sum(slopes), 0)
        fixed = [start, *(np.minimum(cap, 1e300) for cap in support.caps)]
        for axis, other in enumerate(others):
            balanced = np.ptp(self._reflected(other, axis) - slope) <= 1e-11 * np.ptp(slope)
            mirrored = all(np.allclose(self._reflected(x, axis), x, rtol=1e-11, atol=0) for x in fixed)
            if comm.agreed(balanced and mirrored):
                self._axes.append(axis)

    def imposed(self, values: Array) -> Array:
        for axis in self._axes:
            values = (values + self._reflected(values, axis)) / 2
        return values

    def _reflected(self, values: Array, axis: int) -> Array:
        return np.flip(values.reshape(self._shape), axis).ravel()
