"""Answering the commands that the command line and the status page leave in the store."""

from collections.abc import Callable

from msgspec import msgpack

from rbmwatch.commands import Answer, Command
from rbmwatch.runtime import Runtime
from rbmwatch.views import DaemonStatus


class Answerer:
    """Owns how far it has answered: on a full disk, the store may not show that yet."""

    def __init__(self, runtime: Runtime, status: Callable[[], DaemonStatus | None] = lambda: None) -> None:
        self._runtime = runtime
        self._status = status
        self._answered = 0

    def answer(self) -> None:
        for key, request in self._runtime.store.requests():
            if key > self._answered:
                self._answered = key
                try:
                    answer = self._runtime.execute(msgpack.decode(request, type=Command), self._status())
                except Exception as error:  # or it would be met again after every restart
                    answer = Answer(f"the daemon could not carry this out: {error!r}", failed=True)
                self._runtime.committer.answer(key, msgpack.encode(answer))
                self._runtime.commit()
