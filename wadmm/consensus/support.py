"""Where mass may go: the obstacles and caps of all summands, known on every rank."""

from collections.abc import Collection
from functools import reduce

import numpy as np

from wadmm.checks import Array
from wadmm.errors import InputError
from wadmm.runtime.communicator import Communicator
from wadmm.spaces.kernel import log_of, normalised
from wadmm.spaces.space import Space
from wadmm.summands.local_prox import LocalProx
from wadmm.summands.terms import Terms

LOG_NOTHING = -300.0
"""The log mass of a blocked cell. It is finite, so that differences of logarithms stay finite."""

_OUT_OF_REACH = 1e6


class Support:
    """``caps`` holds the tightest cap, and ``blocked`` marks the cells that stay empty, if there are any.

    ``local`` has the entropies and power laws of all ranks. ``effort`` is any further energy, beside
    the summands', with which mass may resist a potential.
    """

    def __init__(self, comm: Communicator, space: Space, own: Collection[Terms], effort: float = 0.0) -> None:
        self.space = space
        mine = sum(own, Terms(space))
        parts = comm.gather((mine.entropies, mine.powers, len(mine.caps), len(mine.potentials)))
        entropies, powers, caps, potentials = (
            sum(column[1:], column[0]) for column in zip(*parts, strict=True)
        )
        self.local = Terms(space, entropies=entropies, powers=powers)

        cap = np.full(space.size, np.inf)
        if caps:
            cap = -comm.max(-reduce(np.minimum, mine.caps, cap))
            with comm.agreeing():
                _check_room(cap * space.cell_volume)
        if potentials:
            cap[self._out_of_reach(comm, mine, cap, effort)] = 0
            comm.broadcast(cap)
        if not cap.all():
            with comm.agreeing():
                if any((matrix @ np.sign(cap) == 0).any() for matrix, _ in mine.likelihoods):
                    raise InputError(
                        "matrix has an observation that only cells inside obstacles could produce"
                    )
        self.blocked = None if cap.all() else cap == 0
        self.caps = [cap] if Terms(space, caps=[cap]).has_cap else []

    def masked(self, values: Array, fill: float = LOG_NOTHING) -> Array:
        """The same array, with ``fill`` written into the blocked cells."""
        if self.blocked is not None:
            values[..., self.blocked] = fill
        return values

    def settled(self, log_mass: Array, floor: float = -np.inf) -> Array:
        """Log masses that sum to 1, avoid the obstacles, and elsewhere are at least ``floor``."""
        free = log_mass if self.blocked is None else np.where(self.blocked, -np.inf, log_mass)
        return self.masked(np.maximum(normalised(free), floor))

    def mass(self, log_mass: Array) -> Array:
        """Masses in the space's shape, exactly zero on obstacles."""
        return self.masked(np.exp(log_mass), 0).reshape(self.space.shape)

    def admissible(self, mass: Array) -> Array:
        """The nearest measure that has mass 1 and respects the caps exactly."""
        if not self.caps:
            return mass / mass.sum()
        project = LocalProx(Terms(self.space, caps=self.caps), self.blocked)
        return self.mass(project(np.maximum(log_of(mass.ravel()), LOG_NOTHING), 1.0))

    def _out_of_reach(self, comm: Communicator, mine: Terms, cap: Array, effort: float) -> Array:
        """Cells whose potential is a million times any force that could push mass there.

        They hold no mass, and a wall of 1e30 would drown everything else in rounding error.
        """
        size, volume = self.space.size, np.broadcast_to(self.space.cell_volume, len(cap))
        with comm.agreeing():
            force = np.ptp(mine.smooth_slope(np.full(size, 1 / size))) + sum(
                c.sum() for _, c in mine.likelihoods
            )
            force += 4 * self.space.wide_epsilon * sum(target.weight for target in mine.targets)
        force = comm.total(force) + effort + sum(self.local.entropies)
        height = comm.sum(sum(mine.potentials, np.zeros(size)))
        height = np.where(cap > 0, height - height[cap > 0].min(), 0)
        if height.max() <= _OUT_OF_REACH * force:
            return np.zeros(size, bool)
        order = np.flatnonzero(cap)[np.argsort(height[cap > 0])]
        with np.errstate(over="ignore"):  # the level that it takes to hold the mass in the k lowest cells
            density = 1 / volume[order].cumsum()
            levels = height[order] + sum(w * m / (m - 1) * density ** (m - 1) for w, m in self.local.powers)
        roomy = (cap * volume)[order].cumsum() >= 1 - 1e-12
        force += levels[roomy].min(initial=levels[-1])
        return height > _OUT_OF_REACH * (force or height[height > 0].min())


def _check_room(room: Array) -> None:
    if not room.any():
        raise InputError("no cell is free: V is +inf, or the cap is 0, everywhere")
    if (total := float(room.sum())) < 1 - 1e-12:
        raise InputError(
            f"cap is infeasible: the free cells hold a mass of at most {total:.6g}, and need to hold 1. "
            f"Raise the cap {1 / total:.4g}-fold or more."
        )
