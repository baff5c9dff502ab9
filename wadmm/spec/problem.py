"""A problem file, turned into a call of a solver."""

import tomllib
from collections.abc import Callable
from functools import partial, reduce
from operator import add
from pathlib import Path
from typing import Any

import numpy as np

from wadmm import checks
from wadmm.errors import InputError
from wadmm.files.arrays import Raster, read_array, read_records
from wadmm.files.atomic import PathLike
from wadmm.learn.fitting import Recipe
from wadmm.learn.records import learn_from
from wadmm.problems.barycenter import barycenter
from wadmm.problems.flow import flow
from wadmm.problems.solve import solve
from wadmm.runtime.pool import Rehearsal
from wadmm.spaces.cloud import Cloud
from wadmm.spaces.cost import Cost
from wadmm.spaces.fields import Field, Lazy, file_of, loaded, values_of
from wadmm.spaces.grid import Grid
from wadmm.spaces.space import Space
from wadmm.spec.formula import Formula, known
from wadmm.spec.schema import Document, Locate, at, beside, checked
from wadmm.summands.congestion import Congestion
from wadmm.summands.entropy import Entropy
from wadmm.summands.interaction import Interaction
from wadmm.summands.likelihood import Likelihood
from wadmm.summands.potential import Potential
from wadmm.summands.power_law import PowerLaw
from wadmm.summands.summand import Summand
from wadmm.summands.transport import Transport

MOST_BYTES = 2**20
"""Of a problem file. Large arrays belong in files of their own."""
MOST_TIMES = 10**6

_EVERY_SOLVER = ("tol", "max_iter", "inner")


def read_problem(path: PathLike) -> "Problem":
    """Read and check a TOML file. The files that it names are read later, each by its own rank."""
    path = Path(path)
    if not path.is_file():
        raise InputError(f"there is no file {path}")
    if path.stat().st_size > MOST_BYTES:
        raise InputError(
            f"{path} is over the limit of {MOST_BYTES:,} bytes: put large arrays in files of their own"
        )
    try:
        raw = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}") from None
    return Problem(raw, str(path), beside(path.absolute().parent))


class Problem:
    """A checked ``document``, with the ``space`` and ``summands`` that it describes, ready to `run`."""

    def __init__(self, raw: Any, name: str, locate: Locate) -> None:
        self.name, self.times = name, np.zeros(0)
        self.initial: Field | None = None
        with at(name):
            self.document = document = checked(raw, locate)
            self.kind = next((kind for kind in ("learn", "barycenter", "flow") if kind in document), "solve")
            if self.kind == "learn" and len(document) > 1:
                raise InputError("[learn] takes no other table")
            if self.kind == "barycenter" and ("flow" in document or "summand" in document):
                raise InputError("[barycenter] takes no [flow] or [[summand]]: use kind = 'transport'")
            for needed in () if self.kind in ("barycenter", "learn") else ("space", "summand"):
                if not document.get(needed):
                    raise InputError(f"the table {needed} is missing")
            with at("[space]"):
                self.space: Any = _space(document["space"]) if "space" in document else None
            self.summands: list[Summand] = []
            self._solver = self._pose_learning() if self.kind == "learn" else self._pose()

    def run(self, output: PathLike | None = None, **venue: Any) -> Any:
        """Solve it. A flow streams to ``output``. ``venue`` takes ``ranks``, ``checkpoint`` and so on."""
        with at(self.name):
            return self._solver(**venue, **({"output": output} if self.kind == "flow" else {}))

    def shares(self, ranks: int) -> list[dict[int, Summand | None]]:
        """Check the arguments, and return each rank's summands. None stands for a flow's time step."""
        return self.run(ranks=Rehearsal(ranks))

    def _pose_learning(self) -> Callable[..., Any]:
        with at("[learn]"):
            table = dict(self.document["learn"])
            train, predict = _records(table.pop("train")), table.pop("predict", None)
            target, task = table.pop("target"), table.pop("task", None)
            if task is not None:
                task = known("task", task.lower(), ("classify", "regress"))
            ignore, asked = list(map(str, table.pop("ignore", ()))), predict and _records(predict)
            return partial(learn_from, train, target, ignore, task, asked, Recipe(**table))

    def _pose(self) -> Callable[..., Any]:
        options = dict(self.document.get("solver", {}))
        with at("[solver]"):
            if self.kind != "solve" and (
                other := next((key for key in options if key not in _EVERY_SOLVER), None)
            ):
                raise InputError(
                    f"{other} does not apply to a {self.kind}, which takes {', '.join(_EVERY_SOLVER)}"
                )
            if "initial" in options:
                options["initial"] = self.initial = self._field(options["initial"], "initial")
        if self.kind == "barycenter":
            with at("[barycenter]"):
                table = dict(self.document["barycenter"])
                reading = {"invert": table.pop("invert", False), "spacing": table.pop("spacing", None)}
                inputs = [self._field(each, "inputs", **reading) for each in table.pop("inputs")]
                self.summands = [Transport(each) for each in inputs]
            return partial(barycenter, inputs, space=self.space, **table, **options)

        groups: dict[Any, list[Summand]] = {}
        for number, table in enumerate(self.document["summand"], 1):
            with at(f"[[summand]] {number}"):
                groups.setdefault(table.get("group", number), []).append(self._summand(table))
        self.summands = [reduce(add, members) for members in groups.values()]
        if self.kind == "solve":
            return partial(solve, self.summands, self.space, **options)
        with at("[flow]"):
            self.initial = self._field(self.document["flow"]["initial"], "initial")
            times = self.document["flow"]["times"]
            if isinstance(times, dict):
                if checks.count("count", times["count"], least=2) > MOST_TIMES:
                    raise InputError(f"count is over the limit of {MOST_TIMES:,}")
                times = np.linspace(0, checks.number("stop", times["stop"]), times["count"])
            self.times = checks.real_array("times", times)
        return partial(flow, self.summands, self.space, self.initial, self.times, **options)

    def _summand(self, table: Document) -> Summand:
        arguments = {key: value for key, value in table.items() if key not in ("kind", "group")}
        for key in arguments.keys() & {"file", "cap", "matrix", "counts", "target"}:
            arguments[key] = self._field(arguments[key], key)
        if table["kind"] not in ("potential", "interaction"):
            kinds = {"entropy": Entropy, "power_law": PowerLaw, "congestion": Congestion}
            return (kinds | {"likelihood": Likelihood, "transport": Transport})[table["kind"]](**arguments)
        if table["kind"] == "potential" and self.kind == "flow" and "formula" in table:
            varying = self._formula(table["formula"], "formula", extra=("t", "density"))
            if varying.uses & {"t", "density"}:
                return Potential.varying(varying)
        field = arguments["file"] if "file" in table else self._formula(table["formula"], "formula")
        return (
            Potential(field, table.get("average", False))
            if table["kind"] == "potential"
            else Interaction(field)
        )

    def _field(self, value: Any, key: str, **reading: Any) -> Field:
        if isinstance(value, dict) and "formula" in value:
            return self._formula(value["formula"], key)
        return _data(value, **reading)

    def _formula(self, text: str, key: str, extra: tuple[str, ...] = ()) -> Formula:
        with at(key):
            if not isinstance(space := self.space, Grid | Cloud):
                raise InputError(
                    f"{text[:80]!r} is taken as a formula, which needs a [space] with coordinates"
                )
            return Formula(text, len(space.shape) if isinstance(space, Grid) else len(space.coords), extra)


def _data(value: Any, invert: bool = False, spacing: Any = None) -> Field:
    """A list as it is, or a file or an upload for its own rank to load."""
    if not isinstance(value, dict):
        return value
    return Lazy(_load, file_of(value["file"]), value["file"], invert, spacing)


def _load(name: str, source: Path | Lazy, invert: bool, spacing: Any) -> Raster:
    if isinstance(source, Lazy) and invert:
        raise InputError(f"{name} must be inverted before it is uploaded")
    return (loaded(source) if isinstance(source, Lazy) else read_array(source, invert)).spaced(spacing, name)


def _records(value: Any) -> Raster:
    source = value["file"] if isinstance(value, dict) else None
    table = read_records(source) if isinstance(source, Path) else loaded(source)
    if table is None or table.columns is None:
        raise InputError("train and predict must be CSV files with a header")
    return table


def _space(table: Document) -> Space:
    def array(key: str) -> Any:
        return values_of(_data(table.get(key)))

    if table.keys() == {"cost"}:
        return Cost(array("cost"))
    if {"points"} <= table.keys() <= {"points", "volumes"}:
        return Cloud(array("points"), array("volumes"))
    if {"bounds", "shape"} <= table.keys() <= {"bounds", "shape", "periodic"}:
        return Grid(**table)
    raise InputError(f"give bounds and shape, or points, or cost; not {', '.join(table) or 'nothing'}")
