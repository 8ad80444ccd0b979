"""Saying on the status topic that the daemon is there."""

import time

_FIRST_WAIT = 1.0
_LONGEST_WAIT = 60.0


class Presence:
    """Owns the status, and when to say it again if the broker did not take it."""

    def __init__(self) -> None:
        self.status = b"online"
        self._wait = _FIRST_WAIT
        self._retry_at: float | None = None

    @property
    def due(self) -> bool:
        return self._retry_at is not None and time.monotonic() >= self._retry_at

    def sent(self) -> None:
        self._retry_at = None

    def answered(self, taken: bool) -> None:
        self._retry_at = None if taken else time.monotonic() + self._wait
        self._wait = _FIRST_WAIT if taken else min(2 * self._wait, _LONGEST_WAIT)
