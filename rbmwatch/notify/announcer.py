"""Publishing alerts and states, no faster than the broker takes them."""

import logging
import math
import time
from collections import deque
from functools import partial
from itertools import takewhile

from msgspec import json

from rbmwatch.changes import Changes
from rbmwatch.engine import Engine
from rbmwatch.events import Publish, State
from rbmwatch.mqtt import Link
from rbmwatch.mqtt.names import asset_topic
from rbmwatch.notify import home_assistant
from rbmwatch.notify.outbox import Outbox
from rbmwatch.records import Delivery
from rbmwatch.store.commits import Committer

log = logging.getLogger(__name__)

_ALERT_RETRY, _STATE_RETRY = 15.0, 300.0
_SCORE_PERIOD = 30.0
_DISCOVERY_TIME = 2.0  # for Home Assistant to subscribe to the topics of the entities that it has just found


class Announcer:
    """Owns what has been said on the present connection, and what is yet to be."""

    def __init__(self, engine: Engine, outbox: Outbox, committer: Committer, departed: set[str]) -> None:
        self._engine = engine
        self._outbox = outbox
        self._committer = committer
        self._states: dict[str, State | None] = {}  # those that wait to be sent; None is a forgotten asset
        self._departed = departed  # forgotten assets whose retained messages may still stand at the broker
        self._unannounced: set[str] = set()  # new assets of which the broker retains nothing yet
        self._connection: tuple[Link, int] | None = None
        self._due: deque[Delivery] = deque()
        self._seen = 0  # the last delivery that was made due
        self._held: set[str] = set()  # assets with a denied alert, behind which their later ones wait
        self._refused: set[str] = set()  # assets whose state was denied
        self._scores: deque[Publish] = deque()
        self._introduced: set[str] = set()
        self._alerts_at = self._states_at = math.inf
        self._scores_at = 0.0
        self._denied = False

    def take(self, changes: Changes) -> None:
        for record in changes.forgotten:
            if record.name in self._unannounced:  # or names would pile up while assets pass faster than they are sent
                self._unannounced.remove(record.name)
                self._states.pop(record.name, None)
                self._committer.mark_departed(record.name, False)
            else:
                self._states[record.name] = None
                self._departed.add(record.name)
        self._unannounced.update(name for name in changes.created if name not in self._departed)
        self._states.update(changes.states)

    def restart(self) -> None:
        """Say everything again, as the broker or its subscribers may have lost it."""
        self._alerts_at = self._scores_at = 0.0
        self._introduced.clear()
        self._states.update(dict.fromkeys(self._departed))
        self._repeat_states()

    def pump(self, link: Link) -> None:
        if not link.connected:
            return
        if (link, link.connections) != self._connection:
            self._connection = link, link.connections
            self._scores.clear()
            self._rewind()
            self.restart()
        if link.overheard:
            self._welcome_home_assistant(link)
        self._send_alerts(link)
        states = self._states
        while link.room > 0 and (states or self._scores):
            if states:
                self._send_state(link, next(iter(states)))
            else:
                link.publish(self._scores.popleft(), kind="scores")
        if link.idle:
            self._plan(link)

    def _plan(self, link: Link) -> None:
        """With nothing in flight, nothing is sent twice by starting it again."""
        now, settings = time.monotonic(), self._engine.settings
        if now >= self._alerts_at:
            self._rewind()
        if now >= self._states_at:
            self._states_at = math.inf
            self._introduced -= self._refused
            self._repeat_states(self._refused)
            self._refused.clear()
            link.publish_status()
        if settings.alerts.home_assistant and now >= self._scores_at:
            self._scores_at = now + _SCORE_PERIOD
            if not link.retains:  # Home Assistant hears only what is said after it has subscribed
                link.publish_status()
                self._repeat_states()
            self._scores.extend(home_assistant.scores(self._engine.overview.scores(), settings.mqtt.prefix))

    def _welcome_home_assistant(self, link: Link) -> None:
        """Some brokers give it no retained discovery messages when it starts, so they are sent again."""
        birth = link.overheard.pop(home_assistant.birth_topic(self._engine.settings), None)
        if birth and birth.payload == b"online" and not birth.retain:
            self.restart()
            self._scores_at = time.monotonic() + _DISCOVERY_TIME

    def _repeat_states(self, only: set[str] | None = None) -> None:
        states = self._engine.overview.states()
        self._states.update({name: state for name, state in states.items() if only is None or name in only})

    def _rewind(self) -> None:
        self._seen, self._alerts_at = 0, math.inf
        self._due.clear()
        self._held.clear()

    def _send_alerts(self, link: Link) -> None:
        waiting = self._outbox.routes["mqtt"]
        if not self._due and waiting and waiting[-1].id > self._seen:
            self._due.extendleft(takewhile(lambda delivery: delivery.id > self._seen, reversed(waiting)))
            self._seen = waiting[-1].id
        while self._due and link.room > 0:
            delivery = self._due.popleft()
            if delivery.asset not in self._held:
                topic, payload = self._topic(link, "alerts", delivery.asset), delivery.payload
                if not link.terms.fits(topic, payload):
                    payload = _shortened(payload)
                link.publish(Publish(topic, payload), partial(self._delivered, delivery), kind="alerts")

    def _delivered(self, delivery: Delivery, taken: bool) -> None:
        if taken:
            self._outbox.finish(delivery)
            self._denied &= bool(self._outbox.routes["mqtt"])
            return
        if not self._denied:
            log.error("the broker denied an alert, which waits in the outbox; let this user publish alerts")
        self._denied = True
        self._held.add(delivery.asset)
        self._alerts_at = min(self._alerts_at, time.monotonic() + _ALERT_RETRY)

    def _send_state(self, link: Link, asset: str) -> None:
        state, settings = self._states.pop(asset), self._engine.settings
        self._unannounced.discard(asset)
        topic = self._topic(link, "state", asset)
        if settings.alerts.home_assistant and (state is None or asset not in self._introduced):
            for message in home_assistant.discovery(asset, topic, settings, remove=state is None):
                link.publish(message, partial(self._stated, asset, False), kind="discovery messages")
            self._introduced.add(asset)
        if state is None:
            self._introduced.discard(asset)
        message = Publish(topic, (state or "").encode(), retain=True)
        link.publish(message, partial(self._stated, asset, asset in self._departed), kind="states")

    def _stated(self, asset: str, departed: bool, taken: bool) -> None:
        if departed:
            self._departed.discard(asset)
            self._committer.mark_departed(asset, False)
        if not taken:
            self._refused.add(asset)
            self._states_at = min(self._states_at, time.monotonic() + _STATE_RETRY)

    def _topic(self, link: Link, branch: str, asset: str) -> str:
        return asset_topic(f"{self._engine.settings.mqtt.prefix}/{branch}", asset, link.refusals.avoided)


def _shortened(payload: bytes) -> bytes:
    """The alert with only the sensor that it blames most.

    >>> _shortened(b'{"id": "a", "sensors": [{"name": "flow"}, {"name": "rpm"}]}')
    b'{"id":"a","sensors":[{"name":"flow"}]}'
    """
    alert = json.decode(payload)
    return json.encode(alert | {"sensors": alert["sensors"][:1]})
