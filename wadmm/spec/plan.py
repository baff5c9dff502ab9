"""What a run would do, found without solving."""

from functools import partial
from typing import Any, cast

from wadmm.bridges.bridge import posed_on_grid
from wadmm.bridges.endpoints import end_masses
from wadmm.consensus.acceleration import history_depth
from wadmm.consensus.support import Support
from wadmm.dynamics.torus import Torus
from wadmm.files.journal import check_places, journal
from wadmm.problems.barycenter import apply_mask, pixel_grid
from wadmm.problems.flow import admitted_start
from wadmm.problems.minimising import tabulated
from wadmm.problems.propagate import coefficients
from wadmm.runtime.communicator import ALONE
from wadmm.runtime.driver import Driver
from wadmm.runtime.pool import Rehearsal
from wadmm.runtime.watching import Watcher
from wadmm.spaces.fields import cell_masses
from wadmm.spaces.grid import Grid
from wadmm.spec.dynamic import SOLVERS
from wadmm.spec.problem import Problem
from wadmm.spec.schema import at
from wadmm.summands.terms import Terms

_INTERPRETER = 0.2e9  # bytes, with the libraries
_WORKING_ARRAYS, _PER_COPY, _PER_TARGET = 26, 9, 3.5  # arrays of the space's size, beside acceleration's
_DYNAMIC = {"bridge": ("time slab", 50), "steer": ("strip", 8000), "propagate": ("axis", 30)}
_MOST_LISTED = 6


def plan(problem: Problem, ranks: int) -> list[dict[str, Any]]:
    """Check the data, one summand at a time. Say what each rank would hold, and in how much memory."""
    if problem.kind == "learn":
        parts = [features for share in problem.run(ranks=Rehearsal(ranks)) for features, _ in share.values()]
        return [
            _row(rank, 1.5 * part.size, [f"the risk of {len(part)} rows"]) for rank, part in enumerate(parts)
        ]
    if problem.kind in SOLVERS:
        with at(problem.name), journal() as read:
            rows = _dynamic_plan(problem, ranks)
            check_places(read)
        return rows
    shares, space, caps = problem.shares(ranks), problem.space, []
    first: dict[int, Any] = {-1: problem.summands[0]}
    held: dict[int, tuple[str, int, int, int]] = {}
    inside = problem.mask
    with at(problem.name), journal() as read:
        for index, summand in (item for share in shares for item in share.items()):
            if summand is None:
                held[index] = "time step", 0, 1, 0
                continue
            own: dict[int, Any] = {index: summand}
            if problem.space is None:
                space, _ = pixel_grid(ALONE, both := first | own)
                first, own = {-1: both[-1]}, {index: both[index]}
            assert space is not None
            inside = apply_mask(inside, own, space)
            terms = tabulated(Driver(ALONE, Watcher()), own, space, "summands", keep_inputs=True)[index]
            name = " + ".join(record.get("file", record["kind"]) for record in terms.records)
            tables = sum(matrix.size for matrix, _ in terms.likelihoods)
            tables += sum(
                space.size**2 for part in terms.smooth if part.quadratic and not isinstance(space, Grid)
            )
            held[index] = name, not terms.is_empty, len(terms.targets), int(tables)
            caps += terms.caps
        assert space is not None
        support = Support(ALONE, space, [Terms(space, caps=caps)])
        if problem.kind == "flow":
            admitted_start(problem.initial, support)
        elif problem.initial is not None:
            cell_masses("initial", problem.initial, space)
        check_places(read)

    depth, rows = (
        history_depth(space.size * (2 + sum(copy + targets for _, copy, targets, _ in held.values()))),
        [],
    )
    for rank, share in enumerate(shares):
        names, values = (
            [held[index][0] for index in share],
            space.size * (_WORKING_ARRAYS + 2 * depth * (rank == 0)),
        )
        for _, copy, targets, tables in map(held.__getitem__, share):
            values += (
                int(space.size * (copy * (_PER_COPY + depth) + targets * (_PER_TARGET + depth))) + tables
            )
        if len(names) > _MOST_LISTED:
            names[_MOST_LISTED - 1 :] = [f"and {len(names) - _MOST_LISTED + 1} more"]
        rows.append(_row(rank, values, names or ["none"]))
    return rows


def _dynamic_plan(problem: Problem, ranks: int) -> list[dict[str, Any]]:
    """The memory is a least figure for `steer`, whose time steps and levels are found as it goes."""
    given, space, shares = cast("partial[Any]", problem.solver).keywords, problem.space, problem.shares(ranks)
    if isinstance(space, Torus):
        return [
            _row(rank, 4e4 * len(space.modes), [f"{len(share)} blocks of paths"])
            for rank, share in enumerate(shares)
        ]
    if problem.kind == "bridge":
        needed = (given[key] for key in ("initial", "final", "horizon", "noise"))
        posed_on_grid(space, *needed, *map(given.get, ("drift", "gain", "state_cost", "cap")))
    elif problem.kind == "steer":
        end_masses(space, given["initial"], given["final"])
    else:
        cell_masses("initial", given["initial"], space)
        coefficients(space, given["drift"], given["diffusion"], 0.0)
    part, arrays = _DYNAMIC[problem.kind]
    values = space.size * (arrays + problem.times.size)
    return [
        _row(rank, values, [f"{part} {index}" for index in share] or ["none"])
        for rank, share in enumerate(shares)
    ]


def _row(rank: int, values: float, names: list[str]) -> dict[str, Any]:
    return {"rank": rank, "memory_gb": round((_INTERPRETER + 8 * values) / 1e9, 2), "summands": names}
