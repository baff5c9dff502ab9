"""What the commands that solve something share: ranks, output files and the summary."""

import argparse
import json
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from wadmm.cli import reading
from wadmm.errors import NotConverged
from wadmm.files.atomic import check_ending, writable
from wadmm.files.journal import Entry, journal
from wadmm.results.report import Report
from wadmm.results.result import PICTURE_ENDINGS, RESULT_ENDINGS
from wadmm.runtime.pool import Pool
from wadmm.runtime.world import everyone

ENDINGS = RESULT_ENDINGS + PICTURE_ENDINGS


def add_options(parser: argparse.ArgumentParser, outputs: str, required: bool = False) -> None:
    parser.add_argument(
        "--ranks", type=int, metavar="N", help="start N MPI ranks (default: none, or mpirun's)"
    )
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        action="append",
        default=[],
        required=required,
        metavar="FILE",
        help=f"{outputs}; may be repeated",
    )
    parser.add_argument("--json", action="store_true", help="print the summary as JSON")


def best_effort(solver: Callable[[], Any]) -> tuple[Any, NotConverged | None]:
    """The solver's result, even if it fell short, and the error if it did."""
    try:
        return solver(), None
    except NotConverged as error:
        return error.solution, error


def solve_and_deliver(
    options: argparse.Namespace,
    work: Callable[[Pool | None], Report],
    endings: tuple[str, ...],
    read_before: Sequence[Entry] = (),
) -> None:
    """Check the outputs, do the work, and deliver it. A result that fell short is delivered too."""
    comm, started = everyone(), time.perf_counter()
    with comm.agreeing():
        for path in options.output if comm.is_root else []:
            check_ending(writable(path), endings)
    with nullcontext() if options.ranks in (None, 1) else Pool(options.ranks) as pool, journal() as read:
        try:
            report = work(pool)
        except NotConverged as error:
            report = Report(error.solution, error.solution.summary(), error.solution.plot, error)
    if comm.is_root:
        summary = report.summary | {"seconds": round(time.perf_counter() - started, 3)}
        for path in options.output:
            (report.result.save if path.suffix.lower() in RESULT_ENDINGS else report.draw)(path)
        summary |= {"files": list(map(str, options.output))} | reading.summary([*read_before, *read])
        print(json.dumps(summary) if options.json else as_text(summary))
    if report.shortfall:
        raise report.shortfall


def as_text(summary: dict[str, Any]) -> str:
    """One line for each entry, and a table for each list of dictionaries."""
    width, lines, tables = max(map(len, summary), default=0), [], []
    for name, value in summary.items():
        if isinstance(value, list) and value and isinstance(value[0], dict):
            tables += ["", _table(value)]
        elif value != []:
            lines.append(f"{name.replace('_', ' '):{width}}  {_cell(value)}")
    return "\n".join(lines + tables)


def _table(rows: list[dict[str, Any]]) -> str:
    columns = [[name.replace("_", " "), *(_cell(row[name]) for row in rows)] for name in rows[0]]
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
    return "\n".join("  ".join(line).rstrip() for line in zip(*padded, strict=True))


def _cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.1e}" if 0 < abs(value) < 1e-3 else f"{value:.7g}"
    return ", ".join(map(_cell, value)) if isinstance(value, list) else str(value)
