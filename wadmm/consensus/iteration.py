"""The consensus iteration: it steps any splitting, accelerates it, and decides when to stop."""

import math
from typing import Any

import numpy as np

from wadmm.checks import Array
from wadmm.consensus.acceleration import Anderson
from wadmm.consensus.splitting import Splitting
from wadmm.runtime.checkpoints import Keeper


class Consensus:
    """Steps until all residuals are below ``tol``, or ``max_iter`` times. The driver runs it."""

    time = None

    def __init__(self, splitting: Splitting, tol: float, max_iter: int) -> None:
        self.splitting, self.tol, self.max_iter = splitting, tol, max_iter
        self.count, self.residual = 0, math.inf
        self._anderson = Anderson(splitting) if splitting.accelerated else None
        self._records: list[dict[str, float]] = []
        self._best: tuple[float, Array] | None = None

    @property
    def converged(self) -> bool:
        return self.residual < self.tol

    @property
    def finished(self) -> bool:
        return self.converged or self.count >= self.max_iter or math.isnan(self.residual)

    def step(self) -> None:
        splitting = self.splitting
        if self._best is not None:
            self._advance()
        with splitting.comm.agreeing():
            splitting.local_step()
        splitting.central_step()
        parts = splitting.residuals()
        parts = dict(zip(parts, splitting.comm.broadcast(np.array([*parts.values()])).tolist(), strict=True))
        self.residual = max(parts.values()) if all(map(math.isfinite, parts.values())) else math.nan
        self._records.append({"residual": self.residual} | parts)
        self.count += 1
        if self._best is None or self.residual < self._best[0]:
            self._best = self.residual, splitting.mass()

    def stored(self) -> dict[str, Any]:
        own = self.splitting.stored()
        if self.splitting.comm.is_root:
            own |= {"history": self.history(), "log_mass": np.log(np.maximum(self.mass().ravel(), 1e-130))}
        return own

    def restore(self, saved: Keeper) -> None:
        """Carry on from a checkpoint, for one step at least."""
        history = saved.read(["history"])["history"][: self.max_iter - 1]
        self._records = [dict(zip(history.dtype.names or (), row, strict=True)) for row in history.tolist()]
        self.count = len(history)
        self.splitting.restore(saved, self.count)

    def fraction_done(self) -> float:
        """Progress, on the view that the residual falls geometrically."""
        done = self.count / self.max_iter
        if self._best and self._records[0]["residual"] > self.tol > 0:
            first = self._records[0]["residual"]
            done = max(done, math.log(first / max(self._best[0], self.tol)) / math.log(first / self.tol))
        return 1.0 if self.converged else done

    def mass(self) -> Array:
        return self.splitting.mass()

    def copies(self) -> dict[int, Array]:
        return self.splitting.copies()

    def best(self) -> tuple[float, Array]:
        """The least residual so far, and the consensus that had it."""
        assert self._best is not None, "no step has been taken"
        return self._best

    def history(self) -> Array:
        """A structured array, with the residual and its parts at each iteration."""
        fields = [(name, np.float64) for name in self._records[0]]
        return np.array([tuple(record.values()) for record in self._records], dtype=fields)

    def _advance(self) -> None:
        retuned = self.splitting.retune(self.count)
        if self._anderson and not retuned:
            self._anderson.advance()
            return
        self.splitting.variables.before[:] = self.splitting.variables.after
        if self._anderson:
            self._anderson.forget()
