"""Keeping Home Assistant's devices up to date, and hearing what it says back."""

import logging
import re
from collections.abc import Callable
from concurrent.futures import Future

from rbmwatch.clock import DAY, MINUTE
from rbmwatch.commands import Accept, Ack, Confirm, Order, Silence
from rbmwatch.config.settings import Settings
from rbmwatch.engine import Engine
from rbmwatch.errors import UserError
from rbmwatch.events import Alert, Publish
from rbmwatch.mqtt import Link
from rbmwatch.notify import discovery
from rbmwatch.notify.broker import BrokerNotifier, Roster
from rbmwatch.store import Store
from rbmwatch.store.commits import Committer

log = logging.getLogger(__name__)

_ORIGIN = "Home Assistant"
# Where Home Assistant's statestream repeats an entity. A number is added to an entity id that is taken.
_ECHO = re.compile(r"(?:^|/)(?:binary_sensor/(\w+)_problem|sensor/(\w+)_(?:state|score))(?:_\d+)?/[^/]+$")


def topics(settings: Settings) -> list[str]:
    """Those on which Home Assistant speaks to rbmwatch."""
    birth = [f"{settings.alerts.home_assistant_prefix}/status"] if settings.alerts.home_assistant else []
    return birth + ([discovery.press_topic(settings)] if settings.alerts.home_assistant_buttons else [])


class Devices(BrokerNotifier[str]):
    """Owns what each asset's device has been told, so that only what is new is sent."""

    name = "Home Assistant"

    def __init__(
        self, engine: Engine, sink: Callable[[], Link], roster: Roster, store: Store, committer: Committer
    ) -> None:
        super().__init__(engine, sink)
        self._roster = roster
        self._committer = committer
        self._had_buttons = bool(store.get("had_buttons"))  # so the broker may retain some
        self._introduced: dict[str, str] = {}  # each with the id of the alert that its buttons act on
        self._attributes: dict[str, bytes] = {}

    def restart(self) -> None:
        """From now on, each device is told everything again."""
        if self._engine.settings.alerts.home_assistant_buttons and not self._had_buttons:
            self._had_buttons = True
            self._committer.put("had_buttons", 1)
        self._introduced.clear()
        self.repeat_attributes()

    def repeat_attributes(self) -> None:
        self._attributes.clear()

    def send(self, batch: list[str]) -> Future[None]:
        (name,) = batch
        self._roster.announced(name)
        settings = self._engine.settings
        status = self._engine.overview.status(self._engine.now, name)
        alert = _most_pressing(status.alerts) if status else None
        target = alert.id if alert and settings.alerts.home_assistant_buttons else ""
        attributes = discovery.attributes(name, alert, settings)
        if status:
            messages = self._entities(name, alert) if self._introduced.get(name) != target else []
            messages += [attributes] if self._attributes.get(name) != attributes.payload else []
            self._introduced[name] = target
            self._attributes[name] = attributes.payload
        else:
            messages = _removed([*self._entities(name, None), attributes])
            self._forget(name)
        attempt = self._publish(messages, "a discovery message", "discovery messages")
        attempt.add_done_callback(lambda _: self._forget(name) if attempt.exception() else None)
        return attempt

    def _entities(self, name: str, alert: Alert | None) -> list[Publish]:
        settings = self._engine.settings
        messages = discovery.sensors(name, self._topic("state", name), settings)
        if settings.alerts.home_assistant_buttons:
            return messages + discovery.buttons(name, alert, settings)
        return messages + _removed(discovery.buttons(name, None, settings) if self._had_buttons else [])

    def _forget(self, name: str) -> None:
        self._introduced.pop(name, None)
        self._attributes.pop(name, None)


class ScoreTopics(BrokerNotifier[str]):
    """Not retained: an old score would pass for a fresh one."""

    name = "Home Assistant"
    _latest: dict[str, float]  # by asset

    def refresh(self) -> list[str]:
        """Take the present scores, before any is due. Returns the assets that have one."""
        self._latest = self._engine.overview.scores()
        return list(self._latest)

    def send(self, batch: list[str]) -> Future[None]:
        settings = self._engine.settings
        (name,) = batch
        topic = discovery.own_topic("score", name, settings)
        messages = [Publish(topic, b"%.3f" % self._latest[name])] if name in self._latest else []
        return self._publish(messages, "a score", "scores")


def press(payload: bytes, engine: Engine) -> str | None:
    """Carry out a button's press, and return its asset. The alert may have closed since, or be another daemon's."""
    button, _, key = payload.decode(errors="replace").partition(" ")
    alert = next((alert for alert in engine.overview.open_alerts() if alert.id == key), None)
    if alert is None:
        return None
    # A broker sends a press twice if mqtt.topics covers its topic. And a day must not cut a longer silence short.
    (status,) = engine.overview.statuses(engine.now, [alert.asset])
    silenced = (status.silenced_until or 0.0) > engine.now + DAY - MINUTE
    commands: dict[str, Order | None] = {
        "ack": Ack(key, _ORIGIN),
        "accept": Accept(key, _ORIGIN),
        "confirm": None if alert.verdict == "confirmed" else Confirm(key, _ORIGIN),
        "silence": None if silenced else Silence(alert.asset, DAY, _ORIGIN),
    }
    try:
        if command := commands.get(button):
            engine.execute(command)
    except UserError as error:
        log.warning("a button in Home Assistant did nothing: %s", error)
    return alert.asset


def _most_pressing(alerts: list[Alert]) -> Alert | None:
    """The newest of the gravest."""
    pressing = [alert for alert in alerts if not alert.is_note]
    return max(pressing, key=lambda alert: (alert.severity == "warning", alert.start), default=None)


def _removed(messages: list[Publish]) -> list[Publish]:
    return [Publish(message.topic, b"", retain=True) for message in messages]


class Echoes:
    """Knows rbmwatch's own entities when statestream publishes them. Each would become an asset, with three more."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._slugs: dict[str, str] = {}  # of assets' names
        self._known: set[str] = set()
        self._last_id: int | None = None

    def match(self, topic: str) -> bool:
        if not (found := _ECHO.search(topic)):
            return False
        name = found[1] or found[2]
        # An entity keeps the id that it first got, and those announced by version 0.1.0 are named after the asset.
        return name.startswith("rbmwatch_") or (self._engine.settings.alerts.home_assistant and name in self._assets())

    def _assets(self) -> set[str]:
        if self._last_id != self._engine.overview.ever:
            self._last_id = self._engine.overview.ever
            names = self._engine.overview.names()
            self._slugs = {name: self._slugs.get(name) or discovery.slug(name) for name in names}
            self._known = set(self._slugs.values())
        return self._known
