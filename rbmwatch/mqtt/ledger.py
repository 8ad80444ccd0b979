"""Requests that await the broker's answer, and which of them made it hang up."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from rbmwatch.mqtt.hazards import Hazard

SUBSCRIPTION = "subscription"
_GRACE = 1.0  # a request that the connection has outlived by this long did not end it

Done = Callable[[bool], None]


class Request(NamedTuple):
    kind: str  # SUBSCRIPTION, or the publisher's word for messages that an access list is likely to treat alike
    topic: str


@dataclass
class InFlight:
    request: Request
    done: Done | None = None
    awaited: bool = False  # it is settled by its acknowledgement alone, and not by the passing of time
    hazards: tuple[Hazard, ...] = ()
    denied: bool = False
    sent: float = field(default_factory=time.monotonic)


class Ledger:
    """Owns what is in flight, and what is in doubt.

    Many brokers refuse a request by hanging up. All that was then in flight is in doubt, and what is in doubt
    travels alone, so the next hang-up has only one suspect.
    """

    def __init__(self) -> None:
        self.pending: dict[int, InFlight] = {}  # by packet id, oldest first
        self.doubted: set[Request] = set()

    def admits(self, request: Request) -> bool:
        oldest = next(iter(self.pending.values()), None)
        return oldest is None or not (request in self.doubted or oldest.request in self.doubted)

    def settle(self, key: int, taken: bool) -> None:
        if entry := self.pending.pop(key, None):
            self.doubted.discard(entry.request)
            if entry.done:
                entry.done(taken)

    def expire(self) -> float:
        """Settle what needs no acknowledgement. Returns how long the oldest of the rest has waited for one."""
        now = time.monotonic()
        for key, entry in list(self.pending.items()):
            if now - entry.sent < _GRACE:
                break
            if not entry.awaited:
                self.settle(key, True)
        return next((now - entry.sent for entry in self.pending.values()), 0.0)

    def blame(self) -> InFlight | None:
        """The connection has ended. Returns the request that ended it, once that is clear."""
        entries = list(self.pending.values())
        if denied := next((entry for entry in entries if entry.denied), None):
            return denied
        if len(entries) == 1 and entries[0].request in self.doubted:
            return entries[0]
        self.doubted.update(entry.request for entry in entries)
        return None
