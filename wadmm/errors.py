"""The errors that wadmm raises."""

from typing import Any


class InputError(ValueError):
    """An argument or a file is not acceptable. The message names it."""


class NotConverged(RuntimeError):
    """A solver missed its tolerance. ``solution`` holds the best result that it reached."""

    def __init__(self, message: str, solution: Any = None) -> None:
        super().__init__(message)
        self.solution = solution


class LaunchError(RuntimeError):
    """MPI ranks could not be started, or were started by a launcher of another MPI."""


class RankError(RuntimeError):
    """A rank failed unexpectedly. The message holds its traceback, or the launcher's report."""


class StorageError(OSError):
    """A file could not be written, as when the disk is full. Any earlier version of it is untouched."""


class ServiceError(RuntimeError):
    """The service did not answer, or a job failed or was cancelled."""


AGREED = (InputError, NotConverged, StorageError)
"""Errors that solvers raise on every rank at once, so that the ranks can carry on."""
