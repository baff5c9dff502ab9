"""A cap on the density."""

import numpy as np

from wadmm import checks
from wadmm.spaces.fields import Field, is_model, tabulate
from wadmm.spaces.space import Space
from wadmm.summands.summand import BuiltIn
from wadmm.summands.terms import Terms


class Congestion(BuiltIn):
    """The constraint ρ ≤ cap. The cap is one density or a field; +inf lifts it, and 0 is an obstacle."""

    def __init__(self, cap: Field) -> None:
        self.cap = (
            checks.number("cap", cap, above=0) if isinstance(cap, int | float) and cap != np.inf else cap
        )

    def cost(self, space: Space) -> float:
        return 1.5

    def terms(self, space: Space) -> Terms:
        cap = tabulate("cap", self.cap, space)
        checks.refuse("cap", ~(cap >= 0), "is negative or NaN")
        record = {"kind": "Congestion", "cap": self.cap if isinstance(self.cap, float) else cap}
        private = [] if is_model(self.cap) else ["cap"]
        return Terms(space, caps=[cap.ravel()], records=[record | {"private": private}])
