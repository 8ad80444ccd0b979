"""The daemon's connections: the broker that it listens to, and the one that it tells, which is usually the same."""

import logging
import time

from msgspec import json

from rbmwatch.config.connections import BrokerSettings
from rbmwatch.config.settings import Settings
from rbmwatch.daemon import drops
from rbmwatch.daemon.identity import Identity
from rbmwatch.daemon.troubles import Troubles
from rbmwatch.mqtt import Link, Session
from rbmwatch.mqtt.connect import check_certificates
from rbmwatch.notify import home_assistant
from rbmwatch.runtime import Runtime
from rbmwatch.views import Trouble

log = logging.getLogger(__name__)


class Brokers:
    """Owns the links, and turns what is wrong with them into alerts."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        settings = runtime.settings
        check_certificates(settings.mqtt, settings.alerts.mqtt)
        self.troubles = Troubles(runtime)
        self.drops = drops.Drops(runtime)
        self._identity = Identity(runtime)
        self._stored_filters = set(json.decode(runtime.store.get("filters", "[]")))
        self._heard = time.monotonic()
        self._happened = dict.fromkeys(Trouble, self._heard)
        self._open(settings)
        self._remember_filters()
        runtime.commit()

    def reconfigure(self, settings: Settings) -> None:
        if _connection_keys(settings) == _connection_keys(self._runtime.settings):
            listening, telling = _extras(settings)
            self.source.resubscribe(settings.mqtt.filters, settings.mqtt.qos, listening)
            if self.sink is not self.source:
                self.sink.resubscribe((), 0, telling)
        else:
            self._reopen(settings)
        self._remember_filters()

    def tick(self) -> None:
        """Each trouble is one alert, which a route or a second broker can carry."""
        self._remember_filters()
        self._check_hearing()
        self._note(Trouble.TAKEOVER, self._check_takeovers())
        self._note(Trouble.DROPPED, self.drops.check(self.source))

    def close(self) -> None:
        for link in self.links:
            link.close()

    def _check_hearing(self) -> None:
        source = self.source
        if source.subscribed and not source.problem:
            self._heard = time.monotonic()
            self.troubles.end(Trouble.OUTAGE)
        elif self._long_since(self._heard):
            self.troubles.begin(Trouble.OUTAGE, f"rbmwatch cannot hear {source.settings.address}: {source.detail}")

    def _check_takeovers(self) -> str | None:
        link = next((link for link in self.links if link.takeovers.unreported), None)
        if link is None:
            return None
        takeovers = link.takeovers
        takeovers.unreported = False
        client_id = link.session.client_id
        # A clone of a whole machine cannot be told from the original until they meet. The later one gives way, but
        # never on a guess: to leave a session is to lose what waits in it.
        if takeovers.certain and takeovers.newcomer and client_id == self._identity.client_id:
            log.warning("the client id %s was in use already, so this daemon starts a session of its own", client_id)
            self._identity.renew()
            self._reopen(self._runtime.settings)
        return f"{link.settings.address}: {takeovers.describe(client_id)}"

    def _note(self, trouble: Trouble, summary: str | None) -> None:
        """For what happens at a moment. Its alert stays open until it has not happened for a while."""
        if summary:
            self._happened[trouble] = time.monotonic()
            self.troubles.begin(trouble, summary)
        elif self._long_since(self._happened[trouble]):
            self.troubles.end(trouble)

    def _long_since(self, moment: float) -> bool:
        return time.monotonic() - moment > self._runtime.settings.alerts.stale_after

    def _open(self, settings: Settings) -> None:
        mqtt = settings.mqtt
        separate = settings.alerts.mqtt
        client_id = mqtt.client_id or self._identity.client_id
        listening, telling = _extras(settings)
        session = Session(client_id, mqtt.session_expiry, None if separate else mqtt.status_topic)
        self.source = self.sink = Link(mqtt, session, mqtt.filters, mqtt.qos, listening)
        self.source.subscriptions.unwanted = set(self._stored_filters)
        self.links = [self.source]
        if separate:
            session = Session(separate.client_id or client_id + "a", 0, mqtt.status_topic, "alerts-mqtt-password")
            self.sink = Link(separate, session, extras=telling)
            self.links.append(self.sink)

    def _reopen(self, settings: Settings) -> None:
        self.close()
        self._open(settings)
        self.source.tried = True

    def _remember_filters(self) -> None:
        """The broker's session outlives this process, so the next one must know what to unsubscribe."""
        filters = self.source.subscriptions.held
        if filters != self._stored_filters:
            self._stored_filters = filters
            self._runtime.committer.put("filters", json.encode(sorted(filters)))


def _connection_keys(settings: Settings) -> tuple[object, ...]:
    """What cannot change without connecting again."""
    mqtt = settings.mqtt
    own = [getattr(mqtt, key) for key in BrokerSettings.model_fields]
    return own, mqtt.session_expiry, mqtt.status_topic, settings.alerts.mqtt


def _extras(settings: Settings) -> tuple[list[str], list[str]]:
    """The topics to overhear on the broker that is listened to, and on a separate one for alerts."""
    home = home_assistant.topics(settings)
    return ([drops.TOPIC], home) if settings.alerts.mqtt else ([drops.TOPIC, *home], [])
