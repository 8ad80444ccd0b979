"""When to try connecting, to which node, and with which offer."""

import random
import time
from concurrent.futures import Future
from itertools import cycle

from paho.mqtt.client import Client

from rbmwatch.background import in_background
from rbmwatch.config.connections import BrokerSettings
from rbmwatch.mqtt.connect import Session, dial
from rbmwatch.mqtt.terms import Offer, offers

_FIRST_WAIT = 0.25
_LONGEST_WAIT = 15.0


class Dialler:
    """Owns the attempts. One round tries a node with ever more modest offers; between rounds it waits."""

    def __init__(self, settings: BrokerSettings, session: Session) -> None:
        self._nodes = cycle(settings.nodes())
        self.settings = next(self._nodes)
        self.failures = 0  # rounds, in a row
        self._dialling: Future[Client] | None = None
        self._session = session
        self._every = offers(settings.protocol, bool(session.status_topic))
        self._offers = self._every
        self._accepted: Offer | None = None
        self._wait = _FIRST_WAIT
        self._next_attempt = 0.0

    @property
    def offer(self) -> Offer:
        return self._offers[0]

    @property
    def imminent(self) -> bool:
        """Whether an attempt is under way or about to be, so that the caller should not sleep long."""
        return time.monotonic() >= self._next_attempt - _FIRST_WAIT

    def poll(self) -> Future[Client] | None:
        """An attempt whose socket has opened, or failed to."""
        if self._dialling is None:
            if time.monotonic() >= self._next_attempt:
                # In a thread, because name look-ups and handshakes block.
                self._dialling = in_background(dial, self.settings, self._session, self.offer)
        elif self._dialling.done():
            dialled, self._dialling = self._dialling, None
            return dialled
        return None

    def accept(self) -> bool:
        """Whether to keep the connection. A lesser will counts only if a second round ends with it too, since a
        broker that is just starting also hangs up on the first offers."""
        keep = self.offer.will == self._every[0].will or self.offer == self._accepted
        self._accepted = self.offer
        if keep:
            self.failures = 0
        else:
            self._offers = self._every
        return keep

    def concede(self, *, version: bool, will: bool) -> bool:
        """Move on to the next offer that differs only in what may have been refused. Returns whether there is one."""
        refused = self.offer
        left = [
            offer
            for offer in self._offers[1:]
            if (version or offer.version5 == refused.version5) and (will or offer.version5 < refused.version5)
        ]
        self._offers = left or self._offers
        return bool(left)

    @property
    def knows_version5(self) -> bool:
        return bool(self._accepted and self._accepted.version5) and not self.settings.fallbacks

    def hurry(self) -> None:
        self._wait = _FIRST_WAIT

    def fail(self) -> None:
        """End the round."""
        self._next_attempt = time.monotonic() + self._wait * random.uniform(0.7, 1.0)
        self.failures += 1
        if not self.failures % (len(self.settings.fallbacks) + 1):
            self._wait = min(2 * self._wait, _LONGEST_WAIT)
        self.settings = next(self._nodes)
        self._offers = self._every
