"""Alerts that wait to be delivered, in order, on each route."""

from collections import deque

from msgspec import json

from rbmwatch.config.settings import Settings
from rbmwatch.events import Alert
from rbmwatch.records import Delivery
from rbmwatch.store.commits import Committer

MOST_WAITING = 100_000


class Outbox:
    """Owns each route's queue. What joins or leaves one is stored with the next commit."""

    def __init__(self, stored: list[Delivery], committer: Committer) -> None:
        self._committer = committer
        self.routes: dict[str, deque[Delivery]] = {"mqtt": deque(), "webhook": deque()}
        self.dropped = 0
        self._last = stored[-1].id if stored else 0
        for delivery in stored:
            self.routes[delivery.route].append(delivery)

    def post(self, alert: Alert, settings: Settings) -> None:
        webhook = settings.alerts.webhook
        wanted = webhook and (alert.severity == "warning" or webhook.min_severity == "info")
        for route in ("mqtt", "webhook") if wanted else ("mqtt",):
            if len(self.routes[route]) >= MOST_WAITING:
                self.finish(self.routes[route][0])
                self.dropped += 1
            self._last += 1
            delivery = Delivery(self._last, route, alert.asset, json.encode(alert.payload()))
            self.routes[route].append(delivery)
            self._committer.enqueue(delivery)

    def finish(self, delivery: Delivery) -> None:
        waiting = self.routes[delivery.route]
        if waiting and delivery.id >= waiting[0].id:
            waiting.remove(delivery)
            self._committer.dequeue(delivery)
