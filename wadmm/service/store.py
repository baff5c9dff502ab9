"""The service's jobs on disk: a row of SQLite each, and a folder for their arrays."""

import json
import secrets
import shutil
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from wadmm.checks import Array
from wadmm.errors import InputError, StorageError
from wadmm.files.atomic import storing, sync_folder
from wadmm.files.hdf5 import read_tree, write_tree

FORMAT_VERSION = 1
MOST_WAITING = 10_000

OPEN = ("queued", "running")
Job = dict[str, Any]

_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS jobs (
    number INTEGER PRIMARY KEY, id TEXT UNIQUE, name TEXT, submitted REAL, document TEXT,
    state TEXT DEFAULT 'queued', deaths INTEGER DEFAULT 0, outcome TEXT DEFAULT '{{}}'
);
CREATE INDEX IF NOT EXISTS by_state ON jobs (state, number);
PRAGMA user_version = {FORMAT_VERSION};
"""


class Store:
    """Any thread may call it. Whatever a method writes is on the disk when it returns."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._lock = folder, threading.RLock()
        (folder / "jobs").mkdir(exist_ok=True)
        self._database = sqlite3.connect(folder / "jobs.sqlite", check_same_thread=False)
        self._database.row_factory = sqlite3.Row
        with self._transaction() as database:
            if database.execute("PRAGMA user_version").fetchone()[0] > FORMAT_VERSION:
                raise InputError(f"{folder} was written by a later wadmm: upgrade")
            database.executescript(f"PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; {_SCHEMA}")
            database.execute("UPDATE jobs SET state = 'queued' WHERE state = 'running'")

    def close(self) -> None:
        self._database.close()

    def folder(self, job: str) -> Path:
        return self._folder / "jobs" / job

    def add(self, name: str, document: Any, arrays: list[Array]) -> str:
        with self._transaction() as database:
            if (
                database.execute("SELECT count(*) FROM jobs WHERE state = 'queued'").fetchone()[0]
                >= MOST_WAITING
            ):
                raise InputError(f"the queue is full, with {MOST_WAITING:,} jobs waiting")
        folder = self.folder(job := secrets.token_hex(6))
        try:
            with storing(folder):
                folder.mkdir()
            if arrays:
                write_tree(folder / "inputs.h5", {"kind": "Inputs", "arrays": arrays})
                sync_folder(folder.parent)
            with self._transaction() as database:
                row = job, name, time.time(), json.dumps(document)
                database.execute("INSERT INTO jobs (id, name, submitted, document) VALUES (?, ?, ?, ?)", row)
        except StorageError:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        return job

    def take(self) -> sqlite3.Row | None:
        """Mark the oldest open job as running, and return its row."""
        with self._transaction() as database:
            oldest = "(SELECT min(number) FROM jobs WHERE state IN ('queued', 'running'))"
            database.execute(f"UPDATE jobs SET state = 'running' WHERE number = {oldest}")
            return database.execute(f"SELECT * FROM jobs WHERE number = {oldest}").fetchone()

    def arrays(self, job: str) -> list[Array]:
        path = self.folder(job) / "inputs.h5"
        return read_tree(path)["arrays"] if path.exists() else []

    def settle(self, job: str, state: str, deaths: int = 0, **outcome: Any) -> None:
        """Change the state of a job, unless it has already ended."""
        with self._transaction() as database:
            change = "UPDATE jobs SET state = ?, deaths = ?, outcome = ? WHERE id = ? AND state IN (?, ?)"
            database.execute(change, (state, deaths, json.dumps(outcome), job, *OPEN))

    def job(self, job: Any) -> Job:
        if not isinstance(job, str) or not job.isalnum() or not (found := self._jobs("WHERE id = ?", job)):
            raise InputError(f"there is no job {str(job)[:40]!r}")
        return found[0]

    def latest(self, most: int) -> list[Job]:
        return self._jobs("ORDER BY number DESC LIMIT ?", most)[::-1]

    def _jobs(self, which: str, *values: Any) -> list[Job]:
        with self._transaction() as database:
            rows = database.execute(
                f"SELECT id, name, state, submitted, outcome FROM jobs {which}", values
            ).fetchall()
        return [
            {key: row[key] for key in ("id", "name", "state", "submitted")} | json.loads(row["outcome"])
            for row in rows
        ]

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock, self._database:
                yield self._database
        except sqlite3.OperationalError as error:
            raise StorageError(f"cannot write {self._folder / 'jobs.sqlite'}: {error}") from error
