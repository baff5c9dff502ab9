"""The corrected two-layer ADMM, whose fixed points are stationary for ΣFᵢ whatever α and ε are."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from wadmm.checks import Array
from wadmm.consensus.inner import InnerLayer, Leg
from wadmm.consensus.mu_step import Copy
from wadmm.consensus.penalties import PERIOD, Penalties
from wadmm.consensus.settings import Settings
from wadmm.consensus.splitting import Splitting, Variables
from wadmm.consensus.stopping import Optimality, spread
from wadmm.consensus.support import Support
from wadmm.consensus.symmetry import Mirrors
from wadmm.consensus.transports import BATCH_VALUES, Transports
from wadmm.runtime.checkpoints import Keeper
from wadmm.runtime.communicator import Communicator
from wadmm.spaces.kernel import FlatKernel
from wadmm.summands.terms import Terms

_CONSENSUS, _BLUR = 0, 1
_MEMORY_OF_A_TIME_STEP = 7  # more saves no iterations there
_LARGEST_LEAP = 2.0  # e-folds by which acceleration may move a cell that holds mass
_LARGEST_CORRECTION = 5.0  # more could fill an empty cell, which the weighted step does not see


class Corrected(Splitting):
    """With d[m] the solution of d·Γd = m, one step is

    1. μᵢ = the proximal update of ζ, with νᵢ − ρᵢ log d[ζ] in place of νᵢ;
    2. ζ = the barycentric proximal of the μᵢ, under Σρᵢvᵢ = Σρᵢ log d[μᵢ] + Σνᵢ;
    3. νᵢ ← νᵢ − ρᵢ(vᵢ − log d[μᵢ]).

    The variables are log ζ, log Γd[ζ], each νᵢ/ρᵢ, and those of the transports, which join step 2.
    """

    def __init__(
        self,
        comm: Communicator,
        support: Support,
        own: dict[int, Terms],
        transports: Transports,
        log_start: Array,
        settings: Settings,
        least_epsilon: float | None = None,
        slopes: dict[str, Array] | None = None,
    ) -> None:
        space = support.space
        self.comm, self.support, self.transports = comm, support, transports
        self.settings = settings = settings.filled(epsilon=space.wide_epsilon, tau=0.5, inner_rounds=1)
        self._kernel = FlatKernel() if transports.is_step else space.penalty_kernel(settings.epsilon)
        self.memory = _MEMORY_OF_A_TIME_STEP if transports.is_step else self.memory
        self._sweeps = 1 if comm.agreed(settings.epsilon >= space.wide_epsilon) else 3
        self._floor = min(-30.0, math.log(max(settings.tol, 1e-16) / space.size) - 14)
        self._optimality = Optimality(support)
        steady = () if transports.weights else own.values()
        self._mirrors = Mirrors(comm, support, steady, np.exp(support.settled(log_start, self._floor)))
        self._consensus = np.exp(log_start := self._settle(log_start))

        self._names = names = self._make_copies(own)
        self._blurs = not transports.is_step  # under a flat kernel, d[m] is m itself
        shared = ["consensus", *["blur"] * self._blurs, *transports.shared_names]
        self.variables = Variables(shared, names + transports.own_names, space.size)
        self._duals = slice(len(shared), len(shared) + len(names))
        self.variables.limits = dict.fromkeys(
            [range(1 + self._blurs), range(self._duals.start, self._duals.stop)], _LARGEST_CORRECTION
        )
        before = self.variables.before
        before[_CONSENSUS] = log_start
        if self._blurs:
            first = self._kernel.self_scaling(log_start[None], log_start[None] / 2, 4 * self._sweeps)
            before[_BLUR] = log_start - first
        transports.start(self.variables, log_start, least_epsilon)

        self._slope = np.zeros(space.size)
        if slopes is None:
            self._slope = comm.sum(sum((copy.slope for copy in self._copies), self._slope))
        for name, copy in zip(names, self._copies, strict=True):
            copy.slope = copy.slope if slopes is None else support.masked(slopes.get(name, self._slope), 0)
        self._penalties = Penalties(comm, self._copies, settings.alpha and settings.alpha * settings.epsilon)
        self._penalties.revise(self._consensus, self._slope, transports.penalty, 0)
        for dual, copy, penalty in zip(
            before[self._duals], self._copies, self._penalties.values, strict=True
        ):
            dual[:] = support.masked((self._consensus @ copy.slope - copy.slope) / penalty, 0)
        self._weigh_rows()

    def sharpen(self, least_epsilon: float | None) -> None:
        """Carry on from the last step, with the transports at a lower ε."""
        self.variables.before[:] = self.variables.after
        self.transports.sharpen(least_epsilon)
        self._weigh_rows()

    def local_step(self) -> None:
        before, kernel = self.variables.before, self._kernel
        before[_CONSENSUS] = self._shift = log_consensus = self._settle(before[_CONSENSUS])
        if self._blurs:
            guess = log_consensus - before[_BLUR, None]
            self._shift = kernel.self_scaling(log_consensus[None], guess, self._sweeps)[0]
            self.variables.after[_BLUR] = log_consensus - self._shift
        for copy, penalty, dual in zip(
            self._own.values(), self._penalties.values, before[self._duals], strict=False
        ):
            self._update(copy, penalty, dual)

    def central_step(self) -> None:
        before, after, transports = self.variables.before, self.variables.after, self.transports
        penalties, duals, legs = self._penalties.values, after[self._duals], transports.legs()
        if self._pooled:  # the root holds its dual and its penalty
            held = np.append(before[self._duals.stop - 1], penalties[-1] if self.comm.is_root else 0)
            self._update(self._pooled, self.comm.broadcast(held)[-1], held[:-1])
        log_copies = np.array([copy.log_mass for copy in self._copies]).reshape(duals.shape)
        log_scalings = log_copies - after[_BLUR] if self._blurs else log_copies
        together = max(1, BATCH_VALUES // duals.shape[1])
        for rows in (slice(first, first + together) for first in range(0, len(duals), together)):
            log_scalings[rows] = self._kernel.self_scaling(log_copies[rows], log_scalings[rows], self._sweeps)
            legs.append(Leg(self._kernel, log_copies[rows], penalties[rows], log_scalings[rows], duals[rows]))

        shifts = before[self._duals] + log_scalings
        inner = InnerLayer(self.comm, legs, self._penalties.total + transports.penalty, self._settle)
        after[_CONSENSUS] = log_consensus = inner.solve(penalties @ shifts + transports.pull(), self.settings)
        self._earlier, self._consensus = np.exp(before[_CONSENSUS]), np.exp(log_consensus)
        transports.debias(log_consensus)

        np.subtract(shifts, duals, out=duals)
        duals -= (duals @ self._consensus)[:, None]
        self.support.masked(duals, 0)

    def residuals(self) -> dict[str, float]:
        consensus, transports = self._consensus, self.transports
        slope = sum((forces.sum(0) for forces in transports.forces()), np.zeros(len(consensus)))
        # A likelihood's minimum can be so flat that ζ drifts along it for ever.
        apart = 0.0 if self._stiff_summands else np.abs(consensus - self._earlier).sum()
        if transports.penalty:
            apart = max(self.comm.total(transports.mismatch(self.log_consensus, consensus)), apart)
        for copy in self._copies:
            slope += copy.slope
            apart = np.maximum(apart, np.abs(np.exp(copy.log_mass) - consensus).sum())
        self._slope = self._mirrors.imposed(self.comm.sum(self.support.masked(slope, 0)))
        parts = {"consensus": self.comm.max(np.array([apart]))[0]}
        if transports.is_step:  # its start is seeded, and only cells that hold mass matter
            scale = self._penalties.stiffness + self.support.local.stiffness(consensus) + transports.penalty
            parts |= {"stationarity": spread(self._slope, consensus) / scale, "gap": 0.0}
        else:
            parts |= self._optimality.residuals(
                self._slope, consensus, self._penalties.stiffness + transports.penalty
            )
        self._stalled = max(parts["consensus"], parts["stationarity"]) < parts["gap"] / 20
        return parts

    def retune(self, iteration: int) -> bool:
        if iteration % (4 * PERIOD if self.transports.is_step else PERIOD):
            return False
        old, after = self._penalties.values, self.variables.after
        if changed := self._penalties.revise(
            self._consensus, self._slope, self.transports.penalty, iteration
        ):
            after[self._duals] *= (old / self._penalties.values)[:, None]
            self._weigh_rows()
        if revive := iteration % (4 * PERIOD) == 0 and self.comm.agreed(self._stalled):
            after[_CONSENSUS] = self.comm.broadcast(
                np.log(self._optimality.revived(self._slope, self._consensus))
            )
        return changed or revive

    def cell_importance(self) -> Array:
        return np.sqrt(np.maximum(self._consensus, self._earlier))

    def trust(self, correction: Array) -> float:
        step = self.log_consensus - self.variables.before[_CONSENSUS]
        if self._consensus @ (step * (step + correction)) < 0:
            return 0.0  # going against the step leads to a saddle, or empties a cell that should fill
        matters = np.maximum(self.log_consensus, self.log_consensus + correction) > -15
        return _LARGEST_LEAP / max(_LARGEST_LEAP, float(np.abs(correction * matters).max()))

    @property
    def log_consensus(self) -> Array:
        return self.variables.after[_CONSENSUS]

    def mass(self) -> Array:
        return self.support.mass(self.log_consensus)

    def copies(self) -> dict[int, Array]:
        held = {index: self.support.mass(copy.log_mass) for index, copy in self._held.items()}
        return self.transports.copies(self.log_consensus) | held

    def stored(self) -> dict[str, Any]:
        penalties = zip(self._names, self._penalties.values, strict=True)
        return super().stored() | {f"penalty/{name}": penalty for name, penalty in penalties}

    def restore(self, saved: Keeper, iteration: int) -> None:
        super().restore(saved, iteration)
        penalties = saved.read([f"penalty/{name}" for name in self._names])
        self._penalties.restore(np.array(list(penalties.values())), self._consensus, iteration)
        self._weigh_rows()

    def slopes(self) -> dict[str, Array]:
        """The subgradients of this rank's copies, which can start a neighbouring problem."""
        return {name: copy.slope for name, copy in zip(self._names, self._copies, strict=True)}

    def _make_copies(self, own: dict[int, Terms]) -> list[str]:
        """Give each summand a copy, but several stiff parts one between them. Name their duals."""
        comm, support, consensus = self.comm, self.support, self._consensus
        stiff = [index for index in own if not own[index].stiff().is_empty]
        self._stiff_summands = comm.total(len(stiff))
        self._pooled, self._held = None, {}
        if self._stiff_summands > 1:
            self._pooled = Copy(sum(own.values(), Terms(support.space)).stiff(), support, consensus, comm)
            self._held = dict.fromkeys(stiff, self._pooled)
            own = {index: replace(terms, likelihoods=[], quadratics=[]) for index, terms in own.items()}
        if not (
            self.transports.weights
            or comm.total(sum(not terms.is_empty for terms in own.values()))
            or self._pooled
        ):
            own = {index: replace(terms, potentials=[0 * consensus]) for index, terms in own.items()}
        with comm.agreeing():
            self._own = {
                index: Copy(terms, support, consensus) for index, terms in own.items() if not terms.is_empty
            }
        self._held |= self._own
        named = {f"dual/{index}": copy for index, copy in self._own.items()}
        if self._pooled and comm.is_root:
            named["dual/likelihood"] = self._pooled
        self._copies = list(named.values())
        return list(named)

    def _update(self, copy: Copy, penalty: float, dual: Array) -> None:
        log_consensus = self.variables.before[_CONSENSUS]
        copy.step(self._kernel, log_consensus, penalty, self._shift - dual, self._shift, self._sweeps)

    def _settle(self, log_mass: Array) -> Array:
        return self.support.settled(self._mirrors.imposed(log_mass), self._floor)

    def _weigh_rows(self) -> None:
        total = self._penalties.total + self.transports.penalty
        self.variables.importance[_BLUR : _BLUR + self._blurs] = np.sqrt(0.1)
        self.variables.importance[self._duals] = np.sqrt(self._penalties.values / total)
        self.transports.weigh_rows(total)
