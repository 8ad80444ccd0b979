"""Noticing that another client uses the same id, so that each takes the session from the other."""

import time
from collections import deque

_HANG_UPS = 3
_WITHIN = 60.0
_SETTLED = 3.0  # seconds; a client that was there first comes back sooner than this


class Takeovers:
    """Owns the signs of a takeover on one link.

    Mosquitto before 2.0.15, and any broker on MQTT 3.1.1, only hangs up. Then the pattern gives it away.
    """

    def __init__(self) -> None:
        self.unreported = False  # one has happened since the daemon last looked
        self.certain = False  # the broker said so
        self.newcomer = True  # no connection has lasted, so the other client was there first
        self._hang_ups: deque[float] = deque(maxlen=_HANG_UPS)

    def ended(self, lasted: float) -> None:
        self.newcomer &= lasted < _SETTLED

    def announced(self) -> None:
        self.unreported = True
        self.certain = True

    def hung_up(self) -> bool:
        """The broker ended a connection for no reason that is known. Returns whether that is now a pattern."""
        now = time.monotonic()
        self._hang_ups.append(now)
        if len(self._hang_ups) < _HANG_UPS or now - self._hang_ups[0] > _WITHIN:
            return False
        self.unreported = True
        self.certain = False
        return True

    def unreachable(self) -> None:
        """An attempt to connect failed, so it is the broker or the network that is in trouble."""
        self._hang_ups.clear()

    def describe(self, client_id: str) -> str:
        cause = (
            "the session was taken over by"
            if self.certain
            else "it hangs up again and again, so the session is probably being taken over by"
        )
        return (
            f"{cause} another client with the client id {client_id}, which gets some of the messages; "
            "stop that one, or give each its own mqtt.client_id"
        )
