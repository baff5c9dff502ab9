"""Giving up on a target that cannot be reached."""

from collections.abc import Callable

from wadmm.consensus.iteration import Consensus
from wadmm.consensus.splitting import Splitting


class Patient(Consensus):
    """Gives up on proof, or after ``patience`` iterations if their later half has brought it no nearer."""

    def __init__(
        self,
        splitting: Splitting,
        tol: float,
        max_iter: int,
        patience: float,
        hopeless: Callable[[], bool] = bool,
    ) -> None:
        super().__init__(splitting, tol, max_iter)
        self._patience, self._hopeless = patience, hopeless

    @property
    def given_up(self) -> bool:
        if self.tol == 0 or self._best is None or self.converged:
            return False
        if self.count < self._patience:
            return self._hopeless()
        residuals = self.history()["residual"]
        stalled = residuals.min() > max(0.98 * residuals[: self.count // 2].min(), 1e-4)
        return self._hopeless() or self.splitting.comm.agreed(bool(stalled))

    @property
    def finished(self) -> bool:
        return super().finished or self.given_up
