"""What an application supplies to the consensus iteration."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from wadmm.checks import Array
from wadmm.runtime.checkpoints import Keeper
from wadmm.runtime.communicator import Communicator


class Variables:
    """Named vectors of one length, ``before`` and ``after`` a step, as the rows of two arrays.

    The ``shared`` rows come first, and are the same on all ranks. Each of the others belongs to a
    summand, and is named for it: nothing depends on which rank holds it.
    """

    def __init__(self, shared: Sequence[str], own: Sequence[str], size: int) -> None:
        self.shared = len(shared)
        self.row = {name: row for row, name in enumerate([*shared, *own])}
        self.before = np.zeros((len(self.row), size))
        self.after = np.zeros((len(self.row), size))
        self.importance = np.ones(len(self.row), np.float32)
        """How much each row's change counts towards the size of a step."""
        self.limits: dict[range, float] = {}
        """How far acceleration may move a value, in the rows that have a limit."""


class Splitting(ABC):
    """A map from ``variables.before`` to ``variables.after``, whose fixed point solves the problem."""

    comm: Communicator
    variables: Variables
    accelerated = True
    memory = 30
    """The most steps that are worth remembering, for acceleration."""

    @abstractmethod
    def local_step(self) -> None:
        """Each summand's own update. It may communicate only if no rank can fail in it alone."""

    @abstractmethod
    def central_step(self) -> None:
        """Form the consensus, and update the duals."""

    @abstractmethod
    def residuals(self) -> dict[str, float]:
        """Unit-free measures of the error after a step, the same on all ranks. All must fall below tol."""

    @abstractmethod
    def mass(self) -> Array:
        """The consensus after a step, as a new array."""

    @abstractmethod
    def copies(self) -> dict[int, Array]:
        """The measures of this rank's summands after a step, by index."""

    def stored(self) -> dict[str, Any]:
        """This rank's variables after a step. The root's include the shared ones."""
        first = 0 if self.comm.is_root else self.variables.shared
        return {name: self.variables.after[row] for name, row in self.variables.row.items() if row >= first}

    def restore(self, saved: Keeper, iteration: int) -> None:
        """Start from stored variables."""
        saved.fill({name: self.variables.before[row] for name, row in self.variables.row.items()})

    def retune(self, iteration: int) -> bool:
        """Perhaps change the map's parameters, and ``variables.after`` to match. Return whether it did."""
        return False

    def cell_importance(self) -> Array | float:
        """How much each cell's change counts towards the size of a step."""
        return 1.0

    def trust(self, correction: Array) -> float:
        """How much of this correction to the first shared row is safe. Asked only if rows have limits."""
        return 1.0
