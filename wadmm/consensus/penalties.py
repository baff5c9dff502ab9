"""The automatic choice of each summand's penalty ρ = αε. It sets the speed, and never the answer."""

from collections.abc import Sequence

import numpy as np

from wadmm.checks import Array
from wadmm.consensus.mu_step import Copy
from wadmm.consensus.stopping import spread
from wadmm.runtime.communicator import Communicator
from wadmm.summands.terms import Terms

PERIOD = 5
_PATIENCE = 60  # iterations, after which a convex interaction is no longer linearised


class Penalties:
    """ρᵢ = κᵢ/2 + 0.7λᵢ + (spread(g) + 10Σ strainᵢ + Σκ/10)/n, for the n copies on all ranks.

    κ is the stiffness of the parts that the μ step solves for. λ is the largest curvature of those
    that it linearises, which ρ must match. A copy's strain is its force times its distance from ζ: it
    keeps ρ up while duals have far to go. All are energies, so the rule holds in any units.
    """

    def __init__(self, comm: Communicator, copies: Sequence[Copy], fixed: float | None) -> None:
        self._comm, self._copies, self._fixed = comm, copies, fixed
        self._count = comm.total(len(copies))
        self._capped = [copy.terms.has_cap for copy in copies]
        self.values = np.zeros(0)
        self.total = 0.0
        """Σρ over all ranks."""
        self.stiffness = 0.0
        """The scale of energy that curvature gives, apart from that of entropies and power laws."""

    def revise(self, mass: Array, slope: Array, transports: float, iteration: int) -> bool:
        """Reconsider the penalties, given ζ, g and the transports' Σρ. Return whether they changed."""
        curvature, solved, scale, strain = table = np.zeros((4, len(self._copies)))
        with self._comm.agreeing():
            for index, copy in enumerate(self._copies):
                if iteration == _PATIENCE:
                    _stiffen(copy, mass)
                force = spread(copy.slope, mass)
                pressure = force / 10 if self._capped[index] else 0.0
                curvature[index] = np.abs(_curvatures(copy.terms, mass, steps=6)).max()
                scale[index] = pressure + 1e-3 * (curvature[index] + copy.stiff_curvature)
                if iteration > 100:  # a cap's last few cells settle only when the penalty is small
                    pressure = min(pressure, 10 * (mass @ slope - slope.min()))
                solved[index] = copy.terms.stiffness(mass) + pressure + 1e-5 * copy.stiff_curvature
                strain[index] = force * np.abs(np.exp(copy.log_mass) - mass).sum()
        _, all_solved, all_scale, all_strain = self._comm.sum(table.sum(1))
        self.stiffness = all_scale

        shared = (spread(slope, mass) + 10 * all_strain + (all_solved + transports) / 10) / max(
            self._count, 1
        )
        wanted = solved / 2 + 0.7 * curvature + (shared or (0 if iteration else 1.0))
        if self._fixed is not None:
            wanted = np.full(len(self._copies), self._fixed)
        if iteration:
            wanted = np.clip(wanted, self.values / 100, self.values * 4)
            if not self._comm.total(
                np.count_nonzero((wanted > 1.5 * self.values) | (wanted < self.values / 2))
            ):
                return False
        self.values = wanted
        self.total = self._comm.total(wanted.sum())
        return True

    def restore(self, values: Array, mass: Array, iteration: int) -> None:
        """Take up the choices that had been made by this iteration."""
        self.values, self.total = values, self._comm.total(values.sum())
        for copy in self._copies if iteration >= _PATIENCE else ():
            _stiffen(copy, mass)


def _curvatures(terms: Terms, mass: Array, steps: int) -> Array:
    """Lanczos estimates of the eigenvalues of the smooth parts' ζ-weighted Hessian, in rising order."""
    if not terms.smooth:
        return np.zeros(1)
    slope, matrix = terms.smooth_slope(mass), np.zeros((steps, steps))
    image, probe = np.random.default_rng(0).standard_normal(len(mass)), np.zeros(len(mass))
    for step in range(steps):
        image -= mass @ image
        length = np.sqrt(mass @ image**2)
        if length <= 1e-7 * np.abs(matrix).max():
            break
        matrix[step, step - 1] = coupling = length if step else 0.0
        earlier, probe = probe, image / length
        nudge = 1e-4 / np.abs(probe).max()
        image = (terms.smooth_slope(mass * (1 + nudge * probe)) - slope) / nudge
        matrix[step, step] = mass @ (image * probe)
        image -= matrix[step, step] * probe + coupling * earlier
    return np.linalg.eigvalsh(matrix)


def _stiffen(copy: Copy, mass: Array) -> None:
    """Solve for a copy's smooth parts from now on, if they are quadratic and convex."""
    if copy.terms.smooth and all(part.quadratic for part in copy.terms.smooth):
        curvatures = _curvatures(copy.terms, np.full(len(mass), 1 / len(mass)), steps=60)
        if curvatures[0] > -1e-8 * curvatures[-1]:
            copy.stop_linearising(_curvatures(copy.terms, mass, steps=6)[-1])
