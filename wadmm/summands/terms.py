"""A summand tabulated on a space, sorted into the parts that the proximal step treats differently."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple

import numpy as np

from wadmm.checks import Array
from wadmm.spaces.space import Space


class Smooth(NamedTuple):
    """A functional of the flat mass that is known by its value and first variation. It is linearised."""

    value: Callable[[Array], float]
    slope: Callable[[Array], Array]
    quadratic: bool = False


class Power(NamedTuple):
    """weight/(m−1)·∫ρᵐ."""

    weight: float
    m: float


class Counts(NamedTuple):
    """−Σ counts·log(matrix @ mass), with positive counts. The matrix may be sparse."""

    matrix: Any
    counts: Array


class Quadratic(NamedTuple):
    """½·massᵀ·matrix·mass − offsetᵀ·mass, for a matrix that is known to be positive semidefinite."""

    matrix: Array
    offset: Array


class Target(NamedTuple):
    """weight·W²(μ, target). The target lies on its own ``points``, or else on the space's sites."""

    log_mass: Array
    points: Array | None
    weight: float
    epsilon: float
    debias: str


@dataclass
class Terms:
    """Each list holds one entry for each functional of its kind. Arrays are flat."""

    space: Space
    potentials: list[Array] = field(default_factory=list)
    entropies: list[float] = field(default_factory=list)
    powers: list[Power] = field(default_factory=list)
    caps: list[Array] = field(default_factory=list)
    """The largest density in each cell. Zero marks an obstacle."""
    smooth: list[Smooth] = field(default_factory=list)
    likelihoods: list[Counts] = field(default_factory=list)
    quadratics: list[Quadratic] = field(default_factory=list)
    targets: list[Target] = field(default_factory=list)
    varying: list[Callable[[float, Array], Array]] = field(default_factory=list)
    """Potentials that depend on the time and the mass."""
    records: list[dict[str, Any]] = field(default_factory=list)
    """What a result says of each functional. The keys that ``private`` lists hold the user's data."""
    signatures: list[Any] = field(default_factory=list)
    """What a checkpoint of 0.2.0 knows them by."""

    def __add__(self, other: "Terms") -> "Terms":
        return Terms(self.space, *(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)[1:]))

    @property
    def is_linear(self) -> bool:
        """Whether linearising the smooth parts leaves only a potential."""
        return not (self.entropies or self.powers or self.likelihoods or self.quadratics or self.has_cap)

    @property
    def is_empty(self) -> bool:
        """Whether it has nothing that needs a copy: at most obstacles and transports."""
        return self.is_linear and not (self.potentials or self.smooth or self.varying)

    @property
    def has_cap(self) -> bool:
        """Whether a cap does more than mark obstacles."""
        return any(((cap > 0) & (cap < np.inf)).any() for cap in self.caps)

    def stiff(self) -> "Terms":
        """The convex parts that are too stiff to linearise."""
        return Terms(self.space, likelihoods=self.likelihoods, quadratics=self.quadratics)

    def frozen(self, time: float, mass: Array, interactions: bool = False) -> "Terms":
        """These terms with varying potentials, and perhaps interactions, fixed at this time and mass."""
        fixed = [V(time, mass) for V in self.varying]
        fixed += [part.slope(mass) for part in self.smooth if interactions and part.quadratic]
        smooth = [part for part in self.smooth if not (interactions and part.quadratic)]
        return replace(self, potentials=self.potentials + fixed, smooth=smooth, varying=[])

    def value(self, mass: Array) -> float:
        """The functional, without its transports, at a mass that is taken to respect the caps."""
        density = mass / self.space.cell_volume
        return float(
            sum(potential @ mass for potential in self.potentials)
            + sum(weight * (mass @ _log(density)) for weight in self.entropies)
            + sum(weight / (m - 1) * (mass @ density ** (m - 1)) for weight, m in self.powers)
            + sum(part.value(mass) for part in self.smooth)
            + sum(mass @ (matrix @ mass / 2 - offset) for matrix, offset in self.quadratics)
            - sum(counts @ _log(matrix @ mass) for matrix, counts in self.likelihoods)
        )

    def smooth_slope(self, mass: Array) -> Array:
        """The first variation of the smooth parts."""
        return sum((part.slope(mass) for part in self.smooth), np.zeros(len(mass)))

    def explicit_slope(self, mass: Array) -> Array:
        """The part of the first variation that a proximal step holds fixed."""
        return sum(self.potentials, self.smooth_slope(mass))

    def slope(self, mass: Array) -> Array:
        """The whole first variation, where no cap binds."""
        density = mass / self.space.cell_volume
        return (
            self.explicit_slope(mass)
            + sum(weight * (_log(density) + 1) for weight in self.entropies)
            + sum(weight * m / (m - 1) * density ** (m - 1) for weight, m in self.powers)
            + sum(matrix @ mass - offset for matrix, offset in self.quadratics)
            - sum(
                (counts / np.maximum(matrix @ mass, 1e-200)) @ matrix for matrix, counts in self.likelihoods
            )
        )

    def stiffness(self, mass: Array) -> float:
        """κ: the mean change in the first variation of the local parts, for one e-fold of density."""
        powers = (
            weight * m * (mass @ (mass / self.space.cell_volume) ** (m - 1)) for weight, m in self.powers
        )
        return float(sum(self.entropies) + sum(powers))


def _log(values: Array) -> Array:
    return np.log(np.maximum(values, 1e-300))
