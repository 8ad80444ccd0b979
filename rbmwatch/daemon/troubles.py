"""Alerts about the daemon itself."""

import time
from functools import partial

from msgspec import json
from msgspec.structs import replace

from rbmwatch.events import Alert, Kind, new_alert_id
from rbmwatch.monitor.monitor import Monitor

_KINDS: dict[str, Kind] = {"outage": "stale", "takeover": "notice", "dropped": "notice"}


class Troubles:
    """Owns the open alert of each cause. It is stored, so that a later process can end it."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        stored = {cause: json.decode(monitor.store.get(cause, "null"), type=Alert | None) for cause in _KINDS}
        self.open: dict[str, Alert] = {cause: alert for cause, alert in stored.items() if alert}

    def begin(self, cause: str, summary: str) -> None:
        if cause not in self.open:
            name = "-".join(filter(None, ["rbmwatch", self._monitor.fleet.settings.mqtt.instance]))
            self.open[cause] = Alert(new_alert_id(), name, _KINDS[cause], "warning", time.time(), summary)
            self._announce(cause, self.open[cause])

    def end(self, cause: str) -> None:
        if alert := self.open.pop(cause, None):
            self._announce(cause, replace(alert, end=max(time.time(), alert.start), resolution="recovered"))

    def _announce(self, cause: str, alert: Alert) -> None:
        self._monitor.publish(alert)
        self._monitor.later(partial(self._monitor.store.put, cause, json.encode(self.open.get(cause))))
