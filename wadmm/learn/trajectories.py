"""Reading trajectories from tables."""

import os
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from wadmm.checks import Array
from wadmm.errors import InputError
from wadmm.files.arrays import File
from wadmm.files.atomic import PathLike
from wadmm.files.raster import Raster
from wadmm.files.records import Wanted
from wadmm.learn.records import column_named, columns


class Trajectories(NamedTuple):
    """The arguments of `fit_sde`, each with an axis for the trajectories and one for their samples."""

    times: Array
    states: Array
    controls: Array


def read_trajectories(
    files: PathLike | Iterable[PathLike],
    states: Sequence[str],
    controls: Sequence[str] = (),
    time: str = "t",
    run: str | None = None,
) -> Trajectories:
    """Read CSV files that have a header, and a row for each sample.

    ``states``, ``controls`` and ``time`` name columns. Each file is one trajectory, unless ``run`` names a
    column that tells several apart. Rows may come in any order. A `wadmm.File` may stand for a path.
    """
    paths = [files] if isinstance(files, str | os.PathLike) else list(files)
    states, controls = ([names] if isinstance(names, str) else list(names) for names in (states, controls))
    wanted = wanted_columns(states, controls, time, run)
    tables = [(os.fspath(path), File.of(path).records(wanted)) for path in paths]
    return from_tables(tables, states, controls, time, run)


def wanted_columns(states: Sequence[str], controls: Sequence[str], time: str, run: str | None) -> Wanted:
    return Wanted([time, *states, *controls], label=run, amounts=False)


def from_tables(
    tables: list[tuple[str, Raster]],
    states: Sequence[str],
    controls: Sequence[str],
    time: str,
    run: str | None,
) -> Trajectories:
    names, found = [time, *states, *controls], []
    for file, table in tables:
        assert table.columns is not None
        try:
            values, label = columns(table, names), run and column_named(run, table)
        except InputError as error:
            raise InputError(f"{file}: {error}") from None
        runs = table.values[:, list(table.columns).index(label)] if label else np.zeros(len(values))
        order, (codes, counts) = np.lexsort([values[:, 0], runs]), np.unique(runs, return_counts=True)
        for code, rows in zip(codes, np.split(values[order], np.cumsum(counts)[:-1]), strict=True):
            words = table.columns[label] if label else []
            where = f"{file}, {label} {words[int(code)] if words else code}" if label else file
            found.append((where, _checked(where, names, rows)))
    if not found:
        raise InputError("there are no files of trajectories")
    for where, rows in found:
        if len(rows) != len(found[0][1]):
            raise InputError(
                f"the trajectories are ragged: {where} has {len(rows)} samples, and {found[0][0]} has "
                f"{len(found[0][1])}. Cut them to one length."
            )
    times, x, u = np.split(np.array([rows for _, rows in found]), [1, 1 + len(states)], axis=-1)
    return Trajectories(times[..., 0], x, u)


def _checked(where: str, names: list[str], rows: Array) -> Array:
    if not np.isfinite(rows).all():
        row, column = np.argwhere(~np.isfinite(rows))[0]
        raise InputError(f"{where}: {names[column]} is NaN or infinite at {names[0]} = {rows[row, 0]:g}")
    if len(twice := np.flatnonzero(np.diff(rows[:, 0]) == 0)):
        raise InputError(
            f"{where} has {names[0]} = {rows[twice[0], 0]:g} twice: give run, the column that tells "
            "trajectories apart"
        )
    return rows
