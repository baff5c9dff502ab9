"""A rank's transport summands. They need no copy and no dual: each enters the ζ step with its target."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from wadmm.checks import Array
from wadmm.consensus.debiasing import Debiasing
from wadmm.consensus.inner import Leg
from wadmm.consensus.splitting import Variables
from wadmm.runtime.communicator import Communicator
from wadmm.spaces.dense import point_kernel
from wadmm.spaces.kernel import Kernel, log_of, mass_of
from wadmm.spaces.space import Space
from wadmm.summands.terms import Target

BATCH_VALUES = 2**17  # a batch's arrays stay in cache, yet fill two threads
_SINGLE_PRECISION_FROM = 2**27  # values in all targets, from which their logarithms are kept as float32

Family = tuple[float, str]
"""An ε and a kind of debiasing."""


class Batch(NamedTuple):
    """Targets of one family, which go through the kernel together."""

    family: Family
    keys: list[tuple[int, int]]
    """Each target's summand, and its place in that summand."""
    log_mass: Array
    weights: Array
    points: Array | None


def batched(comm: Communicator, own: dict[int, list[Target]]) -> list[Batch]:
    """Stack the targets. The lists are emptied on the way, so that no target is held twice."""
    values = comm.total(sum(target.log_mass.size for targets in own.values() for target in targets))
    precision = np.float32 if values >= _SINGLE_PRECISION_FROM else np.float64
    mine = {target.epsilon for targets in own.values() for target in targets}
    widths, groups = sorted(set().union(*comm.gather(mine))), defaultdict(list)
    for index, targets in own.items():
        for place, target in enumerate(targets):
            apart = None if target.points is None else (index, place)
            epsilon = widths[bisect_left(widths, target.epsilon * (1 - 1e-12))]  # ranks may round it apart
            groups[epsilon, target.debias, apart].append(((index, place), target))
        targets.clear()
    batches = []
    for (epsilon, debias, _), members in groups.items():
        rows = max(1, BATCH_VALUES // members[0][1].log_mass.size)
        while members:
            keys, stack = zip(*members[:rows], strict=True)
            del members[:rows]
            log_mass, weights = (
                np.array([t.log_mass for t in stack], precision),
                np.array([t.weight for t in stack]),
            )
            batches.append(Batch((epsilon, debias), list(keys), log_mass, weights, stack[0].points))
    return batches


class Transports:
    """The variables are each family's log d, which all ranks share, and each target's potential v.

    The penalty of a target with weight w is ρ = 2wε. In warm-up, ε is at least ``least_epsilon``.
    """

    def __init__(
        self, comm: Communicator, space: Space, batches: list[Batch], step_kernel: Kernel | None = None
    ) -> None:
        self._step_kernel = step_kernel
        self.comm, self._space, self.batches = comm, space, batches
        self.weights: dict[Family, float] = defaultdict(float)
        """The total weight of each family, over all ranks."""
        for part in comm.gather([(batch.family, float(batch.weights.sum())) for batch in batches]):
            for family, weight in part:
                self.weights[family] += weight
        self.least_epsilon = min((epsilon for epsilon, _ in self.weights), default=np.inf)
        self.is_step = step_kernel is not None
        self.pinned = any(kind == "pinned" for _, kind in self.weights)
        self._debiased = sorted(family for family in self.weights if family[1] != "none")
        self.shared_names = [f"debiasing/{epsilon!r}/{kind}" for epsilon, kind in self._debiased]
        self.own_names = [f"potential/{index}/{place}" for batch in batches for index, place in batch.keys]
        self._families: dict[Family, Debiasing] = {}

    def start(self, variables: Variables, log_consensus: Array, least_epsilon: float | None) -> None:
        """Take rows in ``variables``, and start them from a consensus, with no force on it."""
        self._variables = variables
        self._row = {
            family: variables.row[name]
            for family, name in zip(self._debiased, self.shared_names, strict=True)
        }
        firsts = [variables.row["potential/{}/{}".format(*batch.keys[0])] for batch in self.batches]
        self.rows = [
            slice(first, first + len(batch.keys)) for first, batch in zip(firsts, self.batches, strict=True)
        ]
        self._build(least_epsilon)
        for family, row in self._row.items():
            variables.before[row] = self._families[family].first(log_consensus)
        for batch, rows in zip(self.batches, self.rows, strict=True):
            variables.before[rows] = self._log_scaling(batch.family, variables.before)

    def sharpen(self, least_epsilon: float | None) -> None:
        """Lower ε, and start from the last step with the same forces."""
        old = [penalties.copy() for penalties in self._penalties]
        self._build(least_epsilon)
        before, after = self._variables.before, self._variables.after
        for batch, rows, was, now in zip(self.batches, self.rows, old, self._penalties, strict=True):
            log_scaling = self._log_scaling(batch.family, after)
            before[rows] = log_scaling + (after[rows] - log_scaling) * (was[0] / now[0])

    def forces(self) -> Iterator[Array]:
        """For each batch, the first variations ρ(v − log d) of its summands after a step."""
        after = self._variables.after
        for batch, rows, penalties in zip(self.batches, self.rows, self._penalties, strict=True):
            yield penalties[:, None] * (after[rows] - self._log_scaling(batch.family, after))

    def impose(self, forces: Iterable[Array]) -> None:
        """Start from these first variations."""
        for rows, penalties, force in zip(self.rows, self._penalties, forces, strict=True):
            self._variables.before[rows] += force / penalties[:, None]

    def weigh_rows(self, total_penalty: float) -> None:
        for family, row in self._row.items():
            self._variables.importance[row] = np.sqrt(0.1 * self._penalty(family) / total_penalty)
        for rows, penalties in zip(self.rows, self._penalties, strict=True):
            self._variables.importance[rows] = np.sqrt(penalties / total_penalty)

    def legs(self) -> list[Leg]:
        before, after = self._variables.before, self._variables.after
        parts = zip(self._kernels, self.batches, self._penalties, self.rows, strict=True)
        return [
            Leg(kernel, batch.log_mass, penalties, before[rows], after[rows])
            for kernel, batch, penalties, rows in parts
        ]

    def pull(self) -> Array:
        """This rank's share of Σρ log d. The root's is all of it."""
        rows = self._row.items() if self.comm.is_root else ()
        return sum(
            (self._penalty(f) * self._variables.before[row] for f, row in rows), np.zeros(self._space.size)
        )

    def debias(self, log_consensus: Array) -> Array | float:
        """Update each d. Return the change that this makes to the pull."""
        before, after = self._variables.before, self._variables.after
        for family, row in self._row.items():
            after[row] = self._families[family].updated(before[row], log_consensus)
        return sum(self._penalty(family) * (after[row] - before[row]) for family, row in self._row.items())

    def marginals(self, log_consensus: Array) -> Iterator[Array]:
        """For each batch, where its plans took the targets' mass before the step matched that to ζ."""
        for rows in self.rows:
            marginals = self._variables.before[rows] - self._variables.after[rows]
            marginals += log_consensus
            yield mass_of(np.minimum(marginals, 1, out=marginals), out=marginals)

    def mismatch(self, log_consensus: Array, consensus: Array) -> float:
        """This rank's share of the mean L1 distance between the marginals and ζ, weighted by ρ."""
        total = 0.0
        for marginals, penalties in zip(self.marginals(log_consensus), self._penalties, strict=True):
            marginals -= consensus
            total += penalties @ np.abs(marginals, out=marginals).sum(1)
        return total / self.penalty

    def copies(self, log_consensus: Array) -> dict[int, Array]:
        pairs = zip(self.batches, self.marginals(log_consensus), strict=True)
        return {
            index: row.reshape(self._space.shape)
            for batch, rows in pairs
            for (index, _), row in zip(batch.keys, rows, strict=True)
        }

    def value(self, mass: Array) -> float:
        """This rank's share of Σ weight·W², from the dual, whose error is of second order in v."""
        if all(batch.family[1] == "step" for batch in self.batches):
            return 0.0
        total, log_mass = 0.0, log_of(mass)
        own_cost = {
            family: self._families[family].self_cost(log_mass[None])
            for family, *_ in self.batches
            if family[1] != "step"
        }
        for batch, leg in zip(self.batches, self.legs(), strict=True):
            if batch.family[1] == "step":
                continue
            log_target, debiasing = (
                np.maximum(batch.log_mass, -300, dtype=float),
                self._families[batch.family],
            )
            cost = leg.potential @ mass + np.vecdot(
                np.exp(log_target), log_target - leg.kernel.log(leg.potential)
            )
            kernel = None
            if batch.points is not None and debiasing.kind != "none":
                kernel = point_kernel(batch.points, batch.points, debiasing.epsilon)
            total += leg.penalty @ (cost - own_cost[batch.family] - debiasing.self_cost(log_target, kernel))
        return total

    def _build(self, least_epsilon: float | None) -> None:
        """``least_epsilon`` is None for the problem itself. Before that, ``"sinkhorn"`` is too fragile."""
        for epsilon, kind in self.weights:
            if least_epsilon is None:
                self._families[epsilon, kind] = Debiasing(
                    self._space, epsilon, kind, self._step_kernel if kind == "step" else None
                )
            else:
                tame = "local" if kind == "sinkhorn" else kind
                self._families[epsilon, kind] = Debiasing(self._space, max(epsilon, least_epsilon), tame)
        self.penalty = sum(map(self._penalty, self.weights))
        """Σρ over all ranks."""
        self._penalties = [2 * self._families[batch.family].epsilon * batch.weights for batch in self.batches]
        self._kernels = [self._kernel(batch) for batch in self.batches]

    def _kernel(self, batch: Batch) -> Kernel:
        debiasing = self._families[batch.family]
        if batch.points is None:
            return debiasing.kernel
        return point_kernel(batch.points, self._space.points, debiasing.epsilon, sharing=len(self.batches))

    def _penalty(self, family: Family) -> float:
        return 2 * self._families[family].epsilon * self.weights[family]

    def _log_scaling(self, family: Family, values: Array) -> Array | float:
        return values[self._row[family]] if family in self._row else 0.0
