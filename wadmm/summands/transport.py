"""The transport cost to a fixed measure."""

from wadmm import checks
from wadmm.checks import Array
from wadmm.errors import InputError
from wadmm.spaces.fields import Field, Samples, cell_masses, file_of, loaded
from wadmm.spaces.kernel import log_of
from wadmm.spaces.space import Space
from wadmm.summands.summand import BuiltIn
from wadmm.summands.terms import Target, Terms

DEBIASINGS = ("none", "local", "sinkhorn")


class Transport(BuiltIn):
    """weight·W²(μ, target), smoothed by a kernel of variance ``epsilon``: by default, a cell's width².

    Smoothing blurs the minimiser, and ``debias`` says what is done about that: ``"none"`` leaves it, as
    POT and OTT-JAX do; ``"local"`` cancels it for all but the finest features; ``"sinkhorn"`` takes the
    Sinkhorn divergence, which is sharper still, but slower.
    """

    def __init__(
        self,
        target: Field | Samples,
        weight: float = 1.0,
        epsilon: float | None = None,
        debias: str = "local",
    ) -> None:
        self.target = target
        self.weight = checks.number("weight", weight, least=0)
        self.epsilon = checks.positive("epsilon", epsilon)
        self.debias = checks.choice("debias", debias, DEBIASINGS)
        self.file = file_of(target)
        self.name = self.file or "target"
        """What messages call the target."""
        self.mask: Array | None = None
        """The cells of the target that count, if not all do."""

    def cost(self, space: Space | None) -> float:
        return 2 + len(self.target.points) / 100 if isinstance(self.target, Samples) else 2.0

    def terms(self, space: Space) -> Terms:
        if self.debias == "sinkhorn" and not space.symmetric:
            raise InputError("debias='sinkhorn' needs a symmetric cost")
        target, points = loaded(self.name, self.target, space.input_shape), None
        if isinstance(target, Samples) and space.keeps_apart(space.checked_points(self.name, target.points)):
            mass, points = target.weights, target.points
        else:
            mass = cell_masses(self.name, target, space, space.input_shape, self.mask)
        epsilon = self.epsilon or space.sharp_epsilon
        record = {"kind": "Transport", "weight": self.weight, "epsilon": epsilon, "debias": self.debias}
        if points is None:
            record["target"] = mass.reshape(space.input_shape)
        else:
            record |= {"target": mass, "points": points}
        if self.file:
            record["file"] = self.file
        record["private"] = ["target", "points", "file"]
        targets = [Target(log_of(mass), points, self.weight, epsilon, self.debias)] if self.weight else []
        return Terms(space, targets=targets, records=[record])
