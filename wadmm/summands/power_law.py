"""A power of the density: porous-medium diffusion."""

from wadmm import checks
from wadmm.spaces.space import Space
from wadmm.summands.summand import BuiltIn
from wadmm.summands.terms import Power, Terms


class PowerLaw(BuiltIn):
    """weight/(m−1)·∫ρᵐ for m > 1, whose gradient flow is the diffusion weight·Δρᵐ."""

    def __init__(self, weight: float, m: float) -> None:
        self.weight = checks.number("weight", weight, least=0)
        self.m = checks.number("m", m, above=1)

    def terms(self, space: Space) -> Terms:
        record = {"kind": "PowerLaw", "weight": self.weight, "m": self.m}
        return Terms(space, powers=[Power(self.weight, self.m)] if self.weight else [], records=[record])
