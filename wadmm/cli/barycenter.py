"""Average images, volumes or histograms in the Wasserstein sense."""

import argparse
from functools import partial
from pathlib import Path

from wadmm.cli import solving
from wadmm.files.arrays import Raster, read_array
from wadmm.files.atomic import check_apart
from wadmm.files.export import ENDINGS, check_fit, write_array
from wadmm.problems.barycenter import barycenter
from wadmm.results.report import Report
from wadmm.results.result import RESULT_ENDINGS
from wadmm.runtime.pool import Pool
from wadmm.spaces.fields import Lazy
from wadmm.summands.transport import DEBIASINGS


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "inputs",
        nargs="+",
        type=Path,
        metavar="INPUT",
        help="PNG, JPEG, TIFF, NPY, NPZ, CSV or NIfTI; bright is mass",
    )
    add("--weights", nargs="+", type=float, metavar="W", help="one for each input, in any scale")
    add("--invert", action="store_true", help="dark is mass, as for ink on paper")
    add(
        "--spacing",
        nargs="+",
        type=float,
        metavar="D",
        help="a cell's size, or one for each axis (default: 1, or NIfTI's)",
    )
    add("--epsilon", type=float, help="the kernel's variance (default: a cell's width squared)")
    add(
        "--debias",
        choices=DEBIASINGS,
        default="local",
        help="how the kernel's blur is cancelled (default: local)",
    )
    add("--tol", type=float, default=1e-4, help="about the L1 error (default: 1e-4)")
    add("--max-iter", type=int, default=5000, metavar="N", help="(default: 5000)")
    solving.add_options(
        parser, "write the result (.h5), or the masses in any of the input formats", required=True
    )


def run(options: argparse.Namespace) -> None:
    exports = [path for path in options.output if path.suffix.lower() not in RESULT_ENDINGS]
    inputs = [Lazy(_read, path, options.invert, options.spacing, exports) for path in options.inputs]
    settings = {name: getattr(options, name) for name in ("weights", "epsilon", "debias", "tol", "max_iter")}
    check_apart(options.output, options.inputs)

    def work(ranks: Pool | None) -> Report:
        solution, shortfall = solving.best_effort(partial(barycenter, inputs, ranks=ranks, **settings))
        layout = {"spacing": solution.space.spacing, "invert": options.invert, "like": options.inputs[0]}
        return Report(
            solution, solution.summary(), partial(write_array, mass=solution.mass, **layout), shortfall
        )

    solving.solve_and_deliver(options, work, RESULT_ENDINGS + ENDINGS)


def _read(path: Path, invert: bool, spacing: list[float] | None, exports: list[Path]) -> Raster:
    raster = read_array(path, invert)
    for export in exports:
        check_fit(export, raster.values.ndim)
    return raster.spaced(spacing, path)
