"""Solve a problem file."""

import argparse
import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from wadmm.cli import reading, solving
from wadmm.errors import InputError
from wadmm.files.atomic import PathLike, check_apart
from wadmm.files.journal import journal
from wadmm.learn.records import write_predictions
from wadmm.results.report import Report
from wadmm.results.result import RESULT_ENDINGS
from wadmm.runtime.checkpoints import Checkpoint
from wadmm.runtime.pool import Pool
from wadmm.runtime.world import everyone, is_root
from wadmm.spec.plan import plan
from wadmm.spec.problem import read_problem


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("problem", type=Path, metavar="PROBLEM.toml")
    solving.add_options(
        parser, "write the result (.h5; default: PROBLEM.h5) or a picture (.png, .pdf, .svg, .gif)"
    )
    parser.add_argument(
        "--checkpoint", type=Path, metavar="FILE", help="keep the state here, and resume from it"
    )
    parser.add_argument(
        "--dry-run", action="store_true", help="check the problem, and show each rank's share"
    )


def run(options: argparse.Namespace) -> None:
    with everyone().agreeing(), journal() as read:
        problem = read_problem(options.problem)
    if options.dry_run:
        with everyone().agreeing(), journal() as checked:
            ranks = everyone().size if everyone().size > 1 else Pool(options.ranks or 1).size
            summary = {"solver": problem.kind, "ranks": plan(problem, ranks) if is_root() else []}
        if is_root():
            summary |= reading.summary([*read, *checked])
            print(json.dumps(summary) if options.json else solving.as_text(summary))
        return

    options.output = options.output or [Path(options.problem.with_suffix(".h5").name)]
    if options.checkpoint and options.checkpoint.resolve() in map(Path.resolve, options.output):
        raise InputError(f"{options.checkpoint} cannot be both the checkpoint and the result")
    check_apart(options.output, list(_files(problem.document)))
    stream = next((path for path in options.output if path.suffix.lower() in RESULT_ENDINGS), None)
    checkpoint = options.checkpoint and Checkpoint(options.checkpoint, keep=True)

    def work(ranks: Pool | None) -> Report:
        result, shortfall = solving.best_effort(
            partial(problem.run, stream, ranks=ranks, checkpoint=checkpoint)
        )

        def draw(path: PathLike) -> None:
            if str(path).lower().endswith(".csv"):
                write_predictions(path, result, result.predictions)
            else:
                result.plot(path)

        return Report(result, result.summary(), draw, shortfall)

    extra = (".gif",) * problem.moves + (".csv",) * ("predict" in problem.document.get("learn", ()))
    solving.solve_and_deliver(options, work, solving.ENDINGS + extra, read)
    if checkpoint and is_root():
        options.checkpoint.unlink(missing_ok=True)


def _files(part: object) -> Iterator[Path]:
    """The files that this part of a problem's document names."""
    if isinstance(part, Path):
        yield part
    elif isinstance(part, dict | list):
        for member in part.values() if isinstance(part, dict) else part:
            yield from _files(member)
