"""Potential energy."""

from functools import partial

import numpy as np

from wadmm import checks
from wadmm.checks import Array
from wadmm.errors import InputError
from wadmm.spaces.fields import Field, is_model, tabulate
from wadmm.spaces.quadrature import box_means
from wadmm.spaces.space import Function, Space, evaluate
from wadmm.summands.summand import BuiltIn
from wadmm.summands.terms import Terms


class Potential(BuiltIn):
    """∫V dμ. A cell in which V is +inf is an obstacle.

    With ``average=True`` each cell takes the mean of the function V instead of its value at the
    centre, which suits an integrable singularity.
    """

    def __init__(self, V: Field, average: bool = False) -> None:
        if average and not callable(V):
            raise InputError("average=True needs V as a function")
        self.V, self.average = V, average

    @staticmethod
    def varying(V: Function) -> "VaryingPotential":
        """For flows: a finite potential ``V(t, density, *x)``, given the last density."""
        return VaryingPotential(V)

    def cost(self, space: Space) -> float:
        return 1.0

    def terms(self, space: Space) -> Terms:
        if self.average:
            values = box_means("V", self.V, space.points, space.cell_sides).reshape(space.shape)
        else:
            values = tabulate("V", self.V, space)
        checks.refuse("V", np.isnan(values), "is NaN")
        checks.refuse("V", values == -np.inf, "is -inf (for a singularity, use average=True)")
        blocked = values.ravel() == np.inf
        finite = np.where(blocked, 0, values.ravel())
        record = {"kind": "Potential", "V": values, "private": [] if is_model(self.V) else ["V"]}
        caps = [np.where(blocked, 0, np.inf)] if blocked.any() else []
        return Terms(space, potentials=[finite], caps=caps, records=[record])


class VaryingPotential(BuiltIn):
    """See `Potential.varying`."""

    def __init__(self, V: Function) -> None:
        if not callable(V):
            raise InputError("V must be a function of the time, the density and the coordinates")
        self.V = V

    def terms(self, space: Space) -> Terms:
        def at(time: float, mass: Array) -> Array:
            density = mass.reshape(space.shape) / space.cell_volume
            name = f"V(t={time:g}, density, ...)"
            return checks.finite_array(
                name, evaluate(name, partial(self.V, time, density), space.coords)
            ).flatten()

        return Terms(space, varying=[at], records=[{"kind": "Potential.varying"}])
