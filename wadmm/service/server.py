"""The server: it answers requests at once, while a worker runs the jobs."""

import fcntl
import os
import signal
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import zmq
from zmq.auth.thread import ThreadAuthenticator

from wadmm import checks
from wadmm.checks import Array
from wadmm.errors import InputError, StorageError
from wadmm.files.atomic import PathLike
from wadmm.runtime.pool import Pool
from wadmm.service import protocol
from wadmm.service.keys import AllowList, make_keys, read_keys
from wadmm.service.protocol import Header
from wadmm.service.store import OPEN, Store
from wadmm.service.uploads import unpacked
from wadmm.service.worker import Worker, log

MOST_LISTED = 2000
_HOLD = 0.5  # seconds for which a request to wait is held, if its job does not end


class Request(NamedTuple):
    source: Any
    sender: bytes
    header: Header
    until: float


def serve(folder: PathLike, ranks: int, listen: str | None = None) -> None:
    """Run the service until it is told to stop, by a client, SIGTERM or Ctrl-C."""
    folder = Path(folder).absolute()
    with ExitStack() as stack:
        stack.enter_context(_claimed(folder))
        context = stack.enter_context(zmq.Context())
        sockets = [stack.enter_context(_router(context))]
        if listen:
            sockets.append(stack.enter_context(_secured(context, folder, listen)))
        store, pool = stack.enter_context(closing(Store(folder))), stack.enter_context(Pool(ranks))
        sockets[0].bind(stack.enter_context(protocol.local_address(folder)))
        stack.callback((folder / "socket").unlink, missing_ok=True)
        log.info(
            "serving %s on %d rank(s)%s",
            folder,
            ranks,
            f", and at {sockets[-1].last_endpoint.decode()}" * bool(listen),
        )
        Server(store, pool, sockets).run()


@contextmanager
def _claimed(folder: Path) -> Iterator[None]:
    """Make the folder private, and be its only server."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    if folder.stat().st_uid != os.geteuid():
        raise InputError(f"{folder} belongs to another user")
    if folder.stat().st_mode & 0o077:
        if not (folder / "lock").exists() and {path.name for path in folder.iterdir()} - {"clients"}:
            raise InputError(
                f"{folder} holds other files, and others may enter it: give the service a folder of its own"
            )
        folder.chmod(0o700)
    with (folder / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"a service is already running in {folder}") from None
        yield


def _router(context: Any) -> Any:
    router = context.socket(zmq.ROUTER)
    router.maxmsgsize, router.linger = protocol.MOST_ARRAY_BYTES, 1000
    router.rcvhwm = router.sndhwm = 16
    return router


@contextmanager
def _secured(context: Any, folder: Path, address: str) -> Iterator[Any]:
    """A TCP socket that admits only the listed keys."""
    if not address.startswith("tcp://"):
        raise InputError(f"--listen must be tcp://HOST:PORT, not {address!r}")
    (folder / "clients").mkdir(exist_ok=True)
    if not (allowed := AllowList(folder / "clients")).keys():
        raise InputError(
            f"--listen needs a client's key: run `wadmm keys NAME`, and put NAME.key in {folder}/clients"
        )
    if not (folder / "server.key_secret").exists():
        make_keys(folder / "server")
    guard = ThreadAuthenticator(context)
    guard.start()
    try:
        guard.configure_curve_callback("wadmm", allowed)
        with _router(context) as router:
            router.curve_publickey, router.curve_secretkey = read_keys(
                folder / "server.key_secret", secret=True
            )
            router.curve_server, router.zap_domain = True, b"wadmm"
            try:
                router.ipv6 = "[" in address
                router.bind(address)
            except zmq.ZMQError as error:
                raise InputError(f"cannot listen at {address}: {error}") from None
            yield router
    finally:
        guard.stop()


class Server:
    """Each request is a JSON object whose ``do`` names one of the methods in ``_actions``."""

    def __init__(self, store: Store, pool: Pool, sockets: list[Any]) -> None:
        self._store, self._sockets = store, sockets
        self._alarm, self._bell = socket.socketpair()
        self._worker = Worker(store, pool, self._ring)
        self._held: list[Request] = []
        self._stopping = False
        self._actions = {
            "submit": self._submit,
            "jobs": self._jobs,
            "status": self._status,
            "wait": self._status,
        }
        self._actions |= {"cancel": self._cancel, "fetch": self._fetch, "stop": self._stop}

    def run(self) -> None:
        poller = zmq.Poller()
        for source in (*self._sockets, self._alarm):
            poller.register(source, zmq.POLLIN)
        self._bell.setblocking(False)
        signal.set_wakeup_fd(self._bell.fileno())
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: self._stop({}, []))
        self._worker.start()
        while not self._stopping:
            for source, _ in poller.poll(100 if self._held else None):
                if source in self._sockets:
                    self._receive(source)
                else:
                    self._alarm.recv(4096)
            held, self._held = self._held, []
            for request in held:
                self._answer(request, [])
        self._worker.stop()

    def _ring(self) -> None:
        with suppress(BlockingIOError):
            self._bell.send(b"!")

    def _receive(self, source: Any) -> None:
        sender, *frames = source.recv_multipart()
        try:
            header, arrays = protocol.decode(frames)
        except InputError as error:
            source.send_multipart([sender, *protocol.encode({"refused": str(error), "bad_input": True})])
            return
        self._answer(Request(source, sender, header, time.monotonic() + _HOLD), arrays)

    def _answer(self, request: Request, arrays: list[Array]) -> None:
        try:
            action = checks.choice("do", request.header.get("do"), self._actions)
            reply = self._actions[action](request.header, arrays)
            if action == "wait" and reply["job"]["state"] in OPEN and time.monotonic() < request.until:
                self._held.append(request)
                return
            frames = protocol.encode(reply, reply.pop("arrays", ()))
        except Exception as error:
            if not isinstance(error, InputError | StorageError):
                log.exception("a request failed")
            frames = protocol.encode(
                {"refused": str(error)[:2000], "bad_input": isinstance(error, InputError)}
            )
        request.source.send_multipart([request.sender, *frames], copy=False)

    def _submit(self, header: Header, arrays: list[Array]) -> Header:
        name = "".join(filter(str.isprintable, str(header.get("name", "problem"))[:200]))
        unpacked(header.get("problem"), arrays, name)
        job = self._store.add(name, header["problem"], arrays)
        self._worker.wake()
        return {"id": job}

    def _jobs(self, header: Header, arrays: list[Array]) -> Header:
        brief = ("id", "name", "state", "submitted")
        return {"jobs": [{key: job[key] for key in brief} for job in self._store.latest(MOST_LISTED)]}

    def _status(self, header: Header, arrays: list[Array]) -> Header:
        job, (running, progress) = self._store.job(header.get("id")), self._worker.running
        return {"job": job | ({"progress": dict(progress)} if running == job["id"] and progress else {})}

    def _cancel(self, header: Header, arrays: list[Array]) -> Header:
        job = self._store.job(header.get("id"))["id"]
        self._store.settle(job, "cancelled")
        self._worker.interrupt(job)
        return self._status(header, arrays)

    def _fetch(self, header: Header, arrays: list[Array]) -> Header:
        job = self._store.job(header.get("id"))
        if "summary" not in job:
            raise InputError(f"job {job['id']} has no result: it is {job['state']}")
        path = self._store.folder(job["id"]) / "result.h5"
        if not path.is_file():
            raise InputError(f"the result of job {job['id']} has been removed")
        offset = min(checks.count("offset", header.get("offset", 0), least=0), size := path.stat().st_size)
        chunk = np.fromfile(path, np.uint8, min(protocol.CHUNK, size - offset), offset=offset)
        return {"size": size, "arrays": [chunk] if len(chunk) else []}

    def _stop(self, header: Header, arrays: list[Array]) -> Header:
        self._stopping = True
        return {}
