"""Publishing alerts and states, no faster than the broker takes them."""

import sys
from collections.abc import Callable
from concurrent.futures import Future

from msgspec import json

from rbmwatch.changes import Changes
from rbmwatch.engine import Engine
from rbmwatch.events import Publish
from rbmwatch.mqtt import Link
from rbmwatch.mqtt.names import asset_topic
from rbmwatch.notify.notifier import DeliveryError, Item, Notifier
from rbmwatch.records import Delivery
from rbmwatch.store.commits import Committer


class BrokerNotifier(Notifier[Item]):
    window = sys.maxsize  # the link keeps to what the broker allows

    def __init__(self, engine: Engine, sink: Callable[[], Link]) -> None:
        self._engine = engine
        self._sink = sink

    def ready(self) -> bool:
        return self._sink().room > 0

    def lane(self, item: Item) -> str:
        """An access list may deny one asset's topics, and no other's."""
        return item.asset if isinstance(item, Delivery) else str(item)

    def _topic(self, branch: str, asset: str) -> str:
        return asset_topic(f"{self._engine.settings.mqtt.prefix}/{branch}", asset, self._sink().refusals.avoided)

    def _publish(self, messages: list[Publish], one: str, kind: str) -> Future[None]:
        """It is done when the broker has answered them all, and never if the connection is lost first."""
        attempt: Future[None] = Future()
        answers: list[bool] = []

        def conclude() -> None:
            if all(answers):
                attempt.set_result(None)
            else:
                attempt.set_exception(DeliveryError(f"the broker denied {one}; let this user publish {kind}"))

        def answered(taken: bool) -> None:
            answers.append(taken)
            if len(answers) == len(messages):
                conclude()

        for message in messages:
            self._sink().publish(message, answered, kind=kind)
        if not messages:
            conclude()
        return attempt


class AlertTopics(BrokerNotifier[Delivery]):
    name = "mqtt"

    def send(self, batch: list[Delivery]) -> Future[None]:
        (delivery,) = batch
        topic = self._topic("alerts", delivery.asset)
        payload = delivery.payload if self._sink().terms.fits(topic, delivery.payload) else _shortened(delivery.payload)
        return self._publish([Publish(topic, payload)], "an alert", "alerts")


class Roster:
    """Owns which assets the broker retains nothing of yet, and which forgotten ones it may still retain."""

    def __init__(self, departed: set[str], committer: Committer) -> None:
        self._committer = committer
        self.departed = departed
        self._unannounced: set[str] = set()

    def take(self, changes: Changes) -> set[str]:
        """Returns those that came and went before anything was said of them. Nothing need be, or they would pile up."""
        forgotten = {record.name for record in changes.forgotten}
        passed = forgotten & self._unannounced
        self._unannounced -= passed
        self.departed |= forgotten
        for name in passed:
            self.cleared(name)
        self._unannounced.update(name for name in changes.created if name not in self.departed)
        return passed

    def announced(self, name: str) -> None:
        self._unannounced.discard(name)

    def cleared(self, name: str) -> None:
        if name in self.departed:
            self.departed.remove(name)
            self._committer.mark_departed(name, False)


class StateTopics(BrokerNotifier[str]):
    """Each asset's state, retained. That of a forgotten asset is empty, which removes it."""

    name = "mqtt"

    def __init__(self, engine: Engine, sink: Callable[[], Link], roster: Roster) -> None:
        super().__init__(engine, sink)
        self._roster = roster

    def send(self, batch: list[str]) -> Future[None]:
        (name,) = batch
        self._roster.announced(name)
        status = self._engine.overview.status(self._engine.now, name)
        state = status.state if status else ""
        attempt = self._publish([Publish(self._topic("state", name), state.encode(), retain=True)], "a state", "states")
        if name in self._roster.departed:  # once is enough: a user that may not clear a topic has not set it
            attempt.add_done_callback(lambda _: self._roster.cleared(name))
        return attempt


def _shortened(payload: bytes) -> bytes:
    """The alert with only the sensor that it blames most.

    >>> _shortened(b'{"id": "a", "sensors": [{"name": "flow"}, {"name": "rpm"}]}')
    b'{"id":"a","sensors":[{"name":"flow"}]}'
    """
    alert = json.decode(payload)
    for part in (alert, alert.get("latest", {})):
        del part.get("sensors", [])[1:]
    return json.encode(alert)
