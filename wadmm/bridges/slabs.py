"""A bridge as a consensus of time slabs, each of which agrees with its neighbours on a marginal.

A slab with transition kernel K holds the plan π = diag(a)·K·diag(b), whose marginals are p and q. Its
summand is KL(π|K) − ½Σp log p − ½Σq log q: without the two entropies, the sum would count each shared
marginal's twice. A KL penalty of weight ½ cancels them, and the ADMM step is then, at each junction,

    a ← √(a · Kᵀa of the slab before)        b ← √(b · Kb of the slab after).

The first and last slabs meet the end measures exactly, so one slab alone is the classical iteration.
"""

from typing import Any, NamedTuple

import numpy as np

from wadmm.checks import Array
from wadmm.consensus.splitting import Splitting, Variables
from wadmm.dynamics.chain import Chain, product
from wadmm.dynamics.coefficients import check_size
from wadmm.dynamics.factors import Factors, quotient
from wadmm.dynamics.generator import NOTHING
from wadmm.runtime.communicator import Communicator
from wadmm.spaces.kernel import log_of

_FLOOR = -1e9  # stands for −inf among the accelerated variables


class Ends(NamedTuple):
    """The masses to start from and to reach, and the most that a cell may hold between them."""

    initial: Array
    final: Array
    cap: Array | None = None


class Guess(NamedTuple):
    """The last backward factor is final·exp(pull). ``brakes`` are as for `Factors`."""

    pull: Array
    brakes: dict[int, Array]

    def factors(self, chain: Chain, ends: Ends) -> Factors:
        return Factors(chain, ends.initial, log_of(ends.final) + self.pull, self.brakes)


class Slabs(Splitting):
    """``count`` slabs, of which this rank has those in ``own``."""

    def __init__(
        self, comm: Communicator, chain: Chain, ends: Ends, guess: Guess, count: int, own: list[int]
    ) -> None:
        self.comm, self._chain, self._ends, self._count, self._own = comm, chain, ends, count, sorted(own)
        check_size(
            "the slabs' state", 8.0 * chain.grid.size * (2 * count - 1 + chain.steps * (ends.cap is not None))
        )
        self._logs: list[Any] = [None if end is None else log_of(end) for end in ends]
        self._edges = [chain.steps * slab // count for slab in range(count + 1)]
        start, factors = {}, guess.factors(chain, ends)
        for slab in self._own:
            first, last = self._edges[slab : slab + 2]
            if slab:
                start[f"a {slab}"] = factors.forward(first)
            start[f"b {slab}"] = guess.pull if last == chain.steps else factors.backward(last)
            start |= {f"brake {k}": guess.brakes.get(k, np.zeros(1)) for k in self._capped(slab)}
        self.variables = Variables([], list(start), chain.grid.size)
        self.variables.limits[range(len(start))] = 1e3
        for name, values in start.items():
            self.variables.before[self.variables.row[name]] = values.ravel().clip(_FLOOR)
        self._weights = np.zeros(self.variables.before.shape, np.float32)
        self._shared = np.zeros((2 * count - 1, *chain.grid.shape))
        """For each junction, φ̂ from the slab before and φ from the one after; then the last marginal."""
        self._copies: dict[int, Array] = {}
        self._misses = np.zeros(3)

    def local_step(self) -> None:
        self._shared[:], self._misses[:] = 0, 0
        for slab in self._own:
            self._sweep(slab)

    def central_step(self) -> None:
        shared = self.comm.sum(self._shared)
        for slab in self._own:
            for name, junction, side in ((f"a {slab}", slab - 1, 0), (f"b {slab}", slab, 1)):
                if 0 <= junction < self._count - 1:
                    factors, old = shared[2 * junction : 2 * junction + 2], self._value(name)
                    agreed = product(factors[0], factors[1])
                    self._miss(1, product(old, factors[1 - side]), agreed)
                    self._update(name, (old + factors[side]) / 2, agreed)
        self.comm.max(self._misses)

    def residuals(self) -> dict[str, float]:
        return dict(zip(("target", "consensus", "cap"), self._misses.tolist(), strict=True))

    def mass(self) -> Array:
        return self._shared[-1].copy()

    def copies(self) -> dict[int, Array]:
        return self._copies

    def cell_importance(self) -> Array:
        return self._weights

    def stored(self) -> dict[str, Any]:
        """Only what the factors can be rebuilt from, so that any number of slabs can resume."""
        kept = {name: self._value(name) for name in self.variables.row if name.startswith("brake")}
        if self._count - 1 in self._own:
            kept["pull"] = self._value(f"b {self._count - 1}")
            kept["steps"] = np.array(self._chain.steps)
            kept["method"] = np.frombuffer(self._chain.method.encode(), np.uint8)
        return kept

    def restore(self, saved: Any, iteration: int) -> None:
        """The guess has done it."""

    def guess(self) -> Guess:
        """The variables that the last residuals describe, on every rank."""
        held = {name: array for part in self.comm.gather(self.stored()) for name, array in part.items()}
        brakes = {
            k: np.minimum(held[f"brake {k}"], 0) for k in range(self._chain.steps) if f"brake {k}" in held
        }
        return Guess(held["pull"].copy(), brakes)

    def costs(self, guess: Guess) -> tuple[float, float]:
        """As `Factors.costs` gives them."""
        return guess.factors(self._chain, self._ends).costs(self._ends.final)

    def _sweep(self, slab: int) -> None:
        chain, (first, last), capped = self._chain, self._edges[slab : slab + 2], self._capped(slab)
        log_initial, log_final, log_cap = self._logs
        v = end = self._value(f"b {slab}") + (log_final if last == chain.steps else 0)
        later = {}
        for k in range(last, first, -1):
            if k in capped:
                later[k], v = v, v + np.minimum(self._value(f"brake {k}"), 0)
            v = chain.backward(v, k - 1)
        if slab:
            self._shared[2 * slab - 1] = v.clip(_FLOOR)
        v = self._value(f"a {slab}") if slab else quotient(log_initial, v)
        for k in range(first + 1, last + 1):
            v = chain.forward(v, k - 1)
            if k in capped:
                old, new = np.minimum(self._value(f"brake {k}"), 0), _brake(v + later[k], log_cap)
                self._miss(2, product(v + old, later[k]), mass := product(v + new, later[k]))
                self._update(f"brake {k}", new, mass, level=False)
                v = v + new
        self._copies[slab] = reached = product(v, end)
        if last < chain.steps:
            self._shared[2 * slab] = v.clip(_FLOOR)
        else:
            self._shared[-1] = reached
            self._miss(0, reached, self._ends.final)
            self._update(f"b {slab}", np.where(v > _FLOOR / 2, -v, 0), self._ends.final)

    def _capped(self, slab: int) -> range:
        """The nodes whose brakes belong to a slab."""
        first, last = self._edges[slab : slab + 2]
        return range(0) if self._ends.cap is None else range(first + 1, min(last + 1, self._chain.steps))

    def _value(self, name: str) -> Array:
        return self.variables.before[self.variables.row[name]].reshape(self._chain.grid.shape)

    def _update(self, name: str, new: Array, mass: Array, level: bool = True) -> None:
        """A factor's level is free, so the step leaves it where it is."""
        row = self.variables.row[name]
        drop = np.vdot(mass, new) - np.vdot(mass, self.variables.before[row]) if level else 0
        np.subtract(new.ravel(), drop, out=self.variables.after[row])
        self._weights[row] = np.sqrt(mass.ravel() + 1e-30)

    def _miss(self, part: int, mass: Array, wanted: Array) -> None:
        self._misses[part] = np.maximum(self._misses[part], np.abs(mass - wanted).sum())


def _brake(log_mass: Array, log_cap: Array) -> Array:
    """log w ≤ 0 such that w·mass, scaled to sum to 1, is the nearest measure under the cap."""
    cap, full = np.exp(log_cap), np.zeros(log_mass.shape, bool)
    while True:
        free = log_mass[~full]
        top = free.max(initial=NOTHING)
        room = 1 - cap[full].sum()
        scale = np.log(max(room, 1e-300) / (np.exp(np.maximum(free - top, -300)).sum() + 1e-300)) - top
        excess = np.maximum(log_mass, NOTHING) + scale - np.maximum(log_cap, -300)
        if not (excess[~full] > 0).any():
            return -excess.clip(0, -_FLOOR)
        full |= excess > 0
