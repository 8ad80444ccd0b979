"""What the broker is told of each asset, and when it is told again."""

import time
from collections.abc import Callable, Iterable

from rbmwatch.changes import Changes
from rbmwatch.engine import Engine
from rbmwatch.mqtt import Link, Message
from rbmwatch.notify import discovery, home_assistant
from rbmwatch.notify.broker import Roster, StateTopics
from rbmwatch.notify.courier import Courier
from rbmwatch.store import Store
from rbmwatch.store.commits import Committer

_REFRESH = 30.0  # Home Assistant records every value that it gets
_DISCOVERY_TIME = 2.0  # for it to subscribe to the topics of the entities that it has just found


class Announcer:
    """Owns the couriers of states and of Home Assistant. Only an asset's newest news counts, so none is stored."""

    def __init__(self, engine: Engine, store: Store, committer: Committer, sink: Callable[[], Link]) -> None:
        self._engine = engine
        self._sink = sink
        self._roster = Roster(store.departed(), committer)
        self._devices = home_assistant.Devices(engine, sink, self._roster, store, committer)
        self._scores = home_assistant.ScoreTopics(engine, sink)
        self._device_courier = Courier(self._devices)
        self._state_courier = Courier(StateTopics(engine, sink, self._roster))
        self._score_courier = Courier(self._scores)
        # In this order, an automation that a state sets off finds the attributes there already.
        self.couriers = [self._device_courier, self._state_courier, self._score_courier]
        self._updated: set[str] = set()  # assets of whose alerts more is known
        self._refresh_at = 0.0

    def take(self, changes: Changes) -> None:
        if not (changes.states or changes.alerts or changes.forgotten):
            return
        passed = self._roster.take(changes)
        for name in passed:
            for courier in self.couriers:
                courier.discard(name)
        changed = [*(record.name for record in changes.forgotten if record.name not in passed), *changes.states]
        self._tell_states(changed)
        self._tell_devices([*changed, *(alert.asset for alert in changes.published if alert.asset not in passed)])
        if self._engine.settings.alerts.home_assistant:
            self._updated.update(change.alert.asset for change in changes.alerts)

    def restart(self) -> None:
        """Say everything again, as the broker or its subscribers may have lost it."""
        self._devices.restart()
        self._refresh_at = 0.0
        names = [*self._roster.departed, *self._engine.overview.states()]
        self._tell_states(names)
        self._tell_devices(names)

    def hear(self, message: Message) -> None:
        """A retained message was said some time ago, and would be heard again at every connection."""
        settings = self._engine.settings
        if message.retain or message.topic not in home_assistant.topics(settings):
            return
        if message.topic == discovery.press_topic(settings):
            self._tell_devices(filter(None, [home_assistant.press(message.payload, self._engine)]))
        elif message.payload == b"online":  # some brokers give it no retained discovery messages when it starts
            self.restart()
            self._refresh_at = time.monotonic() + _DISCOVERY_TIME

    def refresh(self, now: float) -> None:
        if now < self._refresh_at or not self._engine.settings.alerts.home_assistant:
            return
        self._refresh_at = now + _REFRESH
        states = self._engine.overview.states()
        if not self._sink().retains:  # Home Assistant hears only what is said after it has subscribed
            self._sink().publish_status()
            self._tell_states(states)
            self._devices.repeat_attributes()
            self._updated.update(states)
        self._tell_devices(self._updated & states.keys())
        self._updated.clear()
        for name in self._scores.refresh():
            self._score_courier.add(name)

    def _tell_states(self, names: Iterable[str]) -> None:
        for name in names:
            self._state_courier.add(name)

    def _tell_devices(self, names: Iterable[str]) -> None:
        if self._engine.settings.alerts.home_assistant:
            for name in names:
                self._device_courier.add(name)
