"""A connection that looks after itself, inside the caller's loop."""

import logging
import select
import socket
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from enum import Enum, auto
from typing import Any

from msgspec.structs import replace
from paho.mqtt.client import Client, ConnectFlags, DisconnectFlags, MQTTMessage
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from rbmwatch.config.connections import BrokerSettings
from rbmwatch.events import Publish
from rbmwatch.mqtt.connect import Session, write_together
from rbmwatch.mqtt.dialler import Dialler
from rbmwatch.mqtt.explain import explain, explain_bar, explain_hang_up, explain_refusal, shortcomings, stated
from rbmwatch.mqtt.filters import overlap
from rbmwatch.mqtt.ledger import SUBSCRIPTION, Done, InFlight, Ledger, Request
from rbmwatch.mqtt.message import Message
from rbmwatch.mqtt.presence import Presence
from rbmwatch.mqtt.publisher import Letter, Publisher
from rbmwatch.mqtt.repeats import Copies, Redeliveries
from rbmwatch.mqtt.subscriptions import Subscriptions
from rbmwatch.mqtt.takeover import Takeovers
from rbmwatch.mqtt.terms import IN_FLIGHT, Terms, agreed
from rbmwatch.views import LinkProblem, LinkStatus

log = logging.getLogger(__name__)

_STEADY = 10.0  # a connection that lasted this long starts the waits afresh
# In one batch.
_MOST_MESSAGES = 2000
_MOST_BYTES = 4_000_000
_TIMEOUT = "Keep alive timeout"
_TAKEOVER = "Session taken over"
# Reasons for ending a connection that no request can have caused.
_BLAMELESS = (
    *(_TIMEOUT, "Server busy", "Server shutting down", "Administrative action"),
    *("Use another server", "Server moved", "Maximum connect time"),
)
# Reasons for refusing a connection that its will may have caused.
_ABOUT_THE_WILL = ("Retain not supported", "QoS not supported", "Not authorized", "Topic name invalid")


class Stage(Enum):
    DOWN = auto()  # waiting, dialling, or not yet accepted
    CONNECTED = auto()
    SUBSCRIBED = auto()  # every filter has been granted or denied


class Link:
    """Owns the connection. Each attempt has a new paho client, so that nothing queued or unacknowledged leaks from
    one to the next."""

    def __init__(
        self,
        settings: BrokerSettings,
        session: Session,
        filters: Iterable[str] = (),
        qos: int = 1,
        extras: Iterable[str] = (),
    ) -> None:
        self.session = session
        self._dialler = Dialler(settings, session)
        self._ledger = Ledger()
        self._publisher = Publisher(self._ledger)
        self._presence = Presence()
        self._copies = Copies()
        self._redeliveries = Redeliveries()
        self.subscriptions = Subscriptions(self._ledger, filters, qos, extras)
        self.refusals = self._publisher.refusals
        self.takeovers = Takeovers()
        self.settings = self._dialler.settings  # of the node that was tried last
        self.terms = Terms()
        self.on_extra: Callable[[Message], None] = lambda _: None  # for each message on one of the extra topics
        self.overheard: dict[str, Message] = {}  # the latest on each of the extra topics, for whoever takes it
        self._stage = Stage.DOWN
        self.tried = False  # the first attempt has ended, one way or the other
        self.resumed = False  # the broker had kept the session
        self.version5 = False
        self.behind = False  # the last batch was full, so more is waiting
        self.connections = 0
        self.received = 0
        self.problem: LinkProblem | None = None
        self.detail = "connecting"
        self._client: Client | None = None
        self._inbox: list[Message] = []
        self._since = 0.0
        self._ending: tuple[ReasonCode | None, str] = (None, "")  # why, and in the broker's words if it gave any
        self._logged: set[str] = set()

    def status(self) -> LinkStatus:
        return LinkStatus(self.settings.address, self.connected, self.problem, self.detail)

    @property
    def connected(self) -> bool:
        return self._stage is not Stage.DOWN

    @property
    def subscribed(self) -> bool:
        return self._stage is Stage.SUBSCRIBED

    @property
    def room(self) -> int:
        """How many more messages may be published now."""
        return IN_FLIGHT - len(self._publisher.queue) if self.connected else 0

    @property
    def hearing(self) -> bool:
        return self.subscribed and bool(self.subscriptions.granted)

    @property
    def idle(self) -> bool:
        """Whether every message has had its answer."""
        pending = self._ledger.pending.values()
        return not self._publisher.queue and all(entry.request.kind == SUBSCRIPTION for entry in pending)

    @property
    def retains(self) -> bool:
        return self._publisher.retains(self.terms)

    @property
    def failures(self) -> int:
        return self._dialler.failures

    @staticmethod
    def wait(links: Iterable["Link"], timeout: float) -> None:
        """Until one of them has something to do."""
        poll = select.poll()
        for link in links:
            if link._client and (stream := link._client.socket()):
                poll.register(stream.fileno(), select.POLLIN | (select.POLLOUT if link._client.want_write() else 0))
                if hasattr(stream, "pending") and stream.pending():  # decrypted already, so the socket is silent
                    return
            elif link._dialler.imminent:
                timeout = min(timeout, 0.01)
        poll.poll(timeout * 1000)

    def receive(self) -> list[Message]:
        """Whatever has arrived, up to a batch. Acknowledge it before calling again."""
        if self._client is None:
            self.behind = False
            self._connect()
            return []
        inbox = self._inbox
        pending = self._ledger.pending
        read = self._client.loop_read
        count = size = 0
        try:
            while count < _MOST_MESSAGES and size < _MOST_BYTES:
                waiting = len(pending)
                if read():
                    break
                if len(inbox) > count:
                    count = len(inbox)
                    size += len(inbox[-1].payload)
                elif waiting == len(pending):
                    break
        except Exception as error:  # paho raises all sorts on a packet that it cannot parse
            self._fail(LinkProblem.REFUSED, f"it sent something that is not MQTT ({error!r})")
        self.behind = count >= _MOST_MESSAGES or size >= _MOST_BYTES
        self.received += count
        messages = inbox.copy()
        inbox.clear()
        self._redeliveries.note(messages, size)
        return messages

    def acknowledge(self, messages: list[Message]) -> None:
        if client := self._client:
            for message in messages:
                if message.qos:
                    client.ack(message.mid, message.qos)

    def publish(self, message: Publish, done: Done | None = None, qos: int = 1, kind: str = "messages") -> None:
        """`done` is told whether the broker took the message. It is not called if the connection is lost first.

        A broker that hangs up at messages of one `kind` is spared all of that kind for a while.
        """
        if self.connected:
            self._publisher.queue.append(Letter(message, Request(kind, message.topic), qos, done))

    def publish_status(self) -> None:
        if self.session.status_topic:
            # Retained only beside a will, or nothing would take it back after a crash.
            retain = self._dialler.offer.will is not None
            message = Publish(self.session.status_topic, self._presence.status, retain)
            self._presence.sent()
            self.publish(message, self._presence.answered, kind="its status")

    def flush(self) -> None:
        """Send what is queued, and keep the connection alive."""
        if client := self._client:
            client.loop_misc()
            if self.connected and client.socket():
                waited = self._ledger.expire()
                if waited > self.settings.keepalive and not self.behind:
                    self._unacknowledged()
                    return
                if self._presence.due:
                    self.publish_status()
                if self.subscriptions.send(client, self.behind):
                    self._publisher.send(client, self.terms)
            if client.want_write():
                write_together(client)
            if client.socket() is None:
                if self.connected:
                    self._lost()
                else:
                    self._not_answered()

    def resubscribe(self, filters: Iterable[str], qos: int, extras: Iterable[str] = ()) -> None:
        """Also tries again whatever was refused."""
        self.subscriptions.change(filters, qos, extras)
        self.refusals.forgive()
        self._logged.clear()
        if self.connected:
            self.subscriptions.start(self.terms)
            self._review()

    def close(self, patience: float = 2.0) -> None:
        """Say goodbye. What arrives meanwhile is not acknowledged, so the broker keeps it."""
        self._presence.status = b"offline"
        self.publish_status()
        deadline = time.monotonic() + patience
        while self.connected and not self.idle and time.monotonic() < deadline:
            self.flush()
            if self._client:
                self.wait([self], 0.05)
                self.receive()
        if self._client:
            self._client.disconnect()
            self._client.loop_write()
        self._client = None
        self._stage = Stage.DOWN

    def _connect(self) -> None:
        if not (dialled := self._dialler.poll()):
            return
        self.settings = self._dialler.settings
        self._ending = None, ""
        if error := dialled.exception():
            self._fail(*explain(error))
            return
        client = self._client = dialled.result()
        client.on_connect = self._on_connect
        client.on_disconnect = self._on_disconnect
        client.on_subscribe = self._on_subscribe
        client.on_unsubscribe = self._on_unsubscribe
        client.on_message = self._on_message
        client.on_publish = self._on_publish

    def _on_connect(
        self, _client: Client, _data: Any, flags: ConnectFlags, reason: ReasonCode, properties: Properties | None
    ) -> None:
        dialler = self._dialler
        if reason.is_failure:
            if dialler.concede(version=reason == "Unsupported protocol version", will=reason in _ABOUT_THE_WILL):
                self._drop()
            else:
                self._fail(*explain_refusal(reason, properties, self.session.client_id))
        elif not dialler.accept():
            self._drop()
        else:
            self._begin(flags.session_present, properties)

    def _begin(self, resumed: bool, connack: Properties | None) -> None:
        offer = self._dialler.offer
        self._stage = Stage.CONNECTED
        self.resumed = resumed
        self.version5 = offer.version5
        self.connections += 1
        self.terms = agreed(offer, connack)
        self._since = time.monotonic()
        self._redeliveries.connected(resumed)
        version = "5" if offer.version5 else "3.1.1"
        log.info("connected to %s with MQTT %s as %s", self.settings.address, version, self.session.client_id)
        for sentence in shortcomings(self.session, offer, self.terms, connack):
            self._log_once(logging.WARNING, sentence)
        self.subscriptions.start(self.terms)
        self._review()
        self.publish_status()

    def _on_disconnect(
        self, _client: Client, _data: Any, flags: DisconnectFlags, reason: ReasonCode, properties: Properties | None
    ) -> None:
        if flags.is_disconnect_packet_from_server:
            self._ending = reason, stated(reason, properties)
        elif reason == _TIMEOUT:
            self._ending = reason, ""

    def _on_subscribe(self, _client: Client, _data: Any, key: int, reasons: list[ReasonCode], _properties: Any) -> None:
        self.subscriptions.on_subscribed(key, reasons[0])
        self._copies.clear()  # or a reading that repeats the last one under another filter would pass for its copy
        self._review()

    def _on_unsubscribe(self, _client: Client, _data: Any, key: int, _reasons: Any, _properties: Any) -> None:
        self.subscriptions.on_unsubscribed(key)
        self._copies.clear()

    def _on_message(self, _client: Client, _data: Any, raw: MQTTMessage) -> None:
        try:
            topic = raw.topic
        except UnicodeDecodeError:  # no broker should pass such a topic on
            topic = ""
        message = Message(topic, bytes(raw.payload), raw.retain, raw.qos, raw.mid)
        subscriptions = self.subscriptions
        if self._redeliveries.handled and self._redeliveries.is_repeat(message, raw.dup):
            message.topic = ""
        elif topic in subscriptions.extras:
            self.overheard[topic] = message
            self.on_extra(replace(message))  # a copy, since this one may lose its topic
            if not any(overlap(topic, wanted) for wanted in subscriptions.filters):
                message.topic = ""
        elif subscriptions.identified:
            identifiers = getattr(raw.properties, "SubscriptionIdentifier", [0])
            if self._copies.is_copy(message, identifiers):
                message.topic = ""
        self._inbox.append(message)

    def _on_publish(self, _client: Client, _data: Any, key: int, reason: ReasonCode, _properties: Any) -> None:
        # At QoS 0 paho calls this as soon as it has written the message, which says nothing of the broker.
        if (entry := self._ledger.pending.get(key)) and entry.awaited:
            self._ledger.settle(key, not reason.is_failure)

    def _review(self) -> None:
        if not self.connected:
            return
        self._stage = Stage.SUBSCRIBED if self.subscriptions.answered else Stage.CONNECTED
        self.tried |= self.subscribed
        denials = list(self.subscriptions.denied.values())
        self.problem = LinkProblem.SUBSCRIPTION if denials else None
        self.detail = denials[0] if denials else "connected"
        for denial in denials:
            self._log_once(logging.ERROR, denial)

    def _not_answered(self) -> None:
        """Brokers may refuse MQTT 5, or a will, just by hanging up."""
        timed_out = self._ending[0] == _TIMEOUT
        if self._dialler.concede(version=not self._dialler.knows_version5, will=not timed_out):
            self._drop()
        else:
            self._fail(*explain_hang_up(self.settings))

    def _unacknowledged(self) -> None:
        """MQTT sends a message again only on a new connection."""
        culprit = self._ledger.blame()
        self._dialler.hurry()
        self._fail(LinkProblem.UNREACHABLE, self._bar(culprit) if culprit else "it did not acknowledge a message")

    def _lost(self) -> None:
        reason, words = self._ending
        detail = "it ended the connection" if words else "the connection was lost"
        if reason == _TAKEOVER:
            self.takeovers.announced()
            detail = self.takeovers.describe(self.session.client_id)
        elif reason in _BLAMELESS:
            pass
        elif self._ledger.pending:
            self._dialler.hurry()  # each such loss narrows the cause, so there are few, and hearing must go on
            if culprit := self._ledger.blame():
                detail = self._avoid(culprit) or self._bar(culprit)
        elif not words and self.takeovers.hung_up():
            detail = self.takeovers.describe(self.session.client_id)
        self._fail(LinkProblem.UNREACHABLE, f"{detail} ({words})" if words else detail)

    def _avoid(self, culprit: InFlight) -> str | None:
        hazard = self.refusals.avoid(culprit.request, culprit.hazards)
        return hazard and f"it hangs up at a message on {culprit.request.topic}; trying again, and {hazard.value}"

    def _bar(self, culprit: InFlight) -> str:
        if culprit.request.kind == SUBSCRIPTION:
            return self.subscriptions.bar(culprit.request.topic)
        self.refusals.bar(culprit.request)
        return explain_bar(culprit.request)

    def _fail(self, problem: LinkProblem, detail: str) -> None:
        if not self.connected:
            self.takeovers.unreachable()
        else:
            lasted = time.monotonic() - self._since
            self.takeovers.ended(lasted)
            if lasted > _STEADY:
                self._dialler.hurry()
        self._drop()
        self._dialler.fail()
        self.tried = True
        if detail != self.detail:
            log.error("broker %s: %s", self.settings.address, detail)
        self.problem = problem
        self.detail = detail

    def _drop(self) -> None:
        if self._client and (stream := self._client.socket()):
            with suppress(OSError), socket.fromfd(stream.fileno(), socket.AF_INET, socket.SOCK_STREAM) as plain:
                plain.shutdown(socket.SHUT_RDWR)
        self._client = None
        self._stage = Stage.DOWN
        self._ledger.pending.clear()
        self._publisher.queue.clear()

    def _log_once(self, level: int, sentence: str) -> None:
        if sentence not in self._logged:
            self._logged.add(sentence)
            log.log(level, "broker %s: %s", self.settings.address, sentence)
