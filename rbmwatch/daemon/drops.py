"""Following the broker's own count of the messages that it has dropped."""

import logging
import time

from rbmwatch.mqtt import Link
from rbmwatch.runtime import Runtime

log = logging.getLogger(__name__)

TOPIC = "$SYS/broker/publish/messages/dropped"  # Mosquitto's, for all its clients together
_REPORT_TIME = 60.0  # by default it reports every 10 seconds
_BURST = 100  # messages between two ticks; a full queue arrives as at least this
_LOG_PERIOD = 600.0


class Drops:
    """Owns the last count that was heard. It is stored, since most is dropped while the daemon is down."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self.total: int | None = None  # since this process started; None if the broker does not say
        self._at_risk_until = 0.0
        self._log_at = 0.0
        self._connection: tuple[Link, int] | None = None  # at the last check
        self._received = 0
        self._counts: dict[str, int | None] = {}

    def check(self, link: Link) -> str | None:
        """Returns a sentence if the broker has dropped messages that may have been for this daemon."""
        now = time.monotonic()
        connection = link, link.connections
        # Our queue can overflow only while we are away or flooded. At other times it is another client's.
        if connection != self._connection or link.received - self._received >= _BURST:
            self._at_risk_until = now + _REPORT_TIME
        self._connection = connection
        self._received = link.received
        report = link.overheard.pop(TOPIC, None)
        if not (report and report.payload.isdigit() and len(report.payload) < 19):
            return None
        address = link.settings.address
        rise = self._rise(f"dropped at {address}", int(report.payload))
        self.total = (self.total or 0) + rise
        if rise and now < self._at_risk_until:
            return (
                f"{address} dropped {rise} messages while rbmwatch was away or busy, so readings are probably "
                "missing; raise max_queued_messages in the broker's configuration"
            )
        if rise and now >= self._log_at:
            self._log_at = now + _LOG_PERIOD
            log.info("%s dropped %d messages, probably for another client, past max_queued_messages", address, rise)
        return None

    def _rise(self, key: str, count: int) -> int:
        last = self._counts[key] if key in self._counts else self._runtime.store.get(key)
        self._counts[key] = count
        if count != last:
            self._runtime.committer.put(key, count)
        if last is None:
            return 0
        return count - last if count >= last else count  # it counts afresh when it restarts
