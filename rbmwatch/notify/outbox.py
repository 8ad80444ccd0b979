"""What waits on disk to be delivered."""

from collections import defaultdict

from msgspec import json
from msgspec.structs import replace

from rbmwatch.events import Alert
from rbmwatch.records import Delivery
from rbmwatch.store.commits import Committer

_UNSORTED = "unsorted"


class Outbox:
    """Owns the stored deliveries. What joins or leaves is stored with the next commit.

    An alert is posted to no channel in particular, since a command may run while the daemon is down, and with other
    settings. The daemon's dispatcher sorts it.
    """

    def __init__(self, stored: list[Delivery], committer: Committer) -> None:
        self._committer = committer
        self._last = stored[-1].id if stored else 0
        self._unclaimed: dict[str, list[Delivery]] = defaultdict(list)
        for delivery in stored:
            self._unclaimed[delivery.route].append(delivery)
        self._posted = [(one, json.decode(one.payload, type=Alert)) for one in self._unclaimed.pop(_UNSORTED, [])]

    def post(self, alert: Alert) -> None:
        alert = replace(alert, causes=(), actions=())  # large, and no message tells of them
        self._posted.append((self.add(_UNSORTED, alert.asset, json.encode(alert)), alert))

    def collect(self) -> list[Alert]:
        """Take out the alerts that have been posted."""
        posted, self._posted = self._posted, []
        for delivery, _ in posted:
            self.remove(delivery)
        return [alert for _, alert in posted]

    def claim(self) -> dict[str, list[Delivery]]:
        """What an earlier daemon had sorted and not delivered, by channel."""
        unclaimed, self._unclaimed = self._unclaimed, {}
        return unclaimed

    def add(self, channel: str, asset: str, payload: bytes) -> Delivery:
        self._last += 1
        delivery = Delivery(self._last, channel, asset, payload)
        self._committer.enqueue(delivery)
        return delivery

    def remove(self, delivery: Delivery) -> None:
        self._committer.dequeue(delivery)
