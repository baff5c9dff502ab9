"""The settings of the two-layer ADMM."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from wadmm import checks
from wadmm.errors import InputError

Filled = Any
"""`Settings` in which the solver has made its choices, so that none is None."""


@dataclass(frozen=True)
class Settings:
    """What the user asked for. None leaves the choice to the solver."""

    tol: float
    max_iter: int
    inner: str = "newton"
    scheme: str = "corrected"
    alpha: float | None = None
    epsilon: float | None = None
    tau: float | None = None
    inner_rounds: int | None = None

    def __post_init__(self) -> None:
        checks.number("tol", self.tol, least=0)
        checks.count("max_iter", self.max_iter)
        checks.choice("inner", self.inner, ("newton", "scaling"))
        checks.choice("scheme", self.scheme, ("corrected", "printed"))
        for name in ("alpha", "epsilon", "tau"):
            checks.positive(name, getattr(self, name))
        if self.inner_rounds is not None:
            checks.count("inner_rounds", self.inner_rounds)
        if self.scheme == "printed" and self.inner != "newton":
            raise InputError("inner must be 'newton' with scheme='printed', which has no scaling form")

    def filled(self, **defaults: Any) -> Filled:
        """These settings, with ``defaults`` where the user made no choice."""
        return replace(
            self, **{name: value for name, value in defaults.items() if getattr(self, name) is None}
        )

    def record(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}
