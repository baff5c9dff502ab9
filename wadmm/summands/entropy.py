"""Entropy: linear diffusion."""

from wadmm import checks
from wadmm.spaces.space import Space
from wadmm.summands.summand import BuiltIn
from wadmm.summands.terms import Terms


class Entropy(BuiltIn):
    """weight·∫ρ log ρ, whose gradient flow is the diffusion weight·Δρ."""

    def __init__(self, weight: float = 1.0) -> None:
        self.weight = checks.number("weight", weight, least=0)

    def cost(self, space: Space) -> float:
        return 1.3

    def terms(self, space: Space) -> Terms:
        record = {"kind": "Entropy", "weight": self.weight}
        return Terms(space, entropies=[self.weight] if self.weight else [], records=[record])
