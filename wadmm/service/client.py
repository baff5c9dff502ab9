"""The client of a service."""

import tempfile
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, Self

from wadmm.checks import Array
from wadmm.errors import InputError, NotConverged, ServiceError
from wadmm.files.atomic import PathLike, replacing
from wadmm.results.result import check_result_name, load
from wadmm.runtime.watching import State, Watcher
from wadmm.service import protocol
from wadmm.service.protocol import Header
from wadmm.service.uploads import packed
from wadmm.spec.problem import Problem, read_problem
from wadmm.spec.schema import beside

_SLOWEST_LINK = 1e6  # bytes a second


class Client:
    """A connection to the service in a folder, or at ``tcp://HOST:PORT``. Use one in each thread.

    TCP needs this client's secret ``key`` file, and the ``server_key`` file. If the service does not
    answer within ``timeout`` seconds, `ServiceError` is raised.
    """

    def __init__(
        self,
        service: PathLike,
        key: PathLike | None = None,
        server_key: PathLike | None = None,
        timeout: float = 5.0,
    ) -> None:
        self._service, self._timeout, self._keys = str(service), timeout, None
        self._socket: Any = None
        self._closing = ExitStack()
        if "://" in self._service:
            from wadmm.service.keys import read_keys

            if not self._service.startswith("tcp://") or key is None or server_key is None:
                raise InputError(
                    "an address must be tcp://HOST:PORT, and needs both a key and the server's key"
                )
            self._keys = *read_keys(key, secret=True), read_keys(server_key, secret=False)[0]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._closing.close()
        self._socket = None

    def submit(self, problem: PathLike | dict[str, Any]) -> str:
        """Send a problem file, or a dictionary of its tables, and the files it names. Return a job id."""
        posed = (
            Problem(problem, "problem", beside(Path.cwd()))
            if isinstance(problem, dict)
            else read_problem(problem)
        )
        document, arrays = packed(posed)
        return self._ask("submit", arrays, name=Path(posed.name).name, problem=document)[0]["id"]

    def jobs(self) -> list[dict[str, Any]]:
        """The latest jobs, oldest first."""
        return self._ask("jobs")[0]["jobs"]

    def status(self, job: str) -> dict[str, Any]:
        """The job's ``state`` and, as they apply, its ``progress``, ``summary`` or ``error``."""
        return self._ask("status", id=job)[0]["job"]

    def watch(self, job: str, progress: bool | None = None) -> dict[str, Any]:
        """Wait for the job to end, and return its status."""
        with closing(Watcher(progress)) as watcher:
            while (status := self._ask("wait", id=job)[0]["job"])["state"] in ("queued", "running"):
                if seen := status.get("progress"):
                    watcher.see(
                        State(seen["iteration"], seen["residual"], None, seen["time"]), seen["done"], list
                    )
        return status

    def cancel(self, job: str) -> dict[str, Any]:
        return self._ask("cancel", id=job)[0]["job"]

    def fetch(self, job: str, path: PathLike) -> None:
        """Copy an ended job's result file to ``path``."""
        check_result_name(path)
        with replacing(path) as draft:
            self._download(job, draft)

    def result(self, job: str) -> Any:
        """Wait for the job, and return its result, or raise what the solver would have."""
        status = self.watch(job)
        if "summary" not in status:
            raise failure(status)
        with tempfile.TemporaryDirectory() as folder:
            self._download(job, path := Path(folder, "result.h5"))
            result = load(path)
        if status["state"] != "done":
            raise failure(status, result)
        return result

    def stop(self) -> None:
        """End the service. Its open jobs carry on when it next starts."""
        self._ask("stop")
        self.close()
        if not self._keys:
            import fcntl

            with Path(self._service, "lock").open() as lock:
                fcntl.flock(lock, fcntl.LOCK_SH)  # wait until the server lets go of its folder

    def _download(self, job: str, path: Path) -> None:
        with path.open("wb") as file:
            size = 1
            while file.tell() < size:
                reply, (chunk,) = self._ask("fetch", id=job, offset=file.tell())
                size = reply["size"]
                file.write(chunk.data)

    def _ask(
        self, action: str, arrays: list[Array] | None = None, **details: Any
    ) -> tuple[Header, list[Array]]:
        frames = protocol.encode({"do": action} | details, arrays or [])
        patience = self._timeout + (protocol.CHUNK if action == "fetch" else len(frames[1])) / _SLOWEST_LINK
        try:
            self._socket = self._socket or self._connect()
            self._socket.send_multipart(frames, copy=False)
            if not self._socket.poll(1000 * patience):
                hint = ", or it does not list this key" if self._keys else ""
                raise ServiceError(
                    f"no service answered at {self._service} in {patience:.0f} s: it is not running{hint}"
                )
            reply, arrays = protocol.decode(self._socket.recv_multipart())
        except BaseException:
            self.close()  # so that a late reply is not taken for the next one
            raise
        if "refused" in reply:
            raise (InputError if reply["bad_input"] else ServiceError)(reply["refused"])
        return reply, arrays

    def _connect(self) -> Any:
        import zmq

        socket: Any = self._closing.enter_context(zmq.Context.instance().socket(zmq.DEALER))
        socket.linger, address = 0, self._service
        if self._keys:
            socket.curve_publickey, socket.curve_secretkey, socket.curve_serverkey = self._keys
            socket.ipv6 = "[" in address
        elif Path(self._service, "socket").is_socket():
            address = self._closing.enter_context(protocol.local_address(Path(self._service).absolute()))
        else:
            raise ServiceError(f"no service is running in {self._service}: start one with `wadmm serve`")
        try:
            socket.connect(address)
        except zmq.ZMQError as error:
            raise InputError(f"cannot connect to {address}: {error}") from None
        return socket


def failure(status: dict[str, Any], result: Any = None) -> Exception:
    """The error for a job that ended in any state but done."""
    message = status.get("error", f"job {status['id']} is {status['state']}")
    if status["state"] == "not converged":
        return NotConverged(message, result)
    return (InputError if status.get("bad_input") else ServiceError)(message)
