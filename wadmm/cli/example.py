"""List the built-in case studies, or run one."""

import argparse
import sys

from wadmm.cases import BRIDGES, CASES, FLOWS
from wadmm.cli import solving
from wadmm.runtime.world import is_root


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", choices=list(CASES), metavar="NAME", help=", ".join(CASES))
    solving.add_options(
        parser, "write the result (.h5) or a picture (.png, .pdf, .svg, or .gif for a flow or bridge)"
    )


def run(options: argparse.Namespace) -> None:
    if options.name:
        solving.solve_and_deliver(
            options, CASES[options.name], solving.ENDINGS + (".gif",) * (options.name in FLOWS + BRIDGES)
        )
    elif is_root():
        print(
            solving.as_text(
                {name: case.__doc__ or sys.modules[case.__module__].__doc__ for name, case in CASES.items()}
            )
        )
