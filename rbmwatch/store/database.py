"""The SQLite file: its schema, its checks, and the lock that gives it one owner."""

import fcntl
import os
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from rbmwatch.errors import ConfigError, UserError

FILE = "rbmwatch.db"
_APPLICATION = 0x52424D57
_CHECK_TIME = 3.0  # a large store is checked only this far, so that a restart stays quick

Migration = Callable[[sqlite3.Connection], None]

# Format 1. Never edit it, or a migration that has been released: add the next.
_SCHEMA = f"""
    PRAGMA application_id = {_APPLICATION};
    CREATE TABLE meta (key TEXT PRIMARY KEY, value) WITHOUT ROWID;
    CREATE TABLE decoder (key TEXT PRIMARY KEY, value BLOB NOT NULL);
    CREATE TABLE assets (
        id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE,
        folded INTEGER NOT NULL DEFAULT 0, chunked INTEGER NOT NULL DEFAULT 0, upto INTEGER NOT NULL,
        record BLOB NOT NULL, snapshot BLOB NOT NULL, scoring BLOB
    );
    CREATE TABLE departed (name TEXT PRIMARY KEY) WITHOUT ROWID;
    CREATE TABLE journal (id INTEGER PRIMARY KEY, heads BLOB NOT NULL, readings BLOB NOT NULL);
    CREATE TABLE chunks (
        id INTEGER PRIMARY KEY, asset INTEGER NOT NULL REFERENCES assets ON DELETE CASCADE,
        first REAL NOT NULL, last REAL NOT NULL, covered REAL NOT NULL,
        rows INTEGER NOT NULL, width INTEGER NOT NULL, rank INTEGER NOT NULL, data BLOB NOT NULL
    );
    CREATE INDEX chunks_by_time ON chunks (asset, last, first, covered, rows, width, rank);
    CREATE TABLE kept (asset INTEGER PRIMARY KEY REFERENCES assets ON DELETE CASCADE, data BLOB NOT NULL);
    CREATE TABLE models (
        asset INTEGER NOT NULL REFERENCES assets ON DELETE CASCADE, version INTEGER NOT NULL,
        record BLOB NOT NULL, data BLOB NOT NULL, UNIQUE (asset, version)
    );
    CREATE TABLE alerts (
        id TEXT PRIMARY KEY, asset INTEGER NOT NULL REFERENCES assets ON DELETE CASCADE,
        condition TEXT NOT NULL, start REAL NOT NULL, end REAL, record BLOB NOT NULL
    );
    CREATE INDEX alerts_by_asset ON alerts (asset, start);
    CREATE INDEX alerts_open ON alerts (asset) WHERE end IS NULL;
    CREATE TABLE outbox (id INTEGER PRIMARY KEY, route TEXT NOT NULL, asset TEXT NOT NULL, payload BLOB NOT NULL);
    CREATE TABLE commands (id INTEGER PRIMARY KEY AUTOINCREMENT, request BLOB, answer BLOB);
    """


def damaged(folder: Path, cause: object) -> ConfigError:
    return ConfigError(
        f"{folder / FILE} is damaged ({cause}) and was left as it is; restore a backup, or move it away to start afresh"
    )


def connect(
    folder: Path, migrations: Sequence[Migration], *, create: bool = False, check: bool = False
) -> sqlite3.Connection:
    """`migrations` lead from format 1 to each later one."""
    path = folder / FILE
    try:
        if create:
            folder.mkdir(0o700, parents=True, exist_ok=True)
            # Not by opening an existing file: closing any handle on it would drop this process's SQLite locks.
            if not path.exists():
                path.touch(0o600)
        elif not path.exists():
            raise UserError(f"there is no store in {folder}; start `rbmwatch run` first, or give --state-dir")
        version = _inspect(path, len(migrations) + 1, check)
        database = sqlite3.connect(path, isolation_level=None, timeout=10)
        if not version:
            database.executescript("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL;")
        database.executescript(
            "PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON; PRAGMA journal_size_limit = 8000000;"
        )
        if not version:
            database.executescript(f"BEGIN IMMEDIATE; {_SCHEMA}; PRAGMA user_version = 1; COMMIT;")
        for number, migrate in enumerate(migrations, 2):
            if version < number:
                with transaction(database):
                    if database.execute("PRAGMA user_version").fetchone()[0] < number:  # or another process has
                        migrate(database)
                        database.execute(f"PRAGMA user_version = {number}")
    except (OSError, sqlite3.OperationalError) as error:
        raise UserError(f"cannot open {path}: {error}; check the free space, or run as the folder's owner") from None
    except sqlite3.DatabaseError as error:
        raise damaged(folder, error) from None
    return database


def read_only(path: Path) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True, timeout=10))


def _inspect(path: Path, newest: int, check: bool) -> int:
    """The format version. Read-only, so that a file which is refused is not touched."""
    with read_only(path) as database:
        version: int = database.execute("PRAGMA user_version").fetchone()[0]
        application = database.execute("PRAGMA application_id").fetchone()[0]
        if application != _APPLICATION and database.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
            raise ConfigError(f"{path} belongs to another program; choose another --state-dir")
        if version > newest:
            raise ConfigError(
                f"{path} has format {version}, from a newer rbmwatch than this one, which reads up to "
                f"{newest}; upgrade rbmwatch"
            )
        if check:
            deadline = time.monotonic() + _CHECK_TIME
            database.set_progress_handler(lambda: time.monotonic() > deadline, 1000)
            try:
                verdict = database.execute("PRAGMA quick_check(1)").fetchone()[0]
            except sqlite3.OperationalError as error:
                verdict = "ok" if error.sqlite_errorcode == sqlite3.SQLITE_INTERRUPT else str(error)
            if verdict != "ok":
                raise damaged(path.parent, verdict.splitlines()[-1])
    return version


@contextmanager
def transaction(database: sqlite3.Connection, mode: str = "IMMEDIATE") -> Iterator[None]:
    """Joins a transaction that is already under way."""
    if database.in_transaction:
        yield
        return
    database.execute(f"BEGIN {mode}")
    with database:
        yield


@contextmanager
def ownership(folder: Path, wait: float = 0.0) -> Iterator[bool]:
    """Whether this process now owns the folder. The system frees the lock when its holder dies."""
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except OSError as error:
        raise ConfigError(
            f"cannot use the state folder {folder}: {error.strerror}; choose another --state-dir"
        ) from None
    try:
        deadline = time.monotonic() + wait
        while not (owned := _lock(handle)) and time.monotonic() < deadline:
            time.sleep(0.02)
        yield owned
    finally:
        os.close(handle)


def _lock(handle: int) -> bool:
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
