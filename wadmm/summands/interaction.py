"""Pairwise interaction."""

from wadmm import checks
from wadmm.errors import InputError
from wadmm.spaces.fields import Field, values_of
from wadmm.spaces.space import Function, Space
from wadmm.summands.summand import BuiltIn
from wadmm.summands.terms import Smooth, Terms


class Interaction(BuiltIn):
    """½∬U dμ dμ, where U is a function of the coordinate differences, or an N x N matrix.

    On a grid a function is applied by FFT. Where it is singular, as ln r is at 0, it takes its mean
    over the cell. Only the symmetric part of U has any effect on the functional.
    """

    def __init__(self, U: Function | Field) -> None:
        self.U = U

    def cost(self, space: Space) -> float:
        return 2.0 if callable(self.U) else 1 + space.size / 500

    def terms(self, space: Space) -> Terms:
        if callable(self.U):
            table = space.pair_table("U", self.U)
            potential = space.convolution(table)
        else:
            matrix = checks.finite_array("U", values_of("U", self.U, (space.size, space.size)))
            if matrix.shape != (space.size, space.size):
                raise InputError(
                    f"U has shape {matrix.shape}, but a matrix must be {space.size} x {space.size}"
                )
            table = (matrix + matrix.T) / 2
            potential = table.__matmul__
        smooth = Smooth(lambda mass: mass @ potential(mass) / 2, potential, quadratic=True)
        record = {"kind": "Interaction", "U": table, "private": [] if callable(self.U) else ["U"]}
        return Terms(space, smooth=[smooth], records=[record])
