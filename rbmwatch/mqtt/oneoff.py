"""Connections for commands that run once: they fail at the first problem, and never use the daemon's session."""

import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from rbmwatch.config.connections import BrokerSettings
from rbmwatch.errors import UserError
from rbmwatch.events import Publish
from rbmwatch.mqtt.connect import Session, new_client_id
from rbmwatch.mqtt.link import Link
from rbmwatch.mqtt.message import Message


class Visit:
    """Owns a link for as long as one command needs it."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._denied = False
        self._inbox: list[Message] = []
        while not link.subscribed:
            self._work(0.01)

    def turn(self, timeout: float) -> list[Message]:
        """The messages that have arrived since the last call."""
        self._work(0.0 if self._inbox else timeout)
        messages, self._inbox = self._inbox, []
        return messages

    def publish(self, message: Publish) -> None:
        while self._link.room <= 0:
            self._work(1.0)
        self._link.publish(message, self._note)

    def finish(self) -> None:
        while not self._link.idle:
            self._work(1.0)

    def _work(self, timeout: float) -> None:
        link = self._link
        link.flush()
        Link.wait([link], timeout)
        messages = link.receive()
        link.acknowledge(messages)
        self._inbox += [message for message in messages if message.topic]
        trying = not link.connections and link.failures <= len(link.settings.fallbacks)
        if link.problem and not trying:
            raise UserError(f"broker {link.settings.address}: {link.detail}")
        if self._denied:
            raise UserError(f"broker {link.settings.address}: it denied a message")

    def _note(self, taken: bool) -> None:
        self._denied |= not taken


@contextmanager
def visiting(
    settings: BrokerSettings, filters: Iterable[str] = (), credential: str = "mqtt-password"
) -> Iterator[Visit]:
    # The configured id itself would take the daemon's session, but a broker may admit ids that begin with it.
    client_id = f"{settings.client_id}-{secrets.token_hex(3)}" if settings.client_id else new_client_id()
    link = Link(settings, Session(client_id, credential=credential), filters)
    try:
        visit = Visit(link)
        yield visit
        visit.finish()
    finally:
        link.close()
