"""Taking each piece of news through the stages, to every channel that wants it."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from msgspec import json

from rbmwatch.changes import Changes
from rbmwatch.engine import Engine
from rbmwatch.mqtt import Link, Message
from rbmwatch.notify.announcer import Announcer
from rbmwatch.notify.broker import AlertTopics
from rbmwatch.notify.channels import WEBHOOK, Channel
from rbmwatch.notify.courier import Courier
from rbmwatch.notify.gathering import Gatherer
from rbmwatch.notify.news import Audience, Change, Digest, News
from rbmwatch.notify.outbox import Outbox
from rbmwatch.records import Delivery
from rbmwatch.store import Store
from rbmwatch.store.commits import Committer

log = logging.getLogger(__name__)

_MOST_WAITING = 100_000


@dataclass
class _Pipeline:
    channel: Channel
    courier: Courier[Delivery]
    gatherer: Gatherer = field(default_factory=Gatherer)


class Dispatcher:
    """Owns each channel's pipeline, and the count of what was given up."""

    def __init__(
        self, engine: Engine, store: Store, committer: Committer, outbox: Outbox, sink: Callable[[], Link]
    ) -> None:
        self._engine = engine
        self._committer = committer
        self._outbox = outbox
        self._sink = sink
        self._announcer = Announcer(engine, store, committer, sink)
        self._mqtt = Channel("mqtt", AlertTopics(engine, sink), Audience())
        self._pipelines: dict[str, _Pipeline] = {}
        self._keys: list[str] = json.decode(store.get("channels", "[]"))  # of the last configuration
        self._connection: tuple[Link, int] | None = None
        self._heard: deque[Message] = deque()  # from Home Assistant
        self.dropped = 0

    @property
    def channels(self) -> list[Channel]:
        return [pipeline.channel for pipeline in self._pipelines.values()]

    @property
    def busy(self) -> bool:
        """Whether a request is under way on another thread, so that `send` should be called again soon."""
        return any(one.courier.busy for one in self._pipelines.values() if one.channel is not self._mqtt)

    def waiting(self) -> dict[str, int]:
        """Other threads may call this."""
        pipelines = self._pipelines.values()
        counts = {one.channel.notifier.name: len(one.courier) + len(one.gatherer.waiting) for one in pipelines}
        return {"mqtt": 0, "webhook": 0} | counts

    def configure(self, channels: list[Channel]) -> None:
        """At the start, and at each reload. A channel that stays keeps what waits for it, and tries again at once."""
        before = dict(self._pipelines)
        stored = self._outbox.claim()
        pipelines = {}
        for channel in (self._mqtt, *channels):
            pipeline = before.pop(channel.key, None)
            pipeline = pipeline or _Pipeline(channel, Courier(channel.notifier, self._finish, _MOST_WAITING))
            pipeline.channel = channel
            pipeline.courier.notifier = channel.notifier
            pipeline.courier.hurry()
            for delivery in stored.pop(channel.key, []):
                pipeline.courier.add(delivery)
            pipelines[channel.key] = pipeline
        self._pipelines = pipelines
        heirs = [channel for channel in channels if channel.audience.people and channel.key not in self._keys]
        for orphans in (*stored.values(), *([*gone.courier, *gone.gatherer.waiting] for gone in before.values())):
            self._hand_over(orphans, heirs)
        self._keys = list(pipelines)
        self._committer.put("channels", json.encode(self._keys))
        for courier in self._announcer.couriers:
            courier.hurry()
        self._announcer.restart()

    def take(self, changes: Changes) -> None:
        """Called before each commit, so that what it queues and finishes is part of that."""
        now = time.monotonic()
        for pipeline in self._pipelines.values():
            pipeline.courier.settle(now)
        for alert in self._outbox.collect():
            self.tell(Change(alert), self.channels)
        self._announcer.take(changes)

    def tell(self, news: News, channels: Iterable[Channel]) -> None:
        settings = self._engine.settings
        for channel in channels:
            if channel.audience.mutes(news, settings.daemon_name):
                continue
            pipeline = self._pipelines[channel.key]
            asset = "" if isinstance(news, Digest) else news.alert.asset
            delivery = self._outbox.add(channel.key, asset, channel.payload(news))
            if channel.audience.people:
                pipeline.gatherer.add(delivery, news, settings, time.monotonic())
            else:
                pipeline.courier.add(delivery)

    def publish(self) -> None:
        """To the broker. Like `send`, it is called after a commit, so that a crash takes back nothing that was told."""
        link = self._sink()
        if not link.connected:
            return
        now = time.monotonic()
        couriers: list[Courier[Any]] = [self._pipelines[self._mqtt.key].courier, *self._announcer.couriers]
        if (link, link.connections) != self._connection:
            self._connection = link, link.connections
            link.on_extra = self._heard.append
            for courier in couriers:
                courier.reconnected(now)
            self._announcer.restart()
        while self._heard:
            self._announcer.hear(self._heard.popleft())
        self._announcer.refresh(now)
        for courier in couriers:
            courier.pump(now)

    def send(self) -> None:
        """To the webhook and the routes, each on a thread of its own."""
        now = time.monotonic()
        for pipeline in self._pipelines.values():
            if pipeline.channel is not self._mqtt:
                for delivery in pipeline.gatherer.release(now):
                    pipeline.courier.add(delivery)
                pipeline.courier.pump(now)

    def _hand_over(self, orphans: list[Delivery], heirs: list[Channel]) -> None:
        """A route whose URL is mended comes back as a new one, and must not lose what waited for it."""
        for delivery in orphans:
            self._outbox.remove(delivery)
        if orphans and heirs and orphans[0].route != WEBHOOK:
            log.info("%d messages waited for a route that is gone, and go to the new ones", len(orphans))
            for delivery in orphans:
                self.tell(json.decode(delivery.payload, type=News), heirs)
        elif orphans:
            log.warning("%d messages are dropped: they waited for a webhook or route that is gone", len(orphans))

    def _finish(self, delivery: Delivery, delivered: bool) -> None:
        self._outbox.remove(delivery)
        self.dropped += not delivered
