"""Copying a store while it is in use, and telling a copy from its original."""

import hashlib
import os
import secrets
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from rbmwatch.errors import UserError
from rbmwatch.store.database import FILE, ownership, read_only

# Keys of the table `meta`.
CLIENT_ID = "client_id"
HOME = "home"
_ORIGIN = "backup_of"  # the home of the store that it was taken from
_STAMP = "backup_stamp"  # which backup it is, or was restored from
_NOWHERE = "backup"  # the home of a backup that no daemon has used
_MACHINE_ID = Path("/etc/machine-id")


def home_of(folder: Path) -> str:
    """Differs for a copy of the file, and on another machine. It outlasts a restart, a rename and a new container,
    which a path, a device number or a host name would not."""
    machine = b""
    with suppress(OSError):
        machine = _MACHINE_ID.read_bytes().strip()
    return hashlib.sha256(b"rbmwatch %d %s" % ((folder / FILE).stat().st_ino, machine)).hexdigest()[:16]


def back_up(folder: Path, target: Path) -> None:
    """Write the store as it is at one moment. An earlier backup in `target` stays until the new one is whole."""
    if target.is_file():
        raise UserError(f"{target} is a file; a backup is a folder, so name one")
    try:
        target.mkdir(0o700, parents=True, exist_ok=True)
        with ownership(target) as owned:
            exists = (target / FILE).exists()
            if not owned or (exists and not _is_unused_backup(target)):
                raise UserError(f"{target} holds a store that is not an unused backup; choose another folder")
            if exists and not _is_backup_of(folder, target):
                raise UserError(f"{target} holds the backup of another store; choose another folder, or delete that")
            _replace(folder / FILE, target / FILE)
    except (OSError, sqlite3.OperationalError) as error:
        cause = getattr(error, "strerror", None) or error
        raise UserError(f"cannot write the backup to {target}: {cause}; check the free space and the owner") from None


def _meta(folder: Path) -> dict[str, object]:
    with read_only(folder / FILE) as database:
        return dict(database.execute("SELECT key, value FROM meta"))


def _is_unused_backup(target: Path) -> bool:
    with suppress(sqlite3.DatabaseError):
        return _meta(target).get(HOME) == _NOWHERE
    return False


def _is_backup_of(folder: Path, target: Path) -> bool:
    """Whether it was taken from this store, or this store was restored from it."""
    own, backup = _meta(folder), _meta(target)
    # A store that is made anew may get the inode of a deleted one, but not its client id.
    taken = backup.get(_ORIGIN) == home_of(folder) and backup.get(CLIENT_ID) in (None, own.get(CLIENT_ID))
    return taken or (_STAMP in own and own[_STAMP] == backup.get(_STAMP))


def _replace(original: Path, path: Path) -> None:
    partial = path.with_name(f".{path.name}.partial")
    try:
        _remove(partial, "", "-journal", "-wal", "-shm")
        partial.touch(0o600)
        _copy(original, partial)
        _flush(partial)
        _remove(path, "-wal", "-shm")  # SQLite would apply the old file's log to the new one
        partial.replace(path)
        _flush(path.parent)
    finally:
        _remove(partial, "", "-journal", "-wal", "-shm")


def _copy(original: Path, path: Path) -> None:
    with read_only(original) as source, closing(sqlite3.connect(path, isolation_level=None)) as copy:
        # In one step, which reads one snapshot. In several, each write of the daemon would start it again.
        source.backup(copy, pages=-1)
        if (verdict := copy.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise sqlite3.DatabaseError(verdict.splitlines()[-1])
        marks = {HOME: _NOWHERE, _ORIGIN: home_of(original.parent), _STAMP: secrets.token_hex(8)}
        copy.executemany("INSERT OR REPLACE INTO meta VALUES (?, ?)", marks.items())
        copy.execute("DELETE FROM commands")  # they were put to the original
        copy.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # closing would do this too, but keep quiet if it failed


def _remove(path: Path, *endings: str) -> None:
    for ending in endings:
        path.with_name(path.name + ending).unlink(missing_ok=True)


def _flush(path: Path) -> None:
    handle = os.open(path, os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)
