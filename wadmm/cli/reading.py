"""The options that say how to read files, and the summary of what was read."""

import argparse
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from wadmm.files.journal import Entry
from wadmm.files.raster import listed
from wadmm.spec.schema import READING

_MOST_ROWS = 20  # beyond this, files that were read alike share a row


def _flag(word: str) -> bool:
    if word.lower() not in ("true", "false"):
        raise argparse.ArgumentTypeError("it must be true or false")
    return word.lower() == "true"


_FLAG = {"type": _flag, "metavar": "true|false"}
_RECORDS: dict[str, dict[str, Any]] = {
    "encoding": {"metavar": "NAME", "help": "if it is not UTF-8, UTF-16 or Windows-1252"},
    "separator": {"metavar": "MARK", "help": ", ; | tab space, or none for one column"},
    "decimal": {"metavar": "MARK", "help": "the decimal mark: . or ,"},
    "skip": {"type": int, "metavar": "N", "help": "lines to pass over at the top"},
    "comments": _FLAG | {"help": "whether lines that start with # are comments"},
    "header": _FLAG | {"help": "whether the first row names the columns"},
    "index": _FLAG | {"help": "whether the first column names the rows, or gives their coordinates"},
    "totals": _FLAG | {"help": "whether to leave out what looks like a total"},
}
_ARRAYS: dict[str, dict[str, Any]] = {
    "columns": {"nargs": "+", "metavar": "NAME", "help": "those that hold the values, by name or from 1"},
    "blanks": {"choices": ("zero", "skip"), "help": "what empty cells are"},
    "invert": {"action": argparse.BooleanOptionalAction, "help": "dark is mass, as for ink on paper"},
    "channel": {"type": int, "metavar": "K", "help": "the one to take from a picture, from 0"},
    "stack": _FLAG | {"help": "whether a TIFF's channels or times are slices of a volume"},
    "spacing": {"nargs": "+", "type": float, "metavar": "D", "help": "a cell's size, in place of the file's"},
    "placed": _FLAG | {"help": "false disregards what a file says of its cells' size and place"},
}


def add_options(parser: argparse.ArgumentParser, arrays: bool) -> None:
    group = parser.add_argument_group("how to read the files, where they leave a doubt")
    for name, settings in (_RECORDS | (_ARRAYS if arrays else {})).items():
        group.add_argument(f"--{name}", **settings)


def chosen(options: argparse.Namespace) -> dict[str, Any]:
    """The arguments for `File`."""
    return {name: value for name in READING if (value := getattr(options, name, None)) is not None}


def summary(entries: Iterable[Entry]) -> dict[str, list[dict[str, str]]]:
    """What was read from each file, for a command's summary."""
    rows = sorted({(entry.name, entry.description) for entry in entries})
    if len(rows) > _MOST_ROWS:
        alike = defaultdict(list)
        for name, description in rows:
            alike[description].append(name)
        rows = [(listed(names, 1), description) for description, names in alike.items()]
    return {"read": [{"file": name, "read_as": description} for name, description in rows]} if rows else {}
