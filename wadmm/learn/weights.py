"""The neurons' masses, from the consensus iteration on the cloud that they form."""

import numpy as np

from wadmm.checks import Array
from wadmm.consensus.corrected import Corrected
from wadmm.consensus.iteration import Consensus
from wadmm.consensus.settings import Settings
from wadmm.consensus.support import Support
from wadmm.consensus.transports import Transports, batched
from wadmm.runtime.driver import Driver
from wadmm.spaces.cloud import Cloud
from wadmm.summands.terms import Quadratic, Target, Terms

_SETTINGS = Settings(tol=1e-8, max_iter=1000, inner="scaling")


def best_masses(
    driver: Driver, neurons: Array, mass: Array, risk: tuple[Array, Array], decay: float
) -> Consensus:
    """Minimise ΣRᵢ + λ[⟨|θ|²/2, ζ⟩ + KL(ζ | 1/N) + KL(ζ | mass)]. Each rank's risk is a summand."""
    gram, overlap = risk
    own = Terms(Cloud(neurons), quadratics=[Quadratic(gram, overlap)])
    if driver.comm.is_root:
        own.potentials.append(decay * (np.vecdot(neurons, neurons) / 2 - np.log(mass)))
        own.entropies.append(2 * decay)
    return _solve(driver, own, mass)


def proximal_masses(
    driver: Driver,
    old: Array,
    new: Array,
    mass: Array,
    slope: Array,
    step: float,
    temperature: float,
    epsilon: float,
) -> Consensus:
    """ProxLearn: minimise W_ε²(ζ, the old cloud)/2h + ⟨δF/δμ, ζ⟩ + τ·KL(ζ | 1/N), on the moved cloud."""
    own = Terms(Cloud(new), potentials=[slope])
    if driver.comm.is_root:
        own.entropies.append(temperature)
        own.targets.append(Target(np.log(mass), old, 0.5 / step, epsilon, "none"))
    return _solve(driver, own, mass)


def _solve(driver: Driver, own: Terms, mass: Array) -> Consensus:
    comm, space = driver.comm, own.space
    support = Support(comm, space, [own], effort=np.inf)
    transports = Transports(comm, space, batched(comm, {comm.rank: own.targets}))
    splitting = Corrected(comm, support, {comm.rank: own}, transports, np.log(mass), _SETTINGS)
    driver.run_nested(iteration := Consensus(splitting, _SETTINGS.tol, _SETTINGS.max_iter))
    return iteration
