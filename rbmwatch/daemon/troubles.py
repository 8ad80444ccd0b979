"""Alerts about the daemon itself."""

import logging
import time

from msgspec import json
from msgspec.structs import replace

from rbmwatch.events import Alert, Kind, new_alert_id
from rbmwatch.runtime import Runtime
from rbmwatch.views import Trouble

log = logging.getLogger(__name__)

_KINDS: dict[Trouble, Kind] = {Trouble.OUTAGE: "stale", Trouble.TAKEOVER: "notice", Trouble.DROPPED: "notice"}


class Troubles:
    """Owns the open alert of each cause. It is stored, so that a later process can end it."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        stored = {cause: json.decode(runtime.store.get(cause, "null"), type=Alert | None) for cause in Trouble}
        self.open: dict[Trouble, Alert] = {cause: alert for cause, alert in stored.items() if alert}

    def begin(self, cause: Trouble, summary: str) -> None:
        if cause not in self.open:
            name = self._runtime.settings.daemon_name
            self.open[cause] = Alert(new_alert_id(), name, _KINDS[cause], "warning", time.time(), summary)
            self._announce(cause, self.open[cause])

    def end(self, cause: Trouble) -> None:
        if alert := self.open.pop(cause, None):
            self._announce(cause, replace(alert, end=max(time.time(), alert.start), resolution="recovered"))

    def _announce(self, cause: Trouble, alert: Alert) -> None:
        log_alert(alert)
        self._runtime.outbox.post(alert)
        self._runtime.committer.put(cause, json.encode(self.open.get(cause)))


def log_alert(alert: Alert) -> None:
    level = logging.WARNING if alert.end is None and alert.severity == "warning" else logging.INFO
    log.log(level, "%s: %s %s %s: %s", alert.asset, alert.kind, alert.id, alert.status, alert.summary)
