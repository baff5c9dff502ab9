"""Apply a trained network to the rows of a CSV file."""

import argparse
import json
from pathlib import Path

from wadmm.cli import reading
from wadmm.cli.solving import as_text
from wadmm.errors import InputError
from wadmm.files.arrays import File
from wadmm.files.atomic import check_apart, check_ending
from wadmm.files.journal import Entry, journal
from wadmm.files.records import Wanted
from wadmm.learn.records import columns, write_predictions
from wadmm.results.network import Network
from wadmm.results.result import load
from wadmm.spec.schema import at


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("network", type=Path, metavar="NETWORK.h5")
    parser.add_argument(
        "rows", type=Path, nargs="?", metavar="ROWS.csv", help="default: the problem file's predict"
    )
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE.csv")
    parser.add_argument("--json", action="store_true", help="print the summary as JSON")
    reading.add_options(parser, arrays=False)


def run(options: argparse.Namespace) -> None:
    check_ending(options.output, [".csv"])
    if not isinstance(network := load(options.network), Network):
        raise InputError(f"{options.network} does not hold a network")
    if options.rows is None and not len(network.predictions):
        raise InputError(f"{options.network} holds no predictions: give a file of rows")
    outputs, read = network.predictions, list[Entry]()
    if options.rows:
        check_apart([options.output], [options.rows])
        with journal() as read:
            table = File(options.rows, **reading.chosen(options)).records(
                Wanted(network.described("features"))
            )
        with at(str(options.rows)):
            outputs = network.outputs(
                columns(table, network.described("features") or list(table.columns or ()))
            )
    if network.writes:
        write_predictions(options.output, network, outputs)
        summary = {"rows": len(outputs), "files": [str(options.output)]} | reading.summary(read)
        print(json.dumps(summary) if options.json else as_text(summary))
