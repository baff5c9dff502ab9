"""Reading an array from a table, as spreadsheets, pandas, R and people save it.

Text round the numbers is passed over, and noted. Numbers that may not be values, such as coordinates, a
header of years or a total, are refused until an option says what they are.
"""

import re
from itertools import pairwise
from pathlib import Path

import numpy as np

from wadmm import checks
from wadmm.checks import Array
from wadmm.errors import InputError
from wadmm.files.numerals import is_name, is_numeral, numbers
from wadmm.files.options import Options, ambiguous
from wadmm.files.raster import Raster, listed
from wadmm.files.sheets import (
    TOTAL,
    Row,
    Sheet,
    as_array,
    check_last_row,
    find_column,
    sums_the_rest,
    usual_width,
)

_EVEN = 0.02  # the relative spread of steps that rounded coordinates may have
_LEAST_RISING = 5  # values; fewer rise by chance more than once in a hundred
_WIDEST_LISTING = 4  # columns: x, y, z and a value
_YEARS = 1900, 2100


def read_table(path: Path, options: Options, shape: tuple[int, ...] | None, points: bool) -> Raster:
    """The block of numbers in a file. One row or one column gives a vector.

    If all the numbers together have the ``shape`` that is wanted, they are all values. With ``points``, each
    row is to be a point, so columns of coordinates are expected.
    """
    sheet = Sheet(path, options)
    sheet.guess_separator()
    table = _Table(sheet)
    table.drop_text_columns()
    doubtful = table.cells.squeeze().shape != shape or options.totals
    if doubtful:
        table.check_one_column()
    table.settle_blanks()
    values = table.numbers()
    if doubtful:
        table.check_coordinates(values, points)
        values = table.without_totals(values)
    return Raster(values.squeeze(), notes=tuple(sheet.notes))


class _Table:
    """The ``cells`` that may be values, with their ``lines`` and ``columns``, and the header's ``names``."""

    def __init__(self, sheet: Sheet) -> None:
        self.sheet, self.options = sheet, sheet.options
        rows = sheet.rows()
        rows = sheet.without_comments(rows, usual_width(rows))
        start = _first_data(rows)
        while start and not self.options.header and _lacks_its_numbers(rows, start):
            start -= 1
        check_last_row(rows[start:])
        self.names = self._header(rows[start - 1], rows[start]) if start else []
        if (
            not self.names
            and len(rows) > start + 1
            and self._is_numeric_header(rows[start], rows[start + 1 :])
        ):
            self.names, start = rows[start].cells, start + 1
        titles = [row.line for row in rows[:start]]
        if self.names:
            sheet.note("a header", [titles.pop()])
        if titles:
            sheet.note("titles", titles)
        self.lines = [row.line for row in rows[start:]]
        self.cells = as_array(rows[start:], max(len(row.cells) for row in rows[start:]))
        self.columns = list(range(self.cells.shape[1]))
        self.labels: list[Array] = []

    def drop_text_columns(self) -> None:
        """Keep the chosen columns, or else all but the labels. A cell such as <5 is a value, and a fault."""
        cells, chosen, index = self.cells, self.options.chosen_columns, self.options.index
        filled = [k for k in self.columns if cells[0, k] or any(cells[:, k]) or self._name(k)]
        corner = len(filled) > 1 and all(map(self._name, filled[1:])) and not self._name(filled[0])
        dropped = filled[:1] if index or (index is None and corner) else []
        if len(cells) > 1 or self.names:
            dropped += [k for k in filled[len(dropped) :] if _are_labels(cells[:, k], k == filled[0])]
        kept = [k for k in filled if k not in dropped]
        if chosen:
            kept = [self._column(each) for each in chosen]
            dropped = [k for k in filled if k not in kept]
        elif len(cells) == 1 and not self.names and kept:  # every gap in a vector is a bin
            first, last = (dropped[0] + 1 if dropped else 0), max(kept[-1], self.columns[-1] - 1)
            kept = list(range(first, last + 1))
        if not kept:
            raise InputError("it holds no row of numbers")
        if dropped:
            self.sheet.notes.append(
                f"column{'s' * (len(dropped) > 1)} {listed(map(self._title, dropped))} left out"
            )
        self.labels, self.columns, self.cells = [cells[:, k] for k in dropped], kept, cells[:, kept]

    def settle_blanks(self) -> None:
        """An empty line or cell in a vector may be an empty bin, and later bins must not shift."""
        blanks, vector = self.options.blanks, 1 in self.cells.shape
        gaps = [
            line + 1 for line, later in pairwise(self.lines) if not self.sheet.lines[line].strip(" \t,;|")
        ]
        if gaps and len(self.columns) == 1 and not self.labels and blanks != "skip":
            if blanks is None:
                raise ambiguous(f"the empty line {gaps[0]}", _BLANKS)
            cells = dict(zip(self.lines, self.cells[:, 0], strict=True))
            span = range(self.lines[0], self.lines[-1] + 1)
            self.lines = [n for n in span if n in cells or not self.sheet.lines[n - 1].strip(" \t,;|")]
            self.cells = np.array([[cells.get(line, "")] for line in self.lines], object)
        if not (empty := self.cells == "").any():
            return
        if blanks == "zero":
            self.cells[empty] = "0"
        elif blanks == "skip" and vector:
            rows, columns = ~empty.all(1), ~empty.all(0)
            self.cells = self.cells[rows][:, columns]
            self.lines, self.columns = (
                np.array(self.lines)[rows].tolist(),
                np.array(self.columns)[columns].tolist(),
            )
        else:
            missing = f"{self._place(int(empty.argmax()))} is missing"
            raise (
                ambiguous(f"{missing}: that", _BLANKS)
                if vector
                else InputError(f'{missing}: give blanks="zero" if it is 0')
            )
        self.sheet.notes.append(f"{empty.sum()} blanks {'taken for 0' if blanks == 'zero' else 'left out'}")

    def numbers(self) -> Array:
        try:
            values, mark = numbers(self.cells, self.options.decimal, self.sheet.separator, self._place)
        except InputError as error:
            if f"line {self.lines[0]}:" in str(error) and not any(map(is_numeral, self.cells[0])):
                raise InputError(f"{error}. Give header=true if that line is a header.") from None
            if len(self.columns) > 1 and not self.labels and f": value {self.columns[0] + 1} " in str(error):
                raise InputError(f"{error}. Give index=true if that column names the rows.") from None
            raise
        self.sheet.notes += ["decimal commas"] * (mark == ",")
        return values

    def check_one_column(self) -> None:
        """0,5 may be two numbers or one, and so may 1 500."""
        separator, lines = self.sheet.separator, [self.sheet.lines[n - 1].strip() for n in self.lines]
        settled = self.options.separator or self.names or (separator == "," and self.options.decimal == ",")
        if not settled and separator in ", " and len(lines) > 1 and all(map(is_numeral, lines)):
            name, split = separator.strip() or "space", next(line for line in lines if separator in line)
            readings = {'separator="none"': "one number", f'separator="{name}"': "separate values"}
            raise ambiguous(f"{split!r}, like every line,", readings)

    def check_coordinates(self, values: Array, points: bool) -> None:
        rows, columns = values.shape
        if rows == columns and np.array_equal(values, values.T):  # a matrix of costs or interactions
            return
        if self.options.index is None and self.options.columns is None and columns > 1:
            thin = columns <= _WIDEST_LISTING and rows >= 2 * columns - 1 and not self.labels
            counts = values[0, 0] in (0, 1) and rows > 2 and (np.diff(values[:, 0]) == 1).all()
            if counts if points else thin or _looks_like_an_axis(values.T):
                readings = {"index=true": "coordinates or the rows' numbers", "index=false": "values"}
                error = ambiguous(f"column {self._title(self.columns[0])}", readings)
                raise InputError(f"{error} Or name the values, with columns.")
        if self.options.header is None and not self.names and rows > 1:
            first, rest = values[0], values[1:]
            counts = np.array_equal(first, np.arange(columns)) and (
                columns > 1 or self._only_first_is_whole()
            )
            whole = (first % 1 == 0).all()
            years = whole and _YEARS[0] <= first.min() <= first.max() <= _YEARS[1]
            years = years and not ((rest >= _YEARS[0] / 2) & (rest <= 2 * _YEARS[1])).any()
            rises = whole and self.labels and self.columns[0] and columns > 1 and (np.diff(first) > 0).all()
            if counts or years or rises or (not points and _looks_like_an_axis(values)):
                readings = {"header=true": "a header of numbers", "header=false": "values"}
                raise ambiguous(f"line {self.lines[0]}", readings)

    def without_totals(self, values: Array) -> Array:
        rows = {k for labels in self.labels[:1] for k, label in enumerate(labels) if TOTAL.fullmatch(label)}
        columns = {k for k, column in enumerate(self.columns) if TOTAL.fullmatch(self._name(column))}
        for found, table in ((rows, values), (columns, values.T)):
            if len(found) == len(table):  # all that there is to read
                found.clear()
            found |= {k for k in (0, len(table) - 1) if not found and sums_the_rest(table, k)}
        rows = {k for k in sorted(rows) if self.sheet.is_total(f"line {self.lines[k]}")}
        columns = {
            k for k in sorted(columns) if self.sheet.is_total(f"column {self._title(self.columns[k])}")
        }
        return (
            np.delete(np.delete(values, sorted(rows), 0), sorted(columns), 1) if rows or columns else values
        )

    def _header(self, above: Row, first: Row) -> list[str]:
        """The names in the text just above the numbers, unless it is only a title."""
        if self.sheet.has_row_names(above, first):
            return ["", *above.cells]
        if (
            above.width < first.width
            or above.width > len(first.cells)
            or not all(above.cells[1 : above.width])
        ):
            return []
        return [] if self.options.header is False else above.cells

    def _is_numeric_header(self, row: Row, below: list[Row]) -> bool:
        """pandas names columns 0, 1, 2: after an empty corner, or above numbers that all have a point."""
        if self.options.header is not None:
            return self.options.header
        counting = [str(k) for k in range(row.width)]
        if row.cells == ["", *counting[:-1]] and below[0].cells[0]:
            return True
        return len(counting) > 2 and row.cells == counting and all("." in cell for cell in below[0].cells)

    def _only_first_is_whole(self) -> bool:
        return "." not in self.cells[0, 0] and all("." in cell for cell in self.cells[1:, 0])

    def _name(self, column: int) -> str:
        return self.names[column] if column < len(self.names) else ""

    def _title(self, column: int) -> str:
        return repr(self._name(column)) if self._name(column) else str(column + 1)

    def _column(self, choice: str | int) -> int:
        if isinstance(choice, str) and (choice in self.names or not choice.isdigit()):
            return find_column(choice, self.names[: len(self.columns)])
        return (
            checks.count(
                "columns", int(choice) if isinstance(choice, str) else choice, most=len(self.columns)
            )
            - 1
        )

    def _place(self, index: int) -> str:
        row, column = divmod(index, len(self.columns))
        return f"line {self.lines[row]}: value {self.columns[column] + 1}"


_BLANKS = {'blanks="zero"': "an empty bin", 'blanks="skip"': "only a gap"}


def _first_data(rows: list[Row]) -> int:
    """A short row that starts with a name, such as "Run, 7", is a title if a header or a gap follows it."""
    width, start = usual_width(rows), None
    for k, row in enumerate(rows):
        if start is not None and (not row.has_number or row.line > rows[k - 1].line + 1):
            start = None
        if row.has_number:
            start = k if start is None else start
            if row.width >= width or not is_name(row.cells[0]):
                return start
    raise InputError("it holds no row of numbers")


def _lacks_its_numbers(rows: list[Row], start: int) -> bool:
    """Whether the row above these has blanks, n/a or "about 5" over their numbers, and so is no header."""
    above, first = rows[start - 1], next(row for row in rows[start:] if row.has_number)
    if above.line + 1 < rows[start].line:
        return False
    if len(above.cells) < first.width and not (start > 1 and rows[start - 2].width == first.width):
        return False
    over = [cell for cell, below in zip(above.cells, first.cells, strict=False) if is_numeral(below)]
    return not any(is_name(cell) and not re.search(r"\s\d[\d.,]*$", cell) for cell in over)


def _are_labels(cells: Array, first: bool) -> bool:
    """Names, anywhere. In the first column also anything else that tells rows apart, such as 5-10."""
    if any(map(is_numeral, cells)):
        return False
    return (any(cells) and all(is_name(cell) for cell in cells if cell)) or (
        first and all(cells) and len(set(cells)) == len(cells) > 1
    )


def _looks_like_an_axis(lines: Array) -> bool:
    """Whether the first line is evenly spaced, or rises steadily, where the others do not."""
    with np.errstate(all="ignore"):
        steps = np.diff(lines[:2])
        if steps.shape[1] < 2 or not (np.isfinite(steps[0]).all() and steps[0, 0]):
            return False
        even = np.isclose(steps, steps[0].mean(), _EVEN, 0).all(1)
    rising = (steps > 0).all(1) & (lines.shape[1] >= _LEAST_RISING)
    return bool((even[0] and not even[1]) or (rising[0] and not rising[1]))
