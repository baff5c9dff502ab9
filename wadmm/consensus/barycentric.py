"""A sum of transport costs alone. Its minimiser is one ζ step, carried to convergence."""

import numpy as np

from wadmm.checks import Array
from wadmm.consensus.inner import InnerLayer
from wadmm.consensus.settings import Settings
from wadmm.consensus.splitting import Splitting, Variables
from wadmm.consensus.support import Support
from wadmm.consensus.transports import Transports
from wadmm.runtime.communicator import Communicator
from wadmm.spaces.kernel import mass_of


class Barycentric(Splitting):
    """Each step is a round of the inner layer, and an update of the debiasing."""

    def __init__(
        self,
        comm: Communicator,
        support: Support,
        transports: Transports,
        log_start: Array,
        settings: Settings,
        least_epsilon: float | None,
    ) -> None:
        self.comm, self.support, self.transports = comm, support, transports
        self.settings = settings.filled(tau=0.5, inner_rounds=1)
        self.variables = Variables(transports.shared_names, transports.own_names, support.space.size)
        self.log_consensus = log_start
        self._settle = (lambda _: log_start) if transports.pinned else support.settled
        transports.start(self.variables, log_start, least_epsilon)
        self._connect()

    def sharpen(self, least_epsilon: float | None) -> None:
        """Carry on from the last step, at a lower ε."""
        shared = self.variables.shared
        self.variables.before[:shared] = self.variables.after[:shared]
        self.transports.sharpen(least_epsilon)
        self._connect()

    def local_step(self) -> None:
        """There are no copies to update."""

    def central_step(self) -> None:
        self.log_consensus = self._inner.solve(self.transports.pull(), self.settings)
        self._consensus = mass_of(self.log_consensus)
        self._drift = self.transports.debias(self.log_consensus)

    def residuals(self) -> dict[str, float]:
        parts = {"consensus": self.transports.mismatch(self.log_consensus, self._consensus)}
        if self.variables.shared:
            drift = np.abs(self._drift - self._consensus @ self._drift) @ self._consensus
            parts["stationarity"] = 3 * drift / self.transports.penalty if self.comm.is_root else 0.0
        return dict(zip(parts, self.comm.sum(np.array(list(parts.values()))).tolist(), strict=True))

    def cell_importance(self) -> Array:
        return np.sqrt(self._consensus)

    def mass(self) -> Array:
        return self._consensus.reshape(self.support.space.shape).copy()

    def copies(self) -> dict[int, Array]:
        return self.transports.copies(self.log_consensus)

    def _connect(self) -> None:
        transports = self.transports
        transports.weigh_rows(transports.penalty)
        self._inner = InnerLayer(self.comm, transports.legs(), transports.penalty, self._settle)
