"""The finished jobs of a sweep, in one SQLite file."""

import contextlib
import json
import os
import sqlite3
from collections.abc import Iterator

from gar._files import PathLike
from gar.experiments.jobs import Finished


class Store:
    """Outcomes by key. Each is committed as it is put, so a kill loses none and tears none."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def get(self, key: str) -> Finished | None:
        query = "SELECT rows, error FROM jobs WHERE key = ?"
        found = self._database.execute(query, (key,)).fetchone()
        return None if found is None else Finished(json.loads(found[0]), found[1])

    def put(self, key: str, finished: Finished) -> None:
        values = key, json.dumps(finished.rows), finished.error
        self._database.execute("INSERT OR REPLACE INTO jobs VALUES (?, ?, ?)", values)


@contextlib.contextmanager
def open_store(path: PathLike) -> Iterator[Store]:
    """Hold the store at `path`, which no other sweep can open meanwhile."""
    try:
        with contextlib.closing(sqlite3.connect(path, timeout=1, isolation_level=None)) as database:
            # Under an exclusive lock the log needs no shared memory, which network disks lack.
            database.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; BEGIN EXCLUSIVE;"
                "CREATE TABLE IF NOT EXISTS jobs (key TEXT PRIMARY KEY, rows TEXT, error TEXT);"
                "COMMIT"
            )
            yield Store(database)
    except sqlite3.Error as error:
        busy = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY
        reason = "another sweep is using it" if busy else error
        raise OSError(f"cannot keep jobs in {os.fspath(path)}: {reason}") from None
