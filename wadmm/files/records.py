"""Reading columns by name from a table of records. The other columns are never looked at."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wadmm.checks import Array
from wadmm.errors import InputError
from wadmm.files.numerals import is_numeral, numbers
from wadmm.files.options import Options, ambiguous
from wadmm.files.raster import Raster, listed
from wadmm.files.sheets import (
    TOTAL,
    Row,
    Sheet,
    as_array,
    check_last_row,
    cut,
    find_column,
    folded,
    sums_the_rest,
    usual_width,
)

_LAST_HEADER = 200  # the line by which titles must have ended
_SAMPLE = 200  # rows, which show whether a column is mostly numbers
_AMOUNT = re.compile(r"([-−]?)([^\d.,+−-]*)(.*\d)(\D*)", re.DOTALL)


class Wanted(NamedTuple):
    """Columns of numbers, and perhaps a ``label``. With no ``names``, they are all but the ``ignored``."""

    names: Sequence[str] | None = None
    ignored: Sequence[str] = ()
    label: str | None = None
    amounts: bool | None = None
    """Whether the label holds numbers, perhaps with a unit, or words. None goes by most of its cells."""


def read_columns(path: Path, options: Options, wanted: Wanted) -> Raster:
    """The wanted columns, in the file's order. The header is the row that has their names."""
    sheet = Sheet(path, options)
    header, body = _header_and_body(sheet, [*(wanted.names or ()), *filter(None, [wanted.label])])
    cells = as_array(body, len(header))
    used = _used(sheet, header, cells, wanted)
    label = used.index(find_column(wanted.label, header)) if wanted.label else None
    if TOTAL.fullmatch(first := cells[-1, 0]) and list(cells[:, 0]).count(first) == 1 < len(body):
        cells = cells[:-1] if sheet.is_total(f"line {body[-1].line}") else cells
    cells, columns = cells[:, used], {header[k]: list[str]() for k in used}
    names, numeric = list(columns), list(range(len(used)))
    values = np.empty(cells.shape)
    if label is not None and _holds_words(cells[:, label], wanted.amounts):
        if (blank := cells[:, label] == "").any():
            raise InputError(f"line {body[blank.argmax()].line}: {names[label]} is missing")
        columns[names[label]], values[:, label] = _coded(cells[:, label])
        numeric.remove(label)
    elif label is not None and wanted.amounts:
        cells[:, label] = _without_unit(sheet, cells[:, label])

    def place(index: int) -> str:
        row, column = divmod(index, len(numeric))
        return f"line {body[row].line}: {names[numeric[column]]}"

    values[:, numeric], mark = numbers(cells[:, numeric], options.decimal, sheet.separator, place)
    sheet.notes += ["decimal commas"] * (mark == ",")
    if len(values) == len(body) and sums_the_rest(values[:, numeric], -1):
        values = values[:-1] if sheet.is_total(f"line {body[-1].line}") else values
    return Raster(values, notes=tuple(sheet.notes), columns=columns)


def _header_and_body(sheet: Sheet, names: list[str]) -> tuple[list[str], list[Row]]:
    keys, top = set(map(folded, names)), sheet.lines[: sheet.options.skip + _LAST_HEADER]

    def has_names(cells: list[str]) -> bool:
        return keys <= set(map(folded, cells))

    for separator in [*sheet.separators, *[" "] * (not sheet.options.separator)] if names else ():
        if any(len(cells) > 1 and has_names(cells) for cells in (cut(line, separator) for line in top)):
            sheet.separator = separator
            break
    else:
        sheet.guess_separator()
    rows = sheet.rows()
    if len(rows) < 2:
        raise InputError("it needs a header, and rows below it")
    width, early = usual_width(rows), range(min(_LAST_HEADER, len(rows) - 1))
    start = max(early, key=lambda k: (has_names(rows[k].cells), rows[k].width >= width, -k))
    head, header = rows[start], rows[start].cells[: rows[start].width]
    if header[0] == "#" and sheet.separator == " ":  # as NumPy writes it
        header = header[1:]
    for name in names:
        find_column(name, header)
    _check_header(sheet, head, rows[:start])
    if not (body := sheet.without_comments(rows[start + 1 :], len(header))):
        raise InputError("it needs a header, and rows below it")
    check_last_row(body)
    if sheet.has_row_names(head, body[0]) or (sheet.options.index and width == len(header) + 1):
        header = ["", *header]
    header += [""] * (len(head.cells) - len(header)) * (sheet.separator != " ")
    if long := next((row for row in body if len(row.cells) > len(header) < row.width), None):
        raise InputError(
            f"line {long.line} has {long.width} cells, and the header has {len(header)}. Put quotes round "
            "any cell that holds the separator, or give index=true if the first cell names the row."
        )
    return header, body


def _check_header(sheet: Sheet, header: Row, titles: list[Row]) -> None:
    """Neither the header nor the titles above it may be records."""
    names = [cell for cell in header.cells if cell]
    counting = names == [str(k) for k in range(len(names))]  # pandas' default
    if sheet.options.header is False:
        raise InputError("its columns are found by name, so it needs a header")
    if not (sheet.options.header or counting) and all(map(is_numeral, names)):
        raise InputError(
            f"line {header.line} holds only numbers: add a header, or give header=true if it is one"
        )
    for row in titles:
        if row.width >= header.width < 2 * sum(map(is_numeral, row.cells)):
            raise InputError(f"line {row.line} looks like a record above the header: move it, or give skip")
    if titles:
        sheet.note("titles", [row.line for row in titles])


def _used(sheet: Sheet, header: list[str], cells: Array, wanted: Wanted) -> list[int]:
    """The places of the wanted columns."""
    label = {find_column(wanted.label, header)} if wanted.label else set()
    if wanted.names is not None:
        used = {find_column(name, header) for name in wanted.names}
    else:
        used = {k for k, name in enumerate(header) if name or any(cells[:, k])}
        for name in wanted.ignored:
            alike = {k for k, cell in enumerate(header) if cell == name}
            used -= alike or {find_column(name, header)}
        if sheet.options.index or (sheet.options.index is None and not header[0]):
            used.discard(0)
        elif sheet.options.index is None and 0 in used and header[0] == "Unnamed: 0":
            raise ambiguous(repr(header[0]), {"index=true": "the index of pandas", "index=false": "values"})
        for k in used:
            if not header[k]:
                raise InputError(f"column {k + 1} has values, but no name")
            find_column(header[k], header)
    if left := [repr(name) if name else k + 1 for k, name in enumerate(header) if k not in used | label]:
        sheet.notes.append(f"column{'s' * (len(left) > 1)} {listed(left)} left out")
    return sorted(used | label)


def _holds_words(cells: Array, amounts: bool | None) -> bool:
    sample = cells[:: 1 + len(cells) // _SAMPLE]
    return 2 * sum(map(is_numeral, sample)) <= len(sample) if amounts is None else not amounts


def _coded(cells: Array) -> tuple[list[str], list[int]]:
    """The distinct words in order, which for numerals is that of their values, and each cell's place."""
    words = sorted(set(cells))
    with suppress(ValueError):
        words = sorted(words, key=float)
    places = {word: place for place, word in enumerate(words)}
    return words, [places[cell] for cell in cells]


def _without_unit(sheet: Sheet, cells: Array) -> Array:
    """Take off a unit that every cell has, as in $5 or 5%. Different units are left, to be refused."""
    if is_numeral(cells[0]):
        return cells
    parts = [_AMOUNT.fullmatch(cell) for cell in cells]
    unit = parts[0] and parts[0].group(2, 4)
    if not unit or any(mark in "".join(unit) for mark in "<>≤≥~()-−"):
        return cells
    sheet.notes.append(f"amounts in {''.join(unit).strip()}")
    bare = [part[1] + part[3] if part and part.group(2, 4) == unit else None for part in parts]
    return np.array(
        [
            f"{cell} (with no {''.join(unit)})" if new is None else new
            for cell, new in zip(cells, bare, strict=True)
        ],
        object,
    )
