"""Delimited text, cut into rows of cells. What the rows mean is for `tables` and `records` to say."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wadmm.checks import Array
from wadmm.errors import InputError
from wadmm.files.numerals import is_missing, is_numeral
from wadmm.files.options import SEPARATORS, Options, ambiguous
from wadmm.files.raster import listed

ENDINGS = (".csv", ".tsv", ".txt")
MOST_BYTES = 2**29
TOTAL = re.compile(r"(grand |sub-?)?(totale?s?|sum|summe|gesamt|mean|average)\b.{0,12}|all", re.IGNORECASE)
"""The labels of rows and columns that summarise the others."""

_SAMPLE_LINES, _SAMPLE_CHARACTERS = 20, 2000  # from the end, where there are no titles
_ROUNDED_SUM = 2e-3  # three thirds, written as 33.3%, have the total 100


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def width(self) -> int:
        """Without empty cells at its end."""
        return next((k + 1 for k in reversed(range(len(self.cells))) if self.cells[k]), 0)

    @property
    def has_number(self) -> bool:
        return any(map(is_numeral, self.cells))


class Sheet:
    """The ``lines`` of a file, and the ``notes`` that a reader makes on them."""

    def __init__(self, path: Path, options: Options) -> None:
        from bs4 import UnicodeDammit

        if path.stat().st_size > MOST_BYTES:
            raise InputError(f"it is over the limit of {MOST_BYTES:,} bytes for a table: save it as .npy")
        encodings = [
            "utf-8",
            "windows-1252",
        ]  # after any byte-order mark; detectors misjudge files of numbers
        decoded = UnicodeDammit(
            path.read_bytes(), options.encoding and [options.encoding], user_encodings=encodings
        )
        text = unicodedata.normalize("NFC", decoded.unicode_markup or "")
        self.lines = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n").split("\n")
        self.lines[: options.skip] = [""] * min(options.skip, len(self.lines))
        self.options, self.notes = options, [f"in {decoded.original_encoding}"] * (not text.isascii())
        self.separator = SEPARATORS.get(options.separator or "none", options.separator or "")
        csv.field_size_limit(MOST_BYTES)

    @property
    def separators(self) -> list[str]:
        """Those that it could have, with the likelier first."""
        return (
            [self.separator] if self.options.separator else [m for m in "\t;|," if m != self.options.decimal]
        )

    def guess_separator(self) -> None:
        """Take the one that brings out the most numbers in the last lines, or else spaces."""
        numeric = (line for line in reversed(self.lines) if re.search(r"\d", line) and line[:2] != "# ")
        sample = [line[:_SAMPLE_CHARACTERS] for line, _ in zip(numeric, range(_SAMPLE_LINES), strict=False)]
        if self.options.separator or not sample:
            return

        def found(separator: str, lines: list[str] = sample) -> int:
            return sum(is_numeral(cell) for line in lines for cell in cut(line, separator))

        best, last = max([self.separator, *self.separators], key=found), sample[:1]
        spaced = "\t" not in last[0] and 1 < found(" ", last) == len(last[0].split())
        self.separator = " " if spaced or found(best, last) == 0 < found(" ", last) else best

    def rows(self) -> list[Row]:
        """Those that hold anything. A line of just "" is one cell that is empty."""
        return [row for row in self._parsed() if any(row.cells) or self.lines[row.line - 1] == '""']

    def without_comments(self, rows: list[Row], width: int) -> list[Row]:
        """A line that starts with # is a comment only if it could not be a row of this width."""
        hashed = [row for row in rows if self.lines[row.line - 1].lstrip()[:1] == "#"]
        comments = {row.line for row in hashed if self._is_comment(row, width)}
        if comments:
            self.note("comments", sorted(comments))
        if len(hashed) > len(comments):
            self.notes.append(f"{len(hashed) - len(comments)} rows start with #")
        return [row for row in rows if row.line not in comments] if comments else rows

    def has_row_names(self, header: Row, first: Row) -> bool:
        """R's write.table puts each row's name first, in quotes, and has no cell above those names."""
        named = re.match(rf'"[^"]*"{re.escape(self.separator)}', self.lines[first.line - 1])
        bare = any(f'"{cell}"' not in self.lines[first.line - 1] for cell in first.cells[1:])
        return len(first.cells) == len(header.cells) + 1 and bool(named and bare and first.cells[-1])

    def note(self, what: str, lines: list[int]) -> None:
        self.notes.append(f"{what} on line{'s' * (len(lines) > 1)} {listed(lines, 5)}")

    def is_total(self, what: str) -> bool:
        """Whether something that looks like a total is one. Only the user can say."""
        if self.options.totals is None:
            raise ambiguous(what, {"totals=true": "a total", "totals=false": "values like the rest"})
        if self.options.totals:
            self.notes.append(f"a total in {what}")
        return self.options.totals

    def _is_comment(self, row: Row, width: int) -> bool:
        if self.options.comments is not None:
            return self.options.comments
        spaced = self.lines[row.line - 1].lstrip().lstrip("#")[:1] in " \t"
        if not spaced:
            return not (row.has_number or len(row.cells) >= width or is_missing(row.cells[0]))
        if row.has_number and len(row.cells) >= width >= row.width and self.separator != " ":
            raise ambiguous(f"line {row.line}", {"comments=true": "a comment", "comments=false": "a row"})
        return not row.cells[0].startswith("###") or width > 1

    def _parsed(self) -> Iterator[Row]:
        lines = (
            (line.replace("\t", " ").strip() for line in self.lines) if self.separator == " " else self.lines
        )
        reader = csv.reader((line + "\n" for line in lines), delimiter=self.separator, skipinitialspace=True)
        first = 1
        for cells in reader:
            if reader.line_num > first:
                self._check_quotes(first, reader.line_num, len(cells))
            yield Row(first, list(map(str.strip, cells)))
            first = reader.line_num + 1

    def _check_quotes(self, first: int, last: int, width: int) -> None:
        """A cell in quotes may span lines, but a stray quote would swallow whole rows in the same way."""
        lines = self.lines[first - 1 : last]
        whole_rows = width > 1 and min(lines[k].count(self.separator) for k in (0, -1)) >= width - 1
        if whole_rows or sum(line.count('"') for line in lines) % 2:
            raise InputError(f'line {first} opens a quote (") that takes in the rows down to line {last}')


def cut(line: str, separator: str) -> list[str]:
    """The cells of one line."""
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]


def usual_width(rows: list[Row]) -> int:
    """That of most of the last rows with numbers."""
    numeric = (row for row in reversed(rows) if row.has_number and not row.cells[0].startswith("# "))
    counts = Counter(row.width for row, _ in zip(numeric, range(_SAMPLE_LINES), strict=False))
    return counts.most_common(1)[0][0] if counts else 0


def check_last_row(rows: list[Row]) -> None:
    """A remark under a table would otherwise be reported as missing values."""
    if len(rows) > 1 and rows[-1].width == 1 < rows[-2].width and not rows[-1].has_number:
        raise InputError(
            f"line {rows[-1].line} holds only {rows[-1].cells[0][:40]!r}: remove it, or add its values"
        )


def as_array(rows: list[Row], width: int) -> Array:
    """The cells, cut or padded to this width."""
    padding = [""] * width
    cells = [row.cells if len(row.cells) == width else (row.cells + padding)[:width] for row in rows]
    return np.array(cells, object).reshape(len(rows), width)


def sums_the_rest(values: Array, row: int) -> bool:
    """Whether a row is the sum of the others, with enough terms for that to be no accident."""
    rest = np.delete(values, row, 0)
    with np.errstate(all="ignore"):
        balanced = np.allclose(rest.sum(0), values[row], _ROUNDED_SUM, 0) and np.isfinite(values[row]).all()
    return bool(balanced and np.count_nonzero(rest) >= np.count_nonzero(values[row]) + 2)


def find_column(name: str, header: list[str]) -> int:
    """Its place in a header, whatever its letter case if that leaves no doubt."""
    places = [k for k, cell in enumerate(header) if cell == name]
    places = places or [k for k, cell in enumerate(header) if folded(cell) == folded(name)]
    if len(places) > 1:
        raise InputError(f"{len(places)} columns are called {name!r}: give each a name of its own")
    if not places:
        raise InputError(f"there is no column {name!r}, among {listed(header, 30)}")
    return places[0]


def folded(word: str) -> str:
    """What is left of a name or a label without its case, its spacing and a final full stop."""
    return (
        " ".join(unicodedata.normalize("NFKC", word).casefold().split()).removeprefix("# ").rstrip(".")
        or word
    )
