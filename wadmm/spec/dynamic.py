"""The tables of a problem file that describe a stochastic differential equation."""

from collections.abc import Callable
from functools import partial
from typing import Any

from wadmm.bridges.bridge import bridge
from wadmm.bridges.steer import steer
from wadmm.checks import Array
from wadmm.errors import InputError
from wadmm.learn.sde import fit_sde
from wadmm.learn.trajectories import Trajectories, from_tables, wanted_columns
from wadmm.problems.propagate import propagate
from wadmm.runtime.pool import Rehearsal
from wadmm.spaces.fields import file_of, tabulate
from wadmm.spec.formula import Formula
from wadmm.spec.schema import Document, at
from wadmm.spec.sources import field, formula, records

SOLVERS: dict[str, Callable[..., Any]] = {"bridge": bridge, "steer": steer, "propagate": propagate}
_COLUMNS = ("states", "inputs", "time", "run")


def posed(kind: str, table: Document, space: Any) -> "partial[Any]":
    """The solver, with all its arguments but the options."""
    arguments = {key: value for key, value in table.items() if key not in ("trajectories", *_COLUMNS)}
    for key in arguments.keys() & {"initial", "final", "state_cost", "cap"}:
        arguments[key] = field(arguments[key], key, space)
    if "trajectories" in table:
        if "drift" in table or "diffusion" in table or "states" not in table or "inputs" not in table:
            raise InputError(
                "trajectories needs states and inputs, and takes the place of drift and diffusion"
            )
        states, controls = (list(map(str, table[key])) for key in ("states", "inputs"))
        names = states, controls, table.get("time", "t"), table.get("run")
        wanted = wanted_columns(*names)
        tables = [(_name(each), records(each, "trajectories", wanted)) for each in table["trajectories"]]
        data = from_tables(tables, *names)
        return partial(_steer_learnt, data, space=space, **arguments)
    if kind == "steer" and not {"drift", "diffusion", "controls"} <= table.keys():
        raise InputError("give drift, diffusion and controls, or else trajectories")
    bounds = table.get("controls", [])
    inputs = len(bounds) if isinstance(bounds, list) and all(isinstance(each, list) for each in bounds) else 1
    for key in arguments.keys() & {"drift", "diffusion"}:
        arguments[key] = partial(
            _components, [_component(each, key, space, inputs) for each in arguments[key]]
        )
    return partial(SOLVERS[kind], space=space, **({"drift": None} | arguments))


def _component(value: Any, key: str, space: Any, inputs: int) -> Formula | Array | float:
    if isinstance(value, dict) and "formula" in value:
        return formula(value["formula"], key, space, ("t",), inputs)
    if isinstance(value, int | float):
        return value
    with at(key):
        if inputs or not hasattr(space, "shape"):
            raise InputError("it must be formulas or numbers here, and not arrays")
        return tabulate(key, field(value, key, space), space)


def _components(parts: list[Formula | Array | float], *arguments: Any) -> Any:
    values = [part(*arguments) if callable(part) else part for part in parts]
    return values if len(values) > 1 else values[0]


def _name(source: Any) -> str:
    return (isinstance(source, dict) and file_of(source.get("file"))) or "trajectories"


def _steer_learnt(data: Trajectories, **arguments: Any) -> Any:
    model = fit_sde(*data, steps=20) if isinstance(arguments.get("ranks"), Rehearsal) else fit_sde(*data)
    learnt: dict[str, Any] = {"drift": model.drift, "diffusion": model.diffusion, "controls": model.controls}
    return steer(**learnt | arguments)
