"""Putting a command to the daemon, or carrying it out here when none is running."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec import msgpack

from rbmwatch.cli.output import progress
from rbmwatch.commands import Answer, Command, Retrain, Status
from rbmwatch.config.load import state_folder
from rbmwatch.config.settings import Settings
from rbmwatch.errors import UserError
from rbmwatch.store import Store, damaged, ownership
from rbmwatch.views import SiteStatus

_PATIENCE = 120.0  # a daemon's first start compiles its kernels


@contextmanager
def opened(settings: Settings, create: bool = False) -> Iterator[Store]:
    folder = state_folder(settings)
    with Store(folder, create=create) as store:
        try:
            yield store
        except (sqlite3.OperationalError, sqlite3.DataError) as error:
            raise UserError(f"cannot use the store in {folder}: {error}") from None
        except sqlite3.DatabaseError as error:
            raise damaged(folder, error) from None


def ask(settings: Settings, command: Command, create: bool = False) -> Answer:
    with opened(settings, create) as store:
        answer = _ask(settings, store, command)
    if answer.failed:
        raise UserError(answer.message)
    return answer


def site_status(settings: Settings) -> SiteStatus:
    status = ask(settings, Status()).status
    assert status
    return status


def _ask(settings: Settings, store: Store, command: Command) -> Answer:
    key = None
    deadline = time.monotonic() + _PATIENCE
    try:
        while time.monotonic() < deadline:
            with ownership(store.folder) as owned:
                if key and (answer := store.answer(key)):
                    return msgpack.decode(answer, type=Answer)
                if owned and not isinstance(command, Status):
                    return _alone(settings, store, command)
            if owned:  # looking needs no lock, so it does not keep a daemon from starting
                return _alone(settings, store, command)
            key = key or store.submit(msgpack.encode(command))
            time.sleep(0.05)
    finally:
        if key:
            store.withdraw(key)
    raise UserError(f"the daemon that uses {store.folder} does not answer; see its log")


def _alone(settings: Settings, store: Store, command: Command) -> Answer:
    from rbmwatch.runtime import Runtime

    runtime = Runtime(settings, store, time.time())
    answer = runtime.execute(command)
    if isinstance(command, Retrain) and not answer.failed:
        with progress("Training"):
            runtime.train(runtime.engine.job(command.asset))
    elif not isinstance(command, Status):
        runtime.commit()
    if problem := runtime.committer.problem:
        raise UserError(f"cannot write to {store.folder}: {problem}")
    return answer
