"""What a command shows of its work."""

from collections.abc import Callable
from typing import Any, NamedTuple

from wadmm.errors import NotConverged
from wadmm.files.atomic import PathLike
from wadmm.results.result import Result


class Report(NamedTuple):
    """The result to store, figures to print, a way to draw it into a file, and how it fell short."""

    result: Result
    summary: dict[str, Any]
    draw: Callable[[PathLike], object]
    shortfall: NotConverged | None = None
