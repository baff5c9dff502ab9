"""The thread that takes jobs from the queue, and runs them on the pool."""

import json
import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from wadmm.errors import InputError, LaunchError, NotConverged, RankError, StorageError
from wadmm.runtime.checkpoints import Checkpoint
from wadmm.runtime.pool import Pool
from wadmm.runtime.signals import Interrupted
from wadmm.runtime.watching import State
from wadmm.service.store import Store
from wadmm.service.uploads import unpacked

MOST_DEATHS = 10
"""Of the pool, in a row, with no new checkpoint between them. The job then fails."""

_GRACE = 5.0  # seconds for a job to reach its next iteration and stop, before its ranks are killed

log = logging.getLogger("wadmm")


class Worker(threading.Thread):
    """``announce`` is called whenever a job ends."""

    def __init__(self, store: Store, pool: Pool, announce: Callable[[], object]) -> None:
        super().__init__(daemon=True)
        self._store, self._pool, self._announce = store, pool, announce
        self._work, self._stopping = threading.Event(), False
        self.running: tuple[str, dict[str, Any]] = "", {}
        """The current job, and its progress."""

    def wake(self) -> None:
        self._work.set()

    def interrupt(self, job: str) -> None:
        """Stop this job, if it is the one that is running."""
        if job and (turn := self.running)[0] == job:
            self._pool.interrupt()
            timer = threading.Timer(_GRACE, lambda: self._pool.kill() if self.running is turn else None)
            timer.daemon = True
            timer.start()

    def stop(self) -> None:
        """Checkpoint the current job, and return when it has stopped."""
        self._stopping = True
        self.wake()
        while self.is_alive():
            self.interrupt(self.running[0])
            self.join(1)

    def run(self) -> None:
        while True:
            self._work.clear()
            if self._stopping:
                return
            try:
                if (row := self._store.take()) is None:
                    self._work.wait()
                    continue
                self.running = row["id"], {}
                self._run(row)
            except (StorageError, LaunchError) as error:  # not the job's fault, so it stays in the queue
                log.error("%s", error)
                time.sleep(1)
            self.running = "", {}
            self._announce()

    def _run(self, row: Any) -> None:
        job, store = row["id"], self._store
        checkpoint = store.folder(job) / "checkpoint.h5"
        saved = _written_at(checkpoint)
        for draft in store.folder(job).glob(".*"):
            draft.unlink(missing_ok=True)
        try:
            state, outcome = self._solve(row, checkpoint)
        except Interrupted:
            state, outcome = "queued", {}
        except LaunchError:
            raise
        except RankError as error:
            deaths = 1 + row["deaths"] * (_written_at(checkpoint) == saved)
            log.warning("job %s: %s", job, error)
            if deaths < MOST_DEATHS or self._stopping:
                store.settle(job, "queued", deaths)
                return
            state, outcome = "failed", {"error": f"it killed the ranks {deaths} times in a row: {error}"}
        except Exception as error:
            log.warning(
                "job %s failed: %s", job, error, exc_info=not isinstance(error, InputError | StorageError)
            )
            state, outcome = (
                "failed",
                {"error": str(error)[:2000] or repr(error), "bad_input": isinstance(error, InputError)},
            )
        store.settle(job, state, **outcome)
        if state in ("done", "not converged"):
            with suppress(FileNotFoundError):
                checkpoint.unlink()

    def _solve(self, row: Any, checkpoint: Path) -> tuple[str, dict[str, Any]]:
        def follow(state: State, done: float) -> None:
            self.running[1].update(
                iteration=state.iteration, residual=state.residual, time=state.time, done=done
            )

        problem = unpacked(json.loads(row["document"]), self._store.arrays(row["id"]), row["name"])
        output, state, outcome = checkpoint.with_name("result.h5"), "done", {}
        try:
            result = problem.run(
                output, ranks=self._pool, checkpoint=Checkpoint(checkpoint, keep=True), progress=follow
            )
        except NotConverged as error:
            result, state, outcome = error.solution, "not converged", {"error": str(error)}
        result.save(output)
        return state, outcome | {"summary": result.summary()}


def _written_at(path: Path) -> int | None:
    return path.stat().st_mtime_ns if path.exists() else None
