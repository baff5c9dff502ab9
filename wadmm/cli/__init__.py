"""The ``wadmm`` command."""

import argparse
import sys
from collections.abc import Sequence
from typing import Any

from wadmm.cli import barycenter, doctor, example, plot, predict, run, service
from wadmm.errors import AGREED, InputError, LaunchError, NotConverged, RankError, ServiceError
from wadmm.runtime.marks import ALONE_VARIABLE
from wadmm.runtime.world import everyone, is_root
from wadmm.version import __version__

_MODULES = {
    "example": example,
    "run": run,
    "barycenter": barycenter,
    "predict": predict,
    "plot": plot,
    "doctor": doctor,
}
_COMMANDS: dict[str, Any] = _MODULES | service.COMMANDS


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    parser = argparse.ArgumentParser(
        prog="wadmm",
        description="Minimise a sum of functionals over probability measures, on MPI ranks.",
        epilog="Exit status: 0 solved, 2 bad input, 3 not converged, 1 anything else.",
    )
    parser.add_argument("--version", action="version", version=f"wadmm {__version__}")
    commands = parser.add_subparsers(title="commands", dest="command", metavar="COMMAND", required=True)
    for name, command in _COMMANDS.items():
        purpose = command.run.__doc__ or command.__doc__
        command.configure(commands.add_parser(name, help=purpose, description=purpose))
    options = parser.parse_args(arguments)
    try:
        if options.command != "doctor":
            _check_one_command(options)
        _COMMANDS[options.command].run(options)
    except AGREED as error:
        if is_root():
            print(f"wadmm: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 3 if isinstance(error, NotConverged) else 1
    except (LaunchError, RankError, ServiceError, OSError) as error:
        print(f"wadmm: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("wadmm: interrupted", file=sys.stderr)
        return 130
    return 0


def _check_one_command(options: argparse.Namespace) -> None:
    """Ranks with different commands would blend their problems. It also refuses a foreign launcher early."""
    if len(set(everyone().gather(repr(options)))) > 1:
        raise InputError(
            f"the ranks were given different commands. To have each solve alone, set {ALONE_VARIABLE}=1."
        )
