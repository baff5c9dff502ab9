"""The commands that run a service, and those that talk to one."""

import argparse
import json
import logging
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from wadmm.cli import reading
from wadmm.cli.solving import as_text
from wadmm.errors import InputError
from wadmm.files.atomic import check_ending, writable
from wadmm.files.journal import journal
from wadmm.results.result import RESULT_ENDINGS
from wadmm.runtime.world import world_place
from wadmm.service.client import Client, failure

_ARGUMENTS: dict[str, dict[str, Any]] = {
    "problem": {"type": Path, "metavar": "PROBLEM.toml"},
    "job": {"metavar": "JOB", "help": "the id that submit printed"},
    "name": {"metavar": "NAME"},
    "--dir": {"type": Path, "required": True, "help": "a private folder for the jobs and the socket"},
    "--ranks": {"type": int, "default": 1, "metavar": "N"},
    "--listen": {
        "metavar": "tcp://HOST:PORT",
        "help": "also serve the clients whose keys are in DIR/clients",
    },
    "--wait": {"action": "store_true", "help": "wait for the job to end; -o implies it"},
    "-o --output": {"type": Path, "metavar": "FILE.h5", "help": "where to write the result"},
    "--service": {"required": True, "metavar": "DIR|ADDRESS"},
    "--key": {"type": Path, "metavar": "NAME.key_secret", "help": "this client's key, for TCP"},
    "--server-key": {"type": Path, "metavar": "server.key", "help": "the server's public key, for TCP"},
    "--json": {"action": "store_true", "help": "print JSON"},
}
_CONNECTION = ("--service", "--key", "--server-key", "--json")


class Command(NamedTuple):
    run: Callable[[argparse.Namespace], None]
    arguments: tuple[str, ...]

    def configure(self, parser: argparse.ArgumentParser) -> None:
        for names in self.arguments:
            parser.add_argument(*names.split(), **_ARGUMENTS[names])


def serve(options: argparse.Namespace) -> None:
    """Keep a pool of ranks warm, and run the problems that clients submit."""
    from wadmm.service import server

    if world_place()[1] > 1:
        raise InputError("the service starts its own ranks: run it without mpirun, and give --ranks")
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("wadmm").setLevel(logging.INFO)
    os.umask(0o077)
    server.serve(options.dir, options.ranks, options.listen)


def keys(options: argparse.Namespace) -> None:
    """Make a client's pair of keys, for a service on TCP."""
    from wadmm.service.keys import make_keys

    public, secret = make_keys(options.name)
    print(f"Copy {public} into the folder clients of the service. Keep {secret}, and give it as --key.")


def submit(options: argparse.Namespace) -> None:
    """Send a problem file, with the files that it names, to a service."""
    if options.output:
        check_ending(writable(options.output), RESULT_ENDINGS)
    with _client(options) as client:
        with journal() as read:
            job = client.submit(options.problem)
        summary = reading.summary(read)
        if options.wait or options.output:
            _follow(client, job, options, **summary)
        else:
            print(json.dumps({"id": job} | summary) if options.json else job)
            if read and not options.json:
                print(as_text(summary).strip(), file=sys.stderr)


def jobs(options: argparse.Namespace) -> None:
    """List a service's jobs."""
    with _client(options) as client:
        rows = client.jobs()
    dated = [row | {"submitted": time.strftime("%F %T", time.localtime(row["submitted"]))} for row in rows]
    print(json.dumps(rows) if options.json else as_text({"jobs": dated}).strip() or "no jobs")


def watch(options: argparse.Namespace) -> None:
    """Follow a job until it ends."""
    with _client(options) as client:
        _follow(client, options.job, options)


def fetch(options: argparse.Namespace) -> None:
    """Copy an ended job's result: to JOB.h5, or to -o."""
    with _client(options) as client:
        status = client.status(options.job)
        options.output = options.output or Path(f"{options.job}.h5")
        _report(client, status, options)


def cancel(options: argparse.Namespace) -> None:
    """Take a job out of the queue, or stop it."""
    with _client(options) as client:
        status = client.cancel(options.job)
    print(json.dumps(status) if options.json else f"job {status['id']} is {status['state']}")


def stop(options: argparse.Namespace) -> None:
    """End a service. Its open jobs carry on when it next starts."""
    with _client(options) as client:
        client.stop()


def _client(options: argparse.Namespace) -> Client:
    return Client(options.service, options.key, options.server_key)


def _follow(client: Client, job: str, options: argparse.Namespace, **more: Any) -> None:
    try:
        status = client.watch(job)
    except BaseException:
        print(f"job {job} stays with the service", file=sys.stderr)
        raise
    _report(client, status, options, **more)


def _report(client: Client, status: dict[str, Any], options: argparse.Namespace, **more: Any) -> None:
    summary = {"id": status["id"], "state": status["state"]} | status.get("summary", {}) | more
    if options.output and "summary" in status:
        check_ending(options.output, RESULT_ENDINGS)
        client.fetch(status["id"], options.output)
        summary["files"] = [str(options.output)]
    print(json.dumps(summary) if options.json else as_text(summary))
    if status["state"] != "done":
        raise failure(status)


COMMANDS = {
    "serve": Command(serve, ("--dir", "--ranks", "--listen")),
    "submit": Command(submit, ("problem", "--wait", "-o --output", *_CONNECTION)),
    "jobs": Command(jobs, _CONNECTION),
    "watch": Command(watch, ("job", "-o --output", *_CONNECTION)),
    "cancel": Command(cancel, ("job", *_CONNECTION)),
    "fetch": Command(fetch, ("job", "-o --output", *_CONNECTION)),
    "stop": Command(stop, _CONNECTION),
    "keys": Command(keys, ("name",)),
}
