"""Sending messages within the broker's terms."""

import logging
from collections import deque
from functools import partial
from typing import NamedTuple

from paho.mqtt.client import Client

from rbmwatch.events import Publish
from rbmwatch.mqtt.hazards import Hazard, hazards
from rbmwatch.mqtt.ledger import Done, InFlight, Ledger, Request
from rbmwatch.mqtt.refusals import Refusals
from rbmwatch.mqtt.terms import Terms

log = logging.getLogger(__name__)


class Letter(NamedTuple):
    message: Publish
    request: Request
    qos: int
    done: Done | None


class Publisher:
    """Owns the messages that wait for their turn on this connection."""

    def __init__(self, ledger: Ledger) -> None:
        self.queue: deque[Letter] = deque()
        self.refusals = Refusals()
        self._ledger = ledger
        self._oversized: set[str] = set()  # kinds, each logged once

    def retains(self, terms: Terms) -> bool:
        return terms.retain and Hazard.RETAIN not in self.refusals.avoided

    def send(self, client: Client, terms: Terms) -> None:
        while self.queue:
            letter = self.queue[0]
            if self.refusals.bars(letter.request) or self._too_large(letter, terms):
                self.queue.popleft()
                if letter.done:
                    letter.done(False)
                continue
            if self.refusals.wary and not self._ledger.pending:
                self._ledger.doubted.add(letter.request)
            if len(self._ledger.pending) >= terms.window or not self._ledger.admits(letter.request):
                return
            self._publish(client, self.queue.popleft(), terms)

    def _publish(self, client: Client, letter: Letter, terms: Terms) -> None:
        message = letter.message
        qos = min(letter.qos, terms.qos)
        retain = message.retain and self.retains(terms)
        # What its sender leaves at QoS 0 is not said again, so it could not show whether avoiding a hazard helps.
        found = hazards(message.topic, retain) if letter.qos else ()
        key = client.publish(message.topic, message.payload, qos, retain).mid
        done = partial(self._answered, letter, found)
        self._ledger.pending[key] = InFlight(letter.request, done, awaited=bool(qos), hazards=found)

    def _answered(self, letter: Letter, found: tuple[Hazard, ...], taken: bool) -> None:
        if taken:
            self.refusals.taken(letter.request, found)
        if letter.done:
            letter.done(taken)

    def _too_large(self, letter: Letter, terms: Terms) -> bool:
        if terms.fits(letter.message.topic, letter.message.payload):
            return False
        if letter.request.kind not in self._oversized:
            self._oversized.add(letter.request.kind)
            log.error(
                "a message for %s is not sent: the broker takes only %d bytes; raise its maximum packet size",
                letter.message.topic,
                terms.packet_bytes,
            )
        return True
