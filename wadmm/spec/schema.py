"""The one schema of a problem, whether it comes from a file or over the wire."""

import glob
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from wadmm.errors import InputError
from wadmm.files.arrays import is_array_file
from wadmm.files.options import FLAGS
from wadmm.spec.formula import known

Document = dict[str, Any]

FIELD = "a number, a list, a formula, a file's name, or a table with a formula or a file"
FILE, FILES, TIMES = (
    "a file's name or a list",
    "a list of files' names or formulas",
    "a list of times, or {stop, count}",
)
NUMBER, WHOLE, TEXT, FLAG, LIST = (
    "a number",
    "a whole number",
    "text in quotes",
    "true or false",
    "a number or a list",
)
NAMES, AXES = "a list of names", "a number, a formula or a file's name, or a list with one for each axis"
COLUMNS = "a column's name or number, or a list of them"
_TYPES: dict[str, tuple[type, ...]] = {
    **{COLUMNS: (str, int, list), NAMES: (list,), AXES: (int, float, str, list)},
    **{NUMBER: (int, float), WHOLE: (int,), TEXT: (str,), FLAG: (bool,), LIST: (int, float, bool, list)},
    **{
        FIELD: (int, float, list, str, dict),
        FILE: (str, list, dict),
        FILES: (list, str),
        TIMES: (int, float, list, dict),
    },
}

READING = {
    **dict.fromkeys(("encoding", "separator", "decimal", "blanks"), TEXT),
    **dict.fromkeys(FLAGS, FLAG),
    **{"skip": WHOLE, "channel": WHOLE, "columns": COLUMNS, "spacing": LIST},
}
"""The options of `File`. They go beside ``file``, or in [barycenter] for all of its files."""

TABLES = {
    "space": {"bounds": LIST, "shape": LIST, "periodic": LIST, "points": FILE, "volumes": FILE, "cost": FILE}
    | {"angles": WHOLE, "order": WHOLE},
    "solver": {"tol": NUMBER, "max_iter": WHOLE, "inner": TEXT, "scheme": TEXT, "initial": FIELD}
    | {"alpha": NUMBER, "epsilon": NUMBER, "tau": NUMBER, "inner_rounds": WHOLE, "keep_inputs": FLAG},
    "barycenter": {
        "inputs": FILES,
        "weights": LIST,
        "epsilon": NUMBER,
        "debias": TEXT,
        "mask": FIELD,
    }
    | READING,
    "flow": {"initial": FIELD, "times": TIMES},
    "propagate": {"initial": FIELD, "times": TIMES, "drift": AXES, "diffusion": AXES},
    "bridge": {
        "initial": FIELD,
        "final": FIELD,
        "horizon": NUMBER,
        "noise": NUMBER,
        "drift": AXES,
        "gain": LIST,
    }
    | {"state_cost": FIELD, "cap": FIELD, "steps": WHOLE, "slabs": WHOLE},
    "steer": {
        "initial": FIELD,
        "final": FIELD,
        "horizon": NUMBER,
        "drift": AXES,
        "diffusion": AXES,
        "controls": LIST,
    }
    | {"trajectories": FILES, "states": NAMES, "inputs": NAMES, "time": TEXT, "run": TEXT},
    "learn": {
        "train": FILE,
        "target": TEXT,
        "ignore": NAMES,
        "task": TEXT,
        "labels": TEXT,
        "predict": FILE,
        "weighting": TEXT,
    }
    | dict.fromkeys(("n_neurons", "n_steps", "weight_steps", "random_state"), WHOLE)
    | dict.fromkeys(("learning_rate", "decay", "epsilon"), NUMBER),
}
_SOURCE = {"formula": TEXT, "file": FILE}
SUMMANDS = {
    "potential": _SOURCE | {"average": FLAG},
    "entropy": {"weight": NUMBER},
    "power_law": {"weight": NUMBER, "m": NUMBER},
    "interaction": _SOURCE,
    "congestion": {"cap": FIELD},
    "likelihood": {"matrix": FILE, "counts": FILE},
    "transport": {"target": FIELD, "weight": NUMBER, "epsilon": NUMBER, "debias": TEXT},
}
_REQUIRED = {
    **{"learn": ["train", "target"], "propagate": ["initial", "times", "diffusion"]},
    **{"bridge": ["initial", "final", "horizon", "noise"], "steer": ["initial", "final", "horizon"]},
    **{"barycenter": ["inputs"], "flow": ["initial", "times"], "times": ["stop", "count"]},
    **{
        "power_law": ["weight", "m"],
        "congestion": ["cap"],
        "likelihood": ["matrix"],
        "transport": ["target"],
    },
}

Locate = Callable[[Any], list[Any]]
"""Turns a reference to files, which may be a pattern, into what stands for each in the checked document."""


@contextmanager
def at(place: str) -> Iterator[None]:
    """Say where an error arose."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from error.__cause__


def checked(raw: Any, locate: Locate) -> Document:
    """The document with plain keys and known types. A field is a number, a list, {formula} or {file}."""
    document: Document = {}
    for name, table in _keyed(raw, [*TABLES, "summand"], "table").items():
        if name != "summand":
            with at(f"[{name}]"):
                document[name] = _table(name, table, TABLES[name], locate)
            continue
        document[name] = []
        for number, summand in enumerate(table if isinstance(table, list) else [table], 1):
            with at(f"[[summand]] {number}"):
                document[name].append(_summand(summand, locate))
    return document


def beside(folder: Path) -> Locate:
    """Files are named relative to this folder, perhaps by a pattern."""

    def locate(name: Any) -> list[Path]:
        if not isinstance(name, str):
            raise InputError(f"a file's name must be text, not {name!r}")
        if (path := folder / Path(name).expanduser()).is_file():
            return [path]
        matches = glob.glob(str(Path(name).expanduser()), root_dir=folder, recursive=True)
        if not matches:
            raise InputError(f"there is no file {path}")
        return [folder / match for match in sorted(matches, key=_in_counting_order)]

    return locate


def _in_counting_order(name: str) -> list[Any]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", name))]


def _plain(word: Any, options: list[str], what: str) -> str:
    """The option that a word spells, whatever its case and hyphens."""
    spellings = {option.replace("_", ""): option for option in options}
    return spellings.get(re.sub(r"[-_ ]", "", str(word).lower())) or known(what, str(word).lower(), options)


def _keyed(table: Any, keys: list[str], what: str = "key") -> Document:
    if not isinstance(table, dict):
        raise InputError(f"a table is needed, not {str(table)[:80]}")
    keyed = {_plain(key, keys, what): value for key, value in table.items()}
    if len(keyed) < len(table):
        raise InputError(f"one {what} is given twice, among {', '.join(table)}")
    return keyed


def _summand(table: Any, locate: Locate) -> Document:
    everything = ["kind", "group", *{key: None for keys in SUMMANDS.values() for key in keys}]
    if "kind" not in (keyed := _keyed(table, everything)):
        raise InputError(f"kind is missing. It must be one of {', '.join(SUMMANDS)}.")
    kind = _plain(keyed["kind"], list(SUMMANDS), "kind")
    summand = _table(kind, keyed | {"kind": kind}, {"kind": TEXT, "group": TEXT} | SUMMANDS[kind], locate)
    if "formula" in SUMMANDS[kind] and ("formula" in summand) == ("file" in summand):
        raise InputError("give either formula or file")
    return summand


def _table(name: str, table: Any, types: dict[str, str], locate: Locate) -> Document:
    keyed = _keyed(table, list(types))
    for key in _REQUIRED.get(name, ()):
        if key not in keyed:
            raise InputError(f"{key} is missing")
    for key, value in keyed.items():
        with at(key):
            keyed[key] = _value(value, types[key], locate)
    return keyed


def _value(value: Any, kind: str, locate: Locate) -> Any:
    if kind == WHOLE and isinstance(value, float) and value.is_integer():
        return int(value)
    if type(value) not in _TYPES[kind]:
        raise InputError(f"it must be {kind}, not {repr(value)[:80]}")
    if kind in (FILES, AXES):
        return [
            each
            for item in (value if isinstance(value, list) else [value])
            for each in _fields(item, FIELD, locate)
        ]
    if kind in (FIELD, FILE):
        if len(found := _fields(value, kind, locate)) > 1:
            raise InputError(f"{value} matches {len(found)} files, where one is needed")
        return found[0]
    if kind == TIMES and isinstance(value, dict):
        return _table("times", value, {"stop": NUMBER, "count": WHOLE}, locate)
    return value


def _fields(value: Any, kind: str, locate: Locate) -> list[Any]:
    if isinstance(value, str):
        value = {"file" if kind == FILE or is_array_file(value) else "formula": value}
    if not isinstance(value, dict):
        return [value]
    source = _keyed(value, ["file", *["formula"] * (kind != FILE), *READING])
    if source.keys() == {"formula"}:
        return [{"formula": _value(source["formula"], TEXT, locate)}]
    if "formula" in source or "file" not in source:
        raise InputError("give either formula or file")
    files = locate(source.pop("file"))
    options = _table("file", source, READING, locate)
    return [{"file": file} | options for file in files]
