"""The base of all summands, and their sums."""

from abc import ABC, abstractmethod
from functools import reduce
from operator import add
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wadmm import checks
from wadmm.checks import Array
from wadmm.errors import InputError
from wadmm.spaces.fields import tabulate
from wadmm.spaces.space import Space
from wadmm.summands.terms import Smooth, Terms


class Summand(ABC):
    """A functional F of a probability measure. ``a + b`` is one summand, and so runs on one rank.

    For your own, define `value` and `first_variation`, and test them with `check_summand`. Both get
    the cells' masses in the space's shape; the density is ``mass / space.cell_volume``.
    """

    @abstractmethod
    def value(self, mass: Array, space: Space) -> float:
        """F(μ)."""

    @abstractmethod
    def first_variation(self, mass: Array, space: Space) -> Array:
        """δF/δμ: the derivative of `value` by each cell's mass, up to a constant."""

    def cost(self, space: Space) -> float:
        """The work of one step, where a potential's is 1. It decides which summands share a rank."""
        return 2.0

    def terms(self, space: Space) -> Terms:
        """The summand, tabulated for the solver. Only the rank that owns it calls this."""
        name = type(self).__name__

        def value(mass: Array) -> float:
            return checks.number(f"{name}.value", self.value(mass.reshape(space.shape).copy(), space))

        def slope(mass: Array) -> Array:
            label = f"{name}.first_variation"
            values = tabulate(label, self.first_variation(mass.reshape(space.shape).copy(), space), space)
            return checks.finite_array(label, values).flatten()

        return Terms(space, smooth=[Smooth(value, slope)], records=[{"kind": name}])

    def __add__(self, other: "Summand") -> "Summand":
        return Group(self, other) if isinstance(other, Summand) else NotImplemented

    def __radd__(self, other: Any) -> "Summand":
        return self if isinstance(other, int) and other == 0 else NotImplemented  # so that sum() works


class BuiltIn(Summand):
    """A summand that is defined by its `Terms`."""

    @abstractmethod
    def terms(self, space: Space) -> Terms: ...

    def value(self, mass: ArrayLike, space: Space) -> float:
        terms, flat = explicit(self.terms(space)), tabulate("mass", mass, space).ravel()
        allowed = all((flat / space.cell_volume <= cap * (1 + 1e-9)).all() for cap in terms.caps)
        return terms.value(flat) if allowed else np.inf

    def first_variation(self, mass: ArrayLike, space: Space) -> Array:
        return explicit(self.terms(space)).slope(tabulate("mass", mass, space).ravel()).reshape(space.shape)


def explicit(terms: Terms) -> Terms:
    if terms.targets or terms.varying:
        raise InputError("a Transport or a varying Potential has no formula in the mass alone")
    return terms


class Group(BuiltIn):
    """A sum of summands that takes one proximal step."""

    def __init__(self, *members: Summand) -> None:
        self.members: list[Summand] = []
        for member in members:
            self.members += member.members if isinstance(member, Group) else [member]

    def cost(self, space: Space) -> float:
        return 1 + sum(member.cost(space) - 1 for member in self.members)

    def terms(self, space: Space) -> Terms:
        return reduce(add, (member.terms(space) for member in self.members))


def checked_summands(summands: Any) -> list[Summand]:
    """One summand or several, as a list."""
    listed = list(summands) if np.iterable(summands) else [summands]
    if not listed:
        raise InputError("summands is empty: give at least one")
    for index, summand in enumerate(listed):
        if not isinstance(summand, Summand):
            raise InputError(f"summands[{index}] must be a Summand, such as Potential(V), not {summand!r}")
    return listed
