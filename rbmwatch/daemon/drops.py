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
        self._counts: dict[str, int] = {}  # by the broker's address
        self._first_connection: tuple[Link, int] | None = None  # that this store ever made to its broker

    def check(self, link: Link) -> str | None:
        """Returns a sentence if the broker has dropped messages that may have been for this daemon."""
        now = time.monotonic()
        connection = link, link.connections
        # Our queue can overflow only while we are away or flooded. At other times it is another client's.
        if connection != self._connection or link.received - self._received >= _BURST:
            self._at_risk_until = now + _REPORT_TIME
        self._connection = connection
        self._received = link.received
        address = link.settings.address
        if link.connections and address not in self._counts:
            self._meet(address)
        report = link.overheard.pop(TOPIC, None)
        if not (report and report.payload.isdigit() and len(report.payload) < 19):
            return None
        rise = self._rise(address, int(report.payload))
        if report.retain and connection == self._first_connection:
            rise = 0  # from before there was a session to drop from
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

    def _meet(self, address: str) -> None:
        """Starts from zero rather than wait for a count: Mosquitto withdraws one that has rested for a minute."""
        stored = self._runtime.store.get(_key(address))
        self._counts[address] = stored or 0
        if stored is None:
            self._first_connection = self._connection
            self._runtime.committer.put(_key(address), 0)

    def _rise(self, address: str, count: int) -> int:
        last = self._counts[address]
        self._counts[address] = count
        if count != last:
            self._runtime.committer.put(_key(address), count)
        return count - last if count >= last else count  # it counts afresh when it restarts


def _key(address: str) -> str:
    return f"dropped at {address}"
