"""Numbers as tables spell them: with a decimal point or a decimal comma, and perhaps in groups of three."""

import re
from collections.abc import Callable
from operator import length_hint

import numpy as np

from wadmm.checks import Array
from wadmm.errors import InputError
from wadmm.files.options import SEPARATORS, ambiguous

_GAPS = " \u00a0\u202f'’"  # between thousands, beside the mark that is not the decimal one
_OTHER = {".": ",", ",": "."}
_BARE = {".": r"\.", ",": ""}  # "5." is a number, but "5," is one before a separator
_SPELLING = {
    mark: (
        rf"[-+−]?(?:(?:\d+(?:[{mark}]\d+|{_BARE[mark]})?|[{mark}]\d+)(?:e[-+−]?\d+)?"
        rf"|[1-9]\d{{0,2}}(?:[{other}{_GAPS}]\d{{3}})+(?:[{mark}]\d+)?|inf|infinity|nan)"
    )
    for mark, other in _OTHER.items()
}
_ONE = re.compile("|".join(_SPELLING.values()), re.IGNORECASE)
_LINES = {mark: re.compile(rf"(?:{spelling}\n)*+", re.IGNORECASE) for mark, spelling in _SPELLING.items()}
_MISSING = re.compile(r"nan|n[./]?[ad]\.?|<na>|null|missing|#n/a|#[a-z/0]+[!?]|#+|[-–—?.]+", re.IGNORECASE)

Place = Callable[[int], str]
"""Says where the cell with this flat index is, for a message."""


def is_numeral(cell: str) -> bool:
    return _ONE.fullmatch(cell) is not None


def is_missing(cell: str) -> bool:
    """Whether this is what programs and people write in place of a value."""
    return _MISSING.fullmatch(cell) is not None


def is_name(cell: str) -> bool:
    """Whether this is text that no one would write for a number, as they might write <5, $5 or n/a."""
    return cell.lstrip("#([_ ")[:1].isalpha() and not (is_missing(cell) or is_numeral(cell))


def numbers(cells: Array, decimal: str | None, separator: str, place: Place) -> tuple[Array, str]:
    """The values of an array of text, and their decimal mark. One mark must serve all the cells."""
    flat = cells.ravel().tolist()
    text = "\n".join(flat) + "\n"
    values = None if decimal == "," or "_" in text else _plain(flat, place)
    if values is not None and (decimal or separator in ", " or "." not in text):
        return values.reshape(cells.shape), "."
    marks = decimal or ".,"
    if values is None and text.count("\n") > len(flat):
        raise _not_a_number(flat, next(k for k, cell in enumerate(flat) if "\n" in cell), place)
    ends = {mark: len(text) if mark == "." and values is not None else _reach(mark, text) for mark in marks}
    mark = max(ends, key=ends.__getitem__)
    if ends[mark] < len(text):
        raise _not_a_number(flat, text.count("\n", 0, ends[mark]), place, mark)
    if len(ends) == 2 and min(ends.values()) == len(text):
        _check_marks(flat, separator, place)
    if values is None:
        plain = text.translate(str.maketrans({mark: ".", "−": "-"} | dict.fromkeys(_OTHER[mark] + _GAPS)))
        values = np.array(plain.split(), float)
    return values.reshape(cells.shape), mark


def _plain(flat: list[str], place: Place) -> Array | None:
    """The values, if Python reads them all. A cell that nothing could read is refused at once."""
    rest = iter(flat)
    try:
        return np.fromiter(map(float, rest), float, len(flat))
    except ValueError:
        if not is_numeral(flat[failed := len(flat) - length_hint(rest) - 1]):
            raise _not_a_number(flat, failed, place) from None
        return None


def _reach(mark: str, text: str) -> int:
    """How far the lines of the text are numbers with this decimal mark."""
    match = _LINES[mark].match(text)
    return match.end() if match else 0


def _check_marks(flat: list[str], separator: str, place: Place) -> None:
    """Both marks would read every cell, so each point or comma is followed by just three digits."""
    marked = [index for index, cell in enumerate(flat) if "." in cell or "," in cell]
    points = not any("," in flat[index] for index in marked)
    fixed_width = separator == SEPARATORS["none"] and len(marked) == len(flat)  # as "%.3f" writes a vector
    if marked and not (points and (separator in ", " or fixed_width)):
        cell = flat[marked[0]]
        mark = "." if "." in cell else ","
        decimals = f"{cell.replace(mark, '.')}, with decimals"
        readings = {f'decimal="{mark}"': decimals, f'decimal="{_OTHER[mark]}"': cell.replace(mark, "")}
        raise ambiguous(f"{place(marked[0])}, {cell!r}, with its mark for decimals or thousands,", readings)


def _not_a_number(flat: list[str], index: int, place: Place, mark: str = "") -> InputError:
    cell = flat[index]
    fault = f"{cell[:40]!r} is not a number" if cell else "is missing"
    if is_numeral(cell):
        fault += f" with the decimal {'point' if mark == '.' else 'comma'} of the others"
    return InputError(f"{place(index)} {fault}")
