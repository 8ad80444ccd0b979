"""Bringing the broker's session to hold the filters that are wanted, and no others."""

import logging
import math
import time
import zlib
from collections import Counter
from collections.abc import Iterable

from paho.mqtt.client import Client
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from rbmwatch.mqtt.filters import overlap, unshared
from rbmwatch.mqtt.ledger import SUBSCRIPTION, InFlight, Ledger, Request
from rbmwatch.mqtt.refusals import rest
from rbmwatch.mqtt.terms import Terms

log = logging.getLogger(__name__)

# Seconds before asking again, which double up to the longest.
_UNANSWERED = 1.0
_DENIED = 5.0
_LONGEST = 60.0


class Subscriptions:
    """Owns the state of each filter. `extras` are single topics that are useful, but whose denial is no problem."""

    def __init__(self, ledger: Ledger, filters: Iterable[str], qos: int, extras: Iterable[str]) -> None:
        self.filters = list(filters)
        self.qos = qos
        self.extras = tuple(extras)
        self.unwanted: set[str] = set()  # filters that the session may still hold
        self.granted: set[str] = set()
        self.denied: dict[str, str] = {}  # each with a sentence
        self.identified = False  # filters overlap, and the broker marks each copy of a message with its own
        self._ledger = ledger
        self._due: dict[str, float] = {}  # when to ask next
        self._tries: Counter[str] = Counter()
        self._asked: dict[int | None, str] = {}
        self._leaving: dict[int | None, str] = {}
        self._offences: Counter[str] = Counter()
        self._barred: dict[str, float] = {}  # until when, for those at which the broker hangs up
        self._warned = False

    @property
    def answered(self) -> bool:
        return len(self.granted) + len(self.denied) == len(self.filters)

    @property
    def held(self) -> set[str]:
        """All that the session may hold."""
        return {*self.unwanted, *self.filters, *self.extras}

    def change(self, filters: Iterable[str], qos: int, extras: Iterable[str]) -> None:
        self.unwanted = self.held
        self.filters = list(filters)
        self.qos = qos
        self.extras = tuple(extras)
        self._barred.clear()

    def start(self, terms: Terms) -> None:
        """Ask for everything afresh."""
        self.unwanted -= {*self.filters, *self.extras}
        self._due = {one: self._barred.get(one, 0.0) for one in (*self.filters, *self.extras)}
        for state in (self.granted, self.denied, self._tries, self._asked, self._leaving):
            state.clear()
        for wanted in self.filters:
            if lacking := _lacking(wanted, terms):
                self.denied[wanted] = f"it has no {lacking} subscriptions, such as {wanted}; change mqtt.topics"
                del self._due[wanted]
            elif wanted in self._barred:
                self.denied[wanted] = _hangs_up(wanted)
        every = [*self.filters, *self.unwanted]
        twice = any(overlap(one, other) for at, one in enumerate(self.filters) for other in every[at + 1 :])
        self.identified = twice and terms.identifiers

    def send(self, client: Client, behind: bool) -> bool:
        """Returns whether all that is due has been sent."""
        now = time.monotonic()
        for wanted, due in self._due.items():
            # Mosquitto drops packets for a client that has too many waiting. Until then the answer may only be late.
            if now < due or (behind and self._tries[wanted]):
                continue
            if not self._ledger.admits(Request(SUBSCRIPTION, wanted)):
                return False
            self._ask(client, wanted)
        # Only now, so that a topic which passes from an old filter to a new one is never without either.
        if self.unwanted and not self._leaving and self.answered:
            self._leaving = {client.unsubscribe(one)[1]: one for one in self.unwanted}
        return True

    def on_subscribed(self, key: int, reason: ReasonCode) -> None:
        if reason.is_failure and key in self._ledger.pending:
            self._ledger.pending[key].denied = True  # RabbitMQ hangs up next
        else:
            self._ledger.settle(key, True)
        wanted = self._asked.pop(key, None)
        if wanted is None or wanted not in self._due:
            return
        if wanted not in self.filters:
            del self._due[wanted]
        elif reason.is_failure:
            # An access list may be mended, and a cluster refuses while it elects a leader.
            self._postpone(wanted, _DENIED)
            self.denied[wanted] = f"it denied the subscription to {wanted} ({reason}); check its access list"
        else:
            del self._due[wanted]
            self._barred.pop(wanted, None)
            self.denied.pop(wanted, None)
            self.granted.add(wanted)
            if reason.value < self.qos and not self._warned:
                self._warned = True
                log.warning(
                    "the broker grants only QoS 0 for %s, so what is sent while rbmwatch is away is lost", wanted
                )

    def on_unsubscribed(self, key: int) -> None:
        self.unwanted.discard(self._leaving.pop(key, ""))

    def bar(self, wanted: str) -> str:
        """The broker hangs up at this filter. Returns a sentence."""
        self._offences[wanted] += 1
        if wanted not in self.filters:
            self._barred[wanted] = math.inf
            return f"it hangs up at a subscription to {wanted}, so rbmwatch does without that"
        self._barred[wanted] = time.monotonic() + rest(self._offences[wanted])
        return _hangs_up(wanted)

    def _ask(self, client: Client, wanted: str) -> None:
        properties = None
        if self.identified:
            properties = Properties(PacketTypes.SUBSCRIBE)  # type: ignore[no-untyped-call]
            properties.SubscriptionIdentifier = zlib.crc32(wanted.encode()) % 2**27 + 1
        key = client.subscribe(wanted, self.qos if wanted in self.filters else 0, properties=properties)[1] or 0
        self._asked[key] = wanted
        self._ledger.pending[key] = InFlight(Request(SUBSCRIPTION, wanted))
        self._tries[wanted] += 1
        self._postpone(wanted, _UNANSWERED)

    def _postpone(self, wanted: str, first: float) -> None:
        self._due[wanted] = time.monotonic() + min(first * 2.0 ** min(self._tries[wanted] - 1, 10), _LONGEST)


def _lacking(wanted: str, terms: Terms) -> str | None:
    if not terms.sharing and unshared(wanted) != wanted:
        return "shared"
    return "wildcard" if not terms.wildcards and set(wanted) & set("+#") else None


def _hangs_up(wanted: str) -> str:
    return f"it denied the subscription to {wanted} by hanging up; check its access list"
