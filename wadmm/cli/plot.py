"""Draw a stored result."""

import argparse
from pathlib import Path

from wadmm.results.result import load


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("result", type=Path, metavar="RESULT.h5")
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        required=True,
        metavar="FILE",
        help="a .png, .pdf or .svg, or .gif for a flow or a bridge",
    )


def run(options: argparse.Namespace) -> None:
    load(options.result).plot(options.output)
