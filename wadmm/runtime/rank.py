"""The program that each rank of a pool runs."""

import importlib
import os
import pickle
import shutil
import sys
import threading
import time
import traceback
from contextlib import suppress
from typing import Any

import cloudpickle
import zmq

from wadmm.errors import AGREED, LaunchError
from wadmm.files.journal import journal
from wadmm.runtime import signals
from wadmm.runtime.communicator import Communicator
from wadmm.runtime.driver import Driver
from wadmm.runtime.watching import Fetch, State, Watcher
from wadmm.runtime.world import mpi, world_place


class Line:
    """A rank's connection to the pool's owner."""

    def __init__(self, address: str, name: bytes) -> None:
        self._socket: zmq.Socket[bytes] = zmq.Context().socket(zmq.DEALER)
        self._socket.identity = name
        self.hung_up = self._socket.get_monitor_socket(zmq.EVENT_DISCONNECTED | zmq.EVENT_CONNECT_RETRIED)
        self._socket.connect(address)

    def send(self, kind: str, content: object = None) -> None:
        self._socket.send(cloudpickle.dumps((kind, content)), copy=False)

    def receive(self) -> Any:
        return pickle.loads(self._socket.recv(copy=False).buffer)


class Relay(Watcher):
    """Passes states on to the watcher in the owner's process."""

    def __init__(self, line: Line, progress: bool, calls_back: bool) -> None:
        self._line, self.progress, self.calls_back = line, progress, calls_back
        self._quiet_until = 0.0

    def see(self, state: State, done: float, fetch: Fetch) -> bool:
        if not self.calls_back and done < 1 and time.monotonic() < self._quiet_until:
            return False
        self._quiet_until = time.monotonic() + 0.05
        self._line.send("state", (state, done))
        if not self.calls_back:
            return False
        while (answer := self._line.receive()) == "copies":
            self._line.send("copies", fetch())
        return bool(answer)


def serve_one(line: Line, comm: Communicator) -> bool:
    """Wait for a job and run it, in the owner's folder and with its import path. False means dismissal."""
    if (order := line.receive()) is None:
        return False
    (folder, sys.path[:], progress, calls_back, checkpoint), work = order
    os.chdir(folder)
    importlib.invalidate_caches()
    job, share = pickle.loads(work)
    del order, work
    with journal() as read:
        try:
            kind, outcome = (
                "result",
                Driver(comm, Relay(line, progress, calls_back), checkpoint).perform(job, share),
            )
        except (*AGREED, signals.Interrupted) as error:
            kind, outcome = "error", error
    if comm.is_root:
        line.send(kind, (outcome, read))
    return True


def report_failure(line: Line, rank: int, error: BaseException) -> None:
    """Send the owner the traceback, and the exception itself if it can be pickled."""
    report = f"rank {rank} failed:\n{''.join(traceback.format_exception(error))}"
    try:
        pickled = cloudpickle.dumps(error) if isinstance(error, Exception) else b""
    except Exception:
        pickled = b""
    line.send("failure", (report, pickled))


def end_with_owner(line: Line, address: str) -> None:
    """Leave when the owner hangs up or dies, whatever the main thread is doing."""
    line.hung_up.recv()
    shutil.rmtree(os.path.dirname(address.removeprefix("ipc://")), ignore_errors=True)
    with suppress(LaunchError):
        mpi().release_shared_memory()
    os._exit(0)


def main(address: str) -> None:
    rank = -1
    signals.note([signals.SAVE, signals.PASSED_ON_STOP])
    try:
        rank, _ = world_place()
    except BaseException as error:
        line = Line(address, b"lost %d" % os.getpid())
        report_failure(line, rank, error)
        end_with_owner(line, address)
    line = Line(address, b"%d" % rank)
    threading.Thread(target=end_with_owner, args=(line, address), daemon=True).start()
    try:
        comm = mpi().wrap()
        line.send("ready", (rank, os.getpid()))
        while serve_one(line, comm):
            pass
    except BaseException as error:
        report_failure(line, rank, error)
        time.sleep(60)  # the owner hangs up


if __name__ == "__main__":
    main(sys.argv[1])
