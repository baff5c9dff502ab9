"""The options that say how a file is to be read, where the file itself leaves a doubt."""

import codecs
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from wadmm import checks
from wadmm.errors import InputError

SEPARATORS = {"tab": "\t", ";": ";", "|": "|", ",": ",", "space": " ", "none": "\x1f"}
"""By the names that users give. A table of one column is cut at a character that no text holds."""

FLAGS = ("comments", "header", "index", "totals", "invert", "stack", "placed")


@dataclass(frozen=True, kw_only=True)
class Options:
    """`File` describes each of these. None leaves it to the file."""

    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    skip: int = 0
    comments: bool | None = None
    header: bool | None = None
    index: bool | None = None
    columns: Any = None
    totals: bool | None = None
    blanks: str | None = None
    invert: bool | None = None
    channel: int | None = None
    stack: bool | None = None
    spacing: Any = None
    placed: bool | None = None

    def __post_init__(self) -> None:
        choices = {
            "separator": [*SEPARATORS, "\t", " "],
            "decimal": (".", ","),
            "blanks": ("zero", "skip"),
        }
        for name, value in self.given().items():
            if name in choices:
                checks.choice(name, value, choices[name])
            elif name in FLAGS and not isinstance(value, bool):
                raise InputError(f"{name} must be true or false, not {value!r}")
            elif name in ("skip", "channel"):
                checks.count(name, value, least=0)
        for step in () if self.spacing is None else checks.real_array("spacing", self.spacing).ravel():
            checks.number("spacing", step, above=0)
        try:
            codecs.lookup(self.encoding or "utf-8")
        except (LookupError, TypeError):
            raise InputError(f"there is no encoding {self.encoding!r}") from None

    def given(self) -> dict[str, Any]:
        """The options that are not None."""
        values = {field.name: getattr(self, field.name) for field in fields(Options)}
        return {name: value for name, value in values.items() if value is not None}

    @property
    def chosen_columns(self) -> list[Any]:
        return [] if self.columns is None else np.ravel(np.array(self.columns, object)).tolist()


def ambiguous(what: str, readings: dict[str, str]) -> InputError:
    """The error for something with two readings. Each is keyed by the option that selects it."""
    return InputError(
        f"{what} could be {', or '.join(readings.values())}. "
        f"Give {' for the first, or '.join(readings)} for the second."
    )
