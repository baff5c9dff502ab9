"""The corrected two-layer ADMM, whose fixed points are stationary for ΣFᵢ whatever α and ε are."""

import math
from dataclasses import replace

import numpy as np

from wadmm.checks import Array
from wadmm.consensus.inner import InnerLayer, Leg
from wadmm.consensus.mu_step import Copy
from wadmm.consensus.penalties import PERIOD, Penalties
from wadmm.consensus.settings import Settings
from wadmm.consensus.splitting import Splitting, Variables
from wadmm.consensus.stopping import Optimality
from wadmm.consensus.support import Support
from wadmm.runtime.communicator import Communicator
from wadmm.summands.terms import Terms

_CONSENSUS, _BLUR = 0, 1
_LARGEST_LEAP = 2.0  # e-folds by which acceleration may move a cell that holds mass


class Corrected(Splitting):
    """With d[m] the solution of d·Γd = m, one step is

    1. μᵢ = the proximal update of ζ, with νᵢ − ρᵢ log d[ζ] in place of νᵢ;
    2. ζ = the barycentric proximal of the μᵢ, under Σρᵢvᵢ = Σρᵢ log d[μᵢ] + Σνᵢ;
    3. νᵢ ← νᵢ − ρᵢ(vᵢ − log d[μᵢ]).

    The variables are log ζ, log Γd[ζ], and each νᵢ/ρᵢ.
    """

    largest_correction = 5.0  # more could fill an empty cell, which the weighted step does not see

    def __init__(
        self, comm: Communicator, support: Support, own: dict[int, Terms], start: Array, settings: Settings
    ) -> None:
        space = support.space
        self.comm, self._support, self._indices = comm, support, list(own)
        self.settings = settings = settings.filled(epsilon=space.wide_epsilon, tau=0.5, inner_rounds=1)
        self._kernel = space.kernel(settings.epsilon)
        self._sweeps = 1 if settings.epsilon >= space.wide_epsilon else 3
        self._floor = min(-30.0, math.log(max(settings.tol, 1e-16) / space.size) - 14)

        self._optimality = Optimality(support)
        self._likelihoods = comm.total(sum(bool(terms.likelihoods) for terms in own.values()))
        pooled = self._likelihoods > 1
        if pooled:
            observed = Terms(
                space, likelihoods=[part for terms in own.values() for part in terms.likelihoods]
            )
            own = {index: rest for index in own if not (rest := replace(own[index], likelihoods=[])).is_empty}
        names = [f"dual/{index}" for index in own] + ["dual/likelihood"] * (pooled and comm.is_root)
        self.variables = Variables(["consensus", "blur"], names, space.size)
        before = self.variables.before
        before[_CONSENSUS] = log_start = self._settle(start)
        log_scaling = self._kernel.self_scaling(log_start[None], log_start[None] / 2, 4 * self._sweeps)
        before[_BLUR] = log_start - log_scaling
        self._consensus = np.exp(log_start)
        with comm.agreeing():
            self._own = {index: Copy(terms, support, self._consensus) for index, terms in own.items()}
        self._pooled = Copy(observed, support, self._consensus, comm) if pooled else None
        self._copies = list(self._own.values()) + ([self._pooled] if self._pooled and comm.is_root else [])
        self._slope = comm.sum(sum((copy.slope for copy in self._copies), np.zeros(space.size)))
        fixed = settings.alpha and settings.alpha * settings.epsilon
        self._penalties = Penalties(comm, self._copies, fixed, 0.0)
        self._penalties.revise(self._consensus, self._slope, 0)
        for dual, copy, penalty in zip(before[2:], self._copies, self._penalties.values, strict=True):
            dual[:] = support.masked((self._consensus @ copy.slope - copy.slope) / penalty, 0)
        self._weigh_rows()

    def local_step(self) -> None:
        before, kernel = self.variables.before, self._kernel
        before[_CONSENSUS] = log_consensus = self._settle(before[_CONSENSUS])
        self._shift = kernel.self_scaling(log_consensus, log_consensus - before[_BLUR, None], self._sweeps)[0]
        self.variables.after[_BLUR] = log_consensus - self._shift
        for copy, penalty, dual in zip(self._own.values(), self._penalties.values, before[2:], strict=False):
            self._update(copy, penalty, dual)

    def _update(self, copy: Copy, penalty: float, dual: Array) -> None:
        log_consensus = self.variables.before[_CONSENSUS]
        copy.step(self._kernel, log_consensus, penalty, self._shift - dual, self._shift, self._sweeps)

    def central_step(self) -> None:
        before, after, settings = self.variables.before, self.variables.after, self.settings
        penalties, duals = self._penalties.values, after[2:]
        if self._pooled:
            held = self.comm.broadcast(np.append(before[-1], penalties[-1] if self.comm.is_root else 0))
            self._update(self._pooled, held[-1], held[:-1])
        self._log_copies = np.array([copy.log_mass for copy in self._copies]).reshape(duals.shape)
        self._log_scalings = self._log_copies - after[_BLUR]
        if self._copies:
            self._log_scalings = self._kernel.self_scaling(self._log_copies, self._log_scalings, self._sweeps)
        shifts = before[2:] + self._log_scalings
        legs = (
            [Leg(self._kernel, self._log_copies, penalties, self._log_scalings, duals)]
            if self._copies
            else []
        )
        inner, pull = InnerLayer(self.comm, legs, self._penalties.total, self._settle), penalties @ shifts
        log_consensus = inner.scale(pull, from_guess=True)
        for round in range(settings.inner_rounds):
            if settings.inner == "newton":
                log_consensus = inner.admm(log_consensus, settings.tau)
            elif round:
                log_consensus = inner.scale(pull, from_guess=False)
        after[_CONSENSUS] = log_consensus
        self._earlier, self._consensus = np.exp(before[_CONSENSUS]), np.exp(log_consensus)
        np.subtract(shifts, duals, out=duals)
        duals -= (duals @ self._consensus)[:, None]
        self._support.masked(duals, 0)

    def residuals(self) -> dict[str, float]:
        slope = np.zeros(len(self._consensus))
        # A likelihood's minimum can be so flat that ζ drifts along it for ever.
        apart = 0.0 if self._likelihoods else np.abs(self._consensus - self._earlier).sum()
        for copy in self._copies:
            slope += copy.slope
            apart = np.maximum(apart, np.abs(np.exp(copy.log_mass) - self._consensus).sum())
        self._slope = self.comm.sum(slope)
        parts = {"consensus": self.comm.max(np.array([apart]))[0]}
        parts |= self._optimality.residuals(self._slope, self._consensus, self._penalties.stiffness)
        apart, stationarity, gap = agreed = self.comm.broadcast(np.array(list(parts.values()))).tolist()
        self._stalled = max(apart, stationarity) < gap / 20
        return dict(zip(parts, agreed, strict=True))

    def retune(self, iteration: int) -> bool:
        if iteration % PERIOD:
            return False
        old, after = self._penalties.values, self.variables.after
        if changed := self._penalties.revise(self._consensus, self._slope, iteration):
            after[2:] *= (old / self._penalties.values)[:, None]
            self._weigh_rows()
        if revive := self._stalled and iteration % (4 * PERIOD) == 0:
            after[_CONSENSUS] = np.log(self._optimality.revived(self._slope, self._consensus))
        return changed or revive

    def cell_importance(self) -> Array:
        return np.sqrt(np.maximum(self._consensus, self._earlier))

    def trust(self, correction: Array) -> float:
        log_consensus = self.variables.after[_CONSENSUS]
        step = log_consensus - self.variables.before[_CONSENSUS]
        if self._consensus @ (step * (step + correction)) < 0:
            return 0.0  # going against the step leads to a saddle, or empties a cell that should fill
        matters = np.maximum(log_consensus, log_consensus + correction) > -15
        return _LARGEST_LEAP / max(_LARGEST_LEAP, float(np.abs(correction * matters).max()))

    def mass(self) -> Array:
        return self._support.mass(self.variables.after[_CONSENSUS])

    def copies(self) -> dict[int, Array]:
        held = {index: self._own.get(index, self._pooled) for index in self._indices}
        return {index: self._support.mass(copy.log_mass) for index, copy in held.items() if copy}

    def _settle(self, log_mass: Array) -> Array:
        return self._support.settled(log_mass, self._floor)

    def _weigh_rows(self) -> None:
        self.variables.importance[:] = np.sqrt([1, 0.1, *self._penalties.values / self._penalties.total])
