"""What a run would do, found without solving."""

from typing import Any

from wadmm.consensus.acceleration import history_depth
from wadmm.consensus.support import Support
from wadmm.problems.barycenter import pixel_grid
from wadmm.problems.minimising import tabulated
from wadmm.runtime.communicator import ALONE
from wadmm.runtime.driver import Driver
from wadmm.runtime.pool import Rehearsal
from wadmm.runtime.watching import Watcher
from wadmm.spaces.fields import cell_masses
from wadmm.spaces.grid import Grid
from wadmm.spec.problem import Problem
from wadmm.spec.schema import at
from wadmm.summands.terms import Terms

_INTERPRETER = 0.2e9  # bytes, with the libraries
_WORKING_ARRAYS, _PER_COPY, _PER_TARGET = 26, 9, 3.5  # arrays of the space's size, beside acceleration's
_MOST_LISTED = 6


def plan(problem: Problem, ranks: int) -> list[dict[str, Any]]:
    """Check the data, one summand at a time. Say what each rank would hold, and in how much memory."""
    if problem.kind == "learn":
        parts = [features for share in problem.run(ranks=Rehearsal(ranks)) for features, _ in share.values()]
        return [
            _row(rank, 1.5 * part.size, [f"the risk of {len(part)} rows"]) for rank, part in enumerate(parts)
        ]
    shares, space, caps = problem.shares(ranks), problem.space, []
    first: dict[int, Any] = {-1: problem.summands[0]}
    held: dict[int, tuple[str, int, int, int]] = {}
    with at(problem.name):
        for index, summand in (item for share in shares for item in share.items()):
            if summand is None:
                held[index] = "time step", 0, 1, 0
                continue
            own: dict[int, Any] = {index: summand}
            if problem.space is None:
                space = pixel_grid(ALONE, both := first | own)
                first, own = {-1: both[-1]}, {index: both[index]}
            assert space is not None
            terms = tabulated(Driver(ALONE, Watcher()), own, space, "summands")[index]
            name = " + ".join(record.get("file", record["kind"]) for record in terms.records)
            tables = sum(matrix.size for matrix, _ in terms.likelihoods)
            tables += sum(
                space.size**2 for part in terms.smooth if part.quadratic and not isinstance(space, Grid)
            )
            held[index] = name, not terms.is_empty, len(terms.targets), int(tables)
            caps += terms.caps
        assert space is not None
        Support(ALONE, space, [Terms(space, caps=caps)])
        if problem.initial is not None:
            cell_masses("initial", problem.initial, space)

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


def _row(rank: int, values: float, names: list[str]) -> dict[str, Any]:
    return {"rank": rank, "memory_gb": round((_INTERPRETER + 8 * values) / 1e9, 2), "summands": names}
