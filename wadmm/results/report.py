"""What a command shows of its work."""

from collections.abc import Callable
from typing import Any, NamedTuple

from wadmm.files.atomic import PathLike
from wadmm.results.result import Result


class Report(NamedTuple):
    """The result to store, figures to print, and a way to draw a picture into a file."""

    result: Result
    summary: dict[str, Any]
    draw: Callable[[PathLike], object]
