"""Reading a table of numbers, as spreadsheets and people save it."""

import csv
import re
import unicodedata
from contextlib import suppress
from pathlib import Path

import numpy as np

from wadmm.checks import Array
from wadmm.errors import InputError

Row = tuple[int, list[str]]
"""A line's number in the file, and its cells."""

_FAILED = r"nan|n/?a|null|#[a-z/0]+[!?]|#n/a"  # what programs write in place of a number
_NUMBER = re.compile(rf"[-+−]?([\d.,]*\d[\d.,]*(e[-+]?\d+)?|inf)|{_FAILED}", re.IGNORECASE)
_COMMENT = re.compile(rf"\s*(?!{_FAILED})#", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def read_table(path: Path) -> Array:
    """The block of numbers in a file. One row or one column gives a vector.

    Titles, a header, comments, empty rows and columns, and columns of labels are passed over.
    """
    rows = _rows(path)
    first = _first_row([[bool(_NUMBER.fullmatch(cell)) for cell in cells if cell] for _, cells in rows])
    if first is None:
        raise InputError("it holds no row of numbers")
    header = rows[first - 1][1] if first else []
    if len(rows) > first + 1 and _counts_columns(rows[first][1], rows[first + 1][1]):
        header, first = rows[first][1], first + 1
    body = rows[first:]
    width = max(len(cells) for _, cells in body)
    used = [k for k in range(width) if any(k < len(cells) and cells[k] for _, cells in body)]
    if len(used) > 1 and len(header) > used[-1] and not header[used[0]] and all(header[k] for k in used[1:]):
        used = used[1:]  # an index, under an empty corner
    used = [k for k in used if any(k < len(cells) and _NUMBER.fullmatch(cells[k]) for _, cells in body)]
    return _numbers([(n, [cells[k] if k < len(cells) else "" for k in used]) for n, cells in body]).squeeze()


def read_columns(path: Path) -> tuple[Array, dict[str, list[str]]]:
    """A table under a header, and each column's words. A column of text holds indices into them."""
    rows = _rows(path)
    for _, cells in rows:
        while not cells[-1]:
            cells.pop()
    width = max((len(cells) for _, cells in rows), default=0)
    first = next(
        (
            k
            for k, (_, cells) in enumerate(rows)
            if len(cells) == width and sum(map(bool, cells)) >= width - 1
        ),
        0,
    )
    if len(rows) < first + 2:
        raise InputError("it needs a header, and rows below it")
    header, body = (
        rows[first][1],
        [(n, cells + [""] * (width - len(cells))) for n, cells in rows[first + 1 :]],
    )
    if (
        any(name and not name.isdigit() and _NUMBER.fullmatch(name) for name in header)
        or len(set(header)) < width
    ):
        raise InputError(f"line {rows[first][0]} must be a header that gives each column a name of its own")
    used = [k for k in range(width) if header[k] and any(cells[k] for _, cells in body)]
    words: dict[str, list[str]] = {header[k]: [] for k in used}
    with suppress(ValueError):  # a table of plain numbers needs none of the care below
        return np.array([cells for _, cells in body], float)[:, used], words
    for k in used:
        if 2 * sum(bool(_NUMBER.fullmatch(cells[k])) for _, cells in body) < len(body):
            words[header[k]] = sorted({cells[k] for _, cells in body} - {""})
            codes = {word: str(code) for code, word in enumerate(words[header[k]])}
            for _, cells in body:
                cells[k] = codes.get(cells[k], "")
    return _numbers([(n, [cells[k] for k in used]) for n, cells in body]), words


def _rows(path: Path) -> list[Row]:
    lines = unicodedata.normalize("NFKC", path.read_text(encoding="utf-8-sig")).splitlines()
    return _split([(n, line) for n, line in enumerate(lines, 1) if not _COMMENT.match(line)])


def _split(lines: list[tuple[int, str]]) -> list[Row]:
    """Cut lines at the separator that the last line of numbers uses."""
    sample = next((line for _, line in reversed(lines) if re.search(r"\d", line)), "")
    unquoted = re.sub(r'"[^"]*"', "", sample)
    separator = next((mark for mark in "\t;|," if mark in unquoted), " ")
    cut = ((n, next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])) for n, line in lines)
    stripped = ((n, [cell.strip() for cell in cells]) for n, cells in cut)
    rows = [(n, cells) for n, cells in stripped if any(cells)]
    if (
        separator == ","
        and len(rows) > 1
        and all(re.fullmatch(r"-?\d+(,\d+)?", ",".join(c)) for _, c in rows)
    ):
        for n, cells in rows:
            if re.fullmatch(r"0\d+", cells[-1]):
                raise InputError(f"line {n}: {','.join(cells)!r} looks like a decimal comma: use a point")
    return rows


def _first_row(numeric: list[list[bool]]) -> int | None:
    """Where the numbers begin, given which cells are numbers.

    A row that is half numbers belongs to them, as it may have a label or a slip, unless a header follows it.
    """
    first = None
    for index, row in enumerate(numeric):
        if all(row):
            return index if first is None else first
        if not any(row) and any(map(any, numeric[index:])):
            first = None
        elif first is None and 2 * sum(row) >= len(row):
            first = index
    return first


def _counts_columns(cells: list[str], below: list[str]) -> bool:
    """Whether a row is a data frame's header: 0, 1, 2... after an empty corner, or above decimals."""
    counting = [str(k) for k in range(len(cells))]
    return cells == ["", *counting[:-1]] or (
        cells == counting and len(cells) > 2 and all("." in c for c in below)
    )


def _numbers(rows: list[Row]) -> Array:
    with suppress(ValueError):
        return np.array([cells for _, cells in rows], float)
    commas = [(n, cell) for n, cells in rows for cell in cells if "," in cell]
    if commas and (
        all(_THOUSANDS.fullmatch(cell) for _, cell in commas) or any("." in "".join(c) for _, c in rows)
    ):
        n, cell = commas[0]
        raise InputError(
            f"line {n}: the comma in {cell!r} could mark decimals or thousands: use only a decimal point"
        )
    table = np.empty((len(rows), len(rows[0][1])))
    for row, (n, cells) in zip(table, rows, strict=True):
        for k, cell in enumerate(cells):
            try:
                row[k] = float(cell.replace(",", ".").replace("−", "-"))
            except ValueError:
                fault = f"{cell!r} is not a number" if cell else "is missing"
                raise InputError(f"line {n}: value {k + 1} {fault}") from None
    return table
