"""What the web server may read of the daemon, from its own threads. The store is read over a private connection."""

import logging
import math
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec import msgpack

from rbmwatch.commands import Answer, Order
from rbmwatch.credentials import Credentials
from rbmwatch.daemon.daemon import Daemon
from rbmwatch.detect.expectations import expectations
from rbmwatch.errors import UserError, unknown_asset
from rbmwatch.events import Alert
from rbmwatch.hindsight import explain, models_at_work
from rbmwatch.rows import History
from rbmwatch.store import Store
from rbmwatch.views import AssetDetail, AssetStatus, DaemonStatus, Explanation, IgnoredTopic, SensorInfo
from rbmwatch.web.source import Replay

log = logging.getLogger(__name__)

_LONGEST_WAIT = 0.02
_PATIENCE = 15.0  # for the loop to answer a command
_MOST_VALUES = 12_000_000  # read for one chart: a week and its lead-in of a dozen sensors, once a second
_PIECE_VALUES = 4096


class LiveView:
    """Owns nothing but whose turn it is: the loop's, or that of a request."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._overview = daemon.runtime.engine.overview
        self.folder = daemon.runtime.store.folder
        self.credentials = Credentials(self.folder)
        self._own_until = 0.0
        try:
            self.credentials.ensure()
        except UserError as error:  # a full disk must not stop the watching
            log.error("%s; the page has no buttons until `rbmwatch link --new` succeeds", error)

    def give_way(self) -> None:
        working = self._daemon.working
        if working.locked() and (began := time.monotonic()) >= self._own_until:
            if working.acquire(timeout=_LONGEST_WAIT):
                working.release()
            # Each wait earns as long a turn, so that an overloaded daemon still answers.
            self._own_until = 2 * time.monotonic() - began

    def daemon(self) -> DaemonStatus:
        return self._daemon.status()

    def assets(self) -> Iterator[AssetStatus]:
        for status in self._overview.statuses(time.time()):
            self.give_way()
            yield status

    def sparkline(self, name: str) -> list[float]:
        return self._overview.sparkline(name)

    def ignored(self) -> list[IgnoredTopic]:
        return list(self._daemon.listener.tally.topics.values())

    def heard(self) -> int:
        return self.daemon().received - self._daemon.listener.tally.own_output

    def detail(self, name: str, closed: int) -> AssetDetail | None:
        asset = self._overview.profile(name)
        if asset is None or (status := self._overview.status(time.time(), name)) is None:
            return None
        record = asset.record
        with self._store() as store:
            stored, models = store.alerts(record.id, len(status.alerts) + closed), store.models(record.id)
        # Memory is ahead of the store, by much when the disk is full.
        known = {
            alert.id: alert for alert in (*status.recent, *(a for a in stored if a.end is not None), *status.alerts)
        }
        alerts = sorted(known.values(), key=lambda alert: (alert.end is not None, -alert.start))
        del alerts[len(status.alerts) + closed :]
        left_out = next((model.left_out for model in models if model.version == status.model_version), {})
        sensors = [
            SensorInfo.of(one, asset.settings, asset.kinds.get(one), left_out.get(one)) for one in record.sensors
        ]
        return AssetDetail(status, sensors, alerts, models, record.reference_version)

    def alert(self, alert_id: str) -> Alert | None:
        with self._store() as store:
            return store.alert(alert_id)

    def explain(self, name: str, at: float) -> Explanation:
        if (asset := self._overview.profile(name)) is None:
            raise unknown_asset(name)
        self.give_way()
        with self._store() as store:
            return explain(store, asset.record, asset.settings, at)

    def execute(self, command: Order) -> Answer:
        """It goes through the store, as the command line's do."""
        deadline = time.monotonic() + _PATIENCE
        try:
            with Store(self.folder) as store:
                key = store.submit(msgpack.encode(command))
                while not (answer := store.answer(key)) and time.monotonic() < deadline:
                    time.sleep(0.02)
                store.withdraw(key)
        except sqlite3.Error as error:
            raise UserError(f"cannot write to the store: {error}") from None
        if not answer:
            raise UserError("the daemon did not answer in time; look whether that was done, and see its log")
        return msgpack.decode(answer, type=Answer)

    @contextmanager
    def replay(self, name: str, start: float, end: float) -> Iterator[Replay]:
        if (asset := self._overview.profile(name)) is None:
            yield Replay(False, iter(()))
            return
        key, sensors = asset.record.id, list(asset.record.sensors)
        with self._store() as store:
            models = [(at, store.model(key, model.version) or b"") for at, model in models_at_work(store, asset.record)]
            partial, pages = store.readings.spread(key, start, math.nextafter(end, math.inf), _MOST_VALUES)
            yield Replay(partial, expectations(self._pieces(pages, len(sensors)), sensors, models, asset.rates))

    def _pieces(self, pages: Iterator[History], width: int) -> Iterator[History]:
        """Small enough that the scoring loop never waits long for its turn."""
        rows = max(_PIECE_VALUES // width, 16)
        for page in pages:
            for piece in page.pieces(rows):
                self.give_way()
                yield History.join([piece._replace(values=piece.values[:, :width])], width)

    @contextmanager
    def _store(self) -> Iterator[Store]:
        try:
            with Store(self.folder) as store, store.snapshot():
                yield store
        except sqlite3.Error as error:
            raise UserError(f"cannot read the store: {error}") from None
