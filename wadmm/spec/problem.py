"""A problem file, turned into a call of a solver."""

import tomllib
from collections.abc import Callable
from functools import partial, reduce
from operator import add
from pathlib import Path
from typing import Any

import numpy as np

from wadmm.errors import InputError
from wadmm.files.atomic import PathLike
from wadmm.files.records import Wanted
from wadmm.learn.fitting import Recipe
from wadmm.learn.labels import SPELLINGS
from wadmm.learn.records import features_of, learn_from, wanted_for
from wadmm.problems.barycenter import barycenter
from wadmm.problems.flow import flow
from wadmm.problems.solve import solve
from wadmm.runtime.pool import Rehearsal
from wadmm.spaces.fields import Field
from wadmm.spec.dynamic import SOLVERS, posed
from wadmm.spec.formula import known
from wadmm.spec.schema import READING, Document, Locate, at, beside, checked
from wadmm.spec.sources import field, formula, records, space_of, times_of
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

_NEEDED = {"solve": ("space", "summand"), "flow": ("space", "summand"), "barycenter": (), "learn": ()}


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
        self.mask: Field | None = None
        with at(name):
            self.document = document = checked(raw, locate)
            kinds = [kind for kind in ("learn", "barycenter", "flow", *SOLVERS) if kind in document]
            self.kind = kinds[0] if kinds else "solve"
            if self.kind == "learn" and len(document) > 1:
                raise InputError("[learn] takes no other table")
            if len(kinds) > 1:
                raise InputError(f"[{kinds[0]}] takes no [{kinds[1]}]: each selects a solver")
            if self.kind not in ("solve", "flow") and "summand" in document:
                hint = ": use kind = 'transport'" * (self.kind == "barycenter")
                raise InputError(f"[{self.kind}] takes no [[summand]]{hint}")
            for needed in _NEEDED.get(self.kind, ("space",)):
                if not document.get(needed):
                    raise InputError(f"the table {needed} is missing")
            with at("[space]"):
                self.space: Any = space_of(document["space"]) if "space" in document else None
            self.summands: list[Summand] = []
            self.solver = self._pose_learning() if self.kind == "learn" else self._pose()

    def run(self, output: PathLike | None = None, **venue: Any) -> Any:
        """Solve it. A flow streams to ``output``. ``venue`` takes ``ranks``, ``checkpoint`` and so on."""
        with at(self.name):
            return self.solver(**venue, **({"output": output} if self.kind in ("flow", "propagate") else {}))

    @property
    def moves(self) -> bool:
        """Whether the result changes in time."""
        return self.kind in ("flow", *SOLVERS)

    def shares(self, ranks: int) -> list[dict[int, Summand | None]]:
        """Check the arguments, and return each rank's summands. None stands for a flow's time step."""
        return self.run(ranks=Rehearsal(ranks))

    def _pose_learning(self) -> Callable[..., Any]:
        with at("[learn]"):
            table = dict(self.document["learn"])
            target, ignore = table.pop("target"), list(map(str, table.pop("ignore", ())))
            task, spellings = (
                known(key, table.pop(key).lower(), options) if key in table else None
                for key, options in (("task", ("classify", "regress")), ("labels", SPELLINGS))
            )
            train = records(source := table.pop("train"), "train", wanted_for(target, ignore, task))
            if isinstance(source["file"], Path):  # those columns were not read, and will not be uploaded
                ignore = self.document["learn"]["ignore"] = []
            features, predict = features_of(train, target, ignore), table.pop("predict", None)
            asked = predict and records(predict, "predict", Wanted(features))
            return partial(learn_from, train, target, features, task, spellings, asked, Recipe(**table))

    def _pose(self) -> Callable[..., Any]:
        options = dict(self.document.get("solver", {}))
        with at("[solver]"):
            taken = ("tol", "max_iter") + ("inner", "keep_inputs") * (self.kind not in SOLVERS)
            if self.kind != "solve" and (other := next((key for key in options if key not in taken), None)):
                raise InputError(f"{other} does not apply to [{self.kind}], which takes {', '.join(taken)}")
            if "initial" in options:
                options["initial"] = self.initial = field(options["initial"], "initial", self.space)
        if self.kind in SOLVERS:
            with at(f"[{self.kind}]"):
                table = dict(self.document[self.kind])
                if "times" in table:
                    table["times"] = self.times = times_of(table["times"])
                return partial(posed(self.kind, table, self.space), **options)
        if self.kind == "barycenter":
            with at("[barycenter]"):
                table = dict(_with_reading_shared_out(self.document["barycenter"]))
                inputs = [field(each, "inputs", self.space) for each in table.pop("inputs")]
                self.summands = [Transport(each) for each in inputs]
                if "mask" in table:
                    table["mask"] = self.mask = field(table["mask"], "mask", self.space)
            return partial(barycenter, inputs, space=self.space, **table, **options)

        groups: dict[Any, list[Summand]] = {}
        for number, table in enumerate(self.document["summand"], 1):
            with at(f"[[summand]] {number}"):
                groups.setdefault(table.get("group", number), []).append(self._summand(table))
        self.summands = [reduce(add, members) for members in groups.values()]
        if self.kind == "solve":
            return partial(solve, self.summands, self.space, **options)
        with at("[flow]"):
            self.initial = field(self.document["flow"]["initial"], "initial", self.space)
            self.times = times_of(self.document["flow"]["times"])
        return partial(flow, self.summands, self.space, self.initial, self.times, **options)

    def _summand(self, table: Document) -> Summand:
        arguments = {key: value for key, value in table.items() if key not in ("kind", "group")}
        for key in arguments.keys() & {"file", "cap", "matrix", "counts", "target"}:
            arguments[key] = field(arguments[key], key, self.space)
        if table["kind"] not in ("potential", "interaction"):
            kinds = {"entropy": Entropy, "power_law": PowerLaw, "congestion": Congestion}
            return (kinds | {"likelihood": Likelihood, "transport": Transport})[table["kind"]](**arguments)
        if table["kind"] == "potential" and self.kind == "flow" and "formula" in table:
            varying = formula(table["formula"], "formula", self.space, extra=("t", "density"))
            if varying.uses & {"t", "density"}:
                return Potential.varying(varying)
        source = arguments["file"] if "file" in table else formula(table["formula"], "formula", self.space)
        return (
            Potential(source, table.get("average", False))
            if table["kind"] == "potential"
            else Interaction(source)
        )


def _with_reading_shared_out(table: Document) -> Document:
    """Move [barycenter]'s options for reading into each of its files. A mask is never inverted."""
    reading = {key: table.pop(key) for key in READING if key in table}
    for entry in [*table["inputs"], table.get("mask")]:
        if isinstance(entry, dict) and "file" in entry:
            entry |= reading | ({"invert": False} if entry is table.get("mask") else {}) | entry
    return table
