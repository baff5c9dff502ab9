"""Average images, volumes or histograms in the Wasserstein sense."""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path

from wadmm.cli import reading, solving
from wadmm.files.arrays import File
from wadmm.files.atomic import check_apart
from wadmm.files.export import ENDINGS, check_fit, write_array
from wadmm.files.raster import Raster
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
    add("--mask", type=Path, metavar="FILE", help="zero outside the region that counts")
    add("--epsilon", type=float, help="the kernel's variance (default: a cell's width squared)")
    add(
        "--debias",
        choices=DEBIASINGS,
        default="local",
        help="how the kernel's blur is cancelled (default: local)",
    )
    add("--tol", type=float, default=1e-4, help="about the L1 error (default: 1e-4)")
    add("--max-iter", type=int, default=5000, metavar="N", help="(default: 5000)")
    add("--keep-inputs", action="store_true", help="keep the inputs and their names in the result file")
    solving.add_options(
        parser, "write the result (.h5), or the masses in any of the input formats", required=True
    )
    reading.add_options(parser, arrays=True)


def run(options: argparse.Namespace) -> None:
    exports = [path for path in options.output if path.suffix.lower() not in RESULT_ENDINGS]
    how = reading.chosen(options)
    inputs = [Lazy(_read, File(path, **how), exports) for path in options.inputs]
    names = "weights", "epsilon", "debias", "tol", "max_iter", "keep_inputs"
    settings = {name: getattr(options, name) for name in names}
    if options.mask:
        settings["mask"] = replace(File(options.mask, **how), invert=False)
    check_apart(options.output, [*options.inputs, *filter(None, [options.mask])])

    def work(ranks: Pool | None) -> Report:
        solution, shortfall = solving.best_effort(partial(barycenter, inputs, ranks=ranks, **settings))
        draw = partial(write_array, mass=solution.mass, frame=solution.cells, invert=bool(options.invert))
        return Report(solution, solution.summary(), draw, shortfall)

    solving.solve_and_deliver(options, work, RESULT_ENDINGS + ENDINGS)


def _read(file: File, exports: list[Path]) -> Raster:
    raster = file.read()
    for export in exports:
        check_fit(export, raster.values.ndim)
    return raster
