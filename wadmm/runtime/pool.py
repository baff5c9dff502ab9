"""The pool: MPI ranks on this machine, which run jobs sent over a private socket."""

import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self, TypeVar

from wadmm import checks
from wadmm.errors import InputError, LaunchError, RankError
from wadmm.files.journal import enter
from wadmm.runtime import launcher, signals
from wadmm.runtime.driver import Driver
from wadmm.runtime.watching import Watcher
from wadmm.runtime.world import world_place

R = TypeVar("R")
Job = Callable[[Driver, Any], R]
"""What every rank runs. It gets the driver and its own share of the data."""

_START_SECONDS = 120


class Pool:
    """``size`` MPI ranks, kept warm for many calls with ``ranks=pool``.

    `InputError` and `NotConverged` leave the ranks running. Any other failure, Ctrl-C included, ends
    them, and the next call starts new ones. Under ``mpirun`` a pool stands for the launcher's ranks.
    """

    def __init__(self, size: int) -> None:
        self.size = checks.count("ranks", size)
        self._ranks: _Ranks | None = None
        self._busy = threading.Lock()

    def __enter__(self) -> Self:
        if world_place()[1] == 1:
            self._running()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __deepcopy__(self, memo: object) -> Self:
        return self  # scikit-learn copies an estimator's arguments

    def close(self) -> None:
        """End the ranks."""
        if self._ranks is not None:
            self._ranks.close()
            self._ranks = None

    def run(self, job: Job[R], shares: Sequence[Any], watcher: Watcher, checkpoint: Path | None) -> R:
        """Run ``job`` on every rank, each with its share. Return the root's result."""
        context = (os.getcwd(), sys.path, watcher.progress, watcher.calls_back, checkpoint)
        orders = [pickle.dumps((context, _pack((job, share)))) for share in shares]
        with self._busy:
            try:
                kind, (outcome, read) = self._running().run(orders, watcher)
            except BaseException:
                self.close()
                raise
        enter(read)
        if kind == "error":
            raise outcome
        return outcome

    def interrupt(self) -> None:
        """From another thread: have a job with a checkpoint save it, and raise `Interrupted`."""
        if ranks := self._ranks:
            ranks.signal_root(signals.PASSED_ON_STOP)

    def kill(self) -> None:
        """From another thread: end the ranks, so that the job raises `RankError`."""
        if ranks := self._ranks:
            ranks.signal_root(signal.SIGKILL)

    def _running(self) -> "_Ranks":
        if self._ranks is None or not self._ranks.alive:
            self.close()
            self._ranks = _Ranks(self.size)
        return self._ranks


class Rehearsal(Pool):
    """Ranks that never start. Given these, a solver checks its arguments and returns the ranks' shares."""


def _pack(work: object) -> bytes:
    import cloudpickle

    try:
        return cloudpickle.dumps(work)
    except (TypeError, pickle.PicklingError) as error:
        raise InputError(f"the problem cannot be sent to other ranks: {error}") from error


class _Ranks:
    """One launch. The ranks end when the socket closes, so they cannot outlive this process."""

    def __init__(self, size: int) -> None:
        import zmq

        launcher.find_launcher()
        self._size, self._root, self._heard = size, 0, 0
        folder = tempfile.mkdtemp(prefix="wadmm-", dir=_short_temp())  # only this user may enter it
        address = f"ipc://{folder}/pool"
        self._socket = zmq.Context().socket(zmq.ROUTER)
        self._socket.bind(address)
        self._launcher = launcher.start(size, "-P", "-m", "wadmm.runtime.rank", address)
        self._idle: list[bytes] = []
        self.close = weakref.finalize(
            self, _end, os.getpid(), self._socket, self._idle, self._launcher, folder
        )
        try:
            self._await_ranks()
        except BaseException:
            self.close()
            raise

    @property
    def alive(self) -> bool:
        return self._launcher.poll() is None

    def run(self, orders: list[bytes], watcher: Watcher) -> tuple[str, Any]:
        names = self._idle.copy()
        self._idle.clear()
        for name, order in zip(names, orders, strict=True):
            self._socket.send_multipart([name, order], copy=False)
        while True:
            self._pass_on_signals()
            kind, content = self._receive()
            if kind != "state":
                self._idle += names
                if self._heard:  # the signal is still owed its effect here, and may be pending on the root
                    signals.pending.append(self._heard)
                    self.close()
                    if isinstance(content[0], signals.Interrupted):
                        content[0].args = (self._heard,)
                return kind, content
            state, done = content
            stop = watcher.see(state, done, self._fetch_copies)
            if watcher.calls_back:
                self._tell_root(stop)

    def signal_root(self, number: int) -> None:
        if self.alive:
            with suppress(ProcessLookupError):
                os.kill(self._root, number)

    def _pass_on_signals(self) -> None:
        """The ranks are in a session of their own, so they hear of the caller's signals only from here."""
        if number := signals.take():
            self.signal_root(signals.SAVE if number == signals.SAVE else signals.PASSED_ON_STOP)
            self._heard = self._heard if number == signals.SAVE else number

    def _await_ranks(self) -> None:
        deadline = time.monotonic() + _START_SECONDS
        try:
            self._root = dict(self._receive(deadline)[1] for _ in range(self._size))[0]
            self._idle += [b"%d" % rank for rank in range(self._size)]
        except RankError as error:
            raise LaunchError(f"{self._size} ranks could not be started: {error}") from None

    def _fetch_copies(self) -> Any:
        self._tell_root("copies")
        return self._receive()[1]

    def _tell_root(self, answer: object) -> None:
        self._socket.send_multipart([b"0", pickle.dumps(answer)])

    def _receive(self, deadline: float = float("inf")) -> tuple[str, Any]:
        while not self._socket.poll(50):
            if self._root:
                self._pass_on_signals()
            if not self.alive:
                raise RankError(f"a rank died, and mpiexec ended with status {self._launcher.returncode}")
            if time.monotonic() > deadline:
                raise RankError(f"they did not answer within {_START_SECONDS} s")
        kind, content = pickle.loads(self._socket.recv_multipart()[1])
        if kind == "failure":
            _raise_failure(*content)
        return kind, content


def _raise_failure(report: str, pickled: bytes) -> None:
    """Raise a rank's exception as itself, as a plain call would, with its traceback as the cause."""
    try:
        error = pickle.loads(pickled)
    except Exception:
        raise RankError(report) from None
    raise error from RankError(report)


def _short_temp() -> str | None:
    return "/tmp" if len(os.fsencode(tempfile.gettempdir())) > 70 else None  # a socket's path holds 103 bytes


def _end(owner: int, socket: Any, idle: list[bytes], process: subprocess.Popen[bytes], folder: str) -> None:
    """Dismiss idle ranks, so that they leave MPI in good order. Hang up on busy ones."""
    if os.getpid() != owner:
        return
    try:
        for name in idle:
            socket.send_multipart([name, pickle.dumps(None)])
        if idle:
            launcher.reap(process)
    finally:
        socket.close(linger=0)
        socket.context.term()
        launcher.reap(process)
        shutil.rmtree(folder, ignore_errors=True)
